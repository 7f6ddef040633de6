/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * The one list of a packet's fields. The text line, the JSON record, and Python's attributes and
 * to_dict() are all expanded from it at compile time, so a new field is one new row:
 *
 *   FIELD(attribute, key, kind, value,
 *         applies, shown,
 *         text)
 *
 * attribute  The name in Python. A KEY_ONLY row has no attribute.
 * key        The name in JSON and to_dict(), whose keys come in the order of the rows.
 * kind       How the value is formatted: by visit_KIND(), in visitor.h or visit.h.
 * value      An expression of the packet p.
 * applies    Whether the packet has the field. If not, the attribute is None.
 * shown      Whether a line or record then shows it. "asked" holds the user's options.
 * text       Where and how the text line has it. Within a part, rows keep their order.
 *              COLUMN                        In one of the fixed columns.
 *              TEXT(part, label)             The label, then the value.
 *              TEXT_IF(part, label, test)    The same, if the test holds too.
 *              TEXT_BY(part, function)       As that function writes it.
 *              TEXT_WITH(attribute)          As part of that other field's text.
 */
#include <ipring.h>
#include <linux/if_ether.h>
#include <net/if_arp.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <string.h>

#include "mac.h"
#include "macros.h"

/* The parts of a text line after its columns, from left to right. */
enum text_part {
	AT_TCP, /* not with -q */
	AT_TRANSPORT,
	AT_FRAGMENT,
	AT_NOTES,
	AT_OWNER,
	AT_LINK,
	AT_VERBOSE_IP,	      /* only with -v */
	AT_VERBOSE_TRANSPORT, /* only with -v */
	AT_END,
};

/* Whoever expands the list copies p->has to "has", so that the compiler can join the tests. */
#define HAS(group) (has & IPRING_HAS_##group)

