// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "direction.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>

#include "bytes.h"
#include "error.h"

static bool parse_network(const char *text, size_t len, struct network *network)
{
	char copy[sizeof("255.255.255.255/32")] = "", *prefix = copy, *end;
	unsigned long bits = 32;
	struct in_addr address;

	if (len >= sizeof(copy))
		return false;
	memcpy(copy, text, len);
	if (inet_pton(AF_INET, strsep(&prefix, "/"), &address) != 1)
		return false;
	if (prefix) {
		bits = strtoul(prefix, &end, 10);
		if (*prefix < '0' || *end || bits > 32)
			return false;
	}
	network->mask = UINT64_MAX << (32 - bits);
	network->address = ntohl(address.s_addr) & network->mask;
	return true;
}

int local_parse(struct local_networks *local, const char *text, struct ipring_error *error)
{
	local->networks = calloc(strlen(text) / strlen("0.0.0.0") + 1, sizeof(*local->networks));
	if (!local->networks)
		return fail(error, -ENOMEM, "out of memory");
	do {
		size_t len = strcspn(text, ", ");

		if (!parse_network(text, len, &local->networks[local->count++]))
			return fail(error, -EINVAL,
				    "local: '%.*s' is not an IPv4 address or a network such as "
				    "192.0.2.0/24",
				    (int)len, text);
		text += len + strspn(text + len, ", ");
	} while (*text);
	return 0;
}

static bool is_local(const struct local_networks *local, const uint8_t *address)
{
	for (size_t i = 0; i < local->count; i++)
		if ((load_be32(address) & local->networks[i].mask) == local->networks[i].address)
			return true;
	return false;
}

enum ipring_direction local_direction(const struct local_networks *local,
				      const struct ipring_packet *packet)
{
	bool from_here;

	if (!(packet->has & IPRING_HAS_IP))
		return IPRING_UNDIRECTED;
	from_here = is_local(local, packet->src);
	if (from_here == is_local(local, packet->dst))
		return IPRING_UNDIRECTED;
	return from_here ? IPRING_OUT : IPRING_IN;
}
