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

static int check_directories(struct files *files, const struct user *user)
{
	if (!user->change && !geteuid()) {
		/* Without this capability, root is a stranger in another user's directory. */
		if (!holds_as_user(user, may_write_always, &files->series))
			files->capabilities = 1ULL << CAP_DAC_OVERRIDE;
		return 0;
	}
	if (holds_as_user(user, may_write_now, &files->series))
		return 0;
	/* A missing directory is reported as such when the first file is due. */
	if (!series_may_write_now(&files->series) && errno == ENOENT)
		return 0;
	return failure(-EACCES,
		       "rotation creates files such as %s as user %u, who may not: choose another "
		       "directory, or the user with -Z USER",
		       files->path, user->change ? user->uid : getuid());
}

static int prepare_series(struct files *files, const char *user_name)
{
	const struct writer_options *options = files->options;
	struct user user;
	struct stat status;
	int result;

	if (!stat(files->path, &status) && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
		say("%s is not a regular file, so it is not rotated", files->path);
		return 0;
	}
	/* Under -G the name itself is never used. */
	if (!options->rotate_seconds && !lstat(files->path, &status) && !S_ISREG(status.st_mode))
		return usage_error("-w: %s is a %s, and only regular files are rotated",
				   files->path,
				   S_ISDIR(status.st_mode) ? "directory" : "symbolic link");
	result = choose_user(user_name, &user);
	if (result)
		return result;
	files->kind = TO_SERIES;
	result = series_open(&files->series, options, &user, &files->input);
	if (result)
		return result;
	return check_directories(files, &user);
}

int files_prepare(struct files *files, const struct writer_options *options, const char *input,
		  const char *user_name)
{

	*files = (struct files){
		.options = options, .kind = TO_TARGET, .fd = -1, .path = options->path
	};
	if (!strcmp(options->path, "-")) {
		files->kind = TO_STANDARD_OUTPUT;
		files->path = "standard output";
		if (isatty(STDOUT_FILENO))
			return usage_error(
				"-w -: standard output is a terminal, and a capture is binary");
	}
	/* If this fails, so does opening the capture, which says why. */
	if (input && !strcmp(input, "-"))
		fstat(STDIN_FILENO, &files->input);
	else if (input)
		stat(input, &files->input);
	if (options->rotate_bytes || options->rotate_seconds)
		return prepare_series(files, user_name);
	return 0;
}

static int open_standard_output(struct files *files)
{
	struct stat status;

	files->fd = dup(STDOUT_FILENO);
	if (files->fd < 0 || fstat(files->fd, &status))
		return errno_failure("cannot write to standard output: %m");
	if (S_ISREG(status.st_mode) && is_same_file(&status, &files->input))
		return usage_error("-w -: standard output is the file that is being read");
	return 0;
}

int files_open(struct files *files, const struct user *user)
{
	int err = 0;

	if (files->kind == TO_STANDARD_OUTPUT)
		return open_standard_output(files);
	if (files->kind == TO_TARGET) {
		err = target_open(&files->target, files->options, user, &files->input);
		files->fd = files->target.fd;
	}
	return err;
}

static int begin_member(struct files *files, uint64_t time_ns)
{
	int fd = series_create(&files->series, time_ns);

	files->path = files->series.path;
	files->mark = files->series.mark;
	files->fd = fd < 0 ? -1 : fd;
	return fd < 0 ? fd : 0;
}

int files_begin(struct files *files, uint64_t time_ns)
{
	int err = 0;

	files->first_time_ns = time_ns;
	if (files->kind == TO_TARGET)
		err = target_begin(&files->target);
	else if (files->kind == TO_SERIES)
		err = begin_member(files, time_ns);
	if (err == -EBUSY && files->kind == TO_SERIES)
		return failure(-EBUSY, "another ipring is writing this series, to %s", files->path);
	return err ? cannot_resolve(files->path, &files->series.parent, err) : 0;
}

static int close_current(struct files *files)
{
	int err = 0;

	if (files->fd < 0)
		return 0;
	if (files->kind == TO_SERIES)
		err = series_finish(&files->series, files->fd);
	if (close(files->fd))
		err = -errno;
	files->fd = -1;
	return err;
}

int files_rotate(struct files *files, uint64_t period_start_ns)
{
	int err = close_current(files);

	if (!err)
		err = begin_member(files, period_start_ns);
	return err;
}

static void compare_time(void *ctx, const struct ipring_packet *packet)
{
	uint64_t *sought_ns = ctx;

	if (packet->time_ns == *sought_ns)
		*sought_ns = UINT64_MAX;
}

/* Whether the old target has, as far as the input was read, a packet of the first one's time. */
static bool may_hold_first_packet(const struct files *files)
{
	uint64_t sought_ns = files->first_time_ns;
	const struct ipring_options options = { .size = sizeof(options),
						.file = files->path,
						.on_packet = compare_time,
						.ctx = &sought_ns };
	struct ipring_info info = { .size = sizeof(info) };
	struct ipring *old;
	int err = ipring_open(&options, &old, NULL);

	if (err)
		return err != -EBADMSG;
	while (!ipring_ended(old) && sought_ns != UINT64_MAX &&
	       info.file_offset <= files->input_bytes) {
		ipring_drain(old, 1024);
		ipring_info(old, &info);
	}
	ipring_close(old);
	return sought_ns == UINT64_MAX;
}

/* Whether the old target can go, though it may be what came through the pipe. */
static bool may_replace(const struct files *files, bool complete)
{
	const struct stat *old = &files->target.before;
	struct stat new;

	if (!*files->target.draft ||
	    (!fstat(files->fd, &new) && new.st_size == old->st_size &&complete))
		return true;
	/* Its very length came in, and something else came out: IPv6, for one, was passed over. */
	if (files->input_bytes == (uint64_t)old->st_size)
		return false;
	if (complete && !files->reached_count)
		return true;
	/* A file cannot hold packets from after its last change, so those came from elsewhere. */
	if ((time_t)(files->first_time_ns / NS_PER_SEC) > old->st_mtime)
		return true;
	return complete && !may_hold_first_packet(files);
}

int files_close(struct files *files, bool complete)
{
	int err;

	if (files->target.options)
		return target_close(&files->target, may_replace(files, complete));
	err = close_current(files);
	series_close(&files->series);
	return err ? failure(err, "cannot write to %s: %s", files->path, strerror(-err)) : 0;
}
