// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* ipring.Sniffer and ipring.Flows, as Python sees them. */
#include "drive.h"
#include "exceptions.h"
#include "handlers.h"
#include "module.h"

#define DRAIN_BUDGET 1024
/* So that the objects are still in the CPU's cache when they are used. */
#define ITERATION_BUDGET 128

static bool all_taken(const struct sniffer *self)
{
	return !self->items || self->taken == PyList_GET_SIZE(self->items);
}

/* A step that replaces the items, which have all been taken. */
static int refill(struct sniffer *self, unsigned int budget, bool wait)
{
	self->taken = 0;
	if (PyList_SetSlice(self->items, 0, PY_SSIZE_T_MAX, NULL))
		return -1;
	return step(self, budget, wait);
}

static PyObject *sniffer_run(struct sniffer *self, PyObject *Py_UNUSED(none))
{
	if (self->items)
		return PyErr_Format(
			PyExc_TypeError,
			"run() needs on_incoming or on_outgoing; without them, iterate");
	do {
		if (step(self, DRAIN_BUDGET, true))
			return NULL;
	} while (!ended(self));
	Py_RETURN_NONE;
}

static PyObject *sniffer_next(struct sniffer *self)
{
	PyObject *next;

	if (!self->items)
		return PyErr_Format(PyExc_TypeError,
				    "a sniffer with callbacks is run(), not iterated");
	while (all_taken(self)) {
		if (ended(self) && !(self->capture && self->failure_due))
			return NULL;
		if (refill(self, self->flows ? DRAIN_BUDGET : ITERATION_BUDGET, true))
			return NULL;
	}
	next = PyList_GET_ITEM(self->items, self->taken++);
	Py_INCREF(next);
	return next;
}

static PyObject *sniffer_drain(struct sniffer *self, PyObject *args, PyObject *keywords)
{
	static char *names[] = { "budget", NULL };
	int budget = DRAIN_BUDGET;
	Py_ssize_t end;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "|i", names, &budget))
		return NULL;
	if (budget < 1)
		return PyErr_Format(PyExc_ValueError, "the budget must be at least 1");
	if (!self->items)
		return step(self, budget, false) ? NULL : PyList_New(0);
	if (all_taken(self) && refill(self, budget, false))
		return NULL;
	end = Py_MIN(self->taken + budget, PyList_GET_SIZE(self->items));
	budget = (int)(end - self->taken);
	self->taken = end;
	return PyList_GetSlice(self->items, end - budget, end);
}

static PyObject *sniffer_stop(struct sniffer *self, PyObject *Py_UNUSED(none))
{
	if (self->capture && self->reader_pid == getpid())
		ipring_stop(self->capture);
	Py_RETURN_NONE;
}

static PyObject *sniffer_close(struct sniffer *self, PyObject *Py_UNUSED(exception))
{
	self->closing = true;
	/* The step under way closes it, unless its thread stayed behind in the parent. */
	if (self->busy &&
	    (self->reader_pid == getpid() || self->busy_thread == PyThread_get_thread_ident()))
		return sniffer_stop(self, NULL);
	close_capture(self);
	return give_warnings(self) ? NULL : Py_BuildValue("");
}

static PyObject *sniffer_stats(struct sniffer *self, PyObject *Py_UNUSED(none))
{
	struct ipring_stats stats = stats_of(self);

	return stats_new(&stats);
}

static PyObject *sniffer_listen_overflows(struct sniffer *self, PyObject *Py_UNUSED(none))
{
	return PyLong_FromUnsignedLongLong(self->capture ? ipring_listen_overflows(self->capture) :
							   self->listen_overflows);
}

static PyObject *sniffer_fileno(struct sniffer *self, PyObject *Py_UNUSED(none))
{
	return self->capture ? PyLong_FromLong(ipring_fd(self->capture)) :
			       PyErr_Format(PyExc_ValueError, "the sniffer is closed");
}

static PyObject *sniffer_ended(PyObject *object, void *Py_UNUSED(closure))
{
	const struct sniffer *self = (struct sniffer *)object;

	return PyBool_FromLong(!self->capture ||
			       (ended(self) && !self->failure_due && all_taken(self)));
}

static PyTypeObject flows_type;

static PyObject *sniffer_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
	struct sniffer *self = (struct sniffer *)type->tp_alloc(type, 0);
	struct arguments arguments = { .taker = type == &flows_type ? FLOWS : SNIFFER };

	if (self && !arguments_parse(&arguments, args, keywords) &&
	    !set_handlers(self, &arguments)) {
		self->stats.size = sizeof(self->stats);
		self->feed = arguments.feed;
		Py_XINCREF(self->feed);
		open_capture(self, &arguments);
	}
	arguments_release(&arguments);
	if (PyErr_Occurred())
		Py_CLEAR(self);
	return (PyObject *)self;
}

