# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""A send through io_uring, whose system call does not name the socket."""

import ctypes
import mmap
import os
import struct

from puppets import checked, libc

SETUP, ENTER = 425, 426
SEND, WAIT = 26, 1
ENTRIES_AT = 0x10000000
PARAMETERS_LEN, TAIL_OFFSET_AT = 120, 44


def send(fd, data):
    parameters = ctypes.create_string_buffer(PARAMETERS_LEN)
    buffer = ctypes.create_string_buffer(data)
    ring = checked(libc.syscall(SETUP, 1, parameters))
    with mmap.mmap(ring, 128) as queue, mmap.mmap(ring, 64, offset=ENTRIES_AT) as entry:
        struct.pack_into(
            "BBHiQQI", entry, 0, SEND, 0, 0, fd, 0, ctypes.addressof(buffer), len(data)
        )
        struct.pack_into("I", queue, struct.unpack_from("I", parameters, TAIL_OFFSET_AT)[0], 1)
        assert checked(libc.syscall(ENTER, ring, 1, 1, WAIT, None, ctypes.c_size_t(0))) == 1
    os.close(ring)
