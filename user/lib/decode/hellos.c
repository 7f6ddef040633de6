// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "names.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "bytes.h"
#include "decode.h"
#include "hash.h"
#include "hello.h"
#include "memory_bound.h"

/* With HELLO_MAX bytes in each place, that is 32 MiB. */
#define SETS_MAX       128
#define PLACES_PER_SET 16

/* One way of a connection, where it is seen: a packet that passes twice gets its name twice. */
struct stream {
	uint8_t src[16], dst[16];
	uint64_t path; /* a hash of the interface, VLANs and tunnels: tenants may share addresses */
	uint16_t sport, dport;
	uint16_t family, direction;
};

/* A hello that waits for its next segment. */
struct unfinished {
	struct stream stream;
	uint8_t *bytes;
	uint64_t serial; /* the oldest has the lowest, and a free place 0 */
	uint32_t seq, len;
	enum hello_kind kind;
};

struct segment {
	const uint8_t *bytes;
	size_t len;
	uint32_t seq;
	bool cut; /* so whatever follows is of no use */
};

struct hellos {
	char name[IPRING_SERVER_NAME_SIZE];
	uint64_t serial;
	uint32_t waiting, set_count;
	bool found_name, saw_cut;
	struct unfinished sets[SETS_MAX][PLACES_PER_SET];
};

struct hellos *hellos_new(size_t memory)
{
	struct hellos *hellos = calloc(1, sizeof(*hellos));

	if (hellos)
		hellos->set_count = memory_fit(
			memory, PLACES_PER_SET * (HELLO_MAX + sizeof(struct unfinished)), SETS_MAX);
	return hellos;
}

static void release(struct hellos *hellos, struct unfinished *place)
{
	if (!place->serial)
		return;
	free(place->bytes);
	*place = (struct unfinished){ 0 };
	hellos->waiting--;
}

void hellos_free(struct hellos *hellos)
{
	for (size_t set = 0; hellos && set < ARRAY_SIZE(hellos->sets); set++)
		for (size_t i = 0; i < PLACES_PER_SET; i++)
			release(hellos, &hellos->sets[set][i]);
	free(hellos);
}

static uint64_t path_of(const struct ipring_packet *outer, const struct ipring_packet *inner,
			unsigned int depth)
{
	uint64_t path = hash_add(hash_add(0, outer->iface->serial), outer->iface->index);

	for (unsigned int i = 0; i <= depth; i++) {
		const struct ipring_packet *layer = i ? &inner[i - 1] : outer;

		path = hash_add(path, (uint64_t)layer->tunnel.type << 32 | layer->tunnel.id);
		for (unsigned int tag = 0; tag < layer->vlan_count; tag++)
			path = hash_add(path, layer->vlan[tag] + 1);
	}
	return path;
}

static struct stream stream_of(const struct ipring_packet *packet, uint64_t path)
{
	struct stream stream = { .path = path,
				 .sport = packet->sport,
				 .dport = packet->dport,
				 .family = packet->family,
				 .direction = packet->direction };

	memcpy(stream.src, packet->src, packet->family == AF_INET6 ? 16 : 4);
	memcpy(stream.dst, packet->dst, packet->family == AF_INET6 ? 16 : 4);
	return stream;
}

/* The stream's place, or else the one that it would take. */
static struct unfinished *place_for(struct hellos *hellos, const struct stream *stream, bool *found)
{
	uint64_t words[sizeof(*stream) / sizeof(uint64_t)];
	struct unfinished *set, *oldest;

	memcpy(words, stream, sizeof(words));
	oldest = set =
		hellos->sets[hash_below(hash_words(words, ARRAY_SIZE(words)), hellos->set_count)];
	for (struct unfinished *place = set; place < set + PLACES_PER_SET; place++) {
		*found = place->serial && !memcmp(&place->stream, stream, sizeof(*stream));
		if (*found)
			return place;
		if (place->serial < oldest->serial)
			oldest = place;
	}
	return oldest;
}

