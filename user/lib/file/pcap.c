// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Classic pcap, read by libpcap. It is shown one whole record at a time, so that it never waits. */
#include <errno.h>
#include <pcap/pcap.h>
#include <stdio_ext.h>
#include <sys/param.h>

#include "reader.h"
#include "record.h"

#define RECORD_HEADER_LEN 16
#define CAPTURED_AT	  8
/* Some old Linux tcpdumps wrote 8 more bytes in each record's header. */
#define PATCHED_MAGIC 0xa1b2cd34

static ssize_t feed(void *cookie, char *to, size_t len)
{
	struct reader *reader = cookie;

	len = MIN(len, reader->pcap_may_read);
	memcpy(to, reader->input.next, len);
	reader->input.next += len;
	reader->pcap_may_read -= len;
	return (ssize_t)len;
}

static int read_file_header(struct reader *reader)
{
	int err = input_need(&reader->input, sizeof(struct pcap_file_header));
	const uint8_t *magic = reader->input.next;
	char cause[PCAP_ERRBUF_SIZE];
	FILE *stream;

	if (err)
		return err;
	stream = fopencookie(reader, "r", (cookie_io_functions_t){ .read = feed });
	if (!stream)
		return -ENOMEM;
	__fsetlocking(stream, FSETLOCKING_BYCALLER);
	reader->pcap_may_read = sizeof(struct pcap_file_header);
	reader->pcap =
		pcap_fopen_offline_with_tstamp_precision(stream, PCAP_TSTAMP_PRECISION_NANO, cause);
	if (!reader->pcap) {
		fclose(stream);
		return damaged(reader, "%s", cause);
	}
	reader->swapped = pcap_is_swapped(reader->pcap);
	reader->pcap_header_len =
		RECORD_HEADER_LEN + (reader_u32(reader, magic) == PATCHED_MAGIC ? 8 : 0);
	return reader_add_interface(reader, pcap_datalink(reader->pcap), "", 0) ? 0 : -ENOMEM;
}

int classic_read(struct reader *reader, struct stored_frame *frame)
{
	struct input *input = &reader->input;
	int err = reader->pcap ? 0 : read_file_header(reader);
	struct pcap_pkthdr *header;
	uint32_t captured;

	if (err)
		return err;
	reader->record_offset = input_offset(input);
	err = input_need(input, reader->pcap_header_len);
	if (err)
		return err;
	captured = reader_u32(reader, input->next + CAPTURED_AT);
	if (captured > FRAME_MAX)
		return damaged(reader, "a packet of %u bytes, above the limit of %u", captured,
			       FRAME_MAX);
	/* Zeros are what a crash leaves at the end of a file. */
	if (!captured && !reader_u32(reader, input->next + CAPTURED_AT + 4))
		return damaged(reader, "a packet of no length");
	reader->pcap_may_read = reader->pcap_header_len + captured;
	err = input_need(input, reader->pcap_may_read);
	if (err)
		return err;
	if (pcap_next_ex(reader->pcap, &header, &frame->bytes) != 1)
		return damaged(reader, "%s", pcap_geterr(reader->pcap));
	frame->interface = reader->interfaces;
	/* The file's seconds are unsigned, whatever libpcap makes of them. */
	frame->time_ns = (uint32_t)header->ts.tv_sec * NS_PER_SEC + (uint32_t)header->ts.tv_usec;
	frame->captured = header->caplen;
	frame->len = header->len;
	frame->segments = 1;
	frame->direction = IPRING_UNDIRECTED;
	return 0;
}

void classic_close(struct reader *reader)
{
	if (reader->pcap)
		pcap_close(reader->pcap);
}
