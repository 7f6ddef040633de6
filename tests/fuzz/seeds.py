# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""seeds.py DIRECTORY: writes generated inputs for each fuzz target."""

import struct
import sys
from pathlib import Path

from packets import ether, icmp, tcp, udp, write_pcap
from test_detail import TYPES, fragments, message, record
from test_read import cooked, interface, packet, section

DATA = [bytes(4), bytes(16), b"\xc0\x0c", b"\0\1\0\0\1\0\3\2h2", b"\0\x08\0\5\0\1\x08\0\1", b"\1a"]
MESSAGES = [message(*(record(kind, data) for data in DATA)) for kind in TYPES]
PACKETS = [
    tcp(b"x", tcp_options=b"\2\4\5\xb4\1\1\5\x0a" + bytes(8)),
    udp(MESSAGES[0], sport=53, options=b"\x44\x0c\x0d\x01" + bytes(8)),
    icmp(3, payload=udp(), options=b"\1\x83\7\4" + bytes(4)),
    *fragments(udp(bytes(40))),
]
FRAMES = [ether(PACKETS[0], [1, 2]), *map(ether, PACKETS)]


def capture_files(scratch):
    for link_type in (0, 1, 101, 113, 276):
        yield write_pcap(scratch, FRAMES, link_type).read_bytes()
    yield write_pcap(scratch, [cooked(2, kind) for kind in range(6)], 276).read_bytes()
    for order in "<>":
        head = section(order) + interface(order, 1, (2, b"eth0"), (9, b"\x09"), (14, bytes(8)))
        yield head + b"".join(packet(order, 0, 1, f, (2, bytes(4)), (1, b"segs=2")) for f in FRAMES)


def main(root):
    root.mkdir(parents=True, exist_ok=True)
    seeds = {
        "packet": PACKETS,
        "dns": MESSAGES + [(struct.pack("!H", len(m)) + m) * 2 for m in MESSAGES],
        "reassembly": [bytes([1, 0, 0x20, 0, 100, 2, 1, 0, 0, 100, 9, 0]) * 2],
        "file": list(capture_files(root / "scratch")),
        "filter": [bytes([5, 24, 0, 12]), bytes([19, 18, 24, 20, 21, 35, 16, 30, 24, 1, 2, 13])],
    }
    for target, inputs in seeds.items():
        (root / target).mkdir(exist_ok=True)
        for number, data in enumerate(inputs):
            (root / target / f"seed{number}").write_bytes(data)


main(Path(sys.argv[1]))
