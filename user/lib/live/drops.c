// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "drops.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "drops.skel.h"
#include "filter/filter.h"

/* The analyzer takes libbpf's destructor, from a system header, for one that frees nothing. */
#ifdef __clang_analyzer__
#define drops_bpf__open() drops_bpf__opened_elsewhere()
struct drops_bpf *drops_bpf__opened_elsewhere(void);
#endif

#define CANNOT_WATCH "cannot watch the kernel's drops: "
/* No header of plain TCP or UDP ends later, nor does what most filters test. */
#define PLAIN_HEADERS_MAX (ETHER_LEN + IPV4_HEADER_MAX + TCP_HEADER_MAX)

static uint32_t bytes_of_plain_packet(const struct ipring *capture, const struct settings *settings)
{
	const uint32_t room =
		settings->batched_max + sizeof(struct metadata) - sizeof(struct discard);

	if (capture->flags & (IPRING_DNS | IPRING_TUNNELS) ||
	    (capture->filter && capture->filter->needs & NEEDS_ANY_BYTE))
		return room;
	return MIN(MAX(settings->snaplen, PLAIN_HEADERS_MAX), room);
}

static int share_maps(struct drops_bpf *skeleton, const struct program *program)
{
	return bpf_map__reuse_fd(skeleton->maps.ring, program->ring_fd)				?:
		       bpf_map__reuse_fd(skeleton->maps.cpu_buffers, program->cpu_buffers_fd)	?:
		       bpf_map__reuse_fd(skeleton->maps.drop_buckets, program->drop_buckets_fd) ?:
		       bpf_map__reuse_fd(skeleton->maps.bss, program->control_fd);
}

static int load(struct drops *drops, const struct ipring *capture, const struct program *program,
		uint32_t netns)
{
	const struct settings *settings = &program->settings;
	struct drop_settings own = {
		.netns = netns,
		.first_buffer = program->cpus,
		.plain_max = bytes_of_plain_packet(capture, settings),
		.directions = capture->directions,
		.keep_link = settings->keep_link ||
			     (capture->filter && capture->filter->needs & NEEDS_LINK),
	};
	int err = settings->batched_max ? drop_names_load(&drops->names, &own) : -EOPNOTSUPP;

	if (err)
		return err;
	drops->skeleton = drops_bpf__open();
	if (!drops->skeleton)
		return -errno;
	drops->skeleton->rodata->settings = *settings;
	drops->skeleton->rodata->drop_settings = own;
	err = share_maps(drops->skeleton, program) ?: drops_bpf__load(drops->skeleton);
	if (err)
		return err;
	drops->names.query = &drops->skeleton->data->query;
	drops->names.query_fd = bpf_program__fd(drops->skeleton->progs.ipring_function);
	return drops_bpf__attach(drops->skeleton);
}

int drops_open(struct drops *drops, struct ipring *capture, const struct program *program,
	       int netns_fd)
{
	struct ipring_error *error = &capture->error;
	struct stat netns;
	int err;

	if (fstat(netns_fd, &netns))
		return fail(error, -EOPNOTSUPP, CANNOT_WATCH "that needs /proc mounted");
	err = load(drops, capture, program, netns.st_ino);
	if (err == -ENOMEM)
		return fail(error, err, "out of memory");
	if (err == -EPERM)
		return fail(error, err, CANNOT_WATCH NEEDS_PRIVILEGES ", and without lockdown");
	if (err)
		return fail(error, -EOPNOTSUPP,
			    CANNOT_WATCH
			    "that needs Linux 6.1 or later, with CONFIG_DEBUG_INFO_BTF "
			    "and CONFIG_BPF_EVENTS (%s)",
			    strerror(-err));
	return 0;
}

void drops_close(struct drops *drops)
{
	drops_bpf__destroy(drops->skeleton);
	drop_names_free(&drops->names);
}

void drops_report_misses(struct drops *drops, struct ipring *capture)
{
	struct bpf_prog_info info = { 0 };
	uint32_t len = sizeof(info);

	if (bpf_obj_get_info_by_fd(bpf_program__fd(drops->skeleton->progs.ipring_drops), &info,
				   &len) ||
	    info.recursion_misses <= 10 * drops->told_misses)
		return;
	drops->told_misses = info.recursion_misses;
	capture_notice(capture,
		       "up to %" PRIu64 " drops were not seen so far: the kernel hides one that "
		       "interrupts the look at another",
		       drops->told_misses);
}
