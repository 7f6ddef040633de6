// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Finds DNS messages in a packet, and walks their records. The C library's ns_initparse() refuses a
 * whole message for one stray or missing byte, which would hide the question of a first fragment or
 * of a tunnel's query. Its ns_name_uncompress() follows thousands of pointers for each name.
 */
#include "decode.h"

#include <arpa/nameser.h>
#include <resolv.h>
#include <sys/param.h>

#include "bytes.h"
#include "protocols.h"

#define TCP_LENGTH_LEN	2
#define MDNS_CLASS_FLAG 0x8000
#define RESERVED_FLAG	0x0040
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
			if (!taken)
				taken = at + 2 - first;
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
			if (!taken)
				taken = at - first;
			return (int)taken;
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
	if (record->section == IPRING_DNS_QUESTION) {
		record->ttl = 0;
		record->data_len = 0;
		record->data = NULL;
		at += NS_QFIXEDSZ;
	} else {
		record->ttl = load_be32(at + 4);
		record->data_len = load_be16(at + 8);
		at += NS_RRFIXEDSZ;
		record->data = at;
	}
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

/*
 * Begins a message of len bytes, of which those before end are at hand. Returns whether its records
 * fill what is at hand exactly.
 */
static bool begin_message(struct ipring_dns *dns, const struct ipring_packet *packet,
			  const uint8_t *message, const uint8_t *end, size_t len)
{
	size_t at_hand = MIN(len, (size_t)(end - message));
	struct ipring_dns_record record;
	struct ipring_dns walk;

	if (at_hand < NS_HFIXEDSZ) {
		*dns = (struct ipring_dns){ 0 };
		return false;
	}
	*dns = (struct ipring_dns){
		.message = message,
		.len = at_hand,
		.id = load_be16(message),
		.flags = load_be16(message + 2),
		.offset = NS_HFIXEDSZ,
		.cut_short = at_hand < len,
		.multicast = packet->sport == MDNS_PORT || packet->dport == MDNS_PORT,
	};
	dns->response = dns->flags >> 15;
	dns->opcode = dns->flags >> 11 & 0xf;
	dns->rcode = dns->flags & 0xf;
	for (size_t i = 0; i < ARRAY_SIZE(dns->counts); i++)
		dns->counts[i] = load_be16(message + 4 + 2 * i);
	for (walk = *dns; read_record(&walk, &record, false);)
		if (record.type == ns_t_opt && record.section == IPRING_DNS_ADDITIONAL)
			dns->rcode = (record.ttl >> 24) << 4 | (dns->flags & 0xf);
	return !walk.malformed && walk.offset == walk.len;
}

/* Of the header and the records that it counts, if each name is the root. */
static size_t least_len(const struct ipring_dns *dns)
{
	size_t records = (size_t)dns->counts[IPRING_DNS_ANSWER] +
			 dns->counts[IPRING_DNS_AUTHORITY] + dns->counts[IPRING_DNS_ADDITIONAL];

	return NS_HFIXEDSZ + records * (1 + NS_RRFIXEDSZ);
}

/* Other traffic uses DNS's ports too. Random bytes claim more entries than any message holds. */
static bool has_possible_counts(const struct ipring_dns *dns)
{
	return least_len(dns) + (size_t)dns->counts[IPRING_DNS_QUESTION] * (1 + NS_QFIXEDSZ) <=
	       NS_MAXMSG;
}

/* Whether what was begun as a message of len bytes has the header and first entry of a real one. */
static bool is_plausible(const struct ipring_dns *dns, size_t len)
{
	uint16_t questions = dns->counts[IPRING_DNS_QUESTION], dns_class;
	/* Only the first message of a zone transfer need repeat the question. */
	bool transfer = !questions && dns->response && dns->counts[IPRING_DNS_ANSWER];
	char name[NS_MAXDNAME];
	int name_len;

	if (!dns->message || (questions != 1 && !transfer) || dns->opcode > ns_o_update ||
	    dns->flags & RESERVED_FLAG || least_len(dns) > len)
		return false;
	name_len = dns_read_name(dns, dns->message + NS_HFIXEDSZ, name);
	if (name_len == DNS_NAME_BAD)
		return false;
	if (name_len == DNS_NAME_CUT || NS_HFIXEDSZ + NS_QFIXEDSZ + (uint32_t)name_len > dns->len)
		return !transfer;
	dns_class = load_be16(dns->message + NS_HFIXEDSZ + name_len + 2);
	return dns_class == ns_c_in || dns_class == ns_c_chaos || dns_class == ns_c_any;
}

/*
 * Over TCP a length precedes each message. But a segment may begin anywhere in the stream, so its
 * bytes count as a message only if they parse exactly or begin as real ones do.
 */
static bool find_in_stream(struct ipring_dns *dns, const struct ipring_packet *packet,
			   const uint8_t *at, const uint8_t *end)
{
	bool first = !dns->message, whole;
	size_t len;

	if (end - at < NS_HFIXEDSZ)
		return false;
	len = load_be16(at);
	whole = begin_message(dns, packet, at + TCP_LENGTH_LEN, end, len) && !dns->cut_short;
	if (whole || is_plausible(dns, len))
		return true;
	if (!first)
		return false;
	/* Some programs send the length in a segment of its own. */
	begin_message(dns, packet, at, end, NS_MAXMSG);
	return is_plausible(dns, NS_MAXMSG);
}

bool ipring_next_dns(const struct ipring_packet *packet, struct ipring_dns *dns)
{
	const char *fault = "cut short";
	const uint8_t *at, *end;
	size_t captured;

	if (!(packet->has & (IPRING_HAS_UDP | IPRING_HAS_TCP)) ||
	    !(IS_DNS_PORT(packet->sport) || IS_DNS_PORT(packet->dport)))
		return false;
	at = ipring_payload(packet, &captured);
	end = at + captured;
	if (dns->message)
		at = dns->message + dns->len;
	if (at == end)
		return false;
	if (packet->has & IPRING_HAS_UDP) {
		if (dns->message || packet->udp.len < UDP_LEN)
			return false;
		begin_message(dns, packet, at, end, packet->udp.len - UDP_LEN);
		if (dns->message && has_possible_counts(dns))
			return true;
		if (dns->message)
			fault = "not a DNS message";
	} else if (find_in_stream(dns, packet, at, end)) {
		return true;
	}
	*dns = (struct ipring_dns){ .malformed = fault };
	return false;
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
