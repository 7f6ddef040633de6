/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <ipring.h>

/* Adds Stats. Returns -1 with an exception set. */
int stats_add_type(PyObject *module);

PyObject *stats_new(const struct ipring_stats *stats);
