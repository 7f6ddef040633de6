// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "traffic.h"

#include <errno.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <string.h>
#include <unistd.h>

#include "run/messages.h"

#define STREAM_PORT	  5001
#define STREAM_TIMEOUT_NS (5 * NS_PER_SEC)
#define HEADERS_LEN	  (ETH_HLEN + sizeof(struct iphdr))

/* Both are the flows' own: 198.18.0.0/15 is set aside for benchmarks. */
#define CLIENT_NET 0xc6120000
#define SERVER_NET 0xc6130000

#define DNS_QUESTION "\3www\7example\3com\0\0\1\0\1"
static const char dns_query[] = "\x12\x34\1\0\0\1\0\0\0\0\0\0" DNS_QUESTION;
static const char dns_answer[] = "\x12\x34\x81\x80\0\1\0\3\0\0\0\0" DNS_QUESTION
				 "\xc0\x0c\0\5\0\1\0\0\1\x2c\0\7\4edge\xc0\x10"
				 "\xc0\x2d\0\1\0\1\0\0\0\x3c\0\4\xc0\0\2\x50"
				 "\xc0\x2d\0\1\0\1\0\0\0\x3c\0\4\xc0\0\2\x51";

struct frame_kind {
	uint8_t proto;
	uint16_t port;
	uint16_t size;
	const char *payload; /* or zeros */
};

#define DNS_FRAME(message)                                                                  \
	{                                                                                   \
		IPPROTO_UDP, 53, HEADERS_LEN + sizeof(struct udphdr) + sizeof(message) - 1, \
			message                                                             \
	}

static const struct frame_kind mix[] = {
	{ IPPROTO_TCP, 443, 1514, NULL },  { IPPROTO_TCP, 443, 60, NULL },
	{ IPPROTO_UDP, 4000, 1242, NULL }, DNS_FRAME(dns_query),
	{ IPPROTO_TCP, 443, 1514, NULL },  { IPPROTO_TCP, 443, 60, NULL },
	{ IPPROTO_TCP, 443, 583, NULL },   { IPPROTO_UDP, 4000, 214, NULL },
	{ IPPROTO_TCP, 443, 60, NULL },	   DNS_FRAME(dns_answer),
};

static uint32_t scramble(uint32_t value)
{
	value = (value ^ value >> 16) * 0x45d9f3b;
	value = (value ^ value >> 16) * 0x45d9f3b;
	return value ^ value >> 16;
}

static void put_ip_header(uint8_t *to, struct frame_kind kind, uint32_t flow, uint32_t number)
{
	struct iphdr ip = { .version = 4,
			    .ihl = 5,
			    .tot_len = htons(kind.size - ETH_HLEN),
			    .id = htons(number),
			    .frag_off = htons(IP_DF),
			    .ttl = 64,
			    .protocol = kind.proto,
			    .saddr = htonl(CLIENT_NET | (flow * 40503 & 0xffff)),
			    .daddr = htonl(SERVER_NET | (scramble(flow) & 0xff00) | flow >> 16) };
	uint16_t words[sizeof(ip) / 2];
	uint32_t sum = 0;

	memcpy(words, &ip, sizeof(ip));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		sum += words[i];
	ip.check = ~(sum % 0xffff);
	memcpy(to, &ip, sizeof(ip));
}

/* To another host's MAC address, so that the stack drops the frame as early as it can. */
static void put_frame(uint8_t *frame, struct frame_kind kind, uint32_t flow, uint32_t number)
{
	static const uint8_t ethernet[ETH_HLEN] = { 2, 0, 0, 0, 0, 9, 2, 0, 0, 0, 0, 1, 8, 0 };
	uint16_t source = htons(32768 + scramble(~flow) % 28232);
	uint8_t *transport = frame + HEADERS_LEN;

	memcpy(frame, ethernet, ETH_HLEN);
	put_ip_header(frame + ETH_HLEN, kind, flow, number);
	if (kind.proto == IPPROTO_TCP) {
		struct tcphdr tcp = { .th_sport = source,
				      .th_dport = htons(kind.port),
				      .th_seq = htonl(scramble(flow) + number),
				      .th_ack = htonl(scramble(flow + 1)),
				      .th_off = 5,
				      .th_flags = TH_ACK | (number & 4 ? TH_PUSH : 0),
				      .th_win = htons(502) };

		memcpy(transport, &tcp, sizeof(tcp));
	} else {
		struct udphdr udp = { .uh_sport = source,
				      .uh_dport = htons(kind.port),
				      .uh_ulen = htons(kind.size - HEADERS_LEN) };

		memcpy(transport, &udp, sizeof(udp));
		if (kind.payload)
			memcpy(transport + sizeof(udp), kind.payload,
			       kind.size - HEADERS_LEN - sizeof(udp));
	}
}

