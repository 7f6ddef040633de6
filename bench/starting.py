# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""How long it takes to start and to stop, in the network namespace that this script runs in."""

from __future__ import annotations

import contextlib
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from costs import IPRING, RUNS
from scenes import NOTHING

STARTS = 3 * RUNS
GOAL_MS = {"no filter": 33, "a filter": 60}


def ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)


@contextlib.contextmanager
def veth_pairs(count: int) -> Iterator[None]:
    ip(*(f"link add name a{n} group 7 type veth peer name b{n}" for n in range(count)))
    try:
        yield
    finally:
        if count:
            ip("link del group 7")


@contextlib.contextmanager
def capturing(*words: str) -> Iterator[dict[str, float]]:
    """Yields a dict that gets the milliseconds of starting and of ending."""
    times, start = {}, time.monotonic()
    command = [IPRING, "attach", *words]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as process:

        def ms_until(text: str) -> float:
            assert process.stderr
            if not any(text in line for line in process.stderr):
                sys.exit(f"{command} ended before it said '{text}'")
            return 1000 * (time.monotonic() - start)

        times["start"] = ms_until("listening on")
        try:
            yield times
        finally:
            start = time.monotonic()
            process.send_signal(signal.SIGINT)
        times["last line"] = ms_until("packets captured")
    times["exit"] = 1000 * (time.monotonic() - start)


def start_rows() -> Iterator[str]:
    with veth_pairs(1):
        ip("link set a0 up", "link set b0 up")
        for work, words in ("no filter", []), ("a filter", [NOTHING]):
            starts = []
            for _ in range(STARTS):
                with capturing("a0", *words) as times:
                    starts.append(times["start"])
            ms = statistics.median(starts)
            goal = f"at most {GOAL_MS[work]} ms" + ", **short**" * (ms > GOAL_MS[work])
            yield f"| `attach` with {work} | {ms:.0f} ms | {goal} |"


def time_deleting() -> float:
    """Of a veth whose peer is in a container, in ms."""
    times = []
    with subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE) as container:
        for _ in range(RUNS):
            time.sleep(0.05)
            ip(f"link add name visitor type veth peer name eth0 netns {container.pid}")
            time.sleep(0.05)
            start = time.monotonic()
            ip("link del visitor")
            times.append(1000 * (time.monotonic() - start))
    return statistics.median(times)


def hook_rows() -> Iterator[str]:
    yield f"| no capture | | | | | {time_deleting():.0f} ms |"
    for count in (1, 101):
        with veth_pairs(count // 2):
            for hook in ("tcx", "clsact", "xdp-generic"):
                with capturing("any", "--hook", hook) as times:
                    deleting = time_deleting()
                cells = " | ".join(f"{ms:,.0f} ms" for ms in (*times.values(), deleting))
                yield f"| {hook} | {count:,} | {cells} |"
