// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "export.h"

#include <search.h>
#include <stdlib.h>

static int compare_labels(const void *left, const void *right)
{
	const struct owner_total *a = left, *b = right;

	return strcmp(a->labels, b->labels);
}

/* An unused place, or that of the group which has been silent for longest; or NULL. */
static struct owner_total *make_room(struct owner_totals *totals, uint64_t now)
{
	struct owner_total *oldest = totals->all;

	if (totals->count < OWNER_TOTALS_MAX)
		return &totals->all[totals->count++];
	if (now <= totals->full_until_ns)
		return NULL;
	for (struct owner_total *total = oldest; total < totals->all + totals->count; total++)
		if (total->seen_ns < oldest->seen_ns)
			oldest = total;
	totals->full_until_ns = oldest->seen_ns + SERIES_KEPT_NS;
	if (now <= totals->full_until_ns)
		return NULL;
	tdelete(oldest, &totals->tree, compare_labels);
	free(oldest->labels);
	return oldest;
}

int owner_totals_add(struct owner_totals *totals, const char *labels,
		     const struct ipring_amount *amounts, uint64_t now)
{
	struct owner_total wanted = { .labels = (char *)labels, .is_new = true }, *total = NULL;
	struct owner_total **found = labels ? tfind(&wanted, &totals->tree, compare_labels) : NULL;

	if (found)
		total = *found;
	else if (labels)
		total = make_room(totals, now);
	if (total && !found) {
		*total = wanted;
		total->labels = strdup(labels);
		if (!total->labels || !tsearch(total, &totals->tree, compare_labels))
			return -ENOMEM;
	}
	total = total ?: &totals->other;
	total->seen_ns = now;
	for (int dir = IN; dir <= OUT; dir++)
		total->bytes[dir] += amounts[dir].bytes;
	return 0;
}

static void leave_in_array(void *total)
{
	(void)total;
}

void owner_totals_free(struct owner_totals *totals)
{
	tdestroy(totals->tree, leave_in_array);
	for (unsigned int i = 0; i < totals->count; i++)
		free(totals->all[i].labels);
}