void burst_fill(struct burst *burst, const struct workload *workload, unsigned int count)
{
	burst->count = count;
	for (unsigned int i = 0; i < count; i++) {
		uint64_t number = burst->next_number++;
		/* At random: in a fixed cycle the CPU would learn every branch. */
		uint32_t flow = scramble(number) % workload->flows;
		struct frame_kind kind = { IPPROTO_TCP, 443, workload->frame_size, NULL };

		if (workload->preset == PRESET_MIX)
			kind = mix[scramble(~number) % ARRAY_SIZE(mix)];
		else if (workload->preset == PRESET_FLOOD && flow % 2)
			kind = (struct frame_kind){ IPPROTO_UDP, 4000, workload->frame_size, NULL };
		put_frame(burst->frames[i], kind, flow, number);
		burst->vectors[i] = (struct iovec){ burst->frames[i], kind.size };
		burst->messages[i].msg_hdr.msg_iov = &burst->vectors[i];
		burst->messages[i].msg_hdr.msg_iovlen = 1;
	}
}

static int open_packet_socket(const struct pair *pair, enum end end, int *fd)
{
	struct sockaddr_ll address = { .sll_family = AF_PACKET };
	int err = pair_enter(pair, end);

	if (err)
		return err;
	address.sll_ifindex = (int)if_nametoindex(PAIR_INTERFACE);
	*fd = socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0);
	if (*fd < 0 || bind(*fd, (struct sockaddr *)&address, sizeof(address)))
		return errno_failure("cannot open a packet socket: %m");
	return 0;
}

static int open_stream(struct path *path, const struct pair *pair)
{
	struct sockaddr_in server = pair_address(FAR, STREAM_PORT);
	int err = pair_enter(pair, FAR), listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

	/* An earlier stream may linger on the port. */
	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	if (!err &&
	    (bind(listener, (struct sockaddr *)&server, sizeof(server)) || listen(listener, 1)))
		err = errno_failure("cannot listen for the TCP stream: %m");
	if (!err)
		err = pair_enter(pair, NEAR);
	path->fds[NEAR] = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
	if (!err && connect(path->fds[NEAR], (struct sockaddr *)&server, sizeof(server)))
		err = errno_failure("cannot connect the TCP stream: %m");
	if (!err)
		path->fds[FAR] = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	for (int end = FAR; end <= NEAR && !err; end++)
		setsockopt(path->fds[end], IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
	close(listener);
	return err;
}

int path_open(struct path *path, const struct pair *pair, const struct workload *workload)
{
	int err;

	if (workload->preset == PRESET_BULK)
		return open_stream(path, pair);
	err = open_packet_socket(pair, FAR, &path->fds[FAR]);
	if (!err)
		err = open_packet_socket(pair, NEAR, &path->fds[NEAR]);
	return err;
}

void path_close(const struct path *path)
{
	close(path->fds[FAR]);
	close(path->fds[NEAR]);
}

static int send_all(int fd, struct mmsghdr *messages, unsigned int count)
{
	while (count) {
		int sent = sendmmsg(fd, messages, count, 0);

		/* ENOBUFS: the peer's queue is full for the moment. */
		if (sent < 0 && errno != EINTR && errno != ENOBUFS)
			return errno_failure("cannot send: %m");
		if (sent > 0) {
			messages += sent;
			count -= sent;
		}
	}
	return 0;
}

int path_send(const struct path *path, struct burst *burst, enum direction direction)
{
	unsigned int incoming = direction == DIRECTION_IN ? burst->count : 0;
	int err;

	/* Bursts of one frame take turns. */
	if (direction == DIRECTION_INOUT)
		incoming = (burst->count + burst->next_number % 2) / 2;
	err = send_all(path->fds[FAR], burst->messages, incoming);
	if (!err)
		err = send_all(path->fds[NEAR], burst->messages + incoming,
			       burst->count - incoming);
	return err;
}

/* One thread is both ends, so that all the stack's work is on its clock. */
int path_stream(const struct path *path, enum direction direction)
{
	static char bytes[128 << 10];
	enum end from = direction == DIRECTION_OUT ? NEAR : FAR;
	uint64_t deadline = monotonic_ns() + STREAM_TIMEOUT_NS;
	size_t unsent = STREAM_BURST_BYTES, unread = STREAM_BURST_BYTES;

	while (unread) {
		ssize_t moved = send(path->fds[from], bytes,
				     unsent < sizeof(bytes) ? unsent : sizeof(bytes), MSG_DONTWAIT);

		unsent -= moved > 0 ? moved : 0;
		moved = recv(path->fds[!from], bytes, sizeof(bytes), MSG_DONTWAIT);
		unread -= moved > 0 ? moved : 0;
		if (moved <= 0 && monotonic_ns() > deadline)
			return failure(-EIO, "the TCP stream has stalled");
	}
	return 0;
}
