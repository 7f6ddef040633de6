/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A cgroup as a user names it, turned into the path that owners have. */
#include "ipring.h"

/* The caller frees *path, which is "" for the root and otherwise "/one/two". */
int cgroup_choice_parse(const char *given, char **path, struct ipring_error *error);

/* Whether cgroup is the one at path, or lies beneath it. */
bool cgroup_choice_covers(const char *path, const char *cgroup);
