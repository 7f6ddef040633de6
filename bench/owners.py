# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The scenes with owners, which need real sockets and processes. Each gives rows of a table."""

from __future__ import annotations

import shutil
import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

import attribution
from costs import IPRING, RUNS, Cost, cost_cells, ratio_cells
from hosts import IFACE
from lanes import Contender, Load, Outcome, compare

ATTACH = (IPRING, "attach", IFACE)
COUNT = (*ATTACH, "--format", "none")
TOP = (IPRING, "top", IFACE)
CAPTURES = {
    "ipring --process none": Contender((*COUNT, "--process"), hooks_reads=True),
    "ipring none": Contender(COUNT),
    "ipring --process text": Contender((*ATTACH, "--process"), hooks_reads=True),
    "ipring text": Contender(ATTACH),
}
SCREEN, RECORDS = "ipring top, screen", "ipring top --group process"
# rustnet is at its cheapest: it looks into no payload, and prints only at its end.
RUSTNET = "rustnet --headless --output json -r 1000 --no-dpi --no-geoip --no-resolve-dns"
MONITORS = {
    SCREEN: Contender(TOP, on_terminal=True, hooks_reads=True),
    RECORDS: Contender(
        (*TOP, "--group", "process", "--format", "json"), keep_output=True, hooks_reads=True
    ),
    "nethogs": Contender(("nethogs", "-t", "-v", "2", IFACE), keep_output=True),
    "rustnet": Contender((*RUSTNET.split(), "-i", IFACE), keep_output=True),
}
READERS = {
    RECORDS: attribution.of_ipring,
    "nethogs": attribution.of_nethogs,
    "rustnet": attribution.of_rustnet,
}
PROCESSES = 10
# Where a few percent matter, many short runs even out where each start happens to place memory.
SHORT_RUNS, SHORT_SECONDS = 9, 0.5
MOST_SLOWDOWN = 0.05


def median_outcomes(runs: list[dict[str, Outcome]]) -> dict[str, Outcome]:
    return {
        name: sorted((run[name] for run in runs), key=lambda each: each.cost.total)[len(runs) // 2]
        for name in runs[0]
    }


def mean_cost(costs: list[Cost]) -> Cost:
    """Without the least and the most."""
    kernel, process, lost = zip(*sorted(costs, key=lambda cost: cost.total)[1:-1])
    return Cost(statistics.fmean(kernel), statistics.fmean(process), any(lost))


def paired_rows(
    work: str, load: Load, captures: dict[str, Contender], goal: float
) -> Iterator[str]:
    """The captures come in pairs: one with an option, and then the same without."""
    runs = [compare(captures, load, SHORT_SECONDS) for _ in range(SHORT_RUNS)]
    for names in zip(list(captures)[::2], list(captures)[1::2]):
        ours, plain = (mean_cost([run[name].cost for run in runs]) for name in names)
        costs = f"{cost_cells(names[0], ours)} | {cost_cells(names[1], plain)}"
        yield f"| {work} | {costs} | {ratio_cells(plain.total / ours.total, goal)} |"


def packet_rows(work: str, load: Load) -> Iterator[str]:
    return paired_rows(work, load, CAPTURES, 0.8)


def top_rows(work: str, load: Load) -> Iterator[str]:
    monitors = dict(MONITORS)
    if not shutil.which("rustnet"):
        del monitors["rustnet"]
    outcomes = median_outcomes([compare(monitors, load, 3, refresh=1.5) for _ in range(RUNS)])
    for name, outcome in outcomes.items():
        label, share, ratios = name, "", "| | |"
        if name == "rustnet":
            label += f", by {attribution.method_of_rustnet(outcome.output)}"
        if name in READERS:
            share = f"{attribution.right_share(READERS[name](outcome.output), outcome.carried):.2%}"
        if name not in (SCREEN, RECORDS):
            times = (outcome.cost.total / outcomes[ours].cost.total for ours in (SCREEN, RECORDS))
            ratios = " | ".join(ratio_cells(ratio, 20) for ratio in times)
        yield f"| {work} | {cost_cells(label, outcome.cost)} | {share} | {ratios} |"
    if "rustnet" not in monitors:
        yield f"| {work} | rustnet: skipped, since it is not installed | | | | | | |"


def connection_rows(work: str, load: Load) -> Iterator[str]:
    """The application has half of the bare time, and pays for all that a capture adds."""
    names = "ipring none", "ipring --process none"
    runs = []
    for _ in range(SHORT_RUNS):
        outcomes = compare({name: CAPTURES[name] for name in names}, load, SHORT_SECONDS)
        bare = outcomes[names[0]].bare_request_ns / 2
        runs.append([bare, *(bare + outcomes[name].added_request_ns for name in names)])
    runs.sort(key=lambda run: run[2] / run[1])
    bare, plain, owned = runs[SHORT_RUNS // 2]
    least, median, most = (runs[n][2] / runs[n][1] - 1 for n in (0, SHORT_RUNS // 2, -1))
    goal = f"{MOST_SLOWDOWN:.0%}" + ", **short**" * (median > MOST_SLOWDOWN)
    yield (
        f"| {work} | {bare:,.0f} | {plain:,.0f} | {owned:,.0f} | {owned / bare - 1:.1%} "
        f"| {median:.1%} ({least:.1%} to {most:.1%}) | {goal} |"
    )


def held(connections: int) -> Load:
    """Each process gets replies of another size, so that mixing up two of them shows."""
    each = connections // PROCESSES
    return Load([f"held {500 + 100 * number} {each}" for number in range(PROCESSES)], 10_000)


class Table(NamedTuple):
    head: list[str]
    rows: Callable[[str, Load], Iterator[str]]
    scenes: dict[str, Load]


# By their markers in docs/performance.md.
TABLES = {
    "owners of packets": Table(
        [
            "| Work | With | ns (kernel) | Without | ns (kernel) | Ratio | Goal |",
            "|---|---|--:|---|--:|--:|---|",
        ],
        packet_rows,
        {
            "TCP, 100 connections": held(100)._replace(requests_a_second=20_000),
            "UDP client": Load(["udp 36"], 25_000),
            "UDP server": Load(["udp 36"], 25_000, watch_server=True),
        },
    ),
    "owners in top": Table(
        [
            "| Work | Tool | ns (kernel) | Bytes with the right owner | Times the screen | Goal "
            "| Times `--group process` | Goal |",
            "|---|---|--:|--:|--:|---|--:|---|",
        ],
        top_rows,
        {"100 connections": held(100), "10,000 connections": held(10_000)},
    ),
    "owners of short connections": Table(
        [
            "| Application | No capture, ns | Capture, ns | With `--process`, ns "
            "| More than no capture | More than a capture | Goal |",
            "|---|--:|--:|--:|--:|--:|---|",
        ],
        connection_rows,
        {
            "client": Load(["short 500"], 6000),
            "server": Load(["short 500"], 6000, watch_server=True),
        },
    ),
}


def measure(only: str) -> dict[str, list[str]]:
    """Prints and returns the tables, with the scenes that have only in "TABLE: SCENE"."""
    sections = {}
    for marker, table in TABLES.items():
        chosen = [work for work in table.scenes if only in f"{marker}: {work}"]
        if chosen:
            rows = [row for work in chosen for row in table.rows(work, table.scenes[work])]
            sections[marker] = [*table.head, *rows]
            print(*sections[marker], sep="\n", flush=True)
    return sections
