// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "output_files.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "run/messages.h"

#define LINKS_MAX 40 /* as in the kernel */

struct walk {
	const struct trust *trust;
	struct resolved *resolved;
	char rest[PATH_MAX]; /* of the path, from resolved->directory on */
	unsigned int links;
	bool arrived;
};

void trust_callers(struct trust *trust, const struct user *user)
{
	trust->users[0] = *user;
	choose_user(NULL, &trust->users[1]);
}

static const struct user *find_user(const struct trust *trust, uid_t uid)
{
	for (size_t i = 0; i < ARRAY_SIZE(trust->users); i++)
		if (trust->users[i].change && trust->users[i].uid == uid)
			return &trust->users[i];
	return NULL;
}

bool is_trusted(const struct trust *trust, uid_t owner)
{
	struct stat root;

	if (trust->everyone || !owner || owner == geteuid() || find_user(trust, owner))
		return true;
	/* In a user namespace, the host's root has another number. */
	return !stat("/", &root) && owner == root.st_uid;
}

static int enter(struct resolved *resolved, const char *name, int follow)
{
	int directory =
		openat(resolved->directory, name, O_PATH | O_DIRECTORY | O_CLOEXEC | follow);

	if (directory < 0)
		return -errno;
	if (resolved->directory >= 0)
		close(resolved->directory);
	resolved->directory = directory;
	return 0;
}

/* Puts the link's text before the rest of the path. */
static int follow_link(struct walk *walk, int link, uid_t owner)
{
	const struct user *user = find_user(walk->trust, owner);
	char text[PATH_MAX];
	ssize_t len;

	if (!is_trusted(walk->trust, owner)) {
		walk->resolved->untrusted_uid = owner;
		return -EACCES;
	}
	if (user)
		walk->resolved->linked_by = *user;
	if (++walk->links > LINKS_MAX)
		return -ELOOP;
	len = readlinkat(link, "", text, sizeof(text));
	if (len < 0)
		return -errno;
	if (len + strlen(walk->rest) >= sizeof(text))
		return -ENAMETOOLONG;
	stpcpy(text + len, walk->rest);
	stpcpy(walk->rest, text);
	return *text == '/' ? enter(walk->resolved, "/", 0) : 0;
}

/* Moves the first name of the rest to resolved->name. */
static int take_name(struct walk *walk)
{
	const char *name = walk->rest + strspn(walk->rest, "/");
	size_t len = strcspn(name, "/");

	if (!len)
		return -EISDIR;
	if (len > NAME_MAX)
		return -ENAMETOOLONG;
	*(char *)mempcpy(walk->resolved->name, name, len) = '\0';
	memmove(walk->rest, name + len, strlen(name + len) + 1);
	return 0;
}

static int step(struct walk *walk)
{
	struct resolved *resolved = walk->resolved;
	int entry = openat(resolved->directory, resolved->name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	bool last = !*walk->rest;
	struct statfs file_system;
	struct stat status;
	int err = 0;

	if (entry < 0) {
		walk->arrived = last && errno == ENOENT;
		return walk->arrived ? 0 : -errno;
	}
	if (fstat(entry, &status) || fstatfs(entry, &file_system)) {
		err = -errno;
	} else if (S_ISLNK(status.st_mode) && file_system.f_type != PROC_SUPER_MAGIC) {
		err = follow_link(walk, entry, status.st_uid);
	} else if (last) {
		resolved->is_descriptor = S_ISLNK(status.st_mode);
		walk->arrived = true;
	} else {
		/* The links in /proc are the kernel's own, and only it can follow them. */
		err = enter(resolved, resolved->name, S_ISLNK(status.st_mode) ? 0 : O_NOFOLLOW);
	}
	close(entry);
	return err;
}

int resolve(const char *path, const struct trust *trust, struct resolved *resolved)
{
	struct walk walk = { .trust = trust, .resolved = resolved };
	int err = -ENAMETOOLONG;

	*resolved = (struct resolved){ .directory = AT_FDCWD };
	if (snprintf(walk.rest, sizeof(walk.rest), "%s", path) < PATH_MAX)
		err = enter(resolved, *path == '/' ? "/" : ".", 0);
	while (!err && !walk.arrived) {
		err = take_name(&walk);
		if (!err)
			err = step(&walk);
	}
	if (err && resolved->directory >= 0)
		close(resolved->directory);
	return err;
}

int resolve_parent(const char *path, const struct trust *trust, struct resolved *resolved,
		   const char **name)
{
	const struct trust everyone = { .everyone = true };
	char parent[PATH_MAX + 1];

	*name = basename(path);
	stpcpy(mempcpy(parent, path, *name - path), ".");
	return resolve(parent, geteuid() ? &everyone : trust, resolved) ?: resolved->directory;
}

int cannot_resolve(const char *path, const struct resolved *resolved, int err)
{
	if (resolved->untrusted_uid)
		return failure(-EACCES,
			       "cannot write to %s: the symbolic link %s belongs to user %u", path,
			       resolved->name, resolved->untrusted_uid);
	return failure(err, "cannot write to %s: %s", path, strerror(-err));
}

int refuse_link(const char *path, const struct resolved *resolved)
{
	return failure(-EACCES,
		       "%s leads through a symbolic link of user %u to a file that this user may "
		       "not write: name the file itself",
		       path, resolved->linked_by.uid);
}
