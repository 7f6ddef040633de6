// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* From an expression to its steps. */
#include <errno.h>
#include <stdlib.h>

#include "classic.h"
#include "families.h"
#include "filter.h"
#include "join.h"
#include "rewrite.h"
#include "simplify.h"

/* libpcap's optimizer takes 0.1 s at this size, and minutes at ten times as much. */
#define OPTIMIZED_TESTS_MAX 128

static int compile_long(struct filter *filter, const char *text, struct ipring_error *error)
{
	struct tree *tree;
	int err = tree_parse(text, &tree, error);

	if (!err)
		err = filter_find_other_family(filter, tree) ?: filter_join(filter, tree);
	tree_free(tree);
	return err;
}

/* libpcap gets it whole, and its optimizer leaves no trace of the terms. The tree has them. */
static int compile_short(struct filter *filter, const char *as_given, const char *text,
			 struct ipring_error *error)
{
	struct tree *tree = NULL;
	struct ipring_error why;
	int err = tree_parse(text, &tree, &why) ?: filter_find_other_family(filter, tree);

	/* The tree's limits are no reason to refuse what libpcap takes, which also says it better. */
	if (err == -EINVAL || (!err && !tree->has_ipv6_tests))
		err = filter_compile_text(text, as_given, true, &filter->code, &why);
	else if (!err)
		err = filter_join(filter, tree);
	tree_free(tree);
	return err ? fail(error, err, "%s", why.message) : 0;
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
	free(filter->code.steps);
	free(filter->ranges);
	free(filter->frame);
	free(filter);
}
