# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Many interfaces, of many kinds, coming and going."""

import contextlib
import fcntl
import json
import os
import resource
import signal
import socket
import subprocess
import termios
import time
from pathlib import Path

import pytest

from harness import (
    IPRING,
    SLOWDOWN,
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
    ipring,
    only_error,
    send,
    sh,
    start,
    tshark,
    wait_until,
)
from packets import DST_MAC, ether, numbered, udp

pytestmark = pytest.mark.vm


def seen(packets):
    return [(packet["iface"], packet["dir"]) for packet in packets]


def wait_for_state(listener, state):
    tasks = Path(f"/proc/{listener.process.pid}/task")
    wait_until(lambda: all(f") {state} " in (t / "stat").read_text() for t in tasks.iterdir()))


def suspend(listener):
    listener.process.send_signal(signal.SIGSTOP)
    wait_for_state(listener, "T")


def is_blocked(listener):
    pending = fcntl.ioctl(listener.process.stdout, termios.FIONREAD, bytes(4))
    return int.from_bytes(pending, "little") > 32768


def is_watched(listener, name):
    """Outgoing packets are, on either tc hook."""
    links = ""
    for info in Path(f"/proc/{listener.process.pid}/fdinfo").iterdir():
        with contextlib.suppress(OSError):
            links += info.read_text()
    on_tcx = f"ifindex:\t{socket.if_nametoindex(name)}\n" in links
    return on_tcx or "ipring" in sh(f"tc filter show dev {name} egress")


def wait_until_followed(listener):
    """It has taken the kernel's news of interfaces, and gone back to sleep."""
    sockets = Path("/proc/thread-self/net/netlink")
    wait_until(lambda: all(row.split()[4] == "0" for row in sockets.read_text().splitlines()[1:]))
    wait_for_state(listener, "S")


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
    wait_until(lambda: len(os.listdir(f"/proc/{listener.process.pid}/fd")) <= descriptors)
    assert [p["iface"] for p in listener.stop().packets if p["id"] == 1] == ["one", "two"]


@pytest.mark.skipif("IPRING_OWN_KERNEL" in os.environ, reason="too slow on an emulated CPU")
@pytest.mark.alone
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
    listener = attach_json("near", "--hook", hook, "--latency", 60000)
    for _ in range(2):  # the first wakes the reader, and the second waits
        send("far", ether(udp()))
        time.sleep(0.1 * SLOWDOWN)
    ip("link set dev near down", "link set dev near name renamed", "link set dev renamed up")
    wait_until(lambda: "state UP" in sh("ip link show far"))
    wait_until_followed(listener)
    send("far", ether(udp()))
    assert seen(listener.stop().packets) == [("near", "in")] * 2 + [("renamed", "in")]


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


def test_following_does_not_wait_for_the_output(veth):
    listener = attach_json("any", "-Q", "out", stdout=subprocess.PIPE)
    flood(5000, "far")
    wait_until(lambda: is_blocked(listener))
    add_veth("late", "peer")
    wait_until(lambda: is_watched(listener, "late"))
    wait_until_followed(listener)  # or it would take what is sent now for missed
    send("late", *numbered(100))
    listener.process.send_signal(signal.SIGINT)
    assert listener.process.stdout.read().count(b'"iface":"late"') == 100
    assert "neither seen nor counted" not in listener.wait().stderr


@pytest.mark.parametrize("deleted", [False, True])
@pytest.mark.parametrize("peer", ["up", "down"])
def test_what_is_missed_while_suspended_is_said(deleted, peer):
    listener = attach("any", "-Q", "out")
    suspend(listener)
    add_veth("late", "peer")
    add_veth("quiet", "quiet2")
    ip(f"link set dev peer {peer}")
    for frame in numbered(100):
        with contextlib.suppress(OSError):  # the device may say that it dropped the frame
            send("late", frame)
    counted = json.loads(sh("ip -json -stats link show late"))[0]["stats64"]["tx"]
    if peer == "down" and counted["packets"] + counted["dropped"] < 100:
        pytest.skip("this kernel does not count what a device without a carrier drops")
    if deleted:
        ip("link del late")
    listener.process.send_signal(signal.SIGINT)
    listener.process.send_signal(signal.SIGCONT)
    assert "late carried up to 100 frames before" in listener.wait().stderr
    assert "quiet" not in listener.stderr


@each_hook
@pytest.mark.parametrize("names", ["any", "near,far"])
def test_nothing_is_recorded_from_another_namespace(veth, hook, names):
    there = Namespace()
    listener = attach_json(names, "--hook", hook, "udp")
    suspend(listener)
    send("far", ether(udp(id=1)))
    ip(f"link set dev near netns {there.pid}")
    there.ip("link set dev near up")
    wait_until(lambda: "state UP" in sh("ip link show far"))
    send("far", ether(udp(id=2)))
    listener.process.send_signal(signal.SIGCONT)
    packets = listener.stop().packets
    assert list(zip(seen(packets), ids(packets))) == [
        (("far", "out"), 1),
        (("near", "in"), 1),
        (("far", "out"), 2),
    ]


@each_tc_hook
def test_an_interface_that_comes_back_is_seen_once(veth, hook):
    there = Namespace()
    listener = attach_json("any", "--hook", hook, "-Q", "in", "--latency", 5)
    suspend(listener)
    ip(f"link set dev near netns {there.pid}")
    there.ip(f"link set dev near netns {os.getpid()}")
    ip("link set dev near up")
    listener.process.send_signal(signal.SIGCONT)
    wait_until(lambda: send("far", ether(udp(id=9))) or listener.lines)
    send("far", ether(udp(id=1)))
    assert ids(listener.stop().packets).count(1) == 1


