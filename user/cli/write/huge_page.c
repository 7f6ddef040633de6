// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "huge_page.h"

#include <stdint.h>
#include <sys/mman.h>

char *huge_page_map(size_t size)
{
	char *area = mmap(NULL, size + HUGE_PAGE_SIZE, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	size_t before = -(uintptr_t)area % HUGE_PAGE_SIZE;

	if (area == MAP_FAILED)
		return NULL;
	/* Keep only the part that is aligned. */
	if (before)
		munmap(area, before);
	munmap(area + before + size, HUGE_PAGE_SIZE - before);
	madvise(area + before, size, MADV_HUGEPAGE);
	return area + before;
}
