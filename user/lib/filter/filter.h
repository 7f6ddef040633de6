/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * A tcpdump expression goes through rewrite.c, libpcap and simplify.c; a long one reaches libpcap
 * in pieces, as compile.h describes. interpret.c runs the result here, and translate.c and splice.c
 * prepare it for the kernel.
 */
#include "interpret.h"

/* Leaves *filter NULL for an expression without words. */
int filter_compile(const char *expression, struct filter **filter, struct ipring_error *error);
/* With has_layers, it also takes a filter that no single packet can match. */
int filter_compile_as(const char *expression, bool has_layers, struct filter **filter,
		      struct ipring_error *error);
void filter_free(struct filter *filter);
