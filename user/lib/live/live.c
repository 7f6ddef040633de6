// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The live source: opens a capture, and runs the rounds that drain it. See docs/batches.md. */
#include <errno.h>
#include <linux/capability.h>
#include <net/if_arp.h>
#include <stdlib.h>
#include <sys/epoll.h>

#include "attach/attach.h"
#include "bpf_log.h"
#include "drops.h"
#include "filter/filter.h"
#include "loader.h"
#include "owner/children.h"
#include "owner/owners.h"
#include "reader.h"

/* A hook that was under way at the stop may show its record only in the second round after it. */
#define ROUNDS_AFTER_STOP 2

struct live {
	struct source source;
	struct ipring *capture;
	struct merge *merge;
	struct boot_clock clock;
	struct delivery delivery;
	struct sums sums;
	struct waker waker;

	struct owners *owners; /* or NULL */

	bool in_round;
	bool awaits_owners; /* the round has begun, but its packets' owners are not yet known */
	bool held;
	uint64_t delivered_ns; /* the watermark of the last whole round */
	uint64_t caught_up_ns;
	unsigned int rounds_after_stop;
	int failure; /* with which the capture ends, once the ring is drained */

	struct program program;
	struct drops drops;
	struct interfaces interfaces;
	struct link_monitor monitor;
};

static void stop_live(struct source *source)
{
	__atomic_store_n(&((struct live *)source)->program.control->enabled, 0, __ATOMIC_SEQ_CST);
}

static void end_with(struct live *live, int err, const char *message)
{
	if (!live->failure)
		live->failure = fail(&live->capture->error, err, "%s", message);
	stop_live(&live->source);
	capture_again(live->capture);
}

static void take_changes(struct live *live)
{
	struct changes *changes = &live->monitor.changes;
	struct change *change = changes_take(changes), *next;

	for (; change; change = next) {
		next = change->next;
		if (change->kind == CHANGE_UPDATED) {
			interfaces_update_later(&live->interfaces, change);
			continue;
		}
		if (change->kind == CHANGE_NOTICE)
			capture_notice(live->capture, "%s", change->text);
		else if (change->kind == CHANGE_FAILED)
			end_with(live, change->err, change->text);
		else if (interfaces_apply(&live->interfaces, change))
			end_with(live, -ENOMEM, "out of memory");
		free(change);
	}
	if (unlikely(atomic_load(&changes->notices_left_out)))
		capture_notice(live->capture,
			       "%u more notices about interfaces came while the reader was held up",
			       atomic_exchange(&changes->notices_left_out, 0));
	if (unlikely(atomic_load(&changes->out_of_memory)))
		end_with(live, -ENOMEM, "out of memory");
	live->delivery.packet_ifindex = 0;
}

static int begin_round(struct live *live)
{
	bool stopped = !__atomic_load_n(&live->program.control->enabled, __ATOMIC_SEQ_CST);
	int err;

	waker_begin_round(&live->waker);
	clock_refresh(&live->clock);
	sums_flip(&live->sums, &live->clock);
	err = merge_begin(live->merge, &live->clock);
	if (err == -ENOMEM)
		return fail(&live->capture->error, err, "out of memory");
	if (err)
		return err;
	/* After the watermark, so that the table has the interface of every packet before it. */
	take_changes(live);
	live->in_round = true;
	live->awaits_owners = live->owners;
	if (!live->awaits_owners)
		live->caught_up_ns = 0;
	live->delivery.had_records = false;
	live->rounds_after_stop += stopped;
	return 0;
}

/*
 * A packet comes in before it has reached a socket, or been read. So with owners a round is held
 * for a while, and until then this returns -EAGAIN.
 */
static int await_owners(struct live *live)
{
	int result;

	capture_clear_events(live->capture);
	live->held = (live->held || merge_has_any(live->merge) || sums_are_waiting(&live->sums)) &&
		     waker_holds_round(&live->waker, live->merge, clock_now(&live->clock));
	/* Also while held, since it may have been woken to make room for more socket events. */
	result = owners_catch_up(live->owners, live->delivered_ns);
	if (result < 0)
		return result;
	live->delivery.had_records |= result;
	if (live->held)
		return -EAGAIN;
	live->awaits_owners = false;
	live->caught_up_ns = 0;
	return 0;
}

