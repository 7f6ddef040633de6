// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "watches.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "live/interfaces.h"

#define EACH_BUCKET(bucket, watches)                            \
	for (struct watch_list * (bucket) = (watches)->present; \
	     (bucket) < (watches)->present + WATCH_BUCKETS; (bucket)++)

static struct watch *find(struct watch_list *list, uint32_t ifindex)
{
	struct watch *watch;

	LIST_FOREACH (watch, list, entry)
		if (watch->latest.index == ifindex)
			break;
	return watch;
}

static struct watch *find_present(struct watches *watches, uint32_t ifindex)
{
	return find(&watches->present[ifindex % WATCH_BUCKETS], ifindex);
}

static void post(struct watches *watches, enum change_kind kind, const struct watch *watch,
		 uint64_t boot_ns)
{
	const struct change change = {
		.kind = kind,
		.device = watch->latest,
		.boot_ns = boot_ns,
		.earlier_drops =
			bucket_drops(watches->hooks.program->drop_buckets, watch->latest.index),
	};

	changes_post(watches->changes, &change, NULL);
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): it misses that removal moves the list's head */
static void release(struct watches *watches, struct watch *watch)
{
	LIST_REMOVE(watch, entry);
	hooks_detach(&watches->hooks, watch->latest.index, &watch->attachment);
	free(watch);
}

bool watches_release_one(struct watches *watches)
{
	if (LIST_EMPTY(&watches->leaving))
		return false;
	release(watches, LIST_FIRST(&watches->leaving));
	return true;
}

