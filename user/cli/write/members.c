// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "members.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cli.h"
#include "draft.h"
#include "mark.h"
#include "pattern.h"
#include "run/messages.h"
#include "tail.h"

#define SUFFIX_SIZE sizeof(".zst")

struct member {
	STAILQ_ENTRY(member) newer;
	uint64_t place, bytes;
	ino_t inode;
	struct timespec modified;
	bool compressed, cut; /* as an earlier run left it */
	bool counted;	      /* toward --keep N */
	bool foreign;	      /* found by members_find_foreign() */
	char path[];	      /* with room for a suffix */
};

static bool is_bounded(const struct members *members)
{
	return members->options->keep_files || members->options->keep_bytes;
}

static void note_status(struct member *member, const struct stat *status)
{
	member->bytes = status->st_size;
	member->inode = status->st_ino;
	member->modified = status->st_mtim;
}

static struct member *new_member(const char *path, const struct examined *file)
{
	struct member *member = malloc(sizeof(*member) + strlen(path) + SUFFIX_SIZE);

	if (!member)
		return NULL;
	*member = (struct member){ .place = file->place,
				   .compressed = file->compressed,
				   .cut = file->cut,
				   .counted = true };
	note_status(member, &file->status);
	stpcpy(member->path, path);
	return member;
}

static void append(struct members *members, struct member *member)
{
	STAILQ_INSERT_TAIL(&members->list, member, newer);
	members->count += member->counted;
	members->bytes += member->bytes;
}

static void forget_oldest(struct members *members)
{
	struct member *oldest = STAILQ_FIRST(&members->list);

	STAILQ_REMOVE_HEAD(&members->list, newer);
	members->count -= oldest->counted;
	members->bytes -= oldest->bytes;
	free(oldest);
}

static int compare_places(const void *first, const void *second)
{
	const struct member *a = *(struct member *const *)first;
	const struct member *b = *(struct member *const *)second;

	if (a->place == b->place)
		return strverscmp(a->path, b->path);
	return a->place < b->place ? -1 : 1;
}

/*
 * On a full disk, each restart leaves a file of a few packets. Counted as whole files, those would
 * push all history out, so files that were cut short count by their size.
 */
static void weigh_cut_files(const struct members *members, struct member **found, size_t count)
{
	uint64_t largest = 0, bytes = 0, whole;

	for (size_t i = 0; i < count; i++)
		largest = MAX(largest, found[i]->bytes);
	whole = members->options->rotate_bytes ?: largest;
	for (size_t i = 0; i < count; i++) {
		if (!found[i]->cut)
			continue;
		bytes += MIN(found[i]->bytes, whole);
		found[i]->counted = bytes >= whole;
		if (found[i]->counted)
			bytes -= whole;
	}
}

int members_find(struct members *members, const glob_t *names, uid_t user,
		 const struct inputs *inputs, uint64_t *next_place, char newest[PATH_MAX])
{
	struct member **found = calloc(names->gl_pathc + 1, sizeof(struct member *));
	int result = 0;
	bool warned = false;
	size_t count = 0;

	if (!found)
		return out_of_memory();
	for (size_t i = 0; i < names->gl_pathc && !result; i++) {
		const char *path = names->gl_pathv[i];
		struct examined file;
		enum membership membership = mark_examine(members->options, path, &file);

		if (membership == UNREADABLE && is_bounded(members) && !warned) {
			say("files that cannot be read, such as %s, are left out of the bound",
			    path);
			warned = true;
		}
		if (membership < FINISHED || mark_is_planted(path, &file.status, user))
			continue;
		if (membership == BEING_WRITTEN)
			result = failure(-EBUSY, "another ipring is writing this series, to %s",
					 path);
		if (file.place >= *next_place) {
			*next_place = file.place + 1;
			stpcpy(newest, path);
		}
		if (result || inputs_include(inputs, &file.status))
			continue;
		if (file.cut && !file.compressed)
			tail_trim(path, &file.status);
		if (!is_bounded(members) && !members->options->compression)
			continue;
		found[count] = new_member(path, &file);
		if (found[count])
			count++;
		else
			result = out_of_memory();
	}
	qsort(found, count, sizeof(struct member *), compare_places);
	weigh_cut_files(members, found, count);
	for (size_t i = 0; i < count; i++)
		append(members, found[i]);
	free(found);
	return result;
}

