// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "writer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "destination.h"
#include "pcapng.h"
#include "run/budget.h"
#include "run/messages.h"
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
	/* The destination belongs to its thread. NULL for a pipe or a device without --before. */
	struct spool *spool;
	int err; /* of beginning the first file */
	bool begun, file_has_packets, past_last_period;
	uint64_t bytes_max;
	uint64_t period_start_ns, period_end_ns, periods;
};

static int use_file(void *ctx, const struct spool_step *step, struct disk *disk, char *blocks)
{
	const struct destination *destination = &((struct writer *)ctx)->destination;
	struct stat status;

	(void)step;
	if (fstat(destination->fd, &status))
		return -errno;
	if (destination->mark)
		set_section_comment(blocks, destination->mark);
	disk_begin_file(disk, destination->fd,
			destination->kind == TO_STANDARD_OUTPUT || !S_ISREG(status.st_mode));
	return 0;
}

static int create_first_file(void *ctx, const struct spool_step *step, struct disk *disk,
			     char *blocks)
{
	struct writer *writer = ctx;

	writer->err = destination_begin(&writer->destination, step->values[0]);
	return writer->err ?: use_file(writer, step, disk, blocks);
}

/* Where there is no series, the next section follows in the same file. */
static int create_next_file(void *ctx, const struct spool_step *step, struct disk *disk,
			    char *blocks)
{
	struct writer *writer = ctx;

	if (writer->destination.kind != TO_SERIES)
		return 0;
	return destination_rotate(&writer->destination, step->values[0]) ?:
		       use_file(writer, step, disk, blocks);
}

static void make_room(void *ctx, uint64_t file_size)
{
	destination_make_room(&((struct writer *)ctx)->destination, file_size);
}

