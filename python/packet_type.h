/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "module.h"

extern PyTypeObject packet_type;

/* A sniffer's drops, in a bytearray that its packets share, so that a Writer can record them. */
struct drop_counter {
	uint64_t dropped;
	uint64_t recorded; /* in files that are closed */
};

static inline struct drop_counter *drop_counter(PyObject *shared)
{
	return (struct drop_counter *)PyByteArray_AS_STRING(shared);
}

PyObject *origin_new(const char *name, PyObject *counter);

/* A copy of an owner, which its packets share. */
PyObject *shared_owner_new(const struct ipring_owner *owner);

static inline const struct ipring_owner *shared_owner(PyObject *shared)
{
	return (const struct ipring_owner *)PyBytes_AS_STRING(shared);
}

/* A copy that outlives the handler. owner is NULL if the packet has none. */
PyObject *packet_new(const struct ipring_packet *view, PyObject *origin, PyObject *owner,
		     uint32_t flags);
