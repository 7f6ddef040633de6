// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* The life of a capture: open, run or drain, stop, close. */
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/param.h>

#include "cgroup_memory.h"
#include "decode/names.h"
#include "decode/quic_initial.h"
#include "decode/reassembly.h"
#include "filter/compile.h"
#include "filter/filter.h"
#include "filter/layers.h"
#include "source.h"

#define KNOWN_FLAGS ((2 * IPRING_ONLY_DROPS - 1) | FLAG_LOOKUPS)

static bool wants_only_sums(const struct ipring_options *options)
{
	return options->on_sum && !options->on_packet && !options->on_undirected &&
	       !options->on_incoming && !options->on_outgoing;
}

static ipring_handler handler_for(const struct ipring_options *options,
				  enum ipring_direction direction)
{
	const ipring_handler own[] = { [IPRING_UNDIRECTED] = options->on_undirected,
				       [IPRING_IN] = options->on_incoming,
				       [IPRING_OUT] = options->on_outgoing };

	return own[direction] ?: options->on_packet;
}

static unsigned int captured_directions(const struct ipring_options *options)
{
	unsigned int handled = 0;

	for (int direction = IPRING_UNDIRECTED; direction <= IPRING_OUT; direction++)
		if (handler_for(options, direction) || wants_only_sums(options))
			handled |= 1U << direction;
	return options->directions ? options->directions & handled : handled;
}

static int check_directions(const struct ipring_options *options, struct ipring_error *error)
{
	unsigned int handled = captured_directions(options);

	if (options->directions & ~handled)
		return fail(error, -EINVAL, "a direction is wanted that has no handler");
	if (!options->file)
		handled &= ~IPRING_WANT_UNDIRECTED;
	return handled ? 0 : fail(error, -EINVAL, "give an incoming or an outgoing handler");
}

static int check_options(const struct ipring_options *options, struct ipring_error *error)
{
	if (!options->interfaces == !options->file)
		return fail(error, -EINVAL, "give either interfaces or a file");
	if (options->families & ~IPRING_FAMILY_ALL)
		return fail(error, -EINVAL, "unknown families %#x", options->families);
	if (options->more_files && !options->file)
		return fail(error, -EINVAL, "more_files needs a first one in file");
	if ((options->since_ns || options->until_ns) && !options->file)
		return fail(error, -EINVAL, "since and until apply only to a file");
	if (options->until_ns && options->since_ns >= options->until_ns)
		return fail(error, -EINVAL, "until must be later than since");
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
	return check_directions(options, error);
}

/*
 * A load past the end rejects a packet whatever the rest of the filter says, so the ports are read
 * only if the frame is long enough: for the longest IPv4 header, or else for the shortest.
 */
#define LOOKUPS "(len >= 78 or (len >= 38 and ip[0] = 0x45)) and (udp port 53 or tcp port 53)"

/* The kernel lets DNS pass too, and dispatch.c applies the user's filter to that. */
static void widen_kernel_filter(struct ipring *capture, const char *expression)
{
	struct ipring_error error = { .message = "out of memory" };
	char *wider;

	/* The expression may end in a comment. */
	if (asprintf(&wider, LOOKUPS " or (%s\n)", skip_byte_order_mark(expression)) < 0)
		wider = NULL;
	if (!wider || filter_compile_as(wider, capture->filter->has_layers, &capture->kernel_filter,
					&error)) {
		filter_free(capture->kernel_filter);
		capture->kernel_filter = NULL;
		capture_notice(capture, "only DNS that the filter matches will give names (%s)",
			       error.message);
	} else {
		/* The hooks are planned by the user's filter. */
		capture->filter->needs |= capture->kernel_filter->needs;
	}
	free(wider);
}

/* The filter has a say in the families. */
static int take_filter(struct ipring *capture, struct ipring_options *options)
{
	int result = 0;

	if (options->filter)
		result = layered_compile(options->filter, options->flags, &capture->filter,
					 &capture->layered, &capture->error);
	if (!result)
		result =
			filter_choose_families(capture->filter, options->families, &capture->error);
	if (result < 0)
		return result;
	capture->families = options->families = result;
	if (capture->filter && options->flags & FLAG_LOOKUPS && !options->file)
		widen_kernel_filter(capture, options->filter);
	return 0;
}

static int take_owner_choice(struct ipring *capture, struct ipring_options *options)
{
	int err = owner_choice_init(&capture->choice, options, &capture->error);

	if (err || !capture->choice.any)
		return err;
	capture->flags = options->flags |= IPRING_OWNERS;
	capture->chooses_or_sums = true;
	return 0;
}

