/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Fills a nat_table with what bpf/nat.bpf.c reports. */
#include <stddef.h>

#include "nat_table.h"

/* Starts zeroed. */
struct nat {
	struct nat_table *table;
	struct nat_bpf *skeleton;
	struct ring_buffer *reader; /* NULL if the kernel has no conntrack */
	int ring_fd;		    /* gets an edge when there is a backlog */
	uint64_t read_ns;	    /* what happened before this has been read */
	uint64_t checked_ns;	    /* when conntrack was last looked for */
};

/*
 * Follows the network namespace with this cookie, in at most size bytes of table. Returns 0 or a
 * negative errno, as nat_read() does. Close it even if this fails.
 */
int nat_open(struct nat *nat, struct nat_table *table, uint64_t home, size_t size);
void nat_close(struct nat *nat);

/* Takes in the translations up to now_ns. No time before forget_ns will be asked about. */
int nat_read(struct nat *nat, uint64_t now_ns, uint64_t forget_ns);
