/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Plans the settings of the kernel side, and loads it. */
#include <stdbool.h>
#include <stddef.h>

#include "ipring.h"
#include "merge.h"
#include "owner_changes.h"
#include "settings.h"
#include "source.h"

/* atomics.c: BPF's atomic exchanges, which x86-64 has from Linux 5.12, and arm64 from 5.18. */

bool kernel_has_exchanges(void);

/*
 * Before Linux 5.12, the verifier refuses an exchange even in code that the settings turn off.
 * Returns a copy of our own BPF object file with plain stores in their place, or NULL.
 */
void *copy_without_exchanges(const void *object, size_t size);

/*
 * plan.c: works out the kernel side's settings from the user's options and from what this kernel
 * can do.
 */

struct filter;

/* filter may be NULL. */
struct settings plan_settings(const struct ipring_options *options, const struct filter *filter,
			      bool xdp);

/*
 * loader.c: loads the kernel side, set up for one capture, and maps the memory it shares with us.
 */

#define NEEDS_PRIVILEGES                                                                         \
	"permission denied: run with sudo, or with the capabilities CAP_BPF, CAP_NET_ADMIN and " \
	"CAP_PERFMON"

enum program_kind { ETHERNET_IN, ETHERNET_OUT, RAW_IN, RAW_OUT, ETHERNET_XDP, PROGRAM_KINDS };

struct program {
	struct ipring_bpf *skeleton;
	int fds[PROGRAM_KINDS];
	unsigned int own_fds; /* a bit for each that is ours to close, not libbpf's */
	int ring_fd, owner_changes_fd, link_filter_fd, clock_fd;
	int cpu_buffers_fd, drop_buckets_fd, control_fd;
	unsigned int cpus;
	struct settings settings;
	struct control *control;
	const uint64_t *drop_buckets; /* NULL with a single interface */
	const struct departure *departures;
	struct sum_table *sum_tables;	     /* NULL unless the kernel sums */
	struct owner_changes *owner_changes; /* NULL unless it sums, and there are owners */
	struct shared shared;
	size_t ring_mapped;
};

/* kinds has a bit for each enum program_kind to load. Capture starts turned off. */
int program_load(struct program *program, struct ipring *capture,
		 const struct ipring_options *options, unsigned int kinds, bool many_interfaces);

/* Accepts a zeroed or half-loaded program. */
void program_unload(struct program *program);
