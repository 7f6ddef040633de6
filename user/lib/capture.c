// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The life of a capture: open, run or drain, stop, close. */
#include "capture.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "decode/reassembly.h"
#include "filter/filter.h"

#define KNOWN_FLAGS (2 * IPRING_MARK_DECRYPTED - 1)

/* Takes the options of an older or newer header, unless they set a field unknown to this one. */
static int copy_options(struct ipring_options *to, const struct ipring_options *from,
			struct ipring_error *error)
{
	if (from->size < offsetof(struct ipring_options, filter))
		return fail(error, -EINVAL, "options.size must be sizeof(struct ipring_options)");
	for (size_t at = sizeof(*to); at < from->size; at++)
		if (((const uint8_t *)from)[at])
			return fail(error, -EINVAL, "the options need a newer libipring");
	memcpy(to, from, from->size < sizeof(*to) ? from->size : sizeof(*to));
	return 0;
}

static int check_options(const struct ipring_options *options, struct ipring_error *error)
{
	if (!options->interfaces == !options->file)
		return fail(error, -EINVAL, "give either interfaces or a file");
	if (!options->on_incoming && !options->on_outgoing &&
	    !(options->file && options->on_undirected))
		return fail(error, -EINVAL, "give an incoming or an outgoing handler");
	if (options->local && !options->file)
		return fail(error, -EINVAL, "local networks apply only to a file");
	if (options->file && (options->hook || options->netns || options->flags & IPRING_PROMISC))
		return fail(error, -EINVAL, "hook, netns and promisc do not apply to a file");
	if (options->buffer_size > IPRING_BUFFER_MAX)
		return fail(error, -EINVAL, "the buffer can be at most 1 GiB");
	if (options->latency_ms > IPRING_LATENCY_MAX)
		return fail(error, -EINVAL, "the latency can be at most %u ms", IPRING_LATENCY_MAX);
	if (options->snaplen > IPRING_SNAPLEN_MAX && options->snaplen != IPRING_SNAPLEN_HEADERS)
		return fail(error, -EINVAL, "the snap length can be at most %u",
			    IPRING_SNAPLEN_MAX);
	if (!ipring_hook_name(options->hook))
		return fail(error, -EINVAL, "unknown hook %u", options->hook);
	if (options->flags & ~KNOWN_FLAGS)
		return fail(error, -EINVAL, "unknown flags %#x", options->flags & ~KNOWN_FLAGS);
	return 0;
}

int capture_watch(struct ipring *ring, int fd, uint32_t events, uint32_t tag)
{
	struct epoll_event event = { .events = events, .data.u32 = tag };

	if (fd < 0 || epoll_ctl(ring->epoll_fd, EPOLL_CTL_ADD, fd, &event))
		return fail_system(&ring->error, -errno, "cannot wait for packets");
	return 0;
}

void capture_again(struct ipring *ring)
{
	int interrupted_errno = errno;

	eventfd_write(ring->again_fd, 1);
	errno = interrupted_errno;
}

void capture_notice(struct ipring *ring, const char *format, ...)
{
	struct ipring_error notice;
	va_list args;

	if (!ring->on_notice)
		return;
	va_start(args, format);
	vsnprintf(notice.message, sizeof(notice.message), format, args);
	va_end(args);
	ring->on_notice(ring->ctx, notice.message);
}

static int start(struct ipring *ring, const struct ipring_options *options)
{
	int err;

	ring->handlers[IPRING_UNDIRECTED] = options->on_undirected;
	ring->handlers[IPRING_IN] = options->on_incoming;
	ring->handlers[IPRING_OUT] = options->on_outgoing;
	ring->on_notice = options->on_notice;
	ring->ctx = options->ctx;
	ring->count = options->count ?: UINT64_MAX;
	ring->snaplen = options->snaplen;

	ring->again_fd = -1;
	ring->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (ring->epoll_fd >= 0)
		ring->again_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	/* Edge-triggered, so the epoll_wait() that begins each drain clears it. */
	err = capture_watch(ring, ring->again_fd, EPOLLIN | EPOLLET, 0);
	if (!err && options->filter)
		err = filter_compile(options->filter, &ring->filter, &ring->error);
	if (err)
		return err;
	if (options->flags & IPRING_REASSEMBLE) {
		ring->reassembly = reassembly_new();
		if (!ring->reassembly)
			return fail(&ring->error, -ENOMEM, "out of memory");
	}
	return options->file ? file_open(ring, options) : live_open(ring, options);
}

int ipring_open(const struct ipring_options *given, struct ipring **opened,
		struct ipring_error *error)
{
	struct ipring_options options = { 0 };
	struct ipring *ring;
	int err;

