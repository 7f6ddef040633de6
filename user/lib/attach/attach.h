/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Chooses interfaces, attaches to them, and follows them while a capture runs. */
#include <net/if.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

#include "ipring.h"
#include "live/clock.h"
#include "live/loader.h"
#include "netlink.h"

/* probe.c: what this process may do with BPF, and what this kernel offers. */

/* From Linux 6.6's linux/bpf.h, which is newer than the headers of some distributions. */
#define TCX_INGRESS 46
#define TCX_EGRESS  47
#define TCX_FIRST   (1U << 3) /* BPF_F_BEFORE, with no anchor */

/* Returns 1 or 0, or fails with the reason why no BPF program can be loaded. */
int probe_tcx(struct ipring_error *error);

/* devices.c: network devices, as rtnetlink describes them. */

struct device {
	char name[IFNAMSIZ];
	char kind[16]; /* such as "veth"; empty for hardware */
	uint64_t frames_in, frames_out;
	uint32_t index, master;
	uint32_t mtu;
	uint8_t address[6]; /* zeros unless it is Ethernet's */
	uint16_t type;
	bool up;
	bool running; /* it also has a carrier */
	bool deleted;
};

/* False for a message that does not describe a whole device. */
bool device_parse(struct nlmsghdr *message, struct device *device);

int device_get(struct nl_sock *socket, uint32_t ifindex, struct device *device);

/* Sets *devices to an array to free(), and returns its length. */
int devices_list(struct nl_sock *socket, struct device **devices);

/* netns.c: steps the calling thread into the network namespace that is watched, and back. */

struct netns {
	char *path; /* NULL for the caller's own namespace */
	int fd;
	struct nl_sock *netlink; /* rtnetlink, opened inside it */
	int return_fd;		 /* while inside: the namespace that the thread came from */
};

/*
 * name is one from ip-netns(8), a process id, a path, or NULL for the current namespace.
 * Leaves the thread inside the namespace. netns_close() is due even if this fails.
 */
int netns_open(struct netns *netns, const char *name, struct ipring_error *error);
void netns_close(struct netns *netns);

/* Sets *devices to an array to free(), and returns its length. */
int netns_list_devices(const struct netns *netns, struct device **devices,
		       struct ipring_error *error);

bool netns_is_current(const struct netns *netns);

/* Needs no privilege if the thread is there already. */
int netns_enter(struct netns *netns, struct ipring_error *error);
void netns_leave(struct netns *netns);
/* Forgets the way back, so that netns_leave() does nothing. */
void netns_stay(struct netns *netns);

/*
 * Our descriptor keeps a namespace and its interfaces alive after its process has exited or its
 * name is deleted, so no netlink event tells of its end. Returns a descriptor that has an event
 * when netns_abandoned() may have changed.
 */
struct pollfd netns_end_event(const struct netns *netns);
bool netns_abandoned(const struct netns *netns, int event_fd);

/* selection.c: the interfaces of a network namespace, and which of them the user has named. */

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

/*
 * offloads.c: generic XDP turns off LRO and hardware GRO, on its device and on those beneath it,
 * and the kernel never turns them on again. These calls restore them.
 */

struct offloads {
	int socket_fd;	 /* any socket of the network namespace, borrowed */
	uint64_t wanted; /* the two features' bits, which differ between kernels; 0 until known */
	struct offloading_device {
		uint32_t ifindex;
		uint64_t on, lost;
	} *devices;
	size_t count, capacity;
};

/* Before attaching: notes what the device has on. */
void offloads_note(struct offloads *offloads, uint32_t ifindex);
/* After attaching: notes what has gone off. */
void offloads_compare(struct offloads *offloads);
/* After detaching from all. */
void offloads_restore(const struct offloads *offloads);

/* Whether the device takes VLAN tags out of the frames that it receives. */
bool offloads_strip_vlan_tags(const struct offloads *offloads, uint32_t ifindex);

/*
 * clsact.c: filters on the clsact qdisc, for kernels without TCX. They outlive a killed process, so
 * each is named after a token, and the token's owner holds an abstract socket of that name for as
 * long as it lives. Every call is made inside the interface's network namespace.
 */

