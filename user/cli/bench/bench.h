/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* "ipring bench": traffic, the contenders that capture it, and what each costs. */
#include <ipring.h>
#include <linux/virtio_net.h>
#include <net/ethernet.h>
#include <netinet/in.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/types.h>

#include "escape.h"
#include "print/print.h"
#include "run/run.h"

/* frames.c: made-up frames. */

/* A frame is of one version. Only the copy of a real interface's traffic has both. */
enum bench_family {
	BENCH_IPV4 = IPRING_FAMILY_IPV4,
	BENCH_IPV6 = IPRING_FAMILY_IPV6,
	BENCH_BOTH = IPRING_FAMILY_IP,
};

struct family_words {
	const char *name, *option, *filter; /* in a sentence, for ipring, and for tcpdump */
};

static inline const struct family_words *family_words(enum bench_family family)
{
	static const struct family_words ipv4 = { "IPv4", "-4", "ip" },
					 ipv6 = { "IPv6", "-6", "ip6" },
					 both = { "IP", "-46", "ip or ip6" };

	if (family == BENCH_BOTH)
		return &both;
	return family == BENCH_IPV6 ? &ipv6 : &ipv4;
}

static inline uint16_t ethertype_of(enum bench_family family)
{
	return family == BENCH_IPV6 ? ETH_P_IPV6 : ETH_P_IP;
}

/* How much longer its header is than IPv4's. */
static inline unsigned int extra_header_len(enum bench_family family)
{
	return family == BENCH_IPV6 ? sizeof(struct ip6_hdr) - sizeof(struct iphdr) : 0;
}

/* The kernel cuts anything longer into segments before it crosses a veth. */
#define FRAME_SIZE_MAX 65535

#define TCP_PORT 443
#define UDP_PORT 4000 /* one that tcpdump does not decode */

struct frame_kind {
	uint8_t family; /* enum bench_family */
	uint8_t proto;
	uint16_t port;
	uint16_t size;
	const char *payload; /* or zeros */
	uint16_t segments;   /* above 1 for a TCP packet that is offloaded */
	uint8_t tcp_options_len;
	bool later_fragment; /* so it has no transport header */
	bool reply;	     /* from the server to the client */
};

#define CLIENT_PORTS 28232 /* as many as Linux has for clients */

/* Each number stands for made-up values, and the same number for the same ones. */
struct flow {
	uint32_t hosts; /* the pair of addresses */
	uint32_t port;	/* the client's, modulo CLIENT_PORTS */
};

/* Of the frame, up to its payload. */
unsigned int headers_len(const struct frame_kind *kind);

/* Writes the headers and kind->payload, and leaves the rest as it is. */
void put_frame(uint8_t *frame, const struct frame_kind *kind, struct flow flow, uint32_t number);

/* What VXLAN puts before a frame. */
unsigned int vxlan_len(uint8_t family);

/* As put_frame(), between two hosts' tunnel ends. kind->size includes vxlan_len(). */
void put_frame_in_vxlan(uint8_t *frame, const struct frame_kind *kind, struct flow flow,
			uint32_t number);

unsigned int vlan_len(uint8_t family);

/* As put_frame(), with a VLAN tag. kind->size includes vlan_len(). */
void put_frame_in_vlan(uint8_t *frame, const struct frame_kind *kind, struct flow flow,
		       uint32_t number);

/* What a packet socket with PACKET_VNET_HDR takes before the frame. */
struct virtio_net_hdr offload_header(const struct frame_kind *kind);

static inline uint32_t scramble(uint32_t value)
{
	value = (value ^ value >> 16) * 0x45d9f3b;
	value = (value ^ value >> 16) * 0x45d9f3b;
	return value ^ value >> 16;
}

/* What the command line says about a benchmark. */

#define PEERS_MAX 16
/* Packets a second. Any slower, and the samples of a run would take minutes. */
#define RATE_MIN 100

/* A number that is 0 was not given. */
struct bench_options {
	struct source_options source;
	struct run_options run;
	struct lines_options lines;

	unsigned int preset; /* an index of presets[] */
	enum bench_family family;
	uint64_t frame_size, rate, senders, flows, stall_ms;
	const char *contenders;
	const char *peers[PEERS_MAX]; /* "NAME=COMMAND" */
	unsigned int peer_count;
	bool loss;
};

/*
 * observe.c: watches real interfaces, and keeps what their traffic is like but no address, port or
 * payload.
 */

#define SHAPES_MAX	(1 << 16)
#define FLOWS_MAX	(1 << 16)
#define SHOWN_NAMES_MAX 64 /* bytes of the interfaces' names */

/* A real packet, reduced to what makes a similar one. Those that went out are replies. */
struct shape {
	struct frame_kind kind;
	struct flow flow;
};

