// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The ipring_writer calls: the sections, interfaces, packets and drop counts of a pcapng file. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/utsname.h>
#include <time.h>
#include <unistd.h>

#include "array.h"
#include "fileio.h"
#include "hash.h"
#include "pcapng_write.h"
#include "source.h"

/* Lets a file system take large pages. */
#define FLUSH_SIZE (256 << 10)
/* A longer filter is stored with the first interface only. */
#define REPEATED_FILTER_MAX 1024
/* An input file may have millions of interfaces, and only so many are asked at each rotation. */
#define INTERFACES_ASKED_MAX 1024
#define KNOWN_IDS	     1024

/* The interface that was last seen in a slot. */
struct interface_slot {
	uint64_t serial; /* 0 until the current file describes it */
	uint64_t last_serial;
	uint64_t drops_written, drops_in_file;
	uint32_t id, instance;
	uint32_t previous; /* 1 + the slot that the file described before this one, or 0 */
};

struct ipring_writer {
	struct ipring_buffer *buffer;
	struct interface_slot *slots;
	uint32_t slot_count;
	uint16_t link_type; /* 0 until it is chosen */
	/* Without the annotations that each file repeats, which might leave no room for packets. */
	uint64_t file_bytes;
	/* What file_bytes may reach with no further check. 0 before a packet and after an error. */
	uint64_t unchecked_bytes;
	int error;

	struct ipring_writer_options options; /* its strings and capture_options are not kept */
	char *name;			      /* for messages */
	char *filter;			      /* or NULL */
	uint32_t snaplen;		      /* of the capture */
	bool is_live, reads_file;	      /* neither, without a capture */
	char host[sizeof(PCAPNG_HOST_COMMENT) + PCAPNG_HOST_DIGITS];

	/* Unless the caller has a buffer. */
	struct ipring_buffer own_buffer;
	char *memory;
	int fd;

	uint64_t files; /* that were begun */
	bool in_file;
	uint32_t interfaces_in_file;
	uint32_t last_described;			 /* 1 + its slot, or 0 */
	const struct ipring_annotation *last_annotation; /* of those in this file, or NULL */
	uint64_t drops_written;
	struct owner_comments *owners; /* NULL until a packet has an owner */
	/* By serial. Two captures' interfaces may take turns in a slot, and are described once. */
	struct known_id {
		uint64_t serial, file;
		uint32_t id;
	} known_ids[KNOWN_IDS];
};

static int set_error(struct ipring_writer *writer, int err)
{
	writer->unchecked_bytes = 0;
	return writer->error = writer->error ?: err;
}

static void write_own_buffer(void *ctx)
{
	struct ipring_writer *writer = ctx;
	const char *at = writer->memory, *end = writer->own_buffer.cursor;

	while (at < end && !writer->error) {
		ssize_t written = write(writer->fd, at, end - at);

		if (written >= 0)
			at += written;
		else if (errno == EAGAIN)
			poll(&(struct pollfd){ .fd = writer->fd, .events = POLLOUT }, 1, -1);
		else if (errno != EINTR)
			set_error(writer, -errno);
	}
	writer->own_buffer.cursor = writer->memory;
}

int ipring_writer_flush(struct ipring_writer *writer)
{
	writer->options.on_flush(writer->options.ctx);
	return writer->error;
}

/* Ends the block that was made from the cursor on. */
static inline int advance(struct ipring_writer *writer, char *end)
{
	writer->buffer->cursor = end;
	return unlikely(end >= writer->buffer->flush_at) ? ipring_writer_flush(writer) : 0;
}

/* The same for a block that counts toward the file's size. */
static inline int commit(struct ipring_writer *writer, char *end)
{
	writer->file_bytes += end - writer->buffer->cursor;
	return advance(writer, end);
}

/* libpcap wants one link type a file. iface is the first to be written, or NULL. */
static void choose_link_type(struct ipring_writer *writer, const struct ipring_interface *iface)
{
	const struct ipring *capture = writer->options.capture;
	bool ethernet = !iface || iface->ethernet;

	if (capture) {
		struct ipring_info info = { .size = sizeof(info) };

		ipring_info(capture, &info);
		ethernet = !info.follows;
		for (iface = NULL; (iface = ipring_next_interface(capture, iface));)
			ethernet &= iface->ethernet;
	}
	writer->link_type = ethernet ? LINKTYPE_ETHERNET : LINKTYPE_LINUX_SLL2;
}

