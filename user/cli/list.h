/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* -D: prints the interfaces, one a line. netns may be NULL. */
int list_interfaces(const char *netns);
