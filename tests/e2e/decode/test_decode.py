# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What ipring prints for real frames in the real kernel, with tshark as the reference."""

import base64
import datetime
import os
import subprocess
import sys
import time

import pytest

from harness import (
    IPRING,
    Listener,
    add_veth,
    allow_big_tcp,
    attach,
    attach_json,
    each_capture,
    ipring,
    read_json,
    send,
    send_offloaded,
    sh,
    wait_until,
)
from packets import (
    ACK,
    DST,
    SRC,
    TCP,
    UDP,
    arp,
    as_ipv6,
    ether,
    icmp,
    ipv4,
    read_pcap,
    tcp,
    udp,
    wrapped,
    write_pcap,
)
from reference import expected_by_tshark

both_ways = pytest.mark.parametrize("direction, sender", [("in", "far"), ("out", "near")])


@each_capture
def test_public_captures_agree_with_tshark(capture, tmp_path):
    add_veth("near", "far", mtu=65535)
    sh(["editcap", "-Fpcap", capture, tmp_path / "plain.pcap"])
    listener = attach_json("near")
    for sender in ("far", "near"):
        for frame in read_pcap(tmp_path / "plain.pcap"):
            if len(frame) > 65535:
                allow_big_tcp(sender)
                send_offloaded(sender, frame, segment_size=1448)
            else:
                send(sender, frame)
    rows = list(expected_by_tshark(capture))
    expected = [{**row, "dir": direction} for direction in ("in", "out") for row in rows]
    packets = listener.stop().packets
    assert len(packets) == len(expected)
    assert [{key: got.get(key) for key in want} for got, want in zip(packets, expected)] == expected


@pytest.mark.vm
@both_ways
def test_text_columns(veth, direction, sender):
    listener = attach("near")
    send(sender, ether(tcp(bytes(20))), ether(icmp(0, payload=bytes(56))), ether(ipv4(253, b"")))
    assert [line.split(" ", 1)[1] for line in listener.stop().lines] == [
        f"near {direction} tcp {SRC}:50312 > {DST}:443 60 [S] seq=1 window=8192 payload_len=20",
        f"near {direction} icmp {SRC} > {DST} 84 echo-reply id=7 seq=1",
        f"near {direction} 253 {SRC} > {DST} 20",
    ]


@pytest.mark.vm
@both_ways
def test_options_padding_fragments_and_tags(veth, direction, sender):
    listener = attach_json("near")
    for words in range(11):
        send(
            sender, ether(tcp(b"x", sport=words, options=b"\1" * 4 * words, tcp_options=b"\1" * 40))
        )
    send(
        sender,
        ether(udp()) + bytes(18),
        ether(ipv4(UDP, b"\0\x35\0\x35" * 4, frag=0x2000 | 185)),
        ether(udp(), vlans=[100]),
        ether(udp(), vlans=[0x2000 | 7, 4095], tpids=[0x88A8, 0x8100]),
        ether(bytes(28), kind=0x0806),
        ether(b"\x60" + bytes(39), kind=0x86DD, vlans=[5]),
    )
    *with_options, padded, fragment, tagged, twice_tagged = listener.stop().packets
    assert [(p["sport"], p["len"]) for p in with_options] == [(n, 81 + 4 * n) for n in range(11)]
    assert padded["len"] == 28
    assert (fragment["frag_offset"], fragment["mf"], "sport" in fragment) == (1480, True, False)
    assert (tagged["vlan"], tagged["dport"]) == ([100], 2000)
    assert (twice_tagged["vlan"], twice_tagged["dport"]) == ([7, 4095], 2000)
    assert not any("malformed" in packet for packet in listener.packets)


@pytest.mark.vm
@both_ways
@pytest.mark.parametrize("linear", [14, 24, 40])
def test_headers_outside_the_linear_area(direction, sender, linear):
    add_veth("near", "far", mtu=9000)
    listener = attach_json("near")
    send_offloaded(sender, ether(tcp(bytes(8000), seq=77, options=b"\1" * 8)), linear=linear)
    (packet,) = listener.stop().packets
    assert (packet["dst"], packet["dport"], packet["seq"], packet["len"]) == (DST, 443, 77, 8048)


