// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Follows libpcap's grammar as far as "and", "or", "not" and parentheses go. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "compile.h"

struct parser {
	struct tree *tree;
	struct word word;	      /* the next one */
	struct qualifiers qualifiers; /* for a value that has none of its own */
	int groups_ahead;	      /* opening parentheses that are known not to be arithmetic */
	int words;		      /* outside lists */
};

int tree_too_many_tests(const struct tree *tree)
{
	return fail(tree->error, -EINVAL,
		    "filter: more than %d tests; a list of numeric hosts, nets or ports that are "
		    "joined by 'or' counts as one, or in IPv6 as %d",
		    IPRING_FILTER_TESTS_MAX, WIDE_LIST_TESTS);
}

static void advance(struct parser *parser)
{
	parser->word = word_after(parser->word);
}

static int syntax_error(const struct parser *parser)
{
	if (!parser->word.len)
		return fail(parser->tree->error, -EINVAL, "filter: syntax error at its end");
	return fail(parser->tree->error, -EINVAL, "filter: syntax error, at '%.40s'",
		    parser->word.text);
}

static bool ends_test(struct word word)
{
	return !word.len || word_is_and(word) || word_is_or(word) || word_is_not(word);
}

static int depth_change(struct word word)
{
	return word_is(word, "(") - word_is(word, ")");
}

/* Of the parentheses that open here, those that enclose a whole test: one in "((len + 1) > 2)". */
static int count_groups(struct word word)
{
	int groups = 0;

	for (; word_is(word, "("); word = word_after(word))
		groups++;
	for (int depth = groups; groups > 0 && !ends_test(word); word = word_after(word)) {
		if (!word_is(word, ")"))
			groups = MIN(groups, depth);
		depth += depth_change(word);
	}
	return MAX(groups, 0);
}

static int add_node(struct tree *tree, struct node node, struct node **added)
{
	if (tree->node_count == ARRAY_SIZE(tree->nodes))
		return tree_too_many_tests(tree);
	*added = &tree->nodes[tree->node_count++];
	**added = node;
	(*added)->context_len = (int)strlen(tree->context);
	return 0;
}

static int add_entry(struct tree *tree, struct entry entry, struct node **node)
{
	struct node list = { .kind = NODE_LIST, .list = { tree->entry_count, 1 } };

	tree->entry_words += list_words(entry.field);
	if (tree->entry_words > IPRING_FILTER_ENTRIES_MAX)
		return fail(tree->error, -EINVAL,
			    "filter: more than %d hosts, nets and ports; one of IPv6 counts as %d",
			    IPRING_FILTER_ENTRIES_MAX, WIDE_WORDS);
	tree->entries[tree->entry_count++] = entry;
	return add_node(tree, list, node);
}

static int compile_test(const struct tree *tree, const struct qualifiers *qualifiers,
			struct word test, struct code *code, struct ipring_error *error)
{
	char *text;
	int err;

	if (asprintf(&text, "%s%.*s %.*s", tree->context, qualifiers->len, qualifiers->text,
		     test.len, test.text) < 0)
		return fail(error, -ENOMEM, "out of memory");
	/* The optimizer refuses a test that is never true, which is no fault in one of many. */
	err = filter_compile_text(text, text, true, code, NULL);
	if (err)
		err = filter_compile_text(text, text + strlen(tree->context) + !qualifiers->len,
					  false, code, error);
	free(text);
	return err;
}

/* Gives a test such as "tcp[13] = 2" code for IPv6, where libpcap has none. */
static int add_ipv6_code(struct tree *tree, struct word test, struct code *code)
{
	struct code ipv6 = { 0 };
	char *text = NULL;
	int err = *tree->context ? 0 : filter_rewrite_for_ipv6(test.text, test.len, &text);

	/* libpcap refuses what is never true, such as a test that also has "ip[2:2]". */
	if (!err && text && !filter_compile_text(text, text, true, &ipv6, NULL)) {
		err = filter_branch_on_ipv6(code, &ipv6);
		tree->has_ipv6_code = true;
	}
	free(ipv6.insns);
	free(text);
	return err ? fail(tree->error, err, "out of memory") : 0;
}

static int extend_context(struct tree *tree, struct word word)
{
	size_t len = strlen(tree->context), room = sizeof(tree->context) - len;

	if (!word_is(word, "geneve") && !word_is(word, "vlan") && !word_is(word, "mpls") &&
	    !word_is(word, "pppoes"))
		return 0;
	if (snprintf(tree->context + len, room, "(%.*s or len >= 0) and ", word.len, word.text) >=
	    (int)room)
		return fail(tree->error, -EINVAL, "filter: too many 'geneve' and inner 'vlan'");
	return 0;
}

