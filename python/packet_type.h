/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#include "module.h"

extern PyTypeObject packet_type;

/* An interface's name, in the form that packet_new() takes. */
PyObject *interface_names_new(const char *name);

/* The same for an owner: a copy that its packets share. */
PyObject *shared_owner_new(const struct ipring_owner *owner);

static inline const struct ipring_owner *shared_owner(PyObject *shared)
{
	return (const struct ipring_owner *)PyBytes_AS_STRING(shared);
}

/* A copy that outlives the handler. owner is NULL if the packet has none. */
PyObject *packet_new(const struct ipring_packet *view, PyObject *names, PyObject *owner,
		     uint32_t flags);
