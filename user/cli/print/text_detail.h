/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The text of fields that are more than a label and a value. fields.h says when each is used. */
#include "line.h"

#define COLOUR_FAULT "\033[31m"
#define COLOUR_OFF   "\033[0m"

typedef char *text_writer(char *to, const struct lines *lines, const struct ipring_packet *packet);

text_writer put_icmp_type, put_fragment, put_malformed, put_macs, put_macs_of_arp, put_ip_options,
	put_tcp_options, put_arp_operation, put_quote, put_checksums, put_all_dns, put_payload;

static inline char *put_tcp_flags(char *to, const struct lines *lines,
				  const struct ipring_packet *packet)
{
	to = PUT(to, " [");
	if (packet->tcp.flags)
		to = put_snippet(to, &lines->tcp_flags[packet->tcp.flags]);
	else
		to = PUT(to, "none");
	return PUT(to, "]");
}
