# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Gives each contender a host with the same load of real sockets, and times them in turn."""

from __future__ import annotations

import contextlib
import functools
import os
import pty
import random
import re
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import NamedTuple

from costs import BUILD, IPRING, RUNS, Cost
from hosts import FAR, IFACE, NEAR, Host, Process, cpu_ns, innermost, joined_hosts

LOAD_CPU, CONTENDER_CPU = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))
# Other programs seldom get the load's CPU, and its two ends do not interrupt each other.
SOCKETS = ["nice", "-n", "-20", "chrt", "--batch", "0", str(BUILD / "bench/sockets")]
BURST = 100
IDLE = "idle"  # an interface without traffic, beside a load to a container
SWITCHES = 2 * RUNS + 1


class Load(NamedTuple):
    """clients: the mode, the size of a reply and any count of each, as sockets.c takes them."""

    clients: list[str]
    requests_a_second: int
    watch_server: bool = False
    to_container: bool = False


class Contender(NamedTuple):
    """hooks_all: it has programs that run for every host on the machine."""

    command: tuple[str, ...]
    on_terminal: bool = False
    keep_output: bool = False
    hooks_all: bool = False


OWNERS = Contender((IPRING, "attach", IFACE, "--format", "none", "--process"), hooks_all=True)


class Outcome(NamedTuple):
    """The cost is for each packet. carried has the bytes of each client, by its pid."""

    cost: Cost
    bare_request_ns: float
    added_request_ns: float
    carried: Counter[int]
    output: str


def number_from(process: Process) -> int:
    assert process.stdout
    return int(process.stdout.readline() or sys.exit("the load of sockets failed"))


class Lane:
    """A host under load, and the contender that watches it, if any."""

    def __init__(self, stack: contextlib.ExitStack, load: Load) -> None:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.output, self.errors = directory / "output", directory / "errors"
        self.near, self.far = stack.enter_context(joined_hosts())
        asking, serving, address = self.near, self.far, FAR
        if load.watch_server:
            asking, serving, address = self.far, self.near, NEAR
        host = self.near if load.to_container else serving
        if load.to_container:
            self.near.ip(f"route add default via {FAR}", f"link add name {IDLE} up type veth")
        number_from(host.start([*SOCKETS, "serve"], LOAD_CPU, network_of=serving, stdout=PIPE))
        self.clients = [self.start_client(asking, address, words) for words in load.clients]
        self.packets = 0
        self.bytes: Counter[int] = Counter()

    @staticmethod
    def start_client(host: Host, address: str, words: str) -> tuple[int, Process]:
        mode, *numbers = words.split()
        if mode == "flows":
            address = "198.18.0.0"  # a range for benchmarks, which the far host discards
        client = host.start([*SOCKETS, mode, address, *numbers], LOAD_CPU, stdin=PIPE, stdout=PIPE)
        return number_from(client), client

    def open_terminal(self) -> int:
        """One whose screen is read and thrown away."""
        screen, terminal = pty.openpty()
        self.near.start(["cat"], CONTENDER_CPU, stdin=screen, stdout=DEVNULL, stderr=DEVNULL)
        os.close(screen)
        return terminal

    def start_contender(self, contender: Contender) -> None:
        self.output.touch()
        if contender.on_terminal:
            source = sink = self.open_terminal()
        else:
            source = DEVNULL
            sink = os.open(self.output if contender.keep_output else os.devnull, os.O_WRONLY)
        command = ["env", "TERM=xterm", "LINES=40", "COLUMNS=120", *contender.command]
        with self.errors.open("w") as errors:
            self.contender = self.near.start(
                command, CONTENDER_CPU, stdin=source, stdout=sink, stderr=errors
            )
        os.close(sink)

    def contender_ns(self) -> int:
        if self.contender.poll() is not None:
            sys.exit(f"{self.contender.args!r} ended early: {self.errors.read_text()}")
        return cpu_ns(self.contender)

    def interrupt(self) -> None:
        os.kill(innermost(self.contender.pid), signal.SIGINT)

    def wait_until_listening(self) -> None:
        """Only for ipring, which says so."""
        while "listening" not in self.errors.read_text():
            self.contender_ns()
            time.sleep(0.01)

    def results(self) -> tuple[str, bool]:
        """What the contender printed, and whether it says that it dropped packets."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.contender.wait(10)
        return self.output.read_text(), bool(
            re.search(r"\b[1-9]\d* dropped", self.errors.read_text())
        )

    def burst(self, turn: int) -> int:
        """Returns the ns that it took. Only one client talks, so the traffic is known to be its."""
        pid, client = self.clients[turn % len(self.clients)]
        packets_before, bytes_before = self.near.traffic()
        print(BURST, file=client.stdin, flush=True)
        spent = number_from(client)
        packets, size = self.near.traffic()
        self.packets += packets - packets_before
        self.bytes[pid] += size - bytes_before
        return spent


def take_turns(lanes: list[Lane], load: Load, seconds: float) -> dict[Lane, list[int]]:
    """The time of each lane's burst in each round."""
    times: dict[Lane, list[int]] = {lane: [] for lane in lanes}
    period, start = BURST / load.requests_a_second, time.monotonic()
    for turn in range(round(seconds / period)):
        for lane in random.sample(lanes, len(lanes)):
            times[lane].append(lane.burst(turn))
        time.sleep(max(0, start + (turn + 1) * period - time.monotonic()))
    return times


