/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* --ipfix: packs each interval into IPFIX messages (RFC 7011) for a collector. */

#include "flows/flow_run.h"
#include "ipfix_records.h"
#include "pacer.h"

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
