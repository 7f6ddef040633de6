// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "link.h"

/* MPLS does not say what it carries, so this goes by the version in the first byte. */
static uint32_t type_behind_mpls(const uint8_t *labels, uint32_t captured, uint32_t *len)
{
	for (*len = MPLS_LABEL_LEN; *len < captured && *len <= MPLS_LABELS_MAX * MPLS_LABEL_LEN;
	     *len += MPLS_LABEL_LEN) {
		if (!(load_be32(labels + *len - MPLS_LABEL_LEN) & MPLS_BOTTOM))
			continue;
		if (labels[*len] >> 4 == 4)
			return TYPE_IPV4;
		return labels[*len] >> 4 == 6 ? TYPE_IPV6 : 0;
	}
	return 0;
}

void link_step_over_encap(struct link *link, const uint8_t *header, uint32_t captured,
			  struct ipring_packet *packet)
{
	uint32_t type = 0, len = 0, protocol;

	if (link->type == TYPE_PPPOE && captured >= PPPOE_LEN) {
		len = PPPOE_LEN;
		protocol = load_be16(header + PPPOE_LEN - 2);
		if (protocol == PPP_IPV4 || protocol == PPP_IPV6)
			type = protocol == PPP_IPV4 ? TYPE_IPV4 : TYPE_IPV6;
	} else if (IS_MPLS_TYPE(link->type)) {
		type = type_behind_mpls(header, captured, &len);
	} else if (link->type <= TYPE_LENGTH_MAX && captured >= SNAP_LEN &&
		   load_be32(header) == SNAP_START) {
		len = SNAP_LEN;
		type = load_be32(header + 4);
	}
	if (type != TYPE_IPV4 && type != TYPE_IPV6)
		return;
	packet->wrapper = header;
	packet->wrapper_type = link->type;
	packet->wrapper_len = len;
	link->type = type;
	link->len += len;
}
