# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Many interfaces, of many kinds, coming and going."""

import fcntl
import os
import resource
import signal
import socket
import subprocess
import time

import pytest

from harness import (
    Namespace,
    add_tun,
    add_veth,
    attach,
    attach_json,
    connect_namespace,
    each_hook,
    each_tc_hook,
    flood,
    ids,
    ip,
    read_json,
    send,
    sh,
    start,
    wait_until,
)
from packets import ether, numbered, udp

pytestmark = pytest.mark.vm


def seen(packets):
    return [(packet["iface"], packet["dir"]) for packet in packets]


def wait_until_watched(listener, name):
    def arrived():
        send(name, ether(udp(id=999)))
        return any(packet["iface"] == name for packet in listener.packets)

    wait_until(arrived)


@each_hook
def test_several_interfaces_in_one_order(veth, hook):
    add_veth("near2", "far2")
    listener = attach_json("near,near2", "--hook", hook)
    senders = ["far", "near2", "far2", "near"] * 20
    for sender, frame in zip(senders, numbered(80)):
        send(sender, frame)
    packets = listener.stop().packets
    assert ids(packets) == list(range(80))
    assert (
        seen(packets) == [("near", "in"), ("near2", "out"), ("near2", "in"), ("near", "out")] * 20
    )


@each_tc_hook
def test_any_follows_interfaces(hook):
    listener = attach_json("any", "--hook", hook, "-Q", "out", "--latency", 5)
    descriptors = len(os.listdir(f"/proc/{listener.process.pid}/fd"))
    for name in ("one", "two"):
        add_veth(name, "peer")
        wait_until_watched(listener, name)
        send(name, ether(udp(id=1)))
        ip(f"link del {name}")
    wait_until(lambda: len(os.listdir(f"/proc/{listener.process.pid}/fd")) == descriptors)
    assert [p["iface"] for p in listener.stop().packets if p["id"] == 1] == ["one", "two"]


@pytest.mark.skipif("IPRING_OWN_KERNEL" in os.environ, reason="too slow on an emulated CPU")
def test_1000_interfaces_under_the_usual_descriptor_limit():
    ip(*(f"link add name a{n} up type veth peer name b{n}" for n in range(500)))
    ip("link set dev b499 up")
    wait_until(lambda: "state UP" in sh("ip link show a499"))
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    listener = attach_json(
        "any", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    )
    assert "1001 interfaces" in listener.stderr
    send("a499", ether(udp()))
    listener.process.send_signal(signal.SIGINT)
    wait_until(lambda: "packets captured" in listener.stderr)
    assert seen(listener.packets) == [("a499", "out"), ("b499", "in")]


DEVICES = {
    "bridge": ["link add dev it type bridge", "link set dev {own} master it"],
    "macvlan": ["link add link {own} name it type macvlan"],
    "vlan": ["link add link {own} name it type vlan id 5"],
    "bond": [
        "link add dev it type bond",
        "link set dev {own} down",
        "link set dev {own} master it",
    ],
    "vxlan": ["link add dev it type vxlan id 7 remote {peer} dstport 4789"],
    "ipip": ["link add dev it type ipip remote {peer}"],
    "gre": ["link add dev it type gre remote {peer}"],
    "wireguard": ["link add dev it type wireguard"],
}


def pair_wireguard(there, tmp_path):
    keys = [sh("wg genkey") for _ in range(2)]
    for side, enter in enumerate([[], there.enter]):
        (key := tmp_path / f"key{side}").write_text(keys[side])
        peer = sh("wg pubkey", input=keys[1 - side]).strip()
        settings = f"listen-port 5000 private-key {key} peer {peer} endpoint 10.9.0.{2 - side}:5000"
        sh([*enter, "wg", "set", "it", *settings.split(), "allowed-ips", "10.8.0.0/24"])


@pytest.mark.parametrize("kind", DEVICES)
def test_device_types(kind, tmp_path):
    there = connect_namespace()
    for run, own, end in [(ip, "near", 1), (there.ip, "far", 2)]:
        commands = [line.format(own=own, peer=f"10.9.0.{3 - end}") for line in DEVICES[kind]]
        try:
            run(*commands, f"addr add 10.8.0.{end}/24 dev it", "link set dev it up")
        except AssertionError as error:
            if "Unknown device type" not in str(error) or "IPRING_OWN_KERNEL" in os.environ:
                raise
            pytest.skip(f"this kernel has no {kind}; the run under qemu covers it")
    if kind == "wireguard":
        pair_wireguard(there, tmp_path)
    wait_until(
        lambda: (
            not subprocess.run(["ping", "-qc1", "-W1", "10.8.0.2"], capture_output=True).returncode
        )
    )
    live = attach_json("it", "icmp and host 10.8.0.2")
    writer = attach("it", "-w", tmp_path / "out", "icmp")
    sh("ping -qc1 10.8.0.2")
    writer.stop()
    for packets in (live.stop().packets, read_json(tmp_path / "out")):
        assert [(p["dir"], p["src"], p["len"]) for p in packets] == [
            ("out", "10.8.0.1", 84),
            ("in", "10.8.0.2", 84),
        ]


