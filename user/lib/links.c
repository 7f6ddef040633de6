// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "links.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>

static struct link **bucket_of(struct links *links, uint32_t ifindex)
{
	return &links->buckets[ifindex % LINK_BUCKETS];
}

static struct link *find(struct links *links, uint32_t ifindex)
{
	struct link *link = *bucket_of(links, ifindex);

	while (link && link->iface.index != ifindex)
		link = link->next_in_bucket;
	return link;
}

static struct link *find_present(struct links *links, uint32_t ifindex)
{
	struct link *link = find(links, ifindex);

	return link && link->state != LINK_GONE ? link : NULL;
}

static void describe(struct links *links, struct link *link, const struct link_message *message)
{
	uint32_t slot = link->iface.slot;

	link->latest = *message;
	link->iface = interface_of(&link->latest);
	link->iface.slot = slot;
	link->iface.serial = ++links->last_serial;
}

const struct ipring_interface *links_find(struct links *links, uint32_t ifindex)
{
	struct link *link = find(links, ifindex);

	return link ? &link->iface : &links->stranger.iface;
}

static uint64_t bucket_drops(const struct links *links, uint32_t ifindex)
{
	const uint64_t *buckets = links->hooks.program->drop_buckets;

	return buckets ? __atomic_load_n(&buckets[ifindex % DROP_BUCKETS], __ATOMIC_RELAXED) : 0;
}

/* Slot 0 is the stranger's. */
static int take_slot(struct links *links, struct link *link)
{
	uint32_t slot = links->first_free_slot ?: 1;

	while (slot < links->slot_count && links->slots[slot])
		slot++;
	if (slot >= links->slot_count) {
		struct link **slots = reallocarray(links->slots, 2UL * slot, sizeof(struct link *));

		if (!slots)
			return -ENOMEM;
		memset(slots + links->slot_count, 0,
		       (2UL * slot - links->slot_count) * sizeof(struct link *));
		links->slots = slots;
		links->slot_count = 2 * slot;
	}
	links->slots[slot] = link;
	links->first_free_slot = slot + 1;
	link->iface.slot = slot;
	return 0;
}

/* Under "any", one interface that cannot be had is no reason to give up the others. */
static int attach(struct links *links, struct link *link)
{
	struct ipring_error error;
	int result = hooks_check_filter(&links->hooks, &link->latest, &error) ?:
			     hooks_attach(&links->hooks, &link->latest, &link->attachment, &error);

	if (result >= 0)
		return result;
	hooks_detach(&links->hooks, link->iface.index, &link->attachment);
	link->state = LINK_REFUSED;
	if (!links->any || result == -EMFILE || result == -ENOMEM || result == -EPERM)
		return fail(&links->ring->error, result, "%s", error.message);
	if (result != -ENODEV)
		capture_notice(links->ring, "not capturing on %s: %s", link->iface.name,
			       error.message);
	return 0;
}

static int add(struct links *links, const struct link_message *message)
{
	struct link *link = calloc(1, sizeof(*link));
	int result;

	if (!link || take_slot(links, link)) {
		free(link);
		return fail(&links->ring->error, -ENOMEM, "out of memory");
	}
	describe(links, link, message);
	link->attachment = NOT_ATTACHED;
	link->earlier_drops = bucket_drops(links, message->index);
	link->next_in_bucket = *bucket_of(links, message->index);
	*bucket_of(links, message->index) = link;
	result = attach(links, link);
	if (links->late)
		capture_notice(
			links->ring,
			"%s appeared while the reader was held up: its packets until now were "
			"neither seen nor counted",
			link->iface.name);
	return result < 0 ? result : 0;
}

static void retire(struct links *links, struct link *link)
{
	link->attachment.clsact = false; /* the kernel removed the filters with the interface */
	hooks_detach(&links->hooks, link->iface.index, &link->attachment);
	link->state = LINK_GONE;
	links->gone_count++;
	if (links->any)
		return;
	links->all_gone = true;
	for (uint32_t slot = 0; slot < links->slot_count; slot++)
		if (links->slots[slot] && links->slots[slot]->state != LINK_GONE)
			links->all_gone = false;
	if (links->all_gone)
		error_set(&links->ring->error, "interface %s is gone", link->iface.name);
	else
		capture_notice(links->ring, "interface %s is gone", link->iface.name);
}

