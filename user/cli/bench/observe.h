/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Watches real interfaces, and keeps what their traffic is like but no address, port or payload. */
#include "escape.h"
#include "frames.h"
#include "options.h"

#define SHAPES_MAX	(1 << 16)
#define FLOWS_MAX	(1 << 16)
#define SHOWN_NAMES_MAX 64 /* bytes of the interfaces' names */

/* A real packet, reduced to what it takes to make a similar one. Those that went out are replies.
 */
struct shape {
	struct frame_kind kind;
	struct flow flow;
};

struct observed {
	char interfaces[ESCAPED_SIZE(SHOWN_NAMES_MAX)]; /* safe for a terminal */
	uint64_t duration_ns;
	uint64_t packets, dropped; /* the counts below are of packets, and leave out the dropped */
	uint64_t passed_over;	   /* frames of other families, which are in no other count */
	enum bench_family family;  /* that was asked for */
	uint64_t ipv6, outgoing, tcp, udp, icmp, offloaded;
	uint64_t oversized, without_ethernet;
	uint64_t bytes;
	uint32_t smallest, largest; /* like bytes, from the IP header on */
	uint32_t flows;		    /* both ways count as one; it stops at FLOWS_MAX */
	uint32_t shape_count;
	struct shape shapes[SHAPES_MAX]; /* an even sample of the packets */
};

/* Fills observed, which begins zeroed, for --duration or until SIGINT. An idle link is an error. */
int observe(const struct bench_options *options, struct observed *observed);

/* Packets a second, the dropped ones too. */
double observed_rate(const struct observed *observed);

void print_observed_text(const struct observed *observed);

/* Prints ,"observed":{...} */
void print_observed_json(const struct observed *observed);

/* On standard error: where the reproduced traffic will differ from the real. */
void say_differences(const struct observed *observed);
