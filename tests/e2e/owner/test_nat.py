# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Owners on the far side of NAT, when its entries clash, end, or follow one another."""

import signal
import socket
import struct
import time
from pathlib import Path

import pytest

import harness
from harness import Listener, attach_json, ip, sh, status_field, wait_until
from owner_cases import converse, echo_datagram
from owners import (
    FAMILIES,
    PATIENT,
    TCP,
    UDP,
    Machine,
    assert_owned,
    bound,
    carrying,
    configure,
    connected,
    identity,
    transfer,
)

PORT, SOURCE_PORT = 2000, 5000
TRANSLATION_LIFETIME = 1.2
NETLINK_NETFILTER = 12
CAP_NET_ADMIN = 1 << 12
pytestmark = pytest.mark.vm


def watch(interfaces):
    return attach_json(interfaces, "-46", "--process", *PATIENT, "port", PORT)


def nft(*commands):
    sh("nft -f -", input="\n".join(commands) + "\n")


def forget_connections():
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_NETFILTER) as netlink:
        netlink.send(struct.pack("=IHHII4x", 20, 0x102, 5, 1, 0))  # IPCTNL_MSG_CT_DELETE
        assert struct.unpack_from("=i", netlink.recv(4096), 16) == (0,)


@pytest.mark.core
def test_conntrack_that_is_loaded_after_the_start(world, tmp_path):
    """The module may be built in or in use, so ipring is shown a list of modules of its own."""

    def is_hooked():
        files = Path(f"/proc/{capture.process.pid}/fdinfo").iterdir()
        return any("net_dev_queue" in path.read_text() for path in files)

    script = f'mount --bind {tmp_path} /sys/module && exec "$@"'
    command = [harness.IPRING, "attach", "uplink", "--process", "--format", "json", "udp"]
    capture = Listener(["unshare", "--mount", "sh", "-c", script, "sh", *command])
    kept = 0 if harness.HAS_TCX else CAP_NET_ADMIN  # for clsact
    assert int(status_field(capture.process, "CapPrm")[0], 16) == kept
    assert not is_hooked()
    client = world.containers[0].puppet("client")
    server = bound(world.internet.puppet("remote"), 4, UDP, PORT)
    sock = connected(client, 4, UDP, world.internet, PORT)
    (tmp_path / "nf_conntrack").mkdir()
    time.sleep(1)  # ipring looks once a second, if there are packets
    echo_datagram(sock, server, 200)
    wait_until(is_hooked)
    echo_datagram(sock, server, 400)
    assert_owned(carrying(capture.stop().packets, 400), identity(client))


def test_nothing_listens_to_conntrack(world):
    """That would make the kernel build an event for each new flow of the whole machine."""
    forget_connections()  # loads conntrack and its netlink
    capture = watch("uplink")
    sockets = [line.split() for line in Path("/proc/net/netlink").read_text().splitlines()[1:]]
    assert {int(row[3], 16) for row in sockets if int(row[1]) == NETLINK_NETFILTER} == {0}
    capture.stop()


def test_datagrams_of_containers_that_share_a_source_port(world):
    """The first keeps its port, and the second and the host's own client clash with it."""
    machines = [*world.containers, world.host]
    clients = {200 * n: box.puppet(f"client{n}") for n, box in enumerate(machines, 1)}
    server = bound(world.internet.puppet("remote"), 4, UDP, PORT)
    capture = watch("uplink")
    sockets = {
        size: connected(client, 4, UDP, world.internet, PORT, SOURCE_PORT)
        for size, client in clients.items()
    }
    for size, sock in list(sockets.items()) * 3:
        echo_datagram(sock, server, size)
    packets = capture.stop().packets
    for size, client in clients.items():
        assert_owned(carrying(packets, size), identity(client))


def test_a_port_that_an_idle_socket_of_the_host_has_used(world):
    client, idler = world.containers[0].puppet("client"), world.host.puppet("idler")
    server = bound(world.internet.puppet("remote"), 4, UDP, PORT)
    capture = watch("uplink")
    idle = connected(idler, 4, UDP, world.internet, PORT, SOURCE_PORT)
    echo_datagram(idle, server, 200)
    forget_connections()
    echo_datagram(connected(client, 4, UDP, world.internet, PORT, SOURCE_PORT), server, 400)
    packets = capture.stop().packets
    assert_owned(carrying(packets, 200), identity(idler))
    assert_owned(carrying(packets, 400), identity(client))


