// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "dns_table.h"

#include <arpa/nameser.h>
#include <ctype.h>
#include <stdlib.h>

#include "flow_hash.h"
#include "memory_bound.h"

#define SETS_MAX	2048
#define ENTRIES_PER_SET 16

struct query {
	uint64_t hash; /* of its ends, id and name; 0 once it is answered */
	uint32_t pid;
};

struct answer {
	struct key ends; /* the client as the local end, and the address that it got */
	char *name;	 /* NULL in a free entry */
	int64_t first_ns, last_ns, expires_ns;
	uint32_t pid;
};

/* Each set has its latest entry first. */
struct dns_table {
	struct flow_hash hash; /* for its secret seeds alone */
	struct dns_losses losses;
	size_t set_count;
	bool sees_queries;
	struct query queries[SETS_MAX][ENTRIES_PER_SET];
	struct answer answers[SETS_MAX][ENTRIES_PER_SET];
};

struct dns_table *dns_table_new(size_t memory, bool sees_queries)
{
	/* A group may have a copy of the name. */
	size_t entry_size = sizeof(struct query) + sizeof(struct answer) +
			    2 * (NS_MAXCDNAME + sizeof(max_align_t));
	struct dns_table *table = calloc(1, sizeof(*table));

	if (!table || flow_hash_init(&table->hash, 1)) {
		dns_table_free(table);
		return NULL;
	}
	table->set_count = memory_fit(memory, ENTRIES_PER_SET * entry_size, SETS_MAX);
	table->sees_queries = sees_queries;
	return table;
}

void dns_table_free(struct dns_table *table)
{
	if (!table)
		return;
	for (size_t set = 0; set < table->set_count; set++)
		for (size_t i = 0; i < ENTRIES_PER_SET; i++)
			free(table->answers[set][i].name);
	flow_hash_free(&table->hash);
	free(table);
}

static struct key without_ports(const struct key *ends)
{
	return (struct key){ .local = ends->local,
			     .remote = ends->remote,
			     .parts = ends->parts & IPRING_KEY_IPV6,
			     .ownership = ends->ownership };
}

static size_t set_of_address(const struct dns_table *table, struct key ends)
{
	ends.local = (union key_address){ 0 };
	return hash_below(flow_hash_of(&table->hash, &ends), table->set_count);
}

static void add_answer(struct dns_table *table, struct answer answer, const char *name)
{
	struct answer *set = table->answers[set_of_address(table, answer.ends)], *old = set;

	while (old < set + ENTRIES_PER_SET - 1 && old->name &&
	       !(keys_equal(&old->ends, &answer.ends) && !strcmp(old->name, name)))
		old++;
	if (old->name && keys_equal(&old->ends, &answer.ends) && !strcmp(old->name, name)) {
		answer.name = old->name;
		answer.first_ns = old->first_ns;
	} else {
		answer.name = strdup(name);
		if (!answer.name)
			return;
		table->losses.displaced += old->name && old->expires_ns > answer.last_ns;
		free(old->name);
	}
	memmove(set + 1, set, (old - set) * sizeof(*set));
	*set = answer;
}

static void add_addresses(struct dns_table *table, struct ipring_dns *dns, struct answer answer,
			  const char *name)
{
	struct ipring_dns_record record;

	while (ipring_next_dns_record(dns, &record) && record.section == IPRING_DNS_ANSWER) {
		bool is_ipv6 = record.type == ns_t_aaaa;

		if ((!is_ipv6 && record.type != ns_t_a) || record.dns_class != ns_c_in ||
		    record.data_len != (is_ipv6 ? NS_IN6ADDRSZ : NS_INADDRSZ))
			continue;
		answer.ends.remote = key_address_from(record.data, record.data_len);
		answer.ends.parts = is_ipv6 ? IPRING_KEY_IPV6 : 0;
		answer.expires_ns = answer.last_ns + (int64_t)(record.ttl & INT32_MAX) * NS_PER_SEC;
		add_answer(table, answer, name);
	}
}

