// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "export.h"

#include <endian.h>
#include <net/ethernet.h>
#include <sys/param.h>

#include "escape.h"

#define TEMPLATE_SET	     2
#define OPTIONS_TEMPLATE_SET 3

/* Numbers and names are IANA's. */
enum element {
	OCTET_DELTA_COUNT = 1,
	PACKET_DELTA_COUNT = 2,
	PROTOCOL_IDENTIFIER = 4,
	IP_CLASS_OF_SERVICE = 5,
	TCP_CONTROL_BITS = 6,
	SOURCE_TRANSPORT_PORT = 7,
	SOURCE_IPV4_ADDRESS = 8,
	INGRESS_INTERFACE = 10,
	DESTINATION_TRANSPORT_PORT = 11,
	DESTINATION_IPV4_ADDRESS = 12,
	EGRESS_INTERFACE = 14,
	SOURCE_IPV6_ADDRESS = 27,
	DESTINATION_IPV6_ADDRESS = 28,
	ICMP_TYPE_CODE_IPV4 = 32,
	SAMPLING_INTERVAL = 34,
	SOURCE_MAC_ADDRESS = 56,
	VLAN_ID = 58,
	FLOW_DIRECTION = 61,
	DESTINATION_MAC_ADDRESS = 80,
	INTERFACE_NAME = 82,
	DROPPED_PACKET_DELTA_COUNT = 133,
	ICMP_TYPE_CODE_IPV6 = 139,
	OBSERVATION_DOMAIN_ID = 149,
	FLOW_START_MILLISECONDS = 152,
	FLOW_END_MILLISECONDS = 153,
	IGNORED_PACKET_TOTAL_COUNT = 164,
	NOT_SENT_FLOW_TOTAL_COUNT = 166,
	DOT1Q_CUSTOMER_VLAN_ID = 245,
	ETHERNET_TYPE = 256,
	LAYER2_SEGMENT_ID = 351,
};

/* The first byte of layer2SegmentId. */
enum { SEGMENT_VXLAN = 1, SEGMENT_NVGRE };

#define FIELDS_MAX 18
#define NAME_LEN   64

struct template
{
	size_t record_len;
	unsigned int scope_count;
	struct field {
		uint16_t element, len;
	} fields[FIELDS_MAX + 1]; /* ends with { 0 } */
};

/* The put functions below write the fields in these orders. */
/* clang-format off */
#define COMMON_LEN 42
#define COMMON_FIELDS \
	{ FLOW_START_MILLISECONDS, 8 }, { FLOW_END_MILLISECONDS, 8 }, \
	{ PACKET_DELTA_COUNT, 8 }, { OCTET_DELTA_COUNT, 8 }, \
	{ INGRESS_INTERFACE, 4 }, { EGRESS_INTERFACE, 4 }, { FLOW_DIRECTION, 1 }, \
	{ SAMPLING_INTERVAL, 1 }
#define IPV4_LEN (COMMON_LEN + 2 * 4 + 2)
#define IPV4_FIELDS COMMON_FIELDS, { SOURCE_IPV4_ADDRESS, 4 }, { DESTINATION_IPV4_ADDRESS, 4 }, \
	{ PROTOCOL_IDENTIFIER, 1 }, { IP_CLASS_OF_SERVICE, 1 }
#define IPV6_LEN (COMMON_LEN + 2 * 16 + 2)
#define IPV6_FIELDS COMMON_FIELDS, { SOURCE_IPV6_ADDRESS, 16 }, { DESTINATION_IPV6_ADDRESS, 16 }, \
	{ PROTOCOL_IDENTIFIER, 1 }, { IP_CLASS_OF_SERVICE, 1 }
#define TRANSPORT_LEN 5
#define TRANSPORT_FIELDS \
	{ SOURCE_TRANSPORT_PORT, 2 }, { DESTINATION_TRANSPORT_PORT, 2 }, { TCP_CONTROL_BITS, 1 }
#define TAGS_LEN 12
#define TAG_FIELDS { VLAN_ID, 2 }, { DOT1Q_CUSTOMER_VLAN_ID, 2 }, { LAYER2_SEGMENT_ID, 8 }
#define AT(id) [(id) - TEMPLATE_IPV4]

