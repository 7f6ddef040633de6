// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "output_files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "run/messages.h"
#include "run/run.h"

#define PIPE_RETRY_US 20000

/* Of these, a run needs at most one, at a time when it may have lost the right to do it. */
enum request { REMOVE_NEW_FILE, MAKE_PRIVATE, RENAME_TEMP };

static int run_request(void *ctx, int request)
{
	struct single_file *single = ctx;

	if (request == MAKE_PRIVATE)
		return fchmod(single->fd, PRIVATE_FILE) ? -errno : 0;
	if (request == RENAME_TEMP)
		return temp_rename(&single->temp, single->name);
	unlinkat(single->directory, *single->temp.name ? single->temp.name : single->name, 0);
	return 0;
}

static bool can_write_directory(const void *ctx)
{
	const struct single_file *single = ctx;

	return may_access(single->directory, ".", W_OK | X_OK);
}

static bool can_write_file(const void *ctx)
{
	const struct single_file *single = ctx;

	if (may_access(single->directory, single->name, W_OK))
		return true;
	return errno == ENOENT && can_write_directory(ctx);
}

/* Some file systems have no owners, which is no reason to lose the capture. */
static void give_to(const struct single_file *single, uid_t uid, gid_t gid)
{
	if (fchown(single->fd, uid, gid))
		say("cannot give %s to user %u: %m", single->options->path, uid);
}

/* A named pipe opens once it has a reader, and the wait must yield to Ctrl-C. */
static int open_existing(struct single_file *single, int follow)
{
	const int flags = O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | follow;

	while ((single->fd = openat(single->directory, single->name, flags)) < 0) {
		if (errno != ENXIO || !S_ISFIFO(single->before.st_mode))
			return -errno;
		if (signals_stop_asked())
			return -EINTR;
		usleep(PIPE_RETRY_US);
	}
	return fstat(single->fd, &single->before) ? -errno : 0;
}

static int cannot_write(const struct single_file *single, int err)
{
	return failure(err, "cannot write to %s: %s", single->options->path, strerror(-err));
}

/* Whoever owns the file can read the capture, whatever its mode. Only root can make a device. */
static int check_owner(const struct single_file *single, const struct trust *trust)
{
	const struct stat *file = &single->before;
	const char *path = single->options->path;
	struct stat directory;

	if (trust->everyone || S_ISCHR(file->st_mode))
		return 0;
	if (!is_trusted(trust, file->st_uid))
		return failure(-EACCES,
			       "%s belongs to user %u, who could read the capture: remove it, or "
			       "choose another name",
			       path, file->st_uid);
	if (S_ISREG(file->st_mode) && file->st_nlink > 1 &&
	    (fstat(single->directory, &directory) || !is_trusted(trust, directory.st_uid) ||
	     directory.st_mode & S_IWOTH))
		return failure(-EACCES,
			       "%s is a hard link that another user could have made: remove it, or "
			       "choose another name",
			       path);
	return 0;
}

/* A program before the pipe may still be reading the old file, as in "cat a f | ipring read - -w
 * f". */
static int open_temp(struct single_file *single)
{
	close(single->fd);
	single->fd = temp_create(&single->temp, single->directory, NULL);
	if (single->fd < 0)
		return failure(single->fd,
			       "cannot create a file beside %s, which is kept until the input has "
			       "ended: %s",
			       single->options->path, strerror(-single->fd));
	if (!geteuid() && single->before.st_uid)
		give_to(single, single->before.st_uid, single->before.st_gid);
	return 0;
}

/* Two runs would write over each other. */
static int lock(const struct single_file *single)
{
	if (lock_file(single->fd) == -EAGAIN)
		return failure(-EBUSY, "another program, such as ipring, is writing %s",
			       single->options->path);
	return 0;
}

static int take_existing(struct single_file *single, const struct trust *trust, bool is_descriptor,
			 const struct inputs *inputs)
{
	const struct trust everyone = { .everyone = true };
	const char *path = single->options->path;
	int err;

	if (is_descriptor)
		trust = &everyone;
	if (fstatat(single->directory, single->name, &single->before, 0))
		return cannot_write(single, -errno);
	/* Before opening, so as not to wait for an untrusted user's pipe, and after, against a
	 * swap. */
	err = check_owner(single, trust);
	if (err)
		return err;
	err = open_existing(single, is_descriptor ? 0 : O_NOFOLLOW);
	if (err)
		return cannot_write(single, err);
	err = check_owner(single, trust);
	if (err)
		return err;
	if (isatty(single->fd))
		return usage_error("-w: %s is a terminal, and a capture is binary", path);
	if (!S_ISREG(single->before.st_mode))
		return 0;
	if (inputs_include(inputs, &single->before))
		return usage_error("-w: %s is the file that is being read", path);
	err = lock(single);
	if (err)
		return err;
	if (single->before.st_size && !is_descriptor && inputs->pipe_count)
		return open_temp(single);
	return 0;
}

