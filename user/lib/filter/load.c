// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Loads a program of bpf/ once more, with the filter in place of its stub. */
#include "kernel.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>

#include "compile.h"
#include "live/bpf_log.h"

#define VERIFIER_LOG_SIZE (16u << 20)

/* Each is a call, and Linux 6.1's verifier takes time quadratic in their number. */
#define FAR_LOADS_MAX 1024

int filter_prepare_load(struct ipring *capture, int *ranges_fd)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_RDONLY_PROG);
	struct filter *filter = capture_kernel_filter(capture);
	const uint32_t key = 0;
	int result;

	*ranges_fd = -1;
	/* The other families' code serves only to count what is passed over. */
	if (filter->far_loads > FAR_LOADS_MAX)
		filter_use_families(filter, capture->families);
	if (filter->far_loads > FAR_LOADS_MAX)
		return fail(&capture->error, -EINVAL,
			    "filter: it reads beyond the outer headers in %u places, and a live "
			    "capture allows %d",
			    filter->far_loads, FAR_LOADS_MAX);
	if (!filter->range_count)
		return 0;
	result = bpf_map_create(BPF_MAP_TYPE_ARRAY, "ipring_ranges", sizeof(key),
				filter->range_count * sizeof(*filter->ranges), 1, &options);
	if (result >= 0) {
		*ranges_fd = result;
		result = bpf_map_update_elem(*ranges_fd, &key, filter->ranges, BPF_ANY);
	}
	return result ? fail_system(&capture->error, result, "cannot load the filter's lists") : 0;
}

/* A filter that got this far is valid and within the limits, so none of these is -EINVAL. */
static int explain(int err, struct ipring_error *error)
{
	if (err == -ENOEXEC)
		return fail(error, -EOPNOTSUPP,
			    "this build of ipring cannot filter: its compiler has changed the stub "
			    "in the BPF program");
	if (err == -EINVAL || err == -EACCES || err == -E2BIG || err == -EFAULT)
		return fail(error, -EOPNOTSUPP,
			    "the kernel refused ipring's code for a valid filter (%s): please "
			    "report this, with the verifier's log from --debug",
			    strerror(-err));
	return fail_system(error, err, "cannot load the BPF program");
}

int filter_load(struct ipring *capture, const struct bpf_program *linked, bool may_be_inline,
		int ranges_fd, bool debug)
{
	LIBBPF_OPTS(bpf_prog_load_opts, options, .prog_flags = bpf_program__flags(linked),
		    .expected_attach_type = bpf_program__expected_attach_type(linked));
	struct bpf_insn *spliced;
	int result =
		filter_splice(capture_kernel_filter(capture), may_be_inline, ranges_fd,
			      bpf_program__insns(linked), bpf_program__insn_cnt(linked), &spliced);

	if (debug) {
		options.log_buf = calloc(1, VERIFIER_LOG_SIZE);
		options.log_size = options.log_buf ? VERIFIER_LOG_SIZE : 0;
	}
	if (result > 0)
		result = bpf_prog_load(bpf_program__type(linked), bpf_program__name(linked),
				       "Dual BSD/GPL", spliced, result, &options);
	bpf_log_lines(capture, options.log_buf);
	free(spliced);
	return result >= 0 ? result : explain(result, &capture->error);
}
