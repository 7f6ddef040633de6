# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""ipring read, on the files of other programs and on damaged ones."""

import json
import signal
import struct
import subprocess

import pytest

from harness import (
    IPRING,
    counts,
    each_capture,
    ids,
    ipring,
    only_error,
    read_json,
    sh,
    start,
    status_field,
    tshark,
)
from links import cooked
from packets import (
    DST,
    SRC,
    SRC_MAC,
    block,
    ether,
    interface,
    ipv4,
    numbered,
    packet,
    section,
    udp,
    write_pcap,
)
from reference import expected_by_tshark

PACKET = udp(b"hello", id=9)


@each_capture
def test_public_captures_agree_with_tshark(capture, tmp_path):
    expected, packets = list(expected_by_tshark(capture)), read_json(capture, "-4")
    assert len(packets) == len(expected)
    assert [{key: got.get(key) for key in want} for got, want in zip(packets, expected)] == expected
    for kind in ("pcapng", "nsecpcap", "modpcap"):
        sh(["editcap", "-F", kind, capture, tmp_path / kind])
        assert [{**p, "iface": 0} for p in read_json(tmp_path / kind, "-4")] == [
            {**p, "iface": 0} for p in packets
        ]


@pytest.mark.parametrize(
    "link_type, header, direction",
    [
        (1, ether(b""), None),
        (113, struct.pack("!HHH8sH", 4, 1, 6, SRC_MAC, 0x800), "out"),
        (113, struct.pack("!HHH8sHHH", 0, 1, 6, SRC_MAC, 0x8100, 5, 0x800), "in"),
        (276, struct.pack("!HHIHBB8s", 0x800, 0, 2, 1, 3, 6, SRC_MAC), "in"),
        (101, b"", None),
        (228, b"", None),
        (0, b"\2\0\0\0", None),
        (0, b"\0\0\0\2", None),
        (108, b"\0\0\0\2", None),
    ],
)
@pytest.mark.parametrize("order", "<>")
def test_link_types_and_byte_orders(tmp_path, link_type, header, direction, order):
    frame, path = header + PACKET, tmp_path / "in"
    classic = struct.pack(order + "IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 65535, link_type)
    classic += struct.pack(order + "4I", 2**31 + 1, 5, len(frame), len(frame)) + frame
    modern = section(order) + interface(order, link_type, (9, b"\x09"))
    for data in (classic, modern + packet(order, 0, (2**31 + 1) * 10**9 + 5, frame)):
        path.write_bytes(data)
        [got] = read_json(path, "udp port 2000 and len = 47")
        assert (got["src"], got["id"], got.get("dir")) == (SRC, 9, direction)
        assert got["time"] == "2038-01-19T03:14:09.000000005Z" and "iface" not in got


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    "magic, version, link_type, old_order",
    [
        (0xA1B2C3D4, (2, 4), 1, False),
        (0xA1B2CD34, (2, 4), 1, False),
        (0xA1B2C3D4, (2, 4), 0x24000001, False),  # frames end in a check sequence
        (0xA1B2C3D4, (2, 3), 1, False),
        (0xA1B2C3D4, (2, 3), 1, True),
        (0xA1B2C3D4, (2, 2), 1, True),
        (0xA1B2C3D4, (543, 0), 1, True),
    ],
)
def test_every_stored_byte_of_each_classic_format(
    tmp_path, order, magic, version, link_type, old_order
):
    frame, snaplen = ether(udp(b"x" * 400)), 128
    lengths = (len(frame), 342) if old_order else (342, len(frame))
    record = struct.pack(order + "4I", 1, 5, *lengths) + bytes(8 * (magic == 0xA1B2CD34))
    header = struct.pack(order + "IHHiIII", magic, *version, 0, 0, snaplen, link_type)
    (path := tmp_path / "in").write_bytes(header + (record + frame[:342]) * 2)
    line = f'1.000005 - - udp {SRC}:1000 > {DST}:2000 428 payload="{"x" * 300}"\n'
    assert ipring("read", path, "-tt", "--payload").stdout == line * 2
    assert sh(["tcpdump", "-ttnqr", path]).count("1.000005 IP") == 2


def test_an_unknown_classic_version_is_refused(tmp_path):
    (tmp_path / "in").write_bytes(struct.pack("<IHHiIII", 0xA1B2C3D4, 3, 0, 0, 0, 0, 1))
    done = ipring("read", tmp_path / "in")
    assert done.returncode == 1 and "unknown version 3.0" in done.stderr


