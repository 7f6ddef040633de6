# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Runs "ipring top" in tmux on real UDP and TCP traffic, and saves the screen as docs/top.svg."""

from __future__ import annotations

import ctypes
import html
import math
import os
import re
import socket
import subprocess
import tempfile
import time
from pathlib import Path

# Remote address and port, socket type, and the usual bytes a tick in and out.
FLOWS = [
    ("198.51.100.20", 443, socket.SOCK_STREAM, 42000, 300),
    ("203.0.113.9", 5432, socket.SOCK_STREAM, 3000, 16000),
    ("198.51.100.77", 443, socket.SOCK_DGRAM, 9000, 600),
    ("203.0.113.140", 22, socket.SOCK_STREAM, 100, 5000),
    ("198.51.100.3", 6379, socket.SOCK_STREAM, 1500, 900),
    ("203.0.113.53", 53, socket.SOCK_DGRAM, 120, 40),
]
LOCAL, SECONDS, TICK = "192.0.2.7", 42, 0.02
COLOURS = {"32": "#7fd88f", "36": "#6fcfe8"}
TEXT, BACKGROUND, CELL, LINE = "#d8dce3", "#1b1e24", 9, 18


def ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def connect() -> list[tuple[socket.socket, socket.socket]]:
    """Each flow's remote and local socket. The local ones are in a new namespace."""
    libc, clone_newnet = ctypes.CDLL(None), 0x40000000
    servers = [socket.socket(type=kind) for _, _, kind, _, _ in FLOWS]
    remote = f"/proc/{os.getpid()}/fd/{os.open('/proc/self/ns/net', os.O_RDONLY)}"
    if libc.unshare(clone_newnet):
        raise OSError("cannot make a network namespace")
    ip(f"link add name eth0 type veth peer name far netns {remote}", "link set dev eth0 up")
    ip(f"addr add {LOCAL} dev eth0", "route add default dev eth0")
    setup = [
        "link set dev far up",
        *(f"addr add {flow[0]} dev far" for flow in FLOWS),
        "route add default dev far",
    ]
    subprocess.run(
        ["nsenter", f"--net={remote}", "ip", "-batch", "-"],
        input="\n".join(setup),
        text=True,
        check=True,
    )
    pairs = []
    for server, (address, port, kind, _, _) in zip(servers, FLOWS):
        client = socket.socket(type=kind)
        server.bind((address, port))
        if kind == socket.SOCK_STREAM:
            server.listen()
        client.connect((address, port))
        if kind == socket.SOCK_DGRAM:
            server.connect(client.getsockname())
        pairs.append((server.accept()[0] if kind == socket.SOCK_STREAM else server, client))
    return pairs


def talk(pairs: list[tuple[socket.socket, socket.socket]]) -> None:
    for tick in range(int(SECONDS / TICK)):
        for number, (ends, flow) in enumerate(zip(pairs, FLOWS)):
            swell = 1 + 0.7 * math.sin(tick * TICK / (2.5 + number) + number)
            for sender, receiver, size in (*ends, flow[3]), (*ends[::-1], flow[4]):
                left = int(size * swell)
                while left > 0:
                    sent = sender.send(
                        bytes(min(left, 1400 if flow[2] == socket.SOCK_DGRAM else left))
                    )
                    left -= len(receiver.recv(sent, socket.MSG_WAITALL))
        time.sleep(TICK)


def rectangle(x: int, baseline: float, width: int, height: float, colour: str) -> str:
    top = baseline + 4 - height
    return f'<rect x="{x}" y="{top}" width="{width}" height="{height}" fill="{colour}"/>'


def svg(screen: str) -> str:
    """Bars and graphs are rectangles, so that they need no particular font."""
    parts, colour, reverse = [], TEXT, False
    for row, line in enumerate(screen.splitlines()):
        column, y = 1, (row + 1.5) * LINE
        for codes, run in re.findall(r"\x1b\[([\d;]*)m|([▁-█▒]|[^\x1b▁-█▒]+)", line):
            for code in codes.split(";"):
                colour = COLOURS.get(code, TEXT if code in ("0", "39") else colour)
                reverse = code == "7" or (reverse and code != "0")
            x, column = column * CELL, column + len(run)
            if run and run in "▁▂▃▄▅▆▇█▒":
                height = LINE * min("▁▂▃▄▅▆▇█▒".index(run) + 1, 8) / 8
                parts.append(rectangle(x, y, CELL, height, colour))
                continue
            if reverse and run:
                parts.append(rectangle(x, y, len(run) * CELL, LINE, TEXT))
            for word in re.finditer(r"\S+", run):
                parts.append(
                    f'<text x="{x + word.start() * CELL}" y="{y}" '
                    f'fill="{BACKGROUND if reverse else colour}">{html.escape(word[0])}</text>'
                )
    size = f'width="{82 * CELL}" height="{(screen.count(chr(10)) + 1) * LINE}"'
    style = 'font-family="monospace" font-size="15" shape-rendering="crispEdges"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>'
    return "\n".join([head, f'<rect {size} fill="{BACKGROUND}"/>', *parts, "</svg>\n"])


def main() -> None:
    pairs = connect()
    with tempfile.TemporaryDirectory() as directory:
        tmux = ["tmux", "-u", "-f/dev/null", "-S", f"{directory}/tmux"]
        top = [
            "env",
            "LC_ALL=C.UTF-8",
            "NO_COLOR=",
            f"{os.environ['IPRING_BUILD']}/ipring",
            "top",
            "eth0",
        ]
        subprocess.run([*tmux, "new", "-d", "-x80", "-y20", *top], check=True)
        try:
            talk(pairs)
            screen = subprocess.check_output([*tmux, "capture-pane", "-peN"], text=True)
        finally:
            subprocess.run([*tmux, "kill-server"], check=True)
    Path("docs/top.svg").write_text(svg(screen))


main()
