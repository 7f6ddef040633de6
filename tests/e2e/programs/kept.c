// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* kept IFACE FLAGS COUNT: prints in hex the frames that a handler gets without a snap length. */
#include <ipring.h>
#include <stdio.h>
#include <stdlib.h>

static void print_frame(void *ctx, const struct ipring_packet *packet)
{
	for (uint32_t i = 0; i < packet->frame_captured; i++)
		printf("%02x", packet->frame[i]);
	putchar('\n');
}

int main(int argc, char **argv)
{
	struct ipring_options options = { .size = sizeof(options),
					  .families = IPRING_FAMILY_ALL,
					  .on_packet = print_frame };
	struct ipring_error error;
	struct ipring *capture;
	int err;

	if (argc != 4)
		return 2;
	options.interfaces = argv[1];
	options.flags = strtoul(argv[2], NULL, 10) | IPRING_LINK_HEADER;
	options.count = strtoul(argv[3], NULL, 10);
	if (ipring_open(&options, &capture, &error)) {
		fprintf(stderr, "%s\n", error.message);
		return 1;
	}
	fputs("ipring: listening on\n", stderr);
	err = ipring_run(capture);
	ipring_close(capture);
	return err ? 1 : 0;
}
