/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "program.h"

/*
 * Sets *rewritten to text for libpcap, to free(). Returns 0 if it has no words, or else about how
 * many tests libpcap would make of it.
 */
int filter_rewrite(const char *expression, char **rewritten, struct ipring_error *error);

/*
 * libpcap reads "tcp[13]" in IPv4 alone. If the one test at text has such a load, this sets
 * *rewritten to the same test for IPv6, to free(). Returns 0 or -ENOMEM.
 */
int filter_rewrite_for_ipv6(const char *text, int len, char **rewritten);
