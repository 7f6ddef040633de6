// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "draft.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "mark.h"
#include "tail.h"

#define DRAFT_SUFFIX ".ipring-part"

static int add_suffix(char name[PATH_MAX], const char *start, const char *suffix)
{
	return snprintf(name, PATH_MAX, "%s%s", start, suffix) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

int draft_write(struct draft *draft, const struct writer_options *options,
		const struct trust *trust, const char *path, uint64_t place,
		const atomic_bool *cancelled)
{
	const struct stat *original = &draft->original_status;
	char head[SECTION_MAX_LEN], name[PATH_MAX];
	struct resolved parent;
	ssize_t len;
	int err;

	*draft = (struct draft){ .original_fd = -1, .fd = -1 };
	draft->directory = resolve_parent(path, trust, &parent, &draft->original);
	if (draft->directory < 0)
		return draft->directory;
	draft->original_fd =
		open_regular(draft->directory, draft->original, O_RDONLY, &draft->original_status);
	if (draft->original_fd < 0)
		return draft->original_fd;
	if (add_suffix(draft->new_path, path, codec_suffix(options->compression)) ||
	    add_suffix(name, draft->original, DRAFT_SUFFIX))
		return -ENAMETOOLONG;
	len = read(draft->original_fd, head, sizeof(head));
	if (len < 0)
		return -errno;
	if (!mark_rename(options, path, draft->new_path, place,
			 tail_is_closed(draft->original_fd, original->st_size), head, len))
		return -ENOENT;
	draft->fd = temp_create(&draft->temp, draft->directory, name);
	if (draft->fd < 0)
		return draft->fd;
	err = codec_compress(options->compression,
			     (struct codec_input){ draft->original_fd, head, len, cancelled },
			     draft->fd);
	if (err)
		return err;
	/* As gzip does, so that the file's time still tells when its packets ended. */
	futimens(draft->fd, (struct timespec[]){ original->st_atim, original->st_mtim });
	if (fsync(draft->fd))
		return -errno;
	posix_fadvise(draft->fd, 0, 0, POSIX_FADV_DONTNEED);
	return 0;
}

int draft_replace_original(struct draft *draft, struct stat *status)
{
	const char *name = basename(draft->new_path);
	struct stat named;
	int err;

	if (fstat(draft->fd, status) ||
	    fstatat(draft->directory, draft->original, &named, AT_SYMLINK_NOFOLLOW))
		return -errno;
	if (!is_same_file(&draft->original_status, &named))
		return -ENOENT;
	/* Not RENAME_NOREPLACE, which NFS lacks. */
	if (!fstatat(draft->directory, name, &named, AT_SYMLINK_NOFOLLOW))
		return -EEXIST;
	err = temp_rename(&draft->temp, name);
	/* Whoever may rename here may remove. The blocks are freed only by draft_close(). */
	if (!err)
		unlinkat(draft->directory, draft->original, 0);
	return err;
}

void draft_close(struct draft *draft)
{
	temp_remove(&draft->temp);
	if (draft->fd >= 0)
		close(draft->fd);
	if (draft->original_fd >= 0)
		close(draft->original_fd);
	if (draft->directory >= 0)
		close(draft->directory);
}

void draft_remove_if_stale(const char *path)
{
	const char *suffix = strrchr(path, '.');
	struct stat status;
	int fd;

	if (!suffix || strcmp(suffix, DRAFT_SUFFIX) != 0)
		return;
	fd = open_regular(AT_FDCWD, path, O_RDONLY, &status);
	if (fd < 0)
		return;
	if (!is_locked(fd))
		unlink(path);
	close(fd);
}

void draft_remove(const char *member_path)
{
	char path[PATH_MAX];

	if (!add_suffix(path, member_path, DRAFT_SUFFIX))
		unlink(path);
}
