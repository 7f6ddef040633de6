// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * A load of real sockets, for the scenes with owners and server names.
 *
 *   sockets serve                       answers requests over TCP and UDP
 *   sockets held ADDRESS SIZE COUNT     asks for SIZE bytes over each of COUNT connections in turn
 *   sockets short ADDRESS SIZE          makes a new connection for each request
 *   sockets udp ADDRESS SIZE            asks in datagrams
 *   sockets flows ADDRESS 0             sends each datagram to the next address, for no reply
 *   sockets flood ADDRESS 0             sends datagrams, for no reply
 *
 * Each prints its pid when it is ready. A client then reads numbers, makes that many requests for
 * each, and prints the nanoseconds that they took.
 */
#include <arpa/inet.h>
#include <err.h>
#include <netinet/tcp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>

/* Requests are under way together, so that switching between the two ends costs little. */
#define AT_ONCE		 20
#define MOST_CONNECTIONS 1000
#define PORT		 7000

struct request {
	uint16_t reply_size;
	uint16_t then_close;
	char padding[32];
};

static struct sockaddr_in server = { .sin_family = AF_INET };
static struct request request;
static char reply[UINT16_MAX] = "\x17\3\3"; /* begins as a TLS record of data does */

static long checked(long result, const char *call)
{
	if (result < 0)
		err(1, "%s", call);
	return result;
}

static void report(long long number)
{
	printf("%lld\n", number);
	fflush(stdout);
}

static int watched(int poller, int fd)
{
	struct epoll_event event = { .events = EPOLLIN, .data.fd = fd };

	checked(epoll_ctl(poller, EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
	return fd;
}

static int bound(int type)
{
	int fd = checked(socket(AF_INET, type, 0), "socket");

	checked(bind(fd, (struct sockaddr *)&server, sizeof(server)), "bind");
	return fd;
}

static void answer_datagram(int fd)
{
	struct sockaddr from;
	socklen_t size = sizeof(from);

	checked(recvfrom(fd, &request, sizeof(request), 0, &from, &size), "recvfrom");
	if (request.reply_size)
		checked(sendto(fd, reply, request.reply_size, 0, &from, size), "sendto");
}

static void answer_stream(int fd)
{
	bool asked = recv(fd, &request, sizeof(request), MSG_WAITALL) == sizeof(request);

	if (asked)
		checked(send(fd, reply, request.reply_size, 0), "send");
	if (!asked || request.then_close)
		close(fd);
}

static _Noreturn void serve(void)
{
	int poller = checked(epoll_create1(0), "epoll_create1");
	int datagrams = watched(poller, bound(SOCK_DGRAM));
	int listener = bound(SOCK_STREAM);

	checked(listen(listener, MOST_CONNECTIONS), "listen");
	watched(poller, listener);
	report(getpid());
	for (;;) {
		struct epoll_event events[AT_ONCE];
		int count = checked(epoll_wait(poller, events, AT_ONCE, -1), "epoll_wait");

		for (int i = 0; i < count; i++) {
			int fd = events[i].data.fd;

			if (fd == listener)
				watched(poller, checked(accept(fd, NULL, NULL), "accept"));
			else if (fd == datagrams)
				answer_datagram(fd);
			else
				answer_stream(fd);
		}
	}
}

static int connected(int type)
{
	int fd = checked(socket(AF_INET, type, 0), "socket");
	struct timeval patience = { .tv_sec = 10 };

	/* Nothing sends a lost datagram again. */
	if (type == SOCK_DGRAM)
		checked(setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)),
			"setsockopt");
	checked(connect(fd, (struct sockaddr *)&server, sizeof(server)), "connect");
	return fd;
}

static void ask_on_new_connections(void)
{
	int fds[AT_ONCE];

	for (int i = 0; i < AT_ONCE; i++) {
		fds[i] = connected(SOCK_STREAM);
		checked(send(fds[i], &request, sizeof(request), 0), "send");
	}
	for (int i = 0; i < AT_ONCE; i++) {
		while (checked(recv(fds[i], reply, sizeof(reply), 0), "recv"))
			;
		close(fds[i]);
	}
}

static void ask_on(const int *fds, int count, int type)
{
	static long asked;
	int yes = 1;

	for (int i = 0; i < AT_ONCE; i++)
		checked(send(fds[(asked + i) % count], &request, sizeof(request), 0), "send");
	for (int i = 0; i < AT_ONCE; i++) {
		int fd = fds[asked++ % count];

		if (request.reply_size)
			checked(recv(fd, reply, request.reply_size, MSG_WAITALL), "recv");
		/* A delayed acknowledgement would leave while no one is timing. */
		if (type == SOCK_STREAM)
			checked(setsockopt(fd, IPPROTO_TCP, TCP_QUICKACK, &yes, sizeof(yes)),
				"setsockopt");
	}
}

static void begin_flows(int fd)
{
	for (int i = 0; i < AT_ONCE; i++) {
		server.sin_addr.s_addr = htonl(ntohl(server.sin_addr.s_addr) + 1);
		checked(sendto(fd, &request, sizeof(request), 0, (struct sockaddr *)&server,
			       sizeof(server)),
			"sendto");
	}
}

static long long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

/* With a count of 0, each request has a connection of its own. */
static void be_client(int type, int count, bool new_flows)
{
	int fds[MOST_CONNECTIONS] = { 0 };
	char line[32];

	if (count < 0 || count > MOST_CONNECTIONS)
		errx(2, "at most %d connections", MOST_CONNECTIONS);
	request.then_close = !count;
	for (int i = 0; i < count; i++)
		fds[i] = connected(type);
	report(getpid());
	while (fgets(line, sizeof(line), stdin)) {
		long requests = strtol(line, NULL, 10);
		long long start = now_ns();

		if (requests % AT_ONCE)
			errx(2, "%ld requests are no multiple of %d", requests, AT_ONCE);
		for (; requests > 0; requests -= AT_ONCE) {
			if (new_flows)
				begin_flows(fds[0]);
			else if (count)
				ask_on(fds, count, type);
			else
				ask_on_new_connections();
		}
		report(now_ns() - start);
	}
}

int main(int argc, char **argv)
{
	server.sin_port = htons(PORT);
	if (argc == 2 && !strcmp(argv[1], "serve"))
		serve();
	if (argc < 4 || inet_pton(AF_INET, argv[2], &server.sin_addr) != 1)
		errx(2, "usage: sockets serve | LOAD ADDRESS SIZE [COUNT]");
	request.reply_size = strtol(argv[3], NULL, 10);
	if (!strcmp(argv[1], "held") && argc == 5)
		be_client(SOCK_STREAM, strtol(argv[4], NULL, 10), false);
	else if (!strcmp(argv[1], "short"))
		be_client(SOCK_STREAM, 0, false);
	else if (!strcmp(argv[1], "udp") || !strcmp(argv[1], "flood"))
		be_client(SOCK_DGRAM, 1, false);
	else if (!strcmp(argv[1], "flows"))
		be_client(SOCK_DGRAM, 1, true);
	else
		errx(2, "unknown load \"%s\", or no count", argv[1]);
	return 0;
}
