// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The merge against a fake kernel side. merge.c is compiled in here, so that the fake CPUs can move
 * on at each of its looks at shared memory or the clock, and in the middle of each copy.
 */
#include <errno.h>

#include "unit.h"

#include "error.h"
#include "producer.h"

static void let_cpus_run(void);
static void copy_while_cpus_run(void *to, const void *from, size_t len);

/* NOLINTBEGIN(bugprone-reserved-identifier,bugprone-suspicious-include) */
#define __atomic_load_n(pointer, order) (let_cpus_run(), __atomic_load_n(pointer, order))
#define memcpy				copy_while_cpus_run
#include "live/merge.c"
#undef memcpy
/* NOLINTEND(bugprone-reserved-identifier,bugprone-suspicious-include) */

#define SEEDS	    200
#define ROUNDS	    100
#define CPUS_MAX    9
#define RING_SIZE   8192
#define BATCH_LIMIT 512
#define IN_FLIGHT   1024 /* more records than the ring and a per-CPU buffer hold */

static struct world {
	struct producer *producer;
	uint64_t random;
	uint32_t pace; /* the CPUs take fewer steps than this at each chance */
	int held_cpu;  /* takes none, as if it were preempted; or -1 */
	unsigned long poisoned;
	uint64_t last_ns;
	uint32_t taken[CPUS_MAX];
	uint64_t times[CPUS_MAX][IN_FLIGHT];
} world;

/* How often each hard case came up, so that the test cannot pass by missing them. */
static struct {
	unsigned int busy_buffers, busy_entries, flushes_in_copies, retries, broken_off, drops;
} seen;

static uint32_t pick(uint32_t limit)
{
	return random_below(&world.random, limit);
}

/* Whatever the merge has given back to the kernel, it must not read again. */
static void poison_released(void)
{
	const struct shared *shared = &world.producer->shared;
	size_t len = world.producer->consumer_position - world.poisoned;

	assert_true(world.producer->consumer_position <= world.producer->producer_position);
	assert_true(len <= RING_SIZE);
	memset((uint8_t *)shared->ring + world.poisoned % RING_SIZE, POISON, len);
	world.poisoned += len;
}

static void step(unsigned int number)
{
	struct fake_cpu *cpu = &world.producer->cpus[number];
	uint32_t longest = pick(16) ? PRODUCER_BATCHED_MAX : PRODUCER_PACKET_MAX;
	uint32_t stamped = cpu->stamped;

	poison_released();
	producer_step(world.producer, number, pick(longest + 1));
	if (cpu->stamped != stamped)
		world.times[number][stamped % IN_FLIGHT] = cpu->record->boot_ns;
}

static void let_cpus_run(void)
{
	poison_released();
	for (uint32_t steps = pick(world.pace); steps; steps--) {
		int number = (int)pick(world.producer->shared.cpu_buffer_count);

		if (number != world.held_cpu)
			step(number);
		if (!pick(64))
			producer_wake(world.producer);
	}
}

static void copy_while_cpus_run(void *to, const void *from, size_t len)
{
	const struct shared *shared = &world.producer->shared;
	unsigned int number =
		((const uint8_t *)from - shared->cpu_buffers) / shared->cpu_buffer_size;
	const struct fake_cpu *cpu = &world.producer->cpus[number];
	uint64_t batch = POSITION_BATCH_START(cpu->position);

	memcpy(to, from, len / 2);
	for (uint32_t steps = pick(4 * world.pace); steps; steps--)
		step(number);
	seen.flushes_in_copies += POSITION_BATCH_START(cpu->position) != batch;
	memcpy((uint8_t *)to + len / 2, (const uint8_t *)from + len / 2, len - len / 2);
}

uint64_t clock_now(const struct boot_clock *clock)
{
	uint64_t now_ns;

	let_cpus_run();
	now_ns = world.producer->now_ns += 1000;
	let_cpus_run();
	return now_ns;
}

