// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "loader.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "bpf_log.h"
#include "filter/kernel.h"
#include "ipring.skel.h"
#include "keep.h"

/* The analyzer takes libbpf's destructor, from a system header, for one that frees nothing. */
#ifdef __clang_analyzer__
#define ipring_bpf__create_skeleton ipring_bpf__created_elsewhere
int ipring_bpf__created_elsewhere(struct ipring_bpf *skeleton);
#endif

#define CPU_BUFFER_ALIGNMENT  128 /* CPUs fetch cache lines in pairs */
#define DEPARTURES_SIZE	      (DEPARTURE_BUCKETS * sizeof(struct departure))
#define SUM_TABLES_SIZE(cpus) (2 * sizeof(struct sum_table) * (cpus))
#define POSSIBLE_CPUS	      "/sys/devices/system/cpu/possible"

_Static_assert(!offsetof(struct ipring_bpf__bss, control), "drops.bpf.c looks for it there");

static struct bpf_program *program_of_kind(const struct program *program, enum program_kind kind)
{
	const bool basic = !program->settings.owners &&
			   !(program->settings.keep_rules & (READER_FILTERS | 1 << KEEP_NAMES));
	struct bpf_program *const all[PROGRAM_KINDS] = {
		[ETHERNET_IN] = basic ? program->skeleton->progs.ipring_in :
					program->skeleton->progs.ipring_eth_in,
		[ETHERNET_OUT] = basic ? program->skeleton->progs.ipring_out :
					 program->skeleton->progs.ipring_eth_out,
		[RAW_IN] = program->skeleton->progs.ipring_raw_in,
		[RAW_OUT] = program->skeleton->progs.ipring_raw_out,
		[ETHERNET_XDP] = program->skeleton->progs.ipring_xdp,
	};

	return all[kind];
}

/* One more than the highest CPU number, which in a list with gaps is more than the CPUs' count. */
static int count_cpu_numbers(struct ipring_error *error)
{
	FILE *possible = fopen(POSSIBLE_CPUS, "re");
	char number[8];
	int count = 0;

	if (!possible)
		return fail(error, -errno, "cannot read %s: %m; ipring needs /sys mounted",
			    POSSIBLE_CPUS);
	while (fscanf(possible, "%7[0-9]%*c", number) == 1)
		count = (int)strtol(number, NULL, 10) + 1;
	fclose(possible);
	if (!count)
		return fail(error, -EIO, "%s lists no CPU", POSSIBLE_CPUS);
	return count;
}

static int configure(struct program *program, unsigned int kinds)
{
	const struct settings *settings = &program->settings;
	struct ipring_bpf *skeleton = program->skeleton;
	struct shared *shared = &program->shared;
	struct bpf_program *hook;

	shared->ring_size = settings->ring_size;
	shared->no_barriers = !settings->batched_max;
	shared->cpu_buffer_size = roundup(sizeof(struct cpu_buffer) + settings->batch_limit +
						  RECORD_ROOM(settings->batched_max),
					  CPU_BUFFER_ALIGNMENT);
	skeleton->rodata->settings = *settings;
	bpf_object__for_each_program (hook, skeleton->obj)
		bpf_program__set_autoload(hook,
					  bpf_program__type(hook) == BPF_PROG_TYPE_SOCKET_FILTER);
	for (int kind = 0; kind < PROGRAM_KINDS; kind++)
		bpf_program__set_autoload(program_of_kind(program, kind), kinds & 1 << kind);
	if (settings->xdp_frags)
		bpf_program__set_flags(skeleton->progs.ipring_xdp, BPF_F_XDP_HAS_FRAGS);
	if (settings->drops_by_interface)
		bpf_map__set_max_entries(skeleton->maps.drop_buckets, DROP_BUCKETS);
	if (settings->fast_path == FAST_PATH_SUMS) {
		bpf_map__set_max_entries(skeleton->maps.sum_tables, 2 * program->cpus);
		bpf_map__set_value_size(skeleton->maps.sum_tables, sizeof(struct sum_table));
	}
	bpf_map__set_autocreate(skeleton->maps.hello_ranges,
				settings->keep_rules & 1 << KEEP_NAMES);
	bpf_map__set_max_entries(skeleton->maps.ring, settings->ring_size);
	bpf_map__set_max_entries(skeleton->maps.cpu_buffers, shared->cpu_buffer_count);
	return bpf_map__set_value_size(skeleton->maps.cpu_buffers, shared->cpu_buffer_size);
}

