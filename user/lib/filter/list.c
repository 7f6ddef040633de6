// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "bytes.h"
#include "compile.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define MODEL_ADDRESS	   0x7e5a2001U
#define MODEL_WIDE_ADDRESS "7e5a:2001:7e5a:2002:7e5a:2003:7e5a:2004"
#define MODEL_PORT	   0x7e5aU

enum { ANY_PROTOCOL, IP, IP6, TCP, UDP, SCTP };
enum { EITHER_SIDE, SOURCE, DESTINATION };

static const char *const protocols[] = { "", "ip", "ip6", "tcp", "udp", "sctp" };
static const char *const sides[] = { "", "src", "dst" };

/* Returns 0 if the word is none of the names after the first. */
static uint8_t find_name(struct word word, const char *const *names, size_t count)
{
	while (--count && !word_is(word, names[count]))
		;
	return count;
}

static uint8_t side_of(struct word word)
{
	return find_name(word, sides, ARRAY_SIZE(sides));
}

static bool is_type(struct word word)
{
	static const char *const types[] = { "",	  "host",  "net",    "port",
					     "portrange", "proto", "gateway" };

	return find_name(word, types, ARRAY_SIZE(types));
}

static void take_qualifier(struct qualifiers *qualifiers, struct word *word)
{
	qualifiers->len = (int)(word->text + word->len - qualifiers->text);
	*word = word_after(*word);
}

/* libpcap's grammar has a protocol, a side and a type, in this order and each optional. */
struct qualifiers list_read_qualifiers(struct word first)
{
	struct qualifiers found = { .text = first.text, .listable = true };
	struct field *field = &found.field;
	struct word word = first;

	if (!isalpha(*word.text))
		return found;
	if (!side_of(word) && !is_type(word)) {
		field->protocol = find_name(word, protocols, ARRAY_SIZE(protocols));
		found.listable = field->protocol;
		word = word_after(word);
	}
	field->side = side_of(word);
	if (field->side)
		take_qualifier(&found, &word);
	if (field->side && (word_is_or(word) || word_is_and(word))) {
		found.listable &= word_is_or(word) && side_of(word_after(word)) &&
				  side_of(word_after(word)) != field->side;
		field->side = EITHER_SIDE;
		word = word_after(word);
		take_qualifier(&found, &word);
	}
	if (is_type(word)) {
		if (word_is(word, "port") || word_is(word, "portrange"))
			field->type = FIELD_PORT;
		found.takes_range = word_is(word, "net") || word_is(word, "portrange");
		found.listable &= !word_is(word, "proto") && !word_is(word, "gateway");
		take_qualifier(&found, &word);
	}
	if (field->protocol)
		found.listable &= (field->protocol <= IP6) == (field->type == FIELD_ADDRESS);
	return found;
}

/* Returns where the number ends, or NULL. libpcap takes some with a leading zero as octal. */
static const char *read_decimal(const char *text, uint32_t max, uint32_t *number)
{
	unsigned long value;
	char *end;

	if (!isdigit(text[0]) || (text[0] == '0' && isdigit(text[1])))
		return NULL;
	value = strtoul(text, &end, 10);
	*number = value;
	return value <= max ? end : NULL;
}

static bool read_ports(const char *text, const char *end, bool takes_range, struct entry *entry)
{
	uint32_t one = 0, other;

	text = read_decimal(text, UINT16_MAX, &one);
	other = one;
	if (text && takes_range && *text == '-')
		text = read_decimal(text + 1, UINT16_MAX, &other);
	entry->first = MIN(one, other);
	entry->last = MAX(one, other);
	return text == end;
}

static bool read_address(struct word word, bool wide, list_value *address)
{
	char text[INET6_ADDRSTRLEN] = "";
	uint8_t bytes[sizeof(*address)];

	if (word.len >= (int)sizeof(text) ||
	    inet_pton(wide ? AF_INET6 : AF_INET, memcpy(text, word.text, word.len), bytes) != 1)
		return false;
	*address = load_be32(bytes);
	for (size_t at = 4; wide && at < sizeof(bytes); at += 4)
		*address = *address << 32 | load_be32(bytes + at);
	return true;
}

