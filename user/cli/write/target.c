// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "target.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "resolve.h"
#include "run/messages.h"
#include "run/signals.h"

#define PIPE_RETRY_US 20000

/* Of these, a run needs at most one, at a time when it may have lost the right to do it. */
enum request { REMOVE_NEW_FILE, MAKE_PRIVATE, RENAME_TEMP };

static int run_request(void *ctx, int request)
{
	struct target *target = ctx;

	if (request == MAKE_PRIVATE)
		return fchmod(target->fd, PRIVATE_FILE) ? -errno : 0;
	if (request == RENAME_TEMP)
		return temp_rename(&target->temp, target->name);
	unlinkat(target->directory, *target->temp.name ? target->temp.name : target->name, 0);
	return 0;
}

static bool can_write_directory(const void *ctx)
{
	const struct target *target = ctx;

	return may_access(target->directory, ".", W_OK | X_OK);
}

static bool can_write_file(const void *ctx)
{
	const struct target *target = ctx;

	if (may_access(target->directory, target->name, W_OK))
		return true;
	return errno == ENOENT && can_write_directory(ctx);
}

/* Some file systems have no owners, which is no reason to lose the capture. */
static void give_to(const struct target *target, uid_t uid, gid_t gid)
{
	if (fchown(target->fd, uid, gid))
		say("cannot give %s to user %u: %m", target->options->path, uid);
}

/* A named pipe opens once it has a reader, and the wait must yield to Ctrl-C. */
static int open_existing(struct target *target, int follow)
{
	const int flags = O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC | follow;

	while ((target->fd = openat(target->directory, target->name, flags)) < 0) {
		if (errno != ENXIO || !S_ISFIFO(target->before.st_mode))
			return -errno;
		if (signals_stop_asked())
			return -EINTR;
		usleep(PIPE_RETRY_US);
	}
	return fstat(target->fd, &target->before) ? -errno : 0;
}

static int cannot_write(const struct target *target, int err)
{
	return failure(err, "cannot write to %s: %s", target->options->path, strerror(-err));
}

/* Whoever owns the file can read the capture, whatever its mode. Only root can make a device. */
static int check_owner(const struct target *target, const struct trust *trust)
{
	const struct stat *file = &target->before;
	const char *path = target->options->path;
	struct stat directory;

	if (trust->everyone || S_ISCHR(file->st_mode))
		return 0;
	if (!is_trusted(trust, file->st_uid))
		return failure(-EACCES,
			       "%s belongs to user %u, who could read the capture: remove it, or "
			       "choose another name",
			       path, file->st_uid);
	if (S_ISREG(file->st_mode) && file->st_nlink > 1 &&
	    (fstat(target->directory, &directory) || !is_trusted(trust, directory.st_uid) ||
	     directory.st_mode & S_IWOTH))
		return failure(-EACCES,
			       "%s is a hard link that another user could have made: remove it, or "
			       "choose another name",
			       path);
	return 0;
}

/* A program before the pipe may still be reading the old file, as in "cat a f | ipring read - -w
 * f". */
static int open_temp(struct target *target)
{
	close(target->fd);
	target->fd = temp_create(&target->temp, target->directory, NULL);
	if (target->fd < 0)
		return failure(target->fd,
			       "cannot create a file beside %s, which is kept until the input has "
			       "ended: %s",
			       target->options->path, strerror(-target->fd));
	if (!geteuid() && target->before.st_uid)
		give_to(target, target->before.st_uid, target->before.st_gid);
	return 0;
}

/* Two runs would write over each other. */
static int lock(const struct target *target)
{
	if (lock_file(target->fd) == -EAGAIN)
		return failure(-EBUSY, "another program, such as ipring, is writing %s",
			       target->options->path);
	return 0;
}

