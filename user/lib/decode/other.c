// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Of frames that are not IP, only ARP for IPv4 is decoded. */
#include "decode.h"

#include <net/ethernet.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "bytes.h"
#include "protocols.h"

#define IPV4_ADDRESS_LEN 4

static void decode_arp(struct ipring_packet *packet)
{
	const uint8_t *arp = packet->ip, *sender = arp + ARP_FIXED_LEN, *target;
	uint32_t hardware_len = 0, protocol_len = 0, len;

	if (packet->captured >= ARP_FIXED_LEN) {
		hardware_len = arp[4];
		protocol_len = arp[5];
	}
	len = ARP_FIXED_LEN + 2 * (hardware_len + protocol_len);
	packet->ip_header_len = MIN(len, ARP_LEN_MAX);
	if (len > packet->len) {
		packet->malformed = "truncated ARP packet";
		return;
	}
	if (len > MIN(packet->captured, ARP_LEN_MAX) || load_be16(arp + 2) != TYPE_IPV4 ||
	    protocol_len != IPV4_ADDRESS_LEN)
		return;
	target = sender + hardware_len + protocol_len;
	packet->has = IPRING_HAS_ARP;
	packet->len = packet->captured = len;
	packet->src = sender + hardware_len;
	packet->dst = target + hardware_len;
	packet->arp.operation = load_be16(arp + 6);
	packet->arp.sender_mac = hardware_len == ETHER_ADDR_LEN ? sender : NULL;
	packet->arp.target_mac = hardware_len == ETHER_ADDR_LEN ? target : NULL;
}

void decode_other(struct ipring_packet *packet)
{
	packet->family = AF_PACKET;
	packet->malformed = NULL;
	packet->has = 0;
	packet->ip = packet->frame + packet->link_len;
	packet->captured = packet->frame_captured - packet->link_len;
	packet->len = packet->frame_len - packet->link_len;
	packet->ip_header_len = packet->l4_header_len = packet->fragment_offset = 0;
	packet->more_fragments = false;
	if (packet->ethertype == TYPE_ARP)
		decode_arp(packet);
}
