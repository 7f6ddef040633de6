// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "join.h"

#include <netinet/in.h>
#include <sys/param.h>

/* From the hook of an interface to a socket, which may lie in another namespace. */
#define ARRIVING_NS (50 * NS_PER_MS)
/* A SYN is sent again only after a second, so until then it cannot be taken for another. */
#define SYN_ARRIVING_NS (900 * NS_PER_MS)
#define ALIASES_MAX	4

/* The best guess so far at the socket on one side of the packet. */
struct candidate {
	struct flow *flow;
	const struct span *span;
	uint64_t since_ns;
	bool translated; /* found by the packet's other form */
	bool behind_nat; /* its own address is the one that was translated */
	bool contested;
};

struct search {
	struct flows *flows;
	const struct sighting *sighting;
	uint32_t home;
	struct candidate sides[SIDES];
	struct flow *aliases[ALIASES_MAX];
	unsigned int alias_count;
};

static inline bool is_open(const struct span *span, uint64_t boot_ns)
{
	return ((const struct socket *)span->holder)->closed_ns > boot_ns;
}

/* Whether a packet at this time can still be one of a socket that has been closed. */
static bool lingers(const struct flow *flow, const struct span *span, enum side side,
		    const struct sighting *sighting)
{
	const struct socket *socket = span->holder;

	if (flow->tuple.proto == IPPROTO_TCP && !sighting->syn)
		return sighting->boot_ns < MAX(socket->closed_ns, flow->seen_ns) + LINGER_NS;
	return side == SENDER && sighting->boot_ns < socket->closed_ns + RESOLVING_NS;
}

/* Whether the packet is the one that began the span, when it had got from the hook to the socket.
 */
static bool begins(const struct span *span, const struct sighting *sighting)
{
	const struct socket *socket = span->holder;

	return (span->how == FLOW_RECEIVED || span->how == FLOW_OFFERED) &&
	       (sighting->syn || sighting->tuple.proto != IPPROTO_TCP) &&
	       span->since_ns <
		       sighting->boot_ns + (sighting->syn ? SYN_ARRIVING_NS : ARRIVING_NS) &&
	       socket->created_ns <= sighting->boot_ns;
}

static inline const struct span *span_of(struct flow *flow, enum side side,
					 const struct sighting *sighting)
{
	const struct timeline *sockets = &flow->end.sockets;
	const uint32_t begun = timeline_begun(sockets, sighting->boot_ns);
	const struct span *span = begun ? &sockets->spans[begun - 1] : NULL;
	bool open;

	if (unlikely(flow->end.over_ns) && span && span->since_ns < flow->end.over_ns &&
	    flow->end.over_ns <= sighting->boot_ns)
		span = NULL;
	open = span && is_open(span, sighting->boot_ns);
	if (unlikely(begun < sockets->count) && side == RECEIVER && (!open || sighting->syn) &&
	    begins(&sockets->spans[begun], sighting))
		return &sockets->spans[begun];
	if (likely(open) || !span || lingers(flow, span, side, sighting))
		return span;
	if (sighting->syn)
		flow->end.over_ns = sighting->boot_ns;
	return NULL;
}

/*
 * Positive if the first is the better guess, and 0 if nothing tells. On one wire a tuple belongs to
 * whoever took it last, but separate namespaces may each use it at the same time.
 */
static int compare(const struct search *search, const struct candidate *one,
		   const struct candidate *other)
{
	const uint64_t boot_ns = search->sighting->boot_ns;
	const int later = (one->since_ns > other->since_ns) - (one->since_ns < other->since_ns);
	const int opener = is_open(one->span, boot_ns) - is_open(other->span, boot_ns);

	if (one->translated || other->translated)
		return later;
	if (opener || !is_open(one->span, boot_ns))
		return opener ?: later;
	return (one->flow->netns == search->home) - (other->flow->netns == search->home);
}

static bool differs_at(enum side side, const struct tuple *one, const struct tuple *other)
{
	if (side == SENDER)
		return one->src[0] != other->src[0] || one->src[1] != other->src[1];
	return one->dst[0] != other->dst[0] || one->dst[1] != other->dst[1];
}

/* translated is NULL, or the packet's form by the alias. */
static always_inline void consider(struct search *search, struct flow *flow, enum side side,
				   const struct alias *alias, const struct tuple *translated)
{
	struct candidate *best = &search->sides[side], found = { .flow = flow };
	int order;

	if (unlikely(!(search->sighting->sides & 1 << side)))
		return;
	found.span = span_of(flow, side, search->sighting);
	if (!found.span)
		return;
	flow->seen_ns = search->sighting->boot_ns;
	found.since_ns = found.span->since_ns;
	if (alias) {
		found.translated = true;
		found.behind_nat = differs_at(side, &search->sighting->tuple, translated);
		/* A datagram socket outlives its translations. */
		if (flow->tuple.proto != IPPROTO_TCP)
			found.since_ns = MAX(found.since_ns, alias->since_ns);
	}
	if (likely(!best->flow)) {
		*best = found;
		return;
	}
	if (found.span->holder == best->span->holder)
		return;
	order = compare(search, &found, best);
	if (order > 0)
		*best = found;
	else if (!order)
		best->contested = true;
}

