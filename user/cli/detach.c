// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "args/options.h"

int command_detach(struct options *options)
{
	struct ipring_error error;
	int removed = ipring_detach(options->library.interfaces, options->library.netns, &error);

	if (removed < 0)
		return library_failure(removed, error.message);
	say("removed %d leftover filter%s", removed, removed == 1 ? "" : "s");
	return 0;
}
