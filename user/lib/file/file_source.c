// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The file source: passes each packet on as the live source does. */
#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/param.h>

#include "file.h"
#include "filter/filter.h"
#include "filter/layers.h"
#include "links/convert.h"
#include "source.h"

/* A drain looks at this many frames, however small its budget, for those that the filter takes. */
#define FRAMES_PER_DRAIN_MIN 16384

struct file_source {
	struct source source;
	struct ipring *capture;
	struct file_set set;
	struct ipring_packet packet;
	struct ipring_annotation annotation; /* the packet's */
	struct local_networks local;
	unsigned int to_mention; /* enum filter_needs: asked about, and not yet found missing */
	bool needs_directions;	 /* to choose a handler, or for the filter */
	bool wants_owners;
	bool only_drops;
	bool has_directions;
	bool has_known_link;
	uint64_t too_short, of_unknown_link,
		of_unwanted_family[FAMILY_COUNT]; /* frames passed over */
	uint32_t unknown_link_type;
	const char *name;	    /* of all the files together */
	uint64_t since_ns, last_ns; /* both are included */
	int awaited_fd;		    /* the pipe behind ipring_fd(), or -1 */
	size_t failed_count;	    /* of files */
	int first_err;
	struct ipring_error first_failure;
};

/* A question that the file cannot answer would otherwise select nothing, in silence. */
static void mention_missing(struct file_source *file, const struct ipring_packet *packet)
{
	const struct {
		unsigned int need;
		bool missing;
		const char *what;
	} metadata[] = {
		{ 1 << META_DIRECTION, !packet->direction && file->local.count,
		  "a direction, since both ends or neither are in the local networks" },
		{ 1 << META_DIRECTION, !packet->direction,
		  "a direction, which are neither in nor out; naming the local networks gives them one" },
		{ 1 << META_IFINDEX, !packet->iface->index,
		  "the interface index that the filter tests" },
		{ NEEDS_LINK, !packet->link_len, "the Ethernet addresses that the filter tests" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(metadata); i++) {
		if (!(file->to_mention & metadata[i].need) || !metadata[i].missing)
			continue;
		capture_notice(file->capture, "%s has packets without %s", file->name,
			       metadata[i].what);
		file->to_mention &= ~metadata[i].need;
	}
}

static int refuse_link_type(struct file_source *file, const char *name)
{
	return fail(&file->capture->error, -EPROTONOSUPPORT,
		    "%s has link type %u; ipring reads Ethernet, Linux cooked, raw IP, BSD "
		    "loopback, NFLOG, PPP, Cisco HDLC, PKTAP and 802.11",
		    name, file->unknown_link_type);
}

/* Classic pcap has one interface, but in pcapng a readable one may yet follow. */
static int pass_over_unknown_link(struct file_source *file, struct file_interface *interface)
{
	if (interface->link_type == LINKTYPE_PASSED_OVER) {
		file->has_known_link = true;
		return 0;
	}
	const struct capture_file *current = file_set_current(&file->set);

	file->of_unknown_link++;
	file->unknown_link_type = interface->link_type;
	if (current->reader.classic_format)
		return refuse_link_type(file, current->name);
	if (!interface->unsupported)
		capture_notice(file->capture,
			       "%s: passing over an interface of unknown link type %u",
			       current->name, interface->link_type);
	interface->unsupported = true;
	return 0;
}

/* As in a live capture, only a frame that the direction and the filter would take is counted. */
static void pass_over_family(struct file_source *file, const struct stored_frame *frame)
{
	struct ipring *capture = file->capture;
	struct ipring_packet packet = { 0 };

	link_decode(frame, IPRING_FAMILY_ALL, &packet);
	if (!packet.direction && file->local.count)
		packet.direction = local_direction(&file->local, &packet);
	if ((!packet.direction || capture_wants(capture, packet.direction)) &&
	    (!capture->filter ||
	     filter_takes(capture->filter, capture->layered, &packet, capture->flags)))
		file->of_unwanted_family[family_of_type(packet.ethertype)]++;
}

static void forget_extras(struct reader *reader)
{
	reader->owner.owner = NULL;
	reader->gathered.len = 0;
	reader->drop.is_set = false;
}

static inline void take_extras(struct file_source *file, struct reader *reader)
{
	struct ipring_packet *packet = &file->packet;

	packet->owner = reader->owner.owner;
	packet->connection = reader->owner.connection;
	packet->from_owner = reader->owner.from_owner;
	packet->drop_reason = reader->drop.is_set ? reader->drop.reason : NULL;
	packet->drop_at = reader->drop.is_set && *reader->drop.at ? reader->drop.at : NULL;
	packet->annotation = NULL;
	if (unlikely(reader->gathered.len || file->set.annotations.has_blocks)) {
		file->annotation.bytes = reader->gathered.bytes;
		file->annotation.len = reader->gathered.len;
		packet->annotation = &file->annotation;
	}
	forget_extras(reader);
}

/* A link header may have told more of the interface. */
static void share_interface(struct ipring_packet *packet, const struct file_interface *own)
{
	struct ipring_interface *shared = &own->shared->iface;

	shared->index = own->iface.index;
	shared->type = own->iface.type;
	shared->ethernet = own->iface.ethernet;
	packet->iface = shared;
}

static int pass_on(struct file_source *file, struct reader *reader,
		   const struct stored_frame *frame)
{
	struct ipring_packet *packet = &file->packet;
	int found = link_decode(frame, file->capture->families, packet);

	if (unlikely(reader->has_extras)) {
		take_extras(file, reader);
		if (found > 0 && frame->interface->shared)
			share_interface(packet, frame->interface);
	}
	if (unlikely(file->only_drops) && !packet->drop_reason)
		return 0;
	if (unlikely(found <= 0)) {
		if (found == -EPROTONOSUPPORT)
			return pass_over_unknown_link(file, frame->interface);
		file->has_known_link = true;
		if (found == -ENODATA)
			file->too_short++;
		else
			pass_over_family(file, frame);
		return 0;
	}
	if (unlikely(file->local.count) && !packet->direction)
		packet->direction = local_direction(&file->local, packet);
	file->has_directions |= packet->direction != IPRING_UNDIRECTED;
	if (unlikely(file->to_mention))
		mention_missing(file, packet);
	if (capture_wants(file->capture, packet->direction))
		dispatch_unfiltered(file->capture, packet);
	return 0;
}

static int refuse_undirected(struct file_source *file)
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

static void mention_missing_owners(struct file_source *file)
{
	struct file_totals totals = file_set_totals(&file->set);

	if (file->wants_owners && !totals.has_owners && file->packet.iface)
		capture_notice(file->capture,
			       "no packet read from %s has an owner; 'ipring attach --process -w' "
			       "stores them",
			       file->name);
	if (totals.lacks_cgroup)
		capture_notice(file->capture,
			       "some owners in %s have no cgroup or container, since the packets "
			       "that told them were cut from the file",
			       file->name);
}

/* Tells what the packets so far leave out, and fails if any file has. */
static int report_omissions(struct file_source *file)
{
	if (file->of_unknown_link)
		capture_notice(file->capture, "%s has %" PRIu64 " packets of unknown link types",
			       file->name, file->of_unknown_link);
	if (file->too_short)
		capture_notice(file->capture,
			       "%s has %" PRIu64 " packets cut too short to tell what they hold",
			       file->name, file->too_short);
	if (file->set.annotations.left_out)
		capture_notice(file->capture,
			       "%s has %" PRIu64 " blocks or options of pcapng that are not copied",
			       file->name, file->set.annotations.left_out);
	mention_missing_owners(file);
	if (file->failed_count)
		return fail(&file->capture->error, file->first_err,
			    "%zu of the %zu files could not be read to the end; %s%s",
			    file->failed_count, file->set.count,
			    file->failed_count > 1 ? "the first: " : "",
			    file->first_failure.message);
	return 0;
}

/* By the count, or by ipring_stop(). */
static int end_early(struct file_source *file)
{
	for (const struct capture_file *current = LIST_FIRST(&file->set.begun); current;
	     current = LIST_NEXT(current, among_begun))
		conversion_report(&current->reader, file->capture, current->name);
	return report_omissions(file) ?: SOURCE_ENDED;
}

static int end_of_file(struct file_source *file)
{
	int err;

	if (file->of_unknown_link && !file->packet.iface && !file->has_known_link &&
	    !file->failed_count)
		return refuse_link_type(file, file->name);
	err = report_omissions(file);
	if (err)
		return err;
	if (file->needs_directions && !file->has_directions && file->packet.iface &&
	    !file->only_drops && !file->capture->delivered[IPRING_UNDIRECTED])
		return refuse_undirected(file);
	return SOURCE_ENDED;
}

/* Only the pipe that holds up the merge is watched, since the others may stay readable. */
static int await(struct file_source *file, int fd)
{
	if (file->awaited_fd == fd)
		return 0;
	if (file->awaited_fd >= 0)
		epoll_ctl(file->capture->epoll_fd, EPOLL_CTL_DEL, file->awaited_fd, NULL);
	file->awaited_fd = fd;
	return fd < 0 ? 0 : capture_watch(file->capture, fd, EPOLLIN, 1);
}

/* err is 0, or goes with capture->error. One file's fault does not stop the others. */
static int end_current(struct file_source *file, int err)
{
	const struct capture_file *current = file_set_current(&file->set);
	struct ipring *capture = file->capture;

	conversion_report(&current->reader, capture, current->name);
	if (err && file->set.count == 1)
		return err;
	if (err) {
		capture_notice(capture, "%s", capture->error.message);
		if (!file->failed_count++) {
			file->first_err = err;
			file->first_failure = capture->error;
		}
	}
	if (file->set.remaining == 1)
		return end_of_file(file);
	await(file, -1);
	file_set_drop_current(&file->set);
	capture_again(capture);
	return 0;
}

static int after_failed_read(struct file_source *file, int err)
{
	const struct capture_file *current = file_set_current(&file->set);

	if (err == -EAGAIN)
		return await(file, current->reader.input.fd);
	if (err != -EINTR)
		return end_current(file, capture_file_explain(current, err, &file->capture->error));
	capture_again(file->capture);
	return 0;
}

static bool is_left_out(struct file_source *file, struct reader *reader, uint64_t time_ns)
{
	if (time_ns < file->since_ns)
		file->capture->passed_over_earlier++;
	else if (time_ns > file->last_ns)
		file->capture->passed_over_later++;
	else
		return false;
	forget_extras(reader);
	return true;
}

static int drain_file(struct source *source, unsigned int budget)
{
	struct file_source *file = (struct file_source *)source;
	const bool merged = file->set.count > 1;
	struct reader *reader = &file_set_current(&file->set)->reader;
	struct ipring *capture = file->capture;
	uint64_t until = capture_delivered(capture) + budget;
	struct epoll_event events[2];
	struct stored_frame frame;
	int err;

	epoll_wait(capture->epoll_fd, events, ARRAY_SIZE(events), 0);
	if (atomic_load(&capture->stopped))
		return end_early(file);
	for (unsigned int frames = 0; !atomic_load_explicit(&capture->halt, memory_order_relaxed);
	     frames++) {
		/* A frame makes at most one packet, so the budget cannot be used up any earlier. */
		if (frames >= budget &&
		    (capture_delivered(capture) == until || frames >= FRAMES_PER_DRAIN_MIN))
			break;
		if (atomic_load_explicit(&capture->stopped, memory_order_relaxed))
			return end_early(file);
		if (unlikely(merged)) {
			err = file_set_read(&file->set, &frame);
			reader = &file_set_current(&file->set)->reader;
		} else {
			err = reader->read(reader, &frame);
		}
		if (err)
			return after_failed_read(file, err);
		if (is_left_out(file, reader, frame.time_ns))
			continue;
		err = pass_on(file, reader, &frame);
		if (err)
			return end_current(file, err);
	}
	if (capture_delivered(capture) == capture->count)
		return end_early(file);
	capture_again(capture);
	return 0;
}

static int dropped_file(const struct source *source, const struct ipring_interface *iface,
			uint64_t *dropped)
{
	const struct file_set *set = &((const struct file_source *)source)->set;

	if (!iface)
		*dropped = file_set_totals(set).dropped;
	else if (set->count > 1)
		*dropped = ((const struct shared_interface *)iface)->dropped;
	else
		*dropped = ((const struct file_interface *)iface)->dropped;
	return 0;
}

static void passed_over_file(const struct source *source, uint64_t counts[FAMILY_COUNT])
{
	const struct file_source *file = (const struct file_source *)source;

	memcpy(counts, file->of_unwanted_family, sizeof(file->of_unwanted_family));
}

static const struct ipring_interface *next_interface_file(const struct source *source,
							  const struct ipring_interface *previous)
{
	const struct file_set *set = &((const struct file_source *)source)->set;
	const struct reader *reader = &set->files->reader;
	uint32_t slot = previous ? previous->slot + 1 : 0;

	if (set->count > 1)
		return slot < set->interfaces.count ? &set->interfaces.by_slot[slot]->iface : NULL;
	return slot < reader->interface_count ? &reader->interfaces[slot].iface : NULL;
}

static void info_file(const struct source *source, struct ipring_info *info)
{
	const struct file_set *set = &((const struct file_source *)source)->set;

	info->file_offset = file_set_totals(set).bytes;
	info->file_size = set->size;
	if (set->reopens_files)
		info->capabilities = 1ULL << CAP_DAC_READ_SEARCH;
}

const struct ipring_annotation *ipring_next_annotation(const struct ipring *capture,
						       const struct ipring_annotation *previous)
{
	const struct file_source *file = (const struct file_source *)capture->source;

	return capture->reads_file ? annotations_next(&file->set.annotations, previous) : NULL;
}

bool file_is_input(const struct ipring *capture, const struct stat *status)
{
	const struct file_set *set = &((const struct file_source *)capture->source)->set;

	for (size_t i = 0; i < set->count; i++) {
		const struct input *input = &set->files[i].reader.input;

		if (input->device == status->st_dev && input->inode == status->st_ino)
			return true;
	}
	return false;
}

static void close_file(struct source *source)
{
	struct file_source *file = (struct file_source *)source;

	file_set_close(&file->set);
	free(file->local.networks);
	free(file);
}

int file_open(struct ipring *capture, const struct ipring_options *options)
{
	struct file_source *file = calloc(1, sizeof(*file));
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
	file->awaited_fd = -1;
	file->annotation.block_type = PCAPNG_PACKET;
	file->since_ns = options->since_ns;
	file->last_ns = options->until_ns ? options->until_ns - 1 : UINT64_MAX;
	file->wants_owners = options->flags & IPRING_OWNERS;
	file->only_drops = options->flags & IPRING_ONLY_DROPS;
	file->to_mention = (capture->filter ? capture->filter->needs : 0) |
			   (capture_wants(capture, IPRING_UNDIRECTED) ? 0 : 1 << META_DIRECTION);
	file->needs_directions = file->to_mention & 1 << META_DIRECTION;
	err = options->local ? local_parse(&file->local, options->local, &capture->error) : 0;
	if (err)
		return err;
	file->set.spare_memory =
		(ssize_t)MIN(capture->memory.parts[MEMORY_UNPACKING].share, SSIZE_MAX);
	err = file_set_open(&file->set, options, &capture->choice, &capture->error);
	if (err)
		return err;
	file->name = file->set.count > 1 ? "the input" : file->set.files->name;
	capture_again(capture);
	return 0;
}
