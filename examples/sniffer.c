// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Prints ten packets. Build: cc sniffer.c $(pkg-config --cflags --libs ipring) */
#include <arpa/inet.h>
#include <ipring.h>
#include <stdio.h>

static void show(const char *what, const uint8_t *address, const struct ipring_packet *packet)
{
	char text[INET6_ADDRSTRLEN] = "?";

	if (packet->has & IPRING_HAS_IP)
		inet_ntop(packet->family, address, text, sizeof(text));
	printf("%u bytes %s %s\n", packet->len, what, text);
}

static void on_incoming(void *ctx, const struct ipring_packet *packet)
{
	show("from", packet->src, packet);
}

static void on_outgoing(void *ctx, const struct ipring_packet *packet)
{
	show("to", packet->dst, packet);
}

int main(int argc, char **argv)
{
	struct ipring_options options = { .size = sizeof(options),
					  .interfaces = argc > 1 ? argv[1] : "any",
					  .on_incoming = on_incoming,
					  .on_outgoing = on_outgoing,
					  .count = 10 };
	struct ipring_error error;
	struct ipring *capture;
	int err = ipring_open(&options, &capture, &error);

	if (!err) {
		fprintf(stderr, "listening on %s\n", options.interfaces);
		err = ipring_run(capture);
	}
	if (err)
		fprintf(stderr, "%s\n", capture ? ipring_last_error(capture) : error.message);
	ipring_close(capture);
	return err != 0;
}
