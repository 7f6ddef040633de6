// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "reassembly.h"

#include <netinet/ip.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <sys/random.h>

#include "bytes.h"
#include "decode.h"
#include "link.h"
#include "memory_bound.h"
#include "owner/owner.h"

#define DATAGRAMS_MAX 4096
#define PAGES_MAX     32768 /* 16 MiB */
#define PAGES_EACH    (PAGES_MAX / DATAGRAMS_MAX)
#define TIMEOUT_NS    (30 * NS_PER_SEC)
/* How long a finished datagram is kept, so that a late duplicate is not taken for a new one. */
#define REPEAT_NS NS_PER_SEC

#define UNIT	    8 /* offsets count in these */
#define PAGE_BYTES  (64 * UNIT)
#define HEADERS_MAX (LINK_HEADER_MAX + IPV6_HEADERS_MAX)
#define BUCKET_BITS 13

/* A congestion mark may be neither lost nor put on what is not ECN-capable (RFC 3168). */
#define ECN_CONFLICT (1 << IPTOS_ECN_CE | 1 << IPTOS_ECN_NOT_ECT)

#define KEY_WORDS 7

struct key {
	uint64_t interface, id_proto_direction, vlans_index;
	uint8_t src[IPV6_ADDRESS_LEN], dst[IPV6_ADDRESS_LEN];
};
_Static_assert(sizeof(struct key) == KEY_WORDS * sizeof(uint64_t), "the key has padding");

struct page {
	uint64_t filled; /* a bit for each unit */
	struct page *next_free;
	uint8_t bytes[PAGE_BYTES];
};

enum state {
	GATHERING,
	REPEATING, /* delivered; what has come since agrees, and may be only duplicates */
	SPOILED,   /* by a conflict: its other fragments are swallowed */
};

struct datagram {
	struct key key;
	LIST_ENTRY(datagram) in_bucket;
	TAILQ_ENTRY(datagram) by_age;
	uint64_t since_ns;
	enum state state;
	struct owner *owner; /* these three are the first fragment's, which alone has ports */
	uint64_t connection;
	bool from_owner;
	uint32_t received, furthest; /* bytes after the IP header */
	uint32_t len;		     /* 0 until the last fragment has come */
	uint32_t delivered_len;
	uint32_t pages_end; /* no page lies past this offset, or past furthest */
	uint16_t fragments;
	uint16_t ip_header_len; /* in IPv6, up to the fragment header */
	uint8_t link_len;
	uint8_t ecn_seen;	      /* a bit for each codepoint */
	bool checksum_offloaded;      /* in the first fragment's IP header */
	uint8_t headers[HEADERS_MAX]; /* of the first fragment */
	struct page *pages[(IPV4_MAX_LEN + 1) / PAGE_BYTES];
};

TAILQ_HEAD(queue, datagram);

/* Only the part that has been used takes memory. */
struct reassembly {
	struct queue gathering, settled, unused;
	struct page *free_pages;
	uint32_t datagrams_used, pages_used;
	uint32_t datagrams_max, pages_max;
	uint64_t incomplete, evicted, conflicting, duplicates;
	uint64_t seeds[2 * KEY_WORDS]; /* secret, so that a sender cannot fill one bucket */
	struct ipring_packet whole;
	uint8_t frame[HEADERS_MAX + IPV4_MAX_LEN];
	uint8_t wrapper[MPLS_LABELS_MAX * MPLS_LABEL_LEN]; /* if the frame has no link header */
	LIST_HEAD(bucket, datagram) buckets[1 << BUCKET_BITS];
	struct datagram datagrams[DATAGRAMS_MAX];
	struct page pages[PAGES_MAX];
};

struct reassembly *reassembly_new(size_t memory)
{
	struct reassembly *all = calloc(1, sizeof(*all));

	if (!all || getrandom(all->seeds, sizeof(all->seeds), 0) < 0) {
		free(all);
		return NULL;
	}
	/* The least share has pages for the longest datagram several times over. */
	all->datagrams_max = memory_fit(memory - offsetof(struct reassembly, datagrams),
					sizeof(struct datagram) + PAGES_EACH * sizeof(struct page),
					DATAGRAMS_MAX);
	all->pages_max = all->datagrams_max * PAGES_EACH;
	TAILQ_INIT(&all->gathering);
	TAILQ_INIT(&all->settled);
	TAILQ_INIT(&all->unused);
	return all;
}

