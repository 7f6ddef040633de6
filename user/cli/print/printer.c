// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "printer.h"

#include <stdlib.h>

#include "lines.h"
#include "run/messages.h"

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
