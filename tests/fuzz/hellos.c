// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * TCP segments: each is a port, a sequence number of two bytes, a length, and the payload. The
 * port's top bit makes a SYN.
 */
#include <netinet/in.h>
#include <sys/param.h>

#include "bytes.h"
#include "decode/names.h"
#include "fuzz.h"

#define HEAD_LEN    4
#define HEADERS_LEN (IPV4_MIN_LEN + TCP_MIN_LEN)

/* As a whole packet that is really decoded, since what shows it trusts the decoder's lengths. */
static void add_segment(struct hellos *hellos, const uint8_t *head, size_t captured)
{
	uint8_t *ip = calloc(1, HEADERS_LEN + captured), *tcp = ip + IPV4_MIN_LEN;
	uint32_t seq = htonl((int16_t)load_be16(head + 1));
	struct ipring_packet packet;

	ip[0] = 0x45;
	store_be16(ip + 2, HEADERS_LEN + head[3]);
	ip[9] = IPPROTO_TCP;
	tcp[1] = head[0] & 0x7f;
	tcp[13] = head[0] & 0x80 ? IPRING_TCP_SYN : IPRING_TCP_ACK;
	memcpy(tcp + 4, &seq, sizeof(seq));
	tcp[12] = TCP_MIN_LEN / 4 << 4;
	memcpy(ip + HEADERS_LEN, head + HEAD_LEN, captured);
	decode_bytes(&packet, TYPE_IPV4, ip, HEADERS_LEN + captured, HEADERS_LEN + head[3]);
	assert(packet.has & IPRING_HAS_TCP);
	packet.server_name = hellos_add(hellos, &packet, 0);
	if (packet.server_name)
		show_everything(NULL, &packet);
	free(ip);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct hellos *hellos = hellos_new(size % 2 ? SIZE_MAX : 0); /* 0 has room for a few */
	const size_t most_segments = size / HEAD_LEN;

	while (size >= HEAD_LEN) {
		size_t captured = MIN(data[3], size - HEAD_LEN);

		add_segment(hellos, data, captured);
		data += HEAD_LEN + captured;
		size -= HEAD_LEN + captured;
	}
	assert(hellos_unfinished(hellos) <= most_segments);
	hellos_free(hellos);
	return 0;
}
