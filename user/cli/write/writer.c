// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "writer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "output_files.h"
#include "pcapng.h"
#include "run/messages.h"
#include "run/run.h"
#include "storage.h"

struct writer {
	struct output output;
	struct ipring_writer *pcapng; /* makes its blocks in output */
	struct pcap_file pcap;	      /* or here, with --format pcap */
	struct ipring *capture;
	const struct writer_options *options;
	const struct ipring_options *source;
	struct savefile savefile;
	/* The savefile belongs to its thread. NULL for a pipe or a device without --before. */
	struct write_queue *queue;
	int err; /* of beginning the first file */
	bool begun, past_last_period, told_of_omission;
	const uint64_t *dropped; /* the recorder's count, or NULL for the capture's */
	uint64_t period_start_ns, period_end_ns, periods;
};

static int use_file(void *ctx, const struct write_queue_step *step, struct disk *disk, char *blocks)
{
	const struct savefile *savefile = &((struct writer *)ctx)->savefile;
	struct stat status;

	(void)step;
	if (fstat(savefile->fd, &status))
		return -errno;
	if (savefile->label)
		label_store(blocks, savefile->label);
	disk_begin_file(disk, savefile->fd,
			savefile->kind == TO_STANDARD_OUTPUT || !S_ISREG(status.st_mode));
	return 0;
}

static int create_first_file(void *ctx, const struct write_queue_step *step, struct disk *disk,
			     char *blocks)
{
	struct writer *writer = ctx;

	writer->err = savefile_begin(&writer->savefile, writer->capture, step->values[0]);
	return writer->err ?: use_file(writer, step, disk, blocks);
}

/* Where there is no series, the next section follows in the same file. */
static int create_next_file(void *ctx, const struct write_queue_step *step, struct disk *disk,
			    char *blocks)
{
	struct writer *writer = ctx;

	if (writer->savefile.kind != TO_SERIES)
		return 0;
	return savefile_rotate(&writer->savefile, step->values[0]) ?:
		       use_file(writer, step, disk, blocks);
}

static void make_room(void *ctx, uint64_t file_size)
{
	retention_make_room(&((struct writer *)ctx)->savefile.series.retention, file_size);
}

/* Takes a result of the library's writer, which fails only if memory is short. */
static void check(struct writer *writer, int err)
{
	if (!writer->output.error)
		writer->output.error = err;
}

/* The write queue's thread runs open, which also fills in the label of a series. */
static void begin_file(struct writer *writer, write_queue_step_fn *open)
{
	char room_for_label[STORED_LABEL_LEN + 1] = { 0 };

	memset(room_for_label, ' ', STORED_LABEL_LEN);
	if (writer->queue)
		write_queue_begin_file(writer->queue, &(struct write_queue_step){
							      open, { writer->period_start_ns } });
	writer->begun = true;
	check(writer,
	      ipring_writer_begin_file(writer->pcapng,
				       writer->savefile.kind == TO_SERIES ? room_for_label : NULL));
}

static void begin_period(struct writer *writer, uint64_t start_ns)
{
	uint64_t period_ns = writer->options->rotate_seconds * NS_PER_SEC;

	writer->period_start_ns = start_ns;
	if (!period_ns || __builtin_add_overflow(start_ns, period_ns, &writer->period_end_ns))
		writer->period_end_ns = UINT64_MAX;
}

static uint64_t latency_ns(const struct ipring_options *source)
{
	if (source->flags & IPRING_IMMEDIATE)
		return 0;
	return (source->latency_ms ?: IPRING_LATENCY_DEFAULT) * NS_PER_MS;
}

static int open_queue(struct writer *writer)
{
	bool can_wait = writer->source->file || writer->options->before_ns;
	const struct write_queue_options options = {
		.memory = MIN(memory_share(MEMORY_WRITER),
			      can_wait ? WRITE_QUEUE_MEMORY_STORED : WRITE_QUEUE_MEMORY_LIVE),
		.latency_ns = latency_ns(writer->source),
		.gather_ns = can_wait ? 0 : latency_ns(writer->source) / 4 * 3,
		.capture = writer->capture,
		.is_pcap = writer->options->is_pcap,
		.before_write = writer->savefile.kind == TO_SERIES ? make_room : NULL,
		.ctx = writer,
	};

	return write_queue_open(&writer->queue, &writer->output, &options);
}

static int open_output(struct writer *writer)
{
	struct savefile *savefile = &writer->savefile;
	struct output *output = &writer->output;
	struct stat status;
	int err;

	output->name = savefile->path;
	if (!fstat(savefile->fd, &status) && S_ISREG(status.st_mode))
		return open_queue(writer);
	err = output_open(output, savefile->fd, savefile->path);
	if (!err)
		output_expect_bulk(output);
	return err;
}

