// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The reader's half of bpf/batch.h. libbpf's consumer cannot serve: it frees each entry as soon as
 * it is read, while ordering needs the batches of all CPUs at hand at once.
 */
#include "merge.h"

#include <errno.h>
#include <linux/bpf.h>
#include <stdlib.h>
#include <sys/param.h>

#include "error.h"

/* For hooks without barriers: far longer than a store takes to leave a CPU. */
#define SETTLE_NS    2000
#define BUSY_WAIT_NS 200000
#define STREAK	     4
#define NO_RECORD    UINT64_MAX
#define NO_ENTRY     UINT32_MAX
#define ENTRY_DONE   (UINT32_MAX - 1)

#define load_acquire(pointer) __atomic_load_n(pointer, __ATOMIC_ACQUIRE)

/* An entry of the ring, linked to the same CPU's next one. */
struct entry {
	uint32_t offset; /* from round_start */
	uint32_t next;
};

/* How far one CPU's records have been read. */
struct cursor {
	struct run run;
	uint64_t end_position; /* of run.end; between rounds, of the first record not yet taken */
	uint32_t current;      /* the entry that holds the run, or NO_ENTRY */
	uint32_t first, last;  /* the entries still to come */
	uint32_t leaf;	       /* its place in the tournament */
	struct batch *copy;    /* of the per-CPU buffer's unfinished batch */
};

/* A cursor and the time of its next record, which is NO_RECORD once it has none. */
struct head {
	uint64_t boot_ns;
	struct cursor *cursor;
};

struct merge {
	struct shared shared;
	struct cursor *cursors;
	uint8_t *copies;
	/*
	 * A tournament of the cursors that had records when the round began. Its leaves start at
	 * index leaves; node n holds the earlier of nodes 2n and 2n + 1, so node 1 is the earliest
	 * of all. Unlike a heap it needs no branch on the times, which interleaved CPUs make
	 * unpredictable.
	 */
	struct head *tree;
	unsigned int leaves;
	const struct cursor *last_winner;
	unsigned long streak; /* how many times in a row it has won again */
	bool run_is_out;      /* the caller has the run of node 1 */

	uint64_t watermark;
	unsigned long round_start, round_end, released;
	struct entry *entries;
	uint32_t entry_count, entry_capacity, first_needed;
};

struct merge *merge_new(const struct shared *shared)
{
	struct merge *merge = calloc(1, sizeof(*merge));

	if (!merge)
		return NULL;
	merge->shared = *shared;
	merge->cursors = calloc(shared->cpu_buffer_count, sizeof(*merge->cursors));
	merge->tree = calloc(2UL * shared->cpu_buffer_count, sizeof(*merge->tree));
	merge->copies = calloc(shared->cpu_buffer_count, shared->cpu_buffer_size);
	if (!merge->cursors || !merge->tree || !merge->copies) {
		merge_free(merge);
		return NULL;
	}
	return merge;
}

void merge_free(struct merge *merge)
{
	if (!merge)
		return;
	free(merge->cursors);
	free(merge->tree);
	free(merge->copies);
	free(merge->entries);
	free(merge);
}

static const struct cpu_buffer *buffer_of(const struct merge *merge, unsigned int cpu)
{
	return (const struct cpu_buffer *)(merge->shared.cpu_buffers +
					   cpu * merge->shared.cpu_buffer_size);
}

static const uint32_t *ring_header_at(const struct merge *merge, unsigned long position)
{
	return (const uint32_t *)(merge->shared.ring + (position & (merge->shared.ring_size - 1)));
}

static const struct batch *batch_at(const struct merge *merge, unsigned long position)
{
	return (const struct batch *)((const uint8_t *)ring_header_at(merge, position) +
				      BPF_RINGBUF_HDR_SZ);
}

/* Waits out a record in progress: it may be older than the watermark, unlike any after it. */
static bool read_state(const struct cpu_buffer *buffer, const struct boot_clock *clock,
		       uint64_t *state)
{
	uint64_t first = load_acquire(&buffer->state), deadline;

	*state = first;
	if (!(first & POSITION_BUSY))
		return true;
	deadline = clock_now(clock) + BUSY_WAIT_NS;
	while ((*state = load_acquire(&buffer->state)) == first)
		if (clock_now(clock) > deadline)
			return false;
	return true;
}

/* Copies the records not yet taken from a per-CPU buffer, which its CPU may flush and refill
 * meanwhile. */
static void copy_buffer(struct merge *merge, unsigned int cpu, uint64_t state)
{
	struct batch *copy = (struct batch *)(merge->copies + cpu * merge->shared.cpu_buffer_size);
	const struct cpu_buffer *buffer = buffer_of(merge, cpu);
	struct cursor *cursor = &merge->cursors[cpu];
	uint64_t start = POSITION_BATCH_START(state), end = state & ~POSITION_BUSY;
	uint64_t from = cursor->end_position > start ? cursor->end_position : start;

	if (from >= end)
		return;
	copy->position = from;
	copy->length = end - from;
	memcpy(copy->records, buffer->batch.records + (from - start), copy->length);
	/* Orders the copy before the second look. If the batch has moved on, the ring has it. */
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	if (POSITION_BATCH_START(load_acquire(&buffer->state)) == start)
		cursor->copy = copy;
}

