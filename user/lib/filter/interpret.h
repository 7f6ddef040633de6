/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "program.h"

/* For decoded packets that the kernel has not filtered. */
bool filter_matches(struct filter *filter, const struct ipring_packet *packet);
