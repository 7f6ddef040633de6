// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "series.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "pattern.h"
#include "pcapng_blocks.h"
#include "target.h"

#define PRIVATE_DIRECTORY 0700
#define SECTION_MAX_LEN	  512
#define FNV_OFFSET_BASIS  0xcbf29ce484222325
#define FNV_PRIME	  0x100000001b3

struct member {
	STAILQ_ENTRY(member) newer;
	uint64_t place, bytes;
	ino_t inode;
	struct timespec modified;
	char path[];
};

enum membership { STRANGER, UNREADABLE, FINISHED, BEING_WRITTEN };

static bool is_bounded(const struct series *series)
{
	return series->options->keep_files || series->options->keep_bytes;
}

/* FNV-1a, with the NUL that ends the text. */
static uint64_t hash_text(uint64_t hash, const char *text)
{
	do
		hash = (hash ^ (unsigned char)*text) * FNV_PRIME;
	while (*text++);
	return hash;
}

/* Writes the mark up to the place that ends it, and returns that length. */
static int begin_mark(const struct series *series, const char *path, char *mark)
{
	uint64_t hash = FNV_OFFSET_BASIS;

	hash = hash_text(hash, series->options->path + series->fixed_len);
	hash = hash_text(hash, path + series->fixed_len);
	return sprintf(mark, "series=%016" PRIx64 " file=", hash);
}

static bool read_mark(const struct series *series, const char *path, int fd, uint64_t *place)
{
	char section[SECTION_MAX_LEN], found[SERIES_MARK_SIZE], expected[SERIES_MARK_SIZE], *end;
	ssize_t len = read(fd, section, sizeof(section));
	int prefix_len = begin_mark(series, path, expected);

	if (len < 0 || !get_section_comment(section, len, found, sizeof(found)) ||
	    strncmp(found, expected, prefix_len) != 0)
		return false;
	*place = strtoull(found + prefix_len, &end, 10);
	return !*end && *place < INT64_MAX;
}

static enum membership examine(const struct series *series, const char *path, struct stat *status,
			       uint64_t *place)
{
	struct flock lock = { .l_type = F_RDLCK };
	enum membership membership = STRANGER;
	int fd;

	/* Merely opening a device or a named pipe has effects. */
	if (lstat(path, status) || !S_ISREG(status->st_mode))
		return STRANGER;
	fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT ? STRANGER : UNREADABLE;
	if (read_mark(series, path, fd, place)) {
		bool locked = !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;

		membership = locked ? BEING_WRITTEN : FINISHED;
	}
	close(fd);
	return membership;
}

/* Anyone can forge a mark in a directory such as /tmp, to push the real files out of the bound. */
static bool is_planted(const char *path, const struct stat *status, uid_t user)
{
	struct stat directory;
	char copy[PATH_MAX];

	if (status->st_uid == user || !status->st_uid)
		return false;
	stpcpy(copy, path);
	return stat(dirname(copy), &directory) || directory.st_mode & S_ISVTX;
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

static void append(struct series *series, struct member *member)
{
	STAILQ_INSERT_TAIL(&series->members, member, newer);
	series->member_count++;
	series->member_bytes += member->bytes;
}

static void forget_oldest(struct series *series)
{
	struct member *oldest = STAILQ_FIRST(&series->members);

	STAILQ_REMOVE_HEAD(&series->members, newer);
	series->member_count--;
	series->member_bytes -= oldest->bytes;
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

static int take_members(struct series *series, const glob_t *names, uid_t user,
			const struct stat *input)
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
		enum membership membership = examine(series, path, &status, &place);

		if (membership == UNREADABLE && is_bounded(series) && !warned) {
			say("files that cannot be read, such as %s, are left out of the bound",
			    path);
			warned = true;
		}
		if (membership < FINISHED || is_planted(path, &status, user))
			continue;
		if (membership == BEING_WRITTEN)
			result = failure(-EBUSY, "another ipring is writing this series, to %s",
					 path);
		if (place >= series->next_place) {
			series->next_place = place + 1;
			stpcpy(series->path, path);
		}
		if (!is_bounded(series) || is_same_file(&status, input))
			continue;
		found[count] = new_member(path, &status, place);
		if (found[count])
			count++;
		else
			result = out_of_memory();
	}
	qsort(found, count, sizeof(struct member *), compare_places);
	for (size_t i = 0; i < count; i++)
		append(series, found[i]);
	free(found);
	return result;
}

