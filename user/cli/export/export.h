/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Sends each interval of flows to an IPFIX collector, or to a file for Prometheus. */
#include <ipring.h>
#include <limits.h>
#include <netdb.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "escape.h"
#include "flows/flow_run.h"
#include "flows/flow_text.h"
#include "worker.h"
#include "write/output_files.h"

/*
 * collector.c: the UDP socket that leads to an IPFIX collector, and what is known not to have got
 * there.
 */

/* With the IPv6 and UDP headers, it fits the least MTU that IPv6 allows. */
#define MESSAGE_MAX 1232
/* A default socket buffer holds some 90 messages. */
#define BURST_MESSAGES 16

/* RFC 7011, section 3.1; in network byte order. */
struct message_header {
	uint16_t version, len;
	uint32_t export_time, sequence, domain;
};

struct message {
	union {
		struct message_header header;
		uint8_t bytes[MESSAGE_MAX];
	};
	uint32_t len;
	uint32_t flow_records;
};

/* Messages that are sent at once. */
struct burst {
	struct burst *next;
	unsigned int count;
	struct message messages[BURST_MESSAGES];
};

struct collector {
	const char *name; /* as the user gave it */
	int socket;
	struct sockaddr_storage address;
	socklen_t address_len;
	uint64_t connect_due_ns;
	/* Any thread may use these. */
	atomic_uint latest_records; /* in the latest message with flows, until it counts as lost */
	_Atomic uint64_t lost_records; /* a lower bound, since hosts limit their ICMP errors */
	atomic_int lost_cause;	       /* the latest, as an errno */
};

/* name is HOST:PORT. The socket stays in the present network namespace. */
int collector_open(struct collector *collector, const char *name);
void collector_close(struct collector *collector);

/* Waits for a slow link, but only briefly. Counts what fails. */
void collector_send(struct collector *collector, struct burst *burst);

/* Counts a loss if an ICMP error has come since the last send. Any thread may call it. */
void collector_take_error(struct collector *collector);

/* Counts the messages from the first on as lost. */
void collector_lose(struct collector *collector, const struct burst *burst, unsigned int first,
		    int cause);

/*
 * pacer.c: a queue of bursts, and a thread that sends them with pauses between. UDP has no flow
 * control, so a whole interval sent at once would overflow the collector's socket buffer.
 */

struct pacer {
	struct collector *collector;
	uint64_t interval_ns; /* 0 for a file, whose reading waits for room in the queue */
	unsigned int queue_max;
	struct worker worker;
	uint64_t due_ns;      /* when the worker may send the next burst */
	pthread_mutex_t lock; /* for all that follows */
	pthread_cond_t taken;
	struct burst *first, *last;
	unsigned int queued;
	uint64_t pause_ns;   /* after a full burst */
	uint64_t give_up_ns; /* NEVER, until the end */
};

/* The queue takes at most memory bytes. */
int pacer_start(struct pacer *pacer, struct collector *collector, uint64_t interval_ns,
		size_t memory);

/* Takes the burst, which is from malloc(). Live, one that finds the queue full is lost. */
void pacer_add(struct pacer *pacer, struct burst *burst);

/* Sends what is queued, in a time that grows with it, and counts the rest as lost. */
void pacer_finish(struct pacer *pacer);

/* ipfix_records.c: IPFIX's templates, and the data records that follow them. */

enum template_id {
	TEMPLATE_IPV4 = 256,
	TEMPLATE_IPV6,
	/* From here on, all but the last have the VLAN and the VNI. */
	TEMPLATE_TAGGED_IPV4,
	TEMPLATE_TAGGED_IPV6,
	TEMPLATE_ICMP,
	TEMPLATE_ICMPV6,
	TEMPLATE_MAC,	    /* a frame that is not IP */
	TEMPLATE_ETHERTYPE, /* the same without MAC addresses, such as ARP */
	TEMPLATE_OTHER,	    /* only the interface is known */
	/* These three are options templates. */
	TEMPLATE_LOSSES,
	TEMPLATE_INTERFACE,
	TEMPLATE_SAMPLING,
};

#define SET_HEADER_LEN 4

/* What one observation domain has lost since the start. */
struct loss_totals {
	uint64_t dropped_packets, unsent_records;
};

/* Each put function returns the new end. These three write whole sets. */
uint8_t *put_flow_templates(uint8_t *to);
uint8_t *put_options_templates(uint8_t *to);
uint8_t *put_sampling_template(uint8_t *to);

void put_set_header(uint8_t *set, uint16_t id, const uint8_t *end);

enum template_id template_of(const struct ipring_flow_record *record);
size_t record_len(enum template_id template);

/* One direction of the record. */
void put_flow_record(uint8_t *to, enum template_id template,
		     const struct ipring_flow_record *record, int dir);
void put_sampling_record(uint8_t *to, uint32_t domain);
void put_losses_record(uint8_t *to, uint32_t domain, struct loss_totals losses);
void put_interface_record(uint8_t *to, uint32_t domain,
			  const struct ipring_flow_interface *interface);

/* ipfix.c: --ipfix: packs each interval into IPFIX messages (RFC 7011) for a collector. */

