# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Owners of packets whose tuple several sockets have at once."""

import socket

import pytest

import harness
from harness import attach_json
from owners import (
    PATIENT,
    UDP,
    Machine,
    assert_owned,
    bound,
    carrying,
    connected,
    identity,
    shared,
)
from packets import ether, udp

GROUP = "239.1.1.1"


def test_each_member_of_a_multicast_group_is_chosen(world):
    members = [world.host.puppet(comm) for comm in ("first", "second")]
    captures = [attach_json("uplink", "--comm", m.comm, *PATIENT, "udp") for m in members]
    socks = [bound(member, 4, UDP, 7000, GROUP, [socket.SO_REUSEADDR]) for member in members]
    membership = socket.inet_aton(GROUP) + socket.inet_aton(world.host.address[4])
    for sock in socks:
        sock.setsockopt(socket.SOL_IP, socket.IP_ADD_MEMBERSHIP, membership)
    feed = bound(world.internet.puppet("feed"), 4, UDP, address=world.internet.address[4])
    for _ in range(20):
        feed.sendto(b"x", (GROUP, 7000))
        for sock in socks:
            sock.recv(1)
    for capture in captures:
        packets = capture.stop().packets
        assert len(packets) == 20
        assert_owned(packets, shared(*map(identity, members)), ["in"])


def _machine_on(world, link, number):
    """All of these have the same address."""
    machine = Machine(world, {4: "10.7.0.2"}, f"/system.slice/twin{number}.service")
    harness.ip(f"link add name {link} up type veth peer name eth0 netns {machine.pid}")
    machine.ip("link set dev eth0 up", "link show dev eth0")
    harness.ip(f"link show dev {link}")
    return machine


@pytest.mark.vm
def test_one_tuple_in_two_namespaces(world):
    twins = {f"twin{number}": _machine_on(world, f"twin{number}", number) for number in range(2)}
    capture = attach_json("any", "--process", *PATIENT, "udp")
    socks = {}
    for link, twin in twins.items():
        twin.ip(
            "addr add 10.7.0.2/24 dev eth0",
            f"neigh add {world.host.address[4]} lladdr 02:00:00:00:00:01 dev eth0",
            "route add default dev eth0",
        )
        socks[link] = connected(twin.puppet(link), 4, UDP, world.host, 7000, source_port=7001)
    for sock in list(socks.values()) * 10:
        sock.send(b"x")
    packets = capture.stop().packets
    assert len(packets) == 20
    for link, sock in socks.items():
        assert_owned([p for p in packets if p["iface"] == link], identity(sock.puppet), ["in"])


@pytest.mark.parametrize("place", ["host", "container", "same link"])
def test_a_strangers_dhcp_request_is_not_the_local_clients(world, place):
    container = _machine_on(world, "lan", 0)
    machine, device = (container, b"eth0") if place == "container" else (world.host, b"lan")
    if place != "container":
        # Without any address, the host too sends from 0.0.0.0.
        harness.ip("addr flush dev uplink")
    if place == "same link":
        device = b"uplink"
    capture = attach_json("any", "--process", *PATIENT, "udp")
    client = bound(machine.puppet("dhclient"), 4, UDP, 68, options=[socket.SO_BROADCAST])
    client.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, device)
    client.sendto(bytes(200), ("255.255.255.255", 67))
    request = ether(udp(src="0.0.0.0", dst="255.255.255.255", sport=68, dport=67))
    stranger = world.internet.puppet("stranger").socket(socket.AF_PACKET, socket.SOCK_RAW)
    stranger.sendto(request, ("eth0", 0))
    packets = capture.stop().packets
    assert {p["src"] for p in packets} == {"0.0.0.0"}
    assert_owned(carrying(packets, 200), identity(client.puppet), [])
    assert_owned([p for p in packets if p["len"] < 200], {}, ["in"])
