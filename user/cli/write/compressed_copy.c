// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "output_files.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"

#define COPY_SUFFIX ".ipring-part"

static int add_suffix(char name[PATH_MAX], const char *start, const char *suffix)
{
	return snprintf(name, PATH_MAX, "%s%s", start, suffix) < PATH_MAX ? 0 : -ENAMETOOLONG;
}

int compressed_copy_write(struct compressed_copy *copy, const struct writer_options *options,
			  const struct trust *trust, const char *path, uint64_t sequence,
			  const atomic_bool *cancelled)
{
	const struct stat *original = &copy->original_status;
	char head[SECTION_MAX_LEN], name[PATH_MAX];
	struct resolved parent;
	ssize_t len;
	int err;

	*copy = (struct compressed_copy){ .original_fd = -1, .fd = -1 };
	copy->directory = resolve_parent(path, trust, &parent, &copy->original);
	if (copy->directory < 0)
		return copy->directory;
	copy->original_fd =
		open_regular(copy->directory, copy->original, O_RDONLY, &copy->original_status);
	if (copy->original_fd < 0)
		return copy->original_fd;
	if (add_suffix(copy->new_path, path, codec_suffix(options->compression)) ||
	    add_suffix(name, copy->original, COPY_SUFFIX))
		return -ENAMETOOLONG;
	len = read(copy->original_fd, head, sizeof(head));
	if (len < 0)
		return -errno;
	if (!label_rename(options, path, copy->new_path, sequence,
			  ends_with_statistics(copy->original_fd, original->st_size), head, len))
		return -ENOENT;
	copy->fd = temp_create(&copy->temp, copy->directory, name);
	if (copy->fd < 0)
		return copy->fd;
	err = codec_compress(options->compression,
			     (struct codec_input){ copy->original_fd, head, len, cancelled },
			     copy->fd);
	if (err)
		return err;
	/* As gzip does, so that the file's time still tells when its packets ended. */
	futimens(copy->fd, (struct timespec[]){ original->st_atim, original->st_mtim });
	if (fsync(copy->fd))
		return -errno;
	posix_fadvise(copy->fd, 0, 0, POSIX_FADV_DONTNEED);
	return 0;
}

int compressed_copy_replace_original(struct compressed_copy *copy, struct stat *status)
{
	const char *name = basename(copy->new_path);
	struct stat named;
	int err;

	if (fstat(copy->fd, status) ||
	    fstatat(copy->directory, copy->original, &named, AT_SYMLINK_NOFOLLOW))
		return -errno;
	if (!is_same_file(&copy->original_status, &named))
		return -ENOENT;
	/* Not RENAME_NOREPLACE, which NFS lacks. */
	if (!fstatat(copy->directory, name, &named, AT_SYMLINK_NOFOLLOW))
		return -EEXIST;
	err = temp_rename(&copy->temp, name);
	/* Whoever may rename here may remove. Only compressed_copy_close() frees the blocks. */
	if (!err)
		unlinkat(copy->directory, copy->original, 0);
	return err;
}

void compressed_copy_close(struct compressed_copy *copy)
{
	temp_remove(&copy->temp);
	if (copy->fd >= 0)
		close(copy->fd);
	if (copy->original_fd >= 0)
		close(copy->original_fd);
	if (copy->directory >= 0)
		close(copy->directory);
}

void compressed_copy_remove_if_stale(const char *path)
{
	const char *suffix = strrchr(path, '.');
	struct stat status;
	int fd;

	if (!suffix || strcmp(suffix, COPY_SUFFIX) != 0)
		return;
	fd = open_regular(AT_FDCWD, path, O_RDONLY, &status);
	if (fd < 0)
		return;
	if (!is_locked(fd))
		unlink(path);
	close(fd);
}

void compressed_copy_remove(const char *original_path)
{
	char path[PATH_MAX];

	if (!add_suffix(path, original_path, COPY_SUFFIX))
		unlink(path);
}
