// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "observed_report.h"

#include <inttypes.h>
#include <net/ethernet.h>
#include <stdio.h>

#include "json.h"
#include "run/messages.h"

static double percent(const struct observed *observed, uint64_t packets)
{
	return 100 * (double)packets / (double)observed->packets;
}

void print_observed_text(const struct observed *observed)
{
	uint64_t other = observed->packets - observed->tcp - observed->udp - observed->icmp;
	double mean_size = (double)observed->bytes / (double)observed->packets;

	printf("%s seen on %s in %.1f s:\n", family_name(observed->family), observed->interfaces,
	       (double)observed->duration_ns / NS_PER_SEC);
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
		    family_name(observed->family));
	if (observed->dropped)
		say("%" PRIu64 " packets came too fast to look at, and count only in the rate",
		    observed->dropped);
}
