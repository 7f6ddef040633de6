// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "arguments.h"

#include "format/timestamp.h"

/* Each of these is an "O&" converter, which returns 0 with an exception set. */

static int to_name(PyObject *value, void *bytes)
{
	return value == Py_None || PyUnicode_FSConverter(value, bytes) != 0;
}

/* A name, a path, or a process id. */
static int to_netns(PyObject *value, void *bytes)
{
	long pid;

	if (!PyLong_Check(value) || PyBool_Check(value))
		return to_name(value, bytes);
	pid = PyLong_AsLong(value);
	if (!PyErr_Occurred())
		*(PyObject **)bytes = PyBytes_FromFormat("/proc/%ld/ns/net", pid);
	return !PyErr_Occurred();
}

static bool is_one_name(PyObject *value)
{
	return value == Py_None || PyUnicode_Check(value) || PyBytes_Check(value) ||
	       PyObject_HasAttrString(value, "__fspath__");
}

/* One name, or an iterable of them, which is joined as the library takes it. */
static int to_names(PyObject *value, void *bytes, const char *keyword, const char *item)
{
	PyObject *comma, *joined;

	if (is_one_name(value))
		return to_name(value, bytes);
	comma = PyUnicode_FromString(",");
	joined = comma ? PyUnicode_Join(comma, value) : NULL;
	if (joined && !PyUnicode_GET_LENGTH(joined))
		PyErr_Format(PyExc_ValueError, "the list of %ss is empty", item);
	else if (joined)
		to_name(joined, bytes);
	else if (PyErr_ExceptionMatches(PyExc_TypeError))
		PyErr_Format(PyExc_TypeError, "%s is a name or a list of names, not %R", keyword,
			     value);
	Py_XDECREF(comma);
	Py_XDECREF(joined);
	return !PyErr_Occurred();
}

static int to_interfaces(PyObject *value, void *bytes)
{
	return to_names(value, bytes, "interfaces", "interface");
}

static int to_networks(PyObject *value, void *bytes)
{
	return to_names(value, bytes, "local", "local network");
}

static int take_paths(struct arguments *arguments, PyObject *paths)
{
	Py_ssize_t count = PyList_GET_SIZE(paths);

	if (!count) {
		PyErr_SetString(PyExc_ValueError, "the list of files is empty");
		return false;
	}
	arguments->more_paths = PyMem_Calloc(count, sizeof(char *));
	if (!arguments->more_paths) {
		PyErr_NoMemory();
		return false;
	}
	if (!PyUnicode_FSConverter(PyList_GET_ITEM(paths, 0), &arguments->file))
		return false;
	for (Py_ssize_t i = 1; i < count; i++) {
		PyObject *bytes;

		if (!PyUnicode_FSConverter(PyList_GET_ITEM(paths, i), &bytes))
			return false;
		PyList_SetItem(paths, i, bytes);
		arguments->more_paths[i - 1] = PyBytes_AS_STRING(bytes);
	}
	return true;
}

/* A path, an iterable of paths, or a file object. */
static int to_file(PyObject *value, void *ctx)
{
	struct arguments *arguments = ctx;
	PyObject *module, *path = NULL;

	if (is_one_name(value))
		return to_name(value, &arguments->file);
	if (!PyObject_HasAttrString(value, "read")) {
		if (!Py_TYPE(value)->tp_iter)
			return to_name(value, &arguments->file);
		arguments->more_files = PySequence_List(value);
		return arguments->more_files && take_paths(arguments, arguments->more_files);
	}
	module = PyImport_ImportModule("ipring._feed");
	if (module)
		arguments->feed = PyObject_CallMethod(module, "Feed", "(O)", value);
	if (arguments->feed)
		path = PyObject_GetAttrString(arguments->feed, "path");
	if (path)
		to_name(path, &arguments->file);
	Py_XDECREF(module);
	Py_XDECREF(path);
	return !PyErr_Occurred();
}

static int to_callback(PyObject *value, void *callback)
{
	*(PyObject **)callback = value == Py_None ? NULL : value;
	if (value == Py_None || PyCallable_Check(value))
		return true;
	PyErr_Format(PyExc_TypeError, "%R is not callable", value);
	return false;
}

static int to_count(PyObject *value, void *count)
{
	long long number = value == Py_None ? 0 : PyLong_AsLongLong(value);

	if (number < 0 && !PyErr_Occurred())
		PyErr_Format(PyExc_ValueError, "%R is negative", value);
	if (value != Py_None)
		*(uint64_t *)count = number;
	return number >= 0;
}

