// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "print.h"

#include <linux/if_ether.h>

#include "format/append.h"

enum { ROW_BYTES = 16, ROW_HEX_WIDTH = ROW_BYTES / 2 * 5 };

/* Signed, so that what is beyond ASCII compares as less than a space. */
typedef signed char row_vector __attribute__((vector_size(ROW_BYTES)));

/* Copies a row's worth of bytes, with a dot for each that could control a terminal. */
static always_inline void copy_visible(char *to, const void *bytes, bool keep_blanks)
{
	row_vector row, kept;

	memcpy(&row, bytes, sizeof(row));
	kept = (row > ' ') & (row <= '~');
	if (keep_blanks)
		kept |= (row == ' ') | (row == '\t') | (row == '\n');
	row = (row & kept) | ('.' & ~kept);
	memcpy(to, &row, sizeof(row));
}

static always_inline char *put_visible(char *to, const uint8_t *bytes, size_t len, bool keep_blanks)
{
	for (; len >= ROW_BYTES; len -= ROW_BYTES, bytes += ROW_BYTES, to += ROW_BYTES)
		copy_visible(to, bytes, keep_blanks);
	/* There is room to spare after the output, but not after the packet. */
	if (len)
		copy_visible(to, memcpy(to, bytes, len), keep_blanks);
	return to + len;
}

/* tcpdump leaves out a carriage return before a newline, and one among the last two bytes. */
static char *put_ascii(char *to, const uint8_t *bytes, size_t len)
{
	const uint8_t *end = bytes + len, *cr;

	to = PUT(to, "\n");
	for (; (cr = memchr(bytes, '\r', end - bytes)); bytes = cr + 1) {
		to = put_visible(to, bytes, cr - bytes, true);
		if (end - cr > 2 && cr[1] != '\n')
			to = PUT(to, ".");
	}
	return put_visible(to, bytes, end - bytes, true);
}

static always_inline char *put_hex_row(char *to, const uint8_t *bytes, size_t offset, size_t len,
				       bool with_ascii)
{
	char *hex;

	to = put_hex(PUT(to, "\n\t0x"), offset >> 16, offset > UINT16_MAX);
	to = put_hex_byte(put_hex_byte(to, offset >> 8), offset);
	to = hex = PUT(to, ": ");
	bytes += offset;
	memset(hex, ' ', ROW_HEX_WIDTH + 2);
#pragma GCC unroll 8
	for (size_t i = 0; i + 1 < len; i += 2)
		to = put_hex_byte(put_hex_byte(to + 1, bytes[i]), bytes[i + 1]);
	if (len % 2)
		to = put_hex_byte(to + 1, bytes[len - 1]);
	return with_ascii ? put_visible(hex + ROW_HEX_WIDTH + 2, bytes, len, false) : to;
}

static char *put_hex_rows(char *to, const uint8_t *bytes, size_t len, bool with_ascii)
{
	size_t offset = 0;

	for (; offset + ROW_BYTES <= len; offset += ROW_BYTES)
		to = put_hex_row(to, bytes, offset, ROW_BYTES, with_ascii);
	return offset < len ? put_hex_row(to, bytes, offset, len - offset, with_ascii) : to;
}

static size_t llc_header_len(const uint8_t *llc, size_t captured)
{
	enum { SNAP = 0xaa, RAW_IPX = 0xff, UNNUMBERED = 3 };

	if (captured < 3)
		return captured;
	if (llc[0] == RAW_IPX && llc[1] == RAW_IPX)
		return 0;
	if (llc[0] == SNAP && llc[1] == SNAP && llc[2] == UNNUMBERED)
		return 8;
	return (llc[2] & UNNUMBERED) == UNNUMBERED ? 3 : 4;
}

/* To tcpdump, VLAN tags, LLC and SNAP are part of the link header, but PPPoE and MPLS are not. */
static size_t link_header_len(const struct ipring_packet *packet)
{
	if (!packet->link_len)
		return 0;
	if (packet->wrapper_len && packet->wrapper_type > ETH_DATA_LEN)
		return packet->link_len - packet->wrapper_len;
	if (packet->ethertype <= ETH_DATA_LEN)
		return packet->link_len + llc_header_len(packet->ip, packet->captured);
	return packet->link_len;
}

char *put_packet_bytes(char *to, const struct lines_options *options,
		       const struct ipring_packet *packet)
{
	size_t start = options->bytes_with_link ? 0 : link_header_len(packet);

	if (start >= packet->frame_captured)
		return to;
	if (options->bytes_style == BYTES_ASCII)
		return put_ascii(to, packet->frame + start, packet->frame_captured - start);
	return put_hex_rows(to, packet->frame + start, packet->frame_captured - start,
			    options->bytes_style == BYTES_HEX_ASCII);
}
