// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "file_set.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

/* So many files keep their descriptors, within a quarter of the limit. The others are parked. */
#define HELD_MAX 256

static bool is_before(const struct part *a, const struct part *b)
{
	if (a->frame.time_ns != b->frame.time_ns)
		return a->frame.time_ns < b->frame.time_ns;
	return a->rank < b->rank;
}

static int compare_parts(const void *a, const void *b)
{
	return is_before(*(struct part *const *)b, *(struct part *const *)a) -
	       is_before(*(struct part *const *)a, *(struct part *const *)b);
}

/* Moves the heap's first file down to its place. */
static void sink_first(struct file_set *set)
{
	struct part **heap = set->heap, *sinking = heap[0];
	size_t at = 0;

	for (size_t child = 1; child < set->remaining; child = 2 * at + 1) {
		if (child + 1 < set->remaining && is_before(heap[child + 1], heap[child]))
			child++;
		if (!is_before(heap[child], sinking))
			break;
		heap[at] = heap[child];
		at = child;
	}
	heap[at] = sinking;
}

/*
 * Learns the first frame's time, and the interfaces before it. Where that fails the time stays 0,
 * so the file is read first, and its fault is told then.
 */
static void glance_at(struct part *part)
{
	struct reader *reader = &part->reader;
	struct stored_frame frame;

	reader->input.glancing = true;
	if (!reader->read(reader, &frame))
		part->frame.time_ns = frame.time_ns;
	reader->input.glancing = false;
	part_rewind(part);
}

static size_t descriptors_to_hold(void)
{
	struct rlimit limit;

	return getrlimit(RLIMIT_NOFILE, &limit) ? 0 : MIN(limit.rlim_cur / 4, HELD_MAX);
}

static struct annotations *wanted_annotations(struct file_set *set)
{
	return set->keeps_annotations ? &set->annotations : NULL;
}

static int open_merged(struct file_set *set, const char *path, struct owner_choice *choice,
		       struct ipring_error *error)
{
	struct part *part = &set->parts[set->count];
	int err;

	part->rank = set->count;
	set->heap[set->count++] = part;
	err = part_open(part, path, choice, &set->interfaces, wanted_annotations(set), error);
	if (err || !part->reader.input.can_rewind)
		return err;
	glance_at(part);
	if (set->count <= descriptors_to_hold())
		return 0;
	set->any_parked = true;
	err = input_park(&part->reader.input, path);
	return err ? part_explain(part, err, error) : 0;
}

/* Of two frames of one time, that of the file that began earlier comes first, as in a series. */
static void put_in_order(struct file_set *set)
{
	bool size_is_known = true;

	qsort(set->heap, set->count, sizeof(struct part *), compare_parts);
	for (size_t i = 0; i < set->count; i++) {
		const struct input *input = &set->heap[i]->reader.input;

		set->heap[i]->rank = i;
		set->size += input->size;
		size_is_known &= !input->can_wait;
	}
	if (!size_is_known)
		set->size = 0;
	set->remaining = set->count;
}

static void begin(struct file_set *set, struct part *part)
{
	part->begun = true;
	LIST_INSERT_HEAD(&set->begun, part, among_begun);
}

static int open_lone(struct file_set *set, const char *path, struct owner_choice *choice,
		     struct ipring_error *error)
{
	struct part *part = set->heap[set->count++] = set->parts;
	int err = part_open(part, path, choice, NULL, wanted_annotations(set), error);

	begin(set, part);
	if (err || part->reader.input.can_wait)
		return err;
	err = part_tell_format(part);
	return err && err != -EINTR ? part_explain(part, err, error) : 0;
}

int file_set_open(struct file_set *set, const struct ipring_options *options,
		  struct owner_choice *choice, struct ipring_error *error)
{
	size_t more = 0, standard_inputs = !strcmp(options->file, "-");
	int err;

	for (; options->more_files && options->more_files[more]; more++)
		standard_inputs += !strcmp(options->more_files[more], "-");
	if (standard_inputs > 1)
		return fail(error, -EINVAL, "standard input can be read only once");
	set->keeps_annotations = options->flags & IPRING_ANNOTATIONS;
	set->annotations.headers_only = options->snaplen == IPRING_SNAPLEN_HEADERS;
	set->parts = calloc(1 + more, sizeof(*set->parts));
	set->heap = calloc(1 + more, sizeof(struct part *));
	if (!set->parts || !set->heap)
		return fail(error, -ENOMEM, "out of memory");
	err = (more ? open_merged : open_lone)(set, options->file, choice, error);
	for (size_t i = 0; i < more && !err; i++)
		err = open_merged(set, options->more_files[i], choice, error);
	if (!err)
		put_in_order(set);
	return err;
}

void file_set_close(struct file_set *set)
{
	for (size_t i = 0; i < set->count; i++)
		part_free(&set->parts[i]);
	shared_interfaces_free(&set->interfaces);
	annotations_free(&set->annotations);
	free(set->parts);
	free(set->heap);
}

int file_set_read(struct file_set *set, struct stored_frame *frame)
{
	struct part *part;

	while (!(part = file_set_current(set))->has_frame) {
		int err;

		if (unlikely(!part->begun))
			begin(set, part);
		err = part->reader.read(&part->reader, frame);
		if (err)
			return err;
		part->frame.time_ns = frame->time_ns;
		sink_first(set);
		if (file_set_current(set) == part)
			return 0;
		part->frame = *frame;
		part->has_frame = true;
	}
	*frame = part->frame;
	part->has_frame = false;
	return 0;
}

static void add_to_totals(struct file_totals *totals, const struct reader *reader)
{
	totals->bytes += input_progress(&reader->input);
	totals->dropped = add_saturating(totals->dropped, reader->dropped);
	totals->has_owners |= reader->owners.seen;
	totals->lacks_cgroup |= reader->owners.lacks_cgroup;
}

void file_set_drop_current(struct file_set *set)
{
	struct part *part = file_set_current(set);

	add_to_totals(&set->ended, &part->reader);
	LIST_REMOVE(part, among_begun);
	part_close(part);
	set->heap[0] = set->heap[--set->remaining];
	sink_first(set);
}

struct file_totals file_set_totals(const struct file_set *set)
{
	struct file_totals totals = set->ended;

	for (const struct part *part = LIST_FIRST(&set->begun); part;
	     part = LIST_NEXT(part, among_begun))
		add_to_totals(&totals, &part->reader);
	return totals;
}
