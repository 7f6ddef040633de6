/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "program.h"

struct bpf_insn;

/* Where translated code goes in a program. Addresses count instructions. */
struct placement {
	int address;
	int resume;    /* 0 for the function; for inline code, where the hook goes on */
	int load_any;  /* the address of that function of bpf/filter.h */
	int ranges_fd; /* a map whose one value holds the filter's ranges, if it has any */
	int program_len;
};

/* Whether it is short, and needs no scratch memory, metadata or list. */
bool filter_can_be_inline(const struct filter *filter);

/* Returns the address after the code, or -ENOMEM. If program is NULL, it only measures. */
int filter_translate(const struct filter *filter, const struct placement *placement,
		     struct bpf_insn *program);
