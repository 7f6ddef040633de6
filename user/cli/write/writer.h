/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "options.h"
#include "run/consumer.h"

/*
 * Makes the consumer for -w: a pcapng file, or several in rotation. user_name is what -Z gave, or
 * NULL. The consumer must be closed even if this fails.
 */
int writer_create(struct consumer *consumer, const struct writer_options *options,
		  const struct ipring_options *source, const char *user_name);

/*
 * For the flight recorder, which begins and ends the files itself, on a thread of its own. Of the
 * consumer's steps it takes only open, on_packet and close. The writer is the consumer's ctx.
 */
struct writer;

/* On the reader's thread, before the first file. *dropped is to count the drops of all files. */
void writer_prepare_incidents(struct writer *writer, const uint64_t *dropped);
/* After a failure, the consumer's output has the error and counts the packets as lost. */
void writer_begin_incident(struct writer *writer, uint64_t time_ns);
/* comment may be NULL. */
void writer_put_commented(struct writer *writer, const struct ipring_packet *packet,
			  const char *comment);
/* Returns the name of the file, or NULL if none could be begun. */
const char *writer_end_incident(struct writer *writer);
/* After the last file: waits for what is being compressed, and returns the writer's own error. */
int writer_settle(struct writer *writer);
