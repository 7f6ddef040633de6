// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "writer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "blocks.h"
#include "files.h"
#include "pcapng.h"
#include "session.h"

/* A longer filter is stored with the first interface only. */
#define REPEATED_FILTER_MAX 1024

/* An interface, by its slot. */
struct described {
	uint64_t serial; /* 0 until the current file describes it */
	uint64_t drops_told;
	uint32_t id, index;
};

struct writer {
	struct output output;
	const struct options *options;
	struct ipring *ring;
	struct files files;
	int status; /* of opening the first file late */
	bool begun, file_has_packets;
	uint16_t link_type;
	uint64_t file_bytes, bytes_max, period_start_ns, period_end_ns;
	struct described *slots;
	uint32_t slot_count, interfaces_in_file;
	uint64_t drops_told;
	size_t torn_bytes; /* of a block that was written in part */
};

static void commit(struct writer *writer, char *end)
{
	writer->file_bytes += end - writer->output.cursor;
	output_commit(&writer->output, end);
}

static uint64_t count_unwritten(struct output *output, size_t written, size_t len)
{
	size_t whole_len;
	uint64_t count = count_packets_after(output->buffer, len, written, &whole_len);

	((struct writer *)output)->torn_bytes += written - whole_len;
	return count;
}

static void describe(struct writer *writer, const struct ipring_interface *iface,
		     struct described *entry)
{
	const struct options *options = writer->options;
	const char *filter = options->capture.filter;
	struct interface_block block = { .name = iface->name, .link_type = writer->link_type };

	/* libpcap wants one link type and snap length a file, and no packet longer than that. */
	block.snaplen = MIN(options->capture.snaplen, IPRING_SNAPLEN_MAX);
	if (options->link_type || options->capture.file || block.link_type != LINKTYPE_ETHERNET)
		block.snaplen = MIN(block.snaplen + link_header_growth(block.link_type),
				    IPRING_SNAPLEN_MAX);
	if (filter && (!writer->interfaces_in_file || strlen(filter) <= REPEATED_FILTER_MAX))
		block.filter = filter;
	commit(writer, put_interface_block(writer->output.cursor, &block));
	*entry = (struct described){ .serial = iface->serial,
				     .drops_told =
					     entry->index == iface->index ? entry->drops_told : 0,
				     .id = writer->interfaces_in_file++,
				     .index = iface->index };
}

/* Describes the interface, unless the file has done so. NULL if memory is short. */
static struct described *entry_of(struct writer *writer, const struct ipring_interface *iface)
{
	struct described *entry;

	if (unlikely(iface->slot >= writer->slot_count || !writer->slots)) {
		uint32_t count = 2 * iface->slot + 1;
		struct described *slots = reallocarray(writer->slots, count, sizeof(*slots));

		if (!slots) {
			writer->output.error = ENOMEM;
			return NULL;
		}
		memset(slots + writer->slot_count, 0,
		       (count - writer->slot_count) * sizeof(*slots));
		writer->slots = slots;
		writer->slot_count = count;
	}
	entry = &writer->slots[iface->slot];
	if (unlikely(entry->serial != iface->serial))
		describe(writer, iface, entry);
	return entry;
}

static bool is_described(const struct writer *writer, const struct ipring_interface *iface)
{
	return writer->slots && iface->slot < writer->slot_count &&
	       writer->slots[iface->slot].serial == iface->serial;
}

static void tell_drops(struct writer *writer, struct described *entry, uint64_t drops)
{
	entry->drops_told += drops;
	writer->drops_told += drops;
	commit(writer,
	       put_statistics_block(writer->output.cursor, entry->id, wall_clock_ns(), drops));
}

/* With one block of statistics for each interface: Wireshark shows no drops if there are more. */
static void end_file(struct writer *writer)
{
	const struct ipring_interface nameless = { .name = "" };
	uint64_t all_drops = stats_of(writer->ring).dropped;
	struct described *entry, unknown = { 0 };

	for (const struct ipring_interface *iface = NULL;
	     (iface = ipring_next_interface(writer->ring, iface));) {
		uint64_t dropped = 0;

		ipring_interface_dropped(writer->ring, iface, &dropped);
		entry = dropped || is_described(writer, iface) ? entry_of(writer, iface) : NULL;
		if (entry)
			tell_drops(writer, entry,
				   MIN(dropped - MIN(dropped, entry->drops_told),
				       all_drops - writer->drops_told));
	}
	/* For the drops of interfaces that are gone, and since libpcap opens no file without one.
	 */
	if (all_drops > writer->drops_told || !writer->interfaces_in_file) {
		describe(writer, &nameless, &unknown);
		tell_drops(writer, &unknown, all_drops - writer->drops_told);
	}
	output_flush(&writer->output);
}

static void begin_file(struct writer *writer, int cause)
{
	writer->output.fd = writer->files.fd;
	writer->output.error = writer->output.error ?: cause;
	writer->file_bytes = writer->interfaces_in_file = 0;
	writer->file_has_packets = false;
	for (uint32_t slot = 0; slot < writer->slot_count; slot++)
		writer->slots[slot].serial = 0;
	commit(writer, put_section_block(writer->output.cursor));
}

