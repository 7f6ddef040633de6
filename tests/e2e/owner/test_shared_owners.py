# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Owners where several processes have one socket, or several sockets one tuple."""

import os
import random
import socket
import threading

import pytest

import harness
import uring
from harness import IPRING, Terminal, attach_json
from owners import (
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
    on_port,
    owner_of,
    shared,
)
from packets import ether, udp
from puppets import borrowed

GROUP = "239.1.1.1", 7000
TWINS_PORT = 7001
DHCP_SERVERS = "255.255.255.255", 67
STRANGERS_REQUEST = ether(udp(src="0.0.0.0", dst=DHCP_SERVERS[0], sport=68, dport=67))


def join_group(world, member):
    sock = bound(member, 4, UDP, GROUP[1], GROUP[0], [socket.SO_REUSEADDR])
    membership = socket.inet_aton(GROUP[0]) + socket.inet_aton(world.host.address[4])
    sock.setsockopt(socket.SOL_IP, socket.IP_ADD_MEMBERSHIP, membership)
    return sock


def group_feed(world):
    return bound(world.internet.puppet("feed"), 4, UDP, GROUP[1], world.internet.address[4])


def machine_on(world, link):
    """It has no address."""
    machine = Machine(world, {}, f"/system.slice/{link}.service")
    harness.ip(f"link add name {link} up type veth peer name eth0 netns {machine.pid}")
    machine.ip("link set dev eth0 up", "link show dev eth0")
    harness.ip(f"link show dev {link}")
    return machine


def twin_sockets(world):
    """Two with the same tuple, by the names of their links."""
    socks = {}
    for link in ("twin0", "twin1"):
        twin = machine_on(world, link)
        twin.ip(
            "addr add 10.7.0.2/24 dev eth0",
            f"neigh add {world.host.address[4]} lladdr 02:00:00:00:00:01 dev eth0",
            "route add default dev eth0",
        )
        socks[link] = connected(twin.puppet(link), 4, UDP, world.host, TWINS_PORT, TWINS_PORT)
    return socks


def dhcp_client(machine, device):
    client = bound(machine.puppet("dhclient"), 4, UDP, 68, options=[socket.SO_BROADCAST])
    client.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
    return client


def stranger_on_the_uplink(world):
    sock = world.internet.puppet("stranger").socket(socket.AF_PACKET, socket.SOCK_RAW)
    sock.bind(("eth0", 0))
    return sock


def test_each_member_of_a_multicast_group_is_chosen(world):
    members = [world.host.puppet(comm) for comm in ("first", "second")]
    captures = [attach_json("uplink", "--comm", m.comm, *PATIENT, "udp") for m in members]
    socks, feed = [join_group(world, member) for member in members], group_feed(world)
    for _ in range(20):
        feed.sendto(b"x", GROUP)
        for sock in socks:
            sock.recv(1)
    for capture in captures:
        packets = capture.stop().packets
        assert len(packets) == 20
        assert_owned(packets, shared(*map(identity, members)), ["in"])


@pytest.mark.vm
def test_one_tuple_in_two_namespaces(world):
    socks = twin_sockets(world)
    capture = attach_json("any", "--process", *PATIENT, "udp")
    for sock in list(socks.values()) * 10:
        sock.send(b"x")
    packets = capture.stop().packets
    assert len(packets) == 20
    for link, sock in socks.items():
        assert_owned([p for p in packets if p["iface"] == link], identity(sock.puppet), ["in"])


@pytest.mark.parametrize("device", ["eth0", "lan", "uplink"])
def test_a_strangers_dhcp_request_is_not_the_local_clients(world, device):
    container = machine_on(world, "lan")
    harness.ip("addr flush dev uplink")  # so that the host too sends from 0.0.0.0
    capture = attach_json("any", "--process", *PATIENT, "udp")
    client = dhcp_client(container if device == "eth0" else world.host, device.encode())
    client.sendto(bytes(200), DHCP_SERVERS)
    stranger_on_the_uplink(world).send(STRANGERS_REQUEST)
    packets = capture.stop().packets
    assert {p["src"] for p in packets} == {"0.0.0.0"}
    assert_owned(carrying(packets, 200), identity(client.puppet), [])
    assert_owned([p for p in packets if p["len"] < 200], {}, ["in"])


# In the mixed load, a server answers each request with its pid, padded to this size.
REPLY_SIZE = 1000


def _reply():
    return str(os.getpid()).encode().ljust(REPLY_SIZE)


def _answer(sock):
    with sock:
        sock.recv(1)
        sock.sendall(_reply())


def _accept(sock):
    _answer(sock.accept()[0])


def _accept_and_use_no_socket_call(sock):
    with sock.accept()[0] as accepted:
        pipe = os.pipe()
        os.splice(accepted.fileno(), pipe[1], 1)
        uring.send(accepted.fileno(), _reply())
        for end in pipe:
            os.close(end)


def _answer_datagram(sock):
    sock.sendto(_reply(), sock.recvfrom(1)[1])


def _pass_on(sock, channel_fd):
    with sock.accept()[0] as accepted, borrowed(channel_fd) as channel:
        socket.send_fds(channel, [b"x"], [accepted.fileno()])


