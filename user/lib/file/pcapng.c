// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Reads pcapng. libpcap would hide each packet's direction and interface, and refuse mixed ones. */
#include "pcapng.h"

#include <errno.h>
#include <sys/param.h>

#include "file.h"
#include "hash.h"
#include "links/convert.h"
#include "protocols.h"

#define BLOCK_MIN_LEN  12
#define BLOCK_MAX_LEN  (16u << 20) /* as in libpcap */
#define INTERFACES_MAX (1 << 20)
#define NAME_MAX_LEN   256

static uint64_t read_u64(const struct reader *reader, const uint8_t *bytes)
{
	uint64_t value;

	memcpy(&value, bytes, sizeof(value));
	return reader->swapped ? __builtin_bswap64(value) : value;
}

static inline bool begins_with(struct body comment, const char *prefix)
{
	return comment.len >= strlen(prefix) && !memcmp(comment.bytes, prefix, strlen(prefix));
}

/* 0 if it is finer than 64 bits can count. */
static uint64_t ticks_per_second(uint8_t resolution)
{
	uint64_t base = resolution & 0x80 ? 2 : 10, ticks = 1;

	for (int i = 0; i < (resolution & 0x7f); i++)
		if (__builtin_mul_overflow(ticks, base, &ticks))
			return 0;
	return ticks;
}

/* Other programs store no name for the host, but describe it. */
static void describe_host(struct host *host, struct body description)
{
	if (!host->named)
		host->hash = hash_fnv(host->hash ?: FNV_START, description.bytes, description.len);
}

static void learn_host(struct host *host, uint16_t code, struct body value)
{
	if (code == PCAPNG_COMMENT && begins_with(value, PCAPNG_HOST_COMMENT) &&
	    value.len == strlen(PCAPNG_HOST_COMMENT) + PCAPNG_HOST_DIGITS)
		*host = (struct host){ hash_fnv(FNV_START, value.bytes, value.len), true };
	else if (code == PCAPNG_IF_DESCRIPTION || code == PCAPNG_IF_MACADDR ||
		 code == PCAPNG_IF_OS || code == PCAPNG_IF_HARDWARE)
		describe_host(host, value);
}

static int annotate_interface(struct reader *reader, uint16_t code, struct body value)
{
	/* One file's filter is not true of a merge, nor compiled code of another link type. */
	if (!reader->annotations ||
	    (code == PCAPNG_IF_FILTER && (reader->shared || !value.len || *value.bytes)))
		return 0;
	return annotations_add_option(reader, PCAPNG_INTERFACE, code, value);
}

/* An interface of several files has one annotation, which is the first that any of them has. */
static void share_annotation(struct reader *reader, struct file_interface *interface)
{
	const struct ipring_annotation *own = interface->iface.annotation;
	struct ipring_interface *shared = &interface->shared->iface;

	if (!shared->annotation)
		shared->annotation = own;
	else if (own && own != shared->annotation)
		annotations_leave_out(reader);
}

static int read_interface(struct reader *reader, struct body body)
{
	struct body options = after(body, 8), value, name = { body.bytes, 0 };
	const struct ipring_annotation *annotation = NULL;
	struct host host = reader->host;
	struct file_interface *interface;
	uint64_t ticks = 1000000, offset = 0;
	int err = 0;

	for (uint16_t code; !err && (code = take_option(reader, &options, &value));) {
		learn_host(&host, code, value);
		if (code == PCAPNG_IF_NAME)
			name = value;
		else if (code == PCAPNG_IF_TSRESOL && value.len == 1)
			ticks = ticks_per_second(*value.bytes);
		else if (code == PCAPNG_IF_TSOFFSET && value.len == 8)
			offset = read_u64(reader, value.bytes);
		else
			err = annotate_interface(reader, code, value);
	}
	if (!err && reader->annotations)
		err = annotations_keep_interface(reader, &annotation);
	if (err)
		return err;
	if (!ticks)
		return damaged(reader, "an interface with an impossible time resolution");
	reader_forget_named_interfaces(reader);
	if (reader->interface_count == INTERFACES_MAX)
		return damaged(reader, "more than %d interfaces in a section", INTERFACES_MAX);
	interface =
		reader_add_interface(reader, reader_u16(reader, body.bytes),
				     (const char *)name.bytes, MIN(name.len, NAME_MAX_LEN), host);
	if (!interface)
		return -ENOMEM;
	interface->iface.annotation = annotation;
	if (interface->shared)
		share_annotation(reader, interface);
	interface->snaplen = reader_u32(reader, body.bytes + 4);
	interface->ticks_per_second = ticks;
	interface->offset_seconds = (int64_t)offset;
	return conversion_prepare(reader);
}

