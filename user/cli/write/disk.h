/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Appends to a file: directly where the disk keeps up, which takes a fraction of the CPU, and
 * otherwise through the page cache. The file never holds anything but what was appended.
 */
#include "cli.h"

/* Less than this is cheaper to copy than to wait for. */
#define DISK_DIRECT_MIN (64 << 10)

struct disk {
	int fd;
	uint64_t size;	     /* of the file */
	bool may_be_direct;  /* the descriptor is ours alone, and the file system has not refused */
	bool is_direct;	     /* O_DIRECT is set */
	uint64_t latency_ns; /* within which data should be readable */

	/* What the disk has shown of its speed. This outlasts a file. */
	size_t direct_len;	   /* the most to write at once */
	unsigned int quick_writes; /* since the last slow one */
	uint64_t resume_ns;
	unsigned int slow_writes; /* in close succession */
};

void disk_init(struct disk *disk, uint64_t latency_ns);

/* Goes on with an empty file. Other processes would feel O_DIRECT on a shared descriptor. */
void disk_begin_file(struct disk *disk, int fd, bool shared);

/* Direct I/O needs each byte at the same place in its page of memory as in its page of the file. */
size_t disk_page_size(void);

/*
 * Appends bytes that have waited since the monotonic_ns() of queued_ns. After a failure,
 * disk->size tells how far it came. Silent.
 */
int disk_append(struct disk *disk, const char *bytes, size_t len, uint64_t queued_ns);

/* Takes back the last bytes. Silent. */
int disk_retract(struct disk *disk, size_t len);
