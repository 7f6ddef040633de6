// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "records.h"

#include <endian.h>

#include "print/escape.h"

#define TEMPLATE_SET	     2
#define OPTIONS_TEMPLATE_SET 3

/* Numbers and names are IANA's. */
enum element {
	OCTET_DELTA_COUNT = 1,
	PACKET_DELTA_COUNT = 2,
	PROTOCOL_IDENTIFIER = 4,
	TCP_CONTROL_BITS = 6,
	SOURCE_TRANSPORT_PORT = 7,
	SOURCE_IPV4_ADDRESS = 8,
	INGRESS_INTERFACE = 10,
	DESTINATION_TRANSPORT_PORT = 11,
	DESTINATION_IPV4_ADDRESS = 12,
	EGRESS_INTERFACE = 14,
	SOURCE_IPV6_ADDRESS = 27,
	DESTINATION_IPV6_ADDRESS = 28,
	SOURCE_MAC_ADDRESS = 56,
	FLOW_DIRECTION = 61,
	DESTINATION_MAC_ADDRESS = 80,
	INTERFACE_NAME = 82,
	DROPPED_PACKET_DELTA_COUNT = 133,
	OBSERVATION_DOMAIN_ID = 149,
	FLOW_START_MILLISECONDS = 152,
	FLOW_END_MILLISECONDS = 153,
	IGNORED_PACKET_TOTAL_COUNT = 164,
	NOT_SENT_FLOW_TOTAL_COUNT = 166,
	ETHERNET_TYPE = 256,
};

#define FIELDS_MAX 13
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
#define FLOW_LEN 41
#define FLOW_FIELDS \
	{ FLOW_START_MILLISECONDS, 8 }, { FLOW_END_MILLISECONDS, 8 }, \
	{ PACKET_DELTA_COUNT, 8 }, { OCTET_DELTA_COUNT, 8 }, \
	{ INGRESS_INTERFACE, 4 }, { EGRESS_INTERFACE, 4 }, { FLOW_DIRECTION, 1 }
#define TRANSPORT_LEN 6
#define TRANSPORT_FIELDS \
	{ SOURCE_TRANSPORT_PORT, 2 }, { DESTINATION_TRANSPORT_PORT, 2 }, \
	{ PROTOCOL_IDENTIFIER, 1 }, { TCP_CONTROL_BITS, 1 }
#define AT(id) [(id) - TEMPLATE_IPV4]

static const struct template templates[] = {
	AT(TEMPLATE_IPV4) = { FLOW_LEN + 2 * 4 + TRANSPORT_LEN, 0, { FLOW_FIELDS,
		{ SOURCE_IPV4_ADDRESS, 4 }, { DESTINATION_IPV4_ADDRESS, 4 }, TRANSPORT_FIELDS } },
	AT(TEMPLATE_IPV6) = { FLOW_LEN + 2 * 16 + TRANSPORT_LEN, 0, { FLOW_FIELDS,
		{ SOURCE_IPV6_ADDRESS, 16 }, { DESTINATION_IPV6_ADDRESS, 16 }, TRANSPORT_FIELDS } },
	AT(TEMPLATE_MAC) = { FLOW_LEN + 2 * ETH_ALEN + 2, 0, { FLOW_FIELDS,
		{ SOURCE_MAC_ADDRESS, ETH_ALEN }, { DESTINATION_MAC_ADDRESS, ETH_ALEN },
		{ ETHERNET_TYPE, 2 } } },
	AT(TEMPLATE_ETHERTYPE) = { FLOW_LEN + 2, 0, { FLOW_FIELDS, { ETHERNET_TYPE, 2 } } },
	AT(TEMPLATE_OTHER) = { FLOW_LEN, 0, { FLOW_FIELDS } },
	AT(TEMPLATE_LOSSES) = { 4 + 8 + 8, 1, { { OBSERVATION_DOMAIN_ID, 4 },
		{ IGNORED_PACKET_TOTAL_COUNT, 8 }, { NOT_SENT_FLOW_TOTAL_COUNT, 8 } } },
	AT(TEMPLATE_INTERFACE) = { 4 + 4 + NAME_LEN + 8, 2, { { OBSERVATION_DOMAIN_ID, 4 },
		{ INGRESS_INTERFACE, 4 }, { INTERFACE_NAME, NAME_LEN },
		{ DROPPED_PACKET_DELTA_COUNT, 8 } } },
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

enum template_id template_of(const struct key *key)
{
	if (key->parts & KEY_OTHER)
		return TEMPLATE_OTHER;
	if (key->parts & KEY_ETHERTYPE)
		return key->parts & KEY_MAC ? TEMPLATE_MAC : TEMPLATE_ETHERTYPE;
	return key->parts & KEY_IPV6 ? TEMPLATE_IPV6 : TEMPLATE_IPV4;
}

size_t record_len(enum template_id template)
{
	return templates AT(template).record_len;
}

static always_inline uint8_t *put_addresses(uint8_t *to, const struct key *key, int way, size_t len)
{
	to = mempcpy(to, way == OUT ? &key->local : &key->remote, len);
	return mempcpy(to, way == OUT ? &key->remote : &key->local, len);
}

static void put_transport(uint8_t *to, const struct conversation *row, int way)
{
	const struct key *key = &row->key;

	to = put_number(to, way == OUT ? key->local_port : key->remote_port, 2);
	to = put_number(to, way == OUT ? key->remote_port : key->local_port, 2);
	put_number(put_number(to, key->proto, 1), row->tcp_flags[way], 1);
}

/* IPFIX has no times before 1970. */
static uint8_t *put_milliseconds(uint8_t *to, int64_t time_ns)
{
	return put_number(to, (uint64_t)MAX(time_ns, 0) / NS_PER_MS, 8);
}

void put_flow_record(uint8_t *to, enum template_id template, const struct conversation *row,
		     int way, uint32_t ifindex)
{
	const struct key *key = &row->key;

	to = put_milliseconds(put_milliseconds(to, row->first_ns), row->last_ns);
	to = put_number(put_number(to, row->recent[way].packets, 8), row->recent[way].bytes, 8);
	to = put_number(put_number(to, way == IN ? ifindex : 0, 4), way == OUT ? ifindex : 0, 4);
	to = put_number(to, way == OUT, 1);
	if (template == TEMPLATE_IPV4)
		put_transport(put_addresses(to, key, way, 4), row, way);
	else if (template == TEMPLATE_IPV6)
		put_transport(put_addresses(to, key, way, 16), row, way);
	else if (template == TEMPLATE_MAC)
		put_number(put_addresses(to, key, way, ETH_ALEN), key->ethertype, 2);
	else if (template == TEMPLATE_ETHERTYPE)
		put_number(to, key->ethertype, 2);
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

void put_interface_record(uint8_t *to, uint32_t domain, const struct interface *interface)
{
	to = put_number(put_number(to, domain, 4), interface->index, 4);
	put_number(put_name(to, interface->name), interface->qdisc_dropped, 8);
}
