// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "error.h"
#include "ipring.h"

const char *ipring_hook_name(enum ipring_hook hook)
{
	static const char *const names[] = {
		[IPRING_HOOK_AUTO] = "auto",
		[IPRING_HOOK_TCX] = "tcx",
		[IPRING_HOOK_CLSACT] = "clsact",
		[IPRING_HOOK_XDP] = "xdp",
		[IPRING_HOOK_XDP_GENERIC] = "xdp-generic",
		[IPRING_HOOK_XDP_FORCED] = "xdp-forced",
	};

	return hook < ARRAY_SIZE(names) ? names[hook] : NULL;
}
