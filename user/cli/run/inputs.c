// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "run.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "cli.h"
#include "messages.h"
#include "unpack.h"

#define PIECE_SIZE (64 << 10)
#define RELAY_SIZE (1 << 20)
/* Without O_NONBLOCK, opening a named pipe would wait for its writer. */
#define OPEN_FLAGS (O_RDONLY | O_NONBLOCK | O_CLOEXEC)

/* A pipe, as far as it has been compared with a file. */
struct comparison {
	int pipe, file;
	const char *path; /* of the file */
	off_t file_len;
	off_t same_len;
	char piece[PIECE_SIZE]; /* what the pipe brought after that */
	ssize_t piece_len;
};

static bool is_standard_input(const char *path)
{
	return !strcmp(path, "-");
}

/* If this fails, so does opening the capture, which says why. */
static int stat_input(const char *path, struct stat *file)
{
	return is_standard_input(path) ? fstat(STDIN_FILENO, file) : stat(path, file);
}

static bool is_pipe(const struct stat *file)
{
	return S_ISFIFO(file->st_mode) || S_ISSOCK(file->st_mode);
}

static void add(struct inputs *inputs, const char *path)
{
	if (!stat_input(path, &inputs->files[inputs->count]))
		inputs->pipe_count += is_pipe(&inputs->files[inputs->count++]);
}

int inputs_find(struct inputs *inputs, const struct ipring_options *source)
{
	size_t more = 0;

	*inputs = (struct inputs){ 0 };
	if (!source->file)
		return 0;
	while (source->more_files && source->more_files[more])
		more++;
	inputs->files = calloc(1 + more, sizeof(*inputs->files));
	if (!inputs->files)
		return out_of_memory();
	add(inputs, source->file);
	for (size_t i = 0; i < more; i++)
		add(inputs, source->more_files[i]);
	return 0;
}

void inputs_free(struct inputs *inputs)
{
	free(inputs->files);
}

bool inputs_include(const struct inputs *inputs, const struct stat *file)
{
	for (size_t i = 0; i < inputs->count; i++)
		if (is_same_file(file, &inputs->files[i]))
			return true;
	return false;
}

/* Returns 0 at the end of the pipe, and after a stop signal. */
static ssize_t read_piece(struct comparison *c)
{
	while (!signals_stop_asked()) {
		if (poll(&(struct pollfd){ .fd = c->pipe, .events = POLLIN }, 1, -1) < 0 &&
		    errno == EINTR)
			continue;
		c->piece_len = read(c->pipe, c->piece, PIECE_SIZE);
		if (c->piece_len >= 0 || errno != EAGAIN)
			return c->piece_len;
	}
	return c->piece_len = 0;
}

static bool pipe_equals_file(struct comparison *c)
{
	char stored[PIECE_SIZE];

	while (read_piece(c) > 0) {
		if (pread(c->file, stored, c->piece_len, c->same_len) != c->piece_len ||
		    memcmp(stored, c->piece, c->piece_len) != 0)
			return false;
		c->same_len += c->piece_len;
	}
	return c->same_len == c->file_len;
}

/* No comparison would find such a file in "zcat f.gz | ipring read - -w f.gz". */
static bool is_compressed(int file)
{
	uint8_t magic[PACKED_MAGIC_LEN];

	return pread(file, magic, sizeof(magic), 0) == sizeof(magic) &&
	       (is_packed(magic) || find_other_packing(magic));
}

/* Moves pages without copying them, until the input ends or the output has lost its reader. */
static int pass_on(int input, int output)
{
	struct pollfd room = { .fd = output, .events = POLLOUT };
	struct pollfd fds[] = { { .fd = input, .events = POLLIN }, { .fd = output } };
	ssize_t len;

	/* Fewer wake-ups make up for the step between. A refusal costs only time. */
	fcntl(input, F_SETPIPE_SZ, RELAY_SIZE);
	fcntl(output, F_SETPIPE_SZ, RELAY_SIZE);
	do {
		poll(&room, 1, -1);
		poll(fds, ARRAY_SIZE(fds), -1);
		len = fds[1].revents ? 0 : splice(input, NULL, output, NULL, RELAY_SIZE, 0);
	} while (len > 0 || (len < 0 && errno == EAGAIN));
	return len < 0 && errno != EPIPE ? -1 : 0;
}

