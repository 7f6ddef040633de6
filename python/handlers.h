/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Hands each packet to the user's callback, or keeps it as a Packet, and keeps flow records. */
#include "state.h"

/* Fills in the handlers of the arguments' options. Returns -1 with an exception set. */
int set_handlers(struct sniffer *self, struct arguments *arguments);
