/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whether a capture file of this size, compressed or not, has neither a packet nor a drop. */
bool holds_nothing(const char *path, uint64_t bytes);