/* An observation domain has templates and sequence numbers of its own. */
struct domain {
	uint32_t id;
	uint32_t sequence; /* data records so far, with those that were lost */
	uint8_t *(*put_templates)(uint8_t *to);
	unsigned int messages; /* in this interval */
};

struct ipfix {
	struct collector collector;
	struct pacer pacer;
	bool watches_any;
	uint64_t interval_ns; /* 0 for a file */
	/* Options go in domain 0, since nfcapd would take them for gaps in the flows' sequence. */
	struct domain flows, options;
	struct burst *burst;	 /* being filled, or NULL */
	struct message *message; /* its last, or NULL if that takes no more */
	uint8_t *set;		 /* the message's last, or NULL */
	enum template_id set_template;
	uint32_t record_len; /* in that set */
	struct loss_totals exported;
	uint64_t options_due_ns;
	uint64_t said_lost, say_due_ns;
};

/* Call it before the capture enters another network namespace. collector_name is HOST:PORT. */
int ipfix_add(struct ipfix *ipfix, const char *collector_name);

/* totals.c: counters since the start, by the name of the interface, in bounded memory. */

#define TOTALS_NAMES_MAX 256
/* Longer than Prometheus looks back, so a name that returns later begins a series anew. */
#define SERIES_KEPT_NS (600 * NS_PER_SEC)

enum protocol_class { CLASS_TCP, CLASS_UDP, CLASS_ICMP, CLASS_OTHER, CLASSES };

struct total {
	char name[ESCAPED_SIZE(
		INTERFACE_NAME_SIZE)]; /* as plain UTF-8; empty if the position is free */
	uint64_t seen_ns;	       /* when an interface last had the name */
	struct ipring_amount amounts[CLASSES][2];
	struct ipring_tcp_counts tcp;
	uint64_t dropped, qdisc_dropped;
	struct ipring_drop_count kernel_drops[IPRING_DROP_REASONS_MAX + 1]; /* in no order */
};

struct totals {
	struct total all[TOTALS_NAMES_MAX + 1]; /* the last is for all that have no position */
	uint16_t position_of[INTERFACES_MAX];	/* by the flow table's interface */
};

/* Adds the flow table's interval. */
int totals_add(struct totals *totals, struct ipring_flows *flows);

static inline struct total *total_of(struct totals *totals, const struct ipring_flow_key *key)
{
	return &totals->all[totals->position_of[key->interface]];
}

/* owner_totals.c: counters since the start for a bounded number of groups of owners. */

#define OWNER_TOTALS_MAX 500

struct owner_total {
	char *labels;
	uint64_t bytes[2];
	uint64_t seen_ns;
	bool is_new; /* until it has been shown */
};

/* Starts zeroed. */
struct owner_totals {
	struct owner_total all[OWNER_TOTALS_MAX];
	struct owner_total other; /* for the groups that have no place */
	unsigned int count;
	void *tree;		/* of all, by their labels */
	uint64_t full_until_ns; /* no group gives way before then */
};

/* Without labels, or without room, it adds to other. Fails with -ENOMEM. */
int owner_totals_add(struct owner_totals *totals, const char *labels,
		     const struct ipring_amount *amounts, uint64_t now);
void owner_totals_free(struct owner_totals *totals);

/*
 * textfile.c: a file that anyone may read, and that is replaced whole, again and again. A thread
 * writes it, so that a stalled disk does not hold up the capture.
 */

struct textfile {
	const char *path;
	struct resolved place;
	int contents; /* a memfd, which the helper can read */
	struct root_helper helper;
	FILE *text; /* the next contents, as they are printed to buffer */
	char *buffer;
	size_t buffer_len;

	struct worker worker;
	_Atomic(char *) waiting; /* the latest text that the thread has not taken, or NULL */
	atomic_int err;		 /* of the latest write */
};

/*
 * Writes the file empty. If the user that we are about to become may not, a helper stays to write
 * it. It must be none of the source's files. textfile_close() is due either way.
 */
int textfile_open(struct textfile *file, const char *path, const struct user *user,
		  const struct ipring_options *source);

/* These three put what was printed to file->text since the last call in the file's place. */

/* Writes at once, for use before the capture runs. Silent. */
int textfile_replace(struct textfile *file);
/*
 * Never waits: a text that the disk has not begun with gives way to this one. Returns the result
 * of the latest write that has ended, silently. Privileges must be gone by the first call.
 */
int textfile_replace_later(struct textfile *file);
/* Waits for the disk, or for a signal. Silent but for a notice of that. */
int textfile_finish(struct textfile *file);

void textfile_close(struct textfile *file);

/*
 * prometheus.c: --prometheus: keeps a file of metrics up to date, for node_exporter's textfile
 * collector.
 */

/* Room for a label whose value has len bytes, even if all need escapes and backslashes. */
#define LABEL_ROOM(len) (2 * ESCAPED_SIZE(len) + 16)

struct prometheus {
	const char *path;
	char file_label[LABEL_ROOM(PATH_MAX)], source_label[LABEL_ROOM(PATH_MAX)];

	const struct collector *collector; /* of --ipfix, or NULL */
	struct totals *totals;
	struct owner_totals owner_totals;

	struct textfile file;
	int said_err;
};

int prometheus_add(struct prometheus *prometheus, const char *path,
		   const struct collector *collector);
