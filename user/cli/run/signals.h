/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The signals that end a run or ask for its statistics or a dump. */
#include <ipring.h>

#include "worker.h"

/* These run in a signal handler. */
struct stop_hooks {
	void (*tick)(void);    /* at the first stop signal, and each second after it */
	void (*give_up)(void); /* at the second one */
};

int signals_catch(struct stop_hooks on_stop_signal);

/* The capture that a stop signal stops, or NULL. One that came earlier stops it now. */
void signals_set_capture(struct ipring *capture);

/* Stops the capture after this long, even while a write is blocked. */
void signals_stop_after(uint64_t duration_ns);

/*
 * While on, a blocked system call fails with EINTR each second. O_NONBLOCK is no way to keep a
 * write from blocking: other processes share the descriptor, and would get the flag too.
 */
void signals_interrupt_writes(bool on);

/* Whether such a second has ended since the last call. */
bool signals_take_tick(void);

/* Whether SIGINT, SIGTERM or SIGHUP has asked for the end. */
bool signals_stop_asked(void);

/* How often they have, and whether it was more than once and the first was a while ago. */
unsigned int signals_stop_count(void);
bool signals_hurry_asked(void);

/* Whether SIGUSR2 has come since the request was last taken. It also ends the drain in hand. */
bool signals_dump_asked(void);
bool signals_take_dump_request(void);

/* Whether SIGUSR1 has come since the last call. */
bool signals_take_stats_request(void);

/*
 * As worker_finish(), but says the notice if that takes a while. Returns false if a stop signal
 * came after the notice; the thread then lives on.
 */
bool wait_for_worker(struct worker *worker, const char *notice);
