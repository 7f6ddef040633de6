/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Tells the packets that IPsec has decrypted, so that flows can count each only once. */
#ifndef IPRING_IPSEC_H
#define IPRING_IPSEC_H

static __always_inline bool marks_decrypted(const struct frame *frame)
{
	return !frame->xdp && frame->direction == RECORD_IN && settings.mark_decrypted;
}

static __always_inline bool is_ipsec(const struct packet *packet, __u64 protocol)
{
	if (protocol == IPPROTO_UDP)
		return transport_u16(packet, 2) == ESP_IN_UDP_PORT;
	return protocol == IPPROTO_ESP || protocol == IPPROTO_AH;
}

/*
 * IPsec hands a tunnel's packet to the interface a second time, once it is decrypted. Asking is
 * dear, so it begins only when the first time has been seen.
 */
static __always_inline bool is_decrypted(const struct frame *frame)
{
	struct bpf_xfrm_state state;

	return unlikely(ONCE(control.saw_ipsec)) &&
	       !bpf_skb_get_xfrm_state(frame->ctx, 0, &state, sizeof(state), 0);
}

#endif
