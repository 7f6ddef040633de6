# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The cases that test_owners.py plays.

A case is a generator in three parts: what happens before the capture, what happens during it, and
what the packets must say. It gets a port of its own, so that cases can share a capture under qemu,
where starting one is slow.
"""

import ctypes
import os
import select
import socket
import struct
import threading
import time

import pytest

import puppets
import uring
from harness import send, sh, wait_until
from owners import (
    FAMILIES,
    NOBODY,
    TCP,
    UDP,
    assert_owned,
    bound,
    carrying,
    configure,
    connected,
    identity,
    on_port,
    owner_of,
    shared,
    transfer,
)
from packets import as_ipv6, ether, ether6, udp
from puppets import borrowed

FIRST_PORT = 2000
TCP_CLOSE = 7


class Scene:
    """A local machine that talks to a remote one, in one family and on one port."""

    def __init__(self, world, machine, family, port):
        self.world, self.machine, self.family, self.port = world, machine, family, port
        self.remote = world.internet.puppet("remote")
        self.puppet = machine.puppet
        self.there = world.internet.address[family], port
        self.here = world.host.address[family], port
        self.size = 100 + port - FIRST_PORT  # tells apart packets that have no port

    def publish(self):
        if self.machine.container:
            self.world.forward(self.port, self.machine, self.port)

    def serve(self, puppet, kind=TCP, options=()):
        self.publish()
        return bound(puppet, self.family, kind, self.port, options=options)

    def serve_remotely(self, kind=TCP):
        return bound(self.remote, self.family, kind, self.port)

    def call_in(self, kind=TCP):
        return connected(self.remote, self.family, kind, self.world.host, self.port)

    def call_out(self, puppet, kind=TCP, source_port=0):
        return connected(puppet, self.family, kind, self.world.internet, self.port, source_port)

    def connection(self, puppet):
        """The local end, which connects, and the remote one."""
        listener = self.serve_remotely()
        return self.call_out(puppet), listener.accept()

    def ours(self, packets):
        return on_port(packets, self.port)


def converse(near, far):
    transfer(near, far, 200)
    transfer(far, near, 400)


def echo_datagram(client, server, size=200):
    client.send(bytes(size))
    server.sendto(*server.recvfrom(size))
    assert len(client.recv(size)) == size


def read_to_end(fd):
    total = 0
    while data := os.read(fd, 1 << 16):
        total += len(data)
    return total


def finish(far):
    """Closes the remote end after the local one, and waits for the very last packet."""
    total = far.puppet.call(read_to_end, far.fd)
    far.shutdown(socket.SHUT_WR)
    wait_until(lambda: far.getsockopt(socket.SOL_TCP, socket.TCP_INFO, 1)[0] == TCP_CLOSE)
    return total


def tcp_client(scene):
    yield
    client = scene.puppet("client")
    near, far = scene.connection(client)
    converse(near, far)
    near.close()
    finish(far)
    assert_owned(scene.ours((yield)), identity(client))


def tcp_server(scene):
    yield
    server = scene.puppet("server")
    listener = scene.serve(server)
    far, near = scene.call_in(), listener.accept()
    converse(far, near)
    near.close()
    finish(far)
    assert_owned(scene.ours((yield)), identity(server))


def udp_client(scene):
    yield
    client = scene.puppet("client")
    far = scene.serve_remotely(UDP)
    echo_datagram(scene.call_out(client, UDP), far)
    assert_owned(scene.ours((yield)), identity(client))


def udp_server(scene):
    yield
    server = scene.puppet("server")
    near = scene.serve(server, UDP)
    for _ in range(3):
        echo_datagram(scene.call_in(UDP), near)
    assert_owned(scene.ours((yield)), identity(server))


def udp_receiver_that_never_sends(scene):
    yield
    receiver = scene.puppet("receiver")
    near = scene.serve(receiver, UDP)
    transfer(scene.call_in(UDP), near, 200)
    scene.call_in(UDP).send(b"never read")
    receiver.call(select.select, [near.fd], [], [])
    assert_owned(scene.ours((yield)), identity(receiver), ["in"])


def unconnected_senders_to_one_address(scene):
    yield
    far, senders = scene.serve_remotely(UDP), {}
    for size in (200, 400):
        sender = scene.puppet(f"sender{size}")
        senders[size] = identity(sender)
        near = sender.socket(FAMILIES[scene.family], UDP)
        near.sendto(bytes(size), scene.there)
        far.sendto(*far.recvfrom(size))
        near.recv(size)
    packets = scene.ours((yield))
    for size, sender in senders.items():
        assert_owned(carrying(packets, size), sender)


def dual_stack_server(scene):
    yield
    server = scene.puppet("server")
    scene.publish()
    listener, datagrams = (bound(server, 6, kind, scene.port) for kind in (TCP, UDP))
    converse(scene.call_in(), listener.accept())
    echo_datagram(scene.call_in(UDP), datagrams)
    assert_owned(scene.ours((yield)), identity(server))


def _pings(scene, kind):
    """Two processes ping one address; raw sockets each get a copy of the other's replies."""
    yield
    protocol, request, header = {4: (1, 8, 28), 6: (58, 128, 48)}[scene.family]
    pingers = {}
    for size in (scene.size, scene.size + 600):
        pinger = scene.puppet(f"ping{size}")
        pingers[size + header] = identity(pinger)
        sock = pinger.socket(FAMILIES[scene.family], kind, protocol)
        message = struct.pack("!BBHHH", request, 0, 0xFFFF - (request << 8) - size, size, 0)
        sock.sendto(message.ljust(8 + size, b"\0"), (scene.there[0], 0))
        while len(sock.recv(2000)) < size:
            pass
    packets = yield
    echoes = [p for p in packets if p.get("icmp_type") in ((0, 8), (128, 129))[scene.family == 6]]
    for length, pinger in pingers.items():
        ours = [
            p for p in echoes if p["len"] == length and (":" in p["src"]) == (scene.family == 6)
        ]
        assert_owned(ours, pinger)


