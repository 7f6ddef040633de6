/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Works out the kernel side's settings from the user's options and from what this kernel can do. */
#include <stdbool.h>

#include "ipring.h"
#include "settings.h"

struct filter;

/* filter may be NULL. */
struct settings plan_settings(const struct ipring_options *options, const struct filter *filter,
			      bool xdp);
