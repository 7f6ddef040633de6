/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * libipring: every IP packet that enters or leaves a host, handed to one of two handlers.
 *
 * Calls return a negative errno on failure. The library never prints. A capture belongs to one
 * thread at a time, except for ipring_stop() and ipring_break().
 *
 * A program built against an earlier release keeps running. So structs that begin with their size,
 * and those that the library allocates (such as ipring_packet), grow only at their end.
 * The others, which the caller allocates, are frozen: ipring_option, ipring_flow, ipring_dns,
 * ipring_dns_record, ipring_flow_key, ipring_amount and ipring_error.
 */
#ifndef IPRING_H
#define IPRING_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define IPRING_VERSION "0.3.0"
#define IPRING_API     __attribute__((visibility("default")))

/* Packets */

enum ipring_direction {
	IPRING_UNDIRECTED, /* from a file that does not tell */
	IPRING_IN,
	IPRING_OUT,
};

#define IPRING_ANNOTATION_MAX (128u << 10)

/*
 * What a pcapng file holds that ipring does not interpret, for a program that copies the file. The
 * bytes are pcapng's, in this host's byte order: the body of a block of secrets or names, or else
 * options, without the one that ends them. See IPRING_ANNOTATIONS.
 */
struct ipring_annotation {
	const uint8_t *bytes;
	uint32_t len;	     /* a multiple of 4, up to IPRING_ANNOTATION_MAX */
	uint32_t block_type; /* pcapng's */
};

struct ipring_interface {
	const char *name; /* any bytes but NUL; empty if a file does not tell */
	uint64_t serial;  /* never 0 and never reused; a renamed interface gets a new one */
	uint32_t slot;	  /* small, for the caller's tables; reused once the interface is gone */
	uint32_t index;	  /* the kernel's; 0 if a file does not tell */
	uint16_t type;	  /* ARPHRD_* */
	bool ethernet;	  /* frames have an Ethernet header; otherwise they begin with IP */
	/* Stays when it is renamed, and differs for a new one with the same index. 0 in a file. */
	uint32_t instance;
	const struct ipring_annotation *annotation; /* or NULL; lasts until ipring_close() */
};

#define IPRING_NO_UID UINT32_MAX

/*
 * The process that a packet belongs to. See IPRING_OWNERS. Where several use one socket, it has
 * only the keys that they share, and the others are 0, IPRING_NO_UID, "" or NULL.
 */
struct ipring_owner {
	uint64_t serial;       /* never 0 and never reused: the same serial has the same fields */
	const char *comm;      /* any bytes but NUL, as are the others; or "" */
	const char *cgroup;    /* its path in the cgroup2 hierarchy, or "" */
	const char *container; /* the id or name in that path, or NULL */
	uint32_t pid;	       /* also 0 for a process outside the capture's pid namespace */
	uint32_t uid;	       /* the effective one, or IPRING_NO_UID */
	uint32_t slot;	       /* small, for the caller's tables; reused once the owner is gone */
	const char *hostname;  /* a container's own, or NULL */
};

/* Which groups of fields a packet has. The other fields hold no meaning. */
enum ipring_fields {
	IPRING_HAS_IP = 1 << 0,
	IPRING_HAS_PORTS = 1 << 1, /* TCP, UDP, UDP-Lite or SCTP, but not in a later fragment */
	IPRING_HAS_TCP = 1 << 2,
	IPRING_HAS_UDP = 1 << 3,
	IPRING_HAS_ICMP = 1 << 4, /* in IPv6, ICMPv6 */
	IPRING_HAS_ARP = 1 << 5,
};

/* Whom a frame was for. Each is one more than the packet type of packet(7). */
enum ipring_link_role {
	IPRING_ROLE_UNKNOWN,
	IPRING_ROLE_HOST,
	IPRING_ROLE_BROADCAST,
	IPRING_ROLE_MULTICAST,
	IPRING_ROLE_OTHER_HOST,
	IPRING_ROLE_OUTGOING,
};

enum ipring_tunnel {
	IPRING_TUNNEL_NONE,
	IPRING_TUNNEL_VXLAN,
	IPRING_TUNNEL_GENEVE,
	IPRING_TUNNEL_GRE,
	IPRING_TUNNEL_IPIP,   /* either version of IP in either */
	IPRING_TUNNEL_ERSPAN, /* its id is the session; type I has none */
	IPRING_TUNNEL_GTP,    /* GTP-U; its id is the TEID */
};

enum ipring_tcp_flags {
	IPRING_TCP_FIN = 1 << 0,
	IPRING_TCP_SYN = 1 << 1,
	IPRING_TCP_RST = 1 << 2,
	IPRING_TCP_PSH = 1 << 3,
	IPRING_TCP_ACK = 1 << 4,
	IPRING_TCP_URG = 1 << 5,
	IPRING_TCP_ECE = 1 << 6,
	IPRING_TCP_CWR = 1 << 7,
};

/* Numbers are in host byte order. A packet and all it points to last until the handler returns. */
struct ipring_packet {
	uint64_t time_ns; /* since 1970, UTC */
	const struct ipring_interface *iface;
	const char *malformed; /* what is wrong with the packet, or NULL */

	/* The frame: link_len bytes of Ethernet header and VLAN tags, the IP packet, padding. */
	const uint8_t *frame;
	uint32_t frame_captured;
	uint32_t frame_len;

	/* The IP packet, without padding. Its payload begins at ip_header_len + l4_header_len. */
	const uint8_t *ip;
	uint32_t captured;
	uint32_t len;

	uint16_t segments;  /* wire packets that this one stands for: above 1 with GSO or GRO */
	uint16_t fragments; /* how many made this datagram; 0 unless it was reassembled */
	uint16_t vlan[2];   /* ids, outermost first */
	uint8_t vlan_count;
	uint8_t link_len;  /* 0 if there is no Ethernet header, or it was not kept */
	uint8_t direction; /* enum ipring_direction */
	uint8_t family;	   /* AF_INET; to those who ask also AF_INET6, or AF_PACKET if not IP */
	uint16_t has;	   /* enum ipring_fields */
	uint16_t l4_header_len;