def ping_sockets(scene):
    return _pings(scene, socket.SOCK_DGRAM)


def raw_pings(scene):
    return _pings(scene, socket.SOCK_RAW)


def _live_briefly(family, kind, address, size):
    if not (pid := os.fork()):
        try:
            puppets.name_thread("brief")
            sock = socket.socket(FAMILIES[family], kind)
            sock.connect(address)
            sock.send(bytes(size))
        finally:
            os._exit(0)
    os.waitpid(pid, 0)
    return pid


def brief_processes(scene):
    yield
    parent = scene.puppet("parent")
    listener, datagrams = scene.serve_remotely(), scene.serve_remotely(UDP)
    stream = parent.call(_live_briefly, scene.family, TCP, scene.there, 200)
    assert finish(listener.accept()) == 200
    datagram = parent.call(_live_briefly, scene.family, UDP, scene.there, 200)
    datagrams.recv(200)
    packets, child = scene.ours((yield)), {**identity(parent), "comm": "brief"}
    assert_owned([p for p in packets if p["proto"] == "tcp"], {**child, "pid": stream})
    assert_owned([p for p in packets if p["proto"] == "udp"], {**child, "pid": datagram}, [])


def older_idle_connection(scene):
    idler = scene.puppet("idler")
    near, far = scene.connection(idler)
    yield
    far.send(b"never read")
    idler.call(select.select, [near.fd], [], [])
    assert_owned(scene.ours((yield)), identity(idler), [])


def older_busy_connection(scene):
    client = scene.puppet("client")
    near, far = scene.connection(client)
    converse(near, far)
    yield
    converse(far, near)
    near.close()
    finish(far)
    assert_owned(scene.ours((yield)), identity(client))


def older_connection_blocked_in_recv(scene):
    parent = scene.puppet("parent")
    near, far = scene.connection(parent)
    reader = parent.fork("reader")
    near.held_by(reader).begin("recv", 200)
    yield
    far.send(bytes(200))
    reader.result()
    assert_owned(carrying(scene.ours((yield)), 200), identity(reader), [])


def older_servers(scene):
    server = scene.puppet("server")
    listener, datagrams = scene.serve(server), scene.serve(server, UDP)
    yield
    converse(scene.call_in(), listener.accept())
    echo_datagram(scene.call_in(UDP), datagrams)
    assert_owned(scene.ours((yield)), identity(server))


