# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""seeds.py DIRECTORY: writes generated inputs for each fuzz target."""

import gzip
import struct
import subprocess
import sys
from pathlib import Path

from dns_messages import TYPES, message, record
from links import LINKS as CONVERTED_LINKS
from links import cooked
from openings import PROXY_HEADERS, hello, request
from owner_comments import OWNERS, PARTIAL
from packets import (
    DESTINATION,
    HOP_BY_HOP,
    ROUTING,
    arp,
    as_ipv6,
    block,
    ether,
    ether6,
    fragment_header,
    fragments,
    icmp,
    interface,
    ipv6,
    packet,
    padding,
    section,
    tcp,
    udp,
    wrapped,
    write_pcap,
)
from quic import ACK_FRAME, ACK_WITH_ECN, SALTS, crypto, handshake, initial, shuffled
from tunnels import erspan, geneve, gre, gtp, ipip, vxlan

DATA = [bytes(4), bytes(16), b"\xc0\x0c", b"\0\1\0\0\1\0\3\2h2", b"\0\x08\0\5\0\1\x08\0\1", b"\1a"]
MESSAGES = [message(*(record(kind, data) for data in DATA)) for kind in TYPES]
PACKETS = [
    tcp(b"x", tcp_options=b"\2\4\5\xb4\1\1\5\x0a" + bytes(8)),
    udp(MESSAGES[0], sport=53, options=b"\x44\x0c\x0d\x01" + bytes(8)),
    icmp(3, payload=udp(), options=b"\1\x83\7\4" + bytes(4)),
    *fragments(udp(bytes(40))),
]
EXTENSIONS = [
    padding(HOP_BY_HOP),
    (DESTINATION, b"\2\1\2\0\0\xc9\x10" + bytes(16)),
    (ROUTING, b"\2\4\1" + bytes(20)),
    fragment_header(0, 0),
]
PIECES = [
    ipv6(17, udp(bytes(24))[20 + at :][:16], extensions=[fragment_header(at, not at)])
    for at in (0, 16)
]
PACKETS6 = [
    as_ipv6(tcp(b"x"), extensions=EXTENSIONS),
    as_ipv6(udp(MESSAGES[0], sport=53)),
    as_ipv6(tcp(), extensions=[(HOP_BY_HOP, b"\0\xc2\4\0\1\0\0")], length=0),
    as_ipv6(icmp(1, payload=as_ipv6(udp(), extensions=EXTENSIONS))),
    *(as_ipv6(icmp(kind, payload=bytes(32))) for kind in (128, 135, 137)),
    *PIECES,
]
FRAMES = [
    ether(PACKETS[0], [1, 2]),
    *map(ether, PACKETS),
    *map(ether6, PACKETS6),
    *(wrapped(ip, kind, [5]) for kind in ("pppoe", "snap", 8) for ip in (udp(), *PIECES)),
    arp(),
    ether(bytes(8), kind=0x88CC),
    ether(b"\x42\x42\3", kind=3),
]
QUIC_HELLO = handshake(b"a.test")
QUIC_FRAMES = [ACK_FRAME + ACK_WITH_ECN + crypto(QUIC_HELLO), b"".join(shuffled(QUIC_HELLO, 30))]
HELLOS = [hello(b"a.test", 9, 9), hello(b"a.test", record_len=30), request(b"a.test")]
HELLOS += [header + hello(b"a.test") for header in PROXY_HEADERS]
TUNNELS = [put(frame) for put in (vxlan, geneve, gre, erspan, gtp) for frame in FRAMES] + [
    ipip(gre(vxlan(FRAMES[0], 6), key=1), 6),
    erspan(gtp(FRAMES[0], extensions=(1, 2)), kind=3, subheader=True),
    erspan(erspan(FRAMES[0], kind=3, frame_type=2), kind=1),
]
# The link header of each link type, from a frame.
LINKS = {
    0: lambda frame: bytes([0, 0, 0, 30 if frame[12] == 0x86 else 2]) + frame[14:],
    1: lambda frame: frame,
    101: lambda frame: frame[14:],
    113: lambda frame: struct.pack("!HHH8x", 0, 1, 6) + frame[12:],
    229: lambda frame: frame[14:],
    276: lambda frame: frame[12:14] + struct.pack("!2xIHBB8x", 2, 1, 4, 6) + frame[14:],
}


