// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "arguments.h"

#include "flow_fields.h"
#include "format/timestamp.h"

/* Each to_...() converts one argument, or returns 0 with an exception set. */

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

static int add_choice(struct arguments *arguments, uint32_t key, PyObject *value)
{
	const bool is_number = PyIndex_Check(value) && !PyBool_Check(value);
	size_t *count = &arguments->options.choice_count;
	PyObject *text, *bytes = NULL;
	struct ipring_choice *choices;

	if (is_number && (key == IPRING_CHOOSE_PID || key == IPRING_CHOOSE_UID))
		text = PyNumber_ToBase(value, 10);
	else if (key == IPRING_CHOOSE_PID)
		text = PyErr_Format(PyExc_TypeError, "a pid is an integer, not %R", value);
	else
		text = PyOS_FSPath(value);
	if (text && PyUnicode_FSConverter(text, &bytes) &&
	    !PyList_Append(arguments->chosen, bytes)) {
		choices = PyMem_Realloc(arguments->choices, (*count + 1) * sizeof(*choices));
		if (choices) {
			choices[(*count)++] =
				(struct ipring_choice){ key, PyBytes_AS_STRING(bytes) };
			arguments->options.choices = arguments->choices = choices;
		} else {
			PyErr_NoMemory();
		}
	}
	Py_XDECREF(text);
	Py_XDECREF(bytes);
	return !PyErr_Occurred();
}

/* One value, or an iterable of them. An empty one would mean any owner. */
static int to_choice(PyObject *value, struct arguments *arguments, uint32_t key)
{
	PyObject *values;

	if (value == Py_None)
		return true;
	if (!arguments->chosen)
		arguments->chosen = PyList_New(0);
	if (!arguments->chosen)
		return false;
	if (is_one_name(value) || !Py_TYPE(value)->tp_iter)
		return add_choice(arguments, key, value);
	values = PySequence_List(value);
	if (values && !PyList_GET_SIZE(values))
		PyErr_SetString(PyExc_ValueError, "a list of owners to choose is empty");
	for (Py_ssize_t i = 0; values && !PyErr_Occurred() && i < PyList_GET_SIZE(values); i++)
		add_choice(arguments, key, PyList_GET_ITEM(values, i));
	Py_XDECREF(values);
	return !PyErr_Occurred();
}

static int to_pid(PyObject *value, void *arguments)
{
	return to_choice(value, arguments, IPRING_CHOOSE_PID);
}

static int to_uid(PyObject *value, void *arguments)
{
	return to_choice(value, arguments, IPRING_CHOOSE_UID);
}

static int to_comm(PyObject *value, void *arguments)
{
	return to_choice(value, arguments, IPRING_CHOOSE_COMM);
}

static int to_cgroup(PyObject *value, void *arguments)
{
	return to_choice(value, arguments, IPRING_CHOOSE_CGROUP);
}

