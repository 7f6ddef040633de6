/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What a source of packets, live or a file, sees of its capture, and what it must offer. */
#include <stdatomic.h>
#include <sys/stat.h>

#include "error.h"
#include "ipring.h"
#include "memory_bound.h"
#include "owner/owner.h"
#include "record.h"

/* Where packets come from. Each source begins with this. */
struct source {
	/*
	 * Dispatches packets until budget have reached a handler or capture->halt is set, without
	 * waiting. Calls capture_again() if it leaves work that no descriptor will announce.
	 * Returns 0, SOURCE_ENDED, or a negative errno with capture->error set.
	 */
	int (*drain)(struct source *source, unsigned int budget);
	/* Optional, and called from signal handlers: take no more packets. */
	void (*stop)(struct source *source);
	/* The drops of one interface, or with NULL of all. */
	int (*dropped)(const struct source *source, const struct ipring_interface *iface,
		       uint64_t *dropped);
	/* Sets how many frames of each family were not wanted. */
	void (*passed_over)(const struct source *source, uint64_t counts[FAMILY_COUNT]);
	const struct ipring_interface *(*next_interface)(const struct source *source,
							 const struct ipring_interface *previous);
	void (*info)(const struct source *source, struct ipring_info *info);
	/* Accepts a half-opened source. */
	void (*close)(struct source *source);
};

#define SOURCE_ENDED 1

/* Beside enum ipring_flags: a flow table wants DNS, even if the filter leaves it out. */
#define FLAG_LOOKUPS (1U << 27)

struct ipring {
	ipring_handler handlers[3]; /* by enum ipring_direction; all NULL if on_sum takes all */
	void *ctx;
	bool chooses_or_sums;  /* so a packet may not reach its handler */
	uint8_t directions;    /* enum ipring_directions */
	uint64_t delivered[3]; /* a sum counts as one */
	uint64_t summed[3];    /* the other packets of those sums */
	uint64_t count;	       /* the capture ends when this many are delivered */
	uint32_t snaplen;      /* as in the options */
	uint32_t families;     /* enum ipring_families */
	uint32_t flags;	       /* enum ipring_flags */
	atomic_bool halt;      /* the source must return after the packet in hand */
	atomic_bool broken;
	atomic_bool stopped;
	bool draining; /* so a call to run or drain comes from a handler */
	/*
	 * Inside ipring_run(), one epoll_wait() sleeps, clears the events and times the next drain.
	 * A source may then shorten that sleep with wait_ms, which is -1 when a drain begins.
	 */
	bool running;
	int wait_ms;
	bool reads_file;
	bool ended;
	int failure;

	struct source *source;
	struct filter *filter;		/* or NULL */
	struct layered_filter *layered; /* or NULL; the same filter, for IPRING_TUNNELS */
	struct filter *kernel_filter;	/* or NULL; filter or DNS, for FLAG_LOOKUPS */
	struct reassembly *reassembly;	/* or NULL */
	struct hellos *hellos;		/* or NULL */
	struct owners *owners;		/* or NULL; the live source's */
	void (*on_notice)(void *ctx, const char *message);
	void (*on_sum)(void *ctx, const struct ipring_sum *sum);
	/* Or NULL. Gets what the filter or the choice leaves out, to look for DNS in it. */
	void (*on_left_out)(struct ipring_flows *flows, const struct ipring_packet *packet);
	struct ipring_flows *flows;
	int epoll_fd; /* a source adds its own descriptors */
	int again_fd;
	struct ipring_error error;

	struct owner_choice choice;
	uint64_t passed_over_owned, passed_over_unowned;
	uint64_t passed_over_earlier, passed_over_later;
	struct memory_plan memory;
	int netstat_fd; /* or -1; these two are for ipring_listen_overflows() */
	uint64_t overflows_before;
};

static inline uint64_t capture_delivered(const struct ipring *capture)
{
	return capture->delivered[IPRING_UNDIRECTED] + capture->delivered[IPRING_IN] +
	       capture->delivered[IPRING_OUT];
}

static inline bool capture_wants(const struct ipring *capture, enum ipring_direction direction)
{
	return capture->directions & 1U << direction;
}

static inline struct filter *capture_kernel_filter(const struct ipring *capture)
{
	return capture->kernel_filter ?: capture->filter;
}

/* These set capture->source before anything can fail, and report in capture->error. */
int live_open(struct ipring *capture, const struct ipring_options *options);
int file_open(struct ipring *capture, const struct ipring_options *options);

/* Call it in the watched network namespace. A failure is only a notice. */
void listen_overflows_open(struct ipring *capture);

/* Whether a capture of files reads this one. */
bool file_is_input(const struct ipring *capture, const struct stat *status);

/* The ring, the timer, two for owners, and again_fd; or a file and again_fd. */
#define WATCHED_FDS_MAX 5

/* Adds fd to the descriptors behind ipring_fd(). */
int capture_watch(struct ipring *capture, int fd, uint32_t events, uint32_t tag);

/* Call before looking for work. Each event means no more than "look". */
void capture_clear_events(struct ipring *capture);

/* Keeps ipring_fd() readable until the next drain. Safe in a signal handler. */
void capture_again(struct ipring *capture);

__attribute__((format(printf, 2, 3))) void capture_notice(struct ipring *capture,
							  const char *format, ...);

/*
 * A packet that the kernel has filtered. The source has set time_ns, iface, direction, segments,
 * frame, frame_captured, frame_len, link_len and ethertype, and zeroed the rest once. metadata is
 * its record's, or NULL.
 */
void dispatch_live(struct ipring *capture, struct ipring_packet *packet,
		   const struct metadata *metadata);

/* The same for one that the kernel has discarded, and not filtered. It has its drop_reason. */
void dispatch_discarded(struct ipring *capture, struct ipring_packet *packet,
			const struct discard *discard);

/* A packet that is decoded, but that no filter has seen. */
void dispatch_unfiltered(struct ipring *capture, struct ipring_packet *packet);

/* A sum that the kernel has made of this many packets, of which an offloaded one is one. */
void dispatch_sum(struct ipring *capture, const struct ipring_sum *sum, uint64_t captured);
