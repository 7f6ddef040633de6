// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* A full accept queue frees a SYN as if all were well, so only a counter of the kernel's tells. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#include "source.h"

#define COUNTERS "/proc/thread-self/net/netstat"

/* The file begins with a line of TCP's names, and then one of their values. */
static int read_counter(int fd, uint64_t *count)
{
	char text[16384], *values, *names = text, *name;
	ssize_t len = pread(fd, text, sizeof(text) - 1, 0);

	if (len < 0)
		return -errno;
	text[len] = '\0';
	values = strchr(text, '\n');
	while (values && (name = strsep(&names, " ")) && name < values) {
		if (!strcmp(name, "ListenOverflows")) {
			*count = strtoull(values + 1, NULL, 10);
			return 0;
		}
		values = strchr(values + 1, ' ');
	}
	return -ENODATA;
}

void listen_overflows_open(struct ipring *capture)
{
	int err;

	/* The descriptor stays with this namespace, wherever the thread goes. */
	capture->netstat_fd = open(COUNTERS, O_RDONLY | O_CLOEXEC);
	err = capture->netstat_fd < 0 ?
		      -errno :
		      read_counter(capture->netstat_fd, &capture->overflows_before);
	if (err)
		capture_notice(capture, "full accept queues are not counted: cannot read %s: %s",
			       COUNTERS, strerror(-err));
}

uint64_t ipring_listen_overflows(const struct ipring *capture)
{
	uint64_t count = 0;

	if (capture->netstat_fd < 0 || read_counter(capture->netstat_fd, &count))
		return 0;
	return count - capture->overflows_before;
}