	/* IPRING_HAS_IP */
	const uint8_t *src; /* in network byte order, as inet_ntop() takes it with family */
	const uint8_t *dst;
	uint32_t id;		  /* in IPv6, of the fragment header, or 0 */
	uint16_t ip_header_len;	  /* with options or extension headers */
	uint16_t fragment_offset; /* in bytes */
	uint8_t proto;
	uint8_t ttl;
	uint8_t dscp;
	uint8_t ecn;
	bool dont_fragment;
	bool more_fragments;

	/* IPRING_HAS_PORTS */
	uint16_t sport;
	uint16_t dport;

	struct {
		uint32_t seq;
		uint32_t ack;
		uint16_t window;
		uint8_t flags; /* enum ipring_tcp_flags */
	} tcp;
	struct {
		uint16_t len;
	} udp;
	struct {
		uint8_t type;
		uint8_t code;
		uint16_t id; /* id and seq are the header's last four bytes, whatever the type */
		uint16_t seq;
	} icmp;

	/* IPsec has decrypted it, and ESP or AH has come in before. See IPRING_MARK_DECRYPTED. */
	bool decrypted;
	uint8_t link_role; /* enum ipring_link_role; a live capture needs the link header for it */

	/* The sender's, from a file's Linux cooked header, which frame leaves out. */
	uint8_t link_address_len; /* 0 if there is none */
	uint8_t link_address[8];

	/* Of what follows the link header. Up to 1500 it is 802.3's length, and LLC follows. */
	uint16_t ethertype;
	uint32_t flow_label; /* IPRING_HAS_IP, in IPv6 */
	/* A frame with IPRING_HAS_ARP. src and dst are then the sender's and the target's IPv4
	 * address. */
	struct {
		uint16_t operation;
		const uint8_t *sender_mac,
			*target_mac; /* NULL unless the addresses are Ethernet's */
	} arp;
	/* The PPPoE, MPLS or SNAP header between any VLAN tags and the IP packet. */
	const uint8_t *wrapper;
	uint16_t wrapper_type; /* the EtherType before it */
	uint8_t wrapper_len;   /* 0 if there is none */

	/* These two hold a meaning only if there is an owner. */
	bool from_owner; /* a container's own packets come in on the host's side of its veth */
	/* The same wherever one connection of the owner is seen, also across NAT. Never 0. */
	uint64_t connection;
	const struct ipring_owner *owner; /* NULL if it is not known, or was not asked for */

	/* Of a packet from ipring_inner(): the tunnel that it lay in. Otherwise all 0. */
	struct {
		uint32_t id;   /* the VNI, or GRE's key */
		uint8_t type;  /* enum ipring_tunnel */
		uint8_t depth; /* from 1 */
		bool has_id;
	} tunnel;

	/* On the last packet of a TLS hello or HTTP request head, or NULL. See IPRING_NAMES. */
	const char *server_name; /* any bytes but NUL */

	/* With IPRING_PEERS, on loopback: the owner of the packet's other end, or NULL. */
	const struct ipring_owner *peer;
	uint64_t peer_connection;

	/* Its comments and other options, or NULL. Never NULL once secrets or names were read. */
	const struct ipring_annotation *annotation;

	/*
	 * NULL unless the kernel discarded this packet: see IPRING_DROPS. Both are at most
	 * IPRING_DROP_NAME_MAX letters, digits, dots and underscores. A live capture's last until
	 * ipring_close().
	 */
	const char *drop_reason; /* the kernel's name, such as "NETFILTER_DROP" */
	const char *drop_at;	 /* the kernel's function; also NULL if that is not known */
};

#define IPRING_DROP_NAME_MAX	63
#define IPRING_SERVER_NAME_SIZE 512 /* with its NUL; a longer name is cut */

typedef void (*ipring_handler)(void *ctx, const struct ipring_packet *packet);

/*
 * Keeps a packet beyond its handler, with all that it points to: its bytes, interface, owner, name
 * and annotations. The copy outlives the capture, and any thread may use it. Fails with -ENOMEM.
 */
IPRING_API int ipring_packet_copy(const struct ipring_packet *packet, struct ipring_packet **copy);

/* Frees such a copy. Accepts NULL. */
IPRING_API void ipring_packet_free(struct ipring_packet *copy);

/* The captured bytes after the transport header, or after the IP header if there is none. */
IPRING_API const uint8_t *ipring_payload(const struct ipring_packet *packet, size_t *len);

/*
 * The IP bytes that a packet takes on the wire. If it is offloaded, each segment has its headers,
 * and in a tunnel also the inner ones, which must have been captured: see IPRING_TUNNEL_HEADERS.
 */
IPRING_API uint64_t ipring_wire_bytes(const struct ipring_packet *packet);

/* A lower-case name such as "tcp", or NULL if the protocol has none here. */
IPRING_API const char *ipring_proto_name(uint8_t proto);

/* A name such as "echo-reply", or NULL. */
IPRING_API const char *ipring_icmp_name(const struct ipring_packet *packet);

/* The address that a neighbour solicitation, advertisement or redirect is about, or NULL. */
IPRING_API const uint8_t *ipring_icmp_target(const struct ipring_packet *packet);

/* A lower-case name such as "arp" or "lldp", or NULL. Any length of IEEE 802.3 is "llc". */
IPRING_API const char *ipring_ethertype_name(uint16_t ethertype);

/* An IP or TCP option. In IPv6, an extension header, with at most 255 of its bytes. */
struct ipring_option {
	const uint8_t *data; /* after the kind and the length */
	uint8_t len;	     /* of data */
	uint8_t kind;
};

/*
 * Step from a zeroed option through the captured ones, passing over padding. They return 1 with the
 * next option, 0 after the last, and -EBADMSG at one whose length is wrong.
 */
