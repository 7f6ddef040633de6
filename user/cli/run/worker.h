/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A thread that does slow work beside the reader, and that the exit may have to wait for. */
#include <pthread.h>
#include <stdbool.h>

/* The thread gets no signals. Start it after privileges are gone, since each has its own. */
int worker_start(pthread_t *thread, void *(*run)(void *ctx), void *ctx);

/*
 * Waits for the thread's end, and says the notice if that takes a while. Returns false if a stop
 * signal came after the notice; the thread is then still there.
 */
bool worker_join(pthread_t thread, const char *notice);