/* The spool's thread runs open, which also fills in the mark of a series. */
static void begin_file(struct writer *writer, spool_step_fn *open)
{
	if (writer->spool)
		spool_begin_file(writer->spool,
				 &(struct spool_step){ open, { writer->period_start_ns } });
	writer->begun = true;
	writer->file_has_packets = false;
	section_begin(&writer->section, writer->destination.kind == TO_SERIES ? "" : NULL);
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

static uint64_t latency_ns(const struct ipring_options *source)
{
	if (source->flags & IPRING_IMMEDIATE)
		return 0;
	return (source->latency_ms ?: IPRING_LATENCY_DEFAULT) * NS_PER_MS;
}

static int open_spool(struct writer *writer)
{
	bool can_wait = writer->source->file || writer->options->before_ns;
	const struct spool_options options = {
		.memory = MIN(memory_share(MEMORY_WRITER),
			      can_wait ? SPOOL_MEMORY_STORED : SPOOL_MEMORY_LIVE),
		.latency_ns = latency_ns(writer->source),
		.capture = writer->section.capture,
		.before_write = make_room,
		.ctx = writer,
	};

	return spool_open(&writer->spool, &writer->section.output, &options);
}

static int open_output(struct writer *writer)
{
	struct destination *destination = &writer->destination;
	struct output *output = &writer->section.output;
	struct stat status;
	int err;

	output->name = destination->path;
	if (!fstat(destination->fd, &status) && S_ISREG(status.st_mode))
		return open_spool(writer);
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
	choose_format(writer);
	begin_file(writer, use_file);
	/* Without its mark, the file of a killed run would never be removed. */
	if (writer->destination.kind == TO_SERIES)
		output_flush(&writer->section.output);
	return true;
}

static void rotate(struct writer *writer)
{
	if (writer->destination.kind != TO_SERIES || writer->section.output.error)
		return;
	section_end(&writer->section, writer->source->file ? INTERFACES_ASKED_MAX : UINT32_MAX);
	begin_file(writer, create_next_file);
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
				uint32_t block_len)
{
	if (unlikely(!writer->begun) && !begin_first_file(writer, packet->time_ns)) {
		writer->section.output.lost++;
		return false;
	}
	if (unlikely(packet->time_ns >= writer->period_end_ns) &&
	    !enter_period(writer, packet->time_ns))
		return false;
	if (unlikely(writer->section.file_bytes + block_len > writer->bytes_max) &&
	    writer->file_has_packets)
		rotate(writer);
	writer->file_has_packets = true;
	return true;
}

static __attribute__((noinline)) void write_commented(struct writer *writer,
						      const struct ipring_packet *packet)
{
	uint32_t room = section_comments_room(&writer->section, packet);

	if (admit(writer, packet, packet->frame_captured + PACKET_BLOCK_OVERHEAD + room))
		section_put_commented_packet(&writer->section, packet);
}

static void write_packet(void *ctx, const struct ipring_packet *packet)
{
	struct writer *writer = ctx;

	if (unlikely(packet->owner || packet->annotation))
		write_commented(writer, packet);
	else if (likely(admit(writer, packet, packet->frame_captured + PACKET_BLOCK_OVERHEAD)))
		section_put_packet(&writer->section, packet);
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

/* The step's values are the incident's number and its count of packets. */
static int close_incident(void *ctx, const struct spool_step *step, struct disk *disk, char *blocks)
{
	struct destination *destination = &((struct writer *)ctx)->destination;
	int err = destination->kind == TO_SERIES ? destination_end_file(destination) : 0;

	(void)disk;
	(void)blocks;
	if (!err)
		say("incident %" PRIu64 " has %" PRIu64 " packets, and ends in %s", step->values[0],
		    step->values[1], destination->path);
	return err;
}

uint16_t writer_link_type(struct writer *writer)
{
	if (!writer->section.snaplen)
		choose_format(writer);
	return writer->section.link_type;
}

int writer_prepare_incidents(struct writer *writer, const uint64_t *dropped, struct spool **spool)
{
	int err = open_spool(writer);

	writer->section.dropped = dropped;
	*spool = writer->spool;
	return err;
}

void writer_begin_incident(struct writer *writer, uint64_t time_ns)
{
	writer_link_type(writer);
	begin_period(writer, time_ns);
	begin_file(writer, writer->begun ? create_next_file : create_first_file);
}

void writer_put_block(struct writer *writer, const struct ipring_packet *packet, const char *block,
		      uint32_t len)
{
	struct section *section = &writer->section;
	const struct described *entry;
	char *start, *end;

	if (!admit(writer, packet, len + section_comments_room(section, packet)))
		return;
	entry = section_entry(section, packet->iface);
	if (!entry || (packet->owner && !section->owners)) {
		section->output.lost++;
		return;
	}
	/* Wireshark decrypts only the packets that follow their secrets. */
	if (writer->source->file)
		section_put_annotations(section);
	start = section->output.cursor;
	end = mempcpy(start, block, len);
	/* The id follows the block's type and length. */
	memcpy(start + 2 * sizeof(uint32_t), &entry->id, sizeof(entry->id));
	if (packet->owner)
		end = put_owner_comments(start, end, section->owners, packet);
	section_commit(section, end);
}

void writer_end_incident(struct writer *writer, uint64_t number, uint64_t packets)
{
	section_end(&writer->section, UINT32_MAX);
	spool_end_file(writer->spool, &(struct spool_step){ close_incident, { number, packets } });
}

static int settle(struct writer *writer)
{
	if (writer->destination.kind != TO_SERIES)
		return 0;
	return series_settle(&writer->destination.series);
}

int writer_finish_incidents(struct writer *writer)
{
	int err;

	flush_and_wait(writer);
	if (writer->err)
		return writer->err;
	err = settle(writer);
	writer->section.output.name = writer->destination.path;
	return output_check(&writer->section.output) ?: err;
}

static int end_writer(void *ctx, bool capture_failed)
{
	struct writer *writer = ctx;
	int err = 0;

	if (!writer->begun && capture_failed)
		return 0;
	if (!writer->begun && !begin_first_file(writer, wall_clock_ns()))
		return writer->err;
	section_end(&writer->section, UINT32_MAX);
	flush_and_wait(writer);
	if (writer->destination.kind == TO_SERIES)
		err = destination_end_file(&writer->destination);
	if (!writer->section.output.error)
		writer->section.output.error = err;
	return settle(writer);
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
	err = destination_close(&writer->destination, failed);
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
	if (!source->file)
		section_name_host(&writer->section, source->netns);
	/* Half a filter would claim that other packets were selected. */
	if (source->filter && strlen(source->filter) <= STORED_FILTER_MAX)
		writer->section.filter = source->filter;
	*consumer = (struct consumer){ .on_packet = write_packet,
				       .ctx = writer,
				       .output = &writer->section.output,
				       .flags = IPRING_LINK_HEADER | IPRING_ANNOTATIONS,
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
