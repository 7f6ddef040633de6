// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Prepares an expression for libpcap. Its "vlan", "mpls" and "pppoes" shift every offset after
 * them, even across an "or", and "inbound" needs a live handle, so such words become tests of
 * metadata kept beside the packet.
 */
#include <errno.h>
#include <netinet/in.h>
#include <stdio.h>
#include <stdlib.h>

#include "compile.h"

#define NESTING_MAX (IPRING_FILTER_TESTS_MAX + 1)

/* libpcap does not optimize inside a tunnel, so its code for a test is several times as long. */
#define TUNNEL_SURCHARGE 4

/* It compares an IPv6 address word by word. */
#define IPV6_SURCHARGE 3

/* What a frame may have several of, each inside the one before. */
enum stack { TAGS, LABELS, STACKS };

static const struct {
	const char *word, *item, *limit;
	int first_field, depth_max;
	uint32_t id_max, absent;
} stacks[STACKS] = {
	[TAGS] = { "vlan", "tag", "two VLAN tags", META_OUTER_VLAN, VLAN_TAGS_MAX, VLAN_ID_MASK,
		   META_NO_VLAN },
	[LABELS] = { "mpls", "label", "four MPLS labels", META_MPLS_LABEL, META_LABELS_MAX,
		     UINT32_MAX >> MPLS_LABEL_SHIFT, META_NO_ENCAP },
};

/* In place of a depth. */
enum { UNSET = -1, AMBIGUOUS = -2, IN_TUNNEL = -3 };

/* How many VLAN tags and MPLS labels the tests so far have established. */
struct depths {
	int8_t of[STACKS];
};

static const struct depths unset = { { UNSET, UNSET } };

/* Parentheses. */
struct group {
	struct depths before, in_alternatives;
	bool negated;
};

