/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Makes owners of the comments on a file's packets. pcapng.h tells their form. */
#include "owner/owner.h"

/* It does not end in NUL. */
struct comment {
	const char *text;
	size_t len;
};

/* Begins zeroed, but for choice. */
struct file_owners {
	struct owner_choice *choice;
	void *known;		  /* a tree of struct known_owner */
	struct known_owner *last; /* the one that was found last, or NULL */
	size_t known_bytes;
	struct told_cgroup *cgroups; /* PCAPNG_CGROUP_SLOTS of them, or NULL */
	uint64_t cgroups_told;
	bool seen;	   /* a packet had an owner */
	bool lacks_cgroup; /* a packet named a cgroup that none had told */
};

/* What a packet says of its owner, which lasts until the next packet is read. */
struct stored_owner {
	const struct ipring_owner *owner;
	uint64_t connection;
	bool from_owner;
};

/*
 * cgroup.text is NULL if the packet has no such comment. Leaves found->owner alone if it is
 * someone else's, or damaged. Fails only for lack of memory.
 */
int file_owners_read(struct file_owners *owners, struct comment owner, struct comment cgroup,
		     struct stored_owner *found);
void file_owners_free(struct file_owners *owners);
