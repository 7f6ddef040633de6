// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Finds a file's largest packet. Build: cc keep.c $(pkg-config --cflags --libs ipring) */
#include <ipring.h>
#include <stdio.h>
#include <stdlib.h>

static void keep_largest(void *ctx, const struct ipring_packet *packet)
{
	struct ipring_packet **largest = ctx;

	if (*largest && (*largest)->len >= packet->len)
		return;
	ipring_packet_free(*largest);
	if (ipring_packet_copy(packet, largest)) {
		fprintf(stderr, "out of memory\n");
		exit(1);
	}
}

int main(int argc, char **argv)
{
	struct ipring_packet *largest = NULL;
	struct ipring_options options = { .size = sizeof(options),
					  .file = argc > 1 ? argv[1] : "-",
					  .on_packet = keep_largest,
					  .ctx = &largest };
	struct ipring_error error;
	struct ipring *capture;
	int err = ipring_open(&options, &capture, &error);

	if (!err)
		err = ipring_run(capture);
	if (err)
		fprintf(stderr, "%s\n", capture ? ipring_last_error(capture) : error.message);
	ipring_close(capture);

	if (largest) {
		size_t len;

		ipring_payload(largest, &len);
		printf("%u bytes, of which %zu are payload\n", largest->len, len);
	}
	ipring_packet_free(largest);
	return err != 0;
}
