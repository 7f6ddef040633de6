/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* IPFIX's templates, and the data records that follow them. */
#include "flows/flow_table.h"
#include "flows/splits.h"

enum template_id {
	TEMPLATE_IPV4 = 256,
	TEMPLATE_IPV6,
	/* From here on, all but the last have the VLAN and the VNI. */
	TEMPLATE_TAGGED_IPV4,
	TEMPLATE_TAGGED_IPV6,
	TEMPLATE_ICMP,
	TEMPLATE_ICMPV6,
	TEMPLATE_MAC,	    /* a frame that is not IP */
	TEMPLATE_ETHERTYPE, /* the same without MAC addresses, such as ARP */
	TEMPLATE_OTHER,	    /* only the interface is known */
	/* These three are options templates. */
	TEMPLATE_LOSSES,
	TEMPLATE_INTERFACE,
	TEMPLATE_SAMPLING,
};

#define SET_HEADER_LEN 4

/* One direction of a row, or of a split of it. */
struct flow_record {
	const struct key *key;
	const struct split_key *split;
	const struct conversation *seen; /* for the times and the flags */
	struct amount amount;
	int dir;
	uint32_t ifindex;
};

/* What one observation domain has lost since the start. */
struct loss_totals {
	uint64_t dropped_packets, unsent_records;
};

/* Each put function returns the new end. These three write whole sets. */
uint8_t *put_flow_templates(uint8_t *to);
uint8_t *put_options_templates(uint8_t *to);
uint8_t *put_sampling_template(uint8_t *to);

void put_set_header(uint8_t *set, uint16_t id, const uint8_t *end);

static inline bool is_ipv4(const struct key *key)
{
	return !(key->parts & (KEY_OTHER | KEY_ETHERTYPE | KEY_IPV6));
}

enum template_id template_of(const struct flow_record *record);
size_t record_len(enum template_id template);

void put_flow_record(uint8_t *to, enum template_id template, const struct flow_record *record);
/* The same but faster, for the usual row: one that is_ipv4() and has no split. */
void put_ipv4_record(uint8_t *to, const struct conversation *row, int dir, uint32_t ifindex);
void put_sampling_record(uint8_t *to, uint32_t domain);
void put_losses_record(uint8_t *to, uint32_t domain, struct loss_totals losses);
void put_interface_record(uint8_t *to, uint32_t domain, const struct interface *interface);
