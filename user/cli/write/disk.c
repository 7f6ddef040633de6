// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * Only whole pages are written directly. The odd ends go through the page cache, so that nothing is
 * padded and no page is written both ways.
 *
 * A write that extends a file holds the file's lock until the disk has answered, also under
 * io_uring, so nothing can overtake it. Direct writes therefore start small, and grow only while
 * the disk answers quickly.
 */
#include "storage.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/param.h>
#include <unistd.h>

#include "run/messages.h"

#define DIRECT_LEN_MAX (4 << 20)
/* A longer latency is no reason to let more pile up in memory. */
#define LATENCY_MAX_NS	(100 * NS_PER_MS)
#define PAUSE_MAX_NS	(60 * NS_PER_SEC)
#define SLOW_WRITES_MAX 5
/*
 * Before the length doubles. A throttled disk takes a burst at full speed, and the write that
 * exceeds the burst then waits in proportion to its length, so it must be a small part of it.
 */
#define QUICK_WRITES 4

void disk_init(struct disk *disk, uint64_t latency_ns)
{
	*disk = (struct disk){ .latency_ns = MIN(latency_ns, LATENCY_MAX_NS),
			       .direct_len = DISK_DIRECT_MIN };
}

void disk_begin_file(struct disk *disk, int fd, bool shared)
{
	disk->fd = fd;
	disk->size = 0;
	disk->may_be_direct = !shared;
	disk->is_direct = false;
}

size_t disk_page_size(void)
{
	return getpagesize();
}

static ssize_t write_once(struct disk *disk, const char *bytes, size_t len, bool direct)
{
	ssize_t written;

	if (direct != disk->is_direct && fcntl(disk->fd, F_SETFL, direct ? O_DIRECT : 0))
		return negative_errno();
	disk->is_direct = direct;
	/* Another process may have made a shared pipe non-blocking. */
	while ((written = write(disk->fd, bytes, len)) < 0 && errno == EAGAIN)
		poll(&(struct pollfd){ .fd = disk->fd, .events = POLLOUT }, 1, -1);
	if (written <= 0)
		return negative_errno();
	disk->size += written;
	return written;
}

/* The capture leaves the last tenth of the latency for output. */
static uint64_t allowed_ns(const struct disk *disk)
{
	return disk->latency_ns / 10;
}

/*
 * A write that was a little slow may be chance, so its pause is short. The pause grows with the
 * square of the delay, and fourfold with each slow write that follows soon.
 */
static void pause_direct_writes(struct disk *disk, uint64_t start_ns, uint64_t end_ns)
{
	uint64_t took_ns = MIN(end_ns - start_ns, PAUSE_MAX_NS);
	uint64_t pause_ns = MIN(took_ns * (took_ns / allowed_ns(disk)), PAUSE_MAX_NS);

	if (start_ns > disk->resume_ns + NS_PER_SEC)
		disk->slow_writes = 0;
	disk->resume_ns = end_ns + MIN(pause_ns << 2 * disk->slow_writes, PAUSE_MAX_NS);
	disk->slow_writes = MIN(disk->slow_writes + 1, SLOW_WRITES_MAX);
	disk->direct_len = DISK_DIRECT_MIN;
	disk->quick_writes = 0;
}

/* Returns 0 after a failure: the page cache then takes what fits, or gives the true reason. */
static ssize_t write_directly(struct disk *disk, const char *bytes, size_t len)
{
	uint64_t start_ns = monotonic_ns(), end_ns;
	ssize_t written = write_once(disk, bytes, len, true);

	if (written < 0) {
		disk->may_be_direct = false;
		return 0;
	}
	end_ns = monotonic_ns();
	if (end_ns - start_ns > allowed_ns(disk))
		pause_direct_writes(disk, start_ns, end_ns);
	else if (end_ns - start_ns < allowed_ns(disk) / 2 && len == disk->direct_len &&
		 ++disk->quick_writes % QUICK_WRITES == 0)
		disk->direct_len = MIN(2 * len, DIRECT_LEN_MAX);
	return written;
}

static bool keeps_up(const struct disk *disk, uint64_t due_ns)
{
	uint64_t now = monotonic_ns();

	return now >= disk->resume_ns && now - due_ns < disk->latency_ns / 4;
}

static ssize_t write_some(struct disk *disk, const char *bytes, size_t len, uint64_t due_ns)
{
	size_t page = disk_page_size(), into_page = disk->size % page;

	if (!disk->may_be_direct || len < DISK_DIRECT_MIN || (uintptr_t)bytes % page != into_page ||
	    !keeps_up(disk, due_ns))
		return write_once(disk, bytes, len, false);
	if (into_page)
		return write_once(disk, bytes, MIN(len, page - into_page), false);
	return write_directly(disk, bytes, MIN(len - len % page, disk->direct_len));
}

int disk_append(struct disk *disk, const char *bytes, size_t len, uint64_t due_ns)
{
	for (size_t done = 0; done < len;) {
		ssize_t written = write_some(disk, bytes + done, len - done, due_ns);

		if (written < 0)
			return (int)written;
		done += written;
	}
	return 0;
}

int disk_retract(struct disk *disk, size_t len)
{
	/* Standard output may have held something before, so disk->size is not its length. */
	off_t end = lseek(disk->fd, 0, SEEK_CUR);

	if (end < 0)
		return errno == ESPIPE ? 0 : -errno;
	return ftruncate(disk->fd, end - (off_t)len) ? -errno : 0;
}
