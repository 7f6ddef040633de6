/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The few macros that all of the kernel side uses. */
#ifndef IPRING_IDIOMS_H
#define IPRING_IDIOMS_H

#define GOLDEN_RATIO   0x9e3779b97f4a7c15ULL
#define likely(test)   __builtin_expect(!!(test), 1)
#define unlikely(test) __builtin_expect(!!(test), 0)
#define min(a, b)      ((a) < (b) ? (a) : (b))
#define max(a, b)      ((a) > (b) ? (a) : (b))
#define ONCE(variable) (*(volatile typeof(variable) *)&(variable))
/*
 * Hides a value's origin from the compiler. Otherwise it may check the bounds of one copy and use
 * another, whose bounds the verifier does not know.
 */
#define opaque(variable) asm volatile("" : "+r"(variable))

/*
 * A locked add that returns nothing, the only atomic that arm64 has before Linux 5.18. From version
 * 20, clang emits it only for the relaxed order, so the compiler's barriers are spelled out.
 */
static __always_inline void atomic_add(__u64 *sum, __u64 amount)
{
	asm volatile("" ::: "memory");
	__atomic_fetch_add(sum, amount, __ATOMIC_RELAXED);
	asm volatile("" ::: "memory");
}

/* In assembly, since the compiler may otherwise spill or narrow what it takes for an integer. */
#define CONTEXT_POINTER(ctx, field)                                                       \
	({                                                                                \
		const __u8 *pointer;                                                      \
		asm volatile("%0 = *(u32 *)(%1 + %2)"                                     \
			     : "=r"(pointer)                                              \
			     : "r"(ctx), "i"(__builtin_offsetof(typeof(*(ctx)), field))); \
		pointer;                                                                  \
	})

#endif
