// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "sites.h"

#include <netinet/in.h>
#include <stdlib.h>

#include "memory_bound.h"
#include "tally.h"
#include "tunnel.h"

#define SETS_MAX      8192
#define SITES_PER_SET 8

struct site {
	struct key ends;
	uint64_t used; /* by the table's clock; 0 in a free place */
	char *name;    /* NULL if the connection has none yet */
	uint16_t interface;
};

struct sites {
	uint64_t clock;
	size_t set_count;
	struct site sets[SETS_MAX][SITES_PER_SET];
};

struct sites *sites_new(size_t memory)
{
	size_t set_size = SITES_PER_SET *
			  (sizeof(struct site) + IPRING_SERVER_NAME_SIZE + sizeof(max_align_t));
	struct sites *sites = calloc(1, sizeof(*sites));

	if (sites)
		sites->set_count = memory_fit(memory, set_size, SETS_MAX);
	return sites;
}

void sites_free(struct sites *sites)
{
	for (size_t set = 0; sites && set < sites->set_count; set++)
		for (size_t i = 0; i < SITES_PER_SET; i++)
			free(sites->sets[set][i].name);
	free(sites);
}

/* The same whichever end is the local one. The same addresses in another tunnel are other hosts. */
static struct key ends_of(const struct key *key)
{
	int order = key->local_port - key->remote_port;
	bool turn = (order ?: memcmp(&key->local, &key->remote, sizeof(key->local))) > 0;
	struct key ends = *key;

	key_drop_owner(&ends);
	ends.interface = 0;
	if (turn) {
		ends.local = key->remote;
		ends.remote = key->local;
		ends.local_port = key->remote_port;
		ends.remote_port = key->local_port;
	}
	return ends;
}

/*
 * The place that has these ends on this interface, or else the one that they would take. Sets
 * *elsewhere to the one that was last used with them on another interface, or to NULL.
 */
static struct site *place_for(struct sites *sites, const struct key *ends, uint16_t interface,
			      struct site **elsewhere)
{
	const uint64_t words[] = { ends->local.words[0],  ends->local.words[1],
				   ends->remote.words[0], ends->remote.words[1],
				   key_ports_word(ends),  ends->ownership };
	struct site *set, *oldest;
	uint64_t hash = 0;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		hash = folded_product(hash ^ words[i], 0x9e3779b97f4a7c15);
	oldest = set = sites->sets[(hash >> 32) * sites->set_count >> 32];
	*elsewhere = NULL;
	for (struct site *site = set; site < set + SITES_PER_SET; site++) {
		if (keys_equal(&site->ends, ends)) {
			if (site->interface == interface)
				return site;
			if (!*elsewhere || site->used > (*elsewhere)->used)
				*elsewhere = site;
		}
		if (site->used < oldest->used)
			oldest = site;
	}
	return oldest;
}

void sites_take(struct sites *sites, struct tally *tally, const struct ipring_packet *packet,
		uint32_t flags)
{
	const char *name = packet->server_name;
	struct site *site, *elsewhere;
	struct ipring_packet inner;
	uint16_t interface;
	struct key ends;

	if (flags && innermost_packet(packet, flags, &inner))
		packet = &inner;
	if (!(packet->has & IPRING_HAS_TCP))
		return;
	/* A new connection between the same ends does not inherit the name. */
	if (!name && (packet->tcp.flags & (IPRING_TCP_SYN | IPRING_TCP_ACK)) != IPRING_TCP_SYN)
		return;
	interface = tally_meet(tally, packet->iface) - tally->interfaces;
	ends = key_of_ip(packet, 0);
	if (packet->tunnel.type)
		key_set_tunnel(&ends, packet);
	ends = ends_of(&ends);
	site = place_for(sites, &ends, interface, &elsewhere);
	if (!name && !elsewhere && !keys_equal(&site->ends, &ends))
		return;
	free(site->name);
	*site = (struct site){ ends, ++sites->clock, name ? strdup(name) : NULL, interface };
}

const char *sites_name(struct sites *sites, const struct key *key)
{
	struct site *site, *elsewhere;
	struct key ends;

	if (!sites || key->proto != IPPROTO_TCP)
		return NULL;
	ends = ends_of(key);
	site = place_for(sites, &ends, key->interface, &elsewhere);
	/* The answers may come in on another interface than the hello left by. */
	if (!keys_equal(&site->ends, &ends) || site->interface != key->interface)
		site = elsewhere;
	if (!site)
		return NULL;
	site->used = ++sites->clock;
	return site->name;
}
