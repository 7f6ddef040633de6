// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* ipring bench --loss: at what rate each buffer overflows, with a steady and a stalling reader. */
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>

#include "bench.h"
#include "run/messages.h"

#define DEFAULT_STALL_MS 100
#define STEP_NS		 (150 * NS_PER_MS) /* of sending, besides any stall */
#define PACED_BURST	 64
#define FLAT_OUT	 0
#define SMALLEST_RECORD	 32

struct trial {
	struct contender *contender;
	struct path path;
	struct burst burst;
	bool json;
};

struct step {
	uint64_t sent, captured;
	double rate;
};

/* Waits for all that was sent, or else for as long as the reader may still have some. */
static uint64_t captured_since(const struct trial *trial, uint64_t before, uint64_t sent)
{
	const struct contender *contender = trial->contender;
	uint64_t deadline = monotonic_ns() + (contender->settings.latency_ms + 20) * NS_PER_MS;

	while (contender_packets(contender) - before < sent &&
	       (monotonic_ns() < deadline || contender_is_running(contender)))
		sleep_ns(NS_PER_MS);
	return contender_packets(contender) - before;
}

static int send_burst(struct trial *trial, struct step *step)
{
	step->sent += trial->burst.count;
	return path_send(&trial->path, &trial->burst);
}

/* The reader is stopped for the first stall_ns. */
static int run_step(struct trial *trial, uint64_t rate, uint64_t stall_ns, struct step *step)
{
	uint64_t before = contender_packets(trial->contender), start = monotonic_ns(), elapsed;
	bool stalled = stall_ns && !kill(trial->contender->pid, SIGSTOP);
	int err = 0;

	*step = (struct step){ 0 };
	while (!err && (elapsed = monotonic_ns() - start) < stall_ns + STEP_NS) {
		uint64_t due_ns = rate ? step->sent * NS_PER_SEC / rate : 0;

		if (stalled && elapsed >= stall_ns)
			stalled = kill(trial->contender->pid, SIGCONT);
		if (due_ns > elapsed)
			sleep_ns(MIN(due_ns - elapsed, NS_PER_MS));
		else
			err = send_burst(trial, step);
	}
	kill(trial->contender->pid, SIGCONT);
	step->rate = (double)step->sent * NS_PER_SEC / (double)(monotonic_ns() - start);
	step->captured = captured_since(trial, before, step->sent);
	return err;
}

static void print_json_setting(const struct trial *trial)
{
	print_json_start(trial->contender);
	print_json_count("buffer", trial->contender->settings.buffer_size);
}

static int run_steps(struct trial *trial, const uint64_t *rates, size_t count, uint64_t stall_ms)
{
	double lossless_rate = 0;
	bool lost_some = false;
	struct step step;

	if (!trial->json)
		printf("%-11s %6zuK %4" PRIu64 " ms", trial->contender->name,
		       trial->contender->settings.buffer_size >> 10, stall_ms);
	for (size_t i = 0; i < count; i++) {
		int err = run_step(trial, rates[i], stall_ms * NS_PER_MS, &step);
		double lost = 100 * (double)(step.sent - step.captured) / (double)step.sent;

		if (err)
			return err;
		lost_some |= step.captured < step.sent;
		if (!lost_some)
			lossless_rate = MAX(lossless_rate, step.rate);
		if (!trial->json) {
			printf(" %6.1f", lost > 0 ? MAX(lost, 0.1) : 0);
			continue;
		}
		print_json_setting(trial);
		printf(",\"stall_ms\":%" PRIu64 ",\"rate\":%.0f,\"sent\":%" PRIu64
		       ",\"captured\":%" PRIu64 ",\"drop_percent\":%.3f}\n",
		       stall_ms, step.rate, step.sent, step.captured, lost);
	}
	if (trial->json) {
		print_json_setting(trial);
		printf(",\"stall_ms\":%" PRIu64 ",\"highest_lossless_rate\":%.0f}\n", stall_ms,
		       lossless_rate);
	} else {
		printf(" %9.0fk\n", lossless_rate / 1000);
	}
	return 0;
}