struct observed {
	char interfaces[ESCAPED_SIZE(SHOWN_NAMES_MAX)]; /* safe for a terminal */
	uint64_t duration_ns;
	uint64_t packets, dropped; /* the counts below are of packets, and leave out the dropped */
	uint64_t passed_over;	   /* frames of other families, which are in no other count */
	enum bench_family family;  /* that was asked for */
	uint64_t ipv6, outgoing, tcp, udp, icmp, offloaded;
	uint64_t oversized, without_ethernet;
	uint64_t bytes;
	uint32_t smallest, largest; /* like bytes, from the IP header on */
	uint32_t flows;		    /* both ways count as one; it stops at FLOWS_MAX */
	uint32_t shape_count;
	struct shape shapes[SHAPES_MAX]; /* an even sample of the packets */
};

/* Fills observed, which begins zeroed, for --duration or until SIGINT. An idle link is an error. */
int observe(const struct bench_options *options, struct observed *observed);

/* Packets a second, the dropped ones too. */
double observed_rate(const struct observed *observed);

void print_observed_text(const struct observed *observed);

/* Prints ,"observed":{...} */
void print_observed_json(const struct observed *observed);

/* On standard error: where the reproduced traffic will differ from the real. */
void say_differences(const struct observed *observed);

/*
 * testbed.c: private networks for the benchmark. They have no names and no way out, so they end
 * with this process, however it ends.
 */

#define PAIR_INTERFACE "bench0"
#define NEAR_ADDRESS   "192.0.2.1"
#define FAR_ADDRESS    "192.0.2.2"

/* A veth pair, each end in a namespace of its own. A contender watches the near end. */
enum end { FAR, NEAR };

struct pair {
	int netns[2]; /* by enum end */
};

int pair_create(struct pair *pair);
int pair_enter(const struct pair *pair, enum end end);

/* What the near end has received and sent, or 0 after saying why that is unknown. */
uint64_t pair_packets(const struct pair *pair);

struct sockaddr_in pair_address(enum end end, uint16_t port);

/* The CPUs that this process was allowed at its first call. */
unsigned int cpu_count(void);
void pin_to_cpu(unsigned int nth);

/*
 * cgroup.c: a cgroup for the contenders that find owners. They hook the root of their cgroup
 * namespace, which must not be the machine's.
 */

/* Makes it beneath this process's own, once. It is removed however this process ends. */
int bench_cgroup_create(void);

/* Moves this process. A socket stays in the cgroup in which it was made. */
int bench_cgroup_enter(void);
int bench_cgroup_leave(void);

/* Returns once it is gone. */
void bench_cgroup_remove(void);

/* traffic.c: the benchmark's traffic: bursts of made-up frames, or a TCP stream. */

#define BURST_MAX 1024

struct preset {
	const char *name;
	const char *noun;	   /* what is sent, for a sentence */
	bool is_stream;		   /* real TCP, to which nothing below applies */
	uint32_t frame_size;	   /* or 0 for the smallest */
	uint32_t flows;		   /* or 0 for the default */
	uint64_t bytes_per_second; /* or 0 for a flood */
	enum direction direction;
	bool only_tcp;		      /* or else half of the flows are UDP */
	const struct frame_kind *mix; /* if set, frames are drawn from these */
	unsigned int mix_count;
	/* For frames with a tag or in a tunnel: how to write one, and the bytes that this adds. */
	typeof(put_frame) *put;
	unsigned int (*added_len)(uint8_t family);
};

/* In the order of these names. */
#define PRESET_NAMES "flood|download|bulk|mix|vxlan|vlan"
extern const struct preset presets[];

struct workload {
	const struct preset *preset;
	enum direction direction;
	enum bench_family family;
	uint32_t frame_size;
	uint32_t flows;
	uint64_t rate; /* packets a second, or 0 for a flood */
	unsigned int senders;
	uint64_t duration_ns;
	const struct observed *observed; /* if set, it replaces the fields up to flows */
};

struct burst {
	unsigned int count;
	unsigned int incoming; /* the first frames come in, and the rest go out */
	uint64_t next_number;
	struct mmsghdr messages[BURST_MAX];
	struct iovec vectors[BURST_MAX][3];
	struct virtio_net_hdr offloads[BURST_MAX];
	uint8_t frames[BURST_MAX][ETH_FRAME_LEN];
};

/* The sockets that one sender has on one pair, by enum end. */
struct path {
	int fds[2];
};

/* Fills a burst, which begins zeroed, with its next count frames. */
void burst_fill(struct burst *burst, const struct workload *workload, unsigned int count);

int path_open(struct path *path, const struct pair *pair, const struct workload *workload);
void path_close(const struct path *path);
int path_send(const struct path *path, struct burst *burst);

#define STREAM_BURST_BYTES (1 << 20)
int path_stream(const struct path *path, enum direction direction);

/*
 * readers.c: the capture loops that are compared. Each runs in a process of its own until SIGINT.
 */

/* In memory shared with the benchmark. */
struct counters {
	uint64_t packets[2]; /* in, out */
	uint64_t bytes;
	uint32_t address_hash;
	uint64_t dropped; /* at the end */
	bool ready;
};

struct reader_settings {
	const char *interface;
	enum bench_family family;
	size_t buffer_size;
	uint32_t latency_ms; /* 0 for at once */
	uint32_t snaplen;    /* of the frame; 0 for headers */
	bool low_precision;  /* of ipring's clock */
};

