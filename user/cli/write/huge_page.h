/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include <stddef.h>

/* Memory that the kernel can hand to a disk in large pieces, where it has huge pages. */
#define HUGE_PAGE_SIZE (2 << 20)

/* size is a multiple of HUGE_PAGE_SIZE. Returns memory to munmap(), or NULL. */
char *huge_page_map(size_t size);