static const struct template templates[] = {
	AT(TEMPLATE_IPV4) = { IPV4_LEN + TRANSPORT_LEN, 0, { IPV4_FIELDS, TRANSPORT_FIELDS } },
	AT(TEMPLATE_IPV6) = { IPV6_LEN + TRANSPORT_LEN, 0, { IPV6_FIELDS, TRANSPORT_FIELDS } },
	AT(TEMPLATE_TAGGED_IPV4) = { IPV4_LEN + TRANSPORT_LEN + TAGS_LEN, 0,
		{ IPV4_FIELDS, TRANSPORT_FIELDS, TAG_FIELDS } },
	AT(TEMPLATE_TAGGED_IPV6) = { IPV6_LEN + TRANSPORT_LEN + TAGS_LEN, 0,
		{ IPV6_FIELDS, TRANSPORT_FIELDS, TAG_FIELDS } },
	AT(TEMPLATE_ICMP) = { IPV4_LEN + 2 + TAGS_LEN, 0,
		{ IPV4_FIELDS, { ICMP_TYPE_CODE_IPV4, 2 }, TAG_FIELDS } },
	AT(TEMPLATE_ICMPV6) = { IPV6_LEN + 2 + TAGS_LEN, 0,
		{ IPV6_FIELDS, { ICMP_TYPE_CODE_IPV6, 2 }, TAG_FIELDS } },
	AT(TEMPLATE_MAC) = { COMMON_LEN + 2 * ETH_ALEN + 2 + TAGS_LEN, 0, { COMMON_FIELDS,
		{ SOURCE_MAC_ADDRESS, ETH_ALEN }, { DESTINATION_MAC_ADDRESS, ETH_ALEN },
		{ ETHERNET_TYPE, 2 }, TAG_FIELDS } },
	AT(TEMPLATE_ETHERTYPE) = { COMMON_LEN + 2 + TAGS_LEN, 0,
		{ COMMON_FIELDS, { ETHERNET_TYPE, 2 }, TAG_FIELDS } },
	AT(TEMPLATE_OTHER) = { COMMON_LEN, 0, { COMMON_FIELDS } },
	AT(TEMPLATE_LOSSES) = { 4 + 8 + 8, 1, { { OBSERVATION_DOMAIN_ID, 4 },
		{ IGNORED_PACKET_TOTAL_COUNT, 8 }, { NOT_SENT_FLOW_TOTAL_COUNT, 8 } } },
	AT(TEMPLATE_INTERFACE) = { 4 + 4 + NAME_LEN + 8, 2, { { OBSERVATION_DOMAIN_ID, 4 },
		{ INGRESS_INTERFACE, 4 }, { INTERFACE_NAME, NAME_LEN },
		{ DROPPED_PACKET_DELTA_COUNT, 8 } } },
	AT(TEMPLATE_SAMPLING) = { 4 + 4, 1, { { OBSERVATION_DOMAIN_ID, 4 },
		{ SAMPLING_INTERVAL, 4 } } },
};
/* clang-format on */

static always_inline uint8_t *put_number(uint8_t *to, uint64_t value, size_t len)
{
	value = htobe64(value << (64 - 8 * len));
	return mempcpy(to, &value, len);
}

void put_set_header(uint8_t *set, uint16_t id, const uint8_t *end)
{
	put_number(put_number(set, id, 2), end - set, 2);
}

static uint8_t *put_template_set(uint8_t *set, uint16_t set_id, enum template_id first,
				 enum template_id last)
{
	uint8_t *to = set + SET_HEADER_LEN;

	for (enum template_id id = first; id <= last; id++) {
		const struct template *template = &templates AT(id);
		unsigned int count = 0;

		while (template->fields[count].element)
			count++;
		to = put_number(put_number(to, id, 2), count, 2);
		if (template->scope_count)
			to = put_number(to, template->scope_count, 2);
		for (const struct field *field = template->fields; field->element; field++)
			to = put_number(put_number(to, field->element, 2), field->len, 2);
	}
	put_set_header(set, set_id, to);
	return to;
}

uint8_t *put_flow_templates(uint8_t *to)
{
	return put_template_set(to, TEMPLATE_SET, TEMPLATE_IPV4, TEMPLATE_OTHER);
}

/* A set for each, for collectors that read only the first template of such a set. */
uint8_t *put_options_templates(uint8_t *to)
{
	for (enum template_id id = TEMPLATE_LOSSES; id <= TEMPLATE_INTERFACE; id++)
		to = put_template_set(to, OPTIONS_TEMPLATE_SET, id, id);
	return to;
}

uint8_t *put_sampling_template(uint8_t *to)
{
	return put_template_set(to, OPTIONS_TEMPLATE_SET, TEMPLATE_SAMPLING, TEMPLATE_SAMPLING);
}

enum template_id template_of(const struct ipring_flow_record *record)
{
	const struct ipring_flow_key *key = &record->key;
	bool ipv6 = key->parts & IPRING_KEY_IPV6;

	if (key->parts & IPRING_KEY_OTHER)
		return TEMPLATE_OTHER;
	if (key->parts & IPRING_KEY_ETHERTYPE)
		return key->parts & IPRING_KEY_MAC ? TEMPLATE_MAC : TEMPLATE_ETHERTYPE;
	if (record->is_icmp)
		return ipv6 ? TEMPLATE_ICMPV6 : TEMPLATE_ICMP;
	if (record->vlan[0] || record->vlan[1] || record->tunnel.has_id)
		return ipv6 ? TEMPLATE_TAGGED_IPV6 : TEMPLATE_TAGGED_IPV4;
	return ipv6 ? TEMPLATE_IPV6 : TEMPLATE_IPV4;
}

