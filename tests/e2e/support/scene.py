# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The busy host of docs/guide.md and of the README's picture, built on owners.World.

Its uplink is eth0, with documentation addresses. Two containers are behind NAT, a VXLAN overlay
leads to a database, and every program talks until the world ends.

Run as a program, this runs a capture in step with those programs: see in_step().
"""

import contextlib
import fcntl
import functools
import itertools
import math
import os
import signal
import socket
import ssl
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

import cgroups
import harness
import owners

HOST = ("192.0.2.7", "2001:db8::7")
WEB, WEB6, VISITOR, ADMIN = "198.51.100.1", "2001:db8::1", "198.51.100.20", "2001:db8::22"
BACKUP, PEER, DNS, STRAY_DNS = "203.0.113.9", "192.0.2.8", "192.0.2.53", "203.0.113.53"
DATABASE = "10.42.0.2"
TICK = 0.05
SIZES = struct.Struct("!II")
NAT = """
add rule inet nat postrouting iifname "bridge" oifname "eth0" masquerade
add rule inet nat prerouting iifname "eth0" ip daddr {host} tcp dport 443 dnat ip to {container}
"""
PROGRAMS = ("visitor", "admin", "restic", "pgbouncer", "unbound", "updater", "curl")


def _file(name):
    return Path(os.environ["IPRING_SCENE"], f"{name}.scene")


def _exchanges(program):
    return _file(program).stat().st_size


@contextlib.contextmanager
def _gate(how):
    with _file("gate").open() as gate:
        fcntl.flock(gate, how)
        yield


@contextlib.contextmanager
def _exchange(program):
    """Waits while a capture is starting, and adds a byte to the program's file if it succeeds."""
    with _gate(fcntl.LOCK_SH):
        yield
        with _file(program).open("a") as file:
            file.write("\n")


def _wait_for_exchanges():
    before = {program: _exchanges(program) for program in PROGRAMS}
    harness.wait_until(lambda: all(_exchanges(name) > count for name, count in before.items()))


def in_step(command):
    """Runs a capture that sees the same traffic however busy the machine is.

    It starts between exchanges. If it has a duration, it is suspended until every program has had
    another, while the kernel captures on.
    """
    with _gate(fcntl.LOCK_EX):
        capture = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        for line in capture.stderr:
            sys.stderr.write(line)
            if "listening on" in line:
                break
        if "--duration" in command:
            capture.send_signal(signal.SIGSTOP)
    try:
        if "--duration" in command:
            _wait_for_exchanges()
    finally:
        capture.send_signal(signal.SIGCONT)
    sys.stderr.writelines(capture.stderr)
    _file("ended").touch()
    return capture.wait()


def _listen(address, port):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.create_server((address, port), family=family)


def _in_background(function, *args):
    threading.Thread(target=function, args=args, daemon=True).start()


def _accept_all(listener, handle):
    while True:
        with contextlib.suppress(OSError), listener.accept()[0] as connection:
            handle(connection)


def _answer(connection):
    """Each request says how long it is, and how long its answer should be."""
    while sizes := connection.recv(SIZES.size, socket.MSG_WAITALL):
        up, down = SIZES.unpack(sizes)
        connection.recv(up, socket.MSG_WAITALL)
        connection.sendall(bytes(down))


def _read_slowly(connection):
    for tick in itertools.count(1):
        if not connection.recv(16384):
            return
        # Only after much has been read does the window open, and the sender send.
        with _exchange("restic") if tick % 20 == 0 else contextlib.nullcontext():
            time.sleep(TICK)


def _answer_https(context, connection):
    with context.wrap_socket(connection, server_side=True) as tls:
        tls.recv(4096)
        tls.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 20000\r\n\r\n" + bytes(20000))
        tls.recv(4096)


def _answer_dns(server):
    record = struct.pack("!HHHIH", 0xC00C, 1, 1, 300, 4) + socket.inet_aton(WEB)
    while True:
        query, client = server.recvfrom(512)
        server.sendto(
            query[:2] + struct.pack("!5H", 0x8180, 1, 1, 0, 0) + query[12:] + record, client
        )


def serve(address, port, handle=_answer):
    _in_background(_accept_all, _listen(address, port), handle)


def serve_https(address, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate)
    serve(address, 443, functools.partial(_answer_https, context))


def serve_dns(address):
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind((address, 53))
    _in_background(_answer_dns, server)


def persist(client, *args):
    """The first packets may be lost while a loaded machine brings the links up."""
    while True:
        with contextlib.suppress(OSError):
            client(*args)
        time.sleep(TICK)


def ask(program, server, up, down, source=""):
    """Sends and fetches about so many bytes a tick, in slow waves."""
    with socket.create_connection(server, source_address=(source, 0)) as connection:
        for tick in itertools.count():
            swell = 1 + 0.7 * math.sin(tick * TICK / 3 + server[1])
            sizes = int(up * swell), int(down * swell)
            with _exchange(program):
                connection.sendall(SIZES.pack(*sizes) + bytes(sizes[0]))
                connection.recv(sizes[1], socket.MSG_WAITALL)
            time.sleep(TICK)


