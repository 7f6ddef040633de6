# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Owners under load: many processes, many sockets, and a reader that falls behind."""

import collections
import contextlib
import random
import resource
import signal
import socket
import struct
import threading

import pytest

from harness import IPRING, Listener, attach_json, status_field
from owners import (
    FAMILIES,
    TCP,
    UDP,
    assert_owned,
    bound,
    connected,
    identity,
    on_port,
    owner_of,
    transfer,
)
from puppets import borrowed

ABORT = socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)


def _echo(fd):
    with borrowed(fd) as sock:
        while sock.type == UDP:
            sock.sendto(*sock.recvfrom(1 << 16))
        while True:
            with sock.accept()[0] as accepted, contextlib.suppress(ConnectionError):
                while data := accepted.recv(1 << 16):
                    accepted.sendall(data)


def _start_echo(fd):
    threading.Thread(target=_echo, args=[fd], daemon=True).start()


def echo_on(puppet, port):
    """TCP and UDP, in both families."""
    for kind in (TCP, UDP):
        puppet.call(_start_echo, bound(puppet, 6, kind, port).fd)


def _exchange(sock, address, size):
    sock.connect(address)
    sock.sendall(bytes(size))
    assert len(sock.recv(size, socket.MSG_WAITALL)) == size


def _make_calls(seed, addresses, port, count):
    choose = random.Random(seed)
    for _ in range(count):
        family, kind = choose.choice([4, 6]), choose.choice([TCP, UDP])
        with socket.socket(FAMILIES[family], kind) as sock:
            size = choose.randint(1, 30000 if kind == TCP else 1400)
            _exchange(sock, (addresses[family], port), size)


@pytest.mark.alone
def test_a_mixed_load(world):
    """With default options. Each process has a service port of its own, which is the reference."""
    machines, owners, calls = [world.host, *world.containers] * 4, {}, []
    for number, machine in enumerate(machines):
        port, local = 2000 + number, machine.puppet(f"local{number}")
        remote = world.internet.puppet("remote")
        owners[port] = identity(local)
        if number % 2:
            echo_on(remote, port)
            calls.append((local, number, world.internet.address, port))
        else:
            echo_on(local, port)
            calls.append((remote, number, world.host.address, port))
            if machine.container:
                world.forward(port, machine, port)
    capture = attach_json("any", "-46", "--process", "tcp or udp")
    # Until a server has read once, a delay leaves what it is sent with no owner. Keep that small.
    for caller, _, addresses, port in calls:
        near = caller.socket()
        near.connect((addresses[4], port))
        transfer(near, near, 1)
        near.close()
    for caller, *arguments in calls:
        caller.begin(_make_calls, *arguments, 150)
    for caller, *_ in calls:
        caller.result()
    packets = capture.stop().packets
    assert capture.counts.dropped == 0
    owned = [p for p in packets if owner_of(p)]
    for port, owner in owners.items():
        assert_owned(on_port(owned, port), owner)
    assert sum(p["len"] for p in owned) >= 0.999 * sum(p["len"] for p in packets)


def _churn(address, ttl, count):
    """The TTL tells whose connection it is."""
    for number in range(count):
        with socket.socket() as sock:
            sock.setsockopt(socket.SOL_IP, socket.IP_TTL, ttl)
            sock.setsockopt(*ABORT)
            sock.bind(("", 10000 + number))
            _exchange(sock, address, 1)


def test_a_stalled_reader_names_no_wrong_owner(world):
    echo_on(world.internet.puppet("remote"), 2000)
    clients = {ttl: world.host.puppet(f"client{ttl}") for ttl in (10, 11, 12)}
    capture = attach_json("uplink", "--process", "tcp")
    capture.process.send_signal(signal.SIGSTOP)
    for ttl in list(clients) * 10:
        clients[ttl].call(_churn, (world.internet.address[4], 2000), ttl, 400)
    capture.process.send_signal(signal.SIGCONT)
    packets = capture.stop().packets
    assert capture.counts.dropped == 0
    owners, users = {ttl: identity(client) for ttl, client in clients.items()}, {}
    for packet in packets:
        if packet["tcp_flags"] == "S":
            users[packet["sport"]] = owners[packet["ttl"]]
        user = users[max(packet["sport"], packet["dport"])]
        assert owner_of(packet) in (user, {}), packet
    assert owner_of(packets[0])


def test_sums_when_a_port_changes_hands(world):
    far = bound(world.internet.puppet("remote"), 4, UDP, 2000)
    clients = {size: world.host.puppet(f"client{size}") for size in (100, 300)}
    flows = Listener([IPRING, "flows", "uplink", "--process", "--format", "json", "udp"])
    for size in list(clients) * 10:
        near = connected(clients[size], 4, UDP, world.internet, 2000, source_port=3000)
        for _ in range(3):
            transfer(near, far, size)
        far.sendto(bytes(size), (world.host.address[4], 3000))
        near.recv(size)
        near.close()
    totals = collections.defaultdict(lambda: [0, 0])
    for record in flows.stop().packets:
        totals[record.get("pid")][0] += record.get("out_bytes", 0)
        totals[record.get("pid")][1] += record.get("in_bytes", 0)
    assert totals == {c.pid: [30 * (size + 28), 10 * (size + 28)] for size, c in clients.items()}


_sockets = []


def _open_sockets(address, count):
    resource.setrlimit(resource.RLIMIT_NOFILE, (count + 100, count + 100))
    for number in range(count):
        _sockets.append(socket.socket(socket.AF_INET, UDP))
        _sockets[-1].setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        _sockets[-1].bind(("", 10000 + number))
        _sockets[-1].connect(address)


def _send_on_each():
    for sock in _sockets:
        sock.send(b"x")


def test_memory_with_100000_sockets(world):
    """Half of them are older than the capture."""
    remote, holders = world.internet.puppet("remote"), {}

    def add_holders(ports):
        for port in ports:
            bound(remote, 4, UDP, port)
            holders[port] = world.host.puppet(f"holder{port}")
            holders[port].call(_open_sockets, (world.internet.address[4], port), 4000)

    add_holders(range(2000, 2012))
    capture = attach_json("uplink", "--process", "udp")
    add_holders(range(2012, 2025))
    for holder in holders.values():
        holder.call(_send_on_each)
    capture.wait_for_lines(100_000)
    assert int(status_field(capture.process, "RssAnon")[0]) < 64 << 10
    seen = collections.Counter((p["dport"], p.get("pid")) for p in capture.stop().packets)
    assert seen == {(port, holder.pid): 4000 for port, holder in holders.items()}
