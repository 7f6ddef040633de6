// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "nat.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/netfilter/nf_conntrack_common.h>
#include <linux/netfilter/nfnetlink.h>
#include <linux/netfilter/nfnetlink_conntrack.h>
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "error.h"
#include "join_tables.h"
#include "netlink.h"

#define EVENTS_BUFFER (16 << 20) /* about 25,000 events; only those that wait take memory */
#define BATCH	      64
#define EVENT_SIZE    512 /* what we need of an event comes first, and is half of this */
#define ATTRIBUTES    NLMSG_SPACE(sizeof(struct nfgenmsg))
#define SETTINGS      "/proc/sys/net/netfilter/"

struct nat {
	struct nl_sock *requests, *monitor;
	const char *warning;
	struct mmsghdr headers[BATCH];
	struct iovec vectors[BATCH];
	union {
		struct nlmsghdr message;
		char bytes[EVENT_SIZE];
	} events[BATCH];
};

struct visitor {
	conntrack_visitor visit;
	void *ctx;
};

static bool is_echo(uint8_t proto, uint8_t type)
{
	if (proto == IPPROTO_ICMP)
		return type == ICMP_ECHO || type == ICMP_ECHOREPLY;
	return proto == IPPROTO_ICMPV6 && (type == ICMP6_ECHO_REQUEST || type == ICMP6_ECHO_REPLY);
}

static void parse_addresses(struct nlattr *addresses, struct tuple *tuple)
{
	struct nlattr *attribute;
	int left;

	nla_for_each_nested(attribute, addresses, left)
	{
		int type = nla_type(attribute);

		if (type == CTA_IP_V4_SRC || type == CTA_IP_V6_SRC)
			nla_memcpy(tuple->src, attribute, sizeof(tuple->src));
		if (type == CTA_IP_V4_DST || type == CTA_IP_V6_DST)
			nla_memcpy(tuple->dst, attribute, sizeof(tuple->dst));
		if (type == CTA_IP_V6_SRC)
			tuple->ipv6 = true;
	}
}

/* False for a protocol that has no owners. */
static bool parse_ports(struct nlattr *ports, struct tuple *tuple)
{
	struct nlattr *attribute;
	uint8_t icmp_type = 0;
	int left;

	nla_for_each_nested(attribute, ports, left)
	{
		switch (nla_type(attribute)) {
		case CTA_PROTO_NUM:
			tuple->proto = nla_get_u8(attribute);
			break;
		case CTA_PROTO_SRC_PORT:
			tuple->sport = ntohs(nla_get_u16(attribute));
			break;
		case CTA_PROTO_DST_PORT:
			tuple->dport = ntohs(nla_get_u16(attribute));
			break;
		case CTA_PROTO_ICMP_ID:
		case CTA_PROTO_ICMPV6_ID:
			tuple->sport = tuple->dport = ntohs(nla_get_u16(attribute));
			break;
		case CTA_PROTO_ICMP_TYPE:
		case CTA_PROTO_ICMPV6_TYPE:
			icmp_type = nla_get_u8(attribute);
			break;
		}
	}
	return tuple->proto == IPPROTO_TCP || tuple->proto == IPPROTO_UDP ||
	       is_echo(tuple->proto, icmp_type);
}

static bool parse_tuple(struct nlmsghdr *message, int direction, struct tuple *tuple)
{
	struct nlattr *nest = nlmsg_find_attr(message, sizeof(struct nfgenmsg), direction);
	struct nlattr *addresses, *ports;

	if (!nest)
		return false;
	addresses = nla_find(nla_data(nest), nla_len(nest), CTA_TUPLE_IP);
	ports = nla_find(nla_data(nest), nla_len(nest), CTA_TUPLE_PROTO);
	if (!addresses || !ports)
		return false;
	parse_addresses(addresses, tuple);
	return parse_ports(ports, tuple);
}

static void show(void *ctx, struct nlmsghdr *message)
{
	const struct visitor *visitor = ctx;
	struct conntrack_entry conntrack = {
		.ended = NFNL_MSG_TYPE(message->nlmsg_type) == IPCTNL_MSG_CT_DELETE,
	};

	if (parse_tuple(message, CTA_TUPLE_ORIG, &conntrack.original) &&
	    parse_tuple(message, CTA_TUPLE_REPLY, &conntrack.reply))
		visitor->visit(visitor->ctx, &conntrack);
}

/* Shows the connections whose status, under the mask, is the one given. */
static int list_by_status(struct nat *nat, uint32_t status, uint32_t mask, struct visitor *visitor)
{
	const struct nfgenmsg header = { .nfgen_family = AF_UNSPEC, .version = NFNETLINK_V0 };
	struct nl_msg *request = netlink_message(NFNL_SUBSYS_CTNETLINK << 8 | IPCTNL_MSG_CT_GET,
						 NLM_F_DUMP, &header, sizeof(header));

	if (request) {
		nla_put_u32(request, CTA_STATUS, htonl(status));
		nla_put_u32(request, CTA_STATUS_MASK, htonl(mask));
	}
	return netlink_request(nat->requests, request, show, visitor);
}

