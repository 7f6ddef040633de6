// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "netlink.h"

#include <errno.h>
#include <stdlib.h>

#include "clock.h"

#define MESSAGE_BUFFER 32768

struct exchange {
	netlink_visitor visit;
	void *ctx;
	int result;
	uint32_t sequence; /* of the request; 0 for events */
	bool done;
};

struct nl_sock *netlink_open(int protocol)
{
	struct nl_sock *socket = nl_socket_alloc();
	int cause;

	if (!socket)
		return NULL;
	if (nl_connect(socket, protocol)) {
		cause = errno;
		nl_socket_free(socket);
		errno = cause;
		return NULL;
	}
	nl_socket_set_msg_buf_size(socket, MESSAGE_BUFFER);
	return socket;
}

void netlink_enlarge(struct nl_sock *socket, int size)
{
	setsockopt(nl_socket_get_fd(socket), SOL_SOCKET, SO_RCVBUFFORCE, &size, sizeof(size));
}

struct nl_msg *netlink_message(int type, int flags, const void *header, size_t header_len)
{
	struct nl_msg *message = nlmsg_alloc_simple(type, flags);

	/* A new message is a page long, so neither this nor our few attributes can overflow it. */
	if (message)
		nlmsg_append(message, (void *)header, header_len, NLMSG_ALIGNTO);
	return message;
}

/* Not nl_recvmsgs(), which folds the errno values that we must tell apart into one. */
static int receive(struct nl_sock *socket, struct exchange *exchange)
{
	struct sockaddr_nl sender;
	unsigned char *buffer;
	int len = nl_recv(socket, &sender, &buffer, NULL);

	if (len <= 0)
		return len == -NLE_AGAIN ? -EAGAIN : -ENOBUFS;
	for (struct nlmsghdr *message = (struct nlmsghdr *)buffer;
	     !sender.nl_pid && nlmsg_ok(message, len); message = nlmsg_next(message, &len)) {
		/* What is left of the reply to a request that failed half way. */
		if (exchange->sequence && message->nlmsg_seq != exchange->sequence)
			continue;
		if (message->nlmsg_flags & NLM_F_DUMP_INTR)
			exchange->result = -EINTR;
		if (message->nlmsg_type == NLMSG_ERROR || message->nlmsg_type == NLMSG_DONE) {
			exchange->result = *(int *)nlmsg_data(message) ?: exchange->result;
			exchange->done = true;
		} else if (exchange->visit) {
			exchange->visit(exchange->ctx, message);
		}
	}
	free(buffer);
	return 0;
}

int netlink_timed_request(struct nl_sock *socket, struct nl_msg *request, netlink_visitor visit,
			  void *ctx, uint64_t *answered_ns)
{
	struct exchange exchange = { .visit = visit, .ctx = ctx };
	int err;

	if (!request)
		return -ENOMEM;
	err = nl_send_auto(socket, request) < 0 ? -EIO : 0;
	*answered_ns = monotonic_ns();
	exchange.sequence = nlmsg_hdr(request)->nlmsg_seq;
	nlmsg_free(request);
	while (!err && !exchange.done)
		err = receive(socket, &exchange);
	return err ?: exchange.result;
}

int netlink_request(struct nl_sock *socket, struct nl_msg *request, netlink_visitor visit,
		    void *ctx)
{
	return netlink_timed_request(socket, request, visit, ctx, &(uint64_t){ 0 });
}

int netlink_read_events(struct nl_sock *socket, netlink_visitor visit, void *ctx)
{
	struct exchange exchange = { .visit = visit, .ctx = ctx };
	int err, lost = 0;

	while ((err = receive(socket, &exchange)) != -EAGAIN) {
		if (err && lost)
			break;
		lost = lost ?: err;
	}
	return lost;
}
