// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "output_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "fileio.h"
#include "run/messages.h"

static bool is_too_long(const char *path)
{
	return access(path, F_OK) && errno == ENAMETOOLONG;
}

int series_open(struct series *series, const struct writer_options *options,
		const struct user *user, const struct inputs *inputs)
{
	char name[PATH_MAX];
	glob_t names;
	int err, result;

	*series = (struct series){ .options = options, .fixed_len = pattern_fixed_len(options) };
	retention_init(&series->retention, options, &series->trust, inputs->count);
	trust_callers(&series->trust, user);
	err = pattern_expand(options, wall_clock_ns(), name);
	if (!err)
		err = pattern_find(options, 0, &names);
	if (err)
		return failure(err, "cannot write to %s: %s", options->path, strerror(-err));
	for (const char *at = name + series->fixed_len; *at; at++)
		series->dated_levels += *at == '/';
	/* The first incident may be days away, which is too late to learn of this. */
	if (options->before_ns && (is_too_long(name) || !series_may_write_now(series))) {
		result = errno_failure("cannot write to %s: %m", options->path);
		globfree(&names);
		return result;
	}
	result = retention_find(&series->retention, &names, user->change ? user->uid : geteuid(),
				inputs, &series->next_sequence, series->path);
	globfree(&names);
	return result;
}

bool series_may_write_now(const struct series *series)
{
	char name[PATH_MAX], *directory;

	if (pattern_expand(series->options, wall_clock_ns(), name))
		return false;
	directory = dirname(name);
	while (series->dated_levels && !may_access(AT_FDCWD, directory, F_OK) && errno == ENOENT &&
	       strcmp(directory, ".") != 0)
		directory = dirname(directory);
	return may_access(AT_FDCWD, directory, W_OK | X_OK);
}

bool series_may_write_always(const struct series *series)
{
	bool writable = series_may_write_now(series);
	char fixed[PATH_MAX];

	stpcpy(mempcpy(fixed, series->options->path, series->fixed_len), ".");
	if (!may_access(AT_FDCWD, fixed, W_OK | X_OK) && errno != ENOENT)
		return false;
	for (unsigned int level = 1; level <= series->dated_levels && writable; level++) {
		glob_t dated;

		if (pattern_find(series->options, level, &dated))
			return false;
		for (size_t i = 0; i < dated.gl_pathc && writable; i++)
			writable = may_access(AT_FDCWD, dated.gl_pathv[i], R_OK | W_OK | X_OK);
		globfree(&dated);
	}
	return writable;
}

/* Returns a new file's descriptor, 0 for a new directory, or a negative errno. */
static int create_entry(struct series *series, const char *path, bool is_directory)
{
	const char *name;
	int result, directory = resolve_parent(path, &series->trust, &series->parent, &name);

	if (directory < 0)
		return directory;
	if (is_directory)
		result = mkdirat(directory, *name ? name : ".", PRIVATE_DIRECTORY) ? -errno : 0;
	else
		result = create_private(directory, name);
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
		sprintf(end, "%s%" PRIu64, series->options->is_dated ? "." : "", number);
	return series->path;
}

static bool has_compressed_file(const char *path)
{
	char name[PATH_MAX + NAME_MAX];
	struct stat status;

	for (enum compression format = COMPRESS_GZIP; format <= COMPRESS_ZSTD; format++) {
		stpcpy(stpcpy(name, path), codec_suffix(format));
		if (!lstat(name, &status))
			return true;
	}
	return false;
}

/* In this order, since the compressor makes the new name before it removes the old one. */
static bool is_taken(const char *path)
{
	struct stat status;

	return !lstat(path, &status) || has_compressed_file(path);
}

/* A pattern such as %H comes round again and again, so trying each number would be quadratic. */
static uint64_t free_number_after(struct series *series, uint64_t taken)
{
	uint64_t step = 1;

	for (; step < UINT32_MAX && is_taken(name_file(series, taken + step)); step *= 2)
		taken += step;
	for (step /= 2; step; step /= 2)
		if (is_taken(name_file(series, taken + step)))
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
	if (!series->options->is_dated)
		series->next_number = series->next_sequence;
	else if (!strncmp(series->path, stem, len) && series->path[len] == '.')
		series->next_number = strtoull(series->path + len + 1, NULL, 10) + 1;
	else if (!strcmp(series->path, stem))
		series->next_number = 1;
	return 0;
}

static int create_under_free_name(struct series *series, bool refuse_busy)
{
	for (;;) {
		const char *path = name_file(series, series->next_number);
		int fd = is_taken(path) ? -EEXIST : create_entry(series, path, false);
		struct labelled_file file;

		if (fd != -EEXIST)
			return fd;
		if (refuse_busy && label_examine(series->options, path, &file) == BEING_WRITTEN &&
		    !label_is_planted(path, &file.status, geteuid()))
			return -EBUSY;
		series->next_number = free_number_after(series, series->next_number);
	}
}

/* Looks for an untrusted user's link on the way before any file is removed, since it fails the
 * start. */
static int check_parent(struct series *series)
{
	const char *name;
	int directory = resolve_parent(series->stem, &series->trust, &series->parent, &name);

	if (directory >= 0) {
		close(directory);
		return 0;
	}
	stpcpy(series->path, series->stem);
	return directory == -ENOENT ? 0 : directory;
}

int series_take_over(struct series *series, uint64_t time_ns)
{
	glob_t names;
	int err = choose_stem(series, time_ns) ?: check_parent(series);

	if (err || series->taken_over)
		return err;
	err = pattern_find(series->options, 0, &names);
	if (err)
		return err;
	series->taken_over = true;
	for (size_t i = 0; i < names.gl_pathc; i++)
		compressed_copy_remove_if_stale(names.gl_pathv[i]);
	globfree(&names);
	return retention_take_over(&series->retention);
}

int series_create(struct series *series, uint64_t time_ns)
{
	const struct writer_options *options = series->options;
	bool first = !*series->label;
	/* A recorder started long ago, and a refusal now would lose its incident. */
	bool refuse_busy = first && !options->before_ns;
	int fd, err = first ? series_take_over(series, time_ns) : choose_stem(series, time_ns);

	/* No file is open between incidents, so another recorder may have added some. */
	if (!err && options->before_ns && (first || time_ns != series->incident_ns))
		err = retention_find_foreign(&series->retention, &series->next_sequence);
	if (err)
		return err;
	series->incident_ns = time_ns;
	if (!options->is_dated)
		series->next_number = MAX(series->next_number, series->next_sequence);
	/* Removing comes first, so that a series that has filled its disk can go on. */
	retention_make_room_for_file(&series->retention);
	fd = create_under_free_name(series, refuse_busy);
	if (fd == -ENOENT && series->dated_levels) {
		err = make_directories(series);
		if (err)
			return err;
		fd = create_under_free_name(series, refuse_busy);
	}
	if (fd < 0)
		return fd;
	lock_file(fd);
	if (!options->is_dated)
		series->next_sequence = series->next_number;
	label_make(options, series->path, series->next_sequence, series->label);
	series->next_sequence++;
	series->next_number++;
	return fd;
}

int series_finish(struct series *series, int fd)
{
	struct stat status, named;

	if (fstat(fd, &status))
		return -errno;
	/* The disk had no room for the label, so no later run could remove it. */
	if (!status.st_size && !lstat(series->path, &named) && is_same_file(&status, &named))
		return unlink(series->path) ? -errno : 0;
	return retention_add(&series->retention, series->path, &status, series->next_sequence - 1);
}
