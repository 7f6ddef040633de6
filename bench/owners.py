# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The scenes with owners, which need real sockets and processes. Each gives rows of a table."""

from __future__ import annotations

import math
import shutil
from collections.abc import Callable, Iterator
from functools import partial

import attribution
from costs import IPRING, RUNS, SECONDS, cost_cells, cost_row, median_cost, ratio_cells
from hosts import IFACE
from lanes import IDLE, OWNERS, SWITCHES, Contender, Load, Outcome, compare, off_and_on
from page import Scenes, Table

ATTACH = (IPRING, "attach", IFACE)
COUNT = (*ATTACH, "--format", "none")
TOP = (IPRING, "top", IFACE)
CAPTURES = {
    "ipring --process none": OWNERS,
    "ipring none": Contender(COUNT),
}
SCREEN, RECORDS = "ipring top, screen", "ipring top --group process"
# rustnet is at its cheapest: it looks into no payload, and prints only at its end.
RUSTNET = "rustnet --headless --output json -r 1000 --no-dpi --no-geoip --no-resolve-dns"
MONITORS = {
    SCREEN: Contender(TOP, on_terminal=True, hooks_all=True),
    RECORDS: Contender(
        (*TOP, "--group", "process", "--format", "json"), keep_output=True, hooks_all=True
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
OVER_NETHOGS = {"100 connections": 3, "10,000 connections": 5}
TOP_SECONDS = math.ceil(SECONDS)  # so that each tool refreshes equally often
MOST_SLOWDOWN = 0.05
MOST_FOR_A_FLOW_NS = 300


def median_outcomes(runs: list[dict[str, Outcome]]) -> dict[str, Outcome]:
    return {
        name: sorted((run[name] for run in runs), key=lambda each: each.cost.total)[len(runs) // 2]
        for name in runs[0]
    }


def paired_rows(
    work: str, load: Load, captures: dict[str, Contender], goal: float
) -> Iterator[str]:
    """There are two captures: one with an option, and then the same without."""
    runs = [compare(captures, load, SECONDS) for _ in range(RUNS)]
    costs = {name: median_cost(run[name].cost for run in runs) for name in captures}
    ours, plain = captures
    yield cost_row(work, ours, plain, goal, costs)


def packet_rows(work: str, load: Load) -> Iterator[str]:
    """Within 1.2 times for bulk, and else 1.5."""
    return paired_rows(work, load, CAPTURES, 0.83 if "bulk" in work else 0.67)


def top_rows(work: str, load: Load) -> Iterator[str]:
    monitors = dict(MONITORS)
    if not shutil.which("rustnet"):
        del monitors["rustnet"]
    outcomes = median_outcomes(
        [compare(monitors, load, TOP_SECONDS, refresh=1.5) for _ in range(RUNS)]
    )
    for name, outcome in outcomes.items():
        label, share, ratios = name, "", "| | |"
        if name == "rustnet":
            label += f", by {attribution.method_of_rustnet(outcome.output)}"
        if name in READERS:
            share = f"{attribution.right_share(READERS[name](outcome.output), outcome.carried):.2%}"
        if name not in (SCREEN, RECORDS):
            goal = OVER_NETHOGS[work] if name == "nethogs" else None
            times = (outcome.cost.total / outcomes[ours].cost.total for ours in (SCREEN, RECORDS))
            ratios = " | ".join(ratio_cells(ratio, goal) for ratio in times)
        yield f"| {work} | {cost_cells(label, outcome.cost)} | {share} | {ratios} |"
    if "rustnet" not in monitors:
        yield f"| {work} | rustnet: skipped, since it is not installed | | | | | | |"


def connection_rows(work: str, load: Load) -> Iterator[str]:
    """The application has half of the bare time, and pays for all that a capture adds."""
    names = "ipring none", "ipring --process none"
    runs = []
    for _ in range(RUNS):
        outcomes = compare(CAPTURES, load, SECONDS)
        bare = outcomes[names[0]].bare_request_ns / 2
        runs.append([bare, *(bare + outcomes[name].added_request_ns for name in names)])
    runs.sort(key=lambda run: run[2] / run[1])
    bare, plain, owned = runs[RUNS // 2]
    least, median, most = (runs[n][2] / runs[n][1] - 1 for n in (0, RUNS // 2, -1))
    goal = f"{MOST_SLOWDOWN:.0%}" + ", **short**" * (median > MOST_SLOWDOWN)
    yield (
        f"| {work} | {bare:,.0f} | {plain:,.0f} | {owned:,.0f} | {owned / bare - 1:.1%} "
        f"| {median:.1%} ({least:.1%} to {most:.1%}) | {goal} |"
    )


def unwatched_rows(work: str, load: Load) -> Iterator[str]:
    elsewhere = Contender((IPRING, "attach", IDLE, "--format", "none", "--process"))
    bare, added = off_and_on(elsewhere, load._replace(to_container=True), same_host=True)
    median = added[SWITCHES // 2]
    most, goal = MOST_SLOWDOWN * bare, f"{MOST_SLOWDOWN:.0%}"
    if "new flow" in work:
        most, goal = MOST_FOR_A_FLOW_NS, f"{MOST_FOR_A_FLOW_NS} ns"
    yield (
        f"| {work} | {bare:,.0f} | {median:,.0f} ({added[0]:,.0f} to {added[-1]:,.0f}) "
        f"| {median / bare:.1%} | {goal}{', **short**' * (median > most)} |"
    )


def held(connections: int) -> Load:
    """Each process gets replies of another size, so that mixing up two of them shows."""
    each = connections // PROCESSES
    return Load([f"held {500 + 100 * number} {each}" for number in range(PROCESSES)], 10_000)


def scenes(rows: Callable[[str, Load], Iterator[str]], loads: dict[str, Load]) -> Scenes:
    return {work: partial(rows, work, load) for work, load in loads.items()}


TABLES = [
    Table(
        "owners of packets",
        "| Work | With | ns (kernel) | Without | ns (kernel) | Ratio | Goal |",
        f"Runs: {RUNS} of {SECONDS:g} s.",
        scenes(
            packet_rows,
            {
                "TCP, 100 connections": held(100)._replace(requests_a_second=20_000),
                "bulk TCP": Load(["held 16406 20"], 10_000),
                "UDP server": Load(["udp 36"], 25_000, watch_server=True),
            },
        ),
    ),
    Table(
        "owners in top",
        "| Work | Tool | ns (kernel) | Bytes with the right owner | Times the screen | Goal "
        "| Times `--group process` | Goal |",
        f"Runs: {RUNS} of {TOP_SECONDS} s.",
        scenes(top_rows, {"100 connections": held(100), "10,000 connections": held(10_000)}),
    ),
    Table(
        "owners of short connections",
        "| Application | No capture, ns | Capture, ns | With `--process`, ns "
        "| More than no capture | More than a capture | Goal |",
        f"Runs: {RUNS} of {SECONDS:g} s.",
        scenes(connection_rows, {"server": Load(["short 500"], 6000, watch_server=True)}),
    ),
    Table(
        "owners and unwatched traffic",
        "| Work | No capture, ns | Added by `--process`, ns | More than no capture | Goal |",
        f"Runs: {SWITCHES}.",
        scenes(
            unwatched_rows,
            {
                "TCP request": Load(["held 500 20"], 0),
                "UDP request": Load(["udp 36"], 0),
                "new flow, not translated": Load(["flows 0"], 0),
            },
        ),
    ),
]
