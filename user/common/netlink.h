/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Netlink requests on libnl, with the kernel's own errno as the result. */
#include <linux/rtnetlink.h>
#include <netlink/attr.h>
#include <netlink/msg.h>
#include <netlink/netlink.h>
#include <stdbool.h>

typedef void (*netlink_visitor)(void *ctx, struct nlmsghdr *message);

/* NULL with errno set on failure. Free with nl_socket_free(). */
struct nl_sock *netlink_open(int protocol);

/* Makes room for events, if privileges allow. After an overflow, the reader has to list afresh. */
void netlink_enlarge(struct nl_sock *socket, int size);

/* NULL if memory is short, which netlink_request() then reports. */
struct nl_msg *netlink_message(int type, int flags, const void *header, size_t header_len);

/* Sends and frees the request, and shows each reply to visit, which may be NULL. */
int netlink_request(struct nl_sock *socket, struct nl_msg *request, netlink_visitor visit,
		    void *ctx);

/*
 * Also tells when the kernel wrote the first 32 KiB of replies, by monotonic_ns(). It does that
 * within the send. Receiving them may take much longer, since it waits for the network lock again.
 */
int netlink_timed_request(struct nl_sock *socket, struct nl_msg *request, netlink_visitor visit,
			  void *ctx, uint64_t *answered_ns);

/* Passes a non-blocking socket's waiting events to visit. Returns -ENOBUFS if some were lost. */
int netlink_read_events(struct nl_sock *socket, netlink_visitor visit, void *ctx);
