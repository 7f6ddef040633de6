// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* ipring.Packet: libipring's decoded view and its bytes. A field becomes an object when read. */
#include "packet.h"

#include "fields.h"

PyObject *interface_names_new(const char *name)
{
	PyObject *text = *name ? PyUnicode_DecodeFSDefault(name) : Py_BuildValue("");

	return Py_BuildValue("(Ny)", text, name);
}

PyObject *packet_new(const struct ipring_packet *view, PyObject *names)
{
	/* A snap length may end inside the headers that the addresses point into. */
	size_t len = Py_MAX(view->frame_captured, view->link_len + (view->has ? 20U : 0));
	struct packet *self = PyObject_NewVar(struct packet, &packet_type, len);

	if (!self)
		return NULL;
	Py_INCREF(names);
	self->names = names;
	self->iface = *view->iface;
	self->iface.name = PyBytes_AS_STRING(INTERFACE_NAME_BYTES(names));
	self->view = *view;
	self->view.iface = &self->iface;
	self->view.frame = memcpy(self->bytes, view->frame, len);
	self->view.ip = self->bytes + view->link_len;
	if (view->has) {
		self->view.src = self->view.ip + (view->src - view->ip);
		self->view.dst = self->view.ip + (view->dst - view->ip);
	}
	return (PyObject *)self;
}

static void packet_free(PyObject *self)
{
	Py_DECREF(((struct packet *)self)->names);
	PyObject_Free(self);
}

static PyObject *packet_repr(PyObject *self)
{
	PyObject *format =
		PyUnicode_FromString("<Packet {0.iface!r} {0.direction} {0.proto} {0.src}:"
				     "{0.sport} > {0.dst}:{0.dport} len={0.len}>");
	PyObject *text = format ? PyObject_CallMethod(format, "format", "O", self) : NULL;

	Py_XDECREF(format);
	return text;
}

static PyMethodDef methods[] = {
	{ "to_dict", (PyCFunction)(void (*)(void))packet_to_dict, METH_VARARGS | METH_KEYWORDS,
	  "to_dict($self, /, verbose=False, dns=False, checksums=False, link_addresses=False, "
	  "payload=False)\n--\n\n"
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
