# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The scenes of "ipring drops". Its tracepoint and the peers' run for the whole machine, so only
one contender runs at a time, and the load is timed before, during and after it."""

from __future__ import annotations

import contextlib
import os
import statistics
import time
from collections.abc import Iterator

from costs import IPRING, RUNS, SECONDS, Cost, cost_row, median_cost
from hosts import IFACE, innermost
from lanes import (
    BURST,
    LOAD_CPU,
    SWITCHES,
    Contender,
    Lane,
    Load,
    off_and_on,
    trimmed_mean,
    wait_until_started,
)
from page import Table

OURS = "ipring drops"
DROPS = Contender((IPRING, "drops"))
FLOOD = Load(["flood 0"], 200_000, watch_server=True)
FIREWALL = """
table ip filter {
    chain input {
        type filter hook input priority 0
        udp dport 7000 drop
    }
}
"""
# Neither peer prints the packet's addresses, which is to their advantage.
BPFTRACE = """
tracepoint:skb:kfree_skb /pid == %d/ {
    printf("%%llu %%d %%s\\n", nsecs, args->reason, ksym(args->location));
}
"""


def with_tracefs(*command: str) -> Contender:
    """Mounts it where only the command sees it, if the machine has not."""
    script = 'mountpoint -q "$0" || mount -t tracefs tracefs "$0"; exec "$@"'
    return Contender(("unshare", "--mount", "sh", "-c", script, "/sys/kernel/tracing", *command))


def contender_for(name: str, sender: int) -> Contender:
    """A veth's packet is dropped in its sender's time, so the peers report only that process."""
    if name == "bpftrace":
        return with_tracefs("bpftrace", "-B", "full", "-e", BPFTRACE % sender)._replace(
            keep_output=True
        )
    if name == "perf record":
        event = ("-e", "skb:kfree_skb", "--filter", f"common_pid == {sender}")
        return with_tracefs("perf", "record", "-a", *event, "--synth=no", "-o", "-")
    return Contender((*DROPS.command, IFACE), keep_output=True)


def flood_for(lane: Lane, seconds: float) -> tuple[float, int]:
    """The sender's ns for each packet, and how many it sent."""
    period, start, times = BURST / FLOOD.requests_a_second, time.monotonic(), []
    for turn in range(round(seconds / period)):
        times.append(lane.burst(turn))
        time.sleep(max(0, start + (turn + 1) * period - time.monotonic()))
    return trimmed_mean(times) / BURST, BURST * len(times)


def flood_cost(lane: Lane, name: str) -> Cost:
    before, _ = flood_for(lane, SECONDS / 4)
    lane.output.write_text("")
    lane.start_contender(contender_for(name, innermost(lane.clients[0][1].pid)))
    wait_until_started([lane])
    _, first = flood_for(lane, 0.1)
    spent = lane.contender_ns()
    during, packets = flood_for(lane, SECONDS)
    spent = lane.contender_ns() - spent
    lane.interrupt()
    output, lost = lane.results()
    if name == "perf record":
        lost = "lost" in lane.errors.read_text().lower()
    else:
        lost |= output.count("\n") < first + packets
    after, _ = flood_for(lane, SECONDS / 4)
    return Cost(during - statistics.fmean([before, after]), spent / packets, lost)


def flood_rows() -> Iterator[str]:
    names = OURS, "perf record", "bpftrace"
    with contextlib.ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        lane = Lane(stack, FLOOD)
        lane.near.configure("nft -f -", FIREWALL)
        os.sched_setaffinity(0, [LOAD_CPU])
        runs = [{name: flood_cost(lane, name) for name in names} for _ in range(RUNS)]
    costs = {name: median_cost(run[name] for run in runs) for name in names}
    for peer in names[1:]:
        yield cost_row("flood that a firewall drops", OURS, peer, 2, costs)


def healthy_rows() -> Iterator[str]:
    """Nothing is added if the runs do not all agree that something is."""
    bare, added = off_and_on(DROPS, Load(["udp 36"], 0), same_host=True)
    median = added[SWITCHES // 2]
    yield (
        f"| request that is not dropped | {bare:,.0f} "
        f"| {median:,.0f} ({added[0]:,.0f} to {added[-1]:,.0f}) | {median / bare:.1%} "
        f"| 0{', **short**' * (added[0] > 0)} |"
    )


TABLES = [
    Table(
        "drops",
        "| Work | Ours | ns (kernel) | Peer | ns (kernel) | Ratio | Goal |",
        f"Runs: {RUNS} of {SECONDS:g} s.",
        {"flood that a firewall drops": flood_rows},
    ),
    Table(
        "drops and other traffic",
        "| Work | No capture, ns | Added by `ipring drops`, ns | More than no capture | Goal |",
        f"Runs: {SWITCHES}.",
        {"request that is not dropped": healthy_rows},
    ),
]
