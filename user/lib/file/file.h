/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* Reads pcap and pcapng files, and merges them by time. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>
#include <sys/types.h>

#include "error.h"
#include "ipring.h"
#include "owner/owner.h"
#include "pcapng.h"

/*
 * input.c: a file or a pipe, compressed or not, read a whole record at a time without ever waiting.
 */

struct input {
	uint8_t *next;
	uint8_t *end;
	uint8_t *buffer; /* NULL until the first read */
	size_t capacity;
	uint64_t read_so_far;	   /* after unpacking */
	uint64_t to_skip;	   /* of what is still to be read */
	struct unpacker *unpacker; /* NULL unless the file is compressed */
	ssize_t *spare_memory;	   /* for it; the file set's */
	uint64_t file_read;	   /* before unpacking */
	unsigned int pieces;
	bool peeking; /* only the first records are wanted, so little is read at once */

	uint64_t size; /* 0 for a pipe */
	int fd;
	char *reopen_path; /* or NULL; see input_release_fd() */
	dev_t device;
	ino_t inode;
	bool can_wait; /* so it can be polled */
	bool can_rewind;
};

/* "-" is standard input. input_close() is due even if this fails, and may be repeated. */
int input_open(struct input *input, const char *path);
void input_close(struct input *input);

/* These two are for an input that can rewind. Rewinding frees the buffers. */
void input_rewind(struct input *input);
/* Gives up the descriptor: each read opens the file anew, and fails if it has been replaced. */
int input_release_fd(struct input *input, const char *path);

/* Takes the file for compressed. Call it after input_need() for no more than the magic number. */
int input_unpack(struct input *input);

int input_fill(struct input *input, size_t len);

/*
 * Makes len bytes available at input->next, which may move. Returns 0, -EAGAIN if a pipe is empty,
 * -EINTR to be called again, -ENODATA at the end of the file, -EILSEQ for the unpacker's fault, or
 * another negative errno.
 */
static inline int input_need(struct input *input, size_t len)
{
	return (size_t)(input->end - input->next) >= len ? 0 : input_fill(input, len);
}

/* Passes over bytes, whether or not they have been read. */
void input_skip(struct input *input, uint64_t len);

/* In the unpacked bytes. */
static inline uint64_t input_offset(const struct input *input)
{
	return input->read_so_far - (input->end - input->next);
}

/* In the file as it is stored, so it compares with the size. */
static inline uint64_t input_progress(const struct input *input)
{
	return input->unpacker ? input->file_read : input_offset(input);
}

/* stored_owners.c: makes owners of the comments on a file's packets. pcapng.h tells their form. */

/* It does not end in NUL. */
struct comment {
	const char *text;
	size_t len;
};

/* Begins zeroed, but for choice. */
struct file_owners {
	struct owner_choice *choice;
	void *known;		  /* a tree of struct known_owner */
	struct known_owner *last; /* the one that was found last, or NULL */
	size_t known_bytes;
	struct told_cgroup *cgroups; /* PCAPNG_CGROUP_SLOTS of them, or NULL */
	uint64_t cgroups_told;
	bool seen;	   /* a packet had an owner */
	bool lacks_cgroup; /* a packet named a cgroup that none had told */
};

/* What a packet says of its owner, which lasts until the next packet is read. */
struct stored_owner {
	const struct ipring_owner *owner;
	uint64_t connection;
	bool from_owner;
};

/*
 * cgroup.text is NULL if the packet has no such comment. Leaves found->owner alone if it is
 * someone else's, or damaged. Fails only for lack of memory.
 */
int file_owners_read(struct file_owners *owners, struct comment owner, struct comment cgroup,
		     struct stored_owner *found);
void file_owners_free(struct file_owners *owners);

/*
 * shared_interfaces.c: the interfaces of files that are merged. Those of one host, name and link
 * type are one, as in the files of a rotated series. Where a section has several such, its second
 * is every section's second.
 */

/* What a file tells of the host that captured it. */
struct host {
	uint64_t hash; /* 0 if nothing */
	bool named;    /* by ipring's own comment */
};

struct shared_interface {
	struct ipring_interface iface; /* owns its name */
	uint64_t dropped;
	uint64_t host; /* its hash, or 0 for the first that is named */
	uint32_t link_type;
	uint32_t ordinal; /* among the like ones of a section, from 0 */
	/* In the one of ordinal 0: the section that described it last, and how often. */
	uint64_t section;
	uint32_t times_described;
};

/* Begins zeroed. */
struct shared_interfaces {
	void *tree;
	struct shared_interface **by_slot;
	uint32_t count, capacity;
	uint64_t sections; /* numbers them, from 1 */
	uint64_t first_named_host;
};

/* Finds or adds the one that a section's own interface stands for. NULL if memory is short. */
struct shared_interface *shared_interfaces_meet(struct shared_interfaces *all, uint64_t section,
						const struct ipring_interface *own,
						uint32_t link_type, struct host host);
void shared_interfaces_free(struct shared_interfaces *all);

