/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Arrays that grow. */
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

/*
 * Makes the array, which has capacity elements, hold at least count, and updates both variables.
 * New elements are zeros. Yields false, and changes nothing, if memory is short.
 */
#define array_reserve(array, capacity, count)                                             \
	({                                                                                \
		size_t needed_ = (count), old_ = (capacity);                              \
		size_t new_ = needed_ > 2 * old_ ? needed_ : 2 * old_;                    \
		size_t size_ = sizeof(__typeof__(*(array)));                              \
		void *larger_ = needed_ > old_ ? reallocarray(array, new_, size_) : NULL; \
                                                                                          \
		if (larger_) {                                                            \
			memset((char *)larger_ + old_ * size_, 0, (new_ - old_) * size_); \
			(array) = larger_;                                                \
			(capacity) = new_;                                                \
		}                                                                         \
		larger_ || needed_ <= old_;                                               \
	})