static int apply(struct links *links, const struct link_message *message)
{
	struct link *link = find_present(links, message->index);

	/* As a bond does with its first slave. The attached programs are for the other framing. */
	if (link && !message->deleted && interface_of(message).ethernet != link->iface.ethernet) {
		capture_notice(links->ring, "%s has become another kind of device",
			       link->iface.name);
		hooks_detach(&links->hooks, link->iface.index, &link->attachment);
		retire(links, link);
		link = NULL;
	}
	if (!link)
		return links->any && !message->deleted ? add(links, message) : 0;
	if (message->deleted)
		retire(links, link);
	else if (strcmp(link->latest.name, message->name) != 0)
		describe(links, link, message);
	return 0;
}

struct update {
	struct links *links;
	bool tc_changed;
	int err;
};

static void note_news(void *ctx, struct nlmsghdr *news)
{
	struct update *update = ctx;
	struct link_message message;
	struct link *link;

	if (netlink_parse_link(news, &message)) {
		update->err = update->err ?: apply(update->links, &message);
	} else if (news->nlmsg_type == RTM_DELQDISC || news->nlmsg_type == RTM_DELTFILTER) {
		link = find_present(update->links, ((struct tcmsg *)nlmsg_data(news))->tcm_ifindex);
		if (link)
			update->tc_changed = link->unconfirmed = true;
	}
}

/* After news were lost. Leaves every link that is still there unconfirmed. */
static int compare_with_kernel(struct links *links)
{
	struct link_message *messages = NULL;
	int count = host_select(&links->host, "any", &messages, &links->ring->error);
	int err = count < 0 ? count : 0;
	struct link *link;

	for (uint32_t slot = 0; slot < links->slot_count; slot++)
		if (links->slots[slot])
			links->slots[slot]->unconfirmed = false;
	for (int i = 0; i < count && !err; i++) {
		err = apply(links, &messages[i]);
		link = find_present(links, messages[i].index);
		if (link)
			link->unconfirmed = true;
	}
	for (uint32_t slot = 0; slot < links->slot_count && !err; slot++) {
		link = links->slots[slot];
		if (link && link->state != LINK_GONE && !link->unconfirmed)
			retire(links, link);
	}
	free(messages);
	return err;
}

/* Anyone can delete a clsact qdisc, and our filters with it. */
static int restore_filters(struct links *links)
{
	for (uint32_t slot = 0; slot < links->slot_count; slot++) {
		struct link *link = links->slots[slot];
		int added;

		if (!link || !link->unconfirmed || link->state != LINK_WATCHED)
			continue;
		link->unconfirmed = false;
		added = attach(links, link);
		/* -ENODEV: the qdisc went with its interface, the news of which is on its way. */
		if (added < 0 && added != -ENODEV)
			return added;
		if (added > 0)
			capture_notice(links->ring,
				       "another program removed the tc filter from %s: it is back, "
				       "but packets in between were neither seen nor counted",
				       link->iface.name);
	}
	return 0;
}

int links_update(struct links *links, uint32_t tag)
{
	struct update update = { .links = links };

	if (tag == WATCH_NETNS) {
		if (netns_abandoned(&links->host.netns, links->netns_watch_fd)) {
			links->all_gone = true;
			error_set(&links->ring->error, "network namespace %s is gone",
				  links->host.netns.path);
		}
		return 0;
	}
	if (links->any || links->hooks.outgoing == IPRING_HOOK_CLSACT)
		update.err = netns_enter(&links->host.netns, &links->ring->error);
	if (!update.err && netlink_read_news(links->news, note_news, &update) && !update.err) {
		update.err = compare_with_kernel(links);
		update.tc_changed = true;
	}
	if (!update.err && update.tc_changed)
		update.err = restore_filters(links);
	netns_leave(&links->host.netns);
	return update.err;
}

void links_forget_gone(struct links *links)
{
	/* The last ones stay, so that their drops can still be asked for. */
	for (uint32_t slot = 0; slot < links->slot_count && links->gone_count && links->any;
	     slot++) {
		struct link *link = links->slots[slot], **at;

		if (!link || link->state != LINK_GONE)
			continue;
		for (at = bucket_of(links, link->iface.index); *at != link;)
			at = &(*at)->next_in_bucket;
		*at = link->next_in_bucket;
		links->slots[slot] = NULL;
		if (slot < links->first_free_slot)
			links->first_free_slot = slot;
		links->gone_count--;
		free(link);
	}
}

