// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The data of DNS records as text. */
#include <arpa/inet.h>
#include <arpa/nameser.h>
#include <resolv.h>
#include <sys/param.h>

#include "decode.h"
#include "error.h"

enum { EDNS_SUBNET = 8 };

/*
 * A letter of a layout is a field: b, s and l are numbers of 1, 2 and 4 bytes; 4 and 6 addresses;
 * n a name; w a counted word; q the rest, quoted. T, P and O repeat to the end: counted strings,
 * service parameters and EDNS options.
 */
static const struct {
	const char *name, *layout;
} types[] = {
	[1] = { "A", "4" },	    [2] = { "NS", "n" },      [5] = { "CNAME", "n" },
	[6] = { "SOA", "nnlllll" }, [12] = { "PTR", "n" },    [15] = { "MX", "sn" },
	[16] = { "TXT", "T" },	    [28] = { "AAAA", "6" },   [33] = { "SRV", "sssn" },
	[39] = { "DNAME", "n" },    [41] = { "OPT", "O" },    [64] = { "SVCB", "snP" },
	[65] = { "HTTPS", "snP" },  [251] = { "IXFR", NULL }, [252] = { "AXFR", NULL },
	[255] = { "ANY", NULL },    [257] = { "CAA", "bwq" },
};

struct bytes {
	const uint8_t *next, *end;
};

struct printer {
	const struct ipring_dns *dns;
	char *start, *to, *limit;
	bool failed; /* the data do not fit the layout */
};

const char *ipring_dns_type_name(uint16_t type)
{
	return type < ARRAY_SIZE(types) ? types[type].name : NULL;
}

static void put_char(struct printer *out, int character)
{
	if (out->to < out->limit)
		*out->to++ = (char)character;
}

static void put(struct printer *out, const char *text)
{
	out->to = mempcpy(out->to, text, strnlen(text, out->limit - out->to));
}

static void put_number(struct printer *out, uint32_t number)
{
	if (number >= 10)
		put_number(out, number / 10);
	put_char(out, '0' + (int)(number % 10));
}

static bool remain(const struct printer *out, struct bytes bytes)
{
	return bytes.next < bytes.end && !out->failed;
}

static struct bytes take(struct printer *out, struct bytes *from, size_t len)
{
	if ((size_t)(from->end - from->next) < len) {
		out->failed = true;
		len = 0;
	}
	from->next += len;
	return (struct bytes){ from->next - len, from->next };
}

static uint32_t take_number(struct printer *out, struct bytes *from, size_t len)
{
	uint32_t number = 0;

	for (struct bytes digits = take(out, from, len); digits.next < digits.end;)
		number = number << 8 | *digits.next++;
	return number;
}

static struct bytes take_counted(struct printer *out, struct bytes *from, size_t count_len)
{
	return take(out, from, take_number(out, from, count_len));
}

static struct bytes take_rest(struct printer *out, struct bytes *from)
{
	return take(out, from, from->end - from->next);
}

static void put_hex(struct printer *out, struct bytes bytes)
{
	for (; bytes.next < bytes.end; bytes.next++) {
		put_char(out, "0123456789abcdef"[*bytes.next >> 4]);
		put_char(out, "0123456789abcdef"[*bytes.next & 0xf]);
	}
}

static void put_string(struct printer *out, struct bytes bytes, bool quoted)
{
	put(out, quoted ? "\"" : "");
	for (; bytes.next < bytes.end; bytes.next++) {
		uint8_t byte = *bytes.next;

		if (byte < ' ' || byte > '~' || (!quoted && strchr(" ;()", byte))) {
			put(out, "\\");
			if (byte < 100)
				put(out, "0");
			if (byte < 10)
				put(out, "0");
			put_number(out, byte);
			continue;
		}
		if (byte == '"' || byte == '\\')
			put_char(out, '\\');
		put_char(out, byte);
	}
	put(out, quoted ? "\"" : "");
}

/* Missing bytes at the end are zeros. */
static void put_address(struct printer *out, int family, struct bytes bytes)
{
	uint8_t address[sizeof(struct in6_addr)] = { 0 };
	char text[INET6_ADDRSTRLEN];

	memcpy(address, bytes.next, MIN((size_t)(bytes.end - bytes.next), sizeof(address)));
	put(out, inet_ntop(family, address, text, sizeof(text)));
}

static void put_name(struct printer *out, struct bytes *from)
{
	char name[NS_MAXDNAME];
	int len = dns_read_name(out->dns, from->next, name);

	take(out, from, len);
	if (!out->failed)
		put(out, name);
}

static void put_field(struct printer *out, char letter, struct bytes *from);

/* The letters are a layout's, and also k for a key, a for a protocol id and B for base64. */
static const struct service_key {
	const char *name;
	char letter; /* 0 if the key takes no value */
	bool is_list;
} service_keys[] = {
	{ "mandatory", 'k', true }, { "alpn", 'a', true },     { "no-default-alpn", 0, false },
	{ "port", 's', false },	    { "ipv4hint", '4', true }, { "ech", 'B', false },
	{ "ipv6hint", '6', true },  { "dohpath", 'q', false }, { "ohttp", 0, false },
};

