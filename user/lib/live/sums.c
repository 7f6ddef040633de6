// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "sums.h"

#include <stddef.h>

#define BEHIND_NS 10000000

void sums_turn(struct sums *sums, const struct boot_clock *clock)
{
	if (!sums->banks || sums->turned)
		return;
	sums->turned = true;
	sums->turned_ns = clock_now(clock);
	sums->cpu = sums->bucket = 0;
	/* Around the turn, so that a mark made in between holds for both banks. */
	if (sums->handovers)
		sums->handovers->mark++;
	/* A full barrier: a hook sees the new bank, or the round sees that hook's claim. */
	__atomic_store_n(&sums->control->turn.bank, !sums->control->turn.bank, __ATOMIC_SEQ_CST);
	if (sums->handovers)
		sums->handovers->valid_from = sums->handovers->mark;
}

static struct bank *old_bank(const struct sums *sums, unsigned int cpu)
{
	return &sums->banks[2 * cpu + !sums->control->turn.bank];
}

bool sums_are_waiting(const struct sums *sums)
{
	for (unsigned int cpu = 0; sums->turned && cpu < sums->cpus; cpu++)
		for (unsigned int word = 0; word < SUM_PLACES / SUM_TAGS_PER_WORD; word++)
			if (old_bank(sums, cpu)->tag_words[word])
				return true;
	return false;
}

bool sums_are_behind(const struct sums *sums, uint64_t watermark)
{
	return sums->banks && watermark > sums->turned_ns + BEHIND_NS;
}

const struct sum *sums_next(struct sums *sums)
{
	if (!sums->turned)
		return NULL;
	for (; sums->cpu < sums->cpus; sums->cpu++, sums->bucket = 0) {
		struct bank *bank = old_bank(sums, sums->cpu);

		while (sums->bucket < SUM_PLACES) {
			unsigned int bucket = sums->bucket++;

			if (bank->tags[bucket]) {
				bank->tags[bucket] = 0;
				return &bank->sums[bucket];
			}
			if (!bank->tag_words[bucket / SUM_TAGS_PER_WORD])
				sums->bucket = (bucket | (SUM_TAGS_PER_WORD - 1)) + 1;
		}
	}
	sums->turned = false;
	return NULL;
}
