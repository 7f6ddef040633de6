// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "bench.h"

#include <inttypes.h>
#include <net/ethernet.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "hash.h"
#include "run/messages.h"

#define DRAIN_BUDGET	   4096
#define POLL_MS		   20
#define PROTO_EXPERIMENTAL 253 /* stands in where the IP header is broken */

/* Numbers keys in the order in which they appear. A key is known by its hash. */
struct numbering {
	struct bucket {
		uint64_t hash; /* 0 if free */
		uint32_t number;
	} *buckets;
	uint32_t count;
};

#define BUCKETS (2 * FLOWS_MAX)

struct observer {
	struct observed *observed;
	struct numbering flows, hosts;
	unsigned short random_state[3];
};

static volatile sig_atomic_t interrupted;

static void on_interrupt(int signal)
{
	(void)signal;
	interrupted = true;
}

/* Once FLOWS_MAX keys have a number, a new one borrows the spare number. */
static uint32_t number_of(struct numbering *numbering, uint64_t hash, uint32_t spare)
{
	struct bucket *buckets = numbering->buckets;
	size_t at = hash_below(hash * GOLDEN_RATIO, BUCKETS);

	hash = hash ?: 1;
	while (buckets[at].hash && buckets[at].hash != hash)
		at = (at + 1) % BUCKETS;
	if (!buckets[at].hash && numbering->count < FLOWS_MAX)
		buckets[at] = (struct bucket){ hash, numbering->count++ };
	return buckets[at].hash ? buckets[at].number : spare;
}

/* Flows between the same hosts stay so, since tcpdump slows down with each address it meets. */
static struct flow flow_of(struct observer *observer, const struct ipring_packet *packet)
{
	uint32_t spare = observer->observed->packets % FLOWS_MAX;
	size_t len = packet->family == AF_INET6 ? 16 : 4;
	bool out = packet->direction == IPRING_OUT;
	uint64_t hosts = FNV_START, flow = FNV_START;

	if (packet->has & IPRING_HAS_IP) {
		hosts = hash_fnv(hosts, out ? packet->src : packet->dst, len);
		hosts = hash_fnv(hosts, out ? packet->dst : packet->src, len);
		flow = hash_add(hosts, packet->proto);
	}
	if (packet->has & IPRING_HAS_PORTS)
		flow = hash_add(hash_add(flow, out ? packet->sport : packet->dport),
				out ? packet->dport : packet->sport);
	return (struct flow){ .hosts = number_of(&observer->hosts, hosts, spare),
			      .port = number_of(&observer->flows, flow, spare) };
}

static struct frame_kind kind_of(const struct ipring_packet *packet)
{
	struct frame_kind kind = { .family = packet->family == AF_INET6 ? BENCH_IPV6 : BENCH_IPV4,
				   .proto = PROTO_EXPERIMENTAL,
				   .port = UDP_PORT,
				   .reply = packet->direction == IPRING_OUT };

	if (packet->has & IPRING_HAS_IP) {
		kind.proto = packet->proto;
		kind.later_fragment = packet->fragment_offset;
	}
	if (packet->has & IPRING_HAS_TCP) {
		kind.port = TCP_PORT;
		kind.segments = packet->segments;
		kind.tcp_options_len =
			MAX(packet->l4_header_len, sizeof(struct tcphdr)) - sizeof(struct tcphdr);
	}
	kind.size = MIN(MAX(ETH_HLEN + packet->len, headers_len(&kind)), FRAME_SIZE_MAX);
	return kind;
}

