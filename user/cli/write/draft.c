// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "mark.h"

#define DRAFT_SUFFIX ".ipring-part"

static int add_suffix(char name[PATH_MAX], const char *start, const char *suffix)
{
	return snprintf(name, PATH_MAX, "%s%s", start, suffix) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

static int open_original(struct draft *draft, const struct trust *trust, const char *path)
{
	const char *slash = strrchr(path, '/');
	const struct trust everyone = { .everyone = true };
	char parent[PATH_MAX];
	int err;

	draft->original = slash ? slash + 1 : path;
	stpcpy(mempcpy(parent, path, draft->original - path), ".");
	/* The owner of a directory on the way must not be able to send root elsewhere. */
	err = resolve(parent, geteuid() ? &everyone : trust, &draft->parent);
	if (err) {
		draft->parent.directory = -1;
		return err;
	}
	draft->original_fd = openat(draft->parent.directory, draft->original,
				    O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	return draft->original_fd < 0 ? -errno : 0;
}

static int create(struct draft *draft)
{
	int err = add_suffix(draft->name, draft->original, DRAFT_SUFFIX);

	if (err)
		return err;
	draft->fd = openat(draft->parent.directory, draft->name,
			   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
	if (draft->fd < 0)
		return -errno;
	/* Tells other runs that it is not stale. */
	fcntl(draft->fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK });
	return 0;
}

int draft_write(struct draft *draft, const struct writer_options *options,
		const struct trust *trust, const char *path, uint64_t place,
		const atomic_bool *cancelled)
{
	char head[SECTION_MAX_LEN], new_path[PATH_MAX];
	struct stat original;
	ssize_t len;
	int err;

	*draft = (struct draft){ .options = options, .original_fd = -1, .fd = -1 };
	err = open_original(draft, trust, path) ?:
		      add_suffix(new_path, path, codec_suffix(options->compression));
	if (err)
		return err;
	len = read(draft->original_fd, head, sizeof(head));
	if (len < 0 || fstat(draft->original_fd, &original))
		return -errno;
	if (!mark_rename(options, path, new_path, place, head, len))
		return -ENOENT;
	err = create(draft);
	if (!err)
		err = codec_compress(
			options->compression,
			(struct codec_input){ draft->original_fd, head, len, cancelled },
			draft->fd);
	if (err)
		return err;
	/* As gzip does, so that the file's time still tells when its packets ended. */
	futimens(draft->fd, (struct timespec[]){ original.st_atim, original.st_mtim });
	if (fsync(draft->fd))
		return -errno;
	posix_fadvise(draft->fd, 0, 0, POSIX_FADV_DONTNEED);
	return 0;
}

int draft_replace_original(struct draft *draft, struct stat *status)
{
	int directory = draft->parent.directory;
	struct stat opened, named;
	char name[PATH_MAX];
	int err = add_suffix(name, draft->original, codec_suffix(draft->options->compression));

	if (err)
		return err;
	if (fstat(draft->fd, status) || fstat(draft->original_fd, &opened) ||
	    fstatat(directory, draft->original, &named, AT_SYMLINK_NOFOLLOW))
		return -errno;
	if (!is_same_file(&opened, &named))
		return -ENOENT;
	/* Not RENAME_NOREPLACE, which NFS lacks. */
	if (!fstatat(directory, name, &named, AT_SYMLINK_NOFOLLOW))
		return -EEXIST;
	if (renameat(directory, draft->name, directory, name))
		return -errno;
	*draft->name = '\0';
	/* Whoever may rename here may remove. The blocks are freed only by draft_close(). */
	unlinkat(directory, draft->original, 0);
	return 0;
}

void draft_close(struct draft *draft)
{
	if (draft->fd >= 0 && *draft->name)
		unlinkat(draft->parent.directory, draft->name, 0);
	if (draft->fd >= 0)
		close(draft->fd);
	if (draft->original_fd >= 0)
		close(draft->original_fd);
	if (draft->parent.directory >= 0)
		close(draft->parent.directory);
}

void draft_remove_if_stale(const char *path)
{
	struct flock lock = { .l_type = F_RDLCK };
	const char *suffix = strrchr(path, '.');
	struct stat status;
	int fd;

	if (!suffix || strcmp(suffix, DRAFT_SUFFIX) != 0 || lstat(path, &status) ||
	    !S_ISREG(status.st_mode))
		return;
	fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return;
	if (!fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type == F_UNLCK)
		unlink(path);
	close(fd);
}

void draft_remove(const char *member_path)
{
	char path[PATH_MAX];

	if (!add_suffix(path, member_path, DRAFT_SUFFIX))
		unlink(path);
}
