// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Decodes what a tunnel carries. bpf/tunnel.h keeps the bytes of all that might be a tunnel. */
#include "decode.h"

#include <net/ethernet.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "link.h"
#include "tunnel_header.h"

#define VNI_END 7 /* a reserved byte */

_Static_assert((int)TUNNEL_GTP == IPRING_TUNNEL_GTP && (int)TUNNEL_VXLAN == IPRING_TUNNEL_VXLAN &&
		       TUNNEL_DEPTH_MAX == IPRING_TUNNEL_DEPTH_MAX,
	       "tunnels differ");

struct header_bytes {
	const uint8_t *bytes;
	size_t captured;
};

static unsigned int word_at(const void *source, unsigned int at)
{
	const struct header_bytes *header = source;

	return at + sizeof(uint32_t) <= header->captured ? load_be32(header->bytes + at) : 0;
}

static struct tunnel_header header_of(const struct ipring_packet *packet, uint32_t flags,
				      const uint8_t *bytes, size_t captured)
{
	const bool udp = packet->has & IPRING_HAS_UDP;
	enum tunnel_type type = TUNNEL_NONE;

	if (udp || packet->proto != PROTO_UDP)
		type = tunnel_type_of(packet->proto, udp ? packet->dport : 0,
				      flags & IPRING_UDP_IS_VXLAN && !packet->tunnel.depth);
	if (captured < sizeof(uint32_t))
		type = TUNNEL_NONE;
	return read_tunnel_header(type, packet->proto, type ? load_be32(bytes) : 0, word_at,
				  &(struct header_bytes){ bytes, captured });
}

static uint32_t id_in(enum tunnel_type type, uint32_t word)
{
	if (type == TUNNEL_VXLAN || type == TUNNEL_GENEVE)
		return word >> 8;
	return type == TUNNEL_ERSPAN ? word & ERSPAN_SESSION : word;
}

static bool has_no_reserved_bit(enum tunnel_type type, const uint8_t *header)
{
	if (type == TUNNEL_IPIP)
		return false; /* it has no header that could tell */
	if (type == TUNNEL_GRE || type == TUNNEL_ERSPAN)
		return !(load_be32(header) & GRE_RESERVED);
	return !(load_be32(header) & (type == TUNNEL_VXLAN ? VXLAN_RESERVED : GENEVE_RESERVED)) &&
	       !header[VNI_END];
}

/* An Ethernet frame may have padding and a checksum after its packet. */
static bool fills(const struct ipring_packet *inner, uint32_t len, uint32_t room)
{
	return len == room ||
	       (inner->link_len && len < room && room <= MAX(len, ETHERMIN) + ETHER_CRC_LEN);
}

/*
 * A port or a protocol number proves nothing: a DNS answer may go to a client on Geneve's port.
 * What is not IP or ARP, or is cut off, has too few marks of its own, so the tunnel's must help.
 */
static bool is_proved(const struct ipring_packet *inner, uint32_t room, const uint8_t *header)
{
	if (likely(inner->has & IPRING_HAS_IP))
		return is_proved_ip(inner, fills(inner, inner->len, room));
	if (inner->has & IPRING_HAS_ARP)
		return true;
	/* These headers do not say that IP follows: only its own first byte does. */
	if (inner->tunnel.type == IPRING_TUNNEL_GTP ||
	    (inner->tunnel.type == IPRING_TUNNEL_ERSPAN && !inner->link_len))
		return false;
	if (inner->malformed || !has_no_reserved_bit(inner->tunnel.type, header))
		return false;
	if (inner->family == AF_PACKET && !inner->link_len)
		return false;
	if (inner->ethertype <= TYPE_LENGTH_MAX)
		return fills(inner, inner->ethertype, room);
	return ipring_ethertype_name(inner->ethertype);
}