def capture_files(scratch):
    for link_type, convert in LINKS.items():
        for first in range(0, len(FRAMES), 3):
            frames = map(convert, FRAMES[first : first + 4])
            yield write_pcap(scratch, frames, link_type).read_bytes()
    yield write_pcap(scratch, [cooked(2, kind) for kind in range(6)], 276).read_bytes()
    for link_type, make, _ in CONVERTED_LINKS.values():
        frames = [make(PACKETS[0]), make(PACKETS6[1])]
        yield write_pcap(scratch, frames, link_type).read_bytes()
        yield section("<") + interface("<", link_type) + packet("<", 0, 1, frames[0])
    for order in "<>":
        head = section(order) + interface(order, 1, (2, b"eth0"), (9, b"\x09"), (14, bytes(8)))
        options = (1, b"a comment"), (2, b"\5\5\5\5"), (7, b"\1" + bytes(8)), (2988, bytes(6))
        yield b"".join(
            [
                head + interface(order, 1, (1, b"host=" + 16 * b"0"), (8, bytes(8)), (11, b"\0ip")),
                block(order, 10, struct.pack(order + "II", 1, 4) + b"a\nb\n"),
                block(order, 4, b"", (1, bytes(4) + b"name\0"), (0, b"")),
                packet(order, 1, 1, FRAMES[0], *options),
            ]
        )
        yield head + b"".join(packet(order, 0, 1, f, (2, bytes(4)), (1, b"segs=2")) for f in FRAMES)
        drops = b"drop_reason=NO_SOCKET drop_at=udp_rcv", b"drop_reason=" + 63 * b"A"
        yield head + b"".join(packet(order, 0, 1, f, (1, d)) for f in FRAMES[:3] for d in drops)
        yield head + b"".join(
            packet(order, 0, 1, frame, *owner.comments(connection=7, tell=number < len(OWNERS)))
            for number, (frame, owner) in enumerate(zip(FRAMES[:12], 2 * OWNERS))
        )


def also_packed(files):
    skippable = b"\x50\x2a\x4d\x18\2\0\0\0ab"
    for number, data in enumerate(files):
        yield data
        if number % 8 == 0:
            rest = subprocess.check_output(["zstd", "--no-check"], input=data[30:])
            yield gzip.compress(data, mtime=0)
            yield skippable + gzip.compress(data[:30], mtime=0) + rest


def main(root):
    root.mkdir(parents=True, exist_ok=True)
    seeds = {
        "packet": [frame[12:] for frame in FRAMES],
        "link": [make(udp()) for _, make, _ in CONVERTED_LINKS.values()],
        "tunnel": [frame[14:] for frame in TUNNELS],
        "dns": MESSAGES + [(struct.pack("!H", len(m)) + m) * 2 for m in MESSAGES],
        "server_name": HELLOS,
        "quic": QUIC_FRAMES
        + [
            initial(crypto(QUIC_HELLO, 0, 50), version=version, token=b"t")
            + bytes(3)
            + initial(crypto(QUIC_HELLO, 50), 1, version=version)
            for version in SALTS
        ],
        "hellos": [
            bytes([0x81, 0, 0, 0, 1, 0, 21, len(data) - 20])
            + data[20:]
            + bytes([1, 0, 1, 20])
            + data[:20]
            for data in HELLOS
        ],
        "reassembly": [
            bytes([1, 0, 0x20, 0, 100, 2 | traits, 1, 0, 0, 100, 9, traits]) * 2
            for traits in (0, 4, 12, 28)
        ],
        "file": list(also_packed(capture_files(root / "scratch"))),
        "owner": [b"\n".join(text for _, text in owner.comments()) for owner in OWNERS]
        + [b"\n".join(comments) for comments, _ in PARTIAL],
        "container": [owner.cgroup for owner in OWNERS]
        + [b"/lxc.payload.a/lxc/1", rb"/machine.slice/machine-a\x2db.scope/payload"],
        "filter": [bytes([5, 24, 0, 12]), bytes([19, 18, 24, 20, 21, 35, 16, 30, 24, 1, 2, 13])],
    }
    for target, inputs in seeds.items():
        (root / target).mkdir(exist_ok=True)
        for number, data in enumerate(inputs):
            (root / target / f"seed{number}").write_bytes(data)


main(Path(sys.argv[1]))
