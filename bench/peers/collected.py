# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""collected.py FILE COMMAND...: becomes the command, which exports IPFIX to 127.0.0.1:4739.

Once it has ended, FILE gets the number of packets that its records told of.
"""

from __future__ import annotations

import contextlib
import os
import select
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

SO_RCVBUFFORCE, TEMPLATE_SET, PACKET_DELTA_COUNT, ENTERPRISE = 33, 2, 2, 0x8000
Template = list[tuple[int, int]]


def sets_of(collector: socket.socket) -> Iterator[tuple[int, bytes]]:
    with contextlib.suppress(BlockingIOError):
        while True:
            rest = collector.recv(65536, socket.MSG_DONTWAIT)[16:]
            while rest:
                kind, size = struct.unpack_from("!HH", rest)
                yield kind, rest[4:size]
                rest = rest[size:]


def templates_of(body: bytes) -> Iterator[tuple[int, Template]]:
    while len(body) >= 8:
        number, count = struct.unpack_from("!HH", body)
        body, fields = body[4:], []
        for _ in range(count):
            fields.append(struct.unpack_from("!HH", body))
            body = body[8 if fields[-1][0] & ENTERPRISE else 4 :]
        yield number, fields


def packets_in(body: bytes, template: Template) -> int:
    elements, sizes = zip(*template)
    place, record = elements.index(PACKET_DELTA_COUNT), sum(sizes)
    offset = sum(sizes[:place])
    starts = range(offset, len(body) // record * record, record)
    return sum(int.from_bytes(body[at : at + sizes[place]], "big") for at in starts)


def count_packets(collector: socket.socket) -> int:
    templates: dict[int, Template] = {}
    packets = 0
    for kind, body in sets_of(collector):
        if kind == TEMPLATE_SET:
            templates.update(templates_of(body))
        elif kind in templates:
            packets += packets_in(body, templates[kind])
    return packets


def main(result: Path, command: list[str]) -> None:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # Everything waits in the socket, so that collecting takes no CPU from the measurement.
    collector = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    collector.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 1 << 29)
    collector.bind(("127.0.0.1", 4739))
    exporter = os.pidfd_open(os.getpid())
    if os.fork():
        os.wait()
        os.execvp(command[0], command)
    # A grandchild, since an exporter may wait for all its children.
    if not os.fork():
        select.select([exporter], [], [])
        draft = result.with_suffix(".part")
        draft.write_text(str(count_packets(collector)))
        draft.rename(result)


main(Path(sys.argv[1]), sys.argv[2:])
