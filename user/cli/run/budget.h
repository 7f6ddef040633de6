/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The command's division of --memory. */
#include "memory_bound.h"

/* The bytes that a part may take, or MEMORY_UNBOUNDED. Fixed before any consumer is made. */
size_t memory_share(enum memory_part part);
