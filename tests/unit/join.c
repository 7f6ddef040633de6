// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * The join, by its inputs and outputs. The first part plays the hooks, and alone knows the form of
 * their events. The tests use only cases in which a packet's owner is certain.
 */
#include "owner/join.h"

#include <stdlib.h>

#include "bytes.h"
#include "decode/decode.h"
#include "unit.h"

#define SEEDS	    20
#define HOME	    1 /* network namespaces */
#define CONTAINER   2
#define HOST	    0xc0000201
#define REMOTE	    0xc6336401
#define PRIVATE	    0x0a000002
#define TCP_DATA    IPRING_TCP_ACK
#define MORE	    0x2000 /* IP's field of flags and fragment offset */
#define SECOND_PART 1

static struct host {
	struct owner_choice choice;
	struct dedup_cache dedup;
	struct join join;
	uint64_t now_ns, last_cookie;
} *host;

struct ends {
	uint32_t src, dst;
	uint16_t sport, dport;
	uint8_t proto;
};

struct sock {
	uint64_t cookie;
	uint32_t netns, pid;
	struct ends ends;
};

static struct ends reversed(struct ends ends)
{
	return (struct ends){ ends.dst, ends.src, ends.dport, ends.sport, ends.proto };
}

static struct tuple tuple_of(struct ends ends)
{
	return (struct tuple){ .src = { address_word(htonl(ends.src)) },
			       .dst = { address_word(htonl(ends.dst)) },
			       .rest = rest_word(ends.sport, ends.dport, ends.proto, false) };
}

static uint64_t tick(void)
{
	return host->now_ns += 1000;
}

static void emit(struct socket_event *event, enum event_kind kind, uint8_t how, uint64_t cookie)
{
	*event = (struct socket_event){
		.boot_ns = tick(), .cookie = cookie, .address_id = ~cookie, .kind = kind, .how = how
	};
	assert_int_equal(join_add_event(&host->join, event), 0);
}

static void emit_user(const struct sock *sock, enum use use)
{
	struct process_event process = { .process = (uint64_t)sock->pid << 32 | 1,
					 .pid = sock->pid,
					 .comm = "program" };
	struct user_event user = { .process = process.process };

	emit(&process.head, EVENT_PROCESS, 0, 0);
	emit(&user.head, EVENT_USER, use, sock->cookie);
}

static void emit_flow(const struct sock *sock, enum flow_start start)
{
	struct flow_event flow = { .tuple = tuple_of(sock->ends), .netns = sock->netns };

	emit(&flow.head, EVENT_FLOW, start, sock->cookie);
}

static struct sock create(uint32_t netns, uint32_t pid, struct ends ends)
{
	struct sock sock = { ++host->last_cookie, netns, pid, ends };

	emit_user(&sock, USE_CREATED);
	return sock;
}

/* Returns when the packet is at the interface. */
static uint64_t transmit(const struct sock *sock)
{
	emit_flow(sock, FLOW_SENT);
	return tick();
}

/* The listener answers a SYN, and the process accepts the connection, reads and replies. */
static struct sock serve(struct sock listener, uint16_t client_port, uint32_t pid)
{
	struct sock sock;

	listener.ends.dport = client_port;
	emit_flow(&listener, FLOW_OFFERED);
	sock = (struct sock){ ++host->last_cookie, listener.netns, pid, listener.ends };
	emit_user(&sock, USE_SENT_OR_READ);
	transmit(&sock);
	return sock;
}

static void close_sock(const struct sock *sock)
{
	emit(&(struct socket_event){ 0 }, EVENT_CLOSE, 0, sock->cookie);
}

static void track(struct ends inside, struct ends outside)
{
	const struct translation seen = { .tuples = { tuple_of(inside), tuple_of(outside) },
					  .boot_ns = host->now_ns };

	nat_table_add(&host->join.nat, &seen);
}

/* All earlier packets have been delivered, and the next are held for a while. */
static void next_round(uint64_t pause_ns)
{
	host->now_ns += pause_ns;
	join_advance(&host->join, host->now_ns);
}

static int begin(void **state)
{
	host = calloc(1, sizeof(*host));
	assert_non_null(host);
	host->now_ns = 1000 * NS_PER_SEC;
	host->join.flags = IPRING_TUNNELS;
	host->join.home = HOME;
	host->join.tuples.dedup = &host->dedup;
	assert_int_equal(nat_table_init(&host->join.nat, 1 << 16, NS_PER_SEC), 0);
	return join_init(&host->join, &host->choice, SOCKETS_MAX);
}

