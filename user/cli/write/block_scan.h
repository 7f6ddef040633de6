/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* How a file that ipring wrote ends, and whether it holds anything. All are silent. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/stat.h>

/* Whether an uncompressed file ends with statistics, as all do but after a failure or a kill. */
bool ends_with_statistics(int fd, off_t size);

/* Removes a torn last block from the uncompressed file of this status, and renews the status. */
void trim_torn_block(const char *path, struct stat *status);

/* Whether a file, compressed or not, is known to have neither a frame of any kind nor a drop. */
bool holds_nothing(const char *path);

/* Of len bytes of blocks: how many packets end after cut. *whole_len ends the last block before. */
uint64_t count_packets_after(const char *blocks, size_t len, size_t cut, size_t *whole_len);
