/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "program.h"

struct bpf_insn;

/*
 * Sets *spliced to a copy of the program with the filter in place of its stubs, to free(). Returns
 * its length, -ENOMEM, or -ENOEXEC if the stub is not as bpf/filter.h has it.
 */
int filter_splice(const struct filter *filter, bool may_be_inline, int ranges_fd,
		  const struct bpf_insn *program, size_t len, struct bpf_insn **spliced);
