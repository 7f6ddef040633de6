// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "export.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>

#include "format/append.h"
#include "run/messages.h"

#define TOP_ROWS 20
/* Room for a protocol's name, or an IPv6 address and a port. */
#define PART_MAX (64 + PUT_SLACK)
/* Of a container's id, which is longer than any comm. */
#define OWNER_NAME_MAX 64

static const char *const directions[] = { [IN] = "in", [OUT] = "out" };
static const char *const classes[] = { "tcp", "udp", "icmp", "other" };

#define for_each_total(total, totals)                                        \
	for (const struct total *(total) = (totals)->all;                    \
	     (total) < (totals)->all + ARRAY_SIZE((totals)->all); (total)++) \
		if (*(total)->name)

static void print_heading(FILE *text, const char *metric, const char *type, const char *help)
{
	fprintf(text, "# HELP ipring_%s %s\n# TYPE ipring_%s %s\n", metric, help, metric, type);
}

/* The value has no control characters. */
static void print_label(FILE *text, const char *label, const char *value)
{
	fprintf(text, "%s=\"", label);
	for (; *value; value++) {
		if (*value == '"' || *value == '\\')
			putc('\\', text);
		putc(*value, text);
	}
	putc('"', text);
}

/* node_exporter refuses a series that is in two files, so each names its own in its first label. */
static void begin_series(const struct prometheus *prometheus, const char *metric)
{
	fprintf(prometheus->file.text, "ipring_%s{", metric);
	print_label(prometheus->file.text, "file", prometheus->file_label);
}

static void begin_series_of_interface(const struct prometheus *prometheus, const char *metric,
				      const struct total *total)
{
	begin_series(prometheus, metric);
	print_label(prometheus->file.text, ",iface", total->name);
}

static void print_amounts(const struct prometheus *prometheus, bool bytes)
{
	FILE *text = prometheus->file.text;
	const char *metric = bytes ? "bytes_total" : "packets_total";

	print_heading(text, metric, "counter",
		      bytes ? "Bytes, without link headers." : "Packets, as on the wire.");
	for_each_total (total, prometheus->totals)
		for (int proto = 0; proto < CLASSES; proto++)
			for (int dir = IN; dir <= OUT; dir++) {
				const struct ipring_amount *amount = &total->amounts[proto][dir];

				begin_series_of_interface(prometheus, metric, total);
				fprintf(text, ",direction=\"%s\",proto=\"%s\"} %" PRIu64 "\n",
					directions[dir], classes[proto],
					bytes ? amount->bytes : amount->packets);
			}
}

static void print_drops(const struct prometheus *prometheus, bool of_qdisc)
{
	FILE *text = prometheus->file.text;
	const char *metric = of_qdisc ? "qdisc_dropped_packets_total" : "dropped_packets_total";

	print_heading(text, metric, "counter",
		      of_qdisc ? "Packets that were counted as out, and that the qdisc dropped." :
				 "Packets that ipring could not count.");
	for_each_total (total, prometheus->totals) {
		begin_series_of_interface(prometheus, metric, total);
		fprintf(text, "} %" PRIu64 "\n", of_qdisc ? total->qdisc_dropped : total->dropped);
	}
}

static void begin_series_of_run(FILE *text, const char *metric, const struct prometheus *prometheus)
{
	const struct ipring_options *library = &flow_run.options->source.library;
	const char *source = library->file ?: library->interfaces;
	char safe[ESCAPED_SIZE(PATH_MAX)];

	*escape(safe, source, strnlen(source, PATH_MAX), ESCAPE_MESSAGE) = '\0';
	begin_series(prometheus, metric);
	print_label(text, ",source", safe);
}

static void print_unsent(FILE *text, const struct prometheus *prometheus)
{
	const char *metric = "ipfix_lost_records_total";

	print_heading(text, metric, "counter",
		      "IPFIX records that are known not to have reached the collector.");
	begin_series_of_run(text, metric, prometheus);
	fprintf(text, "} %" PRIu64 "\n", prometheus->collector->lost_records);
}

struct labels {
	const struct total *total; /* NULL for a group of owners */
	char proto[PART_MAX], local[PART_MAX], remote[PART_MAX], tunnel[PART_MAX];
	const char *owner;
	char comm[ESCAPED_SIZE(OWNER_NAME_MAX)], container[ESCAPED_SIZE(OWNER_NAME_MAX)];
};

static bool same_labels(const struct labels *a, const struct labels *b)
{
	return a->total == b->total && !strcmp(a->proto, b->proto) && !strcmp(a->local, b->local) &&
	       !strcmp(a->remote, b->remote) && !strcmp(a->tunnel, b->tunnel) &&
	       !strcmp(a->comm, b->comm) && !strcmp(a->container, b->container);
}

static void set_owner_name(char *label, const char *name)
{
	*escape(label, name, strnlen(name, OWNER_NAME_MAX), ESCAPE_MESSAGE) = '\0';
}

static void set_labels(struct labels *labels, const struct prometheus *prometheus,
		       const struct ipring_flow_record *record)
{
	const struct ipring_flow_key *key = &record->key;
	const struct ipring_owner *owner = record->owner;

	labels->total = record->iface ? total_of(prometheus->totals, key) : NULL;
	*put_key_protocol(labels->proto, key) = '\0';
	*put_local_end(labels->local, key) = '\0';
	*put_remote_end(labels->remote, key) = '\0';
	*put_record_tunnel(labels->tunnel, record) = '\0';
	labels->owner = key->parts & IPRING_KEY_OTHER ? "other" : flow_owner_word(record);
	set_owner_name(labels->comm, owner ? owner->comm : "");
	set_owner_name(labels->container, owner && owner->container ? owner->container : "");
}

