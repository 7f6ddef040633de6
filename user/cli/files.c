// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "session.h"

#define PRIVATE	       0600
#define DEFAULT_STAMP  "-%Y%m%d-%H%M%S"
#define PIPE_RETRY_US  20000
#define NUMBER_MAX_LEN 24

/* Sets the stem for a period. A new stem begins without a number. */
static int name_period(struct files *files, uint64_t start_ns)
{
	const char *name = files->options->write;
	time_t second = (time_t)(start_ns / NS_PER_SEC);
	char pattern[PATH_MAX + sizeof(DEFAULT_STAMP)], stem[PATH_MAX - NUMBER_MAX_LEN];
	struct tm local;

	if (strlen(name) >= sizeof(stem))
		return ENAMETOOLONG;
	stpcpy(stpcpy(pattern, name), strchr(name, '%') ? "" : DEFAULT_STAMP);
	if (!files->options->rotate_seconds)
		stpcpy(stem, name);
	else if (!strftime(stem, sizeof(stem), pattern, localtime_r(&second, &local)))
		return ENAMETOOLONG;
	if (strcmp(stem, files->stem) != 0)
		files->next_number = 0;
	stpcpy(files->stem, stem);
	return 0;
}

/* Under -G a name that is taken is passed over; otherwise it yields EEXIST. */
static int create_next(struct files *files)
{
	do {
		char *end = stpcpy(files->path, files->stem);

		if (files->next_number)
			sprintf(end, "%s%llu", files->options->rotate_seconds ? "." : "",
				(unsigned long long)files->next_number);
		files->next_number++;
		files->fd = open(files->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE);
	} while (files->fd < 0 && errno == EEXIST && files->options->rotate_seconds);
	return files->fd < 0 ? errno : 0;
}

/* A named pipe opens once it has a reader, and the wait must yield to Ctrl-C. */
static int open_existing(struct files *files)
{
	struct stat status;

	while ((files->fd = open(files->path, O_WRONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC)) < 0) {
		if (errno != ENXIO || stat(files->path, &status) || !S_ISFIFO(status.st_mode))
			return errno;
		if (session_stopping())
			return EINTR;
		usleep(PIPE_RETRY_US);
	}
	return 0;
}

static bool is_the_input(const struct files *files)
{
	const char *input = files->options->capture.file;
	struct stat in, out;

	return input && !(strcmp(input, "-") != 0 ? stat(input, &in) : fstat(STDIN_FILENO, &in)) &&
	       !stat(files->path, &out) && S_ISREG(in.st_mode) && in.st_dev == out.st_dev &&
	       in.st_ino == out.st_ino;
}

/* Only the user's own credentials can tell, so a child takes them on. */
static int check_directory(const struct files *files, const struct user *user)
{
	char copy[PATH_MAX];
	const char *directory;
	int status = -1;
	pid_t child;

	stpcpy(copy, files->stem);
	directory = dirname(copy);
	if (access(directory, F_OK))
		return failure("cannot write to %s: %m", files->stem);
	child = fork();
	if (!child)
		_exit(drop_privileges(user, 0) || access(directory, W_OK | X_OK));
	if (child > 0)
		waitpid(child, &status, 0);
	if (!status)
		return STATUS_OK;
	return failure("rotation creates files in %s as user %u, who may not: choose another "
		       "directory, or the user with -Z USER",
		       directory, user->change ? user->uid : getuid());
}

static void make_private(const struct files *files)
{
	struct stat status;

	if (!fstat(files->fd, &status) && S_ISREG(status.st_mode) &&
	    (status.st_mode & ALLPERMS) != PRIVATE && fchmod(files->fd, PRIVATE))
		say("cannot make %s private: %m", files->path);
}

int files_open_first(struct files *files, const struct user *user, uint64_t time_ns)
{
	const struct options *options = files->options;
	int cause;

	if (!strcmp(options->write, "-")) {
		stpcpy(files->path, "standard output");
		files->fd = dup(STDOUT_FILENO);
		return files->fd < 0 ? failure("cannot write to standard output: %m") : STATUS_OK;
	}
	cause = name_period(files, time_ns);
	if (!cause && (options->rotate_bytes || options->rotate_seconds) &&
	    check_directory(files, user))
		return STATUS_FAILED;
	cause = cause ?: create_next(files);
	files->created = !cause;
	if (cause == EEXIST)
		cause = open_existing(files);
	if (cause)
		return failure("cannot write to %s: %s",
			       *files->path ? files->path : options->write, strerror(cause));
	if (isatty(files->fd))
		return usage_error("-w: %s is a terminal, and a capture is binary", files->path);
	if (is_the_input(files))
		return usage_error("-w: %s is the file that is being read", files->path);
	/* Some file systems have no owners or modes, which is no reason to lose the capture. */
	if (files->created && user->change && fchown(files->fd, user->uid, user->gid))
		say("cannot give %s to user %u: %m", files->path, user->uid);
	/* The user may not be allowed to, later. */
	if (user->change)
		make_private(files);
	return STATUS_OK;
}

static int keep_newest(struct files *files)
{
	uint64_t count = files->options->rotate_files, place = files->opened++;
	char **oldest;

	if (!count)
		return 0;
	files->kept = files->kept ?: calloc(count, sizeof(*files->kept));
	if (!files->kept)
		return ENOMEM;
	oldest = &files->kept[place % count];
	if (*oldest && strcmp(*oldest, files->path) != 0 && unlink(*oldest) && errno != ENOENT)
		say("cannot remove %s: %m", *oldest);
	free(*oldest);
	*oldest = strdup(files->path);
	return *oldest ? 0 : ENOMEM;
}

int files_begin(struct files *files)
{
	if (!strcmp(files->options->write, "-"))
		return 0;
	make_private(files);
	/* EINVAL: a pipe or a device. */
	if (ftruncate(files->fd, 0) && errno != EINVAL)
		return errno;
	return keep_newest(files);
}

int files_rotate(struct files *files, uint64_t period_start_ns)
{
	int cause = close(files->fd) ? errno : 0;

	files->fd = -1;
	cause = cause ?: name_period(files, period_start_ns) ?: create_next(files);
	/* As in tcpdump, -C replaces the numbered files of an earlier run. */
	if (cause == EEXIST && !is_the_input(files) && !unlink(files->path)) {
		files->next_number--;
		cause = create_next(files);
	}
	return cause ?: keep_newest(files);
}

int files_close(struct files *files)
{
	if (files->created && !files->opened)
		unlink(files->path);
	for (uint64_t i = 0; files->kept && i < files->options->rotate_files; i++)
		free(files->kept[i]);
	free(files->kept);
	return files->fd >= 0 && close(files->fd) ? errno : 0;
}