IPRING_API int ipring_next_ip_option(const struct ipring_packet *packet,
				     struct ipring_option *option);
IPRING_API int ipring_next_tcp_option(const struct ipring_packet *packet,
				      struct ipring_option *option);

/* Its addresses are of the family of the packet that quotes it. */
struct ipring_flow {
	const uint8_t *src;
	const uint8_t *dst;
	uint16_t sport;
	uint16_t dport;
	uint8_t proto;
	bool has_ports;
};

/* The packet that an ICMP error is about. A live capture needs IPRING_ICMP_QUOTES. */
IPRING_API bool ipring_icmp_quote(const struct ipring_packet *packet, struct ipring_flow *quoted);

#define IPRING_TUNNEL_DEPTH_MAX 3

/*
 * Decodes the packet that a tunnel's packet carries, which has the same time, interface, direction
 * and owner, and may be passed here in turn. size is sizeof(*inner). Of the flags, only
 * IPRING_UDP_IS_VXLAN matters. A live capture needs IPRING_TUNNELS.
 */
IPRING_API bool ipring_inner(const struct ipring_packet *packet, uint32_t flags,
			     struct ipring_packet *inner, size_t size);

/* "vxlan", "geneve", "gre", "ipip", "erspan" or "gtp"; otherwise NULL. */
IPRING_API const char *ipring_tunnel_name(enum ipring_tunnel tunnel);

enum ipring_checksum {
	IPRING_CHECKSUM_UNCHECKED, /* cut short, a fragment, UDP's zero, or another protocol */
	IPRING_CHECKSUM_GOOD,
	IPRING_CHECKSUM_BAD,
	IPRING_CHECKSUM_OFFLOADED, /* left for the NIC to finish, or already verified by it */
};

IPRING_API enum ipring_checksum ipring_ip_checksum(const struct ipring_packet *packet);
/* Of TCP, UDP or ICMP. It takes a snap length that keeps the whole packet. */
IPRING_API enum ipring_checksum ipring_l4_checksum(const struct ipring_packet *packet);
IPRING_API const char *ipring_checksum_name(enum ipring_checksum checksum);

/* DNS and mDNS. A live capture needs IPRING_DNS, or a snap length that keeps the message. */

enum ipring_dns_section {
	IPRING_DNS_QUESTION,
	IPRING_DNS_ANSWER,
	IPRING_DNS_AUTHORITY,
	IPRING_DNS_ADDITIONAL,
};

struct ipring_dns {
	const char *malformed; /* why the records ended early, or NULL */
	const uint8_t *message;
	uint32_t len;
	uint16_t id;
	uint16_t flags; /* the header's second word */
	uint16_t rcode; /* with the upper bits from EDNS */
	uint8_t opcode;
	bool response;
	uint16_t counts[4]; /* by enum ipring_dns_section, as the header claims */

	/* Private. */
	uint32_t offset, records_read;
	bool multicast, cut_short;
};

/* Names are printable ASCII with the escapes of a zone file, and no final dot but the root's. */
struct ipring_dns_record {
	const uint8_t *data; /* NULL in a question */
	uint32_t ttl;
	uint16_t data_len;
	uint16_t type;
	uint16_t dns_class; /* without mDNS's flag bit */
	uint8_t section;    /* enum ipring_dns_section */
	char name[1025];
};

/*
 * Steps from a zeroed dns through the messages: one over UDP, or those that begin in a TCP segment.
 * If bytes are left that begin none, it returns false with message NULL and malformed set.
 */
IPRING_API bool ipring_next_dns(const struct ipring_packet *packet, struct ipring_dns *dns);
IPRING_API bool ipring_next_dns_record(struct ipring_dns *dns, struct ipring_dns_record *record);

#define IPRING_DNS_TEXT_MAX (8u << 16)

/*
 * A record's data as a zone file has it, in printable ASCII. Returns the length of the text, which
 * is cut to fit size, with a NUL; IPRING_DNS_TEXT_MAX is always enough.
 */
IPRING_API size_t ipring_dns_data_text(const struct ipring_dns *dns,
				       const struct ipring_dns_record *record, char *text,
				       size_t size);

/* Such as "AAAA" and "NXDOMAIN", or NULL. */
IPRING_API const char *ipring_dns_type_name(uint16_t type);
IPRING_API const char *ipring_dns_rcode_name(uint16_t rcode);

/* Opening */

enum ipring_hook {
	IPRING_HOOK_AUTO, /* TCX where the kernel has it, else clsact */
	IPRING_HOOK_TCX,
	IPRING_HOOK_CLSACT,
	IPRING_HOOK_XDP, /* incoming packets in the driver, outgoing ones as with AUTO */
	IPRING_HOOK_XDP_GENERIC,
	IPRING_HOOK_XDP_FORCED, /* XDP even on veth, where it makes the peer drop packets */
};

