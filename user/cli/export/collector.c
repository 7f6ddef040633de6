// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "export.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "clock.h"
#include "run/messages.h"

#define SEND_TIMEOUT_US 500000
#define RECONNECT_NS	(10 * NS_PER_SEC)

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

/* Without RECVERR, the socket would not tell of an unreachable host or a full qdisc. */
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

/*
 * A socket keeps the source address that it was connected with, even once the host has lost it.
 * Disconnecting frees a port that was not bound by number, and collectors know us by our port.
 */
static int reconnect(struct collector *collector)
{
	struct sockaddr_in6 own = { 0 }; /* the port lies at the same offset in both families */
	int fd = collector->socket;

	(void)!getsockname(fd, (struct sockaddr *)&own, &(socklen_t){ sizeof(own) });
	own = (struct sockaddr_in6){ .sin6_family = own.sin6_family, .sin6_port = own.sin6_port };
	(void)!connect(fd, &(struct sockaddr){ .sa_family = AF_UNSPEC }, sizeof(struct sockaddr));
	if (own.sin6_port)
		(void)!bind(fd, (struct sockaddr *)&own, sizeof(own));
	if (connect(fd, (struct sockaddr *)&collector->address, collector->address_len))
		return errno;
	collector->connect_due_ns = monotonic_ns() + RECONNECT_NS;
	return 0;
}

/* The socket tells that an ICMP error came, but not for which message, nor how many. */
static void lose_latest(struct collector *collector, int cause)
{
	lose_records(collector, atomic_exchange(&collector->latest_records, 0), cause);
}

void collector_take_error(struct collector *collector)
{
	int cause = 0;

	getsockopt(collector->socket, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){ sizeof(cause) });
	if (cause)
		lose_latest(collector, cause);
}

/* Returns 0 or an errno. Not sendmmsg(), which swallows the error that cuts it short. */
static int send_message(struct collector *collector, const struct message *message)
{
	int cause;

	if (send(collector->socket, message->bytes, message->len, 0) >= 0)
		return 0;
	cause = errno;
	if (cause == EAGAIN || cause == ENOBUFS)
		return ENOBUFS;
	/* An earlier message's ICMP error fails one send, and a fault of this host's every one. */
	if (send(collector->socket, message->bytes, message->len, 0) < 0) {
		collector->connect_due_ns = 0;
		return cause;
	}
	lose_latest(collector, cause);
	return 0;
}

void collector_send(struct collector *collector, struct burst *burst)
{
	uint32_t now = htonl(wall_clock_ns() / NS_PER_SEC);
	unsigned int done = 0;
	int cause;

	collector_take_error(collector);
	collector->latest_records = 0;
	cause = monotonic_ns() >= collector->connect_due_ns ? reconnect(collector) : 0;
	while (!cause && done < burst->count) {
		struct message *message = &burst->messages[done];

		message->header.export_time = now;
		cause = send_message(collector, message);
		if (!cause && message->flow_records)
			collector->latest_records = message->flow_records;
		done += !cause;
	}
	collector_lose(collector, burst, done, cause);
	collector_take_error(collector);
}
