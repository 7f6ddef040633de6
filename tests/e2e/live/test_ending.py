# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""A signal ends a capture whatever its readers do, and a reader that reads loses nothing."""

import fcntl
import os
import pty
import select
import signal
import socket
import subprocess
import termios
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import IPRING, SLOWDOWN, attach, counts, flood, send, sh, start, unwritten, wait_until
from packets import ether, numbered, udp, write_pcap


def open_channel(kind, directory):
    """Returns the descriptors to read and to write."""
    if kind == "socket":
        return [end.detach() for end in socket.socketpair()]
    if kind == "terminal":
        return pty.openpty()
    if kind == "pipe":
        return os.pipe()
    os.mkfifo(directory / "fifo")
    ours = os.open(directory / "fifo", os.O_RDONLY | os.O_NONBLOCK)
    return ours, os.open(directory / "fifo", os.O_WRONLY)


@pytest.fixture
def channels(tmp_path):
    """One of each kind, to be tested side by side: each takes the deadline of eight seconds."""
    kinds = {kind: open_channel(kind, tmp_path) for kind in ("pipe", "fifo", "socket", "terminal")}
    yield {kind: ends[1] for kind, ends in kinds.items()}
    for ends in kinds.values():
        os.close(ends[0])
        os.close(ends[1])


def is_blocked_on(process, fd):
    """select() alone calls a socket full when three quarters of its buffer are still free."""
    first_argument = Path(f"/proc/{process.pid}/syscall").read_text().split()[1:2]
    return first_argument == ["0x1"] and not select.select([], [fd], [], 0)[1]


def test_a_slow_reader_gets_every_packet(veth, tmp_path):
    """For longer than the deadline, two of them take too little to make room for a write."""

    def read_slowly(listener, ours, size, pause):
        with open(ours, "rb", buffering=0) as reader:
            taken, until = reader.read(size), time.monotonic() + 9.5
            listener.process.send_signal(signal.SIGTERM)
            while time.monotonic() < until:
                time.sleep(pause)
                taken += reader.read(size)
            return taken + reader.readall()

    readers = []
    for kind, size, pause in [("pipe", 20, 0.1), ("pipe", 8192, 5), ("socket", 20, 0.1)]:
        ours, theirs = open_channel(kind, tmp_path)
        readers.append((attach("near", stdout=theirs), ours, size, pause))
        os.close(theirs)
    flood(20000, "far")
    with ThreadPoolExecutor(len(readers)) as pool:
        results = pool.map(lambda reader: read_slowly(*reader), readers)
        for (listener, *_), taken in zip(readers, results, strict=True):
            assert taken.count(b"\n") == listener.wait().counts.captured == 20000
            assert "a second signal ends at once" in listener.stderr


def test_a_blocked_write_holds_up_neither_the_duration_nor_the_rates(veth):
    seconds = 2 * SLOWDOWN
    listener = attach("near", f"--duration={seconds}", "--stats=1", stdout=subprocess.PIPE)
    flood(5000, "far")
    # One line a second, so this is past the duration.
    wait_until(lambda: listener.stderr.count("packets/s") > seconds)
    flood(5000, "far")
    assert listener.process.stdout.read().count(b"\n") == listener.wait().counts.captured == 5000


def test_two_signals_at_once_are_one_request(veth):
    listener = attach("near", stdout=subprocess.PIPE)
    flood(5000, "far")
    for how in (signal.SIGSTOP, signal.SIGTERM, signal.SIGHUP, signal.SIGCONT):
        listener.process.send_signal(how)
    assert listener.process.stdout.read().count(b"\n") == listener.wait().counts.captured == 5000


