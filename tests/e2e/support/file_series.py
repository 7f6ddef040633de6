# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Has ipring split a capture into a series of files, and lists them. See the fixture `here`."""

import os

from harness import ids, ipring, read_json, sh
from packets import ether, interface, packet, section, udp

START = 1_700_000_000  # 2023-11-14 22:13:20 UTC


def capture(numbers, seconds_apart=0):
    """Packets with these ids, of which one fills a file of -C 1K."""
    return (section("<") + interface("<", 1)) + b"".join(
        packet("<", 0, (START + n * seconds_apart) * 10**6, ether(udp(bytes(500), id=n)))
        for n in numbers
    )


def split(numbers, *args, seconds_apart=0, **options):
    done = ipring("read", "-", *args, input=capture(numbers, seconds_apart), text=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stderr.decode()


def listing(directory="."):
    return sh(["ls", "-v", directory]).split()


def contents(*names):
    return [number for name in names or listing() for number in ids(read_json(name))]


def total_size():
    return sum(map(os.path.getsize, listing()))
