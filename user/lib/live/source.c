// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The live source: turns each round of records into packets, and decides when to wake next.
 *
 * While packets flow, a timer starts a round within the latency, or the kernel side does when the
 * ring backs up. After an empty round the timer stops, and the next packet wakes us instead.
 */
#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>

#include "attach/follower.h"
#include "filter/filter.h"
#include "interfaces.h"

#define PREFETCH_BYTES	     1024
#define LARGE_RECORD	     256
#define LARGE_PREFETCH_BYTES 4096
#define CACHE_LINE	     64
#define BUSY_RETRY_NS	     NS_PER_MS
/* A hook that was under way at the stop may show its record only in the second round after it. */
#define ROUNDS_AFTER_STOP 2

struct live {
	struct source source;
	struct ipring *capture;
	struct merge *merge;
	struct ipring_packet packet;
	uint32_t packet_ifindex; /* for which packet.iface holds, or 0 */
	uint64_t last_boot_ns;
	bool told_of_unread;
	struct boot_clock clock;

	bool in_round;
	bool round_had_packets;
	bool may_sleep; /* the round began with WAKE_ON_PACKET set, so no packet can slip by */
	unsigned int rounds_after_stop;
	uint64_t period_ns; /* 0 to wake for every packet */
	int timer_fd;
	int failure; /* with which the capture ends, once the ring is drained */

	struct program program;
	struct interfaces interfaces;
	struct follower follower;
};

_Static_assert((int)RECORD_IN == IPRING_IN && (int)RECORD_OUT == IPRING_OUT, "directions differ");

static void set_wake(struct live *live, enum wake wake)
{
	__atomic_store_n(&live->program.control->wake, wake, __ATOMIC_SEQ_CST);
}

static void set_timer(struct live *live, uint64_t ns)
{
	struct itimerspec once = { .it_value = { (time_t)(ns / NS_PER_SEC),
						 (long)(ns % NS_PER_SEC) } };

	timerfd_settime(live->timer_fd, 0, &once, NULL);
}

/* Returns false for a packet of an interface that had left the namespace, with our hook on it. */
static bool switch_interface(struct live *live, const struct record *record)
{
	struct interface *interface =
		interfaces_find(&live->interfaces, record->ifindex, record->boot_ns);

	live->packet_ifindex = 0;
	if (!interface) {
		/* Some drivers hand their XDP program on to the device beneath. */
		live->packet.iface = &live->interfaces.stranger.iface;
		return live->follower.watches.hooks.incoming == IPRING_HOOK_XDP;
	}
	live->packet.iface = &interface->iface;
	if (interface->until_ns == UINT64_MAX)
		live->packet_ifindex = record->ifindex;
	return record->boot_ns < interface->until_ns;
}

/* As the kernel's eth_type_trans() judges it, which XDP comes before. */
static uint8_t link_role_of(const struct ipring_packet *packet)
{
	const struct interface *interface = (const struct interface *)packet->iface;
	const uint8_t *to = packet->frame;

	if (packet->direction == IPRING_OUT)
		return IPRING_ROLE_OUTGOING;
	if (to[0] & 1)
		return memcmp(to, "\377\377\377\377\377\377", 6) != 0 ? IPRING_ROLE_MULTICAST :
									IPRING_ROLE_BROADCAST;
	return memcmp(to, interface->latest.address, 6) != 0 ? IPRING_ROLE_OTHER_HOST :
							       IPRING_ROLE_HOST;
}

/* Corrects a packet that was filled in as if its record were a plain one. */
static void take_other_kind(struct live *live, const struct record *record)
{
	const struct metadata *metadata = (const struct metadata *)(record + 1);
	struct ipring_packet *packet = &live->packet;

	packet->direction = RECORD_DIRECTION(record->type);
	switch ((enum record_kind)RECORD_KIND(record->type)) {
	case RECORD_PACKET:
		break;
	case RECORD_PACKET_WITH_METADATA:
		packet->frame += sizeof(*metadata);
		packet->frame_captured -= sizeof(*metadata);
		packet->decrypted = metadata->decrypted;
		break;
	case RECORD_PACKET_UNREAD:
		if (!live->told_of_unread)
			capture_notice(
				live->capture,
				"the kernel could not copy a packet on %s; such packets are delivered without their bytes",
				packet->iface->name);
		live->told_of_unread = true;
		break;
	}
}

