/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The entries of a list of hosts, nets and ports, each as a range of numbers. */
#include "program.h"
#include "words.h"

/* What an entry is compared with: "tcp dst port", "src host" and so on. */
struct field {
	uint8_t type, protocol, side;
};

/* In the order of testing. Ports are last, since a read past a packet's end rejects it. */
enum field_type { FIELD_ADDRESS, FIELD_WIDE_ADDRESS, FIELD_PORT };

/* Holds an IPv6 address. Without its usual alignment, a long list takes a quarter less memory. */
typedef unsigned __int128 __attribute__((aligned(4))) list_value;

struct entry {
	struct field field;
	list_value first, last;
};

/* How many words of 32 bits a value of the field has. */
static inline uint32_t list_words(struct field field)
{
	return field.type == FIELD_WIDE_ADDRESS ? WIDE_WORDS : 1;
}

/* One word of the entry's ends, counted from the most significant. */
struct range list_range(const struct entry *entry, uint32_t word);

bool list_is_ipv6_address(struct word word);

/* The words before a value. They also apply to the values that follow, as in "port 1 or 2". */
struct qualifiers {
	const char *text;
	int len; /* 0 if there are none */
	bool listable;
	bool takes_range; /* "net" or "portrange" */
	struct field field;
};

/* Reads the qualifiers that a test starts with. */
struct qualifiers list_read_qualifiers(struct word first);

/* Reads the value from first up to end. Returns false for whatever is libpcap's to interpret. */
bool list_read_entry(const struct qualifiers *qualifiers, struct word first, const char *end,
		     struct entry *entry);

/* Sorts by field and then by value, and joins ranges that touch. Returns how many are left. */
size_t list_sort(struct entry *entries, size_t count);

/* How many entries at the start have the same field. */
size_t list_same_field(const struct entry *entries, size_t count);

#define LIST_TEST_SIZE 64

/*
 * Writes a test of the field for a value that occurs nowhere else in its code. Returns its first
 * word; each further word is one more.
 */
uint32_t list_model_test(struct field field, char text[LIST_TEST_SIZE]);