/* A file that is read tells its link types and its time only with its first packet. */
static bool begin_first_file(struct writer *writer, uint64_t time_ns)
{
	if (!writer->err)
		writer->err = savefile_begin(&writer->savefile, writer->capture, time_ns);
	if (!writer->err)
		writer->err = open_output(writer);
	if (writer->err) {
		ipring_stop(writer->capture);
		return false;
	}
	begin_period(writer, time_ns);
	writer->periods = 1;
	begin_file(writer, use_file);
	/* Without its label, the file of a killed run would never be removed. */
	if (writer->savefile.kind == TO_SERIES)
		output_flush(&writer->output);
	return true;
}

static void rotate(struct writer *writer)
{
	if (writer->savefile.kind != TO_SERIES || writer->output.error)
		return;
	check(writer, ipring_writer_end_file(writer->pcapng, writer->dropped));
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
	ipring_stop(writer->capture);
	return false;
}

/* block is the packet's from ipring_writer_encode(), or NULL. */
static always_inline int put(struct writer *writer, const struct ipring_packet *packet,
			     const void *block)
{
	return block ? ipring_writer_write_encoded(writer->pcapng, packet, block) :
		       ipring_writer_write(writer->pcapng, packet);
}

static __attribute__((noinline)) void after_failed_put(struct writer *writer, int err,
						       const struct ipring_packet *packet,
						       const void *block)
{
	if (err == -EFBIG) {
		rotate(writer);
		err = put(writer, packet, block);
	}
	check(writer, err);
	writer->output.lost += !!err;
}

/* Sees to the file of this time. Returns false if there is none. */
static __attribute__((noinline)) bool enter_file(struct writer *writer, uint64_t time_ns)
{
	if (!writer->begun && !begin_first_file(writer, time_ns)) {
		writer->output.lost++;
		return false;
	}
	return time_ns < writer->period_end_ns || enter_period(writer, time_ns);
}

static always_inline void write_in_period(struct writer *writer, const struct ipring_packet *packet,
					  const void *block)
{
	int err;

	/* Before the first file, the period's end is 0. */
	if (unlikely(packet->time_ns >= writer->period_end_ns) &&
	    !enter_file(writer, packet->time_ns))
		return;
	err = put(writer, packet, block);
	if (unlikely(err))
		after_failed_put(writer, err, packet, block);
}

static void write_packet(void *ctx, const struct ipring_packet *packet)
{
	write_in_period(ctx, packet, NULL);
}

/* The options that pcap cannot serve are refused, but a file that is read may hold anything. */
static void write_pcap_packet(void *ctx, const struct ipring_packet *packet)
{
	struct writer *writer = ctx;

	if (unlikely(packet->time_ns / NS_PER_SEC > UINT32_MAX)) {
		if (!writer->err)
			writer->err = failure(-EOVERFLOW, "pcap cannot hold a time after 2106");
		ipring_stop(writer->capture);
		writer->output.lost++;
		return;
	}
	if (unlikely(packet->owner || packet->drop_reason || packet->annotation) &&
	    writer->source->file && !writer->told_of_omission) {
		say("pcap cannot hold the input's owners, drop reasons, comments or secrets: they "
		    "are left out");
		writer->told_of_omission = true;
	}
	write_packet(writer, packet);
}

/* Without -C, one busy period must neither pass --keep SIZE nor push out all that came before. */
static uint64_t largest_file(const struct writer *writer)
{
	if (writer->savefile.kind != TO_SERIES)
		return 0;
	return writer->options->rotate_bytes ?: (writer->options->keep_bytes + 1) / 2;
}

static void flush_output(void *output)
{
	output_flush(output);
}

static int open_writer(void *ctx, struct ipring *capture, const struct user *user)
{
	static const uint32_t link_types[] = {
		[LINK_TYPE_EN10MB] = LINKTYPE_ETHERNET, [LINK_TYPE_LINUX_SLL2] = LINKTYPE_LINUX_SLL2
	};
	struct writer *writer = ctx;
	struct ipring_writer_options options = {
		.size = sizeof(options),
		.link_type = link_types[writer->options->link_type],
		.buffer = &writer->output.blocks,
		.on_flush = flush_output,
		.ctx = &writer->output,
		.capture = capture,
		.capture_options = writer->source,
		.file_size_max = largest_file(writer),
	};
	struct ipring_error error;
	int err;

	if (writer->options->is_pcap) {
		if (pcap_file_open(&writer->pcap, &writer->output,
				   writer->options->pcap_nanoseconds))
			return out_of_memory();
		options.buffer = &writer->pcap.buffer;
		options.on_flush = pcap_file_take_block;
		options.ctx = &writer->pcap;
	}
	err = ipring_writer_open(&options, &writer->pcapng, &error);
	if (err)
		return failure(err, "%s", error.message);
	writer->capture = capture;
	return savefile_open(&writer->savefile, user);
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
	output_flush(&writer->output);
	if (writer->queue)
		write_queue_wait(writer->queue);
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
		check(writer, ipring_writer_add_interface(writer->pcapng, iface));
	flush_and_wait(writer);
	return 0;
}