static void put_service_key(struct printer *out, uint32_t key)
{
	if (key < ARRAY_SIZE(service_keys)) {
		put(out, service_keys[key].name);
		return;
	}
	put(out, "key");
	put_number(out, key);
}

/* An item of a list is escaped twice: for the list, and for the zone file (RFC 9460, A.1). */
static void put_protocol_id(struct printer *out, struct bytes id)
{
	out->failed |= id.next == id.end;
	for (; id.next < id.end; id.next++) {
		if (*id.next == ',' || *id.next == '\\')
			put(out, "\\\\");
		put_string(out, (struct bytes){ id.next, id.next + 1 }, false);
	}
}

static void put_base64(struct printer *out, struct bytes bytes)
{
	char group[sizeof("AAAA")];

	for (size_t len; bytes.next < bytes.end; bytes.next += len) {
		len = MIN(bytes.end - bytes.next, 3);
		b64_ntop(bytes.next, len, group, sizeof(group));
		put(out, group);
	}
}

static void put_service_parameter(struct printer *out, struct bytes *from)
{
	static const struct service_key unknown = { .letter = 'q' };
	uint32_t number = take_number(out, from, 2);
	struct bytes value = take_counted(out, from, 2);
	const struct service_key *key =
		number < ARRAY_SIZE(service_keys) ? &service_keys[number] : &unknown;

	put_service_key(out, number);
	if (key->letter && (key != &unknown || remain(out, value))) {
		put_char(out, '=');
		put_field(out, key->letter, &value);
	}
	while (key->is_list && remain(out, value)) {
		put_char(out, ',');
		put_field(out, key->letter, &value);
	}
	out->failed |= remain(out, value);
}

static void put_edns_option(struct printer *out, struct bytes *from)
{
	static const char *const names[] = {
		[3] = "nsid",	    [EDNS_SUBNET] = "subnet", [9] = "expire", [10] = "cookie",
		[11] = "keepalive", [12] = "padding",	      [15] = "error"
	};
	uint32_t code = take_number(out, from, 2), family, prefix, scope;
	struct bytes value = take_counted(out, from, 2);
	bool known = code < ARRAY_SIZE(names) && names[code];

	put(out, known ? names[code] : "opt");
	if (!known)
		put_number(out, code);
	put(out, remain(out, value) ? "=" : "");
	if (code != EDNS_SUBNET) {
		put_hex(out, value);
		return;
	}
	family = take_number(out, &value, 2);
	prefix = take_number(out, &value, 1);
	scope = take_number(out, &value, 1);
	put_address(out, family == 2 ? AF_INET6 : AF_INET, value);
	put_char(out, '/');
	put_number(out, prefix);
	put_char(out, '/');
	put_number(out, scope);
}

/* In bytes, for a layout's letter that stands for a number. */
static unsigned int number_len(char letter)
{
	if (letter == 'b')
		return 1;
	if (letter == 's')
		return 2;
	return 4;
}

static void put_field(struct printer *out, char letter, struct bytes *from)
{
	switch (letter) {
	case 'b':
	case 's':
	case 'l':
		put_number(out, take_number(out, from, number_len(letter)));
		break;
	case '4':
		put_address(out, AF_INET, take(out, from, sizeof(struct in_addr)));
		break;
	case '6':
		put_address(out, AF_INET6, take(out, from, sizeof(struct in6_addr)));
		break;
	case 'n':
		put_name(out, from);
		break;
	case 'w':
	case 'T':
		put_string(out, take_counted(out, from, 1), letter == 'T');
		break;
	case 'q':
		put_string(out, take_rest(out, from), true);
		break;
	case 'P':
		put_service_parameter(out, from);
		break;
	case 'O':
		put_edns_option(out, from);
		break;
	case 'k':
		put_service_key(out, take_number(out, from, 2));
		break;
	case 'a':
		put_protocol_id(out, take_counted(out, from, 1));
		break;
	default:
		put_base64(out, take_rest(out, from));
	}
}

static bool put_by_layout(struct printer *out, const char *layout, struct bytes data)
{
	while (*layout && !out->failed) {
		bool repeats = strchr("TPO", *layout);

		if (repeats && !remain(out, data))
			break;
		put(out, out->to > out->start ? " " : "");
		put_field(out, *layout, &data);
		layout += !repeats;
	}
	return !out->failed && data.next == data.end;
}

size_t ipring_dns_data_text(const struct ipring_dns *dns, const struct ipring_dns_record *record,
			    char *text, size_t size)
{
	const char *layout = record->type < ARRAY_SIZE(types) ? types[record->type].layout : NULL;
	struct printer out = { .dns = dns, .start = text, .to = text };

	if (!size)
		return 0;
	out.limit = text + size - 1;
	if (record->data) {
		struct bytes data = { record->data, record->data + record->data_len };

		/* What cannot be read takes the form for unknown types (RFC 3597). */
		if (!layout || !put_by_layout(&out, layout, data)) {
			out.to = text;
			put(&out, "\\# ");
			put_number(&out, record->data_len);
			put(&out, record->data_len ? " " : "");
			put_hex(&out, data);
		}
	}
	*out.to = '\0';
	return out.to - text;
}