static bool is_same_member(const struct member *own, const struct member *found)
{
	size_t len = strlen(own->path);

	/* It may have been compressed since we last looked. */
	return own->place == found->place && !strncmp(own->path, found->path, len) &&
	       (!found->path[len] || codec_is_suffix(found->path + len));
}

/* Both are in the order of their places. */
static void merge_foreign(struct members *members, struct member **found, size_t count)
{
	struct member_list known = STAILQ_HEAD_INITIALIZER(known);
	struct member *member;
	size_t i = 0;

	STAILQ_CONCAT(&known, &members->list);
	members->count = members->bytes = 0;
	while ((member = STAILQ_FIRST(&known))) {
		STAILQ_REMOVE_HEAD(&known, newer);
		if (member->foreign) {
			free(member);
			continue;
		}
		for (; i < count && found[i]->place <= member->place; i++) {
			if (is_same_member(member, found[i]))
				free(found[i]);
			else
				append(members, found[i]);
		}
		append(members, member);
	}
	while (i < count)
		append(members, found[i++]);
}

int members_find_foreign(struct members *members, uint64_t *next_place)
{
	struct member **found;
	size_t count = 0;
	glob_t names;
	int err;

	/* The files that are being read must stay. */
	if (!is_bounded(members) || members->reads_files)
		return 0;
	err = pattern_find(members->options, 0, &names);
	if (err)
		return err;
	found = calloc(names.gl_pathc + 1, sizeof(struct member *));
	for (size_t i = 0; found && i < names.gl_pathc; i++) {
		const char *path = names.gl_pathv[i];
		struct examined file;
		enum membership membership = mark_examine(members->options, path, &file);

		if (membership < FINISHED || mark_is_planted(path, &file.status, geteuid()))
			continue;
		*next_place = MAX(*next_place, file.place + 1);
		found[count] = membership == FINISHED ? new_member(path, &file) : NULL;
		if (found[count])
			found[count++]->foreign = true;
	}
	globfree(&names);
	if (!found)
		return -ENOMEM;
	qsort(found, count, sizeof(struct member *), compare_places);
	merge_foreign(members, found, count);
	free(found);
	return 0;
}

/*
 * Days may have passed since the file was examined, and another may have taken its name. An
 * unchanged file passes without being opened, since we may no longer be allowed to read root's
 * files.
 */
static bool is_still_member(const struct members *members, const struct member *member)
{
	struct examined file;
	struct stat status;

	if (!lstat(member->path, &status) && S_ISREG(status.st_mode) &&
	    status.st_ino == member->inode && (uint64_t)status.st_size == member->bytes &&
	    status.st_mtim.tv_sec == member->modified.tv_sec &&
	    status.st_mtim.tv_nsec == member->modified.tv_nsec)
		return true;
	return mark_examine(members->options, member->path, &file) == FINISHED &&
	       file.place == member->place;
}

/* Removes the dated directories above path that are empty, and that a series may have made. */
static void remove_directories(const struct members *members, char *path)
{
	struct stat status;
	char *slash;

	while ((slash = strrchr(path + pattern_fixed_len(members->options), '/'))) {
		*slash = '\0';
		if (lstat(path, &status) || status.st_uid != geteuid() ||
		    (status.st_mode & ACCESSPERMS) != PRIVATE_DIRECTORY || rmdir(path))
			return;
	}
}

static void note_compressed(struct members *members)
{
	struct member *member;
	struct stat status;

	while ((member = compressor_take_done(&members->compressor, &status))) {
		members->bytes += status.st_size - member->bytes;
		note_status(member, &status);
		stpcpy(strchr(member->path, '\0'), codec_suffix(members->options->compression));
	}
}

