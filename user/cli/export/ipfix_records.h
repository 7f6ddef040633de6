/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* IPFIX's templates, and the data records that follow them. */
#include "flows/flow_text.h"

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

/* What one observation domain has lost since the start. */
struct loss_totals {
	uint64_t dropped_packets, unsent_records;
};

/* Each put function returns the new end. These three write whole sets. */
uint8_t *put_flow_templates(uint8_t *to);
uint8_t *put_options_templates(uint8_t *to);
uint8_t *put_sampling_template(uint8_t *to);

void put_set_header(uint8_t *set, uint16_t id, const uint8_t *end);

enum template_id template_of(const struct ipring_flow_record *record);
size_t record_len(enum template_id template);

/* One direction of the record. */
void put_flow_record(uint8_t *to, enum template_id template,
		     const struct ipring_flow_record *record, int dir);
void put_sampling_record(uint8_t *to, uint32_t domain);
void put_losses_record(uint8_t *to, uint32_t domain, struct loss_totals losses);
void put_interface_record(uint8_t *to, uint32_t domain,
			  const struct ipring_flow_interface *interface);