static int clean_up(void **state)
{
	nat_table_free(&host->join.nat);
	join_free(&host->join);
	owner_choice_free(&host->choice);
	free(host);
	return 0;
}

/* Packets */

struct bytes {
	uint8_t data[128];
	uint16_t len;
};

static struct bytes ip_around(struct ends ends, uint16_t fragment, struct bytes payload)
{
	struct bytes ip = { { 0x45, [5] = 7, [8] = 64, ends.proto }, 20 + payload.len };

	store_be16(ip.data + 2, ip.len);
	store_be16(ip.data + 6, fragment);
	memcpy(ip.data + 12, (uint32_t[]){ htonl(ends.src), htonl(ends.dst) }, 8);
	memcpy(ip.data + 20, payload.data, payload.len);
	return ip;
}

static struct bytes transport(struct ends ends, uint8_t tcp_flags)
{
	struct bytes header = { { [5] = 24, [12] = 0x50, tcp_flags }, 24 };

	store_be16(header.data, ends.sport);
	store_be16(header.data + 2, ends.dport);
	return header;
}

static struct bytes plain(struct ends ends, uint8_t tcp_flags)
{
	return ip_around(ends, 0, transport(ends, tcp_flags));
}

/* Behind a header of 8 bytes, which suits both GRE with a key and an ICMP error. */
static struct bytes wrapped(struct ends outer, const uint8_t header[8], struct bytes inner)
{
	struct bytes payload = { .len = 8 + inner.len };

	memcpy(mempcpy(payload.data, header, 8), inner.data, inner.len);
	return ip_around(outer, 0, payload);
}

struct answer {
	uint32_t pid; /* 0 for no owner */
	bool from_owner;
	uint64_t connection;
};

static struct answer ask(struct bytes ip, uint64_t boot_ns)
{
	static const struct ipring_interface iface = { .name = "eth0", .serial = 1, .index = 2 };
	struct ipring_packet packet = { 0 };

	decode_inner(&packet, TYPE_IPV4, ip.data, ip.len, ip.len);
	packet.iface = &iface;
	packet.direction = load_be32(ip.data + 12) == REMOTE ? IPRING_IN : IPRING_OUT;
	join_packet(&host->join, &packet, boot_ns);
	return (struct answer){ packet.owner ? packet.owner->pid : 0, packet.from_owner,
				packet.connection };
}

/* Both directions of the connection are the process's. Returns the connection's number. */
static uint64_t expect(struct ends ends, uint64_t boot_ns, uint32_t pid)
{
	const struct answer out = ask(plain(ends, TCP_DATA), boot_ns);
	const struct answer in = ask(plain(reversed(ends), TCP_DATA), boot_ns);

	assert_int_equal(out.pid, pid);
	assert_int_equal(in.pid, pid);
	assert_true(out.from_owner && !in.from_owner);
	assert_true(out.connection && out.connection == in.connection);
	return out.connection;
}

static struct ends client(uint32_t address, uint16_t port, uint8_t proto)
{
	return (struct ends){ address, REMOTE, port, 443, proto };
}

/* Tests */

/* A round's events are all in before its first packet is asked about, as in a capture. */
static void ports_that_are_reused_within_a_round_keep_their_owners(void **state)
{
	enum { PORTS = 16, STEPS = 500 };

	for (unsigned int seed = 1; seed <= SEEDS; seed++) {
		struct sock open[PORTS] = { 0 }, senders[STEPS];
		unsigned int random = seed;
		uint64_t times[STEPS];

		next_round(NS_PER_SEC);
		for (int step = 0; step < STEPS; step++) {
			const int port = rand_r(&random) % PORTS;
			struct sock *sock = &open[port];

			if (sock->cookie && rand_r(&random) % 3 == 0) {
				close_sock(sock);
				sock->cookie = 0;
			}
			if (!sock->cookie)
				*sock = create(HOME, 1 + rand_r(&random) % 50,
					       client(HOST, 1000 + port,
						      port % 2 ? IPPROTO_TCP : IPPROTO_UDP));
			senders[step] = *sock;
			times[step] = transmit(sock);
		}
		for (int port = 0; port < PORTS; port++)
			if (open[port].cookie)
				close_sock(&open[port]);
		for (int step = 0; step < STEPS; step++) {
			expect(senders[step].ends, times[step], senders[step].pid);
			senders[step].ends.dport++;
			assert_int_equal(ask(plain(senders[step].ends, TCP_DATA), times[step]).pid,
					 0);
		}
	}
}

