# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Passes a file object's bytes to the library, which reads only descriptors, through a pipe."""

from __future__ import annotations

import fcntl
import io
import os
import weakref
from typing import Any

F_GETPIPE_SZ = 1032  # fcntl has it only from Python 3.10


def _close_all(*files: io.FileIO) -> None:
    for file in files:
        file.close()


class Feed:
    """The sniffer opens path, and calls fill() whenever the library has emptied the pipe."""

    def __init__(self, file: Any) -> None:
        if isinstance(file, io.TextIOBase):
            raise TypeError("the file is open for text, and a capture is binary: use mode 'rb'")
        self._file = file
        # read() waits for all that is asked, and discards what it has when it meets an error.
        self._read = getattr(file, "read1", file.read)
        name = getattr(file, "name", None)
        self._name = name if name and isinstance(name, str) else "the file object"
        self._reader, self._writer = map(io.FileIO, os.pipe(), "rw")
        self.close = weakref.finalize(self, _close_all, self._reader, self._writer)
        self._capacity = fcntl.fcntl(self._writer, F_GETPIPE_SZ)
        self._error: Exception | None = None
        self.path = f"/proc/self/fd/{self._reader.fileno()}"
        _feeds.add(self)

    def _next_bytes(self) -> memoryview:
        try:
            data = self._read(self._capacity)
        except io.UnsupportedOperation:
            data = self._file.read(self._capacity)
        if data is None:
            raise BlockingIOError(f"{self._name} is non-blocking, and has no data yet")
        view = memoryview(data)
        if view.nbytes > self._capacity:
            raise ValueError(f"{self._name} gave more bytes than read() asked for")
        return view

    def fill(self) -> None:
        """An error ends the input, and is kept until the packets before it are delivered."""
        if self._reader.closed:
            raise RuntimeError("a file object is read only by the process that made its sniffer")
        if self._writer.closed:
            return
        try:
            if self._writer.write(self._next_bytes()):
                return
        except Exception as error:
            self._error = error
        self._writer.close()

    def raise_error(self) -> None:
        if self._error is not None:
            raise self._error

    def with_name(self, message: str) -> str:
        return message.replace(self.path, self._name)


_feeds: weakref.WeakSet[Feed] = weakref.WeakSet()


def _close_inherited_pipes() -> None:
    """While a child holds a pipe open, the parent never sees the end of its file."""
    for feed in _feeds:
        feed.close()


os.register_at_fork(after_in_child=_close_inherited_pipes)