/* 0 would mean any process. */
static int to_pid(PyObject *value, void *pid)
{
	if (to_count(value, pid) && value != Py_None && !*(uint64_t *)pid)
		PyErr_SetString(PyExc_ValueError, "the pid must be above 0");
	return !PyErr_Occurred();
}

static int to_seconds(PyObject *value, void *seconds)
{
	double number = value == Py_None ? 0 : PyFloat_AsDouble(value);

	if (value != Py_None && !(number > 0) && !PyErr_Occurred())
		PyErr_Format(PyExc_ValueError, "the duration must be above 0, not %R", value);
	*(double *)seconds = number;
	return !PyErr_Occurred();
}

/* The text of a time, as timestamp_parse() takes it. */
static PyObject *timestamp_text(PyObject *value)
{
	PyObject *text;

	if (PyLong_Check(value) || PyFloat_Check(value))
		return PyUnicode_FromFormat("@%S", value);
	if (PyUnicode_Check(value))
		return PyObject_Str(value);
	if (!PyObject_HasAttrString(value, "toordinal"))
		return PyErr_Format(PyExc_TypeError,
				    "a time is a datetime, a date, a string or seconds, not %R",
				    value);
	if (!PyObject_HasAttrString(value, "astimezone"))
		return PyObject_Str(value);
	/* A naive datetime knows which of two equal local times it is. */
	value = PyObject_CallMethod(value, "astimezone", NULL);
	text = value ? PyObject_Str(value) : NULL;
	Py_XDECREF(value);
	return text;
}

static int to_since(PyObject *value, void *time_ns)
{
	PyObject *text = value == Py_None ? NULL : timestamp_text(value);
	const char *problem = NULL, *characters;

	if (text && PyArg_Parse(text, "s", &characters))
		problem = timestamp_parse(characters, time_ns);
	if (problem)
		PyErr_Format(PyExc_ValueError, "%R %s", value, problem);
	Py_XDECREF(text);
	return !PyErr_Occurred();
}

/* 0 would mean no end. */
static int to_until(PyObject *value, void *time_ns)
{
	if (to_since(value, time_ns) && value != Py_None && !*(uint64_t *)time_ns)
		PyErr_SetString(PyExc_ValueError, "until must be later than the start of 1970");
	return !PyErr_Occurred();
}

/* Whether the value is this word, in any case, as the command takes it. */
static bool is_word(PyObject *value, const char *word)
{
	return PyUnicode_Check(value) && PyUnicode_IS_ASCII(value) &&
	       (size_t)PyUnicode_GET_LENGTH(value) == strlen(word) &&
	       !PyOS_stricmp(PyUnicode_DATA(value), word);
}

static int to_snaplen(PyObject *value, void *snaplen)
{
	uint64_t len = 0;

	if (is_word(value, "headers"))
		*(uint32_t *)snaplen = IPRING_SNAPLEN_HEADERS;
	else if (to_count(value, &len))
		*(uint32_t *)snaplen =
			len ? Py_MIN(len, IPRING_SNAPLEN_MAX + 1) : IPRING_SNAPLEN_MAX;
	return !PyErr_Occurred();
}

static int to_hook(PyObject *value, void *hook)
{
	for (uint32_t *at = hook; ipring_hook_name(*at); ++*at)
		if (is_word(value, ipring_hook_name(*at)))
			return true;
	PyErr_Format(PyExc_ValueError, "hook is auto, tcx, clsact, xdp or xdp-generic, not %R",
		     value);
	return false;
}

static int to_direction(PyObject *value, void *direction)
{
	static const char *const names[DIRECTIONS] = { "inout", "in", "out" };

	for (int *at = direction; *at < DIRECTIONS; ++*at)
		if (is_word(value, names[*at]))
			return true;
	PyErr_Format(PyExc_ValueError, "direction is in, out or inout, not %R", value);
	return false;
}

static int to_family(PyObject *value, void *families)
{
	static const char *const names[] = { [IPRING_FAMILY_IPV4] = "ipv4",
					     [IPRING_FAMILY_IPV6] = "ipv6",
					     [IPRING_FAMILY_IP] = "ip",
					     [IPRING_FAMILY_ALL] = "all" };

	for (uint32_t *at = families; PyUnicode_Check(value) && *at < Py_ARRAY_LENGTH(names); ++*at)
		if (names[*at] && is_word(value, names[*at]))
			return true;
	if (value != Py_None)
		PyErr_Format(PyExc_ValueError, "family is ipv4, ipv6, ip or all, not %R", value);
	return value == Py_None;
}

