// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* A capture file, alone or merged with its own first half, through the public API. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("capture", 0), half_fd = memfd_create("half", 0);
	char path[32], half_path[32];
	const char *const more[] = { half_path, path, NULL };
	const struct ipring_options options = {
		.size = sizeof(options),
		.file = path,
		.more_files = size % 3 ? NULL : more,
		.since_ns = size % 17 ? 0 : 1000,
		.until_ns = size % 19 ? 0 : 1700000000000002000,
		.on_incoming = show_and_write,
		.on_outgoing = show_and_write,
		.on_undirected = show_and_write,
		.snaplen = size % 8 ? 0 : size % 127,
		.families = size % 5 ? IPRING_FAMILY_ALL : size % 7,
		.flags = (size % 13 ? 0 : IPRING_REASSEMBLE) | (size % 23 ? IPRING_ANNOTATIONS : 0),
		.local = size % 11 ? NULL : "192.0.2.0/24,2001:db8::/64"
	};
	struct ipring *capture;

	sprintf(path, "/proc/self/fd/%d", fd);
	sprintf(half_path, "/proc/self/fd/%d", half_fd);
	if (write(fd, data, size) == (ssize_t)size && write(half_fd, data, size / 2) >= 0 &&
	    !ipring_open(&options, &capture, NULL)) {
		assert(!ipring_run(capture) || *ipring_last_error(capture));
		ipring_close(capture);
	}
	close(fd);
	close(half_fd);
	return 0;
}
