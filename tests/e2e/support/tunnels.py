# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Puts frames into tunnels. Each function takes an Ethernet frame and returns one."""

import struct

from packets import UDP, ether, ether6, ipv4, ipv6

ENDS = {4: {"src": "10.8.0.1", "dst": "10.8.0.2"}, 6: {"src": "fd08::1", "dst": "fd08::2"}}


def outer(family, proto, body, **fields):
    if family == 4:
        return ether(ipv4(proto, body, **ENDS[4], **fields))
    return ether6(ipv6(proto, body, **ENDS[6], **fields))


def in_udp(family, port, body, **fields):
    return outer(family, UDP, struct.pack("!4H", 50000, port, 8 + len(body), 0) + body, **fields)


def vxlan(frame, family=4, vni=42, port=4789, **fields):
    return in_udp(family, port, struct.pack("!II", 0x08000000, vni << 8) + frame, **fields)


def _carried(frame, bridged):
    return b"\x65\x58" + frame if bridged else frame[12:]


def geneve(frame, family=4, vni=0xFFFFFF, option_words=0, bridged=True):
    body = _carried(frame, bridged)
    option = struct.pack("!HBB", 0xFFF0, 1, max(option_words - 1, 0)) + bytes(124)
    header = bytes([option_words, 0]) + body[:2] + struct.pack("!I", vni << 8)
    return in_udp(family, 6081, header + option[: 4 * option_words] + body[2:])


def gre(frame, family=4, key=None, checksum=False, sequence=False, bridged=False):
    body = _carried(frame, bridged)
    header = bytes([checksum << 7 | (key is not None) << 5 | sequence << 4, 0]) + body[:2]
    header += bytes(4 * checksum) + (b"" if key is None else struct.pack("!I", key))
    return outer(family, 47, header + bytes(4 * sequence) + body[2:])


def ipip(frame, family=4):
    return outer(family, 4 if frame[14] >> 4 == 4 else 41, frame[14:])