/* It is the next of its CPU, whole, and no earlier than the one before. */
static void check_record(const struct record *record)
{
	const uint8_t *bytes = (const uint8_t *)(record + 1);
	uint32_t cpu = record->ifindex, damaged = 0;

	assert_true(cpu < world.producer->shared.cpu_buffer_count);
	assert_int_equal(record->wire_len, world.taken[cpu]++);
	assert_int_equal(record->boot_ns, world.times[cpu][record->wire_len % IN_FLIGHT]);
	assert_true(record->boot_ns > world.last_ns);
	world.last_ns = record->boot_ns;
	for (uint32_t at = 0; at < record->length; at++)
		damaged += bytes[at] != (uint8_t)record->wire_len;
	assert_int_equal(damaged, 0);
}

static void take_run(struct run *run, uint64_t watermark)
{
	const uint8_t *start = run->next;

	while (run->next != run->end) {
		const struct record *record = (const struct record *)run->next;

		poison_released();
		if (record->boot_ns > run->until_ns)
			break;
		assert_true(record->boot_ns <= watermark);
		check_record(record);
		run->next += RECORD_SIZE(record->length);
		/* As when the caller's budget is used up. */
		if (!pick(8)) {
			seen.broken_off++;
			break;
		}
	}
	assert_ptr_not_equal(run->next, start);
}

static void run_round(struct merge *merge)
{
	const struct producer *producer = world.producer;
	struct run *run;
	int err;

	for (unsigned int cpu = 0; cpu < producer->shared.cpu_buffer_count; cpu++)
		seen.busy_buffers += producer->cpus[cpu].step != CLAIM;
	err = merge_begin(merge, &(struct boot_clock){ 0 });
	if (err) {
		assert_int_equal(err, -EAGAIN);
		seen.retries++;
		return;
	}
	for (unsigned int cpu = 0; cpu < producer->shared.cpu_buffer_count; cpu++)
		seen.busy_entries += producer->cpus[cpu].step == COMMIT_FLUSH;
	while ((run = merge_next(merge))) {
		take_run(run, merge_watermark(merge));
		if (!pick(8))
			let_cpus_run();
	}
	/* No record up to the watermark is left behind. */
	for (unsigned int cpu = 0; cpu < producer->shared.cpu_buffer_count; cpu++)
		if (world.taken[cpu] != producer->cpus[cpu].stamped)
			assert_true(world.times[cpu][world.taken[cpu] % IN_FLIGHT] >
				    merge_watermark(merge));
}

static void run_seed(uint64_t seed)
{
	unsigned int cpus = 1 + seed % CPUS_MAX;
	struct producer *producer = producer_new(cpus, RING_SIZE, BATCH_LIMIT);
	struct merge *merge = merge_new(&producer->shared);
	uint64_t dropped = 0;

	assert_non_null(merge);
	world = (struct world){ .producer = producer, .random = seed * 0x9e3779b97f4a7c15 };
	for (int round = 0; round < ROUNDS; round++) {
		world.pace = 2 << pick(5);
		world.held_cpu = pick(10) ? -1 : (int)pick(cpus);
		for (uint32_t pause = pick(20); pause; pause--)
			let_cpus_run();
		run_round(merge);
	}

	world.pace = 0;
	for (unsigned int cpu = 0; cpu < cpus; cpu++)
		while (producer->cpus[cpu].step != CLAIM)
			step(cpu);
	run_round(merge);
	for (unsigned int cpu = 0; cpu < cpus; cpu++) {
		assert_int_equal(world.taken[cpu], producer->cpus[cpu].stamped);
		dropped += producer->cpus[cpu].dropped;
	}
	assert_int_equal(merge_dropped(merge), dropped);
	assert_false(merge_has_more(merge));
	assert_int_equal(merge_backlog(merge), 0);
	seen.drops += dropped;
	merge_free(merge);
	producer_free(producer);
}

static void every_record_comes_once_whole_and_in_time_order(void **state)
{
	for (uint64_t seed = 1; seed <= SEEDS; seed++)
		run_seed(seed);
	assert_true(seen.busy_buffers > SEEDS);
	assert_true(seen.busy_entries > SEEDS);
	assert_true(seen.flushes_in_copies > SEEDS);
	assert_true(seen.retries > SEEDS);
	assert_true(seen.broken_off > SEEDS);
	assert_true(seen.drops > SEEDS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_record_comes_once_whole_and_in_time_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
