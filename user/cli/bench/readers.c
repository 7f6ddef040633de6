// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "bench.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "run/messages.h"

/* The least that holds an IPv4 and a TCP header, which favours the sockets. */
#define HEADERS_SNAPLEN 40
#define BLOCK_SIZE_MAX	(1 << 20)
#define BLOCKS_MIN	8
#define FRAME_SIZE	2048
#define SOURCE_OFFSET	12

static volatile sig_atomic_t stopped;
static struct ipring *running;
static int socket_fd = -1;

/* The one handler of all three. It reads IPv4's addresses, or as much of IPv6's. */
static __attribute__((noinline)) void count(struct counters *counters, bool outgoing,
					    const uint8_t *ip, uint32_t len)
{
	uint32_t addresses[2];

	memcpy(addresses, ip + SOURCE_OFFSET, sizeof(addresses));
	counters->address_hash += addresses[0] ^ addresses[1];
	counters->bytes += len;
	__atomic_store_n(&counters->packets[outgoing], counters->packets[outgoing] + 1,
			 __ATOMIC_RELAXED);
}

static void on_interrupt(int signal)
{
	(void)signal;
	stopped = true;
	if (running)
		ipring_stop(running);
	alarm(1); /* in case this came just before a blocking call */
}

static void announce_ready(struct counters *counters)
{
	const struct sigaction action = { .sa_handler = on_interrupt };

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGALRM, &action, NULL);
	__atomic_store_n(&counters->ready, true, __ATOMIC_RELEASE);
}

static void on_packet(void *counters, const struct ipring_packet *packet)
{
	static const uint8_t no_header[SOURCE_OFFSET + 8];

	count(counters, packet->direction == IPRING_OUT,
	      likely(packet->has & IPRING_HAS_IP) ? packet->ip : no_header, packet->len);
}

int read_with_ipring(const struct reader_settings *settings, struct counters *counters)
{
	struct ipring_options options = {
		.size = sizeof(options),
		.interfaces = settings->interface,
		.families = settings->family,
		.on_packet = on_packet,
		.ctx = counters,
		.buffer_size = settings->buffer_size,
		.latency_ms = settings->latency_ms,
		.snaplen = settings->snaplen,
		.flags = (settings->latency_ms ? 0 : IPRING_IMMEDIATE) |
			 (settings->low_precision ? IPRING_LOW_PRECISION : 0),
	};
	struct ipring_error error;
	int err = ipring_open(&options, &running, &error);
	struct ipring *capture = running;

	if (err)
		return library_failure(err, error.message);
	announce_ready(counters);
	err = ipring_run(capture);
	if (err)
		say("%s", ipring_last_error(capture));
	counters->dropped = stats_of(capture).dropped;
	running = NULL;
	ipring_close(capture);
	return err;
}

/* What a socket keeps of a packet of this version, from its IP header on; 0 rejects it. */
static uint32_t ip_snaplen(const struct reader_settings *settings, enum bench_family family)
{
	uint32_t headers = ETH_HLEN + HEADERS_SNAPLEN + extra_header_len(family);

	return settings->family & family ? MAX(settings->snaplen, headers) - ETH_HLEN : 0;
}

static uint32_t ip_len(const uint8_t *ip)
{
	if (*ip >> 4 == 6)
		return sizeof(struct ip6_hdr) + (ip[4] << 8 | ip[5]);
	return ip[2] << 8 | ip[3];
}

/* Keeps the family and cuts it to length in the kernel. Nothing arrives before start_socket(). */
static int open_socket(const struct reader_settings *settings)
{
	struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_PROTOCOL),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_IP, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, ip_snaplen(settings, BENCH_IPV4)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ETH_P_IPV6, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, ip_snaplen(settings, BENCH_IPV6)),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	struct sock_fprog filter = { ARRAY_SIZE(code), code };

	socket_fd = socket(AF_PACKET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (socket_fd < 0 ||
	    setsockopt(socket_fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)))
		return errno_failure("cannot open a packet socket: %m");
	return 0;
}

static int start_socket(const struct reader_settings *settings, struct counters *counters)
{
	/* "any" has no index, and 0 binds to every interface. */
	struct sockaddr_ll address = { .sll_family = AF_PACKET,
				       .sll_protocol = htons(ETH_P_ALL),
				       .sll_ifindex = (int)if_nametoindex(settings->interface) };

	if (bind(socket_fd, (struct sockaddr *)&address, sizeof(address)))
		return errno_failure("cannot bind the packet socket: %m");
	announce_ready(counters);
	return 0;
}

