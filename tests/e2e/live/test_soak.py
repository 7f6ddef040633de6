# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Counts, order and resources under load and abuse. "make soak" sends 100 million packets."""

import itertools
import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import (
    SLOWDOWN,
    Listener,
    add_veth,
    each_tc_hook,
    ip,
    pretend,
    program,
    sh,
    start_flood,
    status_field,
    wait_until,
)

PACKETS = int(os.environ.get("IPRING_SOAK_PACKETS", 3_000_000 / SLOWDOWN**2))
pytestmark = [pytest.mark.alone, pytest.mark.vm, pytest.mark.timeout(900)]


def resources(process):
    return int(status_field(process, "RssAnon")[0]), len(os.listdir(f"/proc/{process.pid}/fd"))


def programs_of(process):
    """The ids of its BPF programs. Each lasts as long as any hook has it."""
    infos = "".join(path.read_text() for path in Path(f"/proc/{process.pid}/fdinfo").iterdir())
    return set(re.findall(r"^prog_id:\s+(\d+)", infos, re.M))


def disturb(auditor, turn):
    """The far end flaps: outgoing packets pass the hook whether or not anyone takes them."""
    ip(f"link set dev far{turn % 2} {'down' if turn % 4 < 2 else 'up'}")
    add_veth("visitor", "visitor2")
    auditor.send_signal(signal.SIGSTOP)
    time.sleep(0.05)
    auditor.send_signal(signal.SIGCONT)
    ip("link del visitor")
    time.sleep(0.1)


def soak(hook, snaplen, packets):
    senders = [f"near{number}" for number in range(max(len(os.sched_getaffinity(0)), 2))]
    for name in senders:
        add_veth(name, name.replace("near", "far"))
    auditor = Listener([program("audit"), "any", hook, snaplen])
    memory, descriptors = resources(auditor.process)
    flood = start_flood(packets // len(senders), *senders)
    for turn in itertools.takewhile(lambda _: flood.poll() is None, itertools.count()):
        disturb(auditor.process, turn)
    wait_until(lambda: resources(auditor.process)[1] <= descriptors)
    assert resources(auditor.process)[0] - memory < 512
    programs = programs_of(auditor.process)
    captured, dropped, faults = map(int, auditor.stop().stdout.split())
    print(f"{captured} captured, {dropped} dropped")
    assert captured > 0 and (captured + dropped, faults) == (int(flood.stdout.read()), 0)
    assert programs
    wait_until(lambda: not programs & set(re.findall(r"^(\d+):", sh("bpftool prog"), re.M)))


@pytest.mark.core
@each_tc_hook
def test_soak(hook):
    soak(hook, 0, PACKETS)


@pytest.mark.parametrize("assume", ["", "weak-ordering", "weak-ordering,no-atomics"])
def test_the_paths_of_other_cpus_with_whole_packets(monkeypatch, assume):
    pretend(monkeypatch, assume)
    soak("auto", 262144, min(PACKETS // 3, 1_000_000))
