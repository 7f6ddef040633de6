// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * A capture's hook runs on the sender's time, which process CPU leaves out. So every contender has
 * a veth pair of its own, one more pair has none, and each round sends the same burst on all of
 * them in a new order. What a burst takes beyond the bare pair's is the kernel's share.
 */
#include "bench.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "run/messages.h"
#include "thread.h"

#define PAIRS_MAX	      (CONTENDERS_MAX + 2)
#define SAMPLES_MAX	      2000 /* in one part of the run */
#define STREAM_WARM_UP_ROUNDS 8	   /* for a new connection to open its window */
#define SAMPLE_PACKETS	      32 /* at least, so that trimming cannot hide a cost that only some pay */
#define WARM_UP_NS	      (300 * NS_PER_MS)
#define TICKS_MAX	      4000 /* a second, at a set rate */
#define CATCH_UP_NS	      (5 * NS_PER_SEC)
/* libpcap's programs wait up to a second for a block to fill. */
#define COMMAND_SETTLE_NS (1200 * NS_PER_MS)
/*
 * Memory layout and the machine's load differ between runs, but not between the parts of one run,
 * so the parts' scatter misses them. On a busy machine they move a cost by about this share.
 */
#define START_VARIATION 0.1

struct sender {
	struct rig *rig;
	pthread_t thread;
	unsigned int index;
	int schedstat_fd;
	int status;
	struct path paths[PAIRS_MAX];
	double busy_ns[PAIRS_MAX]; /* in the current sample */
	struct burst burst;
};

struct rig {
	const struct workload *workload;
	struct contender *contenders;
	unsigned int bare; /* the number of contenders, and so the index of the bare pair */
	struct pair pairs[PAIRS_MAX];
	struct sender *senders;
	pthread_barrier_t barrier;
	unsigned int order[PAIRS_MAX];
	unsigned int burst_size;
	bool done;
	uint64_t rounds, next_tick_ns;
	size_t sample_count;
	double samples[PAIRS_MAX][SAMPLES_MAX];
	double added_ns[PAIRS_MAX][RUN_PARTS];	 /* to a round, beyond the bare pair's */
	double process_ns[PAIRS_MAX][RUN_PARTS]; /* the contender's CPU in a round */
	double bare_ns[RUN_PARTS];
};

/*
 * A clock that stands still while this thread waits for a CPU. The thread's CPU clock would do, but
 * with CONFIG_IRQ_TIME_ACCOUNTING it leaves out the softirq, where incoming packets are captured.
 */
static int64_t waited_ns(const struct sender *sender)
{
	char text[96] = "", *second_field;

	if (pread(sender->schedstat_fd, text, sizeof(text) - 1, 0) <= 0)
		return 0;
	strtoll(text, &second_field, 10);
	return strtoll(second_field, NULL, 10);
}

static int64_t own_time_ns(const struct sender *sender)
{
	int64_t waited, now;

	do {
		waited = waited_ns(sender);
		now = (int64_t)monotonic_ns();
	} while (waited != waited_ns(sender));
	return now - waited;
}

static void send_burst(struct sender *sender, unsigned int pair)
{
	const struct workload *workload = sender->rig->workload;

	if (sender->status)
		return;
	if (workload->preset->is_stream)
		sender->status = path_stream(&sender->paths[pair], workload->direction);
	else
		sender->status = path_send(&sender->paths[pair], &sender->burst);
}

static void send_round(struct sender *sender)
{
	struct rig *rig = sender->rig;

	/* On the spare pair: the first burst after a pause is slow, whoever watches it. */
	burst_fill(&sender->burst, rig->workload, MIN(rig->burst_size, 16) | 1);
	send_burst(sender, rig->bare + 1);
	sender->burst.next_number -= sender->burst.count;
	burst_fill(&sender->burst, rig->workload, rig->burst_size);

	for (unsigned int i = 0; i <= rig->bare; i++) {
		unsigned int pair = rig->order[i];
		int64_t start;

		if (rig->workload->senders > 1)
			pthread_barrier_wait(&rig->barrier);
		start = own_time_ns(sender);
		send_burst(sender, pair);
		sender->busy_ns[pair] += (double)(own_time_ns(sender) - start);
	}
	pthread_barrier_wait(&rig->barrier);
}

