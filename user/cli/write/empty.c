// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "empty.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cli.h"
#include "codec.h"

/* A file that only describes its interfaces is no longer, even with thousands of them. */
#define EMPTY_FILE_MAX (4 << 20)

static void note_packet(void *found, const struct ipring_packet *packet)
{
	(void)packet;
	*(bool *)found = true;
}

static bool file_holds_nothing(const char *path)
{
	bool found = false, nothing;
	const struct ipring_options options = { .size = sizeof(options),
						.file = path,
						.on_packet = note_packet,
						.ctx = &found,
						.count = 1 };
	struct ipring *capture;

	if (ipring_open(&options, &capture, NULL))
		return false;
	nothing = !ipring_run(capture) && !found && !stats_of(capture).dropped;
	ipring_close(capture);
	return nothing;
}

/* Returns the descriptor of a file in memory with what a short member stands for, or -1. */
static int unpack(const char *path)
{
	int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC), copy = -1;
	char *bytes = malloc(EMPTY_FILE_MAX);
	ssize_t len = fd >= 0 && bytes ? codec_read_start(fd, bytes, EMPTY_FILE_MAX) : -1;

	if (len > 0 && len < EMPTY_FILE_MAX)
		copy = memfd_create("member", MFD_CLOEXEC);
	if (copy >= 0 && write(copy, bytes, len) != len) {
		close(copy);
		copy = -1;
	}
	free(bytes);
	if (fd >= 0)
		close(fd);
	return copy;
}

bool holds_nothing(const char *path, uint64_t bytes)
{
	char copy_path[sizeof("/proc/self/fd/2147483647")];
	bool nothing;
	int copy;

	if (bytes > EMPTY_FILE_MAX)
		return false;
	if (!codec_is_compressed(path))
		return file_holds_nothing(path);
	copy = unpack(path);
	if (copy < 0)
		return false;
	sprintf(copy_path, "/proc/self/fd/%d", copy);
	nothing = file_holds_nothing(copy_path);
	close(copy);
	return nothing;
}
