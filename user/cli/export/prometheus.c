// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "export.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "format/append.h"
#include "run/messages.h"

#define TOP_ROWS 20
/* Longer values are cut. Only a cgroup can be as long. */
#define OWNER_KEY_MAX 512
#define LABELS_MAX    (7 * LABEL_ROOM(OWNER_KEY_MAX))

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

/* Begins with a comma. The value is UTF-8, and has no control characters. */
static char *put_label(char *to, const char *label, const char *value)
{
	to = PUT(stpcpy(PUT(to, ","), label), "=\"");
	for (; *value; *to++ = *value++)
		if (*value == '"' || *value == '\\')
			*to++ = '\\';
	return stpcpy(to, "\"");
}

/* The same for any bytes, which the format has no escapes for. len_max is at most PATH_MAX. */
static char *put_raw_label(char *to, const char *label, const char *value, size_t len_max)
{
	char safe[ESCAPED_SIZE(PATH_MAX)];

	*escape(safe, value, strnlen(value, len_max), ESCAPE_MESSAGE) = '\0';
	return put_label(to, label, safe);
}

/* node_exporter refuses a series that is in two files, so each names its own in its first label. */
static void begin_series(const struct prometheus *prometheus, const char *metric)
{
	fprintf(prometheus->file.text, "ipring_%s{%s", metric,
		prometheus->file_label + strlen(","));
}

