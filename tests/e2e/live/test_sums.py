# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The library's sums: whatever the kernel adds up, the totals are those of the packets."""

import collections
import json
import os
import random
import signal
import socket
import subprocess
import sys
import time

import pytest

from harness import (
    IPRING,
    KERNEL,
    Listener,
    add_device,
    add_veth,
    attach,
    attach_json,
    connect_namespace,
    each_hook,
    flood,
    ip,
    json_of,
    needs_batches,
    pretend,
    program,
    send,
    send_offloaded,
    sh,
    start,
    status_field,
    stop_together,
    wait_until,
)
from packets import (
    ACK,
    DST,
    FIN,
    RST,
    SRC,
    SYN,
    as_ipv6,
    ether,
    ether6,
    icmp,
    tcp,
    udp,
    write_pcap,
)

pytestmark = pytest.mark.vm

IN, OUT = 1, 2
Sum = collections.namedtuple(
    "Sum", "iface way proto src sport dst dport packets bytes flags time until tos vlan"
)
SENDER = """
import os, socket, sys
os.sched_setaffinity(0, {int(sys.argv[1]) % os.cpu_count()})
sender = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
sender.bind(("near", 0))
frame = bytes.fromhex(sys.argv[2])
for _ in range(int(sys.argv[3])):
    sender.send(frame)
"""


def listen(interfaces, hook="auto", *count):
    return Listener([program("sums"), interfaces, hook, *count])


def sums_of(listener):
    return [Sum(*line) for line in listener.packets]


def totals(sums, key):
    result = collections.defaultdict(lambda: (0, 0))
    for one in sums:
        packets, size = result[key(one)]
        result[key(one)] = (packets + one.packets, size + one.bytes)
    return dict(result)


def flow_of(one):
    return (*one[:7], one.tos, one.vlan)


def damaged(packet, at, value):
    return packet[:at] + value + packet[at + len(value) :]


def mixed_frames(count):
    """Flows that differ in one field each, and now and then what the kernel must leave alone."""
    chance = random.Random(15)
    odd = [
        ether(icmp()),
        ether(udp(bytes(30)), vlans=[7, 8]),
        ether(udp(bytes(30), length=60), vlans=[7]),
        ether(udp(bytes(30), frag=0x2000)),
        ether(tcp(options=bytes([1] * 4))),
        ether(udp(bytes(30), length=2000)),
        ether(udp(bytes(30), length=12)),
        ether(damaged(udp(bytes(30)), 24, b"\1\0")) + bytes(9),
        ether(damaged(tcp(), 32, b"\x40")) + bytes(9),
        ether(damaged(tcp(), 32, b"\xf0")) + bytes(9),
        ether6(damaged(as_ipv6(tcp()), 0, b"\x40")),
    ]
    for _ in range(count):
        ends = {
            "src": chance.choice([SRC, DST]),
            "dst": chance.choice([SRC, DST]),
            "sport": chance.randrange(3),
            "dport": chance.randrange(20),
            "tos": (tos := chance.choice([0, 1, 0xB8])),
        }
        packet = chance.choice([tcp, udp])(bytes(chance.choice([0, 5, 6, 7, 8, 99])), **ends)
        last = chance.randrange(2)
        six = as_ipv6(
            packet, src=f"2001:db8::{last}", dst=f"2001:db8:{chance.randrange(2)}::9", tos=tos
        )
        tags = chance.choice([[], [], [0], [1], [0xE001], [4095]])
        yield chance.choice([ether(packet, tags) + bytes(3), ether6(six, tags), chance.choice(odd)])


@each_hook
def test_sums_have_the_totals_of_single_packets(veth, hook):
    summed = listen("near", hook)
    single = listen("near", "clsact", 10**9)  # a count keeps the kernel from adding up
    frames = [frame for frame in mixed_frames(600) for _ in range(4)]
    for at in range(0, len(frames), 100):
        send("near", *frames[at : at + 40])
        send("far", *frames[at + 40 : at + 100])
        time.sleep(0.01)
        wait_until(lambda: len(single.lines) > at - 200)  # noqa: B023
    expected, sums = sums_of(single.stop()), sums_of(summed.stop())
    assert summed.counts == single.counts == (2400, 1440, 960, 0)
    assert len(sums) < len(expected) == 2400
    assert totals(sums, flow_of) == totals(expected, flow_of)
    assert {one.tos for one in sums if one.packets > 1} == {0, 1, 0xB8}