static int watch_for_changes(struct links *links)
{
	links->news = netlink_subscribe(links->hooks.outgoing == IPRING_HOOK_CLSACT);
	if (!links->news)
		return fail_system(&links->ring->error, -errno, "cannot follow the interfaces");
	if (links->host.netns.path) {
		int err;

		links->netns_watch_fd = netns_watch(&links->host.netns);
		err = capture_watch(links->ring, links->netns_watch_fd, EPOLLIN | EPOLLET,
				    WATCH_NETNS);
		if (err)
			return err;
	}
	return capture_watch(links->ring, nl_socket_get_fd(links->news), EPOLLIN, WATCH_LINKS);
}

static int load_and_attach(struct links *links, const struct ipring_options *options,
			   struct program *program, const struct link_message *chosen, int count)
{
	unsigned int kinds = 0;
	int err;

	for (int i = 0; i < count; i++) {
		err = links->any ?
			      0 :
			      hooks_check_filter(&links->hooks, &chosen[i], &links->ring->error);
		if (err)
			return err;
		kinds |= hooks_programs_for(&links->hooks, interface_of(&chosen[i]).ethernet);
	}
	if (links->any)
		kinds |= hooks_programs_for(&links->hooks, true) |
			 hooks_programs_for(&links->hooks, false);
	err = program_load(program, links->ring, options, kinds, links->any || count > 1);
	for (int i = 0; i < count && !err; i++) {
		clsact_remove_stale(&links->hooks.clsact, chosen[i].index);
		err = add(links, &chosen[i]);
	}
	return err;
}

int links_open(struct links *links, struct ipring *ring, const struct ipring_options *options,
	       struct program *program)
{
	struct link_message *chosen = NULL;
	int count, err;

	links->ring = ring;
	links->netns_watch_fd = -1;
	links->any = names_any(options->interfaces);
	describe(links, &links->stranger, &(struct link_message){ .name = "" });

	err = host_enter(&links->host, options->netns, &ring->error)			     ?:
		      hooks_open(&links->hooks, ring, options, program, links->host.netlink) ?:
		      watch_for_changes(links);
	count = err ?: host_select(&links->host, options->interfaces, &chosen, &ring->error);
	err = count < 0 || !chosen ? count :
				     load_and_attach(links, options, program, chosen, count);
	free(chosen);
	if (!err && options->flags & IPRING_STAY_IN_NETNS)
		netns_stay(&links->host.netns);
	netns_leave(&links->host.netns);
	return err;
}

void links_close(struct links *links, bool remove_filters)
{
	if (!links->ring)
		return;
	nl_socket_free(links->news);
	for (uint32_t slot = 0; slot < links->slot_count; slot++) {
		struct link *link = links->slots[slot];

		if (link) {
			link->attachment.clsact &= remove_filters;
			hooks_detach(&links->hooks, link->iface.index, &link->attachment);
		}
		free(link);
	}
	free(links->slots);
	close_fd(links->netns_watch_fd);
	hooks_close(&links->hooks);
	host_close(&links->host);
}

const struct ipring_interface *links_next(const struct links *links,
					  const struct ipring_interface *previous)
{
	for (uint32_t slot = previous ? previous->slot + 1 : 0; slot < links->slot_count; slot++)
		if (links->slots[slot] && links->slots[slot]->state != LINK_REFUSED)
			return &links->slots[slot]->iface;
	return NULL;
}

int links_dropped(const struct links *links, const struct ipring_interface *iface,
		  uint64_t *dropped)
{
	const struct link *link =
		iface->slot < links->slot_count ? links->slots[iface->slot] : NULL;

	if (!link)
		return -ENODATA;
	for (const struct link *other = links->buckets[iface->index % LINK_BUCKETS]; other;
	     other = other->next_in_bucket)
		if (other != link &&
		    other->iface.index % DROP_BUCKETS == iface->index % DROP_BUCKETS)
			return -ENODATA;
	*dropped = bucket_drops(links, iface->index) - link->earlier_drops;
	return 0;
}

uint64_t links_capabilities(const struct links *links)
{
	uint64_t needed = 0;

	if (links->any || links->hooks.outgoing == IPRING_HOOK_CLSACT)
		needed |= 1ULL << CAP_NET_ADMIN;
	/* Before Linux 5.19, every BPF call can be closed to the unprivileged. */
	if (links->any && links->hooks.incoming != links->hooks.outgoing)
		needed |= 1ULL << CAP_BPF;
	if (needed && !netns_is_current(&links->host.netns))
		needed |= 1ULL << CAP_SYS_ADMIN;
	return needed;
}
