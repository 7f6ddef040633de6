/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What a Packet and a FlowRecord hold, and how their fields become Python objects when they are
 * read. */
#include "module.h"

/* An origin is a tuple of what the packets from one interface of one sniffer share. */
#define ORIGIN_NAME(origin)	    PyTuple_GET_ITEM(origin, 0)
#define ORIGIN_NAME_BYTES(origin)   PyTuple_GET_ITEM(origin, 1)
#define ORIGIN_DROP_COUNTER(origin) PyTuple_GET_ITEM(origin, 2)

struct packet {
	PyVarObject head;
	PyObject *origin;
	PyObject *owner; /* holds what view.owner points to, or is NULL */
	uint32_t flags;	 /* for ipring_inner() */
	struct ipring_interface iface;
	struct ipring_packet view; /* points into iface and bytes */
	uint8_t bytes[];
};

#define VIEW(self) (&((struct packet *)(self))->view)

static inline PyObject *bytes_of(const uint8_t *bytes, size_t len)
{
	return PyBytes_FromStringAndSize((const char *)bytes, (Py_ssize_t)len);
}

typedef PyObject *packet_maker(const struct ipring_packet *view, PyObject *origin, PyObject *owner,
			       uint32_t flags);

/* Call once, before any field is read. Packet.inner is made by maker. */
void fields_init(packet_maker *maker);

extern PyGetSetDef packet_attributes[];
PyObject *packet_to_dict(PyObject *self, PyObject *args, PyObject *keywords);

struct record {
	PyVarObject head;
	PyObject *iface; /* holds what view.iface points to, or is NULL */
	struct ipring_flow_record view;
	struct ipring_interval interval;
	struct ipring_tcp_counts tcp;
	_Alignas(void *) char rest[]; /* the kernel's drops, the owner and the server name */
};

extern PyGetSetDef record_attributes[];
PyObject *record_to_dict(PyObject *self, PyObject *none);
