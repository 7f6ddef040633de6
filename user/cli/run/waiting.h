/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "worker.h"

/*
 * As worker_finish(), but says the notice if that takes a while. Returns false if a stop signal
 * came after the notice; the thread then lives on.
 */
bool wait_for_worker(struct worker *worker, const char *notice);
