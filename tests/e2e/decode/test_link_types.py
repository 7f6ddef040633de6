# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""ipring read, on NFLOG, PPP, Cisco HDLC, PKTAP and 802.11."""

import re
import struct
import zlib

import pytest

from harness import ROOT, ids, ipring, read_json, sh, tshark
from packets import DST_MAC, SRC, SRC_MAC, arp, as_ipv6, ether, udp, wrapped, write_pcap
from test_read import interface, packet, section

V4, V6 = udp(b"hello", id=9), as_ipv6(udp(b"hello"))
RADIO, OTHER_RADIO = b"\2\0\0\0\0\xaa", b"\2\0\0\0\0\xbb"
SHARED = ROOT.parent / "shared"


def ethertype(ip):
    return b"\x86\xdd" if ip[0] >> 4 == 6 else b"\x08\0"


def ppp(ip):
    return (b"\0\x57" if ip[0] >> 4 == 6 else b"\0\x21") + ip


def snap(ip, oui=b"\0\0\0"):
    return b"\xaa\xaa\3" + oui + ethertype(ip) + ip


def nflog(ip, order="<", hook=1, family=None, protocol=b"\0\0", logged=None):
    attributes = [
        (1, protocol + bytes([hook, 0])),
        (10, b"a prefix\0"),
        (4, struct.pack("!I", 4)),
        (5, struct.pack("!I", 5)),
        (8, b"\0\6\0\0" + SRC_MAC + b"\0\0"),
        *([(9, ip[:logged])] if logged != 0 else []),
    ]
    return bytes([family or (10 if ip[0] >> 4 == 6 else 2), 0, 0, 7]) + b"".join(
        struct.pack(order + "HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)
        for kind, value in attributes
    )


def pktap(frame, link_type=1, name=b"en0", flags=2, record=1, size=108):
    return struct.pack("<3I24sI", size, record, link_type, name, flags).ljust(size, b"\0") + frame


def wifi(body, ds=1, qos=None, flags=0, kind=0x08, fragment=0, padded=False):
    addresses = [
        DST_MAC + SRC_MAC + RADIO,
        RADIO + SRC_MAC + DST_MAC,
        DST_MAC + RADIO + SRC_MAC,
        RADIO + OTHER_RADIO + DST_MAC,
    ][ds]
    header = bytes([kind | 0x80 * (qos is not None), ds | flags, 0, 0]) + addresses
    header += bytes([0x10 | fragment, 0]) + SRC_MAC * (ds == 3)
    if qos is not None:
        header += struct.pack("<H", qos) + bytes(4 if flags & 0x80 else 0)
    return header + bytes(-len(header) % 4 * padded) + body


def radiotap(frame, flags=0):
    """With a second bitmap, so that the timer before the flags needs padding."""
    check = struct.pack("<I", zlib.crc32(frame)) if flags & 0x10 else b""
    return struct.pack("<HHII4xQB", 0, 25, 0x80000003, 0, 2**64 - 1, flags) + frame + check


def aggregate(*packets):
    body = b""
    for ip in packets:
        body += bytes(-len(body) % 4) + ether(snap(ip), kind=len(snap(ip)))
    return wifi(body, qos=0x80)


def mesh(ip, addresses):
    frame = wifi(b"", ds=3, qos=0x100)
    if addresses:
        frame = frame.replace(SRC_MAC, RADIO).replace(DST_MAC, OTHER_RADIO)
    return frame + bytes([len(addresses) // 6, 31, 1, 0, 0, 0]) + addresses + snap(ip)


# By name: the link type, what makes a frame of an IP packet, and the direction that it tells.
LINKS = {
    "ppp": (9, ppp, None),
    "ppp framed": (9, lambda ip: b"\xff\3" + ppp(ip), None),
    "ppp compressed": (9, lambda ip: ppp(ip)[1:], None),
    "ppp mpls": (9, lambda ip: b"\xff\3\2\x81" + wrapped(ip, 2)[14:], None),
    "ppp serial": (50, lambda ip: b"\xff\3" + ppp(ip)[1:], None),
    "ppp serial cisco": (50, lambda ip: b"\x0f\0" + ethertype(ip) + ip, None),
    "pppoe": (51, lambda ip: wrapped(ip, "pppoe")[14:], None),
    "pppd in": (166, lambda ip: b"\0\3" + ppp(ip), "in"),
    "pppd out": (166, lambda ip: b"\1\3" + ppp(ip), "out"),
    "ppp in": (204, lambda ip: b"\0\xff\3" + ppp(ip), "in"),
    "ppp out": (204, lambda ip: b"\1" + ppp(ip), "out"),
    "cisco": (104, lambda ip: b"\x0f\0" + ethertype(ip) + ip, None),
    "cisco netbsd": (112, lambda ip: b"\x8f\0" + ethertype(ip) + ip, None),
    "cisco out": (205, lambda ip: b"\2\x0f\0" + ethertype(ip) + ip, "out"),
    "nflog": (239, nflog, "in"),
    "pktap": (258, lambda ip: pktap(DST_MAC + SRC_MAC + ethertype(ip) + ip), "out"),
    "pktap raw": (149, lambda ip: pktap(ip, 12, flags=1, size=156), "in"),
    "pktap ppp": (258, lambda ip: pktap(b"\xff\3" + ppp(ip), 9), "out"),
    **{f"wifi {ds}": (105, lambda ip, ds=ds: wifi(snap(ip), ds), None) for ds in range(4)},
    "wifi ordered": (105, lambda ip: wifi(snap(ip), flags=0x80), None),
    "wifi ht": (105, lambda ip: wifi(snap(ip), 3, qos=5, flags=0x80), None),
    "wifi 802.1h": (105, lambda ip: wifi(snap(ip, b"\0\0\xf8"), qos=0), None),
    "wifi aggregate": (105, aggregate, None),
    "wifi mesh": (105, lambda ip: mesh(ip, b""), None),
    "wifi mesh proxied": (105, lambda ip: mesh(ip, DST_MAC + SRC_MAC), None),
    "wifi radiotap": (127, lambda ip: b"\0\0\x08\0\0\0\0\0" + wifi(snap(ip)), None),
    "wifi padded": (127, lambda ip: radiotap(wifi(snap(ip), qos=0, padded=True), 0x30), None),
}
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
