// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * flood COUNT IFACE...: one thread an interface, each on its own CPU, sends COUNT UDP frames.
 * The source port is the thread's number and the source address counts from 0; the destination
 * address is its complement. Prints how many the interfaces took. With FLOOD_SYN in the
 * environment, they are TCP SYNs.
 */
#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SECONDS_MAX 900

static char **interfaces;
static uint32_t count;
static atomic_ullong sent;

static void *send_all(void *argument)
{
	size_t thread = (char **)argument - interfaces;
	struct sockaddr_ll to = { .sll_family = AF_PACKET,
				  .sll_ifindex = (int)if_nametoindex(interfaces[thread]) };
	uint8_t frame[64] = { 2,	 [6] = 2, [12] = 8,	 [14] = 0x45, [17] = 50,
			      [22] = 64, 17,	  [35] = thread, [37] = 9,    [39] = 30 };
	int fd = socket(AF_PACKET, SOCK_RAW, 0);
	cpu_set_t cpus;

	if (getenv("FLOOD_SYN")) {
		frame[23] = IPPROTO_TCP;
		frame[46] = 5 << 4;
		frame[47] = TH_SYN;
	}
	CPU_ZERO(&cpus);
	CPU_SET(thread % sysconf(_SC_NPROCESSORS_ONLN), &cpus);
	sched_setaffinity(0, sizeof(cpus), &cpus);
	if (bind(fd, (struct sockaddr *)&to, sizeof(to)))
		exit(1);
	for (uint32_t number = 0; number < count; number++) {
		uint32_t addresses[] = { htonl(number), ~htonl(number) };

		memcpy(frame + 26, addresses, sizeof(addresses));
		/* ENOBUFS: the frame has passed the hook, and found the peer down. */
		if (send(fd, frame, sizeof(frame), 0) < 0 && errno != ENOBUFS)
			exit(1);
	}
	sent += count;
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t threads[argc];

	alarm(SECONDS_MAX);
	count = strtoul(argv[1], NULL, 10);
	interfaces = argv + 2;
	for (int i = 0; i < argc - 2; i++)
		pthread_create(&threads[i], NULL, send_all, interfaces + i);
	for (int i = 0; i < argc - 2; i++)
		pthread_join(threads[i], NULL);
	printf("%llu\n", sent);
	return 0;
}