@each_hook
@pytest.mark.parametrize("tpid", [0x8100, 0x88A8])
def test_the_kernel_sums_a_tag_in_the_bytes_or_beside_them(veth, hook, tpid):
    """The kernel takes the tag out of a frame that comes in, but only after XDP."""
    packets = [(udp(bytes(22)), 0x0800), (as_ipv6(tcp(bytes(10), flags=ACK)), 0x86DD)]
    frames = [ether(p, [tag], kind, tpids=[tpid]) for p, kind in packets for tag in (5, 0xA006)]
    sums = listen("near", hook)
    sums.process.send_signal(signal.SIGSTOP)
    for name in "near", "far":
        send(name, *frames * 100)
    sums.process.send_signal(signal.SIGCONT)
    expected = {
        (way, proto, vlan): (100, size)
        for way in (IN, OUT)
        for proto, size in ((17, 5000), (6, 7000))
        for vlan in (5, 6)
    }
    found = sums_of(sums.stop())
    assert totals(found, lambda one: (one.way, one.proto, one.vlan)) == expected
    assert {(one.way, one.proto, one.vlan) for one in found if one.packets > 1} == set(expected)


def totals_of_records(records):
    result = collections.Counter()
    for record in records:
        for name in "in_packets", "in_bytes", "out_packets", "out_bytes":
            result[record["local_port"], record["remote_port"], name] += record[name]
    return result


@pytest.mark.parametrize("link", ["near", pytest.param("tagged", marks=pytest.mark.devices)])
def test_flows_of_offloaded_tcp_equal_those_of_its_file(tmp_path, link):
    there, peer, size = connect_namespace(), "10.9.0.2", 1_000_000
    if link == "tagged":
        for run, parent, number in (ip, "near", 1), (there.ip, "far", 2):
            add_device(f"link add link {parent} name tagged up type vlan id 5", run=run)
            run(f"addr add 10.8.0.{number}/24 dev tagged")
        peer = "10.8.0.2"
    echo = f"""if True:
        import socket
        server = socket.create_server(("", 9))
        print(flush=True)
        with server.accept()[0] as client:
            client.sendall(client.recv({size}, socket.MSG_WAITALL))
    """
    server = start([*there.enter, sys.executable, "-c", echo], stdout=subprocess.PIPE)
    server.stdout.readline()
    flows = Listener([IPRING, "flows", "near", "--format=json", "--interval=600", "tcp"])
    sums, writer = listen("near"), attach("near", "-w", tmp_path / "file", "tcp")
    with socket.create_connection((peer, 9)) as client:
        client.sendall(bytes(size))
        assert len(client.recv(size, socket.MSG_WAITALL)) == size
    assert server.wait(60) == 0
    ip("link set dev near down")
    stop_together(flows, sums, writer)
    assert totals_of_records(flows.packets) == totals_of_records(
        json_of("flows", "-r", tmp_path / "file")
    )
    offloaded = [packet for packet in json_of("read", tmp_path / "file") if "segs" in packet]
    assert {packet["dir"] for packet in offloaded} == {"in", "out"}
    assert {one.vlan for one in sums_of(sums) if one.packets > 1} == {5 if link == "tagged" else 0}


def test_a_sum_has_its_first_time_and_all_flags_and_comes_unasked(veth):
    sums, reference = listen("near"), attach_json("near")
    sums.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: status_field(sums.process, "State")[0] == "T")
    os.sched_setaffinity(0, {min(cpus := os.sched_getaffinity(0))})
    send("near", ether(tcp(flags=RST)))  # a flow's first packet is a record
    before = time.time_ns()
    send("near", ether(tcp(flags=SYN)))
    between = time.time_ns()
    send("near", ether(tcp(flags=ACK)), ether(tcp(flags=FIN | ACK)))
    os.sched_setaffinity(0, cpus)
    sums.process.send_signal(signal.SIGCONT)
    _, only = sums_of(sums.wait_for_lines(2))
    assert only[:-4] == ("near", OUT, 6, SRC, 50312, DST, 443, 3, 120, SYN | FIN | ACK)
    assert before - 10**6 < only.time < between + 10**6
    assert reference.stop().counts == sums.stop().counts


@pytest.mark.core
@pytest.mark.parametrize("stalled", [False, True])
@pytest.mark.parametrize("assume", ["", "weak-ordering"])
@needs_batches
def test_one_flow_on_every_cpu_needs_no_ring(veth, stalled, assume, monkeypatch):
    if assume and KERNEL < (5, 12):
        pytest.skip("with weak ordering, sums need the atomics of Linux 5.12")
    pretend(monkeypatch, assume)
    sums, frame, count = listen("near,far"), ether(udp(bytes(22))), 20_000
    if stalled:
        sums.process.send_signal(signal.SIGSTOP)
    senders = [start([sys.executable, "-c", SENDER, cpu, frame.hex(), count]) for cpu in range(3)]
    assert [sender.wait(120) for sender in senders] == [0] * 3
    sums.process.send_signal(signal.SIGCONT)
    assert sums.stop().counts == (6 * count, 3 * count, 3 * count, 0)
    assert totals(sums_of(sums), lambda one: one.iface) == {
        name: (3 * count, 150 * count) for name in ("near", "far")
    }