def older_receiver_blocked_in_recv(scene):
    receiver = scene.puppet("receiver")
    scene.serve(receiver, UDP).begin("recv", 200)
    yield
    scene.call_in(UDP).send(bytes(200))
    receiver.result()
    assert_owned(scene.ours((yield)), identity(receiver), [])


def _waiting_source_ports(fd):
    ports = []
    with borrowed(fd) as sock:
        while select.select([fd], [], [], 0)[0]:
            if sock.type == UDP:
                ports.append(sock.recvfrom(1)[1][1])
            else:
                accepted, address = sock.accept()
                accepted.recv(1)
                accepted.detach()
                ports.append(address[1])
    return ports


def _shared_port(scene, kind):
    yield
    servers = [scene.puppet(f"server{number}") for number in range(3)]
    socks = [scene.serve(server, kind, [socket.SO_REUSEPORT]) for server in servers]
    takers = {}

    def all_taken():
        for sock in socks:
            ports = sock.puppet.call(_waiting_source_ports, sock.fd)
            takers.update(dict.fromkeys(ports, identity(sock.puppet)))
        return len(takers) == 24

    for _ in range(24):
        scene.call_in(kind).send(b"x")
    wait_until(all_taken)
    packets = scene.ours((yield))
    for port, taker in takers.items():
        assert_owned(on_port(packets, port), taker, [])


def udp_reuseport(scene):
    return _shared_port(scene, UDP)


def tcp_reuseport(scene):
    return _shared_port(scene, TCP)


def _prefork(scene, serve, older=False):
    if not older:
        yield
    master = scene.puppet("master")
    listener = scene.serve(master)
    workers, served = [master.fork(f"worker{number}") for number in range(2)], {}
    if older:
        yield
    for worker in workers * 2:
        far = scene.call_in()
        served[far.port] = identity(worker)
        serve(listener.held_by(worker), far).close()
        finish(far)
    packets = scene.ours((yield))
    for port, worker in served.items():
        assert_owned(on_port(packets, port), worker)


def _read_first(listener, far):
    near = listener.accept()
    converse(far, near)
    return near


def _write_first(listener, far):
    near = listener.accept()
    converse(near, far)
    return near


def _accept_late(listener, far):
    far.send(bytes(200))
    time.sleep(0.06)
    near = listener.accept()
    near.recv(200)
    return near


def workers_that_read_first(scene):
    return _prefork(scene, _read_first)


def workers_that_write_first(scene):
    return _prefork(scene, _write_first)


def workers_slow_to_accept(scene):
    return _prefork(scene, _accept_late)


def older_workers(scene):
    return _prefork(scene, _read_first, older=True)


def forking_server(scene):
    """The parent only accepts, which is no use."""
    yield
    parent = scene.puppet("parent")
    listener = scene.serve(parent)
    far, accepted = scene.call_in(), listener.accept()
    child = parent.fork("child")
    accepted.close()
    converse(far, accepted.held_by(child))
    accepted.held_by(child).close()
    finish(far)
    assert_owned(scene.ours((yield)), identity(child))


def _assert_shared(packets, first, second):
    """Those that were delivered before the second user came are the first's alone."""
    assert packets and all(owner_of(p) in (first, shared(first, second)) for p in packets), packets


def _changing_hands(scene, hand_over):
    """hand_over() returns the socket as its next user has it."""
    yield
    first = scene.puppet("first")
    near, far = scene.connection(first)
    before = identity(first)
    converse(near, far)
    near = hand_over(near)
    transfer(near, far, 600)
    transfer(far, near, 800)
    after = identity(near.puppet)
    packets = scene.ours((yield))
    assert before != after
    _assert_shared(carrying(packets, 200) + carrying(packets, 400), before, after)
    assert_owned(carrying(packets, 600) + carrying(packets, 800), shared(before, after))


def inherited_socket(scene):
    return _changing_hands(scene, lambda near: near.held_by(near.puppet.fork("heir")))


def passed_socket(scene):
    other = scene.puppet("other", "/user.slice/other.scope")
    return _changing_hands(scene, lambda near: near.pass_to(other))


def change_of_user(scene):
    return _changing_hands(scene, lambda near: near.puppet.call(os.seteuid, NOBODY) or near)


def change_of_cgroup(scene):
    directory = scene.world.cgroup("/user.slice/moved.scope")
    return _changing_hands(
        scene, lambda near: near.puppet.call(puppets.join_cgroup, directory) or near
    )


