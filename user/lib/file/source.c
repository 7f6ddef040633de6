// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The file source: tells the format, and passes each packet on as the live source does. */
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>
#include <unistd.h>

#include "direction.h"
#include "filter/filter.h"
#include "links/convert.h"
#include "reader.h"
#include "source.h"

#define MAGIC_LEN 4
/* A drain looks at this many frames, however small its budget, for those that the filter takes. */
#define FRAMES_PER_DRAIN_MIN 16384

struct file {
	struct source source;
	struct ipring *capture;
	struct reader reader;
	struct ipring_packet packet;
	struct local_networks local;
	unsigned int to_mention; /* enum filter_needs: asked about, and not yet found missing */
	bool needs_directions;	 /* to choose a handler, or for the filter */
	bool wants_owners;
	bool has_directions;
	bool has_known_link;
	uint64_t too_short, of_unknown_link,
		of_unwanted_family[FAMILY_COUNT]; /* frames passed over */
	uint32_t unknown_link_type;
	char *name;
};

static int tell_format(struct reader *reader)
{
	static const struct {
		const char *magic, *unpacker;
	} packed[] = { { "\x1f\x8b", "zcat" },	  { "\x28\xb5\x2f\xfd", "zstdcat" },
		       { "\xfd\x37zX", "xzcat" }, { "\x04\x22\x4d\x18", "lz4cat" },
		       { "BZh", "bzcat" },	  { "PK\3\4", "funzip" } };
	int err = input_need(&reader->input, MAGIC_LEN);
	const uint8_t *magic = reader->input.next;

	if (err == -ENODATA && magic == reader->input.end)
		return damaged(reader, "is empty");
	if (err && err != -ENODATA)
		return err;
	for (size_t i = 0; i < ARRAY_SIZE(packed) && !err; i++)
		if (!memcmp(magic, packed[i].magic, strlen(packed[i].magic)))
			return damaged(reader,
				       "is compressed: pipe it through %s and read standard input",
				       packed[i].unpacker);
	if (!err && !memcmp(magic, "\n\r\r\n", MAGIC_LEN))
		reader->read = pcapng_read;
	else if (!err && classic_recognize(reader, magic))
		reader->read = classic_read;
	else
		return damaged(reader, "is not a pcap or pcapng file");
	return 0;
}

