// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "join.h"

#include <netinet/in.h>
#include <sys/param.h>

/* The longest a packet takes from an interface to its socket, maybe in another namespace. */
#define ARRIVING_NS (50 * NS_PER_MS)
/* A SYN is retransmitted only after a second, so a shorter wait cannot confuse two of them. */
#define SYN_ARRIVING_NS (900 * NS_PER_MS)
#define NAT_ENTRIES_MAX 4

/* The best guess so far at the socket on one side of the packet. */
struct candidate {
	struct tuple_entry *entry;
	const struct period *period;
	uint64_t since_ns;
	bool translated; /* found by the packet's NAT tuple */
	bool behind_nat; /* its own address is the one that was translated */
	bool contested;
};

struct search {
	struct tuples *tuples;
	const struct lookup_key *key;
	uint32_t home;
	struct candidate sides[SIDES];
	struct tuple_entry *nat_entries[NAT_ENTRIES_MAX];
	unsigned int nat_count;
};

static inline bool is_open(const struct period *period, uint64_t boot_ns)
{
	return ((const struct socket *)period->holder)->closed_ns > boot_ns;
}

/* Whether a packet at this time can still be one of a socket that has been closed. */
static bool lingers(const struct tuple_entry *entry, const struct period *period, enum side side,
		    const struct lookup_key *key)
{
	const struct socket *socket = period->holder;

	if (entry->tuple.proto == IPPROTO_TCP && !key->syn)
		return key->boot_ns < MAX(socket->closed_ns, entry->seen_ns) + LINGER_NS;
	return side == SENDER && key->boot_ns < socket->closed_ns + RESOLVING_NS;
}

/*
 * Whether this packet began the period: its event comes a little later, when it reaches the socket.
 */
static bool begins(const struct period *period, const struct lookup_key *key)
{
	const struct socket *socket = period->holder;

	return (period->how == FLOW_RECEIVED || period->how == FLOW_OFFERED) &&
	       (key->syn || key->tuple.proto != IPPROTO_TCP) &&
	       period->since_ns < key->boot_ns + (key->syn ? SYN_ARRIVING_NS : ARRIVING_NS) &&
	       socket->created_ns <= key->boot_ns;
}

static inline const struct period *period_of(struct tuple_entry *entry, enum side side,
					     const struct lookup_key *key)
{
	const struct history *sockets = &entry->end.sockets;
	const uint32_t begun = history_begun(sockets, key->boot_ns);
	const struct period *period = begun ? &sockets->periods[begun - 1] : NULL;
	bool open;

	if (unlikely(entry->end.over_ns) && period && period->since_ns < entry->end.over_ns &&
	    entry->end.over_ns <= key->boot_ns)
		period = NULL;
	open = period && is_open(period, key->boot_ns);
	if (unlikely(begun < sockets->count) && side == RECEIVER && (!open || key->syn) &&
	    begins(&sockets->periods[begun], key))
		return &sockets->periods[begun];
	if (likely(open) || !period || lingers(entry, period, side, key))
		return period;
	if (key->syn)
		entry->end.over_ns = key->boot_ns;
	return NULL;
}

/*
 * Positive if the first is the better guess, and 0 if nothing tells. On one wire a tuple belongs to
 * whoever took it last, but separate namespaces may each use it at the same time.
 */
static int compare(const struct search *search, const struct candidate *one,
		   const struct candidate *other)
{
	const uint64_t boot_ns = search->key->boot_ns;
	const int later = (one->since_ns > other->since_ns) - (one->since_ns < other->since_ns);
	const int opener = is_open(one->period, boot_ns) - is_open(other->period, boot_ns);

	if (one->translated || other->translated)
		return later;
	if (opener || !is_open(one->period, boot_ns))
		return opener ?: later;
	return (one->entry->netns == search->home) - (other->entry->netns == search->home);
}

static bool differs_at(enum side side, const struct tuple *one, const struct tuple *other)
{
	if (side == SENDER)
		return one->src[0] != other->src[0] || one->src[1] != other->src[1];
	return one->dst[0] != other->dst[0] || one->dst[1] != other->dst[1];
}

/* nat is the mapping that gave the tuple "translated", or NULL for the packet's own tuple. */
static always_inline void consider(struct search *search, struct tuple_entry *entry, enum side side,
				   const struct nat_tuple *nat, const struct tuple *translated)
{
	struct candidate *best = &search->sides[side], found = { .entry = entry };
	int order;

	if (unlikely(!(search->key->sides & 1 << side)))
		return;
	found.period = period_of(entry, side, search->key);
	if (!found.period)
		return;
	entry->seen_ns = search->key->boot_ns;
	found.since_ns = found.period->since_ns;
	if (nat) {
		found.translated = true;
		found.behind_nat = differs_at(side, &search->key->tuple, translated);
		/* A datagram socket outlives its conntrack entries. */
		if (entry->tuple.proto != IPPROTO_TCP)
			found.since_ns = MAX(found.since_ns, nat->since_ns);
	}
	if (likely(!best->entry)) {
		*best = found;
		return;
	}
	if (found.period->holder == best->period->holder)
		return;
	order = compare(search, &found, best);
	if (order > 0)
		*best = found;
	else if (!order)
		best->contested = true;
}

