// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Joins the tests of a tree into one program, in which each list is a search of sorted ranges. */
#include <errno.h>
#include <stdlib.h>

#include "compile.h"

/* In place of the next instruction, until it is known what follows a part of the expression. */
#define IF_FALSE (UINT32_MAX - 1)
#define IF_TRUE	 UINT32_MAX

struct joiner {
	struct tree *tree;
	struct filter *filter;
	int tests;
};

static int append(struct joiner *joiner, const struct instruction *insns, uint32_t count)
{
	struct code *code = &joiner->filter->code;
	struct instruction *all = reallocarray(code->insns, code->len + count, sizeof(*all));

	if (!all)
		return fail(joiner->tree->error, -ENOMEM, "out of memory");
	memcpy(all + code->len, insns, count * sizeof(*all));
	code->insns = all;
	code->len += count;
	return 0;
}

static int append_test(struct joiner *joiner, struct code *test)
{
	uint32_t start = joiner->filter->code.len;

	if (++joiner->tests > IPRING_FILTER_TESTS_MAX)
		return tree_too_many_tests(joiner->tree);
	for (struct instruction *insn = test->insns; insn < test->insns + test->len; insn++) {
		insn->next[false] += start;
		insn->next[true] += start;
		if (BPF_CLASS(insn->code) == BPF_RET) {
			insn->code = BPF_JMP | BPF_JA;
			insn->next[false] = insn->next[true] = insn->k ? IF_TRUE : IF_FALSE;
		}
	}
	return append(joiner, test->insns, test->len);
}

/* Says where the instructions from start on lead. A test's ways out are all plain jumps. */
static void lead_to(struct code *code, uint32_t start, uint32_t if_false, uint32_t if_true)
{
	for (uint32_t at = start; at < code->len; at++) {
		uint32_t *next = code->insns[at].next;

		if (next[false] >= IF_FALSE)
			next[false] = next[true] = next[false] == IF_TRUE ? if_true : if_false;
	}
}

/* Has libpcap compile a test for one value, and puts a search in place of each comparison. */
static int append_search(struct joiner *joiner, const struct node *node,
			 const struct entry *entries, size_t count)
{
	struct filter *filter = joiner->filter;
	struct tree *tree = joiner->tree;
	char text[sizeof(tree->context) + LIST_TEST_SIZE];
	uint32_t model =
		list_model_test(entries->field, mempcpy(text, tree->context, node->context_len));
	bool one_value = count == 1 && entries->first == entries->last;
	const uint32_t words = list_words(entries->field);
	struct code test = { 0 };
	int err = filter_compile_text(text, text, true, &test, tree->error);

	if (err)
		return err;
	if (words > 1 && count > 1)
		joiner->tests += WIDE_LIST_TESTS - 1;
	for (struct instruction *insn = test.insns; insn < test.insns + test.len; insn++) {
		uint32_t word = insn->k - model;

		if (insn->code != (BPF_JMP | BPF_JEQ | BPF_K) || word >= words)
			continue;
		if (one_value) {
			insn->k = list_range(entries, word).first;
		} else if (word < words - 1) {
			/* libpcap compares the words in order, so the search finds them all. */
			insn->code = BPF_ST;
			insn->k = WIDE_SCRATCH + word;
			insn->next[false] = insn->next[true];
		} else {
			insn->code = words > 1 ? SEARCH_WIDE_RANGES : SEARCH_RANGES;
			insn->k = filter->range_count;
			insn->range_count = count;
		}
	}
	for (size_t i = 0; i < count && !one_value; i++)
		for (uint32_t word = 0; word < words; word++)
			filter->ranges[filter->range_count++] = list_range(&entries[i], word);
	err = append_test(joiner, &test);
	free(test.insns);
	return err;
}

static int append_list(struct joiner *joiner, const struct node *node)
{
	struct entry *entries = joiner->tree->entries + node->list.first;
	size_t count = list_sort(entries, node->list.count);
	struct code *code = &joiner->filter->code;
	uint32_t start = code->len;
	int err = 0;

	for (size_t same; count && !err; entries += same, count -= same) {
		same = list_same_field(entries, count);
		lead_to(code, start, code->len, IF_TRUE);
		err = append_search(joiner, node, entries, same);
	}
	return err;
}

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than the limit on tests */
static int append_node(struct joiner *joiner, struct node *node)
{
	struct code *code = &joiner->filter->code;
	uint32_t start = code->len;
	int err;

	if (node->kind == NODE_TEST) {
		err = append_test(joiner, &node->test);
	} else if (node->kind == NODE_LIST) {
		err = append_list(joiner, node);
	} else {
		err = append_node(joiner, node->left);
		if (node->kind == NODE_OR)
			lead_to(code, start, code->len, IF_TRUE);
		else
			lead_to(code, start, IF_FALSE, code->len);
		err = err ?: append_node(joiner, node->right);
	}
	if (node->negated)
		lead_to(code, start, IF_TRUE, IF_FALSE);
	return err;
}

int filter_combine(struct filter *filter, struct tree *tree)
{
	static const struct instruction verdicts[] = { { .code = BPF_RET, .k = false },
						       { .code = BPF_RET, .k = true } };
	struct joiner joiner = { .tree = tree, .filter = filter };
	int err;

	filter->ranges = calloc(tree->entry_words + 1, sizeof(*filter->ranges));
	if (!filter->ranges)
		return fail(tree->error, -ENOMEM, "out of memory");
	err = append_node(&joiner, tree->root);
	if (err)
		return err;
	lead_to(&filter->code, 0, filter->code.len, filter->code.len + 1);
	return append(&joiner, verdicts, ARRAY_SIZE(verdicts));
}
