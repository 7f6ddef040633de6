/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "ipring.h"

/* A frame that is not IP, as decode_network() describes. */
void decode_other(struct ipring_packet *packet);
