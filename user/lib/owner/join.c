// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "join.h"

#include <errno.h>
#include <net/if_arp.h>
#include <sys/param.h>
#include <sys/random.h>

#include "decode/decode.h"

/*
 * The table of sums is flipped just before a round reads the clock, so a sum of the next round may
 * start this much before the time up to which packets were delivered.
 */
#define SUMS_LAG_NS (100 * NS_PER_MS)
/* The longest a packet takes from an interface to its socket, maybe in another namespace. */
#define ARRIVING_NS (50 * NS_PER_MS)
/* A SYN is retransmitted only after a second, so a shorter wait cannot confuse two of them. */
#define SYN_ARRIVING_NS (900 * NS_PER_MS)

struct ownership {
	const struct ipring_owner *owner;
	uint64_t connection;
	bool from_owner;
};

/* The socket on one side of the packet. If several are as likely, owner is what they share. */
struct candidate {
	struct tuple_entry *entry;
	const struct period *period;
	struct owner *owner;
	uint64_t since_ns;
	bool translated; /* found by the packet's NAT tuple */
	bool behind_nat; /* its own address is the one that was translated */
	bool initiator;	 /* it began the connection to which NAT gave the packet's tuple */
};

struct search {
	struct join *join;
	const struct lookup_key *key;
	struct candidate sides[SIDES];
};

int join_init(struct join *join, struct owner_choice *choice, uint32_t connections_max)
{
	join->sure_until_ns = UINT64_MAX;
	join->sockets.choice = choice;
	join->tuples.sockets = &join->sockets;
	join->tuples.count_max = join->sockets.count_max = connections_max;
	return getrandom(join->tuples.seeds, sizeof(join->tuples.seeds), 0) < 0 ? -errno : 0;
}

static void release_shared(struct join *join)
{
	while (join->shared_count)
		owner_release(join->shared[--join->shared_count]);
}

void join_free(struct join *join)
{
	release_shared(join);
	tuples_clear(&join->tuples);
	sockets_clear(&join->sockets);
}

void join_advance(struct join *join, uint64_t delivered_ns)
{
	join->tuples.forget_ns = delivered_ns - MIN(delivered_ns, SUMS_LAG_NS);
	if (join->shared_count > SHARED_OWNERS_MAX / 2)
		release_shared(join);
}

/* A reply reaches the host's socket with NAT undone, and that tuple may be a container's too. */
static bool is_hidden_by_nat(const struct join *join, const struct flow_event *flow)
{
	return flow->head.how == FLOW_RECEIVED && flow->netns == join->home &&
	       nat_hides(&join->nat, &flow->tuple, flow->head.boot_ns);
}

int join_add_event(void *ctx, const struct socket_event *event)
{
	struct join *join = ctx;
	bool taken = true;

	switch ((enum event_kind)event->kind) {
	case EVENT_PROCESS:
		taken = sockets_add_process(&join->sockets, (const struct process_event *)event);
		break;
	case EVENT_USER:
		taken = sockets_add_user(&join->sockets, (const struct user_event *)event);
		break;
	case EVENT_FLOW:
		if (!is_hidden_by_nat(join, (const struct flow_event *)event))
			taken = tuples_add_end(&join->tuples, (const struct flow_event *)event);
		break;
	case EVENT_CLOSE:
		sockets_close(&join->sockets, event);
		break;
	}
	return taken ? 0 : -ENOMEM;
}

static inline uint64_t end_of(const struct tuple_entry *entry, const struct period *period)
{
	if (period->how == FLOW_ENDED)
		return period->since_ns;
	return MIN(((const struct socket *)period->holder)->closed_ns, entry->until_ns);
}

