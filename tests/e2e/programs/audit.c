// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * audit IFACES HOOK SNAPLEN: checks flood's outgoing packets until SIGINT, stalling now and then.
 * Prints how many were captured and dropped, and how many were repeated, torn or out of order.
 */
#include <arpa/inet.h>
#include <inttypes.h>
#include <ipring.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STALL_EVERY 300000
#define STALL_US    100000

static struct ipring *capture;
static uint64_t next_number[256], last_time_ns, seen, faults;

static void check(void *ctx, const struct ipring_packet *packet)
{
	uint32_t src, dst;

	memcpy(&src, packet->src, sizeof(src));
	memcpy(&dst, packet->dst, sizeof(dst));
	faults += packet->malformed || src != ~dst || packet->len != 50 || packet->sport > 255 ||
		  ntohl(src) < next_number[packet->sport % 256] || packet->time_ns < last_time_ns;
	next_number[packet->sport % 256] = ntohl(src) + 1ULL;
	last_time_ns = packet->time_ns;
	if (++seen % STALL_EVERY == 0)
		usleep(STALL_US);
}

static void stop(int signal)
{
	ipring_stop(capture); /* NOLINT(bugprone-signal-handler): it is documented as safe */
}

int main(int argc, char **argv)
{
	struct ipring_options options = { .size = sizeof(options),
					  .interfaces = argv[1],
					  .on_outgoing = check,
					  .filter = "udp dst port 9",
					  .buffer_size = 1 << 20,
					  .snaplen = strtoul(argv[3], NULL, 10) };
	struct ipring_stats stats = { .size = sizeof(stats) };
	struct ipring_error error;
	int err;

	while (strcmp(ipring_hook_name(options.hook), argv[2]) != 0)
		options.hook++;
	if (ipring_open(&options, &capture, &error))
		return fprintf(stderr, "%s\n", error.message) > 0;
	signal(SIGINT, stop);
	fputs("listening on\n", stderr);
	err = ipring_run(capture);
	ipring_stats(capture, &stats);
	printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", stats.captured, stats.dropped, faults);
	ipring_close(capture);
	return err != 0;
}
