# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""--names on hellos that are lost in part, reordered, or preceded by a PROXY header."""

import random
import signal
import socket
import sys

import pytest

from harness import (
    IPRING,
    SLOWDOWN,
    Listener,
    Namespace,
    attach_json,
    connect_namespace,
    each_hook,
    ip,
    ipring,
    read_json,
    send,
    sh,
)
from openings import PROXY_HEADERS, SECRET, application_data, hello, request, segments
from packets import SYN, as_ipv6, ether, ether6, read_pcap, tcp, write_pcap

SEQ = 2**32 - 700
LONG = hello(b"long.test", before=3000)


def syn(port):
    return tcp(sport=port, flags=SYN, seq=SEQ - 1)


def shuffled(count):
    """Connections that take turns. Each is named after its port, and cut in its own way."""
    rng, queues, frames = random.Random(1), [], []
    for port in range(1, count + 1):
        name, header = b"%d.test" % port, rng.choice([b"", *PROXY_HEADERS])
        data = header + rng.choice(
            [
                hello(name),
                hello(name, before=3000),
                hello(name, before=1500, record_len=100),
                request(name, path=b"/" * 2000),
            ]
        )
        telling = rng.sample([1, len(header), len(header) + 1, len(data) - 1], rng.randrange(4))
        cuts = {*telling, *rng.sample(range(len(data)), 2), *range(0, len(data), 1200)} - {0}
        pieces = segments(
            data, *sorted(cuts if port % 8 else range(1200, len(data), 1200)), sport=port, seq=SEQ
        )
        rng.shuffle(pieces)
        packets = [syn(port), *pieces[:-1], *pieces[:-1][:1], pieces[-1]]
        queues.append([ether(p) if port % 3 else ether6(as_ipv6(p), [5]) for p in packets])
    while queues := [queue for queue in queues if queue]:
        frames.append(rng.choice(queues).pop(0))
    return frames, {(port, f"{port}.test") for port in range(1, count + 1)}


def named(packets):
    return {(p["sport"], p["server_name"]) for p in packets if "server_name" in p}


def test_any_order_in_a_file(tmp_path):
    frames, wanted = shuffled(600)
    path = write_pcap(tmp_path / "in", frames)
    assert named(read_json(path, "-46", "--names")) == wanted
    assert "no server name" not in ipring("read", path, "-46", "--names").stderr


@pytest.mark.core
@each_hook
def test_any_order_live(veth, tmp_path, hook):
    frames, wanted = shuffled(60)
    path = tmp_path / "out"
    options = ["-46", "--hook", hook, "-s", "headers", "--print", "-w", path]
    listener = attach_json("near", "--names", *options)
    send("far", *frames)
    listener.wait_for_lines(len(frames))
    assert named(listener.stop().packets) == wanted
    # Not tshark, which the arm64 guest lacks.
    sh(["tcpdump", "-Zroot", "-r", path, "-w", tmp_path / "pcap"])
    assert set(map(len, read_pcap(tmp_path / "pcap"))) == {54, 78}
    assert SECRET not in path.read_bytes() + listener.stdout


def test_what_begins_with_no_hello_stays_in_the_kernel(veth):
    """The ring has room for the headers, but not for 16 KiB of each connection."""
    listener = attach_json("near", "--names", "-B", "128K")
    listener.process.send_signal(signal.SIGSTOP)
    data = application_data(1400) * 12
    for port in range(1, 51):
        pieces = segments(data, *range(1400, len(data), 1400), sport=port, seq=SEQ)
        send("near", *map(ether, [syn(port), *pieces]))
    listener.process.send_signal(signal.SIGCONT)
    assert listener.stop().counts == (650, 0, 650, 0)


def test_unnamed_hellos_are_counted(tmp_path):
    """Other protocols are not, nor is the start of a hello that was named and is sent again."""
    packets = [segments(LONG, 200, sport=port)[0] for port in range(100, 5100)]
    packets += [syn(1), *segments(b"PING", sport=1, seq=SEQ)]
    packets += [syn(2), segments(application_data(99), 50, sport=2, seq=SEQ)[1]]
    packets += [*segments(LONG, sport=3), segments(LONG, 1400, sport=3)[0]]
    packets += [*segments(LONG, 1400, sport=4), segments(LONG, 1400, sport=4)[0]]
    done = ipring("read", write_pcap(tmp_path / "in", map(ether, packets)), "--names")
    assert "5000 hellos gave no server name" in done.stderr
    assert done.stdout.count("server_name=") == 2


def test_a_flood_of_syns_takes_no_hellos_place(tmp_path):
    first, rest = segments(LONG, 1400, sport=1)
    path = write_pcap(tmp_path / "in", map(ether, [first, *map(syn, range(2, 9000)), rest]))
    assert named(read_json(path, "--names")) == {(1, "long.test")}


CLIENT = """
import socket, sys
with socket.create_connection(("10.9.0.1", 443)) as client:
    client.sendall(bytes.fromhex(sys.argv[1]))
"""
LOSE_THE_FIRST = """add table ip lossy
add chain ip lossy crossing { type filter hook forward priority 0; }
add rule ip lossy crossing ip length > 1000 numgen inc mod 1000 0 drop"""


def test_a_router_loses_the_first_segment():
    router, client = connect_namespace(), Namespace()
    router.ip(f"link add name down up type veth peer name up0 netns {client.pid}")
    router.ip("addr add 10.9.1.1/24 dev down")
    client.ip("addr add 10.9.1.2/24 dev up0", "link set dev up0 up gso_max_segs 1")
    client.ip("route add default via 10.9.1.1")
    ip("route add 10.9.1.0/24 via 10.9.0.2")
    sh([*router.enter, "sysctl", "-qw", "net.ipv4.ip_forward=1"])
    sh([*router.enter, "nft", "-f", "-"], input=LOSE_THE_FIRST)
    listener = attach_json("near", "--names", "-Qin", "tcp")
    flows = Listener([IPRING, "flows", "near", "--names", "--format=json", "--interval=600", "tcp"])
    with socket.create_server(("", 443)) as server:
        server.settimeout(30 * SLOWDOWN)
        sh([*client.enter, sys.executable, "-c", CLIENT, LONG.hex()])
        with server.accept()[0] as connection:
            assert connection.makefile("rb").read() == LONG
    opening, *rest = listener.stop().packets
    data = [packet for packet in rest if packet["payload_len"]]
    first = (opening["seq"] + 1) % 2**32
    assert data[0]["seq"] != first
    assert [p["seq"] for p in data if p.get("server_name") == "long.test"] == [first]
    assert [row["server_name"] for row in flows.stop().packets] == ["long.test"]
