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
#define REMEMBERED     256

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
	/* The latest messages, since an ICMP error quotes only the start of one. */
	struct sent_message {
		struct message_header header;
		uint32_t flow_records;
	} sent[REMEMBERED];
	unsigned int sent_count;
	/* Any thread may use these. */
	_Atomic uint64_t lost_records;
	atomic_int lost_cause; /* the latest, as an errno */
};

/* name is HOST:PORT. The socket stays in the present network namespace. */
int collector_open(struct collector *collector, const char *name);
void collector_close(struct collector *collector);

/* Waits for a slow link, but only briefly. Counts what fails. */
void collector_send(struct collector *collector, struct burst *burst);

/* Counts the messages from the first on as lost. */
void collector_lose(struct collector *collector, const struct burst *burst, unsigned int first,
		    int cause);
