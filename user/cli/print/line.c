// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "print.h"

#include "format/format.h"

char *put_uncached_name(char *to, struct lines *lines, const struct ipring_interface *iface,
			enum escape_style style)
{
	struct cached_name *cached = &lines->names[iface->slot % NAME_CACHE_SIZE];
	char *end = escape(to, iface->name, strnlen(iface->name, NAME_SHOWN_MAX), style);

	if ((size_t)(end - to) <= sizeof(cached->name.text)) {
		cached->serial = iface->serial;
		cached->name.len = end - to;
		memcpy(cached->name.text, to, cached->name.len);
	}
	return end;
}

char *put_owner(char *to, struct lines *lines, const struct ipring_packet *packet,
		owner_formatter *format)
{
	struct cached_owner *cached = &lines->owners[packet->owner->slot % OWNER_CACHE_SIZE];
	char *end;

	if (likely(cached->serial == packet->owner->serial))
		return mempcpy(to, cached->text, cached->len);
	end = format(to, lines, packet);
	if ((size_t)(end - to) <= sizeof(cached->text)) {
		cached->serial = packet->owner->serial;
		cached->len = end - to;
		memcpy(cached->text, to, cached->len);
	}
	return end;
}

void commit_several_lines(struct lines *lines, char *end)
{
	struct output *output = &lines->output;

	if (output->cursor == output->buffer)
		lines->record_count = 0;
	lines->record_ends[lines->record_count++] = end - output->buffer;
	output->cursor = end;
	if (end >= output->flush_at || lines->record_count == RECORD_ENDS_MAX)
		output_flush(output);
}
