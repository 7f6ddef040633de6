# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What all scenes share: the build to measure, and the cost of a packet."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import NamedTuple

BUILD = Path(os.environ["IPRING_BUILD"])
IPRING = str(BUILD / "ipring")
RUNS = 3


class Cost(NamedTuple):
    kernel: float
    process: float
    lost: bool = False

    @property
    def total(self) -> float:
        return self.kernel + self.process


def cost_cells(name: str, cost: Cost) -> str:
    return f"{name}{' (lost packets)' * cost.lost} | {cost.total:,.0f} ({cost.kernel:,.0f})"


def ratio_cells(ratio: float, goal: float | None) -> str:
    verdict = "" if not goal else f"{goal:g}" + ", **short**" * (round(ratio, 2) < goal)
    return f"{ratio:,.{2 if ratio < 10 else 0}f} | {verdict}"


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
