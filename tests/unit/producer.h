/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Plays the kernel's side of docs/batches.md for any number of CPUs, in one thread. Each call of
 * producer_step() takes one CPU one step through a packet, so a caller can stop it anywhere.
 */
#include <linux/bpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "live/merge.h"

#define PRODUCER_BATCHED_MAX 160 /* a longer packet is a batch by itself */
#define PRODUCER_PACKET_MAX  512
#define POISON		     0xa5

enum step { CLAIM, RESERVE_FLUSH, COMMIT_FLUSH, NEXT_BATCH, STAMP, WRITE, PUBLISH };

struct fake_cpu {
	enum step step; /* the next one */
	uint64_t position;
	uint32_t length; /* of the packet in hand */
	uint32_t *entry; /* the header of the ring entry that it has reserved */
	struct record *record;
	uint32_t stamped; /* records so far; each has its number in wire_len, unless bytes is set */
	uint64_t dropped;
};

struct producer {
	struct shared shared;
	unsigned long consumer_position, producer_position;
	uint32_t batch_limit;
	uint64_t now_ns;
	const uint8_t *bytes; /* of every packet, or NULL for packets that tell their origin */
	struct fake_cpu cpus[];
};

/* A xorshift generator, so that a seed means the same everywhere. */
static inline uint32_t random_below(uint64_t *state, uint32_t limit)
{
	*state ^= *state << 13;
	*state ^= *state >> 7;
	*state ^= *state << 17;
	return (*state >> 32) * limit >> 32;
}

/* Twice in a row, as the kernel maps its ring. */
static inline uint8_t *map_ring(size_t size)
{
	int fd = memfd_create("ring", 0);
	uint8_t *ring = mmap(NULL, 2 * size, PROT_NONE, MAP_SHARED, fd, 0);

	if (ring == MAP_FAILED || ftruncate(fd, (off_t)size))
		abort();
	for (size_t at = 0; at <= size; at += size)
		if (mmap(ring + at, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) ==
		    MAP_FAILED)
			abort();
	close(fd);
	return ring;
}

static inline struct producer *producer_new(unsigned int cpus, size_t ring_size,
					    uint32_t batch_limit)
{
	struct producer *producer = calloc(1, sizeof(*producer) + cpus * sizeof(struct fake_cpu));
	size_t cpu_buffer_size =
		sizeof(struct cpu_buffer) + batch_limit + RECORD_ROOM(PRODUCER_BATCHED_MAX);
	uint8_t *cpu_buffers = calloc(cpus, cpu_buffer_size);

	if (!producer || !cpu_buffers)
		abort();
	producer->batch_limit = batch_limit;
	producer->shared = (struct shared){ .consumer_position = &producer->consumer_position,
					    .producer_position = &producer->producer_position,
					    .ring = map_ring(ring_size),
					    .ring_size = ring_size,
					    .cpu_buffers = cpu_buffers,
					    .cpu_buffer_size = cpu_buffer_size,
					    .cpu_buffer_count = cpus };
	return producer;
}

static inline void producer_free(struct producer *producer)
{
	munmap((void *)producer->shared.ring, 2 * producer->shared.ring_size);
	free((void *)producer->shared.cpu_buffers);
	free(producer);
}

/* As bpf_ringbuf_reserve(): the entry is busy, and holds rubbish. NULL if the ring is full. */
static inline uint32_t *ring_reserve(struct producer *producer, uint32_t length)
{
	size_t size = (BPF_RINGBUF_HDR_SZ + length + 7) & ~7UL,
	       ring_size = producer->shared.ring_size;
	uint8_t *entry = (uint8_t *)producer->shared.ring + producer->producer_position % ring_size;

	if (producer->producer_position + size - producer->consumer_position >= ring_size)
		return NULL;
	memset(entry, POISON, size);
	*(uint32_t *)entry = length | BPF_RINGBUF_BUSY_BIT;
	producer->producer_position += size;
	return (uint32_t *)entry;
}

