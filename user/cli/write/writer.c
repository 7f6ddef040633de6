// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "writer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "destination.h"
#include "pcapng.h"
#include "run/messages.h"
#include "run/signals.h"
#include "section.h"
#include "spool.h"

/* An option of pcapng holds 65,532 bytes with its padding, and if_filter's first is its type. */
#define STORED_FILTER_MAX 65531
/* How many of an input file's interfaces each rotation asks for their drops. */
#define INTERFACES_ASKED_MAX 1024

struct writer {
	struct section section;
	const struct writer_options *options;
	const struct ipring_options *source;
	struct destination destination;
	struct spool *spool; /* NULL for a pipe or a device, which is written at once */
	int err;	     /* of beginning the first file */
	bool begun, file_has_packets, past_last_period;
	uint64_t bytes_max;
	uint64_t period_start_ns, period_end_ns, periods;
};

static void begin_file(struct writer *writer, const char *mark)
{
	writer->file_has_packets = false;
	section_begin(&writer->section, mark);
}

static void begin_next_file(struct writer *writer)
{
	bool is_series = writer->destination.kind == TO_SERIES;

	if (writer->section.output.error)
		return;
	if (is_series)
		spool_rotate(writer->spool, writer->period_start_ns);
	begin_file(writer, is_series ? "" : NULL);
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
	struct ipring_info info = { .size = sizeof(info) };
	bool ethernet;

	ipring_info(writer->section.capture, &info);
	ethernet = !info.follows;
	for (const struct ipring_interface *iface = NULL;
	     (iface = ipring_next_interface(writer->section.capture, iface));)
		ethernet &= iface->ethernet;
	if (options->link_type)
		ethernet = options->link_type == LINK_TYPE_EN10MB;
	return ethernet ? LINKTYPE_ETHERNET : LINKTYPE_LINUX_SLL2;
}

/* libpcap wants one link type and snap length a file, and no packet longer than that. */
static uint32_t stated_snaplen(const struct writer *writer)
{
	uint32_t snaplen = MIN(writer->source->snaplen ?: IPRING_SNAPLEN_MAX, IPRING_SNAPLEN_MAX);

	if (writer->options->link_type || writer->source->file ||
	    writer->section.link_type != LINKTYPE_ETHERNET)
		snaplen += link_header_growth(writer->section.link_type);
	return MIN(snaplen, IPRING_SNAPLEN_MAX);
}

static void choose_format(struct writer *writer)
{
	writer->section.link_type = choose_link_type(writer);
	writer->section.snaplen = stated_snaplen(writer);
}

static int open_output(struct writer *writer)
{
	struct destination *destination = &writer->destination;
	struct output *output = &writer->section.output;
	struct stat status;
	int err;

	if (!fstat(destination->fd, &status) && S_ISREG(status.st_mode))
		return spool_open(&writer->spool, output, destination, writer->section.capture,
				  writer->source);
	err = output_open(output, destination->fd, destination->path);
	if (!err)
		output_expect_bulk(output);
	return err;
}

/* A file that is read tells its link types and its time only with its first packet. */
static bool begin_first_file(struct writer *writer, uint64_t time_ns)
{
	if (!writer->err)
		writer->err = destination_begin(&writer->destination, time_ns);
	if (!writer->err)
		writer->err = open_output(writer);
	if (writer->err) {
		ipring_stop(writer->section.capture);
		return false;
	}
	begin_period(writer, time_ns);
	writer->periods = 1;
	if (!writer->options->before_ns)
		choose_format(writer);
	writer->begun = true;
	begin_file(writer, writer->destination.mark);
	/* Without its mark, the file of a killed run would never be removed. */
	if (writer->destination.mark)
		output_flush(&writer->section.output);
	return true;
}

static void rotate(struct writer *writer)
{
	if (writer->destination.kind != TO_SERIES || writer->section.output.error)
		return;
	section_end(&writer->section, writer->source->file ? INTERFACES_ASKED_MAX : UINT32_MAX);
	begin_next_file(writer);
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
	ipring_stop(writer->section.capture);
	return false;
}

