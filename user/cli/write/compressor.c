// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "output_files.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "clock.h"
#include "run/messages.h"
#include "run/run.h"

/* The backlog may always have the first number of files, and within these bytes the second. */
#define BACKLOG_FILES_MIN 4
#define BACKLOG_FILES_MAX 1024
#define BACKLOG_BYTES_MAX (256 << 20)
#define NICENESS	  10
#define WAIT_NS		  (100 * NS_PER_MS)

struct job {
	TAILQ_ENTRY(job) next;
	void *ctx;
	uint64_t sequence, bytes;
	struct stat status;
	char path[];
};

static void unqueue(struct compressor *compressor, struct job *job)
{
	TAILQ_REMOVE(&compressor->waiting, job, next);
	compressor->waiting_count--;
	compressor->waiting_bytes -= job->bytes;
}

/* Called with the lock, which it gives up while it writes. */
static void perform(struct compressor *compressor, struct job *job)
{
	struct compressed_copy copy;
	char path[PATH_MAX];
	int err;

	stpcpy(path, job->path);
	compressor->current = job;
	compressor->cancelled = false;
	pthread_mutex_unlock(&compressor->lock);
	err = compressed_copy_write(&copy, compressor->options, compressor->trust, path,
				    job->sequence, &compressor->cancelled);
	pthread_mutex_lock(&compressor->lock);
	if (compressor->cancelled)
		err = -ECANCELED;
	if (!err)
		err = compressed_copy_replace_original(&copy, &job->status);
	if (!err && job->ctx)
		TAILQ_INSERT_TAIL(&compressor->done, job, next);
	else
		free(job);
	compressor->current = NULL;
	pthread_cond_broadcast(&compressor->changed);
	pthread_mutex_unlock(&compressor->lock);
	compressed_copy_close(&copy);
	/* A user may take files away at any time. */
	if (err && err != -ECANCELED && err != -ENOENT) {
		say("cannot compress %s, which stays as it is: %s", path, strerror(-err));
		compressor->err = compressor->err ?: err;
	}
	pthread_mutex_lock(&compressor->lock);
}

static void compress_waiting(void *ctx)
{
	struct compressor *compressor = ctx;

	/* On Linux this holds for the one thread, which must not take the CPU from the reader. */
	setpriority(PRIO_PROCESS, gettid(), NICENESS);
	pthread_mutex_lock(&compressor->lock);
	for (struct job *job; (job = TAILQ_FIRST(&compressor->waiting));) {
		unqueue(compressor, job);
		perform(compressor, job);
	}
	pthread_mutex_unlock(&compressor->lock);
}

static bool backlog_overflows(const struct compressor *compressor)
{
	return !compressor->source_can_wait && compressor->waiting_count > BACKLOG_FILES_MIN &&
	       (compressor->waiting_count > BACKLOG_FILES_MAX ||
		compressor->waiting_bytes > BACKLOG_BYTES_MAX);
}

static void forget_oldest(struct compressor *compressor)
{
	struct job *oldest = TAILQ_FIRST(&compressor->waiting);

	/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): TAILQ_REMOVE does move the head. */
	unqueue(compressor, oldest);
	free(oldest);
}

int compressor_add(struct compressor *compressor, const char *path, uint64_t sequence,
		   uint64_t bytes, void *ctx)
{
	struct job *job = malloc(sizeof(*job) + strlen(path) + 1);
	int err;

	if (!job)
		return -ENOMEM;
	*job = (struct job){ .ctx = ctx, .sequence = sequence, .bytes = bytes };
	stpcpy(job->path, path);
	pthread_mutex_lock(&compressor->lock);
	TAILQ_INSERT_TAIL(&compressor->waiting, job, next);
	compressor->waiting_count++;
	compressor->waiting_bytes += bytes;
	/* The oldest is also the first that the bound removes. */
	for (; backlog_overflows(compressor); compressor->passed_over++)
		forget_oldest(compressor);
	pthread_mutex_unlock(&compressor->lock);
	if (compressor->passed_over && !compressor->told_of_backlog) {
		compressor->told_of_backlog = true;
		say("files come faster than they can be compressed, so some stay as they are");
	}
	err = worker_wake(&compressor->worker, compress_waiting, compressor);
	return err ? failure(err, "cannot start a thread: %s", strerror(-err)) : 0;
}

void compressor_withdraw(struct compressor *compressor, const void *ctx)
{
	struct job *oldest;

	pthread_mutex_lock(&compressor->lock);
	if (compressor->current && compressor->current->ctx == ctx)
		compressor->cancelled = true;
	/* Files are removed in the order in which they were added. */
	oldest = TAILQ_FIRST(&compressor->waiting);
	if (oldest && oldest->ctx == ctx)
		forget_oldest(compressor);
	pthread_mutex_unlock(&compressor->lock);
}

void *compressor_take_done(struct compressor *compressor, struct stat *status)
{
	void *ctx = NULL;
	struct job *job;

	pthread_mutex_lock(&compressor->lock);
	job = TAILQ_FIRST(&compressor->done);
	if (job) {
		TAILQ_REMOVE(&compressor->done, job, next);
		ctx = job->ctx;
		*status = job->status;
		free(job);
	}
	pthread_mutex_unlock(&compressor->lock);
	return ctx;
}

void compressor_catch_up(struct compressor *compressor)
{
	pthread_mutex_lock(&compressor->lock);
	while (compressor->source_can_wait && compressor->worker.started && !signals_stop_asked() &&
	       (compressor->current || compressor->waiting_count)) {
		struct timespec until = timespec_of(monotonic_ns() + WAIT_NS);

		pthread_cond_clockwait(&compressor->changed, &compressor->lock, CLOCK_MONOTONIC,
				       &until);
	}
	pthread_mutex_unlock(&compressor->lock);
}

/* Returns how many files were still to be compressed. */
static uint64_t count_backlog(struct compressor *compressor, bool cancel)
{
	uint64_t count;

	pthread_mutex_lock(&compressor->lock);
	count = compressor->waiting_count + (compressor->current ? 1 : 0);
	if (cancel)
		compressor->cancelled = true;
	while (cancel && compressor->waiting_count)
		forget_oldest(compressor);
	pthread_mutex_unlock(&compressor->lock);
	return count;
}

static uint64_t stop(struct compressor *compressor)
{
	uint64_t count = count_backlog(compressor, true);

	worker_finish(&compressor->worker);
	return count;
}

int compressor_finish(struct compressor *compressor)
{
	uint64_t left = compressor->passed_over;
	char notice[128];

	if (!compressor->worker.started)
		return 0;
	sprintf(notice, "waiting for %" PRIu64 " files to be compressed; a signal ends the wait",
		count_backlog(compressor, false));
	if (!wait_for_worker(&compressor->worker, notice))
		left += stop(compressor);
	if (left)
		say("%" PRIu64 " files were not compressed; the next run with -z takes them up",
		    left);
	return compressor->err;
}

void compressor_init(struct compressor *compressor, const struct writer_options *options,
		     const struct trust *trust, bool source_can_wait)
{
	*compressor = (struct compressor){ .options = options,
					   .trust = trust,
					   .source_can_wait = source_can_wait,
					   .lock = PTHREAD_MUTEX_INITIALIZER,
					   .changed = PTHREAD_COND_INITIALIZER };
	TAILQ_INIT(&compressor->waiting);
	TAILQ_INIT(&compressor->done);
}

void compressor_free(struct compressor *compressor)
{
	struct stat status;

	stop(compressor);
	while (compressor_take_done(compressor, &status))
		;
}
