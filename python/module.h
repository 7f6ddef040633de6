/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The module's types. Each ..._add_type() returns -1 with an exception set. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <ipring.h>

#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

static inline PyObject *enter_context(PyObject *self, PyObject *Py_UNUSED(none))
{
	return Py_BuildValue("O", self);
}

int writer_add_type(PyObject *module);
int sniffer_add_type(PyObject *module);
int stats_add_type(PyObject *module);

extern PyTypeObject record_type;

PyObject *stats_new(const struct ipring_stats *stats);
/* iface is a bytes object with a copy of *view->iface, which its records share, or NULL. */
PyObject *record_new(const struct ipring_flow_record *view, PyObject *iface);
