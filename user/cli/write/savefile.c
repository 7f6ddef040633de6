// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "output_files.h"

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

static int check_directories(struct savefile *savefile, const struct user *user)
{
	if (!user->change && !geteuid()) {
		/* Without this capability, root may not write in another user's directory. */
		if (!holds_as_user(user, may_write_always, &savefile->series))
			savefile->capabilities = 1ULL << CAP_DAC_OVERRIDE;
		return 0;
	}
	if (holds_as_user(user, may_write_now, &savefile->series))
		return 0;
	/* A missing directory is reported as such when the first file is due. */
	if (!series_may_write_now(&savefile->series) && errno == ENOENT)
		return 0;
	return failure(-EACCES,
		       "rotation creates files such as %s as user %u, who may not: choose another "
		       "directory, or the user with -Z USER",
		       savefile->path, user->change ? user->uid : getuid());
}

static int prepare_series(struct savefile *savefile, const char *user_name)
{
	const struct writer_options *options = savefile->options;
	struct user user;
	struct stat status;
	int result;

	if (!stat(savefile->path, &status) && !S_ISREG(status.st_mode) &&
	    !S_ISDIR(status.st_mode)) {
		say("%s is not a regular file, so it is not rotated", savefile->path);
		return 0;
	}
	/* Under -G the name itself is never used. */
	if (!options->is_dated && !lstat(savefile->path, &status) && !S_ISREG(status.st_mode))
		return usage_error("-w: %s is a %s, and only regular files are rotated",
				   savefile->path,
				   S_ISDIR(status.st_mode) ? "directory" : "symbolic link");
	result = choose_user(user_name, &user);
	if (result)
		return result;
	savefile->kind = TO_SERIES;
	result = series_open(&savefile->series, options, &user, &savefile->inputs);
	if (result)
		return result;
	return check_directories(savefile, &user);
}

int savefile_prepare(struct savefile *savefile, const struct writer_options *options,
		     const struct ipring_options *source, const char *user_name)
{
	int err;

	*savefile = (struct savefile){
		.options = options, .kind = TO_SINGLE_FILE, .fd = -1, .path = options->path
	};
	if (!strcmp(options->path, "-")) {
		savefile->kind = TO_STANDARD_OUTPUT;
		savefile->path = "standard output";
		if (isatty(STDOUT_FILENO))
			return usage_error(
				"-w -: standard output is a terminal, and a capture is binary");
	}
	err = inputs_find(&savefile->inputs, source);
	if (err)
		return err;
	if (options->is_series)
		return prepare_series(savefile, user_name);
	return 0;
}

static int open_standard_output(struct savefile *savefile)
{
	struct stat status;

	savefile->fd = dup(STDOUT_FILENO);
	if (savefile->fd < 0 || fstat(savefile->fd, &status))
		return errno_failure("cannot write to standard output: %m");
	if (S_ISREG(status.st_mode) && inputs_include(&savefile->inputs, &status))
		return usage_error("-w -: standard output is the file that is being read");
	return 0;
}

int savefile_open(struct savefile *savefile, const struct user *user)
{
	int err = 0;

	if (savefile->kind == TO_STANDARD_OUTPUT)
		return open_standard_output(savefile);
	if (savefile->kind == TO_SINGLE_FILE) {
		err = single_file_open(&savefile->single, savefile->options, user,
				       &savefile->inputs);
		savefile->fd = savefile->single.fd;
	}
	return err;
}

static int begin_in_series(struct savefile *savefile, uint64_t time_ns)
{
	int fd = series_create(&savefile->series, time_ns);

	savefile->path = savefile->series.path;
	savefile->label = savefile->series.label;
	savefile->fd = fd < 0 ? -1 : fd;
	return fd < 0 ? fd : 0;
}

int savefile_begin(struct savefile *savefile, const struct ipring *capture, uint64_t time_ns)
{
	int err = 0;

	if (savefile->kind == TO_SERIES && savefile->inputs.pipe_count)
		retention_spare_piped(&savefile->series.retention, capture);
	if (savefile->kind == TO_SINGLE_FILE)
		err = single_file_begin(&savefile->single);
	else if (savefile->kind == TO_SERIES)
		err = begin_in_series(savefile, time_ns);
	if (err == -EBUSY && savefile->kind == TO_SERIES)
		return failure(-EBUSY, "another ipring is writing this series, to %s",
			       savefile->path);
	return err ? cannot_resolve(savefile->path, &savefile->series.parent, err) : 0;
}

int savefile_end_file(struct savefile *savefile)
{
	int err = 0;

	if (savefile->fd < 0)
		return 0;
	if (savefile->kind == TO_SERIES)
		err = series_finish(&savefile->series, savefile->fd);
	if (close(savefile->fd))
		err = -errno;
	savefile->fd = -1;
	return err;
}

int savefile_rotate(struct savefile *savefile, uint64_t period_start_ns)
{
	return savefile_end_file(savefile) ?: begin_in_series(savefile, period_start_ns);
}

int savefile_close(struct savefile *savefile, bool failed)
{
	int err;

	inputs_free(&savefile->inputs);
	if (savefile->single.options)
		return single_file_close(&savefile->single, failed);
	err = savefile_end_file(savefile);
	retention_free(&savefile->series.retention);
	return err ? failure(err, "cannot write to %s: %s", savefile->path, strerror(-err)) : 0;
}
