// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "source.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

int capture_watch(struct ipring *capture, int fd, uint32_t events, uint32_t tag)
{
	struct epoll_event event = { .events = events, .data.u32 = tag };

	if (fd < 0 || epoll_ctl(capture->epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return fail_system(&capture->error, -errno, "cannot wait for packets");
	return 0;
}

void capture_clear_events(struct ipring *capture)
{
	struct epoll_event events[WATCHED_FDS_MAX];

	if (!capture->running)
		epoll_wait(capture->epoll_fd, events, WATCHED_FDS_MAX, 0);
}

void capture_again(struct ipring *capture)
{
	int interrupted_errno = errno;

	eventfd_write(capture->again_fd, 1);
	errno = interrupted_errno;
}

void capture_notice(struct ipring *capture, const char *format, ...)
{
	struct ipring_error notice;
	va_list args;

	if (!capture->on_notice)
		return;
	va_start(args, format);
	vsnprintf(notice.message, sizeof(notice.message), format, args);
	va_end(args);
	capture->on_notice(capture->ctx, notice.message);
}
