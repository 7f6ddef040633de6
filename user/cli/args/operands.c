// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "operands.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#define DURATION_MAX_SECONDS 1000000000ULL

static int read_filter_file(struct options *options)
{
	const char *path = options->filter_file;
	FILE *file = fopen(path, "re");
	size_t len = 0;
	int err;

	options->filter = file ? malloc(IPRING_FILTER_MAX + 2) : NULL;
	if (options->filter)
		len = fread(options->filter, 1, IPRING_FILTER_MAX + 1, file);
	err = !options->filter || ferror(file) ? errno : 0;
	if (file)
		fclose(file);
	if (err || !options->filter)
		return usage_error("cannot read the filter from %s: %s", path, strerror(err));
	options->filter[len] = '\0';
	if (strlen(options->filter) != len)
		return usage_error("%s holds NUL bytes, as UTF-16 does: save the filter as UTF-8",
				   path);
	return 0;
}

static int join_filter(struct options *options, int count, char **words)
{
	size_t size = 0;
	char *end;

	for (int i = 0; i < count; i++)
		size += strlen(words[i]) + 1;
	end = options->filter = malloc(size);
	if (!end)
		return out_of_memory();
	for (int i = 0; i < count; i++)
		end = stpcpy(i ? stpcpy(end, " ") : end, words[i]);
	return 0;
}

int take_operands(struct options *options, int count, char **words)
{
	bool reading = options->command == FOR_READ;
	const char **target = reading ? &options->library.file : &options->library.interfaces;
	int err = 0;

	if (!*target && count) {
		*target = *words++;
		count--;
	}
	if (!*target && reading)
		return usage_error("name a capture file, or - for standard input");
	if (!*target && options->command != FOR_BENCH)
		return usage_error("name an interface, or 'any'; 'ipring -D' lists them");
	if (count && options->command & (FOR_BENCH | FOR_DETACH))
		return usage_error("unexpected '%s'; see --help", *words);
	if (count && options->filter_file)
		return usage_error("give the filter either with -F or as words, not both");
	if (count > 0)
		err = join_filter(options, count, words);
	else if (options->filter_file)
		err = read_filter_file(options);
	options->library.filter = options->filter;
	return err;
}

static int check_writing(const struct options *options)
{
	bool rotating = options->rotate_bytes || options->rotate_seconds;
	bool keeping = options->keep_files || options->keep_bytes;

	if (!options->write && (rotating || options->rotate_files || keeping || options->link_type))
		return usage_error("-C, -G, -W, --keep and -y need -w FILE");
	if (!options->write)
		return 0;
	if (rotating && !strcmp(options->write, "-"))
		return usage_error("-C and -G need a file's name, not -w -");
	if (options->rotate_files && !rotating)
		return usage_error("-W needs -C or -G to say when a new file begins");
	if (keeping && !rotating)
		return usage_error("--keep needs -C or -G to say when a new file begins");
	if (options->keep_bytes && options->keep_bytes < options->rotate_bytes)
		return usage_error("--keep is less than the size that -C gives one file");
	if (options->format_given || options->lines.dns || options->lines.checksums ||
	    options->lines.payload)
		return usage_error(
			"-w writes no lines, so it takes no --format, --dns, --checksums "
			"or --payload: use them with 'ipring read'");
	return 0;
}

/* -W is a bound with -C. With -G alone it is an end, which must come on an idle link too. */
static void settle_rotation(struct options *options)
{
	uint64_t count = options->rotate_files;
	uint64_t seconds = MIN(count * options->rotate_seconds, DURATION_MAX_SECONDS);

	if (count && options->rotate_bytes) {
		options->keep_files = MIN(options->keep_files ?: count, count);
		options->rotate_files = 0;
	} else if (seconds && !options->library.file) {
		options->duration_ns =
			MIN(options->duration_ns ?: UINT64_MAX, seconds * NS_PER_SEC);
	}
}

int settle_options(struct options *options)
{
	struct ipring_options *library = &options->library;

	if (options->time_letters == 2 || options->time_letters == 4)
		options->lines.time_style = options->time_letters == 2 ? TIME_EPOCH : TIME_ISO;
	else if (options->time_letters)
		return usage_error("of tcpdump's time options, only -tt and -tttt are supported");

	if (!library->snaplen &&
	    (options->write || options->lines.payload || options->lines.checksums))
		library->snaplen = IPRING_SNAPLEN_MAX;
	if (options->write || options->lines.link_addresses)
		library->flags |= IPRING_LINK_HEADER;
	if (options->lines.verbose)
		library->flags |= IPRING_ICMP_QUOTES;
	if (options->lines.dns)
		library->flags |= IPRING_DNS;
	settle_rotation(options);
	return check_writing(options);
}
