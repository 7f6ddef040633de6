// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "convert.h"

#include <errno.h>
#include <inttypes.h>
#include <net/ethernet.h>
#include <net/if_arp.h>
#include <pcap/pcap.h>
#include <pcap/sll.h>
#include <stdlib.h>

#include "parsers.h"
#include "pcapng.h"
#include "source.h"

#define NAMED_INTERFACES_MAX 1024
#define COOKED_TYPE_UNKNOWN  0xff

struct conversion {
	int (*read_stored)(struct reader *reader, struct stored_frame *frame);
	struct stored_frame stored; /* the last, which may have subframes left */
	struct parsed_link link;
	struct file_interface nowhere; /* of the frames that are passed over */
	uint64_t passed_over[LINK_VERDICT_COUNT];
	uint8_t frame[FRAME_MAX];
};

/* For these, libpcap's numbers are also those in files. */
static const struct converter {
	uint32_t from, to;
	link_parser *parse;
} converters[] = {
	{ DLT_PPP, LINKTYPE_LINUX_SLL2, parse_ppp },
	{ DLT_PPP_SERIAL, LINKTYPE_LINUX_SLL2, parse_ppp },
	{ DLT_PPP_ETHER, LINKTYPE_LINUX_SLL2, parse_pppoe },
	{ DLT_PPP_PPPD, LINKTYPE_LINUX_SLL2, parse_pppd },
	{ DLT_PPP_WITH_DIR, LINKTYPE_LINUX_SLL2, parse_ppp_with_direction },
	{ DLT_C_HDLC, LINKTYPE_LINUX_SLL2, parse_cisco_hdlc },
	{ DLT_HDLC, LINKTYPE_LINUX_SLL2, parse_cisco_hdlc },
	{ DLT_C_HDLC_WITH_DIR, LINKTYPE_LINUX_SLL2, parse_cisco_hdlc_with_direction },
	{ DLT_NFLOG, LINKTYPE_LINUX_SLL2, parse_nflog },
	{ DLT_IEEE802_11, LINKTYPE_ETHERNET, parse_wifi },
	{ DLT_IEEE802_11_RADIO, LINKTYPE_ETHERNET, parse_radiotap },
	/* Its frames go to the interfaces that they name. macOS writes the second number. */
	{ DLT_PKTAP, LINKTYPE_PASSED_OVER, parse_pktap },
	{ DLT_USER2, LINKTYPE_PASSED_OVER, parse_pktap },
};

static void choose_converter(struct file_interface *interface)
{
	for (size_t i = 0; i < ARRAY_SIZE(converters) && !interface->converter; i++)
		if (converters[i].from == interface->link_type)
			interface->converter = &converters[i];
	if (!interface->converter)
		return;
	interface->link_type = interface->converter->to;
	if (interface->link_type == LINKTYPE_ETHERNET) {
		interface->iface.ethernet = true;
		interface->iface.type = ARPHRD_ETHER;
	}
}

static bool is_named_by(const struct file_interface *interface, const struct parsed_link *link)
{
	uint32_t stored = interface->converter ? interface->converter->from : interface->link_type;

	return stored == link->inner_link_type &&
	       !strncmp(interface->iface.name, link->name, link->name_len) &&
	       !interface->iface.name[link->name_len];
}

/* Moves a frame to the interface that its PKTAP header names, and takes the header off. */
static int enter_named_interface(struct reader *reader, const struct parsed_link *link,
				 struct stored_frame *frame)
{
	uint64_t ticks_per_second = frame->interface->ticks_per_second;

	frame->bytes = link->rest.bytes;
	frame->captured = link->rest.captured;
	frame->len = link->rest.len;
	for (uint32_t i = 1; i <= reader->named_count; i++) {
		frame->interface = &reader->interfaces[reader->interface_count - i];
		if (is_named_by(frame->interface, link))
			return 0;
	}
	if (reader->named_count == NAMED_INTERFACES_MAX)
		return damaged(reader, "PKTAP headers that name more than %d interfaces",
			       NAMED_INTERFACES_MAX);
	frame->interface = reader_add_interface(reader, link->inner_link_type, link->name,
						link->name_len, reader->host);
	if (!frame->interface)
		return -ENOMEM;
	/* A damaged file can give a packet this interface's number, and its time is read first. */
	frame->interface->ticks_per_second = ticks_per_second;
	reader->named_count++;
	choose_converter(frame->interface);
	return 0;
}

static uint32_t put_ethernet_header(uint8_t *to, const struct parsed_link *link)
{
	memcpy(to, link->destination, ETHER_ADDR_LEN);
	memcpy(to + ETHER_ADDR_LEN, link->source, ETHER_ADDR_LEN);
	store_be16(to + ETHER_ADDRS_LEN, link->type);
	return ETHER_LEN;
}

