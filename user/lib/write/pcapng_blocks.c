// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "pcapng_write.h"

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <pcap/sll.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "mac.h"
#include "macros.h"
#include "pcapng.h"

#define COMMENT_MAX	    255
#define WRAPPER_MAX	    32 /* eight MPLS labels */
#define NANOSECONDS	    9
#define PACKET_TYPE_UNKNOWN 255
#define VLAN_TAG_LEN	    4
#define ETHER_ADDRS_LEN	    (2 * ETHER_ADDR_LEN)

/* Where the fields before a packet end. */
#define PACKET_FIELDS_END 28

#define PUT_VALUE(to, type, value) ((char *)mempcpy(to, &(type){ value }, sizeof(type)))

static char *put_padded(char *to, const void *bytes, size_t len)
{
	memset(mempcpy(to, bytes, len), 0, 4);
	return to + PCAPNG_PADDED(len);
}

static char *put_option(char *to, uint16_t code, const void *value, size_t len)
{
	return put_padded(PUT_VALUE(PUT_VALUE(to, uint16_t, code), uint16_t, len), value, len);
}

static char *begin_block(char *start, uint32_t type)
{
	return PUT_VALUE(start, uint32_t, type) + sizeof(uint32_t);
}

static char *end_block(char *start, char *to)
{
	uint32_t len = to + 2 * sizeof(uint32_t) - start;

	memcpy(start + sizeof(uint32_t), &len, sizeof(len));
	return PUT_VALUE(PUT_VALUE(to, uint32_t, PCAPNG_END), uint32_t, len);
}

static char *put_interface_and_time(char *to, uint32_t interface_id, uint64_t time_ns)
{
	to = PUT_VALUE(to, uint32_t, interface_id);
	return PUT_VALUE(PUT_VALUE(to, uint32_t, time_ns >> 32), uint32_t, time_ns);
}

char *end_block_comment(char *start, char *text, char *text_end)
{
	const uint16_t head[] = { PCAPNG_COMMENT, text_end - text };

	memcpy(text - sizeof(head), head, sizeof(head));
	memset(text_end, 0, 4);
	return end_block(start, text + PCAPNG_PADDED(head[1]));
}

char *put_block_comment(char *start, char *end, const char *comment)
{
	char *text = begin_block_comment(end);

	return end_block_comment(start, text,
				 mempcpy(text, comment, strnlen(comment, COMMENT_MAX)));
}

_Static_assert(PCAPNG_OPTION_ROOM(sizeof(PCAPNG_DROP_COMMENT PCAPNG_DROP_AT) +
				  2UL * IPRING_DROP_NAME_MAX) <= IPRING_DROP_OVERHEAD,
	       "callers leave no more room for the comment");

static char *put_drop_name(char *to, const char *label, const char *name)
{
	return mempcpy(stpcpy(to, label), name, strnlen(name, IPRING_DROP_NAME_MAX));
}

char *put_drop_comment(char *start, char *end, const struct ipring_packet *packet)
{
	char *text = begin_block_comment(end);
	char *to = put_drop_name(text, PCAPNG_DROP_COMMENT, packet->drop_reason);

	if (packet->drop_at)
		to = put_drop_name(to, PCAPNG_DROP_AT, packet->drop_at);
	return end_block_comment(start, text, to);
}

/* Where a block that end_block() has ended takes another option. */
static char *reopen_block(char *end)
{
	return end - 2 * sizeof(uint32_t);
}

char *put_block_options(char *start, char *end, const struct ipring_annotation *annotation)
{
	return end_block(start, mempcpy(reopen_block(end), annotation->bytes, annotation->len));
}

/* Steps from *at through an annotation's options. Returns the code, or PCAPNG_END at the end. */
static uint16_t next_option(const struct ipring_annotation *annotation, uint32_t *at,
			    const uint8_t **value, uint16_t *len)
{
	uint16_t head[2];

	if (!annotation || *at == annotation->len)
		return PCAPNG_END;
	memcpy(head, annotation->bytes + *at, sizeof(head));
	*value = annotation->bytes + *at + sizeof(head);
	*len = head[1];
	*at += PCAPNG_OPTION_ROOM(*len);
	return head[0];
}

/* The block has flags already, right after the packet, and may have them only once. */
static void add_packet_flags(char *start, const uint8_t *value)
{
	uint32_t captured, direction, flags;
	char *at;

	memcpy(&captured, start + PACKET_FIELDS_END - 2 * sizeof(uint32_t), sizeof(captured));
	at = start + PACKET_FIELDS_END + PCAPNG_PADDED(captured) + PCAPNG_OPTION_ROOM(0);
	memcpy(&direction, at, sizeof(direction));
	memcpy(&flags, value, sizeof(flags));
	memcpy(at, &(uint32_t){ (flags & ~3U) | direction }, sizeof(flags));
}

