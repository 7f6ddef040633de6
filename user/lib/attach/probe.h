/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What this process may do with BPF, and what this kernel offers. */
#include "ipring.h"

/* From Linux 6.6's linux/bpf.h, which is newer than the headers of some distributions. */
#define TCX_INGRESS 46
#define TCX_EGRESS  47
#define TCX_FIRST   (1U << 3) /* BPF_F_BEFORE, with no anchor */

/* Returns 1 or 0, or fails with the reason why no BPF program can be loaded. */
int probe_tcx(struct ipring_error *error);
