// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "sums.h"

#include <stddef.h>

void sums_turn(struct sums *sums)
{
	if (!sums->banks || sums->turned)
		return;
	sums->turned = true;
	sums->cpu = sums->word = 0;
	/* A full barrier: a hook sees the new bank, or the round sees that hook's claim. */
	__atomic_store_n(&sums->control->turn.bank, !sums->control->turn.bank, __ATOMIC_SEQ_CST);
}

const struct sum *sums_next(struct sums *sums)
{
	if (!sums->turned)
		return NULL;
	for (; sums->cpu < sums->cpus; sums->cpu++, sums->word = 0) {
		struct bank *bank = &sums->banks[2 * sums->cpu + !sums->control->turn.bank];

		for (; sums->word < SUM_PLACES / 64; sums->word++) {
			__u64 taken = bank->taken[sums->word];

			if (!taken)
				continue;
			bank->taken[sums->word] = taken & (taken - 1);
			return &bank->sums[64 * sums->word + __builtin_ctzll(taken)];
		}
	}
	sums->turned = false;
	return NULL;
}
