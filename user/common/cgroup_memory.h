/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <stddef.h>

/*
 * The bytes that this process can still take before its cgroup, or an ancestor, is at its limit.
 * Page cache counts as free. SIZE_MAX if no limit can be seen. proc is "/proc", except in tests.
 */
size_t cgroup_memory_room(const char *proc);
