// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "attach.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>

#define NOTICES_WAITING_MAX 4096

void changes_post(struct changes *changes, const struct change *change, const char *text)
{
	struct change *copy = malloc(sizeof(*copy) + strlen(text ?: "") + 1);

	if (copy) {
		*copy = *change;
		stpcpy(copy->text, text ?: "");
		copy->next = atomic_load(&changes->newest);
		while (!atomic_compare_exchange_weak(&changes->newest, &copy->next, copy))
			continue;
	} else {
		atomic_store(&changes->out_of_memory, true);
	}
	eventfd_write(changes->wake_fd, 1);
}

void changes_notice(struct changes *changes, const char *format, ...)
{
	struct ipring_error notice;
	va_list args;

	if (atomic_load(&changes->notices_waiting) >= NOTICES_WAITING_MAX) {
		atomic_fetch_add(&changes->notices_left_out, 1);
		return;
	}
	atomic_fetch_add(&changes->notices_waiting, 1);
	va_start(args, format);
	vsnprintf(notice.message, sizeof(notice.message), format, args);
	va_end(args);
	changes_post(changes, &(struct change){ .kind = CHANGE_NOTICE }, notice.message);
}

struct change *changes_take(struct changes *changes)
{
	struct change *oldest = NULL, *change, *older;

	if (!atomic_load(&changes->newest))
		return NULL;
	for (change = atomic_exchange(&changes->newest, NULL); change; change = older) {
		older = change->next;
		change->next = oldest;
		oldest = change;
		if (change->kind == CHANGE_NOTICE)
			atomic_fetch_sub(&changes->notices_waiting, 1);
	}
	return oldest;
}