def trimmed_mean(values: list[int]) -> float:
    cut = len(values) // 10
    return statistics.fmean(sorted(values)[cut : len(values) - cut])


def wait_until_started(lanes: list[Lane]) -> None:
    """Peers do not say when they listen, but all are nearly idle by then. Gives up after 5 s."""
    spent = -1.0
    for _ in range(25):
        time.sleep(0.2)
        before, spent = spent, sum(lane.contender_ns() for lane in lanes)
        if before >= 0 and spent - before < 20e6:
            return


def off_and_on(contender: Contender, load: Load, *, same_host: bool) -> tuple[float, list[float]]:
    """The ns of a request, and what was added to it each time that the contender ran."""

    def request_ns() -> float:
        return statistics.quantiles((lane.burst(turn) for turn in range(40)), n=8)[0] / BURST

    with contextlib.ExitStack() as stack:
        lane = Lane(stack, load)
        watched = lane if same_host else Lane(stack, Load([], 0))
        off, added = [request_ns()], []
        for _ in range(SWITCHES):
            watched.start_contender(contender)
            watched.wait_until_listening()
            on = request_ns()
            watched.interrupt()
            watched.results()
            off.append(request_ns())
            added.append(on - statistics.fmean(off[-2:]))
    return statistics.median(off), sorted(added)


@functools.cache
def added_everywhere_ns(client: str) -> float:
    """A tracepoint slows the bare lane too, so what it adds to a request there is timed apart.

    Each end sends and reads once. The far one stands for another machine, so its half is left out.
    """
    _, added = off_and_on(OWNERS, Load([client], 0), same_host=False)
    return max(0, statistics.median(added) / 2)


def compare(
    contenders: dict[str, Contender], load: Load, seconds: float, refresh: float = 0
) -> dict[str, Outcome]:
    """refresh is the time that contenders get to meet each socket, and to tell their last sums."""
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    unseen = {
        name: BURST * added_everywhere_ns(load.clients[0]) if contender.hooks_all else 0
        for name, contender in contenders.items()
    }
    with contextlib.ExitStack() as stack:
        stack.callback(os.sched_setaffinity, 0, os.sched_getaffinity(0))
        bare, lanes = Lane(stack, load), {name: Lane(stack, load) for name in contenders}
        watched = list(lanes.values())
        for name, lane in lanes.items():
            lane.start_contender(contenders[name])
        wait_until_started(watched)
        os.sched_setaffinity(0, [LOAD_CPU])
        take_turns([bare, *watched], load, refresh or 0.1)

        before = {lane: (lane.contender_ns(), lane.packets) for lane in watched}
        times = take_turns([bare, *watched], load, seconds)
        after = {lane: (lane.contender_ns(), lane.packets) for lane in watched}
        time.sleep(refresh)
        for lane in watched:
            lane.interrupt()

        outcomes, rounds = {}, len(times[bare])
        for name, lane in lanes.items():
            process, packets = (end - start for start, end in zip(before[lane], after[lane]))
            added = trimmed_mean([ours - its for ours, its in zip(times[lane], times[bare])])
            added += unseen[name]
            output, lost = lane.results()
            outcomes[name] = Outcome(
                Cost(added * rounds / packets, process / packets, lost),
                trimmed_mean(times[bare]) / BURST,
                added / BURST,
                lane.bytes,
                output,
            )
        return outcomes
