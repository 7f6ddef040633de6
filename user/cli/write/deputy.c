// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "deputy.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run/messages.h"

/* The answer comes by socket, since an inherited SIG_IGN for SIGCHLD discards exit statuses. */
static void serve(const struct deputy *deputy, int socket)
{
	sigset_t all;
	int message;

	/* Ctrl-C reaches the whole process group, and may be the very reason for the errand. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	while (recv(socket, &message, sizeof(message), 0) == sizeof(message)) {
		message = deputy->run(deputy->ctx, message);
		send(socket, &message, sizeof(message), MSG_NOSIGNAL);
	}
	_exit(0);
}

int deputy_start(struct deputy *deputy)
{
	int ends[2], err = 0;
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return errno_failure("cannot start a process: %m");
	pid = fork();
	if (!pid) {
		close(ends[0]);
		serve(deputy, ends[1]);
	}
	if (pid < 0) {
		err = errno_failure("cannot start a process: %m");
		close(ends[0]);
	} else {
		deputy->pid = pid;
		deputy->socket = ends[0];
	}
	close(ends[1]);
	return err;
}

int deputy_ask(struct deputy *deputy, int errand)
{
	int err = -ECHILD;

	if (!deputy->pid)
		return deputy->run(deputy->ctx, errand);
	if (send(deputy->socket, &errand, sizeof(errand), MSG_NOSIGNAL) > 0)
		TEMP_FAILURE_RETRY(recv(deputy->socket, &err, sizeof(err), 0));
	return err;
}

int deputy_run(struct deputy *deputy, int errand)
{
	int err = deputy_ask(deputy, errand);

	deputy_dismiss(deputy);
	return err;
}

void deputy_dismiss(struct deputy *deputy)
{
	if (!deputy->pid)
		return;
	/* Unlike close(), this is felt even if another child has inherited the socket. */
	shutdown(deputy->socket, SHUT_RDWR);
	close(deputy->socket);
	TEMP_FAILURE_RETRY(waitpid(deputy->pid, NULL, 0));
	deputy->pid = 0;
}

struct trial {
	const struct user *user;
	bool (*test)(const void *ctx);
	const void *ctx;
};

static int run_trial(void *ctx, int errand)
{
	const struct trial *trial = ctx;

	(void)errand;
	return !drop_privileges(trial->user, 0) && trial->test(trial->ctx) ? 0 : -EACCES;
}

bool holds_as_user(const struct user *user, bool (*test)(const void *ctx), const void *ctx)
{
	struct deputy deputy = { .run = run_trial, .ctx = &(struct trial){ user, test, ctx } };

	return !deputy_start(&deputy) && !deputy_run(&deputy, 0);
}
