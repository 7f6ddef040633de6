# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Builds pcapng files whose comments name the owners of their packets."""

import re
import zlib
from collections import namedtuple

from harness import read_json
from owners import owner_of
from packets import interface, packet, section

ID = "4f797c539e6c745de61a93ca3ff892358ecbcaccd8414d5db545c38428142970"


def escaped(text):
    return re.sub(rb"[^!-~]|\\", lambda byte: b"\\x%02x" % byte[0][0], text)


class Owner(namedtuple("Owner", "pid comm uid cgroup")):
    def comments(self, connection=1, sent=True, tell=True, tag=None):
        """As pcapng options."""
        tag = zlib.crc32(self.cgroup) if tag is None else tag
        text = b"pid=%d comm=%s uid=%d cg=%08x" % (self.pid, escaped(self.comm), self.uid, tag)
        text += b" %s=%016x" % (b"from" if sent else b"to", connection)
        return [(1, text), (1, b"cgroup=" + escaped(self.cgroup))][: 1 + tell]


CURL = Owner(812, b"curl", 1000, b"/user.slice")
NGINX = Owner(9, b"nginx", 0, f"/system.slice/docker-{ID}.scope".encode())
JOURNAL = Owner(0, b"systemd-journal", 0, b"/system.slice")
HOSTILE = Owner(7, b'\x1b[2J\n" \\x41\xff\xc3\xa9', 2**32 - 2, b"/system.slice2/a b\r\xe2\x80\xae")
OWNERS = [CURL, NGINX, JOURNAL, HOSTILE]
_END = b"cg=00000001 to=0000000000000001"
# The comments of owners that lack keys or have a hostname, and the keys that they stand for.
PARTIAL = [
    ([b"pid=0 comm= to=0000000000000001"], {}),
    (
        [b"pid=0 comm=nginx " + _END, b"cgroup= container=" + ID.encode()],
        {"comm": "nginx", "container": ID},
    ),
    ([b"pid=0 comm= uid=33 " + _END, b"cgroup= hostname=pod"], {"uid": 33, "hostname": "pod"}),
    (
        [b"pid=0 comm= " + _END, rb"cgroup=/lxc.payload.a-rather-long-name hostname=\x1b\x20\x22"],
        {
            "cgroup": "/lxc.payload.a-rather-long-name",
            "container": "a-rather-long-name",
            "hostname": '\x1b "',
        },
    ),
    ([b"pid=0 comm=a " + _END, rb"cgroup= container=\x1b"], {"comm": "a"}),
]


def write_commented(path, frames, comments):
    blocks = (
        packet("<", 0, 1_700_000_000_000_000 + number, frame, (2, b"\1\0\0\0"), *options)
        for number, (frame, options) in enumerate(zip(frames, comments))
    )
    path.write_bytes(section("<") + interface("<", 1, (2, b"eth0")) + b"".join(blocks))
    return path


def owner_keys(path, *args):
    return [owner_of(each) for each in read_json(path, *args)]