/* Whether a packet at this time can still be one of a period that has ended. */
static bool lingers(const struct tuple_entry *entry, const struct period *period, enum side side,
		    const struct lookup_key *key)
{
	if (entry->tuple.proto == IPPROTO_TCP && !key->syn)
		return key->boot_ns < MAX(end_of(entry, period), entry->seen_ns) + LINGER_NS;
	/* No hook sees the reply to an echo, so it cannot renew the lease. */
	return (side == SENDER || (entry->tuple.proto != IPPROTO_UDP && !key->syn)) &&
	       key->boot_ns < end_of(entry, period) + RESOLVING_NS;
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
	const struct history *sockets = &entry->sockets;
	const uint32_t begun = history_begun(sockets, key->boot_ns);
	const struct period *next = sockets->periods + begun;
	const uint64_t over_ns = entry->over_ns;
	const bool has_current = begun && !(unlikely(over_ns) && next[-1].since_ns < over_ns &&
					    over_ns <= key->boot_ns);
	const bool open = has_current && key->boot_ns < end_of(entry, next - 1);

	if (unlikely(begun < sockets->count) && side == RECEIVER && begins(next, key))
		return next;
	if (!has_current)
		return NULL;
	if (likely(open) || lingers(entry, next - 1, side, key))
		return next - 1;
	if (key->syn)
		entry->over_ns = key->boot_ns;
	return NULL;
}

/*
 * A socket of the host keeps its tuple when NAT gives it another port, because a container has that
 * one. Only a packet that it sends shows that the tuple is its own on the wire.
 */
static bool displaces(const struct search *search, const struct candidate *one,
		      const struct candidate *other)
{
	return one->initiator && !other->translated && other->entry->netns == search->join->home &&
	       other->period->how != FLOW_SENT;
}

/*
 * Positive if the first is the packet's, and 0 if both may be. On one wire a tuple belongs to
 * whoever took it last, but separate namespaces may each use it at the same time.
 */
static int compare(const struct search *search, const struct candidate *one,
		   const struct candidate *other)
{
	const struct lookup_key *key = search->key;
	const uint32_t home = search->join->home;
	const int later = (one->since_ns > other->since_ns) - (one->since_ns < other->since_ns);
	const int nearer =
		(one->entry->link == key->ifindex) - (other->entry->link == key->ifindex);
	const bool open = key->boot_ns < end_of(one->entry, one->period);
	const int opener = open - (key->boot_ns < end_of(other->entry, other->period));

	if (one->entry->member && other->entry->member)
		return 0;
	if (one->translated || other->translated)
		return (displaces(search, one, other) - displaces(search, other, one)) ?: later;
	if (nearer || opener || !open)
		return nearer ?: opener ?: later;
	return (one->entry->netns == home) - (other->entry->netns == home);
}

static struct owner *share(struct join *join, struct owner *one, struct owner *other)
{
	struct owner *shared;

	if (!one || !other || join->shared_count == SHARED_OWNERS_MAX)
		return NULL;
	shared = owner_shared(one, other);
	if (shared && shared->references == 1)
		join->shared[join->shared_count++] = shared;
	else
		owner_release(shared);
	return shared;
}

/*
 * Every host without an address sends the same tuple, as in DHCP. Such a packet is a socket's only
 * on the socket's own link, and on its way from the socket.
 */
static inline bool may_be_another_hosts(const struct join *join, const struct tuple_entry *entry,
					const struct lookup_key *key)
{
	return unlikely(!(entry->tuple.src[0] | entry->tuple.src[1])) &&
	       (entry->link != key->ifindex ||
		(entry->netns == join->home) != (key->direction == IPRING_OUT));
}

static bool differs_at(enum side side, const struct tuple *one, const struct tuple *other)
{
	if (side == SENDER)
		return one->src[0] != other->src[0] || one->src[1] != other->src[1];
	return one->dst[0] != other->dst[0] || one->dst[1] != other->dst[1];
}

