/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "program.h"

/* Has libpcap compile the text, to instructions to free(). A message quotes as_given. */
int filter_compile_text(const char *text, const char *as_given, bool optimize, struct code *code,
			struct ipring_error *error);

/* Makes code run a copy of for_ipv6 on IPv6 frames, and itself on others. Returns 0 or -ENOMEM. */
int filter_branch_on_ipv6(struct code *code, const struct code *for_ipv6);
