/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Describes the kinds of fields.h, nested ones included, to a visitor: once for both JSON and
 * Python. Include it after defining what visitor.h asks for.
 */
#include "fields.h"
#include "format.h"
#include "visitor.h"

/* One of the library's fixed names, or NULL. */
VISITOR void visit_name(struct visitor *visitor, struct key key, const char *name)
{
	if (name)
		close_string(visitor, stpcpy(open_string(visitor, key), name));
	else
		visit_absent(visitor, key);
}

VISITOR void visit_container(struct visitor *visitor, struct key key, const char *id)
{
	visit_name(visitor, key, id);
}

VISITOR void visit_direction(struct visitor *visitor, struct key key, uint8_t direction)
{
	char *to = open_string(visitor, key);

	close_string(visitor, direction == IPRING_IN ? PUT(to, "in") : PUT(to, "out"));
}

VISITOR void visit_protocol(struct visitor *visitor, struct key key, uint8_t proto)
{
	close_string(visitor, put_snippet(open_string(visitor, key), &protocols[proto]));
}

VISITOR void visit_packet_protocol(struct visitor *visitor, struct key key,
				   const struct ipring_packet *packet)
{
	if (is_not_ip(packet))
		close_string(visitor, put_ethertype(open_string(visitor, key), packet->ethertype));
	else
		visit_protocol(visitor, key, packet->proto);
}

VISITOR void visit_address(struct visitor *visitor, struct key key, struct address address)
{
	close_string(visitor, put_address(open_string(visitor, key), address));
}

VISITOR void visit_labels(struct visitor *visitor, struct key key,
			  const struct ipring_packet *packet)
{
	open_list(visitor, key);
	for (unsigned int i = 0; i < mpls_label_count(packet); i++)
		visit_number(visitor, ITEM, mpls_label(packet, i));
	close_list(visitor);
}

VISITOR void visit_mac(struct visitor *visitor, struct key key, const uint8_t *address)
{
	close_string(visitor, put_mac(open_string(visitor, key), address));
}

VISITOR void visit_vlans(struct visitor *visitor, struct key key,
			 const struct ipring_packet *packet)
{
	open_list(visitor, key);
	for (unsigned int i = 0; i < packet->vlan_count; i++)
		visit_small(visitor, ITEM, packet->vlan[i]);
	close_list(visitor);
}

VISITOR void visit_options(struct visitor *visitor, struct key key, struct option_walk walk)
{
	bool more = next_option(&walk);

	if (!more && !makes_attribute(visitor))
		return;
	open_list(visitor, key);
	for (; more; more = next_option(&walk))
		close_string(visitor, put_option_text(open_string(visitor, ITEM), &walk));
	close_list(visitor);
}

VISITOR void visit_quote(struct visitor *visitor, struct key key,
			 const struct ipring_packet *packet)
{
	struct ipring_flow quoted;

	if (!ipring_icmp_quote(packet, &quoted)) {
		visit_absent(visitor, key);
		return;
	}
	open_object(visitor, key);
	visit_protocol(visitor, KEY("proto"), quoted.proto);
	visit_address(visitor, KEY("src"), address_in(packet, quoted.src));
	visit_address(visitor, KEY("dst"), address_in(packet, quoted.dst));
	if (quoted.has_ports) {
		visit_number(visitor, KEY("sport"), quoted.sport);
		visit_number(visitor, KEY("dport"), quoted.dport);
	}
	close_object(visitor);
}

/* The tunnel that this packet lay in. */
VISITOR void visit_tunnel(struct visitor *visitor, struct key key,
			  const struct ipring_packet *inner)
{
	open_object(visitor, key);
	visit_name(visitor, KEY("type"), ipring_tunnel_name(inner->tunnel.type));
	if (inner->tunnel.has_id)
		visit_number(visitor, KEY("id"), inner->tunnel.id);
	close_object(visitor);
}

VISITOR void visit_checksums(struct visitor *visitor, struct key key,
			     const struct ipring_packet *packet)
{
	open_object(visitor, key);
	visit_name(visitor, KEY("ip"), ipring_checksum_name(ipring_ip_checksum(packet)));
	visit_name(visitor, KEY("l4"), ipring_checksum_name(ipring_l4_checksum(packet)));
	close_object(visitor);
}

VISITOR void visit_payload(struct visitor *visitor, struct key key,
			   const struct ipring_packet *packet)
{
	size_t len;
	const uint8_t *bytes = ipring_payload(packet, &len);

	visit_bytes(visitor, key, bytes, len);
}