/* clang-format off */
#define BASIC_FIELDS(FIELD, KEY_ONLY) \
	FIELD(time, "time", time, p->time_ns, \
	      true, true, COLUMN) \
	FIELD(iface, "iface", interface, p->iface, \
	      likely(*p->iface->name), true, COLUMN) \
	FIELD(direction, "dir", direction, p->direction, \
	      p->direction != IPRING_UNDIRECTED, true, COLUMN) \
	FIELD(ifindex, "ifindex", number, p->iface->index, \
	      p->iface->index, unlikely(!*p->iface->name), COLUMN) \
	FIELD(proto, "proto", packet_protocol, p, \
	      likely(HAS(IP)) || is_not_ip(p), true, COLUMN) \
	FIELD(ethertype, "ethertype", number, p->ethertype, \
	      !HAS(IP) && is_not_ip(p), true, COLUMN) \
	FIELD(src, "src", address, address_in(p, p->src), \
	      likely(HAS(IP)) || HAS(ARP), true, COLUMN) \
	FIELD(dst, "dst", address, address_in(p, p->dst), \
	      likely(HAS(IP)) || HAS(ARP), true, COLUMN) \
	KEY_ONLY(src_mac, "src_mac", mac, source_mac(p), \
	      !HAS(IP) && is_not_ip(p) && source_mac(p), true, \
	      TEXT_BY(AT_LINK, put_macs_of_arp)) \
	KEY_ONLY(dst_mac, "dst_mac", mac, p->frame, \
	      !HAS(IP) && is_not_ip(p) && has_link_addresses(p), true, COLUMN) \
	FIELD(sport, "sport", number, p->sport, \
	      HAS(PORTS), true, COLUMN) \
	FIELD(dport, "dport", number, p->dport, \
	      HAS(PORTS), true, COLUMN) \
	FIELD(len, "len", number, p->len, \
	      true, true, COLUMN) \
	FIELD(ttl, "ttl", small, p->ttl, \
	      likely(HAS(IP)), true, TEXT(AT_VERBOSE_IP, " ttl=")) \
	FIELD(id, "id", number, p->id, \
	      likely(HAS(IP)) && (!is_ipv6(p) || p->id || is_fragment(p)), true, \
	      TEXT(AT_VERBOSE_IP, " ip_id=")) \
	FIELD(flow_label, "flow_label", number, p->flow_label, \
	      HAS(IP) && is_ipv6(p), true, TEXT_IF(AT_VERBOSE_IP, " flow_label=", p->flow_label)) \
	FIELD(dscp, "dscp", small, p->dscp, \
	      likely(HAS(IP)), true, TEXT_IF(AT_VERBOSE_IP, " dscp=", p->dscp)) \
	FIELD(ecn, "ecn", small, p->ecn, \
	      likely(HAS(IP)), true, TEXT_IF(AT_VERBOSE_IP, " ecn=", p->ecn)) \
	FIELD(dont_fragment, "df", flag, p->dont_fragment, \
	      likely(HAS(IP)) && !is_ipv6(p), true, TEXT_IF(AT_VERBOSE_IP, " df", p->dont_fragment)) \
	FIELD(more_fragments, "mf", flag, p->more_fragments, \
	      HAS(IP), is_fragment(p), TEXT_WITH(fragment_offset)) \
	FIELD(fragment_offset, "frag_offset", number, p->fragment_offset, \
	      HAS(IP), is_fragment(p), TEXT_BY(AT_FRAGMENT, put_fragment)) \
	FIELD(tcp_flags, "tcp_flags", tcp_flags, p->tcp.flags, \
	      HAS(TCP), true, TEXT_BY(AT_TCP, put_tcp_flags)) \
	FIELD(seq, "seq", number, p->tcp.seq, \
	      HAS(TCP), true, TEXT(AT_TCP, " seq=")) \
	FIELD(ack, "ack", number, p->tcp.ack, \
	      HAS(TCP), p->tcp.flags & IPRING_TCP_ACK, TEXT(AT_TCP, " ack=")) \
	FIELD(window, "window", number, p->tcp.window, \
	      HAS(TCP), true, TEXT(AT_TCP, " window=")) \
	FIELD(payload_len, "payload_len", number, p->len - headers_len(p), \
	      knows_payload_len(p, has), true, TEXT_IF(AT_TRANSPORT, " payload_len=", HAS(TCP))) \
	FIELD(icmp_type, "icmp_type", small, p->icmp.type, \
	      HAS(ICMP), true, TEXT_BY(AT_TRANSPORT, put_icmp_type)) \
	FIELD(icmp_code, "icmp_code", small, p->icmp.code, \
	      HAS(ICMP), true, TEXT_IF(AT_TRANSPORT, " code=", !is_echo(p))) \
	FIELD(icmp_name, "icmp_name", name, ipring_icmp_name(p), \
	      HAS(ICMP), true, TEXT_WITH(icmp_type)) \
	FIELD(icmp_reason, "icmp_reason", name, icmp_reason(p), \
	      HAS(ICMP) && icmp_reason(p), true, TEXT(AT_TRANSPORT, " ")) \
	FIELD(icmp_mtu, "icmp_mtu", number, icmp_mtu(p), \
	      HAS(ICMP) && icmp_mtu(p), true, TEXT(AT_TRANSPORT, " mtu=")) \
	FIELD(icmp_id, "icmp_id", number, p->icmp.id, \
	      HAS(ICMP) && is_echo(p), true, TEXT(AT_TRANSPORT, " id=")) \
	FIELD(icmp_seq, "icmp_seq", number, p->icmp.seq, \
	      HAS(ICMP) && is_echo(p), true, TEXT(AT_TRANSPORT, " seq=")) \
	FIELD(icmp_target, "icmp_target", address, address_in(p, ipring_icmp_target(p)), \
	      HAS(ICMP) && ipring_icmp_target(p), true, TEXT(AT_TRANSPORT, " target=")) \
	FIELD(quoted, "quoted", quote, p, \
	      HAS(ICMP) && !is_echo(p), true, TEXT_BY(AT_TRANSPORT, put_quote)) \
	FIELD(arp_operation, "arp_operation", number, p->arp.operation, \
	      unlikely(HAS(ARP)), true, TEXT_BY(AT_TRANSPORT, put_arp_operation)) \
	FIELD(arp_sender_mac, "arp_sender_mac", mac, p->arp.sender_mac, \
	      unlikely(HAS(ARP)) && p->arp.sender_mac, true, TEXT(AT_TRANSPORT, " sender=")) \
	FIELD(arp_target_mac, "arp_target_mac", mac, p->arp.target_mac, \
	      unlikely(HAS(ARP)) && p->arp.target_mac, true, \
	      TEXT_IF(AT_TRANSPORT, " target=", p->arp.operation != ARPOP_REQUEST)) \
	FIELD(vlan, "vlan", vlans, p, \
	      true, p->vlan_count, TEXT(AT_NOTES, " vlan=")) \
	FIELD(mpls, "mpls", labels, p, \
	      unlikely(p->wrapper_len) && is_behind_mpls(p), true, TEXT(AT_NOTES, " mpls=")) \
	FIELD(pppoe, "pppoe", number, pppoe_session(p), \
	      unlikely(p->wrapper_len) && p->wrapper_type == ETH_P_PPP_SES, true, \
	      TEXT(AT_NOTES, " pppoe=")) \
	FIELD(segments, "segs", number, p->segments, \
	      true, p->segments > 1, TEXT(AT_NOTES, " segs=")) \
	FIELD(fragments, "fragments", number, p->fragments, \
	      true, unlikely(p->fragments), TEXT(AT_NOTES, " fragments=")) \
	FIELD(malformed, "malformed", name, p->malformed, \
	      unlikely(p->malformed), true, TEXT_BY(AT_NOTES, put_malformed)) \
	FIELD(drop_reason, "drop_reason", name, p->drop_reason, \
	      unlikely(p->drop_reason), true, TEXT_BY(AT_NOTES, put_drop)) \
	FIELD(drop_at, "drop_at", name, p->drop_at, \
	      unlikely(p->drop_reason) && p->drop_at, true, TEXT_WITH(drop_reason))

