// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "module.h"

PyTypeObject *stats_type;
PyObject *drop_warning;

static PyStructSequence_Field stats_fields[] = {
	{ "captured", "packets that were delivered" },
	{ "incoming", NULL },
	{ "outgoing", NULL },
	{ "dropped", "packets that matched, but found the buffer full" },
	{ "incomplete", "datagrams whose fragments did not all come" },
	{ "evicted", "datagrams that made room for newer ones" },
	{ "conflicting", "datagrams whose fragments disagree" },
	{ "duplicates", "fragments that only repeated others" },
	{ NULL, NULL },
};

/* Later counters are attributes only, so that a program may go on unpacking the tuple. */
#define STATS_IN_TUPLE 7

static PyStructSequence_Desc stats_description = { "ipring.Stats", "A capture's counters.",
						   stats_fields, STATS_IN_TUPLE };

static struct PyModuleDef definition = { PyModuleDef_HEAD_INIT, .m_name = "ipring._ipring",
					 .m_size = -1 };

PyMODINIT_FUNC PyInit__ipring(void);
PyMODINIT_FUNC PyInit__ipring(void)
{
	PyObject *module = PyModule_Create(&definition);

	stats_type = PyStructSequence_NewType(&stats_description);
	drop_warning = PyErr_NewExceptionWithDoc("ipring.DropWarning", "Packets were dropped.",
						 PyExc_RuntimeWarning, NULL);
	if (!module || !stats_type || !drop_warning || PyModule_AddType(module, stats_type) ||
	    PyModule_AddType(module, &packet_type) || PyModule_AddType(module, &sniffer_type) ||
	    PyModule_AddType(module, (PyTypeObject *)drop_warning) ||
	    PyModule_AddStringConstant(module, "__version__", ipring_version()))
		Py_CLEAR(module);
	return module;
}
