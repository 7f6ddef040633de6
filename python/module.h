/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

/* The module's types. Each ..._add_type() returns -1 with an exception set. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <ipring.h>

#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

int sniffer_add_type(PyObject *module);
int stats_add_type(PyObject *module);

PyObject *stats_new(const struct ipring_stats *stats);
