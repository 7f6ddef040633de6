// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "output_files.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "fileio.h"
#include "pcapng.h"

/* A file that only describes its interfaces is no longer, even with thousands of them. */
#define EMPTY_FILE_MAX (4 << 20)
#define BLOCK_MIN_LEN  12
#define PIECE_SIZE     (64 << 10)

struct block_header {
	uint32_t type, len;
};

/* A statistics block, up to the one option that ipring gives it. */
struct statistics {
	struct block_header header;
	uint32_t interface_id, time[2];
	uint16_t option, option_len;
	uint64_t dropped;
};

/* Returns 0 if the file does not end with a whole block. */
static uint32_t last_block_type(int fd, off_t size)
{
	struct block_header header;
	uint32_t len;

	if (pread(fd, &len, sizeof(len), size - (off_t)sizeof(len)) != sizeof(len) ||
	    pread(fd, &header, sizeof(header), size - len) != sizeof(header) || header.len != len)
		return 0;
	return header.type;
}

bool ends_with_statistics(int fd, off_t size)
{
	return last_block_type(fd, size) == PCAPNG_STATISTICS;
}

/* Returns size for damage of another kind, since good packets may follow that. */
static off_t start_of_torn_block(int fd, off_t size)
{
	struct block_header header;
	char piece[PIECE_SIZE];
	off_t at = 0, piece_start = 0, piece_end = 0;

	for (; size - at >= BLOCK_MIN_LEN; at += header.len) {
		if (at + BLOCK_MIN_LEN > piece_end) {
			piece_start = at;
			piece_end = at + pread(fd, piece, sizeof(piece), at);
			if (at + BLOCK_MIN_LEN > piece_end)
				return size;
		}
		memcpy(&header, piece + (at - piece_start), sizeof(header));
		if (header.len < BLOCK_MIN_LEN || header.len > IPRING_BLOCK_MAX)
			return size;
		if (header.len > size - at)
			break;
	}
	return at;
}

void trim_torn_block(const char *path, struct stat *status)
{
	struct stat opened;
	int fd = open_regular(AT_FDCWD, path, O_RDWR, &opened);
	off_t len;

	if (fd < 0)
		return;
	len = opened.st_size;
	if (is_same_file(&opened, status) && !last_block_type(fd, len))
		len = start_of_torn_block(fd, len);
	/* No label fits in less than one block. The file's time still tells when packets ended. */
	if (len && len < opened.st_size && !ftruncate(fd, len)) {
		futimens(fd, (struct timespec[]){ opened.st_atim, opened.st_mtim });
		fstat(fd, status);
	}
	close(fd);
}

uint64_t count_packets_after(const char *blocks, size_t len, size_t cut, size_t *whole_len)
{
	uint64_t count = 0;
	uint32_t head[2]; /* type, length */

	*whole_len = 0;
	for (size_t at = 0; at < len; at += head[1]) {
		memcpy(head, blocks + at, sizeof(head));
		if (at + head[1] <= cut)
			*whole_len = at + head[1];
		else
			count += head[0] == PCAPNG_PACKET;
	}
	return count;
}

uint64_t packet_block_time_ns(const char *block)
{
	uint32_t head[5]; /* type, length, interface, and the time's high and low halves */

	memcpy(head, block, sizeof(head));
	return head[0] == PCAPNG_PACKET ? (uint64_t)head[3] << 32 | head[4] : 0;
}

static bool blocks_hold_nothing(const char *blocks, size_t len)
{
	struct statistics block;

	for (; len; blocks += block.header.len, len -= block.header.len) {
		block = (struct statistics){ 0 };
		memcpy(&block, blocks, len < sizeof(block) ? len : sizeof(block));
		if (block.header.len < BLOCK_MIN_LEN || block.header.len > len)
			return false;
		if (block.header.type != PCAPNG_SECTION && block.header.type != PCAPNG_INTERFACE &&
		    (block.header.type != PCAPNG_STATISTICS || block.dropped))
			return false;
	}
	return true;
}

bool holds_nothing(const char *path)
{
	struct stat status;
	int fd = open_regular(AT_FDCWD, path, O_RDONLY, &status);
	char *blocks = malloc(EMPTY_FILE_MAX);
	ssize_t len = fd >= 0 && blocks ? codec_read_start(fd, blocks, EMPTY_FILE_MAX) : 0;
	bool nothing = len > 0 && len < EMPTY_FILE_MAX && blocks_hold_nothing(blocks, len);

	free(blocks);
	if (fd >= 0)
		close(fd);
	return nothing;
}
