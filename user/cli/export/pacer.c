// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "export.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "clock.h"
#include "memory_bound.h"
#include "run/messages.h"
#include "run/run.h"

/* 240 MiB, which holds both directions of a full flow table, in IPv6 and with tags. */
#define LIVE_QUEUE_MAX 12288
#define FILE_QUEUE_MAX 16
/* The longest pauses make some 35,000 records a second live, and 90,000 from a file. */
#define LIVE_PAUSE_NS (10 * NS_PER_MS)
#define FILE_PAUSE_NS (4 * NS_PER_MS)
/* At exit, the queue has this long, and more for each burst: 6 s for a million records. */
#define FINISH_NS	(3 * NS_PER_SEC)
#define FINISH_BURST_NS (2 * NS_PER_MS)

/* Shortens the pauses so that the queue empties in time, with a quarter of it to spare. */
static void hurry(struct pacer *pacer, uint64_t within_ns)
{
	pacer->pause_ns = MIN(pacer->pause_ns, within_ns / 4 * 3 / MAX(pacer->queued, 1));
}

static uint64_t longest_pause_ns(const struct pacer *pacer)
{
	return pacer->interval_ns ? LIVE_PAUSE_NS : FILE_PAUSE_NS;
}

/* NULL if the queue is empty. */
static struct burst *next_burst(struct pacer *pacer, uint64_t *pause_ns, uint64_t *give_up_ns)
{
	struct burst *burst;

	pthread_mutex_lock(&pacer->lock);
	burst = pacer->first;
	*pause_ns = pacer->pause_ns;
	*give_up_ns = pacer->give_up_ns;
	if (burst) {
		pacer->first = burst->next;
		if (!--pacer->queued)
			pacer->pause_ns = longest_pause_ns(pacer);
		pthread_cond_broadcast(&pacer->taken);
	}
	pthread_mutex_unlock(&pacer->lock);
	return burst;
}

static void send_bursts(void *ctx)
{
	struct pacer *pacer = ctx;
	uint64_t pause_ns, give_up_ns;
	struct burst *burst;

	while ((burst = next_burst(pacer, &pause_ns, &give_up_ns))) {
		uint64_t now = monotonic_ns();

		if (now >= give_up_ns) {
			collector_lose(pacer->collector, burst, 0, ETIMEDOUT);
		} else {
			struct timespec due = timespec_of(pacer->due_ns);

			if (pacer->due_ns > now)
				clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &due, NULL);
			collector_send(pacer->collector, burst);
			/* Time that was missed is not made up for, which would join bursts. */
			pacer->due_ns =
				MAX(pacer->due_ns, now) + pause_ns * burst->count / BURST_MESSAGES;
		}
		free(burst);
	}
}

int pacer_start(struct pacer *pacer, struct collector *collector, uint64_t interval_ns,
		size_t memory)
{
	int err;

	*pacer = (struct pacer){ .collector = collector,
				 .interval_ns = interval_ns,
				 .queue_max =
					 memory_fit(memory, sizeof(struct burst), LIVE_QUEUE_MAX),
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .taken = PTHREAD_COND_INITIALIZER,
				 .give_up_ns = NEVER };
	pacer->pause_ns = longest_pause_ns(pacer);
	err = worker_wake(&pacer->worker, send_bursts, pacer);
	return err ? failure(err, "cannot start a thread: %s", strerror(-err)) : 0;
}

void pacer_add(struct pacer *pacer, struct burst *burst)
{
	pthread_mutex_lock(&pacer->lock);
	while (!pacer->interval_ns && pacer->queued >= MIN(pacer->queue_max, FILE_QUEUE_MAX) &&
	       !signals_stop_asked())
		pthread_cond_wait(&pacer->taken, &pacer->lock);
	if (pacer->queued < pacer->queue_max) {
		burst->next = NULL;
		if (pacer->first)
			pacer->last->next = burst;
		else
			pacer->first = burst;
		pacer->last = burst;
		pacer->queued++;
		if (pacer->interval_ns)
			hurry(pacer, pacer->interval_ns);
		worker_wake(&pacer->worker, send_bursts, pacer);
	} else {
		collector_lose(pacer->collector, burst, 0, ENOBUFS);
		free(burst);
	}
	pthread_mutex_unlock(&pacer->lock);
}

void pacer_finish(struct pacer *pacer)
{
	uint64_t allowed_ns;

	if (!pacer->worker.started)
		return;
	pthread_mutex_lock(&pacer->lock);
	allowed_ns = FINISH_NS + pacer->queued * FINISH_BURST_NS;
	pacer->give_up_ns = monotonic_ns() + allowed_ns;
	hurry(pacer, allowed_ns / 2);
	pthread_mutex_unlock(&pacer->lock);
	worker_finish(&pacer->worker);
}
