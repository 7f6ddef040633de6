// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "run.h"

#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* As in sock_diag(7); open only if standard output is a Unix socket. */
static int diag_fd = -1;

void unread_init(void)
{
	socklen_t len = sizeof(int);
	int domain;

	if (!getsockopt(STDOUT_FILENO, SOL_SOCKET, SO_DOMAIN, &domain, &len) && domain == AF_UNIX)
		diag_fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_SOCK_DIAG);
}

/* Gets the first word of one attribute of the Unix socket with this inode. */
static bool ask_about_socket(uint32_t inode, uint32_t show, uint16_t type, uint32_t *value)
{
	const struct {
		struct nlmsghdr header;
		struct unix_diag_req body;
	} request = { .header = { .nlmsg_len = sizeof(request),
				  .nlmsg_type = SOCK_DIAG_BY_FAMILY,
				  .nlmsg_flags = NLM_F_REQUEST },
		      .body = { .sdiag_family = AF_UNIX,
				.udiag_ino = inode,
				.udiag_show = show,
				.udiag_cookie = { UINT32_MAX, UINT32_MAX } } };
	/* The kernel puts what was asked for before the attributes that it always adds. */
	struct {
		struct nlmsghdr header;
		struct unix_diag_msg body;
		struct nlattr attribute;
		uint32_t value;
	} reply;

	if (send(diag_fd, &request, sizeof(request), 0) < 0 ||
	    recv(diag_fd, &reply, sizeof(reply), MSG_DONTWAIT) != sizeof(reply) ||
	    reply.header.nlmsg_type != SOCK_DIAG_BY_FAMILY || reply.attribute.nla_type != type)
		return false;
	*value = reply.value;
	return true;
}

unsigned int unread_bytes(int fd)
{
	uint32_t peer, count = 0;
	struct stat status;

	if (fstat(fd, &status))
		return 0;
	if (diag_fd >= 0 && S_ISSOCK(status.st_mode) &&
	    ask_about_socket(status.st_ino, UDIAG_SHOW_PEER, UNIX_DIAG_PEER, &peer) &&
	    ask_about_socket(peer, UDIAG_SHOW_RQLEN, UNIX_DIAG_RQLEN, &count))
		return count;
	ioctl(fd, S_ISFIFO(status.st_mode) ? FIONREAD : TIOCOUTQ, &count);
	return count;
}
