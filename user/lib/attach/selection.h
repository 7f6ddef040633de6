/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The interfaces of a network namespace, and which of them the user has named. */
#include "devices.h"
#include "netns.h"

/* What a list such as "eth0,veth*" stands for. */
struct selection {
	struct device *devices; /* without repeats: the named ones, then those that match now */
	int count, named_count;
	bool any;
	char *text; /* which the patterns point into */
	const char **patterns;
	int pattern_count;
};

/* selection starts as zeros. selection_free() is due even if this fails. */
int selection_open(const struct netns *netns, const char *names, struct selection *selection,
		   struct ipring_error *error);
void selection_free(struct selection *selection);

/* Whether interfaces may join it later, as with "any" or a pattern. */
static inline bool selection_follows(const struct selection *selection)
{
	return selection->any || selection->pattern_count;
}

/* Whether "any" or a pattern takes the device. */
bool selection_matches(const struct selection *selection, const struct device *device);

/* Whether the pattern matches none of the selected devices. */
bool selection_lacks(const struct selection *selection, const char *pattern);

/* A VRF's traffic passes the hooks of its members, not its own. The error names them. */
int refuse_vrf(const struct netns *netns, const struct device *device, struct ipring_error *error);

/* The result borrows the device's name. */
struct ipring_interface interface_of(const struct device *device);