static int sniffer_traverse(PyObject *self, visitproc visit, void *arg)
{
	for (int direction = 0; direction < DIRECTIONS; direction++)
		Py_VISIT(((struct sniffer *)self)->callbacks[direction]);
	Py_VISIT(((struct sniffer *)self)->feed);
	return 0;
}

static int sniffer_clear(PyObject *self)
{
	close_capture((struct sniffer *)self);
	for (int direction = 0; direction < DIRECTIONS; direction++)
		Py_CLEAR(((struct sniffer *)self)->callbacks[direction]);
	Py_CLEAR(((struct sniffer *)self)->feed);
	return 0;
}

/* For the last drops of a sniffer that was never closed. */
static void sniffer_finalize(PyObject *object)
{
	struct sniffer *self = (struct sniffer *)object;
	PyObject *type, *value, *traceback;

	PyErr_Fetch(&type, &value, &traceback);
	close_capture(self);
	if (self->notices && give_warnings(self))
		PyErr_WriteUnraisable(object);
	PyErr_Restore(type, value, traceback);
}

static void sniffer_free(PyObject *object)
{
	struct sniffer *self = (struct sniffer *)object;

	if (PyObject_CallFinalizerFromDealloc(object))
		return;
	PyObject_GC_UnTrack(object);
	sniffer_clear(object);
	Py_XDECREF(self->items);
	Py_XDECREF(self->notices);
	Py_XDECREF(self->drop_counter);
	for (int i = 0; i < SHARED_ORIGINS; i++)
		Py_XDECREF(self->origins[i].origin);
	for (int i = 0; i < SHARED_OWNERS; i++)
		Py_XDECREF(self->owners[i]);
	Py_TYPE(object)->tp_free(object);
}

/* Flows has all but the first three. */
#define SNIFFER_ONLY_METHODS 3

static PyMethodDef methods[] = {
	{ "run", METHOD(sniffer_run), METH_NOARGS, "Calls the callbacks until the capture ends." },
	{ "drain", METHOD(sniffer_drain), METH_VARARGS | METH_KEYWORDS,
	  "Handles waiting packets without blocking: calls the callbacks, or returns the packets." },
	{ "fileno", METHOD(sniffer_fileno), METH_NOARGS, "Readable when drain() has work." },
	{ "stop", METHOD(sniffer_stop), METH_NOARGS,
	  "Ends the capture; what was already captured is still delivered. Safe from any thread." },
	{ "close", METHOD(sniffer_close), METH_NOARGS, "Detaches at once." },
	{ "stats", METHOD(sniffer_stats), METH_NOARGS, "The counters, also after close()." },
	{ "listen_overflows", METHOD(sniffer_listen_overflows), METH_NOARGS,
	  "With drops=True, the packets that full accept queues turned away; also after close()." },
	{ "__enter__", enter_context, METH_NOARGS, NULL },
	{ "__exit__", METHOD(sniffer_close), METH_VARARGS, NULL },
	{ 0 },
};

static PyGetSetDef properties[] = {
	{ .name = "ended", .get = sniffer_ended, .doc = "Whether nothing more will come." },
	{ 0 },
};

#define SHARED_SLOTS                                                                              \
	.tp_basicsize = sizeof(struct sniffer),                                                   \
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC, .tp_new = sniffer_new,               \
	.tp_finalize = sniffer_finalize, .tp_dealloc = sniffer_free,                              \
	.tp_traverse = sniffer_traverse, .tp_clear = sniffer_clear, .tp_iter = PyObject_SelfIter, \
	.tp_iternext = (iternextfunc)sniffer_next, .tp_getset = properties

static PyTypeObject sniffer_type = {
	.ob_base = { PyObject_HEAD_INIT(NULL) 0 },
	.tp_name = "ipring.Sniffer",
	.tp_doc =
		"Sniffer('eth0', on_incoming=f, on_outgoing=g).run() calls f(src, dst, frame).\n\n"
		"Without callbacks, iterate over it for Packet objects. Capture begins at once.",
	SHARED_SLOTS,
	.tp_methods = methods,
};

static PyTypeObject flows_type = {
	.ob_base = { PyObject_HEAD_INIT(NULL) 0 },
	.tp_name = "ipring.Flows",
	.tp_doc = "Flows('eth0') yields a FlowRecord for each conversation and interval.",
	SHARED_SLOTS,
	.tp_methods = methods + SNIFFER_ONLY_METHODS,
};

int sniffer_add_type(PyObject *module)
{
	return PyModule_AddType(module, &sniffer_type) ?: PyModule_AddType(module, &flows_type);
}