def writers_in_turn(scene):
    yield
    parent = scene.puppet("parent")
    near, far = scene.connection(parent)
    writers = {200: near, 400: near.held_by(parent.fork("child"))}
    for size in (200, 400) * 5:
        transfer(writers[size], far, size)
    packets = scene.ours((yield))
    users = [identity(writer.puppet) for writer in writers.values()]
    _assert_shared(carrying(packets, 200), *users)
    assert_owned(carrying(packets, 400), shared(*users), [])


def _become_cat(fd):
    os.dup2(fd, 0)
    os.dup2(fd, 1)
    os.execvp("cat", ["cat"])


def exec_with_the_socket_open(scene):
    yield
    shell = scene.puppet("shell")
    near, far = scene.connection(shell)
    before = identity(shell)
    transfer(near, far, 200)
    shell.begin(_become_cat, near.fd)
    transfer(far, far, 400)
    packets = scene.ours((yield))
    after = {**before, "comm": "cat"}
    _assert_shared(carrying(packets, 200), before, after)
    assert_owned(carrying(packets, 400), shared(before, after))


def _send_from_file(fd, size):
    file = os.memfd_create("data")
    os.write(file, bytes(size))
    os.sendfile(fd, file, 0, size)


def heir_that_uses_sendfile(scene):
    yield
    parent = scene.puppet("parent")
    near, far = scene.connection(parent)
    heir = parent.fork("heir")
    heir.call(_send_from_file, near.fd, 200)
    far.recv(200)
    assert_owned(carrying(scene.ours((yield)), 200), identity(heir), [])


def heir_that_uses_io_uring(scene):
    yield
    parent = scene.puppet("parent")
    near, far = scene.connection(parent)
    heir = parent.fork("heir")
    heir.call(uring.send, near.fd, bytes(200))
    far.recv(200)
    assert_owned(carrying(scene.ours((yield)), 200), identity(heir), [])


def _splice(fd, size):
    return os.splice(fd, os.pipe()[1], size)


def heir_that_reads_by_splice(scene):
    yield
    parent = scene.puppet("parent")
    near, far = scene.connection(parent)
    heir = parent.fork("heir")
    far.send(bytes(200))
    assert heir.call(_splice, near.fd, 200) == 200
    assert_owned(carrying(scene.ours((yield)), 200), identity(heir), [])


def _send_without_end(fd):
    os.write(fd, bytes(1 << 24))


def heir_whose_send_does_not_return(scene):
    yield
    parent = scene.puppet("parent")
    near, far = scene.connection(parent)
    heir = parent.fork("heir")
    heir.begin(_send_without_end, near.fd)
    far.recv(200)
    assert_owned([p for p in scene.ours((yield)) if p["len"] > 1000], identity(heir), [])


def workers_on_one_udp_socket(scene):
    yield
    master = scene.puppet("master")
    near, far = scene.serve(master, UDP), scene.call_in(UDP)
    workers = [master.fork("worker") for _ in range(4)]
    for size in (200, 400):
        for worker in workers:
            echo_datagram(far, near.held_by(worker), size)
    keys = shared(*map(identity, workers))
    assert set(keys) == set(identity(master)) - {"pid"}
    assert_owned(carrying(scene.ours((yield)), 400), keys)


def connections_passed_to_workers(scene):
    yield
    master, served = scene.puppet("master"), {}
    listener = scene.serve(master)
    for worker in [scene.puppet(f"worker{number}") for number in range(2)]:
        far, accepted = scene.call_in(), listener.accept()
        near = accepted.pass_to(worker)
        accepted.close()
        converse(far, near)
        served[far.port] = identity(worker)
    packets = scene.ours((yield))
    for port, worker in served.items():
        assert_owned(on_port(packets, port), worker)


def _multipath_server(scene, protocol):
    yield
    server = scene.puppet("server")
    try:
        listener = server.socket(FAMILIES[scene.family], TCP, socket.IPPROTO_MPTCP)
    except OSError:
        pytest.skip("the kernel has no Multipath TCP")
    listener.bind(("", scene.port))
    listener.listen()
    for _ in range(3):
        far = scene.remote.socket(FAMILIES[scene.family], TCP, protocol)
        far.connect(scene.here)
        near = listener.accept()
        converse(far, near)
        near.close()
    assert_owned(scene.ours((yield)), identity(server))


