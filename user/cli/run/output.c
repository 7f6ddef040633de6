// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "output.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <unistd.h>

#include "messages.h"

/* What a pipe holds, less room for the record that crosses the mark. */
#define FLUSH_SIZE (60 << 10)
/* Lets a file system take large pages, and a pipe's reader wake less often. */
#define LARGE_FLUSH_SIZE (256 << 10)

static volatile sig_atomic_t stall_ticked;

static void note_tick(int signal)
{
	(void)signal;
	stall_ticked = true;
}

int output_open(struct output *output, int fd, const char *name)
{
	struct stat err;

	if (fstat(fd, &err))
		return errno_failure("cannot write to %s: %m", name);
	output->buffer = output->memory = malloc(LARGE_FLUSH_SIZE + OUTPUT_RECORD_MAX);
	if (!output->buffer)
		return out_of_memory();
	output->cursor = output->buffer;
	output->flush_at = output->buffer + FLUSH_SIZE;
	output->fd = fd;
	output->name = name;
	output->may_block = S_ISFIFO(err.st_mode) || S_ISSOCK(err.st_mode) || isatty(fd);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = note_tick }, NULL);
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

/*
 * Interrupts a blocked write each second, so that on_stall can run. O_NONBLOCK is no way to do
 * that: other processes share the descriptor, and would get the flag too.
 */
static void tick_each_second(const struct output *output, bool on)
{
	if (output->may_block)
		setitimer(ITIMER_REAL, &(struct itimerval){ { on, 0 }, { on, 0 } }, NULL);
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
		if (stall_ticked && done < len && output->on_stall)
			output->on_stall(output);
		stall_ticked = false;
	}
	return done;
}

void output_flush(struct output *output)
{
	size_t len = output->cursor - output->buffer, done = 0;

	if (!len)
		return;
	if (output->hand_over && !output->error) {
		output->hand_over(output);
		return;
	}
	if (!output->error) {
		tick_each_second(output, true);
		done = write_all(output, len);
		tick_each_second(output, false);
	}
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
