// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/* ipring.Sniffer. The GIL is held while draining, and released while opening, waiting and closing.
 */
#include "sniffer.h"

#include <poll.h>
#include <sys/socket.h>

#include "arguments.h"
#include "deadline.h"
#include "packet.h"
#include "stats.h"

#define DRAIN_BUDGET  1024
#define SHARED_OWNERS 256
#define ITERATION_BUDGET \
	128 /* so that the objects are still in the CPU's cache when they are used */

struct sniffer {
	PyObject head;
	struct ipring *capture;
	PyObject *callbacks[DIRECTIONS]; /* by enum ipring_direction */
	PyObject *
		packets; /* without callbacks: a list of which the user has had the first "taken" */
	Py_ssize_t taken;
	PyObject *iface_names;
	uint32_t flags; /* as in the options */
	uint64_t iface_serial;
	PyObject *owners[SHARED_OWNERS]; /* of recent packets, by serial */
	PyObject *notices;
	struct ipring_stats stats;
	uint64_t drops_told;
	time_t told_at;
	PyObject *feed; /* as in struct arguments */
	struct deadline deadline;
	pid_t owner; /* made it, or has read from it since; a forked child shares the capture */
	unsigned long busy_thread;
	bool busy, closing, failure_due;
};

static PyObject *drop_warning;

/* The library knows a file object only as the path of a pipe. */
static PyObject *message_text(const struct sniffer *self, const char *message)
{
	PyObject *text = PyUnicode_DecodeFSDefault(message);

	if (text && self->feed)
		Py_SETREF(text, PyObject_CallMethod(self->feed, "with_name", "(O)", text));
	return text;
}

static PyObject *raise_error(const struct sniffer *self, int err, const char *message)
{
	PyObject *text = message_text(self, message), *error;

	if (text && err == -ENOMSG)
		Py_SETREF(text, PyUnicode_FromFormat("%U (local= or on_undirected=)", text));
	if (!text)
		return NULL;
	if (err == -EINVAL || err == -ENOMSG || err == -EBADMSG || err == -EPROTONOSUPPORT)
		error = PyObject_CallOneArg(PyExc_ValueError, text);
	else
		error = PyObject_CallFunction(PyExc_OSError, "iO", -err, text);
	if (error)
		PyErr_SetObject((PyObject *)Py_TYPE(error), error);
	Py_XDECREF(error);
	Py_DECREF(text);
	return NULL;
}

static Py_ssize_t address_len_of(const struct ipring_packet *packet)
{
	if (!packet->has)
		return 0;
	return packet->family == AF_INET6 ? 16 : 4;
}

static void call_back(void *ctx, const struct ipring_packet *packet)
{
	struct sniffer *self = ctx;
	Py_ssize_t address_len = address_len_of(packet);
	PyObject *args[] = { PyBytes_FromStringAndSize((const char *)packet->src, address_len),
			     PyBytes_FromStringAndSize((const char *)packet->dst, address_len),
			     PyBytes_FromStringAndSize((const char *)packet->ip,
						       packet->captured) };
	PyObject *result = NULL;

	if (args[0] && args[1] && args[2])
		result = PyObject_Vectorcall(self->callbacks[packet->direction], args, 3, NULL);
	for (int i = 0; i < 3; i++)
		Py_XDECREF(args[i]);
	if (!result || self->closing)
		ipring_break(self->capture);
	Py_XDECREF(result);
}

/* Borrowed. NULL with an exception set. */
static PyObject *share_owner(struct sniffer *self, const struct ipring_owner *owner)
{
	PyObject **shared = &self->owners[owner->serial % SHARED_OWNERS];

	if (!*shared || shared_owner(*shared)->serial != owner->serial)
		Py_XSETREF(*shared, shared_owner_new(owner));
	return *shared;
}

static void keep_packet(void *ctx, const struct ipring_packet *view)
{
	struct sniffer *self = ctx;
	PyObject *owner = view->owner ? share_owner(self, view->owner) : NULL, *packet = NULL;

	if (self->iface_serial != view->iface->serial) {
		Py_XSETREF(self->iface_names, interface_names_new(view->iface->name));
		self->iface_serial = self->iface_names ? view->iface->serial : 0;
	}
	if (self->iface_names && (!view->owner || owner))
		packet = packet_new(view, self->iface_names, owner, self->flags);
	if (!packet || PyList_Append(self->packets, packet))
		ipring_break(self->capture);
	Py_XDECREF(packet);
}