@each_tc_hook
def test_framing_goes_by_the_device(veth, hook):
    with add_tun("tun0") as tun:
        listener = attach_json("near,tun0", "--hook", hook)
        send("far", ether(udp(id=1), dst=bytes.fromhex("450000540000")))
        tun.write(udp(id=2, src="8.0.69.0"))  # an EtherType and an IP header, if taken for Ethernet
        tun.write(b"\x60" + bytes(39))
        assert [(p["id"], p["dport"]) for p in listener.stop().packets] == [(1, 2000), (2, 2000)]


@pytest.mark.parametrize("asked, shown", [("inout", "in"), ("in", "in"), ("out", "out")])
def test_loopback_shows_each_packet_once(asked, shown):
    listener = attach_json("lo", "-Q", asked, "udp")
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(b"", ("127.0.0.1", 9))
    assert seen(listener.stop().packets) == [("lo", shown)]


@each_hook
def test_down_up_and_rename(veth, hook):
    listener = attach_json("near", "--hook", hook)
    send("far", ether(udp()))
    listener.wait_for_lines(1)
    ip("link set dev near down", "link set dev near name renamed", "link set dev renamed up")
    wait_until(lambda: "state UP" in sh("ip link show far"))
    send("far", ether(udp()))
    assert seen(listener.stop().packets) == [("near", "in"), ("renamed", "in")]


@each_tc_hook
def test_it_ends_with_the_last_named_interface(veth, hook):
    add_veth("near2", "far2")
    listener = attach_json("near,near2", "--hook", hook, "--latency", 60000)
    ip("link del near")
    wait_until(lambda: "near is gone" in listener.stderr)
    send("far2", *numbered(3))
    ip("link del near2")
    assert "near2 is gone" in listener.wait(1).stderr
    assert seen(listener.packets) == [("near2", "in")] * 3


def test_an_odd_name_stays_text():
    name = 'a"\x1b[0m\\'
    sh(["ip", "link", "add", "name", name, "up", "type", "veth", "peer", "name", "far"])
    ip("link set dev far up")
    as_text, as_json = attach(name), attach_json(name)
    send("far", ether(udp()))
    assert as_json.stop().packets[0]["iface"] == name
    assert "\x1b" not in as_text.stop().lines[0] + as_text.stderr


@each_tc_hook
def test_another_namespace(hook):
    there = connect_namespace()
    listener = attach_json("far", "--netns", there.path, "--hook", hook, "icmp")
    sh("ping -qc1 10.9.0.2")
    assert seen(listener.stop().packets) == [("far", "in"), ("far", "out")]


def test_it_ends_with_the_container():
    there = Namespace()
    listener = attach("any", "--netns", there.path)
    there.process.kill()
    there.process.wait()
    assert "is gone" in listener.wait(1).stderr


def test_promiscuous_mode_is_undone_even_after_a_kill(veth):
    attach("near")
    assert "promiscuity 0" in sh("ip -d link show near")
    listener = attach("near", "--promisc")
    assert "promiscuity 1" in sh("ip -d link show near")
    listener.process.kill()
    wait_until(lambda: "promiscuity 0" in sh("ip -d link show near"))


def test_an_interface_that_came_during_a_stall_is_reported(veth):
    listener = attach("any", stdout=subprocess.PIPE)
    flood(5000, "far")
    time.sleep(1.5)
    add_veth("late", "peer")
    start(["cat"], stdin=listener.process.stdout, stdout=subprocess.DEVNULL)
    wait_until(lambda: "late appeared while the reader was held up" in listener.stderr)


def test_a_device_that_changes_its_framing_is_not_misread():
    with add_tun("tun0") as tun:
        listener = attach("tun0")
        ip("link set dev tun0 down")
        fcntl.ioctl(tun, 0x400454CD, 1)  # TUNSETLINK, ARPHRD_ETHER
        ip("link set dev tun0 up")
        assert "another kind of device" in listener.wait(1).stderr
