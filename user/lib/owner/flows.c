// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "flows.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <sys/param.h>

#define CHECKS_PER_FLOW	 2
#define CHECKS_WHEN_FULL 16
/* The packet that ends a translation is still on its way to the interface. */
#define LAST_PACKET_NS (10 * NS_PER_MS)
/* For the clues of one round. */
#define READING_MAX_NS (NS_PER_SEC / 2)

static const struct socket *last_socket(const struct flow *flow)
{
	return timeline_last(&flow->end.sockets)->holder;
}

/* Has the kernel side tell of the flow again, should it go on. */
static void clear_memo(struct flows *flows, const struct flow *flow)
{
	uint64_t cookie = last_socket(flow)->cookie;
	struct socket_memo *of_socket = &flows->memos->sockets[SOCKET_MEMO(cookie)];
	struct flow_memo *of_flow = &flows->memos->flows[flow->end.memo];

	if (last_socket(flow)->closed_ns != STILL_OPEN)
		return;
	if (of_socket->connected == cookie)
		of_socket->connected = 0;
	for (int way = 0; way < FLOW_MEMO_WAYS; way++)
		if ((uint32_t)of_flow->ways[way] == (uint32_t)cookie)
			of_flow->ways[way] = 0;
}

static void destroy(struct flows *flows, struct flow *flow)
{
	struct flow **link = flows_bucket(flows, &flow->tuple);

	while (*link != flow)
		link = &(*link)->next;
	*link = flow->next;
	if (!flow->is_alias) {
		clear_memo(flows, flow);
		timeline_free(&flow->end.sockets, socket_release);
	}
	flows->count--;
	free(flow);
}

static bool is_open_connection(const struct flow *flow)
{
	return !flow->is_alias && flow->tuple.proto == IPPROTO_TCP &&
	       timeline_last(&flow->end.sockets)->how != FLOW_OFFERED &&
	       socket_is_in_use(last_socket(flow));
}

static bool has_expired(const struct flows *flows, const struct flow *flow)
{
	uint64_t last_ns, patience_ns = LINGER_NS;

	if (flow->is_alias)
		return flow->alias.until_ns < flows->forget_ns;
	if (is_open_connection(flow))
		return false;
	last_ns = MAX(flow->seen_ns, (uint64_t)timeline_last(&flow->end.sockets)->since_ns);
	if (last_socket(flow)->closed_ns != STILL_OPEN) {
		last_ns = MAX(last_ns, last_socket(flow)->closed_ns);
		if (!flow->seen_ns || flow->tuple.proto != IPPROTO_TCP)
			patience_ns = RESOLVING_NS;
	}
	if (flows->count > flows->count_max / 4)
		patience_ns = RESOLVING_NS;
	return last_ns + patience_ns < flows->forget_ns;
}

/*
 * An expired flow of an open socket may have just gone on, with packets that are yet to be
 * delivered and that its memo kept from telling. So the memo goes first, and the flow once those
 * have come.
 */
static bool let_go(struct flows *flows, struct flow *flow)
{
	if (flow->is_alias || last_socket(flow)->closed_ns != STILL_OPEN)
		return true;
	if (!flow->end.cleared_s) {
		clear_memo(flows, flow);
		flow->end.cleared_s = (flows->now_ns + READING_MAX_NS) / NS_PER_SEC + 1;
	}
	return (uint64_t)flow->end.cleared_s * NS_PER_SEC < flows->forget_ns;
}

static bool is_needed(const struct flows *flows, const struct flow *flow)
{
	if (flow->is_alias)
		return flow->alias.until_ns == UINT64_MAX &&
		       flow->seen_ns + LINGER_NS > flows->forget_ns;
	return is_open_connection(flow);
}

static void check_later(struct flows *flows, struct flow *flow)
{
	flow->next_to_check = NULL;
	if (flows->first_to_check)
		flows->last_to_check->next_to_check = flow;
	else
		flows->first_to_check = flow;
	flows->last_to_check = flow;
}

static struct flow *take_next_to_check(struct flows *flows)
{
	struct flow *flow = flows->first_to_check;

	flows->first_to_check = flow->next_to_check;
	return flow;
}

/* Each new flow pays for a look at old ones, so that the table needs no timer. */
static void make_room(struct flows *flows)
{
	for (int checks = 0; checks < CHECKS_PER_FLOW && flows->first_to_check; checks++) {
		struct flow *flow = take_next_to_check(flows);

		if (has_expired(flows, flow) && let_go(flows, flow))
			destroy(flows, flow);
		else
			check_later(flows, flow);
	}
	for (int checks = 0; flows->count >= flows->count_max && flows->first_to_check; checks++) {
		struct flow *flow = take_next_to_check(flows);

		if (checks < CHECKS_WHEN_FULL && is_needed(flows, flow))
			check_later(flows, flow);
		else
			destroy(flows, flow);
	}
}

