// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * sums IFACES|FILE HOOK [COUNT]: prints each sum of both IP versions, two at a drain, until SIGINT.
 * The last line has the counters.
 */
#include <arpa/inet.h>
#include <inttypes.h>
#include <ipring.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define BUDGET 2

static struct ipring *capture;

static void print_sum(void *ctx, const struct ipring_sum *sum)
{
	char src[INET6_ADDRSTRLEN] = "-", dst[INET6_ADDRSTRLEN] = "-";

	if (sum->has & IPRING_HAS_IP) {
		inet_ntop(sum->family, sum->src, src, sizeof(src));
		inet_ntop(sum->family, sum->dst, dst, sizeof(dst));
	}
	printf("[\"%s\", %u, %u, \"%s\", %u, \"%s\", %u, %" PRIu64 ", %" PRIu64 ", %u, %" PRIu64
	       ", %" PRIu64 ", %u, %u]\n",
	       sum->iface->name, sum->direction, sum->proto, src, sum->sport, dst, sum->dport,
	       sum->packets, sum->bytes, sum->tcp_flags, sum->time_ns, sum->until_ns, sum->tos,
	       sum->vlan);
}

static void stop(int signal)
{
	ipring_stop(capture); /* NOLINT(bugprone-signal-handler): it is documented as safe */
}

int main(int argc, char **argv)
{
	struct ipring_options options = { .size = sizeof(options),
					  .families = IPRING_FAMILY_IP,
					  .buffer_size = IPRING_BUFFER_MIN,
					  .latency_ms = IPRING_LATENCY_MAX,
					  .on_sum = print_sum };
	struct ipring_stats stats = { .size = sizeof(stats) };
	struct ipring_error error;

	if (argc < 3)
		return 2;
	*(strchr(argv[1], '/') ? &options.file : &options.interfaces) = argv[1];
	while (strcmp(ipring_hook_name(options.hook), argv[2]) != 0)
		options.hook++;
	options.count = argc > 3 ? strtoul(argv[3], NULL, 10) : 0;
	if (ipring_open(&options, &capture, &error)) {
		fprintf(stderr, "%s\n", error.message);
		return 1;
	}
	signal(SIGINT, stop);
	fputs("ipring: listening on\n", stderr);
	while (!ipring_ended(capture)) {
		poll(&(struct pollfd){ .fd = ipring_fd(capture), .events = POLLIN }, 1, -1);
		if ((unsigned int)ipring_drain(capture, BUDGET) > BUDGET)
			return 1;
		fflush(stdout);
	}
	ipring_stats(capture, &stats);
	fprintf(stderr,
		"ipring: %" PRIu64 " packets captured (%" PRIu64 " in, %" PRIu64 " out), %" PRIu64
		" dropped\n",
		stats.captured, stats.incoming, stats.outgoing, stats.dropped);
	ipring_close(capture);
	return 0;
}