static int divide_memory(struct ipring *capture, struct ipring_options *options)
{
	size_t room = options->memory ? MEMORY_UNBOUNDED : cgroup_memory_room("/proc");
	int err;

	memory_plan_capture(&capture->memory, options);
	err = memory_divide(&capture->memory, options->memory ?: MEMORY_UNBOUNDED, room,
			    &capture->error);
	options->buffer_size = capture->memory.parts[MEMORY_RING].share;
	return err;
}

static int start(struct ipring *capture, struct ipring_options *options)
{
	int err;

	for (int direction = IPRING_UNDIRECTED; direction <= IPRING_OUT; direction++)
		capture->handlers[direction] = handler_for(options, direction);
	capture->on_notice = options->on_notice;
	capture->on_sum = options->on_sum;
	capture->ctx = options->ctx;
	capture->chooses_or_sums = wants_only_sums(options);
	capture->directions = captured_directions(options);
	if (options->on_sum)
		options->flags |= IPRING_TUNNEL_HEADERS;
	if (options->flags & IPRING_UDP_IS_VXLAN)
		options->flags |= IPRING_TUNNELS;
	if (options->flags & IPRING_ONLY_DROPS)
		options->flags |= IPRING_DROPS;
	capture->flags = options->flags;
	capture->count = options->count ?: UINT64_MAX;
	capture->snaplen = options->snaplen;
	capture->reads_file = options->file;

	capture->again_fd = capture->netstat_fd = -1;
	capture->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (capture->epoll_fd >= 0)
		capture->again_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
	/* Edge-triggered, so the epoll_wait() that begins each drain clears it. */
	err = capture_watch(capture, capture->again_fd, EPOLLIN | EPOLLET, 0);
	if (!err)
		err = take_filter(capture, options);
	if (!err)
		err = take_owner_choice(capture, options);
	if (!err)
		err = divide_memory(capture, options);
	if (err)
		return err;
	if (options->flags & IPRING_REASSEMBLE) {
		capture->reassembly =
			reassembly_new(capture->memory.parts[MEMORY_REASSEMBLY].share);
		if (!capture->reassembly)
			return fail(&capture->error, -ENOMEM, "out of memory");
	}
	if (options->flags & IPRING_NAMES) {
		const char *no_quic = quic_load_crypto();

		if (no_quic)
			capture_notice(capture, "%s", no_quic);
		capture->hellos = hellos_new(capture->memory.parts[MEMORY_NAMES].share);
		if (!capture->hellos)
			return fail(&capture->error, -ENOMEM, "out of memory");
	}
	return options->file ? file_open(capture, options) : live_open(capture, options);
}

int ipring_open(const struct ipring_options *given, struct ipring **opened,
		struct ipring_error *error)
{
	struct ipring_options options = { 0 };
	struct ipring *capture;
	int err;

	*opened = NULL;
	err = copy_options(&options, given, offsetof(struct ipring_options, filter), error) ?:
		      check_options(&options, error);
	if (err)
		return err;
	capture = calloc(1, sizeof(*capture));
	if (!capture)
		return fail(error, -ENOMEM, "out of memory");
	err = start(capture, &options);
	if (err) {
		error_set(error, "%s", capture->error.message);
		ipring_close(capture);
		return err;
	}
	*opened = capture;
	return 0;
}

void ipring_close(struct ipring *capture)
{
	if (!capture)
		return;
	if (capture->source)
		capture->source->close(capture->source);
	filter_free(capture->filter);
	filter_free(capture->kernel_filter);
	layered_free(capture->layered);
	reassembly_free(capture->reassembly);
	hellos_free(capture->hellos);
	owner_choice_free(&capture->choice);
	close_fd(capture->epoll_fd);
	close_fd(capture->again_fd);
	close_fd(capture->netstat_fd);
	free(capture);
}

static void end(struct ipring *capture, int status)
{
	const unsigned long long unnamed = capture->hellos ? hellos_unfinished(capture->hellos) : 0;

	ipring_stop(capture);
	if (capture->reassembly)
		reassembly_give_up(capture->reassembly);
	if (status == SOURCE_ENDED && capture->reads_file && capture->hellos &&
	    hellos_lacked_payload(capture->hellos))
		capture_notice(
			capture,
			"no server name was found in a file whose packets are cut short; 'ipring attach -s 0 -w' keeps them whole");
	if (unnamed)
		capture_notice(
			capture,
			"%llu %s no server name: a part was not captured, or too many were unfinished at once",
			unnamed, unnamed == 1 ? "hello gave" : "hellos gave");
	capture->ended = true;
	capture->failure = status < 0 ? status : 0;
}

