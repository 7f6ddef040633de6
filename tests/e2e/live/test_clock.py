# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""-j host_lowprec: times are coarser, and nothing else changes."""

import collections
import datetime
import ipaddress
import os
import time

import pytest

from harness import (
    Namespace,
    add_veth,
    attach_json,
    each_hook,
    flood,
    ids,
    ip,
    ipring,
    needs_batches,
    only_error,
    python_sniffer,
    send,
    sh,
    stop_together,
)
from packets import ether, numbered, udp

pytestmark = pytest.mark.vm
LOW = "-j", "host_lowprec"


def times(packets):
    def nanoseconds(text):
        seconds = datetime.datetime.fromisoformat(text[:19] + "+00:00").timestamp()
        return int(seconds) * 10**9 + int(text[20:29])

    return [nanoseconds(packet["time"]) for packet in packets]


@pytest.mark.core
@pytest.mark.parametrize("snaplen", ["headers", "0"])
@needs_batches
def test_counts_are_exact_and_each_cpu_keeps_its_order(snaplen):
    names = ["near0", "near1"]
    for name in names:
        add_veth(name, name.replace("near", "far"))
    listener = attach_json(",".join(names), *LOW, "-s", snaplen, "--latency", 5)
    sent = flood(20000, *names)
    packets = listener.stop().packets
    assert (len(packets), listener.counts.dropped) == (sent, 0)
    stamps = times(packets)
    assert stamps == sorted(stamps) and len(set(stamps)) < sent / 2
    numbers = collections.defaultdict(list)
    for packet in packets:
        numbers[packet["sport"]].append(int(ipaddress.ip_address(packet["src"])))
    assert list(numbers.values()) == [list(range(20000))] * 2


@each_hook
def test_a_time_is_never_late_and_moves_on_with_the_tick(veth, hook):
    listener, bounds = attach_json("near", *LOW, "--hook", hook), []
    for frame in numbered(3) + [ether(udp(bytes(1400), id=3))]:
        time.sleep(0.05)
        before = time.time_ns()
        send("far", frame)
        listener.wait_for_lines(len(bounds) + 1)
        bounds.append((before - 10**6, time.time_ns()))
    assert all(low < at < high for at, (low, high) in zip(times(listener.stop().packets), bounds))


def test_an_interface_that_leaves_or_comes_loses_and_gains_nothing(veth):
    there = Namespace()
    add_veth("goes", "stays")
    low, precise = attach_json("any", "-Qout", *LOW), attach_json("any", "-Qout")
    send("goes", *numbered(3))
    ip(f"link set goes netns {there.pid}")
    there.ip("link set goes up", "addr add 10.9.0.2/24 dev goes")
    there.ip("neigh add 10.9.0.1 lladdr 2:0:0:0:0:1 dev goes")
    sh([*there.enter, "bash", "-c", "echo >/dev/udp/10.9.0.1/9"])
    send("near", ether(udp(id=3)))
    stop_together(low, precise)
    assert ids(low.packets) == ids(precise.packets) == [0, 1, 2, 3]


def test_another_type_is_refused():
    only_error(ipring("-i", "lo", "-j", "adapter"), 2, "adapter", "host_lowprec")


def test_python(veth):
    os.sched_setaffinity(0, {min(cpus := os.sched_getaffinity(0))})
    try:
        with python_sniffer("near", time_stamp_type="host_lowprec", count=1000) as sniffer:
            send("far", *numbered(1000))
            packets = list(sniffer)
    finally:
        os.sched_setaffinity(0, cpus)
    assert [packet.id for packet in packets] == list(range(1000))
    assert len({packet.time_ns for packet in packets}) < 500
    with pytest.raises(ValueError, match="time_stamp_type"):
        python_sniffer("near", time_stamp_type="adapter")
