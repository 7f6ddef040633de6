// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "attach.h"

#include <errno.h>
#include <inttypes.h>
#include <search.h>
#include <stdlib.h>
#include <sys/param.h>

#include "live/reader.h"

static int compare_indexes(const void *left, const void *right)
{
	const struct link_state *a = left, *b = right;

	return (a->latest.index > b->latest.index) - (a->latest.index < b->latest.index);
}

static struct link_state *find(struct link_table *links, uint32_t ifindex)
{
	struct link_state **node = tfind(&(struct link_state){ .latest.index = ifindex },
					 &links->by_index, compare_indexes);

	return node ? *node : NULL;
}

static struct link_state *find_present(struct link_table *links, uint32_t ifindex)
{
	struct link_state *link = find(links, ifindex);

	return link && !link->gone ? link : NULL;
}

static void post(struct link_table *links, enum change_kind kind, const struct link_state *link,
		 uint64_t boot_ns)
{
	const struct change change = {
		.kind = kind,
		.device = link->latest,
		.boot_ns = boot_ns,
		.earlier_drops =
			bucket_drops(links->hooks.program->drop_buckets, link->latest.index),
	};

	changes_post(links->changes, &change, NULL);
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it misses that removal moves the list's head */
static void release(struct link_table *links, struct link_state *link)
{
	LIST_REMOVE(link, entry);
	tdelete(link, &links->by_index, compare_indexes);
	hooks_detach(&links->hooks, link->latest.index, &link->attachment);
	free(link);
}

bool link_table_release_one(struct link_table *links)
{
	if (LIST_EMPTY(&links->gone))
		return false;
	release(links, LIST_FIRST(&links->gone));
	return true;
}

static void release_all(struct link_table *links)
{
	while (link_table_release_one(links))
		continue;
	while (!LIST_EMPTY(&links->present))
		release(links, LIST_FIRST(&links->present));
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

/* Returns how many hooks it added. A failure ends the capture only if the user named the interface,
 * or if the others would fail too. */
static int attach(struct link_table *links, struct link_state *link)
{
	int result = hooks_check(&links->hooks, &link->latest, &links->error);

	if (!result)
		result = hooks_attach(&links->hooks, &link->latest, &link->attachment,
				      &links->error);
	if (result >= 0)
		return result;
	hooks_detach(&links->hooks, link->latest.index, &link->attachment);
	/* It has gone already, and the event that says so is on its way. */
	if (result == -ENODEV && (!link->named || links->capturing))
		return 0;
	if (link->named || result == -EMFILE || result == -ENOMEM || result == -EPERM)
		return result;
	link->refused = true;
	link->may_have_missed = false;
	post(links, CHANGE_REFUSED, link, clock_now(links->clock));
	changes_notice(links->changes, "not capturing on %s: %s", link->latest.name,
		       links->error.message);
	return 0;
}

static uint64_t watched_frames(const struct link_table *links, const struct device *device)
{
	return (links->hooks.wanted[IPRING_IN] ? device->frames_in : 0) +
	       (links->hooks.wanted[IPRING_OUT] ? device->frames_out : 0);
}

/* The device's own counters tell whether anything crossed it before the hooks were there. */
static void report_missed_frames(struct link_table *links, struct link_state *link,
				 const struct device *now)
{
	uint64_t frames = watched_frames(links, now);

	if (link->may_have_missed && frames > link->first_frames)
		changes_notice(links->changes,
			       "%s carried up to %" PRIu64 " frames before it could be watched; "
			       "they were neither seen nor counted",
			       link->latest.name, frames - link->first_frames);
	link->may_have_missed = false;
}

static int add(struct link_table *links, const struct device *device, uint64_t first_frames,
	       bool named)
{
	struct link_state *link = calloc(1, sizeof(*link));
	struct link_state *returning = find(links, device->index);
	struct device now;
	int result;

	if (!link)
		return fail(&links->error, -ENOMEM, "out of memory");
	/* With its old hooks still on it, each packet would be seen twice. */
	if (returning)
		release(links, returning);
	*link = (struct link_state){ .latest = *device,
				     .attachment = NOT_ATTACHED,
				     .since_ns = clock_barrier(links->clock),
				     .first_frames = first_frames,
				     .named = named,
				     .may_have_missed = links->capturing };
	if (!tsearch(link, &links->by_index, compare_indexes)) {
		free(link);
		return fail(&links->error, -ENOMEM, "out of memory");
	}
	LIST_INSERT_HEAD(&links->present, link, entry);
	post(links, CHANGE_APPEARED, link, link->since_ns);
	result = attach(links, link);
	if (link->may_have_missed && result > 0 &&
	    !device_get(links->netns.netlink, device->index, &now))
		report_missed_frames(links, link, &now);
	return MIN(result, 0);
}

/* Releasing its hooks can take tens of milliseconds, so that waits until no event does. */
static int retire(struct link_table *links, struct link_state *link)
{
	uint64_t left_ns =
		departure_ns(links->hooks.program->departures, link->latest.index, link->since_ns);

	if (!link->refused)
		post(links, CHANGE_GONE, link, MIN(left_ns, clock_barrier(links->clock)));
	link->attachment.clsact = link->attachment.promisc =
		false; /* the kernel has removed these */
	LIST_REMOVE(link, entry);
	LIST_INSERT_HEAD(&links->gone, link, entry);
	link->gone = true;
	if (!link->named)
		return 0;
	if (LIST_EMPTY(&links->present) && !selection_follows(&links->selection))
		return fail(&links->error, -ENODEV, "interface %s is gone", link->latest.name);
	changes_notice(links->changes, "interface %s is gone", link->latest.name);
	return 0;
}

/* For an interface that is still there, whose hooks would otherwise go on delivering. */
static int detach_and_retire(struct link_table *links, struct link_state *link)
{
	hooks_detach(&links->hooks, link->latest.index, &link->attachment);
	return retire(links, link);
}

static int apply(struct link_table *links, const struct device *device, uint64_t first_frames)
{
	struct link_state *link = find_present(links, device->index);
	bool matches = selection_matches(&links->selection, device);
	bool differs;
	int err;

	if (!link)
		return matches && !device->deleted ? add(links, device, first_frames, false) : 0;
	if (device->deleted) {
		report_missed_frames(links, link, device);
		return retire(links, link);
	}
	/* It has been renamed. */
	if (!matches && !link->named)
		return detach_and_retire(links, link);
	/* A bond takes the link type of its first member, and then needs other programs. */
	if (interface_of(device).ethernet != interface_of(&link->latest).ethernet) {
		changes_notice(links->changes, "%s has become another kind of device",
			       link->latest.name);
		err = detach_and_retire(links, link);
		if (err || !matches)
			return err;
		return add(links, device, watched_frames(links, device), false);
	}
	differs = strcmp(link->latest.name, device->name) != 0 ||
		  memcmp(link->latest.address, device->address, sizeof(device->address)) != 0;
	link->latest = *device;
	if (differs && !link->refused)
		post(links, CHANGE_UPDATED, link, clock_barrier(links->clock));
	return 0;
}

struct event_batch {
	struct link_table *links;
	bool tc_changed;
	int err;
};

static void apply_event(void *ctx, struct nlmsghdr *event)
{
	struct event_batch *batch = ctx;
	struct link_table *links = batch->links;
	struct device device;
	struct link_state *link;

	if (batch->err)
		return;
	if (device_parse(event, &device)) {
		batch->err = apply(links, &device, watched_frames(links, &device));
	} else if (event->nlmsg_type == RTM_DELQDISC || event->nlmsg_type == RTM_DELTFILTER) {
		link = find_present(links, ((struct tcmsg *)nlmsg_data(event))->tcm_ifindex);
		if (link)
			batch->tc_changed = link->check_filters = true;
	}
}

/* After events were lost: compares the table with the kernel's list of devices. */
static int resynchronize(struct link_table *links)
{
	struct device *devices = NULL;
	int count = netns_list_devices(&links->netns, &devices, &links->error);
	int err = MIN(count, 0);
	struct link_state *link, *next;

	if (selection_follows(&links->selection))
		changes_notice(links->changes,
			       "interfaces changed faster than ipring could follow; one that came "
			       "and went meanwhile was neither seen nor counted");
	LIST_FOREACH (link, &links->present, entry)
		link->listed = false;
	for (int i = 0; i < count && !err; i++) {
		link = find_present(links, devices[i].index);
		/* It left the namespace and came back, so it needs new hooks. */
		if (link && departure_ns(links->hooks.program->departures, devices[i].index,
					 link->since_ns) != UINT64_MAX)
			err = retire(links, link);
		err = err ?: apply(links, &devices[i], 0);
		link = find_present(links, devices[i].index);
		if (link)
			link->listed = link->check_filters = true;
	}
	free(devices);
	for (link = LIST_FIRST(&links->present); link && !err; link = next) {
		next = LIST_NEXT(link, entry);
		if (!link->listed)
			err = retire(links, link);
	}
	return err;
}

/* Anyone can delete a clsact qdisc, and our filters with it. */
static int restore_filters(struct link_table *links)
{
	struct link_state *link;
	int added;

	LIST_FOREACH (link, &links->present, entry) {
		if (!link->check_filters || !link->attachment.clsact)
			continue;
		link->check_filters = false;
		added = attach(links, link);
		if (added < 0)
			return added;
		if (added)
			changes_notice(links->changes,
				       "another program removed the tc filter from %s: it is back, "
				       "but packets in between were neither seen nor counted",
				       link->latest.name);
	}
	return 0;
}

int link_table_read_events(struct link_table *links, struct nl_sock *events)
{
	struct event_batch batch = { .links = links };

	if (netlink_read_events(events, apply_event, &batch) && !batch.err) {
		batch.err = resynchronize(links);
		batch.tc_changed = true;
	}
	if (!batch.err && batch.tc_changed)
		return restore_filters(links);
	return batch.err;
}

int link_table_select(struct link_table *links, const char *names)
{
	struct selection *selection = &links->selection;
	int err = selection_open(&links->netns, names, selection, &links->error);

	for (int i = 0; i < selection->named_count && !err; i++) {
		err = refuse_vrf(&links->netns, &selection->devices[i], &links->error);
		if (!err)
			err = hooks_check_named(&links->hooks, &selection->devices[i],
						&links->error);
	}
	for (int i = 0; i < selection->pattern_count && !err; i++)
		if (selection_lacks(selection, selection->patterns[i]))
			changes_notice(links->changes, "no interface matches '%.64s' yet",
				       selection->patterns[i]);
	return err;
}

unsigned int link_table_programs(const struct link_table *links)
{
	const struct selection *selection = &links->selection;
	unsigned int kinds = 0;

	if (selection_follows(selection))
		return hooks_programs_for(&links->hooks, true) |
		       hooks_programs_for(&links->hooks, false);
	for (int i = 0; i < selection->count; i++)
		kinds |= hooks_programs_for(&links->hooks,
					    interface_of(&selection->devices[i]).ethernet);
	return kinds;
}

int link_table_attach(struct link_table *links)
{
	const struct selection *selection = &links->selection;
	int err = 0;

	for (int i = 0; i < selection->count && !err; i++) {
		clsact_remove_stale(&links->hooks.clsact, selection->devices[i].index);
		err = add(links, &selection->devices[i], 0, i < selection->named_count);
	}
	links->capturing = true;
	return err;
}

void link_table_close(struct link_table *links, bool forked)
{
	links->hooks.forked = forked;
	release_all(links);
	selection_free(&links->selection);
	hooks_close(&links->hooks);
	netns_close(&links->netns);
}
