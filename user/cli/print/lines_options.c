// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "print.h"

#include "cli.h"
#include "run/messages.h"

#define FIELD(name) offsetof(struct lines_options, name)

static SETTER(set_format)
{
	struct lines_options *options = values;
	unsigned int format = 0;
	int err = parse_choice(argument, spec->value, &format);

	if (format == FORMAT_PCAP) {
		options->pcap = true;
	} else {
		options->format = format;
		options->format_given = true;
	}
	return err;
}

static SETTER(count_time_letter)
{
	struct lines_options *options = values;

	options->time_letters++;
	return 0;
}

static SETTER(set_precision)
{
	struct lines_options *options = values;

	options->precision = spec->max;
	return 0;
}

static SETTER(set_bytes_style)
{
	struct lines_options *options = values;

	if (spec->max >= options->bytes_style) {
		options->bytes_with_link = spec->max == options->bytes_style;
		options->bytes_style = spec->max;
	}
	return 0;
}

/* clang-format off */
const struct option_spec format_group[] = {
	{ 100, "format", 0, "text|json|none", "lines, JSON Lines, or only count", set_format, 0, 0, 0 },
	{ 0 }
};

const struct option_spec lines_group[] = {
	{ 100, "format", 0, "text|json|none|pcap", "lines, JSON Lines, only count, or classic pcap for -w", set_format, 0, 0, 0 },
	{ 110, "time", 0, "clock|epoch|iso|none|delta|elapsed", "-t is none, -tt epoch, -ttt delta, -tttt iso, -ttttt elapsed", set_choice, FIELD(time_style), 0, 0 },
	{ 0, NULL, 't', NULL, NULL, count_time_letter, 0, 0, 0 },
	{ 111, "time-stamp-precision", 0, "micro|nano", "how finely text and pcap hold times", set_choice, FIELD(precision), 0, 0 },
	{ 112, "micro", 0, NULL, "times in microseconds, the default", set_precision, 0, 0, PRECISION_MICRO },
	{ 113, "nano", 0, NULL, "times in nanoseconds", set_precision, 0, 0, PRECISION_NANO },
	{ 115, "number", '#', NULL, "begin each line with the packet's number", set_true, FIELD(number), 0, 0 },
	{ 116, "quiet", 'q', NULL, "shorter lines: of TCP, only the payload's length", set_true, FIELD(quiet), 0, 0 },
	{ 120, "link-addresses", 'e', NULL, "show MAC addresses", set_true, FIELD(link_addresses), 0, 0 },
	{ 130, "verbose", 'v', NULL, "show more header fields, and options", set_true, FIELD(verbose), 0, 0 },
	{ 140, "dns", 0, NULL, "decode DNS and mDNS", set_true, FIELD(dns), 0, 0 },
	{ 145, "names", 0, NULL, "show the server name of TLS, QUIC and HTTP", set_true, FIELD(names), 0, 0 },
	{ 150, "checksums", 0, NULL, "verify IP, TCP, UDP and ICMP checksums", set_true, FIELD(checksums), 0, 0 },
	{ 170, "payload", 0, NULL, "show the bytes after the transport header", set_true, FIELD(payload), 0, 0 },
	{ 171, "ascii", 'A', NULL, "show the packet as text; twice, with its link header", set_bytes_style, 0, 0, BYTES_ASCII },
	{ 172, "hex", 'x', NULL, "the same in hex", set_bytes_style, 0, 0, BYTES_HEX },
	{ 173, "hex-ascii", 'X', NULL, "the same in hex and text", set_bytes_style, 0, 0, BYTES_HEX_ASCII },
	{ 430, "line-buffered", 'l', NULL, "no effect: output is always flushed in time", set_nothing, 0, 0, 0 },
	{ 425, "absolute-tcp-sequence-numbers", 'S', NULL, "no effect: they are never relative", set_nothing, 0, 0, 0 },
	{ 0 }
};
/* clang-format on */

int lines_options_settle(struct lines_options *options)
{
	static const enum time_style by_letters[] = { TIME_CLOCK, TIME_NONE, TIME_EPOCH,
						      TIME_DELTA, TIME_ISO,  TIME_ELAPSED };

	if (options->time_letters >= ARRAY_SIZE(by_letters))
		return usage_error("-t can be given at most five times");
	if (options->time_letters)
		options->time_style = by_letters[options->time_letters];
	if (options->format != FORMAT_TEXT && options->bytes_style)
		return usage_error(
			"-A, -x and -X need --format text; in JSON, --payload has the bytes");
	if (options->format != FORMAT_TEXT && options->number)
		return usage_error("--number needs --format text");
	return 0;
}
