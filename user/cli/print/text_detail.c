// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include <arpa/nameser.h>

#include "spellings.h"

static char *put_link(char *to, const struct ipring_packet *packet)
{
	if (has_index_under_any(packet))
		to = put_u32(PUT(to, " ifindex="), packet->iface->index);
	if (has_only_source_mac(packet))
		return PUT(put_mac(PUT(to, " mac="), packet->link_address), ">-");
	if (!has_link_addresses(packet))
		return to;
	return put_mac(PUT(put_mac(PUT(to, " mac="), packet->frame + 6), ">"), packet->frame);
}

static char *put_header_fields(char *to, const struct ipring_packet *packet)
{
	struct ipring_flow quoted;

	to = put_small(PUT(to, " ttl="), packet->ttl);
	to = put_u32(PUT(to, " ip_id="), packet->id);
	if (packet->dscp)
		to = put_small(PUT(to, " dscp="), packet->dscp);
	if (packet->ecn)
		to = put_small(PUT(to, " ecn="), packet->ecn);
	if (packet->dont_fragment)
		to = PUT(to, " df");
	to = put_ip_options(to, packet, (struct list_style){ " ip_options=", ",", "" });
	if (packet->has & IPRING_HAS_TCP) {
		to = put_u32(PUT(to, " seq="), packet->tcp.seq);
		if (packet->tcp.flags & IPRING_TCP_ACK)
			to = put_u32(PUT(to, " ack="), packet->tcp.ack);
		to = put_u32(PUT(to, " window="), packet->tcp.window);
		to = put_tcp_options(to, packet, (struct list_style){ " tcp_options=", ",", "" });
	}
	if (!ipring_icmp_quote(packet, &quoted))
		return to;
	to = put_snippet(PUT(to, " quoted="), &protocols[quoted.proto]);
	to = put_endpoint(PUT(to, ","), quoted.src, quoted.has_ports, quoted.sport);
	return put_endpoint(PUT(to, ">"), quoted.dst, quoted.has_ports, quoted.dport);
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
	to = put_dns_flags(to, dns->flags, (struct list_style){ " [", ",", "]" });
	while (!line_is_full(to, lines) && ipring_next_dns_record(dns, &record))
		to = put_record(to, dns, &record);
	if (line_is_full(to, lines))
		return PUT(to, "; too long to show");
	return dns->malformed ? PUT(stpcpy(PUT(to, "; malformed=\""), dns->malformed), "\"") : to;
}

static char *put_all_dns(char *to, const struct lines *lines, const struct ipring_packet *packet)
{
	struct ipring_dns dns = { 0 };

	while (!line_is_full(to, lines) && ipring_next_dns(packet, &dns))
		to = put_dns(to, lines, &dns);
	if (dns_leftover(&dns))
		to = PUT(stpcpy(PUT(to, " dns malformed=\""), dns_leftover(&dns)), "\"");
	return to;
}

/* Byte by byte from a table: most payload is not text, and looking for UTF-8 in it is slow. */
static char *put_payload(char *to, const uint8_t *bytes, size_t len)
{
	static struct octet spellings[256];

	for (unsigned int value = 0; !spellings[255].len; value++)
		spellings[value].len =
			escape(spellings[value].text, &(uint8_t){ value }, 1, ESCAPE_QUOTED) -
			spellings[value].text;
	for (; len; len--, bytes++) {
		memcpy(to, &spellings[*bytes], sizeof(*spellings));
		to += spellings[*bytes].len;
	}
	return to;
}

char *put_text_extras(char *to, const struct lines *lines, const struct ipring_packet *packet)
{
	const struct lines_options *options = lines->options;
	const uint8_t *payload;
	size_t len;

	if (options->link_addresses)
		to = put_link(to, packet);
	if (options->verbose && packet->has & IPRING_HAS_IP)
		to = put_header_fields(to, packet);
	if (options->checksums) {
		to = stpcpy(PUT(to, " checksum=ip:"),
			    ipring_checksum_name(ipring_ip_checksum(packet)));
		to = stpcpy(PUT(to, ",l4:"), ipring_checksum_name(ipring_l4_checksum(packet)));
	}
	if (options->dns)
		to = put_all_dns(to, lines, packet);
	if (!options->payload)
		return to;
	payload = ipring_payload(packet, &len);
	return len ? PUT(put_payload(PUT(to, " payload=\""), payload, len), "\"") : to;
}