void reassembly_free(struct reassembly *all)
{
	if (all)
		reassembly_give_up(all);
	free(all);
}

static struct queue *queue_of(struct reassembly *all, const struct datagram *datagram)
{
	return datagram->state == REPEATING ? &all->settled : &all->gathering;
}

static void set_state(struct reassembly *all, struct datagram *datagram, enum state state,
		      uint64_t now_ns)
{
	TAILQ_REMOVE(queue_of(all, datagram), datagram, by_age);
	datagram->state = state;
	datagram->since_ns = now_ns;
	TAILQ_INSERT_TAIL(queue_of(all, datagram), datagram, by_age);
}

/* given_up counts it, unless it was delivered or counted before. */
static void forget(struct reassembly *all, struct datagram *datagram, uint64_t *given_up)
{
	uint32_t used = MAX(datagram->furthest, datagram->pages_end);

	*given_up += datagram->state == GATHERING;
	if (datagram->state == REPEATING)
		all->duplicates += datagram->fragments;
	for (uint32_t i = 0; i < howmany(used, PAGE_BYTES); i++) {
		if (!datagram->pages[i])
			continue;
		datagram->pages[i]->next_free = all->free_pages;
		all->free_pages = datagram->pages[i];
		datagram->pages[i] = NULL;
	}
	owner_release(datagram->owner);
	LIST_REMOVE(datagram, in_bucket);
	TAILQ_REMOVE(queue_of(all, datagram), datagram, by_age);
	TAILQ_INSERT_HEAD(&all->unused, datagram, by_age);
}

static void expire(struct reassembly *all, struct queue *queue, uint64_t now_ns, uint64_t limit_ns)
{
	struct datagram *oldest;

	/* Age counts in both directions, since a file's clock may step back. */
	while ((oldest = TAILQ_FIRST(queue)) &&
	       (now_ns > oldest->since_ns ? now_ns - oldest->since_ns : oldest->since_ns - now_ns) >
		       limit_ns)
		forget(all, oldest, &all->incomplete);
}

static void evict_one(struct reassembly *all, const struct datagram *spared)
{
	struct datagram *oldest = TAILQ_FIRST(&all->settled);

	if (oldest && oldest == spared)
		oldest = TAILQ_NEXT(oldest, by_age);
	if (!oldest)
		oldest = TAILQ_FIRST(&all->gathering);
	if (oldest == spared)
		oldest = TAILQ_NEXT(oldest, by_age);
	forget(all, oldest, &all->evicted);
}

static bool is_ipv6(const struct ipring_packet *packet)
{
	return packet->ethertype == TYPE_IPV6;
}

/* The one whose fields the decoder took. */
static struct extension fragment_header_of(const struct ipring_packet *fragment)
{
	struct extension extension = { 0 };

	while (ipv6_next_extension(fragment, &extension))
		if (extension.type == IPV6_FRAGMENT_HEADER &&
		    load_be16(fragment->ip + extension.at + 2) & (IPV6_OFFSET | IPV6_MORE))
			break;
	return extension;
}

/* In IPv6, further extension headers may be part of what is fragmented. */
static uint32_t content_start(const struct ipring_packet *fragment)
{
	if (is_ipv6(fragment))
		return fragment_header_of(fragment).at + IPV6_FRAGMENT_LEN;
	return fragment->ip_header_len;
}

static struct key key_of(const struct ipring_packet *fragment)
{
	size_t address_len = is_ipv6(fragment) ? IPV6_ADDRESS_LEN : 4;
	/* IPv6's fragments need not agree on the protocol (RFC 8200, 4.5). */
	uint64_t proto = is_ipv6(fragment) ? UINT8_MAX + 1 : fragment->proto;
	struct key key = { .interface = fragment->iface->serial,
			   .id_proto_direction = (uint64_t)fragment->id << 32 | proto << 8 |
						 fragment->direction };

