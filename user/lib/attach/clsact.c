// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "attach.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/un.h>
#include <unistd.h>

#include "error.h"

#define NAME_PREFIX "ipring:"
/* Ends the name of a filter on a qdisc that an ipring made. The last ipring removes the qdisc. */
#define QDISC_SUFFIX ":qdisc"
/*
 * Ahead of tc's automatic priorities, yet clear of the first few, which tools ask for by number
 * and could not have if a filter of another kind held them.
 */
#define USUAL_PRIORITY	7
#define PRIORITY_TRIES	64
#define OWN_FILTERS_MAX 64

#define PARENT_IN  TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_INGRESS)
#define PARENT_OUT TC_H_MAKE(TC_H_CLSACT, TC_H_MIN_EGRESS)

struct filter_id {
	uint32_t parent;
	uint32_t info; /* priority and protocol */
	uint32_t token;
};

/* What is on one interface's qdisc. */
struct filter_list {
	struct filter_id iprings[OWN_FILTERS_MAX];
	unsigned int ipring_count;
	unsigned int entries;	    /* of any program */
	uint32_t first_priority[2]; /* in, out */
	uint32_t parent;	    /* being dumped */
	bool qdisc_is_ours;
};

static socklen_t token_address(uint32_t token, struct sockaddr_un *address)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	return offsetof(struct sockaddr_un, sun_path) + 1 +
	       snprintf(address->sun_path + 1, sizeof(address->sun_path) - 1, NAME_PREFIX "%08x",
			token);
}

int clsact_claim_token(struct clsact *clsact, struct ipring_error *error)
{
	struct sockaddr_un address;

	clsact->alive_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	while (clsact->alive_fd >= 0 && getrandom(&clsact->token, sizeof(clsact->token), 0) > 0) {
		/* The token is also the filter's handle, and others count theirs from 1. */
		clsact->token |= 1U << 31;
		if (!bind(clsact->alive_fd, (struct sockaddr *)&address,
			  token_address(clsact->token, &address)))
			return 0;
		if (errno != EADDRINUSE)
			break;
	}
	return fail_system(error, -errno, "cannot mark the clsact filters as alive");
}

static bool owner_is_dead(uint32_t token)
{
	int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct sockaddr_un address;
	bool dead = fd >= 0 &&
		    connect(fd, (struct sockaddr *)&address, token_address(token, &address)) &&
		    errno == ECONNREFUSED;

	close_fd(fd);
	return dead;
}

static struct nl_msg *tc_message(int type, int flags, uint32_t ifindex, uint32_t parent,
				 uint32_t handle, uint32_t info, const char *kind)
{
	const struct tcmsg header = { .tcm_ifindex = (int)ifindex,
				      .tcm_parent = parent,
				      .tcm_handle = handle,
				      .tcm_info = info };
	struct nl_msg *message = netlink_message(type, flags, &header, sizeof(header));

	if (message && kind)
		nla_put_string(message, TCA_KIND, kind);
	return message;
}

static bool is_kind(struct nlmsghdr *message, const char *kind)
{
	struct nlattr *attribute = nlmsg_find_attr(message, sizeof(struct tcmsg), TCA_KIND);

	return attribute && !nla_strcmp(attribute, kind);
}

static void note_filter(void *ctx, struct nlmsghdr *message)
{
	struct nlattr *options = nlmsg_find_attr(message, sizeof(struct tcmsg), TCA_OPTIONS), *name;
	const struct tcmsg *filter = nlmsg_data(message);
	struct filter_list *filters = ctx;
	uint32_t *first = &filters->first_priority[filters->parent == PARENT_OUT];

	filters->entries++;
	if (filter->tcm_info >> 16 < *first)
		*first = filter->tcm_info >> 16;
	if (!options || !is_kind(message, "bpf"))
		return;
	name = nla_find(nla_data(options), nla_len(options), TCA_BPF_NAME);
	if (!name || strncmp(nla_get_string(name), NAME_PREFIX, strlen(NAME_PREFIX)) != 0 ||
	    strtoul(nla_get_string(name) + strlen(NAME_PREFIX), NULL, 16) != filter->tcm_handle)
		return;
	filters->qdisc_is_ours |= !!strstr(nla_get_string(name), QDISC_SUFFIX);
	if (filters->ipring_count < OWN_FILTERS_MAX)
		filters->iprings[filters->ipring_count++] =
			(struct filter_id){ filters->parent, filter->tcm_info, filter->tcm_handle };
}

static int list_filters(const struct clsact *clsact, uint32_t ifindex, struct filter_list *filters)
{
	static const uint32_t parents[] = { PARENT_IN, PARENT_OUT };
	int err = 0;

	*filters = (struct filter_list){ .first_priority = { UINT32_MAX, UINT32_MAX } };
	for (size_t i = 0; i < ARRAY_SIZE(parents) && !err; i++) {
		filters->parent = parents[i];
		err = netlink_request(
			clsact->netlink,
			tc_message(RTM_GETTFILTER, NLM_F_DUMP, ifindex, parents[i], 0, 0, NULL),
			note_filter, filters);
	}
	return err;
}

static int change_qdisc(const struct clsact *clsact, int type, int flags, uint32_t ifindex)
{
	return netlink_request(clsact->netlink,
			       tc_message(type, flags, ifindex, TC_H_CLSACT,
					  TC_H_MAKE(TC_H_CLSACT, 0), 0, "clsact"),
			       NULL, NULL);
}

static void remove_qdisc_if_empty(const struct clsact *clsact, uint32_t ifindex)
{
	struct filter_list filters;

	if (!list_filters(clsact, ifindex, &filters) && !filters.entries)
		change_qdisc(clsact, RTM_DELQDISC, 0, ifindex);
}

