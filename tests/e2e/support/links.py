# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Wraps IP packets in the link layers other than Ethernet."""

import struct
import zlib

from packets import DST_MAC, SRC_MAC, as_ipv6, ether, udp, wrapped

V4, V6 = udp(b"hello", id=9), as_ipv6(udp(b"hello"))
RADIO, OTHER_RADIO = b"\2\0\0\0\0\xaa", b"\2\0\0\0\0\xbb"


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


def cooked(index, packet_type, address=SRC_MAC):
    return struct.pack("!HHIHBB8s", 0x800, 0, index, 1, packet_type, len(address), address) + V4