/* Takes at most budget records. */
static void deliver_run(struct live *live, struct run *run, unsigned int budget)
{
	struct ipring_packet *packet = &live->packet;
	const uint8_t *next = run->next;
	struct ipring *capture = live->capture;

	do {
		const struct record *record = (const struct record *)next;

		if (record->boot_ns > run->until_ns)
			break;
		/* Another core wrote the batch, and the hardware stops fetching at each page's end.
		 */
		__builtin_prefetch(next + PREFETCH_BYTES);
		next += RECORD_SIZE(record->length);
		if (unlikely(record->length > LARGE_RECORD))
			for (const uint8_t *line = (const uint8_t *)record; line < next;
			     line += CACHE_LINE)
				__builtin_prefetch(line + LARGE_PREFETCH_BYTES);
		/* The kernel's fast clock can go back a few ns when its rate is adjusted. */
		if (likely(record->boot_ns > live->last_boot_ns))
			live->last_boot_ns = record->boot_ns;
		if (unlikely(record->ifindex != live->packet_ifindex) &&
		    !switch_interface(live, record))
			continue;
		packet->time_ns = live->last_boot_ns + live->clock.wall_offset;
		packet->frame = (const uint8_t *)(record + 1);
		packet->frame_captured = record->length;
		packet->frame_len = record->link_len + record->wire_len;
		packet->segments = record->segments ?: 1;
		packet->link_len = record->link_len;
		packet->direction = record->type;
		packet->decrypted = false;
		if (unlikely(RECORD_KIND(record->type) != RECORD_PACKET))
			take_other_kind(live, record);
		packet->link_role = record->link_len ? link_role_of(packet) : IPRING_ROLE_UNKNOWN;
		dispatch(capture, packet);
		budget--;
	} while (next != run->end && budget &&
		 !atomic_load_explicit(&capture->halt, memory_order_relaxed));
	run->next = next;
}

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
	struct changes *changes = &live->follower.changes;
	struct change *change = changes_take(changes), *next;

	for (; change; change = next) {
		next = change->next;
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
	live->packet_ifindex = 0;
}

static int begin_round(struct live *live)
{
	bool stopped = !__atomic_load_n(&live->program.control->enabled, __ATOMIC_SEQ_CST);
	struct epoll_event events[4];
	int err;

	/* Only to clear them: each is edge-triggered, and means no more than "look". */
	epoll_wait(live->capture->epoll_fd, events, ARRAY_SIZE(events), 0);
	if (live->may_sleep)
		set_wake(live, WAKE_ON_PACKET);
	clock_refresh(&live->clock);
	err = merge_begin(live->merge, &live->clock);
	if (err == -ENOMEM)
		return fail(&live->capture->error, err, "out of memory");
	if (err)
		return err;
	/* After the watermark, so that the table has the interface of every packet before it. */
	take_changes(live);
	live->in_round = true;
	live->round_had_packets = false;
	live->rounds_after_stop += stopped;
	return 0;
}

/* Arranges the next wake-up, or returns true if another round must follow at once. */
static bool end_round(struct live *live)
{
	/* A wake-up that came during the round may have left the ring with it. */
	bool woken = live->may_sleep && __atomic_load_n(&live->program.control->wake,
							__ATOMIC_SEQ_CST) != WAKE_ON_PACKET;
	bool more = woken || merge_has_more(live->merge);
	uint64_t elapsed;

	live->in_round = false;
	/* Named interfaces stay, so that their drops can still be asked for. */
	if (live->follower.watches.any)
		interfaces_forget_gone(&live->interfaces);
	if (live->rounds_after_stop)
		return true;
	if (!live->period_ns) {
		if (more)
			capture_again(live->capture);
		return false;
	}
	if (!live->round_had_packets && !more) {
		live->may_sleep = !live->may_sleep;
		return live->may_sleep;
	}
	live->may_sleep = false;
	set_wake(live, WAKE_ON_BACKLOG);
	elapsed = clock_now(&live->clock) - merge_watermark(live->merge);
	if (elapsed >= live->period_ns ||
	    merge_backlog(live->merge) > live->program.settings.backlog_limit)
		capture_again(live->capture);
	else
		set_timer(live, live->period_ns - elapsed);
	return false;
}

/* The follower may still have to say what was missed. */
static int end_if_followed_up(struct live *live)
{
	if (!follower_finish(&live->follower))
		return 0;
	take_changes(live);
	return live->failure ?: SOURCE_ENDED;
}

