/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "program.h"

struct bpf_insn;

/*
 * Sets *program to an array to free(), with the filter as an eBPF function from address on, and
 * returns its length or -ENOMEM. load_any is the address of that function of bpf/filter.h, and
 * ranges_fd a map whose one value holds the filter's ranges, if it has any.
 */
int filter_translate(const struct filter *filter, int address, int load_any, int ranges_fd,
		     struct bpf_insn **program);