static const char *string_of(PyObject *bytes)
{
	return bytes ? PyBytes_AS_STRING(bytes) : NULL;
}

/* True, False, or "vxlan" for the command's -T vxlan. */
static int to_tunnels(PyObject *value, void *flags)
{
	int wanted = PyObject_IsTrue(value);

	if (wanted > 0)
		*(uint32_t *)flags = IPRING_TUNNELS;
	if (!PyUnicode_Check(value))
		return wanted >= 0;
	*(uint32_t *)flags |= IPRING_UDP_IS_VXLAN;
	if (!PyUnicode_CompareWithASCIIString(value, "vxlan"))
		return true;
	PyErr_Format(PyExc_ValueError, "tunnels must be True, False or 'vxlan', not %R", value);
	return false;
}

int arguments_parse(struct arguments *arguments, PyObject *args, PyObject *keywords)
{
	static char *names[] = {
		"interfaces", "on_incoming", "on_outgoing", "on_undirected", "file",	  "filter",
		"direction",  "snaplen",     "buffer_size", "latency_ms",    "count",	  "hook",
		"netns",      "local",	     "promisc",	    "reassemble",    "duration",  "family",
		"process",    "pid",	     "comm",	    "cgroup",	     "container", "names",
		"tunnels",    "since",	     "until",	    "memory",	     NULL
	};
	struct ipring_options *options = &arguments->options;
	uint64_t buffer_size = 0, memory = 0, latency_ms = IPRING_LATENCY_DEFAULT;
	PyObject **callbacks = arguments->callbacks;
	int promisc = false, reassemble = false, process = false, server_names = false;

	options->size = sizeof(*options);
	options->snaplen = IPRING_SNAPLEN_MAX;
	if (!PyArg_ParseTupleAndKeywords(
		    args, keywords, "|O&O&O&$O&O&zO&O&O&O&O&O&O&O&ppO&O&pO&O&O&O&pO&O&O&O&:Sniffer",
		    names, to_interfaces, &arguments->interfaces, to_callback,
		    &callbacks[IPRING_IN], to_callback, &callbacks[IPRING_OUT], to_callback,
		    &callbacks[IPRING_UNDIRECTED], to_file, arguments, &options->filter,
		    to_direction, &arguments->direction, to_snaplen, &options->snaplen, to_count,
		    &buffer_size, to_count, &latency_ms, to_count, &options->count, to_hook,
		    &options->hook, to_netns, &arguments->netns, to_networks, &arguments->local,
		    &promisc, &reassemble, to_seconds, &arguments->duration, to_family,
		    &options->families, &process, to_pid, &options->pid, to_name, &arguments->comm,
		    to_name, &arguments->cgroup, to_name, &arguments->container, &server_names,
		    to_tunnels, &options->flags, to_since, &options->since_ns, to_until,
		    &options->until_ns, to_count, &memory))
		return -1;
	if (arguments->direction && callbacks[IPRING_IN + IPRING_OUT - arguments->direction]) {
		PyErr_SetString(PyExc_ValueError,
				"a callback is for the direction that is left out");
		return -1;
	}
	options->interfaces = string_of(arguments->interfaces);
	options->file = string_of(arguments->file);
	options->more_files = arguments->more_paths;
	options->netns = string_of(arguments->netns);
	options->local = string_of(arguments->local);
	options->comm = string_of(arguments->comm);
	options->cgroup = string_of(arguments->cgroup);
	options->container = string_of(arguments->container);
	options->buffer_size = buffer_size;
	options->memory = memory;
	options->latency_ms = Py_MIN(latency_ms, UINT32_MAX);
	options->flags |= (promisc ? IPRING_PROMISC : 0) | (reassemble ? IPRING_REASSEMBLE : 0) |
			  (process ? IPRING_OWNERS : 0) | (server_names ? IPRING_NAMES : 0) |
			  (latency_ms ? 0 : IPRING_IMMEDIATE);
	return 0;
}

void arguments_release(struct arguments *arguments)
{
	Py_XDECREF(arguments->interfaces);
	Py_XDECREF(arguments->file);
	Py_XDECREF(arguments->more_files);
	PyMem_Free(arguments->more_paths);
	Py_XDECREF(arguments->feed);
	Py_XDECREF(arguments->netns);
	Py_XDECREF(arguments->local);
	Py_XDECREF(arguments->comm);
	Py_XDECREF(arguments->cgroup);
	Py_XDECREF(arguments->container);
}
