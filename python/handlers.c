// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "handlers.h"

#include <sys/socket.h>

#include "exceptions.h"
#include "packet_type.h"

static Py_ssize_t address_len_of(const struct ipring_packet *packet)
{
	if (!packet->has)
		return 0;
	return packet->family == AF_INET6 ? 16 : 4;
}

static void call_back(void *ctx, const struct ipring_packet *packet)
{
	struct sniffer *self = ctx;
	Py_ssize_t address_len = address_len_of(packet);
	PyObject *args[] = { PyBytes_FromStringAndSize((const char *)packet->src, address_len),
			     PyBytes_FromStringAndSize((const char *)packet->dst, address_len),
			     PyBytes_FromStringAndSize((const char *)packet->ip,
						       packet->captured) };
	PyObject *result = NULL;

	if (args[0] && args[1] && args[2])
		result = PyObject_Vectorcall(self->callbacks[packet->direction], args, 3, NULL);
	for (int i = 0; i < 3; i++)
		Py_XDECREF(args[i]);
	if (!result || self->closing)
		ipring_break(self->capture);
	Py_XDECREF(result);
}

/* Borrowed. NULL with an exception set. */
static PyObject *share_owner(struct sniffer *self, const struct ipring_owner *owner)
{
	PyObject **shared = &self->owners[owner->slot % SHARED_OWNERS];

	if (!*shared || shared_owner(*shared)->serial != owner->serial)
		Py_XSETREF(*shared, shared_owner_new(owner));
	return *shared;
}

/* Likewise. */
static PyObject *share_origin(struct sniffer *self, const struct ipring_interface *iface)
{
	struct shared_origin *shared = &self->origins[iface->slot % SHARED_ORIGINS];

	if (!shared->origin || shared->serial != iface->serial) {
		Py_XSETREF(shared->origin, origin_new(iface->name, self->drop_counter));
		shared->serial = iface->serial;
	}
	return shared->origin;
}

static void keep_packet(void *ctx, const struct ipring_packet *view)
{
	struct sniffer *self = ctx;
	PyObject *owner = view->owner ? share_owner(self, view->owner) : NULL, *packet = NULL;
	PyObject *origin = owner || !view->owner ? share_origin(self, view->iface) : NULL;

	if (origin)
		packet = packet_new(view, origin, owner, self->flags);
	if (!packet || PyList_Append(self->packets, packet))
		ipring_break(self->capture);
	Py_XDECREF(packet);
}

int set_handlers(struct sniffer *self, struct arguments *arguments)
{
	struct ipring_options *options = &arguments->options;
	ipring_handler *handlers[DIRECTIONS] = { &options->on_undirected, &options->on_incoming,
						 &options->on_outgoing };
	bool any_callback = false;

	for (int direction = 0; direction < DIRECTIONS; direction++) {
		self->callbacks[direction] = arguments->callbacks[direction];
		Py_XINCREF(self->callbacks[direction]);
		any_callback |= !!self->callbacks[direction];
	}
	for (int direction = 0; direction < DIRECTIONS; direction++) {
		if (arguments->direction && arguments->direction != direction)
			continue;
		if (!any_callback)
			*handlers[direction] = keep_packet;
		else if (self->callbacks[direction])
			*handlers[direction] = call_back;
	}
	options->on_notice = keep_notice;
	options->ctx = self;
	self->notices = PyList_New(0);
	self->drop_counter = PyByteArray_FromStringAndSize(
		(const char *)&(struct drop_counter){ 0 }, sizeof(struct drop_counter));
	self->packets = any_callback ? NULL : PyList_New(0);
	return PyErr_Occurred() ? -1 : 0;
}
