// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "tally.h"

#include <netinet/in.h>
#include <netinet/ip6.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "run/messages.h"

#define ESP_IN_UDP_PORT	 4500
#define JUMBO_HEADER_LEN 8

int tally_init(struct tally *tally)
{
	tally->interfaces = calloc(INTERFACES_MAX, sizeof(*tally->interfaces));
	tally->slots = calloc(INTERFACES_MAX, sizeof(*tally->slots));
	if (!tally->interfaces || !tally->slots)
		return out_of_memory();
	return table_init(&tally->table, CONVERSATIONS_MAX);
}

void tally_free(struct tally *tally)
{
	table_free(&tally->table);
	free(tally->interfaces);
	free(tally->slots);
}

/* The library reuses a slot at once, but the counts of its last interface have yet to be shown. */
void tally_meet(struct tally *tally, const struct ipring_interface *iface)
{
	struct slot *slot = &tally->slots[iface->slot % INTERFACES_MAX];
	struct interface *interface = &tally->interfaces[slot->interface];

	if (!slot->serial || interface->index != iface->index) {
		uint32_t unused = 0;

		interface->gone |= !!slot->serial;
		while (unused < INTERFACES_MAX - 1 && tally->interfaces[unused].in_use)
			unused++;
		tally->interface_count = MAX(tally->interface_count, unused + 1);
		slot->interface = unused;
		interface = &tally->interfaces[unused];
		*interface = (struct interface){
			.index = iface->index,
			.in_use = true,
			.other.key = { .interface = unused, .parts = KEY_OTHER },
		};
	}
	slot->serial = iface->serial;
	snprintf(interface->name, sizeof(interface->name), "%s", iface->name);
}

/* Policy-based IPsec shows an incoming packet twice on one interface: as ESP, then decrypted. */
static inline bool is_counted_already(struct interface *interface,
				      const struct ipring_packet *packet)
{
	if (packet->decrypted)
		return interface->counts_esp;
	if (packet->direction == IPRING_IN && packet->has & IPRING_HAS_IP &&
	    (packet->proto == IPPROTO_ESP || packet->proto == IPPROTO_AH ||
	     (packet->has & IPRING_HAS_UDP && packet->dport == ESP_IN_UDP_PORT)))
		interface->counts_esp = true;
	return false;
}

/* A quick test that rules out nearly all packets. */
static inline bool may_be_ipsec(const struct ipring_packet *packet)
{
	return packet->decrypted | (packet->proto >= IPPROTO_ESP) |
	       (packet->dport == ESP_IN_UDP_PORT);
}

/* Apart, so that IP has the registers to itself. NULL for IP whose header is broken. */
static __attribute__((noinline)) struct conversation *
row_without_ip(struct tally *tally, const struct ipring_packet *packet, uint16_t interface)
{
	if (packet->family != AF_PACKET)
		return NULL;
	return table_row(&tally->table, key_of_frame(packet, interface));
}

/* On the wire each segment has the headers, except the one that only tells BIG TCP's length. */
static uint64_t bytes_of_segments(const struct ipring_packet *packet, uint64_t bytes)
{
	uint32_t headers = packet->ip_header_len + packet->l4_header_len;

	if (packet->family == AF_INET6 && packet->ip_header_len > sizeof(struct ip6_hdr) &&
	    packet->len > sizeof(struct ip6_hdr) + UINT16_MAX &&
	    packet->ip[offsetof(struct ip6_hdr, ip6_nxt)] == IPPROTO_HOPOPTS) {
		headers -= JUMBO_HEADER_LEN;
		bytes -= JUMBO_HEADER_LEN;
	}
	return bytes + (packet->segments - 1ULL) * headers;
}

void tally_packet(void *ctx, const struct ipring_packet *packet)
{
	struct tally *tally = ctx;
	const struct slot *slot = &tally->slots[packet->iface->slot % INTERFACES_MAX];
	/* A malformed packet may claim any length. */
	uint64_t bytes = packet->malformed ? packet->frame_len - packet->link_len : packet->len;
	struct conversation *row;
	struct amount *amount;

	if (unlikely(slot->serial != packet->iface->serial))
		tally_meet(tally, packet->iface);
	if (unlikely(may_be_ipsec(packet)) &&
	    is_counted_already(&tally->interfaces[slot->interface], packet))
		return;
	if (likely(packet->has & IPRING_HAS_IP))
		row = table_row(&tally->table, key_of_ip(packet, slot->interface));
	else
		row = row_without_ip(tally, packet, slot->interface);
	if (unlikely(!row))
		row = &tally->interfaces[slot->interface].other;
	amount = &row->recent[packet->direction == IPRING_OUT];
	amount->packets += packet->segments;
	amount->bytes += likely(packet->segments == 1) ? bytes : bytes_of_segments(packet, bytes);
}

static void advance_row(struct conversation *row)
{
	bool idle = !row->recent[IN].packets && !row->recent[OUT].packets;

	row->idle_intervals = idle ? row->idle_intervals + 1 : 0;
	for (int way = IN; way <= OUT; way++) {
		row->earlier_bytes[way] += row->recent[way].bytes;
		row->recent[way] = (struct amount){ 0 };
	}
}

void tally_advance(struct tally *tally, uint32_t idle_intervals_max)
{
	struct table *table = &tally->table;
	uint32_t kept = 0;

	/* A scan must not keep real conversations out for long. */
	if (table->count > table->capacity / 2)
		idle_intervals_max = MIN(idle_intervals_max, 1);
	for (struct conversation *row = table->rows; row < table->rows + table->count; row++) {
		struct interface *interface = &tally->interfaces[row->key.interface];

		advance_row(row);
		if (row->idle_intervals < idle_intervals_max && !interface->gone)
			table->rows[kept++] = *row;
		else
			conversation_add(&interface->other, row);
	}
	if (kept < table->count)
		table_keep(table, kept);
	for (uint32_t i = 0; i < tally->interface_count; i++) {
		advance_row(&tally->interfaces[i].other);
		tally->interfaces[i].in_use &= !tally->interfaces[i].gone;
	}
}
