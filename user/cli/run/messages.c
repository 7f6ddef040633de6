// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "messages.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "print/escape.h"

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

int library_failure(int err, const char *message)
{
	say("%s", message);
	return err == -EINVAL ? -EUSAGE : err;
}
