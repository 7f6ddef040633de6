/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The few macros that the library and the command both use. */
#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define likely(test)	  __builtin_expect(!!(test), 1)
#define unlikely(test)	  __builtin_expect(!!(test), 0)
#define always_inline	  inline __attribute__((__always_inline__))
#define CACHE_LINE	  64
#define NS_PER_MS	  1000000ULL
#define NS_PER_SEC	  1000000000ULL
