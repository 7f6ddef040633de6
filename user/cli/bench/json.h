/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What the JSON of every form of the benchmark has in common. */
#include "contender.h"

/* Begins a JSON object with the contender's name. */
void print_json_start(const struct contender *contender);
/* Prints ,"key":count unless the count is unknown. */
void print_json_count(const char *key, uint64_t count);
