// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "dumper.h"

#include <inttypes.h>
#include <stdlib.h>

#include "entry.h"
#include "run/messages.h"
#include "run/signals.h"
#include "run/worker.h"
#include "write/writer.h"

#define TRIGGER_COMMENT "trigger"
/* Besides one for each page. Tiny incidents could otherwise take more memory than their packets. */
#define TASKS_MAX 4096
#define WAIT_NS	  (100 * NS_PER_MS)

struct task {
	TAILQ_ENTRY(task) next;
	enum { BEGIN_INCIDENT, WRITE_ENTRIES, END_INCIDENT } kind;
	uint64_t since_ns, trigger_ns;
	struct page *page;
	const char *first, *end;
};

static void write_entries(struct dumper *dumper, const struct task *task)
{
	struct ipring_packet packet = { 0 };
	const struct entry *entry;

	for (const char *at = task->first; at < task->end; at += entry_size(entry->len)) {
		entry = (const struct entry *)at;
		if (dumper->abandoned)
			return;
		if (entry->kind == ENTRY_INTERFACE || entry->kind == ENTRY_OWNER ||
		    entry->time_ns < dumper->since_ns)
			continue;
		if (entry->kind == ENTRY_DROPS) {
			dumper->dropped += *(const uint64_t *)(entry + 1);
			continue;
		}
		dumper->packets++;
		packet_of_entry(&packet, entry);
		if (entry->kind == ENTRY_TRIGGER)
			writer_put_commented(dumper->writer.ctx, &packet, TRIGGER_COMMENT);
		else
			dumper->writer.on_packet(dumper->writer.ctx, &packet);
	}
}

static void end_incident(struct dumper *dumper)
{
	const struct output *output = dumper->writer.output;
	const char *path = writer_end_incident(dumper->writer.ctx);

	if (path && !output->error && !output->lost)
		say("incident %" PRIu64 " has %" PRIu64 " packets, and ends in %s",
		    dumper->incidents, dumper->packets - dumper->packets_before_incident, path);
}

static void perform(struct dumper *dumper, const struct task *task)
{
	switch (task->kind) {
	case BEGIN_INCIDENT:
		dumper->incidents++;
		dumper->packets_before_incident = dumper->packets;
		dumper->since_ns = task->since_ns;
		writer_begin_incident(dumper->writer.ctx, task->trigger_ns);
		break;
	case WRITE_ENTRIES:
		write_entries(dumper, task);
		pool_release(dumper->pool, task->page);
		break;
	case END_INCIDENT:
		end_incident(dumper);
		break;
	}
}

/* Returns NULL if there is none; with wait, only after the last. */
static struct task *take_task(struct dumper *dumper, bool wait)
{
	struct task *task;

	pthread_mutex_lock(&dumper->lock);
	while (!(task = TAILQ_FIRST(&dumper->tasks)) && wait && !dumper->ending)
		pthread_cond_wait(&dumper->changed, &dumper->lock);
	if (task) {
		TAILQ_REMOVE(&dumper->tasks, task, next);
		dumper->task_count--;
		pthread_cond_signal(&dumper->changed);
	}
	pthread_mutex_unlock(&dumper->lock);
	return task;
}

static void *run(void *ctx)
{
	struct dumper *dumper = ctx;
	struct task *task = take_task(dumper, true);

	while (task && !dumper->abandoned) {
		perform(dumper, task);
		free(task);
		task = take_task(dumper, false);
		if (!task)
			output_flush(dumper->writer.output);
		if (dumper->writer.output->error)
			dumper->failed = true;
		if (!task)
			task = take_task(dumper, true);
	}
	free(task);
	return NULL;
}

bool dumper_give_up_if_asked(struct dumper *dumper)
{
	if (signals_hurry_asked())
		dumper->abandoned = true;
	return dumper->abandoned;
}

static int add_task(struct dumper *dumper, const struct task *wanted)
{
	size_t limit = TASKS_MAX + dumper->pool->limit / dumper->pool->page_size;
	struct task *task = malloc(sizeof(*task));

	if (!task)
		return -ENOMEM;
	*task = *wanted;
	if (task->page)
		pool_share(dumper->pool, task->page);
	pthread_mutex_lock(&dumper->lock);
	while (dumper->task_count >= limit && !dumper_give_up_if_asked(dumper)) {
		struct timespec until = timespec_of(monotonic_ns() + WAIT_NS);

		pthread_cond_clockwait(&dumper->changed, &dumper->lock, CLOCK_MONOTONIC, &until);
	}
	TAILQ_INSERT_TAIL(&dumper->tasks, task, next);
	dumper->task_count++;
	pthread_cond_signal(&dumper->changed);
	pthread_mutex_unlock(&dumper->lock);
	return 0;
}

static bool extend_last_task(struct dumper *dumper, const struct page *page)
{
	struct task *last;
	bool follows;

	pthread_mutex_lock(&dumper->lock);
	last = TAILQ_LAST(&dumper->tasks, tasks);
	follows = last && last->page == page;
	if (follows)
		last->end = page->end;
	pthread_mutex_unlock(&dumper->lock);
	return follows;
}

int dumper_write(struct dumper *dumper, struct page *page)
{
	const struct task task = {
		.kind = WRITE_ENTRIES, .page = page, .first = page->first, .end = page->end
	};

	if (page->first == page->end || extend_last_task(dumper, page))
		return 0;
	return add_task(dumper, &task);
}

int dumper_begin_incident(struct dumper *dumper, uint64_t since_ns, uint64_t trigger_ns)
{
	const struct task task = { .kind = BEGIN_INCIDENT,
				   .since_ns = since_ns,
				   .trigger_ns = trigger_ns };

	return add_task(dumper, &task);
}

int dumper_end_incident(struct dumper *dumper)
{
	return add_task(dumper, &(struct task){ .kind = END_INCIDENT });
}

void dumper_init(struct dumper *dumper, struct pool *pool)
{
	*dumper = (struct dumper){ .pool = pool,
				   .lock = PTHREAD_MUTEX_INITIALIZER,
				   .changed = PTHREAD_COND_INITIALIZER };
	TAILQ_INIT(&dumper->tasks);
}

int dumper_start(struct dumper *dumper)
{
	int err;

	writer_prepare_incidents(dumper->writer.ctx, &dumper->dropped);
	err = worker_start(&dumper->thread, run, dumper);
	dumper->running = !err;
	return err;
}

int dumper_end(struct dumper *dumper)
{
	int err;

	if (!dumper->running)
		return 0;
	pthread_mutex_lock(&dumper->lock);
	dumper->ending = true;
	pthread_cond_signal(&dumper->changed);
	pthread_mutex_unlock(&dumper->lock);
	if (dumper->abandoned ||
	    !worker_join(dumper->thread,
			 "waiting for the incident to be written; a signal gives it up")) {
		dumper->abandoned = true;
		return failure(-ECANCELED, "stopped waiting, so the incident is incomplete");
	}
	err = writer_settle(dumper->writer.ctx);
	return output_check(dumper->writer.output) ?: err;
}