def _take_over(channel):
    _answer(socket.socket(fileno=socket.recv_fds(channel, 1, 1)[1][0]))


def _keep_serving(step, fd, *arguments):
    def serve():
        with borrowed(fd) as sock:
            while True:
                step(sock, *arguments)

    threading.Thread(target=serve, daemon=True).start()


def _socket_pair():
    return [end.detach() for end in socket.socketpair(type=UDP)]


def start_servers(world):
    """Returns each service's kind and workers by its port."""
    services = {}

    def add(port, kind, master, step, fd):
        workers = [master.fork(f"worker{port}") for _ in range(4)]
        for worker in workers:
            worker.call(_keep_serving, step, fd)
        services[port] = kind, {worker.pid: identity(worker) for worker in workers}

    plain = [(TCP, _accept), (TCP, _accept_and_use_no_socket_call), (UDP, _answer_datagram)]
    for port, (kind, step) in enumerate(plain, 2000):
        master = world.host.puppet("master")
        add(port, kind, master, step, bound(master, 4, kind, port).fd)

    master = world.host.puppet("master")
    near, far = master.call(_socket_pair)
    add(2003, TCP, master, _take_over, far)
    master.call(_keep_serving, _pass_on, bound(master, 4, TCP, 2003).fd, near)

    master = world.host.puppet("master")
    listener = master.socket(socket.AF_INET, TCP, socket.IPPROTO_MPTCP)
    listener.bind(("", 2004))
    listener.listen()
    add(2004, TCP, master, _accept, listener.fd)

    master = world.containers[0].puppet("master")
    master.call(configure, {"ipv4/tcp_syncookies": "2"})
    world.forward(2005, world.containers[0], 2005)
    add(2005, TCP, master, _accept, bound(master, 4, TCP, 2005).fd)
    return services


def _ask(kind, address, source_port):
    with socket.socket(socket.AF_INET, kind) as sock:
        sock.bind(("", source_port))
        sock.connect(address)
        sock.send(b"x")
        return int(sock.recv(REPLY_SIZE, socket.MSG_WAITALL))


@pytest.mark.alone
def test_a_mixed_load_of_shared_sockets_and_tuples(world):
    """With default options. No key is wrong, and nearly all bytes have a program."""
    choose, client, twins = random.Random(1), world.internet.puppet("client"), twin_sockets(world)
    lan = machine_on(world, "lan")
    services = start_servers(world)
    capture = attach_json("any", "--process", "tcp or udp")
    members = [join_group(world, world.host.puppet("member")) for _ in range(2)]
    feed, stranger = group_feed(world), stranger_on_the_uplink(world)
    dhclient = dhcp_client(lan, b"eth0")
    others = [
        lambda: feed.sendto(bytes(200), GROUP),
        lambda: choose.choice(list(twins.values())).send(bytes(200)),
        lambda: dhclient.sendto(bytes(200), DHCP_SERVERS),
        lambda: stranger.send(STRANGERS_REQUEST),
    ]
    servers = {}
    for source_port in range(10000, 11000):
        port = choose.choice(list(services))
        kind, workers = services[port]
        pid = client.call(_ask, kind, (world.host.address[4], port), source_port)
        servers[source_port] = workers[pid]
        choose.choice(others)()
    packets = capture.stop().packets
    assert capture.counts.dropped == 0

    def truth_of(packet):
        if server := servers.get(max(packet["sport"], packet["dport"])):
            return server
        return by_link_and_port[packet["iface"], packet["dport"]]

    by_link_and_port = {
        ("uplink", GROUP[1]): shared(*(identity(member.puppet) for member in members)),
        ("uplink", 67): {},
        ("lan", 67): identity(dhclient.puppet),
        **{(link, TWINS_PORT): identity(sock.puppet) for link, sock in twins.items()},
    }
    assert not [p for p in packets if not owner_of(p).items() <= truth_of(p).items()]
    local = [p for p in packets if truth_of(p)]
    assert sum(p["len"] for p in local if "comm" in p) >= 0.999 * sum(p["len"] for p in local)
    for port, (kind, _) in services.items():
        assert kind == UDP or all("pid" in p for p in carrying(on_port(packets, port), REPLY_SIZE))


def test_top_names_users_and_sets_apart_a_socket_of_two_containers(world, tmp_path):
    first, second = (container.puppet("sender") for container in world.containers)
    top = f"env LC_ALL=C.UTF-8 {IPRING} top uplink --group container --interval 0.2 udp"
    with Terminal(tmp_path, top) as terminal:
        terminal.shows("q quit")
        terminal.run("send-keys", "a")
        server = bound(world.internet.puppet("server"), 4, UDP)
        client = connected(first, 4, UDP, world.internet, server.port)
        for sender in client, client.pass_to(second):
            sender.send(bytes(972))
        terminal.shows("(several)", without="(host)")
        terminal.run("send-keys", "o", "o", "o", "o", "/", "root", "Enter")
        terminal.shows("group: user", "0 (root)", "2.00k", "1-1 of 1")
