/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The comments that store a packet's owner. pcapng.h tells their form. */
#include "cli.h"
#include "pcapng.h"

#define SPELLED_OWNERS 4096

/* An owner's comment up to its connection, which is made once and copied for each packet. */
struct spelled_owner {
	uint64_t serial;
	uint64_t told_number; /* of the last slot that was found to hold its cgroup */
	uint32_t tag;
	uint16_t room; /* the most that put_owner_comments() adds to a block */
	uint8_t len;
	bool has_cgroup;
	char text[136];
};

/* Begins zeroed. Only the part that is used takes memory. */
struct owner_comments {
	struct spelled_owner spelled[SPELLED_OWNERS]; /* by serial */
	/* What a reader of the file has in each slot by now. */
	struct cgroup_slot {
		char *path;	 /* or NULL */
		uint64_t number; /* counts all paths that were told, from 1 */
	} slots[PCAPNG_CGROUP_SLOTS];
	uint64_t paths_told;
};

/* Frees the paths. Call it between files, so that each can be read without the others. */
void owner_comments_forget(struct owner_comments *comments);

/* The slow half of owner_spelling(). */
void spell_owner(struct spelled_owner *spelled, const struct ipring_owner *owner);

static inline struct spelled_owner *owner_spelling(struct owner_comments *comments,
						   const struct ipring_owner *owner)
{
	struct spelled_owner *spelled = &comments->spelled[owner->serial % SPELLED_OWNERS];

	if (unlikely(spelled->serial != owner->serial))
		spell_owner(spelled, owner);
	return spelled;
}

/* Adds to the block that lies between start and end. The packet has an owner. */
char *put_owner_comments(char *start, char *end, struct owner_comments *comments,
			 const struct ipring_packet *packet);
