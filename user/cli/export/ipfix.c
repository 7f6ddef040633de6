// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "export.h"

#include <inttypes.h>
#include <stdlib.h>

#include "run/messages.h"
#include "run/run.h"

#define IPFIX_VERSION 10
/* A collector that starts late, or misses the templates, can read on after this many messages. */
#define MESSAGES_PER_TEMPLATES 64
#define OPTIONS_PERIOD_NS      (30 * NS_PER_SEC)
#define SAYING_PERIOD_NS       (60 * NS_PER_SEC)

static void end_set(struct ipfix *ipfix)
{
	if (ipfix->set)
		put_set_header(ipfix->set, ipfix->set_template,
			       ipfix->message->bytes + ipfix->message->len);
	ipfix->set = NULL;
}

static void end_message(struct ipfix *ipfix)
{
	if (!ipfix->message)
		return;
	end_set(ipfix);
	ipfix->message->header.len = htons(ipfix->message->len);
	ipfix->message = NULL;
}

static void end_burst(struct ipfix *ipfix)
{
	end_message(ipfix);
	if (ipfix->burst)
		pacer_add(&ipfix->pacer, ipfix->burst);
	ipfix->burst = NULL;
}

static struct message *begin_message(struct ipfix *ipfix, struct domain *domain)
{
	struct message *message;

	end_message(ipfix);
	if (ipfix->burst && ipfix->burst->count == BURST_MESSAGES)
		end_burst(ipfix);
	if (!ipfix->burst) {
		ipfix->burst = malloc(sizeof(*ipfix->burst));
		if (!ipfix->burst)
			return NULL;
		ipfix->burst->count = 0;
	}
	message = ipfix->message = &ipfix->burst->messages[ipfix->burst->count++];
	message->header = (struct message_header){ .version = htons(IPFIX_VERSION),
						   .sequence = htonl(domain->sequence),
						   .domain = htonl(domain->id) };
	message->len = sizeof(message->header);
	message->flow_records = 0;
	if (domain->messages++ % MESSAGES_PER_TEMPLATES == 0)
		message->len =
			domain->put_templates(message->bytes + message->len) - message->bytes;
	return message;
}

/* Makes room for a record. Returns false without memory. A message has one domain's records. */
static bool begin_set(struct ipfix *ipfix, struct domain *domain, enum template_id template)
{
	struct message *message = ipfix->message;

	end_set(ipfix);
	ipfix->record_len = record_len(template);
	if (!message || message->len + SET_HEADER_LEN + ipfix->record_len > MESSAGE_MAX)
		message = begin_message(ipfix, domain);
	if (!message)
		return false;
	ipfix->set = message->bytes + message->len;
	ipfix->set_template = template;
	message->len += SET_HEADER_LEN;
	return true;
}

/* Returns where to put the record, or NULL without memory. */
static always_inline uint8_t *add_record(struct ipfix *ipfix, struct domain *domain,
					 enum template_id template)
{
	bool fits = ipfix->set && ipfix->set_template == template &&
		    ipfix->message->len + ipfix->record_len <= MESSAGE_MAX;
	struct message *message;

	if (unlikely(!fits) && !begin_set(ipfix, domain, template))
		return NULL;
	message = ipfix->message;
	domain->sequence++;
	message->flow_records += domain == &ipfix->flows;
	message->len += ipfix->record_len;
	return message->bytes + message->len - ipfix->record_len;
}

/* IPFIX has a record for each direction that has packets. */
static int add_flows(struct ipfix *ipfix, struct ipring_flows *flows)
{
	struct ipring_flow_query query = {
		.flags = IPRING_QUERY_SPLIT | (ipfix->watches_any ? IPRING_QUERY_NO_COPIES : 0)
	};
	int count = select_records(flows, &query);

	for (int i = 0; i < count; i++) {
		const struct ipring_flow_record *record = ipring_flows_record(flows, i);
		enum template_id template = template_of(record);

		for (int dir = IN; dir <= OUT; dir++) {
			uint8_t *to;

			if (!record->amounts[dir].packets)
				continue;
			to = add_record(ipfix, &ipfix->flows, template);
			if (!to)
				return out_of_memory();
			put_flow_record(to, template, record, dir);
		}
	}
	end_message(ipfix);
	return count < 0 ? count : 0;
}

/*
 * goflow2 takes the sampling interval only from an options record in the flows' own domain. nfcapd
 * takes such a record for a gap in the sequence, unless it comes before the first flow.
 */
