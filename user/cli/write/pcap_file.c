// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "output_files.h"

#include <errno.h>
#include <pcap/pcap.h>
#include <stdlib.h>
#include <string.h>

#include "pcapng.h"

#define MAGIC_MICROSECONDS 0xa1b2c3d4
#define MAGIC_NANOSECONDS  0xa1b23c4d

/* The fixed fields of the two pcapng blocks that pcap has a place for. */
struct block {
	uint32_t type, len;
	union {
		struct {
			uint16_t link_type, reserved;
			uint32_t snaplen;
		} interface;
		struct {
			uint32_t interface_id, time[2], captured, len;
		} packet;
	};
};

struct record_header {
	uint32_t seconds, fraction, captured, len;
};

static void put_file_header(struct pcap_file *file, const struct block *block)
{
	const struct pcap_file_header header = {
		.magic = file->nanoseconds ? MAGIC_NANOSECONDS : MAGIC_MICROSECONDS,
		.version_major = PCAP_VERSION_MAJOR,
		.version_minor = PCAP_VERSION_MINOR,
		.snaplen = block->interface.snaplen,
		.linktype = block->interface.link_type,
	};

	file->output->cursor = mempcpy(file->output->cursor, &header, sizeof(header));
	file->has_header = true;
}

static void put_record(struct pcap_file *file, const struct block *block)
{
	uint64_t time_ns = packet_block_time_ns(file->block), fraction_ns = time_ns % NS_PER_SEC;
	const struct record_header header = { time_ns / NS_PER_SEC,
					      file->nanoseconds ? fraction_ns : fraction_ns / 1000,
					      block->packet.captured, block->packet.len };
	struct output *output = file->output;

	output->cursor = mempcpy(mempcpy(output->cursor, &header, sizeof(header)), block + 1,
				 header.captured);
	if (output->cursor >= output->flush_at)
		output_flush(output);
}

void pcap_file_take_block(void *ctx)
{
	struct pcap_file *file = ctx;
	const struct block *block = file->block;

	if (file->buffer.cursor == file->block)
		return;
	file->buffer.cursor = file->block;
	/* The library gives all interfaces of a file the same link type and snap length. */
	if (block->type == PCAPNG_INTERFACE && !file->has_header)
		put_file_header(file, block);
	else if (block->type == PCAPNG_PACKET)
		put_record(file, block);
}

int pcap_file_open(struct pcap_file *file, struct output *output, bool nanoseconds)
{
	char *block = malloc(IPRING_BLOCK_MAX);

	/* A buffer that is always full is flushed after each block. */
	*file = (struct pcap_file){ .buffer = { .cursor = block, .flush_at = block },
				    .block = block,
				    .output = output,
				    .nanoseconds = nanoseconds };
	return block ? 0 : -ENOMEM;
}

void pcap_file_close(struct pcap_file *file)
{
	free(file->block);
}

uint64_t count_records_after(const char *records, size_t len, size_t cut, size_t *whole_len)
{
	uint64_t count = 0;

	*whole_len = 0;
	for (size_t at = 0; at < len;) {
		struct record_header header;
		bool is_packet;

		memcpy(&header, records + at, sizeof(header));
		/* The file's header has 0 there, while a packet has at least a link header. */
		is_packet = header.len || (header.seconds != MAGIC_MICROSECONDS &&
					   header.seconds != MAGIC_NANOSECONDS);
		at += is_packet ? sizeof(header) + header.captured :
				  sizeof(struct pcap_file_header);
		if (at <= cut)
			*whole_len = at;
		else
			count += is_packet;
	}
	return count;
}