/* How many packets the buffer holds for a reader that takes none. */
static int count_held(struct trial *trial, uint64_t *held)
{
	uint64_t before = contender_packets(trial->contender);
	struct step step = { 0 };
	int err = 0;

	kill(trial->contender->pid, SIGSTOP);
	sleep_ns(10 * NS_PER_MS);
	while (!err && step.sent < trial->contender->settings.buffer_size / SMALLEST_RECORD)
		err = send_burst(trial, &step);
	kill(trial->contender->pid, SIGCONT);
	*held = captured_since(trial, before, step.sent);
	if (trial->json) {
		print_json_setting(trial);
		printf(",\"held\":%" PRIu64 "}\n", *held);
	}
	return err;
}

static void print_heading(const struct workload *workload, const uint64_t *rates, size_t count)
{
	if (!workload->preset->mix)
		printf("%u-byte frames. ", workload->frame_size);
	printf("Percent dropped, by packets a second:\n\n%-11s %7s %7s", "", "buffer", "stall");
	for (size_t i = 0; i < count; i++)
		if (rates[i] == FLAT_OUT)
			printf(" %6s", "flood");
		else
			printf(" %5" PRIu64 "k", rates[i] / 1000);
	printf(" %10s\n", "no loss at");
}

static void print_loss_verdict(const struct contender *contenders, unsigned int count,
			       size_t buffer, const uint64_t *held)
{
	printf("\nWith %zuK of buffer and a stalled reader, %s holds %" PRIu64 " packets",
	       buffer >> 10, contenders[0].title, held[0]);
	for (unsigned int i = 1; i < count; i++)
		printf("%s %s %" PRIu64, i == count - 1 ? " and" : ",", contenders[i].title,
		       held[i]);
	puts(".");
}

int compare_losses(const struct bench_options *options, const struct workload *workload,
		   struct contender *contenders, unsigned int count)
{
	static struct trial trial;
	size_t buffers[] = { 256 << 10, 1 << 20, 4 << 20, 16 << 20 },
	       buffer_count = ARRAY_SIZE(buffers);
	uint64_t rates[] = { 25000, 100000, 250000, 500000, FLAT_OUT },
		 held[ARRAY_SIZE(buffers)][CONTENDERS_MAX] = { 0 };
	uint64_t stall_ms = options->stall_ms ?: DEFAULT_STALL_MS;
	struct pair pair;
	int err;

	for (unsigned int i = 0; i < count; i++)
		if (!contenders[i].read)
			return usage_error("--loss cannot follow the counts of %s",
					   contenders[i].name);
	if (options->source.library.buffer_size) {
		buffers[0] = contenders[0].settings.buffer_size;
		buffer_count = 1;
	}
	for (size_t i = 0; i < ARRAY_SIZE(rates) && workload->rate; i++)
		rates[i] = workload->rate * (i + 1) / ARRAY_SIZE(rates);
	trial.json = options->lines.format == FORMAT_JSON;
	burst_fill(&trial.burst, workload, PACED_BURST);
	err = pair_create(&pair);
	if (!err)
		err = path_open(&trial.path, &pair, workload);
	pin_to_cpu(0);
	if (!err && !trial.json)
		print_heading(workload, rates, ARRAY_SIZE(rates));

	for (size_t run = 0; run < buffer_count * count && !err; run++) {
		trial.contender = &contenders[run % count];
		trial.contender->settings.buffer_size = buffers[run / count];
		err = contender_start(trial.contender, &pair);
		if (!err)
			err = run_steps(&trial, rates, ARRAY_SIZE(rates), 0);
		if (!err)
			err = run_steps(&trial, rates, ARRAY_SIZE(rates), stall_ms);
		if (!err)
			err = count_held(&trial, &held[run / count][run % count]);
		if (!err)
			err = contender_stop(trial.contender);
	}
	if (err || trial.json)
		return err;
	puts("\nPackets held while the reader takes none:\n");
	for (size_t run = 0; run < buffer_count * count; run++)
		printf("%-11s %6zuK %10" PRIu64 "\n", contenders[run % count].name,
		       buffers[run / count] >> 10, held[run / count][run % count]);
	print_loss_verdict(contenders, count, buffers[buffer_count - 1], held[buffer_count - 1]);
	return 0;
}