static struct flow *add_flow(struct flows *flows, const struct tuple *tuple)
{
	struct flow **bucket = flows_bucket(flows, tuple), *flow;

	make_room(flows);
	flow = malloc(sizeof(*flow));
	if (!flow)
		return NULL;
	*flow = (struct flow){ .tuple = *tuple, .next = *bucket };
	*bucket = flow;
	flows->count++;
	check_later(flows, flow);
	return flow;
}

static struct flow *find_end(struct flows *flows, const struct flow_clue *clue)
{
	struct flow *flow = *flows_bucket(flows, &clue->tuple);

	while (flow && (flow->is_alias || flow->netns != clue->netns ||
			!tuples_equal(&flow->tuple, &clue->tuple)))
		flow = flow->next;
	return flow;
}

/* Takes over the reference to the socket. */
static bool add_socket(struct flows *flows, struct flow *flow, struct socket *socket,
		       const struct clue *clue)
{
	struct span *last = timeline_last(&flow->end.sockets);
	struct span span = { .since_ns = clue->boot_ns, .how = clue->how, .holder = socket };

	/* What is only known to be old says nothing against a socket that is still open. */
	if (last &&
	    (last->holder == socket || (clue->how == FLOW_OLD && last->how != FLOW_OFFERED &&
					socket_is_in_use(last->holder)))) {
		socket_release(socket);
		return true;
	}
	/* The connection that the listener offered, which began with the SYN. */
	if (last && last->how == FLOW_OFFERED && clue->how != FLOW_OFFERED && !socket->created_ns) {
		socket_set_listener(socket, last->holder);
		last->holder = socket;
		last->how = FLOW_RECEIVED;
		return true;
	}
	if (!last && clue->how == FLOW_OLD && socket->closed_ns == STILL_OPEN)
		span.since_ns = socket->created_ns;
	return timeline_add(&flow->end.sockets, span, flows->forget_ns, socket_release);
}

bool flows_add_end(struct flows *flows, const struct flow_clue *clue)
{
	struct socket *socket = sockets_hold(flows->sockets, &clue->clue);
	struct flow *flow = find_end(flows, clue);

	if (!socket) {
		bool is_full = flows->sockets->count == flows->sockets->count_max;

		/* Better no owner than the one before. */
		if (flow)
			flow->end.over_ns = clue->clue.boot_ns;
		/* Closed sockets go only with their flows, so the table would stay full. */
		make_room(flows);
		return is_full;
	}
	if (!flow) {
		flow = add_flow(flows, &clue->tuple);
		if (!flow) {
			socket_release(socket);
			return false;
		}
		flow->netns = clue->netns;
		flow->end = (struct end){ .serial = ++flows->last_serial, .memo = clue->memo };
	}
	flow->end.cleared_s = 0;
	return add_socket(flows, flow, socket, &clue->clue);
}

/* A tuple has one translation at a time, so a new one ends the old, should that news be missed. */
static bool set_alias(struct flows *flows, const struct tuple *tuple, const struct alias *news)
{
	const bool ended = news->until_ns != UINT64_MAX;
	struct flow *flow;
	bool known = false;

	for (flow = *flows_bucket(flows, tuple); flow; flow = flow->next) {
		if (!flow->is_alias || flow->alias.until_ns != UINT64_MAX ||
		    !tuples_equal(&flow->tuple, tuple))
			continue;
		if (tuples_equal(&flow->alias.other, &news->other)) {
			flow->alias.until_ns = news->until_ns;
			known = true;
		} else if (!ended) {
			flow->alias.until_ns = flows->news_ns;
		}
	}
	if (known || ended)
		return true;
	flow = add_flow(flows, tuple);
	if (!flow)
		return false;
	flow->is_alias = true;
	flow->alias = *news;
	return true;
}

bool flows_translate(struct flows *flows, const struct translation *translation)
{
	const struct tuple translated = mirror_of(&translation->reply);
	struct alias news = { .other = translated,
			      .since_ns = flows->earlier_news_ns,
			      .until_ns = UINT64_MAX };

	if (translation->ended)
		news.until_ns = flows->news_ns + LAST_PACKET_NS;
	if (!set_alias(flows, &translation->original, &news))
		return false;
	news.other = translation->original;
	return set_alias(flows, &translated, &news);
}

void flows_clear(struct flows *flows, bool aliases)
{
	for (uint32_t left = flows->count; left && flows->first_to_check; left--) {
		struct flow *flow = take_next_to_check(flows);

		if (flow->is_alias == aliases)
			destroy(flows, flow);
		else
			check_later(flows, flow);
	}
}