struct clsact {
	struct nl_sock *netlink; /* borrowed */
	uint32_t token;
	int alive_fd;
};

int clsact_claim_token(struct clsact *clsact, struct ipring_error *error);

/*
 * Returns 0 if the filter is in place, 1 if it was added, 2 if it was added but another runs
 * before it, or a negative errno.
 */
enum { CLSACT_PRESENT, CLSACT_ADDED, CLSACT_ADDED_LATE };
int clsact_attach(const struct clsact *clsact, const struct ipring_interface *iface,
		  enum ipring_direction direction, int program_fd, struct ipring_error *error);

/* These remove the qdisc too, if an ipring made it and it is left empty. */
void clsact_detach(const struct clsact *clsact, uint32_t ifindex);
/* Returns how many filters of dead owners it removed. */
int clsact_remove_stale(const struct clsact *clsact, uint32_t ifindex);

/* changes.c: the queue from the link monitor to the reader. Neither ever waits for the other. */

enum change_kind {
	CHANGE_APPEARED, /* posted before attaching, so that it precedes the first packet */
	CHANGE_UPDATED,	 /* a new name or address */
	CHANGE_GONE,
	CHANGE_REFUSED, /* it appeared, but could not be attached to */
	CHANGE_NOTICE,
	CHANGE_FAILED, /* the capture must end */
};

struct change {
	struct change *next;
	enum change_kind kind;
	struct device device;
	uint64_t boot_ns;	/* when it happened */
	uint64_t earlier_drops; /* what its shared drop counter held when it appeared */
	int err;
	char text[];
};

struct changes {
	_Atomic(struct change *) newest;
	atomic_uint notices_waiting, notices_left_out;
	atomic_bool out_of_memory; /* so a change was lost */
	int wake_fd;		   /* an eventfd, borrowed */
};

/* Posts a copy. text may be NULL. */
void changes_post(struct changes *changes, const struct change *change, const char *text);

/* While the reader is stalled only so many notices are kept; the rest count in notices_left_out. */
__attribute__((format(printf, 2, 3))) void changes_notice(struct changes *changes,
							  const char *format, ...);

/* Takes all that wait, oldest first. Each is to free(). */
struct change *changes_take(struct changes *changes);

/* hooks.c: puts the loaded programs on an interface, by TCX, clsact or XDP, and takes them off. */

struct hooks_request {
	const struct program *program; /* not loaded yet */
	enum ipring_hook hook;
	bool incoming, outgoing, promisc;
	unsigned int filter_needs;
};

struct hooks {
	const struct program *program;
	struct changes *changes; /* takes the notices */
	bool wanted[IPRING_OUT + 1];
	unsigned int filter_needs;
	enum ipring_hook incoming; /* TCX, CLSACT, XDP or XDP_GENERIC */
	enum ipring_hook outgoing; /* TCX or CLSACT, also for what XDP cannot take */
	bool xdp_on_veth;
	bool forked; /* the hooks are the parent's, so detaching only closes descriptors */
	struct clsact clsact;
	struct offloads offloads;
	int promisc_fd;
};

/* What holds the programs on one interface. */
struct attachment {
	int fds[2]; /* in, out */
	bool clsact, promisc;
};

#define NOT_ATTACHED ((struct attachment){ .fds = { -1, -1 } })

/* These are called inside the network namespace. hooks_close() is due even if this fails. */
int hooks_open(struct hooks *hooks, const struct hooks_request *request, struct nl_sock *netlink,
	       struct changes *changes, struct ipring_error *error);
void hooks_close(struct hooks *hooks);

/* A bit for each enum program_kind that such an interface may take. */
unsigned int hooks_programs_for(const struct hooks *hooks, bool ethernet);

/* Fails if the interface carries no IP, or the hook cannot see there what the filter tests. */
int hooks_check(const struct hooks *hooks, const struct device *device, struct ipring_error *error);
/* For an interface that the user has named: also fails where the hook would do harm. */
int hooks_check_named(const struct hooks *hooks, const struct device *device,
		      struct ipring_error *error);