/* libpcap wants one snap length a file too, and no packet longer than that. */
static uint32_t stated_snaplen(const struct ipring_writer *writer)
{
	bool keeps_headers = writer->is_live && !writer->options.link_type &&
			     writer->link_type == LINKTYPE_ETHERNET;

	return MIN(writer->snaplen + (keeps_headers ? 0 : link_header_growth(writer->link_type)),
		   IPRING_SNAPLEN_MAX);
}

/* Returns the interface's id in this file. */
static uint32_t put_interface(struct ipring_writer *writer, const struct ipring_interface *iface)
{
	struct interface_block block = { .name = iface->name,
					 .annotation = iface->annotation,
					 .snaplen = stated_snaplen(writer),
					 .link_type = writer->link_type };

	if (writer->is_live || iface->instance)
		block.comment = writer->host;
	if (writer->filter &&
	    (!writer->interfaces_in_file || strlen(writer->filter) <= REPEATED_FILTER_MAX))
		block.filter = writer->filter;
	commit(writer, put_interface_block(writer->buffer->cursor, &block));
	return writer->interfaces_in_file++;
}

static inline bool is_described(const struct ipring_writer *writer,
				const struct ipring_interface *iface)
{
	return iface->slot < writer->slot_count &&
	       writer->slots[iface->slot].serial == iface->serial;
}

/* Describes the interface, unless the file has done so. NULL if memory is short. */
static struct interface_slot *describe(struct ipring_writer *writer,
				       const struct ipring_interface *iface)
{
	struct known_id *known = &writer->known_ids[iface->serial % KNOWN_IDS];
	struct interface_slot *slot;
	bool renamed;

	if (is_described(writer, iface))
		return &writer->slots[iface->slot];
	if (!array_reserve(writer->slots, writer->slot_count, iface->slot + 1)) {
		set_error(writer, -ENOMEM);
		return NULL;
	}
	slot = &writer->slots[iface->slot];
	if (!slot->serial) {
		slot->previous = writer->last_described;
		writer->last_described = iface->slot + 1;
	}
	renamed = iface->instance && iface->instance == slot->instance;
	if (slot->last_serial != iface->serial && !renamed)
		slot->drops_written = 0;
	slot->serial = slot->last_serial = iface->serial;
	slot->instance = iface->instance;
	if (known->serial != iface->serial || known->file != writer->files)
		*known = (struct known_id){ iface->serial, writer->files,
					    put_interface(writer, iface) };
	slot->id = known->id;
	return slot;
}

static const struct ipring_annotation *next_annotation(const struct ipring_writer *writer,
						       const struct ipring_annotation *previous)
{
	return writer->reads_file ? ipring_next_annotation(writer->options.capture, previous) :
				    NULL;
}

/* Adds the secrets and names that have been read, and that this file lacks. */
static inline void put_annotations(struct ipring_writer *writer)
{
	const struct ipring_annotation *next;

	while ((next = next_annotation(writer, writer->last_annotation))) {
		if (next->block_type != PCAPNG_SECTION)
			advance(writer, put_annotation_block(writer->buffer->cursor, next));
		writer->last_annotation = next;
	}
}

int ipring_writer_begin_file(struct ipring_writer *writer, const char *comment)
{
	const struct ipring_annotation *annotation = NULL;
	char *start = writer->buffer->cursor, *end;

	if (writer->error || writer->in_file)
		return writer->error ?: -EINVAL;
	end = put_section_block(start, comment);
	writer->files++;
	writer->in_file = true;
	writer->file_bytes = end - start;
	writer->interfaces_in_file = 0;
	writer->last_annotation = NULL;
	if (writer->owners)
		owner_comments_forget(writer->owners);
	while ((annotation = next_annotation(writer, annotation)))
		if (annotation->block_type == PCAPNG_SECTION &&
		    !pcapng_comment_begins(annotation, PCAPNG_SERIES_COMMENT))
			end = put_block_options(start, end, annotation);
	advance(writer, end);
	put_annotations(writer);
	return writer->error;
}

/* Sees to the link type and the section header. iface is as for choose_link_type(). */
static int prepare(struct ipring_writer *writer, const struct ipring_interface *iface)
{
	if (!writer->link_type)
		choose_link_type(writer, iface);
	return writer->in_file ? writer->error : ipring_writer_begin_file(writer, NULL);
}