bool list_is_ipv6_address(struct word word)
{
	list_value address;

	return memchr(word.text, ':', word.len) && read_address(word, true, &address);
}

static bool read_addresses(struct word word, const char *end, bool takes_range, struct entry *entry)
{
	const bool wide = entry->field.type == FIELD_WIDE_ADDRESS;
	const uint32_t width = 32 * list_words(entry->field);
	const list_value all = ~(list_value)0 >> (8 * sizeof(all) - width);
	struct word separator = word_after(word);
	list_value host_bits = 0, mask;
	uint32_t bits = 0;

	if (entry->field.protocol == (wide ? IP : IP6) || !read_address(word, wide, &entry->first))
		return false;
	if (takes_range && word_is(separator, "/")) {
		word = word_after(separator);
		if (read_decimal(word.text, width, &bits) != end)
			return false;
		host_bits = bits < width ? all >> bits : 0;
	} else if (takes_range && !wide && word_is(separator, "mask")) {
		word = word_after(separator);
		if (!read_address(word, false, &mask))
			return false;
		host_bits = all & ~mask;
	}
	entry->last = entry->first | host_bits;
	/* A mask with gaps is no range, and an address with host bits is an error. */
	return word.text + word.len == end && !(host_bits & (host_bits + 1)) &&
	       !(entry->first & host_bits);
}

bool list_read_entry(const struct qualifiers *qualifiers, struct word first, const char *end,
		     struct entry *entry)
{
	if (!qualifiers->len || !qualifiers->listable)
		return false;
	entry->field = qualifiers->field;
	if (entry->field.type == FIELD_PORT)
		return read_ports(first.text, end, qualifiers->takes_range, entry);
	if (memchr(first.text, ':', first.len))
		entry->field.type = FIELD_WIDE_ADDRESS;
	return read_addresses(first, end, qualifiers->takes_range, entry);
}

struct range list_range(const struct entry *entry, uint32_t word)
{
	uint32_t shift = 32 * (list_words(entry->field) - 1 - word);

	return (struct range){ entry->first >> shift, entry->last >> shift };
}

static int compare_fields(const struct entry *one, const struct entry *other)
{
	return memcmp(&one->field, &other->field, sizeof(one->field));
}

static int compare_entries(const void *left, const void *right)
{
	const struct entry *one = left, *other = right;

	if (compare_fields(one, other))
		return compare_fields(one, other);
	return (one->first > other->first) - (one->first < other->first);
}

size_t list_sort(struct entry *entries, size_t count)
{
	struct entry *kept = entries;

	qsort(entries, count, sizeof(*entries), compare_entries);
	for (const struct entry *entry = entries + 1; entry < entries + count; entry++) {
		if (compare_fields(kept, entry) || (entry->first && entry->first - 1 > kept->last))
			*++kept = *entry;
		else
			kept->last = MAX(kept->last, entry->last);
	}
	return kept + 1 - entries;
}

size_t list_same_field(const struct entry *entries, size_t count)
{
	size_t same = 1;

	while (same < count && !compare_fields(entries, entries + same))
		same++;
	return same;
}

uint32_t list_model_test(struct field field, char text[LIST_TEST_SIZE])
{
	uint32_t value = field.type == FIELD_PORT ? MODEL_PORT : MODEL_ADDRESS;

	if (field.type == FIELD_WIDE_ADDRESS)
		snprintf(text, LIST_TEST_SIZE, "ip6 %s host " MODEL_WIDE_ADDRESS,
			 sides[field.side]);
	else
		snprintf(text, LIST_TEST_SIZE, "%s %s %s %u", protocols[field.protocol],
			 sides[field.side], field.type == FIELD_PORT ? "port" : "host", value);
	return value;
}
