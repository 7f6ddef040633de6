/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A run in words. */
#include "results.h"

/* Such as "64-byte frames, incoming". */
void print_traffic(const struct workload *workload);

/* One sentence on one line, which stands without the table. */
void print_verdict(const struct results *results);
