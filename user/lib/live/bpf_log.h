/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * libbpf has one logger for the whole process, which may be the application's. Between these two
 * calls the calling thread's messages are ours, and other threads' still reach the application.
 */
#include "source.h"

/* The messages become notices of the capture, or are dropped if it is NULL. */
void bpf_log_begin(struct ipring *capture);
void bpf_log_end(void);

/* Makes a notice of each line. Frees the text, which may be NULL. */
void bpf_log_lines(struct ipring *capture, char *text);
