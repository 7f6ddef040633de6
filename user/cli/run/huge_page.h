/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Memory that the kernel can hand to a disk or a pipe in one piece, where it has huge pages. */
#define HUGE_PAGE_SIZE (2 << 20)

/* Returns NULL if memory is short. */
char *huge_page_map(void);
void huge_page_unmap(char *page);
