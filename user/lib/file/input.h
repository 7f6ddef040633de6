/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A file or a pipe, compressed or not, read a whole record at a time without ever waiting. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct input {
	uint8_t *next;
	uint8_t *end;
	uint8_t *buffer; /* NULL until the first read */
	size_t capacity;
	uint64_t read_so_far;	   /* after unpacking */
	uint64_t to_skip;	   /* of what is still to be read */
	struct unpacker *unpacker; /* NULL unless the file is compressed */
	uint64_t file_read;	   /* before unpacking */
	unsigned int pieces;
	bool peeking; /* only the first records are wanted, so little is read at once */

	uint64_t size; /* 0 for a pipe */
	int fd;
	char *reopen_path; /* or NULL; see input_release_fd() */
	dev_t device;
	ino_t inode;
	bool can_wait; /* so it can be polled */
	bool can_rewind;
};

/* "-" is standard input. input_close() is due even if this fails, and may be repeated. */
int input_open(struct input *input, const char *path);
void input_close(struct input *input);

/* These two are for an input that can rewind. Rewinding frees the buffers. */
void input_rewind(struct input *input);
/* Gives up the descriptor: each read opens the file anew, and fails if it has been replaced. */
int input_release_fd(struct input *input, const char *path);

/* Takes the file for compressed. Call it after input_need() for no more than the magic number. */
int input_unpack(struct input *input);

int input_fill(struct input *input, size_t len);

/*
 * Makes len bytes available at input->next, which may move. Returns 0, -EAGAIN if a pipe is empty,
 * -EINTR to be called again, -ENODATA at the end of the file, -EILSEQ for the unpacker's fault, or
 * another negative errno.
 */
static inline int input_need(struct input *input, size_t len)
{
	return (size_t)(input->end - input->next) >= len ? 0 : input_fill(input, len);
}

/* Passes over bytes, whether or not they have been read. */
void input_skip(struct input *input, uint64_t len);

/* In the unpacked bytes. */
static inline uint64_t input_offset(const struct input *input)
{
	return input->read_so_far - (input->end - input->next);
}

/* In the file as it is stored, so it compares with the size. */
static inline uint64_t input_progress(const struct input *input)
{
	return input->unpacker ? input->file_read : input_offset(input);
}
