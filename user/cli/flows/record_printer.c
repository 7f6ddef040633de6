// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "record_printer.h"

#include <stdio.h>
#include <unistd.h>

#include "escape.h"
#include "format/append.h"
#include "format/format.h"
#include "tunnel_ids.h"

/* What the records of one interface and interval begin with. */
struct prefix {
	char text[128 + ESCAPED_SIZE(INTERFACE_NAME_SIZE)];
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

static bool has_protocol(const struct feed *feed, const struct key *key)
{
	unsigned int grouping = feed->options->grouping;

	return grouping == BY_CONVERSATION || grouping == BY_PORT || key->parts & KEY_OTHER;
}

static char *put_columns(char *to, const struct feed *feed, const struct conversation *row)
{
	const struct key *key = &row->key;

	to = has_protocol(feed, key) ? put_key_protocol(PUT(to, " "), key) : PUT(to, " -");
	to = put_remote_end(PUT(put_local_end(PUT(to, " "), key), " "), key);
	for (int dir = IN; dir <= OUT; dir++) {
		to = put_u64(PUT(to, " "), row->recent[dir].packets);
		to = put_u64(PUT(to, " "), row->recent[dir].bytes);
	}
	return to;
}

/* Follows "local or "remote, and ends the key. */
static char *put_json_address(char *to, const struct key *key, const union key_address *address)
{
	if (key->parts & KEY_MAC)
		to = put_mac(PUT(to, "_mac\":\""), address->bytes);
	else
		to = put_address(PUT(to, "\":\""),
				 (struct address){ address->bytes, key->parts & KEY_IPV6 });
	return PUT(to, "\"");
}

static char *put_json_columns(char *to, const struct feed *feed, const struct conversation *row)
{
	const struct key *key = &row->key;

	if (has_protocol(feed, key))
		to = PUT(put_key_protocol(PUT(to, ",\"proto\":\""), key), "\"");
	if (key->parts & KEY_ETHERTYPE && key->ethertype)
		to = put_u32(PUT(to, ",\"ethertype\":"), key->ethertype);
	if (key->parts & KEY_LOCAL)
		to = put_json_address(PUT(to, ",\"local"), key, &key->local);
	if (key->parts & KEY_REMOTE)
		to = put_json_address(PUT(to, ",\"remote"), key, &key->remote);
	if (key->parts & KEY_LOCAL_PORT)
		to = put_u32(PUT(to, ",\"local_port\":"), key->local_port);
	if (key->parts & KEY_REMOTE_PORT)
		to = put_u32(PUT(to, ",\"remote_port\":"), key->remote_port);
	to = put_u64(PUT(to, ",\"in_packets\":"), row->recent[IN].packets);
	to = put_u64(PUT(to, ",\"in_bytes\":"), row->recent[IN].bytes);
	to = put_u64(PUT(to, ",\"out_packets\":"), row->recent[OUT].packets);
	return put_u64(PUT(to, ",\"out_bytes\":"), row->recent[OUT].bytes);
}

/* A detail has the same name in both formats. */
#define PUT_NAME(to, json, name) ((json) ? PUT(to, ",\"" name "\":") : PUT(to, " " name "="))

static char *put_quote(char *to, bool json)
{
	return json ? PUT(to, "\"") : to;
}

static char *put_flags(char *to, bool json, uint8_t flags)
{
	to = put_flag_letters(put_quote(to, json), flags,
			      json ? TCP_FLAG_LETTERS : TCPDUMP_FLAG_LETTERS);
	return put_quote(to, json);
}

static char *put_details(char *to, struct feed *feed, bool json, const struct conversation *row)
{
	uint64_t began_ns = row->began_ns;

	if (!(row->key.parts & KEY_OTHER) &&
	    (row->recent[IN].packets || row->recent[OUT].packets)) {
		struct time_cache *cache =
			&feed->began[began_ns / NS_PER_SEC % ARRAY_SIZE(feed->began)];

		to = put_quote(PUT_NAME(to, json, "began"), json);
		to = put_quote(put_rfc3339(to, cache, began_ns), json);
	}
	if (row->tcp_flags[IN])
		to = put_flags(PUT_NAME(to, json, "in_tcp_flags"), json, row->tcp_flags[IN]);
	if (row->tcp_flags[OUT])
		to = put_flags(PUT_NAME(to, json, "out_tcp_flags"), json, row->tcp_flags[OUT]);
	return to;
}

static char *put_tunnel(char *to, bool json, const struct key *key)
{
	struct key_tunnel tunnel = key_tunnel(key);

	if (!json)
		return put_key_tunnel(PUT(to, " tunnel="), key);
	to = PUT(stpcpy(PUT(to, ",\"tunnel\":{\"type\":\""), ipring_tunnel_name(tunnel.type)),
		 "\"");
	if (tunnel.has_id)
		to = put_u32(PUT(to, ",\"id\":"), tunnel.id);
	return PUT(to, "}");
}

static char *put_text(char *to, bool json, const char *text)
{
	to = escape(put_quote(to, json), text, strlen(text), json ? ESCAPE_JSON : ESCAPE_COLUMN);
	return put_quote(to, json);
}

static char *put_row_owner(char *to, const struct feed *feed, bool json,
			   const struct owner_entry *entry)
{
	const struct ipring_owner *owner = entry ? &entry->owner : NULL;

	if (entry && entry->kind == OWNER_PROCESS) {
		if (owner->pid)
			to = put_u32(PUT_NAME(to, json, "pid"), owner->pid);
		to = put_text(PUT_NAME(to, json, "comm"), json, owner->comm);
		to = put_u32(PUT_NAME(to, json, "uid"), owner->uid);
		to = put_text(PUT_NAME(to, json, "cgroup"), json, owner->cgroup);
	} else if (groups_by_owner(feed->options->grouping) && !(owner && owner->container)) {
		to = put_text(PUT_NAME(to, json, "owner"), json, owner_word(entry));
	}
	if (owner && owner->container)
		to = put_text(PUT_NAME(to, json, "container"), json, owner->container);
	return to;
}

static char *put_site(char *to, const struct feed *feed, bool json, const struct key *key)
{
	const char *name = name_table_find(feed->names, key);

	return name ? put_text(PUT_NAME(to, json, "server_name"), json, name) : to;
}

static char *put_tcp_counts(char *to, bool json, const struct tcp_counts *counts)
{
	to = put_u64(PUT_NAME(to, json, "in_retransmits"), counts->retransmits[IN]);
	to = put_u64(PUT_NAME(to, json, "out_retransmits"), counts->retransmits[OUT]);
	to = put_u64(PUT_NAME(to, json, "resets"), counts->resets);
	to = put_u64(PUT_NAME(to, json, "zero_windows"), counts->zero_windows);
	if (counts->handshakes)
		to = put_u64(PUT_NAME(to, json, "handshake_us"), tcp_handshake_us(counts));
	return put_u64(PUT_NAME(to, json, "unanswered"), counts->unanswered);
}

static char *put_seconds(char *to, uint64_t ns)
{
	return to + sprintf(to, "%.3f", (double)ns / NS_PER_SEC);
}

static char *put_losses(char *to, const struct feed *feed, bool json,
			const struct interface *interface)
{
	const struct ipring_options *source = &feed->options->source.library;

	if (interface->dropped)
		to = put_u64(PUT_NAME(to, json, "dropped"), interface->dropped);
	if (interface->qdisc_dropped)
		to = put_u64(PUT_NAME(to, json, "qdisc_dropped"), interface->qdisc_dropped);
	if (!interface->held_back)
		return to;
	if (counts_all_offered(source)) {
		to = put_u64(PUT_NAME(to, json, "offered_packets"), interface->offered.packets);
		to = put_u64(PUT_NAME(to, json, "offered_bytes"), interface->offered.bytes);
	}
	to = put_u64(PUT_NAME(to, json, "sent_packets"), interface->sent.packets);
	to = put_u64(PUT_NAME(to, json, "sent_bytes"), interface->sent.bytes);
	return put_seconds(PUT_NAME(to, json, "sent_seconds"), interface->sent_ns);
}

static void name_interface(struct prefix *prefix, bool json, const struct interface *interface)
{
	const char *name = interface->name;
	char *to = prefix->text + prefix->time_len;

	if (*name && json)
		to = PUT(escape(PUT(to, ",\"iface\":\""), name, strlen(name), ESCAPE_JSON), "\"");
	else if (*name)
		to = escape(PUT(to, " "), name, strlen(name), ESCAPE_COLUMN);
	else if (!json)
		to = PUT(to, " -");
	prefix->interface = interface;
	prefix->len = to - prefix->text;
}

/* tcp is NULL without --tcp. */
static void print_row(struct feed *feed, struct prefix *prefix, const struct flow_table *table,
		      const struct conversation *row, const struct tcp_counts *tcp)
{
	static const struct interface nameless;
	const struct interface *interface =
		key_has_interface(&row->key) ? &table->interfaces[row->key.interface] : &nameless;
	bool json = feed->options->lines.format == FORMAT_JSON;
	char *to;

	if (prefix->interface != interface)
		name_interface(prefix, json, interface);
	to = mempcpy(feed->output.cursor, prefix->text, prefix->len);
	to = json ? put_json_columns(to, feed, row) : put_columns(to, feed, row);
	to = put_details(to, feed, json, row);
	if (row->key.in_tunnel)
		to = put_tunnel(to, json, &row->key);
	if (flow_table_has_owners(table) && !(row->key.parts & KEY_OTHER))
		to = put_row_owner(to, feed, json, owner_entry_of(&table->owners, &row->key));
	if (feed->names)
		to = put_site(to, feed, json, &row->key);
	if (tcp && may_be_tcp(&row->key))
		to = put_tcp_counts(to, json, tcp);
	if (row->key.parts & KEY_OTHER || feed->options->grouping == BY_INTERFACE)
		to = put_losses(to, feed, json, interface);
	output_commit(&feed->output, json ? PUT(to, "}\n") : PUT(to, "\n"));
}

static void print_groups(struct feed *feed, struct prefix *prefix, const struct interval *interval)
{
	const struct flow_hash *groups = &feed->sums.groups;

	sums_take(&feed->sums, interval);
	for (uint32_t i = 0; i < groups->count; i++)
		print_row(feed, prefix, interval->table, &groups->rows[i],
			  groups->tcp ? &groups->tcp[i] : NULL);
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
	if (json)
		to = put_seconds(PUT(to, "\",\"seconds\":"), interval->length_ns);
	prefix.time_len = to - prefix.text;
	if (feed->options->grouping == BY_CONVERSATION) {
		for_each_active (row, interval->table)
			print_row(feed, &prefix, interval->table, row,
				  feed->options->tcp ? flow_table_tcp(interval->table, row) : NULL);
	} else {
		print_groups(feed, &prefix, interval);
	}
	if (!feed->options->source.library.file)
		output_flush(&feed->output);
	return 0;
}

static int close_feed(void *ctx, bool failed)
{
	struct feed *feed = ctx;

	(void)failed;
	output_close(&feed->output);
	sums_free(&feed->sums);
	return 0;
}

int feed_add(struct feed *feed, struct meter *meter, struct consumer *consumer)
{
	int err;

	*feed = (struct feed){ .options = meter->options, .names = meter->names };
	meter_add_sink(meter,
		       (struct sink){ .ctx = feed, .take = print_interval, .close = close_feed });
	consumer->output = &feed->output;
	consumer->prints_lines = true;
	err = sums_init(&feed->sums, &meter->table, meter->options->grouping, meter->options->tcp);
	return err ?: output_open(&feed->output, STDOUT_FILENO, "standard output");
}