	for (unsigned int i = 0; i < fragment->vlan_count; i++)
		key.vlans_index = key.vlans_index << 16 | (fragment->vlan[i] + 1);
	key.vlans_index = key.vlans_index << 32 | fragment->iface->index;
	memcpy(key.src, fragment->src, address_len);
	memcpy(key.dst, fragment->dst, address_len);
	return key;
}

static struct bucket *bucket_of(struct reassembly *all, const struct key *key)
{
	uint32_t words[2 * KEY_WORDS];
	uint64_t hash = 0;

	memcpy(words, key, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		hash += words[i] * all->seeds[i];
	return &all->buckets[hash >> (64 - BUCKET_BITS)];
}

static struct datagram *find_or_begin(struct reassembly *all, const struct ipring_packet *fragment)
{
	struct key key = key_of(fragment);
	struct bucket *bucket = bucket_of(all, &key);
	struct datagram *datagram;

	LIST_FOREACH (datagram, bucket, in_bucket)
		if (!memcmp(&datagram->key, &key, sizeof(key)))
			return datagram;
	if (TAILQ_EMPTY(&all->unused) && all->datagrams_used == all->datagrams_max)
		evict_one(all, NULL);
	datagram = TAILQ_FIRST(&all->unused);
	if (datagram)
		TAILQ_REMOVE(&all->unused, datagram, by_age);
	else
		datagram = &all->datagrams[all->datagrams_used++];
	memset(datagram, 0, offsetof(struct datagram, headers));
	datagram->key = key;
	datagram->since_ns = fragment->time_ns;
	LIST_INSERT_HEAD(bucket, datagram, in_bucket);
	TAILQ_INSERT_TAIL(&all->gathering, datagram, by_age);
	return datagram;
}

static struct page *page_at(struct reassembly *all, struct datagram *datagram, uint32_t offset)
{
	struct page **page = &datagram->pages[offset / PAGE_BYTES];