static void print_owner_labels(FILE *text, const struct labels *labels)
{
	print_label(text, ",iface", labels->total ? labels->total->name : "");
	print_label(text, ",owner", labels->owner);
	print_label(text, ",comm", labels->comm);
	print_label(text, ",container", labels->container);
}

/* No label holds a pid, since Prometheus keeps every series that it has seen. */
static enum ipring_group gauge_group(void)
{
	enum ipring_group group = flow_run.options->group;

	if (group == IPRING_GROUP_CONVERSATION && flow_run.has_owners)
		return IPRING_GROUP_ENDS;
	return group == IPRING_GROUP_PROCESS ? IPRING_GROUP_PROGRAM : group;
}

static void print_top(FILE *text, struct prometheus *prometheus,
		      const struct ipring_interval *interval)
{
	struct ipring_flow_query query = { .group = gauge_group(), .order = IPRING_ORDER_BYTES };
	bool by_owner = groups_by_owner(query.group);
	const char *metric = by_owner ? "owner_bytes_per_second" : "top_bytes_per_second";
	const struct ipring_flow_record *row;
	struct labels labels[TOP_ROWS];

	select_records(flow_run.flows, &query);
	print_heading(text, metric, "gauge", "The largest rows of the latest interval.");
	for (int i = 0;
	     i < TOP_ROWS && (row = ipring_flows_record(flow_run.flows, i)) && row->weight; i++) {
		struct labels *own = &labels[i];
		const struct labels *same = labels;

		set_labels(own, prometheus, row);
		/* Interfaces can share a name, but no two series their labels. */
		while (!same_labels(same, own))
			same++;
		for (int dir = IN; dir <= OUT && same == own; dir++) {
			if (by_owner) {
				begin_series_of_run(text, metric, prometheus);
				print_owner_labels(text, own);
			} else {
				begin_series_of_interface(prometheus, metric,
							  total_of(prometheus->totals, &row->key));
			}
			print_label(text, ",direction", directions[dir]);
			if (!by_owner)
				fprintf(text, ",proto=\"%s\",local=\"%s\",remote=\"%s\"",
					own->proto, own->local, own->remote);
			if (row->tunnel.type)
				print_label(text, ",tunnel", own->tunnel);
			fprintf(text, "} %.1f\n",
				(double)row->amounts[dir].bytes * NS_PER_SEC /
					(double)(interval->length_ns ?: flow_run.interval_ns));
		}
	}
}

/* interval is the one whose largest rows to show, or NULL. */
static void print_metrics(struct prometheus *prometheus, const struct ipring_interval *interval)
{
	FILE *text = prometheus->file.text;

	print_amounts(prometheus, false);
	print_amounts(prometheus, true);
	print_drops(prometheus, false);
	print_drops(prometheus, true);
	if (interval)
		print_top(text, prometheus, interval);
	if (prometheus->collector)
		print_unsent(text, prometheus);
}

/* Says why a write failed, unless the one before failed alike. */
static int say_result(struct prometheus *prometheus, int err)
{
	if (err && err != prometheus->said_err)
		say("cannot write to %s: %s", prometheus->path, strerror(-err));
	prometheus->said_err = err;
	return err;
}

static int open_prometheus(void *ctx, struct ipring *capture, const struct user *user)
{
	struct prometheus *prometheus = ctx;
	int err;

	(void)capture;
	err = totals_add(prometheus->totals, flow_run.flows) ?:
		      textfile_open(&prometheus->file, prometheus->path, user,
				    &flow_run.options->source.library);
	if (err)
		return err;
	print_metrics(prometheus, NULL);
	return say_result(prometheus, textfile_replace(&prometheus->file));
}

static int take_interval(void *ctx, struct ipring_flows *flows,
			 const struct ipring_interval *interval)
{
	struct prometheus *prometheus = ctx;
	int err = totals_add(prometheus->totals, flows);

	if (err)
		return err;
	/* The file outlives the run, and rates would then stand for ever. */
	if (interval->last) {
		print_metrics(prometheus, NULL);
		return say_result(prometheus, textfile_finish(&prometheus->file));
	}
	if (flow_run.options->source.library.file)
		return 0;
	print_metrics(prometheus, interval);
	/* A full disk ends nothing: the next write that succeeds has every count. */
	say_result(prometheus, textfile_replace_later(&prometheus->file));
	return 0;
}

static int close_prometheus(void *ctx, bool failed)
{
	struct prometheus *prometheus = ctx;

	(void)failed;
	textfile_close(&prometheus->file);

	free(prometheus->totals);
	free(prometheus->file_label);
	return 0;
}

int prometheus_add(struct prometheus *prometheus, const char *path,
		   const struct collector *collector)
{
	*prometheus = (struct prometheus){ .path = path,
					   .file_label = malloc(ESCAPED_SIZE(strlen(path))),

					   .collector = collector,
					   .totals = calloc(1, sizeof(*prometheus->totals)) };
	flow_run_add_sink((struct sink){ .ctx = prometheus,
					 .open = open_prometheus,
					 .take = take_interval,
					 .close = close_prometheus });
	if (!prometheus->totals || !prometheus->file_label)
		return out_of_memory();
	*escape(prometheus->file_label, path, strlen(path), ESCAPE_MESSAGE) = '\0';
	return 0;
}
