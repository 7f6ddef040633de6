/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

#include "ipring.h"

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define likely(test)	  __builtin_expect(!!(test), 1)
#define unlikely(test)	  __builtin_expect(!!(test), 0)
#define always_inline	  inline __attribute__((always_inline))
#define NS_PER_MS	  1000000ULL
#define NS_PER_SEC	  1000000000ULL

static inline uint16_t load_be16(const uint8_t *bytes)
{
	uint16_t value;

	memcpy(&value, bytes, sizeof(value));
	return be16toh(value);
}

static inline uint32_t load_be32(const uint8_t *bytes)
{
	uint32_t value;

	memcpy(&value, bytes, sizeof(value));
	return be32toh(value);
}

static inline void store_be16(uint8_t *bytes, uint16_t value)
{
	value = htobe16(value);
	memcpy(bytes, &value, sizeof(value));
}

__attribute__((format(printf, 2, 3))) void error_set(struct ipring_error *error, const char *format,
						     ...);

/* Sets the message, if error is not NULL, and yields code, a negative errno. */
#define fail(error, code, ...)                 \
	({                                     \
		int failure = (code);          \
		error_set(error, __VA_ARGS__); \
		failure;                       \
	})

/* Fails with "what: reason" for the negative errno of a call into the kernel. */
int fail_system(struct ipring_error *error, int code, const char *what);

/* Accepts -1. */
void close_fd(int fd);
