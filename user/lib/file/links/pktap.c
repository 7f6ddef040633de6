// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Apple's PKTAP: struct pktap_header of XNU's bsd/net/pktap.h, little-endian in any file. */
#include <pcap/dlt.h>

#include "parsers.h"

#define RECORD_TYPE_AT 4
#define LINK_TYPE_AT   8
#define NAME_AT	       12
#define NAME_LEN       24
#define FLAGS_AT       36
#define HEADER_MIN_LEN 108

enum { RECORD_OF_PACKET = 1 };
enum { FLAG_IN = 1, FLAG_OUT = 2 };

enum link_verdict parse_pktap(struct parsed_link *link)
{
	const uint8_t *header = link->rest.bytes;
	uint32_t flags;

	if (link->rest.captured < HEADER_MIN_LEN || load_le32(header) < HEADER_MIN_LEN ||
	    !span_take(&link->rest, load_le32(header)))
		return LINK_DAMAGED;
	if (load_le32(header + RECORD_TYPE_AT) != RECORD_OF_PACKET)
		return LINK_NO_PACKET;
	flags = load_le32(header + FLAGS_AT);
	if (flags & (FLAG_IN | FLAG_OUT))
		link->direction = flags & FLAG_IN ? IPRING_IN : IPRING_OUT;
	link->name = (const char *)header + NAME_AT;
	link->name_len = strnlen(link->name, NAME_LEN);
	link->inner_link_type = load_le32(header + LINK_TYPE_AT);
	switch (link->inner_link_type) {
	case DLT_NULL:
	case DLT_EN10MB:
	case DLT_PPP:
	case DLT_RAW:
	case DLT_IEEE802_11:
	case DLT_IEEE802_11_RADIO:
		return LINK_PACKET;
	default:
		return LINK_UNKNOWN_INSIDE;
	}
}
