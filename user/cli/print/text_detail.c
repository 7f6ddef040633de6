// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "print.h"

#include <arpa/nameser.h>

#include "format/fields.h"
#include "format/format.h"

/* The parameters of a text_writer, of which few need lines. */
#define WRITER(name)                                                            \
	char *name(char *to, __attribute__((unused)) const struct lines *lines, \
		   const struct ipring_packet *packet)

WRITER(put_icmp_type)
{
	const char *name = ipring_icmp_name(packet);

	if (name)
		return stpcpy(PUT(to, " "), name);
	return put_small(PUT(to, " type="), packet->icmp.type);
}

WRITER(put_fragment)
{
	to = put_u32(PUT(to, " fragment id="), packet->id);
	to = put_u32(PUT(to, " offset="), packet->fragment_offset);
	return packet->more_fragments ? PUT(to, " more") : PUT(to, " last");
}

WRITER(put_malformed)
{
	to = stpcpy(PUT(to, " "), lines->colour ? COLOUR_FAULT : "");
	to = PUT(stpcpy(PUT(to, "malformed=\""), packet->malformed), "\"");
	return stpcpy(to, lines->colour ? COLOUR_OFF : "");
}

WRITER(put_macs)
{
	to = PUT(put_mac(PUT(to, " mac="), source_mac(packet)), ">");
	return has_link_addresses(packet) ? put_mac(to, packet->frame) : PUT(to, "-");
}

/* ARP's columns hold IP addresses. Other frames that are not IP have the MACs there already. */
WRITER(put_macs_of_arp)
{
	if (packet->has & IPRING_HAS_ARP && lines->options->link_addresses)
		return put_macs(to, lines, packet);
	return to;
}

static inline char *put_options(char *to, const char *label, struct option_walk walk)
{
	if (!next_option(&walk))
		return to;
	to = put_option_text(stpcpy(to, label), &walk);
	while (next_option(&walk))
		to = put_option_text(PUT(to, ","), &walk);
	return to;
}

WRITER(put_ip_options)
{
	return put_options(to, " ip_options=", ip_options_of(packet));
}

WRITER(put_tcp_options)
{
	return put_options(to, " tcp_options=", tcp_options_of(packet));
}

WRITER(put_quote)
{
	struct ipring_flow quoted;

	if (lines->options->quiet || !ipring_icmp_quote(packet, &quoted))
		return to;
	to = put_snippet(PUT(to, " quoted="), &protocols[quoted.proto]);
	to = put_endpoint(PUT(to, ","), address_in(packet, quoted.src), quoted.has_ports,
			  quoted.sport);
	return put_endpoint(PUT(to, ">"), address_in(packet, quoted.dst), quoted.has_ports,
			    quoted.dport);
}

WRITER(put_arp_operation)
{
	if (packet->arp.operation == ARPOP_REQUEST)
		return PUT(to, " request");
	if (packet->arp.operation == ARPOP_REPLY)
		return PUT(to, " reply");
	return put_u32(PUT(to, " operation="), packet->arp.operation);
}

WRITER(put_checksums)
{
	to = stpcpy(PUT(to, " checksum=ip:"), ipring_checksum_name(ipring_ip_checksum(packet)));
	return stpcpy(PUT(to, ",l4:"), ipring_checksum_name(ipring_l4_checksum(packet)));
}

static char *put_dns_flags(char *to, uint16_t flags)
{
	if (!(flags & DNS_NAMED_FLAGS))
		return to;
	to = PUT(to, " [");
	for (const char *name; (name = take_dns_flag(&flags));)
		to = PUT(stpcpy(to, name), ",");
	return PUT(to - 1, "]");
}

