// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "bench/compare.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "print/escape.h"

#define DOWNLOAD_BYTES_PER_SECOND 4400000
#define DEFAULT_FLOWS		  1024
#define DEFAULT_DURATION_NS	  (10 * NS_PER_SEC)
#define PROGRESS_WIDTH		  30

static const char *shown_step;
static int shown_width;

void show_progress(const char *step, double fraction)
{
	int width = (int)(PROGRESS_WIDTH * (fraction < 1 ? fraction : 1));

	if (step == shown_step && width == shown_width)
		return;
	if (isatty(STDERR_FILENO))
		fprintf(stderr, "\r\033[Kipring: %s [%-*.*s]", step, PROGRESS_WIDTH, width,
			"##############################");
	else if (step != shown_step)
		say("%s", step);
	shown_step = step;
	shown_width = width;
}

void end_progress(void)
{
	if (shown_step && isatty(STDERR_FILENO))
		fputs("\r\033[K", stderr);
	shown_step = NULL;
}

void print_json_start(const struct contender *contender)
{
	char name[ESCAPED_SIZE(sizeof(contender->name))];

	*escape(name, contender->name, strlen(contender->name), ESCAPE_JSON) = '\0';
	printf("{\"contender\":\"%s\"", name);
}

void print_json_count(const char *key, uint64_t count)
{
	if (count != UNKNOWN_COUNT)
		printf(",\"%s\":%" PRIu64, key, count);
}

static struct workload workload_from(const struct options *options)
{
	const struct bench_options *bench = &options->bench;
	bool download = bench->preset == PRESET_DOWNLOAD;
	struct workload workload = {
		.preset = bench->preset,
		.direction = download && !options->direction ? DIRECTION_IN : options->direction,
		.frame_size = bench->frame_size ?: (download ? ETH_FRAME_LEN : 64),
		.flows = bench->flows ?: (download ? 1 : DEFAULT_FLOWS),
		.rate = bench->rate,
		.senders = bench->senders ?: 1,
		.duration_ns = options->duration_ns,
	};

	if (download && !workload.rate)
		workload.rate = DOWNLOAD_BYTES_PER_SECOND / workload.frame_size;
	return workload;
}

static int check(const struct options *options)
{
	const struct bench_options *bench = &options->bench;
	bool shapes_traffic = bench->frame_size || bench->rate || bench->senders || bench->flows;

	if (options->lines.format == FORMAT_NONE)
		return usage_error("bench prints text or json");
	if (options->library.interfaces && (shapes_traffic || bench->preset || bench->loss))
		return usage_error(
			"on a real interface bench sends nothing, so it takes no options "
			"that shape traffic");
	if (bench->preset == PRESET_BULK && (shapes_traffic || bench->loss))
		return usage_error("TCP shapes the traffic of --preset bulk by itself");
	if (bench->preset == PRESET_MIX && bench->frame_size)
		return usage_error("--preset mix has its own frame sizes");
	if (bench->loss && (bench->senders || bench->peer_count || options->duration_ns))
		return usage_error("--loss takes no --senders, --peer or --duration");
	if (bench->stall_ms && !bench->loss)
		return usage_error("--stall needs --loss");
	if (bench->senders > cpu_count())
		return usage_error("--senders: there are only %u CPUs to send on", cpu_count());
	return 0;
}

int command_bench(struct options *options)
{
	static struct contender contenders[CONTENDERS_MAX];
	bool live = options->library.interfaces;
	const char *defaults = live || options->bench.loss ?
				       "ipring,tpacket-v3" :
				       "ipring,tpacket-v3,raw-socket,ipring-text,tcpdump";
	struct workload workload;
	unsigned int count = 0;
	int err = check(options);

	if (!err)
		err = contenders_choose(options, defaults, contenders, &count);

	options->duration_ns = options->duration_ns ?: DEFAULT_DURATION_NS;
	workload = workload_from(options);
	if (!err && live)
		err = compare_live(options, contenders, count);
	else if (!err && options->bench.loss)
		err = compare_losses(options, &workload, contenders, count);
	else if (!err)
		err = compare_costs(options, &workload, contenders, count);
	end_progress();
	for (unsigned int i = 0; i < count; i++) {
		contender_kill(&contenders[i]);
		free(contenders[i].command);
	}
	return err;
}
