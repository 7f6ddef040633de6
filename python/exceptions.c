// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "exceptions.h"

#include "packet_type.h"

static PyObject *drop_warning;

/* The library knows a file object only as the path of a pipe. */
static PyObject *message_text(const struct sniffer *self, const char *message)
{
	PyObject *text = PyUnicode_DecodeFSDefault(message);

	if (text && self->feed)
		Py_SETREF(text, PyObject_CallMethod(self->feed, "with_name", "(O)", text));
	return text;
}

PyObject *raise_error(const struct sniffer *self, int err, const char *message)
{
	PyObject *text = message_text(self, message), *error;

	if (text && err == -ENOMSG)
		Py_SETREF(text, PyUnicode_FromFormat("%U (local= or on_undirected=)", text));
	if (!text)
		return NULL;
	if (err == -EINVAL || err == -ENOMSG || err == -EBADMSG || err == -EPROTONOSUPPORT)
		error = PyObject_CallOneArg(PyExc_ValueError, text);
	else
		error = PyObject_CallFunction(PyExc_OSError, "iO", -err, text);
	if (error)
		PyErr_SetObject((PyObject *)Py_TYPE(error), error);
	Py_XDECREF(error);
	Py_DECREF(text);
	return NULL;
}

void keep_notice(void *ctx, const char *message)
{
	struct sniffer *self = ctx;
	PyGILState_STATE gil = PyGILState_Ensure();
	PyObject *type, *value, *traceback, *text;

	PyErr_Fetch(&type, &value, &traceback);
	text = message_text(self, message);
	if (!text || PyList_Append(self->notices, text))
		PyErr_WriteUnraisable(NULL);
	Py_XDECREF(text);
	PyErr_Restore(type, value, traceback);
	PyGILState_Release(gil);
}

struct ipring_stats stats_of(struct sniffer *self)
{
	if (self->capture) {
		ipring_stats(self->capture, &self->stats);
		drop_counter(self->drop_counter)->dropped = self->stats.dropped;
	}
	return self->stats;
}

int give_warnings(struct sniffer *self)
{
	uint64_t untold = stats_of(self).dropped - self->drops_told;

	while (PyList_GET_SIZE(self->notices)) {
		PyObject *notice = PyObject_CallMethod(self->notices, "pop", "i", 0);
		int failed = !notice || PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%R", notice);

		Py_XDECREF(notice);
		if (failed)
			return -1;
	}
	if (!untold ||
	    (time(NULL) == self->told_at && self->capture && !ipring_ended(self->capture)))
		return 0;
	self->drops_told += untold;
	self->told_at = time(NULL);
	return PyErr_WarnFormat(
		drop_warning, 1,
		"%llu packets were dropped, %llu in all; a larger buffer_size may help",
		(unsigned long long)untold, (unsigned long long)self->drops_told);
}

int drop_warning_add_type(PyObject *module)
{
	drop_warning = PyErr_NewExceptionWithDoc("ipring.DropWarning", "Packets were dropped.",
						 PyExc_RuntimeWarning, NULL);
	return drop_warning ? PyModule_AddType(module, (PyTypeObject *)drop_warning) : -1;
}