struct rewriter {
	const char *next;
	FILE *out;
	struct group groups[NESTING_MAX], *group;
	struct depths depths;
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

static int put_field(struct rewriter *rewriter, int field, const char *relation, uint32_t value)
{
	fprintf(rewriter->out, " ether[%u:4] %s %u ", METADATA_OFFSET + 4 * field, relation, value);
	return 0;
}

/* As in tcpdump, each "vlan" or "mpls" that is joined to an earlier one by "and" means the next. */
static int put_stacked(struct rewriter *rewriter, enum stack which)
{
	const typeof(*stacks) *stack = &stacks[which];
	int8_t *depth = &rewriter->depths.of[which];
	uint32_t id = stack->absent;
	int field = stack->first_field + *depth;
	int has_id = take_number(rewriter, stack->word, stack->id_max, &id);

	if (has_id < 0)
		return has_id;
	if (*depth == AMBIGUOUS)
		return fail(rewriter->error, -EINVAL,
			    "filter: '%s' could mean either %s, since the alternatives before it "
			    "name different numbers of %ss; put each one in parentheses",
			    stack->word, stack->item, stack->item);
	if (*depth == stack->depth_max)
		return fail(rewriter->error, -EINVAL, "filter: it can test at most %s",
			    stack->limit);
	*depth += !rewriter->negated;
	return put_field(rewriter, field, has_id ? "=" : "!=", id);
}

static int put_pppoes(struct rewriter *rewriter)
{
	uint32_t session = META_NO_ENCAP;
	int found = take_number(rewriter, "pppoes", UINT16_MAX, &session);

	if (found < 0)
		return found;
	return put_field(rewriter, META_PPPOE_SESSION, found ? "=" : "!=", session);
}

static int put_ifindex(struct rewriter *rewriter)
{
	uint32_t index = 0;
	int found = take_number(rewriter, "ifindex", INT32_MAX, &index);

	if (!found)
		return fail(rewriter->error, -EINVAL, "filter: ifindex needs a number");
	return found < 0 ? found : put_field(rewriter, META_IFINDEX, "=", index);
}

static void join_alternatives(struct rewriter *rewriter)
{
	struct depths *others = &rewriter->group->in_alternatives;

	for (int stack = 0; stack < STACKS; stack++)
		if (others->of[stack] != UNSET && others->of[stack] != rewriter->depths.of[stack])
			rewriter->depths.of[stack] = AMBIGUOUS;
	*others = unset;
}

static bool is_in_tunnel(const struct rewriter *rewriter)
{
	return rewriter->depths.of[TAGS] == IN_TUNNEL;
}

/* In libpcap's grammar "and" and "or" bind equally, from the left. */
static int follow_structure(struct rewriter *rewriter, struct word word)
{
	bool alternative = word_is_or(word);

	if (alternative || word_is_and(word)) {
		rewriter->tests += 1 + rewriter->listing_ports;
		if (is_in_tunnel(rewriter))
			rewriter->tests += TUNNEL_SURCHARGE;
		join_alternatives(rewriter);
		if (alternative) {
			rewriter->group->in_alternatives = rewriter->depths;
			rewriter->depths = rewriter->group->before;
		}
	} else if (word_is(word, "(")) {
		if (++rewriter->group == rewriter->groups + NESTING_MAX)
			return fail(rewriter->error, -EINVAL, "filter: too many parentheses");
		*rewriter->group = (struct group){ rewriter->depths, unset, rewriter->negated };
	} else if (word_is(word, ")") && rewriter->group > rewriter->groups) {
		join_alternatives(rewriter);
		if (rewriter->group->negated)
			rewriter->depths = rewriter->group->before;
		rewriter->group--;
	} else if (list_is_ipv6_address(word)) {
		rewriter->tests += IPV6_SURCHARGE;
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
	if (word_is(word, "geneve") && !rewriter->negated)
		rewriter->depths = (struct depths){ { IN_TUNNEL, IN_TUNNEL } };
	/* The inner frame's tags and encapsulation are in its bytes, where libpcap finds them. */
	for (int stack = 0; stack < STACKS; stack++)
		if (word_is(word, stacks[stack].word) && !is_in_tunnel(rewriter))
			return put_stacked(rewriter, stack);
	if (word_is(word, "pppoes") && !is_in_tunnel(rewriter))
		return put_pppoes(rewriter);
	if (word_is(word, "ifindex"))
		return put_ifindex(rewriter);
	if (word_is(word, "inbound") || word_is(word, "outbound"))
		return put_field(rewriter, META_DIRECTION, "=",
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
	struct rewriter rewriter = { .next = skip_byte_order_mark(expression), .error = error };
	size_t size;
	int result;

	if (strnlen(expression, IPRING_FILTER_MAX + 1) > IPRING_FILTER_MAX)
		return fail(error, -EINVAL, "filter: longer than %u bytes", IPRING_FILTER_MAX);
	rewriter.group = rewriter.groups;
	rewriter.group->in_alternatives = unset;
	rewriter.out = open_memstream(rewritten, &size);
	if (!rewriter.out)
		return fail(error, -ENOMEM, "out of memory");
	result = put_words(&rewriter);
	return fclose(rewriter.out) ? fail(error, -ENOMEM, "out of memory") : result;
}

/* The protocol of a "tcp[" or the like at text, or 0. Sets *bracket. */
static int transport_load_at(const char *text, const char **bracket)
{
	static const struct {
		const char *name;
		int protocol;
	} transports[] = { { "tcp", IPPROTO_TCP },
			   { "udp", IPPROTO_UDP },
			   { "sctp", IPPROTO_SCTP } };

	for (size_t i = 0; i < ARRAY_SIZE(transports); i++) {
		size_t len = strlen(transports[i].name);

		if (strncmp(text, transports[i].name, len) != 0)
			continue;
		*bracket = text + len + strspn(text + len, " ");
		return **bracket == '[' ? transports[i].protocol : 0;
	}
	return 0;
}

/* Writes "tcp[13:1]" as "ip6[40 + (13):1]". Every other offset gets parentheses too. */
static void put_ipv6_loads(FILE *out, const char *text, const char *end)
{
	bool in_size = false;

	for (const char *bracket; text < end; text++) {
		if (transport_load_at(text, &bracket)) {
			fprintf(out, "ip6[%d + (", IPV6_LEN);
			text = bracket;
			continue;
		}
		if ((*text == ':' || *text == ']') && !in_size)
			fputc(')', out);
		in_size = *text == ':' || (in_size && *text != ']');
		fputc(*text, out);
		if (*text == '[')
			fputc('(', out);
	}
}

int filter_rewrite_for_ipv6(const char *text, int len, char **rewritten)
{
	const char *bracket;
	int protocol = 0;
	size_t size;
	FILE *out;

	for (int at = 0; at < len; at++) {
		int found = transport_load_at(text + at, &bracket);

		if (found && protocol && found != protocol)
			return 0;
		protocol = found ?: protocol;
	}
	if (!protocol)
		return 0;
	out = open_memstream(rewritten, &size);
	if (!out)
		return -ENOMEM;
	fprintf(out, "ip6[%d] = %d and ", IPV6_NEXT_HEADER_AT, protocol);
	put_ipv6_loads(out, text, text + len);
	return fclose(out) ? -ENOMEM : 0;
}