/* In the child. Signals are for the parent, which must not take Ctrl-C for a cut in its input. */
static void relay(struct comparison *c, int output, const char *name)
{
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	/* The file stays as it is until the run has ended. */
	for (off_t done = 0; done < c->same_len;) {
		ssize_t sent = sendfile(output, c->file, &done, c->same_len - done);

		if (sent > 0)
			continue;
		if (!sent || errno != EPIPE)
			say("cannot read %s again, so %s ends early", c->path, name);
		return;
	}
	if (c->piece_len > 0 && write(output, c->piece, c->piece_len) == c->piece_len &&
	    pass_on(c->pipe, output))
		say("cannot read %s: %m", name);
}

static int replace_pipe(struct comparison *c, char **name, const struct user *user)
{
	int ends[2];
	char *new_name;
	pid_t pid = pipe2(ends, O_CLOEXEC) ? -1 : fork();

	if (pid < 0)
		return errno_failure("cannot start a process: %m");
	if (!pid) {
		close(ends[0]);
		if (!drop_privileges(user, 0))
			relay(c, ends[1], *name);
		_exit(0);
	}
	close(ends[1]);
	if (is_standard_input(*name)) {
		dup2(ends[0], STDIN_FILENO);
		close(ends[0]);
		return 0;
	}
	if (asprintf(&new_name, "/proc/self/fd/%d", ends[0]) < 0)
		return out_of_memory();
	free(*name);
	*name = new_name;
	return 0;
}

static int check_pipe(struct comparison *c, char **name, const struct user *user)
{
	c->same_len = 0;
	if (pipe_equals_file(c))
		return usage_error("-w: %s is the file that is being read, through a pipe",
				   c->path);
	if (c->piece_len < 0)
		return errno_failure("cannot read %s: %m", *name);
	/* The pipe may yet have turned out to be the file. */
	if (signals_stop_asked())
		return failure(-ECANCELED, "stopped before writing, so %s is unchanged", c->path);
	return replace_pipe(c, name, user);
}

/* All before any is read, since one writer may be waiting to open the next. -1 is for no pipe. */
static int open_pipes(const struct file_names *files, int *pipes)
{
	struct stat status;
	int err = 0;

	for (size_t i = 0; i < files->count; i++) {
		const char *name = files->names[i];

		pipes[i] = -1;
		if (err || stat_input(name, &status) || !is_pipe(&status))
			continue;
		pipes[i] = is_standard_input(name) ? dup(STDIN_FILENO) : open(name, OPEN_FLAGS);
		if (pipes[i] < 0)
			err = errno_failure("cannot open %s: %m", name);
	}
	return err;
}

static int check_pipes(struct comparison *c, struct file_names *files, const char *user_name)
{
	int *pipes = calloc(files->count, sizeof(*pipes));
	bool has_pipe = false;
	struct user user;
	int err;

	if (!pipes)
		return out_of_memory();
	err = open_pipes(files, pipes) ?: choose_user(user_name, &user);
	/* A live stream may keep us waiting for long. */
	err = err ?: signals_catch((struct stop_hooks){ watchdog_tick, watchdog_give_up });
	for (size_t i = 0; i < files->count; i++) {
		c->pipe = pipes[i];
		if (c->pipe < 0)
			continue;
		has_pipe = true;
		err = err ?: check_pipe(c, &files->names[i], &user);
		close(c->pipe);
	}
	free(pipes);
	if (!err && has_pipe && is_compressed(c->file))
		return usage_error(
			"-w: %s is compressed, and may be what the pipe brings: remove it, "
			"or choose another name",
			c->path);
	return err;
}

int inputs_check_pipes(struct file_names *files, const char *path, const char *user_name)
{
	struct comparison c = { .path = path };
	struct stat status;
	int err;

	if (!strcmp(path, "-") || stat(path, &status) || !S_ISREG(status.st_mode) ||
	    !status.st_size)
		return 0;
	c.file_len = status.st_size;
	c.file = open(path, OPEN_FLAGS);
	/* Then the program before the pipe cannot have read it either. */
	if (c.file < 0)
		return 0;
	err = check_pipes(&c, files, user_name);
	close(c.file);
	return err;
}
