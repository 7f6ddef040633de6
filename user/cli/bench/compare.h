/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The two forms of "ipring bench". */
#include "contender.h"
#include "traffic.h"

int compare_costs(const struct bench_options *options, const struct workload *workload,
		  struct contender *contenders, unsigned int count);
int compare_losses(const struct bench_options *options, const struct workload *workload,
		   struct contender *contenders, unsigned int count);