/* Kept for after the drain: a warning can be an exception, which a packet must not follow. */
static void keep_notice(void *ctx, const char *message)
{
	struct sniffer *self = ctx;
	PyGILState_STATE gil = PyGILState_Ensure();
	PyObject *type, *value, *traceback, *text;

	PyErr_Fetch(&type, &value, &traceback);
	text = message_text(self, message);
	if (!text || PyList_Append(self->notices, text))
		PyErr_WriteUnraisable(NULL);
	Py_XDECREF(text);
	PyErr_Restore(type, value, traceback);
	PyGILState_Release(gil);
}

static struct ipring_stats stats_of(struct sniffer *self)
{
	if (self->capture)
		ipring_stats(self->capture, &self->stats);
	return self->stats;
}

/* Drops are told at most once a second, and at the end. */
static int warn(struct sniffer *self)
{
	uint64_t untold = stats_of(self).dropped - self->drops_told;

	while (PyList_GET_SIZE(self->notices)) {
		PyObject *notice = PyObject_CallMethod(self->notices, "pop", "i", 0);
		int failed = !notice || PyErr_WarnFormat(PyExc_RuntimeWarning, 1, "%R", notice);

		Py_XDECREF(notice);
		if (failed)
			return -1;
	}
	if (!untold ||
	    (time(NULL) == self->told_at && self->capture && !ipring_ended(self->capture)))
		return 0;
	self->drops_told += untold;
	self->told_at = time(NULL);
	return PyErr_WarnFormat(
		drop_warning, 1,
		"%llu packets were dropped, %llu in all; a larger buffer_size may help",
		(unsigned long long)untold, (unsigned long long)self->drops_told);
}

static void close_capture(struct sniffer *self)
{
	struct ipring *capture = self->capture;
	PyThreadState *thread;

	if (!capture)
		return;
	stats_of(self);
	/* The drops are for the owner to tell. */
	if (self->owner != getpid())
		self->drops_told = self->stats.dropped;
	self->capture = NULL;
	thread = PyEval_SaveThread();
	deadline_cancel(&self->deadline);
	ipring_close(capture);
	PyEval_RestoreThread(thread);
	Py_CLEAR(self->feed);
}

static bool ended(const struct sniffer *self)
{
	return !self->capture || ipring_ended(self->capture);
}

/* Returns -1 with an exception set, as the three below do. */
static int take_ownership(struct sniffer *self)
{
	pid_t pid = getpid();
	int err = self->owner == pid ? 0 : deadline_watch(&self->deadline);

	if (err) {
		raise_error(self, err, "cannot start a thread to keep the duration");
		return -1;
	}
	self->owner = pid;
	return 0;
}

static int call_feed(struct sniffer *self, const char *method)
{
	PyObject *result = PyObject_CallMethod(self->feed, method, NULL);

	Py_XDECREF(result);
	return result ? 0 : -1;
}

/* A file object's read() may wait, so it is called only when the library has nothing left. */
static int feed_if_idle(struct sniffer *self)
{
	struct pollfd ready = { .fd = ipring_fd(self->capture), .events = POLLIN };

	if (!self->feed || ended(self) || poll(&ready, 1, 0))
		return 0;
	return call_feed(self, "fill");
}

static int wait_for_work(struct sniffer *self)
{
	struct pollfd ready = { .fd = ipring_fd(self->capture), .events = POLLIN };
	/* A warning that was held back is due within a second. */
	int timeout_ms = self->stats.dropped > self->drops_told ? 1000 : -1;
	PyThreadState *thread;

	if (feed_if_idle(self))
		return -1;
	thread = PyEval_SaveThread();
	poll(&ready, 1, timeout_ms);
	PyEval_RestoreThread(thread);
	return 0;
}

/* The library and the feed repeat their failures, so the packets before one can come first. */
static void raise_failure(struct sniffer *self, int result)
{
	bool may_have_failed = result < 0 || (self->feed && ended(self));

	self->failure_due = may_have_failed && self->packets && PyList_GET_SIZE(self->packets);
	if (!may_have_failed || self->failure_due || PyErr_Occurred())
		return;
	/* A file object's error is the cause of whatever the library then finds cut short. */
	if (self->feed && call_feed(self, "raise_error"))
		return;
	if (result < 0 && !warn(self))
		raise_error(self, result, ipring_last_error(self->capture));
}