int series_open(struct series *series, const struct writer_options *options,
		const struct user *user, const struct stat *input)
{
	char name[PATH_MAX];
	glob_t names;
	int err, result;

	*series = (struct series){ .options = options, .fixed_len = pattern_fixed_len(options) };
	STAILQ_INIT(&series->members);
	trust_callers(&series->trust, user);
	err = pattern_expand(options, wall_clock_ns(), name);
	if (!err)
		err = pattern_find(options, 0, &names);
	if (err)
		return failure(err, "cannot write to %s: %s", options->path, strerror(-err));
	for (const char *at = name + series->fixed_len; *at; at++)
		series->dated_levels += *at == '/';
	result = take_members(series, &names, user->change ? user->uid : geteuid(), input);
	globfree(&names);
	return result;
}

void series_close(struct series *series)
{
	while (!STAILQ_EMPTY(&series->members))
		forget_oldest(series);
}

bool series_may_write_now(const struct series *series)
{
	char name[PATH_MAX], *directory;

	if (pattern_expand(series->options, wall_clock_ns(), name))
		return false;
	directory = dirname(name);
	while (series->dated_levels && access(directory, F_OK) && errno == ENOENT &&
	       strcmp(directory, ".") != 0)
		directory = dirname(directory);
	return !access(directory, W_OK | X_OK);
}

bool series_may_write_always(const struct series *series)
{
	bool writable = series_may_write_now(series);
	char fixed[PATH_MAX];

	stpcpy(mempcpy(fixed, series->options->path, series->fixed_len), ".");
	if (access(fixed, W_OK | X_OK) && errno != ENOENT)
		return false;
	for (unsigned int level = 1; level <= series->dated_levels && writable; level++) {
		glob_t dated;

		if (pattern_find(series->options, level, &dated))
			return false;
		for (size_t i = 0; i < dated.gl_pathc && writable; i++)
			writable = !access(dated.gl_pathv[i], R_OK | W_OK | X_OK);
		globfree(&dated);
	}
	return writable;
}

/* Days may have passed since it was examined. Root's files can no longer be read by then. */
static bool is_still_member(const struct series *series, const struct member *member)
{
	struct stat status;
	uint64_t place;

	if (!lstat(member->path, &status) && S_ISREG(status.st_mode) &&
	    status.st_ino == member->inode && (uint64_t)status.st_size == member->bytes &&
	    status.st_mtim.tv_sec == member->modified.tv_sec &&
	    status.st_mtim.tv_nsec == member->modified.tv_nsec)
		return true;
	return examine(series, member->path, &status, &place) == FINISHED && place == member->place;
}

/* Only dated ones that are empty, and look as make_directories() left them. */
static void remove_directories(const struct series *series, char *path)
{
	struct stat status;
	char *slash;

	while ((slash = strrchr(path + series->fixed_len, '/'))) {
		*slash = '\0';
		if (lstat(path, &status) || status.st_uid != geteuid() ||
		    (status.st_mode & ACCESSPERMS) != PRIVATE_DIRECTORY || rmdir(path))
			return;
	}
}

static void remove_oldest(struct series *series)
{
	struct member *oldest = STAILQ_FIRST(&series->members);

	if (is_still_member(series, oldest)) {
		if (unlink(oldest->path))
			say("cannot remove %s: %m", oldest->path);
		else
			remove_directories(series, oldest->path);
	}
	forget_oldest(series);
}

uint64_t series_make_room(struct series *series, uint64_t bytes)
{
	uint64_t bound = series->options->keep_bytes;

	if (!bound)
		return UINT64_MAX;
	while (!STAILQ_EMPTY(&series->members) && series->member_bytes + bytes > bound)
		remove_oldest(series);
	return bound - series->member_bytes;
}

/* The owner of a directory on the way must not be able to send root elsewhere. */
static int open_parent(struct series *series, const char *path, const char *last_slash)
{
	char parent[PATH_MAX];

	stpcpy(mempcpy(parent, path, last_slash - path), "/.");
	return resolve(parent, &series->trust, &series->parent);
}

/* Returns a new file's descriptor, 0 for a new directory, or a negative errno. */
static int create_entry(struct series *series, const char *path, bool is_directory)
{
	const char *slash = geteuid() ? NULL : strrchr(path, '/');
	int directory = AT_FDCWD, result;

	if (slash) {
		result = open_parent(series, path, slash);
		if (result)
			return result;
		directory = series->parent.directory;
		path = slash + 1;
	}
	if (is_directory)
		result = mkdirat(directory, *path ? path : ".", PRIVATE_DIRECTORY);
	else
		result = openat(directory, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
				PRIVATE_FILE);
	if (result < 0)
		result = -errno;
	if (slash)
		close(directory);
	return result;
}

