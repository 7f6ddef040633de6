// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* From an expression to its instructions. */
#include <errno.h>
#include <stdlib.h>

#include "compile.h"
#include "filter.h"

/* libpcap's optimizer takes 0.1 s at this size, and minutes at ten times as much. */
#define OPTIMIZED_TESTS_MAX 128

static int compile_long(struct filter *filter, const char *text, struct ipring_error *error)
{
	struct tree *tree;
	int err = tree_parse(text, &tree, error);

	if (!err)
		err = filter_find_other_family(filter, tree) ?: filter_combine(filter, tree);
	tree_free(tree);
	return err;
}

/* libpcap's code for the whole expression stays for the other families, since it is optimized. */
static int take_ipv6_code(struct filter *filter, struct tree *tree)
{
	struct code whole = filter->code;
	int err;

	filter->code = (struct code){ 0 };
	err = filter_combine(filter, tree);
	if (!err && filter_branch_on_ipv6(&whole, &filter->code))
		err = fail(tree->error, -ENOMEM, "out of memory");
	free(filter->code.insns);
	filter->code = whole;
	return err;
}

/* libpcap gets it whole, and its optimizer leaves no trace of the terms. The tree has them. */
static int compile_short(struct filter *filter, const char *as_given, const char *text,
			 struct ipring_error *error)
{
	struct tree *tree = NULL;
	int err = filter_compile_text(text, as_given, true, &filter->code, error);

	if (err)
		return err;
	err = tree_parse(text, &tree, error) ?: filter_find_other_family(filter, tree);
	if (!err && tree->has_ipv6_code)
		err = take_ipv6_code(filter, tree);
	else if (err == -EINVAL)
		err = 0; /* the tree's limits are no reason to refuse what libpcap has taken */
	tree_free(tree);
	return err;
}

/* As "ip6 and tcp[13] = 2" is, which libpcap takes for never true. */
static bool is_for_ipv6_alone(const char *text)
{
	struct filter joined = { 0 };
	struct tree *tree;
	bool result = !tree_parse(text, &tree, NULL) && tree->has_ipv6_code &&
		      !filter_combine(&joined, tree) &&
		      filter_families_of(&joined.code) == IPRING_FAMILY_IPV6;

	free(joined.code.insns);
	free(joined.ranges);
	tree_free(tree);
	return result;
}

static int compile(struct filter *filter, const char *as_given, const char *text, int tests,
		   struct ipring_error *error)
{
	int result;

	if (tests <= OPTIMIZED_TESTS_MAX)
		result = compile_short(filter, as_given, text, error);
	else
		result = compile_long(filter, text, error);
	/* libpcap refuses "udp and tcp", which a tunnel's packet can be. */
	if (result == -EINVAL && filter->has_layers && tests <= OPTIMIZED_TESTS_MAX &&
	    !compile_long(filter, text, NULL))
		result = 0;
	else if (result == -EINVAL && tests <= OPTIMIZED_TESTS_MAX && is_for_ipv6_alone(text))
		result = compile_long(filter, text, error);
	if (result)
		return result;
	filter->frame = malloc(ETHER_LEN + FRAME_MAX);
	result = filter->frame ? filter_simplify(filter) : -ENOMEM;
	if (result < 0)
		return fail(error, result, "out of memory");
	if (!filter->can_match && !filter->has_layers)
		return fail(error, -EINVAL, "filter: it matches no packet");
	filter_use_families(filter, IPRING_FAMILY_ALL);
	return 0;
}

int filter_compile_as(const char *expression, bool has_layers, struct filter **filter,
		      struct ipring_error *error)
{
	char *text = NULL;
	int result = filter_rewrite(expression, &text, error);

	*filter = result > 0 ? calloc(1, sizeof(**filter)) : NULL;
	if (*filter) {
		(*filter)->has_layers = has_layers;
		result = compile(*filter, expression, text, result, error);
	} else if (result > 0) {
		result = fail(error, -ENOMEM, "out of memory");
	}
	free(text);
	return result;
}

int filter_compile(const char *expression, struct filter **filter, struct ipring_error *error)
{
	return filter_compile_as(expression, false, filter, error);
}

void filter_free(struct filter *filter)
{
	if (!filter)
		return;
	free(filter->code.insns);
	free(filter->ranges);
	free(filter->frame);
	free(filter);
}
