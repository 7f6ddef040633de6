/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Makes the blocks of a pcapng file. */
#include "ipring.h"
#include "macros.h"
#include "pcapng.h"

/* owner_comments.c: the comments that store a packet's owner. pcapng.h tells their form. */

#define OWNER_TEXTS 4096

/* An owner's comment up to its connection, which is made once and copied for each packet. */
struct owner_text {
	uint64_t serial;
	uint64_t path_number; /* of the last slot that was found to hold its cgroup */
	uint32_t tag;
	uint16_t room; /* the most that put_owner_comments() adds to a block */
	uint8_t len;
	bool has_cgroup;
	char text[232]; /* 183 at most; the rest rounds the entry up to a power of two */
};

/* Begins zeroed. Only the part that is used takes memory. */
struct owner_comments {
	struct owner_text texts[OWNER_TEXTS]; /* by serial */
	/* What a reader of the file has in each slot by now. */
	struct cgroup_slot {
		char *path;	 /* its whole comment, or NULL */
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

/*
 * pcapng_blocks.c: appenders for the blocks of pcapng, in the host's byte order. Each returns the
 * new end.
 */

/* An option of pcapng holds 65,532 bytes with its padding, and if_filter's first is its type. */
#define STORED_FILTER_MAX 65531

struct interface_block {
	const char *name;
	const char *filter;			    /* or NULL */
	const char *comment;			    /* or NULL */
	const struct ipring_annotation *annotation; /* or NULL */
	uint32_t snaplen;
	uint16_t link_type;
};

/* comment may be NULL. */
char *put_section_block(char *to, const char *comment);
char *put_interface_block(char *to, const struct interface_block *interface);
char *put_statistics_block(char *to, uint32_t interface_id, uint64_t time_ns, uint64_t dropped);
/* For secrets and names, which are blocks of their own. */
char *put_annotation_block(char *to, const struct ipring_annotation *annotation);
/* These two add an annotation's options to the block that lies between start and end. */
char *put_block_options(char *start, char *end, const struct ipring_annotation *annotation);
char *put_packet_annotation(char *start, char *end, const struct ipring_annotation *annotation);
/* Adds a comment to the block that lies between start and end. */
char *put_block_comment(char *start, char *end, const char *comment);
/* The same for the reason and the function of a packet that the kernel dropped. */
char *put_drop_comment(char *start, char *end, const struct ipring_packet *packet);
/* The same for a text that is made in place: the first returns where it begins. */
static inline char *begin_block_comment(char *end)
{
	/* The option's head replaces the end of options, and its text the block's length. */
	return end - sizeof(uint32_t);
}
char *end_block_comment(char *start, char *text, char *text_end);

/* The two halves of put_packet_block(), apart so that neither pays for the other's registers. */
char *put_packet_as_captured(char *to, uint32_t interface_id, const struct ipring_packet *packet);
char *put_packet_with_new_header(char *to, uint32_t interface_id, uint16_t link_type,
				 const struct ipring_packet *packet);

static inline char *put_packet_block(char *to, uint32_t interface_id, uint16_t link_type,
				     const struct ipring_packet *packet)
{
	if (link_type == LINKTYPE_ETHERNET && packet->link_len)
		return put_packet_as_captured(to, interface_id, packet);
	return put_packet_with_new_header(to, interface_id, link_type, packet);
}

/* The most that a link type's header can be longer than the frame's own. */
uint32_t link_header_growth(uint16_t link_type);
