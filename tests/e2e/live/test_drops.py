# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""ipring drops and --drops: a real drop for each cause, and nothing on a healthy host."""

import contextlib
import os
import socket
from pathlib import Path

import pytest

from harness import (
    IPRING,
    KERNEL,
    Listener,
    add_veth,
    attach_json,
    connect_namespace,
    flood,
    ip,
    read_json,
    send,
    sh,
    wait_until,
)
from packets import as_ipv6, ether, ether6, tcp, udp

pytestmark = pytest.mark.skipif(KERNEL < (6, 1), reason="drops need Linux 6.1")
# This host, its neighbour on 'near', one on 'exit' who never answers, and one without a route.
ADDRESSES = {
    4: ("10.1.0.1", "10.1.0.2", "10.2.0.2", "10.3.0.2"),
    6: ("fd01::1", "fd01::2", "fd02::2", "fd03::2"),
}


def drops(*args):
    return Listener([IPRING, "drops", "--format", "json", *args])


def setting(name, value):
    Path("/proc/sys/net", name).write_text(str(value))


def firewall(hook, rule="udp dport 2000"):
    chain = f"chain {hook} {{ type filter hook {hook} priority 0; {rule} drop; }}"
    sh("nft -f -", input=f"table inet test {{\n{chain}\n}}\n")


class Router:
    def __init__(self, version):
        self.version = version
        self.here, self.neighbour, self.silent, self.lost = ADDRESSES[version]
        setting("ipv6/conf/default/disable_ipv6", 0)
        setting("ipv6/conf/default/accept_dad", 0)
        setting("ipv6/conf/all/forwarding", 1)
        setting("ipv4/ip_forward", 1)
        add_veth("near", "far")
        add_veth("exit", "beyond", mtu=1280)
        for end in ("far", "beyond"):
            setting(f"ipv6/conf/{end}/disable_ipv6", 1)
        ip("link set near address 02:00:00:00:00:02")
        for name, number in (("near", 1), ("exit", 2)):
            ip(f"addr add 10.{number}.0.1/24 dev {name}", f"addr add fd0{number}::1/64 dev {name}")
        ip(f"neigh add {self.neighbour} lladdr 02:00:00:00:00:01 dev near")

    def receive(self, make=udp, payload=b"", src=None, dst=None, ttl=64, damage=False):
        ends = {"src": src or self.neighbour, "dst": dst or self.here, "ttl": ttl}
        if self.version == 4:
            frame = ether(make(payload, dport=2000, frag=0x4000, **ends))
        else:
            frame = ether6(as_ipv6(make(payload, dport=2000), **ends))
        send("far", frame[:-1] + b"!" if damage else frame)

    def socket(self):
        family = socket.AF_INET if self.version == 4 else socket.AF_INET6
        return socket.socket(family, socket.SOCK_DGRAM)

    def send(self, to, payload=b""):
        with self.socket() as sender, contextlib.suppress(PermissionError):
            sender.sendto(payload, (to, 2000))


def firewall_in(router):
    firewall("input")
    router.receive()


def firewall_out(router):
    firewall("output")
    router.send(router.neighbour)


def rp_filter(router):
    setting("ipv4/conf/near/rp_filter", 1)
    router.receive(src=router.silent)


def full_buffer(router):
    with router.socket() as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
        server.bind((router.here, 2000))
        for _ in range(10):
            router.receive(payload=bytes(1000))


def udp_checksum(router, size=4):
    with router.socket() as server:
        server.bind((router.here, 2000))
        router.receive(payload=bytes(size), damage=True)
        with pytest.raises(BlockingIOError):
            server.recv(size, socket.MSG_DONTWAIT)


def no_neighbour(router):
    setting(f"ipv{router.version}/neigh/exit/retrans_time_ms", 10)
    router.send(router.silent)


def qdisc(router):
    sh("tc qdisc add dev near root pfifo limit 0")
    router.send(router.neighbour)


# What causes it, and the reason, interface and direction that it has.
CASES = {
    "firewall_in": (firewall_in, "NETFILTER_DROP near in"),
    "firewall_out": (firewall_out, "NETFILTER_DROP near out"),
    "rp_filter": (rp_filter, "IP_RPFILTER near in"),
    "no_route": (lambda router: router.receive(dst=router.lost), "IP_INNOROUTES near in"),
    "closed_udp": (Router.receive, "NO_SOCKET near in"),
    "closed_tcp": (lambda router: router.receive(tcp), "NO_SOCKET near in"),
    "full_buffer": (full_buffer, "SOCKET_RCVBUFF near in"),
    "tcp_checksum": (lambda router: router.receive(tcp, b"abcd", damage=True), "TCP_CSUM near in"),
    "udp_checksum": (udp_checksum, "UDP_CSUM near in"),
    "long_udp_checksum": (lambda router: udp_checksum(router, 500), "UDP_CSUM near in"),
    "ttl": (lambda router: router.receive(dst=router.silent, ttl=1), "IP_INHDR near in"),
    "mtu": (lambda router: router.receive(udp, bytes(1400), dst=router.silent), "PKT_TOO_BIG"),
    "no_neighbour": (no_neighbour, "NEIGH_FAILED exit out"),
    "qdisc": (qdisc, "QDISC_DROP near out"),
}
CORE = {("firewall_out", 4), ("closed_tcp", 6), ("full_buffer", 4), ("no_neighbour", 6)}


