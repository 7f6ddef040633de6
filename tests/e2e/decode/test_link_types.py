# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""ipring read, on NFLOG, PPP, Cisco HDLC, PKTAP and 802.11."""

import re
import struct

import pytest

from harness import ROOT, ids, ipring, read_json, sh, tshark
from links import LINKS, RADIO, V4, V6, aggregate, nflog, pktap, radiotap, snap, wifi
from packets import DST_MAC, SRC, SRC_MAC, arp, ether, interface, packet, section, udp, write_pcap

SHARED = ROOT.parent / "shared"


UNKNOWN_TO_TSHARK = (166, 205)


def passed_over(path):
    notices = re.findall(r"passed over (\d+) (.*)", ipring("read", path).stderr)
    return {kind: int(count) for count, kind in notices}


@pytest.mark.parametrize("name", LINKS)
def test_each_link_in_each_format(tmp_path, name):
    link_type, make, direction = LINKS[name]
    path, copy = tmp_path / "in", tmp_path / "copy"
    for order in "><":
        frames = [nflog(ip, order) if make is nflog else make(ip) for ip in (V4, V6)]
        classic = struct.pack(order + "IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, link_type)
        classic += b"".join(struct.pack(order + "4I", 1, 0, len(f), len(f)) + f for f in frames)
        modern = section(order) + interface(order, link_type)
        for data in (modern + b"".join(packet(order, 0, 1, f) for f in frames), classic):
            path.write_bytes(data)
            got = read_json(path, "-e", "(ip or ip6) and udp port 2000")
            assert [(p["len"], p.get("dir"), p.get("malformed")) for p in got] == [
                (len(ip), direction, None) for ip in (V4, V6)
            ]
    if name.startswith("wifi") or name == "pktap":
        ends = f"ether src {SRC_MAC.hex(':')} and ether dst {DST_MAC.hex(':')}"
        assert ids(read_json(path, ends, "-4")) == [9]
    ipring("read", path, "-w", copy, "ip or ip6")
    for before, after in zip(got, read_json(copy, "-e", "ip or ip6"), strict=True):
        assert {**before, "iface": 0, "dst_mac": 0} == {**after, "iface": 0, "dst_mac": 0}
    written = "Ethernet" if name.startswith("wifi") else "Linux cooked-mode capture v2"
    assert written in sh(["capinfos", "-E", copy])


def test_tshark_finds_the_same_packets(tmp_path):
    links = [link for link in LINKS.values() if link[0] not in UNKNOWN_TO_TSHARK]
    data = section("<")
    for number, (link_type, make, _) in enumerate(links):
        data += interface("<", link_type) + packet("<", number, 1, make(udp(id=number)))
    (path := tmp_path / "in").write_bytes(data)
    expected = [int(row["ip.id"] or "-1", 16) for row in tshark(path, "ip.id")]
    got = read_json(path, "-e")
    assert ids(got) == expected == list(range(len(links)))
    rows = tshark(path, "wlan.sa", "wlan.da", "wlan.fixed.mesh_addr5")
    for ours, row in zip(got, rows):
        if row["wlan.sa"] and not row["wlan.fixed.mesh_addr5"]:
            assert ours["src_mac"] in row["wlan.sa"] and ours["dst_mac"] in row["wlan.da"]


@pytest.mark.parametrize("name", LINKS)
def test_a_frame_cut_anywhere_is_delivered_or_counted(tmp_path, name):
    link_type, make, _ = LINKS[name]
    frame, path = make(V4), write_pcap(tmp_path / "in", [], link_type)
    with path.open("ab") as file:
        for size in range(len(frame)):
            file.write(struct.pack("<4I", 1, 0, size, len(frame)) + frame[:size])
    done = ipring("read", path, "--family", "all")
    counted = re.findall(r"(?:passed over|has) (\d+) ", done.stderr)
    assert len(done.stdout.splitlines()) + sum(map(int, counted)) == len(frame)
    assert " llc " not in done.stdout


def test_nflog_tells_direction_interface_and_sender(tmp_path):
    frames = [nflog(V4, hook=hook) for hook in range(5)]
    frames += [nflog(V4, hook=0, family=7, protocol=b"\x08\0"), nflog(arp()[14:], family=3)]
    frames += [nflog(udp(bytes(900)), logged=40), nflog(V4, logged=0)]
    path = write_pcap(tmp_path / "in", frames, 239)
    got = read_json(path, "-e", "ip or arp")
    assert [p.get("dir") for p in got] == ["in", "in", None, "out", "out", "in", "out", "in"]
    assert {p["src_mac"] for p in got[:6]} == {SRC_MAC.hex(":")}
    assert (got[-1]["len"], got[-1].get("malformed")) == (928, None)
    assert [p["dir"] for p in read_json(path, "-4", "ifindex 5")] == ["out", "out"]
    assert passed_over(path) == {"records that hold no packet": 1}


def test_nflog_at_a_device_on_the_way_out_has_its_link_header(tmp_path):
    bare = udp(src="8.0.69.0")  # as from a tunnel, and with IPv4's EtherType in its address
    frames = [nflog(frame, family=5, protocol=b"\x08\0") for frame in (ether(V4), bare)]
    path = write_pcap(tmp_path / "in", [*frames, nflog(arp(), family=3)], 239)
    assert [(p["dir"], p["src"]) for p in read_json(path, "ip or arp")] == [
        ("out", source) for source in (SRC, "8.0.69.0", SRC)
    ]


def test_pktap_names_its_interfaces(tmp_path):
    frames = [pktap(ether(V4)), pktap(b"\2\0\0\0" + V4, 0, b"lo0"), pktap(V4, 12, b"u" * 24)] * 2
    names = ["en0", "lo0", "u" * 24] * 2
    path = write_pcap(tmp_path / "in", [*frames, pktap(V4, 258), pktap(b"", record=0)], 258)
    assert [p["iface"] for p in read_json(path)] == names
    assert list(passed_over(path).values()) == [1, 1]
    ipring("read", path, "-w", tmp_path / "copy")
    assert [p["iface"] for p in read_json(tmp_path / "copy")] == names

    data = section("<") + interface("<", 258) + b"".join(packet("<", 0, 1, f) for f in frames)
    later = interface("<", 1, (2, b"eth0")) + packet("<", 1, 1, ether(V4))
    path.write_bytes(data + later + packet("<", 0, 1, frames[1]))
    assert [p["iface"] for p in read_json(path)] == [*names, "eth0", "lo0"]
    path.write_bytes(data + packet("<", 1, 1, ether(V4)))
    assert "never described" in ipring("read", path).stderr
    write_pcap(path, [pktap(V4, 12, b"%d" % n) for n in range(1025)], 258)
    assert "more than 1024 interfaces" in ipring("read", path).stderr


def test_every_subframe_of_an_aggregate_is_a_packet(tmp_path):
    frames = [aggregate(*(udp(bytes(n), id=n) for n in range(5))), wifi(snap(V4))]
    path = write_pcap(tmp_path / "in", [radiotap(frame, 0x10) for frame in frames], 127)
    assert ids(read_json(path)) == [0, 1, 2, 3, 4, 9]
    assert ids(read_json(path, "-c", "2")) == [0, 1]
    assert ids(read_json(path, f"len = {14 + len(V4)}")) == [9]


def test_what_is_passed_over_is_counted(tmp_path):
    frames = [wifi(bytes(12), kind=0x80), b"\xd4\0\0\0" + RADIO, wifi(b"", kind=0x48)]
    frames += [wifi(snap(V4), flags=0x40)] * 4
    frames += [wifi(snap(V4), flags=4), wifi(snap(V4), fragment=1), aggregate(V4, V4)[:-1]]
    frames = [*map(radiotap, frames), radiotap(wifi(snap(V4)), 0x50)]
    path = write_pcap(tmp_path / "in", frames, 127)
    assert ids(read_json(path)) == [9]
    assert passed_over(path) == {
        "management, control or empty 802.11 frames": 3,
        "encrypted 802.11 frames": 4,
        "fragments of 802.11 frames": 2,
        "frames whose link header is cut short or damaged": 1,
        "802.11 frames with a bad check sequence": 1,
    }
    write_pcap(path, [b"\xff\3\xc0\x21\1\1\0\4", b"\x8f\0\x80\x35" + bytes(20), b"\xfdzip"], 50)
    assert ipring("read", path).returncode == 0
    assert passed_over(path) == {
        "control frames of PPP or Cisco HDLC": 2,
        "PPP frames that are compressed, encrypted, multilink or not IP": 1,
    }


@pytest.mark.parametrize("name", ["HDLC", "LINKTYPE_IPV6", "LINKTYPE_PKTAP", "nflog"])
def test_public_captures_agree_with_tshark(name):
    path = SHARED / f"captures/more/tcpdump-{name}.pcap"
    if not path.exists():
        pytest.skip(f"{path} is absent")
    sources = [row["ip.src"] or row["ipv6.src"] for row in tshark(path, "ip.src", "ipv6.src")]
    assert [p["src"] for p in read_json(path, "ip or ip6")] == list(filter(None, sources))
