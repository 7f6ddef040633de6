// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* decoder IFACE: what gopacket.go decodes, with libipring: every header, DNS name and record. */
#include <inttypes.h>
#include <ipring.h>
#include <signal.h>
#include <stdio.h>

static struct ipring *capture;

static void decode(void *captured, const struct ipring_packet *packet)
{
	struct ipring_option option = { 0 };
	struct ipring_dns_record record;
	char text[1024];

	++*(uint64_t *)captured;
	while (ipring_next_tcp_option(packet, &option) > 0)
		continue;
	for (struct ipring_dns dns = { 0 }; ipring_next_dns(packet, &dns);)
		while (ipring_next_dns_record(&dns, &record))
			if (record.data_len &&
			    record.type != 1) /* gopacket leaves addresses as bytes */
				ipring_dns_data_text(&dns, &record, text, sizeof(text));
}

static void stop(int signal)
{
	ipring_stop(capture); /* NOLINT(bugprone-signal-handler): it is documented as safe */
}

int main(int argc, char **argv)
{
	uint64_t captured = 0;
	const struct ipring_options options = { .size = sizeof(options),
						.interfaces = argv[1],
						.on_incoming = decode,
						.on_outgoing = decode,
						.ctx = &captured,
						.flags = IPRING_DNS | IPRING_LINK_HEADER };
	int err = ipring_open(&options, &capture, NULL);

	signal(SIGINT, stop);
	fputs("listening on\n", stderr);
	err = err ?: ipring_run(capture);
	fprintf(stderr, "%" PRIu64 " packets captured\n", captured);
	ipring_close(capture);
	return err != 0;
}
