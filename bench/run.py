# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""run.py [WORD]: measures the scenes, and rewrites the table and the charts in docs/."""

from __future__ import annotations

import contextlib
import json
import os
import platform
import random
import re
import shlex
import signal
import statistics
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import charts
from connections import write_connections
from scenes import BUILT_IN, COLLECTED, COMMANDS, HEADLINE, SCENES, Pair, Scene

BUILD = Path(os.environ["IPRING_BUILD"])
IPRING = str(BUILD / "ipring")
RUNS, SECONDS = 3, 4
Row = dict[str, Any]
# Of the large file's packets, the first filter takes all, and the second a sixteenth.
SELECTIONS = {"all": "tcp port 443", "1 in 16": "src net 0.0.0.0/4"}


class Cost(NamedTuple):
    kernel: float
    process: float
    lost: bool = False

    @property
    def total(self) -> float:
        return self.kernel + self.process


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


def cpu_ns(command: list[str]) -> float:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return (usage.ru_utime + usage.ru_stime) * 1e9


def write_large_pcap(path: Path) -> int:
    """1 GB of TCP of mixed flows and sizes. Returns the number of packets."""
    rng, records = random.Random(1), []
    for number in range(100_000):
        size = rng.choice([60, 60, 60, 214, 583, 1514])
        ip = struct.pack("!BBHHHBBH", 0x45, 0, size - 14, number % 65536, 0, 64, 6, 0)
        flow = random.Random(rng.randrange(1024)).randbytes(10)
        tcp = struct.pack("!HIIBBH", 443, number, number, 0x50, 0x10, 502)
        frame = (bytes(12) + b"\x08\0" + ip + flow + tcp).ljust(size, b"\0")
        records.append(struct.pack("<4I", 1_700_000_000, number * 10, size, size) + frame)
    block = b"".join(records)
    repeats = 10**9 // len(block) + 1
    with open(path, "wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, 1))
        file.writelines([block] * repeats)
    return repeats * len(records)


def selecting_ns(command: list[str], out: Path, selection: str) -> float:
    spent = cpu_ns([*command, "-w", str(out), selection]) + write_back_ns(out)
    out.unlink()
    os.sync()
    return spent


def measure_selecting() -> dict[str, Cost]:
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        pcap, out = Path(directory, "in.pcap"), Path(directory, "out")
        packets = write_large_pcap(pcap)
        os.sync()
        commands = {
            "ipring read -w": [IPRING, "read", str(pcap)],
            "tcpdump -r -w": ["tcpdump", "-Zroot", "-r", str(pcap)],
        }
        costs = {}
        for share, selection in SELECTIONS.items():
            for name, command in commands.items():
                runs = [selecting_ns(command, out, selection) for _ in range(RUNS)]
                costs[f"{name}, {share}"] = Cost(0, statistics.median(runs) / packets)
        return costs


def measure_reading() -> dict[str, Cost]:
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        pcap, pcapng = f"{directory}/in.pcap", f"{directory}/in.pcapng"
        packets = write_large_pcap(Path(pcap))
        cpu_ns([IPRING, "read", pcap, "-w", pcapng])
        os.sync()
        commands = {}
        for kind, path in (("pcap", pcap), ("pcapng", pcapng)):
            commands[f"ipring read, {kind}"] = [IPRING, "read", path]
            commands[f"tcpdump -nr, {kind}"] = ["tcpdump", "-Zroot", "-nr", path]
        return {
            name: Cost(0, statistics.median(cpu_ns(command) for _ in range(RUNS)) / packets)
            for name, command in commands.items()
        }


def measure_analysing() -> dict[str, Cost]:
    """tshark reads only the file's first tenth, and is not charged for starting."""
    analyses = ["retransmission", "zero_window", "initial_rtt"]
    fields = ["tcp.stream", "tcp.flags.reset", *(f"tcp.analysis.{name}" for name in analyses)]
    tshark = ["tshark", "-n", "-otcp.desegment_tcp_streams:false", "-Tfields"]
    tshark += [f"-e{field}" for field in fields]

    def timed(command: list[str], size: int) -> tuple[float, int]:
        with tempfile.TemporaryDirectory(dir=BUILD) as directory:
            path = Path(directory, "in.pcap")
            packets = write_connections(path, size)
            os.sync()
            runs = [cpu_ns([*command, "-r", str(path)]) for _ in range(RUNS)]
            return statistics.median(runs), packets

    ours, packets = timed([IPRING, "flows", "--tcp"], 10**9)
    theirs, part = timed(tshark, 10**8)
    return {
        "ipring flows --tcp": Cost(0, ours / packets),
        "tshark, tcp.analysis": Cost(0, (theirs - timed(tshark, 0)[0]) / part),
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
    def cells(name: str) -> str:
        cost = costs[name]
        return f"{name}{' (lost packets)' * cost.lost} | {cost.total:,.0f} ({cost.kernel:,.0f})"

    ratio = costs[pair.peer].total / costs[pair.ours].total
    goal = "" if not pair.goal else f"{pair.goal:g}" + ", **short**" * (round(ratio, 2) < pair.goal)
    shown = f"{ratio:,.{2 if ratio < 10 else 0}f}"
    return f"| {work} | {cells(pair.ours)} | {cells(pair.peer)} | {shown} | {goal} |"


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


def publish(sections: dict[str, list[str]]) -> None:
    page = Path("docs/performance.md")
    text = page.read_text()
    for name, lines in sections.items():
        before, marker, rest = text.partition(f"<!-- {name} -->\n")
        text = before + marker + "\n".join(lines) + "\n" + rest[rest.index("<!-- end -->") :]
    page.write_text(text)


def main(only: str) -> None:
    reading = Scene(
        "read a 1 GB file",
        "",
        [Pair(f"ipring read, {kind}", f"tcpdump -nr, {kind}", 10) for kind in ("pcap", "pcapng")],
    )
    selecting = Scene(
        "filter a 1 GB file",
        "",
        [Pair(f"ipring read -w, {share}", f"tcpdump -r -w, {share}", 2.5) for share in SELECTIONS],
    )
    analysing = Scene(
        "analyse TCP in a 1 GB file", "", [Pair("ipring flows --tcp", "tshark, tcp.analysis", 100)]
    )
    of_files = {
        reading.name: measure_reading,
        selecting.name: measure_selecting,
        analysing.name: measure_analysing,
    }
    table = [
        machine(),
        "",
        "| Work | Ours | ns (kernel) | Peer | ns (kernel) | Ratio | Goal |",
        "|---|---|--:|---|--:|--:|---|",
    ]
    results = {}
    for scene in [*SCENES, reading, selecting, analysing]:
        if only in scene.name:
            results[scene.name] = (
                of_files[scene.name]() if scene.name in of_files else measure(scene)
            )
            table += [table_row(scene.name, pair, results[scene.name]) for pair in scene.pairs]
            print(*table[-len(scene.pairs) :], sep="\n", flush=True)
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
            "reader": time_reader(),
            "held": held_lines(loss),
            "attaching": time_attaching(),
        }
    )


main(" ".join(sys.argv[1:]))