def multipath_server_with_plain_clients(scene):
    return _multipath_server(scene, socket.IPPROTO_TCP)


def multipath_at_both_ends(scene):
    return _multipath_server(scene, socket.IPPROTO_MPTCP)


def syn_cookies(scene):
    yield
    server = scene.puppet("server")
    server.call(configure, {"ipv4/tcp_syncookies": "2"})
    listener = scene.serve(server)
    converse(scene.call_in(), listener.accept())
    server.call(configure, {"ipv4/tcp_syncookies": "1"})
    assert_owned(scene.ours((yield)), identity(server))


def _call_in_thread(address):
    def work():
        puppets.name_thread("thread")
        with socket.create_connection(address) as sock:
            sock.send(bytes(200))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()


def thread_with_its_own_name(scene):
    yield
    process, listener = scene.puppet("process"), scene.serve_remotely()
    process.call(_call_in_thread, scene.there)
    finish(listener.accept())
    assert_owned(scene.ours((yield)), identity(process))


def killed_with_data_unsent(scene):
    yield
    victim = scene.puppet("victim")
    near, far = scene.connection(victim)
    owner = identity(victim)
    near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 200_000)
    sent = near.send(bytes(1 << 20), socket.MSG_DONTWAIT)
    victim.kill()
    assert finish(far) == sent
    assert_owned(scene.ours((yield)), owner)


def killed_with_data_unread(scene):
    yield
    victim = scene.puppet("victim")
    near, far = scene.connection(victim)
    owner = identity(victim)
    far.send(b"never read")
    victim.call(select.select, [near.fd], [], [])
    victim.kill()
    with pytest.raises(ConnectionResetError):
        far.recv(1)
    packets = scene.ours((yield))
    assert "R" in packets[-1]["tcp_flags"]
    assert_owned(packets, owner)


def _abort(sock):
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    sock.close()


def reused_tcp_port(scene):
    yield
    listener, owners = scene.serve_remotely(), []
    for number in range(3):
        client = scene.puppet(f"client{number}")
        owners.append(identity(client))
        near, far = scene.call_out(client, TCP, scene.port), listener.accept()
        converse(near, far)
        _abort(near)
        far.puppet.call(select.select, [far.fd], [], [])
        client.kill()
    packets = scene.ours((yield))
    syns = [p["seq"] for p in packets if p["tcp_flags"] == "S"]
    starts = [[p["seq"] for p in packets].index(seq) for seq in dict.fromkeys(syns)]
    for owner, start, end in zip(owners, starts, [*starts[1:], None], strict=True):
        assert_owned(packets[start:end], owner)


def reused_udp_port(scene):
    """Between its two servers, the port is nobody's."""
    yield
    far, owners = scene.call_in(UDP), {600: {}}
    for size in (200, 400):
        server = scene.puppet(f"server{size}")
        owners[size] = identity(server)
        echo_datagram(far, scene.serve(server, UDP), size)
        server.kill()
        far.send(bytes(600))
        with pytest.raises(ConnectionRefusedError):
            far.recv(1)
    packets = scene.ours((yield))
    for size, owner in owners.items():
        assert_owned(carrying(packets, size), owner, [])


def _send_as(pid, family, address):
    """From a child that has this pid, by clone3()."""
    wanted = ctypes.c_int(pid)
    arguments = struct.pack("10Q", 0, 0, 0, 0, 17, 0, 0, 0, ctypes.addressof(wanted), 1)
    if not puppets.checked(puppets.libc.syscall(435, arguments, ctypes.c_size_t(len(arguments)))):
        try:
            socket.socket(FAMILIES[family], UDP).sendto(bytes(400), address)
        finally:
            os._exit(0)
    os.waitpid(pid, 0)


def reused_pid(scene):
    yield
    first, parent = scene.puppet("twin"), scene.puppet("twin", "/user.slice/second.scope")
    near, far = scene.connection(first)
    datagrams, owner = scene.serve_remotely(UDP), identity(first)
    transfer(near, far, 200)
    first.kill()
    parent.call(_send_as, first.pid, scene.family, scene.there)
    datagrams.recv(400)
    finish(far)
    packets = scene.ours((yield))
    assert_owned([p for p in packets if p["proto"] == "tcp"], owner)
    assert_owned(carrying(packets, 400), {**identity(parent), "pid": first.pid}, [])