/* One drain, after waiting for work if asked to. Returns -1 with an exception set. */
static int step(struct sniffer *self, unsigned int budget, bool wait)
{
	int result = 0;

	if (!self->capture || self->busy) {
		PyErr_SetString(self->capture ? PyExc_RuntimeError : PyExc_ValueError,
				self->capture ? "the sniffer is already running" :
						"the sniffer is closed");
		return -1;
	}
	if (take_ownership(self))
		return -1;
	self->busy = true;
	self->busy_thread = PyThread_get_thread_ident();
	if (wait && !ended(self))
		wait_for_work(self);
	if (!PyErr_Occurred() && !PyErr_CheckSignals() && !self->closing)
		result = ipring_drain(self->capture, budget);
	/* An event loop calls again only if there is work. */
	if (!wait && !PyErr_Occurred() && !self->closing)
		feed_if_idle(self);
	raise_failure(self, result);
	self->busy = false;
	if (self->closing)
		close_capture(self);
	return PyErr_Occurred() ? -1 : warn(self);
}

static bool all_taken(const struct sniffer *self)
{
	return !self->packets || self->taken == PyList_GET_SIZE(self->packets);
}

/* A step that replaces the packets, which have all been taken. */
static int refill(struct sniffer *self, unsigned int budget, bool wait)
{
	self->taken = 0;
	if (PyList_SetSlice(self->packets, 0, PY_SSIZE_T_MAX, NULL))
		return -1;
	return step(self, budget, wait);
}

static PyObject *sniffer_run(struct sniffer *self, PyObject *Py_UNUSED(none))
{
	if (self->packets)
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
	if (!self->packets)
		return PyErr_Format(PyExc_TypeError,
				    "a sniffer with callbacks is run(), not iterated");
	while (all_taken(self)) {
		if (ended(self) && !(self->capture && self->failure_due))
			return NULL;
		if (refill(self, ITERATION_BUDGET, true))
			return NULL;
	}
	return Py_BuildValue("O", PyList_GET_ITEM(self->packets, self->taken++));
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
	if (!self->packets)
		return step(self, budget, false) ? NULL : PyList_New(0);
	if (all_taken(self) && refill(self, budget, false))
		return NULL;
	end = Py_MIN(self->taken + budget, PyList_GET_SIZE(self->packets));
	budget = (int)(end - self->taken);
	self->taken = end;
	return PyList_GetSlice(self->packets, end - budget, end);
}

static PyObject *sniffer_stop(struct sniffer *self, PyObject *Py_UNUSED(none))
{
	if (self->capture && self->owner == getpid())
		ipring_stop(self->capture);
	Py_RETURN_NONE;
}

static PyObject *sniffer_close(struct sniffer *self, PyObject *Py_UNUSED(exception))
{
	self->closing = true;
	/* The step under way closes it, unless its thread stayed behind in the parent. */
	if (self->busy &&
	    (self->owner == getpid() || self->busy_thread == PyThread_get_thread_ident()))
		return sniffer_stop(self, NULL);
	close_capture(self);
	return warn(self) ? NULL : Py_BuildValue("");
}

static PyObject *sniffer_stats(struct sniffer *self, PyObject *Py_UNUSED(none))
{
	struct ipring_stats stats = stats_of(self);

	return stats_new(&stats);
}

static PyObject *sniffer_fileno(struct sniffer *self, PyObject *Py_UNUSED(none))
{
	return self->capture ? PyLong_FromLong(ipring_fd(self->capture)) :
			       PyErr_Format(PyExc_ValueError, "the sniffer is closed");
}

static PyObject *sniffer_enter(PyObject *self, PyObject *Py_UNUSED(none))
{
	return Py_BuildValue("O", self);
}

static PyObject *sniffer_ended(PyObject *object, void *Py_UNUSED(closure))
{
	const struct sniffer *self = (struct sniffer *)object;

	return PyBool_FromLong(!self->capture ||
			       (ended(self) && !self->failure_due && all_taken(self)));
}