/* Arranges the next wake-up, or returns true if another round must follow at once. */
static bool end_round(struct live *live)
{
	bool behind = sums_are_behind(&live->sums, merge_watermark(live->merge));

	live->in_round = false;
	if (unlikely(live->drops.skeleton))
		drops_report_misses(&live->drops, live->capture);
	live->delivered_ns = merge_watermark(live->merge);
	if (!behind)
		live->caught_up_ns = merge_watermark(live->merge) + live->clock.wall_offset;
	if (unlikely(live->interfaces.updates))
		interfaces_catch_up(&live->interfaces, merge_watermark(live->merge));
	/* Named interfaces stay, so that their drops can still be asked for. */
	if (selection_follows(&live->monitor.links.selection))
		interfaces_forget_gone(&live->interfaces);
	if (live->rounds_after_stop || behind)
		return true;
	return waker_end_round(&live->waker, live->merge, live->delivery.had_records,
			       clock_now(&live->clock));
}

/* The capture ends only once the link monitor has, since its last changes may hold notices. */
static int end_if_followed_up(struct live *live)
{
	if (!link_monitor_finish(&live->monitor))
		return 0;
	take_changes(live);
	return live->failure ?: SOURCE_ENDED;
}

static int drain_live(struct source *source, unsigned int budget)
{
	struct live *live = (struct live *)source;
	uint64_t until = capture_delivered(live->capture) + budget;
	bool again, resumed = live->in_round;
	int err;

	if (unlikely(!live->monitor.starter) && !live->failure) {
		err = link_monitor_start(&live->monitor);
		if (err)
			end_with(live, err, live->monitor.links.error.message);
	}
	do {
		err = live->in_round ? 0 : begin_round(live);
		if (err == -EAGAIN) {
			waker_retry_soon(&live->waker);
			return 0;
		}
		if (!err && live->awaits_owners)
			err = await_owners(live);
		if (err)
			return err == -EAGAIN ? 0 : err;
		if (!deliver_round(&live->delivery, live->merge, until) ||
		    !deliver_sums(&live->delivery, &live->sums, merge_watermark(live->merge),
				  until)) {
			capture_again(live->capture);
			return 0;
		}
		/* A resumed round began in an earlier call, and may predate this call's wake-up. */
		again = end_round(live) || resumed;
		resumed = false;
		if (live->rounds_after_stop >= ROUNDS_AFTER_STOP && !merge_has_more(live->merge))
			return end_if_followed_up(live);
	} while (again);
	return 0;
}

static int dropped_live(const struct source *source, const struct ipring_interface *iface,
			uint64_t *dropped)
{
	const struct live *live = (const struct live *)source;

	if (iface && live->program.drop_buckets)
		return interfaces_dropped(&live->interfaces, iface, dropped);
	*dropped = merge_dropped(live->merge);
	return 0;
}

static void passed_over_live(const struct source *source, uint64_t counts[FAMILY_COUNT])
{
	merge_passed_over(((const struct live *)source)->merge, counts);
}

static const struct ipring_interface *next_interface_live(const struct source *source,
							  const struct ipring_interface *previous)
{
	return interfaces_next(&((const struct live *)source)->interfaces, previous);
}

static void info_live(const struct source *source, struct ipring_info *info)
{
	const struct live *live = (const struct live *)source;

	info->buffer_size = live->program.settings.ring_size;
	info->capabilities = link_monitor_capabilities(&live->monitor);
	info->hook = live->monitor.links.hooks.incoming;
	info->caught_up_ns = live->caught_up_ns;
	info->follows = selection_follows(&live->monitor.links.selection);
}

static void close_live(struct source *source)
{
	struct live *live = (struct live *)source;

	/* Detaching from many interfaces takes a while, and until then the hooks run. */
	if (live->program.control && !link_monitor_is_forked(&live->monitor))
		stop_live(source);
	drops_close(&live->drops);
	owners_close(live->owners);
	link_monitor_close(&live->monitor);
	interfaces_free(&live->interfaces);
	merge_free(live->merge);
	program_unload(&live->program);
	waker_close(&live->waker);
	free(live);
}

static int select_interfaces(struct live *live, const struct ipring_options *options)
{
	struct ipring *capture = live->capture;
	const bool hooks = !(options->flags & IPRING_ONLY_DROPS);
	const struct hooks_request request = {
		.program = &live->program,
		.hook = options->hook,
		.incoming = hooks && capture_wants(capture, IPRING_IN),
		.outgoing = hooks && capture_wants(capture, IPRING_OUT),
		.promisc = options->flags & IPRING_PROMISC,
		.filter_needs = capture->filter ? capture->filter->needs : 0,
	};
	int err = link_monitor_open(&live->monitor, options, &request, &live->clock,
				    capture->again_fd);

	if (err)
		capture->error = live->monitor.links.error;
	return err;
}

