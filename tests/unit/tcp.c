// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * --tcp against a simulated download, whose sender knows how much it sent again. The path loses and
 * reorders segments, and the capture lies at either end of it, and may show each packet twice.
 * The times are checked against short exchanges, packet by packet.
 */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>

#include "flows/tcp_health.h"
#include "unit.h"

#define SEEDS	    5
#define SEGMENTS    10000
#define SEGMENT_LEN 1000
#define WINDOW	    32 /* segments in flight */
#define EVENTS_MAX  4096
#define START_NS    (1000 * NS_PER_SEC)
#define TIMEOUT_NS  (200 * NS_PER_MS)
#define HOST_NS	    (200 * 1000) /* that a handshake takes beyond the path's time */
#define OVERTAKERS  3 /* a segment is taken for lost once this many later ones have arrived */

enum end { SENDER, RECEIVER };
enum ids { NO_IDS, RISING_IDS, RANDOM_IDS };

struct scene {
	uint64_t round_trip_ns, copy_delay_ns; /* the second is 0 for no copies */
	unsigned int lost, late;	       /* percent */
	enum ids ids;
	bool stamps, misses_handshake;
	enum end captured_at;
	uint8_t ttl;
};

struct event {
	uint64_t time_ns;
	enum { ARRIVAL, COPY, DELIVERY } kind;
	enum end from;
	uint8_t flags;
	uint16_t id;
	uint32_t seq, ack, len, stamp, echo;
	uint32_t segment, sending; /* of the data, or of the data that an ACK answers */
};

static struct simulation {
	struct scene scene;
	unsigned int seed;
	struct flow_table table;
	struct tcp_health health;
	struct event events[EVENTS_MAX]; /* the latest first */
	uint32_t event_count;
	uint64_t now_ns, link_free_ns;
	struct {
		uint32_t first_seq, first_stamp, echo;
		uint16_t id;
	} ends[2];
	struct {
		uint32_t sending; /* which of all the sendings was its latest */
		bool received, acked;
	} segments[SEGMENTS + 1];
	uint32_t sendings, next_new, first_unacked, first_missing, in_flight;
	uint32_t retransmits;
} *sim;

static bool chance(unsigned int percent)
{
	return (unsigned int)rand_r(&sim->seed) % 100 < percent;
}

static void schedule(struct event event, uint64_t time_ns)
{
	uint32_t at = sim->event_count++;

	assert_true(at < EVENTS_MAX);
	event.time_ns = time_ns;
	for (; at && sim->events[at - 1].time_ns <= time_ns; at--)
		sim->events[at] = sim->events[at - 1];
	sim->events[at] = event;
}

static void show(const struct event *event)
{
	static const struct ipring_interface iface = { .name = "eth0", .serial = 1, .index = 2 };
	static const uint8_t addresses[2][4] = { { 192, 0, 2, 7 }, { 198, 51, 100, 1 } };
	static const uint16_t ports[2] = { 443, 50312 };
	struct {
		uint8_t fixed[40], option[4];
		uint32_t stamp, echo;
	} headers = { .option = { TCPOPT_NOP, TCPOPT_NOP, TCPOPT_TIMESTAMP, TCPOLEN_TIMESTAMP },
		      .stamp = htonl(event->stamp),
		      .echo = htonl(event->echo) };
	uint16_t headers_len = sim->scene.stamps ? sizeof(headers) : sizeof(headers.fixed);
	const struct ipring_packet packet = {
		.time_ns = sim->now_ns,
		.iface = &iface,
		.ip = headers.fixed,
		.captured = headers_len,
		.len = headers_len + event->len,
		.segments = 1,
		.direction = event->from == SENDER ? IPRING_IN : IPRING_OUT,
		.family = AF_INET,
		.has = IPRING_HAS_IP | IPRING_HAS_PORTS | IPRING_HAS_TCP,
		.ip_header_len = 20,
		.l4_header_len = headers_len - 20,
		.src = addresses[event->from],
		.dst = addresses[!event->from],
		.id = event->id,
		.ttl = sim->scene.ttl,
		.proto = IPPROTO_TCP,
		.sport = ports[event->from],
		.dport = ports[!event->from],
		.tcp = { event->seq, event->ack, .window = 1000, .flags = event->flags },
	};

	tcp_health_packet(&sim->health, &packet);
}