enum ipring_flags {
	IPRING_PROMISC = 1 << 0,
	IPRING_IMMEDIATE = 1 << 1,	/* no latency at all, at the price of a wake-up a packet */
	IPRING_LINK_HEADER = 1 << 2,	/* keep the Ethernet header even with headers only */
	IPRING_ICMP_QUOTES = 1 << 3,	/* keep the headers that an ICMP error quotes */
	IPRING_DNS = 1 << 4,		/* keep DNS and mDNS packets whole */
	IPRING_REASSEMBLE = 1 << 5,	/* deliver whole datagrams in place of their fragments */
	IPRING_STAY_IN_NETNS = 1 << 6,	/* leave the calling thread in netns */
	IPRING_DEBUG = 1 << 7,		/* send libbpf's and the verifier's log to on_notice */
	IPRING_MARK_DECRYPTED = 1 << 8, /* set packet.decrypted */
	/* Keep the start of an offloaded packet that may be a tunnel's. on_sum implies this. */
	IPRING_TUNNEL_HEADERS = 1 << 9,
	IPRING_OWNERS = 1 << 10, /* set packet.owner; a file's packets have theirs anyway */
	/* Keep the headers inside a tunnel, and let each test of the filter match at any depth. */
	IPRING_TUNNELS = 1 << 11,
	IPRING_UDP_IS_VXLAN = 1 << 12, /* on any port; implies IPRING_TUNNELS */
	IPRING_NAMES = 1 << 13, /* set packet.server_name; the handler gets no more bytes for it */
	IPRING_PEERS = 1 << 14, /* with IPRING_OWNERS, set packet.peer in a live capture */
	IPRING_ANNOTATIONS = 1 << 15, /* keep a file's comments, secrets and names */
	/* Cheaper times, which may be up to a kernel tick early. Owners keep them precise. */
	IPRING_LOW_PRECISION = 1 << 16,
	IPRING_CHILDREN = 1 << 17, /* a chosen pid stands for its descendants too; only live */
	/*
	 * Also the packets that the kernel discards, with drop_reason set. One that a hook saw
	 * comes twice. They never come as sums. A file's come anyway.
	 */
	IPRING_DROPS = 1 << 18,
	IPRING_ONLY_DROPS = 1 << 19, /* those and no others; implies IPRING_DROPS */
};

enum ipring_families {
	IPRING_FAMILY_IPV4 = 1 << 0,
	IPRING_FAMILY_IPV6 = 1 << 1,
	IPRING_FAMILY_OTHER = 1 << 2, /* every frame that is not IP */
	IPRING_FAMILY_IP = IPRING_FAMILY_IPV4 | IPRING_FAMILY_IPV6,
	IPRING_FAMILY_ALL = IPRING_FAMILY_IP | IPRING_FAMILY_OTHER,
};

enum ipring_directions {
	IPRING_WANT_UNDIRECTED = 1 << IPRING_UNDIRECTED,
	IPRING_WANT_IN = 1 << IPRING_IN,
	IPRING_WANT_OUT = 1 << IPRING_OUT,
};

#define IPRING_SNAPLEN_MAX	  262144u
#define IPRING_SNAPLEN_HEADERS	  UINT32_MAX /* never any payload, whatever the flags or the file */
#define IPRING_BUFFER_DEFAULT	  (16u << 20)
#define IPRING_BUFFER_MIN	  (64u << 10)
#define IPRING_BUFFER_MAX	  (1u << 30)
#define IPRING_LATENCY_DEFAULT	  100u
#define IPRING_LATENCY_MAX	  60000u
#define IPRING_FILTER_MAX	  (16u << 20) /* bytes of text, comments included */
#define IPRING_FILTER_TESTS_MAX	  1024	      /* joined by "and" and "or"; a list counts as one */
#define IPRING_FILTER_ENTRIES_MAX 500000      /* hosts, nets and ports in lists */

/* Packets that went one way between two ends. It lasts until the handler returns. */
struct ipring_sum {
	uint64_t time_ns;  /* of the first packet */
	uint64_t until_ns; /* of a lone packet; otherwise when the sum was closed */
	const struct ipring_interface *iface;
	uint64_t packets; /* on the wire, so an offloaded one counts as its segments */
	uint64_t bytes;	  /* as by ipring_wire_bytes() */
	/* These are as in struct ipring_packet. */
	const uint8_t *src;
	const uint8_t *dst;
	uint16_t has; /* only IPRING_HAS_IP and IPRING_HAS_PORTS */
	uint16_t sport;
	uint16_t dport;
	uint8_t family;
	uint8_t proto;
	uint8_t direction;
	uint8_t tcp_flags; /* those that any of the packets had */
	bool from_owner;
	uint64_t connection;
	const struct ipring_owner *owner;
	const char *server_name;
	const struct ipring_owner *peer;
	uint64_t peer_connection;
	uint8_t tos;   /* dscp << 2 | ecn, the same in all of the packets */
	uint16_t vlan; /* the id of their outer tag, or 0 */
};

enum ipring_choice_key {
	IPRING_CHOOSE_PID = 1,
	IPRING_CHOOSE_COMM,
	IPRING_CHOOSE_CGROUP,
	IPRING_CHOOSE_CONTAINER,
	IPRING_CHOOSE_UID,
};

/* Frozen. One of the command's --pid, --comm, --cgroup, --container and --uid. */
struct ipring_choice {
	uint32_t key;	   /* enum ipring_choice_key */
	const char *value; /* as the option takes it, such as "812" or "www-data" */
};

/* Zero is the default of every field but size. No string is needed after ipring_open(). */
struct ipring_options {
	size_t size; /* sizeof(struct ipring_options) */

	/* Exactly one of these two. */
	const char *interfaces; /* "eth0", "eth0,eth1", a pattern such as "veth*", or "any" */
	const char *file;	/* pcap or pcapng, also in gzip or zstd; "-" is standard input */

	/* A direction without a handler, here or in on_packet, is not captured. */
	ipring_handler on_incoming;
	ipring_handler on_outgoing;
	ipring_handler on_undirected;
	/* Something the user should hear of, such as an interface that was deleted. */
	void (*on_notice)(void *ctx, const char *message);
	void *ctx;

	const char *filter; /* as in pcap-filter(7) */
	const char *netns;  /* a name from ip-netns(8), a process id in digits, or a path */
	const char *local;  /* "NET[,NET...]": gives directions to a file that has none */
	uint64_t count;	    /* end after this many packets */
	size_t buffer_size; /* of the ring; rounded up to a power of two */
	uint32_t latency_ms;
	/* Bytes kept of each frame. 0 is headers and what the flags ask for, or all that a file
	 * has. */
	uint32_t snaplen;
	uint32_t hook;	/* enum ipring_hook */
	uint32_t flags; /* enum ipring_flags */

	ipring_handler on_packet; /* for each direction that has no handler of its own */
	uint32_t directions;	  /* enum ipring_directions; 0 is all that have a handler */
	uint32_t families; /* enum ipring_families; 0 is IPv4, and any that the filter names */

