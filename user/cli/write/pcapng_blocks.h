/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Appenders for the blocks of pcapng, in the host's byte order. Each returns the new end. */
#include "cli.h"

struct interface_block {
	const char *name;
	const char *filter;			    /* or NULL */
	const char *comment;			    /* or NULL */
	const struct ipring_annotation *annotation; /* or NULL */
	uint32_t snaplen;
	uint16_t link_type;
};

#define WRAPPER_MAX 32 /* eight MPLS labels */

/* What a packet's block may need besides its captured bytes. */
#define PACKET_BLOCK_OVERHEAD 128

/* Every section's comment takes this much room, so that one can be written over another. */
#define SECTION_COMMENT_LEN 48

/* comment may be NULL. */
char *put_section_block(char *to, const char *comment);
/* Writes over the comment of a section's block that was made with one. */
void set_section_comment(char *start, const char *comment);
char *put_interface_block(char *to, const struct interface_block *interface);
char *put_packet_block(char *to, uint32_t interface_id, uint16_t link_type,
		       const struct ipring_packet *packet);
char *put_statistics_block(char *to, uint32_t interface_id, uint64_t time_ns, uint64_t dropped);
/* For secrets and names, which are blocks of their own. */
char *put_annotation_block(char *to, const struct ipring_annotation *annotation);
/* These two add an annotation's options to the block that lies between start and end. */
char *put_block_options(char *start, char *end, const struct ipring_annotation *annotation);
char *put_packet_annotation(char *start, char *end, const struct ipring_annotation *annotation);
/* Adds a comment to the block that lies between start and end. */
char *put_block_comment(char *start, char *end, const char *comment);
/* The same for a text that is made in place: the first returns where it begins. */
static inline char *begin_block_comment(char *end)
{
	/* The option's code and length replace the end of options, and the text the block's length.
	 */
	return end - sizeof(uint32_t);
}
char *end_block_comment(char *start, char *text, char *text_end);

/* Copies the comment that put_section_block() stored, if these bytes begin so and it fits. */
bool get_section_comment(const char *bytes, size_t len, char *comment, size_t size);

/* The most that a link type's header can be longer than the frame's own. */
uint32_t link_header_growth(uint16_t link_type);

/* Of len bytes of blocks: how many packets end after cut. *whole_len ends the last block before. */
uint64_t count_packets_after(const char *blocks, size_t len, size_t cut, size_t *whole_len);
