/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Undoes gzip and zstd, for both the library and the command. The caller does the reading. */
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#define PACKED_MAGIC_LEN 4
/* The most that unpacker_room() takes at once. */
#define PACKED_PIECE_MAX (128u << 10)

/* Of a zstd window, which is as large as the file asks. */
#define WINDOW_LOG_MAX 27

/* Whether these PACKED_MAGIC_LEN bytes begin gzip or zstd. */
bool is_packed(const uint8_t *magic);

/* A compression that only another program can undo. */
struct other_packing {
	const char *magic, *format, *unpacker;
};

/* The one that these PACKED_MAGIC_LEN bytes begin, or NULL. */
const struct other_packing *find_other_packing(const uint8_t *magic);

struct unpacker;

/*
 * *spare is the memory that is left for zstd, which several unpackers may share: each takes from it
 * until it is freed. It may go below 0 by zstd's small buffers. Returns NULL if memory is short.
 */
struct unpacker *unpacker_new(ssize_t *spare);
/* Accepts NULL. */
void unpacker_free(struct unpacker *unpacker);

/* Where to put the next piece: at first, and when unpacker_read() gave less than asked. */
uint8_t *unpacker_room(struct unpacker *unpacker);
void unpacker_add(struct unpacker *unpacker, size_t len);

/*
 * Returns how many bytes it has unpacked, 0 if it needs another piece, -ENOMEM, or -EILSEQ. What
 * precedes a fault is returned first.
 */
ssize_t unpacker_read(struct unpacker *unpacker, void *bytes, size_t size);

/* Call when no piece is left. Returns 0, or -EILSEQ if the data must not end here. */
int unpacker_end(struct unpacker *unpacker);

/* After -EILSEQ: what is wrong, in words that follow the file's name. */
const char *unpacker_fault(const struct unpacker *unpacker);
