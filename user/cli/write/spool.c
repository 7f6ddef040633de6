// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "spool.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/queue.h>

#include "disk.h"
#include "huge_page.h"
#include "pcapng_blocks.h"
#include "run/messages.h"

/* A direct write costs much the same CPU whatever its length, so chunks are large. */
#define CHUNK_SIZE (4 << 20)
/* A live capture must outlast a stall of the disk. A file and a recording can wait. */
#define LIVE_CHUNKS   32
#define STORED_CHUNKS 3
/* Those beyond give their memory back once the queue is empty. */
#define SPARE_CHUNKS 2

/* Holds whole blocks of one file. */
struct chunk {
	char *memory;
	char *taken, *flushed; /* between them lie the blocks that wait for the thread */
	uint64_t queued_ns;    /* since when they wait */
	bool begins_file;
	uint64_t period_start_ns; /* of that file */
	STAILQ_ENTRY(chunk) next;
};

STAILQ_HEAD(chunks, chunk);

struct spool {
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t work, progress;

	/* Under the lock, as are the chunks. */
	struct chunks queue;   /* oldest first; it ends with the current chunk */
	struct chunks spare;   /* last used first, since that one is in the CPU's cache */
	struct chunk *current; /* which the reader fills, or NULL while it waits for one */
	unsigned int chunk_count, chunk_count_max;
	bool idle, closing;

	/* The reader's. */
	struct output *output;

	/* The thread's. */
	struct destination *destination;
	struct ipring *capture;
	struct disk disk;
	int error; /* nothing is written after it */
	uint64_t lost;
};

static struct chunk *new_chunk(struct spool *spool)
{
	struct chunk *chunk = calloc(1, sizeof(*chunk));

	if (chunk)
		chunk->memory = huge_page_map(CHUNK_SIZE);
	if (!chunk || !chunk->memory) {
		free(chunk);
		return NULL;
	}
	spool->chunk_count++;
	return chunk;
}

static struct chunk *take_first(struct chunks *chunks)
{
	struct chunk *chunk = STAILQ_FIRST(chunks);

	STAILQ_REMOVE_HEAD(chunks, next);
	return chunk;
}

static void free_chunk(struct chunk *chunk)
{
	munmap(chunk->memory, CHUNK_SIZE);
	free(chunk);
}

static int begin_next_file(struct spool *spool, const struct chunk *chunk)
{
	int err = destination_rotate(spool->destination, chunk->period_start_ns);

	if (err)
		return err;
	put_section_block(chunk->taken, spool->destination->mark);
	disk_begin_file(&spool->disk, spool->destination->fd, false);
	return 0;
}

/* Counts the packets that are not in the file whole, and removes the part of one that is. */
static void give_up(struct spool *spool, const char *blocks, size_t len, size_t written)
{
	size_t whole_len;

	spool->lost += count_packets_after(blocks, len, written, &whole_len);
	if (written > whole_len && disk_retract(&spool->disk, written - whole_len))
		say("%s ends in the middle of a packet", spool->destination->path);
	ipring_stop(spool->capture);
}

static void write_blocks(struct spool *spool, const struct chunk *chunk)
{
	size_t len = chunk->flushed - chunk->taken;
	uint64_t size_before;

	if (chunk->begins_file && !spool->error)
		spool->error = begin_next_file(spool, chunk);
	size_before = spool->disk.size;
	if (!spool->error) {
		destination_make_room(spool->destination, size_before + len);
		spool->error = disk_append(&spool->disk, chunk->taken, len, chunk->queued_ns);
	}
	if (spool->error)
		give_up(spool, chunk->taken, len, spool->disk.size - size_before);
}

/* Called with the lock, which it lets go of meanwhile. */
static void write_waiting(struct spool *spool, struct chunk *chunk)
{
	const struct chunk waiting = *chunk;

	chunk->taken = chunk->flushed;
	chunk->begins_file = false;
	pthread_mutex_unlock(&spool->lock);
	write_blocks(spool, &waiting);
	pthread_mutex_lock(&spool->lock);
}

/* Likewise. */
static void free_spare(struct spool *spool)
{
	struct chunk *chunk = take_first(&spool->spare);

	spool->chunk_count--;
	pthread_mutex_unlock(&spool->lock);
	free_chunk(chunk);
	pthread_mutex_lock(&spool->lock);
}

static void *write_queue(void *ctx)
{
	struct spool *spool = ctx;

	pthread_mutex_lock(&spool->lock);
	for (;;) {
		struct chunk *oldest = STAILQ_FIRST(&spool->queue);

		if (oldest && oldest->taken != oldest->flushed) {
			write_waiting(spool, oldest);
		} else if (oldest != spool->current) {
			take_first(&spool->queue);
			STAILQ_INSERT_HEAD(&spool->spare, oldest, next);
			pthread_cond_signal(&spool->progress);
		} else if (spool->chunk_count > 1 + SPARE_CHUNKS) {
			free_spare(spool);
		} else if (spool->closing) {
			break;
		} else {
			spool->idle = true;
			pthread_cond_signal(&spool->progress);
			pthread_cond_wait(&spool->work, &spool->lock);
		}
	}
	pthread_mutex_unlock(&spool->lock);
	return NULL;
}

