// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "pcapng_write.h"

#include <stdio.h>
#include <stdlib.h>

#include "escape.h"
#include "format/format.h"
#include "hex_word.h"

void owner_comments_forget(struct owner_comments *comments)
{
	for (size_t i = 0; i < ARRAY_SIZE(comments->slots); i++) {
		free(comments->slots[i].path);
		comments->slots[i].path = NULL;
	}
}

/* FNV-1a. Unlike a count, it means the same in files that are merged later. */
static uint32_t tag_of(const char *path)
{
	uint32_t hash = 0x811c9dc5;

	for (; *path; path++)
		hash = (hash ^ (uint8_t)*path) * 0x1000193;
	return hash;
}

static char *put_cgroup_text(char *to, const char *cgroup)
{
	return escape(PUT(to, PCAPNG_CGROUP_COMMENT), cgroup, strnlen(cgroup, PCAPNG_CGROUP_MAX),
		      ESCAPE_COLUMN);
}

void format_owner_text(struct owner_text *cached, const struct ipring_owner *owner)
{
	char cgroup[sizeof(PCAPNG_CGROUP_COMMENT) + ESCAPED_SIZE(PCAPNG_CGROUP_MAX)];
	char *to = cached->text;

	*cached = (struct owner_text){ .serial = owner->serial };
	to += sprintf(to, PCAPNG_OWNER_COMMENT "%u" PCAPNG_OWNER_COMM, owner->pid);
	to = escape(to, owner->comm, strnlen(owner->comm, PCAPNG_COMM_MAX), ESCAPE_COLUMN);
	to += sprintf(to, PCAPNG_OWNER_UID "%u", owner->uid);
	if (owner->container)
		to = put_short_container(PUT(to, PCAPNG_OWNER_CONTAINER), owner->container);
	if (*owner->cgroup) {
		cached->tag = tag_of(owner->cgroup);
		cached->has_cgroup = true;
		cached->room = PCAPNG_OPTION_ROOM(put_cgroup_text(cgroup, owner->cgroup) - cgroup);
		to = put_hex_word(PUT(to, PCAPNG_OWNER_TAG), cached->tag);
	}
	cached->len = to - cached->text;
	cached->room += PCAPNG_OPTION_ROOM(cached->len + strlen(PCAPNG_OWNER_FROM) +
					   PCAPNG_CONNECTION_DIGITS);
}

/* Adds the path to the block, unless its slot has it. Without memory, it is written every time. */
static __attribute__((noinline)) char *put_cgroup_comment(char *start, char *end,
							  struct owner_comments *comments,
							  struct owner_text *cached,
							  const char *cgroup)
{
	struct cgroup_slot *slot = &comments->slots[cached->tag % PCAPNG_CGROUP_SLOTS];
	char *text = begin_block_comment(end);

	if (!slot->path || strcmp(slot->path, cgroup) != 0) {
		free(slot->path);
		*slot = (struct cgroup_slot){ strdup(cgroup), ++comments->paths_written };
		end = end_block_comment(start, text, put_cgroup_text(text, cgroup));
	}
	cached->path_number = slot->number;
	return end;
}

char *put_owner_comments(char *start, char *end, struct owner_comments *comments,
			 const struct ipring_packet *packet)
{
	struct owner_text *cached = owner_text(comments, packet->owner);
	const struct cgroup_slot *slot = &comments->slots[cached->tag % PCAPNG_CGROUP_SLOTS];
	char *text = begin_block_comment(end);
	char *to = mempcpy(text, cached->text, cached->len);

	to = packet->from_owner ? PUT(to, PCAPNG_OWNER_FROM) : PUT(to, PCAPNG_OWNER_TO);
	to = put_hex_word(put_hex_word(to, packet->connection >> 32), packet->connection);
	end = end_block_comment(start, text, to);
	if (likely(slot->path && slot->number == cached->path_number) || !cached->has_cgroup)
		return end;
	return put_cgroup_comment(start, end, comments, cached, packet->owner->cgroup);
}
