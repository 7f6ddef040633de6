// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "names.h"

#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "decode.h"
#include "gather.h"
#include "hash.h"
#include "quic_hello.h"

/* What is known of a TCP stream that needs no place in the gatherer. Newer ones push it out. */
struct mark {
	uint32_t seq;
	uint16_t tag; /* more bits of the hash, and never 0 */
	bool at_syn;  /* seq is that of the first byte; otherwise the last hello ended there */
};

struct segment {
	const uint8_t *bytes;
	size_t len;
	uint32_t seq;
	bool cut; /* so whatever follows is of no use */
};

struct hellos {
	struct gatherer *gatherer;
	char name[IPRING_SERVER_NAME_SIZE];
	bool found_name, saw_cut;
	struct mark marks[1 << HELLO_BUCKET_BITS];
};

struct hellos *hellos_new(size_t memory)
{
	struct hellos *hellos = calloc(1, sizeof(*hellos));

	if (hellos)
		hellos->gatherer = gatherer_new(memory - MIN(memory, sizeof(*hellos)));
	if (hellos && hellos->gatherer)
		return hellos;
	free(hellos);
	return NULL;
}

void hellos_free(struct hellos *hellos)
{
	if (hellos)
		gatherer_free(hellos->gatherer);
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

static struct stream stream_of(const struct ipring_packet *outer, const struct ipring_packet *inner,
			       unsigned int depth)
{
	const struct ipring_packet *packet = depth ? &inner[depth - 1] : outer;
	struct stream stream = { .path = path_of(outer, inner, depth),
				 .sport = packet->sport,
				 .dport = packet->dport,
				 .family = packet->family,
				 .protocol = packet->proto,
				 .direction = packet->direction };

	memcpy(stream.src, packet->src, packet->family == AF_INET6 ? 16 : 4);
	memcpy(stream.dst, packet->dst, packet->family == AF_INET6 ? 16 : 4);
	return stream;
}

/* Where the segment is gathered, or NULL. syn is the stream's mark if that is at its SYN. */
static struct partial_hello *hello_for(struct gatherer *gatherer, const struct stream *stream,
				       const struct segment *segment, bool begins,
				       const struct mark *syn)
{
	/* A hello that begins further on would have too little room left. */
	const uint32_t reach = begins ? HELLO_MAX - REQUEST_MAX : HELLO_MAX;
	const bool follows_syn = syn && segment->seq - syn->seq < reach;
	struct partial_hello *hello = gather_find(gatherer, stream);

	if (hello && !hello->finished && segment->seq - hello->seq < reach)
		return hello;
	if (!follows_syn && !begins)
		return NULL;
	hello = gather_begin(gatherer, stream);
	hello->seq = follows_syn ? syn->seq : segment->seq;
	hello->awaited = false;
	return hello;
}

/* Returns whether the hello is over, and then the name is set. */
static bool gather_segment(struct partial_hello *hello, const struct segment *segment, bool begins,
			   char *name)
{
	const uint32_t offset = segment->seq - hello->seq;
	enum progress progress;

	/* What came before it is no hello, or has a gap. */
	if (begins && offset > hello->from && (!hello->awaited || offset > hello->len)) {
		hello->from = offset;
		gather_skip(hello, offset);
	}
	if (!gather_add(hello, offset, segment->bytes, segment->len) &&
	    (!segment->cut || offset > hello->len))
		return false;
	if (hello->size < hello->len) /* out of memory */
		return false;
	progress = read_stream_name(hello->bytes + hello->from, hello->len - hello->from,
				    segment->cut || hello->len == HELLO_MAX, name);
	hello->awaited = progress == HELLO_GOES_ON;
	return progress == HELLO_IS_OVER;
}

/* Returns whether the segment ends a hello. */
static bool add_segment(struct hellos *hellos, const struct stream *stream,
			const struct segment *segment, bool opens)
{
	const uint64_t hash = stream_hash(stream);
	const uint16_t tag = hash | 1;
	const bool begins = hello_kind_at(segment->bytes, segment->len);
	struct mark *mark = &hellos->marks[hash >> (64 - HELLO_BUCKET_BITS)];
	struct partial_hello *hello;
	uint32_t end = segment->seq + segment->len;

	if (opens)
		*mark = (struct mark){ .seq = segment->seq, .tag = tag, .at_syn = true };
	if (!segment->len)
		return false;
	if (begins &&
	    read_stream_name(segment->bytes, segment->len, segment->cut, hellos->name) ==
		    HELLO_IS_OVER &&
	    *hellos->name) {
		hello = gather_find(hellos->gatherer, stream);
	} else {
		hello = hello_for(hellos->gatherer, stream, segment, begins,
				  mark->tag == tag && mark->at_syn ? mark : NULL);
		if (!hello)
			return false;
		if (!gather_segment(hello, segment, begins, hellos->name)) {
			/* No name is missing if part of a hello that was read is sent again. */
			if (mark->tag == tag && !mark->at_syn &&
			    mark->seq - hello->seq - hello->len < HELLO_MAX)
				hello->awaited = false;
			return false;
		}
		end = hello->seq + hello->len;
	}
	if (hello)
		gather_finish(hello);
	*mark = (struct mark){ .seq = end, .tag = tag };
	return true;
}

/* Returns whether the packet ends a hello. */
static bool add_tcp(struct hellos *hellos, const struct stream *stream,
		    const struct ipring_packet *packet)
{
	const uint8_t flags = packet->tcp.flags;
	struct segment segment = {
		.seq = packet->tcp.seq + !!(flags & IPRING_TCP_SYN),
		.cut = packet->captured < packet->len || packet->more_fragments,
	};

	if (packet->len > (uint32_t)packet->ip_header_len + packet->l4_header_len) {
		segment.bytes = ipring_payload(packet, &segment.len);
		hellos->saw_cut |= packet->captured < packet->len;
	}
	return add_segment(hellos, stream, &segment,
			   (flags & (IPRING_TCP_SYN | IPRING_TCP_ACK)) == IPRING_TCP_SYN);
}

static bool add_udp(struct hellos *hellos, const struct ipring_packet *outer,
		    const struct ipring_packet *inner, unsigned int depth)
{
	const struct ipring_packet *packet = depth ? &inner[depth - 1] : outer;
	struct stream stream;
	size_t len;
	const uint8_t *bytes = ipring_payload(packet, &len);

	hellos->saw_cut |= packet->captured < packet->len;
	if (!len || !(*bytes & QUIC_LONG_HEADER))
		return false;
	stream = stream_of(outer, inner, depth);
	return quic_add_payload(hellos->gatherer, &stream, bytes, len, hellos->name);
}

const char *hellos_add(struct hellos *hellos, const struct ipring_packet *outer, uint32_t flags)
{
	struct ipring_packet inner[IPRING_TUNNEL_DEPTH_MAX];
	unsigned int depth = flags & IPRING_TUNNELS ? decode_tunnels(outer, flags, inner) : 0;
	const struct ipring_packet *packet = depth ? &inner[depth - 1] : outer;
	bool over = false;

	if (packet->has & IPRING_HAS_TCP) {
		const struct stream stream = stream_of(outer, inner, depth);

		over = add_tcp(hellos, &stream, packet);
	} else if (packet->proto == IPPROTO_UDP && packet->has & IPRING_HAS_PORTS) {
		over = add_udp(hellos, outer, inner, depth);
	}
	if (!over || !*hellos->name)
		return NULL;
	hellos->found_name = true;
	return hellos->name;
}

bool hellos_lacked_payload(const struct hellos *hellos)
{
	return hellos->saw_cut && !hellos->found_name;
}

uint64_t hellos_unfinished(const struct hellos *hellos)
{
	return gather_unfinished(hellos->gatherer);
}
