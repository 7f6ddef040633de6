// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "run.h"

#include <stdio.h>
#include <string.h>
#include <time.h>

#include "format/timestamp.h"
#include "macros.h"
#include "messages.h"

static void note_time(void *time_ns, const struct ipring_packet *packet)
{
	*(uint64_t *)time_ns = packet->time_ns;
}

/* A fault of the files is left for the real reading to tell. */
static uint64_t first_packet_ns(const struct ipring_options *source)
{
	uint64_t time_ns = 0;
	const struct ipring_options options = { .size = sizeof(options),
						.file = source->file,
						.more_files = source->more_files,
						.families = IPRING_FAMILY_ALL,
						.on_packet = note_time,
						.ctx = &time_ns,
						.count = 1 };
	struct ipring *capture;

	if (!ipring_open(&options, &capture, NULL))
		ipring_run(capture);
	ipring_close(capture);
	return time_ns;
}

static bool reads_standard_input(const struct ipring_options *source)
{
	for (const char *const *name = source->more_files; name && *name; name++)
		if (!strcmp(*name, "-"))
			return true;
	return !strcmp(source->file, "-");
}

/* ipring's lines tell only the time of day, so that is what people copy. */
static int add_date(const struct ipring_options *source, const char *option, const char *text,
		    char *dated, size_t size)
{
	struct inputs inputs;
	int err = inputs_find(&inputs, source);
	bool read_once = inputs.pipe_count || reads_standard_input(source);
	time_t seconds;
	struct tm day;
	size_t len;

	inputs_free(&inputs);
	if (err)
		return err;
	if (read_once)
		return usage_error("--%s: '%s' needs a date before it when a pipe is read", option,
				   text);
	seconds = (time_t)(first_packet_ns(source) / NS_PER_SEC);
	len = strftime(dated, size, "%F ", localtime_r(&seconds, &day));
	snprintf(dated + len, size - len, "%s", text);
	return 0;
}

static int parse_end(const struct ipring_options *source, const char *option, const char *text,
		     uint64_t *time_ns)
{
	const char *problem;
	char dated[128] = "";

	if (timestamp_lacks_date(text)) {
		int err = add_date(source, option, text, dated, sizeof(dated));

		if (err)
			return err;
	}
	problem = timestamp_parse(*dated ? dated : text, time_ns);
	if (problem)
		return usage_error("--%s: '%s' %s", option, text, problem);
	if (*dated)
		say("--%s is %s, on the day of the first packet", option, dated);
	return 0;
}

int time_window_set(struct ipring_options *source, const char *since, const char *until)
{
	int err = since ? parse_end(source, "since", since, &source->since_ns) : 0;

	if (err || !until)
		return err;
	err = parse_end(source, "until", until, &source->until_ns);
	if (!err && source->until_ns <= source->since_ns)
		return usage_error("--until is not included, so it must be later than %s",
				   since ? "--since" : "the start of 1970");
	return err;
}