/* Returns false if the captured bytes end inside the inner link header, or prove no packet. */
static bool decode_carried(struct ipring_packet *inner, uint16_t type, bool first_fragment,
			   const uint8_t *header)
{
	struct link link = { .type = type };
	uint32_t room;

	if (type == TYPE_ETHERNET)
		link = link_header(inner->frame, inner->frame_captured, ETHER_ADDRS_LEN, ETHER_LEN);
	link_unwrap(&link, inner->frame, inner->frame_captured, inner);
	if (link.len > inner->frame_captured)
		return false;
	inner->ethertype = link.type;
	inner->link_len = link.len;
	/* A link header always begins with Ethernet's. */
	if (type != TYPE_ETHERNET) {
		inner->frame += link.len;
		inner->frame_captured -= link.len;
		inner->frame_len -= link.len;
		inner->link_len = 0;
	}
	room = inner->frame_len - inner->link_len;
	/* The rest is in other fragments, so the inner packet may well be longer than this one. */
	if (first_fragment && (link.type == TYPE_IPV4 || link.type == TYPE_IPV6))
		inner->frame_len = MAX(inner->frame_len, IPV4_MAX_LEN);
	decode_network(inner);
	return is_proved(inner, room, header);
}

static bool decode_tunnel(const struct ipring_packet *packet, uint32_t flags,
			  struct ipring_packet *inner)
{
	struct tunnel_header header;
	const uint8_t *bytes;
	size_t captured;
	uint32_t len;

	if (!(packet->has & IPRING_HAS_IP) || !MAY_BE_TUNNEL(packet->proto) ||
	    packet->fragment_offset || packet->tunnel.depth == IPRING_TUNNEL_DEPTH_MAX)
		return false;
	bytes = ipring_payload(packet, &captured);
	header = header_of(packet, flags, bytes, captured);
	if (!header.type || captured < header.len)
		return false;
	len = packet->len -
	      MIN(packet->len, (uint32_t)packet->ip_header_len + packet->l4_header_len);
	if (unlikely(packet->more_fragments) && packet->has & IPRING_HAS_UDP)
		len = MAX(len + UDP_LEN, packet->udp.len) - UDP_LEN;
	*inner = (struct ipring_packet){
		.time_ns = packet->time_ns,
		.iface = packet->iface,
		.frame = bytes + header.len,
		.frame_captured = captured - header.len,
		.frame_len = MAX(len, captured) - header.len,
		.segments = packet->segments,
		.direction = packet->direction,
		.from_owner = packet->from_owner,
		.connection = packet->connection,
		.owner = packet->owner,
		.tunnel = { .type = header.type,
			    .depth = packet->tunnel.depth + 1,
			    .has_id = header.id_at },
	};
	if (header.id_at)
		inner->tunnel.id = id_in(header.type, load_be32(bytes + header.id_at));
	return decode_carried(inner, header.carries, packet->more_fragments, bytes);
}

bool ipring_inner(const struct ipring_packet *packet, uint32_t flags, struct ipring_packet *inner,
		  size_t size)
{
	struct ipring_packet whole;

	if (likely(size == sizeof(whole) && inner != packet))
		return decode_tunnel(packet, flags, inner);
	if (!decode_tunnel(packet, flags, &whole))
		return false;
	memset(inner, 0, size);
	memcpy(inner, &whole, MIN(size, sizeof(whole)));
	return true;
}

unsigned int decode_tunnels(const struct ipring_packet *packet, uint32_t flags,
			    struct ipring_packet inner[IPRING_TUNNEL_DEPTH_MAX])
{
	unsigned int count = 0;

	while (count < IPRING_TUNNEL_DEPTH_MAX && decode_tunnel(packet, flags, &inner[count]))
		packet = &inner[count++];
	return count;
}

const char *ipring_tunnel_name(enum ipring_tunnel tunnel)
{
	static const char *const names[] = {
		[IPRING_TUNNEL_VXLAN] = "vxlan",   [IPRING_TUNNEL_GENEVE] = "geneve",
		[IPRING_TUNNEL_GRE] = "gre",	   [IPRING_TUNNEL_IPIP] = "ipip",
		[IPRING_TUNNEL_ERSPAN] = "erspan", [IPRING_TUNNEL_GTP] = "gtp"
	};

	return (size_t)tunnel < ARRAY_SIZE(names) ? names[tunnel] : NULL;
}