static int to_container(PyObject *value, void *arguments)
{
	return to_choice(value, arguments, IPRING_CHOOSE_CONTAINER);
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

static bool find_word(PyObject *value, const char *const *words, size_t count, uint32_t *index)
{
	for (*index = 0; *index < count; ++*index)
		if (words[*index] && is_word(value, words[*index]))
			return true;
	return false;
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

	if (find_word(value, names, DIRECTIONS, direction))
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

	if (value == Py_None || find_word(value, names, Py_ARRAY_LENGTH(names), families))
		return true;
	PyErr_Format(PyExc_ValueError, "family is ipv4, ipv6, ip or all, not %R", value);
	return false;
}

static const char *string_of(PyObject *bytes)
{
	return bytes ? PyBytes_AS_STRING(bytes) : NULL;
}

static int to_time_stamp_type(PyObject *value, void *is_low)
{
	*(bool *)is_low = is_word(value, "host_lowprec");
	if (*(bool *)is_low || is_word(value, "host"))
		return true;
	PyErr_Format(PyExc_ValueError, "time_stamp_type is host or host_lowprec, not %R", value);
	return false;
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

static int to_interval(PyObject *value, void *interval_ns)
{
	double seconds = PyFloat_AsDouble(value);

	if (seconds >= 0.001 && seconds <= 1e9)
		*(uint64_t *)interval_ns = (uint64_t)(seconds * 1e6 + 0.5) * 1000;
	else if (!PyErr_Occurred())
		PyErr_Format(PyExc_ValueError, "the interval is from 0.001 to 1e9 seconds, not %R",
			     value);
	return !PyErr_Occurred();
}

static int to_group(PyObject *value, void *group)
{
	const char *names[NAMED_GROUPS];

	for (int i = 0; i < NAMED_GROUPS; i++)
		names[i] = group_spec(i)->name;
	if (find_word(value, names, Py_ARRAY_LENGTH(names), group))
		return true;
	PyErr_Format(PyExc_ValueError, "group is one of %s, not %R", FLOW_GROUP_CHOICES, value);
	return false;
}

static int to_filter(PyObject *value, void *filter)
{
	if (value == Py_None || PyUnicode_Check(value))
		return PyArg_Parse(value, "z", filter);
	PyErr_Format(PyExc_TypeError, "the filter is a string, not %R", value);
	return false;
}

static int to_bool(PyObject *value, void *flag)
{
	int truth = PyObject_IsTrue(value);

	*(bool *)flag = truth > 0;
	return truth >= 0;
}

#define AT(member) offsetof(struct arguments, member)

/* The first ones may also be given by position. */
static const struct keyword {
	const char *name;
	int (*convert)(PyObject *value, void *to);
	size_t offset;
	enum taker takers;
} keywords[] = {
	{ "interfaces", to_interfaces, AT(interfaces), BOTH },
	{ "on_incoming", to_callback, AT(callbacks[IPRING_IN]), SNIFFER },
	{ "on_outgoing", to_callback, AT(callbacks[IPRING_OUT]), SNIFFER },
	{ "on_undirected", to_callback, AT(callbacks[IPRING_UNDIRECTED]), SNIFFER },
	{ "snaplen", to_snaplen, AT(options.snaplen), SNIFFER },
	{ "reassemble", to_bool, AT(reassemble), SNIFFER },
	{ "file", to_file, 0, BOTH },
	{ "filter", to_filter, AT(options.filter), BOTH },
	{ "direction", to_direction, AT(direction), BOTH },
	{ "buffer_size", to_count, AT(buffer_size), BOTH },
	{ "latency_ms", to_count, AT(latency_ms), BOTH },
	{ "count", to_count, AT(options.count), BOTH },
	{ "hook", to_hook, AT(options.hook), BOTH },
	{ "netns", to_netns, AT(netns), BOTH },
	{ "local", to_networks, AT(local), BOTH },
	{ "promisc", to_bool, AT(promisc), BOTH },
	{ "time_stamp_type", to_time_stamp_type, AT(low_precision), BOTH },
	{ "duration", to_seconds, AT(duration), BOTH },
	{ "family", to_family, AT(options.families), BOTH },
	{ "process", to_bool, AT(process), BOTH },
	{ "children", to_bool, AT(children), BOTH },
	{ "pid", to_pid, 0, BOTH },
	{ "uid", to_uid, 0, BOTH },
	{ "comm", to_comm, 0, BOTH },
	{ "cgroup", to_cgroup, 0, BOTH },
	{ "container", to_container, 0, BOTH },
	{ "names", to_bool, AT(names), BOTH },
	{ "drops", to_bool, AT(drops), BOTH },
	{ "tunnels", to_tunnels, AT(options.flags), BOTH },
	{ "since", to_since, AT(options.since_ns), BOTH },
	{ "until", to_until, AT(options.until_ns), BOTH },
	{ "memory", to_count, AT(memory), BOTH },
	{ "interval", to_interval, AT(flows.interval_ns), FLOWS },
	{ "group", to_group, AT(flows.group), FLOWS },
	{ "tcp", to_bool, AT(tcp), FLOWS },
};

static Py_ssize_t index_of_keyword(PyObject *name, enum taker taker)
{
	for (Py_ssize_t i = 0; i < (Py_ssize_t)Py_ARRAY_LENGTH(keywords); i++)
		if (PyUnicode_Check(name) &&
		    !PyUnicode_CompareWithASCIIString(name, keywords[i].name))
			return keywords[i].takers & taker ? i : -1;
	return -1;
}

static bool convert(struct arguments *arguments, Py_ssize_t index, PyObject *value)
{
	return keywords[index].convert(value, (char *)arguments + keywords[index].offset);
}

static bool convert_all(struct arguments *arguments, PyObject *args, PyObject *named)
{
	const char *type = arguments->taker == FLOWS ? "Flows" : "Sniffer";
	Py_ssize_t given = PyTuple_GET_SIZE(args), most = arguments->taker == FLOWS ? 1 : 3, at = 0;
	PyObject *name, *value;

	if (given > most)
		return PyErr_Format(PyExc_TypeError, "%s() takes at most %zd by position, not %zd",
				    type, most, given);
	for (Py_ssize_t i = 0; i < given; i++)
		if (!convert(arguments, i, PyTuple_GET_ITEM(args, i)))
			return false;
	while (named && PyDict_Next(named, &at, &name, &value)) {
		Py_ssize_t index = index_of_keyword(name, arguments->taker);

		if (index < given)
			return PyErr_Format(PyExc_TypeError,
					    index < 0 ?
						    "%s() got an unexpected keyword argument %R" :
						    "%s() got multiple values for argument %R",
					    type, name);
		if (!convert(arguments, index, value))
			return false;
	}
	return true;
}

int arguments_parse(struct arguments *arguments, PyObject *args, PyObject *named)
{
	struct ipring_options *options = &arguments->options;
	PyObject **callbacks = arguments->callbacks;

	options->size = sizeof(*options);
	options->snaplen = arguments->taker == FLOWS ? 0 : IPRING_SNAPLEN_MAX;
	arguments->latency_ms = IPRING_LATENCY_DEFAULT;
	if (!convert_all(arguments, args, named))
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
	options->buffer_size = arguments->buffer_size;
	arguments->flows.size = sizeof(arguments->flows);
	arguments->flows.flags = arguments->tcp ? IPRING_FLOWS_TCP : 0;
	options->memory = arguments->memory;
	options->latency_ms = Py_MIN(arguments->latency_ms, UINT32_MAX);
	options->flags |= (arguments->promisc ? IPRING_PROMISC : 0) |
			  (arguments->low_precision ? IPRING_LOW_PRECISION : 0) |
			  (arguments->reassemble ? IPRING_REASSEMBLE : 0) |
			  (arguments->process ? IPRING_OWNERS : 0) |
			  (arguments->children ? IPRING_CHILDREN : 0) |
			  (arguments->drops ? IPRING_DROPS : 0) |
			  (arguments->names ? IPRING_NAMES : 0) |
			  (arguments->latency_ms ? 0 : IPRING_IMMEDIATE);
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
	Py_XDECREF(arguments->chosen);
	PyMem_Free(arguments->choices);
}
