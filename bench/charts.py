# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The two charts of the README."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "ipring", "font.size": 10})
matplotlib.rcParams.update({"axes.spines.top": False, "axes.spines.right": False})
OURS, THEIRS = ("#0b6e4f", "#7fcbb0"), ("#555b66", "#b9bec7")


def save(figure: Any, path: Path) -> None:
    figure.savefig(path, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))


def draw_costs(costs: dict[str, tuple[float, float]], path: Path) -> None:
    figure = Figure(figsize=(8, 3.9), layout="constrained")
    axes = figure.subplots()
    for name, (kernel, process) in sorted(costs.items(), key=lambda item: -sum(item[1])):
        dark, light = OURS if name.startswith("ipring") else THEIRS
        label = name.replace("ipring,", "ipring C handlers,")
        axes.barh(label, kernel, color=dark)
        bar = axes.barh(label, process, left=kernel, color=light)
        axes.bar_label(bar, [f"{kernel + process:,.0f}"], padding=4)
    axes.margins(x=0.08, y=0.02)
    axes.set_title("CPU for each 64-byte packet: less is better", loc="left")
    axes.set_xlabel("ns; dark is the kernel's packet path, light is the process")
    save(figure, path)


def draw_losses(rows: list[dict[str, Any]], path: Path) -> None:
    steps = [row for row in rows if "drop_percent" in row and row["stall_ms"]]
    sizes = sorted({row["buffer"] for row in steps})
    figure = Figure(figsize=(8, 2.9), layout="constrained")
    panels = figure.subplots(1, len(sizes), sharex=True, sharey=True)
    for axes, size in zip(panels, sizes):
        for name, label, colour in (
            ("tpacket-v3", "TPACKET_V3", "#8a909b"),
            ("ipring", "ipring", OURS[0]),
        ):
            points = [
                (row["rate"] / 1000, row["drop_percent"])
                for row in steps
                if (row["contender"], row["buffer"]) == (name, size)
            ]
            axes.plot(*zip(*sorted(points)), marker="o", markersize=3, color=colour, label=label)
        axes.set_title(f"{size / 2**20:g} MiB buffer", fontsize=10)
    panels[0].set_ylabel("% dropped")
    panels[-1].legend(frameon=False, loc="upper left")
    figure.supxlabel("thousand packets a second", fontsize=10)
    figure.suptitle(f"Loss when the reader stalls for {steps[0]['stall_ms']} ms", x=0.01, ha="left")
    save(figure, path)
