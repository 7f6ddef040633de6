// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
/*
 * ipring.Writer. The library makes the blocks in memory, with the GIL held. They are written here,
 * without it, so that a pipe that blocks holds up neither other threads nor Ctrl-C.
 */
#include "fields.h"

#include <fcntl.h>
#include <pthread.h>

#include "fileio.h"
#include "packet_type.h"

#define CHUNK_SIZE (64 << 10)

struct writer {
	PyObject head;
	struct ipring_writer *writer; /* NULL once closed */
	struct ipring_buffer buffer;
	PyObject *path;
	PyObject *chunks; /* a list of the bytes that wait to be written */
	size_t sent;	  /* of the first chunk */
	bool sending;	  /* a thread is in send_chunks() */
	int fd;
	unsigned int forks; /* as it was at opening */
	/* The drop counters of the sniffers that the packets came from, by their addresses. */
	PyObject *drop_counters, *last_counter;
	uint64_t dropped_before; /* of their drops, those that earlier files have recorded */
	char blocks[CHUNK_SIZE + IPRING_BLOCK_MAX];
};

/* Cheaper to compare for each packet than getpid(). */
static unsigned int forks;

static void count_fork(void)
{
	forks++;
}

static void take_chunk(void *ctx)
{
	struct writer *self = ctx;
	PyObject *chunk;

	if (self->buffer.cursor == self->blocks)
		return;
	chunk = PyBytes_FromStringAndSize(self->blocks, self->buffer.cursor - self->blocks);
	if (chunk)
		PyList_Append(self->chunks, chunk);
	Py_XDECREF(chunk);
	self->buffer.cursor = self->blocks;
}

static PyObject *raise_errno(const struct writer *self, int cause)
{
	errno = cause;
	return PyErr_SetFromErrnoWithFilenameObject(PyExc_OSError, self->path);
}

/* What an exception leaves unwritten stays for the next call. The caller tests for one. */
static void send_chunks(struct writer *self)
{
	if (self->sending)
		return;
	self->sending = true;
	while (PyList_GET_SIZE(self->chunks) && !PyErr_Occurred()) {
		PyObject *chunk = PyList_GET_ITEM(self->chunks, 0);
		size_t left = PyBytes_GET_SIZE(chunk) - self->sent;
		PyThreadState *thread = PyEval_SaveThread();
		ssize_t written = write(self->fd, PyBytes_AS_STRING(chunk) + self->sent, left);
		int cause = errno;

		PyEval_RestoreThread(thread);
		if (written < 0 && cause != EINTR) {
			raise_errno(self, cause);
		} else if (written == (ssize_t)left) {
			self->sent = 0;
			PySequence_DelItem(self->chunks, 0);
		} else {
			self->sent += Py_MAX(written, 0);
			PyErr_CheckSignals();
		}
	}
	self->sending = false;
}

/* Ends a call whose library function returned err. */
static PyObject *send_or_raise(struct writer *self, int err)
{
	if (err && !PyErr_Occurred())
		return raise_errno(self, -err);
	send_chunks(self);
	if (PyErr_Occurred())
		return NULL;
	Py_RETURN_NONE;
}

static bool check_open(const struct writer *self)
{
	if (!self->writer)
		return PyErr_Format(PyExc_ValueError, "the writer is closed");
	if (self->forks != forks)
		return PyErr_Format(PyExc_RuntimeError,
				    "only the process that made a writer uses it");
	return true;
}

static bool note_drop_counter(struct writer *self, PyObject *counter)
{
	Py_ssize_t known = PyDict_GET_SIZE(self->drop_counters);
	PyObject *address = PyLong_FromVoidPtr(counter);
	bool noted = address && !PyDict_SetItem(self->drop_counters, address, counter);

	Py_XDECREF(address);
	if (PyDict_GET_SIZE(self->drop_counters) > known)
		self->dropped_before += drop_counter(counter)->recorded;
	self->last_counter = noted ? counter : NULL;
	return noted;
}

static uint64_t take_drops(struct writer *self)
{
	uint64_t dropped = 0;
	PyObject *counter;

	for (Py_ssize_t at = 0; PyDict_Next(self->drop_counters, &at, NULL, &counter);) {
		drop_counter(counter)->recorded = drop_counter(counter)->dropped;
		dropped += drop_counter(counter)->dropped;
	}
	return dropped - self->dropped_before;
}

static PyObject *writer_write(struct writer *self, PyObject *packet)
{
	PyObject *counter;

	if (Py_TYPE(packet) != &packet_type)
		return PyErr_Format(PyExc_TypeError, "write() takes an ipring.Packet, not %s",
				    Py_TYPE(packet)->tp_name);
	counter = ORIGIN_DROP_COUNTER(((struct packet *)packet)->origin);
	if (!check_open(self) ||
	    (counter != self->last_counter && !note_drop_counter(self, counter)))
		return NULL;
	return send_or_raise(self, ipring_writer_write(self->writer, VIEW(packet)));
}

static PyObject *writer_flush(struct writer *self, PyObject *Py_UNUSED(none))
{
	return check_open(self) ? send_or_raise(self, ipring_writer_flush(self->writer)) : NULL;
}