static inline void note_nat_entry(struct search *search, struct tuple_entry *entry)
{
	const uint64_t boot_ns = search->key->boot_ns;

	if (boot_ns + ARRIVING_NS < entry->nat.since_ns || boot_ns > entry->nat.until_ns ||
	    search->nat_count == NAT_ENTRIES_MAX)
		return;
	entry->seen_ns = boot_ns;
	search->nat_entries[search->nat_count++] = entry;
}

static always_inline void look_up(struct search *search, const struct tuple *tuple,
				  const struct nat_tuple *nat)
{
	const struct tuple mirror = mirror_of(tuple);

	for (struct tuple_entry *entry = *tuples_bucket(search->tuples, tuple); entry;
	     entry = entry->next) {
		/* Both, if a host pings itself. */
		const bool sends = tuples_equal(&entry->tuple, tuple);
		const bool receives = tuples_equal(&entry->tuple, &mirror);

		if (entry->is_nat) {
			if ((sends || receives) && !nat)
				note_nat_entry(search, entry);
			continue;
		}
		if (sends)
			consider(search, entry, SENDER, nat, tuple);
		if (receives)
			consider(search, entry, RECEIVER, nat, tuple);
	}
}

static void look_up_other_forms(struct search *search)
{
	for (unsigned int i = 0; i < search->nat_count; i++) {
		const struct tuple_entry *entry = search->nat_entries[i];
		struct tuple other = entry->nat.other;

		if (!tuples_equal(&entry->tuple, &search->key->tuple))
			other = mirror_of(&other);
		look_up(search, &other, &entry->nat);
	}
}

static inline const struct owner *owner_at(const struct search *search, enum side side)
{
	const struct candidate *candidate = &search->sides[side];

	if (!candidate->entry || unlikely(candidate->contested))
		return NULL;
	return socket_owner(candidate->period->holder, side, candidate->period->how == FLOW_OFFERED,
			    search->key->boot_ns);
}

/*
 * When both ends are on this machine, the higher score is shown. In order of preference: the chosen
 * owner, a container, the watched namespace, the end behind NAT.
 */
static int interest_in(const struct search *search, enum side side)
{
	const struct candidate *candidate = &search->sides[side];
	const struct owner *owner = owner_at(search, side);
	const bool at_home = candidate->entry->netns == search->home;

	return 8 * (owner && owner->chosen && search->tuples->sockets->choice->any) +
	       4 * (owner && owner->shown.container && !at_home) + 2 * at_home +
	       candidate->behind_nat;
}

static enum side choose_between_ends(const struct search *search)
{
	const int sender = interest_in(search, SENDER), receiver = interest_in(search, RECEIVER);
	const bool outgoing = search->key->direction == IPRING_OUT;

	if (sender != receiver)
		return sender > receiver ? SENDER : RECEIVER;
	if (search->sides[SENDER].entry->netns == search->home)
		return outgoing ? SENDER : RECEIVER;
	/* Neither is ours, so the one on the far side of the interface. */
	return outgoing ? RECEIVER : SENDER;
}

static inline struct ownership ownership_of(const struct owner *owner,
					    const struct tuple_entry *entry, enum side side)
{
	if (!owner)
		return (struct ownership){ 0 };
	return (struct ownership){ &owner->shown, entry->end.serial, side == SENDER };
}

static __attribute__((noinline)) struct ownership
search_all(struct tuples *tuples, const struct lookup_key *key, uint32_t home)
{
	struct search search;
	enum side side;

	/* Field by field, since zeroing all of it would take as long as the rest. */
	search.tuples = tuples;
	search.key = key;
	search.home = home;
	search.sides[SENDER].entry = search.sides[RECEIVER].entry = NULL;
	search.nat_count = 0;
	look_up(&search, &key->tuple, NULL);
	if (search.nat_count)
		look_up_other_forms(&search);

	side = search.sides[SENDER].entry ? SENDER : RECEIVER;
	if (search.sides[SENDER].entry && search.sides[RECEIVER].entry)
		side = choose_between_ends(&search);
	return ownership_of(owner_at(&search, side), search.sides[side].entry, side);
}

/* The fast path: usually the tuple has one entry with one open socket, and no NAT. */
struct ownership join(struct tuples *tuples, const struct lookup_key *key, uint32_t home)
{
	const struct tuple *tuple = &key->tuple, mirror = mirror_of(tuple);
	struct tuple_entry *entry = *tuples_bucket(tuples, tuple);
	const struct period *period;
	enum side side;

	if (!entry)
		return (struct ownership){ 0 };
	if (entry->next || entry->is_nat || entry->end.over_ns || key->sides != BOTH_SIDES)
		return search_all(tuples, key, home);
	side = entry->tuple.rest == tuple->rest ? SENDER : RECEIVER;
	period = history_last(&entry->end.sockets);
	if (!tuples_equal(&entry->tuple, side == SENDER ? tuple : &mirror) ||
	    period->since_ns > key->boot_ns || !is_open(period, key->boot_ns))
		return search_all(tuples, key, home);
	entry->seen_ns = key->boot_ns;
	return ownership_of(
		socket_owner(period->holder, side, period->how == FLOW_OFFERED, key->boot_ns),
		entry, side);
}