static void capture(struct event event)
{
	if (sim->scene.misses_handshake && event.flags & IPRING_TCP_SYN)
		return;
	show(&event);
	event.kind = COPY;
	if (sim->scene.copy_delay_ns)
		schedule(event, sim->now_ns + sim->scene.copy_delay_ns);
}

/* seq and ack count from each end's first. */
static void transmit(struct event event)
{
	const struct scene *scene = &sim->scene;
	/* Data leaves at a pace that fills half of each round trip. */
	uint64_t gap_ns = scene->round_trip_ns / WINDOW / 2, arrival_ns = sim->now_ns;

	event.seq += sim->ends[event.from].first_seq;
	event.ack += sim->ends[!event.from].first_seq;
	event.stamp = sim->ends[event.from].first_stamp + sim->now_ns / NS_PER_MS;
	event.echo = sim->ends[event.from].echo;
	if (scene->ids)
		event.id =
			scene->ids == RISING_IDS ? ++sim->ends[event.from].id : rand_r(&sim->seed);
	if (event.from == scene->captured_at)
		capture(event);
	if (event.len) {
		arrival_ns = sim->link_free_ns = MAX(sim->link_free_ns, sim->now_ns) + gap_ns;
		if (chance(scene->lost))
			return;
		if (chance(scene->late))
			arrival_ns += gap_ns * (2 * OVERTAKERS - 1) / 2;
	} else if (event.flags & IPRING_TCP_SYN) {
		arrival_ns += HOST_NS / 2;
	}
	schedule(event, arrival_ns + scene->round_trip_ns / 2);
}

static void send_segment(uint32_t number)
{
	sim->retransmits += !!sim->segments[number].sending;
	sim->segments[number].sending = ++sim->sendings;
	transmit((struct event){ .from = SENDER,
				 .flags = IPRING_TCP_ACK,
				 .seq = 1 + number * SEGMENT_LEN,
				 .ack = 1,
				 .len = SEGMENT_LEN,
				 .segment = number,
				 .sending = sim->sendings });
}

/* Like RACK, it goes by the order of sending, and so finds a lost retransmission too. */
static void take_ack(const struct event *ack)
{
	if (ack->sending && !sim->segments[ack->segment].acked) {
		sim->segments[ack->segment].acked = true;
		sim->in_flight--;
	}
	while (sim->segments[sim->first_unacked].acked)
		sim->first_unacked++;
	for (uint32_t number = sim->first_unacked; number < sim->next_new; number++)
		if (!sim->segments[number].acked &&
		    sim->segments[number].sending + OVERTAKERS <= ack->sending)
			send_segment(number);
	for (; sim->next_new < SEGMENTS && sim->in_flight < WINDOW; sim->in_flight++)
		send_segment(sim->next_new++);
}

static void take_data(const struct event *data)
{
	sim->segments[data->segment].received |= data->len;
	while (sim->segments[sim->first_missing].received)
		sim->first_missing++;
	transmit((struct event){ .from = RECEIVER,
				 .flags = IPRING_TCP_ACK,
				 .seq = 1,
				 .ack = 1 + sim->first_missing * SEGMENT_LEN,
				 .segment = data->segment,
				 .sending = data->sending });
}

/* A mirror's copy is made before the host has the packet. */
static void arrive(struct event event)
{
	if (event.from != sim->scene.captured_at)
		capture(event);
	event.kind = DELIVERY;
	schedule(event, sim->now_ns + sim->scene.copy_delay_ns);
}

static void deliver(const struct event *event)
{
	sim->ends[!event->from].echo = event->stamp;
	if (event->flags == IPRING_TCP_SYN)
		transmit((struct event){
			.from = SENDER, .flags = IPRING_TCP_SYN | IPRING_TCP_ACK, .ack = 1 });
	else if (event->from == SENDER)
		take_data(event);
	else
		take_ack(event);
}

static void download(void)
{
	transmit((struct event){ .from = RECEIVER, .flags = IPRING_TCP_SYN });
	while (sim->event_count || sim->first_unacked < SEGMENTS) {
		struct event event;

		if (!sim->event_count) {
			sim->now_ns += TIMEOUT_NS;
			send_segment(sim->first_unacked);
			continue;
		}
		event = sim->events[--sim->event_count];
		sim->now_ns = event.time_ns;
		if (event.kind == COPY)
			show(&event);
		else if (event.kind == ARRIVAL)
			arrive(event);
		else
			deliver(&event);
	}
}

