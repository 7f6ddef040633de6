/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* A file or a pipe, read a whole record at a time without ever waiting. */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct input {
	uint8_t *next;
	uint8_t *end;
	uint8_t *buffer;
	size_t capacity;
	uint64_t read_so_far;
	uint64_t to_skip; /* of what is still to be read */
	uint64_t size;	  /* 0 for a pipe */
	int fd;
	bool can_wait; /* so it can be polled */
};

/* "-" is standard input. input_close() is due even if this fails. */
int input_open(struct input *input, const char *path);
void input_close(struct input *input);

int input_fill(struct input *input, size_t len);

/*
 * Makes len bytes available at input->next, which may move. Returns 0, -EAGAIN, -ENODATA at the end
 * of the file, or another negative errno.
 */
static inline int input_need(struct input *input, size_t len)
{
	return (size_t)(input->end - input->next) >= len ? 0 : input_fill(input, len);
}

/* Passes over bytes, whether or not they have been read. */
void input_skip(struct input *input, uint64_t len);

static inline uint64_t input_offset(const struct input *input)
{
	return input->read_so_far - (input->end - input->next);
}
