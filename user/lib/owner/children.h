/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The descendants of chosen processes, as bpf/children.bpf.c follows them. */
#include "ipring.h"

struct children_bpf;
struct owner_choice;

/* Follows the pids among the choices. children_close() is due even if this fails. */
int children_follow(struct owner_choice *choice, struct ipring_error *error);

/* Both accept NULL. A process that has ended is included until its pid is used again. */
bool children_include(const struct children_bpf *children, uint32_t pid);
void children_close(struct children_bpf *children);