/* The stored frame carries the direction. No link here tells whom a frame was for. */
static uint32_t put_cooked_header(uint8_t *to, const struct parsed_link *link)
{
	struct sll2_header header = { .sll2_protocol = htobe16(link->type),
				      .sll2_if_index = htobe32(link->ifindex),
				      .sll2_hatype = htobe16(link->device_type ?: ARPHRD_NONE),
				      .sll2_pkttype = COOKED_TYPE_UNKNOWN,
				      .sll2_halen = link->source_len };

	if (link->source)
		memcpy(header.sll2_addr, link->source, link->source_len);
	memcpy(to, &header, sizeof(header));
	return sizeof(header);
}

/* Makes a frame of what the parser found. */
static void convert(struct conversion *conversion, enum link_verdict verdict,
		    struct stored_frame *frame)
{
	const struct parsed_link *link = &conversion->link;
	uint32_t header_len;

	*frame = conversion->stored;
	if (verdict != LINK_PACKET) {
		conversion->passed_over[verdict]++;
		frame->interface = &conversion->nowhere;
		return;
	}
	if (frame->interface->iface.ethernet)
		header_len = put_ethernet_header(conversion->frame, link);
	else
		header_len = put_cooked_header(conversion->frame, link);
	frame->bytes = conversion->frame;
	frame->captured = MIN(header_len + link->rest.captured, FRAME_MAX);
	frame->len = header_len + MIN(link->rest.len, UINT32_MAX - header_len);
	memcpy(conversion->frame + header_len, link->rest.bytes, frame->captured - header_len);
}

static enum link_verdict parse(struct reader *reader, struct stored_frame *frame)
{
	struct parsed_link *link = &reader->conversion->link;
	enum link_verdict verdict;

	*link = (struct parsed_link){
		.rest = { frame->bytes, frame->captured, MAX(frame->len, frame->captured) },
		.swapped = reader->swapped,
	};
	verdict = frame->interface->converter->parse(link);
	if (!frame->direction)
		frame->direction = link->direction;
	return verdict;
}

static int read_converted(struct reader *reader, struct stored_frame *frame)
{
	struct conversion *conversion = reader->conversion;
	struct parsed_link *link = &conversion->link;
	int err;

	if (link->subframes.len) {
		convert(conversion, parse_wifi_subframe(link), frame);
		return 0;
	}
	err = conversion->read_stored(reader, frame);
	if (err)
		return err;
	if (frame->interface - reader->interfaces >= reader->interface_count - reader->named_count)
		return damaged(reader, "a packet of an interface that was never described");
	/* This goes round twice at most, since PKTAP does not hold itself. */
	while (frame->interface->converter) {
		enum link_verdict verdict = parse(reader, frame);

		if (verdict != LINK_PACKET || !link->name) {
			conversion->stored = *frame;
			convert(conversion, verdict, frame);
			return 0;
		}
		err = enter_named_interface(reader, link, frame);
		if (err)
			return err;
	}
	return 0;
}

int conversion_prepare(struct reader *reader)
{
	struct file_interface *interface = &reader->interfaces[reader->interface_count - 1];

	choose_converter(interface);
	if (!interface->converter || reader->conversion)
		return 0;
	reader->conversion = calloc(1, sizeof(*reader->conversion));
	if (!reader->conversion)
		return -ENOMEM;
	reader->conversion->nowhere.link_type = LINKTYPE_PASSED_OVER;
	reader->conversion->read_stored = reader->read;
	reader->read = read_converted;
	return READ_CHANGED;
}

void conversion_report(const struct reader *reader, struct ipring *capture, const char *name)
{
	static const char *const kinds[LINK_VERDICT_COUNT] = {
		[LINK_DAMAGED] = "frames whose link header is cut short or damaged",
		[LINK_NO_PACKET] = "records that hold no packet",
		[LINK_UNKNOWN_INSIDE] = "PKTAP frames of unknown link types",
		[LINK_CONTROL] = "control frames of PPP or Cisco HDLC",
		[LINK_OTHER_PPP] = "PPP frames that are compressed, encrypted, multilink or not IP",
		[LINK_WIFI_NO_DATA] = "management, control or empty 802.11 frames",
		[LINK_WIFI_ENCRYPTED] = "encrypted 802.11 frames",
		[LINK_WIFI_FRAGMENT] = "fragments of 802.11 frames",
		[LINK_WIFI_BAD_FCS] = "802.11 frames with a bad check sequence",
	};

	for (size_t i = 0; reader->conversion && i < LINK_VERDICT_COUNT; i++)
		if (reader->conversion->passed_over[i])
			capture_notice(capture, "%s: passed over %" PRIu64 " %s", name,
				       reader->conversion->passed_over[i], kinds[i]);
}
