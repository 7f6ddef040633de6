# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""A host with containers and an uplink, for tests of owners. See the fixture `world`.

    containers[0] eth0 -- veth0 \\
                                 bridge (host) uplink -- eth0 internet
    containers[1] eth0 -- veth1 /

The test itself runs in the host's network namespace. Families are given as 4 or 6.
"""

import contextlib
import functools
import hashlib
import os
import re
import socket
from pathlib import Path

import cgroups
import harness
import puppets
from puppets import Puppet, checked, libc

CLONE_NEWNET = 0x40000000
FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}
TCP, UDP = socket.SOCK_STREAM, socket.SOCK_DGRAM
SETTINGS = {
    "ipv6/conf/default/disable_ipv6": "0",
    "ipv6/conf/default/accept_dad": "0",
    "ipv4/ping_group_range": "0 65535",
    "ipv4/icmp_ratelimit": "0",
    "ipv6/icmp/ratelimit": "0",
}
OWNER_KEYS = ("pid", "comm", "uid", "cgroup", "container", "hostname")
NOBODY = 65534
# So long that the read which follows a packet is always in time to claim it, however busy the
# machine. Stopping the capture ends the wait.
PATIENT = ("--latency", min(int(10000 * harness.SLOWDOWN), 60000))
MASQUERADE = """
table inet nat {
    chain prerouting { type nat hook prerouting priority -100; }
    chain postrouting {
        type nat hook postrouting priority 100;
        iifname "bridge" oifname "uplink" masquerade
    }
}
"""


def configure(settings):
    for name, value in settings.items():
        Path("/proc/sys/net", name).write_text(value)


def new_network():
    checked(libc.unshare(CLONE_NEWNET))
    configure(SETTINGS)


def _addresses(network, number):
    return {4: f"10.{network}.0.{number}", 6: f"fd00:{network}::{number}"}


def _bring_up(device, address):
    return [
        f"addr add {address[4]}/24 dev {device}",
        f"addr add {address[6]}/64 dev {device} nodad",
        f"link set dev {device} up",
        *_settle(device),
    ]


def _settle(*devices):
    """Asking makes the kernel notice a carrier now. Otherwise IPv6 may wait a second for it."""
    return [f"link show dev {device}" for device in devices]


def _default_routes(router):
    return [f"route add default via {address}" for address in router.values()]


class Machine:
    """A network namespace, and the cgroup in which its processes run unless told otherwise.

    A machine with no cgroup is remote: its processes are outside ipring's cgroup namespace.
    """

    def __init__(self, world, address, cgroup, pid=None, container=None):
        self.world, self.address, self.cgroup, self.container = world, address, cgroup, container
        self.pid = pid or Puppet("network", new_network).pid
        self.path = f"/proc/{self.pid}/ns/net"

    def entry(self, cgroup=None):
        """A function that moves its caller here, such as subprocess takes for preexec_fn."""
        cgroup = cgroup or self.cgroup
        directory = cgroup and self.world.cgroup(cgroup)

        def enter():
            with open(self.path, "rb") as namespace:
                checked(libc.setns(namespace.fileno(), CLONE_NEWNET))
            if directory:
                puppets.join_cgroup(directory)
            else:
                self.world.confinement.outside.write(b"0")

        return enter

    def start(self, command, cgroup=None, **options):
        """Like harness.start()."""
        return harness.start(command, preexec_fn=self.entry(cgroup), **options)

    def puppet(self, comm, cgroup=None):
        return Puppet(comm, self.entry(cgroup))

    def ip(self, *commands):
        return harness.sh("ip -batch -", input="\n".join(commands) + "\n", preexec_fn=self.entry())


class World:
    """`host`, `internet` and two `containers`, which are Machines."""

    def __init__(self, confinement):
        self.confinement, self._cgroups = confinement, set()
        configure({**SETTINGS, "ipv4/ip_forward": "1", "ipv6/conf/all/forwarding": "1"})
        self.host = Machine(self, _addresses(1, 1), "/system.slice/host.service", os.getpid())
        self.internet = Machine(self, _addresses(1, 2), None)
        harness.ip(
            f"link add name uplink type veth peer name eth0 netns {self.internet.pid}",
            *_bring_up("uplink", self.host.address),
        )
        self.internet.ip(*_bring_up("eth0", self.internet.address))
        harness.ip(*_settle("uplink"))
        self.gateway, self._containers = _addresses(2, 1), []

    @property
    def containers(self):
        """Made at first use, with the bridge, so ask for them before naming their interfaces."""
        if not self._containers:
            harness.ip("link add name bridge type bridge mcast_snooping 0")
            self._containers = [self._add_container(number) for number in range(2)]
            harness.ip(*_settle("veth0", "veth1"), *_bring_up("bridge", self.gateway))
            harness.sh("nft -f -", input=MASQUERADE)
        return self._containers

    def _add_container(self, number):
        name = hashlib.sha256(bytes([number])).hexdigest()
        cgroup = f"/system.slice/docker-{name}.scope"
        container = Machine(self, _addresses(2, 2 + number), cgroup, container=name)
        harness.ip(
            f"link add name veth{number} type veth peer name eth0 netns {container.pid}",
            f"link set dev veth{number} master bridge up",
        )
        container.ip(*_bring_up("eth0", container.address), *_default_routes(self.gateway))
        return container

    @functools.cached_property
    def routed(self):
        """A remote machine that reaches the internet through the host's `lan`, without NAT."""
        machine, router = Machine(self, _addresses(3, 2), None), _addresses(3, 1)
        harness.ip(
            f"link add name lan type veth peer name eth0 netns {machine.pid}",
            *_bring_up("lan", router),
        )
        machine.ip(*_bring_up("eth0", machine.address), *_default_routes(router))
        self.internet.ip(*_default_routes(self.host.address))
        harness.ip(*_settle("lan"))
        return machine

    def forward(self, port, container, to_port):
        """Publishes a container's TCP and UDP port on the uplink, in both families."""
        rule = f'add rule inet nat prerouting iifname "uplink" th dport {port} meta l4proto'
        ends = f"ip to {container.address[4]}", f"ip6 to [{container.address[6]}]"
        rules = "".join(f"{rule} {{ tcp, udp }} dnat {end}:{to_port}\n" for end in ends)
        harness.sh("nft -f -", input=rules)

    def cgroup(self, path):
        """Makes the cgroup, such as /system.slice/cron.service, and returns its directory."""
        directory = self.confinement.root / path.lstrip("/")
        directory.mkdir(parents=True, exist_ok=True)
        self._cgroups.update(Path(path).parts[1:2])
        return directory

    def end(self):
        harness.end_started_processes()
        puppets.end_all()
        for name in self._cgroups:
            with contextlib.suppress(FileNotFoundError):
                cgroups.remove(self.confinement.root / name)


