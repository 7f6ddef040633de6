// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "reader.h"

#include <netinet/in.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "owner/owners.h"

#define PREFETCH_BYTES	     1024
#define LARGE_RECORD	     256
#define LARGE_PREFETCH_BYTES 4096

_Static_assert((int)RECORD_IN == IPRING_IN && (int)RECORD_OUT == IPRING_OUT, "directions differ");
_Static_assert(1 << FAMILY_IPV6 == IPRING_FAMILY_IPV6 && 1 << FAMILY_OTHER == IPRING_FAMILY_OTHER,
	       "families differ");

/*
 * Returns false for a packet of an interface that had left the namespace, with our hook on it, and
 * for one that was discarded on an interface that is not watched.
 */
static bool switch_interface(struct delivery *delivery, uint32_t ifindex, uint64_t boot_ns,
			     bool discarded)
{
	struct interface *interface;

	if (unlikely(delivery->interfaces->updates))
		interfaces_catch_up(delivery->interfaces, boot_ns);
	interface = interfaces_find(delivery->interfaces, ifindex, boot_ns);
	delivery->packet_ifindex = 0;
	if (!interface) {
		delivery->packet.iface = &delivery->interfaces->unknown.iface;
		if (discarded)
			return delivery->watches_any;
		/* Some drivers hand their XDP program on to the device beneath. */
		return *delivery->incoming_hook == IPRING_HOOK_XDP;
	}
	delivery->packet.iface = &interface->iface;
	if (interface->until_ns == UINT64_MAX && !delivery->interfaces->updates)
		delivery->packet_ifindex = ifindex;
	return boot_ns < interface->until_ns;
}

/* Whom the frame is for, by the rules of the kernel's eth_type_trans(), which runs after XDP. */
static uint8_t link_role_of(const struct ipring_packet *packet)
{
	const struct interface *interface = (const struct interface *)packet->iface;
	const uint8_t *to = packet->frame;

	if (packet->direction == IPRING_OUT)
		return IPRING_ROLE_OUTGOING;
	if (!(to[0] & 1))
		return memcmp(to, interface->latest.address, 6) == 0 ? IPRING_ROLE_HOST :
								       IPRING_ROLE_OTHER_HOST;
	if (memcmp(to, "\377\377\377\377\377\377", 6) == 0)
		return IPRING_ROLE_BROADCAST;
	return IPRING_ROLE_MULTICAST;
}

/* Corrects a packet that was filled in as RECORD_PACKET. Returns its metadata, or NULL. */
static const struct metadata *take_other_kind(struct delivery *delivery,
					      const struct record *record)
{
	const struct metadata *metadata = (const struct metadata *)(record + 1);
	struct ipring_packet *packet = &delivery->packet;

	packet->direction = RECORD_DIRECTION(record->type);
	switch ((enum record_kind)RECORD_KIND(record->type)) {
	case RECORD_PACKET:
	case RECORD_DISCARDED:
		break;
	case RECORD_PACKET_IPV6:
		packet->ethertype = TYPE_IPV6;
		break;
	case RECORD_PACKET_WITH_METADATA:
		packet->ethertype = metadata->type;
		packet->frame += sizeof(*metadata);
		packet->frame_captured -= sizeof(*metadata);
		packet->decrypted = metadata->decrypted;
		return metadata;
	case RECORD_PACKET_UNREAD:
		if (!delivery->told_of_unread)
			capture_notice(
				delivery->capture,
				"the kernel could not copy a packet on %s; such packets are delivered without their bytes",
				packet->iface->name);
		delivery->told_of_unread = true;
		break;
	}
	return NULL;
}

/* The same for RECORD_DISCARDED, which it also dispatches. */
static __attribute__((noinline)) void deliver_discarded(struct delivery *delivery,
							const struct record *record)
{
	const struct discard *discard = (const struct discard *)(record + 1);
	const struct drop_site *site = drop_names_find(delivery->drop_names, discard);
	struct ipring_packet *packet = &delivery->packet;

	packet->direction = RECORD_DIRECTION(record->type);
	packet->ethertype = discard->type;
	packet->frame += sizeof(*discard);
	packet->frame_captured -= sizeof(*discard);
	packet->link_role = record->link_len ? link_role_of(packet) : IPRING_ROLE_UNKNOWN;
	packet->drop_reason = site->reason;
	packet->drop_at = site->function;
	dispatch_discarded(delivery->capture, packet, discard);
	packet->drop_reason = packet->drop_at = NULL;
}