static int add_sampling(struct ipfix *ipfix)
{
	struct domain domain = { .id = ipfix->flows.id, .put_templates = put_sampling_template };
	uint8_t *to = add_record(ipfix, &domain, TEMPLATE_SAMPLING);

	if (!to)
		return out_of_memory();
	put_sampling_record(to, domain.id);
	end_message(ipfix);
	ipfix->flows.sequence = domain.sequence;
	return 0;
}

/* Losses are told at once. All is repeated now and then, for a collector that starts late. */
static int add_options(struct ipfix *ipfix, const struct ipring_interval *interval)
{
	const struct ipring_flow_interface *interface;
	struct loss_totals losses = { stats_of(flow_run.capture).dropped,
				      ipfix->collector.lost_records };
	uint64_t now = monotonic_ns();
	bool due = interval->last || now >= ipfix->options_due_ns;
	uint8_t *to;

	if (due)
		ipfix->options_due_ns = now + OPTIONS_PERIOD_NS;
	if (due || memcmp(&losses, &ipfix->exported, sizeof(losses)) != 0) {
		to = add_record(ipfix, &ipfix->options, TEMPLATE_LOSSES);
		if (!to)
			return out_of_memory();
		put_losses_record(to, ipfix->flows.id, losses);
		ipfix->exported = losses;
	}
	for (uint32_t i = 0; (interface = ipring_flows_interface(flow_run.flows, i)); i++) {
		if (!interface->in_use || !(due || interface->qdisc_dropped))
			continue;
		to = add_record(ipfix, &ipfix->options, TEMPLATE_INTERFACE);
		if (!to)
			return out_of_memory();
		put_interface_record(to, ipfix->flows.id, interface);
	}
	end_message(ipfix);
	return 0;
}

static void say_losses(struct ipfix *ipfix, bool last)
{
	uint64_t lost = ipfix->collector.lost_records, now = monotonic_ns();

	if (!lost || (!last && (lost == ipfix->said_lost || now < ipfix->say_due_ns)))
		return;
	say("at least %" PRIu64 " IPFIX record%s%s did not reach %s: %s", lost,
	    lost == 1 ? "" : "s", last ? "" : " so far", ipfix->collector.name,
	    strerror(ipfix->collector.lost_cause));
	ipfix->said_lost = lost;
	ipfix->say_due_ns = now + SAYING_PERIOD_NS;
}

static int export_interval(void *ctx, struct ipring_flows *flows,
			   const struct ipring_interval *interval)
{
	struct ipfix *ipfix = ctx;
	int err = 0;

	if (!ipfix->pacer.worker.started) {
		err = pacer_start(&ipfix->pacer, &ipfix->collector, ipfix->interval_ns,
				  memory_share(MEMORY_EXPORT));
		err = err ?: add_sampling(ipfix);
	}
	if (err)
		return err;
	collector_take_error(&ipfix->collector);
	ipfix->flows.messages = ipfix->options.messages = 0;
	err = add_flows(ipfix, flows) ?: add_options(ipfix, interval);
	end_burst(ipfix);
	if (interval->last)
		pacer_finish(&ipfix->pacer);
	say_losses(ipfix, interval->last);
	/* A live run must outlast its collector's restarts, but a file can be sent again. */
	if (!err && interval->last && !ipfix->interval_ns && ipfix->collector.lost_records)
		return -EIO;
	return err;
}

static int open_ipfix(void *ctx, struct ipring *capture, const struct user *user)
{
	const struct ipring_interface *first = ipring_next_interface(capture, NULL);
	struct ipfix *ipfix = ctx;

	(void)user;
	/* A collector tells the runs of one host apart by their domains. */
	ipfix->flows.id = first && first->index ? first->index : 1;
	return 0;
}

static int close_ipfix(void *ctx, bool failed)
{
	struct ipfix *ipfix = ctx;

	(void)failed;
	pacer_finish(&ipfix->pacer);
	collector_close(&ipfix->collector);
	return 0;
}

int ipfix_add(struct ipfix *ipfix, const char *collector_name)
{
	const struct ipring_options *source = &flow_run.options->source.library;

	*ipfix = (struct ipfix){
		.watches_any = !source->file && !strcmp(source->interfaces, "any"),
		.interval_ns = source->file ? 0 : flow_run.interval_ns,
		.flows.put_templates = put_flow_templates,
		.options.put_templates = put_options_templates,
	};
	flow_run_add_sink((struct sink){
		.ctx = ipfix, .open = open_ipfix, .take = export_interval, .close = close_ipfix });
	return collector_open(&ipfix->collector, collector_name);
}