static int add_entry(struct merge *merge, unsigned long position, struct cursor *cursor)
{
	uint32_t index = merge->entry_count;

	if (index == merge->entry_capacity) {
		uint32_t capacity = index ? 2 * index : 1024;
		struct entry *entries = reallocarray(merge->entries, capacity, sizeof(*entries));

		if (!entries)
			return -ENOMEM;
		merge->entries = entries;
		merge->entry_capacity = capacity;
	}
	merge->entries[merge->entry_count++] =
		(struct entry){ .offset = position - merge->round_start, .next = NO_ENTRY };
	if (!cursor)
		return 0;
	if (cursor->first == NO_ENTRY)
		cursor->first = index;
	else
		merge->entries[cursor->last].next = index;
	cursor->last = index;
	return 0;
}

/* After the per-CPU buffers: a batch that left its buffer too early to be copied is in the ring by
 * now. */
static int index_ring(struct merge *merge)
{
	unsigned long position = merge->released;
	int err = 0;

	merge->round_start = position;
	merge->round_end = load_acquire(merge->shared.producer_position);
	merge->entry_count = merge->first_needed = 0;
	while (position != merge->round_end && !err) {
		/* Pairs with the kernel's commit: the batch is whole once the busy bit is gone. */
		uint32_t header = load_acquire(ring_header_at(merge, position));
		uint32_t length = header & ~(BPF_RINGBUF_BUSY_BIT | BPF_RINGBUF_DISCARD_BIT);

		/*
		 * A busy entry only holds its place until the next round. Its records are in the
		 * copy of their buffer, or later than the watermark.
		 */
		if (header & BPF_RINGBUF_BUSY_BIT)
			err = add_entry(merge, position, NULL);
		else if (!(header & BPF_RINGBUF_DISCARD_BIT))
			err = add_entry(merge, position,
					&merge->cursors[batch_at(merge, position)->cpu]);
		position += (BPF_RINGBUF_HDR_SZ + length + 7) & ~7UL;
	}
	return err;
}

/* Frees the ring up to the first entry still needed, if that is at least worthwhile bytes. */
static void release(struct merge *merge, size_t worthwhile)
{
	unsigned long position = merge->round_end;

	while (merge->first_needed < merge->entry_count &&
	       merge->entries[merge->first_needed].next == ENTRY_DONE)
		merge->first_needed++;
	if (merge->first_needed < merge->entry_count)
		position = merge->round_start + merge->entries[merge->first_needed].offset;
	if (position - merge->released < worthwhile)
		return;
	merge->released = position;
	/* Orders our reads of the entries before the kernel's reuse of them. */
	__atomic_store_n(merge->shared.consumer_position, position, __ATOMIC_RELEASE);
}

/* Moves a cursor whose run is used up to its next records, if it has any. */
static bool refill(struct merge *merge, struct cursor *cursor)
{
	const struct batch *batch;
	uint64_t taken;

	do {
		if (cursor->current != NO_ENTRY)
			merge->entries[cursor->current].next = ENTRY_DONE;
		cursor->current = cursor->first;
		if (cursor->current != NO_ENTRY) {
			const struct entry *entry = &merge->entries[cursor->current];

			cursor->first = entry->next;
			batch = batch_at(merge, merge->round_start + entry->offset);
		} else if (cursor->copy) {
			batch = cursor->copy;
			cursor->copy = NULL;
		} else {
			return false;
		}
	} while (batch->position + batch->length <= cursor->end_position);

	taken = cursor->end_position > batch->position ? cursor->end_position - batch->position : 0;
	cursor->run.next = batch->records + taken;
	cursor->run.end = batch->records + batch->length;
	cursor->run.fresh = true;
	cursor->end_position = batch->position + batch->length;
	return true;
}

static uint64_t next_time(const struct cursor *cursor)
{
	return ((const struct record *)cursor->run.next)->boot_ns;
}

static struct head earlier(struct head one, struct head other)
{
	/* By a mask, since the compiler would turn a condition into a branch. */
	uintptr_t take_other = -(uintptr_t)(other.boot_ns < one.boot_ns);
	uintptr_t change = ((uintptr_t)one.cursor ^ (uintptr_t)other.cursor) & take_other;

	return (struct head){ MIN(one.boot_ns, other.boot_ns),
			      (struct cursor *)((uintptr_t)one.cursor ^ change) };
}