/*
 * Attaches what is not attached yet, and returns how many hooks that was. A failure leaves the rest
 * for hooks_detach().
 */
int hooks_attach(struct hooks *hooks, const struct device *device, struct attachment *attachment,
		 struct ipring_error *error);
void hooks_detach(const struct hooks *hooks, uint32_t ifindex, struct attachment *attachment);

/*
 * link_table.c: the interfaces that are attached to, and what each netlink event means for them.
 * Nearly every call here waits for the kernel's network lock, so once a capture runs only the
 * monitor's thread makes them, from inside the network namespace.
 */

struct link_state {
	struct device latest;
	struct attachment attachment;
	uint64_t since_ns;
	uint64_t first_frames; /* its counters when it appeared */
	bool named;   /* by the user, so it stays under a new name and must be attached to */
	bool refused; /* it could not be attached to */
	bool may_have_missed; /* it appeared while capturing, and its counters are unchecked */
	bool check_filters;   /* its clsact filters may have been deleted */
	bool listed;	      /* in the kernel's list, during resynchronize() */
	bool gone;	      /* from the namespace or the selection */
	LIST_ENTRY(link_state) entry;
};

LIST_HEAD(link_list, link_state);

struct link_table {
	struct netns netns;
	struct hooks hooks;
	struct changes *changes;
	const struct boot_clock *clock;
	struct selection selection; /* its devices are those at the start */
	bool capturing;		    /* so an interface that appears may already carry traffic */
	struct link_list present;
	struct link_list gone;	   /* their hooks are not released yet */
	void *by_index;		   /* both lists, for tsearch() */
	struct ipring_error error; /* of whichever call failed */
};

/* Finds the named interfaces, once netns and hooks are open, and checks that they suit the hook. */
int link_table_select(struct link_table *links, const char *names);

/* A bit for each enum program_kind that the selection takes. */
unsigned int link_table_programs(const struct link_table *links);

int link_table_attach(struct link_table *links);

/* Acts on all the events that wait on the socket. */
int link_table_read_events(struct link_table *links, struct nl_sock *events);

/* Releases the hooks of one interface that has left. Returns false if there is none. */
bool link_table_release_one(struct link_table *links);

/* A forked child only closes its descriptors; otherwise the host is left as it was found. */
void link_table_close(struct link_table *links, bool forked);

/*
 * link_monitor.c: a thread that follows interfaces as they come, go and are renamed. Attaching and
 * detaching wait for the kernel's network lock, at times for seconds, while the reader may wait for
 * its output. On separate threads, neither holds up the other.
 */

struct link_monitor {
	struct link_table links;
	struct changes changes;
	struct nl_sock *events;
	struct pollfd netns_end; /* has an event when the namespace's owner may have gone */
	int finish_fd;
	pthread_t thread;
	pid_t opener;  /* 0 until link_monitor_open() */
	pid_t starter; /* the process that has the thread, or 0 */
	atomic_bool busy, finished;
};

/*
 * Steps into the network namespace, and selects the interfaces. These three fail with
 * links.error set. link_monitor_close() is due even then.
 */
int link_monitor_open(struct link_monitor *monitor, const struct ipring_options *options,
		      const struct hooks_request *request, const struct boot_clock *clock,
		      int wake_fd);
/* Attaches the program, which must have been loaded by now. */
int link_monitor_attach(struct link_monitor *monitor);
/* The thread gets the caller's credentials, so call this after giving up privileges. */
int link_monitor_start(struct link_monitor *monitor);

/* Asks the thread to end, and tells whether all its changes are posted. If not, wake_fd will. */
bool link_monitor_finish(struct link_monitor *monitor);

/* Bit n: capability n is still needed. */
uint64_t link_monitor_capabilities(const struct link_monitor *monitor);

/* Whether this process is a child of the one that opened it, whose capture must go on. */
bool link_monitor_is_forked(const struct link_monitor *monitor);

void link_monitor_close(struct link_monitor *monitor);
