/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Copies a packet with its bytes and its names. ipring_packet_copy() adds the interface and
 * the owner to each copy, while Python's packets share theirs, which is cheaper.
 */
#include <ipring.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <string.h>
#include <sys/param.h>

#include "text_copy.h"

/* A snap length may end inside the header that src and dst point into. */
static inline size_t frame_copy_size(const struct ipring_packet *packet)
{
	size_t header_len =
		packet->family == AF_INET6 ? sizeof(struct ip6_hdr) : sizeof(struct iphdr);

	if (packet->has & IPRING_HAS_ARP)
		header_len = packet->ip_header_len;
	return MAX(packet->frame_captured, packet->link_len + (packet->has ? header_len : 0));
}

static inline size_t packet_bytes_size(const struct ipring_packet *packet)
{
	return frame_copy_size(packet) + packet->wrapper_len + text_copy_size(packet->server_name) +
	       text_copy_size(packet->drop_reason) + text_copy_size(packet->drop_at);
}

/* bytes has room for packet_bytes_size(). */
static inline void packet_copy(struct ipring_packet *copy, uint8_t *bytes,
			       const struct ipring_packet *packet)
{
	size_t len = frame_copy_size(packet);
	char *names = (char *)bytes + len + packet->wrapper_len;

	*copy = *packet;
	copy->frame = memcpy(bytes, packet->frame, len);
	copy->ip = bytes + packet->link_len;
	if (packet->has) {
		copy->src = copy->ip + (packet->src - packet->ip);
		copy->dst = copy->ip + (packet->dst - packet->ip);
	}
	if (packet->has & IPRING_HAS_ARP && packet->arp.sender_mac) {
		copy->arp.sender_mac = copy->ip + (packet->arp.sender_mac - packet->ip);
		copy->arp.target_mac = copy->ip + (packet->arp.target_mac - packet->ip);
	}
	if (packet->wrapper_len)
		copy->wrapper = memcpy(bytes + len, packet->wrapper, packet->wrapper_len);
	copy->server_name = text_copy(&names, packet->server_name);
	copy->drop_reason = text_copy(&names, packet->drop_reason);
	copy->drop_at = text_copy(&names, packet->drop_at);
}
