# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Builds TLS hellos and HTTP requests, and cuts them into segments."""

import struct

from packets import ACK, PSH, tcp

SECRET = b"s3cr3t"
PROXY_HEADERS = [
    b"PROXY TCP4 192.0.2.1 192.0.2.2 50000 443\r\n",
    b"\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c" + bytes(12),
]


def vector(size, data):
    return len(data).to_bytes(size, "big") + data


def hello(name, before=0, after=0, record_len=16384):
    """before and after are the bytes of other extensions on each side of the name."""
    server_name = b"\0\0" + vector(2, vector(2, b"\0" + vector(2, name))) if name else b""
    first, last = (b"\xfa\xfa" + vector(2, (SECRET * size)[:size]) for size in (before, after))
    body = b"\3\3" + bytes(32) + vector(1, bytes(32)) + vector(2, b"\x13\1") + vector(1, b"\0")
    message = b"\1" + vector(3, body + vector(2, first + server_name + last))
    return b"".join(
        b"\x16\3\1" + vector(2, message[at : at + record_len])
        for at in range(0, len(message), record_len)
    )


def request(host, method=b"GET", path=b"/", cookie=SECRET):
    return b"%s %s HTTP/1.1\r\nHost: %s\r\nCookie: %s\r\n\r\n" % (method, path, host, cookie)


def application_data(size):
    return struct.pack("!BHH", 23, 0x303, size - 5) + (SECRET * size)[: size - 5]


def segments(data, *cuts, seq=1000, **fields):
    bounds = [0, *cuts, len(data)]
    return [
        tcp(data[start:end], flags=ACK | PSH, seq=(seq + start) % 2**32, **fields)
        for start, end in zip(bounds, bounds[1:])
    ]