static void on_packet(void *ctx, const struct ipring_packet *packet)
{
	struct observer *observer = ctx;
	struct observed *observed = observer->observed;
	struct shape shape = { kind_of(packet), flow_of(observer, packet) };
	uint64_t slot = observed->packets++;

	observed->outgoing += packet->direction == IPRING_OUT;
	observed->tcp += shape.kind.proto == IPPROTO_TCP;
	observed->udp += shape.kind.proto == IPPROTO_UDP;
	observed->icmp += shape.kind.proto == IPPROTO_ICMP || shape.kind.proto == IPPROTO_ICMPV6;
	observed->ipv6 += shape.kind.family == BENCH_IPV6;
	observed->offloaded += packet->segments > 1;
	observed->oversized += ETH_HLEN + packet->len > FRAME_SIZE_MAX;
	observed->without_ethernet += !packet->iface->ethernet;
	observed->bytes += packet->len;
	observed->smallest = MIN(observed->smallest, packet->len);
	observed->largest = MAX(observed->largest, packet->len);

	/* Reservoir sampling: early and late packets have the same chance to stay. */
	if (slot >= SHAPES_MAX)
		slot = (uint64_t)(erand48(observer->random_state) * (double)observed->packets);
	if (slot < SHAPES_MAX)
		observed->shapes[slot] = shape;
}

static int watch(struct ipring *capture, uint64_t duration_ns, struct observed *observed)
{
	const struct sigaction action = { .sa_handler = on_interrupt };
	struct pollfd readable = { .fd = ipring_fd(capture), .events = POLLIN };
	uint64_t start = monotonic_ns(), elapsed;
	struct ipring_stats stats;
	struct sigaction before;
	int drained = 0;

	sigaction(SIGINT, &action, &before);
	say("listening on %s, %s only; Ctrl-C goes on to the measuring", observed->interfaces,
	    family_words(observed->family)->name);
	while (drained >= 0 && !interrupted && (elapsed = monotonic_ns() - start) < duration_ns) {
		show_progress("watching", (double)elapsed / (double)duration_ns);
		if (drained < DRAIN_BUDGET)
			poll(&readable, 1, POLL_MS);
		drained = ipring_drain(capture, DRAIN_BUDGET);
	}
	ipring_stop(capture);
	observed->duration_ns = monotonic_ns() - start;
	sigaction(SIGINT, &before, NULL);
	end_progress();
	if (drained >= 0)
		drained = ipring_run(capture);
	stats = stats_of(capture);
	observed->dropped = stats.dropped;
	observed->passed_over =
		stats.passed_over_ipv4 + stats.passed_over_ipv6 + stats.passed_over_other;
	return drained < 0 ? failure(drained, "%s", ipring_last_error(capture)) : 0;
}

static int capture_into(struct observer *observer, const struct bench_options *options)
{
	const struct ipring_options library = {
		.size = sizeof(library),
		.interfaces = options->source.library.interfaces,
		.directions = wanted_directions(options->source.direction),
		.families = options->family,
		.snaplen = IPRING_SNAPLEN_HEADERS,
		.on_packet = on_packet,
		.ctx = observer,
	};
	struct ipring_error error;
	struct ipring *capture;
	int err = ipring_open(&library, &capture, &error);

	if (err)
		return library_failure(err, error.message);
	err = watch(capture, options->run.duration_ns, observer->observed);
	ipring_close(capture);
	return err;
}

int observe(const struct bench_options *options, struct observed *observed)
{
	const char *names = options->source.library.interfaces;
	struct bucket *buckets = calloc(BUCKETS, 2 * sizeof(*buckets));
	struct observer observer = { .observed = observed };
	int err;

	if (!buckets)
		return out_of_memory();
	observer.flows.buckets = buckets;
	observer.hosts.buckets = buckets + BUCKETS;
	escape(observed->interfaces, names, strnlen(names, SHOWN_NAMES_MAX), ESCAPE_MESSAGE);
	observed->family = options->family;
	observed->smallest = UINT32_MAX;
	err = capture_into(&observer, options);
	observed->flows = observer.flows.count;
	observed->shape_count = MIN(observed->packets, SHAPES_MAX);
	free(buckets);
	if (!err && !observed->packets)
		return failure(
			-ENODATA,
			"no %s packet crossed %s in %.1f s (other frames: %" PRIu64 "), so there "
			"is nothing to reproduce: try a longer --duration, or 'ipring bench' alone",
			family_words(options->family)->name, names,
			(double)observed->duration_ns / NS_PER_SEC, observed->passed_over);
	return err;
}