/* With a space after it; nothing for IN. In an update, NONE and ANY mean to delete (RFC 2136). */
static char *put_class(char *to, uint16_t dns_class)
{
	switch (dns_class) {
	case ns_c_in:
		return to;
	case ns_c_chaos:
		return PUT(to, "CH ");
	case ns_c_hs:
		return PUT(to, "HS ");
	case ns_c_none:
		return PUT(to, "NONE ");
	case ns_c_any:
		return PUT(to, "ANY ");
	default:
		return PUT(put_u32(PUT(to, "CLASS"), dns_class), " ");
	}
}

static char *put_class_and_type(char *to, const struct ipring_dns_record *record)
{
	return put_dns_type(put_class(PUT(to, " "), record->dns_class), record->type);
}

static char *put_record(char *to, const struct ipring_dns *dns,
			const struct ipring_dns_record *record)
{
	static const char *const sections[] = { [IPRING_DNS_ANSWER] = "; ",
						[IPRING_DNS_AUTHORITY] = "; authority ",
						[IPRING_DNS_ADDITIONAL] = "; additional " };
	size_t len;

	if (record->section == IPRING_DNS_QUESTION)
		return stpcpy(PUT(put_class_and_type(to, record), "? "), record->name);
	if (record->type == DNS_TYPE_OPT) {
		to = put_small(PUT(to, "; edns"), EDNS_VERSION(record->ttl));
		to = put_u32(PUT(to, " udp="), record->dns_class);
		to = EDNS_DNSSEC_OK(record->ttl) ? PUT(to, " do") : to;
	} else {
		to = stpcpy(stpcpy(to, sections[record->section]), record->name);
		to = put_class_and_type(put_u32(PUT(to, " "), record->ttl), record);
	}
	len = ipring_dns_data_text(dns, record, PUT(to, " "), IPRING_DNS_TEXT_MAX);
	return len ? to + 1 + len : to;
}

static char *put_dns(char *to, const struct lines *lines, struct ipring_dns *dns)
{
	const char *rcode = ipring_dns_rcode_name(dns->rcode);
	struct ipring_dns_record record;

	to = put_u32(dns->response ? PUT(to, " dns response id=") : PUT(to, " dns query id="),
		     dns->id);
	if (dns->opcode)
		to = put_small(PUT(to, " opcode="), dns->opcode);
	if (dns->response || dns->rcode)
		to = rcode ? stpcpy(PUT(to, " "), rcode) :
			     put_small(PUT(to, " rcode="), dns->rcode);
	to = put_dns_flags(to, dns->flags);
	while (!line_is_full(to, lines) && ipring_next_dns_record(dns, &record))
		to = put_record(to, dns, &record);
	if (line_is_full(to, lines))
		return PUT(to, "; too long to show");
	return dns->malformed ? PUT(stpcpy(PUT(to, "; malformed=\""), dns->malformed), "\"") : to;
}

WRITER(put_all_dns)
{
	struct ipring_dns dns = { 0 };

	while (!line_is_full(to, lines) && ipring_next_dns(packet, &dns))
		to = put_dns(to, lines, &dns);
	if (dns_leftover(&dns))
		to = PUT(stpcpy(PUT(to, " dns malformed=\""), dns_leftover(&dns)), "\"");
	return to;
}

/* Byte by byte from a table: most payload is not text, and looking for UTF-8 in it is slow. */
static char *put_escaped_bytes(char *to, const uint8_t *bytes, size_t len)
{
	static struct octet escaped[256];

	for (unsigned int value = 0; !escaped[255].len; value++)
		escaped[value].len =
			escape(escaped[value].text, &(uint8_t){ value }, 1, ESCAPE_QUOTED) -
			escaped[value].text;
	for (; len; len--, bytes++) {
		memcpy(to, &escaped[*bytes], sizeof(*escaped));
		to += escaped[*bytes].len;
	}
	return to;
}

WRITER(put_payload)
{
	size_t len;
	const uint8_t *payload = ipring_payload(packet, &len);

	return len ? PUT(put_escaped_bytes(PUT(to, " payload=\""), payload, len), "\"") : to;
}
