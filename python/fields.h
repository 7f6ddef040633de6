/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* What a Packet holds, and how its fields become Python objects when they are read. */
#include "module.h"

/* An interface's name is kept as a tuple of its text and its bytes, which packets share. */
#define INTERFACE_NAME_TEXT(names)  PyTuple_GET_ITEM(names, 0)
#define INTERFACE_NAME_BYTES(names) PyTuple_GET_ITEM(names, 1)

struct packet {
	PyVarObject head;
	PyObject *names;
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

typedef PyObject *packet_maker(const struct ipring_packet *view, PyObject *names, PyObject *owner,
			       uint32_t flags);

/* Call once, before any field is read. Packet.inner is made by maker. */
void fields_init(packet_maker *maker);

extern PyGetSetDef packet_attributes[];
PyObject *packet_to_dict(PyObject *self, PyObject *args, PyObject *keywords);
