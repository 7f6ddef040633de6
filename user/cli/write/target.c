// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "target.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#include "resolve.h"
#include "run/messages.h"
#include "run/signals.h"

#define PIPE_RETRY_US 20000

/* Of these, a run needs at most one, at a time when it may have lost the right to do it. */
enum errand { REMOVE_NEW_FILE, MAKE_PRIVATE, RENAME_DRAFT };

static int run_errand(void *ctx, int errand)
{
	const struct target *target = ctx;
	int err;

	if (errand == MAKE_PRIVATE)
		err = fchmod(target->fd, PRIVATE_FILE);
	else if (errand == RENAME_DRAFT)
		err = renameat(target->directory, target->draft, target->directory, target->name);
	else
		err = unlinkat(target->directory, *target->draft ? target->draft : target->name, 0);
	return err ? -errno : 0;
}

static bool can_write_directory(const void *ctx)
{
	const struct target *target = ctx;

	return !faccessat(target->directory, ".", W_OK | X_OK, 0);
}

static bool can_write_file(const void *ctx)
{
	const struct target *target = ctx;

	if (!faccessat(target->directory, target->name, W_OK, 0))
		return true;
	return errno == ENOENT && can_write_directory(ctx);
}

static int create(struct target *target, const char *name)
{
	target->fd = openat(target->directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
			    PRIVATE_FILE);
	return target->fd < 0 ? -errno : 0;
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

/* What comes through a pipe may be this very file, as in "cat f | ipring read - -w f". */
static int open_draft(struct target *target)
{
	uint64_t random;
	int err;

	close(target->fd);
	target->fd = -1;
	if (getrandom(&random, sizeof(random), 0) < 0)
		return cannot_write(target, -errno);
	sprintf(target->draft, "ipring-%016" PRIx64, random);
	err = create(target, target->draft);
	if (err)
		return failure(err,
			       "cannot create a file beside %s, which is kept until the input has "
			       "ended: %s",
			       target->options->path, strerror(-err));
	if (!geteuid() && target->before.st_uid)
		give_to(target, target->before.st_uid, target->before.st_gid);
	return 0;
}

/* Two runs would write over each other. The lock lasts until we end, in whatever way. */
static int lock(const struct target *target)
{
	if (fcntl(target->fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }) && errno == EAGAIN)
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
		return open_draft(target);
	return 0;
}

static bool is_new(const struct target *target)
{
	return !target->before.st_mode || *target->draft;
}

static bool must_be_made_private(const struct target *target)
{
	return !is_new(target) && S_ISREG(target->before.st_mode) &&
	       (target->before.st_mode & ALLPERMS) != PRIVATE_FILE;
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
	err = create(target, target->name);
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
	target->deputy = (struct deputy){ .run = run_errand, .ctx = target };
	if (!geteuid() && (is_new(target) || must_be_made_private(target)))
		return deputy_start(&target->deputy);
	return 0;
}

int target_begin(struct target *target)
{
	int err = must_be_made_private(target) ? deputy_run(&target->deputy, MAKE_PRIVATE) : 0;

	if (err)
		say("cannot make %s private: %s", target->options->path, strerror(-err));
	if (!*target->draft)
		deputy_dismiss(&target->deputy);
	target->begun = true;
	/* EINVAL: a pipe or a device. */
	return ftruncate(target->fd, 0) && errno != EINVAL ? -errno : 0;
}

int target_close(struct target *target, bool may_replace)
{
	bool has_draft = target->begun && *target->draft;
	int err = 0, result = 0;

	if (target->opened && !target->begun && is_new(target))
		deputy_run(&target->deputy, REMOVE_NEW_FILE);
	/* The old file is about to go, so the new one must survive a crash. */
	if (has_draft && may_replace && fdatasync(target->fd))
		err = -errno;
	if (target->fd >= 0 && close(target->fd))
		err = -errno;
	if (has_draft && may_replace && !err)
		err = deputy_run(&target->deputy, RENAME_DRAFT);
	if (err)
		result = cannot_write(target, err);
	if (has_draft && (!may_replace || err))
		result = failure(
			-ECANCELED,
			"%s is unchanged, since it may be the input; what was written is beside it, in %s",
			target->options->path, target->draft);
	deputy_dismiss(&target->deputy);
	if (target->directory >= 0)
		close(target->directory);
	return result;
}
