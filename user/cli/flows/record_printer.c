// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "record_printer.h"

#include <stdio.h>
#include <unistd.h>

static always_inline char *put_quote_mark(char *to, bool json)
{
	return json ? PUT(to, "\"") : to;
}

/* Most counts are small, and need no call. */
static always_inline char *put_count(char *to, uint64_t count)
{
	return count < 10000 ? put_small(to, count) : put_u64(to, count);
}

static always_inline char *put_record_time(char *to, struct record_printer *printer,
					   uint64_t time_ns)
{
	return put_rfc3339(to, &printer->times[time_ns / NS_PER_SEC % ARRAY_SIZE(printer->times)],
			   time_ns);
}

static char *put_record_text(char *to, bool json, const char *text)
{
	return escape(to, text, strlen(text), json ? ESCAPE_JSON : ESCAPE_COLUMN);
}

static char *put_json_tunnel(char *to, const struct ipring_flow_record *record)
{
	to = PUT(stpcpy(PUT(to, "{\"type\":\""), ipring_tunnel_name(record->tunnel.type)), "\"");
	if (record->tunnel.has_id)
		to = put_u32(PUT(to, ",\"id\":"), record->tunnel.id);
	return PUT(to, "}");
}

/* As {"NO_SOCKET":2,"TCP_CSUM":1}, or NO_SOCKET:2,TCP_CSUM:1. No reason needs escapes. */
static char *put_kernel_drops(char *to, bool json, const struct ipring_drop_count *list)
{
	if (json)
		to = PUT(to, "{");
	for (const struct ipring_drop_count *count = list; count->reason; count++) {
		to = put_quote_mark(count == list ? to : PUT(to, ","), json);
		to = put_u64(PUT(put_quote_mark(stpcpy(to, count->reason), json), ":"),
			     count->packets);
	}
	return json ? PUT(to, "}") : to;
}

/* How each kind of field in flow_fields.h is written at to. */
#define QUOTED(call) (to = put_quote_mark(to, json), put_quote_mark(call, json))
#define PUT_NUMBER(value) \
	(sizeof(value) < sizeof(uint64_t) ? put_u32(to, value) : put_count(to, value))
#define PUT_SECONDS(ns)	   (to + sprintf(to, "%.3f", (double)(ns) / NS_PER_SEC))
#define PUT_TEXT(text)	   QUOTED(put_record_text(to, json, text))
#define PUT_TIME(ns)	   QUOTED(put_record_time(to, printer, ns))
#define PUT_MAC(bytes)	   QUOTED(put_mac(to, bytes))
#define PUT_PROTO(key)	   QUOTED(put_key_protocol(to, key))
#define PUT_DROPS(list)	   put_kernel_drops(to, json, list)
#define PUT_TUNNEL(record) (json ? put_json_tunnel(to, record) : put_record_tunnel(to, record))
#define PUT_FLAGS(flags) \
	QUOTED(put_flag_letters(to, flags, json ? TCP_FLAG_LETTERS : TCPDUMP_FLAG_LETTERS))
#define PUT_ADDRESS(bytes) \
	QUOTED(put_address(to, (struct address){ bytes, record->key.parts & IPRING_KEY_IPV6 }))
#define PUT_FIELD(kind, name, has, value)                                        \
	if (has) {                                                               \
		to = json ? PUT(to, ",\"" #name "\":") : PUT(to, " " #name "="); \
		to = PUT_##kind(value);                                          \
	}

static void make_prefix(struct record_printer *printer, const struct ipring_flow_record *record,
			bool json)
{
	char *to = printer->prefix;

	if (json) {
		FLOW_PREFIX(PUT_FIELD, record)
		*printer->prefix = '{';
	} else {
		to = PUT(put_record_time(to, printer, record->interval->end_ns), " ");
		to = put_record_text(to, false,
				     record->iface && *record->iface->name ? record->iface->name :
									     "-");
	}
	printer->prefix_len = to - printer->prefix;
}

static always_inline char *put_text_columns(char *to, const struct ipring_flow_record *record)
{
	const struct ipring_flow_key *key = &record->key;

	to = flow_has_proto(record) ? put_key_protocol(PUT(to, " "), key) : PUT(to, " -");
	to = put_remote_end(PUT(put_local_end(PUT(to, " "), key), " "), key);
	for (int dir = IN; dir <= OUT; dir++) {
		to = put_count(PUT(to, " "), record->amounts[dir].packets);
		to = put_count(PUT(to, " "), record->amounts[dir].bytes);
	}
	return to;
}

/* Inline, so that each format has its own code. */
static always_inline void print_records(struct record_printer *printer, struct ipring_flows *flows,
					uint32_t count, bool json)
{
	const struct ipring_flow_interface *prefixed = NULL;

	for (uint32_t i = 0; i < count; i++) {
		const struct ipring_flow_record *restrict record = ipring_flows_record(flows, i);
		char *to;

		if (!i || record->iface != prefixed)
			make_prefix(printer, record, json);
		prefixed = record->iface;
		to = mempcpy(printer->output.cursor, printer->prefix, printer->prefix_len);
		if (json) {
			FLOW_COLUMNS(PUT_FIELD, record)
		} else {
			to = put_text_columns(to, record);
		}
		FLOW_DETAILS(PUT_FIELD, record)
		output_commit(&printer->output, json ? PUT(to, "}\n") : PUT(to, "\n"));
	}
}

static int print_interval(void *ctx, struct ipring_flows *flows,
			  const struct ipring_interval *interval)
{
	const struct flow_options *options = flow_run.options;
	struct record_printer *printer = ctx;
	int count;

	(void)interval;
	if (options->lines.format == FORMAT_NONE)
		return 0;
	count = select_records(flows, &(struct ipring_flow_query){ .group = options->group });
	if (count < 0)
		return count;
	if (options->lines.format == FORMAT_JSON)
		print_records(printer, flows, count, true);
	else
		print_records(printer, flows, count, false);
	if (!options->source.library.file)
		output_flush(&printer->output);
	return 0;
}

static int close_printer(void *printer, bool failed)
{
	(void)failed;
	output_close(&((struct record_printer *)printer)->output);
	return 0;
}

int record_printer_add(struct record_printer *printer, struct consumer *consumer)
{
	*printer = (struct record_printer){ 0 };
	flow_run_add_sink(
		(struct sink){ .ctx = printer, .take = print_interval, .close = close_printer });
	consumer->output = &printer->output;
	consumer->prints_lines = true;
	return output_open(&printer->output, STDOUT_FILENO, "standard output");
}