/* ends have the client as the local end. */
static void take_message(struct dns_table *table, const struct ipring_packet *packet,
			 struct ipring_dns dns, struct key ends)
{
	struct ipring_dns_record question;
	struct query *set, *query;
	/* On loopback, and on a resolver's host, the owner may be the server. */
	const uint32_t client_pid =
		packet->owner && packet->from_owner != dns.response ? packet->owner->pid : 0;
	struct answer answer;
	uint64_t hash;
	size_t len;

	if (dns.opcode != ns_o_query || dns.counts[IPRING_DNS_QUESTION] != 1 ||
	    !ipring_next_dns_record(&dns, &question) ||
	    (question.type != ns_t_a && question.type != ns_t_aaaa))
		return;
	/* Resolvers vary the case. Only escapes make a name longer than a host's can be. */
	for (len = 0; question.name[len]; len++)
		question.name[len] = (char)tolower((unsigned char)question.name[len]);
	if (len >= NS_MAXCDNAME)
		return;
	hash = hash_fnv(flow_hash_of(&table->hash, &ends) ^ dns.id, question.name, len);
	hash = hash_add(hash, question.type) | 1;
	query = set = table->queries[hash_below(hash, table->set_count)];
	if (!dns.response) {
		table->sees_queries = true;
		while (query < set + ENTRIES_PER_SET - 1 && query->hash)
			query++;
		memmove(set + 1, set, (query - set) * sizeof(*set));
		*set = (struct query){ hash, client_pid };
		return;
	}
	answer = (struct answer){ .ends = without_ports(&ends),
				  .first_ns = (int64_t)packet->time_ns,
				  .last_ns = (int64_t)packet->time_ns,
				  .pid = client_pid };
	while (query < set + ENTRIES_PER_SET && query->hash != hash)
		query++;
	if (query < set + ENTRIES_PER_SET) {
		answer.pid = query->pid ?: client_pid;
		query->hash = 0;
	} else if (table->sees_queries) {
		table->losses.unasked++;
		return;
	}
	if (dns.rcode == ns_r_noerror)
		add_addresses(table, &dns, answer, question.name);
}

void dns_table_take(struct dns_table *table, const struct ipring_packet *packet, struct key ends)
{
	struct ipring_dns dns = { 0 };

	while (ipring_next_dns(packet, &dns))
		take_message(table, packet, dns, dns.response ? with_ends_swapped(ends) : ends);
}

/* The process's own answer counts most, then the client's. Among equals the latest wins. */
static const struct answer *best_answer(const struct dns_table *table, struct key ends,
					uint32_t pid, int64_t began_ns, bool only_client)
{
	const struct answer *set = table->answers[set_of_address(table, ends)], *best = NULL;
	int best_rank = -1;
	int64_t best_ns = INT64_MAX;

	for (const struct answer *at = set; at < set + ENTRIES_PER_SET && at->name; at++) {
		struct key any_client = at->ends;
		int64_t asked_ns = at->last_ns <= began_ns ? at->last_ns : at->first_ns;
		bool is_client = keys_equal(&at->ends, &ends);
		int rank = pid && at->pid == pid ? 2 : is_client;

		any_client.local = ends.local;
		if (only_client ? !is_client : !keys_equal(&any_client, &ends))
			continue;
		/* An answer that came later is better than none. */
		if (asked_ns > began_ns)
			asked_ns = INT64_MIN;
		if (rank > best_rank || (rank == best_rank && asked_ns > best_ns)) {
			best = at;
			best_rank = rank;
			best_ns = asked_ns;
		}
	}
	return best;
}

const char *dns_table_find(const struct dns_table *table, const struct key *ends, uint32_t pid,
			   int64_t began_ns)
{
	const struct key hosts = without_ports(ends);
	/* The client is the remote end on a router's inner side, or on a container's veth. */
	const struct answer *answer =
		best_answer(table, hosts, pid, began_ns, false) ?:
			best_answer(table, with_ends_swapped(hosts), pid, began_ns, true);

	return answer ? answer->name : NULL;
}

struct dns_losses dns_table_losses(const struct dns_table *table)
{
	return table->losses;
}