def fragments(scene):
    yield
    far, clients = scene.serve_remotely(UDP), {}
    for number in range(2):
        client = scene.puppet(f"client{number}")
        clients[20000 + scene.port + number * 1000] = identity(client)
        echo_datagram(scene.call_out(client, UDP, list(clients)[-1]), far, 4000)
    packets = yield
    for port, client in clients.items():
        firsts = {(p["src"], p["id"]) for p in on_port(packets, port) if "frag_offset" in p}
        pieces = [p for p in packets if "frag_offset" in p and (p["src"], p["id"]) in firsts]
        assert len(pieces) >= 6
        assert_owned(pieces, client)


def _errors_about(scene, packets):
    """Those that quote a datagram of the scene's size."""
    kind, headers = {4: (3, 56), 6: (1, 96)}[scene.family]
    return [p for p in packets if (p.get("icmp_type"), p["len"]) == (kind, headers + scene.size)]


def refused_by_the_remote_host(scene):
    yield
    client = scene.puppet("client")
    with pytest.raises(ConnectionRefusedError):
        scene.call_out(client)
    near = scene.call_out(client, UDP)
    near.send(bytes(scene.size))
    with pytest.raises(ConnectionRefusedError):
        near.recv(1)
    packets = yield
    assert_owned(scene.ours(packets), identity(client))
    assert_owned(_errors_about(scene, packets), identity(client), [])


def closed_ports(scene):
    """Their last owner is alive, and has other sockets."""
    yield
    former = scene.puppet("former")
    for kind in (TCP, UDP):
        scene.serve(former, kind).close()
        bound(former, scene.family, kind)
    with pytest.raises(ConnectionRefusedError):
        scene.call_in()
    far = scene.call_in(UDP)
    far.send(bytes(scene.size))
    with pytest.raises(ConnectionRefusedError):
        far.recv(1)
    packets = yield
    assert_owned(scene.ours(packets), {})
    assert_owned(_errors_about(scene, packets), {}, [])


def ss_beside_a_transfer(scene):
    yield
    client = scene.puppet("client")
    near, far = scene.connection(client)
    for _ in range(2):
        converse(near, far)
        assert f":{scene.port}" in sh("ss -tinpe", preexec_fn=scene.machine.entry())
        transfer(far, near, 600)
    assert_owned(scene.ours((yield)), identity(client))


def routed_traffic(scene):
    """Its ports are also those of local sockets that take any address."""
    behind = scene.world.routed
    yield
    decoy, sender = scene.puppet("decoy"), behind.puppet("routed")
    for kind in (TCP, UDP):
        scene.serve(decoy, kind)
    listener, datagrams = scene.serve_remotely(), scene.serve_remotely(UDP)
    converse(scene.call_out(sender, TCP, scene.port), listener.accept())
    echo_datagram(scene.call_out(sender, UDP, scene.port), datagrams)
    assert_owned(scene.ours((yield)), {})


def crafted_frames(scene):
    """They leave from the port of a local socket, which did not send them."""
    yield
    scene.serve(scene.puppet("decoy"), UDP)
    ends = {"src": scene.here[0], "dst": scene.there[0]}
    if scene.family == 4:
        send("uplink", ether(udp(sport=scene.port, dport=9, **ends)))
    else:
        send("uplink", ether6(as_ipv6(udp(sport=scene.port, dport=9), **ends)))
    assert_owned(scene.ours((yield)), {}, ["out"])


def masqueraded_from_one_source_port(scene):
    """The second container's port is rewritten, and the host has a socket on it too."""
    yield
    bound(scene.world.host.puppet("decoy"), scene.family, TCP, scene.port)
    listener, datagrams, owners = scene.serve_remotely(), scene.serve_remotely(UDP), {}
    for size, container in zip((200, 400), scene.world.containers):
        client = container.puppet(f"client{size}")
        owners[size] = identity(client)
        near, far = scene.call_out(client, TCP, scene.port), listener.accept()
        transfer(near, far, size)
        transfer(far, near, size)
        echo_datagram(scene.call_out(client, UDP, scene.port), datagrams, size)
    packets = scene.ours((yield))
    for size, owner in owners.items():
        ours = [p for p in carrying(packets, size) if p["iface"] == "uplink"]
        assert_owned(ours, owner)