/* nat is the form that found the entry, or NULL for the packet's own tuple. */
static always_inline void consider(struct search *search, struct tuple_entry *entry, enum side side,
				   const struct nat_form *nat)
{
	struct candidate *best = &search->sides[side], found = { .entry = entry };
	int order;

	if (unlikely(!(search->key->sides & 1 << side)) ||
	    may_be_another_hosts(search->join, entry, search->key))
		return;
	found.period = period_of(entry, side, search->key);
	if (!found.period)
		return;
	entry->seen_ns = search->key->boot_ns;
	found.since_ns = found.period->since_ns;
	found.owner = socket_owner(found.period->holder, found.period->how == FLOW_OFFERED);
	if (nat) {
		found.translated = true;
		found.initiator = nat->is_before_nat && nat->is_reply == (side == RECEIVER);
		found.behind_nat = differs_at(side, &search->key->tuple, &nat->tuple);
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
		best->owner = share(search->join, best->owner, found.owner);
}

static always_inline void look_up(struct search *search, const struct tuple *tuple,
				  const struct nat_form *nat)
{
	const struct tuple mirror = mirror_of(tuple);

	for (struct tuple_entry *entry = *tuples_bucket(&search->join->tuples, tuple); entry;
	     entry = entry->next) {
		/* Both, if a host pings itself. */
		const bool sends = tuples_equal(&entry->tuple, tuple);
		const bool receives = tuples_equal(&entry->tuple, &mirror);

		if (sends)
			consider(search, entry, SENDER, nat);
		if (receives)
			consider(search, entry, RECEIVER, nat);
	}
}

static void look_up_other_forms(struct search *search, const struct nat_table *nat)
{
	struct nat_form forms[NAT_FORMS_MAX];
	const unsigned int count = nat_forms(nat, search->key, forms);

	for (unsigned int i = 0; i < count; i++)
		look_up(search, &forms[i].tuple, &forms[i]);
}

static bool is_chosen(const struct join *join, const struct candidate *end)
{
	return end->owner && end->owner->chosen && join->sockets.choice->any;
}

static bool is_at_home(const struct join *join, const struct candidate *end)
{
	return end->entry->netns == join->home;
}

static bool is_other_container(const struct join *join, const struct candidate *end)
{
	return end->owner && end->owner->shown.container && !is_at_home(join, end);
}

/* The end to show when both are on this machine. */
static enum side choose_between_ends(const struct search *search)
{
	const struct candidate *sender = &search->sides[SENDER];
	const struct candidate *receiver = &search->sides[RECEIVER];
	const struct join *join = search->join;
	const bool outgoing = search->key->direction == IPRING_OUT;

	if (is_chosen(join, sender) != is_chosen(join, receiver))
		return is_chosen(join, sender) ? SENDER : RECEIVER;
	if (is_other_container(join, sender) != is_other_container(join, receiver))
		return is_other_container(join, sender) ? SENDER : RECEIVER;
	if (is_at_home(join, sender) != is_at_home(join, receiver))
		return is_at_home(join, sender) ? SENDER : RECEIVER;
	if (sender->behind_nat != receiver->behind_nat)
		return sender->behind_nat ? SENDER : RECEIVER;
	if (is_at_home(join, sender))
		return outgoing ? SENDER : RECEIVER;
	/* Neither is ours, so the one on the far side of the interface. */
	return outgoing ? RECEIVER : SENDER;
}

static inline struct ownership ownership_of(const struct owner *owner,
					    const struct tuple_entry *entry, enum side side)
{
	if (!owner)
		return (struct ownership){ 0 };
	return (struct ownership){ &owner->shown, entry->serial, side == SENDER };
}

static __attribute__((noinline)) struct ownership search_all(struct join *join,
							     const struct lookup_key *key)
{
	struct search search;
	enum side side;

	/* Field by field, since zeroing all of it would take as long as the rest. */
	search.join = join;
	search.key = key;
	search.sides[SENDER].entry = search.sides[RECEIVER].entry = NULL;
	search.sides[RECEIVER].owner = NULL;
	look_up(&search, &key->tuple, NULL);
	look_up_other_forms(&search, &join->nat);

	side = search.sides[SENDER].entry ? SENDER : RECEIVER;
	if (search.sides[SENDER].entry && search.sides[RECEIVER].entry)
		side = choose_between_ends(&search);
	return ownership_of(search.sides[side].owner, search.sides[side].entry, side);
}

/* The fast path: usually the tuple has one entry with one open socket. */
static struct ownership find_owner(struct join *join, const struct lookup_key *key)
{
	const struct tuple *tuple = &key->tuple, mirror = mirror_of(tuple);
	struct tuple_entry *entry = *tuples_bucket(&join->tuples, tuple);
	const struct period *period;
	enum side side;

	if (!entry && !nat_is_active(&join->nat, key->boot_ns))
		return (struct ownership){ 0 };
	if (!entry || entry->next || entry->over_ns || key->sides != BOTH_SIDES)
		return search_all(join, key);
	side = entry->tuple.rest == tuple->rest ? SENDER : RECEIVER;
	period = history_last(&entry->sockets);
	if (!tuples_equal(&entry->tuple, side == SENDER ? tuple : &mirror) ||
	    period->since_ns > key->boot_ns || key->boot_ns >= end_of(entry, period) ||
	    may_be_another_hosts(join, entry, key) ||
	    (entry->netns == join->home && nat_has_made(&join->nat, key)))
		return search_all(join, key);
	entry->seen_ns = key->boot_ns;
	return ownership_of(socket_owner(period->holder, period->how == FLOW_OFFERED), entry, side);
}

static inline struct ownership find(struct join *join, const struct lookup_key *key)
{
	if (unlikely(key->boot_ns < join->sure_from_ns) ||
	    unlikely(key->boot_ns >= join->sure_until_ns))
		return (struct ownership){ 0 };
	return find_owner(join, key);
}

/* An overlay's outer packet is the kernel's, and the innermost a process's. */
static struct ownership find_inside(struct join *join, const struct ipring_packet *packet,
				    struct lookup_key *key)
{
	struct ipring_packet inner[IPRING_TUNNEL_DEPTH_MAX];
	unsigned int count = decode_tunnels(packet, join->flags, inner);

	if (count && key_from_packet(key, &inner[count - 1], tunnels_hash(packet, inner, count),
				     &join->fragments))
		return find(join, key);
	return (struct ownership){ 0 };
}

/* Loopback shows a packet only once, though it has a process at each end. */
static inline bool wants_peer(const struct join *join, const struct ipring_interface *iface)
{
	return unlikely(join->flags & IPRING_PEERS) && iface->type == ARPHRD_LOOPBACK;
}

static struct ownership find_peer(struct join *join, struct lookup_key key, struct ownership found)
{
	struct ownership peer;

	if (!found.owner || key.quoted)
		return (struct ownership){ 0 };
	key.sides &= 1 << (found.from_owner ? RECEIVER : SENDER);
	peer = find(join, &key);
	if (peer.owner && !owner_behind(peer.owner)->chosen)
		return (struct ownership){ 0 };
	return peer;
}

void join_packet(struct join *join, struct ipring_packet *packet, uint64_t boot_ns)
{
	struct ownership found = { 0 };
	struct lookup_key key;

	key.boot_ns = boot_ns;
	key.ifindex = packet->iface->index;
	if (unlikely(join->flags & IPRING_TUNNELS))
		found = find_inside(join, packet, &key);
	if (!found.owner && key_from_packet(&key, packet, 0, &join->fragments))
		found = find(join, &key);
	packet->owner = found.owner;
	packet->connection = found.connection;
	packet->from_owner = found.from_owner != key.quoted;
	packet->peer = NULL;
	if (wants_peer(join, packet->iface)) {
		found = find_peer(join, key, found);
		packet->peer = found.owner;
		packet->peer_connection = found.connection;
	}
}

void join_sum(struct join *join, struct ipring_sum *sum, uint64_t boot_ns)
{
	struct lookup_key key = { .boot_ns = boot_ns };
	struct ownership found;

	key_from_sum(&key, sum);
	found = find(join, &key);
	sum->owner = found.owner;
	sum->connection = found.connection;
	sum->from_owner = found.from_owner;
	if (wants_peer(join, sum->iface)) {
		found = find_peer(join, key, found);
		sum->peer = found.owner;
		sum->peer_connection = found.connection;
	}
}
