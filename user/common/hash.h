/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The hash functions of every table. The best bits of each result are the high ones. */
#include <stddef.h>
#include <stdint.h>

#include "macros.h"

#define GOLDEN_RATIO 0x9e3779b97f4a7c15ULL
#define FNV_START    0xcbf29ce484222325ULL

/* For a table that senders could flood with collisions: XOR a secret seed into both factors. */
static always_inline uint64_t folded_product(uint64_t a, uint64_t b)
{
	unsigned __int128 product = (unsigned __int128)a * b;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

/* These two have no seed, so they are only for caches, where a collision costs no time. */
static always_inline uint64_t hash_add(uint64_t hash, uint64_t word)
{
	return (hash ^ hash >> 32 ^ word) * GOLDEN_RATIO;
}

static always_inline uint64_t hash_words(const uint64_t *words, size_t count)
{
	uint64_t hash = count;

	for (size_t i = 0; i < count; i++)
		hash = hash_add(hash, words[i]);
	return hash ^ hash >> 32;
}

/* A number below count, which need not be a power of two. */
static always_inline size_t hash_below(uint64_t hash, uint32_t count)
{
	return (hash >> 32) * count >> 32;
}

/* FNV-1a, continued from hash or FNV_START. Files store its results, so it must never change. */
static inline uint64_t hash_fnv(uint64_t hash, const void *bytes, size_t len)
{
	for (size_t i = 0; i < len; i++)
		hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
	return hash;
}
