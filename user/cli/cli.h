/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What every part of the command shares. */
#include <ipring.h>

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define likely(test)	  __builtin_expect(!!(test), 1)
#define unlikely(test)	  __builtin_expect(!!(test), 0)
#define NS_PER_MS	  1000000ULL
#define NS_PER_SEC	  1000000000ULL

enum exit_status { STATUS_OK, STATUS_FAILED, STATUS_USAGE };

/* Prints "ipring: " and one line on standard error, with whatever is not plain text escaped. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* Say why, and yield the exit status. */
#define failure(...)	 (say(__VA_ARGS__), STATUS_FAILED)
#define usage_error(...) (say(__VA_ARGS__), STATUS_USAGE)
int library_failure(int err, const char *message);

uint64_t monotonic_ns(void);
uint64_t wall_clock_ns(void);
/* Of this process, in the kernel and out of it. */
uint64_t process_cpu_ns(void);

/* The first time after now that lies whole periods after due, which has passed. */
static inline uint64_t next_due_ns(uint64_t due, uint64_t period, uint64_t now)
{
	return now + period - (now - due) % period;
}

struct ipring_stats stats_of(const struct ipring *capture);

/* Whether the frame was kept with both of its MAC addresses. */
static inline bool has_link_addresses(const struct ipring_packet *packet)
{
	return packet->link_len && packet->frame_captured >= 12;
}

struct options;
int command_capture(struct options *options); /* attach and read */
int command_top(struct options *options);
int command_bench(struct options *options);
int command_detach(struct options *options);
int list_interfaces(const struct options *options);
