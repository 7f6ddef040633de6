// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "output_files.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>
#include <zstd.h>

#include "run/messages.h"
#include "unpack.h"

#define PIECE_SIZE	 (128 << 10)
#define START_PIECE_SIZE 4096
/* The fastest levels, since a link does not wait. Packets gain little from the others. */
#define GZIP_LEVEL 1
#define ZSTD_LEVEL 1
/* With 16 more, zlib's window size asks for gzip's header and trailer. */
#define GZIP_WINDOW_BITS  (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8

struct transfer {
	struct codec_input input;
	int to;
	char in[PIECE_SIZE], out[PIECE_SIZE];
};

const char *codec_suffix(enum compression compression)
{
	static const char *const suffixes[] = {
		[COMPRESS_NONE] = "", [COMPRESS_GZIP] = ".gz", [COMPRESS_ZSTD] = ".zst"
	};

	return suffixes[compression];
}

bool codec_is_suffix(const char *text)
{
	return !strcmp(text, codec_suffix(COMPRESS_GZIP)) ||
	       !strcmp(text, codec_suffix(COMPRESS_ZSTD));
}

bool codec_is_compressed(int fd)
{
	uint8_t magic[PACKED_MAGIC_LEN];

	return pread(fd, magic, sizeof(magic), 0) == sizeof(magic) && is_packed(magic);
}

/* Returns the length of the next piece, which is 0 at the end. */
static ssize_t read_piece(struct transfer *transfer)
{
	ssize_t len = (ssize_t)transfer->input.head_len;

	if (*transfer->input.cancelled)
		return -ECANCELED;
	transfer->input.head_len = 0;
	if (len)
		memcpy(transfer->in, transfer->input.head, len);
	else
		len = read(transfer->input.fd, transfer->in, PIECE_SIZE);
	return len < 0 ? -errno : len;
}

static int write_piece(const struct transfer *transfer, size_t len)
{
	for (size_t done = 0; done < len;) {
		ssize_t written = write(transfer->to, transfer->out + done, len - done);

		if (written < 0)
			return -errno;
		done += written;
	}
	return 0;
}

static int gzip_piece(struct transfer *transfer, z_stream *stream, size_t len)
{
	int err;

	stream->next_in = (const Bytef *)transfer->in;
	stream->avail_in = len;
	do {
		stream->next_out = (Bytef *)transfer->out;
		stream->avail_out = PIECE_SIZE;
		if (deflate(stream, len ? Z_NO_FLUSH : Z_FINISH) == Z_STREAM_ERROR)
			return -EIO;
		err = write_piece(transfer, PIECE_SIZE - stream->avail_out);
	} while (!err && !stream->avail_out);
	return err;
}

static int compress_gzip(struct transfer *transfer)
{
	z_stream stream = { 0 };
	ssize_t len;
	int err;

	if (deflateInit2(&stream, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS, GZIP_MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;
	do {
		len = read_piece(transfer);
		err = len < 0 ? (int)len : gzip_piece(transfer, &stream, len);
	} while (!err && len);
	deflateEnd(&stream);
	return err;
}

static int zstd_piece(struct transfer *transfer, ZSTD_CCtx *context, size_t len)
{
	ZSTD_inBuffer in = { transfer->in, len, 0 };
	size_t unflushed;
	int err;

	do {
		ZSTD_outBuffer out = { transfer->out, PIECE_SIZE, 0 };

		unflushed = ZSTD_compressStream2(context, &out, &in,
						 len ? ZSTD_e_continue : ZSTD_e_end);
		if (ZSTD_isError(unflushed))
			return -EIO;
		err = write_piece(transfer, out.pos);
	} while (!err && (len ? in.pos < len : unflushed));
	return err;
}

static int compress_zstd(struct transfer *transfer)
{
	ZSTD_CCtx *context = ZSTD_createCCtx();
	ssize_t len;
	int err;

	if (!context)
		return -ENOMEM;
	ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, ZSTD_LEVEL);
	ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, 1);
	do {
		len = read_piece(transfer);
		err = len < 0 ? (int)len : zstd_piece(transfer, context, len);
	} while (!err && len);
	ZSTD_freeCCtx(context);
	return err;
}

int codec_compress(enum compression compression, struct codec_input input, int to)
{
	struct transfer *transfer = malloc(sizeof(*transfer));
	int err;

	if (!transfer)
		return -ENOMEM;
	transfer->input = input;
	transfer->to = to;
	err = compression == COMPRESS_GZIP ? compress_gzip(transfer) : compress_zstd(transfer);
	free(transfer);
	return err;
}

/*
 * An unrelated file may have any length and yield nothing, so only so much is read: a whole block
 * of zstd, and what was asked for.
 */
static size_t input_limit(size_t size)
{
	return 2 * (size_t)ZSTD_BLOCKSIZE_MAX + size;
}

static ssize_t read_packed_start(int fd, char *bytes, size_t size)
{
	ssize_t spare = SSIZE_MAX;
	struct unpacker *unpacker = unpacker_new(&spare);
	size_t done = 0;
	ssize_t len = 0;

	if (!unpacker)
		return -ENOMEM;
	for (size_t total = 0; done < size && total < input_limit(size);) {
		len = read(fd, unpacker_room(unpacker), START_PIECE_SIZE);
		if (len <= 0)
			break;
		total += len;
		unpacker_add(unpacker, len);
		len = unpacker_read(unpacker, bytes + done, size - done);
		if (len < 0)
			break;
		done += len;
	}
	unpacker_free(unpacker);
	return len < 0 ? -EIO : (ssize_t)done;
}

ssize_t codec_read_start(int fd, char *bytes, size_t size)
{
	ssize_t len;

	if (codec_is_compressed(fd))
		return read_packed_start(fd, bytes, size);
	len = read(fd, bytes, size);
	return len < 0 ? -errno : len;
}
