// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "bench.h"

#include <errno.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

#include "run/messages.h"

#define STREAM_PORT	  5001
#define STREAM_TIMEOUT_NS (5 * NS_PER_SEC)
#define HEADERS_LEN	  (ETH_HLEN + sizeof(struct iphdr))

#define DNS_QUESTION "\3www\7example\3com\0\0\1\0\1"
static const char dns_query[] = "\x12\x34\1\0\0\1\0\0\0\0\0\0" DNS_QUESTION;
static const char dns_answer[] = "\x12\x34\x81\x80\0\1\0\3\0\0\0\0" DNS_QUESTION
				 "\xc0\x0c\0\5\0\1\0\0\1\x2c\0\7\4edge\xc0\x10"
				 "\xc0\x2d\0\1\0\1\0\0\0\x3c\0\4\xc0\0\2\x50"
				 "\xc0\x2d\0\1\0\1\0\0\0\x3c\0\4\xc0\0\2\x51";

#define FRAME(protocol, bytes) \
	{ .proto = IPPROTO_##protocol, .port = protocol##_PORT, .size = (bytes) }
#define DNS_FRAME(message)      \
	{ .proto = IPPROTO_UDP, \
	  .port = 53,           \
	  .payload = (message), \
	  .size = HEADERS_LEN + sizeof(struct udphdr) + sizeof(message) - 1 }

/* The sizes are those with IPv4. */
static const struct frame_kind mix[] = {
	FRAME(TCP, 1514), FRAME(TCP, 60),	 FRAME(UDP, 1242), DNS_FRAME(dns_query),
	FRAME(TCP, 1514), FRAME(TCP, 60),	 FRAME(TCP, 583),  FRAME(UDP, 214),
	FRAME(TCP, 60),	  DNS_FRAME(dns_answer),
};

const struct preset presets[] = {
	{ .name = "flood", .noun = "frames" },
	{ .name = "download",
	  .noun = "frames",
	  .frame_size = ETH_FRAME_LEN,
	  .flows = 1,
	  .bytes_per_second = 4400000,
	  .direction = DIRECTION_IN,
	  .only_tcp = true },
	{ .name = "bulk", .noun = "one TCP stream with offloads", .is_stream = true },
	{ .name = "mix", .noun = "TCP, UDP and DNS", .mix = mix, .mix_count = ARRAY_SIZE(mix) },
	{ .name = "vxlan",
	  .noun = "frames of VXLAN",
	  .put = put_frame_in_vxlan,
	  .added_len = vxlan_len },
	{ .name = "vlan",
	  .noun = "frames with a VLAN tag",
	  .direction = DIRECTION_IN,
	  .put = put_frame_in_vlan,
	  .added_len = vlan_len },
};

static void fill_from_preset(struct burst *burst, const struct workload *workload)
{
	const struct preset *preset = workload->preset;
	typeof(put_frame) *put = preset->put ?: put_frame;

	for (unsigned int i = 0; i < burst->count; i++) {
		uint64_t number = burst->next_number++;
		/* At random: in a fixed cycle the CPU would learn every branch. */
		uint32_t flow = scramble(number) % workload->flows;
		struct frame_kind kind = FRAME(TCP, workload->frame_size);

		if (preset->mix) {
			kind = preset->mix[scramble(~number) % preset->mix_count];
			kind.size =
				MIN(kind.size + extra_header_len(workload->family), ETH_FRAME_LEN);
		} else if (!preset->only_tcp && flow % 2) {
			kind = (struct frame_kind)FRAME(UDP, workload->frame_size);
		}
		kind.family = workload->family;
		put(burst->frames[i], &kind, (struct flow){ flow, scramble(~flow) }, number);
		burst->vectors[i][0] = (struct iovec){ burst->frames[i], kind.size };
		burst->messages[i].msg_hdr.msg_iov = burst->vectors[i];
		burst->messages[i].msg_hdr.msg_iovlen = 1;
	}
	burst->incoming = workload->direction == DIRECTION_IN ? burst->count : 0;
	/* Bursts of one frame take turns. */
	if (workload->direction == DIRECTION_INOUT)
		burst->incoming = (burst->count + burst->next_number % 2) / 2;
}

static void fill_from_observed(struct burst *burst, const struct observed *observed)
{
	static uint8_t zeros[FRAME_SIZE_MAX];
	unsigned int first_outgoing = burst->count;

	burst->incoming = 0;
	while (burst->incoming < first_outgoing) {
		uint64_t number = burst->next_number++;
		const struct shape *shape =
			&observed->shapes[scramble(number) % observed->shape_count];
		unsigned int i = shape->kind.reply ? --first_outgoing : burst->incoming++;
		unsigned int headers = headers_len(&shape->kind);
		struct iovec *vectors = burst->vectors[i];

		put_frame(burst->frames[i], &shape->kind, shape->flow, number);
		burst->offloads[i] = offload_header(&shape->kind);
		vectors[0] = (struct iovec){ &burst->offloads[i], sizeof(burst->offloads[i]) };
		vectors[1] = (struct iovec){ burst->frames[i], headers };
		vectors[2] = (struct iovec){ zeros, shape->kind.size - headers };
		burst->messages[i].msg_hdr.msg_iov = vectors;
		burst->messages[i].msg_hdr.msg_iovlen = 3;
	}
}

void burst_fill(struct burst *burst, const struct workload *workload, unsigned int count)
{
	burst->count = count;
	if (workload->observed)
		fill_from_observed(burst, workload->observed);
	else
		fill_from_preset(burst, workload);
}

/* Real packets may be offloaded, or as long as any link allows. */
static int allow_large_frames(int fd)
{
	struct ifreq mtu = { .ifr_name = PAIR_INTERFACE, .ifr_mtu = FRAME_SIZE_MAX - ETH_HLEN };

	if (ioctl(fd, SIOCSIFMTU, &mtu) ||
	    setsockopt(fd, SOL_PACKET, PACKET_VNET_HDR, &(int){ 1 }, sizeof(int)))
		return errno_failure("cannot allow large frames on the veth pair: %m");
	return 0;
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
	int err = 0;

	if (workload->preset->is_stream)
		return open_stream(path, pair);
	for (enum end end = FAR; end <= NEAR && !err; end++) {
		err = open_packet_socket(pair, end, &path->fds[end]);
		if (!err && workload->observed)
			err = allow_large_frames(path->fds[end]);
	}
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

int path_send(const struct path *path, struct burst *burst)
{
	int err = send_all(path->fds[FAR], burst->messages, burst->incoming);

	if (!err)
		err = send_all(path->fds[NEAR], burst->messages + burst->incoming,
			       burst->count - burst->incoming);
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
