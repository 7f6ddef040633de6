// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "lines_options.h"

#include "cli.h"
#include "run/messages.h"

#define FIELD(name) offsetof(struct lines_options, name)

static SETTER(set_format)
{
	struct lines_options *options = values;

	options->format_given = true;
	return set_choice(values, spec, argument);
}

static SETTER(count_time_letter)
{
	struct lines_options *options = values;

	options->time_letters++;
	return 0;
}

/* clang-format off */
const struct option_spec lines_group[] = {
	{ 100, "format", 0, "text|json|none", "lines, JSON Lines, or only count", set_format, FIELD(format), 0, 0 },
	{ 110, "time", 0, "clock|epoch|iso", "how text shows times; also -tt (epoch), -tttt (iso)", set_choice, FIELD(time_style), 0, 0 },
	{ 0, NULL, 't', NULL, NULL, count_time_letter, 0, 0, 0 },
	{ 120, "link-addresses", 'e', NULL, "show MAC addresses", set_true, FIELD(link_addresses), 0, 0 },
	{ 130, "verbose", 'v', NULL, "show more header fields, and options", set_true, FIELD(verbose), 0, 0 },
	{ 140, "dns", 0, NULL, "decode DNS and mDNS", set_true, FIELD(dns), 0, 0 },
	{ 150, "checksums", 0, NULL, "verify IP, TCP, UDP and ICMP checksums", set_true, FIELD(checksums), 0, 0 },
	{ 170, "payload", 0, NULL, "show the bytes after the transport header", set_true, FIELD(payload), 0, 0 },
	{ 430, "line-buffered", 'l', NULL, "no effect: output is always flushed in time", set_nothing, 0, 0, 0 },
	{ 425, "absolute-tcp-sequence-numbers", 'S', NULL, "no effect: they are never relative", set_nothing, 0, 0, 0 },
	{ 0 }
};
/* clang-format on */

int lines_options_settle(struct lines_options *options)
{
	if (options->time_letters == 2)
		options->time_style = TIME_EPOCH;
	else if (options->time_letters == 4)
		options->time_style = TIME_ISO;
	else if (options->time_letters)
		return usage_error("of tcpdump's time options, only -tt and -tttt are supported");
	return 0;
}
