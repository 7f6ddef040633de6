// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tcp.h"

#include <stdlib.h>

static int init_generation(struct tcp_generation *generation, uint32_t capacity)
{
	generation->states = calloc(capacity, sizeof(*generation->states));
	if (!generation->states)
		return -ENOMEM;
	return flow_hash_init(&generation->keys, capacity);
}

int tcp_connections_init(struct tcp_connections *connections, uint32_t capacity)
{
	return init_generation(&connections->young, capacity) ?:
		       init_generation(&connections->old, capacity);
}

void tcp_connections_free(struct tcp_connections *connections)
{
	flow_hash_free(&connections->young.keys);
	flow_hash_free(&connections->old.keys);
	free(connections->young.states);
	free(connections->old.states);
}

void tcp_connections_age(struct tcp_connections *connections)
{
	struct tcp_generation forgotten = connections->old;

	connections->old = connections->young;
	connections->young = forgotten;
	flow_hash_keep(&connections->young.keys, 0);
}

struct tcp_connection *tcp_connections_add(struct tcp_connections *connections, struct key key)
{
	struct tcp_generation *young = &connections->young;
	const struct tcp_connection *known = tcp_connection_in(&connections->old, &key);
	struct tcp_connection *state =
		&young->states[flow_hash_row(&young->keys, key) - young->keys.rows];

	*state = known ? *known : (struct tcp_connection){ 0 };
	return state;
}