static int remove_filters(const struct clsact *clsact, uint32_t ifindex, bool stale)
{
	struct filter_list filters;
	int removed = 0, err = list_filters(clsact, ifindex, &filters);

	for (unsigned int i = 0; i < filters.ipring_count && !err; i++) {
		const struct filter_id *filter = &filters.iprings[i];

		if (stale ? !owner_is_dead(filter->token) : filter->token != clsact->token)
			continue;
		err = netlink_request(clsact->netlink,
				      tc_message(RTM_DELTFILTER, 0, ifindex, filter->parent,
						 filter->token, filter->info, "bpf"),
				      NULL, NULL);
		removed += !err;
		/* Another ipring was quicker, or a legacy ingress qdisc listed the filter twice. */
		if (err == -ENOENT || err == -EINVAL)
			err = 0;
	}
	if (removed && filters.qdisc_is_ours)
		remove_qdisc_if_empty(clsact, ifindex);
	return err ?: removed;
}

void clsact_detach(const struct clsact *clsact, uint32_t ifindex)
{
	remove_filters(clsact, ifindex, false);
}

int clsact_remove_stale(const struct clsact *clsact, uint32_t ifindex)
{
	return remove_filters(clsact, ifindex, true);
}

static void note_legacy_qdisc(void *ctx, struct nlmsghdr *message)
{
	*(bool *)ctx |= is_kind(message, "ingress");
}

static bool has_legacy_qdisc(const struct clsact *clsact, uint32_t ifindex)
{
	bool legacy = false;

	netlink_request(clsact->netlink,
			tc_message(RTM_GETQDISC, NLM_F_ECHO, ifindex, TC_H_CLSACT, 0, 0, NULL),
			note_legacy_qdisc, &legacy);
	return legacy;
}

static int add_filter(const struct clsact *clsact, uint32_t ifindex, uint32_t parent,
		      uint32_t priority, int program_fd, bool qdisc_is_ours)
{
	struct nl_msg *request =
		tc_message(RTM_NEWTFILTER, NLM_F_CREATE | NLM_F_EXCL, ifindex, parent,
			   clsact->token, priority << 16 | htons(ETH_P_ALL), "bpf");
	struct nlattr *options;
	char name[32];

	if (!request)
		return -ENOMEM;
	snprintf(name, sizeof(name), NAME_PREFIX "%08x%s", clsact->token,
		 qdisc_is_ours ? QDISC_SUFFIX : "");
	options = nla_nest_start(request, TCA_OPTIONS);
	nla_put_u32(request, TCA_BPF_FD, program_fd);
	nla_put_string(request, TCA_BPF_NAME, name);
	nla_put_u32(request, TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT);
	nla_put_u32(request, TCA_BPF_FLAGS_GEN, TCA_CLS_FLAGS_SKIP_HW);
	nla_nest_end(request, options);
	return netlink_request(clsact->netlink, request, NULL, NULL);
}

/*
 * A priority that holds filters of another kind or protocol gives -EINVAL. Among BPF filters of
 * one priority the newest runs first.
 */
static int add_filter_first(const struct clsact *clsact, uint32_t ifindex, uint32_t parent,
			    int program_fd, const struct filter_list *filters)
{
	uint32_t first = filters->first_priority[parent == PARENT_OUT];
	uint32_t priority = first > 1 ? MIN(first - 1, USUAL_PRIORITY) : 1;
	int err = -EINVAL;

	for (int try = 0; try < PRIORITY_TRIES && err == -EINVAL; try++) {
		err = add_filter(clsact, ifindex, parent, priority + try, program_fd,
				 filters->qdisc_is_ours);
		if (!err)
			return try ? CLSACT_ADDED_LATE : CLSACT_ADDED;
	}
	return err;
}

int clsact_attach(const struct clsact *clsact, const struct ipring_interface *iface,
		  enum ipring_direction direction, int program_fd, struct ipring_error *error)
{
	uint32_t parent = direction == IPRING_IN ? PARENT_IN : PARENT_OUT;
	int result = change_qdisc(clsact, RTM_NEWQDISC, NLM_F_CREATE | NLM_F_EXCL, iface->index);
	bool made_qdisc = !result;
	struct filter_list filters;

	/* On such a qdisc the kernel would take an egress filter without complaint, and run it on
	 * ingress. */
	if (result == -EEXIST && direction == IPRING_OUT && has_legacy_qdisc(clsact, iface->index))
		return fail(
			error, -EBUSY,
			"%s has a legacy ingress qdisc, which has no place for outgoing packets: "
			"capture incoming ones only (-Q in), or replace it with clsact",
			iface->name);
	if (!result || result == -EEXIST)
		result = list_filters(clsact, iface->index, &filters);
	if (!result) {
		for (unsigned int i = 0; i < filters.ipring_count; i++)
			if (filters.iprings[i].token == clsact->token &&
			    filters.iprings[i].parent == parent)
				return CLSACT_PRESENT;
		filters.qdisc_is_ours |= made_qdisc;
		result = add_filter_first(clsact, iface->index, parent, program_fd, &filters);
	}
	if (result >= 0)
		return result;
	if (made_qdisc)
		remove_qdisc_if_empty(clsact, iface->index);
	if (result == -ENOENT)
		return fail(
			error, -EOPNOTSUPP,
			"this kernel lacks clsact (CONFIG_NET_SCH_INGRESS, CONFIG_NET_CLS_BPF)");
	return fail(error, result == -EINVAL ? -EOPNOTSUPP : result,
		    "cannot add a clsact filter to %s: %s", iface->name, strerror(-result));
}