char *put_packet_annotation(char *start, char *end, const struct ipring_annotation *annotation)
{
	char *to = reopen_block(end);
	const uint8_t *value;
	uint32_t at = 0;

	for (uint16_t code, len; (code = next_option(annotation, &at, &value, &len));) {
		if (code == PCAPNG_EPB_FLAGS)
			add_packet_flags(start, value);
		else
			to = put_option(to, code, value, len);
	}
	return end_block(start, to);
}

char *put_annotation_block(char *start, const struct ipring_annotation *annotation)
{
	char *to = begin_block(start, annotation->block_type);

	return end_block(start, mempcpy(to, annotation->bytes, annotation->len));
}

char *put_section_block(char *start, const char *comment)
{
	const char application[] = "ipring " IPRING_VERSION;
	char *to = PUT_VALUE(begin_block(start, PCAPNG_SECTION), uint32_t, PCAPNG_BYTE_ORDER);

	to = PUT_VALUE(PUT_VALUE(to, uint16_t, 1), uint16_t, 0); /* version */
	to = PUT_VALUE(to, int64_t, -1);			 /* length unknown */
	if (comment)
		to = put_option(to, PCAPNG_COMMENT, comment, strnlen(comment, COMMENT_MAX));
	return end_block(start,
			 put_option(to, PCAPNG_SHB_USERAPPL, application, strlen(application)));
}

char *put_interface_block(char *start, const struct interface_block *interface)
{
	char *to = PUT_VALUE(begin_block(start, PCAPNG_INTERFACE), uint16_t, interface->link_type);
	const uint8_t *copied;
	uint32_t at = 0;

	to = PUT_VALUE(PUT_VALUE(to, uint16_t, 0), uint32_t, interface->snaplen);
	if (*interface->name)
		to = put_option(to, PCAPNG_IF_NAME, interface->name, strlen(interface->name));
	to = put_option(to, PCAPNG_IF_TSRESOL, &(uint8_t){ NANOSECONDS }, 1);
	if (interface->filter) {
		char value[STORED_FILTER_MAX + 1] = {
			0
		}; /* the first byte says that text follows */
		size_t len = strnlen(interface->filter, sizeof(value) - 1);

		memcpy(value + 1, interface->filter, len);
		to = put_option(to, PCAPNG_IF_FILTER, value, len + 1);
	}
	if (interface->comment)
		to = put_option(to, PCAPNG_COMMENT, interface->comment, strlen(interface->comment));
	for (uint16_t code, len; (code = next_option(interface->annotation, &at, &copied, &len));)
		if (code != PCAPNG_IF_FILTER || !interface->filter)
			to = put_option(to, code, copied, len);
	return end_block(start, to);
}

char *put_statistics_block(char *start, uint32_t interface_id, uint64_t time_ns, uint64_t dropped)
{
	char *to = put_interface_and_time(begin_block(start, PCAPNG_STATISTICS), interface_id,
					  time_ns);

	return end_block(start, put_option(to, PCAPNG_ISB_IFDROP, &dropped, sizeof(dropped)));
}

uint32_t link_header_growth(uint16_t link_type)
{
	return (link_type == LINKTYPE_ETHERNET ? ETHER_HDR_LEN : SLL2_HDR_LEN) + 2 * VLAN_TAG_LEN +
	       WRAPPER_MAX;
}

/* The 16 bits of a VLAN tag. Its priority is known only if the frame still has the tag. */
static uint16_t vlan_control(const struct ipring_packet *packet, size_t tag)
{
	uint16_t control = htons(packet->vlan[tag]);

	if (packet->link_len && packet->frame_captured >= packet->link_len)
		memcpy(&control, packet->frame + ETHER_HDR_LEN + tag * VLAN_TAG_LEN,
		       sizeof(control));
	return control;
}

/* Where Ethernet has IEEE 802.3's length, a cooked header has a number for what follows. */
static uint16_t type_field(const struct ipring_packet *packet, bool cooked)
{
	uint16_t type = packet->wrapper_len ? packet->wrapper_type : packet->ethertype;

	if (likely(type > ETH_DATA_LEN))
		return type;
	if (cooked)
		return packet->link_len ? LINUX_SLL_P_802_2 : type;
	return packet->link_len ? type : MIN(packet->wrapper_len + packet->len, ETH_DATA_LEN);
}

/*
 * Completes a link header that is made here: sets its EtherType field, at type, and appends the
 * VLAN tags and the encapsulation that the library found. All tags become 802.1Q, the only kind
 * that tcpdump reads behind a cooked header.
 */
