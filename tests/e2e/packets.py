# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Builds frames by hand. Scapy takes too long to load on an emulated CPU."""

import socket
import struct

SRC, DST = "192.0.2.7", "198.51.100.1"
SRC_MAC, DST_MAC = bytes.fromhex("020000000001"), bytes.fromhex("020000000002")
ICMP, TCP, UDP = 1, 6, 17
FIN, SYN, RST, PSH, ACK = 1, 2, 4, 8, 16


def checksum(data):
    total = sum(struct.unpack(f"!{(len(data) + 1) // 2}H", data + b"\0" * (len(data) % 2)))
    return 0xFFFF - (total % 0xFFFF or (0xFFFF if total else 0))


def _with_checksum(data, offset, pseudo_header=b""):
    return data[:offset] + struct.pack("!H", checksum(pseudo_header + data)) + data[offset + 2 :]


def ether(packet, vlans=(), kind=0x0800, src=SRC_MAC, dst=DST_MAC, tpids=(0x8100,) * 3):
    tags = b"".join(struct.pack("!HH", tpid, vlan) for tpid, vlan in zip(tpids, vlans))
    return dst + src + tags + struct.pack("!H", kind) + packet


def ipv4(proto, body, src=SRC, dst=DST, options=b"", id=1, frag=0, ttl=64, tos=0, length=None):
    """frag is the 16 bits of flags and offset."""
    size = 20 + len(options)
    length = size + len(body) if length is None else length
    header = struct.pack("!BBHHHBBH", 0x40 | size // 4, tos, length, id, frag, ttl, proto, 0)
    header += socket.inet_aton(src) + socket.inet_aton(dst) + options
    return _with_checksum(header, 10) + body


def _transport(proto, segment, offset, src=SRC, dst=DST, **fields):
    pseudo = socket.inet_aton(src) + socket.inet_aton(dst) + struct.pack("!HI", proto, len(segment))
    return ipv4(proto, _with_checksum(segment, offset, pseudo), src, dst, **fields)


def udp(payload=b"", sport=1000, dport=2000, **fields):
    return _transport(
        UDP, struct.pack("!4H", sport, dport, 8 + len(payload), 0) + payload, 6, **fields
    )


def tcp(payload=b"", sport=50312, dport=443, flags=SYN, seq=1, ack=0, tcp_options=b"", **fields):
    offset = (20 + len(tcp_options)) // 4 << 4
    header = struct.pack("!HHIIBBHHH", sport, dport, seq, ack, offset, flags, 8192, 0, 0)
    return _transport(TCP, header + tcp_options + payload, 16, **fields)


def icmp(kind=8, code=0, rest=b"\0\7\0\1", payload=b"", **fields):
    return ipv4(ICMP, _with_checksum(bytes([kind, code, 0, 0]) + rest + payload, 2), **fields)


def numbered(count, payload=b""):
    """UDP frames whose IP ids count from 0."""
    return [ether(udp(payload, id=number)) for number in range(count)]


def write_pcap(path, frames, link_type=1):
    with open(path, "wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, link_type))
        for number, frame in enumerate(frames):
            stamp = divmod(1_700_000_000_000_000 + number, 1_000_000)
            file.write(struct.pack("<4I", *stamp, len(frame), len(frame)) + frame)
    return path


def read_pcap(path):
    """The frames of a little-endian pcap file."""
    data, offset, frames = path.read_bytes(), 24, []
    while offset < len(data):
        (size,) = struct.unpack_from("<I", data, offset + 8)
        frames.append(data[offset + 16 : offset + 16 + size])
        offset += 16 + size
    return frames
