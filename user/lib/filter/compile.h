/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The steps from an expression to its instructions. */
#include <stdbool.h>

#include "program.h"

/*
 * words.c: splits an expression into words, closely enough to libpcap's scanner to follow its
 * structure.
 */

struct word {
	const char *text;
	int len; /* 0 at the end of the expression */
};

/* The first word of the text, after any space and comments. */
struct word word_at(const char *text);
struct word word_after(struct word word);

bool word_is(struct word word, const char *text);
bool word_is_and(struct word word);
bool word_is_or(struct word word);
bool word_is_not(struct word word);
const char *skip_byte_order_mark(const char *text);

/* list.c: the entries of a list of hosts, nets and ports, each as a range of numbers. */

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

/*
 * tree.c: a long expression, taken apart at "and", "or" and "not". libpcap's time grows with the
 * square of what it is given, so it gets one test at a time, and a whole list of hosts or ports as
 * one test.
 */

/* What a list of IPv6 counts as. Its search is long, and Linux 6.1 verifies it several times. */
#define WIDE_LIST_TESTS 8

enum node_kind { NODE_TEST, NODE_LIST, NODE_AND, NODE_OR };

struct node {
	enum node_kind kind;
	bool negated;
	bool has_qualifiers; /* a test of a host, net, port or protocol, and not arithmetic */
	int context_len;     /* how much of the tree's context precedes a test or a list */
	union {
		struct code test;
		struct {
			size_t first, count; /* of the tree's entries, of which any may match */
		} list;
		struct {
			struct node *left, *right;
		};
	};
};

struct tree {
	struct node nodes[2 * IPRING_FILTER_TESTS_MAX - 1], *root;
	size_t node_count;
	struct entry *entries; /* room for IPRING_FILTER_ENTRIES_MAX */
	size_t entry_count;
	size_t entry_words; /* the limit is on these, of which an IPv6 address has four */
	/* "geneve" moves all later tests to the inner frame. This text does so for one test. */
	char context[256];
	bool has_ipv6_code; /* beyond libpcap's: see filter_rewrite_for_ipv6() */
	struct ipring_error *error;
};

/* Sets *tree, also on failure, for tree_free(). error may be NULL. */
int tree_parse(const char *rewritten, struct tree **tree, struct ipring_error *error);
void tree_free(struct tree *tree);

int tree_too_many_tests(const struct tree *tree);

/* classic.c */

/* Has libpcap compile the text, to instructions to free(). A message quotes as_given. */
int filter_compile_text(const char *text, const char *as_given, bool optimize, struct code *code,
			struct ipring_error *error);

/* Makes code run a copy of for_ipv6 on IPv6 frames, and itself on others. Returns 0 or -ENOMEM. */
int filter_branch_on_ipv6(struct code *code, const struct code *for_ipv6);

/* rewrite.c */

/*
 * Sets *rewritten to text for libpcap, to free(). Returns 0 if it has no words, or else about how
 * many tests libpcap would make of it.
 */
int filter_rewrite(const char *expression, char **rewritten, struct ipring_error *error);

/*
 * libpcap reads "tcp[13]" in IPv4 alone. If the one test at text has such a load, this sets
 * *rewritten to the same test for IPv6, to free(). Returns 0 or -ENOMEM.
 */
int filter_rewrite_for_ipv6(const char *text, int len, char **rewritten);

/* combine.c */

/* Sets the code and the ranges, in time that grows only as the text does. */
int filter_combine(struct filter *filter, struct tree *tree);

/* simplify.c */

/* Makes a version of the code for each family, and sets can_match. Returns 0 or -ENOMEM. */
int filter_simplify(struct filter *filter);

/* Puts the versions for these families in use. Returns whether any of them can match. */
bool filter_use_families(struct filter *filter, uint32_t families);

/* Which families a piece of code can match, or -ENOMEM. */
int filter_families_of(const struct code *code);

/* families.c */

/* Sets filter->names_other_family, from a tree that has not been joined. Returns 0 or -ENOMEM. */
int filter_find_other_family(struct filter *filter, const struct tree *tree);

/*
 * Returns the families that a capture takes if it is asked for these, where 0 is the default, or
 * -EINVAL if the filter can match none of them. filter may be NULL.
 */
int filter_choose_families(const struct filter *filter, uint32_t asked, struct ipring_error *error);
