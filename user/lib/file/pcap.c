// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Reads classic pcap (pcap-savefile(5)). libpcap would wait on a pipe, and cut each packet to the
 * header's snap length, which some writers understate.
 */
#include <errno.h>

#include "file.h"
#include "links/convert.h"
#include "protocols.h"

#define FILE_HEADER_LEN 24
#define VERSION_AT	4
#define LINK_TYPE_AT	20
/* The bits above tell of a frame check sequence, which is padding to IP. */
#define LINK_TYPE_MASK 0x03ffffff
#define DGUX_VERSION   543

static const struct classic_format {
	uint32_t magic;
	uint32_t tick_ns;
	uint32_t record_header_len;
} formats[] = {
	{ 0xa1b2c3d4, 1000, 16 },
	{ 0xa1b23c4d, 1, 16 },
	{ 0xa1b2cd34, 1000, 24 }, /* of some old Linux tcpdumps */
};

bool classic_recognize(struct reader *reader, const uint8_t *magic)
{
	uint32_t value;

	memcpy(&value, magic, sizeof(value));
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (value != formats[i].magic && __builtin_bswap32(value) != formats[i].magic)
			continue;
		reader->swapped = value != formats[i].magic;
		reader->classic_format = &formats[i];
		return true;
	}
	return false;
}

static int read_file_header(struct reader *reader)
{
	int err = input_need(&reader->input, FILE_HEADER_LEN);
	const uint8_t *header = reader->input.next;
	uint32_t link_type;
	uint16_t major, minor;

	if (err)
		return err;
	major = reader_u16(reader, header + VERSION_AT);
	minor = reader_u16(reader, header + VERSION_AT + 2);
	if (!(major == 2 && minor <= 4) && !(major == DGUX_VERSION && !minor))
		return damaged(reader, "a header of unknown version %u.%u", major, minor);
	reader->classic_minor_version = minor;
	link_type = reader_u32(reader, header + LINK_TYPE_AT) & LINK_TYPE_MASK;
	if (!reader_add_interface(reader, link_type, "", 0, reader->host))
		return -ENOMEM;
	reader->input.next += FILE_HEADER_LEN;
	return conversion_prepare(reader);
}

static void read_record_header(const struct reader *reader, const uint8_t *header,
			       struct stored_frame *frame)
{
	uint64_t seconds = reader_u32(reader, header), ticks = reader_u32(reader, header + 4);
	uint32_t first = reader_u32(reader, header + 8), second = reader_u32(reader, header + 12);
	uint16_t version = reader->classic_minor_version;
	/* Version 2.3 put the captured length first, but some of its writers kept the old order. */
	bool old_order = unlikely(version <= 3) && (version < 3 || first > second);

	*frame = (struct stored_frame){
		.interface = reader->interfaces,
		.time_ns = seconds * NS_PER_SEC + ticks * reader->classic_format->tick_ns,
		.captured = old_order ? second : first,
		.len = old_order ? first : second,
		.segments = 1,
	};
}

int classic_read(struct reader *reader, struct stored_frame *frame)
{
	uint32_t header_len = reader->classic_format->record_header_len;
	struct input *input = &reader->input;
	int err = reader->interface_count ? 0 : read_file_header(reader);

	if (err)
		return err == READ_CHANGED ? reader->read(reader, frame) : err;
	reader->record_offset = input_offset(input);
	err = input_need(input, header_len);
	if (err)
		return err;
	read_record_header(reader, input->next, frame);
	if (frame->captured > FRAME_MAX)
		return damaged(reader, "a packet of %u bytes, above the limit of %u",
			       frame->captured, FRAME_MAX);
	/*
	 * Zeros are what a crash leaves at the end of a file. Two tests would become one wide load
	 * of the fields just stored, which waits until the previous packet's copy has reached
	 * memory.
	 */
	if ((uint64_t)frame->captured + frame->len == 0)
		return damaged(reader, "a packet of no length");
	err = input_need(input, header_len + frame->captured);
	if (err)
		return err;
	frame->bytes = input->next + header_len;
	input->next += header_len + frame->captured;
	return 0;
}
