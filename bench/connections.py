# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Writes a pcap file of whole TCP connections, for the row that analyses them."""

from __future__ import annotations

import random
import struct
from collections.abc import Iterator
from pathlib import Path

FIN, SYN, ACK = 1, 2, 16
AT_ONCE, SEGMENTS, LOSS = 1024, 64, 0.01
# One second of traffic is made once, and repeated with other bytes in place of these.
SECOND, SERVER = b"\xf1\xf2\xf3\xf4", b"\xf5\xf6\xf7\xf8"


def connection(rng: random.Random) -> Iterator[bytes]:
    """The frames of a download of mixed sizes, in which a few segments are sent twice."""
    addresses, ports = (rng.randbytes(4), SERVER), (rng.randrange(50000, 60000), 9)
    following = [rng.getrandbits(31), rng.getrandbits(31)]

    def frame(end: int, flags: int, size: int = 0) -> bytes:
        ip = struct.pack("!BBHHHBBH", 0x45, 0, 40 + size, 0, 0, 64, 6, 0)
        numbers = following[end], following[1 - end] * (flags != SYN)
        tcp = struct.pack("!HHIIBBHI", ports[end], ports[1 - end], *numbers, 0x50, flags, 502, 0)
        following[end] += size + bool(flags & (SYN | FIN))
        return bytes(12) + b"\x08\0" + ip + addresses[end] + addresses[1 - end] + tcp + bytes(size)

    yield from (frame(0, SYN), frame(1, SYN | ACK), frame(0, ACK))
    for number in range(SEGMENTS):
        data = frame(1, ACK, rng.choice([160, 529, 1460]))
        yield from [data] * (1 + (rng.random() < LOSS))
        if number % 2:
            yield frame(0, ACK)
    yield from (frame(1, FIN | ACK), frame(0, FIN | ACK), frame(1, ACK))


def write_connections(path: Path, size: int) -> int:
    """Writes whole seconds, until the file has at least that size. Returns the packets."""
    rng = random.Random(1)
    records: list[bytes] = []
    running = [connection(rng) for _ in range(AT_ONCE)]
    while running:
        chosen = rng.randrange(len(running))
        if frame := next(running[chosen], None):
            lengths = struct.pack("<3I", 9 * len(records), len(frame), len(frame))
            records.append(SECOND + lengths + frame)
        else:
            del running[chosen]
    block = b"".join(records)
    seconds = -(-size // len(block))
    with open(path, "wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, 1))
        for second in range(seconds):
            timed = block.replace(SECOND, struct.pack("<I", 1_700_000_000 + second))
            file.write(timed.replace(SERVER, bytes([10, 0, 0, second])))
    return seconds * len(records)