def test_a_second_signal_leaves_a_slow_reader_and_cleans_up(veth):
    listener = attach("near", "--hook", "clsact", stdout=subprocess.PIPE)
    flood(20000, "far")
    pipe, taken = listener.process.stdout.raw, bytearray()
    listener.process.send_signal(signal.SIGTERM)
    wait_until(lambda: taken.extend(pipe.read(1)) or "second signal" in listener.stderr)
    time.sleep(0.3)
    listener.process.send_signal(signal.SIGINT)
    wait_until(lambda: taken.extend(pipe.read(1)) or listener.process.poll() is not None)
    assert (taken + pipe.readall()).count(b"\n") + unwritten(listener.wait(1).stderr) == 20000
    assert "clsact" not in sh("tc qdisc show dev near")


def test_packets_that_a_reader_never_takes_are_a_failure(veth, channels):
    listeners = {kind: attach("near", stdout=fd) for kind, fd in channels.items()}
    flood(20000, "far")
    for listener in listeners.values():
        listener.process.send_signal(signal.SIGINT)
    for kind, listener in listeners.items():
        assert 0 < unwritten(listener.wait(1).stderr) < listener.counts.captured == 20000, kind


def test_a_named_pipe_that_takes_no_capture_is_a_failure(veth, tmp_path):
    ends = open_channel("fifo", tmp_path)
    listener = attach("near", "-w", tmp_path / "fifo")
    flood(50000, "far")
    listener.process.send_signal(signal.SIGINT)
    assert 0 < unwritten(listener.wait(1).stderr) < 50000
    for end in ends:
        os.close(end)


def test_it_ends_when_output_and_errors_share_a_stalled_reader(channels, tmp_path):
    path = write_pcap(tmp_path / "in", [ether(udp())] * 20000)
    runs = {fd: start([IPRING, "read", path], stdout=fd, stderr=fd) for fd in channels.values()}
    wait_until(lambda: all(is_blocked_on(process, fd) for fd, process in runs.items()))
    for process in runs.values():
        process.send_signal(signal.SIGTERM)
    for kind, fd in channels.items():
        assert runs[fd].wait(30 * SLOWDOWN) == 1, kind


def test_stalled_errors_cost_the_output_nothing(veth, tmp_path):
    with open(tmp_path / "out", "w") as out:
        process = start([IPRING, "attach", "near"], stdout=out, stderr=subprocess.PIPE)
    assert b"listening on" in process.stderr.readline()
    with open(f"/proc/{process.pid}/fd/2", "wb", buffering=0) as errors:
        os.set_blocking(errors.fileno(), False)
        while errors.write(b"x"):
            pass
    process.send_signal(signal.SIGUSR1)
    send("far", *numbered(100))
    process.send_signal(signal.SIGTERM)
    assert process.wait(30 * SLOWDOWN) == 0
    assert Path(out.name).read_text().count("\n") == 100


def test_records_that_top_cannot_write_are_a_failure(veth):
    ours, theirs = os.pipe()
    os.write(theirs, bytes(fcntl.fcntl(theirs, fcntl.F_GETPIPE_SZ)))
    process = start([IPRING, "top", "near"], stdout=theirs, stderr=subprocess.PIPE, text=True)
    assert "listening on" in process.stderr.readline()
    send("far", ether(udp()))
    process.send_signal(signal.SIGTERM)
    assert process.wait(30 * SLOWDOWN) == 1
    assert counts(process.stderr.read()).captured == 1
    os.close(ours)
    os.close(theirs)


def test_top_leaves_a_stopped_terminal_with_its_modes(veth):
    ours, theirs = pty.openpty()
    modes = termios.tcgetattr(theirs)
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    process = start([IPRING, "top", "near"], env={**os.environ, "TERM": "xterm"}, **streams)
    shown = b""
    while b"near" not in shown.partition(b"listening on near")[2]:
        assert select.select([ours], [], [], 10 * SLOWDOWN)[0]
        shown += os.read(ours, 4096)
    assert termios.tcgetattr(theirs) != modes
    termios.tcflow(theirs, termios.TCOOFF)
    process.send_signal(signal.SIGTERM)
    assert process.wait(30 * SLOWDOWN) == 0
    assert termios.tcgetattr(theirs) == modes
    os.close(ours)
    os.close(theirs)
