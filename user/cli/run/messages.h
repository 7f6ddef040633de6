/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Messages on standard error, and the command's errors. A function that can fail returns 0 or a
 * negative errno, and has said why unless its comment calls it silent. Only main() makes an exit
 * status of an error.
 */
#include <errno.h>

/* A wrong command line. Not EINVAL, which system calls return too: no errno is this large. */
#define EUSAGE 4096

/* Prints "ipring: " and one line, with whatever is not plain text escaped. Keeps errno. */
__attribute__((format(printf, 1, 2))) void say(const char *format, ...);

/* Adds the limit that is to blame, if the process has one. */
void say_short_of_memory(const char *message);

/* Never 0, even after a library call that failed without setting errno. */
static inline int negative_errno(void)
{
	int err = -errno;

	return err < 0 ? err : -EIO;
}

/* Each says why, and yields the error to return. */
#define failure(err, ...)  (say(__VA_ARGS__), (err))
#define errno_failure(...) failure(negative_errno(), __VA_ARGS__)
#define usage_error(...)   failure(-EUSAGE, __VA_ARGS__)
#define out_of_memory()	   (say_short_of_memory("out of memory"), -ENOMEM)

/* For ipring_open() and the like, whose -EINVAL always means a wrong option or filter. */
int library_failure(int err, const char *message);
