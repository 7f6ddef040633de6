// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "output_files.h"

#include <string.h>
#include <sys/param.h>

#include "cli.h"
#include "run/messages.h"

#define FILE_SIZE_MAX	     (1ULL << 50)
#define FILES_MAX	     1000000
#define DURATION_MAX_SECONDS 1000000000ULL

#define FIELD(name) offsetof(struct writer_options, name)

static SETTER(set_file_size)
{
	struct writer_options *options = values;

	return parse_size(argument, 1000000, FILE_SIZE_MAX, &options->rotate_bytes);
}

/* A bare number counts files. */
static SETTER(set_keep)
{
	struct writer_options *options = values;

	if (argument.value[strspn(argument.value, "0123456789.")])
		return parse_size(argument, 1, FILE_SIZE_MAX, &options->keep_bytes);
	return parse_count(argument, 1, FILES_MAX, &options->keep_files);
}

static SETTER(set_compression)
{
	struct writer_options *options = values;
	unsigned int index = 0;
	int err = parse_choice(argument, spec->value, &index);

	options->compression = COMPRESS_GZIP + index;
	return err;
}

static bool is_zero(const char *text)
{
	return strchr(text, '0') && !text[strspn(text, "0.")] &&
	       strchr(text, '.') == strrchr(text, '.');
}

/* Unlike other times, this one may be 0. */
static SETTER(set_after)
{
	struct writer_options *options = values;

	options->after_given = true;
	options->after_ns = 0;
	if (is_zero(argument.value))
		return 0;
	return parse_seconds(argument, &options->after_ns);
}

/* clang-format off */
const struct option_spec writer_group[] = {
	{ 190, "write", 'w', "FILE|-", "write pcapng, or --format pcap, instead of lines", set_string, FIELD(path), 0, 0 },
	{ 195, "print", 0, NULL, "with -w, print the lines as well", set_true, FIELD(print), 0, 0 },
	{ 200, "link-type", 'y', "auto|EN10MB|LINUX_SLL2", "the written file's link type", set_choice, FIELD(link_type), 0, 0 },
	{ 210, "rotate-size", 'C', "SIZE", "begin a new file at this size; a bare number is MB", set_file_size, 0, 0, 0 },
	{ 220, "rotate-seconds", 'G', "SECONDS", "begin a new file at this interval", set_count, FIELD(rotate_seconds), 1, INT32_MAX },
	{ 230, "rotate-count", 'W', "N", "with -C, keep the newest N files; with -G alone, end after N", set_count, FIELD(rotate_files), 1, FILES_MAX },
	{ 240, "keep", 0, "N|SIZE", "keep the newest N files, or 20G of them, across runs", set_keep, 0, 0, 0 },
	{ 241, "compress", 'z', "gzip|zstd", "compress each finished file of a series", set_compression, 0, 0, 0 },
	{ 242, "before", 0, "SECONDS", "hold this much in memory; write it on a trigger or SIGUSR2", set_seconds, FIELD(before_ns), 0, 0 },
	{ 243, "trigger", 0, "FILTER", "with --before, the packet that starts a dump", set_string, FIELD(trigger), 0, 0 },
	{ 244, "after", 0, "SECONDS", "with --before, how long a dump goes on (0)", set_after, 0, 0, 0 },
	{ 440, "packet-buffered", 'U', NULL, "no effect, likewise", set_nothing, 0, 0, 0 },
	{ 0 }
};
/* clang-format on */

/* A filter of blanks and comments would make every packet a trigger. */
static bool has_words(const char *filter)
{
	for (;;) {
		filter += strspn(filter, " \t\r\n");
		if (*filter != '#')
			return *filter;
		filter += strcspn(filter, "\n");
	}
}

static int check_recorder(const struct writer_options *options)
{
	if (!options->before_ns) {
		if (options->trigger || options->after_given)
			return usage_error("--trigger and --after need --before SECONDS");
		return 0;
	}
	if (!options->path)
		return usage_error("--before needs -w FILE");
	if (options->rotate_seconds)
		return usage_error("--before begins a file for each incident, so it takes no -G");
	if (options->rotate_files)
		return usage_error("-W needs -C; to bound the incidents of --before, use --keep");
	if (options->trigger && !has_words(options->trigger))
		return usage_error("--trigger: the filter is empty");
	return 0;
}

static int check(const struct writer_options *options)
{
	bool rotating = options->rotate_bytes || options->rotate_seconds;
	bool keeping = options->keep_files || options->keep_bytes;

	if (!options->path && (rotating || options->rotate_files || keeping || options->link_type))
		return usage_error("-C, -G, -W, --keep and -y need -w FILE");
	if (options->compression && !(options->path && options->is_series))
		return usage_error("-z compresses the files of -C, -G or --before; for a single "
				   "file, pipe -w - into gzip or zstd");
	if (!options->path)
		return 0;
	if (rotating && !strcmp(options->path, "-"))
		return usage_error("-C and -G need a file's name, not -w -");
	if (options->rotate_files && !rotating)
		return usage_error("-W needs -C or -G to say when a new file begins");
	if (keeping && !options->is_series)
		return usage_error("--keep needs -C or -G to say when a new file begins, or "
				   "--before with a file's name");
	if (options->keep_bytes && options->keep_bytes < options->rotate_bytes)
		return usage_error("--keep is less than the size that -C gives one file");
	return 0;
}

int writer_options_settle(struct writer_options *options)
{
	uint64_t count = options->rotate_files;

	/* With -C, -W is a bound like --keep. With -G alone, it is an end. */
	if (count && options->rotate_bytes) {
		options->keep_files = MIN(options->keep_files ?: count, count);
		options->rotate_files = 0;
	}
	options->is_dated = options->rotate_seconds;
	options->is_series = options->rotate_bytes || options->rotate_seconds;
	if (options->before_ns && options->path) {
		options->is_dated = strchr(options->path, '%');
		options->is_series = strcmp(options->path, "-") != 0;
	}
	return check_recorder(options) ?: check(options);
}

uint64_t writer_duration_ns(const struct writer_options *options)
{
	return MIN(options->rotate_files * options->rotate_seconds, DURATION_MAX_SECONDS) *
	       NS_PER_SEC;
}
