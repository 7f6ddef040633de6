// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "file.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

#include "pcapng.h"

#define KEPT_BYTES_MAX (256 << 20)
/* A block of secrets begins with their format and their length. */
#define SECRETS_HEADER_LEN 8

struct kept_annotation {
	struct ipring_annotation shown;
	struct kept_annotation *_Atomic next;
	uint8_t bytes[];
};

/* The options that stay true of a copy. Each may have numbers of one width, from an offset on. */
static const struct copied_option {
	uint32_t type; /* of the block, or 0 for any */
	uint16_t first_code, last_code;
	uint8_t numbers_at, number_width, number_count;
} copied_options[] = {
	{ 0, PCAPNG_COMMENT, PCAPNG_COMMENT, 0, 0, 0 },
	{ 0, PCAPNG_CUSTOM_TEXT, PCAPNG_CUSTOM_BYTES, 0, 4, 1 },
	{ PCAPNG_SECTION, PCAPNG_SHB_HARDWARE, PCAPNG_SHB_OS, 0, 0, 0 },
	{ PCAPNG_INTERFACE, PCAPNG_IF_DESCRIPTION, PCAPNG_IF_EUIADDR, 0, 0, 0 },
	{ PCAPNG_INTERFACE, PCAPNG_IF_SPEED, PCAPNG_IF_SPEED, 0, 8, 1 },
	{ PCAPNG_INTERFACE, PCAPNG_IF_FILTER, PCAPNG_IF_FCSLEN, 0, 0, 0 },
	{ PCAPNG_INTERFACE, PCAPNG_IF_HARDWARE, PCAPNG_IF_HARDWARE, 0, 0, 0 },
	{ PCAPNG_INTERFACE, PCAPNG_IF_TXSPEED, PCAPNG_IF_RXSPEED, 0, 8, 1 },
	{ PCAPNG_INTERFACE, PCAPNG_IF_TZNAME, PCAPNG_IF_TZNAME, 0, 0, 0 },
	{ PCAPNG_PACKET, PCAPNG_EPB_FLAGS, PCAPNG_EPB_FLAGS, 0, 4, 1 },
	{ PCAPNG_PACKET, PCAPNG_EPB_PACKETID, PCAPNG_EPB_PACKETID, 0, 8, 1 },
	{ PCAPNG_PACKET, PCAPNG_EPB_QUEUE, PCAPNG_EPB_QUEUE, 0, 4, 1 },
	{ PCAPNG_PACKET, PCAPNG_EPB_VERDICT, PCAPNG_EPB_VERDICT, 1, 8, 1 },
	{ PCAPNG_PACKET, PCAPNG_EPB_PROCESS, PCAPNG_EPB_PROCESS, 0, 4, 2 },
};

static const struct copied_option *find_copied(uint32_t type, uint16_t code)
{
	for (size_t i = 0; i < ARRAY_SIZE(copied_options); i++) {
		const struct copied_option *option = &copied_options[i];

		if ((!option->type || option->type == type) && code >= option->first_code &&
		    code <= option->last_code)
			return option;
	}
	return NULL;
}

/* A file is read a second time after the peek at its start, and is counted then. */
int annotations_leave_out(struct reader *reader)
{
	reader->annotations->left_out += !reader->input.peeking;
	return 0;
}

static int compare(const void *first, const void *second)
{
	const struct ipring_annotation *a = first, *b = second;

	if (a->block_type != b->block_type)
		return a->block_type < b->block_type ? -1 : 1;
	if (a->len != b->len)
		return a->len < b->len ? -1 : 1;
	return memcmp(a->bytes, b->bytes, a->len);
}

/* Keeps a copy of what is gathered, unless there is one. A new one needs room. */
static int keep(struct reader *reader, uint32_t type, size_t room,
		const struct ipring_annotation **result)
{
	const struct ipring_annotation key = { reader->gathered.bytes, reader->gathered.len, type };
	struct annotations *all = reader->annotations;
	struct kept_annotation **found = tfind(&key, &all->tree, compare), *kept;

	reader->gathered.len = 0;
	*result = found ? &(*found)->shown : NULL;
	if (found || !key.len)
		return 0;
	if (key.len > room || all->bytes + key.len > KEPT_BYTES_MAX)
		return annotations_leave_out(reader);
	kept = malloc(sizeof(*kept) + key.len);
	if (!kept)
		return -ENOMEM;
	*kept = (struct kept_annotation){ .shown = { kept->bytes, key.len, type } };
	memcpy(kept->bytes, key.bytes, key.len);
	if (!tsearch(kept, &all->tree, compare)) {
		free(kept);
		return -ENOMEM;
	}
	all->bytes += sizeof(*kept) + key.len;
	*result = &kept->shown;
	if (type == PCAPNG_INTERFACE)
		return 0;
	if (type == PCAPNG_SECTION)
		all->section_bytes += key.len;
	else
		all->has_blocks = true;
	/* Another thread may be walking the list, so it gets only what is finished. */
	*(all->last ? &all->last->next : &all->first) = kept;
	all->last = kept;
	return 0;
}

/* Appends, with padding, to what is gathered. The caller has seen that it fits. */
static int gather(struct reader *reader, const void *bytes, uint32_t len)
{
	struct ipring_annotation *gathered = &reader->gathered;
	uint8_t *to;

	if (!gathered->bytes)
		gathered->bytes = malloc(IPRING_ANNOTATION_MAX);
	if (!gathered->bytes)
		return -ENOMEM;
	to = (uint8_t *)gathered->bytes + gathered->len;
	memset(mempcpy(to, bytes, len), 0, PCAPNG_PADDED(len) - len);
	gathered->len += PCAPNG_PADDED(len);
	return 0;
}