static void remove_oldest(struct members *members)
{
	struct member *oldest = STAILQ_FIRST(&members->list);

	if (members->options->compression) {
		compressor_withdraw(&members->compressor, oldest);
		note_compressed(members);
		draft_remove(oldest->path);
	}
	if (is_still_member(members, oldest)) {
		if (unlink(oldest->path))
			say("cannot remove %s: %m", oldest->path);
		else
			remove_directories(members, oldest->path);
	}
	forget_oldest(members);
}

static void remove_member(struct members *members, struct member *member)
{
	STAILQ_REMOVE(&members->list, member, member, newer);
	STAILQ_INSERT_HEAD(&members->list, member, newer);
	remove_oldest(members);
}

/* Otherwise restarts that capture nothing would push the real files out of the bound. */
static void remove_empty_newest(struct members *members)
{
	struct member *newest = STAILQ_FIRST(&members->list);

	while (newest && STAILQ_NEXT(newest, newer))
		newest = STAILQ_NEXT(newest, newer);
	if (newest && holds_nothing(newest->path))
		remove_member(members, newest);
}

/* A kill can come after a copy has got its name, and before the original is removed. */
static void remove_replaced(struct members *members)
{
	struct member *member = STAILQ_FIRST(&members->list), *next;

	for (; member && (next = STAILQ_NEXT(member, newer)); member = next) {
		size_t len = strlen(member->path);

		if (next->place == member->place && !strncmp(next->path, member->path, len) &&
		    codec_is_suffix(next->path + len) && next->compressed)
			remove_member(members, member);
	}
}

int members_take_over(struct members *members)
{
	struct member *member;
	int err = 0;

	remove_replaced(members);
	if (is_bounded(members))
		remove_empty_newest(members);
	if (!members->options->compression)
		return 0;
	STAILQ_FOREACH(member, &members->list, newer)
	if (!err && !member->compressed)
		err = compressor_add(&members->compressor, member->path, member->place,
				     member->bytes, member);
	compressor_catch_up(&members->compressor);
	return err;
}

int members_settle(struct members *members)
{
	return compressor_finish(&members->compressor);
}

uint64_t members_make_room(struct members *members, uint64_t bytes)
{
	uint64_t bound = members->options->keep_bytes;

	if (!bound)
		return UINT64_MAX;
	if (members->bytes + bytes > bound) {
		compressor_catch_up(&members->compressor);
		note_compressed(members);
	}
	while (!STAILQ_EMPTY(&members->list) && members->bytes + bytes > bound)
		remove_oldest(members);
	return bound - members->bytes;
}

void members_make_room_for_file(struct members *members)
{
	uint64_t bound = members->options->keep_files;

	while (!STAILQ_EMPTY(&members->list) && bound && members->count >= bound)
		remove_oldest(members);
	members_make_room(members, SECTION_MAX_LEN);
}

int members_add(struct members *members, const char *path, const struct stat *status,
		uint64_t place)
{
	struct member *member = NULL;

	if (is_bounded(members)) {
		members_make_room(members, status->st_size);
		member = new_member(path, &(struct examined){ .status = *status, .place = place });
		if (!member)
			return -ENOMEM;
		append(members, member);
	}
	if (!members->options->compression)
		return 0;
	compressor_catch_up(&members->compressor);
	note_compressed(members);
	return compressor_add(&members->compressor, path, place, status->st_size, member);
}

void members_init(struct members *members, const struct writer_options *options,
		  const struct trust *trust, bool source_can_wait)
{
	*members = (struct members){ .options = options, .reads_files = source_can_wait };
	STAILQ_INIT(&members->list);
	compressor_init(&members->compressor, options, trust, source_can_wait);
}

void members_free(struct members *members)
{
	compressor_free(&members->compressor);
	while (!STAILQ_EMPTY(&members->list))
		forget_oldest(members);
}
