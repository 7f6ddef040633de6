# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The scenes that read a large capture file."""

from __future__ import annotations

import os
import random
import statistics
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from connections import write_connections
from costs import BUILD, IPRING, RUNS, Cost, cost_row, write_back_ns
from scenes import Pair, Scene

# Of the large file's packets, the first filter takes all, and the second a sixteenth.
SELECTIONS = {"all": "tcp port 443", "1 in 16": "src net 0.0.0.0/4"}


def cpu_ns(command: list[str]) -> float:
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command} failed")
    return (usage.ru_utime + usage.ru_stime) * 1e9


def write_large_pcap(path: Path, least_size: int = 10**9) -> int:
    """TCP of mixed flows and sizes. Returns the number of packets."""
    rng, records = random.Random(1), []
    for number in range(100_000):
        size = rng.choice([60, 60, 60, 214, 583, 1514])
        ip = struct.pack("!BBHHHBBH", 0x45, 0, size - 14, number % 65536, 0, 64, 6, 0)
        flow = random.Random(rng.randrange(1024)).randbytes(10)
        tcp = struct.pack("!HIIBBH", 443, number, number, 0x50, 0x10, 502)
        frame = (bytes(12) + b"\x08\0" + ip + flow + tcp).ljust(size, b"\0")
        records.append(struct.pack("<4I", 1_700_000_000, number * 10, size, size) + frame)
    block = b"".join(records)
    repeats = least_size // len(block) + 1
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
        pcap = f"{directory}/in.pcap"
        packets = write_large_pcap(Path(pcap))
        os.sync()
        commands = {
            "ipring read": [IPRING, "read", pcap],
            "tcpdump -nr": ["tcpdump", "-Zroot", "-nr", pcap],
        }
        return {
            name: Cost(0, statistics.median(cpu_ns(command) for _ in range(RUNS)) / packets)
            for name, command in commands.items()
        }


def measure_rotated() -> dict[str, Cost]:
    """The large file as the series that -C and -z leave."""
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        pcap = Path(directory, "in.pcap")
        packets = write_large_pcap(pcap)
        cpu_ns([IPRING, "read", str(pcap), "-w", f"{directory}/part", "-C", "10M", "-z", "zstd"])
        pcap.unlink()
        os.sync()
        files = sorted(map(str, Path(directory).iterdir()))
        commands = {
            "ipring read FILE... -w": [IPRING, "read", *files, "-w", "-"],
            "mergecap": ["mergecap", "-w", "-", *files],
        }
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


def measure_python_writing() -> dict[str, Cost]:
    """Each writes packets that it has read before the clock starts."""
    environment = {**os.environ, "PYTHONPATH": str(BUILD / "python")}

    def writing_ns(module: str, pcap: Path, out: Path) -> float:
        command = [sys.executable, "bench/peers/writers.py", module, str(pcap), str(out)]
        spent, packets = map(int, subprocess.check_output(command, env=environment).split())
        spent += write_back_ns(out)
        out.unlink()
        return spent / packets

    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        pcap, out = Path(directory, "in.pcap"), Path(directory, "out")
        write_large_pcap(pcap, 0)
        os.sync()
        return {
            name: Cost(0, statistics.median(writing_ns(module, pcap, out) for _ in range(RUNS)))
            for name, module in (("ipring.Writer", "ipring"), ("Scapy wrpcap", "scapy"))
        }


def measure_naming() -> dict[str, Cost]:
    """tshark is not charged for starting."""
    builder = Path(__file__).resolve().parents[1] / "tests/e2e/support/quic.py"
    tshark = ["tshark", "-n", "-Tfields", "-etls.handshake.extensions_server_name", "-r"]
    connections = 5000
    packets = 3 * connections
    with tempfile.TemporaryDirectory(dir=BUILD) as directory:
        full, empty = f"{directory}/full.pcap", f"{directory}/empty.pcap"
        for path, count in (full, connections), (empty, 0):
            cpu_ns([sys.executable, "-B", str(builder), path, str(count)])
        ours, theirs, start = (
            statistics.median(cpu_ns(command) for _ in range(RUNS))
            for command in ([IPRING, "read", full, "--names"], [*tshark, full], [*tshark, empty])
        )
    return {
        "ipring read --names": Cost(0, ours / packets),
        "tshark, server_name": Cost(0, (theirs - start) / packets),
    }


READING = Scene("read a 1 GB file", "", [Pair("ipring read", "tcpdump -nr", 10)])
SELECTING = Scene(
    "filter a 1 GB file",
    "",
    [Pair(f"ipring read -w, {share}", f"tcpdump -r -w, {share}", 2.5) for share in SELECTIONS],
)
ANALYSING = Scene(
    "analyse TCP in a 1 GB file", "", [Pair("ipring flows --tcp", "tshark, tcp.analysis", 100)]
)
NAMING = Scene(
    "name a file of QUIC handshakes", "", [Pair("ipring read --names", "tshark, server_name", 20)]
)
ROTATED = Scene("merge 1 GB of zstd files", "", [Pair("ipring read FILE... -w", "mergecap", 2)])
WRITING = Scene("write a file in Python", "", [Pair("ipring.Writer", "Scapy wrpcap", 10)])
SCENES = [READING, SELECTING, ROTATED, ANALYSING, NAMING, WRITING]
MEASURES = {
    READING.name: measure_reading,
    SELECTING.name: measure_selecting,
    ROTATED.name: measure_rotated,
    ANALYSING.name: measure_analysing,
    NAMING.name: measure_naming,
    WRITING.name: measure_python_writing,
}


def scene_rows(scene: Scene) -> list[str]:
    costs = MEASURES[scene.name]()
    return [cost_row(scene.name, *pair, costs) for pair in scene.pairs]
