// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
#include "drive.h"

#include <poll.h>

#include "exceptions.h"
#include "macros.h"

/* A signal may have come just before a wait, or a warning be held back. */
#define WAIT_MAX_MS 1000
/* An interval is due, but the capture still holds packets back. */
#define OVERDUE_WAIT_MS 5

void close_capture(struct sniffer *self)
{
	struct ipring *capture = self->capture;
	struct ipring_flows *flows = self->flows;
	PyThreadState *thread;

	if (!capture)
		return;
	stats_of(self);
	self->listen_overflows = ipring_listen_overflows(capture);
	/* The process that reads the capture reports the drops, not a forked child. */
	if (self->reader_pid != getpid())
		self->drops_told = self->stats.dropped;
	self->capture = NULL;
	self->flows = NULL;
	thread = PyEval_SaveThread();
	deadline_cancel(&self->deadline);
	/* A forked child has no copy of the thread that closing would wait for. */
	if (self->reader_pid == getpid())
		ipring_flows_close(flows);
	ipring_close(capture);
	PyEval_RestoreThread(thread);
	Py_CLEAR(self->feed);
}

bool ended(const struct sniffer *self)
{
	return !self->capture || ipring_ended(self->capture);
}

/* A forked child may take the capture over. This and the next three return -1 on an exception. */
static int become_reader(struct sniffer *self)
{
	pid_t pid = getpid();
	int err;

	if (self->reader_pid == pid)
		return 0;
	if (self->reader_pid && self->flows) {
		PyErr_SetString(PyExc_RuntimeError, "only the process that made a Flows reads it");
		return -1;
	}
	err = deadline_watch(&self->deadline);
	if (err) {
		raise_error(self, err, "cannot start a thread to keep the duration");
		return -1;
	}
	self->reader_pid = pid;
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

/* Until the interval is due, rounded up. 0 once it is. */
static int due_in_ms(const struct sniffer *self)
{
	uint64_t due_ns = self->flows ? ipring_flows_due_ns(self->flows) : UINT64_MAX, now_ns;
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	now_ns = now.tv_sec * NS_PER_SEC + now.tv_nsec;
	return due_ns > now_ns ? (int)Py_MIN((due_ns - now_ns) / NS_PER_MS + 1, WAIT_MAX_MS) : 0;
}

/* Returns as ipring_drain() does. The last interval ends with the capture, even one that fails. */
static int drain_flows(struct sniffer *self, unsigned int budget)
{
	int result = ipring_drain(self->capture, due_in_ms(self) ? budget : INT_MAX);
	int err = ipring_flows_update(self->flows);

	if (!err && (result < 0 || ended(self))) {
		self->flows_finished = true;
		err = ipring_flows_finish(self->flows);
	}
	/* A table that has failed cannot go on. */
	self->closing |= err;
	if (err && !PyErr_Occurred())
		raise_error(self, err, strerror(-err));
	return result;
}

static int wait_for_work(struct sniffer *self)
{
	struct pollfd ready = { .fd = ipring_fd(self->capture), .events = POLLIN };
	int timeout_ms = due_in_ms(self) ?: OVERDUE_WAIT_MS;
	PyThreadState *thread;

	/* A signal that has come already would not end the wait. */
	if (feed_if_idle(self) || PyErr_CheckSignals())
		return -1;
	thread = PyEval_SaveThread();
	poll(&ready, 1, timeout_ms);
	PyEval_RestoreThread(thread);
	return 0;
}

/* Waits until the user has taken the packets before it: the next drain fails in the same way. */
static void raise_failure(struct sniffer *self, int result)
{
	bool may_have_failed = result < 0 || (self->feed && ended(self));

	self->failure_due = may_have_failed && self->items && PyList_GET_SIZE(self->items);
	if (!may_have_failed || self->failure_due || PyErr_Occurred())
		return;
	/* A file object's error is the cause of whatever the library then finds cut short. */
	if (self->feed && call_feed(self, "raise_error"))
		return;
	if (result < 0 && !give_warnings(self))
		raise_error(self, result, ipring_last_error(self->capture));
}

int step(struct sniffer *self, unsigned int budget, bool wait)
{
	int result = 0;

	if (!self->capture || self->busy) {
		PyErr_SetString(self->capture ? PyExc_RuntimeError : PyExc_ValueError,
				self->capture ? "the sniffer is already running" :
						"the sniffer is closed");
		return -1;
	}
	if (become_reader(self))
		return -1;
	self->busy = true;
	self->busy_thread = PyThread_get_thread_ident();
	if (wait && !ended(self))
		wait_for_work(self);
	if (!PyErr_Occurred() && !PyErr_CheckSignals() && !self->closing)
		result = self->flows && !self->flows_finished ? drain_flows(self, budget) :
								ipring_drain(self->capture, budget);
	/* An event loop calls again only if there is work. */
	if (!wait && !PyErr_Occurred() && !self->closing)
		feed_if_idle(self);
	raise_failure(self, result);
	self->busy = false;
	if (self->closing)
		close_capture(self);
	return PyErr_Occurred() ? -1 : give_warnings(self);
}

static int open_flows(struct sniffer *self, struct arguments *arguments, struct ipring_error *error)
{
	int err = ipring_flows_open(&arguments->flows, &arguments->options, &self->flows, error);

	err = err ?: ipring_open(&arguments->options, &self->capture, error);
	err = err ?: ipring_flows_start(self->flows, self->capture, error);
	if (err) {
		ipring_flows_close(self->flows);
		self->flows = NULL;
	}
	return err;
}

void open_capture(struct sniffer *self, struct arguments *arguments)
{
	PyThreadState *thread = PyEval_SaveThread();
	struct ipring_error error;
	int err = arguments->taker == FLOWS ?
			  open_flows(self, arguments, &error) :
			  ipring_open(&arguments->options, &self->capture, &error);

	self->flags = arguments->options.flags;
	if (!err && arguments->duration)
		deadline_set(&self->deadline, self->capture, arguments->duration);
	PyEval_RestoreThread(thread);
	if (!become_reader(self) && !give_warnings(self) && err)
		raise_error(self, err, error.message);
}