static size_t limit_of(enum hello_kind kind)
{
	return kind == HELLO_TLS ? HELLO_MAX : REQUEST_MAX;
}

/* Returns whether the hello is over, and then the name is set. */
static bool read_name(struct hellos *hellos, enum hello_kind kind, const uint8_t *bytes, size_t len,
		      bool cut)
{
	bool last = cut || len >= limit_of(kind);

	len = MIN(len, limit_of(kind));
	if (kind == HELLO_TLS)
		return read_hello_name(bytes, len, last, hellos->name);
	return read_request_name(bytes, len, last, hellos->name);
}

/* Returns false if the segment has nothing new, or lies after a gap. */
static bool append(struct unfinished *place, const struct segment *segment)
{
	uint32_t offset = segment->seq - place->seq;
	size_t end = MIN(offset + segment->len, limit_of(place->kind));
	uint8_t *bytes;

	if (offset > place->len)
		return false;
	if (end <= place->len)
		return segment->cut;
	bytes = realloc(place->bytes, end);
	if (!bytes)
		return false;
	memcpy(bytes + place->len, segment->bytes + (place->len - offset), end - place->len);
	place->bytes = bytes;
	place->len = end;
	return true;
}

/* Returns whether the segment ends a hello. */
static bool add_segment(struct hellos *hellos, const struct ipring_packet *outer,
			const struct ipring_packet *inner, unsigned int depth,
			const struct segment *segment)
{
	struct unfinished *place;
	uint8_t start[8] = { 0 };
	enum hello_kind kind;
	struct stream stream;
	bool found, over;

	memcpy(start, segment->bytes, MIN(segment->len, sizeof(start)));
	kind = hello_kind_of((uint64_t)load_be32(start) << 32 | load_be32(start + 4), segment->len);
	if (!kind && !hellos->waiting)
		return false;
	stream = stream_of(depth ? &inner[depth - 1] : outer, path_of(outer, inner, depth));
	place = place_for(hellos, &stream, &found);
	if (kind && read_name(hellos, kind, segment->bytes, segment->len, segment->cut)) {
		if (found)
			release(hellos, place);
		return true;
	}
	if (kind && (!found || place->seq != segment->seq)) {
		hellos->waiting += !place->serial;
		*place = (struct unfinished){ .stream = stream,
					      .bytes = place->bytes,
					      .serial = ++hellos->serial,
					      .seq = segment->seq,
					      .kind = kind };
		found = true;
	}
	if (!found || !append(place, segment))
		return false;
	over = read_name(hellos, place->kind, place->bytes, place->len, segment->cut);
	if (over)
		release(hellos, place);
	return over;
}

const char *hellos_add(struct hellos *hellos, const struct ipring_packet *packet, uint32_t flags)
{
	struct ipring_packet inner[IPRING_TUNNEL_DEPTH_MAX];
	unsigned int depth = flags & IPRING_TUNNELS ? decode_tunnels(packet, flags, inner) : 0;
	const struct ipring_packet *outer = packet;
	struct segment segment;

	if (depth)
		packet = &inner[depth - 1];
	if (!(packet->has & IPRING_HAS_TCP) ||
	    packet->len <= (uint32_t)packet->ip_header_len + packet->l4_header_len)
		return NULL;
	segment.bytes = ipring_payload(packet, &segment.len);
	segment.seq = packet->tcp.seq + !!(packet->tcp.flags & IPRING_TCP_SYN);
	segment.cut = packet->captured < packet->len || packet->more_fragments;
	hellos->saw_cut |= packet->captured < packet->len;
	if (!segment.len || !add_segment(hellos, outer, inner, depth, &segment) || !*hellos->name)
		return NULL;
	hellos->found_name = true;
	return hellos->name;
}

bool hellos_lacked_payload(const struct hellos *hellos)
{
	return hellos->saw_cut && !hellos->found_name;
}
