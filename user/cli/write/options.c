// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "options.h"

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

/* clang-format off */
const struct option_spec writer_group[] = {
	{ 190, "write", 'w', "FILE|-", "write pcapng instead of lines", set_string, FIELD(path), 0, 0 },
	{ 195, "print", 0, NULL, "with -w, print the lines as well", set_true, FIELD(print), 0, 0 },
	{ 200, "link-type", 'y', "auto|EN10MB|LINUX_SLL2", "the written file's link type", set_choice, FIELD(link_type), 0, 0 },
	{ 210, "rotate-size", 'C', "SIZE", "begin a new file at this size; a bare number is MB", set_file_size, 0, 0, 0 },
	{ 220, "rotate-seconds", 'G', "SECONDS", "begin a new file at this interval", set_count, FIELD(rotate_seconds), 1, INT32_MAX },
	{ 230, "rotate-count", 'W', "N", "with -C, keep the newest N files; with -G alone, end after N", set_count, FIELD(rotate_files), 1, FILES_MAX },
	{ 240, "keep", 0, "N|SIZE", "keep the newest N files, or 20G of them, across runs", set_keep, 0, 0, 0 },
	{ 440, "packet-buffered", 'U', NULL, "no effect, likewise", set_nothing, 0, 0, 0 },
	{ 0 }
};
/* clang-format on */

static int check(const struct writer_options *options)
{
	bool rotating = options->rotate_bytes || options->rotate_seconds;
	bool keeping = options->keep_files || options->keep_bytes;

	if (!options->path && (rotating || options->rotate_files || keeping || options->link_type))
		return usage_error("-C, -G, -W, --keep and -y need -w FILE");
	if (!options->path)
		return 0;
	if (rotating && !strcmp(options->path, "-"))
		return usage_error("-C and -G need a file's name, not -w -");
	if (options->rotate_files && !rotating)
		return usage_error("-W needs -C or -G to say when a new file begins");
	if (keeping && !rotating)
		return usage_error("--keep needs -C or -G to say when a new file begins");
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
	return check(options);
}

uint64_t writer_duration_ns(const struct writer_options *options)
{
	return MIN(options->rotate_files * options->rotate_seconds, DURATION_MAX_SECONDS) *
	       NS_PER_SEC;
}
