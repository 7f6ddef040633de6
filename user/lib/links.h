/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The watched interfaces: attaches to them, and follows them as they come, go and are renamed. */
#include "hooks.h"
#include "host.h"

#define LINK_BUCKETS 1024

enum link_state {
	LINK_WATCHED,
	LINK_REFUSED, /* under "any": could not be attached to */
	LINK_GONE,    /* kept until its last packets are delivered */
};

struct link {
	struct ipring_interface iface;
	struct link_message latest;
	struct attachment attachment;
	enum link_state state;
	bool unconfirmed;	/* its clsact filters may be gone, or the link itself */
	uint64_t earlier_drops; /* in its bucket, of links before it */
	struct link *next_in_bucket;
};

struct links {
	struct ipring *ring;
	struct host host;
	struct hooks hooks;
	struct nl_sock *news;
	int netns_watch_fd;
	bool any;
	bool late;     /* the news may have waited for seconds */
	bool all_gone; /* and ring->error says so */
	struct link **slots;
	uint32_t slot_count, first_free_slot, gone_count;
	uint64_t last_serial;
	struct link *buckets[LINK_BUCKETS];
	struct link stranger; /* for packets of an interface that has just left the namespace */
};

/* The tags of its descriptors behind ipring_fd(). */
enum { WATCH_LINKS = 1, WATCH_NETNS };

/* Loads the program and attaches it. links_close() is due even if this fails. */
int links_open(struct links *links, struct ipring *ring, const struct ipring_options *options,
	       struct program *program);
/* Without remove_filters it leaves those on clsact; links last as long as any process has them. */
void links_close(struct links *links, bool remove_filters);

/* Handles an event on the descriptor with this tag. */
int links_update(struct links *links, uint32_t tag);

/* Call once every packet from before the last links_update() is delivered. */
void links_forget_gone(struct links *links);

const struct ipring_interface *links_find(struct links *links, uint32_t ifindex);
const struct ipring_interface *links_next(const struct links *links,
					  const struct ipring_interface *previous);
int links_dropped(const struct links *links, const struct ipring_interface *iface,
		  uint64_t *dropped);
uint64_t links_capabilities(const struct links *links);
