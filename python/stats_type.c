// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* ipring.Stats: a capture's counters. */
#include "module.h"

/* The members of struct ipring_stats. A new one goes at the end. */
#define COUNTERS(COUNTER)                                                            \
	COUNTER(captured, "packets that were delivered")                             \
	COUNTER(incoming, NULL)                                                      \
	COUNTER(outgoing, NULL)                                                      \
	COUNTER(dropped, "packets that matched, but found the buffer full")          \
	COUNTER(incomplete, "datagrams whose fragments did not all come")            \
	COUNTER(evicted, "datagrams that made room for newer ones")                  \
	COUNTER(conflicting, "datagrams whose fragments disagree")                   \
	COUNTER(duplicates, "fragments that only repeated others")                   \
	COUNTER(passed_over_ipv4, "IPv4 packets, if that family was not asked for")  \
	COUNTER(passed_over_ipv6, "IPv6 packets, likewise")                          \
	COUNTER(passed_over_other, "frames that are not IP, likewise")               \
	COUNTER(passed_over_owned, "packets of another owner than the chosen one")   \
	COUNTER(passed_over_unowned, "packets of no known owner, if one was chosen") \
	COUNTER(passed_over_earlier, "frames from before since")                     \
	COUNTER(passed_over_later, "frames from until on")

/* Later counters are attributes only, so that a program may go on unpacking the tuple. */
#define COUNTERS_IN_TUPLE 7

#define DESCRIPTION(name, doc) { #name, doc },
#define VALUE(name, doc)       stats->name,

static PyTypeObject *stats_type;

int stats_add_type(PyObject *module)
{
	static PyStructSequence_Field fields[] = { COUNTERS(DESCRIPTION){ NULL, NULL } };
	static PyStructSequence_Desc description = { "ipring.Stats", "A capture's counters.",
						     fields, COUNTERS_IN_TUPLE };

	stats_type = PyStructSequence_NewType(&description);
	return stats_type ? PyModule_AddType(module, stats_type) : -1;
}

PyObject *stats_new(const struct ipring_stats *stats)
{
	const uint64_t values[] = { COUNTERS(VALUE) };
	PyObject *self = PyStructSequence_New(stats_type);

	for (size_t i = 0; self && i < Py_ARRAY_LENGTH(values); i++) {
		PyObject *value = PyLong_FromUnsignedLongLong(values[i]);

		if (value)
			PyStructSequence_SetItem(self, (Py_ssize_t)i, value);
		else
			Py_CLEAR(self);
	}
	return self;
}