static inline struct batch *batch_in(uint32_t *entry)
{
	return (struct batch *)((uint8_t *)entry + BPF_RINGBUF_HDR_SZ);
}

static inline void ring_commit(struct fake_cpu *cpu, unsigned int number, uint32_t length)
{
	*batch_in(cpu->entry) =
		(struct batch){ POSITION_BATCH_START(cpu->position), number, length };
	*cpu->entry &= ~BPF_RINGBUF_BUSY_BIT;
	cpu->position = POSITION_NEXT_BATCH(cpu->position);
}

/* The empty, discarded entry with which a hook wakes the reader. */
static inline void producer_wake(struct producer *producer)
{
	uint32_t *entry = ring_reserve(producer, 0);

	if (entry)
		*entry = BPF_RINGBUF_DISCARD_BIT;
}

static inline enum step drop(struct fake_cpu *cpu, struct cpu_buffer *buffer)
{
	buffer->dropped = ++cpu->dropped;
	return PUBLISH;
}

/* length is that of the packet, if this step begins one. Returns the step that it took. */
static inline enum step producer_step(struct producer *producer, unsigned int number,
				      uint32_t length)
{
	struct cpu_buffer *buffer =
		(struct cpu_buffer *)(producer->shared.cpu_buffers +
				      number * producer->shared.cpu_buffer_size);
	struct fake_cpu *cpu = &producer->cpus[number];
	uint32_t offset = POSITION_OFFSET(cpu->position);
	bool alone = cpu->length > PRODUCER_BATCHED_MAX;
	enum step step = cpu->step++;

	switch (step) {
	case CLAIM:
		cpu->length = length;
		buffer->state = cpu->position | POSITION_BUSY;
		if (!offset || (offset < producer->batch_limit && length <= PRODUCER_BATCHED_MAX))
			cpu->step = STAMP;
		break;
	case RESERVE_FLUSH:
		cpu->entry = ring_reserve(producer, sizeof(struct batch) + offset);
		if (!cpu->entry)
			cpu->step = drop(cpu, buffer);
		break;
	case COMMIT_FLUSH:
		memcpy(batch_in(cpu->entry)->records, buffer->batch.records, offset);
		ring_commit(cpu, number, offset);
		break;
	case NEXT_BATCH:
		buffer->state = cpu->position | POSITION_BUSY;
		/* From now on the old batch may be overwritten, so spoil it at once. */
		memset(buffer->batch.records, POISON, producer->batch_limit);
		break;
	case STAMP:
		cpu->record = (struct record *)(buffer->batch.records + offset);
		if (alone) {
			cpu->entry = ring_reserve(
				producer, sizeof(struct batch) + RECORD_ROOM(PRODUCER_PACKET_MAX));
			if (!cpu->entry) {
				cpu->step = drop(cpu, buffer);
				break;
			}
			cpu->record = (struct record *)batch_in(cpu->entry)->records;
		}
		*cpu->record =
			(struct record){ .boot_ns = ++producer->now_ns,
					 .ifindex = producer->bytes ? 1 : number,
					 .wire_len = producer->bytes ? cpu->length : cpu->stamped,
					 .length = cpu->length,
					 .type = RECORD_TYPE(RECORD_PACKET, RECORD_IN) };
		cpu->stamped++;
		break;
	case WRITE:
		if (producer->bytes)
			memcpy(cpu->record + 1, producer->bytes, cpu->length);
		else
			memset(cpu->record + 1, (uint8_t)cpu->record->wire_len, cpu->length);
		if (alone)
			ring_commit(cpu, number, RECORD_SIZE(cpu->length));
		else
			cpu->position += RECORD_SIZE(cpu->length);
		break;
	case PUBLISH:
		buffer->state = cpu->position;
		cpu->step = CLAIM;
		break;
	}
	return step;
}

/* Takes a CPU to the end of the packet in hand, or through a new one. */
static inline void producer_packet(struct producer *producer, unsigned int number, uint32_t length)
{
	while (producer_step(producer, number, length) != PUBLISH)
		continue;
}
