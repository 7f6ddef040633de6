/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <ipring.h>

extern PyTypeObject packet_type;

/* An interface's name, in the form that packet_new() takes. */
PyObject *interface_names_new(const char *name);

/* A copy that outlives the handler. */
PyObject *packet_new(const struct ipring_packet *view, PyObject *names);