static void begin(struct scene scene)
{
	sim = calloc(1, sizeof(*sim));
	assert_non_null(sim);
	sim->scene = scene;
	sim->now_ns = START_NS;
	assert_int_equal(flow_table_init(&sim->table, 1024, false), 0);
	assert_int_equal(tcp_health_init(&sim->health, &sim->table, 1 << 20), 0);
}

static struct ipring_tcp_counts finish(void)
{
	struct ipring_tcp_counts counts;

	tcp_health_settle(&sim->health, (int64_t)sim->now_ns, true);
	assert_int_equal(sim->table.active_count, 1);
	counts = *flow_table_tcp(&sim->table, sim->table.active[0]);
	tcp_health_free(&sim->health);
	flow_table_free(&sim->table);
	free(sim);
	return counts;
}

/* The count must be within so many percent of the sender's own. */
static void expect(struct scene scene, unsigned int percent)
{
	for (unsigned int seed = 1; seed <= SEEDS; seed++) {
		struct ipring_tcp_counts counts;
		uint64_t truth, early, missed;

		begin(scene);
		sim->seed = seed;
		for (int end = SENDER; end <= RECEIVER; end++) {
			/* Sequence numbers wrap during each download. */
			sim->ends[end].first_seq = -(rand_r(&sim->seed) % (SEGMENTS * SEGMENT_LEN));
			sim->ends[end].first_stamp = rand_r(&sim->seed);
			sim->ends[end].id = rand_r(&sim->seed);
		}
		download();
		truth = sim->retransmits;
		counts = finish();
		/* Loss must not lengthen the round trip. Data waits a little for the link. */
		if (scene.captured_at == SENDER && !scene.late && !scene.misses_handshake)
			assert_in_range(counts.round_trips_ns / MAX(counts.round_trips, 1),
					scene.round_trip_ns, scene.round_trip_ns * 3 / 2);
		assert_int_equal(counts.responses, 0);
		assert_true(!scene.lost || truth > SEGMENTS * scene.lost / 200);
		/* Without a handshake or ids, the first copies may pass before one is noticed. */
		early = scene.copy_delay_ns && scene.misses_handshake && scene.ids != RISING_IDS ?
				WINDOW :
				0;
		/* Random ids now and then seem to count. */
		missed = truth * (percent ?: scene.ids == RANDOM_IDS) / 100;
		assert_in_range(counts.retransmits[IN], truth - missed,
				truth + truth * percent / 100 + early);
		assert_int_equal(counts.retransmits[OUT] + counts.unanswered, 0);
	}
}

#define LAN_NS (NS_PER_MS / 10)
#define WAN_NS (20 * NS_PER_MS)

/* With each kind of sender, on a short path and a long one, from the handshake on and after it. */
static void expect_everywhere(struct scene scene, unsigned int percent)
{
	for (unsigned int choices = 0; choices < 8; choices++) {
		scene.round_trip_ns = choices & 1 ? LAN_NS : WAN_NS;
		scene.stamps = choices & 2;
		scene.misses_handshake = choices & 4;
		for (scene.ids = NO_IDS; scene.ids <= RANDOM_IDS; scene.ids++)
			expect(scene, percent);
	}
}

static void at_the_sender_the_count_is_exact(void **state)
{
	expect_everywhere((struct scene){ .captured_at = SENDER, .lost = 2, .late = 5 }, 0);
}

/* It never sees a retransmission that was lost too. */
static void at_the_receiver_each_loss_counts(void **state)
{
	expect_everywhere((struct scene){ .captured_at = RECEIVER, .lost = 2 }, 10);
	expect_everywhere((struct scene){ .captured_at = RECEIVER, .lost = 8 }, 15);
}