static int note_socket_drops(struct counters *counters)
{
	struct tpacket_stats_v3 stats = { 0 };

	if (getsockopt(socket_fd, SOL_PACKET, PACKET_STATISTICS, &stats,
		       &(socklen_t){ sizeof(stats) }))
		return errno_failure("cannot read the packet socket's drops: %m");
	counters->dropped = stats.tp_drops;
	return 0;
}

int read_with_recvfrom(const struct reader_settings *settings, struct counters *counters)
{
	static uint8_t packet[IPRING_SNAPLEN_MAX];
	int size = (int)MIN(settings->buffer_size, INT32_MAX / 2), err = open_socket(settings);

	if (!err && setsockopt(socket_fd, SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size)))
		err = errno_failure("cannot size the packet socket's buffer: %m");
	if (!err)
		err = start_socket(settings, counters);
	while (!err && !stopped) {
		struct sockaddr_ll from = { 0 };

		if (recvfrom(socket_fd, packet, sizeof(packet), 0, (struct sockaddr *)&from,
			     &(socklen_t){ sizeof(from) }) >= 0)
			count(counters, from.sll_pkttype == PACKET_OUTGOING, packet,
			      ip_len(packet));
	}
	return err ?: note_socket_drops(counters);
}

static void read_block(const struct tpacket_block_desc *block, struct counters *counters)
{
	const uint8_t *at = (const uint8_t *)block + block->hdr.bh1.offset_to_first_pkt;

	for (uint32_t left = block->hdr.bh1.num_pkts; left; left--) {
		const struct tpacket3_hdr *header = (const struct tpacket3_hdr *)at;
		const struct sockaddr_ll *from =
			(const struct sockaddr_ll *)(at + TPACKET_ALIGN(sizeof(*header)));

		count(counters, from->sll_pkttype == PACKET_OUTGOING, at + header->tp_net,
		      header->tp_len);
		at += header->tp_next_offset;
	}
}

int read_with_tpacket(const struct reader_settings *settings, struct counters *counters)
{
	size_t block_size = MIN(settings->buffer_size / BLOCKS_MIN, BLOCK_SIZE_MAX);
	struct tpacket_req3 request = { .tp_block_size = block_size,
					.tp_block_nr = settings->buffer_size / block_size,
					.tp_frame_size = FRAME_SIZE,
					.tp_frame_nr = settings->buffer_size / FRAME_SIZE,
					.tp_retire_blk_tov = settings->latency_ms ?: 1 };
	int version = TPACKET_V3, err = open_socket(settings);
	uint8_t *ring = MAP_FAILED;
	uint64_t last_block = 0;

	if (err)
		return err;
	if (!setsockopt(socket_fd, SOL_PACKET, PACKET_VERSION, &version, sizeof(version)) &&
	    !setsockopt(socket_fd, SOL_PACKET, PACKET_RX_RING, &request, sizeof(request)))
		ring = mmap(NULL, settings->buffer_size, PROT_READ | PROT_WRITE, MAP_SHARED,
			    socket_fd, 0);
	if (ring == MAP_FAILED)
		return errno_failure("cannot set up a TPACKET_V3 ring: %m");
	err = start_socket(settings, counters);
	for (size_t next = 0; !err;) {
		struct tpacket_block_desc *block = (void *)(ring + next * block_size);
		uint32_t *state = &block->hdr.bh1.block_status;

		if (__atomic_load_n(state, __ATOMIC_ACQUIRE) & TP_STATUS_USER) {
			last_block = block->hdr.bh1.seq_num;
			read_block(block, counters);
			__atomic_store_n(state, TP_STATUS_KERNEL, __ATOMIC_RELEASE);
			next = (next + 1) % request.tp_block_nr;
		} else if (stopped) {
			/* The open block's packets were captured too; its timer is not yet due. */
			counters->packets[0] +=
				block->hdr.bh1.seq_num > last_block ? block->hdr.bh1.num_pkts : 0;
			break;
		} else {
			poll(&(struct pollfd){ .fd = socket_fd, .events = POLLIN }, 1, -1);
		}
	}
	return err ?: note_socket_drops(counters);
}
