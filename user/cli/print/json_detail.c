// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "spellings.h"

#define STRING_LIST(key) ((struct list_style){ ",\"" key "\":[\"", "\",\"", "\"]" })

/* The library's DNS text is printable ASCII already. */
static char *put_dns_string(char *to, const char *text)
{
	for (*to++ = '"'; *text; *to++ = *text++)
		if (*text == '"' || *text == '\\')
			*to++ = '\\';
	return PUT(to, "\"");
}

static char *put_data(char *to, const struct ipring_dns *dns,
		      const struct ipring_dns_record *record)
{
	static char text[IPRING_DNS_TEXT_MAX];

	ipring_dns_data_text(dns, record, text, sizeof(text));
	return put_dns_string(to, text);
}

static char *put_record(char *to, const struct ipring_dns *dns,
			const struct ipring_dns_record *record)
{
	to = put_dns_string(PUT(to, "{\"name\":"), record->name);
	to = PUT(put_dns_type(PUT(to, ",\"type\":\""), record->type), "\"");
	if (record->data && record->type == DNS_TYPE_OPT) {
		to = put_u32(PUT(to, ",\"udp_size\":"), record->dns_class);
		to = put_small(PUT(to, ",\"version\":"), EDNS_VERSION(record->ttl));
		to = stpcpy(PUT(to, ",\"do\":"), EDNS_DNSSEC_OK(record->ttl) ? "true" : "false");
	} else {
		to = put_u32(PUT(to, ",\"class\":"), record->dns_class);
		to = record->data ? put_u32(PUT(to, ",\"ttl\":"), record->ttl) : to;
	}
	return PUT(record->data ? put_data(PUT(to, ",\"data\":"), dns, record) : to, "}");
}

static char *put_dns(char *to, const struct lines *lines, struct ipring_dns *dns)
{
	static const char *const sections[] = { ",\"questions\":[", ",\"answers\":[",
						",\"authorities\":[", ",\"additionals\":[" };
	const char *rcode = ipring_dns_rcode_name(dns->rcode), *fault;
	struct ipring_dns_record record;
	bool more = ipring_next_dns_record(dns, &record);

	to = put_u32(PUT(to, "{\"id\":"), dns->id);
	to = stpcpy(PUT(to, ",\"response\":"), dns->response ? "true" : "false");
	to = put_small(PUT(to, ",\"opcode\":"), dns->opcode);
	to = put_small(PUT(to, ",\"rcode\":"), dns->rcode);
	if (rcode)
		to = PUT(stpcpy(PUT(to, ",\"rcode_name\":\""), rcode), "\"");
	to = put_dns_flags(to, dns->flags, STRING_LIST("flags"));
	for (unsigned int section = 0; section < ARRAY_SIZE(sections); section++) {
		to = stpcpy(to, sections[section]);
		while (more && record.section == section && !line_is_full(to, lines)) {
			to = put_record(to[-1] == '[' ? to : PUT(to, ","), dns, &record);
			more = ipring_next_dns_record(dns, &record);
		}
		to = PUT(to, "]");
	}
	fault = more ? "too long to show" : dns->malformed;
	return PUT(fault ? PUT(stpcpy(PUT(to, ",\"malformed\":\""), fault), "\"") : to, "}");
}

/* A TCP segment may hold several messages, but "dns" must stay an object. */
static char *put_all_dns(char *to, const struct lines *lines, const struct ipring_packet *packet)
{
	struct ipring_dns dns = { 0 };
	int count = 0;

	for (; !line_is_full(to, lines) && ipring_next_dns(packet, &dns); count++)
		to = put_dns(stpcpy(to, !count	   ? ",\"dns\":" :
					count == 1 ? ",\"more_dns\":[" :
						     ","),
			     lines, &dns);
	if (count > 1)
		to = PUT(to, "]");
	if (dns_leftover(&dns))
		to = PUT(stpcpy(PUT(to, ",\"dns_malformed\":\""), dns_leftover(&dns)), "\"");
	return to;
}

static char *put_link(char *to, const struct ipring_packet *packet)
{
	if (has_index_under_any(packet))
		to = put_u32(PUT(to, ",\"ifindex\":"), packet->iface->index);
	if (has_only_source_mac(packet))
		return PUT(put_mac(PUT(to, ",\"src_mac\":\""), packet->link_address), "\"");
	if (!has_link_addresses(packet))
		return to;
	to = put_mac(PUT(to, ",\"src_mac\":\""), packet->frame + 6);
	return PUT(put_mac(PUT(to, "\",\"dst_mac\":\""), packet->frame), "\"");
}

static char *put_header_detail(char *to, const struct ipring_packet *packet)
{
	struct ipring_flow quoted;

	to = put_ip_options(to, packet, STRING_LIST("ip_options"));
	to = put_tcp_options(to, packet, STRING_LIST("tcp_options"));
	if (!ipring_icmp_quote(packet, &quoted))
		return to;
	to = put_snippet(PUT(to, ",\"quoted\":{\"proto\":\""), &protocols[quoted.proto]);
	to = put_ipv4(PUT(to, "\",\"src\":\""), quoted.src);
	to = PUT(put_ipv4(PUT(to, "\",\"dst\":\""), quoted.dst), "\"");
	if (quoted.has_ports) {
		to = put_u32(PUT(to, ",\"sport\":"), quoted.sport);
		to = put_u32(PUT(to, ",\"dport\":"), quoted.dport);
	}
	return PUT(to, "}");
}

char *put_json_extras(char *to, const struct lines *lines, const struct ipring_packet *packet)
{
	const struct lines_options *options = lines->options;
	const uint8_t *payload;
	size_t len;

	if (options->link_addresses)
		to = put_link(to, packet);
	if (options->verbose)
		to = put_header_detail(to, packet);
	if (options->checksums) {
		to = stpcpy(PUT(to, ",\"checksum\":{\"ip\":\""),
			    ipring_checksum_name(ipring_ip_checksum(packet)));
		to = stpcpy(PUT(to, "\",\"l4\":\""),
			    ipring_checksum_name(ipring_l4_checksum(packet)));
		to = PUT(to, "\"}");
	}
	if (options->dns)
		to = put_all_dns(to, lines, packet);
	if (!options->payload)
		return to;
	payload = ipring_payload(packet, &len);
	return PUT(put_base64(PUT(to, ",\"payload\":\""), payload, len), "\"");
}