static void a_worker_owns_the_connection_that_it_accepts_from_its_syn(void **state)
{
	enum { CLIENTS = 200 };
	const struct sock listener =
		create(HOME, 1, (struct ends){ HOST, REMOTE, 80, 0, IPPROTO_TCP });
	struct sock served[CLIENTS];
	uint64_t syn_ns[CLIENTS];
	unsigned int random = 1;

	for (int i = 0; i < CLIENTS; i++) {
		syn_ns[i] = tick();
		served[i] = serve(listener, 1000 + i, 2 + rand_r(&random) % 4);
	}
	for (int i = 0; i < CLIENTS; i++) {
		assert_int_equal(
			ask(plain(reversed(served[i].ends), IPRING_TCP_SYN), syn_ns[i]).pid,
			served[i].pid);
		expect(served[i].ends, tick(), served[i].pid);
	}
}

/* Each outer port serves one container after another. */
static void a_connection_is_the_same_on_both_sides_of_nat(void **state)
{
	unsigned int random = 1;

	for (uint32_t pid = 1; pid <= 500; pid++) {
		const uint8_t proto = rand_r(&random) % 2 ? IPPROTO_TCP : IPPROTO_UDP;
		const struct ends inside = client(PRIVATE + rand_r(&random) % 4, 1000 + pid, proto);
		const struct ends outside = client(HOST, 2000 + rand_r(&random) % 4, proto);
		const struct sock sock = create(CONTAINER, pid, inside);
		const uint64_t sent_ns = transmit(&sock);

		track(inside, outside);
		assert_int_equal(expect(inside, sent_ns, pid), expect(outside, sent_ns, pid));
		close_sock(&sock);
		next_round(NS_PER_SEC);
		assert_int_equal(ask(plain(outside, TCP_DATA), tick()).pid, 0);
	}
}

static void a_closed_connection_keeps_its_fin_but_not_a_later_syn(void **state)
{
	const struct sock sock = create(HOME, 1, client(HOST, 1000, IPPROTO_TCP));

	expect(sock.ends, transmit(&sock), 1);
	close_sock(&sock);
	next_round(NS_PER_SEC);
	assert_int_equal(ask(plain(sock.ends, IPRING_TCP_FIN | IPRING_TCP_ACK), tick()).pid, 1);
	assert_int_equal(ask(plain(reversed(sock.ends), IPRING_TCP_SYN), tick()).pid, 0);
}

static void an_icmp_error_belongs_to_the_sender_of_what_it_quotes(void **state)
{
	const struct sock sock = create(HOME, 1, client(HOST, 1000, IPPROTO_UDP));
	const struct bytes error = wrapped((struct ends){ REMOTE, HOST, .proto = IPPROTO_ICMP },
					   (uint8_t[8]){ 3, 3 }, plain(sock.ends, 0));
	const struct answer answer = ask(error, transmit(&sock));

	assert_int_equal(answer.pid, 1);
	assert_false(answer.from_owner);
}

static struct bytes fragment_in_gre(uint32_t endpoint, uint8_t key, struct ends ends, uint16_t part)
{
	return wrapped((struct ends){ HOST, endpoint, .proto = IPPROTO_GRE },
		       (uint8_t[8]){ 0x20, 0, 0x08, 0, [7] = key },
		       ip_around(ends, part, transport(ends, 0)));
}

/* Three tenants with the same addresses and IP id. Their tunnels differ in key or endpoint. */
static void fragments_in_different_tunnels_keep_their_owners(void **state)
{
	static const struct {
		uint32_t endpoint;
		uint8_t key;
	} tunnels[] = { { REMOTE, 1 }, { REMOTE, 2 }, { REMOTE + 1, 1 } };
	static const uint16_t parts[] = { MORE, SECOND_PART };
	struct sock socks[ARRAY_SIZE(tunnels)];

	for (size_t i = 0; i < ARRAY_SIZE(tunnels); i++) {
		socks[i] = create(CONTAINER + i, 1 + i, client(PRIVATE, 1000 + i, IPPROTO_UDP));
		transmit(&socks[i]);
	}
	for (size_t part = 0; part < ARRAY_SIZE(parts); part++)
		for (size_t i = 0; i < ARRAY_SIZE(tunnels); i++) {
			const struct bytes ip = fragment_in_gre(tunnels[i].endpoint, tunnels[i].key,
								socks[i].ends, parts[part]);

			assert_int_equal(ask(ip, tick()).pid, socks[i].pid);
		}
	assert_int_equal(ask(fragment_in_gre(REMOTE, 3, socks[0].ends, SECOND_PART), tick()).pid,
			 0);
}