def test_sections_interfaces_and_clocks(tmp_path):
    data = b""
    for order in "<>":
        data += section(order) + interface(order, 101, (2, b"a b\033"), (9, b"\x8a"))
        data += interface(order, 1, (2, order.encode()), (14, struct.pack(order + "q", 100)))
        data += block(order, 0xBAD, bytes(200000))
        data += packet(order, 1, 1_500_000, ether(PACKET), (2, struct.pack(order + "I", 2)))
        data += packet(order, 0, 1024 + 256, PACKET, (1, b"a comment"))
    (path := tmp_path / "in").write_bytes(data)
    lines = ipring("read", path, "-tt").stdout.splitlines()
    assert [line.split()[:3] for line in lines] == [
        row
        for name in "<>"
        for row in (["101.500000", name, "out"], ["1.250000", r"a\x20b\x1b", "-"])
    ]
    assert [
        float(row["frame.time_epoch"])
        for row in tshark(path, "frame.time_epoch")
        if row["frame.time_epoch"]
    ] == [101.5, 1.25] * 2


def test_local_networks_give_directions_but_never_guess(tmp_path):
    ends = [(SRC, DST), (DST, SRC), (SRC, "10.1.1.1"), (DST, DST)]
    path = write_pcap(tmp_path / "in", [ether(udp(src=src, dst=dst)) for src, dst in ends])
    packets = read_json(path, "--local", f"10.0.0.0/8,{SRC}")
    assert [packet.get("dir") for packet in packets] == ["out", "in", None, None]
    assert len(read_json(path, "--local", SRC, "-Q", "out")) == 2
    for args in (["-Q", "in"], ["inbound"]):
        done = ipring("read", path, *args)
        assert (done.returncode, done.stdout) == (0, "")
        assert "direction" in done.stderr and "--local" in done.stderr
    assert ipring("read", path, "-Q", "in", "-w", tmp_path / "out").returncode == 0
    assert read_json(tmp_path / "out") == []
    for wrong in ("10.0.0.0/33", "10.0.0", "host", "10.0.0.0/"):
        only_error(ipring("read", path, "--local", wrong), 2, wrong)


@pytest.mark.parametrize("modern", [False, True])
def test_every_cut_gives_the_good_packets_then_the_offset(tmp_path, modern):
    path = write_pcap(tmp_path / "in", numbered(3))
    blocks = [packet("<", 0, 0, frame) for frame in numbered(3)]
    data = section("<") + interface("<", 1) + b"".join(blocks) if modern else path.read_bytes()
    last = len(data) - (len(blocks[0]) if modern else 16 + 42)
    damaged = [data[:cut] for cut in range(last + 1, len(data))]
    for content in [*damaged, data[:last] + b"\xff" * 100, data[:last] + bytes(4096)]:
        path.write_bytes(content)
        done = ipring("read", path)
        assert (done.returncode, len(done.stdout.splitlines())) == (1, 2)
        assert f"offset {last}" in done.stderr and counts(done.stderr).captured == 2


def test_files_that_are_no_capture(tmp_path):
    path = tmp_path / "in"
    for content, word in [(b"BZh9", "bzcat"), (b"", "empty"), (b"hello", "not a pcap")]:
        path.write_bytes(content)
        only_error(ipring("read", path), 1, word)
    only_error(ipring("read", tmp_path), 1, "directory")
    only_error(ipring("read", tmp_path / "absent"), 1, "absent", "No such file")
    done = ipring("read", write_pcap(path, [b"radio"], link_type=147))
    assert done.returncode == 1 and "link type 147" in done.stderr


