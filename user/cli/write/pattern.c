// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "output_files.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "cli.h"

#define DEFAULT_STAMP  "-%Y%m%d-%H%M%S"
#define NUMBER_MAX_LEN 24
/* What may stand between a percent sign and its letter. */
#define MODIFIERS "_-^#+0123456789EO"

size_t pattern_fixed_len(const struct writer_options *options)
{
	const char *name = options->path;
	const char *slash = memrchr(name, '/', strcspn(name, options->is_dated ? "%" : ""));

	return slash ? slash + 1 - name : 0;
}

int pattern_expand(const struct writer_options *options, uint64_t time_ns, char name[PATH_MAX])
{
	time_t second = (time_t)(time_ns / NS_PER_SEC);
	char pattern[PATH_MAX + sizeof(DEFAULT_STAMP)];
	const size_t size = PATH_MAX - NUMBER_MAX_LEN;
	struct tm local;
	bool stamped;

	if (strlen(options->path) >= size)
		return -ENAMETOOLONG;
	if (!options->is_dated) {
		stpcpy(name, options->path);
		return 0;
	}
	/* A timed capture into one file needs no stamp to tell its files apart. */
	stamped = !strchr(options->path, '%') && options->rotate_files != 1;
	stpcpy(stpcpy(pattern, options->path), stamped ? DEFAULT_STAMP : "");
	return strftime(name, size, pattern, localtime_r(&second, &local)) ? 0 : -ENAMETOOLONG;
}

static char *put_wildcards(char *to, const char *at, const char *end, bool dated)
{
	for (; at < end; at++) {
		if (*at == '%' && dated) {
			at += 1 + strspn(at + 1, MODIFIERS);
			/* These two give a date with slashes. */
			to = stpcpy(to, *at == 'D' || *at == 'x' ? "*/*/*" : "*");
			if (*at != '/')
				continue;
		}
		if (strchr("\\*?[", *at))
			*to++ = '\\';
		*to++ = *at;
	}
	return to;
}

int pattern_find(const struct writer_options *options, unsigned int level, glob_t *found)
{
	const char *name = options->path, *dated = name + pattern_fixed_len(options);
	char wildcards[3 * PATH_MAX], *at = put_wildcards(wildcards, name, dated, false);
	int err;

	stpcpy(put_wildcards(at, dated, strchr(dated, '\0'), options->is_dated), "*");
	for (; level && *at; at++)
		if (*at == '/' && !--level)
			at[1] = '\0';
	*found = (glob_t){ 0 };
	err = glob(wildcards, GLOB_NOSORT, NULL, found);
	return err && err != GLOB_NOMATCH ? -ENOMEM : 0;
}
