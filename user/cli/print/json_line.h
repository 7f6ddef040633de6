/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <ipring.h>

/* An ipring_handler whose context is a struct lines. */
void json_packet(void *ctx, const struct ipring_packet *packet);
