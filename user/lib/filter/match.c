// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* Filters that a program runs itself, on the packets that it was handed. */
#include <errno.h>
#include <stdlib.h>

#include "compile.h"
#include "filter.h"
#include "layers.h"

struct ipring_filter {
	struct filter *compiled;	/* NULL for an expression without words */
	struct layered_filter *layered; /* or NULL */
	uint32_t flags;
};

int ipring_filter_compile(const char *expression, struct ipring_filter **compiled,
			  struct ipring_error *error)
{
	return ipring_filter_compile_with(expression, 0, compiled, error);
}

int ipring_filter_compile_with(const char *expression, uint32_t flags,
			       struct ipring_filter **compiled, struct ipring_error *error)
{
	struct ipring_filter *filter = calloc(1, sizeof(*filter));
	int err;

	*compiled = NULL;
	if (!filter)
		return fail(error, -ENOMEM, "out of memory");
	filter->flags = flags;
	err = layered_compile(expression, flags, &filter->compiled, &filter->layered, error);
	if (err)
		ipring_filter_free(filter);
	else
		*compiled = filter;
	return err;
}

int ipring_filter_families(const struct ipring_filter *filter, uint32_t families,
			   struct ipring_error *error)
{
	if (families & ~IPRING_FAMILY_ALL)
		return fail(error, -EINVAL, "unknown families %#x", families);
	return filter_choose_families(filter->compiled, families, error);
}

bool ipring_filter_matches(struct ipring_filter *filter, const struct ipring_packet *packet)
{
	if (!filter->compiled)
		return true;
	/* A snap length can end within the link header, and every filter reads that. */
	if (packet->frame_captured < packet->link_len)
		return false;
	return filter_takes(filter->compiled, filter->layered, packet, filter->flags);
}

void ipring_filter_free(struct ipring_filter *filter)
{
	if (!filter)
		return;
	filter_free(filter->compiled);
	layered_free(filter->layered);
	free(filter);
}