/* is_value says that qualifiers came just before. */
static int parse_test(struct parser *parser, bool is_value, struct node **node)
{
	const struct qualifiers none = { .text = "" };
	struct word first = parser->word, test = { first.text, 0 };
	struct tree *tree = parser->tree;
	struct entry entry;
	int words = 0, err;

	for (int depth = 0; !ends_test(parser->word); advance(parser), words++) {
		depth += depth_change(parser->word);
		if (depth < 0)
			break;
		test.len = (int)(parser->word.text + parser->word.len - test.text);
	}
	if (!words)
		return syntax_error(parser);
	if (list_read_entry(&parser->qualifiers, first, test.text + test.len, &entry))
		return add_entry(tree, entry, node);
	parser->words += words;
	if (parser->words > FILTER_WORDS_MAX)
		return fail(tree->error, -EINVAL, "filter: more than %d words outside lists",
			    FILTER_WORDS_MAX);
	err = add_node(tree, (struct node){ .kind = NODE_TEST }, node);
	if (err)
		return err;
	/* Only libpcap knows that in "port 1 or domain or icmp" the last word is no port. */
	(*node)->has_qualifiers =
		parser->qualifiers.len &&
		(is_value || compile_test(tree, &none, test, &(*node)->test, NULL));
	if ((*node)->has_qualifiers)
		return compile_test(tree, &parser->qualifiers, test, &(*node)->test, tree->error);
	if (!parser->qualifiers.len)
		err = compile_test(tree, &none, test, &(*node)->test, tree->error);
	parser->qualifiers = none;
	return err ?: add_ipv6_code(tree, test, &(*node)->test) ?: extend_context(tree, first);
}

static int parse_chain(struct parser *parser, struct node **node);

/* The depth of this recursion is bounded by filter_rewrite(). */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int parse_group(struct parser *parser, struct node **node)
{
	struct qualifiers outside = parser->qualifiers;
	int err;

	parser->groups_ahead--;
	advance(parser);
	err = parse_chain(parser, node);
	if (err)
		return err;
	if (!word_is(parser->word, ")"))
		return syntax_error(parser);
	advance(parser);
	parser->qualifiers = outside;
	return 0;
}

static bool take_negations(struct parser *parser)
{
	bool negated = false;

	for (; word_is_not(parser->word); advance(parser))
		negated = !negated;
	return negated;
}

/* NOLINTNEXTLINE(misc-no-recursion) */
static int parse_operand(struct parser *parser, struct node **node)
{
	bool negated = take_negations(parser);
	struct qualifiers own = list_read_qualifiers(parser->word);
	int err;

	if (own.len) {
		parser->qualifiers = own;
		parser->word = word_at(own.text + own.len);
		negated ^= take_negations(parser);
	}
	if (!parser->groups_ahead)
		parser->groups_ahead = count_groups(parser->word);
	if (parser->groups_ahead)
		err = parse_group(parser, node);
	else
		err = parse_test(parser, own.len, node);
	if (!err)
		(*node)->negated ^= negated;
	return err;
}

/*
 * "a or b" is one list, and so is "not a and not b". Only neighbours are joined: a test between
 * them may read past the packet's end, which rejects the packet before b is tried.
 */
static bool extend_list(struct node *left, enum node_kind joint, const struct node *right)
{
	bool negated = joint == NODE_AND;

	if (left->kind == joint && !left->negated)
		left = left->right;
	if (left->kind != NODE_LIST || left->negated != negated || right->kind != NODE_LIST ||
	    right->negated != negated)
		return false;
	left->list.count += right->list.count;
	return true;
}

/* "and" and "or" bind equally, from the left. */
/* NOLINTNEXTLINE(misc-no-recursion) */
static int parse_chain(struct parser *parser, struct node **node)
{
	int err = parse_operand(parser, node);

	while (!err && (word_is_and(parser->word) || word_is_or(parser->word))) {
		struct node joint = { .kind = word_is_or(parser->word) ? NODE_OR : NODE_AND };

		advance(parser);
		joint.left = *node;
		err = parse_operand(parser, &joint.right);
		if (err)
			break;
		if (extend_list(joint.left, joint.kind, joint.right))
			parser->tree->node_count--; /* the right one, which was added last */
		else
			err = add_node(parser->tree, joint, node);
	}
	return err;
}

int tree_parse(const char *rewritten, struct tree **tree, struct ipring_error *error)
{
	struct parser parser = { .tree = calloc(1, sizeof(**tree)), .word = word_at(rewritten) };
	int err;

	*tree = parser.tree;
	if (parser.tree)
		parser.tree->entries = calloc(IPRING_FILTER_ENTRIES_MAX, sizeof(struct entry));
	if (!parser.tree || !parser.tree->entries)
		return fail(error, -ENOMEM, "out of memory");
	parser.tree->error = error;
	err = parse_chain(&parser, &parser.tree->root);
	return !err && parser.word.len ? syntax_error(&parser) : err;
}

void tree_free(struct tree *tree)
{
	if (!tree)
		return;
	for (size_t i = 0; i < tree->node_count; i++)
		if (tree->nodes[i].kind == NODE_TEST)
			free(tree->nodes[i].test.insns);
	free(tree->entries);
	free(tree);
}
