/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The contents of the pcapng file that is being written: its interfaces, packets and drop counts.
 */
#include <string.h>

#include "owner_comments.h"
#include "pcapng_blocks.h"
#include "run/output.h"

/* An interface, by its slot. */
struct described {
	uint64_t serial; /* 0 until the current file describes it */
	uint64_t last_serial;
	uint64_t drops_told, drops_in_file;
	uint32_t id, instance;
	uint32_t previous; /* 1 + the slot that the file described before this one, or 0 */
};

struct section {
	struct output output;
	/* For the caller to set before the first section_begin(). */
	struct ipring *capture;
	const char *filter; /* or NULL */
	uint32_t snaplen;
	uint16_t link_type;
	/* If set, the drops so far. A thread other than the reader's may not ask the capture. */
	const uint64_t *dropped;

	char host[sizeof(PCAPNG_HOST_COMMENT) +
		  PCAPNG_HOST_DIGITS]; /* empty for a copy of a file */
	/* Without the annotations that every file repeats, which might leave no room for packets.
	 */
	uint64_t file_bytes;
	const struct ipring_annotation *last_annotation; /* of those in this file, or NULL */
	struct described *slots;
	uint32_t slot_count, interfaces_in_file;
	uint32_t last_described; /* 1 + its slot, or 0 */
	uint64_t drops_told;
	struct owner_comments *owners; /* NULL until a packet has an owner */
};

/* name is for messages, until the output is opened. */
void section_init(struct section *section, const char *name);
void section_free(struct section *section);

/* For a live capture: has each interface tell whose it is. netns is as in the options. */
void section_name_host(struct section *section, const char *netns);

/* Begins a file. comment may be NULL. */
void section_begin(struct section *section, const char *comment);
/* Ends the file with its drop counts, which it asks of at most interfaces_max interfaces. */
void section_end(struct section *section, uint32_t interfaces_max);

/* Adds the secrets and names that have been read, and that this file lacks. */
void section_put_annotations(struct section *section);

/* Returns false if memory is short. */
bool section_expect_owners(struct section *section);

/* The most that the comments of a packet take: its owner's, and its annotation. */
static inline uint32_t section_comments_room(struct section *section,
					     const struct ipring_packet *packet)
{
	uint32_t room = packet->annotation ? packet->annotation->len : 0;

	if (packet->owner && (likely(section->owners) || section_expect_owners(section)))
		room += owner_spelling(section->owners, packet->owner)->room;
	return room;
}

/* Call it after section_comments_room(). */
void section_put_commented_packet(struct section *section, const struct ipring_packet *packet);

/* The slow half of section_entry(). */
struct described *section_describe(struct section *section, const struct ipring_interface *iface);

/* Describes the interface, unless the file has done so. NULL if memory is short. */
static inline struct described *section_entry(struct section *section,
					      const struct ipring_interface *iface)
{
	if (likely(iface->slot < section->slot_count && section->slots &&
		   section->slots[iface->slot].serial == iface->serial))
		return &section->slots[iface->slot];
	return section_describe(section, iface);
}

static inline void section_commit(struct section *section, char *end)
{
	section->file_bytes += end - section->output.cursor;
	output_commit(&section->output, end);
}

/* For a packet without an owner or an annotation. */
static inline void section_put_packet(struct section *section, const struct ipring_packet *packet)
{
	const struct described *entry = section_entry(section, packet->iface);

	if (likely(entry))
		section_commit(section, put_packet_block(section->output.cursor, entry->id,
							 section->link_type, packet));
	else
		section->output.lost++;
}
