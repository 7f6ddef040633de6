# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The one list of fields: Python agrees with the command, and the stubs with the module."""

import os
import random
import struct
import subprocess
import sys

import pytest

from dns_messages import answer, message, record
from harness import BUILD, attach_json, each_capture, ip, read_json, send
from packets import (
    ACK,
    DST,
    SRC,
    SRC6,
    as_ipv6,
    ether,
    ether6,
    fragments,
    icmp,
    ipv4,
    tcp,
    udp,
    write_pcap,
)

sys.path.insert(0, str(BUILD / "python"))
from ipring import Sniffer  # noqa: E402

OPTIONS = ("verbose", "dns", "checksums", "link_addresses", "payload")
EDNS = record("OPT", b"", owner=b"\0", dns_class=1232, ttl=0x8000)
REPLY = message(record("TXT", b'\3a"\\'), additional=[EDNS])
SAMPLES = [
    tcp(b"hi", ack=9, tcp_options=b"\2\4\5\xb4\1\1\4\2", options=b"\x94\4\0\0"),
    tcp(flags=ACK, ack=9, tcp_options=b"\2\1\0\0"),
    tcp(3 * (struct.pack("!H", len(REPLY)) + REPLY) + b"\0", sport=53, flags=ACK),
    udp(REPLY, sport=53),
    icmp(),
    icmp(3, 3, payload=udp()),
    icmp(99),
    ipv4(253, b"other", frag=0x4000, tos=0xB9),
    *fragments(answer(record("A", bytes(4)))),
]


def flags(options):
    return ["--" + option.replace("_", "-") for option in options]


def items(records):
    """As a list, so that the order of keys counts too."""
    return [list(each.items()) for each in records]


def check_records(path, reassemble=False):
    packets = list(Sniffer(file=path, family="all", reassemble=reassemble))
    for options in [(), *zip(OPTIONS), OPTIONS]:
        expected = read_json(path, *flags(options), *["--reassemble"] * reassemble)
        ours = [packet.to_dict(**dict.fromkeys(options, True)) for packet in packets]
        assert items(ours) == items(expected)
    return packets


@each_capture
def test_to_dict_is_the_json_record_in_public_captures(capture):
    check_records(capture)


@pytest.mark.parametrize("reassemble", [False, True])
def test_to_dict_is_the_json_record_of_damaged_packets(tmp_path, reassemble):
    rng = random.Random(1)
    frames = [ether(packet) for packet in SAMPLES]
    for _ in range(1500):
        packet = bytearray(rng.choice(SAMPLES))
        for _ in range(rng.randrange(4)):
            packet[rng.randrange(len(packet))] = rng.randrange(256)
        end = rng.choice([None, None, rng.randrange(len(packet))])
        frames.append(ether(bytes(packet[:end]), [5, 4095][: rng.randrange(3)]))
    assert len(check_records(write_pcap(tmp_path / "in", frames), reassemble)) > 1000


def test_cooked_headers_give_an_index_and_one_address(tmp_path):
    header = struct.pack("!HHIHBB8s", 0x0800, 0, 7, 1, 4, 6, bytes(range(8)))
    (packet,) = check_records(write_pcap(tmp_path / "in", [header + udp()], link_type=276))
    assert (packet.ifindex, packet.src_mac, packet.dst_mac) == (7, "00:01:02:03:04:05", None)


@pytest.mark.parametrize(
    "name", [b"any", b'a"\\\1\xff\xed\xa0\x80\xf0\x9f\x98', b"x" + "é".encode() * 200]
)
def test_to_dict_spells_any_interface_name_as_json_does(tmp_path, name):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        size = struct.pack("<I", len(body) + 12)
        return struct.pack("<I", kind) + size + body + size

    frame = struct.pack("!HHIHBB8x", 0x0800, 0, 7, 1, 4, 6) + udp()
    (tmp_path / "in").write_bytes(
        block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
        + block(1, struct.pack("<HHIHH", 276, 0, 0, 2, len(name)) + name)
        + block(6, struct.pack("<5I", 0, 0, 0, len(frame), len(frame)) + frame)
    )
    (packet,) = check_records(tmp_path / "in")
    assert packet.iface == os.fsdecode(name[:256])


def test_to_dict_is_the_json_record_live(veth):
    ip("link set near down", "link set near name né", "link set né up")
    listener = attach_json("né", *flags(OPTIONS))
    with Sniffer("né") as sniffer:
        send("far", *(ether(packet, [5]) for packet in SAMPLES))
        sniffer.stop()
        ours = [{**packet.to_dict(*[True] * len(OPTIONS)), "time": 0} for packet in sniffer]
    assert ours == [{**each, "time": 0} for each in listener.stop().packets]
    assert len(ours) == len(SAMPLES)


def test_attributes(tmp_path):
    path = write_pcap(tmp_path / "in", map(ether, SAMPLES))
    syn, bad_option, three, reply, echo, error, *_ = Sniffer(file=path)
    assert (syn.ip_options, syn.tcp_options) == (["router-alert:0"], ["mss:1460", "sack-ok"])
    assert (bad_option.ip_options, bad_option.tcp_options) == ([], ["malformed"])
    assert (syn.src_mac, syn.dst_mac) == ("02:00:00:00:00:01", "02:00:00:00:00:02")
    assert (syn.ifindex, syn.quoted, syn.icmp_id, echo.tcp_options) == (None,) * 4
    assert (echo.icmp_id, echo.icmp_seq, echo.quoted, error.icmp_id) == (7, 1, None, None)
    assert error.quoted == {"proto": "udp", "src": SRC, "dst": DST, "sport": 1000, "dport": 2000}
    assert three.dns == 3 * reply.dns
    (dns,) = reply.dns
    assert (dns["rcode_name"], dns["flags"], dns["malformed"]) == ("NOERROR", ["rd", "ra"], None)
    (edns,) = dns["additionals"]
    assert (edns["udp_size"], edns["version"], edns["do"]) == (1232, 0, True)
    assert (edns["class"], edns["ttl"]) == (1232, 0x8000)


def test_attributes_keep_what_a_record_leaves_out(tmp_path):
    (syn,) = Sniffer(file=write_pcap(tmp_path / "in", [ether(tcp(ack=9))]))
    assert (syn.ack, syn.more_fragments, syn.segments, syn.vlan) == (9, False, 1, ())
    assert not {"ack", "mf", "segs", "vlan"} & syn.to_dict().keys()


def test_stats_unpack_as_seven_whatever_is_added(tmp_path):
    with Sniffer(file=write_pcap(tmp_path / "in", [ether(udp())])) as sniffer:
        list(sniffer)
    assert (*sniffer.stats(), sniffer.stats().duplicates) == (1, 0, 0, 0, 0, 0, 0, 0)


def test_stubs_match_the_module(tmp_path):
    done = subprocess.run(
        [sys.executable, "-B", "-m", "mypy.stubtest", "ipring._ipring"],
        env={**os.environ, "PYTHONPATH": BUILD / "python", "MYPYPATH": BUILD / "python"},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_words_take_any_case_and_local_takes_a_list(tmp_path):
    path = write_pcap(tmp_path / "in", [ether(udp()), ether6(as_ipv6(udp()))])
    (packet,) = Sniffer(file=path, family="IPv6", direction="OUT", local=[DST, SRC6])
    assert (packet.src, packet.direction) == (SRC6, "out")
    with pytest.raises(TypeError, match="local is"):
        Sniffer(file=path, local=[1])
