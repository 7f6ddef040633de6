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


def erspan(frame, family=4, kind=2, session=1023, subheader=False, frame_type=0):
    """kind is ERSPAN's type, 1 to 3. Frame type 2 is IP without Ethernet."""
    first = struct.pack("!HH", (kind - 1) << 12 | 5, 0xE000 | session)
    last = struct.pack("!IHH", 77, 0, frame_type << 10 | 6 | subheader) + bytes(8 * subheader)
    header = {1: b"", 2: first + bytes(4), 3: first + last}[kind]
    body = header + (frame[14:] if frame_type == 2 else frame)
    return gre(ether(body, kind=0x22EB if kind == 3 else 0x88BE), family, sequence=kind > 1)


def gtp(frame, family=4, teid=2**32 - 1, flags=0, extensions=(), message=255):
    """extensions has the length of each, in words."""
    flags |= 4 * bool(extensions)
    chain = b"".join(bytes([0x85, words]) + bytes(max(4 * words - 2, 2)) for words in extensions)
    # Without the flag for extensions, the type of the next one means nothing.
    optional = b"\0\7\0" + chain + (b"\0" if flags & 4 else b"\x85") if flags else b""
    body = optional + frame[14:]
    return in_udp(family, 2152, struct.pack("!BBHI", 0x30 | flags, message, len(body), teid) + body)


def ipip(frame, family=4):
    return outer(family, 4 if frame[14] >> 4 == 4 else 41, frame[14:])
