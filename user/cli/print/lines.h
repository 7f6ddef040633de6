/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* One line a packet, as text or JSON. */
#include "append.h"
#include "escape.h"
#include "lines_options.h"
#include "run/output.h"

#define NAME_CACHE_SIZE 64
#define NAME_SHOWN_MAX	256

struct lines {
	struct output output;
	const struct lines_options *options;
	bool extras; /* some option adds to the line */
	bool align, colour;
	struct time_cache second;
	struct snippet zone; /* for TIME_ISO */
	struct snippet tcp_flags[256];
	struct cached_name {
		uint64_t serial;
		struct snippet name;
	} names[NAME_CACHE_SIZE];
};

/* Opens standard output, and sets *handler for options->format. */
int lines_open(struct lines *lines, const struct lines_options *options, ipring_handler *handler);

void text_packet(void *lines, const struct ipring_packet *packet);
void json_packet(void *lines, const struct ipring_packet *packet);

char *put_uncached_name(char *to, struct lines *lines, const struct ipring_interface *iface,
			enum escape_style style);

static inline char *put_interface_name(char *to, struct lines *lines,
				       const struct ipring_interface *iface,
				       enum escape_style style)
{
	const struct cached_name *cached = &lines->names[iface->slot % NAME_CACHE_SIZE];

	if (likely(cached->serial == iface->serial))
		return put_snippet(to, &cached->name);
	return put_uncached_name(to, lines, iface, style);
}
