// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The payload of a UDP datagram and of a TCP segment on port 53. */
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct ipring_packet packet = {
		.ip = data, .captured = size, .sport = 53, .udp.len = size + 8
	};
	static char text[IPRING_DNS_TEXT_MAX];
	struct ipring_dns_record record;

	for (int has = IPRING_HAS_TCP; has <= IPRING_HAS_UDP; has <<= 1) {
		packet.has = has;
		for (struct ipring_dns dns = { 0 }; ipring_next_dns(&packet, &dns);) {
			while (ipring_next_dns_record(&dns, &record)) {
				size_t len =
					ipring_dns_data_text(&dns, &record, text, sizeof(text));

				assert(len < sizeof(text) - 1 && strlen(text) == len);
				strcpy(text + len, record.name);
				for (const char *at = text; *at; at++)
					assert(*at >= ' ' && *at <= '~');
				assert(ipring_dns_data_text(&dns, &record, text, 3) <= 2);
			}
		}
	}
	return 0;
}