static int take_existing(struct target *target, const struct trust *trust, bool is_descriptor,
			 const struct inputs *inputs)
{
	const struct trust everyone = { .everyone = true };
	const char *path = target->options->path;
	int err;

	if (is_descriptor)
		trust = &everyone;
	if (fstatat(target->directory, target->name, &target->before, 0))
		return cannot_write(target, -errno);
	/* Before opening, so as not to wait for a stranger's pipe, and after, against a swap. */
	err = check_owner(target, trust);
	if (err)
		return err;
	err = open_existing(target, is_descriptor ? 0 : O_NOFOLLOW);
	if (err)
		return cannot_write(target, err);
	err = check_owner(target, trust);
	if (err)
		return err;
	if (isatty(target->fd))
		return usage_error("-w: %s is a terminal, and a capture is binary", path);
	if (!S_ISREG(target->before.st_mode))
		return 0;
	if (inputs_include(inputs, &target->before))
		return usage_error("-w: %s is the file that is being read", path);
	err = lock(target);
	if (err)
		return err;
	if (target->before.st_size && !is_descriptor && inputs->pipe_count)
		return open_temp(target);
	return 0;
}

static bool is_new(const struct target *target)
{
	return !target->before.st_mode || *target->temp.name;
}

static bool must_be_made_private(const struct target *target)
{
	return !is_new(target) && S_ISREG(target->before.st_mode) &&
	       (target->before.st_mode & ALLPERMS) != PRIVATE_FILE;
}

static bool can_run_request(const void *ctx)
{
	return !is_new(ctx) || can_write_directory(ctx);
}

/* Only its owner may change a file's mode, or remove it from a directory such as /tmp. */
static bool needs_helper(const struct target *target, const struct user *user)
{
	struct stat file;

	if (!is_new(target) && !must_be_made_private(target))
		return false;
	return fstat(target->fd, &file) || file.st_uid != (user->change ? user->uid : 0) ||
	       !holds_as_user(user, can_run_request, target);
}

int target_open(struct target *target, const struct writer_options *options,
		const struct user *user, const struct inputs *inputs)
{
	/* An ordinary user who converts a file has no privilege that others could borrow. */
	struct trust trust = { .everyone = geteuid() && inputs->count };
	struct resolved place;
	int err, result = 0;

	*target = (struct target){ .options = options, .fd = -1, .directory = -1 };
	trust_callers(&trust, user);
	err = resolve(options->path, &trust, &place);
	if (err)
		return cannot_resolve(options->path, &place, err);
	target->directory = place.directory;
	stpcpy(target->name, place.name);
	/* Any program of that user could have made the link, to have root overwrite a file. */
	if (place.linked_by.change && !holds_as_user(&place.linked_by, can_write_file, target))
		return refuse_link(options->path, &place);
	target->fd = create_private(target->directory, target->name);
	err = MIN(target->fd, 0);
	if (err == -EEXIST)
		result = take_existing(target, &trust, place.is_descriptor, inputs);
	else if (err)
		result = cannot_write(target, err);
	else if (user->change && holds_as_user(user, can_write_directory, target))
		give_to(target, user->uid, user->gid);
	if (!err)
		result = lock(target);
	if (result)
		return result;
	target->opened = true;
	target->helper = (struct root_helper){ .run = run_request, .ctx = target };
	return !geteuid() && needs_helper(target, user) ? root_helper_start(&target->helper) : 0;
}

int target_begin(struct target *target)
{
	int err = must_be_made_private(target) ? root_helper_run(&target->helper, MAKE_PRIVATE) : 0;

	if (err)
		say("cannot make %s private: %s", target->options->path, strerror(-err));
	if (!*target->temp.name)
		root_helper_dismiss(&target->helper);
	target->begun = true;
	/* EINVAL: a pipe or a device. */
	return ftruncate(target->fd, 0) && errno != EINVAL ? -errno : 0;
}

int target_close(struct target *target, bool failed)
{
	bool has_temp = target->begun && *target->temp.name;
	int err = 0, result = 0;

	if (target->opened && !target->begun && is_new(target))
		root_helper_run(&target->helper, REMOVE_NEW_FILE);
	/* The old file is about to go, so the new one must survive a crash. */
	if (has_temp && !failed && fdatasync(target->fd))
		err = -errno;
	if (target->fd >= 0 && close(target->fd))
		err = -errno;
	if (has_temp && !failed && !err)
		err = root_helper_run(&target->helper, RENAME_TEMP);
	if (err)
		result = cannot_write(target, err);
	if (has_temp && (failed || err))
		result = failure(
			-ECANCELED,
			"%s is unchanged, since the run failed; what was written is beside it, in %s",
			target->options->path, target->temp.name);
	root_helper_dismiss(&target->helper);
	if (target->directory >= 0)
		close(target->directory);
	return result;
}
