/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* BPF's atomic exchanges, which x86-64 has from Linux 5.12, and arm64 from 5.18. */
#ifndef IPRING_ATOMICS_H
#define IPRING_ATOMICS_H

#include <stdbool.h>
#include <stddef.h>

bool kernel_has_exchanges(void);

/*
 * Before Linux 5.12, the verifier refuses an exchange even in code that the settings turn off.
 * Returns a copy of our own BPF object file with plain stores in their place, or NULL.
 */
void *copy_without_exchanges(const void *object, size_t size);

#endif