static int gather_option(struct reader *reader, uint16_t code, struct body value)
{
	const uint16_t head[] = { code, value.len };

	return gather(reader, head, sizeof(head)) ?: gather(reader, value.bytes, value.len);
}

static void reverse(uint8_t *bytes, size_t len)
{
	for (uint8_t *last = bytes + len - 1; bytes < last; bytes++, last--) {
		uint8_t first = *bytes;

		*bytes = *last;
		*last = first;
	}
}

int annotations_add_option(struct reader *reader, uint32_t type, uint16_t code, struct body value)
{
	const struct copied_option *option = find_copied(type, code);
	uint32_t at = reader->gathered.len + PCAPNG_OPTION_ROOM(0);
	size_t numbers_end;
	int err;

	if (!option || reader->gathered.len + PCAPNG_OPTION_ROOM(value.len) > IPRING_ANNOTATION_MAX)
		return annotations_leave_out(reader);
	numbers_end = option->numbers_at + (size_t)option->number_width * option->number_count;
	/* A verdict of type 0 is the hardware's, and is bytes of any length. */
	if (type == PCAPNG_PACKET && code == PCAPNG_EPB_VERDICT && value.len && !*value.bytes)
		numbers_end = 0;
	if (value.len < numbers_end)
		return annotations_leave_out(reader);
	err = gather_option(reader, code, value);
	for (size_t i = option->numbers_at; !err && reader->swapped && i < numbers_end;
	     i += option->number_width)
		reverse((uint8_t *)reader->gathered.bytes + at + i, option->number_width);
	return err;
}

int annotations_keep_interface(struct reader *reader, const struct ipring_annotation **kept)
{
	return keep(reader, PCAPNG_INTERFACE, IPRING_ANNOTATION_MAX, kept);
}

int annotations_add_section_option(struct reader *reader, uint16_t code, struct body value)
{
	/* By a file's second section, the copy's header has been written. */
	size_t room = reader->record_offset ?
			      0 :
			      IPRING_ANNOTATION_MAX - reader->annotations->section_bytes;
	const struct ipring_annotation *kept;

	return annotations_add_option(reader, PCAPNG_SECTION, code, value) ?:
		       keep(reader, PCAPNG_SECTION, room, &kept);
}

static int keep_block(struct reader *reader, uint32_t type)
{
	const struct ipring_annotation *kept;

	return keep(reader, type, IPRING_ANNOTATION_MAX, &kept);
}

/* The secrets that can be long are logs with a key on each line, so they divide between lines. */
static int add_secrets(struct reader *reader, struct body body)
{
	const uint32_t piece_max = IPRING_ANNOTATION_MAX - SECRETS_HEADER_LEN;
	const uint8_t *at = body.bytes + SECRETS_HEADER_LEN, *end;
	int err = 0;

	if (body.len < SECRETS_HEADER_LEN ||
	    reader_u32(reader, body.bytes + 4) > body.len - SECRETS_HEADER_LEN)
		return annotations_leave_out(reader);
	for (end = at + reader_u32(reader, body.bytes + 4); at < end && !err;) {
		const uint8_t *last = end - at > piece_max ? memrchr(at, '\n', piece_max) : end - 1;
		uint32_t head[] = { reader_u32(reader, body.bytes), 0 };

		if (!last)
			return annotations_leave_out(reader);
		head[1] = last + 1 - at;
		err = gather(reader, head, sizeof(head)) ?: gather(reader, at, head[1]);
		err = err ?: keep_block(reader, PCAPNG_SECRETS);
		at = last + 1;
	}
	return err;
}

static int end_names(struct reader *reader)
{
	if (!reader->gathered.len)
		return 0;
	return gather(reader, &(uint32_t){ PCAPNG_END }, 4) ?: keep_block(reader, PCAPNG_NAMES);
}

/* Each record has an address and its names, and is laid out as an option is. */
static int add_names(struct reader *reader, struct body body)
{
	struct body value;
	int err = 0;

	for (uint16_t code; !err && (code = take_option(reader, &body, &value));) {
		if (reader->gathered.len + PCAPNG_OPTION_ROOM(value.len) + 4 >
		    IPRING_ANNOTATION_MAX)
			err = end_names(reader);
		err = err ?: gather_option(reader, code, value);
	}
	if (take_option(reader, &body, &value))
		annotations_leave_out(reader);
	return err ?: end_names(reader);
}

int annotations_add_block(struct reader *reader, uint32_t type, struct body body)
{
	if (type != PCAPNG_SECRETS && type != PCAPNG_NAMES)
		return annotations_leave_out(reader);
	if (reader->annotations->headers_only)
		return 0;
	reader->has_extras = true;
	/* The reader passes over a block that is too long for it, and gives no body. */
	if (!body.len)
		return annotations_leave_out(reader);
	return type == PCAPNG_SECRETS ? add_secrets(reader, body) : add_names(reader, body);
}

const struct ipring_annotation *annotations_next(const struct annotations *annotations,
						 const struct ipring_annotation *previous)
{
	const struct kept_annotation *next =
		previous ? ((const struct kept_annotation *)previous)->next : annotations->first;

	return next ? &next->shown : NULL;
}

void annotations_free(struct annotations *annotations)
{
	tdestroy(annotations->tree, free);
}
