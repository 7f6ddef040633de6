// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "list.h"
#include "bytes.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#define MODEL_ADDRESS 0x7e5a2001U
#define MODEL_PORT    0x7e5aU

enum { ADDRESS, PORT };
enum { ANY_PROTOCOL, IP, TCP, UDP, SCTP };
enum { EITHER_SIDE, SOURCE, DESTINATION };

static const char *const protocols[] = { "", "ip", "tcp", "udp", "sctp" };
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
			field->type = PORT;
		found.takes_range = word_is(word, "net") || word_is(word, "portrange");
		found.listable &= !word_is(word, "proto") && !word_is(word, "gateway");
		take_qualifier(&found, &word);
	}
	if (field->protocol)
		found.listable &= (field->protocol == IP) == (field->type == ADDRESS);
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

static bool read_ports(const char *text, const char *end, bool takes_range, struct range *range)
{
	uint32_t one = 0, other;

	text = read_decimal(text, UINT16_MAX, &one);
	other = one;
	if (text && takes_range && *text == '-')
		text = read_decimal(text + 1, UINT16_MAX, &other);
	*range = (struct range){ MIN(one, other), MAX(one, other) };
	return text == end;
}

static bool read_address(struct word word, uint32_t *address)
{
	char text[INET_ADDRSTRLEN] = "";
	uint8_t bytes[4];

	if (word.len >= (int)sizeof(text) ||
	    inet_pton(AF_INET, memcpy(text, word.text, word.len), bytes) != 1)
		return false;
	*address = load_be32(bytes);
	return true;
}

static bool read_addresses(struct word word, const char *end, bool takes_range, struct range *range)
{
	struct word separator = word_after(word);
	uint32_t mask = UINT32_MAX, bits = 0, host_bits;

	if (!read_address(word, &range->first))
		return false;
	if (takes_range && word_is(separator, "/")) {
		word = word_after(separator);
		if (read_decimal(word.text, 32, &bits) != end)
			return false;
		mask = (uint64_t)UINT32_MAX << (32 - bits);
	} else if (takes_range && word_is(separator, "mask")) {
		word = word_after(separator);
		if (!read_address(word, &mask))
			return false;
	}
	host_bits = ~mask;
	range->last = range->first | host_bits;
	/* A mask with gaps is no range, and an address with host bits is an error. */
	return word.text + word.len == end && !(host_bits & (host_bits + 1)) &&
	       !(range->first & host_bits);
}

bool list_read_entry(const struct qualifiers *qualifiers, struct word first, const char *end,
		     struct entry *entry)
{
	if (!qualifiers->len || !qualifiers->listable)
		return false;
	entry->field = qualifiers->field;
	if (entry->field.type == PORT)
		return read_ports(first.text, end, qualifiers->takes_range, &entry->range);
	return read_addresses(first, end, qualifiers->takes_range, &entry->range);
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
	return (one->range.first > other->range.first) - (one->range.first < other->range.first);
}

size_t list_sort(struct entry *entries, size_t count)
{
	struct entry *kept = entries;

	qsort(entries, count, sizeof(*entries), compare_entries);
	for (const struct entry *entry = entries + 1; entry < entries + count; entry++) {
		if (compare_fields(kept, entry) || entry->range.first > kept->range.last + 1ULL)
			*++kept = *entry;
		else
			kept->range.last = MAX(kept->range.last, entry->range.last);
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
	uint32_t value = field.type == PORT ? MODEL_PORT : MODEL_ADDRESS;

	snprintf(text, LIST_TEST_SIZE, "%s %s %s %u", protocols[field.protocol], sides[field.side],
		 field.type == PORT ? "port" : "host", value);
	return value;
}