/* Each new flow makes the join check old ones for expiry. */
static void send_to_new_ports(struct sock *sock, int count)
{
	while (count--) {
		sock->ends.dport++;
		transmit(sock);
	}
}

static void an_idle_flow_that_resumes_beside_new_ones_keeps_its_owner(void **state)
{
	const struct sock idle = create(HOME, 1, client(HOST, 1000, IPPROTO_UDP));
	struct sock same = idle;

	for (int round = 0; round < 10; round++) {
		uint64_t sent_ns;

		next_round(130 * NS_PER_SEC);
		sent_ns = transmit(&idle);
		send_to_new_ports(&same, 100);
		expect(idle.ends, sent_ns, 1);
	}
}

static void idle_flows_of_an_open_socket_are_forgotten(void **state)
{
	struct sock sock = create(HOME, 1, client(HOST, 1000, IPPROTO_UDP));

	for (int second = 0; second < 3000; second++) {
		next_round(NS_PER_SEC);
		send_to_new_ports(&sock, 10);
	}
	assert_in_range(host->join.tuples.count, 1, 2000);
}

static void a_datagram_flow_ends_soon_after_its_last_report(void **state)
{
	const struct sock sock = create(HOME, 1, client(HOST, 1000, IPPROTO_UDP));

	expect(sock.ends, transmit(&sock), 1);
	next_round(2 * NS_PER_SEC);
	assert_int_equal(ask(plain(reversed(sock.ends), 0), tick()).pid, 0);
}

static void a_sweep_frees_only_the_sockets_that_the_scan_misses(void **state)
{
	const struct sock open = create(HOME, 1, client(HOST, 1000, IPPROTO_UDP));

	for (int i = 0; i < 100; i++)
		create(HOME, 2, client(HOST, 2000 + i, IPPROTO_UDP));
	sockets_begin_sweep(&host->join.sockets);
	emit_user(&open, USE_HELD);
	sockets_end_sweep(&host->join.sockets, tick());
	assert_int_equal(host->join.sockets.count, 1);
	expect(open.ends, transmit(&open), 1);
}

static void a_slot_has_one_owner_at_a_time_and_is_reused(void **state)
{
	enum { ALIVE = 64 };
	struct owner *alive[ALIVE] = { 0 };
	bool taken[ALIVE] = { 0 };
	unsigned int random = 1;

	for (int step = 0; step < 5000; step++) {
		struct owner **owner = &alive[rand_r(&random) % ALIVE];

		if (*owner)
			taken[(*owner)->shown.slot] = false;
		owner_release(*owner);
		*owner = owner_with_keys(
			&host->choice,
			(struct ipring_owner){ .pid = step, .comm = "program", .cgroup = "/" });
		assert_in_range((*owner)->shown.slot, 0, ALIVE - 1);
		assert_false(taken[(*owner)->shown.slot]);
		taken[(*owner)->shown.slot] = true;
	}
	for (int i = 0; i < ALIVE; i++)
		owner_release(alive[i]);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, clean_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(ports_that_are_reused_within_a_round_keep_their_owners),
		TEST(a_worker_owns_the_connection_that_it_accepts_from_its_syn),
		TEST(a_connection_is_the_same_on_both_sides_of_nat),
		TEST(a_closed_connection_keeps_its_fin_but_not_a_later_syn),
		TEST(an_icmp_error_belongs_to_the_sender_of_what_it_quotes),
		TEST(fragments_in_different_tunnels_keep_their_owners),
		TEST(an_idle_flow_that_resumes_beside_new_ones_keeps_its_owner),
		TEST(idle_flows_of_an_open_socket_are_forgotten),
		TEST(a_datagram_flow_ends_soon_after_its_last_report),
		TEST(a_sweep_frees_only_the_sockets_that_the_scan_misses),
		TEST(a_slot_has_one_owner_at_a_time_and_is_reused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
