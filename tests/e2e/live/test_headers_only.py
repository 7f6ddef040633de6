# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""No payload comes out where only headers were asked for, whatever the headers claim."""

import random
import re
import socket
import struct

import pytest

import openings
from harness import (
    BUILD,
    Listener,
    attach,
    attach_json,
    ip,
    ipring,
    python_sniffer,
    send,
    sh,
)
from owners import UDP, connected
from packets import TCP, as_ipv6, ether, ether6, icmp, ipv4, read_pcap, tcp, udp, write_pcap
from tunnels import erspan, geneve, gre, gtp, in_udp, ipip, outer, vxlan

PAYLOAD = b"\xa5" * 200
SHORT = tcp(b"\xa5\x0a" + PAYLOAD[:8])
LONG_TCP_HEADER = ether(SHORT[:32] + b"\xf0" + SHORT[33:] + PAYLOAD)
PLAIN = [
    ether(tcp(PAYLOAD)),
    ether6(as_ipv6(udp(PAYLOAD))),
    ether(icmp(3, 3, bytes(4), udp(PAYLOAD))),
    ether(openings.segments(openings.request(b"example.org", cookie=PAYLOAD))[0]),
    ether(b"\x5f" + udp(PAYLOAD)[1:]),
    ether(b"\x4f" + udp(PAYLOAD, length=40)[1:]),
    ether(ipv4(TCP, PAYLOAD, length=20)),
    LONG_TCP_HEADER,
]
FRAMES = [*PLAIN, *map(vxlan, PLAIN), *(gre(vxlan(frame), 6) for frame in PLAIN)]


@pytest.mark.parametrize("live", [True, False])
@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--tunnels", "--names", "--dns", "--print"],
        ["--tunnels", "not udp[20] = 7 or len > 0"],
        ["--tunnels", "--before=600", "--after=600", "--trigger=tcp"],
    ],
    ids=["plain", "names", "filter", "recorder"],
)
def test_a_file_of_headers_has_no_payload(veth, tmp_path, options, live):
    words = ["-46", "-sheaders", "-w", tmp_path / "out", *options]
    if live:
        capture = attach("near", *words)
        send("far", *FRAMES)
        capture.stop()
    else:
        assert ipring("read", write_pcap(tmp_path / "in", FRAMES), *words).returncode == 0
    sh(["editcap", "-Fpcap", tmp_path / "out", tmp_path / "pcap"])
    written = read_pcap(tmp_path / "pcap")
    assert len(written) == len(FRAMES)
    assert [frame for frame in written if PAYLOAD[:3] in frame] == []


def test_payload_does_not_pass_for_tcp_options(veth):
    capture = attach_json("near", "-v")
    send("far", LONG_TCP_HEADER)
    (packet,) = capture.stop().packets
    assert packet["malformed"] == "TCP header longer than the packet"
    assert "a5a5" not in str(packet)


def test_an_icmp_error_has_its_owner_though_its_quote_is_cut(world):
    capture = attach_json("uplink", "-sheaders", "--process", "icmp")
    connected(world.host.puppet("client"), 4, UDP, world.internet, 9).send(PAYLOAD)
    packet = capture.wait_for_lines(1).stop().packets[0]
    assert packet["comm"] == "client" and "quoted" not in packet


def carriers():
    """Functions that put a payload last in a frame, wherever an option might look into it."""
    for family in (4, 6):

        def after(proto, header=b"", family=family):
            return lambda data: outer(family, proto, header + data)

        def to_port(port, header=b"", family=family):
            return lambda data: in_udp(family, port, header + data)

        yield from map(to_port, (53, 514, 4500, 4789, 5353, 6081, 8472))
        yield from map(after, (4, 41, 47, 50))
        for kind in (0x0800, 0x86DD, 0x6558, 0x8847):
            yield after(47, struct.pack("!HH", 0, kind))
            yield after(47, struct.pack("!HH", 0xB000, kind))
            yield to_port(6081, struct.pack("!HHI", 0x0500, kind, 0x700))
        yield to_port(4789, vxlan(b"")[42:])
        yield to_port(2152, b"")
        yield to_port(2152, gtp(ether(b""))[42:])
        yield to_port(2152, gtp(ether(b""), flags=4)[42:-1])
        for kind in (1, 2, 3):
            yield after(47, erspan(ether(b""), kind=kind)[34:])
        yield to_port(4789, vxlan(ether(b""))[42:])
        yield to_port(4789, vxlan(ether6(b""))[42:])
        errors = [(1, 3), (1, 11)] if family == 4 else [(58, 1), (58, 3)]
        yield from (after(proto, bytes([kind]) + bytes(7)) for proto, kind in errors)
    for port in (53, 80, 443):
        yield lambda data, port=port: ether(tcp(data, dport=port))
    # What an error quotes of these is payload from its first byte.
    yield lambda data: ether(icmp(11, 1, bytes(4), ipv4(UDP, data, frag=5)))
    yield lambda data: ether(icmp(3, 2, bytes(4), ipv4(253, data)))


