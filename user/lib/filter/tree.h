/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * A long expression, taken apart at "and", "or" and "not". libpcap's time grows with the square of
 * what it is given, so it gets one test at a time, and a whole list of hosts or ports as one test.
 */
#include "list.h"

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
	/* "geneve" moves all later tests to the inner frame. This text does so for a single test.
	 */
	char context[256];
	bool has_ipv6_code; /* beyond libpcap's: see filter_rewrite_for_ipv6() */
	struct ipring_error *error;
};

/* Sets *tree, also on failure, for tree_free(). error may be NULL. */
int tree_parse(const char *rewritten, struct tree **tree, struct ipring_error *error);
void tree_free(struct tree *tree);

int tree_too_many_tests(const struct tree *tree);
