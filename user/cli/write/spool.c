// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "spool.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/param.h>

#include "chunk.h"
#include "run/messages.h"
#include "run/worker.h"
#include "tail.h"

/* A direct write costs much the same CPU whatever its length, so chunks are large. */
#define CHUNK_SIZE_MAX (4 << 20)
#define CHUNK_SIZE_MIN (1 << 20)
/* One is filled, one is written, and one lets the two differ in pace. */
#define CHUNKS_MIN 3
/* More are given back only after this long without need, since new memory is dear. */
#define KEEP_SPARE_NS NS_PER_SEC

/* Whole blocks of one file in one chunk. This head lies in the chunk too, before them. */
struct piece {
	STAILQ_ENTRY(piece) next;
	struct spool_step step; /* unless it has run */
	char *taken, *flushed;	/* between them lie the blocks that wait for the thread */
	uint64_t queued_ns;	/* since when they wait */
	struct chunk *ends;	/* the chunk, if no piece follows in it */
};

struct spool {
	struct spool_options options;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t work, progress;

	/* Under the lock, as are the pieces. */
	STAILQ_HEAD(, piece) queue; /* oldest first; it ends with the current piece */
	struct piece *current;	    /* which the reader fills, or NULL while it waits for a chunk */
	struct chunks chunks;
	atomic_size_t free_chunks; /* spare or not yet allocated; also read without the lock */
	uint64_t shrink_ns;
	bool idle, closing;

	/* The reader's. */
	struct output *output;
	struct chunk *chunk;
	uint64_t file_bytes;

	/* The thread's. */
	struct disk disk;
	int error; /* nothing is written after it */
	uint64_t lost;
};

/* Counts the packets that are not in the file whole, and removes the part of one that is. */
static void give_up(struct spool *spool, const char *blocks, size_t len, size_t written)
{
	size_t whole_len;

	spool->lost += count_packets_after(blocks, len, written, &whole_len);
	if (written > whole_len && disk_retract(&spool->disk, written - whole_len))
		say("the file ends in the middle of a packet");
	ipring_stop(spool->options.capture);
}

static void write_blocks(struct spool *spool, const struct piece *piece)
{
	const struct spool_options *options = &spool->options;
	size_t len = piece->flushed - piece->taken;
	uint64_t size_before;

	if (piece->step.run && !spool->error)
		spool->error =
			piece->step.run(options->ctx, &piece->step, &spool->disk, piece->taken);
	size_before = spool->disk.size;
	if (len && !spool->error) {
		if (options->before_write)
			options->before_write(options->ctx, size_before + len);
		spool->error = disk_append(&spool->disk, piece->taken, len, piece->queued_ns);
	}
	if (spool->error)
		give_up(spool, piece->taken, len, spool->disk.size - size_before);
}

/* Called with the lock, which it lets go of meanwhile. */
static void write_waiting(struct spool *spool, struct piece *piece)
{
	const struct piece waiting = *piece;

	piece->taken = piece->flushed;
	piece->step.run = NULL;
	pthread_mutex_unlock(&spool->lock);
	write_blocks(spool, &waiting);
	pthread_mutex_lock(&spool->lock);
}

static void remove_oldest(struct spool *spool)
{
	struct chunk *chunk = STAILQ_FIRST(&spool->queue)->ends;

	STAILQ_REMOVE_HEAD(&spool->queue, next);
	if (!chunk)
		return;
	chunk_put(&spool->chunks, chunk);
	spool->free_chunks++;
	pthread_cond_signal(&spool->progress);
}

static void wait_until(struct spool *spool, pthread_cond_t *condition, uint64_t until_ns)
{
	struct timespec until = timespec_of(until_ns);

	pthread_cond_clockwait(condition, &spool->lock, CLOCK_MONOTONIC, &until);
}

static void rest(struct spool *spool)
{
	spool->idle = true;
	pthread_cond_signal(&spool->progress);
	if (spool->chunks.allocated <= CHUNKS_MIN * spool->chunks.chunk_size)
		pthread_cond_wait(&spool->work, &spool->lock);
	else if (monotonic_ns() < spool->shrink_ns)
		wait_until(spool, &spool->work, spool->shrink_ns);
	else if (chunks_shrink(&spool->chunks))
		spool->shrink_ns = monotonic_ns() + NS_PER_MS; /* lets the reader have the lock */
}

static void *write_queue(void *ctx)
{
	struct spool *spool = ctx;

	pthread_mutex_lock(&spool->lock);
	while (!spool->closing) {
		struct piece *oldest = STAILQ_FIRST(&spool->queue);
		bool is_closed = oldest && oldest != spool->current;

		if (oldest && (oldest->taken != oldest->flushed || (is_closed && oldest->step.run)))
			write_waiting(spool, oldest);
		else if (is_closed)
			remove_oldest(spool);
		else
			rest(spool);
	}
	pthread_mutex_unlock(&spool->lock);
	return NULL;
}

