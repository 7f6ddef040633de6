// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "quic_hello.h"

#include <string.h>
#include <sys/param.h>

#include "hash.h"
#include "hello.h"
#include "names.h"

enum frame_type { PADDING, PING, ACK, ACK_WITH_ECN, CRYPTO = 6 };

static bool skip_numbers(struct quic_cursor *frames, uint64_t count)
{
	uint64_t number;

	while (count && quic_take_number(frames, &number))
		count--;
	return !count;
}

/* Returns false at the end, at damage, and at a frame that closes the connection. */
static bool add_frame(struct partial_hello *hello, struct quic_cursor *frames)
{
	uint64_t type, ranges, offset, len;

	while (frames->at < frames->end && *frames->at == PADDING)
		frames->at++;
	if (!quic_take_number(frames, &type))
		return false;
	if (type == ACK || type == ACK_WITH_ECN)
		return skip_numbers(frames, 2) && quic_take_number(frames, &ranges) &&
		       skip_numbers(frames, 1 + 2 * ranges + (type == ACK ? 0 : 3));
	if (type != CRYPTO)
		return type == PING;
	if (!quic_take_number(frames, &offset) || !quic_take_number(frames, &len) ||
	    !quic_take_bytes(frames, len))
		return false;
	gather_add(hello, offset, frames->at - len, len);
	return true;
}

bool quic_add_frames(struct partial_hello *hello, struct quic_cursor frames,
		     char name[IPRING_SERVER_NAME_SIZE])
{
	const uint32_t had = hello->len;

	while (add_frame(hello, &frames))
		;
	if (hello->len == had ||
	    !read_handshake_name(hello->bytes, hello->len, hello->len >= HELLO_MAX, name))
		return false;
	gather_finish(hello);
	return true;
}

/* Connections that share a socket differ in the id that the client has chosen for itself. */
static struct stream with_client_id(struct stream stream, const struct quic_id *id)
{
	uint64_t words[3] = { 0 };

	memcpy(words, id, sizeof(*id));
	stream.path = hash_add(stream.path, hash_words(words, ARRAY_SIZE(words)));
	return stream;
}

/* The way back to the client, without a path, since answers may take another. */
static struct stream answers_to(const struct stream *stream, const struct quic_id *client)
{
	struct stream back = { .sport = stream->dport,
			       .dport = stream->sport,
			       .family = stream->family,
			       .protocol = stream->protocol };

	memcpy(back.src, stream->dst, sizeof(back.src));
	memcpy(back.dst, stream->src, sizeof(back.dst));
	return with_client_id(back, client);
}

static bool is_answer(struct gatherer *gatherer, struct stream stream,
		      const struct quic_initial *packet)
{
	stream.path = stream.direction = 0;
	stream = with_client_id(stream, &packet->destination);
	return gather_find(gatherer, &stream);
}

static bool add_initial(struct gatherer *gatherer, const struct stream *ends,
			const struct quic_initial *packet, char *name)
{
	const struct stream stream = with_client_id(*ends, &packet->source);
	struct partial_hello *hello = gather_find(gatherer, &stream);
	struct quic_cursor frames;
	uint8_t room[HELLO_MAX];
	struct stream answers;

	/* The keys stay when the client takes up the server's id. Only a Retry changes them. */
	if (hello && quic_open_initial(packet, &hello->keys_id, room, &frames))
		return quic_add_frames(hello, frames, name);
	if (is_answer(gatherer, *ends, packet))
		return false;
	if (!quic_open_initial(packet, &packet->destination, room, &frames)) {
		/* It waits for nothing, and so counts as a hello that could not be named. */
		if (!hello)
			gather_begin(gatherer, &stream);
		return false;
	}
	/* The server's Initial packets will not open, and are no hellos. */
	answers = answers_to(ends, &packet->source);
	gather_finish(gather_begin(gatherer, &answers));
	hello = gather_begin(gatherer, &stream);
	hello->keys_id = packet->destination;
	return quic_add_frames(hello, frames, name);
}

/*
 * Nothing says where joined datagrams end, and padding or other packets may lie between. So the
 * next Initial is found by having the same version.
 */
static bool step_to_next(struct quic_initial *packet, const uint8_t *end)
{
	const uint8_t *version = packet->bytes + 1, *at = packet->bytes + packet->len;

	while (at < end && (at = memmem(at + 1, end - at - 1, version, sizeof(uint32_t))))
		if (quic_parse_initial(at - 1, end - at + 1, packet))
			return true;
	return false;
}

bool quic_add_payload(struct gatherer *gatherer, const struct stream *stream, const uint8_t *bytes,
		      size_t len, char name[IPRING_SERVER_NAME_SIZE])
{
	const uint8_t *end = bytes + MIN(len, HELLO_MAX);
	struct quic_initial packet;

	if (!quic_parse_initial(bytes, end - bytes, &packet))
		return false;
	while (!add_initial(gatherer, stream, &packet, name))
		if (!step_to_next(&packet, end))
			return false;
	return true;
}