static int read_section_option(struct reader *reader, uint16_t code, struct body value)
{
	static const char repeater[] = "ipring 0.1.0";

	if (code == PCAPNG_SHB_USERAPPL) {
		reader->drops_repeated =
			value.len == strlen(repeater) && begins_with(value, repeater);
		return 0;
	}
	if (code == PCAPNG_SHB_HARDWARE || code == PCAPNG_SHB_OS) {
		describe_host(&reader->host, value);
		/* A copy has one section, which can describe only one host. */
		if (reader->shared || reader->record_offset)
			return 0;
	}
	if (!reader->annotations)
		return 0;
	/* A label matters only at the start of a pipe, which has no name to tell its series. */
	if (code == PCAPNG_COMMENT && begins_with(value, PCAPNG_SERIES_COMMENT) &&
	    (!reader->input.can_wait || reader->record_offset))
		return 0;
	return annotations_add_section_option(reader, code, value);
}

static int read_section(struct reader *reader, struct body body)
{
	struct body options = after(body, 16), value;
	uint16_t version = reader_u16(reader, body.bytes + 4);
	int err = 0;

	if (version != 1)
		return damaged(reader, "a section of unknown version %u", version);
	reader_forget_interfaces(reader);
	reader->drops_repeated = false;
	reader->host = (struct host){ 0 };
	for (uint16_t code; !err && (code = take_option(reader, &options, &value));)
		err = read_section_option(reader, code, value);
	return err;
}

/* Packets and statistics tell of the same losses, and either may be absent or behind. */
static void recount_drops(struct reader *reader, struct file_interface *interface)
{
	uint64_t dropped = add_saturating(interface->device_drops, interface->system_drops);

	if (reader->drops_repeated)
		dropped = MAX(interface->device_drops, interface->system_drops);
	dropped = MAX(dropped, interface->packet_drops);
	reader->dropped = add_saturating(reader->dropped, dropped - interface->dropped);
	if (interface->shared && !reader->input.peeking)
		interface->shared->dropped =
			add_saturating(interface->shared->dropped, dropped - interface->dropped);
	interface->dropped = dropped;
}

static void add_packet_drops(struct reader *reader, struct file_interface *interface,
			     uint64_t count)
{
	interface->packet_drops = add_saturating(interface->packet_drops, count);
	recount_drops(reader, interface);
}

static void read_statistics(struct reader *reader, struct body body)
{
	struct body options = after(body, 12), value;
	uint32_t id = reader_u32(reader, body.bytes);
	struct file_interface *interface;

	if (id >= reader->interface_count)
		return;
	interface = &reader->interfaces[id];
	for (uint16_t code; (code = take_option(reader, &options, &value));) {
		uint64_t count = value.len == 8 ? read_u64(reader, value.bytes) : 0;

		/* Each block counts from the start. */
		if (code == PCAPNG_ISB_IFDROP)
			interface->device_drops = MAX(interface->device_drops, count);
		else if (code == PCAPNG_ISB_OSDROP)
			interface->system_drops = MAX(interface->system_drops, count);
	}
	recount_drops(reader, interface);
}

static uint64_t time_of(const struct file_interface *interface, uint64_t ticks)
{
	if (interface->ticks_per_second == 1000000)
		ticks *= 1000;
	else if (interface->ticks_per_second != NS_PER_SEC)
		ticks = (unsigned __int128)ticks * NS_PER_SEC / interface->ticks_per_second;
	return ticks + interface->offset_seconds * NS_PER_SEC;
}

/* Returns false if the comment is someone else's. */
static bool read_segments(struct body comment, struct stored_frame *frame)
{
	uint32_t segments = 0;

	if (!begins_with(comment, PCAPNG_SEGMENTS_COMMENT))
		return false;
	for (uint32_t at = strlen(PCAPNG_SEGMENTS_COMMENT); at < comment.len; at++) {
		segments = 10 * segments + comment.bytes[at] - '0';
		if (comment.bytes[at] < '0' || comment.bytes[at] > '9' || segments > UINT16_MAX)
			return false;
	}
	frame->segments = segments ?: 1;
	return true;
}

