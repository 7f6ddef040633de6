/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The three forms of "ipring bench". */
#include "contender.h"
#include "traffic.h"

int compare_costs(const struct options *options, const struct workload *workload,
		  struct contender *contenders, unsigned int count);
int compare_losses(const struct options *options, const struct workload *workload,
		   struct contender *contenders, unsigned int count);
int compare_live(const struct options *options, struct contender *contenders, unsigned int count);

/* On standard error: a bar on a terminal, and elsewhere a line for each new step. */
void show_progress(const char *step, double fraction);
void end_progress(void);

/* Begins a JSON object with the contender's name. */
void print_json_start(const struct contender *contender);
/* Prints ,"key":count unless the count is unknown. */
void print_json_count(const char *key, uint64_t count);
