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
	if (!packet || PyList_Append(self->items, packet))
		ipring_break(self->capture);
	Py_XDECREF(packet);
}

static int keep_records(void *ctx, struct ipring_flows *flows,
			const struct ipring_interval *Py_UNUSED(interval))
{
	struct sniffer *self = ctx;
	int count = ipring_flows_select(flows, NULL);
	PyObject *iface = NULL; /* records in a row share a copy of their interface */
	uint16_t interface = 0;

	for (int i = 0; i < count && !PyErr_Occurred(); i++) {
		const struct ipring_flow_record *view = ipring_flows_record(flows, i);
		PyObject *record = NULL;

		if (!view->iface)
			Py_CLEAR(iface);
		else if (!iface || view->key.interface != interface)
			Py_XSETREF(iface, PyBytes_FromStringAndSize((const char *)view->iface,
								    sizeof(*view->iface)));
		interface = view->key.interface;
		if (iface || !view->iface)
			record = record_new(view, iface);
		if (record)
			PyList_Append(self->items, record);
		Py_XDECREF(record);
	}
	Py_XDECREF(iface);
	return PyErr_Occurred() ? -ENOMEM : Py_MIN(count, 0);
}

/* Returns whether the user gave any callback. */
static bool set_packet_handlers(struct sniffer *self, struct arguments *arguments)
{
	struct ipring_options *options = &arguments->options;
	ipring_handler *handlers[DIRECTIONS] = { &options->on_undirected, &options->on_incoming,
						 &options->on_outgoing };
	bool any_callback = false;

	for (uint32_t direction = 0; direction < DIRECTIONS; direction++) {
		self->callbacks[direction] = arguments->callbacks[direction];
		Py_XINCREF(self->callbacks[direction]);
		any_callback |= !!self->callbacks[direction];
	}
	for (uint32_t direction = 0; direction < DIRECTIONS; direction++) {
		if (arguments->direction && arguments->direction != direction)
			continue;
		if (!any_callback)
			*handlers[direction] = keep_packet;
		else if (self->callbacks[direction])
			*handlers[direction] = call_back;
	}
	return any_callback;
}

int set_handlers(struct sniffer *self, struct arguments *arguments)
{
	struct ipring_options *options = &arguments->options;
	bool any_callback = arguments->taker == SNIFFER && set_packet_handlers(self, arguments);

	if (arguments->taker == FLOWS && arguments->direction)
		options->directions = 1 << arguments->direction;
	arguments->flows.on_interval = keep_records;
	options->on_notice = keep_notice;
	options->ctx = arguments->flows.ctx = self;
	self->notices = PyList_New(0);
	self->drop_counter = PyByteArray_FromStringAndSize(
		(const char *)&(struct drop_counter){ 0 }, sizeof(struct drop_counter));
	self->items = any_callback ? NULL : PyList_New(0);
	return PyErr_Occurred() ? -1 : 0;
}