/* Only these bytes are taken, since the names are printed without escapes. */
static bool is_name_byte(uint8_t byte)
{
	return (byte >= 'A' && byte <= 'Z') || (byte >= 'a' && byte <= 'z') ||
	       (byte >= '0' && byte <= '9') || byte == '_' || byte == '.';
}

/* Takes the label and the name after it, or leaves the name empty. */
static void take_drop_name(struct body *rest, const char *label, char *name)
{
	uint32_t len = 0;

	if (begins_with(*rest, label)) {
		const struct body value = after(*rest, strlen(label));

		for (; len < MIN(value.len, IPRING_DROP_NAME_MAX) && is_name_byte(value.bytes[len]);
		     len++)
			name[len] = (char)value.bytes[len];
		if (len)
			*rest = after(value, len);
	}
	name[len] = '\0';
}

/* Returns false if the comment is someone else's. Of several, the first counts. */
static bool read_drop(struct reader *reader, struct body comment)
{
	struct stored_drop *drop = &reader->drop;

	if (drop->is_set)
		return false;
	take_drop_name(&comment, PCAPNG_DROP_COMMENT, drop->reason);
	take_drop_name(&comment, PCAPNG_DROP_AT, drop->at);
	drop->is_set = *drop->reason && !comment.len;
	reader->has_extras |= drop->is_set;
	return drop->is_set;
}

static int annotate_packet(struct reader *reader, uint16_t code, struct body value)
{
	if (!reader->annotations)
		return 0;
	reader->has_extras = true;
	return annotations_add_option(reader, PCAPNG_PACKET, code, value);
}

/* Comments that look like an owner's but are not are annotations like any other. */
static int read_owner(struct reader *reader, struct body owner, struct body cgroup)
{
	int err = 0;

	if (owner.bytes) {
		reader->has_extras = true;
		err = file_owners_read(
			&reader->owners, (struct comment){ (const char *)owner.bytes, owner.len },
			(struct comment){ (const char *)cgroup.bytes, cgroup.len }, &reader->owner);
		if (err || likely(reader->owner.owner))
			return err;
		err = annotate_packet(reader, PCAPNG_COMMENT, owner);
	}
	return err || !cgroup.bytes ? err : annotate_packet(reader, PCAPNG_COMMENT, cgroup);
}

/* Reads this option and those after it. Apart, since most packets have only their direction. */
static __attribute__((noinline)) int read_rare_options(struct reader *reader, uint32_t type,
						       uint16_t code, struct body value,
						       struct body options,
						       struct stored_frame *frame)
{
	struct body owner = { 0 }, cgroup = { 0 };
	int err = 0;

	for (; code && !err; code = take_option(reader, &options, &value)) {
		if (code == PCAPNG_COMMENT) {
			if (!owner.bytes && begins_with(value, PCAPNG_OWNER_COMMENT))
				owner = value;
			else if (!cgroup.bytes && begins_with(value, PCAPNG_CGROUP_COMMENT))
				cgroup = value;
			else if (!read_segments(value, frame) && !read_drop(reader, value))
				err = annotate_packet(reader, code, value);
		} else if (code == PCAPNG_EPB_FLAGS && value.len == 4) {
			frame->direction = (reader_u32(reader, value.bytes) & 3) % 3;
			/* The others tell of the link layer, and so not of one that is replaced. */
			if (reader_u32(reader, value.bytes) > 3 && !frame->interface->converter)
				err = annotate_packet(reader, code, value);
		} else if (code == PCAPNG_EPB_DROPCOUNT && value.len == 8 &&
			   type == PCAPNG_PACKET) {
			add_packet_drops(reader, frame->interface, read_u64(reader, value.bytes));
		} else {
			err = annotate_packet(reader, code, value);
		}
	}
	return err ?: read_owner(reader, owner, cgroup);
}

static int read_packet(struct reader *reader, uint32_t type, struct body body,
		       struct stored_frame *frame)
{
	bool simple = type == PCAPNG_SIMPLE_PACKET;
	struct body rest = after(body, simple ? 4 : 20), value;
	uint32_t id = 0;

