// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "output_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli.h"
#include "fileio.h"
#include "hash.h"
#include "pcapng.h"

#define CUT_SUFFIX " cut"

/* A section header, up to the text of its first option. */
struct section_head {
	uint32_t type, block_len, byte_order, version, section_len[2];
	uint16_t option, option_len;
};

/* With the NUL that ends the text. */
static uint64_t hash_text(uint64_t hash, const char *text)
{
	return hash_fnv(hash, text, strlen(text) + 1);
}

void label_store(char *section, const char *label)
{
	char *text = section + sizeof(struct section_head);

	/* In pcapng, a NUL ends a text before its option does. */
	memset(text, 0, STORED_LABEL_LEN);
	memcpy(text, label, strnlen(label, STORED_LABEL_LEN));
}

/* Copies the comment that begins a section header, if these bytes have one and it fits. */
static bool get_section_comment(const char *bytes, size_t len, char *comment, size_t size)
{
	struct section_head head;

	if (len < sizeof(head))
		return false;
	memcpy(&head, bytes, sizeof(head));
	if (head.type != PCAPNG_SECTION || head.byte_order != PCAPNG_BYTE_ORDER ||
	    head.option != PCAPNG_COMMENT || head.option_len >= size ||
	    head.option_len > len - sizeof(head))
		return false;
	*(char *)mempcpy(comment, bytes + sizeof(head), head.option_len) = '\0';
	return true;
}

/* Writes the label up to the sequence number that ends it, and returns that length. */
static int begin_label(const struct writer_options *options, const char *path, char *label)
{
	size_t fixed_len = pattern_fixed_len(options);
	uint64_t hash = FNV_START;

	hash = hash_text(hash, options->path + fixed_len);
	hash = hash_text(hash, path + fixed_len);
	return sprintf(label, PCAPNG_SERIES_COMMENT "%016" PRIx64 " file=", hash);
}

void label_make(const struct writer_options *options, const char *path, uint64_t sequence,
		char label[LABEL_SIZE])
{
	sprintf(label + begin_label(options, path, label), "%" PRIu64, sequence);
}

bool label_rename(const struct writer_options *options, const char *path, const char *new_path,
		  uint64_t sequence, bool closed, char *section, size_t len)
{
	char label[LABEL_SIZE], found[LABEL_SIZE];

	label_make(options, path, sequence, label);
	if (!get_section_comment(section, len, found, sizeof(found)) || strcmp(found, label) != 0)
		return false;
	label_make(options, new_path, sequence, label);
	if (!closed)
		stpcpy(strchr(label, '\0'), CUT_SUFFIX);
	label_store(section, label);
	return true;
}

static bool read_label(const struct writer_options *options, const char *path, int fd,
		       struct labelled_file *file)
{
	char section[SECTION_MAX_LEN], found[LABEL_SIZE], expected[LABEL_SIZE], *end;
	ssize_t len = codec_read_start(fd, section, sizeof(section));
	int prefix_len = begin_label(options, path, expected);

	if (len < 0 || !get_section_comment(section, len, found, sizeof(found)) ||
	    strncmp(found, expected, prefix_len) != 0)
		return false;
	file->sequence = strtoull(found + prefix_len, &end, 10);
	file->compressed = codec_is_compressed(fd);
	file->cut = file->compressed ? *end : !ends_with_statistics(fd, file->status.st_size);
	return (!*end || !strcmp(end, CUT_SUFFIX)) && file->sequence < INT64_MAX;
}

enum file_state label_examine(const struct writer_options *options, const char *path,
			      struct labelled_file *file)
{
	int fd = open_regular(AT_FDCWD, path, O_RDONLY, &file->status);
	enum file_state state = NOT_IN_SERIES;

	if (fd < 0)
		return fd == -ENOENT ? NOT_IN_SERIES : UNREADABLE;
	if (read_label(options, path, fd, file))
		state = is_locked(fd) ? BEING_WRITTEN : FINISHED;
	close(fd);
	return state;
}

bool label_came_by_pipe(const struct writer_options *options, const char *path,
			const struct ipring *capture)
{
	const struct ipring_annotation *read = NULL;
	char label[LABEL_SIZE];

	begin_label(options, path, label);
	while ((read = ipring_next_annotation(capture, read)))
		if (read->block_type == PCAPNG_SECTION && pcapng_comment_begins(read, label))
			return true;
	return false;
}

bool label_is_planted(const char *path, const struct stat *status, uid_t user)
{
	struct stat directory;
	char copy[PATH_MAX];

	if (status->st_uid == user || !status->st_uid)
		return false;
	stpcpy(copy, path);
	return stat(dirname(copy), &directory) || directory.st_mode & S_ISVTX;
}