static void begin_period(struct writer *writer, uint64_t start_ns)
{
	uint64_t period_ns = writer->options->rotate_seconds * NS_PER_SEC;

	writer->period_start_ns = start_ns;
	writer->period_end_ns = period_ns ? start_ns + period_ns : UINT64_MAX;
}

static uint16_t choose_link_type(const struct writer *writer)
{
	const struct options *options = writer->options;
	bool ethernet = strcmp(options->capture.interfaces ?: "", "any") != 0;

	for (const struct ipring_interface *iface = NULL;
	     (iface = ipring_next_interface(writer->ring, iface));)
		ethernet &= iface->ethernet;
	if (options->link_type)
		ethernet = options->link_type == LINK_TYPE_EN10MB;
	return ethernet ? LINKTYPE_ETHERNET : LINKTYPE_LINUX_SLL2;
}

static int open_first_file(struct writer *writer, const struct user *user, uint64_t time_ns)
{
	begin_period(writer, time_ns);
	return files_open_first(&writer->files, user, time_ns) ?:
		       output_open(&writer->output, writer->files.fd, writer->files.path);
}

/* A file that is read tells its link types and its time only with its first packet. */
static bool begin_first_file(struct writer *writer, uint64_t time_ns)
{
	if (writer->files.fd < 0 && !writer->status)
		writer->status = open_first_file(writer, &(struct user){ 0 }, time_ns);
	if (writer->status) {
		ipring_stop(writer->ring);
		return false;
	}
	writer->link_type = choose_link_type(writer);
	writer->begun = true;
	output_expect_bulk(&writer->output);
	begin_file(writer, files_begin(&writer->files));
	return true;
}

static void rotate(struct writer *writer, uint64_t time_ns)
{
	uint64_t period_ns = writer->options->rotate_seconds * NS_PER_SEC;

	if (time_ns >= writer->period_end_ns && period_ns)
		begin_period(writer, time_ns - (time_ns - writer->period_start_ns) % period_ns);
	end_file(writer);
	if (!writer->output.error)
		begin_file(writer, files_rotate(&writer->files, writer->period_start_ns));
}

static void write_packet(void *ctx, const struct ipring_packet *packet)
{
	struct writer *writer = ctx;
	const struct described *entry;

	if (unlikely(!writer->begun) && !begin_first_file(writer, packet->time_ns)) {
		writer->output.lost++;
		return;
	}
	if (unlikely(packet->time_ns >= writer->period_end_ns ||
		     (writer->file_bytes + packet->frame_captured + PACKET_BLOCK_OVERHEAD >
			      writer->bytes_max &&
		      writer->file_has_packets)) &&
	    !writer->output.error)
		rotate(writer, packet->time_ns);
	entry = entry_of(writer, packet->iface);
	writer->file_has_packets = true;
	if (likely(entry))
		commit(writer, put_packet_block(writer->output.cursor, entry->id, writer->link_type,
						packet));
	else
		writer->output.lost++;
}

static int open_writer(void *ctx, struct ipring *ring, const struct user *user)
{
	struct writer *writer = ctx;

	writer->ring = ring;
	if (writer->options->capture.file && writer->options->rotate_seconds)
		return STATUS_OK;
	return open_first_file(writer, user, wall_clock_ns());
}

/* A reader at the end of a pipe waits for the first interface before it shows anything. */
static int begin_writer(void *ctx)
{
	struct writer *writer = ctx;
	const struct ipring_interface *iface = NULL;

	if (writer->options->capture.file)
		return STATUS_OK;
	begin_first_file(writer, writer->period_start_ns);
	while ((iface = ipring_next_interface(writer->ring, iface)))
		entry_of(writer, iface);
	output_flush(&writer->output);
	return STATUS_OK;
}

static int end_writer(void *ctx)
{
	struct writer *writer = ctx;

	if (!writer->begun && *ipring_last_error(writer->ring))
		return STATUS_OK;
	if (!writer->begun && !begin_first_file(writer, wall_clock_ns()))
		return writer->status;
	end_file(writer);
	if (writer->torn_bytes && !writer->output.may_block &&
	    ftruncate(writer->files.fd,
		      lseek(writer->files.fd, 0, SEEK_CUR) - (off_t)writer->torn_bytes))
		say("%s ends in the middle of a packet", writer->files.path);
	return STATUS_OK;
}

int write_capture(const struct options *options)
{
	struct writer writer = { .output.count_lost = count_unwritten,
				 .options = options,
				 .files = { .options = options, .fd = -1 },
				 .bytes_max = options->rotate_bytes ?: UINT64_MAX };
	const struct consumer consumer = { .on_packet = write_packet,
					   .ctx = &writer,
					   .output = &writer.output,
					   .open = open_writer,
					   .begin = begin_writer,
					   .end = end_writer };
	int status, cause;

	if (!strcmp(options->write, "-") && isatty(STDOUT_FILENO))
		return usage_error("-w -: standard output is a terminal, and a capture is binary");
	status = session_run(options, &consumer);
	cause = files_close(&writer.files);
	output_close(&writer.output);
	free(writer.slots);
	return cause ? failure("cannot write to %s: %s", writer.files.path, strerror(cause)) :
		       status;
}
