# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""ipring bench works and counts right. What it measures is for "make bench" to judge."""

import json
import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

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
    for name in ("ipring", "tpacket-v3"):
        row, bar = re.findall(rf"^{name} +(.*)", text, re.MULTILINE)
        if row == "too noisy":
            assert bar == row
        else:
            assert re.fullmatch(rf"#*=* {row.split()[2]}", bar) and re.search(r" (\d+)/\1$", row)


def test_a_cost_below_the_noise_is_never_negative():
    """Peers that capture nothing cost nothing, so half of their measurements fall below 0."""
    idle = [f"--peer=idle{n}=sleep 60" for n in range(5)]
    rows = bench("--preset", "bulk", "--duration", 0.3, "--contenders", "ipring", *idle)
    assert len(rows) == 6
    for row in rows:
        assert row["kernel_ns"] >= 0 and row["gbit_per_s"] <= row["bare_gbit_per_s"]
    for row in rows[1:]:
        assert row["kernel_ns"] > 0 or (row["noisy"] and "ratio" not in row)


def namespaces_held(pid):
    """The network namespaces that a process is in, or has open."""
    links = set()
    with suppress(OSError):
        for path in [Path(f"/proc/{pid}/ns/net"), *Path(f"/proc/{pid}/fd").iterdir()]:
            with suppress(OSError):
                links.add(os.readlink(path))
    return {link for link in links if link.startswith("net:")}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_leaves_nothing(how):
    """Bench works in namespaces of its own, which last as long as any process holds them."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = start([IPRING, "bench", "--duration", 60], **pipes)
    assert b"ipring: measuring\n" in process.stderr
    made = namespaces_held(process.pid) - namespaces_held(os.getpid())
    assert len(made) == 2 * (5 + 2)  # both ends of a pair for each contender, and of two bare ones
    holders = [pid for pid in os.listdir("/proc") if pid.isdigit() and namespaces_held(pid) & made]
    assert len(holders) >= 1 + 5
    process.send_signal(how)
    assert process.wait(10) == -how
    wait_until(lambda: not any(namespaces_held(pid) & made for pid in holders))
    assert process.stdout.read() == b""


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