/* Takes at most budget records. */
static void deliver_run(struct delivery *delivery, struct run *run, unsigned int budget)
{
	struct ipring_packet *packet = &delivery->packet;
	const uint8_t *next = run->next;
	struct ipring *capture = delivery->capture;

	do {
		const struct record *record = (const struct record *)next;
		const struct metadata *metadata = NULL;

		if (record->boot_ns > run->until_ns)
			break;
		/* Another core wrote these bytes, and hardware prefetching stops at page ends. */
		__builtin_prefetch(next + PREFETCH_BYTES);
		next += RECORD_SIZE(record->length);
		if (unlikely(record->length > LARGE_RECORD))
			for (const uint8_t *line = (const uint8_t *)record; line < next;
			     line += CACHE_LINE)
				__builtin_prefetch(line + LARGE_PREFETCH_BYTES);
		/* The kernel's fast clock can go back a few ns when its rate is adjusted. */
		if (likely(record->boot_ns > delivery->last_boot_ns))
			delivery->last_boot_ns = record->boot_ns;
		if (unlikely(record->ifindex != delivery->packet_ifindex) &&
		    !switch_interface(delivery, record->ifindex, record->boot_ns,
				      RECORD_KIND(record->type) == RECORD_DISCARDED))
			continue;
		packet->time_ns = delivery->last_boot_ns + delivery->clock->wall_offset;
		packet->frame = (const uint8_t *)(record + 1);
		packet->frame_captured = record->length;
		packet->frame_len = record->link_len + record->wire_len;
		packet->segments = record->segments ?: 1;
		packet->link_len = record->link_len;
		packet->direction = record->type;
		packet->decrypted = false;
		packet->ethertype = TYPE_IPV4;
		if (unlikely(RECORD_KIND(record->type) != RECORD_PACKET)) {
			if (unlikely(RECORD_KIND(record->type) == RECORD_DISCARDED)) {
				deliver_discarded(delivery, record);
				budget--;
				continue;
			}
			metadata = take_other_kind(delivery, record);
		}
		packet->link_role = record->link_len ? link_role_of(packet) : IPRING_ROLE_UNKNOWN;
		dispatch_live(capture, packet, metadata);
		budget--;
	} while (next != run->end && budget &&
		 !atomic_load_explicit(&capture->halt, memory_order_relaxed));
	run->next = next;
}

bool deliver_round(struct delivery *delivery, struct merge *merge, uint64_t until)
{
	struct ipring *capture = delivery->capture;
	struct run *run;

	while ((run = merge_next(merge))) {
		/* By what reached a handler: a fragment that waits for the rest uses no budget. */
		unsigned int budget = until - capture_delivered(capture);

		if (!budget || atomic_load(&capture->halt))
			return false;
		delivery->had_records = true;
		if (unlikely(delivery->capture->owners) && run->fresh) {
			owners_expect(delivery->capture->owners, run->next, run->end);
			run->fresh = false;
		}
		deliver_run(delivery, run, budget);
	}
	return true;
}

static void deliver_sum(struct delivery *delivery, const struct sum *made, uint64_t watermark)
{
	uint64_t until_ns = made->packets > 1 ? MAX(made->boot_ns, watermark) : made->boot_ns;
	bool ipv6 = RECORD_KIND(SUM_TYPE(made->traits)) == RECORD_PACKET_IPV6;
	const uint8_t *addresses = (const uint8_t *)made->addresses;
	uint32_t ifindex = made->ports_and_ifindex;
	struct ipring_sum sum;

	/* Each time, since sums come in no order, and an index may pass to another interface. */
	if (!switch_interface(delivery, ifindex, made->boot_ns, false))
		return;
	sum = (struct ipring_sum){
		.time_ns = made->boot_ns + delivery->clock->wall_offset,
		.until_ns = until_ns + delivery->clock->wall_offset,
		.iface = delivery->packet.iface,
		.packets = made->packets + SUM_EXTRA_SEGMENTS(made->volume),
		.bytes = SUM_BYTES(made->volume),
		.src = addresses,
		.dst = addresses + (ipv6 ? 16 : 4),
		.has = IPRING_HAS_IP | IPRING_HAS_PORTS,
		.sport = made->ports_and_ifindex >> 48,
		.dport = made->ports_and_ifindex >> 32,
		.family = ipv6 ? AF_INET6 : AF_INET,
		.proto = SUM_IS_TCP(made->traits) ? IPPROTO_TCP : IPPROTO_UDP,
		.direction = RECORD_DIRECTION(SUM_TYPE(made->traits)),
		.tos = SUM_TOS(made->traits),
		.vlan = SUM_VLAN(made->traits),
		.tcp_flags = SUM_TCP_FLAGS(made->traits),
	};
	if (delivery->capture->owners)
		owners_attribute_sum(delivery->capture->owners, &sum);
	dispatch_sum(delivery->capture, &sum, made->packets);
}

bool deliver_sums(struct delivery *delivery, struct sums *sums, uint64_t watermark, uint64_t until)
{
	struct ipring *capture = delivery->capture;

	while (sums->flipped) {
		const struct sum *made;

		if (capture_delivered(capture) == until || atomic_load(&capture->halt))
			return false;
		made = sums_next(sums);
		if (!made)
			break;
		delivery->had_records = true;
		deliver_sum(delivery, made, watermark);
	}
	return true;
}
