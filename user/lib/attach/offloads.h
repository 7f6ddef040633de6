/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/*
 * Generic XDP turns off LRO and hardware GRO, on its device and on those beneath it, and the kernel
 * never turns them on again. These calls restore them.
 */
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct offloads {
	int socket_fd;	 /* any socket of the network namespace, borrowed */
	uint64_t wanted; /* the two features' bits, which differ between kernels; 0 until known */
	struct offloading_device {
		uint32_t ifindex;
		uint64_t on, lost;
	} * devices;
	size_t count, capacity;
};

/* Before attaching: notes what the device has on. */
void offloads_note(struct offloads *offloads, uint32_t ifindex);
/* After attaching: notes what has gone off. */
void offloads_compare(struct offloads *offloads);
/* After detaching from all. */
void offloads_restore(const struct offloads *offloads);

/* Whether the device takes VLAN tags out of the frames that it receives. */
bool offloads_strip_vlan_tags(const struct offloads *offloads, uint32_t ifindex);