/* These depend on nothing but the owner, so a line formats them once for each and then copies them. */
#define OWNER_FIELDS(FIELD, KEY_ONLY) \
	FIELD(pid, "pid", number, p->owner->pid, \
	      p->owner && p->owner->pid, true, TEXT(AT_OWNER, " pid=")) \
	FIELD(comm, "comm", untrusted, p->owner->comm, \
	      p->owner && *p->owner->comm, true, TEXT(AT_OWNER, " comm=")) \
	FIELD(uid, "uid", number, p->owner->uid, \
	      p->owner && p->owner->uid != IPRING_NO_UID, true, TEXT_IF(AT_OWNER, " uid=", asked->verbose)) \
	FIELD(cgroup, "cgroup", untrusted, p->owner->cgroup, \
	      p->owner && *p->owner->cgroup, true, TEXT_IF(AT_OWNER, " cgroup=", asked->verbose)) \
	FIELD(container, "container", container, p->owner->container, \
	      p->owner && p->owner->container, true, TEXT(AT_OWNER, " container=")) \
	FIELD(hostname, "hostname", untrusted, p->owner->hostname, \
	      p->owner && p->owner->hostname, true, TEXT(AT_OWNER, " hostname="))

/* The fields that options add. They are apart so that a line without options passes over them. */
#define EXTRA_FIELDS(FIELD, KEY_ONLY) \
	KEY_ONLY(ifindex, "ifindex", number, p->iface->index, \
	      has_index_under_any(p), asked->link_addresses, TEXT(AT_LINK, " ifindex=")) \
	FIELD(src_mac, "src_mac", mac, source_mac(p), \
	      source_mac(p), asked->link_addresses && !is_not_ip(p), TEXT_BY(AT_LINK, put_macs)) \
	FIELD(dst_mac, "dst_mac", mac, p->frame, \
	      has_link_addresses(p), asked->link_addresses && !is_not_ip(p), TEXT_WITH(src_mac)) \
	FIELD(ip_options, "ip_options", options, ip_options_of(p), \
	      HAS(IP), asked->verbose, TEXT_BY(AT_VERBOSE_IP, put_ip_options)) \
	FIELD(tcp_options, "tcp_options", options, tcp_options_of(p), \
	      HAS(TCP), asked->verbose, TEXT_BY(AT_VERBOSE_TRANSPORT, put_tcp_options)) \
	FIELD(server_name, "server_name", untrusted, p->server_name, \
	      p->server_name, asked->names, TEXT(AT_END, " server_name=")) \
	KEY_ONLY(checksum, "checksum", checksums, p, \
	      !is_not_ip(p), asked->checksums, TEXT_BY(AT_END, put_checksums)) \
	FIELD(dns, "dns", dns, p, \
	      true, asked->dns, TEXT_BY(AT_END, put_all_dns)) \
	FIELD(payload, "payload", payload, p, \
	      true, asked->payload && !shows_inner(p, asked->tunnels), TEXT_BY(AT_END, put_payload))