static int set_handlers(struct sniffer *self, struct arguments *arguments)
{
	struct ipring_options *options = &arguments->options;
	ipring_handler *handlers[DIRECTIONS] = { &options->on_undirected, &options->on_incoming,
						 &options->on_outgoing };
	bool any_callback = false;

	for (int way = 0; way < DIRECTIONS; way++) {
		self->callbacks[way] = arguments->callbacks[way];
		Py_XINCREF(self->callbacks[way]);
		any_callback |= !!self->callbacks[way];
	}
	for (int way = 0; way < DIRECTIONS; way++) {
		if (arguments->direction && arguments->direction != way)
			continue;
		if (!any_callback)
			*handlers[way] = keep_packet;
		else if (self->callbacks[way])
			*handlers[way] = call_back;
	}
	options->on_notice = keep_notice;
	options->ctx = self;
	self->notices = PyList_New(0);
	self->packets = any_callback ? NULL : PyList_New(0);
	return PyErr_Occurred() ? -1 : 0;
}

static void open_capture(struct sniffer *self, const struct arguments *arguments)
{
	PyThreadState *thread = PyEval_SaveThread();
	struct ipring_error error;
	int err = ipring_open(&arguments->options, &self->capture, &error);

	self->flags = arguments->options.flags;
	if (!err && arguments->duration)
		deadline_set(&self->deadline, self->capture, arguments->duration);
	PyEval_RestoreThread(thread);
	if (!take_ownership(self) && !warn(self) && err)
		raise_error(self, err, error.message);
}

static PyObject *sniffer_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
	struct sniffer *self = (struct sniffer *)type->tp_alloc(type, 0);
	struct arguments arguments = { 0 };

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
	for (int way = 0; way < DIRECTIONS; way++)
		Py_VISIT(((struct sniffer *)self)->callbacks[way]);
	Py_VISIT(((struct sniffer *)self)->feed);
	return 0;
}

static int sniffer_clear(PyObject *self)
{
	close_capture((struct sniffer *)self);
	for (int way = 0; way < DIRECTIONS; way++)
		Py_CLEAR(((struct sniffer *)self)->callbacks[way]);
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
	if (self->notices && warn(self))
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
	Py_XDECREF(self->packets);
	Py_XDECREF(self->notices);
	Py_XDECREF(self->iface_names);
	for (int i = 0; i < SHARED_OWNERS; i++)
		Py_XDECREF(self->owners[i]);
	Py_TYPE(object)->tp_free(object);
}

#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

static PyMethodDef methods[] = {
	{ "run", METHOD(sniffer_run), METH_NOARGS, "Calls the callbacks until the capture ends." },
	{ "drain", METHOD(sniffer_drain), METH_VARARGS | METH_KEYWORDS,
	  "Handles waiting packets without blocking: calls the callbacks, or returns the packets." },
	{ "stop", METHOD(sniffer_stop), METH_NOARGS,
	  "Ends the capture; packets already captured are still delivered. Safe from any thread." },
	{ "close", METHOD(sniffer_close), METH_NOARGS, "Detaches at once." },
	{ "stats", METHOD(sniffer_stats), METH_NOARGS, "The counters, also after close()." },
	{ "fileno", METHOD(sniffer_fileno), METH_NOARGS, "Readable when drain() has work." },
	{ "__enter__", sniffer_enter, METH_NOARGS, NULL },
	{ "__exit__", METHOD(sniffer_close), METH_VARARGS, NULL },
	{ 0 },
};

static PyGetSetDef properties[] = {
	{ .name = "ended", .get = sniffer_ended, .doc = "Whether no more packets will come." },
	{ 0 },
};

static PyTypeObject sniffer_type = {
	.ob_base = { PyObject_HEAD_INIT(NULL) 0 },
	.tp_name = "ipring.Sniffer",
	.tp_doc =
		"Sniffer('eth0', on_incoming=f, on_outgoing=g).run() calls f(src, dst, frame).\n\n"
		"Without callbacks, iterate over it for Packet objects. Capture begins at once.",
	.tp_basicsize = sizeof(struct sniffer),
	.tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_GC,
	.tp_new = sniffer_new,
	.tp_finalize = sniffer_finalize,
	.tp_dealloc = sniffer_free,
	.tp_traverse = sniffer_traverse,
	.tp_clear = sniffer_clear,
	.tp_iter = PyObject_SelfIter,
	.tp_iternext = (iternextfunc)sniffer_next,
	.tp_methods = methods,
	.tp_getset = properties,
};

int sniffer_add_types(PyObject *module)
{
	drop_warning = PyErr_NewExceptionWithDoc("ipring.DropWarning", "Packets were dropped.",
						 PyExc_RuntimeWarning, NULL);
	if (!drop_warning || PyModule_AddType(module, (PyTypeObject *)drop_warning))
		return -1;
	return PyModule_AddType(module, &sniffer_type);
}
