// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* A capture file, through the public API. */
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"
#include "pcapng.h"
#include "write/pcapng_blocks.h"

static void show_and_write(void *ctx, const struct ipring_packet *packet)
{
	static char block[IPRING_SNAPLEN_MAX + PACKET_BLOCK_OVERHEAD];

	show_everything(ctx, packet);
	put_packet_block(block, 0, LINKTYPE_ETHERNET, packet);
	put_packet_block(block, 0, LINKTYPE_LINUX_SLL2, packet);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	int fd = memfd_create("capture", 0);
	char path[32];
	const struct ipring_options options = { .size = sizeof(options),
						.file = path,
						.on_incoming = show_and_write,
						.on_outgoing = show_and_write,
						.on_undirected = show_and_write,
						.snaplen = size % 8 ? 0 : size % 61 };
	struct ipring *capture;

	sprintf(path, "/proc/self/fd/%d", fd);
	if (write(fd, data, size) == (ssize_t)size && !ipring_open(&options, &capture, NULL)) {
		assert(!ipring_run(capture) || *ipring_last_error(capture));
		ipring_close(capture);
	}
	close(fd);
	return 0;
}
