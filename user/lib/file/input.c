// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "error.h"
#include "unpack.h"

/* Small enough to still be in the CPU's cache when it is decoded. */
#define READ_SIZE PACKED_PIECE_MAX
#define PEEK_SIZE 4096u
/* A small compressed file can stand for gigabytes without a packet, and must not hold up a stop. */
#define PIECES_PER_PAUSE 256
/* O_NONBLOCK, or opening a named pipe would wait for its writer. */
#define OPEN_FLAGS (O_RDONLY | O_CLOEXEC | O_NONBLOCK)

int input_open(struct input *input, const char *path)
{
	bool standard = !strcmp(path, "-");
	struct stat status;

	input->fd = standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, OPEN_FLAGS);
	if (input->fd < 0 || fstat(input->fd, &status))
		return -errno;
	if (S_ISDIR(status.st_mode))
		return -EISDIR;
	input->size = S_ISREG(status.st_mode) ? status.st_size : 0;
	input->can_wait = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(input->fd);
	input->can_rewind = S_ISREG(status.st_mode) && !standard;
	input->device = status.st_dev;
	input->inode = status.st_ino;
	return 0;
}

void input_rewind(struct input *input)
{
	free(input->buffer);
	unpacker_free(input->unpacker);
	input->next = input->end = input->buffer = NULL;
	input->unpacker = NULL;
	input->capacity = input->read_so_far = input->to_skip = input->file_read = 0;
}

void input_close(struct input *input)
{
	input_rewind(input);
	close_fd(input->fd);
	free(input->reopen_path);
	input->fd = -1;
	input->reopen_path = NULL;
}

int input_release_fd(struct input *input, const char *path)
{
	/* The program may change its directory. */
	input->reopen_path = realpath(path, NULL);
	if (!input->reopen_path)
		return -errno;
	close(input->fd);
	input->fd = -1;
	return 0;
}

int input_unpack(struct input *input)
{
	size_t len = input->end - input->next;

	input->unpacker = unpacker_new(input->spare_memory);
	if (!input->unpacker)
		return -ENOMEM;
	memcpy(unpacker_room(input->unpacker), input->next, len);
	unpacker_add(input->unpacker, len);
	input->end = input->next;
	input->read_so_far = 0;
	return 0;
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
		size_t capacity = 2 * MAX(input->capacity, READ_SIZE);
		uint8_t *larger = realloc(input->buffer, capacity);

		if (!larger) {
			input->end = input->next + kept;
			return false;
		}
		input->next = input->buffer = larger;
		input->capacity = capacity;
	}
	input->end = input->next + kept;
	return true;
}

static ssize_t read_reopened(const struct input *input, uint8_t *bytes, size_t size)
{
	int fd = open(input->reopen_path, OPEN_FLAGS);
	struct stat status;
	ssize_t got = -ESTALE;

	if (fd < 0)
		return -errno;
	if (!fstat(fd, &status) && status.st_dev == input->device &&
	    status.st_ino == input->inode) {
		got = pread(fd, bytes, size, (off_t)input->file_read);
		got = got < 0 ? -errno : got;
	}
	close(fd);
	return got;
}

static ssize_t read_descriptor(const struct input *input, uint8_t *bytes, size_t size)
{
	ssize_t got;

	/* Standard input is shared with other processes, so it must stay blocking. */
	if (input->can_wait &&
	    poll(&(struct pollfd){ .fd = input->fd, .events = POLLIN }, 1, 0) < 1)
		return -EAGAIN;
	if (input->can_rewind)
		got = pread(input->fd, bytes, size, (off_t)input->file_read);
	else
		got = read(input->fd, bytes, size);
	return got < 0 ? -errno : got;
}

/* Returns a count above 0, or fails as input_need() does. */
static ssize_t read_stored(struct input *input, uint8_t *bytes, size_t size)
{
	ssize_t got = input->reopen_path ? read_reopened(input, bytes, size) :
					   read_descriptor(input, bytes, size);

	if (got > 0)
		input->file_read += got;
	return got ?: -ENODATA;
}

/* Returns 0 if it has only fetched more for the unpacker. */
static ssize_t read_unpacked(struct input *input, uint8_t *bytes, size_t size)
{
	ssize_t got = unpacker_read(input->unpacker, bytes, size);

	if (got)
		return got;
	got = read_stored(input, unpacker_room(input->unpacker), size);
	if (got == -ENODATA)
		return unpacker_end(input->unpacker) ?: -ENODATA;
	if (got < 0)
		return got;
	unpacker_add(input->unpacker, got);
	return 0;
}

int input_fill(struct input *input, size_t len)
{
	size_t size = input->peeking ? PEEK_SIZE : READ_SIZE;

	while ((size_t)(input->end - input->next) < len) {
		ssize_t got;

		if (input->unpacker && ++input->pieces % PIECES_PER_PAUSE == 0)
			return -EINTR;
		if (!make_room(input))
			return -ENOMEM;
		got = input->unpacker ? read_unpacked(input, input->end, size) :
					read_stored(input, input->end, size);
		if (got < 0)
			return (int)got;
		input->end += got;
		input->read_so_far += got;
		input_skip(input, input->to_skip);
	}
	return 0;
}
