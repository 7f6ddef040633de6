/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Formats that text, JSON and Python share. They need no escaping, and hold no white space. */
#include "append.h"
#include "container_id.h"

/* A file may give an interface a name of any length. A line has this many of its bytes. */
#define NAME_SHOWN_MAX 256

static inline char *put_short_container(char *to, const char *container)
{
	return mempcpy(to, container, short_container_len(container));
}

char *put_mac(char *to, const uint8_t *address);

/* Its name, or as in "0x88b5". */
char *put_ethertype(char *to, uint16_t ethertype);

/* An ICMP error's code in words, such as "port-unreachable", or NULL. */
const char *icmp_reason(const struct ipring_packet *packet);

#define TCP_FLAG_LETTERS     "FSRPAUEC"
#define TCPDUMP_FLAG_LETTERS "FSRP.UEW"

/* Writes the letter of each bit that is set, from the lowest up. */
char *put_flag_letters(char *to, unsigned int flags, const char *letters);

/* Such as "mss:1460". */
char *put_ip_option(char *to, const struct ipring_option *option);
char *put_ipv6_extension(char *to, const struct ipring_option *option);
char *put_tcp_option(char *to, const struct ipring_option *option);

/* A walk through one header's options. One whose length is wrong is the last. */
struct option_walk {
	const struct ipring_packet *packet;
	int (*next)(const struct ipring_packet *packet, struct ipring_option *option);
	char *(*put)(char *to, const struct ipring_option *option);
	struct ipring_option option;
	bool malformed;
};

static inline struct option_walk ip_options_of(const struct ipring_packet *packet)
{
	return (struct option_walk){ .packet = packet,
				     .next = ipring_next_ip_option,
				     .put = packet->family == AF_INET6 ? put_ipv6_extension :
									 put_ip_option };
}

static inline struct option_walk tcp_options_of(const struct ipring_packet *packet)
{
	return (struct option_walk){ .packet = packet,
				     .next = ipring_next_tcp_option,
				     .put = put_tcp_option };
}

static inline bool next_option(struct option_walk *walk)
{
	int found = walk->malformed ? 0 : walk->next(walk->packet, &walk->option);

	walk->malformed = found < 0;
	return found;
}

static inline char *put_option_text(char *to, const struct option_walk *walk)
{
	return walk->malformed ? PUT(to, "malformed") : walk->put(to, &walk->option);
}

#define DNS_TYPE_OPT	    41
#define DNS_NAMED_FLAGS	    0x07f0
#define EDNS_VERSION(ttl)   ((ttl) >> 16 & 0xff)
#define EDNS_DNSSEC_OK(ttl) ((ttl) >> 15 & 1)

/* Clears the highest flag that has a name, and returns the name; NULL if none is left. */
const char *take_dns_flag(uint16_t *flags);
char *put_dns_type(char *to, uint16_t type);

/* After the last message: why bytes were left that begin no other, or NULL. */
static inline const char *dns_leftover(const struct ipring_dns *dns)
{
	return dns->message ? NULL : dns->malformed;
}