	if (type == PCAPNG_PACKET)
		id = reader_u32(reader, body.bytes);
	else if (!simple)
		id = reader_u16(reader, body.bytes);
	if (id >= reader->interface_count)
		return damaged(reader, "a packet of interface %u, which was never described", id);
	frame->interface = &reader->interfaces[id];
	frame->bytes = rest.bytes;
	frame->len = reader_u32(reader, rest.bytes - 4);
	if (simple) {
		frame->captured = MIN(frame->len, frame->interface->snaplen ?: UINT32_MAX);
		frame->time_ns = 0;
	} else {
		uint64_t ticks = (uint64_t)reader_u32(reader, body.bytes + 4) << 32 |
				 reader_u32(reader, body.bytes + 8);

		frame->captured = reader_u32(reader, body.bytes + 12);
		frame->time_ns = time_of(frame->interface, ticks);
	}
	if (frame->captured > rest.len)
		return damaged(reader, "a packet longer than its block");
	if (frame->captured > FRAME_MAX)
		return damaged(reader, "a packet of %u bytes, above the limit of %u",
			       frame->captured, FRAME_MAX);
	frame->segments = 1;
	frame->direction = IPRING_UNDIRECTED;
	/* All ones mean that the count is unknown. */
	if (type == PCAPNG_OBSOLETE_PACKET && reader_u16(reader, body.bytes + 2) != UINT16_MAX)
		add_packet_drops(reader, frame->interface, reader_u16(reader, body.bytes + 2));
	rest = after(rest, PCAPNG_PADDED(frame->captured));
	for (uint16_t code; !simple && (code = take_option(reader, &rest, &value));) {
		if (unlikely(code != PCAPNG_EPB_FLAGS || value.len != 4 ||
			     reader_u32(reader, value.bytes) > IPRING_OUT))
			return read_rare_options(reader, type, code, value, rest, frame);
		frame->direction = reader_u32(reader, value.bytes);
	}
	return 0;
}

/* Of the fields before the options; 0 for a block that we pass over. */
static uint32_t fixed_len(uint32_t type)
{
	static const uint8_t lens[] = { [PCAPNG_INTERFACE] = 8,
					[PCAPNG_OBSOLETE_PACKET] = 20,
					[PCAPNG_SIMPLE_PACKET] = 4,
					[PCAPNG_STATISTICS] = 12,
					[PCAPNG_PACKET] = 20 };

	if (type == PCAPNG_SECTION)
		return 16;
	return type < ARRAY_SIZE(lens) ? lens[type] : 0;
}

static int take_block(struct reader *reader, uint32_t *type, struct body *body)
{
	struct input *input = &reader->input;
	int err = input_need(input, BLOCK_MIN_LEN);
	uint32_t len;

	if (!input->to_skip)
		reader->record_offset = input_offset(input);
	if (err)
		return err;
	*type = reader_u32(reader, input->next);
	if (*type == PCAPNG_SECTION) {
		reader->swapped ^= reader_u32(reader, input->next + 8) != PCAPNG_BYTE_ORDER;
		if (reader_u32(reader, input->next + 8) != PCAPNG_BYTE_ORDER)
			return damaged(reader, "a section without a byte order");
	}
	len = reader_u32(reader, input->next + 4);
	if (len % 4 || len < BLOCK_MIN_LEN + fixed_len(*type) ||
	    (len > BLOCK_MAX_LEN && fixed_len(*type)))
		return damaged(reader, "a block of impossible length %u", len);
	if (len > BLOCK_MAX_LEN) {
		*body = (struct body){ input->next, 0 };
		input_skip(input, len);
		return 0;
	}
	err = input_need(input, len);
	if (err)
		return err;
	if (reader_u32(reader, input->next + len - 4) != len)
		return damaged(reader, "a block whose two lengths differ");
	*body = (struct body){ input->next + 8, len - BLOCK_MIN_LEN };
	input->next += len;
	return 0;
}

int pcapng_read(struct reader *reader, struct stored_frame *frame)
{
	struct body body;
	uint32_t type;
	int err;

	while (!(err = take_block(reader, &type, &body))) {
		if (type == PCAPNG_PACKET || type == PCAPNG_SIMPLE_PACKET ||
		    type == PCAPNG_OBSOLETE_PACKET)
			return read_packet(reader, type, body, frame);
		if (type == PCAPNG_SECTION)
			err = read_section(reader, body);
		else if (type == PCAPNG_STATISTICS)
			read_statistics(reader, body);
		else if (type == PCAPNG_INTERFACE)
			err = read_interface(reader, body);
		else if (reader->annotations)
			err = annotations_add_block(reader, type, body);
		if (err)
			break;
	}
	return err == READ_CHANGED ? reader->read(reader, frame) : err;
}
