// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Finds DNS messages in a packet, and walks their records. The C library's ns_initparse() refuses a
 * whole message for one stray or missing byte, which would hide the question of a first fragment or
 * of a tunnel's query. Its ns_name_uncompress() follows thousands of pointers for each name.
 */
#include "dns.h"

#include <arpa/nameser.h>
#include <resolv.h>
#include <sys/param.h>

#include "record.h"
#include "util.h"

#define TCP_LENGTH_LEN	2
#define MDNS_CLASS_FLAG 0x8000
#define POINTER_OFFSET	0x3fff
/* One before each label of the longest name, and one before its end. */
#define POINTERS_MAX (NS_MAXCDNAME / 2 + 1)

int dns_read_name(const struct ipring_dns *dns, const uint8_t *start, char *text)
{
	uint32_t first = start - dns->message, at = first, len = 0, pointers = 0, taken = 0;
	uint8_t labels[NS_MAXCDNAME];

	while (at < dns->len) {
		uint8_t label_len = dns->message[at];

		if (label_len >= NS_CMPRSFLGS) {
			if (at + 2 > dns->len)
				break;
			if (++pointers > POINTERS_MAX)
				return DNS_NAME_BAD;
			taken = taken ?: at + 2 - first;
			at = load_be16(dns->message + at) & POINTER_OFFSET;
			continue;
		}
		if (label_len > NS_MAXLABEL || len + 1 + label_len > sizeof(labels))
			return DNS_NAME_BAD;
		if (at + 1 + label_len > dns->len)
			break;
		memcpy(labels + len, dns->message + at, 1 + label_len);
		len += 1 + label_len;
		at += 1 + label_len;
		if (!label_len) {
			ns_name_ntop(labels, text, NS_MAXDNAME);
			return (int)(taken ?: at - first);
		}
	}
	return pointers ? DNS_NAME_BAD : DNS_NAME_CUT;
}

static enum ipring_dns_section section_of(const struct ipring_dns *dns)
{
	uint32_t index = dns->records_read;
	int section = IPRING_DNS_QUESTION;

	while (section <= IPRING_DNS_ADDITIONAL && index >= dns->counts[section])
		index -= dns->counts[section++];
	return section;
}

static bool stop(struct ipring_dns *dns, const char *fault)
{
	dns->malformed = dns->cut_short ? "cut short" : fault;
	return false;
}

static bool read_record(struct ipring_dns *dns, struct ipring_dns_record *record, bool with_name)
{
	const uint8_t *at = dns->message + dns->offset, *end = dns->message + dns->len;
	int name_len;

	record->section = section_of(dns);
	if (record->section > IPRING_DNS_ADDITIONAL || dns->malformed)
		return false;
	if (at == end)
		return stop(dns, "fewer records than the header says");
	name_len = with_name ? dns_read_name(dns, at, record->name) : dn_skipname(at, end);
	if (name_len < 0)
		return stop(dns, "bad name");
	at += name_len;
	if (end - at < (record->section ? NS_RRFIXEDSZ : NS_QFIXEDSZ))
		return stop(dns, "record runs past the end");
	record->type = load_be16(at);
	record->dns_class = load_be16(at + 2);
	if (dns->multicast && record->type != ns_t_opt)
		record->dns_class &= ~MDNS_CLASS_FLAG;
	record->ttl = record->section ? load_be32(at + 4) : 0;
	record->data_len = record->section ? load_be16(at + 8) : 0;
	at += record->section ? NS_RRFIXEDSZ : NS_QFIXEDSZ;
	record->data = record->section ? at : NULL;
	if (end - at < record->data_len)
		return stop(dns, "record runs past the end");
	dns->offset = at + record->data_len - dns->message;
	dns->records_read++;
	return true;
}

bool ipring_next_dns_record(struct ipring_dns *dns, struct ipring_dns_record *record)
{
	return read_record(dns, record, true);
}

/* Returns whether the records fill the message exactly. */
static bool read_header(struct ipring_dns *dns, const uint8_t *message)
{
	struct ipring_dns_record record;
	struct ipring_dns walk;

	dns->message = message;
	dns->id = load_be16(message);
	dns->flags = load_be16(message + 2);
	dns->response = dns->flags >> 15;
	dns->opcode = dns->flags >> 11 & 0xf;
	dns->rcode = dns->flags & 0xf;
	for (size_t i = 0; i < ARRAY_SIZE(dns->counts); i++)
		dns->counts[i] = load_be16(message + 4 + 2 * i);
	dns->offset = NS_HFIXEDSZ;
	for (walk = *dns; read_record(&walk, &record, false);)
		if (record.type == ns_t_opt && record.section == IPRING_DNS_ADDITIONAL)
			dns->rcode = (record.ttl >> 24) << 4 | (dns->flags & 0xf);
	return !walk.malformed && walk.offset == walk.len;
}

bool ipring_next_dns(const struct ipring_packet *packet, struct ipring_dns *dns)
{
	const uint8_t *at, *end;
	size_t captured, len;

	if (!(packet->has & (IPRING_HAS_UDP | IPRING_HAS_TCP)) ||
	    !(IS_DNS_PORT(packet->sport) || IS_DNS_PORT(packet->dport)))
		return false;
	at = ipring_payload(packet, &captured);
	end = at + captured;
	if (packet->has & IPRING_HAS_UDP) {
		if (dns->message || packet->udp.len < UDP_LEN)
			return false;
		len = packet->udp.len - UDP_LEN;
	} else {
		at = dns->message ? dns->message + dns->len : at;
		if (end - at < TCP_LENGTH_LEN || end - at - TCP_LENGTH_LEN < load_be16(at))
			return false;
		len = load_be16(at);
		at += TCP_LENGTH_LEN;
	}
	if (MIN(len, captured) < NS_HFIXEDSZ)
		return false;
	*dns = (struct ipring_dns){
		.len = MIN(len, captured),
		.cut_short = captured < len,
		.multicast = packet->sport == MDNS_PORT || packet->dport == MDNS_PORT,
	};
	/* A segment may begin in the middle of a message, and then only looks like one. */
	return read_header(dns, at) || packet->has & IPRING_HAS_UDP;
}

const char *ipring_dns_rcode_name(uint16_t rcode)
{
	static const char *const names[] = {
		"NOERROR", "FORMERR",	     "SERVFAIL",	 "NXDOMAIN", "NOTIMP",
		"REFUSED", "YXDOMAIN",	     "YXRRSET",		 "NXRRSET",  "NOTAUTH",
		"NOTZONE", [16] = "BADVERS", [23] = "BADCOOKIE",
	};

	return rcode < ARRAY_SIZE(names) ? names[rcode] : NULL;
}
