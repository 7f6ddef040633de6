/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A compiled filter: classic BPF, with what is known about each of its instructions. */
#include <linux/filter.h>

#include "error.h"
#include "settings.h"

/* The rewritten expression reads metadata field n as the four bytes at METADATA_OFFSET + 4 * n. */
#define METADATA_OFFSET 0x7e5a1000U

#define FILTER_WORDS_MAX (16 * IPRING_FILTER_TESTS_MAX) /* outside lists */

/* A test that classic BPF lacks: whether A is in one of range_count ranges, from the kth on. */
#define SEARCH_RANGES (BPF_JMP | 0xf0)

/*
 * The same for an IPv6 address, whose last word is A. The others are in scratch memory of their
 * own, after libpcap's. A range takes a struct range for each word, the most significant first.
 */
#define SEARCH_WIDE_RANGES (BPF_JMP | 0xe0)
#define WIDE_WORDS	   4
#define WIDE_SCRATCH	   BPF_MEMWORDS
#define SCRATCH_WORDS	   (WIDE_SCRATCH + WIDE_WORDS - 1)

#define LOADS_MEMORY(code) \
	(BPF_CLASS(code) == BPF_LD && (BPF_MODE(code) == BPF_ABS || BPF_MODE(code) == BPF_IND))
#define LOAD_SIZE(code) (BPF_SIZE(code) == BPF_B ? 1U : BPF_SIZE(code) == BPF_H ? 2U : 4U)

/* Where a load finds its bytes. */
enum load_area { IN_HEADERS, IN_TRANSPORT, IN_METADATA, ANYWHERE };

/* An instruction of classic BPF, and what is known when it runs. */
struct instruction {
	uint16_t code;
	uint32_t k;
	uint32_t next[2]; /* by the outcome of a test; both the same after anything else */
	uint32_t range_count;
	/* With IN_TRANSPORT k counts from there, and with IN_METADATA it is the metadata field. */
	enum load_area area;
	bool in_bounds; /* an earlier load went at least as far */
	bool reachable;
};

struct code {
	struct instruction *insns;
	uint32_t len;
};

/* Addresses or ports, both ends included. Those of one search are sorted, and do not overlap. */
struct range {
	uint32_t first, last;
};

struct filter {
	struct code code; /* once simplified, a version for each family, one after the other */
	uint32_t first[FAMILY_COUNT]; /* instruction */
	uint32_t can_match;	      /* enum ipring_families */
	bool names_other_family;      /* it has a term, not under "not", that IPv4 cannot match */
	bool has_layers;	      /* its tests may each hold for another packet in a tunnel */
	uint32_t inner_reach;	      /* then: the bytes they may read after a transport header */
	unsigned int inner_needs;     /* and their enum filter_needs */
	struct range *ranges;
	uint32_t range_count;
	uint32_t unset_scratch; /* a bit for each word that can be read before it is written */
	uint8_t *frame;		/* room to take a packet's tags out */

	/* Of the versions that are in use, whose instructions alone are marked as reachable. */
	uint32_t families;
	unsigned int needs; /* enum filter_needs */
	uint32_t far_loads; /* of bytes that are not in a filter_view or the packet's start */
	uint32_t weight;    /* about how many instructions the verifier walks in one pass */
};

static inline bool test_holds(uint16_t code, uint32_t left, uint32_t right)
{
	switch (BPF_OP(code)) {
	case BPF_JEQ:
		return left == right;
	case BPF_JGT:
		return left > right;
	case BPF_JGE:
		return left >= right;
	default:
		return left & right;
	}
}
