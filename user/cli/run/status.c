// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "run.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "messages.h"

#define PROGRESS_DELAY_NS  NS_PER_SEC
#define PROGRESS_PERIOD_NS (200 * NS_PER_MS)
/* Releasing a hook takes a grace period of the kernel's; this many interfaces take a second. */
#define QUICK_EXIT_INTERFACES 25

static struct ipring_info info_of(const struct status *status)
{
	struct ipring_info info = { .size = sizeof(info) };

	ipring_info(status->capture, &info);
	return info;
}

static unsigned int count_interfaces(const struct status *status)
{
	const struct ipring_interface *iface = NULL;
	unsigned int count = 0;

	while ((iface = ipring_next_interface(status->capture, iface)))
		count++;
	return count;
}

static const char *name_families(uint32_t families)
{
	static const char *const names[] = {
		[IPRING_FAMILY_IPV4] = "IPv4 only",
		[IPRING_FAMILY_IPV6] = "IPv6 only",
		[IPRING_FAMILY_IP] = "IPv4 and IPv6",
		[IPRING_FAMILY_OTHER] = "all but IP",
		[IPRING_FAMILY_OTHER | IPRING_FAMILY_IPV4] = "all but IPv6",
		[IPRING_FAMILY_OTHER | IPRING_FAMILY_IPV6] = "all but IPv4",
		[IPRING_FAMILY_ALL] = "all frames",
	};

	return names[families];
}

static void say_passed_over(const struct status *status, const struct ipring_stats *stats)
{
	const struct {
		uint64_t count;
		const char *name;
	} kinds[] = { { stats->passed_over_ipv4, "IPv4" },
		      { stats->passed_over_ipv6, "IPv6" },
		      { stats->passed_over_other, "other" } };
	/* The option must keep what a filter has added to the default. */
	bool needs_all = stats->passed_over_other || info_of(status).families & IPRING_FAMILY_OTHER;
	char list[128];
	uint64_t total = 0;
	int len = 0;

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		total += kinds[i].count;
		if (kinds[i].count)
			len += sprintf(list + len, "%s%" PRIu64 " %s", len ? ", " : "",
				       kinds[i].count, kinds[i].name);
	}
	if (!total)
		return;
	say("%" PRIu64 " other %s passed over (%s); %s would show %s", total,
	    total == 1 ? "packet was" : "packets were", list, needs_all ? "--family all" : "-46",
	    total == 1 ? "it" : "them");
}

static void say_not_chosen(const char *choice, uint64_t first, const char *first_kind,
			   uint64_t second, const char *second_kind)
{
	uint64_t total = first + second;

	if (total)
		say("%" PRIu64 " %s passed over by the choice of %s (%" PRIu64 " %s, %" PRIu64
		    " %s)",
		    total, total == 1 ? "packet was" : "packets were", choice, first, first_kind,
		    second, second_kind);
}

static void say_listening(const struct status *status)
{
	struct ipring_info info = info_of(status);
	const char *names = status->source->interfaces;
	bool in_mib = info.buffer_size >= 1 << 20;
	unsigned int count = count_interfaces(status);
	bool hooked = !(status->source->flags & IPRING_ONLY_DROPS);
	char counted[32] = "";

	if (info.follows)
		snprintf(counted, sizeof(counted), "%u interface%s, ", count,
			 count == 1 ? "" : "s");
	else if (count == 1) /* it may have been given by its number */
		names = ipring_next_interface(status->capture, NULL)->name;
	if (info.hook == IPRING_HOOK_XDP)
		say("native XDP resets the link on some NICs, now and at exit");
	if (info.hook == IPRING_HOOK_XDP_GENERIC)
		say("generic XDP makes the kernel copy packets, and turns LRO off until exit");
	say("listening on %s (%s%s, %zu %s buffer), %s", names, counted,
	    hooked ? ipring_hook_name(info.hook) : "only drops",
	    info.buffer_size >> (in_mib ? 20 : 10), in_mib ? "MiB" : "KiB",
	    name_families(info.families));
	if (hooked && info.hook == IPRING_HOOK_CLSACT)
		say("on clsact, 'tc qdisc add ... ingress' fails on a watched interface while ipring runs");
}

void status_start(struct status *status, struct ipring *capture,
		  const struct ipring_options *source, uint64_t stats_ns, bool prints_lines)
{
	uint64_t now = monotonic_ns();

	*status = (struct status){
		.source = source,
		.stats_ns = stats_ns,
		.capture = capture,
		.last_stats_ns = now,
		.last_stats_cpu_ns = process_cpu_ns(),
		.next_stats_ns = stats_ns ? now + stats_ns : NEVER,
	};
	if (source->interfaces)
		say_listening(status);
	/* Lines that scroll by are progress enough, and a pipe's reader may share the terminal. */
	else if (isatty(STDERR_FILENO) &&
		 (!prints_lines ||
		  (!isatty(STDOUT_FILENO) && lseek(STDOUT_FILENO, 0, SEEK_CUR) >= 0)))
		status->next_progress_ns = now + PROGRESS_DELAY_NS;
}

void status_clear_progress(struct status *status)
{
	if (status->progress_shown)
		fputs("\r\033[K", stderr);
	status->progress_shown = false;
}

