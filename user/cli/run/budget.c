// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "budget.h"

static size_t shares[MEMORY_PARTS];

size_t memory_share(enum memory_part part)
{
	return shares[part] ?: MEMORY_UNBOUNDED;
}
