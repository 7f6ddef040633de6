// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "messages.h"

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "cgroup_memory.h"
#include "escape.h"

#define MESSAGE_MAX 1024

void say(const char *format, ...)
{
	char message[MESSAGE_MAX], safe[ESCAPED_SIZE(MESSAGE_MAX)];
	int caller_errno = errno;
	va_list args;

	va_start(args, format);
	vsnprintf(message, sizeof(message), format, args);
	va_end(args);
	*escape(safe, message, strlen(message), ESCAPE_MESSAGE) = '\0';
	fprintf(stderr, "ipring: %s\n", safe);
	errno = caller_errno;
}

void say_short_of_memory(const char *message)
{
	size_t room = cgroup_memory_room("/proc");
	struct rlimit limit;

	if (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur != RLIM_INFINITY)
		say("%s; 'ulimit -v' allows only %llu MiB of address space", message,
		    (unsigned long long)limit.rlim_cur >> 20);
	else if (room != SIZE_MAX)
		say("%s; the cgroup's limit leaves %zu MiB", message, room >> 20);
	else
		say("%s", message);
}

int library_failure(int err, const char *message)
{
	if (err == -ENOMEM)
		say_short_of_memory(message);
	else
		say("%s", message);
	return err == -EINVAL ? -EUSAGE : err;
}