static void ids_or_timestamps_tell_an_overtaken_segment_from_a_lost_one(void **state)
{
	const struct scene scenes[] = {
		{ .round_trip_ns = LAN_NS, .ids = RISING_IDS, .stamps = true },
		{ .round_trip_ns = LAN_NS, .ids = RISING_IDS },
		{ .round_trip_ns = WAN_NS, .ids = RISING_IDS },
		{ .round_trip_ns = WAN_NS, .stamps = true },
		{ .round_trip_ns = WAN_NS, .stamps = true, .misses_handshake = true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(scenes); i++) {
		struct scene scene = scenes[i];

		scene.captured_at = RECEIVER;
		scene.late = 5;
		expect(scene, 0);
		scene.lost = 2;
		expect(scene, 15);
	}
}

/* The later copies come after the next packets. */
static void a_packet_that_is_captured_twice_counts_once(void **state)
{
	for (enum end end = SENDER; end <= RECEIVER; end++) {
		for (uint64_t delay_ns = 100; delay_ns <= LAN_NS / 10; delay_ns *= 100) {
			struct scene scene = { .captured_at = end, .copy_delay_ns = delay_ns };

			expect_everywhere(scene, 0);
			scene.lost = 2;
			expect_everywhere(scene, 10);
		}
	}
}

#define ABSENT (-1)

/* A packet, so many milliseconds after the one before. seq and ack count from 1. */
struct step {
	uint32_t ms;
	enum end from;
	uint32_t seq, len, ack;
	uint8_t flags;
};

/* clang-format off */
#define CLIENT(ms, seq, len, ack) { ms, RECEIVER, seq, len, ack, IPRING_TCP_ACK }
#define SERVER(ms, seq, len, ack) { ms, SENDER, seq, len, ack, IPRING_TCP_ACK }
#define HANDSHAKE(to_server_ms, to_client_ms) \
	{ 0, RECEIVER, 0, 0, 0, IPRING_TCP_SYN }, \
	{ to_server_ms, SENDER, 0, 0, 1, IPRING_TCP_SYN | IPRING_TCP_ACK }, \
	CLIENT(to_client_ms, 1, 0, 1)

static const struct exchange {
	const char *name;
	int rtt_ms, response_ms, response_max_ms;
	uint8_t ttl; /* 64 shows that the capture is on the client */
	struct step steps[10];
} exchanges[] = {
	{ "a slow server, at the client", 10, 300, 300, 57,
	  { CLIENT(0, 1, 100, 1), SERVER(10, 1, 0, 101), SERVER(300, 1, 100, 101) } },
	{ "a slow server, at the server", 10, 300, 300, 57,
	  { CLIENT(0, 1, 100, 1), SERVER(0, 1, 0, 101), SERVER(300, 1, 100, 101),
	    CLIENT(10, 101, 0, 101) } },
	{ "in the middle", 30, 300, 300, 57,
	  { HANDSHAKE(10, 20), CLIENT(0, 1, 100, 1), SERVER(10, 1, 0, 101),
	    SERVER(300, 1, 100, 101), CLIENT(20, 101, 0, 101) } },
	{ "a long path, at the client", 250, 0, 0, 57,
	  { CLIENT(0, 1, 100, 1), SERVER(250, 1, 100, 101) } },
	{ "a long path, at the server", 250, 0, 0, 57,
	  { CLIENT(0, 1, 100, 1), SERVER(0, 1, 100, 101), CLIENT(250, 101, 100, 101) } },
	{ "a queue that came after the handshake", 130, 0, 0, 57,
	  { HANDSHAKE(10, 0), CLIENT(0, 1, 100, 1), SERVER(250, 1, 100, 101) } },
	{ "delayed ACKs", 10, 300, 300, 57,
	  { HANDSHAKE(10, 0), CLIENT(0, 1, 100, 1), SERVER(50, 1, 0, 101), SERVER(260, 1, 100, 101),
	    CLIENT(200, 101, 0, 101) } },
	{ "nothing but delayed ACKs", ABSENT, 300, 300, 57,
	  { CLIENT(0, 1, 100, 1), SERVER(40, 1, 0, 101), SERVER(260, 1, 100, 101),
	    CLIENT(200, 101, 0, 101) } },
	{ "an ACK that rides on the answer", 10, 30, 30, 57,
	  { HANDSHAKE(10, 0), CLIENT(0, 1, 100, 1), SERVER(40, 1, 100, 101) } },
	{ "the ACK of two full segments", 80, ABSENT, ABSENT, 57,
	  { CLIENT(0, 1, 0, 1), SERVER(0, 1, 1448, 1), SERVER(5, 1449, 1448, 1),
	    CLIENT(80, 1, 0, 2897) } },
	{ "the ACK of a burst's first segment", 80, ABSENT, ABSENT, 57,
	  { CLIENT(0, 1, 1448, 1), CLIENT(0, 1449, 100, 1), SERVER(80, 1, 0, 1449) } },
	{ "a repeated request", ABSENT, ABSENT, ABSENT, 57,
	  { CLIENT(0, 1, 100, 1), CLIENT(400, 1, 100, 1), SERVER(10, 1, 100, 101) } },
	{ "an answer whose start was lost", 10, ABSENT, ABSENT, 57,
	  { HANDSHAKE(10, 0), CLIENT(0, 1, 100, 1), SERVER(10, 101, 100, 101),
	    SERVER(400, 1, 100, 101) } },
	{ "idle time and keep-alives", 10, 200, 300, 57,
	  { CLIENT(0, 1, 100, 1), SERVER(10, 1, 0, 101), SERVER(100, 1, 100, 101),
	    CLIENT(9000, 100, 1, 101), SERVER(10, 101, 0, 101), CLIENT(9000, 101, 100, 101),
	    SERVER(10, 101, 0, 201), SERVER(100, 100, 1, 201), SERVER(200, 101, 100, 201) } },
	{ "a request in two parts", 10, 300, 300, 57,
	  { CLIENT(0, 1, 100, 1), SERVER(10, 1, 0, 101), CLIENT(900, 101, 100, 1),
	    SERVER(10, 1, 0, 201), SERVER(300, 1, 100, 201), SERVER(500, 101, 100, 201) } },
	{ "an answer that crosses the next request", 250, ABSENT, ABSENT, 57,
	  { CLIENT(0, 1, 100, 1), CLIENT(200, 101, 100, 1), SERVER(50, 1, 100, 101),
	    SERVER(200, 101, 100, 201) } },
	{ "a download, beside the receiver", ABSENT, ABSENT, ABSENT, 57,
	  { SERVER(0, 1, 100, 1), CLIENT(0, 1, 0, 101), SERVER(90, 101, 100, 1) } },
	{ "a download, on a slow receiver", ABSENT, ABSENT, ABSENT, 64,
	  { SERVER(0, 1, 100, 1), CLIENT(5, 1, 0, 101), SERVER(90, 101, 100, 1),
	    CLIENT(5, 1, 0, 201) } },
	{ "an upload on a short path", 0, ABSENT, ABSENT, 64,
	  { CLIENT(0, 1, 100, 1), SERVER(0, 1, 0, 101) } },
};
/* clang-format on */

static void expect_ms(const char *name, uint64_t sum_ns, uint64_t count, int expected)
{
	int found = count ? (int)((sum_ns / count + NS_PER_MS / 2) / NS_PER_MS) : ABSENT;

	if (found != expected)
		print_error("%s\n", name);
	assert_int_equal(found, expected);
}

static void exchanges_have_their_times(void **state)
{
	for (const struct exchange *at = exchanges; at < exchanges + ARRAY_SIZE(exchanges); at++) {
		struct ipring_tcp_counts counts;

		begin((struct scene){ .ttl = at->ttl });
		for (const struct step *step = at->steps; step->flags; step++) {
			sim->now_ns += step->ms * NS_PER_MS;
			/* Sequence numbers wrap. */
			show(&(struct event){ .from = step->from,
					      .flags = step->flags,
					      .seq = step->seq - 50,
					      .ack = step->ack - 50,
					      .len = step->len });
		}
		counts = finish();
		expect_ms(at->name, counts.round_trips_ns, counts.round_trips, at->rtt_ms);
		expect_ms(at->name, counts.responses_ns, counts.responses, at->response_ms);
		expect_ms(at->name, counts.response_max_ns, !!counts.responses,
			  at->response_max_ms);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(at_the_sender_the_count_is_exact),
		cmocka_unit_test(at_the_receiver_each_loss_counts),
		cmocka_unit_test(ids_or_timestamps_tell_an_overtaken_segment_from_a_lost_one),
		cmocka_unit_test(a_packet_that_is_captured_twice_counts_once),
		cmocka_unit_test(exchanges_have_their_times),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