@both_ways
@pytest.mark.parametrize("size, length", [(14480, None), (14480, 0), (144800, 0)])
def test_gso_and_big_tcp_come_whole(veth, direction, sender, size, length):
    allow_big_tcp(sender)
    payload = bytes(n % 251 for n in range(size))
    listener = attach_json("near", "--payload")
    send_offloaded(sender, ether(tcp(payload, flags=ACK, length=length)), segment_size=1448)
    (packet,) = listener.stop().packets
    assert (packet["len"], packet["segs"]) == (size + 40, size // 1448)
    assert base64.b64decode(packet["payload"]) == payload


@pytest.mark.vm
def test_malformed_packets_are_named(veth):
    whole = tcp(b"data")
    cases = [
        (b"", "truncated IP header"),
        (whole[:19], "truncated IP header"),
        (b"\x65" + whole[1:], "IP version is not 4"),
        (b"\x44" + whole[1:], "IP header length below 20"),
        (b"\x4f" + whole[1:], "IP length shorter than its header"),
        (whole[:30], "IP length longer than the frame"),
        (ipv4(TCP, bytes(19)), "truncated TCP header"),
        (whole[:32] + b"\x40" + whole[33:], "TCP header length below 20"),
        (whole[:32] + b"\xf0" + whole[33:], "TCP header longer than the packet"),
        (ipv4(UDP, b"\0\1\0\2\0\x09\0\0"), "UDP length longer than the packet"),
        (ipv4(UDP, bytes(16), frag=0x1FFF), "fragment ends past 65535 bytes"),
    ]
    as_json, as_text = attach_json("near"), attach("near")
    send("near", *(ether(packet) for packet, _ in cases))
    assert [packet["malformed"] for packet in as_json.stop().packets] == [why for _, why in cases]
    assert as_text.stop().lines[0].split()[2:8] == ["out", "-", "-", ">", "-", "0"]


@pytest.mark.parametrize(
    "snaplen, kept", [("headers", b""), ("10", b""), ("45", b"pay"), ("0", b"payload")]
)
def test_snap_length(veth, snaplen, kept):
    listener = attach_json("near", "--payload", "-s", snaplen)
    send("far", ether(udp(b"payload")) + bytes(11))
    (packet,) = listener.stop().packets
    assert (base64.b64decode(packet["payload"]), packet["dport"], packet["len"]) == (kept, 2000, 35)


def test_every_packet_size_comes_whole():
    add_veth("near", "far", mtu=65535)
    sizes = [*range(100), *range(1990, 2030), *range(2030, 65500, 997)]
    payloads = [bytes((size + n) % 251 for n in range(size)) for size in sizes]
    listener = attach_json("near", "--payload")
    for vlans in ([], [9]):
        send("far", *(ether(udp(payload), vlans) for payload in payloads))
    assert [base64.b64decode(p["payload"]) for p in listener.stop().packets] == payloads * 2


@pytest.mark.parametrize("prefix", [[], ["unshare", "--time", "--boottime", "86400"]])
def test_times_agree_with_tcpdump(veth, prefix):
    reference = Listener(["tcpdump", "-ni", "near", "-tt", "-c3", "--immediate-mode", "ip"])
    listener = Listener([*prefix, IPRING, "attach", "near", "-tt", "-c3"])
    before = time.time()
    send("far", *[ether(udp())] * 3)
    ours, theirs = (
        [float(line.split()[0]) for line in it.wait().lines] for it in (listener, reference)
    )
    assert before <= ours[0] <= ours[2] <= time.time()
    assert min(abs(a - b) for a, b in zip(ours, theirs)) < 0.001


def test_time_styles(veth, monkeypatch):
    monkeypatch.setenv("TZ", "XXX-5:30")
    listeners = [attach("near", style) for style in ("-n", "-tttt", "-tt")]
    as_json = attach_json("near")
    send("far", ether(udp()))
    clock, iso, epoch = (listener.stop().lines[0].split()[0] for listener in listeners)
    moment = datetime.datetime.fromisoformat(iso)
    utc = as_json.stop().packets[0]["time"]
    assert iso.endswith("+05:30") and (len(clock), len(utc)) == (15, 30)
    assert moment.timestamp() == pytest.approx(float(epoch), abs=0.1)
    assert datetime.datetime.fromisoformat(utc).timestamp() == pytest.approx(float(epoch), abs=0.1)
    assert (
        abs(datetime.datetime.fromisoformat(f"{iso[:11]}{clock}+05:30") - moment).total_seconds()
        < 0.1
    )


@pytest.mark.devices
@pytest.mark.skipif(
    "IPRING_OWN_KERNEL" not in os.environ, reason="steps the clock, so only under qemu"
)
def test_times_follow_a_clock_step(veth):
    listener = attach("near", "-tt")
    send("far", ether(udp()))
    listener.wait_for_lines(1)
    time.clock_settime(time.CLOCK_REALTIME, time.time() + 3600)
    before = time.time()
    send("far", ether(udp()))
    after = time.time()
    first, second = (float(line.split()[0]) for line in listener.stop().lines)
    assert first + 3600 < second and before - 0.01 <= second <= after + 0.01


@pytest.mark.parametrize(
    "name, as_text, as_json",
    [
        (b'a"\\b', r"a\x22\x5cb", 'a"\\b'),
        (b"\x1b[31m\x7f", r"\x1b[31m\x7f", "\x1b[31m\x7f"),
        ("é\u2003\u202e".encode(), r"é\xe2\x80\x83\xe2\x80\xae", "é\u2003\u202e"),
        (b"\xff\x9b", r"\xff\x9b", r"\xff\x9b"),
    ],
)
def test_interface_names_stay_text(veth, name, as_text, as_json):
    subprocess.run(
        [b"ip", b"link", b"set", b"dev", b"near", b"down", b"name", name, b"up"], check=True
    )
    wait_until(lambda: "state UP" in sh("ip link show far", errors="replace"))
    name = name.decode(sys.getfilesystemencoding(), "surrogateescape")
    text, objects = attach(name), attach_json(name)
    send("far", ether(udp()))
    assert text.stop().lines[0].split()[1] == as_text
    assert objects.stop().packets[0]["iface"] == as_json
    assert "\x1b" not in text.stderr


@pytest.mark.parametrize("family", [4, 6])
def test_the_length_of_pppoe_bounds_the_packet(veth, tmp_path, family):
    """Some access routers count Ethernet's padding in the IP length."""
    packet = tcp(bytes(6)) if family == 4 else as_ipv6(tcp(bytes(6)))
    frame = wrapped(packet, "pppoe")
    frame = frame[:18] + (len(packet) - 4).to_bytes(2, "big") + frame[20:]
    capture = attach_json("near", "-46")
    send("far", frame)
    records = capture.stop().packets + read_json(write_pcap(tmp_path / "in", [frame]), "-46")
    assert [(r["len"], r["payload_len"]) for r in records] == [(len(packet) - 6, 0)] * 2


def test_a_line_of_arp_has_the_ethernet_addresses_on_request(tmp_path):
    path, macs = write_pcap(tmp_path / "in", [arp()]), " mac=02:00:00:00:00:01>02:00:00:00:00:02"
    plain, with_macs = (
        ipring("read", path, *words, "arp").stdout.rstrip() for words in ([], ["-e"])
    )
    assert with_macs == plain + macs
