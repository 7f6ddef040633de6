// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "fileio.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

int open_regular(int directory, const char *name, int access, struct stat *status)
{
	int fd;

	/* Merely opening a device or a named pipe has effects. */
	if (fstatat(directory, name, status, AT_SYMLINK_NOFOLLOW) || !S_ISREG(status->st_mode))
		return -ENOENT;
	fd = openat(directory, name, access | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (fd < 0)
		return -errno;
	if (!fstat(fd, status) && S_ISREG(status->st_mode))
		return fd;
	close(fd);
	return -ENOENT;
}

int create_private(int directory, const char *name)
{
	int fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);

	return fd < 0 ? -errno : fd;
}

int lock_file(int fd)
{
	return fcntl(fd, F_OFD_SETLK, &(struct flock){ .l_type = F_WRLCK }) ? -errno : 0;
}

bool is_locked(int fd)
{
	struct flock lock = { .l_type = F_RDLCK };

	return !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

/* By the descriptors, which tell of every capture, of standard input and of Python's files. */
static bool is_being_read(const struct stat *status)
{
	DIR *descriptors = opendir("/proc/self/fd");
	bool found = false;

	if (!descriptors)
		return false;
	for (const struct dirent *entry; !found && (entry = readdir(descriptors));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		struct stat other;

		found = !fstat(fd, &other) && other.st_dev == status->st_dev &&
			other.st_ino == status->st_ino &&
			(fcntl(fd, F_GETFL) & (O_ACCMODE | O_PATH)) == O_RDONLY;
	}
	closedir(descriptors);
	return found;
}

int take_over_file(int fd, const struct stat *status, bool existed)
{
	if (status->st_size && is_being_read(status))
		return -ETXTBSY;
	if (existed && status->st_uid && status->st_uid != geteuid())
		return -EACCES;
	if (lock_file(fd) == -EAGAIN)
		return -EBUSY;
	/* Some file systems have no modes, which is no reason to lose the capture. */
	fchmod(fd, PRIVATE_FILE);
	return ftruncate(fd, 0) ? -errno : 0;
}

int temp_create(struct temp_file *temp, int directory, const char *name)
{
	char random_name[32];
	uint64_t random;
	int fd;

	*temp = (struct temp_file){ .directory = directory };
	if (!name) {
		if (getrandom(&random, sizeof(random), 0) < 0)
			return -errno;
		sprintf(random_name, "ipring-%016" PRIx64, random);
		name = random_name;
	}
	fd = strlen(name) > NAME_MAX ? -ENAMETOOLONG : create_private(directory, name);
	if (fd >= 0) {
		stpcpy(temp->name, name);
		lock_file(fd);
	}
	return fd;
}

int temp_rename(struct temp_file *temp, const char *name)
{
	if (renameat(temp->directory, temp->name, temp->directory, name))
		return -errno;
	*temp->name = '\0';
	return 0;
}

void temp_remove(struct temp_file *temp)
{
	if (*temp->name)
		unlinkat(temp->directory, temp->name, 0);
	*temp->name = '\0';
}
