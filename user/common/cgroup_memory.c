// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "cgroup_memory.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "mounts.h"

/* Version 1 spells "no limit" as a number near INT64_MAX. */
#define LIMIT_MAX (1ULL << 62)

struct cgroup {
	bool is_v1;
	char path[PATH_MAX];
};

static FILE *open_in(const char *directory, const char *name)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/%s", directory, name) >= (int)sizeof(path))
		return NULL;
	return fopen(path, "re");
}

/* The number after key, in the first line that begins with it. A line of "max" has none. */
static uint64_t read_number(const char *directory, const char *name, const char *key,
			    uint64_t otherwise)
{
	FILE *file = open_in(directory, name);
	uint64_t number = otherwise;
	char line[128];

	if (!file)
		return otherwise;
	while (fgets(line, sizeof(line), file)) {
		if (strncmp(line, key, strlen(key)) != 0)
			continue;
		if (strpbrk(line + strlen(key), "0123456789"))
			number = strtoull(line + strlen(key), NULL, 10);
		break;
	}
	fclose(file);
	return number;
}

static uint64_t statistic(const char *directory, const char *key)
{
	return read_number(directory, "memory.stat", key, 0);
}

static uint64_t room_in_v1(const char *directory)
{
	/* It includes the ancestors that a container's mount hides. */
	uint64_t limit = statistic(directory, "hierarchical_memory_limit "), used;

	if (!limit || limit > LIMIT_MAX)
		return UINT64_MAX;
	used = statistic(directory, "total_rss ") + statistic(directory, "total_shmem ");
	return limit - MIN(used, limit);
}

static uint64_t room_in_v2(const char *directory)
{
	/* Above memory.high nobody is killed, but the reader would be slowed to a halt. */
	uint64_t limit = MIN(read_number(directory, "memory.max", "", UINT64_MAX),
			     read_number(directory, "memory.high", "", UINT64_MAX));
	uint64_t used, cache;

	if (limit > LIMIT_MAX)
		return UINT64_MAX;
	used = read_number(directory, "memory.current", "", 0);
	cache = statistic(directory, "active_file ") + statistic(directory, "inactive_file ") +
		statistic(directory, "slab_reclaimable ");
	used -= MIN(cache, used);
	return limit - MIN(used, limit);
}

/* Goes up as far as the mount, whose path is the first top_len bytes of directory. */
static uint64_t least_room(char *directory, size_t top_len, bool is_v1)
{
	uint64_t least = UINT64_MAX;

	for (;;) {
		uint64_t room = is_v1 ? room_in_v1(directory) : room_in_v2(directory);
		char *slash = strrchr(directory + top_len, '/');

		least = MIN(least, room);
		if (!slash || (is_v1 && room == UINT64_MAX))
			return least;
		*slash = '\0';
	}
}

static bool lists_memory(char *list)
{
	for (const char *word; (word = strsep(&list, ",\n"));)
		if (!strcmp(word, "memory"))
			return true;
	return false;
}

/* The controller is on version 2 unless a hierarchy of version 1 has it. */
static void find_own(const char *proc, struct cgroup *own)
{
	FILE *file = open_in(proc, "self/cgroup");
	char *line = NULL;
	size_t size = 0;

	if (!file)
		return;
	while (!own->is_v1 && getline(&line, &size, file) > 0) {
		char *rest = line, *controllers;

		strsep(&rest, ":");
		controllers = strsep(&rest, ":");
		if (!rest)
			continue;
		own->is_v1 = lists_memory(controllers);
		if (own->is_v1 || !*controllers)
			snprintf(own->path, sizeof(own->path), "%s", strsep(&rest, "\n"));
	}
	free(line);
	fclose(file);
}

/* Returns whether the process's mount shows our cgroup. */
static bool measure_in_mount(const char *process, const struct mounts *mount,
			     const struct cgroup *own, uint64_t *room)
{
	char directory[PATH_MAX];
	const char *below;
	size_t root_len;
	int len;

	if (own->is_v1 && !lists_memory(mount->options))
		return false;
	/* Both paths start at the root of our cgroup namespace, and may begin with "/..". */
	root_len = strcmp(mount->root, "/") != 0 ? strlen(mount->root) : 0;
	if (strncmp(own->path, mount->root, root_len) != 0)
		return false;
	below = own->path + root_len;
	if ((*below && *below != '/') || strstr(below, "/.."))
		return false;
	len = snprintf(directory, sizeof(directory), "%s/root%s%s", process, mount->point, below);
	if (len >= (int)sizeof(directory) || access(directory, F_OK))
		return false;
	*room = least_room(directory, len - strlen(below), own->is_v1);
	return true;
}

/* A mount may be covered, or show only some of the ancestors, so all are asked. */
static bool measure_in_mounts(const char *proc, const char *name, const struct cgroup *own,
			      uint64_t *least)
{
	char process[PATH_MAX];
	struct mounts mount = { 0 };
	bool found = false;
	uint64_t room;

	snprintf(process, sizeof(process), "%s/%s", proc, name);
	while (mounts_next(&mount, process, own->is_v1 ? "cgroup" : "cgroup2")) {
		if (!measure_in_mount(process, &mount, own, &room))
			continue;
		*least = MIN(*least, room);
		found = true;
	}
	return found;
}

size_t cgroup_memory_room(const char *proc)
{
	struct cgroup own = { 0 };
	uint64_t room = SIZE_MAX;

	find_own(proc, &own);
	/* "ip netns exec" hides /sys/fs/cgroup. */
	if (*own.path && !measure_in_mounts(proc, "thread-self", &own, &room))
		measure_in_mounts(proc, "1", &own, &room);
	return room;
}