static inline void note_alias(struct search *search, struct flow *flow)
{
	const uint64_t boot_ns = search->sighting->boot_ns;

	if (boot_ns + ARRIVING_NS < flow->alias.since_ns || boot_ns > flow->alias.until_ns ||
	    search->alias_count == ALIASES_MAX)
		return;
	flow->seen_ns = boot_ns;
	search->aliases[search->alias_count++] = flow;
}

static always_inline void look_up(struct search *search, const struct tuple *tuple,
				  const struct alias *alias)
{
	const struct tuple mirror = mirror_of(tuple);

	for (struct flow *flow = *flows_bucket(search->flows, tuple); flow; flow = flow->next) {
		/* Both, if a host pings itself. */
		const bool sends = tuples_equal(&flow->tuple, tuple);
		const bool receives = tuples_equal(&flow->tuple, &mirror);

		if (flow->is_alias) {
			if ((sends || receives) && !alias)
				note_alias(search, flow);
			continue;
		}
		if (sends)
			consider(search, flow, SENDER, alias, tuple);
		if (receives)
			consider(search, flow, RECEIVER, alias, tuple);
	}
}

static void look_up_other_forms(struct search *search)
{
	for (unsigned int i = 0; i < search->alias_count; i++) {
		const struct flow *flow = search->aliases[i];
		struct tuple other = flow->alias.other;

		if (!tuples_equal(&flow->tuple, &search->sighting->tuple))
			other = mirror_of(&other);
		look_up(search, &other, &flow->alias);
	}
}

static inline const struct owner *owner_at(const struct search *search, enum side side)
{
	const struct candidate *candidate = &search->sides[side];

	if (!candidate->flow || unlikely(candidate->contested))
		return NULL;
	return socket_owner(candidate->span->holder, side, candidate->span->how == FLOW_OFFERED,
			    search->sighting->boot_ns);
}

/* Of two ends on this machine, the one that is asked for, a container's, ours, or behind NAT. */
static int interest_in(const struct search *search, enum side side)
{
	const struct candidate *candidate = &search->sides[side];
	const struct owner *owner = owner_at(search, side);
	const bool at_home = candidate->flow->netns == search->home;

	return 8 * (owner && owner->chosen && search->flows->sockets->choice->any) +
	       4 * (owner && owner->shown.container && !at_home) + 2 * at_home +
	       candidate->behind_nat;
}

static enum side choose_between_ends(const struct search *search)
{
	const int sender = interest_in(search, SENDER), receiver = interest_in(search, RECEIVER);
	const bool outgoing = search->sighting->direction == IPRING_OUT;

	if (sender != receiver)
		return sender > receiver ? SENDER : RECEIVER;
	if (search->sides[SENDER].flow->netns == search->home)
		return outgoing ? SENDER : RECEIVER;
	/* Neither is ours, so the one on the far side of the interface. */
	return outgoing ? RECEIVER : SENDER;
}

static inline struct ownership ownership_of(const struct owner *owner, const struct flow *flow,
					    enum side side)
{
	if (!owner)
		return (struct ownership){ 0 };
	return (struct ownership){ &owner->shown, flow->end.serial, side == SENDER };
}

static __attribute__((noinline)) struct ownership
search_all(struct flows *flows, const struct sighting *sighting, uint32_t home)
{
	struct search search;
	enum side side;

	/* Field by field, since zeroing all of it would take as long as the rest. */
	search.flows = flows;
	search.sighting = sighting;
	search.home = home;
	search.sides[SENDER].flow = search.sides[RECEIVER].flow = NULL;
	search.alias_count = 0;
	look_up(&search, &sighting->tuple, NULL);
	if (search.alias_count)
		look_up_other_forms(&search);

	side = search.sides[SENDER].flow ? SENDER : RECEIVER;
	if (search.sides[SENDER].flow && search.sides[RECEIVER].flow)
		side = choose_between_ends(&search);
	return ownership_of(owner_at(&search, side), search.sides[side].flow, side);
}

/* Mostly one open socket is all that is known of a tuple, and there is nothing to choose between.
 */
struct ownership join(struct flows *flows, const struct sighting *sighting, uint32_t home)
{
	const struct tuple *tuple = &sighting->tuple, mirror = mirror_of(tuple);
	struct flow *flow = *flows_bucket(flows, tuple);
	const struct span *span;
	enum side side;

	if (!flow)
		return (struct ownership){ 0 };
	if (flow->next || flow->is_alias || flow->end.over_ns || sighting->sides != BOTH_SIDES)
		return search_all(flows, sighting, home);
	side = flow->tuple.rest == tuple->rest ? SENDER : RECEIVER;
	span = timeline_last(&flow->end.sockets);
	if (!tuples_equal(&flow->tuple, side == SENDER ? tuple : &mirror) ||
	    span->since_ns > sighting->boot_ns || !is_open(span, sighting->boot_ns))
		return search_all(flows, sighting, home);
	flow->seen_ns = sighting->boot_ns;
	return ownership_of(
		socket_owner(span->holder, side, span->how == FLOW_OFFERED, sighting->boot_ns),
		flow, side);
}
