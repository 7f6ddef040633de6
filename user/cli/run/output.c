// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "run.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "messages.h"

/* What a pipe holds, less room for the record that crosses this size. */
#define FLUSH_SIZE (60 << 10)
/* Lets a file system take large pages, and a pipe's reader wake less often. */
#define LARGE_FLUSH_SIZE (256 << 10)

int output_open(struct output *output, int fd, const char *name)
{
	struct stat status;

	if (fstat(fd, &status))
		return errno_failure("cannot write to %s: %m", name);
	output->buffer = output->memory = malloc(LARGE_FLUSH_SIZE + OUTPUT_RECORD_MAX);
	if (!output->buffer)
		return out_of_memory();
	output->cursor = output->buffer;
	output->flush_at = output->buffer + FLUSH_SIZE;
	output->fd = fd;
	output->name = name;
	output->may_block = S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode) || isatty(fd);
	return 0;
}

void output_expect_bulk(struct output *output)
{
	if (!output->may_block || fcntl(output->fd, F_SETPIPE_SZ, 4 * LARGE_FLUSH_SIZE) > 0)
		output->flush_at = output->buffer + LARGE_FLUSH_SIZE;
}

void output_hang_up(struct output *output)
{
	int null = output->may_block ? open("/dev/null", O_WRONLY | O_CLOEXEC) : -1;

	if (null < 0)
		return;
	dup2(null, output->fd);
	dup2(null, STDOUT_FILENO);
	close(null);
}

void output_close(struct output *output)
{
	free(output->memory);
	output->memory = NULL;
}

static size_t write_all(struct output *output, size_t len)
{
	size_t done = 0;

	while (done < len && !output->error) {
		ssize_t written = write(output->fd, output->buffer + done, len - done);

		if (written > 0) {
			done += written;
			output->written += written;
		} else if (errno == EAGAIN) {
			poll(&(struct pollfd){ .fd = output->fd, .events = POLLOUT }, 1, -1);
		} else if (errno != EINTR) {
			output->error = -errno;
		}
		if (signals_take_tick() && done < len && output->on_stall)
			output->on_stall(output);
	}
	return done;
}

void output_flush(struct output *output)
{
	size_t len = output->cursor - output->buffer, done;

	if (!len)
		return;
	if (output->hand_over && !output->error) {
		output->hand_over(output);
		return;
	}
	if (output->may_block)
		signals_interrupt_writes(true);
	done = write_all(output, len);
	if (output->may_block)
		signals_interrupt_writes(false);
	if (done < len && output->count_lost)
		output->lost += output->count_lost(output, done, len);
	output->cursor = output->buffer;
}

int output_check(const struct output *output)
{
	if (!output->error || output_reader_left(output))
		return 0;
	if (output->cut_off)
		return failure(output->error, "stopped waiting for the reader of %s", output->name);
	return failure(output->error, "cannot write to %s: %s", output->name,
		       strerror(-output->error));
}

bool output_shares(const struct output *output, int fd)
{
	struct stat ours, other;

	return !fstat(output->fd, &ours) && !fstat(fd, &other) && is_same_file(&ours, &other);
}