/* With the lock. Where memory is short, it waits for a chunk as it does at the bound. */
static struct chunk *get_chunk(struct spool *spool)
{
	struct chunk *chunk = NULL;

	if (STAILQ_EMPTY(&spool->spare) && spool->chunk_count < spool->chunk_count_max)
		chunk = new_chunk(spool);
	if (chunk)
		return chunk;
	spool->current = NULL;
	while (STAILQ_EMPTY(&spool->spare)) {
		pthread_cond_signal(&spool->work);
		pthread_cond_wait(&spool->progress, &spool->lock);
	}
	return take_first(&spool->spare);
}

/* With the lock. */
static void fill_chunk(struct spool *spool, struct chunk *chunk, size_t into_page)
{
	struct output *output = spool->output;

	chunk->taken = chunk->flushed = chunk->memory + into_page;
	STAILQ_INSERT_TAIL(&spool->queue, chunk, next);
	spool->current = chunk;
	output->buffer = output->cursor = chunk->flushed;
	output->flush_at = chunk->memory + CHUNK_SIZE - OUTPUT_BLOCK_MAX;
}

static void hand_over(struct output *output)
{
	struct spool *spool = output->sink;
	struct chunk *chunk = spool->current;
	size_t into_page = (output->cursor - chunk->memory) % disk_page_size();

	pthread_mutex_lock(&spool->lock);
	if (chunk->taken == chunk->flushed)
		chunk->queued_ns = monotonic_ns();
	output->buffer = chunk->flushed = output->cursor;
	spool->idle = false;
	if (output->cursor >= output->flush_at)
		fill_chunk(spool, get_chunk(spool), into_page);
	pthread_mutex_unlock(&spool->lock);
	pthread_cond_signal(&spool->work);
}

void spool_rotate(struct spool *spool, uint64_t period_start_ns)
{
	output_flush(spool->output);
	pthread_mutex_lock(&spool->lock);
	fill_chunk(spool, get_chunk(spool), 0);
	spool->current->begins_file = true;
	spool->current->period_start_ns = period_start_ns;
	pthread_mutex_unlock(&spool->lock);
}

void spool_wait(struct spool *spool)
{
	pthread_mutex_lock(&spool->lock);
	while (!spool->idle)
		pthread_cond_wait(&spool->progress, &spool->lock);
	if (spool->error)
		spool->output->error = spool->error;
	spool->output->lost += spool->lost;
	spool->lost = 0;
	pthread_mutex_unlock(&spool->lock);
}

/* Signals are for the reader, whose waits they must interrupt. */
static int start_thread(struct spool *spool)
{
	sigset_t all, before;
	int err;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	err = pthread_create(&spool->thread, NULL, write_queue, spool);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return err ? failure(-err, "cannot start a thread: %s", strerror(err)) : 0;
}

static void free_spool(struct spool *spool)
{
	STAILQ_CONCAT(&spool->spare, &spool->queue);
	while (!STAILQ_EMPTY(&spool->spare))
		free_chunk(take_first(&spool->spare));
	spool->output->buffer = spool->output->cursor = spool->output->flush_at = NULL;
	free(spool);
}

static uint64_t latency_ns(const struct ipring_options *source)
{
	if (source->flags & IPRING_IMMEDIATE)
		return 0;
	return (source->latency_ms ?: IPRING_LATENCY_DEFAULT) * NS_PER_MS;
}

int spool_open(struct spool **result, struct output *output, struct destination *destination,
	       struct ipring *capture, const struct ipring_options *source)
{
	bool can_wait = source->file || destination->options->before_ns;
	struct spool *spool = malloc(sizeof(*spool));
	struct chunk *chunk;
	int err;

	if (!spool)
		return out_of_memory();
	*spool = (struct spool){ .lock = PTHREAD_MUTEX_INITIALIZER,
				 .work = PTHREAD_COND_INITIALIZER,
				 .progress = PTHREAD_COND_INITIALIZER,
				 .queue = STAILQ_HEAD_INITIALIZER(spool->queue),
				 .spare = STAILQ_HEAD_INITIALIZER(spool->spare),
				 .chunk_count_max = can_wait ? STORED_CHUNKS : LIVE_CHUNKS,
				 .output = output,
				 .destination = destination,
				 .capture = capture };
	disk_init(&spool->disk, latency_ns(source));
	disk_begin_file(&spool->disk, destination->fd, destination->kind == TO_STANDARD_OUTPUT);
	output->name = destination->path;
	output->hand_over = hand_over;
	output->sink = spool;
	chunk = new_chunk(spool);
	if (chunk)
		fill_chunk(spool, chunk, 0);
	err = chunk ? start_thread(spool) : out_of_memory();
	if (err)
		free_spool(spool);
	else
		*result = spool;
	return err;
}

void spool_close(struct spool *spool)
{
	if (!spool)
		return;
	pthread_mutex_lock(&spool->lock);
	spool->closing = true;
	pthread_mutex_unlock(&spool->lock);
	pthread_cond_signal(&spool->work);
	pthread_join(spool->thread, NULL);
	free_spool(spool);
}
