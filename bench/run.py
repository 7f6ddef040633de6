# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""run.py [WORD]: measures the scenes, and rewrites the table and the charts in docs/."""

from __future__ import annotations

import contextlib
import json
import os
import platform
import re
import shlex
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import charts
import files
import names
import owners
from costs import BUILD, IPRING, RUNS, Cost, cost_cells, ratio_cells, write_back_ns
from scenes import BUILT_IN, COLLECTED, COMMANDS, HEADLINE, SCENES, Pair, Scene

SECONDS = 4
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
        str(SECONDS),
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
    filtering = "nothing" in scene.name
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
            row.get("captured", row["sent"]) < row["sent"] and not filtering,
        )
        for name, row in zip(names, rows)
    }


def measure(scene: Scene) -> dict[str, Cost]:
    """Each start places a capture's memory anew, which moves its cost by 10 ns or so."""
    runs = []
    for _ in range(RUNS):
        with tempfile.TemporaryDirectory(dir=BUILD) as directory:
            runs.append(run_once(scene, Path(directory)))
    return {
        name: sorted((run[name] for run in runs), key=lambda cost: cost.total)[RUNS // 2]
        for name in runs[0]
    }


@contextlib.contextmanager
def capturing(names: str, hook: str) -> Iterator[dict[str, float]]:
    """Yields a dict that gets the milliseconds of starting and of ending."""
    times, start = {}, time.monotonic()
    command = [IPRING, "attach", names, "--hook", hook]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        next(line for line in process.stderr if "listening on" in line)
        times["start"] = 1000 * (time.monotonic() - start)
        yield times
        start = time.monotonic()
        process.send_signal(signal.SIGINT)
        next(line for line in process.stderr if "packets captured" in line)
        times["last line"] = 1000 * (time.monotonic() - start)
    times["exit"] = 1000 * (time.monotonic() - start)


def time_deleting() -> float:
    """Of a veth whose peer is in a container, in ms."""
    times = []
    with subprocess.Popen(["unshare", "--net", "cat"], stdin=subprocess.PIPE) as container:
        for _ in range(21):
            time.sleep(0.05)
            ip(f"link add name visitor type veth peer name eth0 netns {container.pid}")
            time.sleep(0.05)
            start = time.monotonic()
            ip("link del visitor")
            times.append(1000 * (time.monotonic() - start))
    return statistics.median(times)


def ip(*commands: str) -> None:
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands) + "\n", text=True, check=True)


def time_attaching() -> list[str]:
    """In the namespace that this script runs in."""
    lines = [
        "| Hook | Interfaces | Start to listening | Signal to last line | Signal to exit "
        "| Deleting a veth |",
        "|---|--:|--:|--:|--:|--:|",
        f"| no capture | | | | | {time_deleting():.0f} ms |",
    ]
    for count in (1, 1001):
        ip(*(f"link add name a{n} type veth peer name b{n}" for n in range(count // 2)))
        for hook in ("tcx", "clsact", "xdp-generic"):
            with capturing("any", hook) as times:
                deleting = time_deleting()
            cells = " | ".join(f"{ms:,.0f} ms" for ms in (*times.values(), deleting))
            lines.append(f"| {hook} | {count:,} | {cells} |")
    return lines


def time_reader() -> list[str]:
    """Against a fake kernel side, since no machine at hand has this many CPUs."""
    runs: dict[int, list[float]] = {cpus: [] for cpus in (2, 16, 64, 256)}
    for _ in range(3 * RUNS):
        for cpus, times in runs.items():
            times.append(float(subprocess.check_output([BUILD / "bench/reader", str(cpus)])))
    lines = ["| CPUs | Reader's ns a packet | Times that at 2 | Goal |", "|--:|--:|--:|---|"]
    for cpus, times in runs.items():
        cost = statistics.median(times)
        ratio = cost / statistics.median(runs[2])
        goal = "at most 3" + ", **short**" * (ratio > 3) if cpus == 64 else ""
        lines.append(f"| {cpus} | {cost:.1f} | {ratio:.2f} | {goal} |")
    return lines


def table_row(work: str, pair: Pair, costs: dict[str, Cost]) -> str:
    both = " | ".join(cost_cells(name, costs[name]) for name in (pair.ours, pair.peer))
    ratio = costs[pair.peer].total / costs[pair.ours].total
    return f"| {work} | {both} | {ratio_cells(ratio, pair.goal)} |"


def held_lines(loss: list[Row]) -> list[str]:
    held = {(row["buffer"], row["contender"]): row["held"] for row in loss if "held" in row}
    lines = ["| Buffer | ipring holds | TPACKET_V3 holds | Ratio |", "|--:|--:|--:|--:|"]
    for size in sorted({size for size, _ in held}):
        ours, theirs = held[size, "ipring"], held[size, "tpacket-v3"]
        lines.append(f"| {size >> 10:,} KiB | {ours:,} | {theirs:,} | {ours / theirs:.2f} |")
    return lines


def machine() -> str:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text()) or [
        platform.machine()
    ]
    kernel = platform.release().split("-")[0]
    return f"Measured on {os.cpu_count()} cores of {model[0]}, Linux {kernel}."


def without_goals(lines: list[str]) -> Iterator[str]:
    """Goals are for whoever runs this. The manual has only what was measured."""
    goals: list[bool] = []
    for line in lines:
        cells = line.split("|")
        if len(cells) > 1 and not goals:
            goals = [cell.strip() == "Goal" for cell in cells]
        yield "|".join(cell for cell, goal in zip(cells, goals or [False]) if not goal)


def publish(sections: dict[str, list[str]]) -> None:
    page = Path("docs/performance.md")
    text = page.read_text()
    for name, measured in sections.items():
        lines = without_goals(measured)
        before, marker, rest = text.partition(f"<!-- {name} -->\n")
        text = before + marker + "\n".join(lines) + "\n" + rest[rest.index("<!-- end -->") :]
    page.write_text(text)


def main(only: str) -> None:
    table = [
        machine(),
        "",
        "| Work | Ours | ns (kernel) | Peer | ns (kernel) | Ratio | Goal |",
        "|---|---|--:|---|--:|--:|---|",
    ]
    results = {}
    for scene in [*SCENES, *files.SCENES]:
        if only in scene.name:
            of_file = files.MEASURES.get(scene.name)
            results[scene.name] = of_file() if of_file else measure(scene)
            table += [table_row(scene.name, pair, results[scene.name]) for pair in scene.pairs]
            print(*table[-len(scene.pairs) :], sep="\n", flush=True)
    for row in names.rows(only):
        table.append(row)
        print(row, flush=True)
    of_owners = owners.measure(only)
    if only == "attaching":
        print(*time_attaching(), sep="\n")
    if only == "reader":
        print(*time_reader(), sep="\n")
    if only:
        return
    loss = bench("--loss")
    charts.draw_costs(
        {name: (cost.kernel, cost.process) for name, cost in results[HEADLINE].items()},
        Path("docs/cpu.svg"),
    )
    charts.draw_losses(loss, Path("docs/loss.svg"))
    publish(
        {
            "costs": table,
            **of_owners,
            "reader": time_reader(),
            "held": held_lines(loss),
            "attaching": time_attaching(),
        }
    )


main(" ".join(sys.argv[1:]))
