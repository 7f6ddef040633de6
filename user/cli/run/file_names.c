// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "run.h"

#include <ipring.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "args/args.h"
#include "array.h"
#include "messages.h"

int file_names_add(struct file_names *files, const char *name)
{
	if (!array_reserve(files->names, files->capacity, files->count + 2))
		return out_of_memory();
	files->names[files->count] = strdup(name);
	if (!files->names[files->count])
		return out_of_memory();
	files->names[++files->count] = NULL;
	return 0;
}

static int add_lines(struct file_names *files, FILE *list, const char *path)
{
	char line[PATH_MAX + sizeof("\r\n")];
	size_t before = files->count;
	int err = 0;

	while (!err && fgets(line, sizeof(line), list)) {
		size_t len = strlen(line);

		if (!strchr(line, '\n') && !feof(list))
			return usage_error("-V: %s is not a list of file names, one a line", path);
		while (len && strchr("\r\n", line[len - 1]))
			line[--len] = '\0';
		if (*line)
			err = file_names_add(files, line);
	}
	if (!err && ferror(list))
		return usage_error("-V: cannot read %s: %m", path);
	if (!err && files->count == before)
		return usage_error("-V: %s names no file", path);
	return err;
}

int file_names_add_list(struct file_names *files, const char *path)
{
	FILE *list;
	int err;

	if (!strcmp(path, "-"))
		return add_lines(files, stdin, "standard input");
	list = fopen(path, "re");
	if (!list)
		return usage_error("-V: cannot read %s: %m", path);
	err = add_lines(files, list, path);
	fclose(list);
	return err;
}

static bool exists(const char *word)
{
	struct stat status;

	return !strcmp(word, "-") || !lstat(word, &status) || errno == EACCES;
}

static bool ends_files(int count, char **words)
{
	return count > 1 && !exists(words[1]);
}

static bool is_filter(int count, char **words, struct ipring_error *error)
{
	struct ipring_filter *filter = NULL;
	char *text = join_words(count, words);
	bool compiles = text && !ipring_filter_compile(text, &filter, error);

	ipring_filter_free(filter);
	free(text);
	return compiles;
}

/*
 * Words that make a filter are one, even if a file is called "tcp". Compiling from each of
 * thousands of names on would take long, so after the first it is tried only where it may succeed.
 */
int file_names_take_words(struct file_names *files, int *count, char ***words)
{
	for (bool first = true; *count; ++*words, --*count) {
		struct ipring_error error = { "" };
		const char *word = **words;
		int err;

		if (files->count) {
			bool is_there = exists(word), may_start = starts_filter(*count, *words);

			if (!is_there && may_start)
				return 0;
			if ((first || may_start || !is_there || ends_files(*count, *words)) &&
			    is_filter(*count, *words, &error))
				return 0;
			if (!is_there)
				return usage_error(
					"there is no file '%s', and no filter begins so: %s", word,
					error.message);
			first = false;
		}
		err = file_names_add(files, word);
		if (err)
			return err;
	}
	return 0;
}

void file_names_free(struct file_names *files)
{
	while (files->count)
		free(files->names[--files->count]);
	free(files->names);
	*files = (struct file_names){ 0 };
}
