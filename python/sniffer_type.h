/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* Adds Sniffer. Returns -1 with an exception set. */
int sniffer_add_type(PyObject *module);
