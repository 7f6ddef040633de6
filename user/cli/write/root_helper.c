// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "output_files.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "run/messages.h"

/* The answer comes by socket, since an inherited SIG_IGN for SIGCHLD discards exit statuses. */
static void serve(const struct root_helper *helper, int socket)
{
	sigset_t all;
	int message;

	/* Ctrl-C reaches the whole process group, and may be the very reason for the request. */
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	while (recv(socket, &message, sizeof(message), 0) == sizeof(message)) {
		message = helper->run(helper->ctx, message);
		send(socket, &message, sizeof(message), MSG_NOSIGNAL);
	}
	_exit(0);
}

int root_helper_start(struct root_helper *helper)
{
	int ends[2], err = 0;
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return errno_failure("cannot start a process: %m");
	pid = fork();
	if (!pid) {
		close(ends[0]);
		serve(helper, ends[1]);
	}
	if (pid < 0) {
		err = errno_failure("cannot start a process: %m");
		close(ends[0]);
	} else {
		helper->pid = pid;
		helper->socket = ends[0];
	}
	close(ends[1]);
	return err;
}

int root_helper_ask(struct root_helper *helper, int request)
{
	int err = -ECHILD;

	if (!helper->pid)
		return helper->run(helper->ctx, request);
	if (send(helper->socket, &request, sizeof(request), MSG_NOSIGNAL) > 0)
		TEMP_FAILURE_RETRY(recv(helper->socket, &err, sizeof(err), 0));
	return err;
}

int root_helper_run(struct root_helper *helper, int request)
{
	int err = root_helper_ask(helper, request);

	root_helper_dismiss(helper);
	return err;
}

void root_helper_dismiss(struct root_helper *helper)
{
	if (!helper->pid)
		return;
	/* Unlike close(), this is felt even if another child has inherited the socket. */
	shutdown(helper->socket, SHUT_RDWR);
	close(helper->socket);
	TEMP_FAILURE_RETRY(waitpid(helper->pid, NULL, 0));
	helper->pid = 0;
}
