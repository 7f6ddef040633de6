// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Lets the tests take, on this kernel and CPU, the paths that serve others. The linker puts these
 * functions between the library and the real ones, in a build of its own; see tests.mk.
 * IPRING_ASSUME lists the traits to pretend.
 */
#include <bpf/libbpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include "live/loader.h"

#define COPY_MAX 160
#define WRAP(name) \
	typeof(name) real_##name __asm__("__real_" #name), wrap_##name __asm__("__wrap_" #name)

WRAP(uname);
WRAP(kernel_has_exchanges);
WRAP(libbpf_probe_bpf_helper);
WRAP(plan_settings);

static bool assumes(const char *trait)
{
	return strstr(getenv("IPRING_ASSUME") ?: "", trait);
}

/* A real-time kernel needs the same atomics as a CPU that reorders stores. */
int wrap_uname(struct utsname *kernel)
{
	int result = real_uname(kernel);

	if (assumes("weak-ordering"))
		memcpy(kernel->version, "PREEMPT_RT", sizeof("PREEMPT_RT"));
	return result;
}

bool wrap_kernel_has_exchanges(void)
{
	return !assumes("no-atomics") && real_kernel_has_exchanges();
}

int wrap_libbpf_probe_bpf_helper(enum bpf_prog_type type, enum bpf_func_id helper,
				 const void *options)
{
	if (helper == BPF_FUNC_xdp_load_bytes && assumes("no-xdp-frags"))
		return 0;
	return real_libbpf_probe_bpf_helper(type, helper, options);
}

struct settings wrap_plan_settings(const struct ipring_options *options,
				   const struct filter *filter, bool xdp)
{
	struct settings settings = real_plan_settings(options, filter, xdp);

	/* A limit that is too low makes the copy of any longer packet fail. */
	if (assumes("failing-copies"))
		settings.keep_max = settings.batched_max = COPY_MAX;
	return settings;
}
