// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* TIME IFACE DIR PROTO SOURCE > DESTINATION LEN DETAILS */
#include "print.h"

#include "text_fields.h"

#define COLOUR_IN  "\033[32m"
#define COLOUR_OUT "\033[36m"

enum { IFACE_WIDTH = 5, PROTO_WIDTH = 4, ENDPOINT_WIDTH = 21, LEN_WIDTH = 5 };

/* A frame that is neither IP nor ARP shows its MAC addresses as source and destination. */
static char *put_other_end(char *to, const struct ipring_packet *packet, bool source)
{
	const uint8_t *mac = has_link_addresses(packet) ? packet->frame : NULL;

	if (source)
		mac = source_mac(packet);
	return is_not_ip(packet) && mac ? put_mac(to, mac) : PUT(to, "-");
}

static always_inline char *put_packet_end(char *to, const struct ipring_packet *packet, bool source)
{
	if (unlikely(!(packet->has & (IPRING_HAS_IP | IPRING_HAS_ARP))))
		return put_other_end(to, packet, source);
	return put_endpoint(to, address_in(packet, source ? packet->src : packet->dst),
			    packet->has & IPRING_HAS_PORTS, source ? packet->sport : packet->dport);
}

static inline char *put_protocol(char *to, const struct ipring_packet *packet)
{
	if (likely(packet->has & IPRING_HAS_IP))
		return put_snippet(to, &protocols[packet->proto]);
	return is_not_ip(packet) ? put_ethertype(to, packet->ethertype) : PUT(to, "-");
}

static always_inline char *put_part(char *to, const struct lines *lines,
				    const struct ipring_packet *p, unsigned int has,
				    enum text_part here)
{
	const struct lines_options *asked = lines->options;

	BASIC_FIELDS(TEXT_FIELD, TEXT_FIELD)
	EXTRA_FIELDS(TEXT_FIELD, TEXT_FIELD)
	return to;
}

/* Not inlined, so that a line without options has the registers to itself. */
static __attribute__((noinline)) char *put_extras(char *to, const struct lines *lines,
						  const struct ipring_packet *packet)
{
	unsigned int has = packet->has;

	to = put_part(to, lines, packet, has, AT_LINK);
	if (lines->options->verbose) {
		to = put_part(to, lines, packet, has, AT_VERBOSE_IP);
		to = put_part(to, lines, packet, has, AT_VERBOSE_TRANSPORT);
	}
	return put_part(to, lines, packet, has, AT_END);
}

static char *format_owner(char *to, struct lines *lines, const struct ipring_packet *p)
{
	const struct lines_options *asked = lines->options;
	const enum text_part here = AT_OWNER;

	OWNER_FIELDS(TEXT_FIELD, TEXT_FIELD)
	return to;
}

static always_inline char *put_own_details(char *to, const struct lines *lines,
					   const struct ipring_packet *packet)
{
	unsigned int has = packet->has;

	if (has & IPRING_HAS_TCP && likely(!lines->options->quiet))
		to = put_part(to, lines, packet, has, AT_TCP);
	to = put_part(to, lines, packet, has, AT_TRANSPORT);
	to = put_part(to, lines, packet, has, AT_FRAGMENT);
	return put_part(to, lines, packet, has, AT_NOTES);
}

/* Each tunnel, and then the packet in it, from the protocol column on. */
static __attribute__((noinline)) char *put_tunnels(char *to, const struct lines *lines,
						   const struct ipring_packet *p)
{
	static const char *const id_labels[] = { [IPRING_TUNNEL_VXLAN] = " vni=",
						 [IPRING_TUNNEL_GENEVE] = " vni=",
						 [IPRING_TUNNEL_GRE] = " key=",
						 [IPRING_TUNNEL_ERSPAN] = " session=",
						 [IPRING_TUNNEL_GTP] = " teid=" };
	struct ipring_packet layers[IPRING_TUNNEL_DEPTH_MAX];

	for (struct ipring_packet *inner = layers;
	     inner < layers + ARRAY_SIZE(layers) &&
	     ipring_inner(p, lines->options->tunnels, inner, sizeof(*inner));
	     p = inner++) {
		to = stpcpy(PUT(to, " "), ipring_tunnel_name(inner->tunnel.type));
		if (inner->tunnel.has_id) {
			to = stpcpy(to, id_labels[inner->tunnel.type]);
			to = put_u32(to, inner->tunnel.id);
		}
		to = put_protocol(PUT(to, " "), inner);
		to = put_packet_end(PUT(to, " "), inner, true);
		to = put_packet_end(PUT(to, " > "), inner, false);
		to = put_u32(PUT(to, " "), inner->len);
		to = put_extras(put_own_details(to, lines, inner), lines, inner);
	}
	return to;
}

