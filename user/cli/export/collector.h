/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The UDP socket that leads to an IPFIX collector, and what is known not to have got there. */
#include <netdb.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/socket.h>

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