int ipring_writer_add_interface(struct ipring_writer *writer, const struct ipring_interface *iface)
{
	if (!prepare(writer, iface))
		describe(writer, iface);
	return writer->error;
}

/* Readies the file for a packet whose block takes at most len bytes besides its owner. */
static always_inline int admit(struct ipring_writer *writer, const struct ipring_packet *packet,
			       uint32_t len)
{
	if (unlikely(packet->owner && !writer->owners) &&
	    !(writer->owners = calloc(1, sizeof(*writer->owners))))
		return set_error(writer, -ENOMEM);
	if (packet->owner)
		len += owner_text(writer->owners, packet->owner)->room;
	if (unlikely(writer->file_bytes + len > writer->unchecked_bytes)) {
		if (writer->unchecked_bytes)
			return -EFBIG;
		if (prepare(writer, packet->iface))
			return writer->error;
		writer->unchecked_bytes = writer->options.file_size_max ?: UINT64_MAX;
	}
	if (unlikely(!is_described(writer, packet->iface)))
		describe(writer, packet->iface);
	return writer->error;
}

static __attribute__((noinline)) int write_any_packet(struct ipring_writer *writer,
						      const struct ipring_packet *packet)
{
	const struct ipring_annotation *annotation = packet->annotation;
	uint32_t len = packet->frame_captured + IPRING_BLOCK_OVERHEAD +
		       (packet->drop_reason ? IPRING_DROP_OVERHEAD : 0);
	int err = admit(writer, packet, len + (annotation ? annotation->len : 0));
	char *start, *end;

	if (unlikely(err))
		return err;
	/* Wireshark decrypts only the packets that follow their secrets. */
	if (annotation)
		put_annotations(writer);
	start = writer->buffer->cursor;
	end = put_packet_block(start, writer->slots[packet->iface->slot].id, writer->link_type,
			       packet);
	if (packet->drop_reason)
		end = put_drop_comment(start, end, packet);
	if (annotation)
		end = put_packet_annotation(start, end, annotation);
	if (packet->owner)
		end = put_owner_comments(start, end, writer->owners, packet);
	return commit(writer, end);
}

int ipring_writer_write(struct ipring_writer *writer, const struct ipring_packet *packet)
{
	if (unlikely(packet->owner || packet->annotation || packet->drop_reason ||
		     writer->file_bytes + packet->frame_captured + IPRING_BLOCK_OVERHEAD >
			     writer->unchecked_bytes ||
		     !is_described(writer, packet->iface)))
		return write_any_packet(writer, packet);
	return commit(writer, put_packet_block(writer->buffer->cursor,
					       writer->slots[packet->iface->slot].id,
					       writer->link_type, packet));
}

size_t ipring_writer_encode(struct ipring_writer *writer, const struct ipring_packet *packet,
			    const char *comment, void *block)
{
	char *end;

	if (unlikely(!writer->link_type))
		choose_link_type(writer, packet->iface);
	end = put_packet_block(block, 0, writer->link_type, packet);
	if (unlikely(packet->drop_reason))
		end = put_drop_comment(block, end, packet);
	if (unlikely(packet->annotation))
		end = put_packet_annotation(block, end, packet->annotation);
	if (unlikely(comment))
		end = put_block_comment(block, end, comment);
	return end - (char *)block;
}

int ipring_writer_write_encoded(struct ipring_writer *writer, const struct ipring_packet *packet,
				const void *block)
{
	char *start, *end;
	uint32_t len;
	int err;

	/* A block begins with its type, its length and its interface's id. */
	memcpy(&len, (const char *)block + sizeof(uint32_t), sizeof(len));
	err = admit(writer, packet, len);
	if (unlikely(err))
		return err;
	put_annotations(writer);
	start = writer->buffer->cursor;
	end = mempcpy(start, block, len);
	memcpy(start + 2 * sizeof(uint32_t), &writer->slots[packet->iface->slot].id,
	       sizeof(uint32_t));
	if (packet->owner)
		end = put_owner_comments(start, end, writer->owners, packet);
	return commit(writer, end);
}

