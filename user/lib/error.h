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

/* Begins the message of each failure to find owners. */
#define CANNOT_TELL "cannot tell owners: "

/*
 * Copies options that begin with their size into zeroed ones. They may be of an older header, down
 * to least bytes, or of a newer one, unless they set a field that is unknown to this one.
 */
#define copy_options(to, from, least, error) \
	copy_sized(to, sizeof(*(to)), from, (from)->size, least, error)
int copy_sized(void *to, size_t size, const void *from, size_t from_size, size_t least,
	       struct ipring_error *error);

/* For an interface or an owner. No two captures of a process share one. */
uint64_t new_serial(void);

/* Accepts -1. */
void close_fd(int fd);
