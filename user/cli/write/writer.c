// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "writer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "destination.h"
#include "pcapng.h"
#include "pcapng_blocks.h"
#include "run/signals.h"

/* A longer filter is stored with the first interface only. */
#define REPEATED_FILTER_MAX 1024
/* How many of an input file's interfaces each rotation asks for their drops. */
#define INTERFACES_ASKED_MAX 1024

/* An interface, by its slot. */
struct described {
	uint64_t serial; /* 0 until the current file describes it */
	uint64_t last_serial;
	uint64_t drops_told, drops_in_file;
	uint32_t id, index;
	uint32_t previous; /* 1 + the slot that the file described before this one, or 0 */
};

struct writer {
	struct output output;
	const struct writer_options *options;
	const struct ipring_options *source;
	struct ipring *capture;
	struct files files;
	int err; /* of beginning the first file */
	bool begun, file_has_packets, past_last_period;
	uint16_t link_type;
	uint64_t file_bytes, bytes_max;
	uint64_t bytes_allowed; /* before the file must end, or an old one must go */
	uint64_t period_start_ns, period_end_ns, periods;
	struct described *slots;
	uint32_t slot_count, interfaces_in_file;
	uint32_t last_described; /* 1 + its slot, or 0 */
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

/* Returns the interface's id in this file. */
static uint32_t put_interface(struct writer *writer, const char *name)
{
	const struct writer_options *options = writer->options;
	const char *filter = writer->source->filter;
	struct interface_block block = { .name = name, .link_type = writer->link_type };

	/* libpcap wants one link type and snap length a file, and no packet longer than that. */
	block.snaplen = MIN(writer->source->snaplen ?: IPRING_SNAPLEN_MAX, IPRING_SNAPLEN_MAX);
	if (options->link_type || writer->source->file || block.link_type != LINKTYPE_ETHERNET)
		block.snaplen = MIN(block.snaplen + link_header_growth(block.link_type),
				    IPRING_SNAPLEN_MAX);
	if (filter && (!writer->interfaces_in_file || strlen(filter) <= REPEATED_FILTER_MAX))
		block.filter = filter;
	commit(writer, put_interface_block(writer->output.cursor, &block));
	return writer->interfaces_in_file++;
}

static void describe(struct writer *writer, const struct ipring_interface *iface,
		     struct described *entry)
{
	bool renamed = iface->index && iface->index == entry->index;