static bool is_new(const struct single_file *single)
{
	return !single->before.st_mode || *single->temp.name;
}

static bool must_be_made_private(const struct single_file *single)
{
	return !is_new(single) && S_ISREG(single->before.st_mode) &&
	       (single->before.st_mode & ALLPERMS) != PRIVATE_FILE;
}

static bool can_run_request(const void *ctx)
{
	return !is_new(ctx) || can_write_directory(ctx);
}

/* Only its owner may change a file's mode, or remove it from a directory such as /tmp. */
static bool needs_helper(const struct single_file *single, const struct user *user)
{
	struct stat file;

	if (!is_new(single) && !must_be_made_private(single))
		return false;
	return fstat(single->fd, &file) || file.st_uid != (user->change ? user->uid : 0) ||
	       !holds_as_user(user, can_run_request, single);
}

int single_file_open(struct single_file *single, const struct writer_options *options,
		     const struct user *user, const struct inputs *inputs)
{
	/* An ordinary user who converts a file has no privilege that others could borrow. */
	struct trust trust = { .everyone = geteuid() && inputs->count };
	struct resolved resolved;
	int err, result = 0;

	*single = (struct single_file){ .options = options, .fd = -1, .directory = -1 };
	trust_callers(&trust, user);
	err = resolve(options->path, &trust, &resolved);
	if (err)
		return cannot_resolve(options->path, &resolved, err);
	single->directory = resolved.directory;
	stpcpy(single->name, resolved.name);
	/* Any program of that user could have made the link, to have root overwrite a file. */
	if (resolved.linked_by.change &&
	    !holds_as_user(&resolved.linked_by, can_write_file, single))
		return refuse_link(options->path, &resolved);
	single->fd = create_private(single->directory, single->name);
	err = MIN(single->fd, 0);
	if (err == -EEXIST)
		result = take_existing(single, &trust, resolved.is_descriptor, inputs);
	else if (err)
		result = cannot_write(single, err);
	else if (user->change && holds_as_user(user, can_write_directory, single))
		give_to(single, user->uid, user->gid);
	if (!err)
		result = lock(single);
	if (result)
		return result;
	single->opened = true;
	single->helper = (struct root_helper){ .run = run_request, .ctx = single };
	return !geteuid() && needs_helper(single, user) ? root_helper_start(&single->helper) : 0;
}

int single_file_begin(struct single_file *single)
{
	int err = must_be_made_private(single) ? root_helper_run(&single->helper, MAKE_PRIVATE) : 0;

	if (err)
		say("cannot make %s private: %s", single->options->path, strerror(-err));
	if (!*single->temp.name)
		root_helper_dismiss(&single->helper);
	single->begun = true;
	/* EINVAL: a pipe or a device. */
	return ftruncate(single->fd, 0) && errno != EINVAL ? -errno : 0;
}

int single_file_close(struct single_file *single, bool failed)
{
	bool has_temp = single->begun && *single->temp.name;
	int err = 0, result = 0;

	if (single->opened && !single->begun && is_new(single))
		root_helper_run(&single->helper, REMOVE_NEW_FILE);
	/* The old file is about to go, so the new one must survive a crash. */
	if (has_temp && !failed && fdatasync(single->fd))
		err = -errno;
	if (single->fd >= 0 && close(single->fd))
		err = -errno;
	if (has_temp && !failed && !err)
		err = root_helper_run(&single->helper, RENAME_TEMP);
	if (err)
		result = cannot_write(single, err);
	if (has_temp && (failed || err))
		result = failure(
			-ECANCELED,
			"%s is unchanged, since the run failed; what was written is beside it, in %s",
			single->options->path, single->temp.name);
	root_helper_dismiss(&single->helper);
	if (single->directory >= 0)
		close(single->directory);
	return result;
}