VISITOR void visit_dns_record(struct visitor *visitor, const struct ipring_dns *dns,
			      const struct ipring_dns_record *record)
{
	static char data[IPRING_DNS_TEXT_MAX];
	/* EDNS keeps its settings where other records have their class and time to live. */
	bool edns = record->data && record->type == DNS_TYPE_OPT;

	open_object(visitor, ITEM);
	visit_ascii(visitor, KEY("name"), record->name);
	close_string(visitor, put_dns_type(open_string(visitor, KEY("type")), record->type));
	if (edns) {
		visit_number(visitor, KEY("udp_size"), record->dns_class);
		visit_small(visitor, KEY("version"), EDNS_VERSION(record->ttl));
		visit_flag(visitor, KEY("do"), EDNS_DNSSEC_OK(record->ttl));
	}
	if (!edns || makes_attribute(visitor)) {
		visit_number(visitor, KEY("class"), record->dns_class);
		if (record->data)
			visit_number(visitor, KEY("ttl"), record->ttl);
	}
	if (record->data) {
		ipring_dns_data_text(dns, record, data, sizeof(data));
		visit_ascii(visitor, KEY("data"), data);
	}
	close_object(visitor);
}

VISITOR void visit_dns_flags(struct visitor *visitor, struct key key, uint16_t flags)
{
	if (!(flags & DNS_NAMED_FLAGS) && !makes_attribute(visitor))
		return;
	open_list(visitor, key);
	for (const char *name; (name = take_dns_flag(&flags));)
		visit_name(visitor, ITEM, name);
	close_list(visitor);
}

VISITOR void open_dns_section(struct visitor *visitor, enum ipring_dns_section section)
{
	if (section == IPRING_DNS_QUESTION)
		open_list(visitor, KEY("questions"));
	else if (section == IPRING_DNS_ANSWER)
		open_list(visitor, KEY("answers"));
	else if (section == IPRING_DNS_AUTHORITY)
		open_list(visitor, KEY("authorities"));
	else
		open_list(visitor, KEY("additionals"));
}

/* Fills the object that the caller has opened. */
VISITOR void visit_dns_message(struct visitor *visitor, struct ipring_dns *dns)
{
	struct ipring_dns_record record;
	bool more;

	visit_number(visitor, KEY("id"), dns->id);
	visit_flag(visitor, KEY("response"), dns->response);
	visit_small(visitor, KEY("opcode"), dns->opcode);
	visit_small(visitor, KEY("rcode"), dns->rcode);
	visit_name(visitor, KEY("rcode_name"), ipring_dns_rcode_name(dns->rcode));
	visit_dns_flags(visitor, KEY("flags"), dns->flags);
	more = ipring_next_dns_record(dns, &record);
	for (unsigned int section = 0; section <= IPRING_DNS_ADDITIONAL; section++) {
		open_dns_section(visitor, section);
		while (more && record.section == section && !is_full(visitor)) {
			visit_dns_record(visitor, dns, &record);
			more = ipring_next_dns_record(dns, &record);
		}
		close_list(visitor);
	}
	visit_name(visitor, KEY("malformed"), more ? "too long to show" : dns->malformed);
}

/*
 * A TCP segment may hold several messages. A record has the first under key and the others in the
 * list "more_dns", so that key is always an object. An attribute is a list of them all.
 */
VISITOR void visit_dns(struct visitor *visitor, struct key key, const struct ipring_packet *packet)
{
	struct ipring_dns dns = { 0 };
	bool in_list = makes_attribute(visitor);

	if (in_list)
		open_list(visitor, key);
	for (bool first = true; !is_full(visitor) && ipring_next_dns(packet, &dns); first = false) {
		if (!first && !in_list) {
			open_list(visitor, KEY("more_dns"));
			in_list = true;
		}
		if (in_list)
			open_object(visitor, ITEM);
		else
			open_object(visitor, key);
		visit_dns_message(visitor, &dns);
		close_object(visitor);
	}
	if (in_list)
		close_list(visitor);
	if (!makes_attribute(visitor))
		visit_name(visitor, KEY("dns_malformed"), dns_leftover(&dns));
}

/* Expands a row of fields.h to one key of a record. */
#define VISIT_FIELD(attribute, key, kind, value, applies, shown, text) \
	if ((shown) && (applies))                                      \
		visit_##kind(visitor, KEY(key), value);
