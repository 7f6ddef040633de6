/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* --since and --until. */
#include <ipring.h>

/* Either text may be NULL. source has its files already. */
int time_window_set(struct ipring_options *source, const char *since, const char *until);