def bound(puppet, family, kind, port=0, address="", options=()):
    """A socket on that port, which listens if it is TCP. The options are of SOL_SOCKET."""
    sock = puppet.socket(FAMILIES[family], kind)
    for option in (socket.SO_REUSEADDR, *options) if kind == TCP else options:
        sock.setsockopt(socket.SOL_SOCKET, option, 1)
    sock.bind((address, port))
    if kind == TCP:
        sock.listen(1024)
    return sock


def connected(puppet, family, kind, machine, port, source_port=0):
    sock = puppet.socket(FAMILIES[family], kind)
    if source_port:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        sock.bind(("", source_port))
    sock.connect((machine.address[family], port))
    return sock


def transfer(sender, receiver, size):
    """Between connected sockets; no more than their buffers hold."""
    sender.sendall(bytes(size))
    assert len(receiver.recv(size, socket.MSG_WAITALL)) == size


def identity(process):
    """The keys that a living process's packets should have, according to /proc."""
    proc = Path(f"/proc/{process.pid}")
    keys = {
        "pid": process.pid,
        "comm": (proc / "comm").read_text()[:-1],
        "uid": int(harness.status_field(process, "Uid")[1]),
        "cgroup": (proc / "cgroup").read_text().rpartition("0::")[2][:-1],
    }
    if container := re.search("[0-9a-f]{64}", keys["cgroup"]):
        keys["container"] = container[0]
    return keys


def shared(first, *others):
    """The keys in which these identities agree."""
    return {key: value for key, value in first.items() if all(o.get(key) == value for o in others)}


def owner_of(record):
    return {key: record[key] for key in OWNER_KEYS if key in record}


def on_port(packets, port):
    return [packet for packet in packets if port in (packet.get("sport"), packet.get("dport"))]


def carrying(packets, size):
    """Those with this much payload. Keep sizes 100 apart, which is more than any headers."""
    return [packet for packet in packets if size < packet["len"] < size + 100]


def assert_owned(packets, owner, directions=("in", "out")):
    """There are packets in these directions, and all have this identity; {} for no owner."""
    assert {packet["dir"] for packet in packets} >= set(directions) and packets
    wrong = [packet for packet in packets if owner_of(packet) != owner]
    assert not wrong, f"{len(wrong)} of {len(packets)} are not of {owner}, such as {wrong[:3]}"
