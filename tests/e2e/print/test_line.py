# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What a line tells without options: TCP's numbers, ICMP errors in words, and the summary."""

import socket
import struct

import pytest

from harness import attach, ipring, read_json, send, tshark
from packets import (
    ACK,
    DST,
    DST6,
    PSH,
    SRC,
    SRC6,
    UDP,
    as_ipv6,
    ether,
    ether6,
    icmp,
    ipv4,
    tcp,
    udp,
    write_pcap,
)

QUOTE = f"quoted=udp,{SRC}:1000>{DST}:2000"
QUOTE6 = f"quoted=udp,[{SRC6}]:1000>[{DST6}]:2000"


def error(kind, code, rest=0):
    return ether(icmp(kind, code, struct.pack("!I", rest), udp(b"secret")))


def error6(kind, code, rest=0):
    return ether6(as_ipv6(icmp(kind, code, struct.pack("!I", rest), as_ipv6(udp(b"secret")))))


DETAILS = {
    ether(tcp(seq=2**32 - 1, ack=5)): "[S] seq=4294967295 window=8192 payload_len=0",
    ether(tcp(bytes(700), flags=PSH | ACK, seq=0, ack=10**8, tcp_options=b"\1" * 12)): (
        "[P.] seq=0 ack=100000000 window=8192 payload_len=700"
    ),
    error(3, 3): f"unreachable code=3 port-unreachable {QUOTE}",
    error(3, 4, 1400): f"unreachable code=4 fragmentation-needed mtu=1400 {QUOTE}",
    error(3, 4): f"unreachable code=4 fragmentation-needed {QUOTE}",
    error(3, 13, 1400): f"unreachable code=13 admin-prohibited {QUOTE}",
    error(3, 16): f"unreachable code=16 {QUOTE}",
    error(5, 1, 0x0A000001): f"redirect code=1 for-host target=10.0.0.1 {QUOTE}",
    error(11, 1): f"time-exceeded code=1 in-reassembly {QUOTE}",
    error6(1, 4): f"unreachable code=4 port-unreachable {QUOTE6}",
    error6(2, 0, 70000): f"packet-too-big code=0 mtu=70000 {QUOTE6}",
    error6(3, 4, 1400): f"time-exceeded code=4 {QUOTE6}",
}


def details(lines):
    return [line.split(" ", 8)[8] for line in lines]


@pytest.fixture
def samples(tmp_path):
    return write_pcap(tmp_path / "in", DETAILS)


@pytest.mark.parametrize("options", [[], ["-S"]])
def test_details_from_a_file(samples, options):
    done = ipring("read", samples, "-46", *options)
    assert details(done.stdout.splitlines()) == list(DETAILS.values())


@pytest.mark.vm
def test_details_live(veth):
    run = attach("near", "-46", "host", SRC, "or", SRC6)
    send("far", *DETAILS)
    assert details(run.stop().lines) == list(DETAILS.values())


@pytest.mark.parametrize("snaplen, kept", [([], len(error(3, 3))), (["-s", "headers"], 42)])
def test_lines_beside_a_file_do_not_change_it(veth, tmp_path, snaplen, kept):
    run = attach("near", "-w", tmp_path / "out", "--print", *snaplen)
    send("far", error(3, 3))
    run.stop()
    assert tshark(tmp_path / "out", "frame.cap_len") == [{"frame.cap_len": str(kept)}]


def test_json_has_the_mtu_that_tshark_finds(samples):
    packets = read_json(samples, "-46")
    rows = tshark(samples, "icmp.mtu", "icmpv6.mtu")
    assert [packet.get("icmp_mtu") for packet in packets] == [
        int("".join(row.values()) or 0) or None for row in rows
    ]
    assert packets[3]["icmp_reason"] == "fragmentation-needed"
    assert packets[3]["quoted"]["dport"] == 2000


@pytest.mark.parametrize("options", [[], ["-s", "headers"]])
def test_payload_len_counts_what_was_not_captured_too(tmp_path, options):
    expected = {
        ether(tcp(b"abc", options=b"\1" * 4, tcp_options=b"\1" * 8)): 3,
        ether(udp(b"abcd")) + bytes(14): 4,
        ether6(as_ipv6(udp(b"abcde"))): 5,
        ether(icmp(payload=bytes(56))): 56,
        ether(ipv4(UDP, bytes(16), frag=185)): 16,
        ether(ipv4(socket.IPPROTO_TCP, bytes(12))): None,
        ether(ipv4(socket.IPPROTO_TCP, tcp(tcp_options=b"\1" * 8)[20:44], frag=0x2000)): None,
    }
    packets = read_json(write_pcap(tmp_path / "in", expected), "-46", *options)
    assert [packet.get("payload_len") for packet in packets] == list(expected.values())


def test_the_summary_has_directions_only_if_the_packets_do(veth, tmp_path):
    path = write_pcap(tmp_path / "in", [ether(udp())])
    assert ipring("read", path).stderr == "ipring: 1 packets captured, 0 dropped\n"
    assert "1 packets captured (0 in, 1 out), 0" in ipring("read", path, "--local", SRC).stderr
    assert "0 packets captured (0 in, 0 out), 0" in attach("near").stop().stderr
