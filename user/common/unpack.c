// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* A file is a row of members, which zstd calls frames. Each tells its format by its first bytes. */
#include "unpack.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "macros.h"

/* With 16 more, zlib's window size asks for gzip's header and trailer. */
#define GZIP_WINDOW_BITS      (MAX_WBITS + 16)
#define ZSTD_BLOCK_HEADER_LEN 3
#define WINDOW_LOG_MIN	      10

enum member { NO_MEMBER, GZIP_MEMBER, ZSTD_MEMBER };

struct unpacker {
	enum member member;
	z_stream gzip;
	ZSTD_DCtx *zstd;
	ssize_t *spare;
	ssize_t taken;	   /* from it */
	int window_log;	   /* the most that this member may ask for */
	size_t zstd_wants; /* the rest of a block, and the header of the next */
	bool holds_more;   /* the last call filled its output */
	int err;
	char fault[128];
	size_t next, end; /* in packed */
	uint8_t packed[PACKED_MAGIC_LEN + PACKED_PIECE_MAX];
};

struct unpacked {
	uint8_t *bytes;
	size_t len, size;
};

static enum member member_of(const uint8_t *magic)
{
	bool skippable = (magic[0] & 0xf0) == 0x50 && !memcmp(magic + 1, "\x2a\x4d\x18", 3);

	if (!memcmp(magic, "\x1f\x8b", 2))
		return GZIP_MEMBER;
	return skippable || !memcmp(magic, "\x28\xb5\x2f\xfd", 4) ? ZSTD_MEMBER : NO_MEMBER;
}

bool is_packed(const uint8_t *magic)
{
	return member_of(magic) != NO_MEMBER;
}

const struct other_packing *find_other_packing(const uint8_t *magic)
{
	static const struct other_packing others[] = { { "\xfd\x37zX", "xz", "xzcat" },
						       { "\x04\x22\x4d\x18", "lz4", "lz4cat" },
						       { "\x02\x21\x4c\x18", "lz4", "lz4cat" },
						       { "BZh", "bzip2", "bzcat" },
						       { "PK\3\4", "zip", "funzip" } };

	for (size_t i = 0; i < ARRAY_SIZE(others); i++)
		if (!memcmp(magic, others[i].magic, strlen(others[i].magic)))
			return &others[i];
	return NULL;
}

struct unpacker *unpacker_new(ssize_t *spare)
{
	struct unpacker *unpacker = malloc(sizeof(*unpacker));

	if (!unpacker)
		return NULL;
	memset(unpacker, 0, offsetof(struct unpacker, packed));
	unpacker->spare = spare;
	return unpacker;
}

void unpacker_free(struct unpacker *unpacker)
{
	if (!unpacker)
		return;
	inflateEnd(&unpacker->gzip);
	ZSTD_freeDCtx(unpacker->zstd);
	*unpacker->spare += unpacker->taken;
	free(unpacker);
}

uint8_t *unpacker_room(struct unpacker *unpacker)
{
	/* After a fault, what is left could be a whole piece. */
	unpacker->end = unpacker->err ? 0 : unpacker->end - unpacker->next;
	memmove(unpacker->packed, unpacker->packed + unpacker->next, unpacker->end);
	unpacker->next = 0;
	return unpacker->packed + unpacker->end;
}

void unpacker_add(struct unpacker *unpacker, size_t len)
{
	unpacker->end += len;
}

static int fault(struct unpacker *unpacker, const char *what, const char *detail)
{
	snprintf(unpacker->fault, sizeof(unpacker->fault), "%s%s", what, detail);
	return -EILSEQ;
}

static void limit_window(struct unpacker *unpacker)
{
	int log = WINDOW_LOG_MAX;

	while (log > WINDOW_LOG_MIN && 1L << log > *unpacker->spare + unpacker->taken)
		log--;
	unpacker->window_log = log;
	ZSTD_DCtx_setParameter(unpacker->zstd, ZSTD_d_windowLogMax, log);
}

static void count_memory(struct unpacker *unpacker)
{
	ssize_t size = (ssize_t)ZSTD_sizeof_DCtx(unpacker->zstd);

	*unpacker->spare -= size - unpacker->taken;
	unpacker->taken = size;
}

static int begin_member(struct unpacker *unpacker)
{
	z_stream *gzip = &unpacker->gzip;

	unpacker->member = member_of(unpacker->packed + unpacker->next);
	if (unpacker->member == NO_MEMBER)
		return fault(unpacker, "has other bytes after its compressed data", "");
	if (unpacker->member == GZIP_MEMBER) {
		if (gzip->state)
			return inflateReset(gzip) == Z_OK ? 0 : -ENOMEM;
		return inflateInit2(gzip, GZIP_WINDOW_BITS) == Z_OK ? 0 : -ENOMEM;
	}
	if (!unpacker->zstd)
		unpacker->zstd = ZSTD_createDCtx();
	if (!unpacker->zstd)
		return -ENOMEM;
	unpacker->zstd_wants = PACKED_MAGIC_LEN;
	limit_window(unpacker);
	return 0;
}

