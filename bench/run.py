# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Measures the scenes that ONLY chooses. With WRITE, it renews their rows and charts in docs/."""

from __future__ import annotations

import os
import platform
import re
import statistics
import subprocess
import sys
import time
import traceback
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import drops
import files
import live
import names
import owners
import starting
from costs import BUILD, RUNS, SECONDS, WRITE
from page import Table, head_of, renewed
from scenes import SCENES

PAGE = Path("docs/performance.md")


def reader_rows() -> Iterator[str]:
    """Against a fake kernel side, since no machine at hand has this many CPUs."""
    runs: dict[int, list[float]] = {cpus: [] for cpus in (2, 16, 64, 256)}
    for _ in range(3 * RUNS):
        for cpus, times in runs.items():
            times.append(float(subprocess.check_output([BUILD / "bench/reader", str(cpus)])))
    for cpus, times in runs.items():
        cost = statistics.median(times)
        ratio = cost / statistics.median(runs[2])
        goal = "at most 3" + ", **short**" * (ratio > 3) if cpus == 64 else ""
        yield f"| {cpus} | {cost:.1f} | {ratio:.2f} | {goal} |"


TABLES = [
    Table(
        "costs",
        "| Work | Ours | ns (kernel) | Peer | ns (kernel) | Ratio | Goal |",
        f"Runs: {RUNS}, each of a whole file or {SECONDS:g} s of traffic "
        f"({3 * SECONDS:g} s for the download).",
        {
            **{scene.name: partial(live.scene_rows, scene) for scene in SCENES},
            **{scene.name: partial(files.scene_rows, scene) for scene in files.SCENES},
            **names.SCENES,
        },
    ),
    *owners.TABLES,
    *drops.TABLES,
    Table(
        "reader",
        "| CPUs | Reader's ns a packet | Times that at 2 | Goal |",
        f"Runs: {3 * RUNS}.",
        {"many CPUs": reader_rows},
    ),
    Table(
        "held",
        "| Buffer | ipring holds | TPACKET_V3 holds | Ratio |",
        "Runs: 1.",
        {"loss": live.loss_rows},
    ),
    Table(
        "starting",
        "| Work | Start to listening | Goal |",
        f"Runs: {starting.STARTS}.",
        {"start to listening": starting.start_rows},
    ),
    Table(
        "attaching",
        "| Hook | Interfaces | Start to listening | Signal to last line | Signal to exit "
        "| Deleting a veth |",
        f"Runs: 1, and {RUNS} of deleting.",
        {"each hook": starting.hook_rows},
    ),
]


def machine() -> str:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [
        platform.machine()
    ]
    kernel = platform.release().split("-")[0]
    return f"Measured on {os.cpu_count()} cores of {model[0]}, Linux {kernel}."


def play(table: Table, scene: str) -> None:
    rows = list(table.scenes[scene]())
    print(*rows, sep="\n", flush=True)
    if WRITE:
        caption = f"{machine()} {table.method}"
        PAGE.write_text(renewed(PAGE.read_text(), table, scene, caption, rows))


def main(only: str) -> None:
    if RUNS < 1 or SECONDS <= 0:
        sys.exit("RUNS and DURATION must be above 0")
    every = {
        f"{table.marker}: {scene}": (table, scene) for table in TABLES for scene in table.scenes
    }
    chosen = [name for name in every if any(word in name for word in only.split("|"))]
    if not chosen:
        sys.exit("\n  ".join([f"ONLY: no scene has '{only}' in its name. They are:", *every]))
    failed, shown, start = [], None, time.monotonic()
    for number, name in enumerate(chosen, 1):
        table, scene = every[name]
        if table is not shown:
            print(f"\n{machine()} {table.method}\n", *head_of(table), sep="\n", flush=True)
            shown = table
        print(f"[{number}/{len(chosen)}, {time.monotonic() - start:.0f} s] {name}", file=sys.stderr)
        try:
            play(table, scene)
        except (Exception, SystemExit):
            traceback.print_exc(limit=-1)
            failed.append(name)
    if failed:
        sys.exit("\n  ".join(["These scenes failed, and keep their old rows:", *failed]))


if __name__ == "__main__":
    main(os.environ["ONLY"])
