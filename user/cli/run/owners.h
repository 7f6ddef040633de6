/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The options that ask for the owners of packets, and that choose packets by their owner. */
#include "args/spec.h"

/* Fills a struct source_options. */
extern const struct option_spec owner_group[];
