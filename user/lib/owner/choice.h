/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The choice by owner: what a capture's options ask for, and whether an owner meets it. */
#include "ipring.h"

#define PID_LIMIT (1 << 22) /* the kernel's PID_MAX_LIMIT, which every pid is below */

struct chosen_value {
	enum ipring_choice_key key;
	uint32_t number; /* a pid or a uid */
	char *text;	 /* for the other keys */
};

/* Zeroed, it takes every owner. */
struct owner_choice {
	struct chosen_value *values;
	size_t count;
	struct children_bpf *children; /* or NULL */
	bool any;		       /* count is not 0 */

	/* owner.c keeps these for the capture's owners. */
	void *shared;	      /* a tsearch() tree of those that owner_shared() has made */
	uint32_t *free_slots; /* a stack, with room for every slot */
	uint32_t free_count, slot_count;
};

/* Fails with -EINVAL for a choice that no owner can meet. owner_choice_free() is due even then. */
int owner_choice_init(struct owner_choice *choice, const struct ipring_options *options,
		      struct ipring_error *error);
void owner_choice_free(struct owner_choice *choice);

/* For each key that has values, the owner needs one of them. */
bool owner_choice_takes(const struct owner_choice *choice, const struct ipring_owner *owner);