@each_tc_hook
@pytest.mark.alone
def test_churn_drops_nothing(veth, hook):
    """The ring holds half a second of the traffic; deleting the group takes TCX seconds."""
    pairs, rate = (60, 10_000) if SLOWDOWN == 1 else (10, 200)
    ip(*(f"link add name a{n} group 7 type veth peer name b{n}" for n in range(pairs)))
    listener = attach("any", "--hook", hook, "-w", "/dev/null", "-B", "4M")
    deleter, sent = start(["ip", "link", "del", "group", 7]), 0
    while deleter.poll() is None or not sent:
        send("near", *[ether(udp(bytes(300)))] * (rate // 100))
        sent += rate // 100
        time.sleep(0.01)
    assert listener.stop().counts == (2 * sent, sent, sent, 0)
    assert "neither seen" not in listener.stderr


def test_frames_for_other_hosts_are_marked_so(veth, tmp_path):
    ip(f"link set dev near address {DST_MAC.hex(':')}")
    writer = attach("any", "-Q", "in", "-w", tmp_path / "out")
    macs = [DST_MAC, b"\xff" * 6, bytes.fromhex("01005e000001"), bytes.fromhex("020000000099")]
    send("far", *[ether(udp(), dst=mac) for mac in macs])
    writer.stop()
    assert [row["sll.pkttype"] for row in tshark(tmp_path / "out", "sll.pkttype")] == list("0123")


def test_a_device_that_changes_its_framing_is_not_misread():
    with add_tun("tun0") as tun:
        listener = attach("tun0")
        ip("link set dev tun0 down")
        fcntl.ioctl(tun, 0x400454CD, 1)  # TUNSETLINK, ARPHRD_ETHER
        ip("link set dev tun0 up")
        assert "another kind of device" in listener.wait(1).stderr


def rename(old, new):
    ip(f"link set dev {old} down", f"link set dev {old} name {new}", f"link set dev {new} up")


def marked(listener):
    return [packet["iface"] for packet in listener.stop().packets if packet["id"] == 1]


@pytest.mark.parametrize(
    ("names", "taken"),
    [
        ("pod*", ["pod1", "pod22"]),
        ("pod?", ["pod1"]),
        ("[fn]*ar", ["near", "far"]),
        ("near,pod*,pod1,p?d22", ["near", "pod1", "pod22"]),
    ],
)
def test_a_pattern_takes_each_matching_interface_once(veth, names, taken):
    add_veth("pod1", "pod22")
    listener = attach_json(names, "-Q", "out")
    for name in ("near", "far", "pod1", "pod22"):
        send(name, ether(udp(id=1)))
    assert marked(listener) == taken
    assert "matches" not in listener.stderr


@each_tc_hook
def test_a_pattern_follows_interfaces_that_come_go_and_are_renamed(hook):
    listener = attach_json("pod*", "--hook", hook, "-Q", "out", "--latency", 5)
    add_veth("other", "peer")
    add_veth("pod1", "peer1")
    wait_until_watched(listener, "pod1")
    send("other", ether(udp(id=1)))
    send("pod1", ether(udp(id=1)))
    # The news are acted on in order, so pod1 has been let go when pod2 is watched.
    rename("pod1", "former")
    rename("other", "pod2")
    wait_until_watched(listener, "pod2")
    send("former", ether(udp(id=1)))
    send("pod2", ether(udp(id=1)))
    assert not sh("tc filter show dev former egress")
    ip("link del pod2")
    rename("former", "pod3")
    wait_until_watched(listener, "pod3")
    send("pod3", ether(udp(id=1)))
    assert marked(listener) == ["pod1", "pod2", "pod3"]
    assert "no interface matches 'pod*' yet" in listener.stderr


def test_a_name_beside_a_pattern_is_kept_through_a_rename_and_may_go(veth):
    listener = attach_json("near,pod*", "-Q", "out", "--latency", 5)
    rename("near", "renamed")
    wait_until_watched(listener, "renamed")
    ip("link del renamed")
    add_veth("pod1", "peer")
    wait_until_watched(listener, "pod1")
    assert "interface renamed is gone" in listener.stop().stderr


def test_a_file_has_room_for_any_kind_of_interface_that_a_pattern_may_take(tmp_path):
    add_veth("pod*", "pod1")
    for names, link_type, counted in (("pod?", "LINUX_SLL2", True), ("pod*", "EN10MB", False)):
        said = attach(names, "-w", tmp_path / link_type).stop().stderr
        assert ("(2 interfaces, " in said) == counted
        read = sh(["sh", "-c", 'tcpdump -r - <"$0" 2>&1', tmp_path / link_type])
        assert f"link-type {link_type} " in read


def test_a_real_name_is_not_a_pattern():
    add_veth("pod*", "pod1")
    listener = attach_json("pod*", "-Q", "out")
    send("pod1", ether(udp(id=1)))
    send("pod*", ether(udp(id=1)))
    assert marked(listener) == ["pod*"]


@pytest.mark.parametrize("word", ["tcp[13] = 2", "dumps/*.pcap", "pod["])
def test_what_cannot_be_a_pattern_is_not_waited_for(word):
    only_error(ipring("attach", word), 1, f"no such interface '{word}'")


def test_detach_takes_a_pattern(veth):
    listener = attach("near,far", "--hook", "clsact")
    listener.process.kill()
    listener.process.wait()
    sh([IPRING, "detach", "ne*,none*"])
    assert not sh("tc filter show dev near ingress")
    assert sh("tc filter show dev far ingress")