static void become_sender(struct sender *sender)
{
	pin_to_cpu(sender->index);
	sender->schedstat_fd = open("/proc/thread-self/schedstat", O_RDONLY | O_CLOEXEC);
}

static void *follow_rounds(void *ctx)
{
	struct sender *sender = ctx;

	become_sender(sender);
	for (;;) {
		pthread_barrier_wait(&sender->rig->barrier);
		if (sender->rig->done)
			return NULL;
		send_round(sender);
	}
}

/* A flood is only as fast as the slowest contender, since a cost counts only with nothing lost. */
static void let_contenders_catch_up(const struct rig *rig)
{
	uint64_t deadline = monotonic_ns() + CATCH_UP_NS;

	for (unsigned int i = 0; i < rig->bare; i++)
		while (contender_is_running(&rig->contenders[i]) && monotonic_ns() < deadline)
			sleep_ns(NS_PER_MS / 10);
}

static int lead_round(struct rig *rig)
{
	const struct workload *workload = rig->workload;

	/* A real link's rate may be more than one core can capture for all the contenders. */
	if (!workload->rate || workload->observed)
		let_contenders_catch_up(rig);
	if (workload->rate) {
		uint64_t now = monotonic_ns();

		rig->next_tick_ns =
			MAX(rig->next_tick_ns, now - 10 * NS_PER_MS) +
			NS_PER_SEC * rig->burst_size * workload->senders / workload->rate;
		if (rig->next_tick_ns > now)
			sleep_ns(rig->next_tick_ns - now);
	}
	for (unsigned int i = 0; i <= rig->bare; i++) {
		unsigned int other = random() % (i + 1);

		rig->order[i] = rig->order[other];
		rig->order[other] = i;
	}
	pthread_barrier_wait(&rig->barrier);
	send_round(&rig->senders[0]);
	rig->rounds++;
	for (unsigned int i = 0; i < workload->senders; i++)
		if (rig->senders[i].status)
			return rig->senders[i].status;
	return 0;
}

static void take_sample(struct rig *rig, unsigned int rounds)
{
	for (unsigned int pair = 0; pair <= rig->bare; pair++) {
		double *sample = &rig->samples[pair][rig->sample_count];

		*sample = 0;
		for (unsigned int i = 0; i < rig->workload->senders; i++) {
			*sample += rig->senders[i].busy_ns[pair] / rounds;
			rig->senders[i].busy_ns[pair] = 0;
		}
	}
	rig->sample_count++;
}

/* A sample is the mean time of a round, by pair. */
static int sample_for(struct rig *rig, uint64_t duration_ns)
{
	uint64_t end_ns = monotonic_ns() + duration_ns;
	unsigned int rounds = howmany(SAMPLE_PACKETS, rig->burst_size);
	int err = 0;

	rig->sample_count = 0;
	while (!err && (!rig->sample_count || monotonic_ns() < end_ns)) {
		for (unsigned int round = 0; round < rounds && !err; round++)
			err = lead_round(rig);
		take_sample(rig, rounds);
		/* A long run makes do with fewer, longer samples. */
		if (rig->sample_count == SAMPLES_MAX) {
			for (unsigned int pair = 0; pair <= rig->bare; pair++)
				for (size_t i = 0; i < SAMPLES_MAX; i += 2)
					rig->samples[pair][i / 2] = (rig->samples[pair][i] +
								     rig->samples[pair][i + 1]) /
								    2;
			rig->sample_count /= 2;
			rounds *= 2;
		}
	}
	return err;
}