static void show_progress(struct status *status, uint64_t packets)
{
	struct ipring_info info = info_of(status);

	fprintf(stderr, "\r\033[Kipring: read %" PRIu64 " packets, %" PRIu64 " MB", packets,
		info.file_offset / 1000000);
	if (info.file_size)
		fprintf(stderr, " (%" PRIu64 "%%)", 100 * info.file_offset / info.file_size);
	status->progress_shown = true;
}

static void say_stats(struct status *status, const struct ipring_stats *stats, uint64_t now)
{
	const struct ipring_stats *before = &status->at_last_stats;
	double seconds = (double)(now - status->last_stats_ns) / NS_PER_SEC;
	uint64_t cpu_ns = process_cpu_ns();

	status_clear_progress(status);
	say("%.0f packets/s (%.0f in, %.0f out), %.0f dropped/s, %.1f%% CPU; "
	    "so far %" PRIu64 " captured, %" PRIu64 " dropped",
	    (double)(stats->captured - before->captured) / seconds,
	    (double)(stats->incoming - before->incoming) / seconds,
	    (double)(stats->outgoing - before->outgoing) / seconds,
	    (double)(stats->dropped - before->dropped) / seconds,
	    100 * (double)(cpu_ns - status->last_stats_cpu_ns) / NS_PER_SEC / seconds,
	    stats->captured, stats->dropped);
	status->at_last_stats = *stats;
	status->last_stats_ns = now;
	status->last_stats_cpu_ns = cpu_ns;
}

uint64_t status_due(struct status *status, bool stats_asked)
{
	struct ipring_stats stats = stats_of(status->capture);
	uint64_t now = monotonic_ns();

	if (stats_asked || now >= status->next_stats_ns)
		say_stats(status, &stats, now);
	if (now >= status->next_stats_ns)
		status->next_stats_ns = next_due_ns(status->next_stats_ns, status->stats_ns, now);
	if (status->next_progress_ns && now >= status->next_progress_ns) {
		show_progress(status, stats.captured);
		status->next_progress_ns = now + PROGRESS_PERIOD_NS;
	}
	if (stats.passed_over_ipv6 && !status->source->families && !status->told_of_ipv6) {
		say("IPv6 packets are being passed over; -46 would show them");
		status->told_of_ipv6 = true;
	}
	/* A file's drops are history: the last line tells them. */
	if (stats.dropped == status->reported_drops || status->source->file)
		return status->next_stats_ns;
	if (now < status->next_drops_ns)
		return MIN(status->next_stats_ns, status->next_drops_ns);
	say("dropped %" PRIu64 " packets because the buffer was full; -B makes it larger",
	    stats.dropped - status->reported_drops);
	status->reported_drops = stats.dropped;
	status->next_drops_ns = now + NS_PER_SEC;
	return status->next_stats_ns;
}

static void say_if_exit_waits(const struct status *status, bool output_complete)
{
	unsigned int count = count_interfaces(status);

	if (status->source->file || status->source->flags & IPRING_ONLY_DROPS ||
	    info_of(status).hook == IPRING_HOOK_CLSACT || count <= QUICK_EXIT_INTERFACES)
		return;
	say("%sthe exit waits for the kernel to release the hooks of %u interfaces one by one",
	    output_complete ? "the output is complete; " : "", count);
}

static void say_unwritten(const struct output *output, bool with_name)
{
	if (!output->lost || output_reader_left(output))
		return;
	say("%" PRIu64 " of the captured packets were not written%s%s", output->lost,
	    with_name ? " to " : "", with_name ? output->name : "");
}

static void say_listen_overflows(const struct status *status)
{
	const uint64_t count = ipring_listen_overflows(status->capture);

	if (count)
		say("%" PRIu64 " TCP_LISTEN_OVERFLOW (a server's accept queue was full), by the "
		    "kernel's counter for all ports; 'ss -ltn' shows the queues",
		    count);
}

static void say_summary(const struct status *status, const struct ipring_stats *stats)
{
	char directions[64] = "";

	if (status->source->interfaces || stats->incoming || stats->outgoing)
		snprintf(directions, sizeof(directions), " (%" PRIu64 " in, %" PRIu64 " out)",
			 stats->incoming, stats->outgoing);
	say("%" PRIu64 " packets captured%s, %" PRIu64 " dropped", stats->captured, directions,
	    stats->dropped);
}

void status_end(struct status *status, struct output *const *outputs, unsigned int output_count,
		bool output_complete)
{
	struct ipring_stats stats = stats_of(status->capture);

	status_clear_progress(status);
	if (stats.incomplete || stats.evicted || stats.conflicting)
		say("datagrams not reassembled: %" PRIu64 " incomplete, %" PRIu64
		    " evicted, %" PRIu64 " with conflicting fragments",
		    stats.incomplete, stats.evicted, stats.conflicting);
	if (stats.duplicates)
		say("%" PRIu64 " duplicate fragments were left out", stats.duplicates);
	for (unsigned int i = 0; i < output_count; i++)
		say_unwritten(outputs[i], output_count > 1);
	say_if_exit_waits(status, output_complete);
	say_not_chosen("time", stats.passed_over_earlier, "earlier", stats.passed_over_later,
		       "later");
	say_passed_over(status, &stats);
	say_not_chosen("owner", stats.passed_over_owned, "of other owners",
		       stats.passed_over_unowned, "of no known owner");
	say_listen_overflows(status);
	say_summary(status, &stats);
}