	/*
	 * Lets the kernel add up packets, which is cheaper than a record of each. A packet reaches
	 * either this or its handler, and with no handler of packets, all of them come as sums. One
	 * flow may make many sums, which come within the latency but in no order.
	 */
	void (*on_sum)(void *ctx, const struct ipring_sum *sum);

	/* Only the packets of an owner that meets all of these. Each implies IPRING_OWNERS. */
	const char *comm;
	const char *cgroup;    /* that one, or any beneath it */
	const char *container; /* its id or the start of it, its name, or its hostname */
	uint64_t pid;

	/* Files to merge with file, by time. The list ends with NULL. */
	const char *const *more_files;
	/* Only a file's packets from since_ns on and before until_ns, as in packet.time_ns. */
	uint64_t since_ns;
	uint64_t until_ns;

	/*
	 * The most bytes for the ring, zstd's windows and the tables of owners, names and
	 * reassembly. With 0 they have their usual sizes, or less where the cgroup's limit leaves
	 * less.
	 */
	size_t memory;

	/* More choices, beside comm and the others. For each key, any of its values will do. */
	const struct ipring_choice *choices;
	size_t choice_count;
};

/* One line that names the cause. Names in it are as given, so escape it for a terminal. */
struct ipring_error {
	char message[512];
};

struct ipring;

/*
 * Packets are captured from the moment this returns 0. It fails with -EINVAL for a wrong option or
 * filter and for nothing else, -EPERM without privileges, -ENODEV for an unknown interface, and
 * -EOPNOTSUPP for owners on a host that cannot find them. error may be NULL.
 */
IPRING_API int ipring_open(const struct ipring_options *options, struct ipring **capture,
			   struct ipring_error *error);

/* Detaches and frees. Accepts NULL. */
IPRING_API void ipring_close(struct ipring *capture);

/* Running */

/*
 * Calls the handlers, in time order, until the capture ends or ipring_break(). It ends after
 * ipring_stop(), at options.count and at the end of a file, or with -ENODEV once the last named
 * interface is gone.
 */
IPRING_API int ipring_run(struct ipring *capture);

/* For an event loop: readable when ipring_drain() has work, and once the capture has ended. */
IPRING_API int ipring_fd(const struct ipring *capture);

/*
 * Delivers at most budget packets without waiting, and returns how many. A live capture has caught
 * up with the clock once it returns less than budget, but for what IPRING_OWNERS holds back for
 * half of the latency. In a handler, this and ipring_run() fail with -EDEADLK.
 */
IPRING_API int ipring_drain(struct ipring *capture, unsigned int budget);

IPRING_API bool ipring_ended(const struct ipring *capture);

/*
 * Turns capture off at once. Packets that were already captured are still delivered, and then the
 * capture ends. Safe in a handler, a signal handler or another thread.
 */
IPRING_API void ipring_stop(struct ipring *capture);

/*
 * Makes the current or next ipring_run() or ipring_drain() return after the packet in hand.
 * Nothing is lost, and a later call goes on. Safe wherever ipring_stop() is.
 */
IPRING_API void ipring_break(struct ipring *capture);

/* Why ipring_run() or ipring_drain() failed. */
IPRING_API const char *ipring_last_error(const struct ipring *capture);

/* Asking */

struct ipring_stats {
	size_t size;	   /* sizeof(struct ipring_stats) */
	uint64_t captured; /* handed to a handler */
	uint64_t incoming;
	uint64_t outgoing;
	uint64_t dropped; /* matched, but found the ring full */

	/* With IPRING_REASSEMBLE: datagrams that were given up. */
	uint64_t incomplete; /* timed out, or unfinished at the end */
	uint64_t evicted;    /* made room for newer ones */
	uint64_t conflicting;
	uint64_t duplicates; /* fragments that only repeated others, and were left out */

	/* Frames that matched the filter, but whose family was not asked for. */
	uint64_t passed_over_ipv4;
	uint64_t passed_over_ipv6;
	uint64_t passed_over_other;

	/* Packets that matched the filter, but not the choice of owner. */
	uint64_t passed_over_owned;
	uint64_t passed_over_unowned;

	/* Frames before since_ns, and from until_ns on, whatever they hold. */
	uint64_t passed_over_earlier;
	uint64_t passed_over_later;
};

IPRING_API int ipring_stats(const struct ipring *capture, struct ipring_stats *stats);

struct ipring_info {
	size_t size; /* sizeof(struct ipring_info) */
	size_t buffer_size;
	uint64_t file_offset; /* these two count all the files, as they are stored */
	uint64_t file_size;   /* 0 for a pipe */
	/* Bit n: capability n is still in use, to follow interfaces, detach or open files. */
	uint64_t capabilities;
	uint32_t hook;	   /* enum ipring_hook, with AUTO resolved */
	uint32_t families; /* enum ipring_families, with the default resolved */
	/* Packets up to this time are delivered, and none later. 0 with a backlog or a file. */
	uint64_t caught_up_ns;
	uint64_t follows; /* 1 if interfaces may join later, as with "any" or a pattern */
};

IPRING_API int ipring_info(const struct ipring *capture, struct ipring_info *info);

/*
 * Walks the interfaces known so far: pass NULL for the first, and get NULL after the last. They
 * last until the next ipring_run() or ipring_drain().
 */
IPRING_API const struct ipring_interface *
ipring_next_interface(const struct ipring *capture, const struct ipring_interface *previous);

/*
 * With IPRING_ANNOTATIONS, walks those that were read so far and belong to no packet or interface:
 * secrets and names, unless only headers are wanted, and the options of the section. Pass NULL for
 * the first. After the last it returns NULL, until more are read. They last until ipring_close(),
 * and any thread may walk them.
 */
IPRING_API const struct ipring_annotation *
ipring_next_annotation(const struct ipring *capture, const struct ipring_annotation *previous);

