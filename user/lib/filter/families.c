// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Which families a capture takes, given its filter. */
#include "compile.h"

#include <errno.h>
#include <netinet/in.h>

static bool has_ipv6_entry(const struct entry *entries, size_t count)
{
	while (count--)
		if (entries[count].field.type == FIELD_WIDE_ADDRESS)
			return true;
	return false;
}

/* libpcap resolves a host name, and its code ends an IPv6 address where IPv4 and ARP have none. */
static bool compares_ipv6_address(const struct code *test)
{
	const uint32_t src_end = ETHER_LEN + IPV6_LEN - sizeof(struct in6_addr) - sizeof(uint32_t);

	for (const struct instruction *insn = test->insns; insn < test->insns + test->len; insn++)
		if (insn->code == (BPF_LD | BPF_ABS) &&
		    (insn->k == src_end || insn->k == src_end + sizeof(struct in6_addr)))
			return true;
	return false;
}

/* Returns a truth value, or -ENOMEM. */
/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the limit on tests */
static int names_other_family(const struct tree *tree, const struct node *node, bool negated)
{
	int families;

	negated ^= node->negated;
	if (node->kind == NODE_AND || node->kind == NODE_OR)
		return names_other_family(tree, node->left, negated) ?:
			       names_other_family(tree, node->right, negated);
	if (negated)
		return false;
	if (node->kind == NODE_LIST)
		return !node->context_len &&
		       has_ipv6_entry(tree->entries + node->list.first, node->list.count);
	if (node->has_qualifiers && compares_ipv6_address(&node->test))
		return true;
	families = filter_families_of(&node->test);
	if (families <= 0)
		return families;
	return !(families & IPRING_FAMILY_IPV4);
}

int filter_find_other_family(struct filter *filter, const struct tree *tree)
{
	int found = names_other_family(tree, tree->root, false);

	filter->names_other_family = found > 0;
	return found < 0 ? fail(tree->error, found, "out of memory") : 0;
}

static const char *name_of(uint32_t families)
{
	static const char *const names[] = {
		[IPRING_FAMILY_IPV4] = "IPv4 packet",
		[IPRING_FAMILY_IPV6] = "IPv6 packet",
		[IPRING_FAMILY_IPV4 | IPRING_FAMILY_IPV6] = "IP packet",
	};

	return families < ARRAY_SIZE(names) ? names[families] : "frame of the chosen families";
}

static const char *option_for(uint32_t families)
{
	if (families & IPRING_FAMILY_OTHER)
		return "all";
	return families & IPRING_FAMILY_IPV6 ? "ipv6" : "ipv4";
}

int filter_choose_families(const struct filter *filter, uint32_t asked, struct ipring_error *error)
{
	uint32_t families = asked ?: IPRING_FAMILY_IPV4;

	if (filter && !asked && filter->names_other_family)
		families |= filter->can_match ?: IPRING_FAMILY_IP;
	/* The families are the outer packet's, and a tunnel may carry any. */
	if (filter && filter->has_layers && families & IPRING_FAMILY_IP)
		return (int)families;
	if (filter && !(families & filter->can_match))
		return fail(error, -EINVAL,
			    "filter: it matches no %s; --family %s would take what it matches",
			    name_of(families), option_for(filter->can_match));
	return (int)families;
}