@pytest.mark.parametrize("kind", [UDP, TCP], ids=["udp", "tcp"])
def test_a_clashing_socket_of_the_host_that_only_receives(world, kind):
    """It sent before the capture, so nothing tells that NAT has changed its port."""
    clients = {200: world.containers[0].puppet("client"), 400: world.host.puppet("reader")}
    server = bound(world.internet.puppet("remote"), 4, kind, PORT)
    pairs = {}
    for size, client in clients.items():
        sock = connected(client, 4, kind, world.internet, PORT, SOURCE_PORT)
        sock.send(b"x")
        remote = server.accept() if kind == TCP else server
        pairs[size] = sock, remote, remote.recvfrom(1)[1]
    capture = watch("uplink")
    for size in 200, 400, 200, 400, 200:
        sock, remote, address = pairs[size]
        if kind == TCP:
            transfer(remote, sock, size)
        else:
            remote.sendto(bytes(size), address)
            sock.recv(size)
        if size == 200:
            sock.send(bytes(size))
    assert_owned(carrying(capture.stop().packets, 200), identity(clients[200]))


def test_a_port_that_containers_take_in_turns(world):
    """A reset frees the outer port at once. The TTL tells whose each outgoing packet is."""
    clients = {ttl: box.puppet(f"ttl{ttl}") for ttl, box in zip((30, 40), world.containers)}
    nft("insert rule inet nat postrouting meta l4proto tcp masquerade to :7000-7003 random")
    listener = bound(world.internet.puppet("remote"), 4, TCP, PORT)
    capture = watch("uplink")
    for ttl, client in list(clients.items()) * 100:
        near = client.socket(socket.AF_INET, TCP)
        near.setsockopt(socket.IPPROTO_IP, socket.IP_TTL, ttl)
        near.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        near.bind(("", SOURCE_PORT))
        near.connect((world.internet.address[4], PORT))
        far = listener.accept()
        transfer(far, near, 10 * ttl)
        near.close()
        far.close()
    packets, ports = capture.stop().packets, []
    for ttl, client in clients.items():
        sent = [packet for packet in packets if packet["ttl"] == ttl - 1]
        assert_owned(sent + carrying(packets, 10 * ttl), identity(client))
        ports.append({packet["sport"] for packet in sent})
    assert ports[0] & ports[1]


def _send_to_many_ports(address):
    with socket.socket(socket.AF_INET, UDP) as sock:
        for port in range(10_000, 22_000):
            sock.sendto(b"", (address, port))


def test_lost_translations_are_told_and_later_ones_hold(world):
    """The flood is another machine's, so that no socket event is lost."""
    client, flooder = world.containers[0].puppet("client"), world.routed.puppet("flooder")
    nft("add rule inet nat postrouting iif lan masquerade")
    server = bound(world.internet.puppet("remote"), 4, UDP, PORT)
    capture = watch("uplink")
    capture.process.send_signal(signal.SIGSTOP)
    flooder.call(_send_to_many_ports, world.internet.address[4])
    capture.process.send_signal(signal.SIGCONT)
    wait_until(lambda: "some packets have no owner" in capture.stderr)
    echo_datagram(connected(client, 4, UDP, world.internet, PORT), server)
    assert_owned(capture.stop().packets, identity(client))


def test_a_refused_connection(world):
    """Its conntrack entry is gone with the reset."""
    client = world.containers[0].puppet("client")
    capture = watch("uplink")
    with pytest.raises(ConnectionRefusedError):
        connected(client, 4, TCP, world.internet, PORT)
    assert_owned(capture.stop().packets, identity(client))


