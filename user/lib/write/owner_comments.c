// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "pcapng_write.h"

#include <stdio.h>
#include <stdlib.h>

#include "escape.h"
#include "format/format.h"
#include "hex_word.h"

#define CGROUP_TEXT_SIZE                                                               \
	(sizeof(PCAPNG_CGROUP_COMMENT PCAPNG_OWNER_CONTAINER PCAPNG_CGROUP_HOSTNAME) + \
	 ESCAPED_SIZE(PCAPNG_CGROUP_MAX + CONTAINER_ID_LEN + PCAPNG_HOSTNAME_MAX))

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

static char *put_key(char *to, const char *label, const char *value, size_t max)
{
	return escape(stpcpy(to, label), value, strnlen(value, max), ESCAPE_COLUMN);
}

/* Returns its length. */
static size_t format_cgroup_text(char text[CGROUP_TEXT_SIZE], const struct ipring_owner *owner)
{
	char *to = put_key(text, PCAPNG_CGROUP_COMMENT, owner->cgroup, PCAPNG_CGROUP_MAX);

	if (owner->container && !*owner->cgroup)
		to = put_key(to, PCAPNG_OWNER_CONTAINER, owner->container, CONTAINER_ID_LEN);
	if (owner->hostname)
		to = put_key(to, PCAPNG_CGROUP_HOSTNAME, owner->hostname, PCAPNG_HOSTNAME_MAX);
	*to = '\0';
	return to - text;
}

void format_owner_text(struct owner_text *cached, const struct ipring_owner *owner)
{
	char cgroup[CGROUP_TEXT_SIZE];
	char *to = cached->text;

	*cached = (struct owner_text){ .serial = owner->serial };
	to += sprintf(to, PCAPNG_OWNER_COMMENT "%u", owner->pid);
	to = put_key(to, PCAPNG_OWNER_COMM, owner->comm, PCAPNG_COMM_MAX);
	if (owner->uid != IPRING_NO_UID)
		to += sprintf(to, PCAPNG_OWNER_UID "%u", owner->uid);
	if (owner->container)
		to = put_short_container(PUT(to, PCAPNG_OWNER_CONTAINER), owner->container);
	if (*owner->cgroup || owner->container || owner->hostname) {
		const size_t len = format_cgroup_text(cgroup, owner);

		cached->tag = tag_of(cgroup + strlen(PCAPNG_CGROUP_COMMENT));
		cached->has_cgroup = true;
		cached->room = PCAPNG_OPTION_ROOM(len);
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
							  const struct ipring_owner *owner)
{
	struct cgroup_slot *slot = &comments->slots[cached->tag % PCAPNG_CGROUP_SLOTS];
	char cgroup[CGROUP_TEXT_SIZE];
	const size_t len = format_cgroup_text(cgroup, owner);

	if (!slot->path || strcmp(slot->path, cgroup) != 0) {
		char *text = begin_block_comment(end);

		free(slot->path);
		*slot = (struct cgroup_slot){ strdup(cgroup), ++comments->paths_written };
		end = end_block_comment(start, text, mempcpy(text, cgroup, len));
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
	return put_cgroup_comment(start, end, comments, cached, packet->owner);
}