/* Gives each interface its share of the drops since the last file, and returns the remainder. */
static uint64_t share_out_drops(struct ipring_writer *writer, const uint64_t *given,
				uint32_t interfaces_max)
{
	const struct ipring *capture = given ? NULL : writer->options.capture;
	struct ipring_stats stats = { .size = sizeof(stats), .dropped = given ? *given : 0 };
	const struct ipring_interface *iface = NULL;
	uint64_t remainder;

	if (capture)
		ipring_stats(capture, &stats);
	remainder = stats.dropped - MIN(stats.dropped, writer->drops_written);
	writer->drops_written += remainder;
	while (remainder && capture && interfaces_max-- &&
	       (iface = ipring_next_interface(capture, iface))) {
		struct interface_slot *slot;
		uint64_t dropped = 0;

		ipring_interface_dropped(capture, iface, &dropped);
		slot = dropped ? describe(writer, iface) : NULL;
		if (!slot || dropped <= slot->drops_written)
			continue;
		slot->drops_in_file = MIN(dropped - slot->drops_written, remainder);
		slot->drops_written += slot->drops_in_file;
		remainder -= slot->drops_in_file;
	}
	return remainder;
}

static void put_drops(struct ipring_writer *writer, uint32_t id, uint64_t drops)
{
	struct timespec now;

	clock_gettime(CLOCK_REALTIME, &now);
	commit(writer, put_statistics_block(writer->buffer->cursor, id,
					    now.tv_sec * NS_PER_SEC + now.tv_nsec, drops));
}

/* With one block of statistics for each interface: Wireshark shows no drops if there are more. */
static int end_file(struct ipring_writer *writer, const uint64_t *dropped, uint32_t interfaces_max)
{
	uint64_t remainder;

	if (prepare(writer, NULL))
		return writer->error;
	remainder = share_out_drops(writer, dropped, interfaces_max);
	put_annotations(writer);
	while (writer->last_described) {
		struct interface_slot *slot = &writer->slots[writer->last_described - 1];

		put_drops(writer, slot->id, slot->drops_in_file);
		slot->serial = slot->drops_in_file = 0;
		writer->last_described = slot->previous;
	}
	/*
	 * A nameless interface takes the drops of those that are gone. A file without any interface
	 * gets it too, since libpcap would not open that file.
	 */
	if (remainder || !writer->interfaces_in_file)
		put_drops(writer, put_interface(writer, &(struct ipring_interface){ .name = "" }),
			  remainder);
	writer->in_file = false;
	writer->unchecked_bytes = 0;
	return ipring_writer_flush(writer);
}

int ipring_writer_end_file(struct ipring_writer *writer, const uint64_t *dropped)
{
	return end_file(writer, dropped, writer->reads_file ? INTERFACES_ASKED_MAX : UINT32_MAX);
}

static void free_writer(struct ipring_writer *writer)
{
	if (writer->owners)
		owner_comments_forget(writer->owners);
	close_fd(writer->fd);
	free(writer->owners);
	free(writer->slots);
	free(writer->memory);
	free(writer->filter);
	free(writer->name);
	free(writer);
}

static int cannot_write(const struct ipring_writer *writer, int err, struct ipring_error *error)
{
	return fail(error, err, "cannot write to %s: %s", writer->name, strerror(-err));
}

int ipring_writer_close(struct ipring_writer *writer, const uint64_t *dropped,
			struct ipring_error *error)
{
	int err;

	if (!writer)
		return 0;
	/* An empty file is no capture, but a caller's buffer may never have become a file. */
	if (writer->in_file || (!writer->files && writer->fd >= 0))
		end_file(writer, dropped, UINT32_MAX);
	if (writer->fd >= 0 && close(writer->fd))
		set_error(writer, -errno);
	writer->fd = -1;
	err = writer->error ? cannot_write(writer, writer->error, error) : 0;
	free_writer(writer);
	return err;
}

/* Clones share a machine id, and unrelated hosts may share a name. A hash reveals neither. */
static void name_host(struct ipring_writer *writer, const char *netns)
{
	FILE *file = fopen("/etc/machine-id", "re");
	struct utsname system = { 0 };
	char machine_id[32] = { 0 };
	uint64_t hash = FNV_START;

	if (file) {
		hash = hash_fnv(hash, machine_id, fread(machine_id, 1, sizeof(machine_id), file));
		fclose(file);
	}
	uname(&system);
	hash = hash_fnv(hash, system.nodename, strlen(system.nodename) + 1);
	if (netns)
		hash = hash_fnv(hash, netns, strlen(netns));
	snprintf(writer->host, sizeof(writer->host), PCAPNG_HOST_COMMENT "%016" PRIx64, hash);
}

