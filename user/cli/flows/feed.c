// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "feed.h"

#include <stdio.h>
#include <unistd.h>

#include "print/append.h"
#include "print/escape.h"
#include "print/spellings.h"

/* What the records of one interface and interval begin with. */
struct prefix {
	char text[128 + ESCAPED_SIZE(IFNAMSIZ)];
	size_t time_len, len;
	const struct interface *interface;
};

static char *put_end(char *to, const struct key *key, const union key_address *address,
		     bool has_address, uint16_t port, bool has_port)
{
	if (!has_address)
		return has_port ? put_u32(PUT(to, "*:"), port) : PUT(to, "-");
	if (key->parts & KEY_MAC)
		return put_mac(to, address->bytes);
	return put_endpoint(to, (struct address){ address->bytes, key->parts & KEY_IPV6 }, has_port,
			    port);
}

char *put_local_end(char *to, const struct key *key)
{
	return put_end(to, key, &key->local, key->parts & KEY_LOCAL, key->local_port,
		       key->parts & KEY_LOCAL_PORT);
}

char *put_remote_end(char *to, const struct key *key)
{
	return put_end(to, key, &key->remote, key->parts & KEY_REMOTE, key->remote_port,
		       key->parts & KEY_REMOTE_PORT);
}

char *put_key_protocol(char *to, const struct key *key)
{
	if (key->parts & KEY_OTHER)
		return PUT(to, "other");
	if (key->parts & KEY_ETHERTYPE)
		return put_ethertype(to, key->ethertype);
	return put_snippet(to, &protocols[key->proto]);
}

static char *put_text(char *to, const struct conversation *row)
{
	const struct key *key = &row->key;

	to = put_key_protocol(PUT(to, " "), key);
	to = put_remote_end(PUT(put_local_end(PUT(to, " "), key), " "), key);
	for (int way = IN; way <= OUT; way++) {
		to = put_u64(PUT(to, " "), row->recent[way].packets);
		to = put_u64(PUT(to, " "), row->recent[way].bytes);
	}
	return PUT(to, "\n");
}

static char *put_json(char *to, const struct conversation *row)
{
	const struct key *key = &row->key;

	to = PUT(put_key_protocol(PUT(to, "\",\"proto\":\""), key), "\"");
	if (key->parts & KEY_ETHERTYPE && key->ethertype)
		to = put_u32(PUT(to, ",\"ethertype\":"), key->ethertype);
	if (key->parts & KEY_MAC) {
		to = put_mac(PUT(to, ",\"local_mac\":\""), key->local.bytes);
		to = PUT(put_mac(PUT(to, "\",\"remote_mac\":\""), key->remote.bytes), "\"");
	} else if (key->parts & KEY_LOCAL) {
		bool ipv6 = key->parts & KEY_IPV6;

		to = put_address(PUT(to, ",\"local\":\""),
				 (struct address){ key->local.bytes, ipv6 });
		to = put_address(PUT(to, "\",\"remote\":\""),
				 (struct address){ key->remote.bytes, ipv6 });
		to = PUT(to, "\"");
	}
	if (key->parts & KEY_LOCAL_PORT) {
		to = put_u32(PUT(to, ",\"local_port\":"), key->local_port);
		to = put_u32(PUT(to, ",\"remote_port\":"), key->remote_port);
	}
	to = put_u64(PUT(to, ",\"in_packets\":"), row->recent[IN].packets);
	to = put_u64(PUT(to, ",\"in_bytes\":"), row->recent[IN].bytes);
	to = put_u64(PUT(to, ",\"out_packets\":"), row->recent[OUT].packets);
	return PUT(put_u64(PUT(to, ",\"out_bytes\":"), row->recent[OUT].bytes), "}\n");
}

static void print_row(struct output *output, bool json, struct prefix *prefix,
		      const struct tally *tally, const struct conversation *row)
{
	const struct interface *interface = &tally->interfaces[row->key.interface];
	char *to;

	if (prefix->interface != interface) {
		const char *name = *interface->name ? interface->name : "-";

		prefix->interface = interface;
		prefix->len = escape(prefix->text + prefix->time_len, name, strlen(name),
				     json ? ESCAPE_JSON : ESCAPE_COLUMN) -
			      prefix->text;
	}
	to = mempcpy(output->cursor, prefix->text, prefix->len);
	output_commit(output, json ? put_json(to, row) : put_text(to, row));
}

static int print_interval(void *ctx, const struct interval *interval)
{
	struct feed *feed = ctx;
	bool json = feed->options->lines.format == FORMAT_JSON;
	struct prefix prefix = { 0 };
	char *to = json ? PUT(prefix.text, "{\"time\":\"") : prefix.text;

	if (feed->options->lines.format == FORMAT_NONE)
		return 0;
	to = put_rfc3339(to, &(struct time_cache){ 0 }, interval->end_ns);
	to += json ? sprintf(to, "\",\"seconds\":%.3f,\"iface\":\"",
			     (double)interval->length_ns / NS_PER_SEC) :
		     sprintf(to, " ");
	prefix.time_len = to - prefix.text;
	for_each_active (row, interval->tally)
		print_row(&feed->output, json, &prefix, interval->tally, row);
	if (!feed->options->source.library.file)
		output_flush(&feed->output);
	return 0;
}

static int close_feed(void *ctx, bool failed)
{
	struct feed *feed = ctx;

	(void)failed;
	output_close(&feed->output);
	table_free(&feed->groups);
	return 0;
}

int feed_add(struct feed *feed, struct meter *meter, struct consumer *consumer)
{
	*feed = (struct feed){ .options = meter->options };
	meter_add_sink(meter,
		       (struct sink){ .ctx = feed, .take = print_interval, .close = close_feed });
	consumer->output = &feed->output;
	consumer->prints_lines = true;
	return output_open(&feed->output, STDOUT_FILENO, "standard output");
}
