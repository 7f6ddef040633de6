// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "output_files.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cli.h"
#include "run/messages.h"

#define SUFFIX_SIZE sizeof(".zst")

struct kept_file {
	STAILQ_ENTRY(kept_file) newer;
	uint64_t sequence, bytes;
	ino_t inode;
	struct timespec modified;
	bool compressed, cut; /* as an earlier run left it */
	bool counted;	      /* toward --keep N */
	bool foreign;	      /* found by retention_find_foreign() */
	char path[];	      /* with room for a suffix */
};

static bool is_bounded(const struct retention *retention)
{
	return retention->options->keep_files || retention->options->keep_bytes;
}

static void note_status(struct kept_file *kept, const struct stat *status)
{
	kept->bytes = status->st_size;
	kept->inode = status->st_ino;
	kept->modified = status->st_mtim;
}

static struct kept_file *new_kept_file(const char *path, const struct labelled_file *file)
{
	struct kept_file *kept = malloc(sizeof(*kept) + strlen(path) + SUFFIX_SIZE);

	if (!kept)
		return NULL;
	*kept = (struct kept_file){ .sequence = file->sequence,
				    .compressed = file->compressed,
				    .cut = file->cut,
				    .counted = true };
	note_status(kept, &file->status);
	stpcpy(kept->path, path);
	return kept;
}

static void append(struct retention *retention, struct kept_file *kept)
{
	STAILQ_INSERT_TAIL(&retention->list, kept, newer);
	retention->count += kept->counted;
	retention->bytes += kept->bytes;
}

static void forget_oldest(struct retention *retention)
{
	struct kept_file *oldest = STAILQ_FIRST(&retention->list);

	STAILQ_REMOVE_HEAD(&retention->list, newer);
	retention->count -= oldest->counted;
	retention->bytes -= oldest->bytes;
	free(oldest);
}

static int compare_sequences(const void *first, const void *second)
{
	const struct kept_file *a = *(struct kept_file *const *)first;
	const struct kept_file *b = *(struct kept_file *const *)second;

	if (a->sequence == b->sequence)
		return strverscmp(a->path, b->path);
	return a->sequence < b->sequence ? -1 : 1;
}

/*
 * On a full disk, each restart leaves a file of a few packets. Counted as whole files, those would
 * push all history out, so files that were cut short count by their size.
 */
static void weigh_cut_files(const struct retention *retention, struct kept_file **found,
			    size_t count)
{
	uint64_t largest = 0, bytes = 0, whole;

	for (size_t i = 0; i < count; i++)
		largest = MAX(largest, found[i]->bytes);
	whole = retention->options->rotate_bytes ?: largest;
	for (size_t i = 0; i < count; i++) {
		if (!found[i]->cut)
			continue;
		bytes += MIN(found[i]->bytes, whole);
		found[i]->counted = bytes >= whole;
		if (found[i]->counted)
			bytes -= whole;
	}
}

int retention_find(struct retention *retention, const glob_t *names, uid_t user,
		   const struct inputs *inputs, uint64_t *next_sequence, char newest[PATH_MAX])
{
	struct kept_file **found = calloc(names->gl_pathc + 1, sizeof(struct kept_file *));
	int result = 0;
	bool warned = false;
	size_t count = 0;

	if (!found)
		return out_of_memory();
	for (size_t i = 0; i < names->gl_pathc && !result; i++) {
		const char *path = names->gl_pathv[i];
		struct labelled_file file;
		enum file_state state = label_examine(retention->options, path, &file);

		if (state == UNREADABLE && is_bounded(retention) && !warned) {
			say("files that cannot be read, such as %s, are left out of the bound",
			    path);
			warned = true;
		}
		if (state < FINISHED || label_is_planted(path, &file.status, user))
			continue;
		if (state == BEING_WRITTEN)
			result = failure(-EBUSY, "another ipring is writing this series, to %s",
					 path);
		if (file.sequence >= *next_sequence) {
			*next_sequence = file.sequence + 1;
			stpcpy(newest, path);
		}
		if (result || inputs_include(inputs, &file.status))
			continue;
		if (file.cut && !file.compressed)
			trim_torn_block(path, &file.status);
		if (!is_bounded(retention) && !retention->options->compression)
			continue;
		found[count] = new_kept_file(path, &file);
		if (found[count])
			count++;
		else
			result = out_of_memory();
	}
	qsort(found, count, sizeof(struct kept_file *), compare_sequences);
	weigh_cut_files(retention, found, count);
	for (size_t i = 0; i < count; i++)
		append(retention, found[i]);
	free(found);
	return result;
}

