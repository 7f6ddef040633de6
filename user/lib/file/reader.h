/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What the file source asks of a format: pcapng.c, or pcap.c for the classic one. */
#include "error.h"
#include "input.h"
#include "pcapng.h"
#include "shared_interfaces.h"
#include "stored_owners.h"

struct file_interface {
	struct ipring_interface iface;	 /* owns its name */
	struct shared_interface *shared; /* NULL unless files are merged */
	uint64_t dropped;
	uint64_t device_drops, system_drops; /* as its statistics tell them */
	uint64_t packet_drops;		     /* as its packets tell them */
	uint32_t link_type;
	const struct converter *converter; /* if set, link_type is what it makes of the frames */
	uint32_t snaplen;
	uint64_t ticks_per_second;
	int64_t offset_seconds;
	bool unsupported; /* and the user has been told */
};

/* A frame as the file has it. It lasts until the next is read. */
struct stored_frame {
	struct file_interface *interface;
	const uint8_t *bytes;
	uint64_t time_ns;
	uint32_t captured, len;
	uint16_t segments;
	uint8_t direction;
};

struct reader {
	struct input input;
	/* Returns 0, or fails as input_need() does, or with -EBADMSG and damage set. */
	int (*read)(struct reader *reader, struct stored_frame *frame);
	struct ipring_error damage;
	uint64_t record_offset; /* of the one being read */
	bool swapped;		/* the file's byte order is not ours */
	bool drops_repeated;	/* the section's statistics give one number as both kinds of drop */

	struct file_interface *interfaces; /* of the current section */
	uint32_t interface_count, interface_capacity;
	uint32_t named_count; /* the last of them, which only the headers of packets name */
	struct conversion *conversion;	  /* or NULL; see links/convert.h */
	struct shared_interfaces *shared; /* NULL unless files are merged */
	uint64_t section;		  /* its number among those of all the files */
	struct host host;		  /* as the section describes it */
	uint64_t dropped;
	/* The file is merged, or a frame may have an owner or an annotation. */
	bool has_extras;
	struct file_owners owners;
	struct stored_owner owner; /* set by a frame that has one, and cleared by who takes it */
	struct annotations *annotations;   /* NULL unless they are wanted */
	struct ipring_annotation gathered; /* after a frame is read, its own; owns its bytes */

	const struct classic_format *classic_format; /* NULL for pcapng */
	uint16_t classic_minor_version;
};

#define damaged(reader, ...) fail(&(reader)->damage, -EBADMSG, __VA_ARGS__)

static inline uint64_t add_saturating(uint64_t a, uint64_t b)
{
	return b > UINT64_MAX - a ? UINT64_MAX : a + b;
}

static inline uint16_t reader_u16(const struct reader *reader, const uint8_t *bytes)
{
	uint16_t value;

	memcpy(&value, bytes, sizeof(value));
	return reader->swapped ? __builtin_bswap16(value) : value;
}

static inline uint32_t reader_u32(const struct reader *reader, const uint8_t *bytes)
{
	uint32_t value;

	memcpy(&value, bytes, sizeof(value));
	return reader->swapped ? __builtin_bswap32(value) : value;
}

/* A block's body, or a part of it. */
struct body {
	const uint8_t *bytes;
	uint32_t len;
};

static inline struct body after(struct body body, uint32_t len)
{
	return (struct body){ body.bytes + len, body.len - len };
}

/* Returns a pcapng option's code, which is PCAPNG_END also for one that overruns the block. */
static inline uint16_t take_option(const struct reader *reader, struct body *options,
				   struct body *value)
{
	if (options->len < 4)
		return PCAPNG_END;
	*value = (struct body){ options->bytes + 4, reader_u16(reader, options->bytes + 2) };
	if (value->len > options->len - 4)
		return PCAPNG_END;
	*options = after(*options, 4 + PCAPNG_PADDED(value->len));
	return reader_u16(reader, value->bytes - 4);
}

/* name need not end in NUL. Returns NULL if memory is short. */
struct file_interface *reader_add_interface(struct reader *reader, uint32_t link_type,
					    const char *name, size_t name_len, struct host host);
void reader_forget_interfaces(struct reader *reader);
/* Makes way for an interface that the file describes, whose index must be its id. */
void reader_forget_named_interfaces(struct reader *reader);

int pcapng_read(struct reader *reader, struct stored_frame *frame);

/* Whether a file's first four bytes are classic pcap's. If so, classic_read() may follow. */
bool classic_recognize(struct reader *reader, const uint8_t *magic);
int classic_read(struct reader *reader, struct stored_frame *frame);

/*
 * Decodes a frame's packet. Returns 1, 0 with only its direction and ethertype set if it is of none
 * of these families, -ENODATA if it is too short to tell, or -EPROTONOSUPPORT for an unknown link
 * type.
 */
int link_decode(const struct stored_frame *frame, uint32_t families, struct ipring_packet *packet);
