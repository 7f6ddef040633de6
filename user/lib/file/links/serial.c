// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Serial links: PPP (RFC 1661, 1662 and 2516) and Cisco HDLC (RFC 1547, section 4.3.1). */
#include <linux/if_ether.h>
#include <net/if_arp.h>

#include "parsers.h"

#define CISCO_HEADER_LEN  4
#define CISCO_UNICAST	  0x0f
#define CISCO_BROADCAST	  0x8f
#define CISCO_SLARP	  0x8035 /* keepalives; on Ethernet this number is RARP */
#define HDLC_FRAMING	  0xff03 /* PPP's address and control fields */
#define PPP_MPLS	  0x0281
#define PPP_MPLS_MULTI	  0x0283
#define PPP_FIRST_CONTROL 0x8000
#define PPPOE_CODE_AT	  1

/* Takes a header of len bytes whose first is zero in a frame that was received. */
static bool take_direction(struct parsed_link *link, uint32_t len)
{
	const uint8_t *header = span_take(&link->rest, len);

	if (header)
		link->direction = *header ? IPRING_OUT : IPRING_IN;
	return header;
}

enum link_verdict parse_cisco_hdlc(struct parsed_link *link)
{
	const uint8_t *header = span_take(&link->rest, CISCO_HEADER_LEN);

	if (!header)
		return LINK_DAMAGED;
	link->device_type = ARPHRD_CISCO;
	link->type = load_be16(header + 2);
	return link->type == CISCO_SLARP ? LINK_CONTROL : LINK_PACKET;
}

enum link_verdict parse_cisco_hdlc_with_direction(struct parsed_link *link)
{
	return take_direction(link, 1) ? parse_cisco_hdlc(link) : LINK_DAMAGED;
}

static enum link_verdict parse_protocol(struct parsed_link *link)
{
	/* The field ends with its first odd byte, so that a leading zero can be left out. */
	bool compressed = link->rest.captured && *link->rest.bytes & 1;
	const uint8_t *field = span_take(&link->rest, compressed ? 1 : 2);
	uint16_t protocol;

	if (!field)
		return LINK_DAMAGED;
	protocol = compressed ? *field : load_be16(field);
	link->device_type = ARPHRD_PPP;
	switch (protocol) {
	case PPP_IPV4:
		link->type = TYPE_IPV4;
		return LINK_PACKET;
	case PPP_IPV6:
		link->type = TYPE_IPV6;
		return LINK_PACKET;
	case PPP_MPLS:
		link->type = ETH_P_MPLS_UC;
		return LINK_PACKET;
	case PPP_MPLS_MULTI:
		link->type = ETH_P_MPLS_MC;
		return LINK_PACKET;
	default:
		return protocol >= PPP_FIRST_CONTROL ? LINK_CONTROL : LINK_OTHER_PPP;
	}
}

/* A file of PPP may hold Cisco's frames too. Their first byte begins no protocol of PPP. */
enum link_verdict parse_ppp(struct parsed_link *link)
{
	const uint8_t *start = link->rest.bytes;

	if (link->rest.captured < 2)
		return LINK_DAMAGED;
	if (*start == CISCO_UNICAST || *start == CISCO_BROADCAST)
		return parse_cisco_hdlc(link);
	if (load_be16(start) == HDLC_FRAMING)
		span_take(&link->rest, 2);
	return parse_protocol(link);
}

enum link_verdict parse_ppp_with_direction(struct parsed_link *link)
{
	return take_direction(link, 1) ? parse_ppp(link) : LINK_DAMAGED;
}

/* pppd puts the direction in place of the address field. */
enum link_verdict parse_pppd(struct parsed_link *link)
{
	return take_direction(link, 2) ? parse_protocol(link) : LINK_DAMAGED;
}

/* The header stays, and is read as it is behind Ethernet. Only discovery has a code. */
enum link_verdict parse_pppoe(struct parsed_link *link)
{
	if (link->rest.captured <= PPPOE_CODE_AT)
		return LINK_DAMAGED;
	link->device_type = ARPHRD_PPP;
	link->type = link->rest.bytes[PPPOE_CODE_AT] ? ETH_P_PPP_DISC : TYPE_PPPOE;
	return LINK_PACKET;
}
