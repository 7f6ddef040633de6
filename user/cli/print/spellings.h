/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What -e, -v, --dns, --checksums and --payload add to a line. Each returns the new end. */
#include "lines.h"

char *put_text_extras(char *to, const struct lines *lines, const struct ipring_packet *packet);
char *put_json_extras(char *to, const struct lines *lines, const struct ipring_packet *packet);

/* Spellings that text and JSON share. They need no escaping, and hold no white space. */

char *put_mac(char *to, const uint8_t *address);

/* A cooked header keeps the source's MAC address, but not the destination's. */
static inline bool has_only_source_mac(const struct ipring_packet *packet)
{
	return packet->link_address_len == 6;
}

/* Wireshark names all interfaces "any" together, and only the index tells them apart. */
static inline bool has_index_under_any(const struct ipring_packet *packet)
{
	return packet->iface->index && !strcmp(packet->iface->name, "any");
}

struct list_style {
	const char *opening, *separator, *closing;
};

/* Such as "mss:1460", as a list; nothing at all if there are none. */
char *put_ip_options(char *to, const struct ipring_packet *packet, struct list_style style);
char *put_tcp_options(char *to, const struct ipring_packet *packet, struct list_style style);
char *put_dns_flags(char *to, uint16_t flags, struct list_style style);
char *put_dns_type(char *to, uint16_t type);

#define DNS_TYPE_OPT	    41
#define EDNS_VERSION(ttl)   ((ttl) >> 16 & 0xff)
#define EDNS_DNSSEC_OK(ttl) ((ttl) >> 15 & 1)

/* After the last message: why bytes were left that begin no other, or NULL. */
static inline const char *dns_leftover(const struct ipring_dns *dns)
{
	return dns->message ? NULL : dns->malformed;
}

/* Compressed names can make a message a hundred times as long. Past this, records are left out. */
static inline bool line_is_full(const char *to, const struct lines *lines)
{
	return to - lines->output.cursor > OUTPUT_RECORD_MAX / 2;
}