/* The step's values are the incident's number and its count of packets. */
static int close_incident(void *ctx, const struct write_queue_step *step, struct disk *disk,
			  char *blocks)
{
	struct savefile *savefile = &((struct writer *)ctx)->savefile;
	int err = savefile->kind == TO_SERIES ? savefile_end_file(savefile) : 0;

	(void)disk;
	(void)blocks;
	if (!err)
		say("incident %" PRIu64 " has %" PRIu64 " packets, and ends in %s", step->values[0],
		    step->values[1], savefile->path);
	return err;
}

struct ipring_writer *writer_pcapng(const struct writer *writer)
{
	return writer->pcapng;
}

int writer_await_incidents(struct writer *writer)
{
	struct series *series = &writer->savefile.series;
	int err = 0;

	if (writer->savefile.kind == TO_SERIES && !writer->source->file)
		err = series_take_over(series, wall_clock_ns());
	return err ? cannot_resolve(series->path, &series->parent, err) : 0;
}

int writer_prepare_incidents(struct writer *writer, const uint64_t *dropped,
			     struct write_queue **queue)
{
	int err = open_queue(writer);

	writer->dropped = dropped;
	*queue = writer->queue;
	return err;
}

void writer_begin_incident(struct writer *writer, uint64_t time_ns)
{
	begin_period(writer, time_ns);
	begin_file(writer, writer->begun ? create_next_file : create_first_file);
}

void writer_put_block(struct writer *writer, const struct ipring_packet *packet, const char *block)
{
	write_in_period(writer, packet, block);
}

void writer_end_incident(struct writer *writer, uint64_t number, uint64_t packets)
{
	check(writer, ipring_writer_end_file(writer->pcapng, writer->dropped));
	write_queue_end_file(writer->queue,
			     &(struct write_queue_step){ close_incident, { number, packets } });
}

/* Without a series, the compressor is zeroed and has nothing to do. */
static int wait_for_compressor(struct writer *writer)
{
	return compressor_finish(&writer->savefile.series.retention.compressor);
}

int writer_finish_incidents(struct writer *writer)
{
	int err;

	if (!writer->queue)
		return wait_for_compressor(writer);
	flush_and_wait(writer);
	if (writer->err)
		return writer->err;
	err = wait_for_compressor(writer);
	writer->output.name = writer->savefile.path;
	return output_check(&writer->output) ?: err;
}

static int end_writer(void *ctx, bool capture_failed)
{
	struct writer *writer = ctx;
	int err = 0;

	if (!writer->begun && capture_failed)
		return 0;
	if (!writer->begun && !begin_first_file(writer, wall_clock_ns()))
		return writer->err;
	check(writer, ipring_writer_close(writer->pcapng, NULL, NULL));
	writer->pcapng = NULL;
	flush_and_wait(writer);
	if (writer->savefile.kind == TO_SERIES)
		err = savefile_end_file(&writer->savefile);
	check(writer, err);
	return wait_for_compressor(writer) ?: writer->err;
}

static uint64_t count_unwritten(struct output *output, size_t written, size_t len)
{
	size_t whole_len;

	return count_packets_after(output->buffer, len, written, &whole_len);
}

static uint64_t count_unwritten_records(struct output *output, size_t written, size_t len)
{
	size_t whole_len;

	return count_records_after(output->buffer, len, written, &whole_len);
}

static int close_writer(void *ctx, bool failed)
{
	struct writer *writer = ctx;
	int err;

	ipring_writer_close(writer->pcapng, writer->dropped, NULL);
	pcap_file_close(&writer->pcap);
	write_queue_close(writer->queue);
	err = savefile_close(&writer->savefile, failed);
	output_close(&writer->output);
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
				   .output = { .name = options->path,
					       .count_lost = count_unwritten } };
	*consumer = (struct consumer){ .on_packet = write_packet,
				       .ctx = writer,
				       .output = &writer->output,
				       .flags = IPRING_LINK_HEADER | IPRING_ANNOTATIONS,
				       .snaplen = IPRING_SNAPLEN_MAX,
				       .open = open_writer,
				       .begin = begin_writer,
				       .end = end_writer,
				       .close = close_writer };
	if (options->is_pcap) {
		consumer->on_packet = write_pcap_packet;
		writer->output.count_lost = count_unwritten_records;
	}
	if (options->rotate_seconds && !source->file)
		consumer->drained = follow_clock;
	err = savefile_prepare(&writer->savefile, options, source, user_name);
	consumer->capabilities = writer->savefile.capabilities;
	return err;
}
