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
#include <unistd.h>

#include "links.h"

#define PREFETCH_BYTES	     1024
#define LARGE_RECORD	     256
#define LARGE_PREFETCH_BYTES 4096
#define CACHE_LINE	     64
#define BUSY_RETRY_NS	     NS_PER_MS
/* A hook that was under way at the stop may show its record only in the second round after it. */
#define ROUNDS_AFTER_STOP 2

struct live {
	struct source source;
	struct ipring *ring;
	struct merge *merge;
	struct ipring_packet packet;
	uint64_t last_boot_ns;
	struct boot_clock clock;

	bool in_round;
	bool round_had_packets;
	bool may_sleep; /* the round began with WAKE_ON_PACKET set, so no packet can slip by */
	unsigned int rounds_after_stop;
	uint64_t period_ns; /* 0 to wake for every packet */
	int timer_fd;
	pid_t opener;

	struct program program;
	struct links links;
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

/* Returns what is left of the budget. */
static unsigned int deliver_run(struct live *live, struct run *run, unsigned int budget)
{
	struct ipring_packet *packet = &live->packet;
	const uint8_t *next = run->next;
	struct ipring *ring = live->ring;

	do {
		const struct record *record = (const struct record *)next;

		if (record->boot_ns > run->until_ns)
			break;
		/* Another core wrote the batch, and the hardware stops fetching at each page's end.
		 */
		__builtin_prefetch(next + PREFETCH_BYTES);
		next += RECORD_SIZE(record->captured);
		if (unlikely(record->captured > LARGE_RECORD))
			for (const uint8_t *line = (const uint8_t *)record; line < next;
			     line += CACHE_LINE)
				__builtin_prefetch(line + LARGE_PREFETCH_BYTES);
		/* The kernel's fast clock can go back a few ns when its rate is adjusted. */
		if (likely(record->boot_ns > live->last_boot_ns))
			live->last_boot_ns = record->boot_ns;
		if (unlikely(record->ifindex != packet->iface->index))
			packet->iface = links_find(&live->links, record->ifindex);
		packet->time_ns = live->last_boot_ns + live->clock.wall_offset;
		packet->frame = (const uint8_t *)(record + 1);
		packet->frame_captured = record->captured;
		packet->frame_len = record->link_len + record->wire_len;
		packet->segments = record->segments ?: 1;
		packet->link_len = record->link_len;
		packet->direction = record->direction & ~RECORD_DECRYPTED;
		packet->decrypted = record->direction & RECORD_DECRYPTED;
		dispatch(ring, packet);
		budget--;
	} while (next != run->end && budget &&
		 !atomic_load_explicit(&ring->halt, memory_order_relaxed));
	run->next = next;
	return budget;
}

static void stop_live(struct source *source)
{
	__atomic_store_n(&((struct live *)source)->program.control->enabled, 0, __ATOMIC_SEQ_CST);
}

static int handle_events(struct live *live)
{
	struct epoll_event events[8];
	int count = epoll_wait(live->ring->epoll_fd, events, ARRAY_SIZE(events), 0), err = 0;

	/* While packets flow, only a reader that was held up lets rounds lie this far apart. */
	live->links.late = count > 0 && !live->may_sleep && merge_watermark(live->merge) &&
			   clock_now(&live->clock) - merge_watermark(live->merge) >
				   live->period_ns + NS_PER_SEC;
	for (int i = 0; i < count && !err; i++)
		if (events[i].data.u32)
			err = links_update(&live->links, events[i].data.u32);
	live->packet.iface = &live->links.stranger.iface;
	if (live->links.all_gone)
		stop_live(&live->source);
	return err;
}

static int begin_round(struct live *live)
{
	bool stopped = !__atomic_load_n(&live->program.control->enabled, __ATOMIC_SEQ_CST);
	int err;

	if (live->may_sleep)
		set_wake(live, WAKE_ON_PACKET);
	clock_refresh(&live->clock);
	err = merge_begin(live->merge, &live->clock);
	if (err == -ENOMEM)
		return fail(&live->ring->error, err, "out of memory");
	if (err)
		return err;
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
	links_forget_gone(&live->links);
	live->packet.iface = &live->links.stranger.iface;
	if (live->rounds_after_stop)
		return true;
	if (!live->period_ns) {
		if (more)
			capture_again(live->ring);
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
		capture_again(live->ring);
	else
		set_timer(live, live->period_ns - elapsed);
	return false;
}

static int drain_live(struct source *source, unsigned int budget)
{
	struct live *live = (struct live *)source;
	bool again, resumed = live->in_round;
	struct run *run;
	int err;

	do {
		err = live->in_round ? 0 : handle_events(live) ?: begin_round(live);
		if (err == -EAGAIN) {
			set_timer(live, BUSY_RETRY_NS);
			return 0;
		}
		if (err)
			return err;
		while ((run = merge_next(live->merge))) {
			if (!budget || atomic_load(&live->ring->halt)) {
				capture_again(live->ring);
				return 0;
			}
			live->round_had_packets = true;
			budget = deliver_run(live, run, budget);
		}
		again = end_round(live) || resumed;
		resumed = false;
		if (live->rounds_after_stop >= ROUNDS_AFTER_STOP && !merge_has_more(live->merge))
			return live->links.all_gone ? -ENODEV : SOURCE_ENDED;
	} while (again);
	return 0;
}

static int dropped_live(const struct source *source, const struct ipring_interface *iface,
			uint64_t *dropped)
{
	const struct live *live = (const struct live *)source;

	if (iface && live->program.drop_buckets)
		return links_dropped(&live->links, iface, dropped);
	*dropped = merge_dropped(live->merge);
	return 0;
}

static const struct ipring_interface *next_interface_live(const struct source *source,
							  const struct ipring_interface *previous)
{
	return links_next(&((const struct live *)source)->links, previous);
}

static void info_live(const struct source *source, struct ipring_info *info)
{
	const struct live *live = (const struct live *)source;

	info->buffer_size = live->program.settings.ring_size;
	info->capabilities = links_capabilities(&live->links);
	info->hook = live->ring->handlers[IPRING_IN] ? live->links.hooks.incoming :
						       live->links.hooks.outgoing;
}

static void close_live(struct source *source)
{
	struct live *live = (struct live *)source;

	/* A forked child shares the hooks with its parent, whose capture must go on. */
	bool ours = getpid() == live->opener;

	/* Detaching from many interfaces takes a while, and until then the hooks run. */
	if (live->program.control && ours)
		stop_live(source);
	links_close(&live->links, ours);
	merge_free(live->merge);
	program_unload(&live->program);
	close_fd(live->timer_fd);
	free(live);
}

int live_open(struct ipring *ring, const struct ipring_options *options)
{
	uint64_t latency_ns = (options->latency_ms ?: IPRING_LATENCY_DEFAULT) * NS_PER_MS;
	struct live *live = calloc(1, sizeof(*live));
	int err;

	if (!live)
		return fail(&ring->error, -ENOMEM, "out of memory");
	live->source = (struct source){ .drain = drain_live,
					.stop = stop_live,
					.dropped = dropped_live,
					.next_interface = next_interface_live,
					.info = info_live,
					.close = close_live };
	live->ring = ring;
	live->opener = getpid();
	ring->source = &live->source;
	/* The last tenth of the latency is for waking, and for the handlers' work. */
	live->period_ns = options->flags & IPRING_IMMEDIATE ? 0 : latency_ns - latency_ns / 10;
	live->may_sleep = !live->period_ns;

	/* Edge-triggered: the ring polls as readable whenever it is not empty, woken or not. */
	live->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	err = capture_watch(ring, live->timer_fd, EPOLLIN | EPOLLET, 0)	      ?:
		      links_open(&live->links, ring, options, &live->program) ?:
		      capture_watch(ring, live->program.ring_fd, EPOLLIN | EPOLLET, 0);
	if (err)
		return err;
	err = clock_init(&live->clock, live->program.clock_fd, &live->program.control->boot_ns);
	if (err)
		return fail_system(&ring->error, err, "cannot read the kernel's clock");
	live->merge = merge_new(&live->program.shared);
	if (!live->merge)
		return fail(&ring->error, -ENOMEM, "out of memory");
	set_wake(live, WAKE_ON_PACKET);
	__atomic_store_n(&live->program.control->enabled, 1, __ATOMIC_SEQ_CST);
	return 0;
}
