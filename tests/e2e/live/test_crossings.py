# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What must always hold, in captures that have every pair of features between them.

A new feature is a row of FEATURES. IPRING_SEED picks other combinations.
"""

import base64
import gzip
import itertools
import os
import random
import re
import signal
import socket
import subprocess
from collections import namedtuple
from pathlib import Path

import pytest

from harness import (
    KERNEL,
    add_tun,
    add_veth,
    attach_json,
    counts,
    ip,
    ipring,
    needs_tcx,
    read_json,
    send,
    tshark,
    wait_until,
)
from openings import SECRET, hello, request
from packets import ACK, PSH, arp, as_ipv6, ether, ether6, icmp, ipv4, tcp, udp
from tunnels import gre, in_udp, outer, vxlan

SNAPLEN = 200  # more than any headers here, and less than the packets with a payload
# Each value's name, and its options. Empty names are left out of a test's id.
FEATURES = {
    "family": {"": [], "v4": ["-4"], "v6": ["-6"], "v46": ["-46"]},
    "link": {"ethernet": ["near"], "cooked": ["n[e]ar"], "tun": ["near"]},
    "hook": {hook: ["--hook", hook] for hook in ("tcx", "clsact", "xdp-generic", "xdp-forced")},
    "snaplen": {"": [], "headers": ["-s", "headers"], "cut": ["-s", SNAPLEN]},
    "filter": {
        "": [],
        "port": ["port 2000"],
        "not_tcp": ["not tcp"],
        "ack": ["udp or tcp[13] > 2"],
    },
    "tunnels": {"": [], "tunnels": ["--tunnels"]},
    "names": {"": [], "names": ["--names"]},
    "process": {"": [], "process": ["--process"]},
    "rotation": {"": [], "size": ["-C", "2K"], "time": ["-G", 1]},
    "compression": {"": [], "gzip": ["-z", "gzip"], "zstd": ["-z", "zstd"]},
    "recorder": {
        "": [],
        "trigger": ["--before=600", "--after=600", "--memory=64M", "--trigger=udp port 2000"],
        "signal": ["--before=600", "--memory=64M"],
    },
    "restart": {"": [], "restart": [], "kill": []},
}
Case = namedtuple("Case", FEATURES)
# What each filter asks of the traits that a packet has.
FILTERS = {
    "": lambda has: True,
    "port": lambda has: "2000" in has,
    "not_tcp": lambda has: "tcp" not in has,
    "ack": lambda has: "udp" in has or "ack" in has,
}


def is_series(case):
    return bool(case.rotation or case.recorder)


def is_allowed(case):
    return (is_series(case) or not case.compression) and not (
        case.recorder and case.rotation == "time"
    )


def pairs_of(case):
    return set(itertools.combinations(zip(FEATURES, case), 2))


def every_pair():
    values = [(feature, value) for feature, row in FEATURES.items() for value in row]
    pairs = {(a, b) for a, b in itertools.combinations(values, 2) if a[0] != b[0]}
    return pairs - {(("rotation", "time"), ("recorder", value)) for value in ("trigger", "signal")}


def choose_cases(rng):
    """Again and again, of a hundred that have a missing pair, the one that has the most."""
    missing, cases = every_pair(), []

    def draw(pair):
        while True:
            case = Case(**{name: rng.choice(list(row)) for name, row in FEATURES.items()} | pair)
            if is_allowed(case):
                return case

    while missing:
        drawn = [draw(dict(pair)) for pair in rng.choices(sorted(missing), k=100)]
        cases.append(max(drawn, key=lambda case: len(pairs_of(case) & missing)))
        missing -= pairs_of(cases[-1])
    return cases


CASES = choose_cases(random.Random(int(os.environ.get("IPRING_SEED", "1"))))


def test_every_pair_occurs():
    for (first, rows), (second, columns) in itertools.combinations(FEATURES.items(), 2):
        met = {(getattr(case, first), getattr(case, second)) for case in CASES}
        refused = {("time", "trigger"), ("time", "signal")}
        assert met == set(itertools.product(rows, columns)) - refused, (first, second)


# A packet is known by its outer TTL. has and inside are traits, of it and of what it carries.
Sent = namedtuple("Sent", "frame family ttl has inside name", defaults=("", None))
PAYLOAD = SECRET * 60
OWNED_TTL = 200


def traffic(family):
    """Frames of one version of IP. None is for this host, so nothing answers."""
    ttls = itertools.count(20 * family)

    def plain(packet, has, name=None, vlans=()):
        ttl = next(ttls)
        if family == 6:
            return Sent(ether6(as_ipv6(packet, ttl=ttl), vlans), 6, ttl, has, name=name)
        return Sent(ether(ipv4(packet[9], packet[20:], ttl=ttl), vlans), 4, ttl, has, name=name)

    def carried(tunnel, has, *rest):
        ttl = next(ttls)
        return Sent(tunnel(ttl=ttl), family, ttl, has, *rest)

    def data(payload, **fields):
        return tcp(payload, flags=ACK | PSH, **fields)

    def in_gre(ttl):
        frame = bytearray(gre(ether(udp(PAYLOAD)), family, key=7))
        frame[22 if family == 4 else 21] = ttl
        return bytes(frame)

    inner_hello = ether(data(hello(b"inner.example", before=300), sport=family))
    return [
        plain(tcp(), "tcp"),
        plain(data(hello(b"tls.example", before=300), seq=2), "tcp ack", "tls.example"),
        plain(udp(PAYLOAD), "udp 2000"),
        plain(data(request(b"web.example", cookie=PAYLOAD), dport=80), "tcp ack", "web.example"),
        plain(udp(PAYLOAD, dport=53), "udp"),
        plain(icmp(8 if family == 4 else 128, payload=PAYLOAD), ""),
        plain(data(PAYLOAD, dport=2000), "tcp ack 2000", vlans=[7]),
        carried(lambda ttl: vxlan(inner_hello, family, ttl=ttl), "udp", "tcp ack", "inner.example"),
        carried(in_gre, "", "udp 2000"),
        # These only look like tunnels.
        carried(lambda ttl: in_udp(family, 4789, PAYLOAD, ttl=ttl), "udp"),
        carried(lambda ttl: in_udp(family, 6081, PAYLOAD, ttl=ttl), "udp"),
        carried(lambda ttl: in_udp(family, 6081, b"\x3f\0" + PAYLOAD, ttl=ttl), "udp"),
        carried(lambda ttl: in_udp(family, 4789, b"\x08" + PAYLOAD, ttl=ttl), "udp"),
        carried(lambda ttl: outer(family, 4, PAYLOAD, ttl=ttl), ""),
    ]


def make_link(case):
    """Makes "near", and a function that sends all traffic and returns what crossed which way."""
    if case.link == "tun":
        tun = add_tun("near")
    else:
        add_veth("near", "far")
        ip("neigh add 10.9.0.2 lladdr 02:00:00:00:00:09 dev near")
    ip("addr add 10.9.0.1/24 dev near")
    frames = [*itertools.chain(*zip(traffic(4), traffic(6))), Sent(arp(), 0, None, "")]

    def send_all():
        if case.link == "tun":
            untagged = [sent for sent in frames if sent.frame[12:14] in (b"\x08\0", b"\x86\xdd")]
            crossed = [("in", sent) for sent in untagged]
            for sent in untagged:
                tun.write(sent.frame[14:])
        else:
            crossed = list(itertools.product(("in", "out"), frames))
            for way, sent in crossed:
                send("far" if way == "in" else "near", sent.frame)
        with socket.socket(type=socket.SOCK_DGRAM) as own:
            own.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, OWNED_TTL)
            own.sendto(PAYLOAD, ("10.9.0.2", 2000))
        return [*crossed, ("out", Sent(None, 4, OWNED_TTL, "udp 2000"))]

    return send_all


def is_wanted(case, sent):
    families = {"": (0, 4, 6), "v4": (4,), "v6": (6,), "v46": (4, 6)}[case.family]
    has = sent.has.split() + (sent.inside.split() if case.tunnels else [])
    return sent.family in families and FILTERS[case.filter](has)


def stored_files():
    return [path for path in Path().glob("out*") if path.suffix != ".ipring-part"]


def unpacked(path):
    if path.suffix == ".zst":
        return subprocess.check_output(["zstd", "-dc", path])
    return gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()


def check_lines(case, lines, wanted):
    assert len(lines) == len(wanted)
    found = {(line["dir"], line.get("ttl")): line for line in lines}
    assert set(found) == {(way, sent.ttl) for way, sent in wanted}
    for way, sent in wanted:
        line = found[way, sent.ttl]
        assert ("inner" in line) == bool(case.tunnels and sent.inside)
        is_owned = case.process and sent.ttl == OWNED_TTL
        assert line.get("pid") == (os.getpid() if is_owned else None)
        # The two directions are one message and its repetition, which has no name.
        if way == "in":
            is_named = case.names and (case.tunnels or not sent.inside)
            assert line.get("server_name") == (sent.name if is_named else None)


def capture(case, send_all, stored_before, kill):
    """One run, which checks its lines and counts, and returns the lines."""
    words = [word for name, value in zip(FEATURES, case) for word in FEATURES[name][value]]
    words += ["--keep", 1000] * is_series(case)
    listener = attach_json(*words, "-w", "out", "--print", "--payload")
    crossed = send_all()
    wanted = [(way, sent) for way, sent in crossed if is_wanted(case, sent)]
    listener.wait_for_lines(len(wanted))
    if case.recorder == "signal":
        listener.process.send_signal(signal.SIGUSR2)
        wait_until(lambda: "incident 1 begins" in listener.stderr)
    if kill:
        total = stored_before + len(wanted)
        wait_until(lambda: ipring("read", *stored_files()).stdout.count("\n") == total)
        listener.process.kill()
        listener.process.wait()
    else:
        incoming = sum(way == "in" for way, _ in wanted)
        assert listener.stop().counts == (len(wanted), incoming, len(wanted) - incoming, 0)
        if not case.filter:
            passed_over = re.findall(r"(\d+) other packets? w\w+ passed over", listener.stderr)
            assert sum(map(int, passed_over)) == len(crossed) - len(wanted)
    check_lines(case, listener.packets, wanted)
    return listener.packets


def comparable(case, lines):
    """A file stores no names, and a cooked header no destination address."""
    left_out = {"server_name"} if case.snaplen else set()
    left_out |= {"dst_mac"} if case.link == "cooked" else set()
    return [{key: line[key] for key in line.keys() - left_out} for line in lines]


def payloads(line):
    return base64.b64decode(line.get("payload", "")) + (
        payloads(line["inner"]) if "inner" in line else b""
    )


def as_parameter(case):
    marks = [needs_tcx] * (case.hook == "tcx")
    if case.process:
        marks.append(pytest.mark.skipif(KERNEL < (6, 1), reason="owners need Linux 6.1"))
    return pytest.param(case, id="-".join(filter(None, case)), marks=marks)


@pytest.mark.parametrize("case", map(as_parameter, CASES))
def test_crossing(case, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    send_all, live = make_link(case), []
    if case.restart:
        first = capture(case, send_all, 0, kill=case.restart == "kill")
        # A lone file is replaced, and a series goes on.
        live = first if is_series(case) else []
    live += capture(case, send_all, len(live), kill=False)

    files = stored_files()
    assert set(files) == set(Path().iterdir())
    if case.compression:
        assert {path.suffix for path in files} == {
            {"gzip": ".gz", "zstd": ".zst"}[case.compression]
        }
    shown = [word for name in ("tunnels", "names") for word in FEATURES[name][getattr(case, name)]]
    assert comparable(case, read_json(*files, "--payload", *shown)) == comparable(case, live)

    copied = ipring("read", *files, "-w", "copy")
    assert counts(copied.stderr).captured == len(live) and counts(copied.stderr).dropped == 0
    rows = tshark("copy", "frame.interface_id", "frame.len", "frame.cap_len")
    assert [row["frame.interface_id"] for row in rows] == ["0"] * len(live)
    if not case.snaplen:
        assert all(row["frame.len"] == row["frame.cap_len"] for row in rows)

    for data in b"".join(map(unpacked, files)), b"".join(map(payloads, live)):
        # Four bytes, from wherever in the word they begin.
        has_payload = any(PAYLOAD[at : at + 4] in data for at in range(len(SECRET)))
        assert has_payload == (case.snaplen != "headers")
