// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "print.h"

#include <stdlib.h>
#include <unistd.h>

#include "format/format.h"
#include "run/messages.h"

static uint64_t count_unwritten_lines(struct output *output, size_t written, size_t len)
{
	uint64_t count = 0;

	for (size_t at = written; at < len; at++)
		count += output->buffer[at] == '\n';
	return count;
}

static uint64_t count_unwritten_records(struct output *output, size_t written, size_t len)
{
	const struct lines *lines = (void *)output - offsetof(struct lines, output);
	uint64_t count = 0;

	(void)len;
	for (unsigned int i = 0; i < lines->record_count; i++)
		count += lines->record_ends[i] > written;
	return count;
}

static void only_count(void *lines, const struct ipring_packet *packet)
{
	(void)lines;
	(void)packet;
}

/* Text has tcpdump's letters, where a dot is ACK. */
static void format_tcp_flags(struct lines *lines, const char *letters)
{
	for (unsigned int flags = 0; flags < ARRAY_SIZE(lines->tcp_flags); flags++) {
		struct snippet *text = &lines->tcp_flags[flags];

		text->len = put_flag_letters(text->text, flags, letters) - text->text;
	}
}

static bool terminal_wants_colour(void)
{
	const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");

	if (no_colour && *no_colour)
		return false;
	return terminal && strcmp(terminal, "dumb") != 0;
}

static bool changes_shape(const struct lines_options *options)
{
	return options->number || options->bytes_style || options->time_style > TIME_ISO ||
	       options->precision != PRECISION_MICRO;
}

int lines_open(struct lines *lines, const struct lines_options *options, ipring_handler *handler)
{
	static const ipring_handler handlers[] = {
		[FORMAT_TEXT] = text_packet, [FORMAT_JSON] = json_packet, [FORMAT_NONE] = only_count
	};

	*handler = handlers[options->format];
	lines->options = options;
	lines->extras = options->tunnels || options->link_addresses || options->verbose ||
			options->dns || options->names || options->checksums || options->payload;
	lines->align = isatty(STDOUT_FILENO);
	lines->colour = lines->align && terminal_wants_colour();
	if (options->format == FORMAT_TEXT && (lines->align || changes_shape(options)))
		*handler = shaped_text_packet;
	lines->output.count_lost =
		options->bytes_style ? count_unwritten_records : count_unwritten_lines;
	format_tcp_flags(lines,
			 options->format == FORMAT_JSON ? TCP_FLAG_LETTERS : TCPDUMP_FLAG_LETTERS);
	put_init();
	return output_open(&lines->output, STDOUT_FILENO, "standard output");
}

static int close_printer(void *ctx, bool failed)
{
	struct lines *lines = ctx;

	(void)failed;
	output_close(&lines->output);
	free(lines);
	return 0;
}

int printer_create(struct consumer *consumer, const struct lines_options *options)
{
	struct lines *lines = calloc(1, sizeof(*lines));

	if (!lines)
		return out_of_memory();
	*consumer = (struct consumer){ .ctx = lines,
				       .output = &lines->output,
				       .prints_lines = options->format != FORMAT_NONE,
				       .close = close_printer };
	if (options->payload || options->checksums || options->bytes_style)
		consumer->snaplen = IPRING_SNAPLEN_MAX;
	if (options->link_addresses || options->bytes_with_link)
		consumer->flags |= IPRING_LINK_HEADER;
	if (consumer->prints_lines)
		consumer->flags |= IPRING_ICMP_QUOTES;
	if (options->names)
		consumer->flags |= IPRING_NAMES;
	if (options->dns)
		consumer->flags |= IPRING_DNS;
	return lines_open(lines, options, &consumer->on_packet);
}