def forwarded_to_another_port(scene):
    """A process of the host listens on the published port, as docker-proxy does."""
    scene.world.forward(scene.port, scene.machine, scene.port + 1000)
    yield
    proxy, server = scene.world.host.puppet("proxy"), scene.puppet("server")
    for kind in (TCP, UDP):
        bound(proxy, scene.family, kind, scene.port)
    listener, datagrams = (bound(server, scene.family, k, scene.port + 1000) for k in (TCP, UDP))
    converse(scene.call_in(), listener.accept())
    echo_datagram(scene.call_in(UDP), datagrams)
    packets = yield
    assert_owned(scene.ours(packets) + on_port(packets, scene.port + 1000), identity(server))


def _both_ends_local(scene, source, destination):
    client, server = source.puppet("client"), destination.puppet("server")
    listener, datagrams = (bound(server, scene.family, kind, scene.port) for kind in (TCP, UDP))
    near, far = (connected(client, scene.family, k, destination, scene.port) for k in (TCP, UDP))
    converse(near, listener.accept())
    echo_datagram(far, datagrams)
    return identity(client), identity(server)


def container_to_container(scene):
    yield
    owners = _both_ends_local(scene, *scene.world.containers)
    packets = scene.ours((yield))
    for interface, owner in zip(("veth0", "veth1"), owners):
        assert_owned([p for p in packets if p["iface"] == interface], owner)


def host_to_container(scene):
    yield
    _, server = _both_ends_local(scene, scene.world.host, scene.machine)
    assert_owned(scene.ours((yield)), server)


def loopback(scene):
    """Each packet shows once, as incoming, so it is its receiver's."""
    yield
    client, server = _both_ends_local(scene, scene.machine, scene.machine)
    packets = scene.ours((yield))
    assert_owned([p for p in packets if p["sport"] == scene.port], client, ["in"])
    assert_owned([p for p in packets if p["dport"] == scene.port], server, ["in"])


def worker_that_comes_too_late(scene):
    """What was printed before it read may have no owner, but must not be the master's."""
    yield
    master = scene.puppet("master")
    listener, worker = scene.serve(master), master.fork("worker")
    transfer(_accept_late(listener.held_by(worker), far := scene.call_in()), far, 400)
    packets = scene.ours((yield))
    assert_owned(carrying(packets, 400), identity(worker), ["out"])
    assert_owned([p for p in packets if owner_of(p)], identity(worker), [])


# These also run in a container.
EVERYWHERE = [
    tcp_client,
    tcp_server,
    udp_client,
    udp_server,
    udp_receiver_that_never_sends,
    ping_sockets,
    raw_pings,
    brief_processes,
    older_idle_connection,
    older_busy_connection,
    older_servers,
    workers_that_read_first,
    killed_with_data_unsent,
    reused_tcp_port,
    reused_udp_port,
    fragments,
    refused_by_the_remote_host,
    closed_ports,
    workers_on_one_udp_socket,
    syn_cookies,
]
ON_THE_HOST = [
    *EVERYWHERE,
    unconnected_senders_to_one_address,
    dual_stack_server,
    older_connection_blocked_in_recv,
    older_receiver_blocked_in_recv,
    udp_reuseport,
    tcp_reuseport,
    workers_that_write_first,
    workers_slow_to_accept,
    older_workers,
    forking_server,
    inherited_socket,
    passed_socket,
    change_of_user,
    change_of_cgroup,
    writers_in_turn,
    exec_with_the_socket_open,
    heir_that_uses_sendfile,
    heir_that_uses_io_uring,
    heir_that_reads_by_splice,
    heir_whose_send_does_not_return,
    connections_passed_to_workers,
    multipath_server_with_plain_clients,
    multipath_at_both_ends,
    thread_with_its_own_name,
    killed_with_data_unread,
    reused_pid,
    ss_beside_a_transfer,
    routed_traffic,
    crafted_frames,
    loopback,
]
IN_A_CONTAINER = [
    *EVERYWHERE,
    masqueraded_from_one_source_port,
    forwarded_to_another_port,
    container_to_container,
    host_to_container,
]