int nat_list(struct nat *nat, conntrack_visitor visit, void *ctx)
{
	struct visitor visitor = { visit, ctx };

	if (!nat->requests)
		return 0;
	/* The kernel's filter cannot say "either bit". */
	return list_by_status(nat, IPS_SRC_NAT, IPS_SRC_NAT, &visitor) ?:
		       list_by_status(nat, IPS_DST_NAT, IPS_NAT_MASK, &visitor);
}

int nat_read(struct nat *nat, conntrack_visitor visit, void *ctx)
{
	struct visitor visitor = { visit, ctx };
	int lost = 0;

	/* After a loss, too, read to the end: the kernel adds nothing until the queue is empty. */
	while (nat->monitor) {
		int count = recvmmsg(nat_fd(nat), nat->headers, BATCH, MSG_DONTWAIT, NULL);

		if (count < 0 && errno == EAGAIN)
			break;
		if (count < 0 && errno != ENOBUFS)
			return -errno;
		if (count < 0)
			lost = -ENOBUFS;
		for (int i = 0; i < count; i++) {
			struct nlmsghdr *message = &nat->events[i].message;

			message->nlmsg_len = MIN(message->nlmsg_len, nat->headers[i].msg_len);
			show(&visitor, message);
		}
	}
	return lost;
}

/* The kernel sets a NAT bit in the status only if it has changed an address or a port. */
static int pass_only_nat(int fd)
{
	struct sock_filter code[] = {
		/* A = where the attribute of type X is, searching from offset A. */
		BPF_STMT(BPF_LD | BPF_IMM, ATTRIBUTES),
		BPF_STMT(BPF_LDX | BPF_IMM, CTA_STATUS),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, SKF_AD_OFF + SKF_AD_NLATTR),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 4, 0),
		BPF_STMT(BPF_MISC | BPF_TAX, 0),
		BPF_STMT(BPF_LD | BPF_W | BPF_IND, sizeof(struct nlattr)),
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, IPS_NAT_MASK, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, UINT32_MAX),
		BPF_STMT(BPF_RET | BPF_K, 0),
	};
	const struct sock_fprog program = { ARRAY_SIZE(code), code };

	return setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program));
}

/*
 * This loads the modules of connection tracking, so that NAT which is set up later is followed
 * too. They track nothing until a firewall rule asks for it.
 */
static int subscribe(struct nat *nat)
{
	nat->requests = netlink_open(NETLINK_NETFILTER);
	if (!nat->requests)
		return -errno;
	nat->monitor = netlink_open(NETLINK_NETFILTER);
	if (!nat->monitor || pass_only_nat(nat_fd(nat)) ||
	    nl_socket_add_memberships(nat->monitor, NFNLGRP_CONNTRACK_NEW,
				      NFNLGRP_CONNTRACK_DESTROY, 0))
		return -errno;
	netlink_enlarge(nat->monitor, EVENTS_BUFFER);
	for (int i = 0; i < BATCH; i++) {
		nat->vectors[i] = (struct iovec){ &nat->events[i], EVENT_SIZE };
		nat->headers[i].msg_hdr.msg_iov = &nat->vectors[i];
		nat->headers[i].msg_hdr.msg_iovlen = 1;
	}
	return 0;
}

static void unsubscribe(struct nat *nat)
{
	nl_socket_free(nat->requests);
	nl_socket_free(nat->monitor);
	nat->requests = nat->monitor = NULL;
}

/* -1 if the kernel has no such setting. */
static long read_setting(const char *path)
{
	FILE *file = fopen(path, "re");
	char text[32];
	long value = -1;

	if (!file)
		return -1;
	if (fgets(text, sizeof(text), file))
		value = strtol(text, NULL, 10);
	fclose(file);
	return value;
}

static const char *find_warning(const struct nat *nat)
{
	long events = read_setting(SETTINGS "nf_conntrack_events");

	if (events == 0)
		return "new connections through NAT will have no owner, since the sysctl "
		       "net.netfilter.nf_conntrack_events is 0";
	if ((events < 0 || !nat->monitor) && read_setting(SETTINGS "nf_conntrack_count") > 0)
		return "connections through NAT will have no owner, since the kernel lacks "
		       "CONFIG_NF_CT_NETLINK or CONFIG_NF_CONNTRACK_EVENTS";
	return NULL;
}

int nat_open(struct nat **result, conntrack_visitor visit, void *ctx, struct ipring_error *error)
{
	struct nat *nat = calloc(1, sizeof(*nat));
	int err;

	*result = NULL;
	if (!nat)
		return fail(error, -ENOMEM, "out of memory");
	/* In this order, so that no connection falls between the two. */
	err = subscribe(nat) ?: nat_list(nat, visit, ctx);
	/* The answers of a kernel without netfilter's netlink, and of one without conntrack. */
	if (err == -EPROTONOSUPPORT || err == -EINVAL) {
		unsubscribe(nat);
	} else if (err) {
		nat_close(nat);
		return fail_system(error, err, CANNOT_TELL "cannot follow NAT");
	}
	nat->warning = find_warning(nat);
	*result = nat;
	return 0;
}

void nat_close(struct nat *nat)
{
	if (nat)
		unsubscribe(nat);
	free(nat);
}

const char *nat_warning(const struct nat *nat)
{
	return nat->warning;
}

int nat_fd(const struct nat *nat)
{
	return nat->monitor ? nl_socket_get_fd(nat->monitor) : -1;
}
