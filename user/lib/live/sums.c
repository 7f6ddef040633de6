// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "reader.h"

#include <stddef.h>

#define BEHIND_NS 10000000

void sums_flip(struct sums *sums, const struct boot_clock *clock)
{
	if (!sums->sum_tables || sums->flipped)
		return;
	sums->flipped = true;
	sums->flipped_ns = clock_now(clock);
	sums->cpu = sums->bucket = 0;
	/* Around the flip, so that a mark made in between holds for both tables. */
	if (sums->owner_changes)
		sums->owner_changes->round++;
	/* A full barrier: a hook sees the new table, or the round sees that hook's claim. */
	__atomic_store_n(&sums->control->request.table, !sums->control->request.table,
			 __ATOMIC_SEQ_CST);
	if (sums->owner_changes)
		sums->owner_changes->valid_from = sums->owner_changes->round;
}

static struct sum_table *old_table(const struct sums *sums, unsigned int cpu)
{
	return &sums->sum_tables[2 * cpu + !sums->control->request.table];
}

bool sums_are_waiting(const struct sums *sums)
{
	for (unsigned int cpu = 0; sums->flipped && cpu < sums->cpus; cpu++)
		for (unsigned int word = 0; word < SUM_BUCKETS / SUM_TAGS_PER_WORD; word++)
			if (old_table(sums, cpu)->tag_words[word])
				return true;
	return false;
}

bool sums_are_behind(const struct sums *sums, uint64_t watermark)
{
	return sums->sum_tables && watermark > sums->flipped_ns + BEHIND_NS;
}

const struct sum *sums_next(struct sums *sums)
{
	if (!sums->flipped)
		return NULL;
	for (; sums->cpu < sums->cpus; sums->cpu++, sums->bucket = 0) {
		struct sum_table *table = old_table(sums, sums->cpu);

		while (sums->bucket < SUM_BUCKETS) {
			unsigned int bucket = sums->bucket++;

			if (table->tags[bucket]) {
				table->tags[bucket] = 0;
				return &table->sums[bucket];
			}
			if (!table->tag_words[bucket / SUM_TAGS_PER_WORD])
				sums->bucket = (bucket | (SUM_TAGS_PER_WORD - 1)) + 1;
		}
	}
	sums->flipped = false;
	return NULL;
}