/* One interface's share of stats.dropped, or -ENODATA where it cannot be told apart. */
IPRING_API int ipring_interface_dropped(const struct ipring *capture,
					const struct ipring_interface *iface, uint64_t *dropped);

/*
 * With IPRING_DROPS, live: the packets that full accept queues have turned away since opening.
 * They reach no handler. It is the whole namespace's count, whatever the interfaces and the filter.
 */
IPRING_API uint64_t ipring_listen_overflows(const struct ipring *capture);

IPRING_API const char *ipring_hook_name(enum ipring_hook hook);
IPRING_API const char *ipring_version(void);

/* Flows: packets counted by conversation, an interval at a time, as by "ipring flows" */

enum { IPRING_FLOW_IN, IPRING_FLOW_OUT }; /* the index of each array of two */

enum ipring_group {
	IPRING_GROUP_CONVERSATION,
	IPRING_GROUP_HOST,
	IPRING_GROUP_PORT,
	IPRING_GROUP_INTERFACE,
	/* The groups of owners count each byte once, and in and out as its owner does. */
	IPRING_GROUP_PROCESS,
	IPRING_GROUP_CONTAINER, /* container is NULL for the host, and "" if it is not certain */
	IPRING_GROUP_PROGRAM,	/* the processes of one name in one container */
	IPRING_GROUP_CGROUP,
	IPRING_GROUP_USER,
	IPRING_GROUP_NAME, /* server_name, else dns_name, else the host; implies IPRING_NAMES */
	IPRING_GROUP_ENDS, /* conversations, whoever owns them */
};

enum ipring_key_parts {
	IPRING_KEY_LOCAL = 1 << 0,
	IPRING_KEY_REMOTE = 1 << 1,
	IPRING_KEY_LOCAL_PORT = 1 << 2,
	IPRING_KEY_REMOTE_PORT = 1 << 3,
	IPRING_KEY_ETHERTYPE = 1 << 4, /* in place of the protocol and the ports: it is not IP */
	IPRING_KEY_OTHER = 1 << 5,     /* all of an interface that has no record of its own */
	/* The family of the addresses. With neither, it is IPv4. */
	IPRING_KEY_IPV6 = 1 << 6,
	IPRING_KEY_MAC = 1 << 7,
};

/* Frozen. The parts that a key does not have are 0, so memcmp() tells keys apart. */
struct ipring_flow_key {
	uint8_t local[16], remote[16]; /* in network byte order */
	union {
		uint16_t local_port;
		uint16_t ethertype; /* 0 for LLC */
	};
	uint16_t remote_port;
	uint16_t interface; /* for ipring_flows_interface() */
	uint8_t proto;
	uint8_t parts; /* enum ipring_key_parts */
	uint64_t rest; /* private: stands for the owner and the tunnel */
};

/* Frozen. As on the wire, without link headers. */
struct ipring_amount {
	uint64_t packets, bytes;
};

struct ipring_tcp_counts {
	uint64_t retransmits[2];
	uint64_t resets, zero_windows, unanswered;
	uint64_t handshakes, handshakes_ns;   /* how many, and how long they took together */
	uint64_t round_trips, round_trips_ns; /* the same for the round trips that were timed */
	uint64_t responses, responses_ns, response_max_ns; /* and for the server's answers */
};

#define IPRING_DROP_REASONS_MAX 256 /* in one flow table, whose last is "other" */

/* Frozen. A list of these has the largest first, and ends with a reason of NULL. */
struct ipring_drop_count {
	const char *reason; /* as in packet.drop_reason; it lasts until ipring_flows_close() */
	uint64_t packets;
};

/* An interface in one interval. */
struct ipring_flow_interface {
	char name[64];		  /* empty if a file does not tell */
	uint32_t index, instance; /* as in struct ipring_interface */
	bool in_use;		  /* otherwise its number is free */
	bool held_back;	  /* the qdisc dropped or queued; the next four have a meaning only then */
	bool has_offered; /* no filter or family hides a part of it */
	struct ipring_amount offered; /* to the qdisc: the sum of the outgoing records */
	struct ipring_amount sent;    /* by the qdisc, whatever the filter */
	uint64_t sent_ns; /* in how long; more than the interval if the kernel was busy */
	uint64_t dropped, qdisc_dropped; /* packets lost by ipring, and by the qdisc */

	/* With IPRING_FLOWS_TOTALS: the sums of its records. */
	struct ipring_amount amounts[2];
	uint64_t total_bytes[2];
	uint64_t remote_owner_bytes; /* of both totals, those of containers behind it */
};

struct ipring_interval {
	int64_t end_ns;	    /* since 1970; in a file, by the packets' times */
	uint64_t length_ns; /* true even if the wall clock was set meanwhile */
	bool last;
};

/* A conversation or a group in one interval. */
struct ipring_flow_record {
	struct ipring_flow_key key;
	struct ipring_amount amounts[2];
	uint64_t total_bytes[2]; /* with earlier intervals'; of a group, only in a snapshot */
	/* Since 1970: the conversation's first packet, and this interval's first and last. */
	int64_t began_ns, first_ns, last_ns;
	uint64_t weight; /* what the query's order went by */
	const struct ipring_interval *interval;
	const struct ipring_flow_interface *iface; /* NULL for owners' sums over all of them */
	const struct ipring_tcp_counts *tcp; /* NULL without IPRING_FLOWS_TCP, or if not TCP */
	/* Or NULL. That of a group has only the keys that the group goes by. */
	const struct ipring_owner *owner;
	const char *server_name; /* or NULL */
	struct {
		uint32_t id;
		uint8_t type; /* enum ipring_tunnel */
		bool has_id;
	} tunnel;
	uint8_t tcp_flags[2]; /* those seen in this interval */
	uint8_t group;	      /* enum ipring_group */

	/* With IPRING_QUERY_SPLIT, whose tunnel.id is the one on the wire. Otherwise all 0. */
	uint8_t tos;
	uint16_t vlan[2];
	uint16_t icmp_type_code;
	bool is_icmp;

