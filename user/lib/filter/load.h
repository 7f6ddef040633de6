/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "source.h"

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
