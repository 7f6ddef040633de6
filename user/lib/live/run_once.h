/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Runs a socket program that is attached to nothing, to ask the kernel a question. */
#pragma once

#include <bpf/bpf.h>
#include <linux/if_ether.h>
#include <string.h>

/*
 * The kernel wants a frame for it, and then discards that on lo without a reason. A broadcast is
 * routine to drops.bpf.c, so no capture of drops shows it.
 */
static inline int run_once(int program_fd)
{
	uint8_t frame[ETH_ZLEN] = { 0 };
	LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = sizeof(frame));

	memset(frame, 0xff, ETH_ALEN);
	return bpf_prog_test_run_opts(program_fd, &run);
}
