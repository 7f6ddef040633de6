// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

void error_set(struct ipring_error *error, const char *format, ...)
{
	va_list args;

	if (!error)
		return;
	va_start(args, format);
	vsnprintf(error->message, sizeof(error->message), format, args);
	va_end(args);
}

int fail_system(struct ipring_error *error, int code, const char *what)
{
	/* -EINVAL is kept for the caller's own mistakes. */
	return fail(error, code == -EINVAL ? -EOPNOTSUPP : code, "%s: %s", what, strerror(-code));
}

void close_fd(int fd)
{
	if (fd >= 0)
		close(fd);
}