def upload(server):
    with socket.create_connection(server) as connection:
        while True:
            connection.sendall(bytes(65536))


def resolve(program, server, name):
    """The two resolvers take turns, so that any two queries in a row are one of each."""
    labels = b"".join(bytes([len(label)]) + label for label in name.encode().split(b"."))
    with socket.socket(type=socket.SOCK_DGRAM) as client:
        client.settimeout(1)
        client.connect((server, 53))
        for number in itertools.count(1):
            while (_exchanges("unbound") > _exchanges("updater")) != (program == "updater"):
                time.sleep(TICK)
            with _exchange(program):
                client.send(struct.pack("!6H", number, 0x100, 1, 0, 0, 0) + labels + b"\0\0\1\0\1")
                client.recv(512)
            time.sleep(10 * TICK)


def _join_overlay(machine, local, remote, address):
    machine.ip(
        f"link add name overlay type vxlan id 42 dstport 4789 local {local} remote {remote}",
        f"addr add {address}/24 dev overlay",
        "link set dev overlay up",
    )


def _wire(world):
    host, internet, web_server = world.host, world.internet, world.containers[0]
    host.ip("link set dev uplink down", "addr flush dev uplink", "link set dev uplink name eth0")
    remote = (WEB, WEB6, VISITOR, ADMIN, BACKUP, PEER, DNS, STRAY_DNS)
    for machine, addresses in (host, HOST), (internet, remote):
        machine.ip(
            "link set dev eth0 up",
            *(f"addr add {address} dev eth0" for address in addresses if ":" not in address),
            *(f"addr add {address} dev eth0 nodad" for address in addresses if ":" in address),
            "route add 0.0.0.0/0 dev eth0",
            "route add ::/0 dev eth0",
        )
    harness.wait_until_up("eth0")
    internet.ip("link show dev eth0")
    host.ip(f"route replace 0.0.0.0/0 dev eth0 src {HOST[0]}")
    harness.sh("nft -f -", input=NAT.format(host=HOST[0], container=web_server.address[4]))
    _join_overlay(host, HOST[0], PEER, "10.42.0.1")
    _join_overlay(internet, PEER, HOST[0], DATABASE)


def _start_servers(world, directory):
    certificate = directory / "server.pem"
    harness.sh(
        "openssl req -x509 -newkey ed25519 -nodes -subj /CN=example.com "
        f"-keyout {certificate} -out {certificate}"
    )
    servers = world.internet.puppet("servers")
    servers.call(serve, DATABASE, 5432)
    servers.call(serve, BACKUP, 8000, _read_slowly)
    for address in WEB, WEB6:
        servers.call(serve_https, address, certificate)
    for address in DNS, STRAY_DNS:
        servers.call(serve_dns, address)
    world.containers[0].puppet("nginx").call(serve, "0.0.0.0", 443)
    world.host.puppet("sshd", "/system.slice/ssh.service").call(serve, HOST[1], 22)


def _start_clients(world):
    def service(name, client, *args):
        world.host.puppet(name, f"/system.slice/{name}.service").begin(persist, client, *args)

    def remote(name, *args):
        world.internet.puppet(name).begin(persist, ask, name, *args)

    remote("visitor", (HOST[0], 443), 300, 60000, VISITOR)
    remote("admin", (HOST[1], 22), 100, 3000, ADMIN)
    service("restic", upload, (BACKUP, 8000))
    service("pgbouncer", ask, "pgbouncer", (DATABASE, 5432), 2000, 30000)
    service("unbound", resolve, "unbound", DNS, "example.com")
    service("updater", resolve, "updater", STRAY_DNS, "updates.example.net")
    curl = (
        f"curl -qsk --noproxy '*' --resolve example.com:443:{WEB} https://example.com "
        f"--resolve 'www.example.org:443:[{WEB6}]' https://www.example.org"
    )
    exchange = f"(flock -s 9 && {curl} >/dev/null && echo >>{_file('curl')}) 9<{_file('gate')}"
    world.containers[1].start(["sh", "-c", f"while sleep 1; do {exchange}; done"])


def begin(world, directory):
    """Wires the world, and returns once every program talks. They keep their files in directory."""
    os.environ["IPRING_SCENE"] = str(directory)
    for name in (*PROGRAMS, "gate"):
        _file(name).touch()
    _wire(world)
    _start_servers(world, directory)
    _start_clients(world)
    _wait_for_exchanges()


@contextlib.contextmanager
def running(directory):
    """The same for a program that is no test. It moves into a new network namespace for good."""
    with cgroups.confined() as confinement:
        owners.new_network()
        world = owners.World(confinement)
        try:
            begin(world, directory)
            yield
        finally:
            world.end()


if __name__ == "__main__":
    sys.exit(in_step(sys.argv[1:]))
