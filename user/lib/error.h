/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A function that fails returns a negative errno, and names the cause in a struct ipring_error. */
#include <string.h>

#include "ipring.h"
#include "macros.h"

__attribute__((format(printf, 2, 3))) void error_set(struct ipring_error *error, const char *format,
						     ...);

/* Sets the message, if error is not NULL, and yields code, a negative errno. */
#define fail(error, code, ...)                 \
	({                                     \
		int failure = (code);          \
		error_set(error, __VA_ARGS__); \
		failure;                       \
	})

/* Fails with "what: reason" for the negative errno of a call into the kernel. */
int fail_system(struct ipring_error *error, int code, const char *what);

/* Begins each failure to find owners. By it, the command knows that top can go on without. */
#define CANNOT_TELL "cannot tell owners: "

/* Accepts -1. */
void close_fd(int fd);