/* Sees to the file that the packet goes into. Returns false if there is none. */
static always_inline bool admit(struct writer *writer, const struct ipring_packet *packet,
				uint32_t comment_len)
{
	uint32_t block_len;

	if (unlikely(!writer->begun) && !begin_first_file(writer, packet->time_ns)) {
		writer->section.output.lost++;
		return false;
	}
	if (unlikely(packet->time_ns >= writer->period_end_ns) &&
	    !enter_period(writer, packet->time_ns))
		return false;
	block_len = packet->frame_captured + PACKET_BLOCK_OVERHEAD + comment_len;
	if (unlikely(writer->section.file_bytes + block_len > writer->bytes_max) &&
	    writer->file_has_packets)
		rotate(writer);
	writer->file_has_packets = true;
	return true;
}

static void write_packet(void *ctx, const struct ipring_packet *packet)
{
	struct writer *writer = ctx;

	if (unlikely(packet->owner))
		writer_put_commented(writer, packet, NULL);
	else if (likely(admit(writer, packet, 0)))
		section_put_packet(&writer->section, packet);
}

void writer_put_commented(struct writer *writer, const struct ipring_packet *packet,
			  const char *comment)
{
	if (admit(writer, packet, section_comments_room(&writer->section, packet, comment)))
		section_put_commented_packet(&writer->section, packet, comment);
}

static int open_writer(void *ctx, struct ipring *capture, const struct user *user)
{
	struct writer *writer = ctx;

	writer->section.capture = capture;
	return destination_open(&writer->destination, user);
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

static void flush_and_wait(struct writer *writer)
{
	output_flush(&writer->section.output);
	if (writer->spool)
		spool_wait(writer->spool);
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
	while ((iface = ipring_next_interface(writer->section.capture, iface)))
		section_entry(&writer->section, iface);
	flush_and_wait(writer);
	return 0;
}

/* Ends a file that no other follows at once. */
static void end_file(struct writer *writer)
{
	int err;

	section_end(&writer->section, UINT32_MAX);
	flush_and_wait(writer);
	if (writer->destination.kind != TO_SERIES)
		return;
	err = destination_end_file(&writer->destination);
	if (!writer->section.output.error)
		writer->section.output.error = err;
}

void writer_prepare_incidents(struct writer *writer, const uint64_t *dropped)
{
	choose_format(writer);
	writer->section.dropped = dropped;
}

void writer_begin_incident(struct writer *writer, uint64_t time_ns)
{
	if (!writer->begun) {
		begin_first_file(writer, time_ns);
		return;
	}
	begin_period(writer, time_ns);
	begin_next_file(writer);
	/* So that the file has its mark, and a failure to create it is known. */
	flush_and_wait(writer);
}

const char *writer_end_incident(struct writer *writer)
{
	if (!writer->begun)
		return NULL;
	end_file(writer);
	return writer->destination.path;
}

int writer_settle(struct writer *writer)
{
	if (writer->err || writer->destination.kind != TO_SERIES)
		return writer->err;
	return series_settle(&writer->destination.series);
}

static int end_writer(void *ctx, bool capture_failed)
{
	struct writer *writer = ctx;
	struct ipring_info info = { .size = sizeof(info) };

	ipring_info(writer->section.capture, &info);
	writer->destination.input_bytes = info.file_offset;
	writer->destination.reached_count =
		writer->source->count &&
		stats_of(writer->section.capture).captured == writer->source->count;
	if (!writer->begun && capture_failed)
		return 0;
	if (!writer->begun && !begin_first_file(writer, wall_clock_ns()))
		return writer->err;
	end_file(writer);
	return writer_settle(writer);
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
	int err;

	spool_close(writer->spool);
	err = destination_close(&writer->destination, !failed && !signals_stop_asked());
	section_free(&writer->section);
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
	*writer = (struct writer){ .options = options,
				   .source = source,
				   .bytes_max = largest_file(options) };
	section_init(&writer->section, options->path);
	/* Half a filter would claim that other packets were selected. */
	if (source->filter && strlen(source->filter) <= STORED_FILTER_MAX)
		writer->section.filter = source->filter;
	*consumer = (struct consumer){ .on_packet = write_packet,
				       .ctx = writer,
				       .output = &writer->section.output,
				       .flags = IPRING_LINK_HEADER,
				       .snaplen = IPRING_SNAPLEN_MAX,
				       .open = open_writer,
				       .begin = begin_writer,
				       .end = end_writer,
				       .close = close_writer };
	if (options->rotate_seconds && !source->file)
		consumer->drained = follow_clock;
	err = destination_prepare(&writer->destination, options, source, user_name);
	consumer->capabilities = writer->destination.capabilities;
	return err;
}
