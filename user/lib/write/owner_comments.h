/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The comments that store a packet's owner. pcapng.h tells their form. */
#include "ipring.h"
#include "macros.h"
#include "pcapng.h"

#define OWNER_TEXTS 4096

/* An owner's comment up to its connection, which is made once and copied for each packet. */
struct owner_text {
	uint64_t serial;
	uint64_t path_number; /* of the last slot that was found to hold its cgroup */
	uint32_t tag;
	uint16_t room; /* the most that put_owner_comments() adds to a block */
	uint8_t len;
	bool has_cgroup;
	char text[136];
};

/* Begins zeroed. Only the part that is used takes memory. */
struct owner_comments {
	struct owner_text texts[OWNER_TEXTS]; /* by serial */
	/* What a reader of the file has in each slot by now. */
	struct cgroup_slot {
		char *path;	 /* or NULL */
		uint64_t number; /* counts all paths that were written, from 1 */
	} slots[PCAPNG_CGROUP_SLOTS];
	uint64_t paths_written;
};

/* Frees the paths. Call it between files, so that each can be read without the others. */
void owner_comments_forget(struct owner_comments *comments);

/* The slow half of owner_text(). */
void format_owner_text(struct owner_text *cached, const struct ipring_owner *owner);

static inline struct owner_text *owner_text(struct owner_comments *comments,
					    const struct ipring_owner *owner)
{
	struct owner_text *cached = &comments->texts[owner->serial % OWNER_TEXTS];

	if (unlikely(cached->serial != owner->serial))
		format_owner_text(cached, owner);
	return cached;
}

/* Adds to the block that lies between start and end. The packet has an owner. */
char *put_owner_comments(char *start, char *end, struct owner_comments *comments,
			 const struct ipring_packet *packet);