@pytest.mark.parametrize(
    ("case", "version"),
    [
        pytest.param(case, version, marks=[pytest.mark.core] * ((case, version) in CORE))
        for case in CASES
        for version in ADDRESSES
        if (case, version) != ("rp_filter", 6)
    ],
)
def test_a_real_drop(case, version):
    cause, expected = CASES[case]
    if (case, version) == ("no_neighbour", 6):
        expected = "NOT_SPECIFIED exit out"  # only the function tells
    router = Router(version)
    listener = drops("dst port 2000")
    cause(router)
    packets = listener.wait_for_lines(1).stop().packets
    for packet in packets:
        assert "{drop_reason} {iface} {dir}".format(**packet).startswith(expected)
        assert packet["drop_at"].isidentifier() and "malformed" not in packet
    assert len(packets) == 1 or case == "full_buffer"
    assert f"discarded {len(packets)} for {expected.split()[0]} (" in listener.stderr


def test_the_sum_also_tells_offloaded_segments():
    firewall("output")
    listener = drops("dst port 2000")
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_UDP, 103, 100)  # UDP_SEGMENT
        for size in (1000, 50):
            with pytest.raises(PermissionError):
                sender.sendto(bytes(size), ("127.0.0.1", 2000))
    listener.wait_for_lines(2).stop()
    assert "2 for NETFILTER_DROP (a firewall rule), or 11 on the wire\n" in listener.stderr


@pytest.mark.core
def test_a_healthy_host_and_another_namespace_show_nothing():
    there = connect_namespace()
    listener = drops()
    tcpdump = Listener(["tcpdump", "-Zroot", "-ni", "any", "-B1", "-w/dev/null"])
    sh("ping -c3 -i0.01 10.9.0.2")
    with socket.create_server(("127.0.0.1", 0)) as server:
        client = socket.create_connection(server.getsockname())
        with client, server.accept()[0] as accepted:
            client.send(b"hello")
            assert accepted.recv(5) == b"hello"
    sh([*there.enter, "bash", "-c", "ip link set lo up; echo >/dev/udp/127.0.0.1/9"])
    tcpdump.stop()
    assert listener.stop().lines == []


@pytest.mark.core
@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_a_connection_whose_ends_close_apart_shows_nothing(host):
    """The second FIN finds only what the kernel keeps of a closed socket, which frees it."""
    listener = drops()
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, 0), family=family) as server:
        with socket.create_connection(server.getsockname()[:2]) as client:
            server.accept()[0].close()
            assert client.recv(1) == b""
            wait_until(lambda: "timewait" in sh("ss -Hton state fin-wait-2"))
        wait_until(lambda: sh("ss -Htn state time-wait"))
    assert listener.stop().lines == []


@pytest.mark.core
def test_iprings_own_questions_to_the_kernel_are_no_drops():
    """One capture asks for the time as it starts, and both ask for a function's name."""
    listeners = [drops("--family", "all") for _ in range(2)]
    sh(["bash", "-c", "echo >/dev/udp/127.0.0.1/9"])
    for listener in reversed(listeners):
        assert [packet["drop_reason"] for packet in listener.stop().packets] == ["NO_SOCKET"]


def test_a_neighbours_multicast_is_routine():
    router = Router(6)
    listener = drops()
    sh("ip -6 route flush table local type multicast")  # as on a bridge that is just coming up
    report = as_ipv6(udp(b""), src=router.neighbour, dst="ff02::99")
    send("far", bytes.fromhex("333300000099") + ether6(report)[6:])
    router.receive(dst=router.lost)
    assert [packet["dst"] for packet in listener.stop().packets] == [router.lost]


def test_interfaces_directions_and_filters_choose():
    router = Router(4)
    choices = (
        ["near"],
        ["exit"],
        ["-Q", "out"],
        ["-6", "udp"],
        ["udp[700] = 120"],
        ["udp[700] = 0"],
    )
    listeners = [drops(*words) for words in choices]
    router.receive(payload=b"x" * 800)
    assert [len(listener.stop().lines) for listener in listeners] == [1, 0, 0, 0, 1, 0]


@pytest.mark.parametrize("options", [[], ["-s", "0"]])
def test_a_file_has_payload_only_if_asked(options, tmp_path):
    router = Router(6)
    listener = Listener([IPRING, "drops", "-w", tmp_path / "file", *options, "udp"])
    router.receive(payload=b"secret" * 100)
    listener.stop()
    assert (b"secret" in (tmp_path / "file").read_bytes()) == bool(options)
    assert [packet["len"] for packet in read_json(tmp_path / "file")] == [648]


def test_attach_shows_the_packet_and_then_its_drop():
    router = Router(4)
    listener = attach_json("near", "--drops", "udp")
    for _ in range(100):
        router.receive()
    reasons = [packet.get("drop_reason") for packet in listener.stop().packets]
    assert reasons == [None, "NO_SOCKET"] * 100


def test_a_flood_on_two_cpus_is_delivered_or_counted(veth):
    add_veth("near2", "far2")
    for name in ("near", "near2"):
        chain = f"chain {name} {{ type filter hook ingress device {name} priority 0; drop; }}"
        sh("nft -f -", input=f"table netdev test {{\n{chain}\n}}\n")
    listener = Listener([IPRING, "drops", "--format", "none", "-B", "64"])
    sent = flood(50000, "far", "far2")
    counts = listener.stop().counts
    assert counts.captured + counts.dropped == sent or "were not seen" in listener.stderr


@pytest.mark.parametrize("cause", [firewall_out, full_buffer])
def test_the_owner_is_the_sockets(cause, world):
    router = Router(4)
    listener = drops("--process", "udp")
    cause(router)
    wait_until(lambda: listener.lines)
    assert {packet.get("pid") for packet in listener.stop().packets} == {os.getpid()}
