# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Processes that do as a test says, step by step, so that it knows who made each system call.

    client = Puppet("client")
    sock = client.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sock.sendto(b"x", address)                  # runs in client
    sock.held_by(client.fork("worker")).recv(1)  # runs in worker
    client.call(os.setuid, 1000)                # any function of a module, with plain arguments

They are forks of the test, since starting Python takes seconds on an emulated CPU.
"""

import contextlib
import ctypes
import functools
import gc
import os
import select
import signal
import socket
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path

from harness import SLOWDOWN

PATIENCE = 30 * SLOWDOWN
libc = ctypes.CDLL(None, use_errno=True)
_living = []
_channel = None  # in a puppet: its line to the test


def checked(result):
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def name_thread(comm):
    checked(libc.prctl(15, os.fsencode(comm)))  # PR_SET_NAME


def join_cgroup(directory):
    Path(directory, "cgroup.procs").write_text("0")


def _serve(channel, prepare):
    global _channel  # noqa: PLW0603
    _channel = channel
    request = prepare, ()
    try:
        while True:
            try:
                channel.send((request[0](*request[1]), None))
            except Exception as error:  # noqa: BLE001
                channel.send((None, error))
            request = channel.recv()
    finally:
        os._exit(0)


def _take_descriptor():
    return recv_handle(_channel)


def _give_descriptor(fd):
    send_handle(_channel, fd, None)


def _fork(channel_fd, comm):
    if pid := os.fork():
        os.close(channel_fd)
        return pid
    _channel.close()
    return _serve(Connection(channel_fd), lambda: name_thread(comm))


def _new_socket(*args):
    return socket.socket(*args).detach()


@contextlib.contextmanager
def borrowed(fd):
    """In a puppet: the socket behind a descriptor, which stays open."""
    sock = socket.socket(fileno=fd)
    try:
        yield sock
    finally:
        sock.detach()


def _socket_method(fd, name, *args):
    with borrowed(fd) as sock:
        result = getattr(sock, name)(*args)
    return result[0].detach() if name == "accept" else result


class Socket:
    """A puppet's socket, with the methods of Python's own."""

    def __init__(self, puppet, fd):
        self.puppet, self.fd = puppet, fd

    def __getattr__(self, name):
        return functools.partial(self.puppet.call, _socket_method, self.fd, name)

    @property
    def port(self):
        return self.getsockname()[1]

    def accept(self):
        return Socket(self.puppet, self.puppet.call(_socket_method, self.fd, "accept"))

    def begin(self, name, *args):
        """Calls a method that will block. The puppet's result() ends the call."""
        self.puppet.begin(_socket_method, self.fd, name, *args)

    def held_by(self, heir):
        """The same socket in a puppet that has inherited it."""
        return Socket(heir, self.fd)

    def pass_to(self, other):
        """The same socket in any other puppet, by SCM_RIGHTS."""
        self.puppet.begin(_give_descriptor, self.fd)
        fd = recv_handle(self.puppet.channel)
        self.puppet.result()
        passed = Socket(other, other.give(fd))
        os.close(fd)
        return passed


class Puppet:
    """Lives until the test ends. `prepare` runs in it first, with the test's open files."""

    def __init__(self, comm, prepare=lambda: None):
        def begin_life():
            gc.disable()  # or the test's objects might close descriptors that are now others'
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            name_thread(comm)
            prepare()
            os.closerange(3, theirs.fileno())
            os.closerange(theirs.fileno() + 1, 1 << 20)

        ours, theirs = Pipe()
        if not (pid := os.fork()):
            _serve(theirs, begin_life)
        theirs.close()
        self._adopt(pid, comm, ours)

    def _adopt(self, pid, comm, channel):
        self.pid, self.comm, self.channel = pid, comm, channel
        self._pidfd = os.pidfd_open(pid)
        _living.append(self)
        self.result()

    def begin(self, function, *args):
        self.channel.send((function, args))

    def result(self):
        assert self.channel.poll(PATIENCE), f"{self.comm} does not answer"
        value, error = self.channel.recv()
        if error:
            raise error
        return value

    def call(self, function, *args):
        self.begin(function, *args)
        return self.result()

    def give(self, fd):
        self.begin(_take_descriptor)
        send_handle(self.channel, fd, None)
        return self.result()

    def socket(self, *args):
        return Socket(self, self.call(_new_socket, *args))

    def fork(self, comm):
        ours, theirs = Pipe()
        with theirs:
            pid = self.call(_fork, self.give(theirs.fileno()), comm)
        child = Puppet.__new__(Puppet)
        child._adopt(pid, comm, ours)
        return child

    def kill(self):
        """With SIGKILL. Returns when the process has gone."""
        _living.remove(self)
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._pidfd, signal.SIGKILL)
        gone = select.poll()
        gone.register(self._pidfd, select.POLLIN)
        assert gone.poll(PATIENCE * 1000)
        with contextlib.suppress(ChildProcessError):  # it may be another puppet's child
            os.waitid(os.P_PIDFD, self._pidfd, os.WEXITED)
        os.close(self._pidfd)
        self.channel.close()


def end_all():
    while _living:
        _living[-1].kill()
