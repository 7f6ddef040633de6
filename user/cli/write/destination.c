// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "destination.h"

#include <errno.h>
#include <linux/capability.h>
#include <string.h>
#include <unistd.h>

#include "run/messages.h"

static bool may_write_now(const void *series)
{
	return series_may_write_now(series);
}

static bool may_write_always(const void *series)
{
	return series_may_write_always(series);
}

static int check_directories(struct destination *destination, const struct user *user)
{
	if (!user->change && !geteuid()) {
		/* Without this capability, root is a stranger in another user's directory. */
		if (!holds_as_user(user, may_write_always, &destination->series))
			destination->capabilities = 1ULL << CAP_DAC_OVERRIDE;
		return 0;
	}
	if (holds_as_user(user, may_write_now, &destination->series))
		return 0;
	/* A missing directory is reported as such when the first file is due. */
	if (!series_may_write_now(&destination->series) && errno == ENOENT)
		return 0;
	return failure(-EACCES,
		       "rotation creates files such as %s as user %u, who may not: choose another "
		       "directory, or the user with -Z USER",
		       destination->path, user->change ? user->uid : getuid());
}

static int prepare_series(struct destination *destination, const char *user_name)
{
	const struct writer_options *options = destination->options;
	struct user user;
	struct stat status;
	int result;

	if (!stat(destination->path, &status) && !S_ISREG(status.st_mode) &&
	    !S_ISDIR(status.st_mode)) {
		say("%s is not a regular file, so it is not rotated", destination->path);
		return 0;
	}
	/* Under -G the name itself is never used. */
	if (!options->is_dated && !lstat(destination->path, &status) && !S_ISREG(status.st_mode))
		return usage_error("-w: %s is a %s, and only regular files are rotated",
				   destination->path,
				   S_ISDIR(status.st_mode) ? "directory" : "symbolic link");
	result = choose_user(user_name, &user);
	if (result)
		return result;
	destination->kind = TO_SERIES;
	result = series_open(&destination->series, options, &user, &destination->inputs);
	if (result)
		return result;
	return check_directories(destination, &user);
}

int destination_prepare(struct destination *destination, const struct writer_options *options,
			const struct ipring_options *source, const char *user_name)
{
	int err;

	*destination = (struct destination){
		.options = options, .kind = TO_TARGET, .fd = -1, .path = options->path
	};
	if (!strcmp(options->path, "-")) {
		destination->kind = TO_STANDARD_OUTPUT;
		destination->path = "standard output";
		if (isatty(STDOUT_FILENO))
			return usage_error(
				"-w -: standard output is a terminal, and a capture is binary");
	}
	err = inputs_find(&destination->inputs, source);
	if (err)
		return err;
	if (options->is_series)
		return prepare_series(destination, user_name);
	return 0;
}

static int open_standard_output(struct destination *destination)
{
	struct stat status;

	destination->fd = dup(STDOUT_FILENO);
	if (destination->fd < 0 || fstat(destination->fd, &status))
		return errno_failure("cannot write to standard output: %m");
	if (S_ISREG(status.st_mode) && inputs_include(&destination->inputs, &status))
		return usage_error("-w -: standard output is the file that is being read");
	return 0;
}

int destination_open(struct destination *destination, const struct user *user)
{
	int err = 0;

	if (destination->kind == TO_STANDARD_OUTPUT)
		return open_standard_output(destination);
	if (destination->kind == TO_TARGET) {
		err = target_open(&destination->target, destination->options, user,
				  &destination->inputs);
		destination->fd = destination->target.fd;
	}
	return err;
}

static int begin_member(struct destination *destination, uint64_t time_ns)
{
	int fd = series_create(&destination->series, time_ns);

	destination->path = destination->series.path;
	destination->mark = destination->series.mark;
	destination->fd = fd < 0 ? -1 : fd;
	return fd < 0 ? fd : 0;
}

int destination_begin(struct destination *destination, uint64_t time_ns)
{
	int err = 0;

	if (destination->kind == TO_TARGET)
		err = target_begin(&destination->target);
	else if (destination->kind == TO_SERIES)
		err = begin_member(destination, time_ns);
	if (err == -EBUSY && destination->kind == TO_SERIES)
		return failure(-EBUSY, "another ipring is writing this series, to %s",
			       destination->path);
	return err ? cannot_resolve(destination->path, &destination->series.parent, err) : 0;
}

int destination_end_file(struct destination *destination)
{
	int err = 0;

	if (destination->fd < 0)
		return 0;
	if (destination->kind == TO_SERIES)
		err = series_finish(&destination->series, destination->fd);
	if (close(destination->fd))
		err = -errno;
	destination->fd = -1;
	return err;
}

void destination_make_room(struct destination *destination, uint64_t bytes)
{
	if (destination->kind == TO_SERIES)
		members_make_room(&destination->series.members, bytes);
}

int destination_rotate(struct destination *destination, uint64_t period_start_ns)
{
	int err = destination_end_file(destination);

	if (!err)
		err = begin_member(destination, period_start_ns);
	return err;
}

int destination_close(struct destination *destination, bool failed)
{
	int err;

	inputs_free(&destination->inputs);
	if (destination->target.options)
		return target_close(&destination->target, failed);
	err = destination_end_file(destination);
	series_close(&destination->series);
	return err ? failure(err, "cannot write to %s: %s", destination->path, strerror(-err)) : 0;
}