static int step_gzip(struct unpacker *unpacker, struct unpacked *to)
{
	z_stream *gzip = &unpacker->gzip;
	int status;

	gzip->next_in = unpacker->packed + unpacker->next;
	gzip->avail_in = unpacker->end - unpacker->next;
	gzip->next_out = to->bytes + to->len;
	gzip->avail_out = to->size - to->len;
	status = inflate(gzip, Z_NO_FLUSH);
	unpacker->next = unpacker->end - gzip->avail_in;
	to->len = to->size - gzip->avail_out;
	if (status == Z_STREAM_END)
		unpacker->member = NO_MEMBER;
	else if (status == Z_MEM_ERROR)
		return -ENOMEM;
	else if (status != Z_OK && status != Z_BUF_ERROR)
		return fault(unpacker, "has damaged gzip data: ", gzip->msg ?: zError(status));
	return 0;
}

static int explain_zstd(struct unpacker *unpacker, size_t status)
{
	if (ZSTD_getErrorCode(status) == ZSTD_error_memory_allocation)
		return -ENOMEM;
	if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge &&
	    unpacker->window_log < WINDOW_LOG_MAX)
		return fault(unpacker,
			     "needs a larger zstd window than the bound on memory leaves: ",
			     "raise the bound, or unpack the file first");
	if (ZSTD_getErrorCode(status) == ZSTD_error_frameParameter_windowTooLarge)
		return fault(unpacker, "needs a zstd window above the limit of 128 MiB: ",
			     "pipe it through 'zstdcat --long=31' and read standard input");
	return fault(unpacker, "has damaged zstd data: ", ZSTD_getErrorName(status));
}

/* A call that fails does not tell what it has unpacked, so none goes past the end of a block. */
static int step_zstd(struct unpacker *unpacker, struct unpacked *to)
{
	ZSTD_inBuffer in = { unpacker->packed + unpacker->next, unpacker->zstd_wants, 0 };
	ZSTD_outBuffer out = { to->bytes, to->size, to->len };

	if (in.size > ZSTD_BLOCK_HEADER_LEN)
		in.size -= ZSTD_BLOCK_HEADER_LEN;
	in.size = unpacker->holds_more ? 0 : MIN(in.size, unpacker->end - unpacker->next);
	unpacker->zstd_wants = ZSTD_decompressStream(unpacker->zstd, &out, &in);
	if (ZSTD_isError(unpacker->zstd_wants))
		return explain_zstd(unpacker, unpacker->zstd_wants);
	count_memory(unpacker);
	unpacker->next += in.pos;
	to->len = out.pos;
	if (!unpacker->zstd_wants)
		unpacker->member = NO_MEMBER;
	return 0;
}

/* Passes over the zeros with which tapes and archives pad a file. */
static bool next_member_is_at_hand(struct unpacker *unpacker)
{
	while (unpacker->next < unpacker->end && !unpacker->packed[unpacker->next])
		unpacker->next++;
	return unpacker->end - unpacker->next >= PACKED_MAGIC_LEN;
}

ssize_t unpacker_read(struct unpacker *unpacker, void *bytes, size_t size)
{
	struct unpacked to = { bytes, 0, size };

	while (!unpacker->err && to.len < size) {
		if (unpacker->member == NO_MEMBER) {
			if (!next_member_is_at_hand(unpacker))
				break;
			unpacker->err = begin_member(unpacker);
		} else if (unpacker->next == unpacker->end && !unpacker->holds_more) {
			break;
		} else if (unpacker->member == GZIP_MEMBER) {
			unpacker->err = step_gzip(unpacker, &to);
		} else {
			unpacker->err = step_zstd(unpacker, &to);
		}
		unpacker->holds_more = to.len == size;
	}
	return to.len ? (ssize_t)to.len : unpacker->err;
}

int unpacker_end(struct unpacker *unpacker)
{
	if (unpacker->member == NO_MEMBER && unpacker->next == unpacker->end)
		return 0;
	if (unpacker->member == NO_MEMBER)
		return fault(unpacker, "has other bytes after its compressed data", "");
	return fault(unpacker, "is cut off in its compressed data", "");
}

const char *unpacker_fault(const struct unpacker *unpacker)
{
	return unpacker->fault;
}
