# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Runs an export, and receives its IPFIX."""

import contextlib
import re
import socket
import struct
import subprocess
import time

from harness import (
    IPRING,
    Listener,
    sh,
    start,
    wait_until,
)
from packets import (
    ether,
    udp,
    write_pcap,
)

PORT = 4739
COLLECTOR = f"127.0.0.1:{PORT}"
SO_RCVBUFFORCE = 33


def flows(*args, **options):
    return Listener([IPRING, "flows", "--format", "none", *args], **options)


def many_flows(path, count):
    frame = ether(udp())
    return write_pcap(path, [frame[:26] + struct.pack("!I", n) + frame[30:] for n in range(count)])


class Nfcapd:
    def __init__(self, directory, *options):
        self.directory = directory / "nfcapd"
        self.directory.mkdir()
        command = ["nfcapd", "-w", self.directory, "-p", PORT, "-t", 86400, *options]
        self.process = start(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        wait_until(lambda: list(self.directory.iterdir()))

    def stop(self):
        wait_until(lambda: sh(f"ss -Hlun sport = {PORT}").split()[1] == "0")
        # It misses a signal that comes just before it waits for the next message.
        while self.process.poll() is None:
            self.process.terminate()
            time.sleep(0.1)
        log = self.process.stdout.read()
        assert set(re.findall(r"(?:Sequence Errors|Bad Packets): (\d+)", log)) == {"0"}, log
        return self

    def records(self, fields):
        text = sh(
            ["nfdump", "-R", self.directory, "-qN6", "-o", f"fmt:{fields}"], env={"TZ": "UTC"}
        )
        return [tuple(cell.strip() for cell in line.split(",")) for line in text.splitlines()]


class Receiver:
    """Keeps the messages as they came."""

    def __init__(self, buffer=1 << 26):
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self.socket.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, buffer)
        self.socket.bind(("127.0.0.1", PORT))
        self.messages = []

    def take(self):
        with contextlib.suppress(BlockingIOError):
            while True:
                self.messages.append(self.socket.recv(65536))
        return self.messages

    def decode(self, directory, *fields):
        """Each field's values, in order. tshark must have nothing to complain of."""
        frames = [ether(udp(message, dport=PORT)) for message in self.take()]
        self.socket.close()
        names = [*(f"cflow.{field}" for field in fields), "_ws.expert.message"]
        command = ["tshark", "-nr", write_pcap(directory / "ipfix.pcap", frames), "-Tfields"]
        rows = [line.split("\t") for line in sh(command + [f"-e{n}" for n in names]).splitlines()]
        *columns, complaints = (",".join(filter(None, column)) for column in zip(*rows))
        assert not complaints
        return [column.split(",") for column in columns]
