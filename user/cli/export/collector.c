// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "collector.h"

#include <linux/errqueue.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "run/clock.h"
#include "run/messages.h"

#define SEND_TIMEOUT_US 500000

static int split_name(const char *name, char host[NI_MAXHOST], const char **port)
{
	const char *colon = strrchr(name, ':'), *start = name, *end = colon;
	unsigned long number = 0;

	if (colon && *name == '[' && colon[-1] == ']') {
		start++;
		end--;
	} else if (colon && strcspn(name, ":[]") < (size_t)(colon - name)) {
		colon = NULL;
	}
	if (colon && !colon[1 + strspn(colon + 1, "0123456789")])
		number = strtoul(colon + 1, NULL, 10);
	if (!number || number > UINT16_MAX || end <= start || end - start >= NI_MAXHOST)
		return usage_error("--ipfix takes HOST:PORT, such as 192.0.2.1:4739 or "
				   "[2001:db8::1]:4739, not '%s'",
				   name);
	*(char *)mempcpy(host, start, end - start) = '\0';
	*port = colon + 1;
	return 0;
}

static int look_up(struct collector *collector)
{
	const struct addrinfo hints = { .ai_socktype = SOCK_DGRAM, .ai_flags = AI_NUMERICSERV };
	struct addrinfo *found;
	char host[NI_MAXHOST];
	const char *port;
	int err = split_name(collector->name, host, &port);

	if (err)
		return err;
	err = getaddrinfo(host, port, &hints, &found);
	if (err)
		return failure(-ENOENT, "--ipfix: cannot look up '%s': %s", host,
			       gai_strerror(err));
	collector->address_len = found->ai_addrlen;
	memcpy(&collector->address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	return 0;
}

/* It is not connected, so that it outlasts a change of this host's address or routes. */
int collector_open(struct collector *collector, const char *name)
{
	const struct timeval timeout = { .tv_usec = SEND_TIMEOUT_US };
	const int on = 1;
	int err, fd;

	collector->name = name;
	collector->socket = -1;
	err = look_up(collector);
	if (err)
		return err;
	fd = collector->socket = socket(collector->address.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout)) ||
	    setsockopt(fd, SOL_IP, IP_RECVERR, &on, sizeof(on)) ||
	    (collector->address.ss_family == AF_INET6 &&
	     setsockopt(fd, SOL_IPV6, IPV6_RECVERR, &on, sizeof(on))))
		return errno_failure("--ipfix: cannot make a socket for %s: %m", name);
	return 0;
}

void collector_close(struct collector *collector)
{
	if (collector->socket >= 0)
		close(collector->socket);
}

static void lose_records(struct collector *collector, uint32_t records, int cause)
{
	collector->lost_cause = cause;
	collector->lost_records += records;
}

void collector_lose(struct collector *collector, const struct burst *burst, unsigned int first,
		    int cause)
{
	for (unsigned int i = first; i < burst->count; i++)
		lose_records(collector, burst->messages[i].flow_records, cause);
}

static void lose_quoted(struct collector *collector, const struct message_header *quoted, int cause)
{
	for (struct sent_message *sent = collector->sent; sent < collector->sent + REMEMBERED;
	     sent++)
		if (!memcmp(&sent->header, quoted, sizeof(*quoted))) {
			lose_records(collector, sent->flow_records, cause);
			sent->flow_records = 0;
		}
}

/* Counts the messages that ICMP errors have come for. Returns whether there were any. */
static bool take_refusals(struct collector *collector)
{
	bool any = false;

	for (;;) {
		union {
			struct cmsghdr first;
			char bytes[CMSG_SPACE(sizeof(struct sock_extended_err) +
					      sizeof(struct sockaddr_in6))];
		} control;
		struct message_header quoted = { 0 };
		struct msghdr report = { .msg_iov = &(struct iovec){ &quoted, sizeof(quoted) },
					 .msg_iovlen = 1,
					 .msg_control = &control,
					 .msg_controllen = sizeof(control) };
		struct sock_extended_err error;

		if (recvmsg(collector->socket, &report, MSG_ERRQUEUE | MSG_DONTWAIT) < 0)
			return any;
		memcpy(&error, CMSG_DATA(&control.first), sizeof(error));
		if (error.ee_origin != SO_EE_ORIGIN_LOCAL) {
			lose_quoted(collector, &quoted, (int)error.ee_errno);
			any = true;
		}
	}
}

static void remember(struct collector *collector, const struct message *message)
{
	collector->sent[collector->sent_count++ % REMEMBERED] =
		(struct sent_message){ message->header, message->flow_records };
}

void collector_send(struct collector *collector, struct burst *burst)
{
	uint32_t now = htonl(wall_clock_ns() / NS_PER_SEC);
	struct mmsghdr datagrams[BURST_MESSAGES];
	struct iovec parts[BURST_MESSAGES];
	unsigned int done = 0;

	for (unsigned int i = 0; i < burst->count; i++) {
		burst->messages[i].header.export_time = now;
		parts[i] = (struct iovec){ burst->messages[i].bytes, burst->messages[i].len };
		datagrams[i].msg_hdr = (struct msghdr){ .msg_name = &collector->address,
							.msg_namelen = collector->address_len,
							.msg_iov = &parts[i],
							.msg_iovlen = 1 };
	}
	while (done < burst->count) {
		int sent = sendmmsg(collector->socket, datagrams + done, burst->count - done, 0);
		int cause = errno == EAGAIN ? ENOBUFS : errno;

		for (int i = 0; i < sent; i++)
			remember(collector, &burst->messages[done++]);
		/* An earlier message's ICMP error fails a send too, which is then tried again. */
		if (!take_refusals(collector) && sent < 0 && cause != EINTR) {
			collector_lose(collector, burst, done, cause);
			return;
		}
	}
}
