// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "attach.h"

#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

#include "array.h"

#define FEATURES_MAX 256
#define BLOCK_BITS   32
#define BLOCKS_MAX   (FEATURES_MAX / BLOCK_BITS)

static bool ethtool(const struct offloads *offloads, uint32_t ifindex, void *command)
{
	struct ifreq request = { .ifr_ifindex = (int)ifindex };

	if (ioctl(offloads->socket_fd, SIOCGIFNAME, &request))
		return false;
	request.ifr_data = command;
	return ioctl(offloads->socket_fd, SIOCETHTOOL, &request) >= 0;
}

bool offloads_strip_vlan_tags(const struct offloads *offloads, uint32_t ifindex)
{
	struct ethtool_value flags = { .cmd = ETHTOOL_GFLAGS };

	return ethtool(offloads, ifindex, &flags) && flags.data & ETH_FLAG_RXVLAN;
}

static uint64_t find_wanted_bits(const struct offloads *offloads, uint32_t ifindex)
{
	union {
		struct ethtool_gstrings names;
		char room[sizeof(struct ethtool_gstrings) + FEATURES_MAX * ETH_GSTRING_LEN];
	} get = { .names = { .cmd = ETHTOOL_GSTRINGS, .string_set = ETH_SS_FEATURES } };
	uint64_t bits = 0;

	if (!ethtool(offloads, ifindex, &get))
		return 0;
	for (uint32_t bit = 0; bit < get.names.len && bit < 64; bit++) {
		const char *name = (const char *)get.names.data + bit * ETH_GSTRING_LEN;

		if (!strcmp(name, "rx-lro") || !strcmp(name, "rx-gro-hw"))
			bits |= 1ULL << bit;
	}
	return bits;
}

/* Sets *blocks to the number of words that this kernel's features take. */
static uint64_t read_requested(const struct offloads *offloads, uint32_t ifindex, uint32_t *blocks)
{
	union {
		struct ethtool_gfeatures all;
		char room[sizeof(struct ethtool_gfeatures) +
			  BLOCKS_MAX * sizeof(struct ethtool_get_features_block)];
	} get = { .room = { 0 } };

	get.all.cmd = ETHTOOL_GFEATURES;
	get.all.size = BLOCKS_MAX;
	ethtool(offloads, ifindex, &get);
	*blocks = get.all.size;
	return ((uint64_t)get.all.features[1].requested << BLOCK_BITS |
		get.all.features[0].requested) &
	       offloads->wanted;
}

void offloads_note(struct offloads *offloads, uint32_t ifindex)
{
	uint32_t blocks;
	uint64_t on;

	if (!offloads->wanted)
		offloads->wanted = find_wanted_bits(offloads, ifindex);
	on = read_requested(offloads, ifindex, &blocks);
	if (on && array_reserve(offloads->devices, offloads->capacity, offloads->count + 1))
		offloads->devices[offloads->count++] =
			(struct offloading_device){ .ifindex = ifindex, .on = on };
}

void offloads_compare(struct offloads *offloads)
{
	uint32_t blocks;

	for (size_t i = 0; i < offloads->count; i++) {
		struct offloading_device *device = &offloads->devices[i];

		if (device->lost != device->on)
			device->lost =
				device->on & ~read_requested(offloads, device->ifindex, &blocks);
	}
}

static void restore_each(const struct offloads *offloads)
{
	for (size_t i = 0; i < offloads->count; i++) {
		const struct offloading_device *device = &offloads->devices[i];
		union {
			struct ethtool_sfeatures all;
			char room[sizeof(struct ethtool_sfeatures) +
				  BLOCKS_MAX * sizeof(struct ethtool_set_features_block)];
		} set = { .room = { 0 } };

		if (!device->lost)
			continue;
		set.all.cmd = ETHTOOL_SFEATURES;
		read_requested(offloads, device->ifindex, &set.all.size);
		for (int block = 0; block < 2; block++)
			set.all.features[block].valid = set.all.features[block].requested =
				device->lost >> block * BLOCK_BITS;
		ethtool(offloads, device->ifindex, &set);
	}
}

/* Twice, since a device cannot have LRO until those that are stacked on it have it back. */
void offloads_restore(const struct offloads *offloads)
{
	restore_each(offloads);
	restore_each(offloads);
}