/* With the lock. Where memory is short, it waits for a chunk as it does at the bound. */
static void next_chunk(struct spool *spool)
{
	struct chunks *chunks = &spool->chunks;

	spool->current->ends = spool->chunk;
	spool->current = NULL;
	while (!(spool->chunk = chunk_take(chunks, chunks->chunk_size))) {
		pthread_cond_signal(&spool->work);
		pthread_cond_wait(&spool->progress, &spool->lock);
	}
	spool->free_chunks--;
	if (chunks->limit / chunks->chunk_size - spool->free_chunks > CHUNKS_MIN)
		spool->shrink_ns = monotonic_ns() + KEEP_SPARE_NS;
}

static char *align(char *at, size_t alignment, uint64_t offset)
{
	return at + (offset - (uintptr_t)at) % alignment;
}

/* With the lock. at is NULL for the start of the chunk. */
static void begin_piece(struct spool *spool, char *at, size_t alignment)
{
	struct piece *piece = (void *)align(at ?: spool->chunk->data, alignof(struct piece), 0);
	char *start = align((char *)(piece + 1), alignment, spool->file_bytes);
	struct output *output = spool->output;

	*piece = (struct piece){ .taken = start, .flushed = start };
	STAILQ_INSERT_TAIL(&spool->queue, piece, next);
	spool->current = piece;
	output->buffer = output->cursor = start;
	output->flush_at = (char *)spool->chunk + spool->chunk->size - IPRING_BLOCK_MAX;
}

static void hand_over(struct output *output)
{
	struct spool *spool = output->sink;
	struct piece *piece = spool->current;

	spool->file_bytes += output->cursor - output->buffer;
	pthread_mutex_lock(&spool->lock);
	if (piece->taken == piece->flushed)
		piece->queued_ns = monotonic_ns();
	output->buffer = piece->flushed = output->cursor;
	if (output->cursor >= output->flush_at) {
		next_chunk(spool);
		begin_piece(spool, NULL, disk_page_size());
	}
	spool->idle = false;
	pthread_mutex_unlock(&spool->lock);
	pthread_cond_signal(&spool->work);
}

/* Files share chunks, so that small ones have as much room in the queue as large ones. */
void spool_begin_file(struct spool *spool, const struct spool_step *step)
{
	struct output *output = spool->output;
	size_t alignment = disk_page_size();
	char *at;

	output_flush(output);
	/* After a file that was too small for direct I/O, a gap would only waste room. */
	if (spool->file_bytes < DISK_DIRECT_MIN && spool->file_bytes)
		alignment = sizeof(uint32_t);
	spool->file_bytes = 0;
	at = output->cursor;
	pthread_mutex_lock(&spool->lock);
	if (at + 2 * sizeof(struct piece) + alignment >= output->flush_at) {
		next_chunk(spool);
		at = NULL;
	}
	begin_piece(spool, at, alignment);
	spool->current->step = *step;
	spool->idle = false;
	pthread_mutex_unlock(&spool->lock);
	pthread_cond_signal(&spool->work);
}

void spool_end_file(struct spool *spool, const struct spool_step *step)
{
	spool_begin_file(spool, step);
	spool_begin_file(spool, &(struct spool_step){ 0 });
}

bool spool_is_full(const struct spool *spool)
{
	return !atomic_load_explicit(&spool->free_chunks, memory_order_relaxed);
}

bool spool_wait_for(struct spool *spool, uint64_t timeout_ns)
{
	bool idle;

	pthread_mutex_lock(&spool->lock);
	if (!spool->idle)
		wait_until(spool, &spool->progress, monotonic_ns() + timeout_ns);
	idle = spool->idle;
	pthread_mutex_unlock(&spool->lock);
	return idle;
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

static void free_spool(struct spool *spool)
{
	if (spool->chunk)
		chunk_put(&spool->chunks, spool->chunk);
	chunks_free(&spool->chunks);
	spool->output->buffer = spool->output->cursor = spool->output->flush_at = NULL;
	free(spool);
}

int spool_open(struct spool **result, struct output *output, const struct spool_options *options)
{
	size_t memory = MAX(options->memory, CHUNKS_MIN * CHUNK_SIZE_MIN);
	size_t chunk_size = CHUNK_SIZE_MAX;
	struct spool *spool = malloc(sizeof(*spool));
	int err;

	if (!spool)
		return out_of_memory();
	while (CHUNKS_MIN * chunk_size > memory)
		chunk_size /= 2;
	*spool = (struct spool){ .options = *options,
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .work = PTHREAD_COND_INITIALIZER,
				 .progress = PTHREAD_COND_INITIALIZER,
				 .queue = STAILQ_HEAD_INITIALIZER(spool->queue),
				 .free_chunks = memory / chunk_size - 1,
				 .output = output };
	disk_init(&spool->disk, options->latency_ns);
	chunks_init(&spool->chunks, memory, chunk_size);
	output->hand_over = hand_over;
	output->sink = spool;
	spool->chunk = chunk_take(&spool->chunks, chunk_size);
	if (spool->chunk)
		begin_piece(spool, NULL, 1);
	err = spool->chunk ? worker_start(&spool->thread, write_queue, spool) : out_of_memory();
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
	spool_wait(spool);
	pthread_mutex_lock(&spool->lock);
	spool->closing = true;
	pthread_mutex_unlock(&spool->lock);
	pthread_cond_signal(&spool->work);
	pthread_join(spool->thread, NULL);
	free_spool(spool);
}