/* An existing file is emptied only once it is known to be ours alone. */
static int open_path(struct ipring_writer *writer, struct ipring_error *error)
{
	const char *path = writer->name;
	struct stat status;
	bool existed;
	int err;

	writer->fd = create_private(AT_FDCWD, path);
	existed = writer->fd == -EEXIST;
	if (existed)
		writer->fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	if (writer->fd < 0 || fstat(writer->fd, &status))
		return cannot_write(writer, -errno, error);
	if (!S_ISREG(status.st_mode))
		return 0;
	if (writer->reads_file && file_is_input(writer->options.capture, &status))
		err = -ETXTBSY;
	else
		err = take_over_file(writer->fd, &status, existed);
	if (err == -ETXTBSY)
		return fail(error, -EINVAL, "%s is the file that is being read", path);
	if (err == -EACCES)
		return fail(error, -EACCES,
			    "%s belongs to user %u, who could read the capture: remove it, or "
			    "choose another name",
			    path, status.st_uid);
	if (err == -EBUSY)
		return fail(error, -EBUSY, "another program, such as ipring, is writing %s", path);
	return err ? cannot_write(writer, err, error) : 0;
}

static int open_own_buffer(struct ipring_writer *writer, struct ipring_error *error)
{
	struct ipring_writer_options *options = &writer->options;

	writer->memory = malloc(FLUSH_SIZE + IPRING_BLOCK_MAX);
	if (!writer->memory)
		return fail(error, -ENOMEM, "out of memory");
	writer->own_buffer = (struct ipring_buffer){ writer->memory, writer->memory + FLUSH_SIZE };
	writer->buffer = &writer->own_buffer;
	options->on_flush = write_own_buffer;
	options->ctx = writer;
	if (options->path)
		return open_path(writer, error);
	writer->fd = fcntl(options->fd, F_DUPFD_CLOEXEC, 0);
	return writer->fd < 0 ? cannot_write(writer, -errno, error) : 0;
}

static int configure(struct ipring_writer *writer, struct ipring_error *error)
{
	static const struct ipring_options unknown;
	const struct ipring_writer_options *options = &writer->options;
	const struct ipring_options *source = options->capture_options ?: &unknown;
	/* Half a filter would claim that other packets were selected. */
	bool stores_filter = source->filter && strlen(source->filter) <= STORED_FILTER_MAX;

	if (!!options->path + !!options->fd + !!options->buffer != 1 ||
	    !options->buffer != !options->on_flush)
		return fail(error, -EINVAL,
			    "a writer takes one of path, fd, and buffer with on_flush");
	if (options->link_type && options->link_type != LINKTYPE_ETHERNET &&
	    options->link_type != LINKTYPE_LINUX_SLL2)
		return fail(error, -EINVAL, "link type %u is neither Ethernet nor Linux cooked v2",
			    options->link_type);
	writer->buffer = options->buffer;
	writer->link_type = options->link_type;
	writer->reads_file = options->capture && options->capture->reads_file;
	writer->is_live = options->capture && !writer->reads_file;
	writer->snaplen = MIN(source->snaplen ?: IPRING_SNAPLEN_MAX, IPRING_SNAPLEN_MAX);
	if (source->flags & IPRING_REASSEMBLE)
		writer->snaplen = IPRING_SNAPLEN_MAX;
	writer->name = strdup(options->path ?: "the capture file");
	writer->filter = stores_filter ? strdup(source->filter) : NULL;
	if (!writer->name || (stores_filter && !writer->filter))
		return fail(error, -ENOMEM, "out of memory");
	name_host(writer, source->netns);
	return options->buffer ? 0 : open_own_buffer(writer, error);
}

int ipring_writer_open(const struct ipring_writer_options *options, struct ipring_writer **result,
		       struct ipring_error *error)
{
	struct ipring_writer *writer = calloc(1, sizeof(*writer));
	int err;

	*result = NULL;
	if (!writer)
		return fail(error, -ENOMEM, "out of memory");
	writer->fd = -1;
	err = copy_options(&writer->options, options, offsetof(struct ipring_writer_options, capture), error) ?:
		      configure(writer, error);
	if (err)
		free_writer(writer);
	else
		*result = writer;
	return err;
}