static int drain_live(struct source *source, unsigned int budget)
{
	struct live *live = (struct live *)source;
	uint64_t until = capture_delivered(live->capture) + budget;
	bool again, resumed = live->in_round;
	struct run *run;
	int err;

	if (unlikely(!live->follower.starter) && !live->failure) {
		err = follower_start(&live->follower);
		if (err)
			end_with(live, err, live->follower.watches.error.message);
	}
	do {
		err = live->in_round ? 0 : begin_round(live);
		if (err == -EAGAIN) {
			set_timer(live, BUSY_RETRY_NS);
			return 0;
		}
		if (err)
			return err;
		while ((run = merge_next(live->merge))) {
			/* Fragments that wait for the rest of their datagram use none of it. */
			budget = until - capture_delivered(live->capture);
			if (!budget || atomic_load(&live->capture->halt)) {
				capture_again(live->capture);
				return 0;
			}
			live->round_had_packets = true;
			deliver_run(live, run, budget);
		}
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

static const struct ipring_interface *next_interface_live(const struct source *source,
							  const struct ipring_interface *previous)
{
	return interfaces_next(&((const struct live *)source)->interfaces, previous);
}

static void info_live(const struct source *source, struct ipring_info *info)
{
	const struct live *live = (const struct live *)source;

	info->buffer_size = live->program.settings.ring_size;
	info->capabilities = follower_capabilities(&live->follower);
	info->hook = live->follower.watches.hooks.incoming;
}

static void close_live(struct source *source)
{
	struct live *live = (struct live *)source;

	/* Detaching from many interfaces takes a while, and until then the hooks run. */
	if (live->program.control && !follower_is_forked(&live->follower))
		stop_live(source);
	follower_close(&live->follower);
	interfaces_free(&live->interfaces);
	merge_free(live->merge);
	program_unload(&live->program);
	close_fd(live->timer_fd);
	free(live);
}

static int select_interfaces(struct live *live, const struct ipring_options *options)
{
	struct ipring *capture = live->capture;
	const struct hooks_request request = {
		.program = &live->program,
		.hook = options->hook,
		.incoming = capture->handlers[IPRING_IN],
		.outgoing = capture->handlers[IPRING_OUT],
		.promisc = options->flags & IPRING_PROMISC,
		.filter_needs = capture->filter ? capture->filter->needs : 0,
	};
	int err =
		follower_open(&live->follower, options, &request, &live->clock, capture->again_fd);

	if (err)
		capture->error = live->follower.watches.error;
	return err;
}

static int load(struct live *live, const struct ipring_options *options)
{
	const struct watches *watches = &live->follower.watches;
	struct program *program = &live->program;
	struct ipring *capture = live->capture;
	int err = program_load(program, capture, options, watches_programs(watches),
			       watches->any || watches->chosen_count > 1);

	if (err)
		return err;
	err = clock_init(&live->clock, program->clock_fd, &program->control->boot_ns);
	if (err)
		return fail_system(&capture->error, err, "cannot read the kernel's clock");
	interfaces_init(&live->interfaces, program->departures, program->drop_buckets);
	live->merge = merge_new(&program->shared);
	if (!live->merge)
		return fail(&capture->error, -ENOMEM, "out of memory");
	/* Edge-triggered: the ring polls as readable whenever it is not empty, woken or not. */
	return capture_watch(capture, program->ring_fd, EPOLLIN | EPOLLET, 0);
}

static int attach(struct live *live)
{
	int err = follower_attach(&live->follower);

	take_changes(live);
	if (err)
		live->capture->error = live->follower.watches.error;
	return err ?: live->failure;
}

static void enable(struct live *live)
{
	set_wake(live, WAKE_ON_PACKET);
	__atomic_store_n(&live->program.control->enabled, 1, __ATOMIC_SEQ_CST);
	/* The first drain starts the follower, so it should not wait for a packet. */
	capture_again(live->capture);
}

int live_open(struct ipring *capture, const struct ipring_options *options)
{
	uint64_t latency_ns = (options->latency_ms ?: IPRING_LATENCY_DEFAULT) * NS_PER_MS;
	struct live *live = calloc(1, sizeof(*live));
	struct netns *netns;
	int err;

	if (!live)
		return fail(&capture->error, -ENOMEM, "out of memory");
	live->source = (struct source){ .drain = drain_live,
					.stop = stop_live,
					.dropped = dropped_live,
					.next_interface = next_interface_live,
					.info = info_live,
					.close = close_live };
	live->capture = capture;
	capture->source = &live->source;
	/* The last tenth of the latency is for waking, and for the handlers' work. */
	live->period_ns = options->flags & IPRING_IMMEDIATE ? 0 : latency_ns - latency_ns / 10;
	live->may_sleep = !live->period_ns;
	live->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	err = capture_watch(capture, live->timer_fd, EPOLLIN | EPOLLET, 0);
	if (err)
		return err;

	err = select_interfaces(live, options) ?: load(live, options) ?: attach(live);
	netns = &live->follower.watches.host.netns;
	if (!err && options->flags & IPRING_STAY_IN_NETNS)
		netns_stay(netns);
	netns_leave(netns);
	if (!err)
		enable(live);
	return err;
}
