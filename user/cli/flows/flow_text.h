/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The words for a flow record's parts, which its line, the screen and the metrics share. */
#include "cli.h"
#include "escape.h"
#include "flow_fields.h"
#include "format/append.h"
#include "format/format.h"

enum { IN = IPRING_FLOW_IN, OUT = IPRING_FLOW_OUT };

#define INTERFACE_NAME_SIZE sizeof(((struct ipring_flow_interface *)NULL)->name)
#define INTERFACES_MAX	    (UINT16_MAX + 1)

static inline char *put_end(char *to, const struct ipring_flow_key *key, const uint8_t *address,
			    bool has_address, uint16_t port, bool has_port)
{
	if (!has_address)
		return has_port ? put_u32(PUT(to, "*:"), port) : PUT(to, "-");
	if (key->parts & IPRING_KEY_MAC)
		return put_mac(to, address);
	return put_endpoint(to, (struct address){ address, key->parts & IPRING_KEY_IPV6 }, has_port,
			    port);
}

/* The address and the port, as far as the key has them; "-" if neither. */
static inline char *put_local_end(char *to, const struct ipring_flow_key *key)
{
	return put_end(to, key, key->local, key->parts & IPRING_KEY_LOCAL, key->local_port,
		       key->parts & IPRING_KEY_LOCAL_PORT);
}

static inline char *put_remote_end(char *to, const struct ipring_flow_key *key)
{
	return put_end(to, key, key->remote, key->parts & IPRING_KEY_REMOTE, key->remote_port,
		       key->parts & IPRING_KEY_REMOTE_PORT);
}

/* The name of the IP protocol or the EtherType, or "other". */
static inline char *put_key_protocol(char *to, const struct ipring_flow_key *key)
{
	if (key->parts & IPRING_KEY_OTHER)
		return PUT(to, "other");
	if (key->parts & IPRING_KEY_ETHERTYPE)
		return put_ethertype(to, key->ethertype);
	return put_snippet(to, &protocols[key->proto]);
}

/* As "vxlan:42" or "ipip"; "-" for none. */
static inline char *put_record_tunnel(char *to, const struct ipring_flow_record *record)
{
	to = stpcpy(to, ipring_tunnel_name(record->tunnel.type) ?: "-");
	return record->tunnel.has_id ? put_u32(PUT(to, ":"), record->tunnel.id) : to;
}
