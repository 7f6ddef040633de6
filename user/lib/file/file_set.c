// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "file.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>

/* So many files keep their descriptors, within a quarter of the limit. Others reopen. */
#define HELD_MAX 256

static bool is_before(const struct capture_file *a, const struct capture_file *b)
{
	if (a->frame.time_ns != b->frame.time_ns)
		return a->frame.time_ns < b->frame.time_ns;
	return a->rank < b->rank;
}

static int compare_files(const void *a, const void *b)
{
	return is_before(*(struct capture_file *const *)b, *(struct capture_file *const *)a) -
	       is_before(*(struct capture_file *const *)a, *(struct capture_file *const *)b);
}

/* Moves the heap's first file down to its place. */
static void sift_down(struct file_set *set)
{
	struct capture_file **heap = set->heap, *moved = heap[0];
	size_t at = 0;

	for (size_t child = 1; child < set->remaining; child = 2 * at + 1) {
		if (child + 1 < set->remaining && is_before(heap[child + 1], heap[child]))
			child++;
		if (!is_before(heap[child], moved))
			break;
		heap[at] = heap[child];
		at = child;
	}
	heap[at] = moved;
}

/*
 * Learns the first frame's time, and the interfaces before it. Where that fails the time stays 0,
 * so the file is read first, and its fault is told then.
 */
static void peek_at(struct capture_file *file)
{
	struct reader *reader = &file->reader;
	struct stored_frame frame;

	reader->input.peeking = true;
	if (!reader->read(reader, &frame))
		file->frame.time_ns = frame.time_ns;
	reader->input.peeking = false;
	capture_file_rewind(file);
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
	struct capture_file *file = &set->files[set->count];
	int err;

	file->rank = set->count;
	set->heap[set->count++] = file;
	err = capture_file_open(file, path, choice, &set->interfaces, wanted_annotations(set),
				error);
	file->reader.input.spare_memory = &set->spare_memory;
	if (err || !file->reader.input.can_rewind)
		return err;
	peek_at(file);
	if (set->count <= descriptors_to_hold())
		return 0;
	set->reopens_files = true;
	err = input_release_fd(&file->reader.input, path);
	return err ? capture_file_explain(file, err, error) : 0;
}

/* Of two frames of one time, that of the file that began earlier comes first, as in a series. */
static void put_in_order(struct file_set *set)
{
	bool size_is_known = true;

	qsort(set->heap, set->count, sizeof(struct capture_file *), compare_files);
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

static void begin(struct file_set *set, struct capture_file *file)
{
	file->begun = true;
	LIST_INSERT_HEAD(&set->begun, file, among_begun);
}

static int open_lone(struct file_set *set, const char *path, struct owner_choice *choice,
		     struct ipring_error *error)
{
	struct capture_file *file = set->heap[set->count++] = set->files;
	int err = capture_file_open(file, path, choice, NULL, wanted_annotations(set), error);

	file->reader.input.spare_memory = &set->spare_memory;
	begin(set, file);
	if (err || file->reader.input.can_wait)
		return err;
	err = capture_file_tell_format(file);
	return err && err != -EINTR ? capture_file_explain(file, err, error) : 0;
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
	set->files = calloc(1 + more, sizeof(*set->files));
	set->heap = calloc(1 + more, sizeof(struct capture_file *));
	if (!set->files || !set->heap)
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
		capture_file_free(&set->files[i]);
	shared_interfaces_free(&set->interfaces);
	annotations_free(&set->annotations);
	free(set->files);
	free(set->heap);
}

int file_set_read(struct file_set *set, struct stored_frame *frame)
{
	struct capture_file *file;

	while (!(file = file_set_current(set))->has_frame) {
		int err;

		if (unlikely(!file->begun))
			begin(set, file);
		err = file->reader.read(&file->reader, frame);
		if (err)
			return err;
		file->frame.time_ns = frame->time_ns;
		sift_down(set);
		if (file_set_current(set) == file)
			return 0;
		file->frame = *frame;
		file->has_frame = true;
	}
	*frame = file->frame;
	file->has_frame = false;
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
	struct capture_file *file = file_set_current(set);

	add_to_totals(&set->ended, &file->reader);
	LIST_REMOVE(file, among_begun);
	capture_file_close(file);
	set->heap[0] = set->heap[--set->remaining];
	sift_down(set);
}

struct file_totals file_set_totals(const struct file_set *set)
{
	struct file_totals totals = set->ended;

	for (const struct capture_file *file = LIST_FIRST(&set->begun); file;
	     file = LIST_NEXT(file, among_begun))
		add_to_totals(&totals, &file->reader);
	return totals;
}
