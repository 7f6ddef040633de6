/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The steps from a filter's instructions to a program in the kernel. */
#include "program.h"
#include "source.h"

/* translate.c */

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

/* splice.c */

struct bpf_insn;

/*
 * Sets *spliced to a copy of the program with the filter in place of its stubs, to free(). Returns
 * its length, -ENOMEM, or -ENOEXEC if the stub is not as bpf/filter.h has it.
 */
int filter_splice(const struct filter *filter, bool may_be_inline, int ranges_fd,
		  const struct bpf_insn *program, size_t len, struct bpf_insn **spliced);

/* load.c */

/* Checks the kernel's limit. Sets *ranges_fd, also on failure, to a map for filter_load() and
 * close_fd(). */
int filter_prepare_load(struct ipring *capture, int *ranges_fd);

/*
 * Returns the descriptor of a copy of the linked program that runs the capture's filter. Inline
 * code suits only a tc hook of Ethernet, whose every frame the kernel is to judge.
 */
struct bpf_program;
int filter_load(struct ipring *capture, const struct bpf_program *linked, bool may_be_inline,
		int ranges_fd, bool debug);
