# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""No payload comes out where only headers were asked for, whatever the headers claim."""

import pytest

from harness import attach, attach_json, ipring, send, sh
from openings import request, segments
from owners import UDP, connected
from packets import TCP, as_ipv6, ether, ether6, icmp, ipv4, read_pcap, tcp, udp, write_pcap
from tunnels import gre, vxlan

PAYLOAD = b"\xa5" * 200
SHORT = tcp(b"\xa5\x0a" + PAYLOAD[:8])
LONG_TCP_HEADER = ether(SHORT[:32] + b"\xf0" + SHORT[33:] + PAYLOAD)
PLAIN = [
    ether(tcp(PAYLOAD)),
    ether6(as_ipv6(udp(PAYLOAD))),
    ether(icmp(3, 3, bytes(4), udp(PAYLOAD))),
    ether(segments(request(b"example.org", cookie=PAYLOAD))[0]),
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