size_t record_len(enum template_id template)
{
	return templates AT(template).record_len;
}

static always_inline uint8_t *put_addresses(uint8_t *to, const struct ipring_flow_key *key, int dir,
					    size_t len)
{
	to = mempcpy(to, dir == OUT ? &key->local : &key->remote, len);
	return mempcpy(to, dir == OUT ? &key->remote : &key->local, len);
}

static always_inline uint8_t *put_ip(uint8_t *to, enum template_id template,
				     const struct ipring_flow_record *record, int dir)
{
	const struct ipring_flow_key *key = &record->key;

	to = template != TEMPLATE_IPV4 && key->parts & IPRING_KEY_IPV6 ?
		     put_addresses(to, key, dir, 16) :
		     put_addresses(to, key, dir, 4);
	to = put_number(put_number(to, key->proto, 1), record->tos, 1);
	if (template == TEMPLATE_ICMP || template == TEMPLATE_ICMPV6)
		return put_number(to, record->icmp_type_code, 2);
	to = put_number(to, dir == OUT ? key->local_port : key->remote_port, 2);
	to = put_number(to, dir == OUT ? key->remote_port : key->local_port, 2);
	return put_number(to, record->tcp_flags[dir], 1);
}

/* IANA has no kind of segment for Geneve, whose VNI is like VXLAN's. */
static void put_tags(uint8_t *to, const struct ipring_flow_record *record)
{
	uint8_t type = record->tunnel.has_id ? record->tunnel.type : IPRING_TUNNEL_NONE, kind = 0;

	if (type == IPRING_TUNNEL_VXLAN || type == IPRING_TUNNEL_GENEVE)
		kind = SEGMENT_VXLAN;
	else if (type == IPRING_TUNNEL_GRE)
		kind = SEGMENT_NVGRE;
	to = put_number(put_number(to, record->vlan[0], 2), record->vlan[1], 2);
	put_number(to, (uint64_t)kind << 56 | record->tunnel.id, 8);
}

/* IPFIX has no times before 1970. */
static uint8_t *put_milliseconds(uint8_t *to, int64_t time_ns)
{
	return put_number(to, (uint64_t)MAX(time_ns, 0) / NS_PER_MS, 8);
}

static always_inline void put_fields(uint8_t *to, enum template_id template,
				     const struct ipring_flow_record *record, int dir)
{
	uint32_t ifindex = record->iface->index;

	to = put_milliseconds(put_milliseconds(to, record->first_ns), record->last_ns);
	to = put_number(put_number(to, record->amounts[dir].packets, 8), record->amounts[dir].bytes,
			8);
	to = put_number(put_number(to, dir == IN ? ifindex : 0, 4), dir == OUT ? ifindex : 0, 4);
	to = put_number(put_number(to, dir == OUT, 1), 1, 1);
	if (template == TEMPLATE_OTHER)
		return;
	if (template == TEMPLATE_MAC)
		to = put_addresses(to, &record->key, dir, ETH_ALEN);
	if (template >= TEMPLATE_MAC)
		to = put_number(to, record->key.ethertype, 2);
	else
		to = put_ip(to, template, record, dir);
	if (template >= TEMPLATE_TAGGED_IPV4)
		put_tags(to, record);
}

void put_flow_record(uint8_t *to, enum template_id template,
		     const struct ipring_flow_record *record, int dir)
{
	/* With a constant, the usual record has code of its own. */
	if (likely(template == TEMPLATE_IPV4))
		put_fields(to, TEMPLATE_IPV4, record, dir);
	else
		put_fields(to, template, record, dir);
}

void put_sampling_record(uint8_t *to, uint32_t domain)
{
	put_number(put_number(to, domain, 4), 1, 4);
}

void put_losses_record(uint8_t *to, uint32_t domain, struct loss_totals losses)
{
	to = put_number(put_number(to, domain, 4), losses.dropped_packets, 8);
	put_number(to, losses.unsent_records, 8);
}

/* IPFIX's strings are UTF-8, so a long name is cut between characters. */
static uint8_t *put_name(uint8_t *to, const char *name)
{
	char text[ESCAPED_SIZE(INTERFACE_NAME_SIZE)];
	size_t len = escape(text, name, strlen(name), ESCAPE_MESSAGE) - text;

	if (len > NAME_LEN)
		for (len = NAME_LEN; (text[len] & 0xc0) == 0x80;)
			len--;
	memset(mempcpy(to, text, len), 0, NAME_LEN - len);
	return to + NAME_LEN;
}

void put_interface_record(uint8_t *to, uint32_t domain,
			  const struct ipring_flow_interface *interface)
{
	to = put_number(put_number(to, domain, 4), interface->index, 4);
	put_number(put_name(to, interface->name), interface->qdisc_dropped, 8);
}
