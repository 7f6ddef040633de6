// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "module.h"
#include "exceptions.h"
#include "fields.h"
#include "packet_type.h"

static struct PyModuleDef definition = { PyModuleDef_HEAD_INIT, .m_name = "ipring._ipring",
					 .m_size = -1 };

PyMODINIT_FUNC PyInit__ipring(void);
PyMODINIT_FUNC PyInit__ipring(void)
{
	PyObject *module = PyModule_Create(&definition);

	fields_init(packet_new);
	if (!module || stats_add_type(module) || PyModule_AddType(module, &packet_type) ||
	    drop_warning_add_type(module) || PyModule_AddType(module, &record_type) ||
	    sniffer_add_type(module) || writer_add_type(module) ||
	    PyModule_AddStringConstant(module, "__version__", ipring_version()))
		Py_CLEAR(module);
	return module;
}