void retention_spare_piped(struct retention *retention, const struct ipring *capture)
{
	struct kept_file *kept = STAILQ_FIRST(&retention->list);

	while (kept && !label_came_by_pipe(retention->options, kept->path, capture))
		kept = STAILQ_NEXT(kept, newer);
	if (!kept)
		return;
	say("the pipe seems to bring %s, so no earlier file is removed or compressed", kept->path);
	while (!STAILQ_EMPTY(&retention->list))
		forget_oldest(retention);
}

static bool is_same_kept_file(const struct kept_file *own, const struct kept_file *found)
{
	size_t len = strlen(own->path);

	/* It may have been compressed since we last looked. */
	return own->sequence == found->sequence && !strncmp(own->path, found->path, len) &&
	       (!found->path[len] || codec_is_suffix(found->path + len));
}

/* Both are in the order of their sequence numbers. */
static void merge_foreign(struct retention *retention, struct kept_file **found, size_t count)
{
	struct kept_files known = STAILQ_HEAD_INITIALIZER(known);
	struct kept_file *kept;
	size_t i = 0;

	STAILQ_CONCAT(&known, &retention->list);
	retention->count = retention->bytes = 0;
	while ((kept = STAILQ_FIRST(&known))) {
		STAILQ_REMOVE_HEAD(&known, newer);
		if (kept->foreign) {
			free(kept);
			continue;
		}
		for (; i < count && found[i]->sequence <= kept->sequence; i++) {
			if (is_same_kept_file(kept, found[i]))
				free(found[i]);
			else
				append(retention, found[i]);
		}
		append(retention, kept);
	}
	while (i < count)
		append(retention, found[i++]);
}

int retention_find_foreign(struct retention *retention, uint64_t *next_sequence)
{
	struct kept_file **found;
	size_t count = 0;
	glob_t names;
	int err;

	/* The files that are being read must stay. */
	if (!is_bounded(retention) || retention->reads_files)
		return 0;
	err = pattern_find(retention->options, 0, &names);
	if (err)
		return err;
	found = calloc(names.gl_pathc + 1, sizeof(struct kept_file *));
	for (size_t i = 0; found && i < names.gl_pathc; i++) {
		const char *path = names.gl_pathv[i];
		struct labelled_file file;
		enum file_state state = label_examine(retention->options, path, &file);

		if (state < FINISHED || label_is_planted(path, &file.status, geteuid()))
			continue;
		*next_sequence = MAX(*next_sequence, file.sequence + 1);
		found[count] = state == FINISHED ? new_kept_file(path, &file) : NULL;
		if (found[count])
			found[count++]->foreign = true;
	}
	globfree(&names);
	if (!found)
		return -ENOMEM;
	qsort(found, count, sizeof(struct kept_file *), compare_sequences);
	merge_foreign(retention, found, count);
	free(found);
	return 0;
}

/*
 * Days may have passed since the file was examined, and another may have taken its name. An
 * unchanged file passes without being opened, since we may no longer be allowed to read root's
 * files.
 */
static bool is_still_in_series(const struct retention *retention, const struct kept_file *kept)
{
	struct labelled_file file;
	struct stat status;

	if (!lstat(kept->path, &status) && S_ISREG(status.st_mode) &&
	    status.st_ino == kept->inode && (uint64_t)status.st_size == kept->bytes &&
	    status.st_mtim.tv_sec == kept->modified.tv_sec &&
	    status.st_mtim.tv_nsec == kept->modified.tv_nsec)
		return true;
	return label_examine(retention->options, kept->path, &file) == FINISHED &&
	       file.sequence == kept->sequence;
}

/* Removes the dated directories above path that are empty, and that a series may have made. */
static void remove_directories(const struct retention *retention, char *path)
{
	struct stat status;
	char *slash;

	while ((slash = strrchr(path + pattern_fixed_len(retention->options), '/'))) {
		*slash = '\0';
		if (lstat(path, &status) || status.st_uid != geteuid() ||
		    (status.st_mode & ACCESSPERMS) != PRIVATE_DIRECTORY || rmdir(path))
			return;
	}
}