static always_inline char *put_types(char *type, char *to, const struct ipring_packet *packet,
				     bool cooked)
{
	for (unsigned int i = 0; i < packet->vlan_count; i++) {
		memcpy(type, &(uint16_t){ htons(ETHERTYPE_VLAN) }, sizeof(uint16_t));
		type = PUT_VALUE(to, uint16_t, vlan_control(packet, i));
		to += VLAN_TAG_LEN;
	}
	memcpy(type, &(uint16_t){ htons(type_field(packet, cooked && !packet->vlan_count)) },
	       sizeof(uint16_t));
	return unlikely(packet->wrapper_len) ? mempcpy(to, packet->wrapper, packet->wrapper_len) :
					       to;
}

static uint8_t cooked_packet_type(const struct ipring_packet *packet)
{
	if (packet->link_role)
		return packet->link_role - 1;
	if (packet->direction != IPRING_IN)
		return packet->direction == IPRING_OUT ? LINUX_SLL_OUTGOING : PACKET_TYPE_UNKNOWN;
	if (!has_link_addresses(packet) || !(packet->frame[0] & 1))
		return LINUX_SLL_HOST;
	return memcmp(packet->frame, "\377\377\377\377\377\377", 6) != 0 ? LINUX_SLL_MULTICAST :
									   LINUX_SLL_BROADCAST;
}

static char *put_cooked_header(char *to, const struct ipring_packet *packet)
{
	struct sll2_header header = {
		.sll2_if_index = htonl(packet->iface->index),
		.sll2_hatype = htons(packet->iface->type),
		.sll2_pkttype = cooked_packet_type(packet),
	};

	if (has_link_addresses(packet)) {
		header.sll2_halen = ETHER_ADDR_LEN;
		memcpy(header.sll2_addr, packet->frame + ETHER_ADDR_LEN, ETHER_ADDR_LEN);
	}
	if (packet->link_address_len) {
		header.sll2_halen = packet->link_address_len;
		memcpy(header.sll2_addr, packet->link_address, packet->link_address_len);
	}
	memcpy(to, &header, sizeof(header));
	return put_types(to, to + sizeof(header), packet, true);
}

/* Takes the frame from replaced on, after the made bytes of a link header that are in the block. */
static always_inline char *put_packet_fields(char *start, uint32_t interface_id,
					     const struct ipring_packet *packet, uint32_t made,
					     uint32_t replaced)
{
	char *to = put_interface_and_time(begin_block(start, PCAPNG_PACKET), interface_id,
					  packet->time_ns);
	uint32_t captured = packet->frame_captured - MIN(replaced, packet->frame_captured);

	captured = MIN(captured, IPRING_SNAPLEN_MAX - made);
	to = PUT_VALUE(to, uint32_t, made + captured);
	to = PUT_VALUE(to, uint32_t, made + packet->frame_len - replaced);
	put_padded(to + made, packet->frame + replaced, captured);
	return put_option(to + PCAPNG_PADDED(made + captured), PCAPNG_EPB_FLAGS,
			  &(uint32_t){ packet->direction }, sizeof(uint32_t));
}

static __attribute__((noinline)) char *end_offloaded_block(char *start, char *to, uint16_t segments)
{
	char comment[sizeof(PCAPNG_SEGMENTS_COMMENT "65535")];
	int len = sprintf(comment, PCAPNG_SEGMENTS_COMMENT "%u", segments);

	return end_block(start, put_option(to, PCAPNG_COMMENT, comment, len));
}

static always_inline char *end_packet_block(char *start, char *to,
					    const struct ipring_packet *packet)
{
	return unlikely(packet->segments > 1) ? end_offloaded_block(start, to, packet->segments) :
						end_block(start, to);
}

char *put_packet_with_new_header(char *start, uint32_t interface_id, uint16_t link_type,
				 const struct ipring_packet *packet)
{
	char *frame = start + PACKET_FIELDS_END, *to;

	if (link_type != LINKTYPE_ETHERNET) {
		to = put_cooked_header(frame, packet);
	} else {
		memset(frame, 0, ETHER_ADDRS_LEN);
		if (packet->link_address_len == ETHER_ADDR_LEN)
			memcpy(frame + ETHER_ADDR_LEN, packet->link_address, ETHER_ADDR_LEN);
		to = put_types(frame + ETHER_ADDRS_LEN, frame + ETHER_HDR_LEN, packet, false);
	}
	to = put_packet_fields(start, interface_id, packet, to - frame, packet->link_len);
	return end_packet_block(start, to, packet);
}

char *put_packet_as_captured(char *start, uint32_t interface_id, const struct ipring_packet *packet)
{
	return end_packet_block(start, put_packet_fields(start, interface_id, packet, 0, 0),
				packet);
}
