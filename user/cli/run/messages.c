// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "cli.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "print/escape.h"

#define MESSAGE_MAX 1024

void say(const char *format, ...)
{
	char message[MESSAGE_MAX], safe[ESCAPED_SIZE(MESSAGE_MAX)];
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	*escape(safe, message, strlen(message), ESCAPE_MESSAGE) = '\0';
	fprintf(stderr, "ipring: %s\n", safe);
}

int library_failure(int err, const char *message)
{
	say("%s", message);
	return err == -EINVAL ? STATUS_USAGE : STATUS_FAILED;
}

static uint64_t read_clock(clockid_t id)
{
	struct timespec now;

	clock_gettime(id, &now);
	return now.tv_sec * NS_PER_SEC + now.tv_nsec;
}

uint64_t monotonic_ns(void)
{
	return read_clock(CLOCK_MONOTONIC);
}

uint64_t wall_clock_ns(void)
{
	return read_clock(CLOCK_REALTIME);
}

uint64_t process_cpu_ns(void)
{
	return read_clock(CLOCK_PROCESS_CPUTIME_ID);
}

struct ipring_stats stats_of(const struct ipring *capture)
{
	struct ipring_stats stats = { .size = sizeof(stats) };

	ipring_stats(capture, &stats);
	return stats;
}
