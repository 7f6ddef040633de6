// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "layers.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "compile.h"
#include "decode/decode.h"
#include "filter.h"

/* The tree's nodes in the same places, with a filter for each test or list. */
struct layered_filter {
	size_t count, root;
	struct branch {
		enum node_kind kind;
		bool negated;
		size_t left, right;
		struct filter *test;
	} branches[];
};

struct layers {
	const struct ipring_packet *outer;
	unsigned int count;
	struct ipring_packet inner[IPRING_TUNNEL_DEPTH_MAX];
};

static int compile_test(struct tree *tree, struct node *node, struct filter **test)
{
	int err;

	*test = calloc(1, sizeof(**test));
	if (!*test)
		return -ENOMEM;
	node->negated = false;
	tree->root = node;
	err = filter_combine(*test, tree);
	if (err)
		return err;
	(*test)->frame = malloc(ETHER_LEN + FRAME_MAX);
	return (*test)->frame ? filter_simplify(*test) : -ENOMEM;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the limit on tests */
static int take_node(struct layered_filter *layered, struct tree *tree, struct node *node)
{
	struct branch *branch = &layered->branches[node - tree->nodes];

	*branch = (struct branch){ .kind = node->kind, .negated = node->negated };
	if (node->kind == NODE_TEST || node->kind == NODE_LIST)
		return compile_test(tree, node, &branch->test);
	branch->left = node->left - tree->nodes;
	branch->right = node->right - tree->nodes;
	return take_node(layered, tree, node->left) ?: take_node(layered, tree, node->right);
}

static int take_tree(struct tree *tree, struct layered_filter **layered)
{
	*layered = calloc(1, sizeof(**layered) + tree->node_count * sizeof(struct branch));
	if (!*layered)
		return -ENOMEM;
	(*layered)->count = tree->node_count;
	(*layered)->root = tree->root - tree->nodes;
	return take_node(*layered, tree, tree->root);
}

/* How many bytes after a packet's transport header the filter may read. */
static uint32_t reach_of(const struct filter *filter)
{
	const struct instruction *end = filter->code.insns + filter->code.len;
	uint32_t reach = 0;

	/* In every family's version, since an inner packet may be of any. */
	for (const struct instruction *insn = filter->code.insns; insn < end; insn++) {
		uint32_t transport = insn->area == IN_HEADERS ? ETHER_LEN + IPV6_LEN : 0;

		if (!LOADS_MEMORY(insn->code) || insn->area == IN_METADATA)
			continue;
		if (insn->area == ANYWHERE)
			return FRAME_MAX;
		if (insn->k + LOAD_SIZE(insn->code) > transport + PORTS_LEN)
			reach = sizeof((struct filter_view){}.transport);
	}
	return reach;
}

/* The whole filter has lost the tests that cannot matter for a single packet. */
static void note_needs(struct filter *whole, const struct layered_filter *layered)
{
	whole->inner_reach = reach_of(whole);
	for (size_t i = 0; layered && i < layered->count; i++) {
		struct filter *test = layered->branches[i].test;

		if (!test)
			continue;
		filter_use_families(test, IPRING_FAMILY_ALL);
		whole->inner_needs |= test->needs & NEEDS_LINK;
		whole->inner_reach = MAX(whole->inner_reach, reach_of(test));
	}
}

static int split(const char *expression, struct layered_filter **layered)
{
	struct tree *tree = NULL;
	char *text = NULL;
	int result = filter_rewrite(expression, &text, NULL);

	if (result > 0)
		result = tree_parse(text, &tree, NULL) ?: take_tree(tree, layered);
	tree_free(tree);
	free(text);
	if (result >= 0)
		return 0;
	layered_free(*layered);
	*layered = NULL;
	/* The tree's limits are no reason to refuse what libpcap has taken. */
	return result == -EINVAL ? 0 : result;
}

int layered_compile(const char *expression, uint32_t flags, struct filter **whole,
		    struct layered_filter **layered, struct ipring_error *error)
{
	bool has_layers = flags & (IPRING_TUNNELS | IPRING_UDP_IS_VXLAN);
	int err = filter_compile_as(expression, has_layers, whole, error);

	*layered = NULL;
	if (err || !*whole || !has_layers)
		return err;
	err = split(expression, layered);
	if (err)
		return fail(error, err, "out of memory");
	note_needs(*whole, *layered);
	return 0;
}

void layered_free(struct layered_filter *layered)
{
	for (size_t i = 0; layered && i < layered->count; i++)
		filter_free(layered->branches[i].test);
	free(layered);
}

static bool any_layer_matches(struct filter *test, const struct layers *layers)
{
	for (unsigned int i = layers->count; i--;)
		if (filter_matches(test, &layers->inner[i]))
			return true;
	return filter_matches(test, layers->outer);
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the limit on tests */
static bool holds(const struct layered_filter *layered, size_t place, const struct layers *layers)
{
	const struct branch *branch = &layered->branches[place];
	bool result;

	if (branch->test)
		return any_layer_matches(branch->test, layers) != branch->negated;
	result = holds(layered, branch->left, layers);
	if (result == (branch->kind == NODE_AND))
		result = holds(layered, branch->right, layers);
	return result != branch->negated;
}

bool layered_matches(const struct layered_filter *layered, struct filter *whole,
		     const struct ipring_packet *packet, uint32_t flags)
{
	struct layers layers;

	layers.outer = packet;
	layers.count = decode_tunnels(packet, flags, layers.inner);
	if (layers.count && layered)
		return holds(layered, layered->root, &layers);
	return any_layer_matches(whole, &layers);
}