/* clang-format on */

static inline bool is_fragment(const struct ipring_packet *packet)
{
	return unlikely(packet->more_fragments || packet->fragment_offset);
}

/* Then its payload is left to the innermost packet, so that a line has the bytes only once. */
static inline bool shows_inner(const struct ipring_packet *packet, uint32_t tunnels)
{
	struct ipring_packet inner;

	return tunnels && ipring_inner(packet, tunnels, &inner, sizeof(inner));
}

static inline bool is_ipv6(const struct ipring_packet *packet)
{
	return unlikely(packet->family == AF_INET6);
}

static inline bool is_not_ip(const struct ipring_packet *packet)
{
	return unlikely(packet->family == AF_PACKET);
}

static inline bool is_behind_mpls(const struct ipring_packet *packet)
{
	return packet->wrapper_type == ETH_P_MPLS_UC || packet->wrapper_type == ETH_P_MPLS_MC;
}

static inline unsigned int mpls_label_count(const struct ipring_packet *packet)
{
	return packet->wrapper_len / 4;
}

static inline uint32_t mpls_label(const struct ipring_packet *packet, size_t index)
{
	const uint8_t *entry = packet->wrapper + 4 * index;

	return entry[0] << 12 | entry[1] << 4 | entry[2] >> 4;
}

static inline uint16_t pppoe_session(const struct ipring_packet *packet)
{
	return packet->wrapper[2] << 8 | packet->wrapper[3];
}

static inline bool is_echo(const struct ipring_packet *packet)
{
	if (is_ipv6(packet))
		return packet->icmp.type == ICMP6_ECHO_REQUEST ||
		       packet->icmp.type == ICMP6_ECHO_REPLY;
	return packet->icmp.type == ICMP_ECHO || packet->icmp.type == ICMP_ECHOREPLY;
}

/* Of "fragmentation needed" and "packet too big"; otherwise 0, as from a router before RFC 1191. */
static inline uint32_t icmp_mtu(const struct ipring_packet *packet)
{
	if (is_ipv6(packet) && packet->icmp.type == ICMP6_PACKET_TOO_BIG)
		return (uint32_t)packet->icmp.id << 16 | packet->icmp.seq;
	if (!is_ipv6(packet) && packet->icmp.type == ICMP_DEST_UNREACH &&
	    packet->icmp.code == ICMP_FRAG_NEEDED)
		return packet->icmp.seq;
	return 0;
}

static inline uint32_t headers_len(const struct ipring_packet *packet)
{
	return packet->ip_header_len + packet->l4_header_len;
}

/* Not if the headers are damaged, or were cut off before they told their length. */
static inline bool knows_payload_len(const struct ipring_packet *packet, unsigned int has)
{
	if (unlikely(packet->malformed))
		return false;
	if (likely(HAS(TCP) || HAS(UDP) || HAS(ICMP)))
		return packet->len >= headers_len(packet);
	return HAS(IP) && packet->captured >= headers_len(packet);
}

/* Wireshark names all interfaces "any" together, and only the index tells them apart. */
static inline bool has_index_under_any(const struct ipring_packet *packet)
{
	return packet->iface->index && !strcmp(packet->iface->name, "any");
}