def test_an_entry_from_before_the_capture_is_followed_and_ends(world):
    client = world.containers[0].puppet("client")
    server = bound(world.internet.puppet("remote"), 4, UDP, PORT)
    sock = connected(client, 4, UDP, world.internet, PORT, SOURCE_PORT)
    echo_datagram(sock, server)
    capture = watch("uplink")
    echo_datagram(sock, server, 400)
    forget_connections()
    time.sleep(TRANSLATION_LIFETIME)
    server.sendto(bytes(600), (world.host.address[4], SOURCE_PORT))
    packets = capture.stop().packets
    assert_owned(carrying(packets, 400), identity(client))
    assert_owned(carrying(packets, 600), {}, ["in"])


def test_a_connection_that_has_been_idle(world):
    client = world.containers[0].puppet("client")
    listener = bound(world.internet.puppet("remote"), 4, TCP, PORT)
    capture = watch("uplink")
    near, far = connected(client, 4, TCP, world.internet, PORT), listener.accept()
    time.sleep(TRANSLATION_LIFETIME)
    converse(far, near)
    assert_owned(capture.stop().packets, identity(client))


@pytest.mark.parametrize("family", FAMILIES)
def test_a_redirect_to_a_local_port(world, family):
    nft(
        "add table inet local",
        "add chain inet local prerouting { type nat hook prerouting priority -100; }",
        "add rule inet local prerouting meta l4proto { tcp, udp } redirect to :90",
    )
    server, remote = world.host.puppet("server"), world.internet.puppet("remote")
    listener, datagrams = bound(server, family, TCP, 90), bound(server, family, UDP, 90)
    capture = watch("uplink")
    converse(connected(remote, family, TCP, world.host, PORT), listener.accept())
    echo_datagram(connected(remote, family, UDP, world.host, PORT), datagrams)
    packets = capture.stop().packets
    if family == 6 and harness.KERNEL < (6, 6):
        # No hook sees the SYN-ACK, so the handshake and the request may have no owner.
        packets = [packet for packet in packets[:4] if "comm" in packet] + packets[4:]
    assert_owned(packets, identity(server))


def test_two_translations_in_two_zones(world):
    """The packets leave by `first`, and come back in by `second`."""
    client = world.containers[0].puppet("client")
    configure({"ipv4/conf/all/rp_filter": "0", "ipv4/conf/default/rp_filter": "0"})
    ip(
        "link add first up type veth peer second address 02:00:00:00:00:02",
        "link set second up",
        "neigh add 10.6.0.2 lladdr 02:00:00:00:00:02 dev first",
        "rule add iif bridge table 7",
        "route add default via 10.6.0.2 dev first onlink table 7",
    )
    nft(
        "add chain inet nat zones { type filter hook prerouting priority -300; }",
        "add rule inet nat zones iif second ct zone set 2",
        "add rule inet nat postrouting oif first snat ip to 10.7.0.9",
        "add rule inet nat postrouting iif second masquerade",
    )
    server = bound(world.internet.puppet("remote"), 4, UDP, PORT)
    capture = watch("veth0,first,uplink")
    connected(client, 4, UDP, world.internet, PORT).send(bytes(200))
    server.recv(200)
    packets = capture.stop().packets
    assert [packet["src"] for packet in packets] == ["10.2.0.2", "10.7.0.9", "10.1.0.1"]
    assert_owned(packets, identity(client))


def test_nat_in_another_namespace_gives_no_owner(world):
    """As for a container in a container, whose outer one has a socket on the same port."""
    outer = world.containers[0]
    inner = Machine(world, {4: "10.4.0.2"}, "/inner.service")
    outer.ip(
        f"link add inner up type veth peer eth0 netns {inner.pid}",
        "addr add 10.4.0.1/24 dev inner",
    )
    inner.ip("addr add 10.4.0.2/24 dev eth0", "link set eth0 up", "route add default via 10.4.0.1")
    outer.puppet("setup").call(configure, {"ipv4/ip_forward": "1"})
    rules = "table ip nat { chain out { type nat hook postrouting priority 100; masquerade; }; }\n"
    sh("nft -f -", input=rules, preexec_fn=outer.entry())
    bound(outer.puppet("decoy"), 4, UDP, SOURCE_PORT)
    server = bound(world.internet.puppet("remote"), 4, UDP, PORT)
    capture = watch("uplink")
    echo_datagram(
        connected(inner.puppet("client"), 4, UDP, world.internet, PORT, SOURCE_PORT), server
    )
    assert_owned(capture.stop().packets, {})
