# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""dns_name: the name that was asked for when DNS gave a conversation's address."""

import json
import socket
import struct

from dns_messages import message, name, record
from harness import IPRING, Listener, ipring

OPTIONS = ["--names", "--format", "json", "--interval", "3600"]


def look_up(site, address, asks=True):
    with (
        socket.socket(type=socket.SOCK_DGRAM) as server,
        socket.socket(type=socket.SOCK_DGRAM) as client,
    ):
        server.bind(("127.0.0.53", 53))
        client.connect(server.getsockname())
        if asks:
            client.send(struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + name(site) + b"\0\1\0\1")
        alias = name(b"cdn.example")
        records = record(5, alias), record(1, socket.inet_aton(address), owner=alias)
        server.sendto(message(*records, question=site), client.getsockname())
        client.recv(512)


def talk(address, port):
    with socket.create_server((address, port)), socket.create_connection((address, port)):
        pass


def test_names_come_from_answers_that_were_asked_for(veth, tmp_path):
    path = tmp_path / "all.pcapng"
    writer = Listener([IPRING, "attach", "lo", "-s", "1500", "-w", str(path)])
    rows = Listener([IPRING, "flows", "lo", *OPTIONS])
    groups = Listener([IPRING, "flows", "lo", "--group", "name", *OPTIONS[1:]])
    look_up(b"One.example", "127.0.0.9")
    talk("127.0.0.9", 1001)
    look_up(b"two.example", "127.0.0.9")
    talk("127.0.0.9", 1002)
    look_up(b"false.example", "127.0.0.10", asks=False)
    talk("127.0.0.10", 1003)
    writer.stop()
    for run in rows.stop(), ipring("flows", "-r", path, *OPTIONS):
        found = {
            (min(row["local_port"], row["remote_port"]), row.get("dns_name"))
            for row in map(json.loads, run.stdout.splitlines())
            if row["proto"] == "tcp"
        }
        assert found == {(1001, "one.example"), (1002, "two.example"), (1003, None)}
        assert "DNS answers without a known query: 1" in run.stderr
    found = {json.loads(line).get("dns_name") for line in groups.stop().stdout.splitlines()}
    assert found == {"one.example", "two.example", None}
