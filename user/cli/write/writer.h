/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "options.h"
#include "run/consumer.h"

/*
 * Makes the consumer for -w: a pcapng file, or several in rotation. user_name is what -Z gave, or
 * NULL. The consumer must be closed even if this fails.
 */
int writer_create(struct consumer *consumer, const struct writer_options *options,
		  const struct ipring_options *source, const char *user_name);
