/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Puts the loaded programs on an interface, by TCX, clsact or XDP, and takes them off. */
#include "clsact.h"
#include "program.h"

struct hooks {
	struct ipring *ring;
	const struct program *program;
	enum ipring_hook incoming; /* never AUTO */
	enum ipring_hook outgoing; /* TCX or CLSACT, also for what XDP cannot take */
	struct clsact clsact;
	int promisc_fd;
};

/* What holds the programs on one interface. */
struct attachment {
	int link_fds[2]; /* in, out */
	bool clsact;
};

#define NOT_ATTACHED ((struct attachment){ .link_fds = { -1, -1 } })

/* These are called inside the network namespace. hooks_close() is due even if this fails. */
int hooks_open(struct hooks *hooks, struct ipring *ring, const struct ipring_options *options,
	       const struct program *program, struct nl_sock *netlink);
void hooks_close(struct hooks *hooks);

/* A bit for each enum program_kind that such an interface takes. */
unsigned int hooks_programs_for(const struct hooks *hooks, bool ethernet);

/* Fails if the hook cannot see on this interface what the filter asks about. */
int hooks_check_filter(const struct hooks *hooks, const struct link_message *link,
		       struct ipring_error *error);

/*
 * Attaches what is not attached yet, and returns how many hooks that was. A failure leaves the rest
 * for hooks_detach().
 */
int hooks_attach(const struct hooks *hooks, const struct link_message *link,
		 struct attachment *attachment, struct ipring_error *error);
void hooks_detach(const struct hooks *hooks, uint32_t ifindex, struct attachment *attachment);