	if (!entry->serial) {
		entry->previous = writer->last_described;
		writer->last_described = iface->slot + 1;
	}
	if (entry->last_serial != iface->serial && !renamed)
		entry->drops_told = 0;
	entry->serial = entry->last_serial = iface->serial;
	entry->index = iface->index;
	entry->id = put_interface(writer, iface->name);
}

static bool add_slots(struct writer *writer, uint32_t count)
{
	struct described *slots = reallocarray(writer->slots, count, sizeof(*slots));

	if (!slots) {
		writer->output.error = -ENOMEM;
		return false;
	}
	memset(slots + writer->slot_count, 0, (count - writer->slot_count) * sizeof(*slots));
	writer->slots = slots;
	writer->slot_count = count;
	return true;
}

/* Describes the interface, unless the file has done so. NULL if memory is short. */
static inline struct described *entry_of(struct writer *writer,
					 const struct ipring_interface *iface)
{
	struct described *entry;

	if (unlikely(iface->slot >= writer->slot_count || !writer->slots) &&
	    !add_slots(writer, 2 * iface->slot + 1))
		return NULL;
	entry = &writer->slots[iface->slot];
	if (unlikely(entry->serial != iface->serial))
		describe(writer, iface, entry);
	return entry;
}

/* Finds the interfaces that the drops since the last file belong to, and returns the remainder. */
static uint64_t share_out_drops(struct writer *writer, uint32_t interfaces_max)
{
	uint64_t untold = stats_of(writer->capture).dropped - writer->drops_told;
	const struct ipring_interface *iface = NULL;

	writer->drops_told += untold;
	while (untold && interfaces_max-- &&
	       (iface = ipring_next_interface(writer->capture, iface))) {
		struct described *entry;
		uint64_t dropped = 0;

		ipring_interface_dropped(writer->capture, iface, &dropped);
		entry = dropped ? entry_of(writer, iface) : NULL;
		if (!entry || dropped <= entry->drops_told)
			continue;
		entry->drops_in_file = MIN(dropped - entry->drops_told, untold);
		entry->drops_told += entry->drops_in_file;
		untold -= entry->drops_in_file;
	}
	return untold;
}

static void put_drops(struct writer *writer, uint32_t id, uint64_t drops)
{
	commit(writer, put_statistics_block(writer->output.cursor, id, wall_clock_ns(), drops));
}

/* With one block of statistics for each interface: Wireshark shows no drops if there are more. */
static void end_file(struct writer *writer, uint32_t interfaces_max)
{
	uint64_t remainder = share_out_drops(writer, interfaces_max);

	while (writer->last_described) {
		struct described *entry = &writer->slots[writer->last_described - 1];

		put_drops(writer, entry->id, entry->drops_in_file);
		entry->serial = entry->drops_in_file = 0;
		writer->last_described = entry->previous;
	}
	/* For the drops of interfaces that are gone, and since libpcap opens no file without one.
	 */
	if (remainder || !writer->interfaces_in_file)
		put_drops(writer, put_interface(writer, ""), remainder);
	output_flush(&writer->output);
}

static void begin_file(struct writer *writer)
{
	writer->output.fd = writer->files.fd;
	writer->file_bytes = writer->interfaces_in_file = 0;
	writer->file_has_packets = false;
	commit(writer, put_section_block(writer->output.cursor, writer->files.mark));
	if (writer->files.kind != TO_SERIES)
		return;
	/* Without its mark, the file of a killed run would never be removed. */
	output_flush(&writer->output);
	writer->bytes_allowed = 0;
}

static void begin_period(struct writer *writer, uint64_t start_ns)
{
	uint64_t period_ns = writer->options->rotate_seconds * NS_PER_SEC;

	writer->period_start_ns = start_ns;
	if (!period_ns || __builtin_add_overflow(start_ns, period_ns, &writer->period_end_ns))
		writer->period_end_ns = UINT64_MAX;
}

static uint16_t choose_link_type(const struct writer *writer)
{
	const struct writer_options *options = writer->options;
	bool ethernet = strcmp(writer->source->interfaces ?: "", "any") != 0;

	for (const struct ipring_interface *iface = NULL;
	     (iface = ipring_next_interface(writer->capture, iface));)
		ethernet &= iface->ethernet;
	if (options->link_type)
		ethernet = options->link_type == LINK_TYPE_EN10MB;
	return ethernet ? LINKTYPE_ETHERNET : LINKTYPE_LINUX_SLL2;
}

/* A file that is read tells its link types and its time only with its first packet. */
static bool begin_first_file(struct writer *writer, uint64_t time_ns)
{
	if (!writer->err)
		writer->err = files_begin(&writer->files, time_ns);
	if (!writer->err)
		writer->err = output_open(&writer->output, writer->files.fd, writer->files.path);
	if (writer->err) {
		ipring_stop(writer->capture);
		return false;
	}
	begin_period(writer, time_ns);
	writer->periods = 1;
	writer->link_type = choose_link_type(writer);
	writer->begun = true;
	output_expect_bulk(&writer->output);
	begin_file(writer);
	return true;
}

static void rotate(struct writer *writer)
{
	if (writer->files.kind != TO_SERIES || writer->output.error)
		return;
	end_file(writer, writer->source->file ? INTERFACES_ASKED_MAX : UINT32_MAX);
	if (!writer->output.error)
		writer->output.error = files_rotate(&writer->files, writer->period_start_ns);
	if (!writer->output.error)
		begin_file(writer);
}

/* Returns false for a packet that lies beyond the last file that -W allows. */
static bool enter_period(struct writer *writer, uint64_t time_ns)
{
	const struct writer_options *options = writer->options;
	uint64_t period_ns = options->rotate_seconds * NS_PER_SEC;

	if (!period_ns)
		return true;
	if (writer->periods != options->rotate_files) {
		begin_period(writer, time_ns - (time_ns - writer->period_start_ns) % period_ns);
		writer->periods++;
		rotate(writer);
		return true;
	}
	/* A timer is about to end a live capture, and what it took until then is kept. */
	if (!writer->source->file)
		return true;
	if (!writer->past_last_period)
		say("stopped at the first packet beyond the last file of -W, which is left out");
	writer->past_last_period = true;
	ipring_stop(writer->capture);
	return false;
}

static void make_room(struct writer *writer, uint64_t block_len)
{
	uint64_t room;

	if (writer->file_bytes + block_len > writer->bytes_max && writer->file_has_packets)
		rotate(writer);
	if (writer->output.error)
		return;
	room = members_make_room(&writer->files.series.members, writer->file_bytes + block_len);
	writer->bytes_allowed = MIN(room, writer->bytes_max);
}

static void write_packet(void *ctx, const struct ipring_packet *packet)
{
	struct writer *writer = ctx;
	const struct described *entry;
	uint32_t block_len;

	if (unlikely(!writer->begun) && !begin_first_file(writer, packet->time_ns)) {
		writer->output.lost++;
		return;
	}
	if (unlikely(packet->time_ns >= writer->period_end_ns) &&
	    !enter_period(writer, packet->time_ns))
		return;
	block_len = packet->frame_captured + PACKET_BLOCK_OVERHEAD;
	if (unlikely(writer->file_bytes + block_len > writer->bytes_allowed))
		make_room(writer, block_len);
	entry = entry_of(writer, packet->iface);
	writer->file_has_packets = true;
	if (likely(entry))
		commit(writer, put_packet_block(writer->output.cursor, entry->id, writer->link_type,
						packet));
	else
		writer->output.lost++;
}

static int open_writer(void *ctx, struct ipring *capture, const struct user *user)
{
	struct writer *writer = ctx;

	writer->capture = capture;
	return files_open(&writer->files, user);
}

/* If the clock has been set back, the period would otherwise last until it has caught up. */
static int follow_clock(void *ctx)
{
	struct writer *writer = ctx;
	uint64_t now = wall_clock_ns();

	if (now < writer->period_start_ns)
		begin_period(writer, now);
	return 0;
}

/* A reader at the end of a pipe waits for the first interface before it shows anything. */
static int begin_writer(void *ctx)
{
	struct writer *writer = ctx;
	const struct ipring_interface *iface = NULL;

	if (writer->source->file)
		return 0;
	if (!begin_first_file(writer, wall_clock_ns()))
		return writer->err;
	while ((iface = ipring_next_interface(writer->capture, iface)))
		entry_of(writer, iface);
	output_flush(&writer->output);
	return 0;
}

static int end_writer(void *ctx, bool capture_failed)
{
	struct writer *writer = ctx;
	struct ipring_info info = { .size = sizeof(info) };

	ipring_info(writer->capture, &info);
	writer->files.input_bytes = info.file_offset;
	writer->files.reached_count = writer->source->count &&
				      stats_of(writer->capture).captured == writer->source->count;
	if (!writer->begun && capture_failed)
		return 0;
	if (!writer->begun && !begin_first_file(writer, wall_clock_ns()))
		return writer->err;
	end_file(writer, UINT32_MAX);
	if (writer->torn_bytes && !writer->output.may_block &&
	    ftruncate(writer->files.fd,
		      lseek(writer->files.fd, 0, SEEK_CUR) - (off_t)writer->torn_bytes))
		say("%s ends in the middle of a packet", writer->files.path);
	return 0;
}

/* Without -C, one busy period must neither pass --keep SIZE nor push out all that came before. */
static uint64_t largest_file(const struct writer_options *options)
{
	if (options->rotate_bytes)
		return options->rotate_bytes;
	return options->keep_bytes ? options->keep_bytes / 2 : UINT64_MAX;
}

static int close_writer(void *ctx, bool failed)
{
	struct writer *writer = ctx;
	int err = files_close(&writer->files, !failed && !signals_stop_asked());

	output_close(&writer->output);
	free(writer->slots);
	free(writer);
	return err;
}

int writer_create(struct consumer *consumer, const struct writer_options *options,
		  const struct ipring_options *source, const char *user_name)
{
	struct writer *writer = malloc(sizeof(*writer));
	int err;

	if (!writer)
		return out_of_memory();
	*writer = (struct writer){ .output.count_lost = count_unwritten,
				   .output.name = options->path,
				   .options = options,
				   .source = source,
				   .bytes_max = largest_file(options),
				   .bytes_allowed = UINT64_MAX };
	*consumer = (struct consumer){ .on_packet = write_packet,
				       .ctx = writer,
				       .output = &writer->output,
				       .flags = IPRING_LINK_HEADER,
				       .snaplen = IPRING_SNAPLEN_MAX,
				       .open = open_writer,
				       .begin = begin_writer,
				       .end = end_writer,
				       .close = close_writer };
	if (options->rotate_seconds && !source->file)
		consumer->drained = follow_clock;
	err = files_prepare(&writer->files, options, source->file, user_name);
	consumer->capabilities = writer->files.capabilities;
	return err;
}
