// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* ipring.Packet: libipring's decoded view and its bytes. A field becomes an object when read. */
#include "packet_type.h"

#include "fields.h"
#include "owner_copy.h"
#include "packet_copy.h"

PyObject *origin_new(const char *name, PyObject *counter)
{
	PyObject *text = *name ? PyUnicode_DecodeFSDefault(name) : Py_BuildValue("");

	return Py_BuildValue("(NyO)", text, name, counter);
}

PyObject *shared_owner_new(const struct ipring_owner *owner)
{
	PyObject *shared = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)owner_copy_size(owner));

	_Static_assert(offsetof(PyBytesObject, ob_sval) % _Alignof(struct ipring_owner) == 0,
		       "a bytes object cannot hold the struct");
	if (shared)
		owner_copy(PyBytes_AS_STRING(shared), owner);
	return shared;
}

PyObject *packet_new(const struct ipring_packet *view, PyObject *origin, PyObject *owner,
		     uint32_t flags)
{
	struct packet *self = PyObject_NewVar(struct packet, &packet_type, packet_bytes_size(view));

	if (!self)
		return NULL;
	Py_INCREF(origin);
	self->origin = origin;
	self->flags = flags;
	self->iface = *view->iface;
	self->iface.name = PyBytes_AS_STRING(ORIGIN_NAME_BYTES(origin));
	packet_copy(&self->view, self->bytes, view);
	self->view.iface = &self->iface;
	self->owner = owner;
	if (owner) {
		Py_INCREF(owner);
		self->view.owner = shared_owner(owner);
	}
	return (PyObject *)self;
}

static void packet_free(PyObject *self)
{
	Py_DECREF(((struct packet *)self)->origin);
	Py_XDECREF(((struct packet *)self)->owner);
	PyObject_Free(self);
}

/* As in the command's text. Without brackets, a port would read as part of an IPv6 address. */
static const char *format_of_ends(const struct ipring_packet *view)
{
	if (!(view->has & (IPRING_HAS_IP | IPRING_HAS_ARP)))
		return "{0.src_mac} > {0.dst_mac}";
	if (!(view->has & IPRING_HAS_PORTS))
		return "{0.src} > {0.dst}";
	if (view->family == AF_INET6)
		return "[{0.src}]:{0.sport} > [{0.dst}]:{0.dport}";
	return "{0.src}:{0.sport} > {0.dst}:{0.dport}";
}

static PyObject *packet_repr(PyObject *self)
{
	PyObject *format =
		PyUnicode_FromFormat("<Packet {0.iface!r} {0.direction} {0.proto} %s len={0.len}>",
				     format_of_ends(VIEW(self)));
	PyObject *text = format ? PyObject_CallMethod(format, "format", "O", self) : NULL;

	Py_XDECREF(format);
	return text;
}

static PyMethodDef methods[] = {
	{ "to_dict", METHOD(packet_to_dict), METH_VARARGS | METH_KEYWORDS,
	  "to_dict($self, /, verbose=False, dns=False, checksums=False, link_addresses=False, "
	  "payload=False, names=True, tunnels=False)\n--\n\n"
	  "The command's JSON record, under the options of these names." },
	{ 0 },
};

PyTypeObject packet_type = {
	.ob_base = { PyObject_HEAD_INIT(NULL) 0 },
	.tp_name = "ipring.Packet",
	.tp_doc = "A decoded packet. A field that does not apply is None.",
	.tp_basicsize = sizeof(struct packet),
	.tp_itemsize = 1,
	.tp_flags = Py_TPFLAGS_DEFAULT,
	.tp_dealloc = packet_free,
	.tp_repr = packet_repr,
	.tp_getset = packet_attributes,
	.tp_methods = methods,
};