def noise(seed):
    """The frames, and the same with other noise. Half of the payloads begin as IP does."""
    shape, twins = random.Random(seed), []
    for carry in carriers():
        for wrap in (bytes, bytes, vxlan, geneve, ipip):
            size, start = shape.randrange(64, 400), shape.choice([b"", b"", b"\x45", b"\x60"])
            payloads = [(start + shape.randbytes(size))[:size] for _ in range(2)]
            twins.append([(wrap(carry(data)), size) for data in payloads])
    return zip(*twins)


LOOKING = [
    [],
    ["--tunnels"],
    ["-Tvxlan"],
    ["--dns"],
    ["--names"],
    ["--reassemble"],
    ["--process", "--tunnels"],
    ["-Tvxlan", "--dns", "--names", "--reassemble"],
    ["--tunnels", "--dns", "--names", "udp[40] != 7 or len > 0"],
]


@pytest.fixture(params=LOOKING, ids=lambda words: "".join(words[:4]))
def options(request):
    if "--process" in request.param:
        request.getfixturevalue("world")
        # The world turns IPv6 on, and the veth would then announce itself.
        sh("sysctl -qw net.ipv6.conf.default.disable_ipv6=1")
    return request.param


def assert_no_payload(kept, frames):
    assert len(kept) == len(frames)
    leaks = [some for some, (whole, size) in zip(kept, frames) if len(some) > len(whole) - size]
    assert leaks == []


def test_noise_is_not_written(options, veth, tmp_path):
    frames, _ = noise(1)
    words = ["--family=all", "-sheaders", "--print", *options, "-w"]
    capture = attach("near", *words, tmp_path / "live")
    send("far", *(frame for frame, _ in frames))
    capture.stop()
    source = write_pcap(tmp_path / "in", [frame for frame, _ in frames])
    assert ipring("read", source, *words, tmp_path / "read").returncode == 0
    for name in ("live", "read"):
        sh(["editcap", "-Fpcap", tmp_path / name, tmp_path / "pcap"])
        assert_no_payload(read_pcap(tmp_path / "pcap"), frames)


@pytest.mark.parametrize("form", ["text", "json"])
def test_noise_is_not_shown(options, veth, tmp_path, form):
    """Whatever showed a payload's byte, in any spelling, would differ between the twins."""
    words = ["--family=all", "-ve", f"--format={form}", *options]
    first, second = ([frame for frame, _ in frames] for frames in noise(2))
    capture = attach("near", *words)
    send("far", *first, *second)
    path = write_pcap(tmp_path / "in", first + second)
    outputs = [capture.stop().lines]
    outputs += [ipring("read", path, *words, *s).stdout.splitlines() for s in ([], ["-sheaders"])]
    for lines in outputs:
        timeless = [re.sub(r'^[0-9:.]+|"time":"[^"]+"', "", line) for line in lines]
        assert len(lines) == 2 * len(first) and timeless[: len(first)] == timeless[len(first) :]


QUOTES, REASSEMBLE, TUNNEL_HEADERS, TUNNELS, ANY_PORT, NAMES = (
    1 << n for n in (3, 5, 9, 11, 12, 13)
)


def kept_by_handler(flags, count):
    return Listener([BUILD / "tests/e2e/programs/kept", "near", flags, count])


@pytest.mark.core
@pytest.mark.parametrize("flags", [0, QUOTES, TUNNELS, QUOTES | ANY_PORT | NAMES | REASSEMBLE])
def test_noise_does_not_reach_c(veth, flags):
    frames, _ = noise(3)
    handler = kept_by_handler(flags, len(frames))
    send("far", *(frame for frame, _ in frames))
    assert_no_payload([*map(bytes.fromhex, handler.wait().lines)], frames)


@pytest.mark.parametrize("tunnels", [False, True, "vxlan"])
def test_noise_does_not_reach_python(veth, tunnels):
    frames, _ = noise(4)
    keywords = {"snaplen": "headers", "family": "all", "names": True, "count": len(frames)}
    with python_sniffer("near", tunnels=tunnels, duration=30, **keywords) as sniffer:
        send("far", *(frame for frame, _ in frames))
        assert_no_payload([bytes(14) + packet.frame for packet in sniffer], frames)


def test_offloaded_udp_is_not_kept_for_a_tunnel(veth):
    ip("addr add 10.9.0.1/24 dev near", "neigh add 10.9.0.2 lladdr 02:00:00:00:00:09 dev near")
    handler = kept_by_handler(TUNNEL_HEADERS, 1)
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_UDP, 103, 1000)  # UDP_SEGMENT
        sender.sendto(random.Random(5).randbytes(4500), ("10.9.0.2", 9))
    assert [len(line) // 2 for line in handler.wait().lines] == [42]


def test_what_is_not_ip_keeps_only_its_version(veth):
    handler = kept_by_handler(0, 2)
    send("far", ether(PAYLOAD), ether6(PAYLOAD))
    assert [line[28:] for line in handler.wait().lines] == ["a5", "a5"]