	/* What the kernel dropped, or NULL. Needs IPRING_DROPS; covers the same time as tcp. */
	const struct ipring_drop_count *kernel_drops;
	/* With IPRING_NAMES, the name that was looked up to get the address; or NULL. */
	const char *dns_name;
};

struct ipring_flows;

enum ipring_flows_flags {
	IPRING_FLOWS_TCP = 1 << 0, /* count retransmissions, resets and other signs of trouble */
	/* For ipring_flows_snapshot(). TCP's counts then run on from one interval to the next. */
	IPRING_FLOWS_TOTALS = 1 << 1,
	IPRING_FLOWS_EXPORT = 1 << 2, /* for IPRING_QUERY_SPLIT and IPRING_QUERY_NO_COPIES */
	/* Set memory aside for queries with a group or an order. A group or totals imply this. */
	IPRING_FLOWS_RANKING = 1 << 3,
};

/* Zero is the default of every field but size and on_interval. */
struct ipring_flows_options {
	size_t size; /* sizeof(struct ipring_flows_options) */
	/* An interval has ended, and its records can be read. Returns 0, or an error to pass on. */
	int (*on_interval)(void *ctx, struct ipring_flows *flows,
			   const struct ipring_interval *interval);
	void *ctx;
	uint64_t interval_ns; /* 0 is a second */
	uint32_t group;	      /* enum ipring_group */
	uint32_t flags;	      /* enum ipring_flows_flags */
	size_t memory; /* the most for the flow table; with 0 it shares the capture's bound */
};

/*
 * Makes a flow table, and changes capture so that ipring_open() feeds it: it sets the handlers and
 * ctx, and adds flags. Tunnels, names, owners and drops are as capture asks, and families defaults
 * to all. on_notice still gets the ctx that capture had. error may be NULL.
 */
IPRING_API int ipring_flows_open(const struct ipring_flows_options *options,
				 struct ipring_options *capture, struct ipring_flows **flows,
				 struct ipring_error *error);

/* Begins the first interval. Call it right after ipring_open(). */
IPRING_API int ipring_flows_start(struct ipring_flows *flows, struct ipring *capture,
				  struct ipring_error *error);

/* Runs the capture until it ends, and finishes. Returns the first error of either. */
IPRING_API int ipring_flows_run(struct ipring_flows *flows);

/*
 * In place of that, an event loop calls ipring_flows_update() after each ipring_drain(), drains all
 * that waits once CLOCK_MONOTONIC reaches ipring_flows_due_ns() (UINT64_MAX for a file), and calls
 * ipring_flows_finish() once at the end. A file's intervals end within ipring_drain().
 */
IPRING_API int ipring_flows_update(struct ipring_flows *flows);
IPRING_API uint64_t ipring_flows_due_ns(const struct ipring_flows *flows);
IPRING_API int ipring_flows_finish(struct ipring_flows *flows);

/* Leaves the capture open, which must not be run afterwards. Accepts NULL. */
IPRING_API void ipring_flows_close(struct ipring_flows *flows);

/* The largest first. Those after the total need IPRING_FLOWS_TCP. */
enum ipring_order {
	IPRING_ORDER_NONE, /* as they came */
	IPRING_ORDER_BYTES,
	IPRING_ORDER_IN_BYTES,
	IPRING_ORDER_OUT_BYTES,
	IPRING_ORDER_TOTAL,
	IPRING_ORDER_RETRANSMITS,
	IPRING_ORDER_RESETS,
	IPRING_ORDER_ZERO_WINDOWS,
	IPRING_ORDER_UNANSWERED,
	IPRING_ORDER_HANDSHAKE,
	IPRING_ORDER_RTT,
	IPRING_ORDER_RESPONSE,
	IPRING_ORDER_RESPONSE_MAX,
};

enum ipring_query_flags {
	IPRING_QUERY_SNAPSHOT = 1 << 0,	 /* from the latest snapshot, at any time */
	IPRING_QUERY_HIDE_IDLE = 1 << 1, /* leave out those without a packet for 5 seconds */
	/* These two are for all of an interval's conversations, in no order. */
	IPRING_QUERY_SPLIT = 1 << 2,	 /* a record for each ToS, VLAN, ICMP type and VNI */
	IPRING_QUERY_NO_COPIES = 1 << 3, /* count 0 where another interface has the same packets */
};

struct ipring_flow_query {
	size_t size;	/* sizeof(struct ipring_flow_query) */
	uint32_t group; /* enum ipring_group; one of owners only if the table has them */
	uint32_t order; /* enum ipring_order */
	uint32_t flags; /* enum ipring_query_flags */
	/* The rest needs a snapshot. Unless 0, only conversations of the group with this key. */
	uint32_t within_group;
	struct ipring_flow_key within;
	/* If set, only the conversations for which it returns true. */
	bool (*matches)(void *ctx, const struct ipring_flow_record *conversation);
	void *ctx;
	uint64_t idle; /* the call sets it to how many records are idle, hidden or not */
	/* With a group, an order or a snapshot, it sets these to their sums, hidden or not. */
	struct ipring_amount amounts[2];
	uint64_t total_bytes[2];
	const struct ipring_drop_count *kernel_drops; /* or NULL; lasts until the next query */
};

/*
 * In on_interval: selects records, and returns how many. With NULL, they are those of
 * options.group that had traffic or losses.
 */
IPRING_API int ipring_flows_select(struct ipring_flows *flows, struct ipring_flow_query *query);

/* The selected records from 0 on, and NULL after the last. Each lasts until the next call. */
IPRING_API const struct ipring_flow_record *ipring_flows_record(struct ipring_flows *flows,
								uint32_t number);

/* The interfaces from 0 on, and NULL after the last. */
IPRING_API const struct ipring_flow_interface *
ipring_flows_interface(const struct ipring_flows *flows, uint32_t number);

