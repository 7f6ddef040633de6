# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What all scenes share: the build, the settings of bench.mk, and the cost of a packet."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

BUILD = Path(os.environ["IPRING_BUILD"])
IPRING = str(BUILD / "ipring")
RUNS, SECONDS = int(os.environ["RUNS"]), float(os.environ["DURATION"])
WRITE = os.environ["WRITE"] not in ("", "0")


class Cost(NamedTuple):
    kernel: float
    process: float
    lost: bool = False

    @property
    def total(self) -> float:
        return self.kernel + self.process


def median_cost(costs: Iterable[Cost]) -> Cost:
    """Each start places a capture's memory anew, which moves its cost by 10 ns or so."""
    ordered = sorted(costs, key=lambda cost: cost.total)
    return ordered[len(ordered) // 2]._replace(lost=any(cost.lost for cost in ordered))


def cost_cells(name: str, cost: Cost) -> str:
    return f"{name}{' (lost packets)' * cost.lost} | {cost.total:,.0f} ({cost.kernel:,.0f})"


def ratio_cells(ratio: float, goal: float | None) -> str:
    verdict = "" if not goal else f"{goal:g}" + ", **short**" * (round(ratio, 2) < goal)
    return f"{ratio:,.{2 if ratio < 10 else 0}f} | {verdict}"


def cost_row(work: str, ours: str, peer: str, goal: float | None, costs: dict[str, Cost]) -> str:
    both = " | ".join(cost_cells(name, costs[name]) for name in (ours, peer))
    return f"| {work} | {both} | {ratio_cells(costs[peer].total / costs[ours].total, goal)} |"


def kernel_threads_ns() -> int:
    """The CPU time of the kernel's own threads, which write back files and their journal."""
    total = 0
    for pid in Path("/proc/2/task/2/children").read_text().split():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            total += int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])
    return total


def write_back_ns(path: Path) -> int:
    """The CPU time that it takes to get what is left of the file onto the disk."""
    start = kernel_threads_ns() + time.process_time_ns()
    with open(path, "rb") as file:
        os.fsync(file.fileno())
    return max(0, kernel_threads_ns() + time.process_time_ns() - start)
