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


def block(order, kind, body, *options):
    """A block of pcapng. order is struct's "<" or ">", and an option is a code and a value."""

    def padded(data):
        return data + bytes(-len(data) % 4)

    body = padded(body)
    body += b"".join(struct.pack(order + "HH", code, len(v)) + padded(v) for code, v in options)
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + length + body + length


def section(order):
    return block(order, 0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1))


def interface(order, link_type, *options):
    return block(order, 1, struct.pack(order + "HHI", link_type, 0, 0), *options)


def packet(order, number, ticks, frame, *options):
    head = struct.pack(
        order + "5I", number, ticks >> 32, ticks & 0xFFFFFFFF, len(frame), len(frame)
    )
    return block(order, 6, head + frame, *options)


SRC6, DST6 = "2001:db8::7", "2001:db8:0:1::1"
HOP_BY_HOP, ROUTING, FRAGMENT, ICMP6, DESTINATION = 0, 43, 44, 58, 60


def address6(text):
    return socket.inet_pton(socket.AF_INET6, text)


def ipv6(proto, body, src=SRC6, dst=DST6, extensions=(), ttl=64, tos=0, label=0, length=None):
    """Each extension is its type, and its bytes after the one that names the next header."""
    for kind, rest in reversed(extensions):
        proto, body = kind, bytes([proto]) + rest + body
    length = len(body) if length is None else length
    header = struct.pack("!IHBB", 6 << 28 | tos << 20 | label, length, proto, ttl)
    return header + address6(src) + address6(dst) + body


def as_ipv6(packet, summed_with=(), **fields):
    """An IPv4 packet's TCP, UDP or ICMP, in IPv6. summed_with replaces the checksum's ends."""
    proto, offset = {TCP: (TCP, 16), UDP: (UDP, 6), ICMP: (ICMP6, 2)}[packet[9]]
    segment = packet[20 : 20 + offset] + bytes(2) + packet[22 + offset :]
    ends = summed_with or (fields.get("src", SRC6), fields.get("dst", DST6))
    pseudo = b"".join(map(address6, ends)) + struct.pack("!II", len(segment), proto)
    return ipv6(proto, _with_checksum(segment, offset, pseudo), **fields)


def padding(kind, size=8):
    """A hop-by-hop or destination header of this many bytes, with no options."""
    return kind, bytes([size // 8 - 1]) + bytes(size - 2)


def fragment_header(offset, more, id=7):
    return FRAGMENT, struct.pack("!BHI", 0, offset | more, id)


def ether6(packet, vlans=(), **macs):
    return ether(packet, vlans, kind=0x86DD, **macs)


def arp(operation=1, vlans=()):
    ends = SRC_MAC + socket.inet_aton(SRC) + DST_MAC + socket.inet_aton(DST)
    return ether(struct.pack("!HHBBH", 1, 0x800, 6, 4, operation) + ends, vlans, kind=0x806)


def wrapped(packet, wrapper, vlans=()):
    """An Ethernet frame with the IP packet behind "pppoe", "snap", or this many MPLS labels."""
    six = packet[0] >> 4 == 6
    if wrapper == "pppoe":
        header = struct.pack("!BBHHH", 0x11, 0, 9, len(packet) + 2, 0x57 if six else 0x21)
        return ether(header + packet, vlans, kind=0x8864)
    if wrapper == "snap":
        header = b"\xaa\xaa\3\0\0\0" + (b"\x86\xdd" if six else b"\x08\0")
        return ether(header + packet, vlans, kind=len(header + packet))
    labels = [(100 + n) << 12 | (n == wrapper - 1) << 8 | 64 for n in range(wrapper)]
    return ether(struct.pack(f"!{wrapper}I", *labels) + packet, vlans, kind=0x8847)


def fragments(packet, size=24, **fields):
    body, last = packet[20:], (len(packet) - 21) // size * size
    return [
        ipv4(packet[9], body[at : at + size], frag=at // 8 | (0x2000 if at < last else 0), **fields)
        for at in range(0, len(body), size)
    ]