static PyObject *writer_close(struct writer *self, PyObject *Py_UNUSED(exception))
{
	PyObject *result;
	uint64_t dropped;
	int err;

	if (!self->writer)
		Py_RETURN_NONE;
	if (self->sending && self->forks == forks)
		return PyErr_Format(PyExc_RuntimeError, "the writer is still writing");
	dropped = take_drops(self);
	/* Unlike closing, this also makes a valid file where there was no packet. */
	err = ipring_writer_end_file(self->writer, &dropped);
	ipring_writer_close(self->writer, NULL, NULL);
	self->writer = NULL;
	/* A forked child leaves the file to its parent. */
	result = self->forks == forks ? send_or_raise(self, err) : Py_BuildValue("");
	if (close(self->fd) && result)
		Py_SETREF(result, raise_errno(self, errno));
	return result;
}

/* As the library opens a path. Returns 0 or a negative errno. */
static int try_to_open(struct writer *self, const char *path)
{
	struct stat status;
	bool existed;
	int err;

	self->fd = create_private(AT_FDCWD, path);
	existed = self->fd == -EEXIST;
	if (existed)
		self->fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	if (self->fd < 0)
		return -errno;
	err = fstat(self->fd, &status) ? -errno : 0;
	if (!err && S_ISREG(status.st_mode))
		err = take_over_file(self->fd, &status, existed);
	if (err)
		close(self->fd);
	return err;
}

/* A named pipe opens only once it has a reader. */
static bool open_file(struct writer *self, const char *path)
{
	int err;

	do {
		PyThreadState *thread = PyEval_SaveThread();

		err = try_to_open(self, path);
		PyEval_RestoreThread(thread);
	} while (err == -EINTR && !PyErr_CheckSignals());
	if (err == -ETXTBSY)
		PyErr_Format(PyExc_ValueError, "%R is the file that is being read", self->path);
	else if (err && !PyErr_Occurred())
		raise_errno(self, -err);
	return !err;
}

static void open_writer(struct writer *self, PyObject *path)
{
	struct ipring_writer_options options = { .size = sizeof(options),
						 .buffer = &self->buffer,
						 .on_flush = take_chunk,
						 .ctx = self };
	PyObject *bytes = NULL;

	self->buffer = (struct ipring_buffer){ self->blocks, self->blocks + CHUNK_SIZE };
	self->forks = forks;
	if ((self->path = PyOS_FSPath(path)) && (self->chunks = PyList_New(0)) &&
	    (self->drop_counters = PyDict_New()) && PyUnicode_FSConverter(self->path, &bytes) &&
	    open_file(self, PyBytes_AS_STRING(bytes))) {
		int err = ipring_writer_open(&options, &self->writer, NULL);

		if (err) {
			close(self->fd);
			raise_errno(self, -err);
		}
	}
	Py_XDECREF(bytes);
}

static PyObject *writer_new(PyTypeObject *type, PyObject *args, PyObject *keywords)
{
	static char *names[] = { "path", NULL };
	PyObject *path, *self;

	if (!PyArg_ParseTupleAndKeywords(args, keywords, "O:Writer", names, &path))
		return NULL;
	self = type->tp_alloc(type, 0);
	if (self)
		open_writer((struct writer *)self, path);
	if (PyErr_Occurred())
		Py_CLEAR(self);
	return self;
}

static void writer_free(PyObject *object)
{
	struct writer *self = (struct writer *)object;
	PyObject *type, *value, *traceback, *result;

	PyErr_Fetch(&type, &value, &traceback);
	result = writer_close(self, NULL);
	if (!result)
		PyErr_WriteUnraisable(self->path);
	PyErr_Restore(type, value, traceback);
	Py_XDECREF(result);
	Py_XDECREF(self->path);
	Py_XDECREF(self->chunks);
	Py_XDECREF(self->drop_counters);
	Py_TYPE(object)->tp_free(object);
}

static PyObject *writer_closed(PyObject *self, void *Py_UNUSED(closure))
{
	return PyBool_FromLong(!((struct writer *)self)->writer);
}

static PyMethodDef methods[] = {
	{ "write", METHOD(writer_write), METH_O, "Adds a Packet of any Sniffer." },
	{ "flush", METHOD(writer_flush), METH_NOARGS, "Writes the packets that wait in memory." },
	{ "close", METHOD(writer_close), METH_NOARGS, "Ends the file with its drop counts." },
	{ "__enter__", enter_context, METH_NOARGS, NULL },
	{ "__exit__", METHOD(writer_close), METH_VARARGS, NULL },
	{ 0 },
};

static PyGetSetDef properties[] = { { .name = "closed", .get = writer_closed }, { 0 } };

static PyTypeObject writer_type = {
	.ob_base = { PyObject_HEAD_INIT(NULL) 0 },
	.tp_name = "ipring.Writer",
	.tp_doc = "Writer(path)\n--\n\nCreates or empties a pcapng file, to write packets to.",
	.tp_basicsize = sizeof(struct writer),
	.tp_flags = Py_TPFLAGS_DEFAULT,
	.tp_new = writer_new,
	.tp_dealloc = writer_free,
	.tp_methods = methods,
	.tp_getset = properties,
};

int writer_add_type(PyObject *module)
{
	if (pthread_atfork(NULL, NULL, count_fork)) {
		PyErr_NoMemory();
		return -1;
	}
	return PyModule_AddType(module, &writer_type);
}
