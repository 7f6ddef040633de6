/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "ipring.h"

/*
 * Returns a descriptor of the directory in the cgroup2 hierarchy that is the root of the calling
 * thread's cgroup namespace, and never of one above it.
 */
int cgroup_root_open(struct ipring_error *error);
