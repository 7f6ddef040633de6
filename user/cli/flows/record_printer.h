/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The sink that prints a record for each active row, as text or JSON. */
#include "format/append.h"
#include "interval_timer.h"
#include "sums.h"

struct feed {
	const struct meter_options *options;
	struct output output;
	struct sums sums;
	struct name_table *names;     /* or NULL */
	struct time_cache began[256]; /* by second, since neighbouring rows began at any time */
};

/* Gives the interval timer the sink, and its consumer the output. */
int feed_add(struct feed *feed, struct meter *meter, struct consumer *consumer);

/* The address and the port, as far as the key has them; "-" if neither. */
char *put_local_end(char *to, const struct key *key);
char *put_remote_end(char *to, const struct key *key);

/* The name of the IP protocol or the EtherType, or "other". */
char *put_key_protocol(char *to, const struct key *key);
