// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "storage.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "output_files.h"
#include "run/messages.h"
#include "thread.h"

/* A direct write costs much the same CPU whatever its length, so chunks are large. */
#define CHUNK_SIZE_MAX (4 << 20)
#define CHUNK_SIZE_MIN (1 << 20)
/* One is filled, one is written, and one lets the two differ in pace. */
#define CHUNKS_MIN 3
/* More are given back only after this long without need, since new memory is dear. */
#define KEEP_SPARE_NS NS_PER_SEC
#define NEVER	      UINT64_MAX

/* Whole blocks of one file in one chunk. This head lies in the chunk too, before them. */
struct piece {
	STAILQ_ENTRY(piece) next;
	struct write_queue_step step; /* unless it has run */
	char *taken, *flushed;	      /* between them lie the blocks that wait for the thread */
	uint64_t due_ns;    /* when to write them, by monotonic_ns(); NEVER if there are none */
	struct chunk *ends; /* the chunk, if no piece follows in it */
};

struct write_queue {
	struct write_queue_options options;
	pthread_t thread;
	pthread_mutex_t lock;
	pthread_cond_t work, progress;

	/* Under the lock, as are the pieces. */
	STAILQ_HEAD(, piece) pieces; /* oldest first; it ends with the current piece */
	struct piece *current; /* which the reader fills, or NULL while it waits for a chunk */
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
static void give_up(struct write_queue *queue, const char *blocks, size_t len, size_t written)
{
	size_t whole_len;

	queue->lost += (queue->options.is_pcap ? count_records_after : count_packets_after)(
		blocks, len, written, &whole_len);
	if (written > whole_len && disk_retract(&queue->disk, written - whole_len))
		say("the file ends in the middle of a packet");
	ipring_stop(queue->options.capture);
}

static void write_blocks(struct write_queue *queue, const struct piece *piece)
{
	const struct write_queue_options *options = &queue->options;
	size_t len = piece->flushed - piece->taken;
	uint64_t size_before;

	if (piece->step.run && !queue->error)
		queue->error =
			piece->step.run(options->ctx, &piece->step, &queue->disk, piece->taken);
	size_before = queue->disk.size;
	if (len && !queue->error) {
		if (options->before_write)
			options->before_write(options->ctx, size_before + len);
		queue->error = disk_append(&queue->disk, piece->taken, len, piece->due_ns);
	}
	if (queue->error)
		give_up(queue, piece->taken, len, queue->disk.size - size_before);
}

/* Called with the lock, which it lets go of meanwhile. */
static void write_waiting(struct write_queue *queue, struct piece *piece)
{
	const struct piece waiting = *piece;

	piece->taken = piece->flushed;
	piece->due_ns = NEVER;
	piece->step.run = NULL;
	pthread_mutex_unlock(&queue->lock);
	write_blocks(queue, &waiting);
	pthread_mutex_lock(&queue->lock);
}

static void remove_oldest(struct write_queue *queue)
{
	struct chunk *chunk = STAILQ_FIRST(&queue->pieces)->ends;

	STAILQ_REMOVE_HEAD(&queue->pieces, next);
	if (!chunk)
		return;
	chunk_put(&queue->chunks, chunk);
	queue->free_chunks++;
	pthread_cond_signal(&queue->progress);
}

static void wait_until(struct write_queue *queue, pthread_cond_t *condition, uint64_t until_ns)
{
	struct timespec until = timespec_of(until_ns);

	if (until_ns == NEVER)
		pthread_cond_wait(condition, &queue->lock);
	else
		pthread_cond_clockwait(condition, &queue->lock, CLOCK_MONOTONIC, &until);
}

static void rest(struct write_queue *queue, uint64_t due_ns)
{
	queue->idle = due_ns == NEVER;
	pthread_cond_signal(&queue->progress);
	if (queue->chunks.allocated <= CHUNKS_MIN * queue->chunks.chunk_size)
		wait_until(queue, &queue->work, due_ns);
	else if (monotonic_ns() < queue->shrink_ns)
		wait_until(queue, &queue->work, MIN(queue->shrink_ns, due_ns));
	else if (chunks_shrink(&queue->chunks))
		queue->shrink_ns = monotonic_ns() + NS_PER_MS; /* lets the reader have the lock */
}

static void *run_queue(void *ctx)
{
	struct write_queue *queue = ctx;

	pthread_mutex_lock(&queue->lock);
	while (!queue->closing) {
		struct piece *oldest = STAILQ_FIRST(&queue->pieces);
		bool is_closed = oldest && oldest != queue->current;
		uint64_t due_ns = oldest ? oldest->due_ns : NEVER;

		if (due_ns <= monotonic_ns() || (is_closed && oldest->step.run))
			write_waiting(queue, oldest);
		else if (is_closed)
			remove_oldest(queue);
		else
			rest(queue, due_ns);
	}
	pthread_mutex_unlock(&queue->lock);
	return NULL;
}

/* With the lock. Ends the current piece's wait for more blocks. */
static void make_due(struct write_queue *queue)
{
	struct piece *piece = queue->current;

	if (piece->taken != piece->flushed)
		piece->due_ns = MIN(piece->due_ns, monotonic_ns());
}

/* With the lock. Where memory is short, it waits for a chunk as it does at the bound. */
static void next_chunk(struct write_queue *queue)
{
	struct chunks *chunks = &queue->chunks;

	queue->current->ends = queue->chunk;
	queue->current = NULL;
	while (!(queue->chunk = chunk_take(chunks, chunks->chunk_size))) {
		pthread_cond_signal(&queue->work);
		pthread_cond_wait(&queue->progress, &queue->lock);
	}
	queue->free_chunks--;
	if (chunks->limit / chunks->chunk_size - queue->free_chunks > CHUNKS_MIN)
		queue->shrink_ns = monotonic_ns() + KEEP_SPARE_NS;
}

static char *align(char *at, size_t alignment, uint64_t offset)
{
	return at + (offset - (uintptr_t)at) % alignment;
}

/* With the lock. at is NULL for the start of the chunk. */
static void begin_piece(struct write_queue *queue, char *at, size_t alignment)
{
	struct piece *piece = (void *)align(at ?: queue->chunk->data, alignof(struct piece), 0);
	char *start = align((char *)(piece + 1), alignment, queue->file_bytes);
	struct output *output = queue->output;

	*piece = (struct piece){ .taken = start, .flushed = start, .due_ns = NEVER };
	STAILQ_INSERT_TAIL(&queue->pieces, piece, next);
	queue->current = piece;
	output->buffer = output->cursor = start;
	output->flush_at = (char *)queue->chunk + queue->chunk->size - IPRING_BLOCK_MAX;
}

/*
 * How long the blocks in the output may wait for more. Heavy traffic is read long before the
 * latency is over, and one write for several such rounds costs much less than one for each.
 */
static uint64_t time_to_gather_ns(const struct write_queue *queue)
{
	const struct output *output = queue->output;
	uint64_t gather_ns = queue->options.gather_ns, age_ns;

	if (output->cursor - output->buffer < DISK_DIRECT_MIN || output->cursor >= output->flush_at)
		return 0;
	/* If the clock was set back, this wraps around, and nothing waits. */
	age_ns = wall_clock_ns() - packet_block_time_ns(output->buffer);
	return gather_ns - MIN(age_ns, gather_ns);
}

static void hand_over(struct output *output)
{
	struct write_queue *queue = output->sink;
	struct piece *piece = queue->current;
	uint64_t due_ns = monotonic_ns() + time_to_gather_ns(queue);
	bool wakes;

	queue->file_bytes += output->cursor - output->buffer;
	pthread_mutex_lock(&queue->lock);
	wakes = due_ns < piece->due_ns || output->cursor >= output->flush_at;
	piece->due_ns = MIN(piece->due_ns, due_ns);
	output->buffer = piece->flushed = output->cursor;
	if (output->cursor >= output->flush_at) {
		next_chunk(queue);
		begin_piece(queue, NULL, disk_page_size());
	}
	queue->idle = false;
	pthread_mutex_unlock(&queue->lock);
	if (wakes)
		pthread_cond_signal(&queue->work);
}

/* Files share chunks, so that small ones have as much room in the queue as large ones. */
void write_queue_begin_file(struct write_queue *queue, const struct write_queue_step *step)
{
	struct output *output = queue->output;
	size_t alignment = disk_page_size();
	char *at;

	output_flush(output);
	/* After a file that was too small for direct I/O, a gap would only waste room. */
	if (queue->file_bytes < DISK_DIRECT_MIN && queue->file_bytes)
		alignment = sizeof(uint32_t);
	queue->file_bytes = 0;
	at = output->cursor;
	pthread_mutex_lock(&queue->lock);
	make_due(queue);
	if (at + 2 * sizeof(struct piece) + alignment >= output->flush_at) {
		next_chunk(queue);
		at = NULL;
	}
	begin_piece(queue, at, alignment);
	queue->current->step = *step;
	queue->idle = false;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_signal(&queue->work);
}

void write_queue_end_file(struct write_queue *queue, const struct write_queue_step *step)
{
	write_queue_begin_file(queue, step);
	write_queue_begin_file(queue, &(struct write_queue_step){ 0 });
}

bool write_queue_is_full(const struct write_queue *queue)
{
	return !atomic_load_explicit(&queue->free_chunks, memory_order_relaxed);
}

bool write_queue_wait_for(struct write_queue *queue, uint64_t timeout_ns)
{
	bool idle;

	pthread_mutex_lock(&queue->lock);
	if (!queue->idle)
		wait_until(queue, &queue->progress, monotonic_ns() + timeout_ns);
	idle = queue->idle;
	pthread_mutex_unlock(&queue->lock);
	return idle;
}

void write_queue_wait(struct write_queue *queue)
{
	pthread_mutex_lock(&queue->lock);
	make_due(queue);
	pthread_cond_signal(&queue->work);
	while (!queue->idle)
		pthread_cond_wait(&queue->progress, &queue->lock);
	if (queue->error)
		queue->output->error = queue->error;
	queue->output->lost += queue->lost;
	queue->lost = 0;
	pthread_mutex_unlock(&queue->lock);
}

static void free_queue(struct write_queue *queue)
{
	if (queue->chunk)
		chunk_put(&queue->chunks, queue->chunk);
	chunks_free(&queue->chunks);
	queue->output->buffer = queue->output->cursor = queue->output->flush_at = NULL;
	free(queue);
}

int write_queue_open(struct write_queue **result, struct output *output,
		     const struct write_queue_options *options)
{
	size_t memory = MAX(options->memory, CHUNKS_MIN * CHUNK_SIZE_MIN);
	size_t chunk_size = CHUNK_SIZE_MAX;
	struct write_queue *queue = malloc(sizeof(*queue));
	int err;

	if (!queue)
		return out_of_memory();
	while (CHUNKS_MIN * chunk_size > memory)
		chunk_size /= 2;
	*queue = (struct write_queue){ .options = *options,
				       .lock = PTHREAD_MUTEX_INITIALIZER,
				       .work = PTHREAD_COND_INITIALIZER,
				       .progress = PTHREAD_COND_INITIALIZER,
				       .pieces = STAILQ_HEAD_INITIALIZER(queue->pieces),
				       .free_chunks = memory / chunk_size - 1,
				       .output = output };
	disk_init(&queue->disk, options->latency_ns);
	chunks_init(&queue->chunks, memory, chunk_size);
	output->hand_over = hand_over;
	output->sink = queue;
	queue->chunk = chunk_take(&queue->chunks, chunk_size);
	if (queue->chunk)
		begin_piece(queue, NULL, 1);
	err = queue->chunk ? thread_start(&queue->thread, run_queue, queue) : -ENOMEM;
	if (err) {
		free_queue(queue);
		return err == -ENOMEM ? out_of_memory() :
					failure(err, "cannot start a thread: %s", strerror(-err));
	}
	*result = queue;
	return 0;
}

void write_queue_close(struct write_queue *queue)
{
	if (!queue)
		return;
	write_queue_wait(queue);
	pthread_mutex_lock(&queue->lock);
	queue->closing = true;
	pthread_mutex_unlock(&queue->lock);
	pthread_cond_signal(&queue->work);
	pthread_join(queue->thread, NULL);
	free_queue(queue);
}
