// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "empty.h"

#include "cli.h"

/* A file that only describes its interfaces is no longer, even with thousands of them. */
#define EMPTY_FILE_MAX (4 << 20)

static void note_packet(void *found, const struct ipring_packet *packet)
{
	(void)packet;
	*(bool *)found = true;
}

static bool file_holds_nothing(const char *path)
{
	bool found = false, nothing;
	const struct ipring_options options = { .size = sizeof(options),
						.file = path,
						.on_packet = note_packet,
						.ctx = &found,
						.count = 1 };
	struct ipring *capture;

	if (ipring_open(&options, &capture, NULL))
		return false;
	nothing = !ipring_run(capture) && !found && !stats_of(capture).dropped;
	ipring_close(capture);
	return nothing;
}

bool holds_nothing(const char *path, uint64_t bytes)
{
	return bytes <= EMPTY_FILE_MAX && file_holds_nothing(path);
}
