/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * What pcapng files hold besides packets, for IPRING_ANNOTATIONS: comments and other options, TLS
 * secrets, and host names. All of it is put into this host's byte order.
 */
#include "reader.h"

/* Of all the files of a capture. Begins zeroed. */
struct annotations {
	void *tree; /* holds each only once, since every file of a series repeats them */
	struct kept_annotation *_Atomic first, *last; /* those for ipring_next_annotation() */
	size_t bytes, section_bytes;
	uint64_t left_out;
	bool headers_only; /* secrets and names are not wanted, since they reveal payload */
	bool has_blocks;
};

void annotations_free(struct annotations *annotations);
const struct ipring_annotation *annotations_next(const struct annotations *annotations,
						 const struct ipring_annotation *previous);

/* The rest needs reader->annotations. Those that return int fail only for lack of memory. */

/* Counts something that cannot be kept, and returns 0. */
int annotations_leave_out(struct reader *reader);
/* Adds an option of a block of this type to reader->gathered, which is emptied by who takes it. */
int annotations_add_option(struct reader *reader, uint32_t type, uint16_t code, struct body value);
/* Takes what is gathered. *kept lasts as long as the capture, and is NULL if there is nothing. */
int annotations_keep_interface(struct reader *reader, const struct ipring_annotation **kept);
int annotations_add_section_option(struct reader *reader, uint16_t code, struct body value);
/* For a block of a type that the reader has no use for. */
int annotations_add_block(struct reader *reader, uint32_t type, struct body body);