double observed_rate(const struct observed *observed)
{
	return (double)(observed->packets + observed->dropped) * NS_PER_SEC /
	       (double)observed->duration_ns;
}

static double percent(const struct observed *observed, uint64_t packets)
{
	return 100 * (double)packets / (double)observed->packets;
}

void print_observed_text(const struct observed *observed)
{
	uint64_t other = observed->packets - observed->tcp - observed->udp - observed->icmp;
	double mean_size = (double)observed->bytes / (double)observed->packets;

	printf("%s seen on %s in %.1f s:\n", family_words(observed->family)->name,
	       observed->interfaces, (double)observed->duration_ns / NS_PER_SEC);
	printf("  packets     %" PRIu64 "\n", observed->packets + observed->dropped);
	printf("  rate        %.1f packets a second, %.2f Mbit/s\n", observed_rate(observed),
	       8 * mean_size * observed_rate(observed) / 1e6);
	printf("  directions  %.0f%% in, %.0f%% out\n",
	       percent(observed, observed->packets - observed->outgoing),
	       percent(observed, observed->outgoing));
	printf("  sizes       %u to %u bytes, %.0f on average; %.0f%% offloaded\n",
	       observed->smallest, observed->largest, mean_size,
	       percent(observed, observed->offloaded));
	printf("  versions    %.0f%% IPv4, %.0f%% IPv6\n",
	       percent(observed, observed->packets - observed->ipv6),
	       percent(observed, observed->ipv6));
	printf("  protocols   %.0f%% TCP, %.0f%% UDP, %.0f%% ICMP, %.0f%% other\n",
	       percent(observed, observed->tcp), percent(observed, observed->udp),
	       percent(observed, observed->icmp), percent(observed, other));
	printf("  flows       %u%s\n\n", observed->flows,
	       observed->flows == FLOWS_MAX ? " or more" : "");
	fflush(stdout);
}

void print_observed_json(const struct observed *observed)
{
	printf(",\"observed\":{\"seconds\":%.3f,\"pps\":%.1f",
	       (double)observed->duration_ns / NS_PER_SEC, observed_rate(observed));
	print_json_count("packets", observed->packets);
	print_json_count("dropped", observed->dropped);
	print_json_count("incoming", observed->packets - observed->outgoing);
	print_json_count("outgoing", observed->outgoing);
	print_json_count("bytes", observed->bytes);
	print_json_count("smallest", observed->smallest);
	print_json_count("largest", observed->largest);
	print_json_count("offloaded", observed->offloaded);
	print_json_count("ipv4", observed->packets - observed->ipv6);
	print_json_count("ipv6", observed->ipv6);
	print_json_count("passed_over", observed->passed_over);
	print_json_count("tcp", observed->tcp);
	print_json_count("udp", observed->udp);
	print_json_count("icmp", observed->icmp);
	print_json_count("flows", observed->flows);
	putchar('}');
}

void say_differences(const struct observed *observed)
{
	if (observed_rate(observed) < RATE_MIN)
		say("%.1f packets a second are too few to measure, so they are reproduced at %d",
		    observed_rate(observed), RATE_MIN);
	if (observed->without_ethernet)
		say("%" PRIu64 " packets had no Ethernet header, and are reproduced with one",
		    observed->without_ethernet);
	if (observed->oversized)
		say("%" PRIu64
		    " packets were longer than %d bytes, and are reproduced at that size",
		    observed->oversized, FRAME_SIZE_MAX - ETH_HLEN);
	if (observed->passed_over)
		say("%" PRIu64 " frames were not %s, and are not reproduced", observed->passed_over,
		    family_words(observed->family)->name);
	if (observed->dropped)
		say("%" PRIu64 " packets came too fast to look at, and count only in the rate",
		    observed->dropped);
}