static void build_tree(struct merge *merge)
{
	struct head *tree = merge->tree;
	unsigned int leaves = 0;

	/* Gathered at the front first, since where the leaves start depends on their number. */
	for (unsigned int cpu = 0; cpu < merge->shared.cpu_buffer_count; cpu++) {
		struct cursor *cursor = &merge->cursors[cpu];

		if (refill(merge, cursor))
			tree[leaves++] = (struct head){ next_time(cursor), cursor };
	}
	merge->leaves = leaves;
	for (unsigned int node = leaves; node < 2 * leaves; node++) {
		tree[node] = tree[node - leaves];
		tree[node].cursor->leaf = node;
	}
	for (size_t node = leaves; node-- > 1;)
		tree[node] = earlier(tree[2 * node], tree[2 * node + 1]);
	if (!leaves)
		tree[1].boot_ns = NO_RECORD;
}

/* After the caller has taken records from a cursor: plays its matches again, up to the top. */
static void advance(struct merge *merge, struct cursor *cursor)
{
	struct head head = { NO_RECORD, cursor };
	struct head *tree = merge->tree;
	size_t node = cursor->leaf;

	if (likely(cursor->run.next != cursor->run.end)) {
		head.boot_ns = next_time(cursor);
	} else {
		if (refill(merge, cursor))
			head.boot_ns = next_time(cursor);
		/* In steps, since each store takes a cache line from the producers. */
		release(merge, merge->shared.ring_size / 64);
	}
	for (; node > 1; node /= 2) {
		tree[node] = head;
		head = earlier(head, tree[node ^ 1]);
	}
	tree[1] = head;
}

/* The next time of any other cursor, or the watermark if that is sooner. */
static uint64_t end_of_turn(const struct merge *merge, const struct cursor *cursor)
{
	uint64_t until_ns = merge->watermark;

	for (size_t node = cursor->leaf; node > 1; node /= 2)
		until_ns = MIN(until_ns, merge->tree[node ^ 1].boot_ns);
	return until_ns;
}

/* Orders the clock before the per-CPU buffers: a hook whose claim we miss reads a later time. */
static void take_watermark(struct merge *merge, const struct boot_clock *clock)
{
	merge->watermark = clock_barrier(clock);
	while (merge->shared.no_barriers && clock_now(clock) < merge->watermark + SETTLE_NS)
		continue;
#ifdef __x86_64__
	/* Reading the time stamp counter is no memory access, so only this delays later loads. */
	__builtin_ia32_lfence();
#else
	__atomic_thread_fence(__ATOMIC_SEQ_CST);
#endif
}

int merge_begin(struct merge *merge, const struct boot_clock *clock)
{
	uint64_t state;
	int err;

	take_watermark(merge, clock);

	for (unsigned int cpu = 0; cpu < merge->shared.cpu_buffer_count; cpu++) {
		struct cursor *cursor = &merge->cursors[cpu];

		*cursor = (struct cursor){
			.end_position = cursor->end_position - (cursor->run.end - cursor->run.next),
			.current = NO_ENTRY,
			.first = NO_ENTRY,
		};
		if (!read_state(buffer_of(merge, cpu), clock, &state))
			return -EAGAIN;
		copy_buffer(merge, cpu, state);
	}
	err = index_ring(merge);
	if (err)
		return err;

	build_tree(merge);
	return 0;
}

struct run *merge_next(struct merge *merge)
{
	const struct head *first = &merge->tree[1];

	if (merge->run_is_out)
		advance(merge, first->cursor);
	merge->run_is_out = first->boot_ns <= merge->watermark;
	if (!merge->run_is_out) {
		release(merge, 1);
		return NULL;
	}
	/*
	 * While CPUs take turns at random, the end of a longer run is a branch that cannot be
	 * predicted, and one record at a time is cheaper. A CPU that keeps winning is in a burst.
	 */
	merge->streak = (merge->streak + 1) * (first->cursor == merge->last_winner);
	merge->last_winner = first->cursor;
	first->cursor->run.until_ns =
		merge->streak < STREAK ? first->boot_ns : end_of_turn(merge, first->cursor);
	return &first->cursor->run;
}

bool merge_has_any(const struct merge *merge)
{
	return merge->tree[1].boot_ns <= merge->watermark;
}

bool merge_has_more(const struct merge *merge)
{
	return merge->tree[1].boot_ns != NO_RECORD || merge->released != merge->round_end;
}

uint64_t merge_watermark(const struct merge *merge)
{
	return merge->watermark;
}

size_t merge_backlog(const struct merge *merge)
{
	return load_acquire(merge->shared.producer_position) - merge->released;
}

uint64_t merge_dropped(const struct merge *merge)
{
	uint64_t dropped = 0;

	for (unsigned int cpu = 0; cpu < merge->shared.cpu_buffer_count; cpu++)
		dropped += __atomic_load_n(&buffer_of(merge, cpu)->dropped, __ATOMIC_RELAXED);
	return dropped;
}

void merge_passed_over(const struct merge *merge, uint64_t counts[FAMILY_COUNT])
{
	for (unsigned int cpu = 0; cpu < merge->shared.cpu_buffer_count; cpu++)
		for (int family = 0; family < FAMILY_COUNT; family++)
			counts[family] += __atomic_load_n(
				&buffer_of(merge, cpu)->passed_over[family], __ATOMIC_RELAXED);
}
