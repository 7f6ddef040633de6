// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "file.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>

#include "error.h"

static bool parse_network(const char *text, size_t len, struct network *network)
{
	char copy[INET6_ADDRSTRLEN + sizeof("/128")] = "", *prefix = copy, *end;
	unsigned long bits;

	if (len >= sizeof(copy))
		return false;
	memcpy(copy, text, len);
	network->ipv6 = strchr(copy, ':');
	network->bits = network->ipv6 ? 128 : 32;
	if (inet_pton(network->ipv6 ? AF_INET6 : AF_INET, strsep(&prefix, "/"), network->address) !=
	    1)
		return false;
	if (!prefix)
		return true;
	bits = strtoul(prefix, &end, 10);
	if (*prefix < '0' || *end || bits > network->bits)
		return false;
	network->bits = bits;
	return true;
}

int local_parse(struct local_networks *local, const char *text, struct ipring_error *error)
{
	local->networks = calloc(strlen(text) / strlen("::") + 1, sizeof(*local->networks));
	if (!local->networks)
		return fail(error, -ENOMEM, "out of memory");
	do {
		size_t len = strcspn(text, ", ");

		if (!parse_network(text, len, &local->networks[local->count++]))
			return fail(error, -EINVAL,
				    "local: '%.*s' is not an IP address or a network such as "
				    "192.0.2.0/24 or 2001:db8::/32",
				    (int)len, text);
		text += len + strspn(text + len, ", ");
	} while (*text);
	return 0;
}

static bool contains(const struct network *network, const uint8_t *address)
{
	unsigned int whole = network->bits / 8, rest = network->bits % 8;

	for (unsigned int i = 0; i < whole; i++)
		if (address[i] != network->address[i])
			return false;
	return !rest || !((address[whole] ^ network->address[whole]) >> (8 - rest));
}

static bool is_local(const struct local_networks *local, const struct ipring_packet *packet,
		     const uint8_t *address)
{
	for (size_t i = 0; i < local->count; i++)
		if (local->networks[i].ipv6 == (packet->family == AF_INET6) &&
		    contains(&local->networks[i], address))
			return true;
	return false;
}

enum ipring_direction local_direction(const struct local_networks *local,
				      const struct ipring_packet *packet)
{
	bool from_here;

	if (!(packet->has & (IPRING_HAS_IP | IPRING_HAS_ARP)))
		return IPRING_UNDIRECTED;
	from_here = is_local(local, packet, packet->src);
	if (from_here == is_local(local, packet, packet->dst))
		return IPRING_UNDIRECTED;
	return from_here ? IPRING_OUT : IPRING_IN;
}