	if (*page)
		return *page;
	while (!all->free_pages && all->pages_used == all->pages_max)
		evict_one(all, datagram);
	if (all->free_pages)
		*page = all->free_pages;
	else
		*page = &all->pages[all->pages_used++];
	all->free_pages = (*page)->next_free;
	(*page)->filled = 0;
	return *page;
}

/* Stores bytes that lie in one page. Returns false if they differ from an earlier fragment's. */
static bool store(struct datagram *datagram, struct page *page, uint32_t at, const uint8_t *bytes,
		  uint32_t len)
{
	uint64_t units = UINT64_MAX >> (63 - (at + len - 1) / UNIT % 64) & UINT64_MAX << at / UNIT;

	datagram->received += len;
	for (uint64_t seen = page->filled & units; seen; seen &= seen - 1) {
		uint32_t from = __builtin_ctzll(seen) * UNIT, size = MIN(UNIT, at + len - from);

		if (memcmp(page->bytes + from, bytes + from - at, size) != 0)
			return false;
		datagram->received -= size;
	}
	memcpy(page->bytes + at, bytes, len);
	page->filled |= units;
	return true;
}

static void keep_headers(struct datagram *datagram, const struct ipring_packet *first,
			 uint32_t start)
{
	datagram->link_len = first->link_len;
	datagram->ip_header_len = start;
	memcpy(datagram->headers, first->frame, first->link_len + start);
	if (is_ipv6(first)) {
		struct extension header = fragment_header_of(first);

		/* The whole datagram has no fragment header. */
		datagram->ip_header_len = header.at;
		datagram->headers[first->link_len + header.named_at] = first->ip[header.at];
	} else {
		datagram->checksum_offloaded =
			!load_be16(first->ip + IPV4_CHECKSUM_AT) &&
			ipring_ip_checksum(first) == IPRING_CHECKSUM_OFFLOADED;
	}
}

static void keep_owner(struct datagram *datagram, const struct ipring_packet *first)
{
	struct owner *owner = owner_hold(owner_behind(first->owner));

	owner_release(datagram->owner);
	datagram->owner = owner;
	datagram->connection = first->connection;
	datagram->from_owner = first->from_owner;
}

static bool gather(struct reassembly *all, struct datagram *datagram,
		   const struct ipring_packet *fragment, uint32_t start)
{
	const uint8_t *bytes = fragment->ip + start;
	uint32_t at = fragment->fragment_offset, end = at + fragment->len - start;
	uint32_t received_before = datagram->received;
	bool last = !fragment->more_fragments, tells_len = last && !datagram->len;

	if ((datagram->len && end > datagram->len) || (last && end < datagram->furthest))
		return false;
	datagram->ecn_seen |= 1 << fragment->ecn;
	if ((datagram->ecn_seen & ECN_CONFLICT) == ECN_CONFLICT)
		return false;
	if (datagram->state == REPEATING &&
	    (last ? end != datagram->delivered_len : end >= datagram->delivered_len))
		set_state(all, datagram, GATHERING, fragment->time_ns);
	datagram->furthest = MAX(datagram->furthest, end);
	if (last)
		datagram->len = end;
	if (!at) {
		keep_headers(datagram, fragment, start);
		keep_owner(datagram, fragment);
	}
	for (uint32_t len; at < end; at += len, bytes += len) {
		struct page *page = page_at(all, datagram, at);

		len = MIN(end - at, PAGE_BYTES - at % PAGE_BYTES);
		if (datagram->state == REPEATING &&
		    memcmp(page->bytes + at % PAGE_BYTES, bytes, len) != 0)
			set_state(all, datagram, GATHERING, fragment->time_ns);
		if (!store(datagram, page, at % PAGE_BYTES, bytes, len))
			return false;
	}
	if (datagram->received > received_before || tells_len)
		datagram->fragments++;
	else
		all->duplicates++;
	/* IPv6's length leaves out its fixed header. */
	return datagram->ip_header_len + datagram->furthest <=
	       IPV4_MAX_LEN + (is_ipv6(fragment) ? IPV6_LEN : 0U);
}

/* Mends the checksum by the difference (RFC 1624), so that one that was bad stays bad. */
static void replace_header_word(uint8_t *ip, size_t offset, uint16_t value)
{
	uint64_t sum = (uint16_t)~load_be16(ip + IPV4_CHECKSUM_AT) +
		       (uint16_t)~load_be16(ip + offset) + value;

	store_be16(ip + offset, value);
	store_be16(ip + IPV4_CHECKSUM_AT, ~fold_checksum(sum));
}

static void mend_ipv4_header(uint8_t *ip, const struct datagram *datagram)
{
	if (datagram->ecn_seen & 1 << IPTOS_ECN_CE)
		replace_header_word(ip, 0, load_be16(ip) | IPTOS_ECN_CE);
	replace_header_word(ip, 2, datagram->ip_header_len + datagram->len);
	replace_header_word(ip, 6, load_be16(ip + 6) & ~IPV4_MORE);
	if (datagram->checksum_offloaded)
		store_be16(ip + IPV4_CHECKSUM_AT, 0);
}

static void mend_ipv6_header(uint8_t *ip, const struct datagram *datagram)
{
	if (datagram->ecn_seen & 1 << IPTOS_ECN_CE)
		ip[1] |= IPTOS_ECN_CE << 4;
	store_be16(ip + IPV6_PAYLOAD_LEN_AT, datagram->ip_header_len - IPV6_LEN + datagram->len);
}

/* Readers of a stored frame go by the lengths in PPPoE's and IEEE 802.3's headers. */
static void mend_wrapper(struct reassembly *all, uint32_t ip_len)
{
	struct ipring_packet *whole = &all->whole;
	uint8_t *wrapper = all->wrapper;

	if (whole->link_len)
		wrapper = all->frame + whole->link_len - whole->wrapper_len;
	else
		whole->wrapper = memcpy(wrapper, whole->wrapper, whole->wrapper_len);
	if (whole->wrapper_type == TYPE_PPPOE) {
		/* The length includes PPP's protocol. */
		store_be16(wrapper + PPPOE_LENGTH_AT, MIN(PPP_PROTOCOL_LEN + ip_len, UINT16_MAX));
	} else if (whole->wrapper_type <= TYPE_LENGTH_MAX && whole->link_len) {
		whole->wrapper_type = MIN(SNAP_LEN + ip_len, TYPE_LENGTH_MAX);
		store_be16(wrapper - 2, whole->wrapper_type);
	}
}

static struct ipring_packet *assemble(struct reassembly *all, const struct datagram *datagram,
				      const struct ipring_packet *last)
{
	uint32_t headers_len = datagram->link_len + datagram->ip_header_len;
	struct ipring_packet *whole = &all->whole;
	uint8_t *ip = all->frame + datagram->link_len;

	memcpy(all->frame, datagram->headers, headers_len);
	for (uint32_t at = 0; at < datagram->len; at += PAGE_BYTES)
		memcpy(all->frame + headers_len + at, datagram->pages[at / PAGE_BYTES]->bytes,
		       MIN(PAGE_BYTES, datagram->len - at));
	if (is_ipv6(last))
		mend_ipv6_header(ip, datagram);
	else
		mend_ipv4_header(ip, datagram);
	*whole = *last;
	whole->frame = all->frame;
	whole->frame_captured = whole->frame_len = headers_len + datagram->len;
	whole->link_len = datagram->link_len;
	whole->fragments = datagram->fragments;
	whole->owner = datagram->owner ? &datagram->owner->shown : NULL;
	whole->connection = datagram->connection;
	whole->from_owner = datagram->from_owner;
	if (whole->link_len)
		decode_link(whole);
	if (whole->wrapper_len)
		mend_wrapper(all, datagram->ip_header_len + datagram->len);
	decode_network(whole);
	return whole;
}

struct ipring_packet *reassembly_add(struct reassembly *all, struct ipring_packet *fragment)
{
	struct ipring_packet *whole;
	struct datagram *datagram;
	uint32_t start, len;