static int load(struct live *live, const struct ipring_options *options)
{
	const struct link_table *links = &live->monitor.links;
	struct program *program = &live->program;
	struct ipring *capture = live->capture;
	int err = program_load(program, capture, options, link_table_programs(links),
			       selection_follows(&links->selection) || links->selection.count > 1);

	if (err)
		return err;
	err = clock_init(&live->clock, program->clock_fd, &program->control->boot_ns);
	if (err)
		return fail_system(&capture->error, err, "cannot read the kernel's clock");
	if (program->settings.low_precision)
		live->clock.epoch = &program->control->epoch;
	interfaces_init(&live->interfaces, program->departures, program->drop_buckets);
	live->sums = (struct sums){ .sum_tables = program->sum_tables,
				    .control = program->control,
				    .owner_changes = program->owner_changes,
				    .cpus = program->cpus };
	live->merge = merge_new(&program->shared);
	if (!live->merge)
		return fail(&capture->error, -ENOMEM, "out of memory");
	/* Edge-triggered: the ring polls as readable whenever it is not empty, woken or not. */
	return capture_watch(capture, program->ring_fd, EPOLLIN | EPOLLET, 0);
}

static bool may_watch_loopback(const struct live *live)
{
	const struct selection *selection = &live->monitor.links.selection;

	for (int i = 0; i < selection->count; i++)
		if (selection->devices[i].type == ARPHRD_LOOPBACK)
			return true;
	return selection_follows(selection);
}

static int follow_owners(struct live *live, const struct ipring_options *options)
{
	struct ipring *capture = live->capture;
	int err = 0;

	bpf_log_begin(options->flags & IPRING_DEBUG ? capture : NULL);
	if (options->flags & IPRING_CHILDREN)
		err = children_follow(&capture->choice, &capture->error);
	if (!err)
		err = owners_open(&live->owners, capture, &live->clock,
				  live->program.owner_changes_fd, may_watch_loopback(live));
	bpf_log_end();
	capture->owners = live->owners;
	return err;
}

static int watch_drops(struct live *live, const struct ipring_options *options)
{
	const struct link_table *links = &live->monitor.links;
	int err;

	bpf_log_begin(options->flags & IPRING_DEBUG ? live->capture : NULL);
	err = drops_open(&live->drops, live->capture, &live->program, links->netns.fd);
	bpf_log_end();
	live->delivery.drop_names = &live->drops.names;
	live->delivery.watches_any = links->selection.any;
	return err;
}

static int attach(struct live *live)
{
	int err = link_monitor_attach(&live->monitor);

	take_changes(live);
	if (err) {
		live->capture->error = live->monitor.links.error;
		return err;
	}
	return live->failure;
}

static void enable(struct live *live)
{
	waker_start(&live->waker, live->program.control, live->program.settings.backlog_limit);
	__atomic_store_n(&live->program.control->enabled, 1, __ATOMIC_SEQ_CST);
	/* The first drain starts the link monitor, so it should not wait for a packet. */
	capture_again(live->capture);
}

static int start(struct live *live, const struct ipring_options *options)
{
	int err = select_interfaces(live, options);

	if (err)
		return err;
	err = load(live, options);
	if (!err && options->flags & IPRING_OWNERS)
		err = follow_owners(live, options);
	if (!err && options->flags & IPRING_DROPS)
		err = watch_drops(live, options);
	if (err)
		return err;
	err = attach(live);
	if (err)
		return err;
	enable(live);
	return 0;
}

int live_open(struct ipring *capture, const struct ipring_options *options)
{
	struct live *live = calloc(1, sizeof(*live));
	struct netns *netns;
	int err;

	if (!live)
		return fail(&capture->error, -ENOMEM, "out of memory");
	live->source = (struct source){ .drain = drain_live,
					.stop = stop_live,
					.dropped = dropped_live,
					.passed_over = passed_over_live,
					.next_interface = next_interface_live,
					.info = info_live,
					.close = close_live };
	live->capture = capture;
	live->delivery = (struct delivery){ .capture = capture,
					    .interfaces = &live->interfaces,
					    .clock = &live->clock,
					    .incoming_hook = &live->monitor.links.hooks.incoming };
	capture->source = &live->source;
	err = waker_open(&live->waker, capture, options);
	if (err)
		return err;

	err = start(live, options);
	/* Selecting has stepped into the interfaces' network namespace. */
	netns = &live->monitor.links.netns;
	if (!err && options->flags & IPRING_DROPS && capture_wants(capture, IPRING_IN))
		listen_overflows_open(capture);
	if (!err && options->flags & IPRING_STAY_IN_NETNS)
		netns_stay(netns);
	netns_leave(netns);
	return err;
}
