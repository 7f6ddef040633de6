// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "mounts.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The kernel writes a space, tab, newline or backslash in a path as \ and three octal digits. */
static char *unescape(char *path)
{
	char *to = path;

	for (const char *from = path; *from; from++) {
		if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to++ = (char)((from[1] & 3) << 6 | (from[2] & 7) << 3 | (from[3] & 7));
			from += 3;
		} else {
			*to++ = *from;
		}
	}
	*to = '\0';
	return path;
}

/* As proc(5) has it: ID PARENT DEVICE ROOT POINT ... - TYPE SOURCE OPTIONS */
static bool parse_line(struct mounts *mounts, const char *type)
{
	enum { ID, PARENT, DEVICE, ROOT, POINT, FIELDS };
	char *fields[FIELDS], *rest = mounts->line;

	for (int i = 0; i < FIELDS; i++)
		fields[i] = strsep(&rest, " ");
	rest = rest ? strstr(rest, " - ") : NULL;
	if (!rest)
		return false;
	rest += strlen(" - ");
	if (strcmp(strsep(&rest, " "), type) != 0 || !strsep(&rest, " ") || !rest)
		return false;
	mounts->id = strtoull(fields[ID], NULL, 10);
	mounts->root = unescape(fields[ROOT]);
	mounts->point = unescape(fields[POINT]);
	mounts->options = strsep(&rest, "\n");
	return true;
}

bool mounts_next(struct mounts *mounts, const char *process, const char *type)
{
	char path[PATH_MAX];

	if (!mounts->file) {
		snprintf(path, sizeof(path), "%s/mountinfo", process);
		mounts->file = fopen(path, "re");
		if (!mounts->file)
			return false;
	}
	while (getline(&mounts->line, &mounts->size, mounts->file) > 0)
		if (parse_line(mounts, type))
			return true;
	free(mounts->line);
	fclose(mounts->file);
	*mounts = (struct mounts){ 0 };
	return false;
}