@pytest.mark.core
@each_hook
@needs_batches
def test_short_and_colliding_flows_lose_nothing_in_a_stall(veth, hook):
    """Of 200 flows, some ten pairs hash to the same place."""
    packets = [udp(bytes(number % 10), sport=number) for number in range(100)]
    frames = [*map(ether, packets), *(ether6(as_ipv6(packet)) for packet in packets)]
    sums = listen("near", hook)
    sums.process.send_signal(signal.SIGSTOP)
    os.sched_setaffinity(0, {min(cpus := os.sched_getaffinity(0))})
    send("far", *frames * 150)
    os.sched_setaffinity(0, cpus)
    sums.process.send_signal(signal.SIGCONT)
    assert sums.stop().counts == (30_000, 30_000, 0, 0)
    assert len({flow_of(one) for one in sums_of(sums) if one.packets > 100}) == 200


def test_a_sum_ends_soon_whatever_the_latency(veth):
    """The listener allows a minute, which is longer than the wait for its lines."""
    sums = listen("near")
    send("near", *[ether(udp(bytes(8)))] * 5)
    wait_until(lambda: sum(one.packets for one in sums_of(sums)) == 5)
    assert all(one.time <= one.until <= time.time_ns() for one in sums_of(sums))


def test_flows_that_find_no_place_are_delivered_or_dropped(veth):
    add_veth("near2", "far2")
    sums = listen("near,near2")
    sent = flood(30_000, "near", "near2")
    captured, _, _, dropped = sums.stop().counts
    assert captured + dropped == sent
    assert len({one[:7] for one in sums_of(sums)}) == captured > 500


def test_a_deleted_interface_keeps_its_sums(veth):
    sums = listen("any")
    sums.process.send_signal(signal.SIGSTOP)
    send("near", *[ether(udp(bytes(22)))] * 50)
    ip("link del near")
    sums.process.send_signal(signal.SIGCONT)
    assert totals(sums_of(sums.stop()), lambda one: one.iface) == {
        "near": (50, 2500),
        "far": (50, 2500),
    }


def test_a_file_gives_a_sum_for_each_packet(tmp_path):
    write_pcap(tmp_path / "in", [ether(tcp(bytes(10))), ether(icmp())])
    lines = sh([program("sums"), tmp_path / "in", "auto"]).splitlines()
    assert [json.loads(line)[1:10] for line in lines] == [
        [0, 6, SRC, 50312, DST, 443, 1, 50, SYN],
        [0, 1, SRC, 0, DST, 0, 1, 28, 0],
    ]


V4, V6 = "remote 10.9.0.2", "remote fd00::2"


@pytest.mark.devices
@pytest.mark.parametrize(
    "tunnel",
    [
        f"vxlan id 1 dstport 4789 {V4}",
        f"vxlan id 1 dstport 7777 {V6}",
        f"geneve id 1 {V4}",
        f"gretap key 5 {V4}",
        f"gre {V4}",
        f"ipip {V4}",
        f"ip6tnl mode any encaplimit none local fd00::1 {V6}",
    ],
)
def test_an_offloaded_tunnel_packet_counts_as_on_the_wire(veth, tunnel):
    """The far end sees the segments, since near has no offloads."""
    sh("ethtool -K near tx off gso off")
    sh("sysctl -w net.ipv6.conf.near.disable_ipv6=0")
    ip("addr add 10.9.0.1/24 dev near", "addr add fd00::1/64 dev near nodad")
    add_device(f"link add name inside type {tunnel}")
    ip("addr add 10.8.0.1/24 dev inside", "link set inside arp off up")
    ip(*(f"neigh add {to} lladdr 02:00:00:00:00:09 dev near" for to in ("10.9.0.2", "fd00::2")))
    sums, offloaded = listen("near,far"), attach_json("near", "-46")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_UDP, 103, 1000)  # UDP_SEGMENT
        sender.sendto(random.Random(1).randbytes(4500), ("10.8.0.2", 9))
    wanted = 5
    if tunnel.split()[0] in ("vxlan", "geneve", "gretap"):
        send_offloaded("inside", ether(tcp(bytes(6500), tcp_options=bytes([1] * 12))), 1000)
        wanted += 7
    tunnelled = [one for one in sums_of(sums.stop()) if one.dst in ("10.9.0.2", "fd00::2")]
    seen = totals(tunnelled, lambda one: one.iface)
    assert seen["near"] == seen["far"] and seen["far"][0] == wanted
    assert any("segs" in packet for packet in offloaded.stop().packets)