static void *map(struct bpf_map *bpf_map, size_t offset, size_t len, int protection)
{
	void *memory = mmap(NULL, len, protection, MAP_SHARED, bpf_map__fd(bpf_map), (off_t)offset);

	return memory == MAP_FAILED ? NULL : memory;
}

/* The ring's layout is the kernel's: a page for each position, then the data twice over. */
static int map_shared(struct program *program)
{
	struct ipring_bpf *skeleton = program->skeleton;
	struct shared *shared = &program->shared;
	size_t page = getpagesize();
	/* The longest entry: a full per-CPU buffer, or the room for one large packet. */
	size_t overhang = program->settings.keep_max > program->settings.batched_max ?
				  FRAME_MAX + page :
				  shared->cpu_buffer_size;

	program->control = &skeleton->bss->control;
	program->ring_mapped = page + shared->ring_size + MIN(overhang, shared->ring_size);
	shared->consumer_position = map(skeleton->maps.ring, 0, page, PROT_READ | PROT_WRITE);
	shared->producer_position = map(skeleton->maps.ring, page, program->ring_mapped, PROT_READ);
	shared->cpu_buffers = map(skeleton->maps.cpu_buffers, 0,
				  shared->cpu_buffer_count * shared->cpu_buffer_size, PROT_READ);
	program->departures = map(skeleton->maps.departures, 0, DEPARTURES_SIZE, PROT_READ);
	if (!shared->consumer_position || !shared->producer_position || !shared->cpu_buffers ||
	    !program->departures)
		return -errno;
	shared->ring = (const uint8_t *)shared->producer_position + page;
	if (program->settings.fast_path == FAST_PATH_SUMS) {
		program->sum_tables = map(skeleton->maps.sum_tables, 0,
					  SUM_TABLES_SIZE(program->cpus), PROT_READ | PROT_WRITE);
		if (!program->sum_tables)
			return -errno;
	}
	if (program->sum_tables && program->settings.owners) {
		program->owner_changes = map(skeleton->maps.owner_changes, 0,
					     sizeof(struct owner_changes), PROT_READ | PROT_WRITE);
		if (!program->owner_changes)
			return -errno;
	}
	if (!program->settings.drops_by_interface)
		return 0;
	program->drop_buckets =
		map(skeleton->maps.drop_buckets, 0, DROP_BUCKETS * sizeof(uint64_t), PROT_READ);
	return program->drop_buckets ? 0 : -errno;
}

/* As ipring_bpf__open(), which cannot be given another object file. */
static int open_skeleton(struct program *program)
{
	struct bpf_object_skeleton *parts;
	void *changed = NULL;
	int err;

	program->skeleton = calloc(1, sizeof(*program->skeleton));
	if (!program->skeleton || ipring_bpf__create_skeleton(program->skeleton))
		return -ENOMEM;
	parts = program->skeleton->skeleton;
	if (!program->settings.atomics && !kernel_has_exchanges()) {
		parts->data = changed = copy_without_exchanges(parts->data, parts->data_sz);
		if (!changed)
			return -ENOMEM;
	}
	err = bpf_object__open_skeleton(parts, NULL);
	free(changed);
	return err;
}

static int load_skeleton(struct program *program, unsigned int kinds)
{
	int err = open_skeleton(program);

	if (err)
		return err;
	err = configure(program, kinds);
	if (err)
		return err;
	err = ipring_bpf__load(program->skeleton);
	if (err)
		return err;
	return map_shared(program);
}

/* Linux 5.10 counts BPF as locked memory. libbpf lifts the limit if it is allowed to. */
static bool is_locked_memory_limited(void)
{
	struct utsname kernel;
	struct rlimit limit;

	return !uname(&kernel) && strverscmp(kernel.release, "5.11") < 0 &&
	       !getrlimit(RLIMIT_MEMLOCK, &limit) && limit.rlim_cur != RLIM_INFINITY;
}

