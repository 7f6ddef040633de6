// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Prepares an expression for libpcap. Its "vlan" shifts every offset after it, even across an "or",
 * and "inbound" needs a live handle, so such words become tests of facts kept beside the packet.
 */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "rewrite.h"
#include "words.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NESTING_MAX	(IPRING_FILTER_TESTS_MAX + 1)

/* libpcap does not optimize inside a tunnel, so its code for a test is several times as long. */
#define TUNNEL_SURCHARGE 4

/* In place of a number of tags. */
enum { UNSET = -1, AMBIGUOUS = -2, IN_TUNNEL = -3 };

/* Parentheses, and how many VLAN tags the tests so far have established. */
struct group {
	int8_t tags_before;
	int8_t tags_in_alternatives;
	bool negated;
};

struct rewriter {
	const char *next;
	FILE *out;
	struct group groups[NESTING_MAX], *group;
	int8_t tags;
	bool negated, listing_ports;
	int tests;
	struct ipring_error *error;
};

/* Returns whether a number came next, or a negative errno. */
static int take_number(struct rewriter *rewriter, const char *what, uint32_t max, uint32_t *number)
{
	struct word word = word_at(rewriter->next);
	unsigned long value;
	char *end;

	if (*word.text < '0' || *word.text > '9')
		return false;
	value = strtoul(word.text, &end, 0);
	if (end != word.text + word.len || value > max)
		return fail(rewriter->error, -EINVAL,
			    "filter: %s takes a number up to %u, not '%.*s'", what, max, word.len,
			    word.text);
	rewriter->next = end;
	*number = value;
	return true;
}

static int put_fact(struct rewriter *rewriter, int fact, const char *relation, uint32_t value)
{
	fprintf(rewriter->out, " ether[%u:4] %s %u ", FACTS_OFFSET + 4 * fact, relation, value);
	return 0;
}

/* As in tcpdump, each "vlan" that is joined to an earlier one by "and" means the next tag. */
static int put_vlan(struct rewriter *rewriter)
{
	uint32_t id = FACT_NO_VLAN;
	int fact = FACT_OUTER_VLAN + rewriter->tags;
	int has_id = take_number(rewriter, "vlan", VLAN_ID_MASK, &id);

	if (has_id < 0)
		return has_id;
	if (rewriter->tags == AMBIGUOUS)
		return fail(
			rewriter->error, -EINVAL,
			"filter: a 'vlan' could mean either tag, since the alternatives before it "
			"name different numbers of tags; put each one in parentheses");
	if (rewriter->tags == VLAN_TAGS_MAX)
		return fail(rewriter->error, -EINVAL, "filter: ipring sees at most two VLAN tags");
	rewriter->tags += !rewriter->negated;
	return put_fact(rewriter, fact, has_id ? "=" : "!=", id);
}

static int put_ifindex(struct rewriter *rewriter)
{
	uint32_t index = 0;
	int found = take_number(rewriter, "ifindex", INT32_MAX, &index);

	if (!found)
		return fail(rewriter->error, -EINVAL, "filter: ifindex needs a number");
	return found < 0 ? found : put_fact(rewriter, FACT_IFINDEX, "=", index);
}

static void join_alternatives(struct rewriter *rewriter)
{
	int8_t *others = &rewriter->group->tags_in_alternatives;

	if (*others != UNSET && *others != rewriter->tags)
		rewriter->tags = AMBIGUOUS;
	*others = UNSET;
}

/* In libpcap's grammar "and" and "or" bind equally, from the left. */
static int follow_structure(struct rewriter *rewriter, struct word word)
{
	bool alternative = word_is_or(word);

	if (alternative || word_is_and(word)) {
		rewriter->tests += 1 + rewriter->listing_ports;
		if (rewriter->tags == IN_TUNNEL)
			rewriter->tests += TUNNEL_SURCHARGE;
		join_alternatives(rewriter);
		if (alternative) {
			rewriter->group->tags_in_alternatives = rewriter->tags;
			rewriter->tags = rewriter->group->tags_before;
		}
	} else if (word_is(word, "(")) {
		if (++rewriter->group == rewriter->groups + NESTING_MAX)
			return fail(rewriter->error, -EINVAL, "filter: too many parentheses");
		*rewriter->group = (struct group){ rewriter->tags, UNSET, rewriter->negated };
	} else if (word_is(word, ")") && rewriter->group > rewriter->groups) {
		join_alternatives(rewriter);
		if (rewriter->group->negated)
			rewriter->tags = rewriter->group->tags_before;
		rewriter->group--;
	} else if (*word.text >= 'a') {
		rewriter->listing_ports = word_is(word, "port") || word_is(word, "portrange");
	}
	return 0;
}

static int put_word(struct rewriter *rewriter, struct word word)
{
	if (*word.text < ' ' || *word.text > '~')
		return fail(rewriter->error, -EINVAL,
			    "filter: the byte 0x%02x is not plain ASCII, at '%.20s'",
			    (uint8_t)*word.text, word.text);
	if (word_is(word, "protochain"))
		return fail(
			rewriter->error, -EINVAL,
			"filter: 'protochain' needs a loop, which the kernel refuses: use 'proto'");
	if (word_is(word, "mpls") || word_is(word, "pppoes"))
		return fail(rewriter->error, -EINVAL,
			    "filter: ipring sees IPv4 only, and not inside MPLS or PPPoE");
	if (word_is(word, "geneve") && !rewriter->negated)
		rewriter->tags = IN_TUNNEL;
	/* The inner frame's tags are among its bytes, where libpcap finds them. */
	if (word_is(word, "vlan") && rewriter->tags != IN_TUNNEL)
		return put_vlan(rewriter);
	if (word_is(word, "ifindex"))
		return put_ifindex(rewriter);
	if (word_is(word, "inbound") || word_is(word, "outbound"))
		return put_fact(rewriter, FACT_DIRECTION, "=",
				word_is(word, "inbound") ? RECORD_IN : RECORD_OUT);
	fwrite(word.text, 1, word.len, rewriter->out);
	return follow_structure(rewriter, word);
}

static int put_words(struct rewriter *rewriter)
{
	int words = 0, err = 0;

	for (struct word word; !err && (word = word_at(rewriter->next)).len; words++) {
		if (word.text != rewriter->next)
			fputc(' ', rewriter->out);
		rewriter->next = word.text + word.len;
		err = put_word(rewriter, word);
		rewriter->negated = word_is_not(word) && !rewriter->negated;
	}
	if (err || !words)
		return err;
	/* Arithmetic can make a few tests as long as many. */
	return words > FILTER_WORDS_MAX ? words : rewriter->tests + 1;
}

int filter_rewrite(const char *expression, char **rewritten, struct ipring_error *error)
{
	struct rewriter rewriter = { .next = expression, .error = error };
	size_t size;
	int result;

	if (strnlen(expression, IPRING_FILTER_MAX + 1) > IPRING_FILTER_MAX)
		return fail(error, -EINVAL, "filter: longer than %u bytes", IPRING_FILTER_MAX);
	if (!strncmp(expression, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		rewriter.next += strlen(BYTE_ORDER_MARK);
	rewriter.group = rewriter.groups;
	rewriter.group->tags_in_alternatives = UNSET;
	rewriter.out = open_memstream(rewritten, &size);
	if (!rewriter.out)
		return fail(error, -ENOMEM, "out of memory");
	result = put_words(&rewriter);
	return fclose(rewriter.out) ? fail(error, -ENOMEM, "out of memory") : result;
}