static always_inline char *put_details(char *to, struct lines *lines,
				       const struct ipring_packet *packet)
{
	to = put_own_details(to, lines, packet);
	if (unlikely(packet->owner))
		to = put_owner(to, lines, packet, format_owner);
	if (likely(!lines->extras))
		return to;
	to = put_extras(to, lines, packet);
	return lines->options->tunnels ? put_tunnels(to, lines, packet) : to;
}

/* Ends the column from start to end, on a terminal at its full width. */
static inline char *end_column(char *start, char *end, int width, bool align)
{
	while (align && end < start + width)
		*end++ = ' ';
	return PUT(end, " ");
}

static inline char *put_direction(char *to, const struct lines *lines, uint8_t direction,
				  bool align)
{
	static const char names[][4] = {
		[IPRING_UNDIRECTED] = "-   ", [IPRING_IN] = "in  ", [IPRING_OUT] = "out "
	};
	bool colour = align && lines->colour && direction != IPRING_UNDIRECTED;

	if (colour)
		to = direction == IPRING_IN ? PUT(to, COLOUR_IN) : PUT(to, COLOUR_OUT);
	memcpy(to, names[direction], 4);
	/* With its space, "-" takes 2 bytes, "in" 3 and "out" 4. */
	to += align ? 4 : 2 + direction;
	return colour ? PUT(to, COLOUR_OFF) : to;
}

/* As ip(8) shows an index whose name it does not know. */
static inline char *put_nameless_interface(char *to, const struct ipring_interface *iface)
{
	return iface->index ? put_u32(PUT(to, "if"), iface->index) : PUT(to, "-");
}

/* All that follows the time, without the newline. */
static always_inline char *put_line(char *to, struct lines *lines,
				    const struct ipring_packet *packet, bool align)
{
	char *end = put_interface_name(to, lines, packet->iface, ESCAPE_COLUMN);

	if (unlikely(end == to))
		end = put_nameless_interface(to, packet->iface);
	to = end_column(to, end, IFACE_WIDTH, align);
	to = put_direction(to, lines, packet->direction, align);
	end = put_protocol(to, packet);
	to = end_column(to, end, PROTO_WIDTH, align);
	end = put_packet_end(to, packet, true);
	to = PUT(end_column(to, end, ENDPOINT_WIDTH, align), "> ");
	end = put_packet_end(to, packet, false);
	to = end_column(to, end, ENDPOINT_WIDTH, align);
	to = end_column(to, put_u32(to, packet->len), LEN_WIDTH, align) - 1;
	return put_details(to, lines, packet);
}

void text_packet(void *ctx, const struct ipring_packet *packet)
{
	struct lines *lines = ctx;
	char *to = put_absolute_time(lines->output.cursor, lines, packet->time_ns, false);

	output_commit(&lines->output, PUT(put_line(PUT(to, " "), lines, packet, false), "\n"));
}

void shaped_text_packet(void *ctx, const struct ipring_packet *packet)
{
	struct lines *lines = ctx;
	char *to = put_line_start(lines->output.cursor, lines, packet->time_ns);

	to = put_line(to, lines, packet, lines->align);
	if (lines->options->bytes_style)
		commit_several_lines(lines,
				     PUT(put_packet_bytes(to, lines->options, packet), "\n"));
	else
		output_commit(&lines->output, PUT(to, "\n"));
}