static int make_directories(struct series *series)
{
	char *path = series->path;

	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		int err;

		*slash = '\0';
		err = create_entry(series, path, true);
		*slash = '/';
		if (err && err != -EEXIST)
			return err;
	}
	return 0;
}

static const char *name_file(struct series *series, uint64_t number)
{
	char *end = stpcpy(series->path, series->stem);

	if (number)
		sprintf(end, "%s%" PRIu64, series->options->rotate_seconds ? "." : "", number);
	return series->path;
}

/* A pattern such as %H comes round again and again, so trying each number would be quadratic. */
static uint64_t free_number_after(struct series *series, uint64_t taken)
{
	struct stat status;
	uint64_t step = 1;

	for (; step < UINT32_MAX && !lstat(name_file(series, taken + step), &status); step *= 2)
		taken += step;
	for (step /= 2; step; step /= 2)
		if (!lstat(name_file(series, taken + step), &status))
			taken += step;
	return taken + 1;
}

/* Numbers go on from the newest file, even if lower ones are free, so that names sort by age. */
static int choose_stem(struct series *series, uint64_t time_ns)
{
	char stem[PATH_MAX];
	int err = pattern_expand(series->options, time_ns, stem);
	size_t len;

	if (err || !strcmp(stem, series->stem))
		return err;
	len = stpcpy(series->stem, stem) - series->stem;
	series->next_number = 0;
	if (!series->options->rotate_seconds)
		series->next_number = series->next_place;
	else if (!strncmp(series->path, stem, len) && series->path[len] == '.')
		series->next_number = strtoull(series->path + len + 1, NULL, 10) + 1;
	else if (!strcmp(series->path, stem))
		series->next_number = 1;
	return 0;
}

static int create_under_free_name(struct series *series, bool first)
{
	for (;;) {
		const char *path = name_file(series, series->next_number);
		int fd = create_entry(series, path, false);
		struct stat status;
		uint64_t place;

		if (fd != -EEXIST)
			return fd;
		if (first && examine(series, path, &status, &place) == BEING_WRITTEN &&
		    !is_planted(path, &status, geteuid()))
			return -EBUSY;
		series->next_number = free_number_after(series, series->next_number);
	}
}

/* So that a start that is bound to fail removes nothing. */
static int check_parent(struct series *series)
{
	const char *slash = geteuid() ? NULL : strrchr(series->stem, '/');
	int err = slash ? open_parent(series, series->stem, slash) : 0;

	if (err)
		stpcpy(series->path, series->stem);
	else if (slash)
		close(series->parent.directory);
	return err == -ENOENT ? 0 : err;
}

int series_create(struct series *series, uint64_t time_ns)
{
	const struct writer_options *options = series->options;
	bool first = !*series->mark;
	int fd, err = choose_stem(series, time_ns);

	if (!err && first)
		err = check_parent(series);
	if (err)
		return err;
	/* Removing comes first, so that a series that has filled its disk can go on. */
	while (!STAILQ_EMPTY(&series->members) && options->keep_files &&
	       series->member_count >= options->keep_files)
		remove_oldest(series);
	series_make_room(series, SECTION_MAX_LEN);
	fd = create_under_free_name(series, first);
	if (fd == -ENOENT && series->dated_levels) {
		err = make_directories(series);
		fd = err ? err : create_under_free_name(series, first);
	}
	if (fd < 0)
		return fd;
	/* Tells other runs that the series is in use, until we end in whatever way. */
	fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK });
	if (!options->rotate_seconds)
		series->next_place = series->next_number;
	sprintf(series->mark + begin_mark(series, series->path, series->mark), "%" PRIu64,
		series->next_place);
	series->next_place++;
	series->next_number++;
	return fd;
}

int series_finish(struct series *series, int fd)
{
	struct stat err, named;
	struct member *member;

	if (fstat(fd, &err))
		return -errno;
	/* The disk had no room for the mark, so no later run could remove it. */
	if (!err.st_size && !lstat(series->path, &named) && is_same_file(&err, &named))
		return unlink(series->path) ? -errno : 0;
	if (!is_bounded(series))
		return 0;
	series_make_room(series, err.st_size);
	member = new_member(series->path, &err, series->next_place - 1);
	if (!member)
		return -ENOMEM;
	append(series, member);
	return 0;
}