	/* A fault in the transport header is the whole datagram's, and no obstacle. */
	if ((fragment->malformed && !(fragment->has & IPRING_HAS_PORTS)) ||
	    fragment->captured < fragment->len || fragment->len > IPV4_MAX_LEN)
		return fragment;
	start = content_start(fragment);
	len = fragment->len - start;
	if (fragment->fragment_offset + len > IPV4_MAX_LEN)
		return fragment;
	if (fragment->more_fragments && (!len || len % UNIT)) {
		fragment->malformed = "fragment length is not a multiple of 8";
		return fragment;
	}
	expire(all, &all->gathering, fragment->time_ns, TIMEOUT_NS);
	expire(all, &all->settled, fragment->time_ns, REPEAT_NS);
	datagram = find_or_begin(all, fragment);
	if (datagram->state == SPOILED)
		return NULL;
	if (!gather(all, datagram, fragment, start)) {
		set_state(all, datagram, SPOILED, fragment->time_ns);
		all->conflicting++;
		fragment->malformed = "fragment conflicts with an earlier one";
		return fragment;
	}
	if (datagram->state == REPEATING)
		set_state(all, datagram, REPEATING, fragment->time_ns);
	if (!datagram->len || datagram->received < datagram->len)
		return NULL;

	whole = assemble(all, datagram, fragment);
	for (uint32_t at = 0; at < datagram->len; at += PAGE_BYTES)
		datagram->pages[at / PAGE_BYTES]->filled = 0;
	set_state(all, datagram, REPEATING, fragment->time_ns);
	datagram->pages_end = MAX(datagram->pages_end, datagram->len);
	datagram->delivered_len = datagram->len;
	datagram->received = datagram->furthest = datagram->len = datagram->fragments = 0;
	datagram->ecn_seen = 0;
	return whole;
}

void reassembly_give_up(struct reassembly *all)
{
	while (!TAILQ_EMPTY(&all->gathering))
		forget(all, TAILQ_FIRST(&all->gathering), &all->incomplete);
	while (!TAILQ_EMPTY(&all->settled))
		forget(all, TAILQ_FIRST(&all->settled), &all->incomplete);
}

void reassembly_stats(const struct reassembly *all, struct ipring_stats *stats)
{
	stats->incomplete = all->incomplete;
	stats->evicted = all->evicted;
	stats->conflicting = all->conflicting;
	stats->duplicates = all->duplicates;
}
