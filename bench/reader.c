// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * reader CPUS: prints the reader's CPU time for each packet, in ns, from the per-CPU buffers and
 * the ring to a handler. A fake kernel side gives each packet to a CPU at random, as a NIC's hash
 * of many flows does, and a round begins whenever the real one would wake the reader for a backlog.
 */
#include <stdio.h>
#include <time.h>

#include "../tests/unit/producer.h"
#include "live/reader.h"

#define PACKETS	    4000000
#define BATCH_LIMIT 4096
#define BACKLOG	    (1 << 20)

/* IPv4 and UDP, from 10.0.0.1:1024 to 10.0.0.2:9. */
static const uint8_t headers[] = "\x45\0\0\x1c\0\0\0\0\x40\x11\0\0\x0a\0\0\x01\x0a\0\0\x02"
				 "\x04\0\0\x09\0\x08\0\0";

static void ignore(void *ctx, const struct ipring_packet *packet)
{
}

static uint64_t cpu_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * NS_PER_SEC + now.tv_nsec;
}

/* Returns the reader's CPU time, or 0 if it did not deliver every packet. */
static uint64_t measure(struct producer *producer, struct delivery *delivery, uint64_t *sent)
{
	struct merge *merge = merge_new(&producer->shared);
	uint64_t random = 0x9e3779b97f4a7c15, spent = 0, start;

	while (merge && *sent < PACKETS) {
		for (; merge_backlog(merge) < BACKLOG; ++*sent)
			producer_packet(producer,
					random_below(&random, producer->shared.cpu_buffer_count),
					sizeof(headers) - 1);
		start = cpu_ns();
		if (merge_begin(merge, delivery->clock))
			break;
		deliver_round(delivery, merge, capture_delivered(delivery->capture) + INT32_MAX);
		spent += cpu_ns() - start;
	}
	merge_free(merge);
	return capture_delivered(delivery->capture) == *sent ? spent : 0;
}

int main(int argc, char **argv)
{
	static const struct change appeared = { .kind = CHANGE_APPEARED, .device.index = 1 };
	static struct ipring capture = { .handlers[IPRING_IN] = ignore };
	static const struct departure departures[DEPARTURE_BUCKETS];
	static const enum ipring_hook hook = IPRING_HOOK_TCX;
	static const struct boot_clock clock;
	static struct interfaces interfaces;
	struct delivery delivery = { .capture = &capture,
				     .interfaces = &interfaces,
				     .clock = &clock,
				     .incoming_hook = &hook };
	unsigned int cpus = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
	struct producer *producer;
	uint64_t sent = 0, spent = 0;

	if (!cpus) {
		fputs("usage: reader CPUS\n", stderr);
		return 2;
	}
	producer = producer_new(cpus, IPRING_BUFFER_DEFAULT, BATCH_LIMIT);
	producer->bytes = headers;
	interfaces_init(&interfaces, departures, NULL);
	if (!interfaces_apply(&interfaces, &appeared))
		spent = measure(producer, &delivery, &sent);
	interfaces_free(&interfaces);
	producer_free(producer);
	if (!spent) {
		fputs("reader: packets were lost\n", stderr);
		return 1;
	}
	printf("%.1f\n", (double)spent / (double)sent);
	return 0;
}
