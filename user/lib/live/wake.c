// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "reader.h"

#include <sys/epoll.h>
#include <sys/param.h>
#include <sys/timerfd.h>

#define BUSY_RETRY_NS	   NS_PER_MS
#define HOLD_MAX_NS	   NS_PER_SEC
#define STOPPED_HOLD_NS	   (45 * NS_PER_MS)
#define IMMEDIATE_HOLD_NS  100000
#define SUM_LATENCY_MAX_NS (100 * NS_PER_MS)
#define COARSE_WAIT_MIN_NS (10 * NS_PER_MS)

/* A full barrier: a hook sees the request, or the round that follows sees that hook's claim. */
static void ask_kernel(struct waker *waker, enum wake wake)
{
	__atomic_store_n(&waker->control->request.wake, wake, __ATOMIC_SEQ_CST);
}

static void set_timer(struct waker *waker, uint64_t ns)
{
	struct itimerspec once = { .it_value = { (time_t)(ns / NS_PER_SEC),
						 (long)(ns % NS_PER_SEC) } };

	/* Unless the wait is short, whole milliseconds will do, and save two system calls. */
	if (waker->capture->running && ns >= COARSE_WAIT_MIN_NS)
		waker->capture->wait_ms = (int)(ns / NS_PER_MS);
	else
		timerfd_settime(waker->timer_fd, 0, &once, NULL);
}

int waker_open(struct waker *waker, struct ipring *capture, const struct ipring_options *options)
{
	uint64_t latency_ns = (options->latency_ms ?: IPRING_LATENCY_DEFAULT) * NS_PER_MS;

	/* The kernel reads no clock for a sum's last packet, so the round's end stands for it. */
	if (options->on_sum)
		latency_ns = MIN(latency_ns, SUM_LATENCY_MAX_NS);
	waker->capture = capture;
	waker->state = options->flags & IPRING_IMMEDIATE ? READER_IMMEDIATE : READER_ASLEEP;
	/* The last tenth of the latency is for waking, and for the handlers' work. */
	waker->period_ns = latency_ns - latency_ns / 10;
	if (options->flags & IPRING_OWNERS) {
		waker->hold_ns = MIN(waker->period_ns / 2, HOLD_MAX_NS);
		if (waker->state == READER_IMMEDIATE)
			waker->hold_ns = IMMEDIATE_HOLD_NS;
		waker->period_ns -= waker->hold_ns;
	}
	waker->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
	return capture_watch(capture, waker->timer_fd, EPOLLIN | EPOLLET, 0);
}

void waker_start(struct waker *waker, struct control *control, size_t backlog_limit)
{
	waker->control = control;
	waker->backlog_limit = backlog_limit;
	ask_kernel(waker, WAKE_ON_PACKET);
}

void waker_close(struct waker *waker)
{
	close_fd(waker->timer_fd);
}

/* Whether each round asks to be woken by the next packet, so that the reader may sleep after it. */
static bool rounds_ask_for_packet(const struct waker *waker)
{
	return waker->state == READER_DOZING || waker->state == READER_IMMEDIATE;
}

void waker_begin_round(struct waker *waker)
{
	capture_clear_events(waker->capture);
	if (rounds_ask_for_packet(waker))
		ask_kernel(waker, WAKE_ON_PACKET);
}

void waker_retry_soon(struct waker *waker)
{
	set_timer(waker, BUSY_RETRY_NS);
}

bool waker_holds_round(struct waker *waker, const struct merge *merge, uint64_t now_ns)
{
	uint64_t hold_ns = waker->hold_ns, waited_ns = now_ns - merge_watermark(merge);
	bool backed_up;

	/* The request comes first, so that a backlog after the look at it wakes the reader. */
	if (waker->state != READER_IMMEDIATE)
		ask_kernel(waker, WAKE_ON_BACKLOG);
	backed_up = merge_backlog(merge) > waker->backlog_limit;
	/* At a byte a nanosecond, this would double the backlog. */
	if (backed_up)
		hold_ns = MIN(hold_ns, waker->backlog_limit);
	if (!__atomic_load_n(&waker->control->enabled, __ATOMIC_RELAXED))
		hold_ns = MIN(hold_ns, STOPPED_HOLD_NS);
	/* A coarse timer may come a little early. */
	if (waited_ns + hold_ns / 16 >= hold_ns)
		return false;
	if (backed_up)
		ask_kernel(waker, WAKE_NEVER);
	set_timer(waker, hold_ns - waited_ns);
	return true;
}

/* The round may have consumed such a wake-up's ring entry, which epoll then does not report. */
static bool woken_during_round(const struct waker *waker)
{
	return rounds_ask_for_packet(waker) &&
	       __atomic_load_n(&waker->control->request.wake, __ATOMIC_SEQ_CST) != WAKE_ON_PACKET;
}

/*
 * After a lone packet the timer would only wake the reader for nothing, and so make a short latency
 * dearer than none. It takes a second packet within the period to start it.
 */
static enum reader_state next_state(enum reader_state state, bool traffic, bool lone)
{
	if (state == READER_IMMEDIATE)
		return READER_IMMEDIATE;
	if (traffic && !(state == READER_ASLEEP && lone))
		return READER_FLOWING;
	return state == READER_DOZING ? READER_ASLEEP : READER_DOZING;
}

bool waker_end_round(struct waker *waker, const struct merge *merge, bool had_records,
		     uint64_t now_ns)
{
	bool more = woken_during_round(waker) || merge_has_more(merge);
	uint64_t elapsed_ns = now_ns - merge_watermark(merge);

	waker->state = next_state(waker->state, had_records || more,
				  now_ns - waker->traffic_ns > waker->period_ns);
	if (had_records)
		waker->traffic_ns = now_ns;
	switch (waker->state) {
	case READER_ASLEEP:
		break;
	case READER_FLOWING:
		ask_kernel(waker, WAKE_ON_BACKLOG);
		if (merge_backlog(merge) > waker->backlog_limit || elapsed_ns >= waker->period_ns)
			capture_again(waker->capture);
		else
			set_timer(waker, waker->period_ns - elapsed_ns);
		break;
	case READER_DOZING:
		return true;
	case READER_IMMEDIATE:
		if (more)
			capture_again(waker->capture);
		break;
	}
	return false;
}
