// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "print.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "run/messages.h"

#define NAME_SIZE   (IPRING_DROP_NAME_MAX + 1)
#define MEANING_MAX 64
#define REASONS_MAX 512 /* far more than a kernel has */

/* Plain words for the reasons that an operator is likely to meet, or NULL. */
static const char *meaning_of(const char *reason)
{
	static const struct {
		const char *reason;
		char meaning[MEANING_MAX];
	} meanings[] = {
		{ "NETFILTER_DROP", "a firewall rule" },
		{ "NO_SOCKET", "no socket has that port" },
		{ "SOCKET_RCVBUFF", "the receive buffer is full" },
		{ "SOCKET_BACKLOG", "the socket's backlog is full" },
		{ "SOCKET_FILTER", "a filter on the socket or its cgroup" },
		{ "PROTO_MEM", "the protocol is out of memory" },
		{ "IP_RPFILTER", "rp_filter: the way back is another" },
		{ "IP_INNOROUTES", "no route" },
		{ "IP_OUTNOROUTES", "no route" },
		{ "IP_INADDRERRORS", "not this host's address, and not forwarded" },
		{ "IP_INHDR", "the TTL ran out, or a bad IP header" },
		{ "IP_NOPROTO", "an unknown protocol" },
		{ "IP_CSUM", "a bad checksum" },
		{ "TCP_CSUM", "a bad checksum" },
		{ "UDP_CSUM", "a bad checksum" },
		{ "ICMP_CSUM", "a bad checksum" },
		{ "PKT_TOO_BIG", "larger than the MTU" },
		{ "PKT_TOO_SMALL", "shorter than its headers say" },
		{ "FRAG_REASM_TIMEOUT", "the other fragments never came" },
		{ "NEIGH_FAILED", "no answer to ARP or neighbour discovery" },
		{ "NEIGH_QUEUEFULL", "too many wait for ARP or neighbour discovery" },
		{ "QDISC_DROP", "the qdisc is full, or the link is down" },
		{ "CPU_BACKLOG", "the CPU's input queue is full" },
		{ "FULL_RING", "the device's queue is full" },
		{ "TC_INGRESS", "a tc filter" },
		{ "TC_EGRESS", "a tc filter" },
		{ "XDP", "an XDP program" },
		{ "BPF_CGROUP_EGRESS", "a program on the cgroup" },
		{ "XFRM_POLICY", "an IPsec policy" },
		{ "IPV6DISABLED", "IPv6 is turned off" },
		{ "TCP_ZEROWINDOW", "the receive window is closed" },
		{ "NOT_SPECIFIED", "the kernel gives no reason" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(meanings); i++)
		if (!strcmp(reason, meanings[i].reason))
			return meanings[i].meaning;
	return NULL;
}

static char *put_meaning(char *to, const char *reason)
{
	const char *meaning = meaning_of(reason);

	return meaning ? PUT(stpcpy(PUT(to, " ("), meaning), ")") : to;
}

/* A flood has one reason, so the last text is kept. */
char *put_drop(char *to, const struct lines *lines, const struct ipring_packet *packet)
{
	static struct {
		char reason[NAME_SIZE], at[NAME_SIZE];
		size_t len;
		char text[2 * NAME_SIZE + MEANING_MAX + 32];
	} last;
	const char *at = packet->drop_at ?: "";

	(void)lines;
	if (strcmp(last.reason, packet->drop_reason) != 0 || strcmp(last.at, at) != 0) {
		char *end;

		snprintf(last.reason, sizeof(last.reason), "%s", packet->drop_reason);
		snprintf(last.at, sizeof(last.at), "%s", at);
		end = stpcpy(PUT(last.text, " drop_reason="), last.reason);
		if (*at)
			end = stpcpy(PUT(end, " drop_at="), last.at);
		last.len = put_meaning(end, last.reason) - last.text;
	}
	return mempcpy(to, last.text, last.len);
}

struct drop_sum {
	size_t used;
	struct reason_count {
		char reason[NAME_SIZE];
		uint64_t packets, segments;
	} counts[REASONS_MAX]; /* the largest first */
};

static void count_drop(void *ctx, const struct ipring_packet *packet)
{
	struct drop_sum *sum = ctx;
	struct reason_count *count = sum->counts, *end = count + sum->used;

	if (!packet->drop_reason)
		return;
	while (count < end && strcmp(count->reason, packet->drop_reason) != 0)
		count++;
	if (count == sum->counts + REASONS_MAX)
		return;
	if (count == end)
		snprintf(sum->counts[sum->used++].reason, NAME_SIZE, "%s", packet->drop_reason);
	count->packets++;
	count->segments += packet->segments;
	for (; count > sum->counts && count[-1].packets < count->packets; count--) {
		const struct reason_count larger = *count;

		*count = count[-1];
		count[-1] = larger;
	}
}

static void say_drop_sum(void *ctx)
{
	const struct drop_sum *sum = ctx;

	for (const struct reason_count *count = sum->counts; count < sum->counts + sum->used;
	     count++) {
		char meaning[MEANING_MAX + 4], segments[64] = "";

		*put_meaning(meaning, count->reason) = '\0';
		/* The first number counts lines, and this one is what "flows" has. */
		if (count->segments != count->packets)
			sprintf(segments, ", or %" PRIu64 " on the wire", count->segments);
		say("the kernel discarded %" PRIu64 " for %s%s%s", count->packets, count->reason,
		    meaning, segments);
	}
}

static int close_drop_sum(void *ctx, bool failed)
{
	(void)failed;
	free(ctx);
	return 0;
}

int drop_sum_create(struct consumer *consumer)
{
	*consumer = (struct consumer){ .on_packet = count_drop,
				       .ctx = calloc(1, sizeof(struct drop_sum)),
				       .report = say_drop_sum,
				       .close = close_drop_sum };
	return consumer->ctx ? 0 : out_of_memory();
}
