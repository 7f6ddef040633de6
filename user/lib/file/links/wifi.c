// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Data frames of IEEE 802.11 (its clauses 9.2 and 9.3.2), and radiotap before them. */
#include <net/ethernet.h>

#include "parsers.h"

#define HEADER_LEN	    24
#define ADDRESSES_AT	    4
#define SEQUENCE_AT	    22
#define FRAGMENT_MASK	    0x0f
#define QOS_LEN		    2
#define QOS_AGGREGATE	    0x80 /* the body is an A-MSDU: a row of subframes */
#define HT_CONTROL_LEN	    4
#define FCS_LEN		    4
#define PADDED_TO	    4
#define MESH_CONTROL_LEN    6
#define MESH_ADDRESSES_MAX  2
#define BRIDGE_TUNNEL_OUI   0xf8 /* of 802.1H; it is followed by an EtherType, as zero is */
#define RADIOTAP_MIN_LEN    8
#define RADIOTAP_PRESENT_AT 4
#define RADIOTAP_TIMER_LEN  8

/* The two bytes of the frame control field. */
enum { VERSION_MASK = 0x03, KIND_MASK = 0x0c, KIND_DATA = 0x08, NO_BODY = 0x40, HAS_QOS = 0x80 };
enum { TO_DS = 0x01, FROM_DS = 0x02, MORE_FRAGMENTS = 0x04, PROTECTED = 0x40, HAS_HT = 0x80 };

/* Radiotap's bitmap of the fields that are present, and its field of flags. */
enum { PRESENT_TIMER = 1 << 0, PRESENT_FLAGS = 1 << 1, PRESENT_MORE_BIT = 31 };
enum { ENDS_IN_FCS = 0x10, BODY_IS_PADDED = 0x20, FCS_IS_BAD = 0x40 };

static bool begins_with_snap(struct span body)
{
	return body.captured >= SNAP_LEN && load_be32(body.bytes) == SNAP_START && !body.bytes[4] &&
	       (!body.bytes[5] || body.bytes[5] == BRIDGE_TUNNEL_OUI);
}

/*
 * The bit that announces a mesh control field means other things outside a mesh, so this goes by
 * the field's shape: a count of addresses, and SNAP after them. They are those of the true ends.
 */
static void take_mesh_control(struct parsed_link *link)
{
	struct span body = link->rest;
	const uint8_t *control = span_take(&body, MESH_CONTROL_LEN);

	if (!control || *control > MESH_ADDRESSES_MAX ||
	    !span_take(&body, *control * ETHER_ADDR_LEN) || !begins_with_snap(body))
		return;
	if (*control)
		link->source = body.bytes - ETHER_ADDR_LEN;
	if (*control == MESH_ADDRESSES_MAX)
		link->destination = control + MESH_CONTROL_LEN;
	link->rest = body;
}

/* Whether the file has too little of a body to tell that it is no mesh control field or SNAP. */
static bool is_cut_too_short(struct span body)
{
	uint32_t needed = SNAP_LEN;

	if (body.captured && *body.bytes <= MESH_ADDRESSES_MAX)
		needed += MESH_CONTROL_LEN + *body.bytes * ETHER_ADDR_LEN;
	return body.captured < MIN(body.len, needed);
}

static enum link_verdict parse_body(struct parsed_link *link)
{
	take_mesh_control(link);
	if (begins_with_snap(link->rest)) {
		link->type = load_be16(span_take(&link->rest, SNAP_LEN) + SNAP_LEN - 2);
		return LINK_PACKET;
	}
	if (!link->rest.len)
		return LINK_WIFI_NO_DATA;
	if (is_cut_too_short(link->rest))
		return LINK_DAMAGED;
	link->type = MIN(link->rest.len, TYPE_LENGTH_MAX);
	return LINK_PACKET;
}

/* A subframe has the header of IEEE 802.3. All but the last are padded. */
enum link_verdict parse_wifi_subframe(struct parsed_link *link)
{
	struct span rest = link->subframes;
	const uint8_t *header = span_take(&rest, ETHER_LEN);
	uint32_t len, padded;

