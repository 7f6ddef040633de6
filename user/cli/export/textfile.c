// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "export.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "cli.h"
#include "fileio.h"
#include "run/messages.h"
#include "run/run.h"

#define READABLE_BY_ALL 0644

static int fill_temp_file(int temp_fd, int text, off_t len)
{
	off_t done = 0;

	if (fchmod(temp_fd, READABLE_BY_ALL))
		return -errno;
	while (done < len) {
		ssize_t copied = sendfile(temp_fd, text, &done, len - done);

		if (copied <= 0)
			return copied ? -errno : -EIO;
	}
	return 0;
}

/* node_exporter passes over the temporary file, whose name does not end in .prom. */
static int write_and_rename(const struct textfile *file, int len)
{
	struct temp_file temp;
	int err, fd = temp_create(&temp, file->place.directory, NULL);

	if (fd < 0)
		return fd;
	err = fill_temp_file(fd, file->contents, len);
	if (close(fd) && !err)
		err = -errno;
	if (!err)
		err = temp_rename(&temp, file->place.name);
	temp_remove(&temp);
	return err;
}

/*
 * The directory may have been removed or moved, and made anew. Only root's links and our own count
 * here, so the old one stays where the path is now closed to us.
 */
static void find_directory_again(struct textfile *file)
{
	struct resolved now;

	if (resolve(file->path, &(struct trust){ 0 }, &now))
		return;
	if (strcmp(now.name, file->place.name) != 0) {
		close(now.directory);
		return;
	}
	close(file->place.directory);
	file->place.directory = now.directory;
}

static int run_request(void *file, int len)
{
	find_directory_again(file);
	return write_and_rename(file, len);
}

static bool can_replace(const void *file)
{
	return !write_and_rename(file, 0);
}

static int find_place(struct textfile *file, const struct user *user,
		      const struct ipring_options *source)
{
	struct stat status;
	struct inputs inputs;
	struct trust trust = { 0 };
	int err;

	trust_callers(&trust, user);
	err = resolve(file->path, &trust, &file->place);
	if (err) {
		file->place.directory = -1;
		return cannot_resolve(file->path, &file->place, err);
	}
	if (fstatat(file->place.directory, file->place.name, &status, AT_SYMLINK_NOFOLLOW))
		return 0;
	if (!S_ISREG(status.st_mode))
		return usage_error("--prometheus: %s is not a regular file", file->path);
	err = inputs_find(&inputs, source);
	if (!err && inputs_include(&inputs, &status))
		err = usage_error("--prometheus: %s is the file that is being read", file->path);
	inputs_free(&inputs);
	return err;
}

static int prepare_text(struct textfile *file)
{
	file->contents = memfd_create("metrics", MFD_CLOEXEC);
	if (file->contents < 0)
		return -errno;
	file->text = open_memstream(&file->buffer, &file->buffer_len);
	return file->text ? 0 : -ENOMEM;
}

int textfile_open(struct textfile *file, const char *path, const struct user *user,
		  const struct ipring_options *source)
{
	const struct user *linked_by = &file->place.linked_by;
	int err;

	*file = (struct textfile){ .path = path,
				   .contents = -1,
				   .helper = { .run = run_request, .ctx = file } };
	err = find_place(file, user, source);
	if (err)
		return err;
	err = prepare_text(file);
	if (err)
		return cannot_resolve(path, &file->place, err);
	if (linked_by->change && !holds_as_user(linked_by, can_replace, file))
		return refuse_link(path, &file->place);
	if (holds_as_user(user, can_replace, file))
		return 0;
	err = write_and_rename(file, 0);
	return err ? cannot_resolve(path, &file->place, err) : root_helper_start(&file->helper);
}

/* Returns what was printed, to free(), or NULL without memory. */
static char *take_text(struct textfile *file)
{
	bool failed = fflush(file->text) || ferror(file->text);
	char *text = failed ? NULL : strndup(file->buffer, file->buffer_len);

	clearerr(file->text);
	fseek(file->text, 0, SEEK_SET);
	return text;
}

/* Frees the text. */
static int write_text(struct textfile *file, char *text)
{
	int len = (int)strlen(text);
	bool copied = pwrite(file->contents, text, len, 0) == len;

	free(text);
	return copied ? root_helper_ask(&file->helper, len) : -ENOMEM;
}

int textfile_replace(struct textfile *file)
{
	char *text = take_text(file);

	return text ? write_text(file, text) : -ENOMEM;
}

static void write_latest(void *ctx)
{
	struct textfile *file = ctx;
	char *text = atomic_exchange(&file->waiting, NULL);

	if (text)
		file->err = write_text(file, text);
}

static int hand_to_thread(struct textfile *file)
{
	char *text = take_text(file);

	free(atomic_exchange(&file->waiting, text));
	return text ? worker_wake(&file->worker, write_latest, file) : -ENOMEM;
}

int textfile_replace_later(struct textfile *file)
{
	return hand_to_thread(file) ?: file->err;
}

/* Returns false if the user would not wait. The thread then still uses the file. */
static bool end_thread(struct textfile *file)
{
	if (!file->worker.ending)
		wait_for_worker(&file->worker,
				"waiting for the disk to take the metrics; a signal ends the wait");
	return !file->worker.started;
}

int textfile_finish(struct textfile *file)
{
	int err = hand_to_thread(file);

	return end_thread(file) ? err ?: file->err : -EINTR;
}

void textfile_close(struct textfile *file)
{
	if (!file->path)
		return;
	/* The struct is about to go, and a write that hangs cannot be cancelled. */
	if (!end_thread(file))
		_exit(EXIT_FAILURE);
	root_helper_dismiss(&file->helper);
	if (file->text)
		fclose(file->text);
	free(file->buffer);
	free(file->waiting);
	if (file->contents >= 0)
		close(file->contents);
	if (file->place.directory >= 0)
		close(file->place.directory);
}
