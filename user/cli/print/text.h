/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <ipring.h>

/* An ipring_handler whose context is a struct lines. */
void text_packet(void *ctx, const struct ipring_packet *packet);
/* The same for a terminal and for options that change the line's shape. It is a little slower. */
void shaped_text_packet(void *ctx, const struct ipring_packet *packet);