	link->subframes.len = 0;
	if (!header)
		return LINK_DAMAGED;
	len = load_be16(header + ETHER_ADDRS_LEN);
	if (len > rest.len)
		return LINK_DAMAGED;
	link->destination = header;
	link->source = header + ETHER_ADDR_LEN;
	link->rest = span_first(rest, len);
	padded = roundup(ETHER_LEN + len, PADDED_TO) - ETHER_LEN;
	/* Less than a header is a check sequence that nothing announced. */
	if (rest.len >= padded + ETHER_LEN) {
		link->subframes = (struct span){ .len = rest.len - padded };
		if (span_take(&rest, padded))
			link->subframes = rest;
	}
	return parse_body(link);
}

/* The first two addresses are the radios', which are the ends only where no access point is. */
static void find_ends(struct parsed_link *link, const uint8_t *header)
{
	const uint8_t *first = header + ADDRESSES_AT, *second = first + ETHER_ADDR_LEN;
	const uint8_t *third = second + ETHER_ADDR_LEN, *fourth = header + HEADER_LEN;

	link->destination = header[1] & TO_DS ? third : first;
	link->source = second;
	if (header[1] & FROM_DS)
		link->source = header[1] & TO_DS ? fourth : third;
}

static enum link_verdict parse_frame(struct parsed_link *link, bool padded)
{
	const uint8_t *header = link->rest.bytes;
	uint32_t qos_at = HEADER_LEN, len;

	if (!link->rest.len)
		return LINK_WIFI_NO_DATA;
	if (link->rest.captured < 2 || header[0] & VERSION_MASK)
		return LINK_DAMAGED;
	if ((header[0] & KIND_MASK) != KIND_DATA || header[0] & NO_BODY)
		return LINK_WIFI_NO_DATA;
	if (header[1] & PROTECTED)
		return LINK_WIFI_ENCRYPTED;
	if (header[1] & TO_DS && header[1] & FROM_DS)
		qos_at += ETHER_ADDR_LEN;
	len = qos_at;
	if (header[0] & HAS_QOS)
		len += QOS_LEN + (header[1] & HAS_HT ? HT_CONTROL_LEN : 0);
	if (!span_take(&link->rest, padded ? roundup(len, PADDED_TO) : len))
		return LINK_DAMAGED;
	if (header[1] & MORE_FRAGMENTS || header[SEQUENCE_AT] & FRAGMENT_MASK)
		return LINK_WIFI_FRAGMENT;
	if (header[0] & HAS_QOS && header[qos_at] & QOS_AGGREGATE) {
		link->subframes = link->rest;
		return parse_wifi_subframe(link);
	}
	find_ends(link, header);
	return parse_body(link);
}

enum link_verdict parse_wifi(struct parsed_link *link)
{
	return parse_frame(link, false);
}

/* Returns the flags, 0 if there are none, or -1. Only the timer can lie before them. */
static int radiotap_flags(const uint8_t *header, uint32_t len)
{
	uint32_t at = RADIOTAP_PRESENT_AT, present = load_le32(header + at);

	while (load_le32(header + at) >> PRESENT_MORE_BIT) {
		at += sizeof(present);
		if (at + sizeof(present) > len)
			return -1;
	}
	at += sizeof(present);
	if (!(present & PRESENT_FLAGS))
		return 0;
	if (present & PRESENT_TIMER)
		at = roundup(at, RADIOTAP_TIMER_LEN) + RADIOTAP_TIMER_LEN;
	return at < len ? header[at] : -1;
}

enum link_verdict parse_radiotap(struct parsed_link *link)
{
	const uint8_t *header = link->rest.bytes;
	uint32_t len;
	int flags;

	/* It begins with a version, which is zero, a spare byte, and its length. */
	if (link->rest.captured < RADIOTAP_MIN_LEN || header[0])
		return LINK_DAMAGED;
	len = load_le32(header) >> 16;
	if (len < RADIOTAP_MIN_LEN || !span_take(&link->rest, len))
		return LINK_DAMAGED;
	flags = radiotap_flags(header, len);
	if (flags < 0)
		return LINK_DAMAGED;
	if (flags & FCS_IS_BAD)
		return LINK_WIFI_BAD_FCS;
	if (flags & ENDS_IN_FCS)
		link->rest = span_first(link->rest, link->rest.len - MIN(link->rest.len, FCS_LEN));
	return parse_frame(link, flags & BODY_IS_PADDED);
}