	*opened = NULL;
	err = copy_options(&options, given, error) ?: check_options(&options, error);
	if (err)
		return err;
	ring = calloc(1, sizeof(*ring));
	if (!ring)
		return fail(error, -ENOMEM, "out of memory");
	err = start(ring, &options);
	if (err) {
		error_set(error, "%s", ring->error.message);
		ipring_close(ring);
		return err;
	}
	*opened = ring;
	return 0;
}

void ipring_close(struct ipring *ring)
{
	if (!ring)
		return;
	if (ring->source)
		ring->source->close(ring->source);
	filter_free(ring->filter);
	reassembly_free(ring->reassembly);
	close_fd(ring->epoll_fd);
	close_fd(ring->again_fd);
	free(ring);
}

static void end(struct ipring *ring, int status)
{
	ipring_stop(ring);
	if (ring->reassembly)
		reassembly_give_up(ring->reassembly);
	ring->ended = true;
	ring->failure = status < 0 ? status : 0;
}

/* Returns whether ipring_break() was called. */
static bool step(struct ipring *ring, unsigned int budget)
{
	uint64_t remaining = ring->count - capture_delivered(ring);
	int status;

	if (!atomic_load(&ring->halt)) {
		ring->draining = true;
		status = ring->source->drain(ring->source, MIN(budget, remaining));
		ring->draining = false;
		if (status || capture_delivered(ring) == ring->count)
			end(ring, status);
	}
	atomic_store(&ring->halt, false);
	return atomic_exchange(&ring->broken, false);
}

static int refuse_in_handler(struct ipring *ring)
{
	return fail(&ring->error, -EDEADLK, "a handler cannot run or drain its own capture");
}

int ipring_drain(struct ipring *ring, unsigned int budget)
{
	uint64_t before = capture_delivered(ring);

	if (ring->draining)
		return refuse_in_handler(ring);
	if (!ring->ended)
		step(ring, budget < INT_MAX ? budget : INT_MAX);
	return ring->failure ?: (int)(capture_delivered(ring) - before);
}

int ipring_run(struct ipring *ring)
{
	struct pollfd ready = { .fd = ring->epoll_fd, .events = POLLIN };

	if (ring->draining)
		return refuse_in_handler(ring);
	while (!ring->ended) {
		if (poll(&ready, 1, -1) < 0 && errno != EINTR)
			return fail_system(&ring->error, -errno, "cannot wait for packets");
		if (step(ring, INT_MAX))
			break;
	}
	return ring->failure;
}

int ipring_fd(const struct ipring *ring)
{
	return ring->epoll_fd;
}

bool ipring_ended(const struct ipring *ring)
{
	return ring->ended;
}

void ipring_stop(struct ipring *ring)
{
	if (ring->source->stop)
		ring->source->stop(ring->source);
	atomic_store(&ring->stopped, true);
	capture_again(ring);
}

void ipring_break(struct ipring *ring)
{
	atomic_store(&ring->broken, true);
	atomic_store(&ring->halt, true);
	capture_again(ring);
}

const char *ipring_last_error(const struct ipring *ring)
{
	return ring->error.message;
}

/* Fills as much of a struct that begins with its size as the caller's header knows of. */
static int copy_out(void *to, const void *from, size_t known)
{
	size_t size = *(size_t *)to;

	if (size <= sizeof(size))
		return -EINVAL;
	memset((char *)to + sizeof(size), 0, size - sizeof(size));
	memcpy((char *)to + sizeof(size), (const char *)from + sizeof(size),
	       (size < known ? size : known) - sizeof(size));
	return 0;
}

int ipring_stats(const struct ipring *ring, struct ipring_stats *out)
{
	struct ipring_stats stats = {
		.captured = capture_delivered(ring),
		.incoming = ring->delivered[IPRING_IN],
		.outgoing = ring->delivered[IPRING_OUT],
	};

	ipring_interface_dropped(ring, NULL, &stats.dropped);
	if (ring->reassembly)
		reassembly_stats(ring->reassembly, &stats);
	return copy_out(out, &stats, sizeof(stats));
}

int ipring_info(const struct ipring *ring, struct ipring_info *out)
{
	struct ipring_info info = { 0 };

	ring->source->info(ring->source, &info);
	return copy_out(out, &info, sizeof(info));
}

const struct ipring_interface *ipring_next_interface(const struct ipring *ring,
						     const struct ipring_interface *previous)
{
	return ring->source->next_interface(ring->source, previous);
}

int ipring_interface_dropped(const struct ipring *ring, const struct ipring_interface *iface,
			     uint64_t *dropped)
{
	return ring->source->dropped(ring->source, iface, dropped);
}
