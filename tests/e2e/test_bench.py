# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""ipring bench works and counts right. What it measures is for "make bench" to judge."""

import json
import os
import signal
import time

import pytest

from harness import IPRING, Listener, flood, ipring, sh, start, wait_until


def bench(*args, **options):
    done = ipring("bench", "--format", "json", *args, **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_default_contenders_capture_every_packet():
    rows = bench("--duration", 0.5)
    assert [row["contender"] for row in rows] == [
        "ipring",
        "tpacket-v3",
        "raw-socket",
        "ipring-text",
        "tcpdump",
    ]
    assert all(row["captured"] == row["sent"] > 0 and row["process_ns"] > 0 for row in rows)


@pytest.mark.parametrize(
    "args",
    ["--preset download", "--preset bulk", "--preset mix -s 0", "--size 1514 -Q out --rate 5000"],
)
def test_workloads(args):
    for row in bench("--duration", 0.3, "--contenders", "ipring,tpacket-v3", *args.split()):
        assert row["captured"] >= row["sent"] > 0 and row["dropped"] == 0
        assert ("gbit_per_s" in row) == ("bulk" in args)


def test_on_one_core_with_bars():
    cpu = min(os.sched_getaffinity(0))
    text = sh(f"taskset -c {cpu} {IPRING} bench --duration 0.3 --contenders ipring,tpacket-v3")
    assert "captured/sent" in text and "###" in text


def test_an_interruption_leaves_nothing():
    before = sh("ip link")
    process = start([IPRING, "bench"])
    pids = wait_until(
        lambda: (
            len(found := sh(f"ps -o pid= --ppid {process.pid} --pid 1").split()) > 4
            and [pid for pid in found if pid != "1"]
        )
    )
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    process.wait(10)
    wait_until(
        lambda: all(
            state[0] == "Z"
            for state in sh(f"ps -o pid=,stat= --pid 1,{','.join(pids)}").split()[3::2]
        )
    )
    assert sh("ip link") == before


def test_live_traffic_gives_no_ratio(veth):
    watcher = Listener([IPRING, "bench", "near", "--format", "json"])
    flood(1000, "far")
    rows = watcher.stop().packets
    assert [(row["contender"], row["captured"], "ratio" in row) for row in rows] == [
        ("ipring", 1000, False),
        ("tpacket-v3", 1000, False),
    ]
    assert "kernel's share" in watcher.stderr


def test_loss():
    rows = bench("--loss", "-B", "256K", "--stall", 50)
    held = {row["contender"]: row["held"] for row in rows if "held" in row}
    assert held["ipring"] >= 2 * held["tpacket-v3"] > 0
    assert any(row.get("drop_percent") for row in rows if row.get("stall_ms"))
