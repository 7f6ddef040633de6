// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* A frame of one of the converted link types, in a buffer that ends where the frame does. */
#include "file/links/parsers.h"
#include "fuzz.h"

static void assert_inside(const void *bytes, size_t len, const uint8_t *frame, size_t size)
{
	assert(!bytes ||
	       ((const uint8_t *)bytes >= frame && (const uint8_t *)bytes + len <= frame + size));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static link_parser *const parsers[] = {
		parse_nflog,
		parse_pktap,
		parse_ppp,
		parse_pppd,
		parse_ppp_with_direction,
		parse_pppoe,
		parse_cisco_hdlc,
		parse_cisco_hdlc_with_direction,
		parse_wifi,
		parse_radiotap,
	};

	/* Each parser, in each byte order, on a whole frame and on one that was cut. */
	for (size_t i = 0; i < 4 * ARRAY_SIZE(parsers); i++) {
		struct parsed_link link = { .rest = { data, size, size + (i & 2 ? 100 : 0) },
					    .swapped = i & 1 };
		link_parser *parse = parsers[i / 4];

		do {
			if (parse(&link) == LINK_PACKET) {
				assert(link.rest.captured <= link.rest.len);
				assert_inside(link.rest.bytes, link.rest.captured, data, size);
				assert_inside(link.source, link.destination ? 6 : link.source_len,
					      data, size);
				assert_inside(link.destination, 6, data, size);
				assert_inside(link.name, link.name_len, data, size);
			}
			parse = parse_wifi_subframe;
		} while (link.subframes.len);
	}
	return 0;
}
