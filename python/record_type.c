// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* ipring.FlowRecord: a copy of the library's record. A field becomes an object when read. */
#include "fields.h"
#include "owner_copy.h"
#include "text_copy.h"

struct drop_reason {
	char name[IPRING_DROP_NAME_MAX + 1];
};

/* The list with its end, and then the reasons. */
static size_t drops_copy_size(const struct ipring_drop_count *list)
{
	size_t size = list ? sizeof(*list) : 0;

	for (; list && list->reason; list++)
		size += sizeof(*list) + sizeof(struct drop_reason);
	return size;
}

static struct ipring_drop_count *drops_copy(char *room, size_t size,
					    const struct ipring_drop_count *list)
{
	struct ipring_drop_count *copy = (void *)room, *to = copy;
	struct drop_reason *reason = (void *)(room + size);

	for (; list->reason; list++) {
		stpcpy((--reason)->name, list->reason);
		*to++ = (struct ipring_drop_count){ reason->name, list->packets };
	}
	*to = *list;
	return copy;
}

PyObject *record_new(const struct ipring_flow_record *view, PyObject *iface)
{
	size_t drops_size = drops_copy_size(view->kernel_drops);
	size_t owner_size = view->owner ? owner_copy_size(view->owner) : 0;
	size_t names_size = text_copy_size(view->server_name) + text_copy_size(view->dns_name);
	struct record *self =
		PyObject_NewVar(struct record, &record_type, drops_size + owner_size + names_size);
	char *names;

	if (!self)
		return NULL;
	Py_XINCREF(iface);
	self->iface = iface;
	self->view = *view;
	self->view.iface = iface ? (void *)PyBytes_AS_STRING(iface) : NULL;
	self->view.interval = memcpy(&self->interval, view->interval, sizeof(self->interval));
	if (view->tcp)
		self->view.tcp = memcpy(&self->tcp, view->tcp, sizeof(self->tcp));
	if (view->kernel_drops)
		self->view.kernel_drops = drops_copy(self->rest, drops_size, view->kernel_drops);
	if (view->owner)
		self->view.owner = owner_copy(self->rest + drops_size, view->owner);
	names = self->rest + drops_size + owner_size;
	self->view.server_name = text_copy(&names, view->server_name);
	self->view.dns_name = text_copy(&names, view->dns_name);
	return (PyObject *)self;
}

static void record_free(PyObject *self)
{
	Py_XDECREF(((struct record *)self)->iface);
	PyObject_Free(self);
}

static PyObject *record_repr(PyObject *self)
{
	PyObject *fields = record_to_dict(self, NULL);
	PyObject *text = fields ? PyUnicode_FromFormat("<FlowRecord %R>", fields) : NULL;

	Py_XDECREF(fields);
	return text;
}

static PyMethodDef methods[] = {
	{ "to_dict", record_to_dict, METH_NOARGS, "The command's JSON record." },
	{ 0 },
};

PyTypeObject record_type = {
	.ob_base = { PyObject_HEAD_INIT(NULL) 0 },
	.tp_name = "ipring.FlowRecord",
	.tp_doc = "A conversation or a group in one interval. A field that does not apply is None.",
	.tp_basicsize = sizeof(struct record),
	.tp_itemsize = 1,
	.tp_flags = Py_TPFLAGS_DEFAULT,
	.tp_dealloc = record_free,
	.tp_repr = record_repr,
	.tp_getset = record_attributes,
	.tp_methods = methods,
};
