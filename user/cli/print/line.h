/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What text.c and json_line.c keep from one line to the next, and the pieces that both write. */
#include "escape.h"
#include "format/append.h"
#include "lines_options.h"
#include "run/output.h"

#define NAME_CACHE_SIZE	 64
#define OWNER_CACHE_SIZE 4096
#define RECORD_ENDS_MAX	 4096

struct lines {
	struct output output;
	const struct lines_options *options;
	bool extras; /* some option adds to the line */
	bool align, colour;
	struct time_cache second;
	struct snippet zone; /* for TIME_ISO */
	uint64_t count;	     /* of packets; only shaped_text_packet() keeps it */
	uint64_t since_ns;   /* for TIME_DELTA and TIME_ELAPSED */
	struct snippet tcp_flags[256];
	struct cached_name {
		uint64_t serial;
		struct snippet name;
	} names[NAME_CACHE_SIZE];
	/* The text of recent owners. Pages that are never touched take no memory. */
	struct cached_owner {
		uint64_t serial;
		uint32_t len;
		char text[500]; /* enough for the JSON of a container in Kubernetes */
	} owners[OWNER_CACHE_SIZE];
	/* With -A, -x or -X: where each packet ends in the buffer, to count those not written. */
	uint32_t record_ends[RECORD_ENDS_MAX];
	unsigned int record_count;
};

/* In place of output_commit(), for a packet that takes any number of lines. */
void commit_several_lines(struct lines *lines, char *end);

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

/* Writes the fields of the packet's owner, in text or in JSON. */
typedef char *owner_formatter(char *to, struct lines *lines, const struct ipring_packet *packet);

/* For a packet that has an owner. */
char *put_owner(char *to, struct lines *lines, const struct ipring_packet *packet,
		owner_formatter *format);

/* Compressed DNS names can expand a hundredfold. Once the line is full, records are left out. */
static inline bool line_is_full(const char *to, const struct lines *lines)
{
	return to - lines->output.cursor > OUTPUT_RECORD_MAX / 2;
}
