/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "tree.h"

/* Sets filter->names_other_family, from a tree that has not been joined. Returns 0 or -ENOMEM. */
int filter_find_other_family(struct filter *filter, const struct tree *tree);

/*
 * Returns the families that a capture takes if it is asked for these, where 0 is the default, or
 * -EINVAL if the filter can match none of them. filter may be NULL.
 */
int filter_choose_families(const struct filter *filter, uint32_t asked, struct ipring_error *error);