typedef int (*reader)(const struct reader_settings *settings, struct counters *counters);
int read_with_ipring(const struct reader_settings *settings, struct counters *counters);
int read_with_tpacket(const struct reader_settings *settings, struct counters *counters);
int read_with_recvfrom(const struct reader_settings *settings, struct counters *counters);

/* contender.c: a capture under test, as a child process: one of our readers, or any command. */

#define CONTENDERS_MAX (PEERS_MAX + 16)
#define UNKNOWN_COUNT  UINT64_MAX

/* What a contender does with a packet. Only like work compares. */
enum work { WORK_UNKNOWN, WORK_HANDLER, WORK_TEXT, WORK_WRITE, WORK_FLOWS, WORK_KINDS };

/* A row of contender.c's table, or a --peer. It has either read or command. */
struct contender {
	char name[32];
	const char *title; /* in a sentence, if not its name */
	enum work work;
	bool is_ipring;
	bool is_best_rival;  /* the closing sentence prefers it to others that do its work */
	bool is_default;     /* it runs unless contenders are named, */
	const char *program; /* or this is not installed */
	bool watches_any;
	bool finds_owners; /* so it hooks a cgroup, and is a default only with real sockets */
	reader read;
	const char *command; /* for the shell */

	struct reader_settings settings;
	pid_t pid;
	struct counters *counters;
	int log_fd;		    /* a command's standard error */
	uint64_t children_ns;	    /* the most CPU time that a command's children have had */
	uint64_t captured, dropped; /* after contender_stop() */
};

/* Those that the options name, or else the default ones that can run here. */
int contenders_choose(const struct bench_options *options, struct contender *contenders,
		      unsigned int *count);

/* Returns once it is capturing. It runs in the pair's near namespace, on the last CPU. */
int contender_start(struct contender *contender, const struct pair *pair);

/* Interrupts it, and collects its counts once it has ended. */
int contender_stop(struct contender *contender);

/* Ends it if it still runs. */
void contender_kill(struct contender *contender);

uint64_t contender_cpu_ns(struct contender *contender);
bool contender_is_running(const struct contender *contender);

/* So far; only for a reader. */
uint64_t contender_packets(const struct contender *contender);

/* Begins a JSON object with the contender's name. */
void print_json_start(const struct contender *contender);
/* Prints ,"key":count unless the count is unknown. */
void print_json_count(const char *key, uint64_t count);

/* estimate.c: the benchmark's statistics. */

/*
 * Neighbouring samples share the machine's load and a TCP connection's state, so their scatter
 * says little about the next run. A run is therefore cut into parts, and the parts are compared.
 */
#define RUN_PARTS 20

struct estimate {
	double mean;
	double spread; /* a like run's mean lies this near, 95 times in 100 */
};

/* Of about the middle 80% of the values, which it sorts. */
double trimmed_mean(double *values, size_t count);

struct estimate estimate_from(const double parts[RUN_PARTS]);

/* The spread, where work that one part leaves undone is charged to the next. */
double lagging_spread(const double parts[RUN_PARTS]);

/* measure.c: measures what each contender adds to the cost of a packet, side by side in one run. */

struct cost {
	uint64_t sent;
	double kernel_ns, process_ns; /* per packet */
	double spread_ns;	      /* how far a repeated run's sum of the two may differ */
	double packets_per_second;    /* as they were sent */
	double bits_per_second;	      /* of the TCP stream */
};

/* costs gets an entry for each contender, and then one for a pair that nothing watches. */
int measure(const struct workload *workload, struct contender *contenders, unsigned int count,
	    struct cost *costs);

/*
 * verdict.c: the costs of one run, which of them may be compared, and the sentence that sums them
 * up.
 */

struct results {
	const struct workload *workload;
	const struct contender *contenders;
	unsigned int count;
	struct cost costs[CONTENDERS_MAX + 1];
};

double total_ns(const struct cost *cost);
bool is_noisy(const struct cost *cost);
bool lost_packets(const struct results *results, unsigned int i);

/* Contender i's cost over the baseline's, or NAN where it would mislead. */
double ratio_of(const struct results *results, unsigned int i, unsigned int baseline);

/*
 * The contender that does the same work as i: ipring's own, or else the first. A peer's work is
 * unknown, so its baseline is the first contender of all.
 */
unsigned int baseline_of(const struct results *results, unsigned int i);

/* Whether packets went out clearly slower than the workload asked. */
bool fell_behind(const struct results *results);

/* Such as "64-byte frames, incoming". */
void print_traffic(const struct workload *workload);

/* One sentence on one line, which stands without the table. */
void print_verdict(const struct results *results);

/* progress.c */

/* On standard error: a bar on a terminal, and elsewhere a line for each new step. */
void show_progress(const char *step, double fraction);
void end_progress(void);

/* The two forms of "ipring bench". */

int compare_costs(const struct bench_options *options, const struct workload *workload,
		  struct contender *contenders, unsigned int count);
int compare_losses(const struct bench_options *options, const struct workload *workload,
		   struct contender *contenders, unsigned int count);
