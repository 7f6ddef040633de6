/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A tcpdump expression: rewrite.c, then libpcap, simplify.c, and for the kernel translate.c. */
#include <linux/filter.h>

#include "record.h"
#include "util.h"

/* The rewritten expression asks for fact n as the four bytes at FACTS_OFFSET + 4 * n. */
#define FACTS_OFFSET 0x7e5a1000U

#define LOADS_MEMORY(code) \
	(BPF_CLASS(code) == BPF_LD && (BPF_MODE(code) == BPF_ABS || BPF_MODE(code) == BPF_IND))
#define LOAD_SIZE(code) (BPF_SIZE(code) == BPF_B ? 1U : BPF_SIZE(code) == BPF_H ? 2U : 4U)

/* Where a load finds its bytes. */
enum place { IN_HEADERS, IN_TRANSPORT, IN_FACTS, ANYWHERE };

/* An instruction of classic BPF, and what is known when it runs. */
struct step {
	uint16_t code;
	uint32_t k;
	uint32_t next[2]; /* by the outcome of a test; both the same after anything else */
	enum place
		place; /* with IN_TRANSPORT k counts from there, and with IN_FACTS it is the fact */
	bool in_bounds; /* an earlier load went at least as far */
	bool reachable;
};

struct filter {
	struct sock_filter
		*classic; /* as libpcap made it, but each fact is a constant to fill in */
	struct step *steps;
	uint32_t len;
	uint32_t first;	    /* step */
	unsigned int needs; /* enum filter_needs */
	uint8_t *frame;	    /* room to take a packet's tags out */
};

/* Leaves *filter NULL for an expression without words. */
int filter_compile(const char *expression, struct filter **filter, struct ipring_error *error);
void filter_free(struct filter *filter);

/* For decoded packets that the kernel has not filtered. */
bool filter_matches(struct filter *filter, const struct ipring_packet *packet);

/* Sets *rewritten to text for libpcap, to free(), and returns how many tests it has. */
int filter_rewrite(const char *expression, char **rewritten, struct ipring_error *error);

/* Sets steps, first and needs. Returns whether any IPv4 packet can match, or a negative errno. */
int filter_simplify(struct filter *filter);

/*
 * Puts the filter in place of the stub that ends a program of bpf/. Sets *spliced to an array to
 * free(), and returns its length, -E2BIG or -ENOMEM.
 */
struct bpf_insn;
int filter_splice(const struct filter *filter, const struct bpf_insn *program, size_t len,
		  struct bpf_insn **spliced);
