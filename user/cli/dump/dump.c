// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "dump.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "print/print.h"
#include "record/recorder.h"
#include "run/messages.h"
#include "run/run.h"
#include "write/storage.h"
#include "write/writer.h"

#define RECORDER_MEMORY (256 * MIB)

/* Any number of outputs can share /dev/null. */
static bool is_standard_output(const char *path)
{
	struct stat file, out;

	if (!strcmp(path, "-"))
		return true;
	return !stat(path, &file) && !fstat(STDOUT_FILENO, &out) && is_same_file(&file, &out) &&
	       !S_ISCHR(file.st_mode);
}

static int check_lines_beside_file(const struct dump_options *options)
{
	const struct lines_options *lines = &options->lines;

	if (options->writer.print && is_standard_output(options->writer.path))
		return usage_error(
			"--print needs standard output for its lines, so -w must name another file");
	if (!options->writer.print && (lines->format_given || lines->dns || lines->names ||
				       lines->checksums || lines->payload))
		return usage_error(
			"-w writes no lines, so it takes no --format but pcap, and no --dns, --names, "
			"--checksums or --payload: add --print, or use them with 'ipring read'");
	return 0;
}

static int settle_pcap(struct dump_options *options)
{
	struct writer_options *writer = &options->writer;
	uint32_t flags = options->source.library.flags;

	if (!writer->path)
		return usage_error("--format pcap needs -w FILE, or -w - for a pipe");
	/* A file of a series is known by a comment in it. */
	if (writer->is_series || writer->before_ns)
		return usage_error("--format pcap is for one file or a pipe: -C, -G and --before "
				   "need pcapng, the default");
	if (flags & IPRING_DROPS)
		return usage_error("pcap cannot hold drop reasons: they need pcapng, the default");
	if (flags & IPRING_OWNERS)
		return usage_error("pcap cannot hold owners: --process needs pcapng, the default");
	writer->is_pcap = true;
	writer->pcap_nanoseconds = options->lines.precision == PRECISION_NANO;
	return 0;
}

/* Only the lines of "attach" are the IPv4 feed, which is the library's default. */
static void set_defaults(struct dump_options *options)
{
	struct ipring_options *source = &options->source.library;
	struct lines_options *lines = &options->lines;
	bool prints = !options->writer.path || options->writer.print;

	if (!source->families && source->flags & IPRING_ONLY_DROPS && !source->file)
		source->families = IPRING_FAMILY_IP;
	if (!source->families && (options->as_tcpdump || source->file || options->writer.path))
		source->families = IPRING_FAMILY_ALL;
	/* A file of drops has no payload either, unless -s asks for it. */
	if (source->flags & IPRING_ONLY_DROPS && !source->file && !source->snaplen &&
	    options->writer.path)
		source->snaplen = IPRING_SNAPLEN_HEADERS;
	if (options->as_tcpdump && prints && !lines->quiet && lines->format != FORMAT_NONE)
		lines->dns = true;
}

static int settle(struct dump_options *options)
{
	int err = lines_options_settle(&options->lines);
	uint64_t duration_ns;

	set_defaults(options);
	options->lines.tunnels = tunnel_flags(&options->source.library);
	if (!err)
		err = writer_options_settle(&options->writer);
	if (!err && options->lines.pcap)
		err = settle_pcap(options);
	if (err || !options->writer.path)
		return err;
	duration_ns = writer_duration_ns(&options->writer);
	if (duration_ns && !options->source.library.file)
		options->run.duration_ns = MIN(options->run.duration_ns ?: NEVER, duration_ns);
	return check_lines_beside_file(options);
}

static int settle_memory(struct dump_options *options)
{
	struct ipring_options capture = options->source.library;
	struct writer_options *writer = &options->writer;
	size_t given = options->run.memory, window = given ?: RECORDER_MEMORY;
	bool writer_can_wait = capture.file || writer->before_ns;
	struct memory_plan plan = { 0 };
	int err;

	if (options->lines.names)
		capture.flags |= IPRING_NAMES;
	if (writer->path)
		memory_need(&plan, MEMORY_WRITER, 4 * MIB,
			    writer_can_wait ? WRITE_QUEUE_MEMORY_STORED : WRITE_QUEUE_MEMORY_LIVE);
	if (!writer->before_ns)
		return budget_settle(&plan, &capture, given);
	/* A recorder's --memory is for its packets alone, as that sets how far back it reaches. */
	memory_need(&plan, MEMORY_RECORDER, MIN(window, MIB), window);
	err = budget_settle(&plan, &capture, 0);
	writer->memory_bytes = MIN(memory_share(MEMORY_RECORDER), window);
	if (writer->memory_bytes < window)
		say("the recorder holds %zu MiB, to fit the cgroup's limit",
		    (size_t)writer->memory_bytes / MIB);
	return err;
}

static int check_pipes(struct dump_options *options)
{
	struct file_names *files = &options->source.files;
	int err;

	if (!options->writer.path || options->writer.is_series || !options->source.library.file)
		return 0;
	err = inputs_check_pipes(files, options->writer.path, options->run.user);
	options->source.library.file = files->names[0];
	return err;
}

static int create_file_consumer(struct consumer *consumer, struct dump_options *options)
{
	struct ipring_options *source = &options->source.library;

	if (options->writer.before_ns)
		return recorder_create(consumer, &options->writer, source, options->run.user);
	return writer_create(consumer, &options->writer, source, options->run.user);
}

int dump_packets(struct dump_options *options, int count, char **words)
{
	struct consumers consumers = { 0 };
	int err = source_take_filter(&options->source, count, words);
	bool stopped_early;

	if (!err)
		err = settle(options);
	if (!err)
		err = settle_memory(options);
	if (!err)
		err = check_pipes(options);
	stopped_early = err == -ECANCELED;
	if (!err && options->writer.path)
		err = create_file_consumer(consumers_add(&consumers), options);
	if (!err && (!options->writer.path || options->writer.print))
		err = printer_create(consumers_add(&consumers), &options->lines);
	if (!err && options->source.library.flags & IPRING_DROPS)
		err = drop_sum_create(consumers_add(&consumers));
	if (!err)
		err = session_run(&options->source, &options->run, &consumers);
	err = consumers_close(&consumers, err);
	source_free(&options->source);
	return stopped_early ? 0 : err;
}
