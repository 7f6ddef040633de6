// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "input.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "error.h"

/* Small enough to still be in the CPU's cache when it is decoded. */
#define READ_SIZE (128u << 10)

int input_open(struct input *input, const char *path)
{
	struct stat status;

	/* O_NONBLOCK, or opening a named pipe would wait for its writer. */
	input->fd = strcmp(path, "-") != 0 ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) :
					     fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
	if (input->fd < 0 || fstat(input->fd, &status))
		return -errno;
	if (S_ISDIR(status.st_mode))
		return -EISDIR;
	input->size = S_ISREG(status.st_mode) ? status.st_size : 0;
	input->can_wait = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(input->fd);
	input->capacity = 2 * READ_SIZE;
	input->next = input->end = input->buffer = malloc(input->capacity);
	return input->buffer ? 0 : -ENOMEM;
}

void input_close(struct input *input)
{
	close_fd(input->fd);
	free(input->buffer);
}

void input_skip(struct input *input, uint64_t len)
{
	uint64_t at_hand = MIN(len, (uint64_t)(input->end - input->next));

	input->next += at_hand;
	input->to_skip = len - at_hand;
}

/* Moves what is unread to the front, with room to read on. */
static bool make_room(struct input *input)
{
	size_t kept = input->end - input->next;

	if (input->next != input->buffer)
		input->next = memmove(input->buffer, input->next, kept);
	if (kept + READ_SIZE > input->capacity) {
		uint8_t *larger = realloc(input->buffer, 2 * input->capacity);

		if (larger) {
			input->next = input->buffer = larger;
			input->capacity *= 2;
		}
	}
	input->end = input->next + kept;
	return kept + READ_SIZE <= input->capacity;
}

int input_fill(struct input *input, size_t len)
{
	while ((size_t)(input->end - input->next) < len) {
		ssize_t got;

		/* Standard input is shared with other processes, so it must stay blocking. */
		if (input->can_wait &&
		    poll(&(struct pollfd){ .fd = input->fd, .events = POLLIN }, 1, 0) < 1)
			return -EAGAIN;
		if (!make_room(input))
			return -ENOMEM;
		got = read(input->fd, input->end, READ_SIZE);
		if (!got)
			return -ENODATA;
		if (got < 0)
			return errno == EINTR ? -EAGAIN : -errno;
		input->end += got;
		input->read_so_far += got;
		input_skip(input, input->to_skip);
	}
	return 0;
}