static int explain(struct program *program, int err, struct ipring_error *error)
{
	if (err == -ENOMEM)
		return fail(
			error, err,
			"not enough memory for the BPF program and its maps, with a buffer of %u KiB",
			program->settings.ring_size >> 10);
	if (err == -EPERM && is_locked_memory_limited())
		return fail(error, err,
			    "this kernel counts the buffer as locked memory, which is limited: "
			    "raise 'ulimit -l', or add the capability CAP_SYS_RESOURCE");
	if (err == -EPERM)
		return fail(error, err, NEEDS_PRIVILEGES);
	if (err == -ENOSYS)
		return fail(error, err, "this kernel has no BPF (CONFIG_BPF_SYSCALL)");
	if (err == -EINVAL || err == -EACCES || err == -E2BIG)
		return fail(error, -EOPNOTSUPP,
			    "the kernel refused the BPF program (%s): ipring needs Linux 5.10 or "
			    "later, and --debug shows the verifier's log",
			    strerror(-err));
	return fail_system(error, err, "cannot load the BPF program");
}

/* libbpf has linked the programs and their maps, so only the stub is left to replace. */
static int load_filtered(struct program *program, struct ipring *capture, unsigned int kinds,
			 bool debug)
{
	int ranges_fd, result = filter_prepare_load(capture, &ranges_fd);

	for (int kind = 0; kind < PROGRAM_KINDS && result >= 0; kind++) {
		bool may_be_inline = (kind == ETHERNET_IN || kind == ETHERNET_OUT) &&
				     !(program->settings.keep_rules & READER_FILTERS);

		if (!(kinds & 1 << kind))
			continue;
		result = filter_load(capture, program_of_kind(program, kind), may_be_inline,
				     ranges_fd, debug);
		program->fds[kind] = result;
		if (result >= 0)
			program->own_fds |= 1U << kind;
	}
	close_fd(ranges_fd);
	return MIN(result, 0);
}

int program_load(struct program *program, struct ipring *capture,
		 const struct ipring_options *options, unsigned int kinds, bool many_interfaces)
{
	int cpus = count_cpu_numbers(&capture->error), err;
	bool debug = options->flags & IPRING_DEBUG;

	if (cpus < 0)
		return cpus;
	program->cpus = cpus;
	program->shared.cpu_buffer_count = options->flags & IPRING_DROPS ? 2 * cpus : cpus;
	bpf_log_begin(debug ? capture : NULL);
	program->settings = plan_settings(options, capture->filter, kinds & 1 << ETHERNET_XDP);
	program->settings.drops_by_interface = many_interfaces;
	err = load_skeleton(program, kinds);
	bpf_log_end();
	if (err)
		return explain(program, err, &capture->error);

	program->ring_fd = bpf_map__fd(program->skeleton->maps.ring);
	program->cpu_buffers_fd = bpf_map__fd(program->skeleton->maps.cpu_buffers);
	program->drop_buckets_fd = bpf_map__fd(program->skeleton->maps.drop_buckets);
	program->control_fd = bpf_map__fd(program->skeleton->maps.bss);
	program->owner_changes_fd = bpf_map__fd(program->skeleton->maps.owner_changes);
	program->link_filter_fd = bpf_program__fd(program->skeleton->progs.ipring_links);
	program->clock_fd = bpf_program__fd(program->skeleton->progs.ipring_clock);
	if (capture->filter)
		return load_filtered(program, capture, kinds, debug);
	for (int kind = 0; kind < PROGRAM_KINDS; kind++)
		if (kinds & 1 << kind)
			program->fds[kind] = bpf_program__fd(program_of_kind(program, kind));
	return 0;
}

static void unmap(const void *memory, size_t len)
{
	if (memory)
		munmap((void *)memory, len);
}

void program_unload(struct program *program)
{
	const struct shared *shared = &program->shared;

	unmap(shared->consumer_position, getpagesize());
	unmap(shared->producer_position, program->ring_mapped);
	unmap(shared->cpu_buffers, shared->cpu_buffer_count * shared->cpu_buffer_size);
	unmap(program->sum_tables, SUM_TABLES_SIZE(program->cpus));
	unmap(program->owner_changes, sizeof(struct owner_changes));
	unmap(program->departures, DEPARTURES_SIZE);
	unmap(program->drop_buckets, DROP_BUCKETS * sizeof(uint64_t));
	for (int kind = 0; kind < PROGRAM_KINDS; kind++)
		if (program->own_fds & 1U << kind)
			close(program->fds[kind]);
	ipring_bpf__destroy(program->skeleton);
}
