# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""ipring_packet_copy(): a packet that outlives its handler and its capture."""

import pytest

from harness import BUILD, ROOT, sh
from packets import (
    ACK,
    arp,
    as_ipv6,
    ether,
    ether6,
    interface,
    packet,
    section,
    tcp,
    udp,
    wrapped,
    write_pcap,
)

COMMENT, NAME = 1, 2


def kinds_kept(path, snaplen=0):
    lines = sh([BUILD / "tests/e2e/programs/copies", path, snaplen]).splitlines()
    originals, copies = lines[: len(lines) // 2], lines[len(lines) // 2 :]
    assert copies == originals
    return {word.split("=")[0] for line in copies for word in line.split()}


@pytest.mark.parametrize("snaplen", [0, 20])
def test_a_copy_has_all_that_its_packet_pointed_to(tmp_path, snaplen):
    request = tcp(b"GET / HTTP/1.1\r\nHost: example.com\r\n\r\n", dport=80, flags=ACK)
    frames = [ether(request), ether6(as_ipv6(udp())), arp(), wrapped(udp(), 2), ether(b"\x45")]
    blocks = [section("="), interface("=", 1, (NAME, b"eth7"), (COMMENT, b"uplink"))]
    blocks += [packet("=", 0, 1, frame, (COMMENT, b"look")) for frame in frames]
    (tmp_path / "in").write_bytes(b"".join(blocks))
    expected = {"iface", "src", "sender", "wrapper", "malformed", "server_name"}
    assert kinds_kept(tmp_path / "in", snaplen) >= expected | {"options", "iface_options"}


def test_a_copy_has_its_owner():
    assert kinds_kept(ROOT / "tests/e2e/stored/0.2-owners.pcapng") >= {"comm", "cgroup"}


def test_the_example(tmp_path):
    path = write_pcap(tmp_path / "in", [ether(udp(bytes(size))) for size in (5, 70, 9)])
    assert sh([BUILD / "examples/keep", path]) == "98 bytes, of which 70 are payload\n"