static void release_all(struct watches *watches)
{
	while (watches_release_one(watches))
		continue;
	EACH_BUCKET (bucket, watches)
		while (!LIST_EMPTY(bucket))
			release(watches, LIST_FIRST(bucket));
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */

/* Returns how many hooks it added. Only a named interface is worth giving up the others for. */
static int attach(struct watches *watches, struct watch *watch)
{
	int result = hooks_check(&watches->hooks, &watch->latest, &watches->error);

	if (!result)
		result = hooks_attach(&watches->hooks, &watch->latest, &watch->attachment,
				      &watches->error);
	if (result >= 0)
		return result;
	hooks_detach(&watches->hooks, watch->latest.index, &watch->attachment);
	/* It has gone already, and the news of that is on its way. */
	if (result == -ENODEV && (!watch->named || watches->capturing))
		return 0;
	if (watch->named || result == -EMFILE || result == -ENOMEM || result == -EPERM)
		return result;
	watch->refused = true;
	watch->unaccounted = false;
	post(watches, CHANGE_REFUSED, watch, clock_now(watches->clock));
	changes_notice(watches->changes, "not capturing on %s: %s", watch->latest.name,
		       watches->error.message);
	return 0;
}

static uint64_t watched_frames(const struct watches *watches, const struct device *device)
{
	return (watches->hooks.wanted[IPRING_IN] ? device->frames_in : 0) +
	       (watches->hooks.wanted[IPRING_OUT] ? device->frames_out : 0);
}

/* The device's own counters tell whether anything crossed it before the hooks were there. */
static void account(struct watches *watches, struct watch *watch, const struct device *now)
{
	uint64_t frames = watched_frames(watches, now);

	if (watch->unaccounted && frames > watch->first_frames)
		changes_notice(watches->changes,
			       "%s carried up to %" PRIu64 " frames before it could be watched; "
			       "they were neither seen nor counted",
			       watch->latest.name, frames - watch->first_frames);
	watch->unaccounted = false;
}

static int add(struct watches *watches, const struct device *device, uint64_t first_frames,
	       bool named)
{
	struct watch *watch = calloc(1, sizeof(*watch));
	struct watch *returning = find(&watches->leaving, device->index);
	struct device now;
	int result;

	if (!watch)
		return fail(&watches->error, -ENOMEM, "out of memory");
	/* With its old hooks still on it, each packet would be seen twice. */
	if (returning)
		release(watches, returning);
	*watch = (struct watch){ .latest = *device,
				 .attachment = NOT_ATTACHED,
				 .since_ns = clock_now(watches->clock),
				 .first_frames = first_frames,
				 .named = named,
				 .unaccounted = watches->capturing };
	LIST_INSERT_HEAD(&watches->present[device->index % WATCH_BUCKETS], watch, entry);
	watches->present_count++;
	post(watches, CHANGE_APPEARED, watch, watch->since_ns);
	result = attach(watches, watch);
	if (watch->unaccounted && result > 0 &&
	    !netlink_get_device(watches->host.netlink, device->index, &now))
		account(watches, watch, &now);
	return MIN(result, 0);
}

/* Releasing hooks can take the kernel tens of milliseconds, so new interfaces go first. */
static int retire(struct watches *watches, struct watch *watch)
{
	uint64_t left_ns = departure_ns(watches->hooks.program->departures, watch->latest.index,
					watch->since_ns);

	if (!watch->refused)
		post(watches, CHANGE_GONE, watch, MIN(left_ns, clock_now(watches->clock)));
	watch->attachment.clsact = watch->attachment.promisc = false; /* these ended with it */
	LIST_REMOVE(watch, entry);
	LIST_INSERT_HEAD(&watches->leaving, watch, entry);
	watches->present_count--;
	if (!watch->named)
		return 0;
	if (!watches->present_count && !selection_follows(&watches->selection))
		return fail(&watches->error, -ENODEV, "interface %s is gone", watch->latest.name);
	changes_notice(watches->changes, "interface %s is gone", watch->latest.name);
	return 0;
}

/* For an interface that is still there, whose hooks would otherwise go on delivering. */
static int give_up(struct watches *watches, struct watch *watch)
{
	hooks_detach(&watches->hooks, watch->latest.index, &watch->attachment);
	return retire(watches, watch);
}

static int apply(struct watches *watches, const struct device *device, uint64_t first_frames)
{
	struct watch *watch = find_present(watches, device->index);
	bool matches = selection_matches(&watches->selection, device);
	bool differs;
	int err;

	if (!watch)
		return matches && !device->deleted ? add(watches, device, first_frames, false) : 0;
	if (device->deleted) {
		account(watches, watch, device);
		return retire(watches, watch);
	}
	/* It has been renamed. */
	if (!matches && !watch->named)
		return give_up(watches, watch);
	/* As a bond does with its first member. The attached programs are for the other framing. */
	if (interface_of(device).ethernet != interface_of(&watch->latest).ethernet) {
		changes_notice(watches->changes, "%s has become another kind of device",
			       watch->latest.name);
		err = give_up(watches, watch);
		if (err || !matches)
			return err;
		return add(watches, device, watched_frames(watches, device), false);
	}
	differs = strcmp(watch->latest.name, device->name) != 0 ||
		  memcmp(watch->latest.address, device->address, sizeof(device->address)) != 0;
	watch->latest = *device;
	if (differs && !watch->refused)
		post(watches, CHANGE_UPDATED, watch, clock_now(watches->clock));
	return 0;
}

struct reading {
	struct watches *watches;
	bool tc_changed;
	int err;
};

static void note_news(void *ctx, struct nlmsghdr *news)
{
	struct reading *reading = ctx;
	struct watches *watches = reading->watches;
	struct device device;
	struct watch *watch;

	if (reading->err)
		return;
	if (netlink_parse_device(news, &device)) {
		reading->err = apply(watches, &device, watched_frames(watches, &device));
	} else if (news->nlmsg_type == RTM_DELQDISC || news->nlmsg_type == RTM_DELTFILTER) {
		watch = find_present(watches, ((struct tcmsg *)nlmsg_data(news))->tcm_ifindex);
		if (watch)
			reading->tc_changed = watch->unconfirmed = true;
	}
}

/* After news were lost. Leaves every watch that is still there unconfirmed. */
static int compare_with_kernel(struct watches *watches)
{
	struct device *devices = NULL;
	int count = host_list(&watches->host, &devices, &watches->error);
	int err = MIN(count, 0);
	struct watch *watch, *next;

	if (selection_follows(&watches->selection))
		changes_notice(watches->changes,
			       "interfaces changed faster than ipring could follow; one that came "
			       "and went meanwhile was neither seen nor counted");
	EACH_BUCKET (bucket, watches)
		LIST_FOREACH (watch, bucket, entry)
			watch->unconfirmed = false;
	for (int i = 0; i < count && !err; i++) {
		watch = find_present(watches, devices[i].index);
		/* It was away, and is back. */
		if (watch && departure_ns(watches->hooks.program->departures, devices[i].index,
					  watch->since_ns) != UINT64_MAX)
			err = retire(watches, watch);
		err = err ?: apply(watches, &devices[i], 0);
		watch = find_present(watches, devices[i].index);
		if (watch)
			watch->unconfirmed = true;
	}
	free(devices);
	EACH_BUCKET (bucket, watches) {
		for (watch = LIST_FIRST(bucket); watch && !err; watch = next) {
			next = LIST_NEXT(watch, entry);
			if (!watch->unconfirmed)
				err = retire(watches, watch);
		}
	}
	return err;
}

/* Anyone can delete a clsact qdisc, and our filters with it. */
static int restore_filters(struct watches *watches)
{
	struct watch *watch;
	int added;

	EACH_BUCKET (bucket, watches) {
		LIST_FOREACH (watch, bucket, entry) {
			if (!watch->unconfirmed || !watch->attachment.clsact)
				continue;
			watch->unconfirmed = false;
			added = attach(watches, watch);
			if (added < 0)
				return added;
			if (added)
				changes_notice(
					watches->changes,
					"another program removed the tc filter from %s: it is back, "
					"but packets in between were neither seen nor counted",
					watch->latest.name);
		}
	}
	return 0;
}

int watches_read_news(struct watches *watches, struct nl_sock *news)
{
	struct reading reading = { .watches = watches };

	if (netlink_read_news(news, note_news, &reading) && !reading.err) {
		reading.err = compare_with_kernel(watches);
		reading.tc_changed = true;
	}
	if (!reading.err && reading.tc_changed)
		return restore_filters(watches);
	return reading.err;
}

int watches_select(struct watches *watches, const char *names)
{
	struct selection *selection = &watches->selection;
	int err = host_select(&watches->host, names, selection, &watches->error);

	for (int i = 0; i < selection->named_count && !err; i++) {
		err = host_refuse_vrf(&watches->host, &selection->devices[i], &watches->error);
		if (!err)
			err = hooks_check_named(&watches->hooks, &selection->devices[i],
						&watches->error);
	}
	for (int i = 0; i < selection->pattern_count && !err; i++)
		if (selection_lacks(selection, selection->patterns[i]))
			changes_notice(watches->changes, "no interface matches '%.64s' yet",
				       selection->patterns[i]);
	return err;
}

unsigned int watches_programs(const struct watches *watches)
{
	const struct selection *selection = &watches->selection;
	unsigned int kinds = 0;

	if (selection_follows(selection))
		return hooks_programs_for(&watches->hooks, true) |
		       hooks_programs_for(&watches->hooks, false);
	for (int i = 0; i < selection->count; i++)
		kinds |= hooks_programs_for(&watches->hooks,
					    interface_of(&selection->devices[i]).ethernet);
	return kinds;
}

int watches_attach(struct watches *watches)
{
	const struct selection *selection = &watches->selection;
	int err = 0;

	for (int i = 0; i < selection->count && !err; i++) {
		clsact_remove_stale(&watches->hooks.clsact, selection->devices[i].index);
		err = add(watches, &selection->devices[i], 0, i < selection->named_count);
	}
	watches->capturing = true;
	return err;
}

void watches_close(struct watches *watches, bool forked)
{
	watches->hooks.forked = forked;
	release_all(watches);
	selection_free(&watches->selection);
	hooks_close(&watches->hooks);
	host_close(&watches->host);
}