/*
 * In on_interval: keeps a copy of all conversations, idle ones too, until the next such call. An
 * owner's ended ones are one record, with IPRING_KEY_OTHER and that owner.
 */
IPRING_API int ipring_flows_snapshot(struct ipring_flows *flows);

/* Writing pcapng */

struct ipring_writer;

/* The most that a packet's block takes, besides frame_captured, its annotation and its comments. */
#define IPRING_BLOCK_OVERHEAD 128u
/* The most that it takes on top of that if the packet has a drop_reason. */
#define IPRING_DROP_OVERHEAD 160u
/* The most that any block takes. */
#define IPRING_BLOCK_MAX (IPRING_SNAPLEN_MAX + IPRING_ANNOTATION_MAX + 20480u)

/* Memory of the caller's, in which a writer makes its blocks. It is frozen. */
struct ipring_buffer {
	char *cursor;	/* where the next block goes; IPRING_BLOCK_MAX bytes must be free here */
	char *flush_at; /* on_flush is called once the cursor has come this far */
};

/* Zero is the default of every field but size. No string is needed after ipring_writer_open(). */
struct ipring_writer_options {
	size_t size; /* sizeof(struct ipring_writer_options) */

	/* Exactly one of path, fd and buffer. */
	const char *path;   /* is created or emptied, and gets mode 0600 */
	int fd;		    /* above 0; it stays the caller's to close */
	uint32_t link_type; /* 1 is Ethernet and 276 Linux cooked v2; 0 suits the interfaces */
	struct ipring_buffer *buffer;
	void (*on_flush)(void *ctx); /* takes the buffer's blocks, and may move both its pointers */
	void *ctx;

	/*
	 * If all packets come from one capture: gives the file its drops, secrets and names. It
	 * must stay open until the last file has ended, which closing the writer sees to.
	 */
	const struct ipring *capture;
	/* What that was opened with, or NULL: gives the file its filter and snap length. */
	const struct ipring_options *capture_options;

	/* A packet that may take a file past this size gets -EFBIG, unless it is the first. */
	uint64_t file_size_max;
};

/* A writer belongs to one thread at a time. error may be NULL. */
IPRING_API int ipring_writer_open(const struct ipring_writer_options *options,
				  struct ipring_writer **writer, struct ipring_error *error);

/*
 * Takes a packet of any capture, in its handler or kept. Blocks are gathered, so a failure to write
 * may show only in a later call. Nothing is written after it, and every call returns it.
 */
IPRING_API int ipring_writer_write(struct ipring_writer *writer,
				   const struct ipring_packet *packet);
IPRING_API int ipring_writer_flush(struct ipring_writer *writer);

/*
 * Ends the file with its drop counts, flushes, and frees the writer even if that fails. dropped is
 * the total since opening; with NULL it is options.capture's, or 0. writer and error may be NULL.
 */
IPRING_API int ipring_writer_close(struct ipring_writer *writer, const uint64_t *dropped,
				   struct ipring_error *error);

/*
 * For a program that rotates files in a buffer. A file, which is a section of pcapng, otherwise
 * begins with its first packet. comment, or NULL, becomes its first option, cut to 255 bytes.
 */
IPRING_API int ipring_writer_begin_file(struct ipring_writer *writer, const char *comment);
/* Flushes too. dropped is as for closing, and the file tells those that no earlier one has. */
IPRING_API int ipring_writer_end_file(struct ipring_writer *writer, const uint64_t *dropped);
/* Describes an interface before its first packet, which a reader of a pipe may be waiting for. */
IPRING_API int ipring_writer_add_interface(struct ipring_writer *writer,
					   const struct ipring_interface *iface);

/*
 * Writing in two steps, for a program that holds many packets back. The first makes an Enhanced
 * Packet Block with any comment, and returns its length. Its interface id is the caller's to use.
 * The second reads only the packet's iface, owner, from_owner and connection.
 */
IPRING_API size_t ipring_writer_encode(struct ipring_writer *writer,
				       const struct ipring_packet *packet, const char *comment,
				       void *block);
IPRING_API int ipring_writer_write_encoded(struct ipring_writer *writer,
					   const struct ipring_packet *packet, const void *block);

/* A second filter, for a handler to pick packets with */

struct ipring_filter;

/* Takes options.filter's language, for every family, or fails with -EINVAL. error may be NULL. */
IPRING_API int ipring_filter_compile(const char *expression, struct ipring_filter **filter,
				     struct ipring_error *error);

/* The same, as under these options.flags. Only IPRING_TUNNELS and IPRING_UDP_IS_VXLAN matter. */
IPRING_API int ipring_filter_compile_with(const char *expression, uint32_t flags,
					  struct ipring_filter **filter,
					  struct ipring_error *error);

/*
 * Returns the families that a capture would take with this filter and with options.families set to
 * families, or -EINVAL if the filter can match none of them. error may be NULL.
 */
IPRING_API int ipring_filter_families(const struct ipring_filter *filter, uint32_t families,
				      struct ipring_error *error);

/*
 * It sees only what was captured: a test of other bytes rejects the packet, and one of MAC
 * addresses needs IPRING_LINK_HEADER. A filter belongs to one thread at a time.
 */
IPRING_API bool ipring_filter_matches(struct ipring_filter *filter,
				      const struct ipring_packet *packet);

/* Accepts NULL. */
IPRING_API void ipring_filter_free(struct ipring_filter *filter);

/* Without a capture; netns and error may be NULL */

/* The likeliest come first. Where interfaces are named, "1" stands for the first, and so on. */
IPRING_API int ipring_list_interfaces(const char *netns,
				      void (*visit)(void *ctx, const struct ipring_interface *iface,
						    bool up),
				      void *ctx, struct ipring_error *error);

/* Removes the clsact filters of killed captures, never of live ones. Returns how many. */
IPRING_API int ipring_detach(const char *interfaces, const char *netns, struct ipring_error *error);

#ifdef __cplusplus
}
#endif

#endif
