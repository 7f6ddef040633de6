// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "run.h"

#include <assert.h>
#include <sys/param.h>

struct consumer *consumers_add(struct consumers *consumers)
{
	assert(consumers->count < CONSUMERS_MAX);
	consumers->all[consumers->count] = (struct consumer){ 0 };
	return &consumers->all[consumers->count++];
}

static void hand_to_each(void *ctx, const struct ipring_packet *packet)
{
	struct consumers *consumers = ctx;

	for_each_consumer (consumer, consumers)
		consumer->on_packet(consumer->ctx, packet);
}

void consumers_configure(struct consumers *consumers, struct ipring_options *library)
{
	uint32_t snaplen = 0;

	for_each_consumer (consumer, consumers) {
		library->flags |= consumer->flags;
		snaplen = MAX(snaplen, consumer->snaplen);
	}
	if (!library->snaplen)
		library->snaplen = snaplen;
	/* The library calls a lone consumer directly, so the usual run skips the list. */
	if (consumers->count == 1) {
		library->on_packet = consumers->all[0].on_packet;
		library->on_sum = consumers->all[0].on_sum;
		library->ctx = consumers->all[0].ctx;
	} else {
		library->on_packet = hand_to_each;
		library->ctx = consumers;
	}
}

int consumers_close(struct consumers *consumers, int err)
{
	for_each_consumer (consumer, consumers) {
		int closed = consumer->close ? consumer->close(consumer->ctx, err) : 0;

		if (!err)
			err = closed;
	}
	return err;
}
