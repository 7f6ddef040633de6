/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <string.h>

#include "../../common/worker.h"
#include "messages.h"
#include "thread.h"

static inline int worker_start(pthread_t *thread, void *(*run)(void *ctx), void *ctx)
{
	int err = thread_start(thread, run, ctx);

	return err ? failure(err, "cannot start a thread: %s", strerror(-err)) : 0;
}
