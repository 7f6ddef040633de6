# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Measures the scenes whose traffic "ipring bench" makes."""

from __future__ import annotations

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import charts
from costs import BUILD, IPRING, RUNS, SECONDS, WRITE, Cost, cost_row, median_cost, write_back_ns
from scenes import BUILT_IN, COLLECTED, COMMANDS, HEADLINE, Scene

Row = dict[str, Any]


def bench(*options: str) -> list[Row]:
    environment = {**os.environ, "PYTHON": sys.executable, "PYTHONPATH": str(BUILD / "python")}
    done = subprocess.run(
        [IPRING, "bench", "--format", "json", *options],
        capture_output=True,
        text=True,
        env=environment,
    )
    if done.returncode:
        sys.exit(done.stderr)
    return [json.loads(line) for line in done.stdout.splitlines()]


def collected(path: Path) -> int:
    """The packets that an exporter's records told of, as peers/collected.py counts them."""
    deadline = time.monotonic() + 30
    while not path.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    return int(path.read_text())


def run_once(scene: Scene, directory: Path) -> dict[str, Cost]:
    names = list(dict.fromkeys(name for pair in scene.pairs for name in (pair.ours, pair.peer)))
    names.sort(key=lambda name: name not in BUILT_IN)
    built_in = [BUILT_IN[name] for name in names if name in BUILT_IN] or ["ipring"]
    options = [
        *scene.options.split(),
        "--duration",
        str(SECONDS * scene.stretch),
        "--contenders",
        ",".join(built_in),
    ]
    readers, outputs = [], {}
    for number, name in enumerate(name for name in names if name in COMMANDS):
        out = outputs[name] = directory / str(number)
        if "pipe" in scene.name:
            os.mkfifo(out)
            readers.append(subprocess.Popen(["cat", out], stdout=subprocess.DEVNULL))
        options += ["--peer", f"{name}={COMMANDS[name].format(out=shlex.quote(str(out)))}"]
    os.sync()
    try:
        rows = bench(*options)[-len(names) :]
    finally:
        for reader in readers:
            reader.kill()
            reader.wait()
    for name, row in zip(names, rows):
        # In the foreground, softflowd ends without exporting its last second or two.
        exports = COMMANDS.get(name, "").startswith(COLLECTED)
        if exports and collected(outputs.pop(name)) < row["sent"] / 2:
            row["captured"] = 0
    write_back = {name: write_back_ns(out) for name, out in outputs.items() if out.is_file()}
    return {
        name: Cost(
            row["kernel_ns"],
            row["process_ns"] + write_back.get(name, 0) / row["sent"],
            row.get("captured", row["sent"]) < row["sent"] and "nothing" not in name,
        )
        for name, row in zip(names, rows)
    }


def scene_rows(scene: Scene) -> Iterator[str]:
    runs = []
    for _ in range(scene.worst_of or RUNS):
        with tempfile.TemporaryDirectory(dir=BUILD) as directory:
            runs.append(run_once(scene, Path(directory)))
    costs = {name: median_cost(run[name] for run in runs) for name in runs[0]}
    for ours, peer, goal in scene.pairs:
        worst = min(runs, key=lambda run: (not run[ours].lost, run[peer].total / run[ours].total))
        yield cost_row(scene.name, ours, peer, goal, worst if scene.worst_of else costs)
    if WRITE and scene.name == HEADLINE:
        shares = {name: (cost.kernel, cost.process) for name, cost in costs.items()}
        charts.draw_costs(shares, Path("docs/cpu.svg"))


def loss_rows() -> Iterator[str]:
    loss = bench("--loss")
    held = {(row["buffer"], row["contender"]): row["held"] for row in loss if "held" in row}
    for size in sorted({size for size, _ in held}):
        ours, theirs = held[size, "ipring"], held[size, "tpacket-v3"]
        yield f"| {size >> 10:,} KiB | {ours:,} | {theirs:,} | {ours / theirs:.2f} |"
    if WRITE:
        charts.draw_losses(loss, Path("docs/loss.svg"))