def test_a_pipe_is_shown_as_it_comes_and_yields_to_a_signal(tmp_path):
    data = write_pcap(tmp_path / "in", numbered(2)).read_bytes()
    reader = start(
        [IPRING, "read", "-", "--format", "json"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    )
    for piece in (data[:2], data[2:30], data[30:-5]):
        reader.stdin.write(piece)
    assert json.loads(reader.stdout.readline())["id"] == 0
    reader.send_signal(signal.SIGINT)
    assert reader.wait(30) == 0


def test_memory_does_not_grow_with_the_file(tmp_path):
    data = write_pcap(tmp_path / "in", numbered(1000, bytes(1000))).read_bytes()
    reader = start([IPRING, "read", "-"], stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
    reader.stdin.write(data)
    for _ in range(100):
        reader.stdin.write(data[24:])
    assert int(status_field(reader, "VmHWM")[0]) < 8192


def statistics(*drops):
    return block("<", 5, bytes(12), *((code, struct.pack("<Q", count)) for code, count in drops))


def after_drops(count):
    return packet("<", 0, 0, ether(PACKET), (4, struct.pack("<Q", count)))


def obsolete_packet(drops):
    return block("<", 2, struct.pack("<HH4I", 0, drops, 0, 0, 0, 0))


@pytest.mark.parametrize(
    "application, blocks, dropped",
    [
        (b"dumpcap", [statistics((5, 3)), statistics((5, 10))], 10),
        (b"other", [statistics((7, 3)), statistics((7, 10))], 10),
        (b"other", [statistics((5, 3), (7, 40))], 43),
        (b"other", [statistics((5, 10), (7, 10))], 20),
        (b"ipring 0.1.0", [statistics((5, 10), (7, 10))], 10),
        (b"other", [after_drops(200), after_drops(300)], 500),
        (b"other", [after_drops(5), statistics((5, 3), (7, 4))], 7),
        (b"other", [after_drops(5), statistics((7, 5)), after_drops(2)], 7),
        (b"other", [obsolete_packet(6), obsolete_packet(0xFFFF)], 6),
    ],
    ids=range(9),
)
def test_drops_are_counted_once(tmp_path, application, blocks, dropped):
    head = block("<", 0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1), (4, application))
    (tmp_path / "in").write_bytes(2 * (head + interface("<", 1) + b"".join(blocks)))
    assert counts(ipring("read", tmp_path / "in").stderr).dropped == 2 * dropped


def test_packets_that_are_passed_over_are_mentioned(tmp_path):
    path = write_pcap(tmp_path / "in", [ether(bytes(40), kind=0x86DD)])
    assert "1 other packet was passed over (1 IPv6)" in ipring("read", path, "-4").stderr
    ipring("read", write_pcap(path, [ether(PACKET, [1, 2])]), "-s", 20, "-w", tmp_path / "cut")
    assert "1 packets cut too short" in ipring("read", tmp_path / "cut").stderr
    only_error(ipring("read", path, "/second.pcap"), 2, "'/second.pcap'")


def test_an_unknown_link_type_hides_no_other_interface(tmp_path):
    odd = section("<") + interface("<", 147) + packet("<", 0, 0, b"abcd") * 2
    (path := tmp_path / "in").write_bytes(odd)
    done = ipring("read", path)
    assert done.returncode == 1 and "has link type 147" in done.stderr
    path.write_bytes(odd + interface("<", 1) + packet("<", 1, 0, ether(PACKET)))
    assert ids(read_json(path)) == [9]
    assert "2 packets of unknown link types" in ipring("read", path).stderr


def test_big_tcp_in_a_tunnel(tmp_path):
    vxlan = struct.pack("!4H", 1000, 4789, 0, 0) + bytes(80062)
    frames = [ether(ipv4(proto, vxlan, length=0)) for proto in (17, 47)]
    packets = read_json(write_pcap(tmp_path / "in", frames))
    assert [(p["proto"], p.get("dport"), p["len"], p.get("malformed")) for p in packets] == [
        ("udp", 4789, 80090, None),
        ("gre", None, 80090, None),
    ]


def test_a_cooked_header_gives_the_interface_and_the_sender(tmp_path):
    mac = SRC_MAC.hex(":")
    path = write_pcap(tmp_path / "in", [cooked(2, 0), cooked(3, 4, b"")], link_type=276)
    assert [(p["ifindex"], p.get("src_mac")) for p in read_json(path, "-e")] == [
        (2, mac),
        (3, None),
    ]
    lines = [line.split() for line in ipring("read", path, "-e").stdout.splitlines()]
    assert [(line[1], line[8:]) for line in lines] == [("if2", [f"mac={mac}>-"]), ("if3", [])]

    write_pcap(path, [struct.pack("!HHH8sH", 0, 1, 6, SRC_MAC, 0x800) + PACKET], link_type=113)
    assert read_json(path, "-e")[0]["src_mac"] == mac

    named = section("<") + interface("<", 276, (2, b"any"))
    path.write_bytes(named + packet("<", 0, 0, cooked(7, 0)))
    assert [(p["iface"], p["ifindex"]) for p in read_json(path, "-e")] == [("any", 7)]
    assert " ifindex=7 " in ipring("read", path, "-e").stdout


def test_a_rewritten_file_keeps_its_cooked_headers(tmp_path):
    frames = [cooked(2 + kind, kind) for kind in range(5)] + [cooked(9, 0, b"\1\2\3\4")]
    path, out = write_pcap(tmp_path / "in", frames, link_type=276), tmp_path / "out"
    ipring("read", path, "-w", out)
    fields = [
        "sll.pkttype",
        "sll.ifindex",
        "sll.hatype",
        "sll.halen",
        "sll.src.eth",
        "sll.src.other",
    ]
    assert tshark(out, *fields) == tshark(path, *fields)
    ipring("read", path, "-w", out, "-y", "EN10MB")
    assert tshark(out, "eth.src")[0]["eth.src"] == SRC_MAC.hex(":")