/* reader.c: what the file source asks of a format: pcapng.c, or pcap.c for the classic one. */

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
	/* The file is merged, or a frame may have an owner, an annotation or a drop's reason. */
	bool has_extras;
	struct file_owners owners;
	struct stored_owner owner; /* set by a frame that has one, and cleared by who takes it */
	struct stored_drop {
		char reason[IPRING_DROP_NAME_MAX + 1], at[IPRING_DROP_NAME_MAX + 1];
		bool is_set; /* likewise */
	} drop;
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

/*
 * annotations.c: what pcapng files hold besides packets, for IPRING_ANNOTATIONS: comments and other
 * options, TLS secrets, and host names. All of it is put into this host's byte order.
 */

/* Of all the files of a capture. Begins zeroed. */
struct annotations {
	void *tree; /* holds each only once, since every file of a series repeats them */
	struct kept_annotation *_Atomic first, *last; /* those for ipring_next_annotation() */
	size_t bytes, section_bytes;
	uint64_t left_out;
	bool headers_only; /* secrets and names are not wanted, since they reveal payload */
	bool has_blocks;
};

void annotations_free(struct annotations *annotations);
const struct ipring_annotation *annotations_next(const struct annotations *annotations,
						 const struct ipring_annotation *previous);

/* The rest needs reader->annotations. Those that return int fail only for lack of memory. */

/* Counts something that cannot be kept, and returns 0. */
int annotations_leave_out(struct reader *reader);
/* Adds an option of a block of this type to reader->gathered, which is emptied by who takes it. */
int annotations_add_option(struct reader *reader, uint32_t type, uint16_t code, struct body value);
/* Takes what is gathered. *kept lasts as long as the capture, and is NULL if there is nothing. */
int annotations_keep_interface(struct reader *reader, const struct ipring_annotation **kept);
int annotations_add_section_option(struct reader *reader, uint16_t code, struct body value);
/* For a block of a type that the reader has no use for. */
int annotations_add_block(struct reader *reader, uint32_t type, struct body body);

/*
 * capture_file.c: one of the files that a capture reads: tells its format, and puts its faults into
 * words.
 */

struct capture_file {
	struct reader reader; /* reader.read tells the format at its first call */
	char *name;	      /* for messages */

	/* For the merge. */
	struct stored_frame frame; /* the next to be delivered; before that, only its time */
	bool has_frame, begun;
	LIST_ENTRY(capture_file) among_begun;
	size_t rank; /* decides between frames of the same time */
};

/*
 * file begins zeroed. shared is NULL for a lone file, and annotations unless they are wanted.
 * capture_file_free() is due even if this fails.
 */
int capture_file_open(struct capture_file *file, const char *path, struct owner_choice *choice,
		      struct shared_interfaces *shared, struct annotations *annotations,
		      struct ipring_error *error);

/* Fails as reader.read does. */
int capture_file_tell_format(struct capture_file *file);

/* Takes an error of reader.read. Returns 0 if it is the file's proper end; otherwise fails. */
int capture_file_explain(const struct capture_file *file, int err, struct ipring_error *error);

/* Forgets and frees all that was read. */
void capture_file_rewind(struct capture_file *file);
/* Leaves only the name. */
void capture_file_close(struct capture_file *file);
void capture_file_free(struct capture_file *file);

/*
 * file_set.c: the files of a capture, merged by time: the next frame is always the earliest of each
 * file's next. A file takes buffers only from its first frame's time to its end.
 */

/* What has been read of some files. */
struct file_totals {
	uint64_t bytes, dropped;
	bool has_owners, lacks_cgroup;
};

struct file_set {
	ssize_t spare_memory; /* see unpacker_new(); set it before opening */
	struct capture_file *files;
	size_t count;
	struct capture_file **heap; /* those that have not ended; the first is the current one */
	size_t remaining;
	LIST_HEAD(, capture_file) begun;     /* those of the heap that have been read from */
	struct shared_interfaces interfaces; /* empty for a lone file */
	struct annotations annotations;
	bool keeps_annotations;
	uint64_t size; /* 0 if any is a pipe */
	bool reopens_files;
	struct file_totals ended;
};

/* set begins zeroed. file_set_close() is due even if this fails. */
int file_set_open(struct file_set *set, const struct ipring_options *options,
		  struct owner_choice *choice, struct ipring_error *error);
void file_set_close(struct file_set *set);

static inline struct capture_file *file_set_current(const struct file_set *set)
{
	return set->heap[0];
}

/* Makes the file with the next frame the current one, or fails as the current one's reader did. */
int file_set_read(struct file_set *set, struct stored_frame *frame);

/* Closes the current file. Another must remain. */
void file_set_drop_current(struct file_set *set);

struct file_totals file_set_totals(const struct file_set *set);

/*
 * local_networks.c: the host's own networks, which give a direction to packets that were stored
 * without one.
 */

struct local_networks {
	struct network {
		uint8_t address[16];
		uint8_t bits;
		bool ipv6;
	} *networks; /* to free() */
	size_t count;
};

/* text is "NET[,NET...]". */
int local_parse(struct local_networks *local, const char *text, struct ipring_error *error);

/* A packet with both ends local, or neither, has none. */
enum ipring_direction local_direction(const struct local_networks *local,
				      const struct ipring_packet *packet);
