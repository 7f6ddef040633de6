/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "print/lines_options.h"
#include "run/output.h"
#include "tally.h"

/* Prints a record for each conversation of the interval that ends now, as text or JSON. */
void feed_interval(struct output *output, enum format format, const struct tally *tally,
		   uint64_t interval_ns);

/* The address and the port, as far as the key has them; "-" if neither. */
char *put_local_end(char *to, const struct key *key);
char *put_remote_end(char *to, const struct key *key);

/* The name of the IP protocol or the EtherType, or "other". */
char *put_key_protocol(char *to, const struct key *key);
