// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* One JSON object a packet. A key that does not apply is left out. */
#include <netinet/ip_icmp.h>

#include "spellings.h"

static inline char *put_ip(char *to, const struct ipring_packet *packet)
{
	to = put_snippet(PUT(to, ",\"proto\":\""), &protocols[packet->proto]);
	to = put_ipv4(PUT(to, "\",\"src\":\""), packet->src);
	to = put_ipv4(PUT(to, "\",\"dst\":\""), packet->dst);
	to = PUT(to, "\"");
	if (packet->has & IPRING_HAS_PORTS) {
		to = put_u32(PUT(to, ",\"sport\":"), packet->sport);
		to = put_u32(PUT(to, ",\"dport\":"), packet->dport);
	}
	to = put_u32(PUT(to, ",\"len\":"), packet->len);
	to = put_small(PUT(to, ",\"ttl\":"), packet->ttl);
	to = put_u32(PUT(to, ",\"id\":"), packet->id);
	to = put_small(PUT(to, ",\"dscp\":"), packet->dscp);
	to = put_small(PUT(to, ",\"ecn\":"), packet->ecn);
	to = packet->dont_fragment ? PUT(to, ",\"df\":true") : PUT(to, ",\"df\":false");
	if (unlikely(packet->more_fragments || packet->fragment_offset)) {
		to = packet->more_fragments ? PUT(to, ",\"mf\":true") : PUT(to, ",\"mf\":false");
		to = put_u32(PUT(to, ",\"frag_offset\":"), packet->fragment_offset);
	}
	return to;
}

static inline char *put_tcp(char *to, const struct lines *lines, const struct ipring_packet *packet)
{
	to = put_snippet(PUT(to, ",\"tcp_flags\":\""), &lines->tcp_flags[packet->tcp.flags]);
	to = put_u32(PUT(to, "\",\"seq\":"), packet->tcp.seq);
	if (packet->tcp.flags & IPRING_TCP_ACK)
		to = put_u32(PUT(to, ",\"ack\":"), packet->tcp.ack);
	return put_u32(PUT(to, ",\"window\":"), packet->tcp.window);
}

static char *put_icmp(char *to, const struct ipring_packet *packet)
{
	const char *name = ipring_icmp_name(packet);

	to = put_small(PUT(to, ",\"icmp_type\":"), packet->icmp.type);
	to = put_small(PUT(to, ",\"icmp_code\":"), packet->icmp.code);
	if (name)
		to = PUT(stpcpy(PUT(to, ",\"icmp_name\":\""), name), "\"");
	if (packet->icmp.type != ICMP_ECHO && packet->icmp.type != ICMP_ECHOREPLY)
		return to;
	to = put_u32(PUT(to, ",\"icmp_id\":"), packet->icmp.id);
	return put_u32(PUT(to, ",\"icmp_seq\":"), packet->icmp.seq);
}

void json_packet(void *ctx, const struct ipring_packet *packet)
{
	struct lines *lines = ctx;
	char *to = PUT(lines->output.cursor, "{\"time\":\"");

	to = put_rfc3339(to, &lines->second, packet->time_ns);
	if (likely(*packet->iface->name))
		to = put_interface_name(PUT(to, "\",\"iface\":\""), lines, packet->iface,
					ESCAPE_JSON);
	if (packet->direction == IPRING_IN)
		to = PUT(to, "\",\"dir\":\"in");
	else if (packet->direction == IPRING_OUT)
		to = PUT(to, "\",\"dir\":\"out");
	to = PUT(to, "\"");
	if (unlikely(!*packet->iface->name) && packet->iface->index)
		to = put_u32(PUT(to, ",\"ifindex\":"), packet->iface->index);

	if (likely(packet->has & IPRING_HAS_IP))
		to = put_ip(to, packet);
	else
		to = put_u32(PUT(to, ",\"len\":"), packet->len);
	if (packet->has & IPRING_HAS_TCP)
		to = put_tcp(to, lines, packet);
	else if (packet->has & IPRING_HAS_ICMP)
		to = put_icmp(to, packet);
	if (packet->vlan_count) {
		for (unsigned int i = 0; i < packet->vlan_count; i++)
			to = put_small(i ? PUT(to, ",") : PUT(to, ",\"vlan\":["), packet->vlan[i]);
		to = PUT(to, "]");
	}
	if (packet->segments > 1)
		to = put_u32(PUT(to, ",\"segs\":"), packet->segments);
	if (unlikely(packet->fragments))
		to = put_u32(PUT(to, ",\"fragments\":"), packet->fragments);
	if (unlikely(packet->malformed))
		to = PUT(stpcpy(PUT(to, ",\"malformed\":\""), packet->malformed), "\"");
	if (unlikely(lines->extras))
		to = put_json_extras(to, lines, packet);
	output_commit(&lines->output, PUT(to, "}\n"));
}
