/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The parsers of the link types that convert.c turns into Ethernet or Linux cooked frames. */
#include <sys/param.h>

#include "bytes.h"
#include "ipring.h"
#include "protocols.h"

/* A part of a frame. It was len bytes long, and the file has the first captured of them. */
struct span {
	const uint8_t *bytes;
	uint32_t captured, len;
};

/* Whether a frame carries a packet, or else why it is passed over. */
enum link_verdict {
	LINK_PACKET,
	LINK_DAMAGED,
	LINK_NO_PACKET,
	LINK_UNKNOWN_INSIDE,
	LINK_CONTROL,
	LINK_OTHER_PPP,
	LINK_WIFI_NO_DATA,
	LINK_WIFI_ENCRYPTED,
	LINK_WIFI_FRAGMENT,
	LINK_WIFI_BAD_FCS,
	LINK_VERDICT_COUNT,
};

/* A parser gets this zeroed but for rest and swapped, and sets what the link header tells. */
struct parsed_link {
	struct span rest; /* the frame, and afterwards the packet in it */
	bool swapped;	  /* the file's byte order is not ours */

	uint16_t type;	      /* the packet's EtherType */
	uint16_t device_type; /* ARPHRD_* */
	uint32_t ifindex;
	uint8_t direction;
	uint8_t source_len;
	const uint8_t *source, *destination;
	struct span subframes; /* what parse_wifi_subframe() has yet to take */

	/* After PKTAP, rest is a whole frame of this link type and interface. */
	uint32_t inner_link_type;
	const char *name; /* need not end in NUL */
	uint8_t name_len;
};

typedef enum link_verdict link_parser(struct parsed_link *link);

link_parser parse_nflog, parse_pktap;
link_parser parse_ppp, parse_pppd, parse_ppp_with_direction, parse_pppoe;
link_parser parse_cisco_hdlc, parse_cisco_hdlc_with_direction;
link_parser parse_wifi, parse_radiotap, parse_wifi_subframe;

/* Takes len bytes off the front and returns them, or NULL if they were not all captured. */
static inline const uint8_t *span_take(struct span *span, uint32_t len)
{
	const uint8_t *taken = span->bytes;

	if (len > span->captured)
		return NULL;
	*span = (struct span){ taken + len, span->captured - len, span->len - len };
	return taken;
}

static inline struct span span_first(struct span span, uint32_t len)
{
	return (struct span){ span.bytes, MIN(span.captured, len), MIN(span.len, len) };
}

static inline uint32_t load_le32(const uint8_t *bytes)
{
	return __builtin_bswap32(load_be32(bytes));
}