/* A question that the file cannot answer would otherwise select nothing, in silence. */
static void mention_missing(struct file *file, const struct ipring_packet *packet)
{
	const struct {
		unsigned int need;
		bool missing;
		const char *what;
	} facts[] = {
		{ 1 << FACT_DIRECTION, !packet->direction && file->local.count,
		  "a direction, since both ends or neither are in the local networks" },
		{ 1 << FACT_DIRECTION, !packet->direction,
		  "a direction, which are neither in nor out; naming the local networks gives them one" },
		{ 1 << FACT_IFINDEX, !packet->iface->index,
		  "the interface index that the filter tests" },
		{ NEEDS_LINK, !packet->link_len, "the Ethernet addresses that the filter tests" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(facts); i++) {
		if (!(file->to_mention & facts[i].need) || !facts[i].missing)
			continue;
		capture_notice(file->capture, "%s has packets without %s", file->name,
			       facts[i].what);
		file->to_mention &= ~facts[i].need;
	}
}

static int refuse_link_type(struct file *file)
{
	return fail(&file->capture->error, -EPROTONOSUPPORT,
		    "%s has link type %u; ipring reads Ethernet, Linux cooked, raw IP, BSD "
		    "loopback, NFLOG, PPP, Cisco HDLC, PKTAP and 802.11",
		    file->name, file->unknown_link_type);
}

/* Classic pcap has one interface, but in pcapng a readable one may yet follow. */
static int pass_over_unknown_link(struct file *file, struct file_interface *interface)
{
	if (interface->link_type == LINKTYPE_PASSED_OVER) {
		file->has_known_link = true;
		return 0;
	}
	file->of_unknown_link++;
	file->unknown_link_type = interface->link_type;
	if (file->reader.classic_format)
		return refuse_link_type(file);
	if (!interface->unsupported)
		capture_notice(file->capture,
			       "%s: passing over an interface of unknown link type %u", file->name,
			       interface->link_type);
	interface->unsupported = true;
	return 0;
}

/* As in a live capture, a frame in an unwanted direction is not counted. */
static void pass_over_family(struct file *file, const struct stored_frame *frame)
{
	enum ipring_direction direction = file->packet.direction;
	struct ipring_packet decoded;

	if (!direction && file->local.count && link_decode(frame, IPRING_FAMILY_ALL, &decoded) > 0)
		direction = local_direction(&file->local, &decoded);
	if (!direction || file->capture->handlers[direction])
		file->of_unwanted_family[family_of_type(file->packet.ethertype)]++;
}

static void take_owner(struct ipring_packet *packet, struct stored_owner *stored)
{
	packet->owner = stored->owner;
	packet->connection = stored->connection;
	packet->from_owner = stored->from_owner;
	stored->owner = NULL;
}

static int pass_on(struct file *file, const struct stored_frame *frame)
{
	struct ipring_packet *packet = &file->packet;
	int found = link_decode(frame, file->capture->families, packet);

	if (unlikely(file->reader.owners.seen))
		take_owner(packet, &file->reader.owner);
	if (unlikely(found == -EPROTONOSUPPORT))
		return pass_over_unknown_link(file, frame->interface);
	if (found <= 0) {
		file->has_known_link = true;
		if (found == -ENODATA)
			file->too_short++;
		else
			pass_over_family(file, frame);
		return 0;
	}
	if (!packet->direction && file->local.count)
		packet->direction = local_direction(&file->local, packet);
	file->has_directions |= packet->direction != IPRING_UNDIRECTED;
	if (unlikely(file->to_mention))
		mention_missing(file, packet);
	if (file->capture->handlers[packet->direction])
		dispatch_unfiltered(file->capture, packet);
	return 0;
}

static int refuse_undirected(struct file *file)
{
	if (file->local.count)
		return fail(&file->capture->error, -ENOMSG,
			    "no packet of %s has a direction: in the families taken, none has "
			    "exactly one end in the local networks",
			    file->name);
	return fail(&file->capture->error, -ENOMSG,
		    "no packet of %s has a direction: name the local networks, or give a handler "
		    "for undirected packets",
		    file->name);
}

static void mention_missing_owners(struct file *file)
{
	const struct file_owners *owners = &file->reader.owners;

	if (file->wants_owners && !owners->seen && file->packet.iface)
		capture_notice(file->capture,
			       "no packet read from %s has an owner; 'ipring attach --process -w' "
			       "stores them",
			       file->name);
	if (owners->lacks_cgroup)
		capture_notice(file->capture,
			       "some owners in %s have no cgroup or container, since the packets "
			       "that told them were cut from the file",
			       file->name);
}

static int end_of_file(struct file *file)
{
	if (file->of_unknown_link && !file->packet.iface && !file->has_known_link)
		return refuse_link_type(file);
	if (file->of_unknown_link)
		capture_notice(file->capture, "%s has %" PRIu64 " packets of unknown link types",
			       file->name, file->of_unknown_link);
	if (file->too_short)
		capture_notice(file->capture,
			       "%s has %" PRIu64 " packets cut too short to tell what they hold",
			       file->name, file->too_short);
	conversion_report(&file->reader, file->capture, file->name);
	mention_missing_owners(file);
	if (file->needs_directions && !file->has_directions && file->packet.iface &&
	    !file->capture->delivered[IPRING_UNDIRECTED])
		return refuse_undirected(file);
	return SOURCE_ENDED;
}

static int explain(struct file *file, int err)
{
	const struct reader *reader = &file->reader;
	struct ipring_error *error = &file->capture->error;

	if (err == -EAGAIN)
		return 0;
	if (err == -ENODATA && reader->input.next == reader->input.end && !reader->input.to_skip)
		return end_of_file(file);
	if (err == -ENODATA)
		return fail(error, -EBADMSG, "%s is cut off in the record at offset %" PRIu64,
			    file->name, reader->record_offset);
	if (err == -EBADMSG && !reader->read)
		return fail(error, err, "%s %s", file->name, reader->damage.message);
	if (err == -EBADMSG)
		return fail(error, err, "%s is damaged at offset %" PRIu64 ": %s", file->name,
			    reader->record_offset, reader->damage.message);
	return fail(error, err == -EINVAL ? -EIO : err, "cannot read %s: %s", file->name,
		    strerror(-err));
}

static int drain_file(struct source *source, unsigned int budget)
{
	struct file *file = (struct file *)source;
	struct ipring *capture = file->capture;
	uint64_t until = capture_delivered(capture) + budget;
	struct epoll_event events[2];
	struct stored_frame frame;
	int err;

	epoll_wait(capture->epoll_fd, events, ARRAY_SIZE(events), 0);
	if (atomic_load(&capture->stopped))
		return SOURCE_ENDED;
	err = file->reader.read ? 0 : tell_format(&file->reader);
	if (err)
		return explain(file, err);
	for (unsigned int frames = MAX(budget, FRAMES_PER_DRAIN_MIN); frames; frames--) {
		if (capture_delivered(capture) == until ||
		    atomic_load_explicit(&capture->halt, memory_order_relaxed))
			break;
		if (atomic_load_explicit(&capture->stopped, memory_order_relaxed))
			return SOURCE_ENDED;
		err = file->reader.read(&file->reader, &frame);
		if (err)
			return explain(file, err);
		err = pass_on(file, &frame);
		if (err)
			return err;
	}
	if (capture_delivered(capture) == capture->count)
		mention_missing_owners(file);
	capture_again(capture);
	return 0;
}

static int dropped_file(const struct source *source, const struct ipring_interface *iface,
			uint64_t *dropped)
{
	*dropped = iface ? ((const struct file_interface *)iface)->dropped :
			   ((const struct file *)source)->reader.dropped;
	return 0;
}

static void passed_over_file(const struct source *source, uint64_t counts[FAMILY_COUNT])
{
	const struct file *file = (const struct file *)source;

	memcpy(counts, file->of_unwanted_family, sizeof(file->of_unwanted_family));
}

static const struct ipring_interface *next_interface_file(const struct source *source,
							  const struct ipring_interface *previous)
{
	const struct reader *reader = &((const struct file *)source)->reader;
	uint32_t slot = previous ? previous->slot + 1 : 0;

	return slot < reader->interface_count ? &reader->interfaces[slot].iface : NULL;
}

static void info_file(const struct source *source, struct ipring_info *info)
{
	const struct input *input = &((const struct file *)source)->reader.input;

	info->file_offset = input_offset(input);
	info->file_size = input->size;
}

static void close_file(struct source *source)
{
	struct file *file = (struct file *)source;

	reader_forget_interfaces(&file->reader);
	free(file->reader.interfaces);
	free(file->reader.conversion);
	file_owners_free(&file->reader.owners);
	input_close(&file->reader.input);
	free(file->local.networks);
	free(file->name);
	free(file);
}

int file_open(struct ipring *capture, const struct ipring_options *options)
{
	struct file *file = calloc(1, sizeof(*file));
	int err;

	if (!file)
		return fail(&capture->error, -ENOMEM, "out of memory");
	file->source = (struct source){ .drain = drain_file,
					.dropped = dropped_file,
					.passed_over = passed_over_file,
					.next_interface = next_interface_file,
					.info = info_file,
					.close = close_file };
	file->capture = capture;
	capture->source = &file->source;
	file->reader.input.fd = -1;
	file->reader.owners.choice = &capture->choice;
	file->wants_owners = options->flags & IPRING_OWNERS;
	file->to_mention = (capture->filter ? capture->filter->needs : 0) |
			   (capture->handlers[IPRING_UNDIRECTED] ? 0 : 1 << FACT_DIRECTION);
	file->needs_directions = file->to_mention & 1 << FACT_DIRECTION;
	file->name = strdup(strcmp(options->file, "-") != 0 ? options->file : "standard input");
	if (!file->name)
		return fail(&capture->error, -ENOMEM, "out of memory");
	err = options->local ? local_parse(&file->local, options->local, &capture->error) : 0;
	if (err)
		return err;
	err = input_open(&file->reader.input, options->file);
	if (err)
		return explain(file, err);
	if (isatty(file->reader.input.fd))
		return fail(&capture->error, -EINVAL, "%s is a terminal, not a capture",
			    file->name);
	capture_again(capture);
	if (file->reader.input.can_wait)
		return capture_watch(capture, file->reader.input.fd, EPOLLIN, 1);
	err = tell_format(&file->reader);
	return err ? explain(file, err) : 0;
}