static void begin_series_of_interface(const struct prometheus *prometheus, const char *metric,
				      const struct total *total)
{
	char label[LABEL_ROOM(INTERFACE_NAME_SIZE)];

	put_label(label, "iface", total->name);
	begin_series(prometheus, metric);
	fputs(label, prometheus->file.text);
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

#define TCP_COUNT(member) offsetof(struct ipring_tcp_counts, member)

/* labels is empty, or begins with a comma. offset is from TCP_COUNT(). */
static void print_tcp_series(const struct prometheus *prometheus, const struct total *total,
			     const char *metric, const char *labels, size_t offset, bool is_ns)
{
	uint64_t value;

	memcpy(&value, (const char *)&total->tcp + offset, sizeof(value));
	begin_series_of_interface(prometheus, metric, total);
	if (is_ns)
		fprintf(prometheus->file.text, "%s} %.9f\n", labels, (double)value / NS_PER_SEC);
	else
		fprintf(prometheus->file.text, "%s} %" PRIu64 "\n", labels, value);
}

static void print_tcp_counter(const struct prometheus *prometheus, const char *metric,
			      size_t offset, const char *help)
{
	print_heading(prometheus->file.text, metric, "counter", help);
	for_each_total (total, prometheus->totals)
		print_tcp_series(prometheus, total, metric, "", offset, false);
}

static void print_tcp_summary(const struct prometheus *prometheus, const char *metric,
			      size_t sum_offset, size_t count_offset, const char *help)
{
	char sum[64], count[64];

	snprintf(sum, sizeof(sum), "%s_sum", metric);
	snprintf(count, sizeof(count), "%s_count", metric);
	print_heading(prometheus->file.text, metric, "summary", help);
	for_each_total (total, prometheus->totals) {
		print_tcp_series(prometheus, total, sum, "", sum_offset, true);
		print_tcp_series(prometheus, total, count, "", count_offset, false);
	}
}

static void print_tcp(const struct prometheus *prometheus)
{
	const char *metric = "tcp_retransmits_total";

	print_heading(prometheus->file.text, metric, "counter", "Segments that were sent again.");
	for_each_total (total, prometheus->totals) {
		print_tcp_series(prometheus, total, metric, ",direction=\"in\"",
				 TCP_COUNT(retransmits[IN]), false);
		print_tcp_series(prometheus, total, metric, ",direction=\"out\"",
				 TCP_COUNT(retransmits[OUT]), false);
	}
	print_tcp_counter(prometheus, "tcp_resets_total", TCP_COUNT(resets), "Packets with RST.");
	print_tcp_counter(prometheus, "tcp_zero_windows_total", TCP_COUNT(zero_windows),
			  "Packets whose sender had no room.");
	print_tcp_counter(prometheus, "tcp_unanswered_total", TCP_COUNT(unanswered),
			  "SYNs that got no answer.");
	print_tcp_summary(prometheus, "tcp_handshake_seconds", TCP_COUNT(handshakes_ns),
			  TCP_COUNT(handshakes), "From a SYN to the end of its handshake.");
	print_tcp_summary(prometheus, "tcp_rtt_seconds", TCP_COUNT(round_trips_ns),
			  TCP_COUNT(round_trips), "The path's round trip.");
	print_tcp_summary(prometheus, "tcp_response_seconds", TCP_COUNT(responses_ns),
			  TCP_COUNT(responses),
			  "From a request to its answer, less the path's share.");
}

static void print_kernel_drops(const struct prometheus *prometheus)
{
	FILE *text = prometheus->file.text;
	const char *metric = "kernel_dropped_packets_total";
	char label[LABEL_ROOM(IPRING_DROP_NAME_MAX)];

	print_heading(text, metric, "counter", "Packets that the kernel dropped, by its reason.");
	for_each_total (total, prometheus->totals)
		for (const struct ipring_drop_count *count = total->kernel_drops; count->reason;
		     count++) {
			begin_series_of_interface(prometheus, metric, total);
			put_label(label, "reason", count->reason);
			fprintf(text, "%s} %" PRIu64 "\n", label, count->packets);
		}
}

static void begin_series_of_run(const struct prometheus *prometheus, const char *metric)
{
	begin_series(prometheus, metric);
	fputs(prometheus->source_label, prometheus->file.text);
}

static void print_unsent(FILE *text, const struct prometheus *prometheus)
{
	const char *metric = "ipfix_lost_records_total";

	print_heading(text, metric, "counter",
		      "IPFIX records that are known not to have reached the collector.");
	begin_series_of_run(prometheus, metric);
	fprintf(text, "} %" PRIu64 "\n", prometheus->collector->lost_records);
}

static char *put_owner_key(char *to, const char *label, const char *key)
{
	return put_raw_label(to, label, key, OWNER_KEY_MAX);
}

static void put_owner_labels(char *to, const struct prometheus *prometheus,
			     const struct ipring_flow_record *row)
{
	static const struct ipring_owner nobody = { .comm = "",
						    .cgroup = "",
						    .uid = IPRING_NO_UID };
	const struct ipring_owner *owner = row->owner ?: &nobody;
	/* --group process gives the same series as --group program. */
	enum ipring_group kind =
		row->group == IPRING_GROUP_PROGRAM ? IPRING_GROUP_PROCESS : row->group;

	to = put_label(to, "iface",
		       row->iface ? total_of(prometheus->totals, &row->key)->name : "");
	to = put_label(to, "owner", flow_unnamed_owner(row) ?: group_spec(kind)->name);
	to = put_owner_key(to, "comm", owner->comm);
	to = put_owner_key(to, "container", owner->container ?: "");
	if (owner->hostname)
		to = put_owner_key(to, "hostname", owner->hostname);
	if (*owner->cgroup)
		to = put_owner_key(to, "cgroup", owner->cgroup);
	if (owner->uid != IPRING_NO_UID)
		sprintf(to, ",uid=\"%u\"", owner->uid);
}

static void put_ends_labels(char *to, const struct prometheus *prometheus,
			    const struct ipring_flow_record *row)
{
	to = put_label(to, "iface", total_of(prometheus->totals, &row->key)->name);
	to = put_key_protocol(PUT(to, ",proto=\""), &row->key);
	to = put_local_end(PUT(to, "\",local=\""), &row->key);
	to = put_remote_end(PUT(to, "\",remote=\""), &row->key);
	if (row->tunnel.type)
		to = put_record_tunnel(PUT(to, "\",tunnel=\""), row);
	to = stpcpy(to, "\"");
	if (row->group == IPRING_GROUP_NAME && (row->server_name || row->dns_name))
		put_owner_key(to, "name", row->server_name ?: row->dns_name);
}

/* No label holds a pid, since Prometheus keeps every series that it has seen. */
static enum ipring_group labelled_group(void)
{
	enum ipring_group group = flow_run.options->group;

	if (group == IPRING_GROUP_CONVERSATION && flow_run.has_owners)
		return IPRING_GROUP_ENDS;
	return group == IPRING_GROUP_PROCESS ? IPRING_GROUP_PROGRAM : group;
}

static void print_top(FILE *text, struct prometheus *prometheus,
		      const struct ipring_interval *interval)
{
	struct ipring_flow_query query = { .group = labelled_group(), .order = IPRING_ORDER_BYTES };
	bool by_owner = groups_by_owner(query.group);
	const char *metric = by_owner ? "owner_bytes_per_second" : "top_bytes_per_second";
	const struct ipring_flow_record *row;
	static char labels[TOP_ROWS][LABELS_MAX];

	select_records(flow_run.flows, &query);
	print_heading(text, metric, "gauge", "The largest rows of the latest interval.");
	for (int i = 0;
	     i < TOP_ROWS && (row = ipring_flows_record(flow_run.flows, i)) && row->weight; i++) {
		int same = 0;

		(by_owner ? put_owner_labels : put_ends_labels)(labels[i], prometheus, row);
		/* Interfaces can share a name, but no two series their labels. */
		while (strcmp(labels[same], labels[i]) != 0)
			same++;
		for (int dir = IN; dir <= OUT && same == i; dir++) {
			if (by_owner)
				begin_series_of_run(prometheus, metric);
			else
				begin_series(prometheus, metric);
			fprintf(text, "%s,direction=\"%s\"} %.1f\n", labels[i], directions[dir],
				(double)row->amounts[dir].bytes * NS_PER_SEC /
					(double)(interval->length_ns ?: flow_run.interval_ns));
		}
	}
}

/* The largest come first, so that they get the last places. */
static int count_owners(struct prometheus *prometheus, struct ipring_flows *flows)
{
	struct ipring_flow_query query = { .group = labelled_group(), .order = IPRING_ORDER_BYTES };
	int count = groups_by_owner(query.group) ? select_records(flows, &query) : 0;
	/* A file's totals are written once, so none may give way. */
	uint64_t now = flow_run.options->source.library.file ? 0 : monotonic_ns();
	char labels[LABELS_MAX];

	for (int i = 0; i < count; i++) {
		const struct ipring_flow_record *row = ipring_flows_record(flows, i);

		put_owner_labels(labels, prometheus, row);
		if (owner_totals_add(&prometheus->owner_totals, flow_is_other(row) ? NULL : labels,
				     row->amounts, now))
			return out_of_memory();
	}
	return MIN(count, 0);
}

static void print_owner_total(struct prometheus *prometheus, const char *labels,
			      const uint64_t *bytes)
{
	for (int dir = IN; dir <= OUT; dir++) {
		begin_series_of_run(prometheus, "owner_bytes_total");
		fprintf(prometheus->file.text, "%s,direction=\"%s\"} %" PRIu64 "\n", labels,
			directions[dir], bytes[dir]);
	}
}

/* increase() leaves out a series' first value, so that is 0 if another will follow. */
static void print_owner_totals(struct prometheus *prometheus, bool another_follows)
{
	static const struct ipring_flow_record other = { .key.parts = IPRING_KEY_OTHER };
	static const uint64_t zeros[2];
	struct owner_totals *totals = &prometheus->owner_totals;
	char labels[LABELS_MAX];

	print_heading(prometheus->file.text, "owner_bytes_total", "counter",
		      "Bytes of a group of owners, each counted once.");
	for (struct owner_total *total = totals->all; total < totals->all + totals->count;
	     total++) {
		print_owner_total(prometheus, total->labels,
				  total->is_new && another_follows ? zeros : total->bytes);
		total->is_new = false;
	}
	put_owner_labels(labels, prometheus, &other);
	print_owner_total(prometheus, labels, totals->other.bytes);
}

/* interval is the one whose largest rows to show, or NULL. */
static void print_metrics(struct prometheus *prometheus, const struct ipring_interval *interval)
{
	FILE *text = prometheus->file.text;

	print_amounts(prometheus, false);
	print_amounts(prometheus, true);
	print_drops(prometheus, false);
	print_drops(prometheus, true);
	if (asks_for_drops(flow_run.options))
		print_kernel_drops(prometheus);
	if (flow_run.options->tcp)
		print_tcp(prometheus);
	if (groups_by_owner(flow_run.options->group))
		print_owner_totals(prometheus, interval);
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
	int err = totals_add(prometheus->totals, flows) ?: count_owners(prometheus, flows);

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
	owner_totals_free(&prometheus->owner_totals);
	free(prometheus->totals);
	return 0;
}

int prometheus_add(struct prometheus *prometheus, const char *path,
		   const struct collector *collector)
{
	const struct ipring_options *source = &flow_run.options->source.library;

	*prometheus = (struct prometheus){ .path = path,
					   .collector = collector,
					   .totals = calloc(1, sizeof(*prometheus->totals)) };
	flow_run_add_sink((struct sink){ .ctx = prometheus,
					 .open = open_prometheus,
					 .take = take_interval,
					 .close = close_prometheus });
	put_raw_label(prometheus->file_label, "file", path, PATH_MAX);
	put_raw_label(prometheus->source_label, "source", source->file ?: source->interfaces,
		      PATH_MAX);
	return prometheus->totals ? 0 : out_of_memory();
}
