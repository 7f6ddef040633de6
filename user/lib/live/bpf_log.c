// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "bpf_log.h"

#include <bpf/libbpf.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned int threads_loading;
static libbpf_print_fn_t applications_logger;

static _Thread_local bool loading;
static _Thread_local struct ipring *debugged;

void bpf_log_lines(struct ipring *capture, char *text)
{
	for (char *rest = text, *line; (line = strsep(&rest, "\n"));)
		if (*line)
			capture_notice(capture, "%s", line);
	free(text);
}

static int route_message(enum libbpf_print_level level, const char *format, va_list args)
{
	libbpf_print_fn_t logger;
	char *text;

	if (loading) {
		if (debugged && level != LIBBPF_DEBUG && vasprintf(&text, format, args) >= 0)
			bpf_log_lines(debugged, text);
		return 0;
	}
	pthread_mutex_lock(&lock);
	logger = applications_logger;
	pthread_mutex_unlock(&lock);
	return logger ? logger(level, format, args) : 0;
}

/* Whatever logger is found in place of ours, the application has set since. */
static void count_threads(int change)
{
	libbpf_print_fn_t found;

	pthread_mutex_lock(&lock);
	found = libbpf_set_print(route_message);
	if (found != route_message)
		applications_logger = found;
	threads_loading += change;
	if (!threads_loading)
		libbpf_set_print(applications_logger);
	pthread_mutex_unlock(&lock);
}

void bpf_log_begin(struct ipring *capture)
{
	loading = true;
	debugged = capture;
	count_threads(1);
}

void bpf_log_end(void)
{
	count_threads(-1);
	loading = false;
}
