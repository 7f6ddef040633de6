/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "output_files.h"
#include "run/run.h"

/*
 * Makes the consumer for -w: a pcapng file, or several in rotation. user_name is what -Z gave, or
 * NULL. The consumer must be closed even if this fails.
 */
int writer_create(struct consumer *consumer, const struct writer_options *options,
		  const struct ipring_options *source, const char *user_name);

/*
 * For the flight recorder, which makes its packets' blocks, and begins and ends the files itself.
 * Of the consumer's steps it takes only open and close. The writer is the consumer's ctx. Nothing
 * but the last call waits for the disk, unless the write queue is full.
 */
struct writer;
struct write_queue;

/* For ipring_writer_encode(), once the consumer is open. */
struct ipring_writer *writer_pcapng(const struct writer *writer);
/* At the start, since an incident may be days away: takes over the files of earlier runs. */
int writer_await_incidents(struct writer *writer);
/* Before the first incident. *dropped is to count the drops of all files. */
int writer_prepare_incidents(struct writer *writer, const uint64_t *dropped,
			     struct write_queue **queue);
/* A failure stops the capture, and the consumer's output will count the packets as lost. */
void writer_begin_incident(struct writer *writer, uint64_t time_ns);
/* As ipring_writer_write_encoded(), in the file of the packet's time. */
void writer_put_block(struct writer *writer, const struct ipring_packet *packet, const char *block);
/* Announces the file, once it is written. */
void writer_end_incident(struct writer *writer, uint64_t number, uint64_t packets);
/* Waits for the disk and for what is being compressed, and says what has failed. */
int writer_finish_incidents(struct writer *writer);
