# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Builds DNS messages."""

import struct

from packets import udp

TYPES = {"A": 1, "NS": 2, "CNAME": 5, "SOA": 6, "PTR": 12, "MX": 15, "TXT": 16, "AAAA": 28}
TYPES.update(SRV=33, OPT=41, SVCB=64, HTTPS=65, ANY=255, CAA=257)


def name(text):
    return b"".join(bytes([len(label)]) + label for label in text.split(b".")) + b"\0"


def record(kind, data, owner=b"\xc0\x0c", dns_class=1, ttl=60):
    return owner + struct.pack("!HHIH", TYPES.get(kind, kind), dns_class, ttl, len(data)) + data


def message(*answers, question=b"example.com", additional=(), number=7):
    header = struct.pack("!6H", number, 0x8180, 1, len(answers), 0, len(additional))
    return header + name(question) + b"\0\1\0\1" + b"".join([*answers, *additional])


def answer(*answers, **options):
    return udp(message(*answers, **options), sport=53)