static void note_compressed(struct retention *retention)
{
	struct kept_file *kept;
	struct stat status;

	while ((kept = compressor_take_done(&retention->compressor, &status))) {
		retention->bytes += status.st_size - kept->bytes;
		note_status(kept, &status);
		stpcpy(strchr(kept->path, '\0'), codec_suffix(retention->options->compression));
	}
}

static void remove_oldest(struct retention *retention)
{
	struct kept_file *oldest = STAILQ_FIRST(&retention->list);

	if (retention->options->compression) {
		compressor_withdraw(&retention->compressor, oldest);
		note_compressed(retention);
		compressed_copy_remove(oldest->path);
	}
	if (is_still_in_series(retention, oldest)) {
		if (unlink(oldest->path))
			say("cannot remove %s: %m", oldest->path);
		else
			remove_directories(retention, oldest->path);
	}
	forget_oldest(retention);
}

static void remove_kept_file(struct retention *retention, struct kept_file *kept)
{
	STAILQ_REMOVE(&retention->list, kept, kept_file, newer);
	STAILQ_INSERT_HEAD(&retention->list, kept, newer);
	remove_oldest(retention);
}

/* Otherwise restarts that capture nothing would push the real files out of the bound. */
static void remove_empty_newest(struct retention *retention)
{
	struct kept_file *newest = STAILQ_FIRST(&retention->list);

	while (newest && STAILQ_NEXT(newest, newer))
		newest = STAILQ_NEXT(newest, newer);
	if (newest && holds_nothing(newest->path))
		remove_kept_file(retention, newest);
}

/* A kill can come after a copy has got its name, and before the original is removed. */
static void remove_replaced(struct retention *retention)
{
	struct kept_file *kept = STAILQ_FIRST(&retention->list), *next;

	for (; kept && (next = STAILQ_NEXT(kept, newer)); kept = next) {
		size_t len = strlen(kept->path);

		if (next->sequence == kept->sequence && !strncmp(next->path, kept->path, len) &&
		    codec_is_suffix(next->path + len) && next->compressed)
			remove_kept_file(retention, kept);
	}
}

int retention_take_over(struct retention *retention)
{
	struct kept_file *kept;
	int err = 0;

	remove_replaced(retention);
	if (is_bounded(retention))
		remove_empty_newest(retention);
	if (!retention->options->compression)
		return 0;
	STAILQ_FOREACH(kept, &retention->list, newer)
	if (!err && !kept->compressed)
		err = compressor_add(&retention->compressor, kept->path, kept->sequence,
				     kept->bytes, kept);
	compressor_catch_up(&retention->compressor);
	return err;
}

void retention_make_room(struct retention *retention, uint64_t bytes)
{
	uint64_t bound = retention->options->keep_bytes;

	if (!bound)
		return;
	if (retention->bytes + bytes > bound) {
		compressor_catch_up(&retention->compressor);
		note_compressed(retention);
	}
	while (!STAILQ_EMPTY(&retention->list) && retention->bytes + bytes > bound)
		remove_oldest(retention);
}

void retention_make_room_for_file(struct retention *retention)
{
	uint64_t bound = retention->options->keep_files;

	while (!STAILQ_EMPTY(&retention->list) && bound && retention->count >= bound)
		remove_oldest(retention);
	retention_make_room(retention, SECTION_MAX_LEN);
}

int retention_add(struct retention *retention, const char *path, const struct stat *status,
		  uint64_t sequence)
{
	struct kept_file *kept = NULL;

	if (is_bounded(retention)) {
		retention_make_room(retention, status->st_size);
		kept = new_kept_file(
			path, &(struct labelled_file){ .status = *status, .sequence = sequence });
		if (!kept)
			return -ENOMEM;
		append(retention, kept);
	}
	if (!retention->options->compression)
		return 0;
	compressor_catch_up(&retention->compressor);
	note_compressed(retention);
	return compressor_add(&retention->compressor, path, sequence, status->st_size, kept);
}

void retention_init(struct retention *retention, const struct writer_options *options,
		    const struct trust *trust, bool source_can_wait)
{
	*retention = (struct retention){ .options = options, .reads_files = source_can_wait };
	STAILQ_INIT(&retention->list);
	compressor_init(&retention->compressor, options, trust, source_can_wait);
}

void retention_free(struct retention *retention)
{
	compressor_free(&retention->compressor);
	while (!STAILQ_EMPTY(&retention->list))
		forget_oldest(retention);
}
