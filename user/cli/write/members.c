// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "members.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "mark.h"
#include "pattern.h"
#include "run/messages.h"

/* A file that only describes its interfaces is no longer, even with thousands of them. */
#define EMPTY_FILE_MAX (4 << 20)

struct member {
	STAILQ_ENTRY(member) newer;
	uint64_t place, bytes;
	ino_t inode;
	struct timespec modified;
	char path[];
};

static bool is_bounded(const struct members *members)
{
	return members->options->keep_files || members->options->keep_bytes;
}

static struct member *new_member(const char *path, const struct stat *status, uint64_t place)
{
	struct member *member = malloc(sizeof(*member) + strlen(path) + 1);

	if (!member)
		return NULL;
	*member = (struct member){ .place = place,
				   .bytes = status->st_size,
				   .inode = status->st_ino,
				   .modified = status->st_mtim };
	stpcpy(member->path, path);
	return member;
}

static void append(struct members *members, struct member *member)
{
	STAILQ_INSERT_TAIL(&members->list, member, newer);
	members->count++;
	members->bytes += member->bytes;
}

static void forget_oldest(struct members *members)
{
	struct member *oldest = STAILQ_FIRST(&members->list);

	STAILQ_REMOVE_HEAD(&members->list, newer);
	members->count--;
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

int members_find(struct members *members, const glob_t *names, uid_t user, const struct stat *input,
		 uint64_t *next_place, char newest[PATH_MAX])
{
	struct member **found = calloc(names->gl_pathc + 1, sizeof(struct member *));
	int result = 0;
	bool warned = false;
	size_t count = 0;

	if (!found)
		return out_of_memory();
	for (size_t i = 0; i < names->gl_pathc && !result; i++) {
		const char *path = names->gl_pathv[i];
		struct stat status;
		uint64_t place;
		enum membership membership = mark_examine(members->options, path, &status, &place);

		if (membership == UNREADABLE && is_bounded(members) && !warned) {
			say("files that cannot be read, such as %s, are left out of the bound",
			    path);
			warned = true;
		}
		if (membership < FINISHED || mark_is_planted(path, &status, user))
			continue;
		if (membership == BEING_WRITTEN)
			result = failure(-EBUSY, "another ipring is writing this series, to %s",
					 path);
		if (place >= *next_place) {
			*next_place = place + 1;
			stpcpy(newest, path);
		}
		if (!is_bounded(members) || is_same_file(&status, input))
			continue;
		found[count] = new_member(path, &status, place);
		if (found[count])
			count++;
		else
			result = out_of_memory();
	}
	qsort(found, count, sizeof(struct member *), compare_places);
	for (size_t i = 0; i < count; i++)
		append(members, found[i]);
	free(found);
	return result;
}

/*
 * Days may have passed since the file was examined, and another may have taken its name. An
 * unchanged file passes without being opened, since we may no longer be allowed to read root's
 * files.
 */
static bool is_still_member(const struct members *members, const struct member *member)
{
	struct stat status;
	uint64_t place;

	if (!lstat(member->path, &status) && S_ISREG(status.st_mode) &&
	    status.st_ino == member->inode && (uint64_t)status.st_size == member->bytes &&
	    status.st_mtim.tv_sec == member->modified.tv_sec &&
	    status.st_mtim.tv_nsec == member->modified.tv_nsec)
		return true;
	return mark_examine(members->options, member->path, &status, &place) == FINISHED &&
	       place == member->place;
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

static void remove_oldest(struct members *members)
{
	struct member *oldest = STAILQ_FIRST(&members->list);

	if (is_still_member(members, oldest)) {
		if (unlink(oldest->path))
			say("cannot remove %s: %m", oldest->path);
		else
			remove_directories(members, oldest->path);
	}
	forget_oldest(members);
}

static void note_packet(void *found, const struct ipring_packet *packet)
{
	(void)packet;
	*(bool *)found = true;
}

static bool holds_nothing(const struct member *member)
{
	bool found = false, nothing;
	const struct ipring_options options = { .size = sizeof(options),
						.file = member->path,
						.on_packet = note_packet,
						.ctx = &found,
						.count = 1 };
	struct ipring *capture;

	if (member->bytes > EMPTY_FILE_MAX || ipring_open(&options, &capture, NULL))
		return false;
	nothing = !ipring_run(capture) && !found && !stats_of(capture).dropped;
	ipring_close(capture);
	return nothing;
}

void members_remove_empty_newest(struct members *members)
{
	struct member *newest = STAILQ_FIRST(&members->list);

	while (newest && STAILQ_NEXT(newest, newer))
		newest = STAILQ_NEXT(newest, newer);
	if (!newest || !holds_nothing(newest))
		return;
	STAILQ_REMOVE(&members->list, newest, member, newer);
	STAILQ_INSERT_HEAD(&members->list, newest, newer);
	remove_oldest(members);
}

uint64_t members_make_room(struct members *members, uint64_t bytes)
{
	uint64_t bound = members->options->keep_bytes;

	if (!bound)
		return UINT64_MAX;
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
	struct member *member;

	if (!is_bounded(members))
		return 0;
	members_make_room(members, status->st_size);
	member = new_member(path, status, place);
	if (!member)
		return -ENOMEM;
	append(members, member);
	return 0;
}

void members_init(struct members *members, const struct writer_options *options)
{
	*members = (struct members){ .options = options };
	STAILQ_INIT(&members->list);
}

void members_free(struct members *members)
{
	while (!STAILQ_EMPTY(&members->list))
		forget_oldest(members);
}
