/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The queue from the link monitor to the reader. Neither ever waits for the other. */
#include <stdatomic.h>

#include "devices.h"
#include "ipring.h"

enum change_kind {
	CHANGE_APPEARED, /* posted before attaching, so that it precedes the first packet */
	CHANGE_UPDATED,	 /* a new name or address */
	CHANGE_GONE,
	CHANGE_REFUSED, /* it appeared, but could not be attached to */
	CHANGE_NOTICE,
	CHANGE_FAILED, /* the capture must end */
};

struct change {
	struct change *next;
	enum change_kind kind;
	struct device device;
	uint64_t boot_ns;	/* when it happened */
	uint64_t earlier_drops; /* what its shared drop counter held when it appeared */
	int err;
	char text[];
};

struct changes {
	_Atomic(struct change *) newest;
	atomic_uint notices_waiting, notices_left_out;
	atomic_bool out_of_memory; /* so a change was lost */
	int wake_fd;		   /* an eventfd, borrowed */
};

/* Posts a copy. text may be NULL. */
void changes_post(struct changes *changes, const struct change *change, const char *text);

/* While the reader is stalled only so many notices are kept; the others count in notices_left_out.
 */
__attribute__((format(printf, 2, 3))) void changes_notice(struct changes *changes,
							  const char *format, ...);

/* Takes all that wait, oldest first. Each is to free(). */
struct change *changes_take(struct changes *changes);