/* Only the sockets of a contender that finds owners are in the cgroup that it hooks. */
static int open_path(struct rig *rig, struct sender *sender, unsigned int pair)
{
	bool hooked = pair < rig->bare && rig->contenders[pair].finds_owners;
	int err = hooked ? bench_cgroup_enter() : 0;

	if (!err)
		err = path_open(&sender->paths[pair], &rig->pairs[pair], rig->workload);
	return (hooked ? bench_cgroup_leave() : 0) ?: err;
}

/* Two TCP connections keep differing by more than a capture costs, so each part gets new ones. */
static int renew_streams(struct rig *rig)
{
	struct sender *sender = &rig->senders[0];
	int err = 0;

	for (unsigned int pair = 0; pair <= rig->bare; pair++)
		path_close(&sender->paths[pair]);
	for (unsigned int pair = 0; pair <= rig->bare && !err; pair++)
		err = open_path(rig, sender, pair);
	for (int round = 0; round < STREAM_WARM_UP_ROUNDS && !err; round++)
		err = lead_round(rig);
	memset(sender->busy_ns, 0, sizeof(sender->busy_ns));
	return err;
}

static int measure_part(struct rig *rig, unsigned int part)
{
	uint64_t first_round = rig->rounds, start_cpu_ns[CONTENDERS_MAX] = { 0 };
	double added[SAMPLES_MAX];
	int err = 0;

	for (unsigned int i = 0; i < rig->bare; i++)
		start_cpu_ns[i] = contender_cpu_ns(&rig->contenders[i]);
	if (rig->workload->preset->is_stream)
		err = renew_streams(rig);
	show_progress("measuring", (double)part / RUN_PARTS);
	if (!err)
		err = sample_for(rig, rig->workload->duration_ns / RUN_PARTS);
	if (err)
		return err;
	for (unsigned int pair = 0; pair < rig->bare; pair++) {
		uint64_t cpu_ns = contender_cpu_ns(&rig->contenders[pair]) - start_cpu_ns[pair];

		rig->process_ns[pair][part] = (double)cpu_ns / (double)(rig->rounds - first_round);
		for (size_t i = 0; i < rig->sample_count; i++)
			added[i] = rig->samples[pair][i] - rig->samples[rig->bare][i];
		rig->added_ns[pair][part] = trimmed_mean(added, rig->sample_count);
	}
	rig->bare_ns[part] = trimmed_mean(rig->samples[rig->bare], rig->sample_count);
	return 0;
}

static void let_contenders_finish(const struct rig *rig)
{
	uint64_t settle_ns = 0;

	for (unsigned int i = 0; i < rig->bare; i++) {
		const struct contender *contender = &rig->contenders[i];

		settle_ns = MAX(settle_ns, (contender->settings.latency_ms + 50) * NS_PER_MS);
		if (!contender->read)
			settle_ns = MAX(settle_ns, COMMAND_SETTLE_NS);
	}
	sleep_ns(settle_ns);
	let_contenders_catch_up(rig);
}

struct snapshot {
	uint64_t packets, cpu_ns;
};

static void take_snapshots(const struct rig *rig, struct snapshot *snapshots)
{
	for (unsigned int i = 0; i <= rig->bare; i++) {
		snapshots[i].packets =
			rig->workload->preset->is_stream ?
				pair_packets(&rig->pairs[i]) :
				rig->rounds * rig->burst_size * rig->workload->senders;
		snapshots[i].cpu_ns = i < rig->bare ? contender_cpu_ns(&rig->contenders[i]) : 0;
	}
}

static void work_out_cost(struct rig *rig, unsigned int pair, uint64_t rounds,
			  struct snapshot start, struct snapshot end, struct cost *cost)
{
	struct estimate added = estimate_from(rig->added_ns[pair]);
	double bare_ns = estimate_from(rig->bare_ns).mean;
	double packets = (double)(end.packets - start.packets);
	double per_round = packets / (double)rounds;