/* Returns whether ipring_break() was called. */
static bool step(struct ipring *capture, unsigned int budget)
{
	uint64_t remaining = capture->count - capture_delivered(capture);
	int status;

	if (!atomic_load(&capture->halt)) {
		capture->draining = true;
		status = capture->source->drain(capture->source, MIN(budget, remaining));
		capture->draining = false;
		if (status || capture_delivered(capture) == capture->count)
			end(capture, status);
	}
	atomic_store(&capture->halt, false);
	return atomic_exchange(&capture->broken, false);
}

static int refuse_in_handler(struct ipring *capture)
{
	return fail(&capture->error, -EDEADLK, "a handler cannot run or drain its own capture");
}

int ipring_drain(struct ipring *capture, unsigned int budget)
{
	uint64_t before = capture_delivered(capture);

	if (capture->draining)
		return refuse_in_handler(capture);
	if (!capture->ended)
		step(capture, budget < INT_MAX ? budget : INT_MAX);
	return capture->failure ?: (int)(capture_delivered(capture) - before);
}

static int run_until_broken(struct ipring *capture)
{
	struct epoll_event events[WATCHED_FDS_MAX];

	do {
		if (epoll_wait(capture->epoll_fd, events, WATCHED_FDS_MAX, capture->wait_ms) < 0 &&
		    errno != EINTR)
			return fail_system(&capture->error, -errno, "cannot wait for packets");
		capture->wait_ms = -1;
	} while (!step(capture, INT_MAX) && !capture->ended);
	return capture->failure;
}

int ipring_run(struct ipring *capture)
{
	int err;

	if (capture->draining)
		return refuse_in_handler(capture);
	if (capture->ended)
		return capture->failure;
	capture->running = true;
	capture->wait_ms = -1;
	err = run_until_broken(capture);
	capture->running = false;
	/* An event may have been cleared and not acted on, and no timer is set. */
	capture_again(capture);
	return err;
}

int ipring_fd(const struct ipring *capture)
{
	return capture->epoll_fd;
}

bool ipring_ended(const struct ipring *capture)
{
	return capture->ended;
}

void ipring_stop(struct ipring *capture)
{
	if (capture->source->stop)
		capture->source->stop(capture->source);
	atomic_store(&capture->stopped, true);
	capture_again(capture);
}

void ipring_break(struct ipring *capture)
{
	atomic_store(&capture->broken, true);
	atomic_store(&capture->halt, true);
	capture_again(capture);
}

const char *ipring_last_error(const struct ipring *capture)
{
	return capture->error.message;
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

int ipring_stats(const struct ipring *capture, struct ipring_stats *out)
{
	const uint64_t *summed = capture->summed;
	struct ipring_stats stats = {
		.captured = capture_delivered(capture) + summed[IPRING_IN] + summed[IPRING_OUT],
		.incoming = capture->delivered[IPRING_IN] + summed[IPRING_IN],
		.outgoing = capture->delivered[IPRING_OUT] + summed[IPRING_OUT],
		.passed_over_owned = capture->passed_over_owned,
		.passed_over_unowned = capture->passed_over_unowned,
		.passed_over_earlier = capture->passed_over_earlier,
		.passed_over_later = capture->passed_over_later,
	};
	uint64_t passed_over[FAMILY_COUNT] = { 0 };

	ipring_interface_dropped(capture, NULL, &stats.dropped);
	capture->source->passed_over(capture->source, passed_over);
	stats.passed_over_ipv4 = passed_over[FAMILY_IPV4];
	stats.passed_over_ipv6 = passed_over[FAMILY_IPV6];
	stats.passed_over_other = passed_over[FAMILY_OTHER];
	if (capture->reassembly)
		reassembly_stats(capture->reassembly, &stats);
	return copy_out(out, &stats, sizeof(stats));
}

int ipring_info(const struct ipring *capture, struct ipring_info *out)
{
	struct ipring_info info = { .families = capture->families };

	capture->source->info(capture->source, &info);
	return copy_out(out, &info, sizeof(info));
}

const struct ipring_interface *ipring_next_interface(const struct ipring *capture,
						     const struct ipring_interface *previous)
{
	return capture->source->next_interface(capture->source, previous);
}

int ipring_interface_dropped(const struct ipring *capture, const struct ipring_interface *iface,
			     uint64_t *dropped)
{
	return capture->source->dropped(capture->source, iface, dropped);
}
