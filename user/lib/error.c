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

int copy_sized(void *to, size_t size, const void *from, size_t from_size, size_t least,
	       struct ipring_error *error)
{
	if (from_size < least)
		return fail(error, -EINVAL, "options.size must be the size of its struct");
	for (size_t at = size; at < from_size; at++)
		if (((const uint8_t *)from)[at])
			return fail(error, -EINVAL, "the options need a newer libipring");
	memcpy(to, from, from_size < size ? from_size : size);
	return 0;
}

uint64_t new_serial(void)
{
	static _Atomic uint64_t last;

	return ++last;
}

void close_fd(int fd)
{
	if (fd >= 0)
		close(fd);
}