	/* No capture makes packets cheaper, so what lies below 0 is error. */
	if (added.mean < 0)
		added = (struct estimate){ 0, added.spread - added.mean };
	cost->kernel_ns = added.mean / per_round;
	cost->process_ns = (double)(end.cpu_ns - start.cpu_ns) / packets;
	cost->spread_ns = (added.spread + lagging_spread(rig->process_ns[pair])) / per_round;
	cost->spread_ns += START_VARIATION * (cost->kernel_ns + cost->process_ns);
	cost->bits_per_second = 8.0 * STREAM_BURST_BYTES * NS_PER_SEC / (bare_ns + added.mean);
}

static int run(struct rig *rig, struct cost *costs)
{
	struct snapshot first[PAIRS_MAX] = { 0 }, start[PAIRS_MAX] = { 0 }, end[PAIRS_MAX] = { 0 };
	uint64_t warm_up_rounds, start_ns, elapsed_ns;
	int err;

	take_snapshots(rig, first);
	err = sample_for(rig, WARM_UP_NS);
	/* Or what is still queued from the warm-up would be paid for by the packets after it. */
	let_contenders_finish(rig);
	warm_up_rounds = rig->rounds;
	take_snapshots(rig, start);
	start_ns = monotonic_ns();
	for (unsigned int part = 0; part < RUN_PARTS && !err; part++)
		err = measure_part(rig, part);
	if (err)
		return err;
	elapsed_ns = monotonic_ns() - start_ns;
	let_contenders_finish(rig);
	take_snapshots(rig, end);
	for (unsigned int i = 0; i <= rig->bare && !err; i++) {
		work_out_cost(rig, i, rig->rounds - warm_up_rounds, start[i], end[i], &costs[i]);
		costs[i].sent = end[i].packets - first[i].packets;
		costs[i].packets_per_second = (double)(end[i].packets - start[i].packets) *
					      NS_PER_SEC / (double)elapsed_ns;
		if (i < rig->bare)
			err = contender_stop(&rig->contenders[i]);
	}
	return err;
}

static int set_up(struct rig *rig)
{
	const struct workload *workload = rig->workload;
	int err = 0;

	for (unsigned int pair = 0; pair < rig->bare + 2 && !err; pair++) {
		err = pair_create(&rig->pairs[pair]);
		for (unsigned int i = 0; i < workload->senders && !err; i++)
			err = open_path(rig, &rig->senders[i], pair);
		if (!err && pair < rig->bare) {
			show_progress("starting", (double)pair / rig->bare);
			err = contender_start(&rig->contenders[pair], &rig->pairs[pair]);
		}
	}
	return err;
}

static int run_with_senders(struct rig *rig, struct cost *costs)
{
	unsigned int senders = rig->workload->senders;
	int err;

	pthread_barrier_init(&rig->barrier, NULL, senders);
	for (unsigned int i = 0; i < senders; i++) {
		struct sender *sender = &rig->senders[i];

		sender->rig = rig;
		sender->index = i;
		sender->burst.next_number = (uint64_t)i << 26;
		if (i && thread_start(&sender->thread, follow_rounds, sender)) {
			say("cannot start a sender");
			exit(EXIT_FAILURE);
		}
	}
	become_sender(&rig->senders[0]);
	err = run(rig, costs);
	rig->done = true;
	pthread_barrier_wait(&rig->barrier);
	for (unsigned int i = 1; i < senders; i++)
		pthread_join(rig->senders[i].thread, NULL);
	return err;
}

int measure(const struct workload *workload, struct contender *contenders, unsigned int count,
	    struct cost *costs)
{
	static struct rig rig;
	int err;

	rig.workload = workload;
	rig.contenders = contenders;
	rig.bare = count;
	rig.burst_size = BURST_MAX;
	if (workload->rate)
		rig.burst_size =
			MIN(howmany(workload->rate, TICKS_MAX * workload->senders), BURST_MAX);
	rig.senders = calloc(workload->senders, sizeof(*rig.senders));
	if (!rig.senders)
		return out_of_memory();
	err = set_up(&rig);
	if (!err)
		err = run_with_senders(&rig, costs);
	free(rig.senders);
	return err;
}
