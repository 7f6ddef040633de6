# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""--print: a run with two outputs, either of which may fail or stall."""

import json
import os
import re
import signal
import subprocess

import pytest

from harness import (
    IPRING,
    attach,
    counts,
    flood,
    ipring,
    only_error,
    read_json,
    send,
    start,
    wait_until,
)
from packets import ether, udp, write_pcap

MANY = 5000


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.pcapng"


@pytest.fixture
def many(tmp_path):
    """More packets than a pipe holds, as lines or as blocks."""
    write_pcap(tmp_path / "in.pcap", [ether(udp(bytes(500)))] * MANY)
    return tmp_path / "in.pcap"


@pytest.fixture
def unread_fifo(tmp_path):
    os.mkfifo(tmp_path / "fifo")
    with open(os.open(tmp_path / "fifo", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        yield tmp_path / "fifo", reader


def unwritten(stderr, name):
    match = re.search(rf"(\d+) of the captured packets were not written to {name}\n", stderr)
    return int(match[1]) if match else 0


def count_in(path):
    return ipring("read", path).stdout.count("\n")


def test_lines_and_file_get_every_packet_in_time(veth, out):
    run = attach("near", "-w", out, "--print", "--format", "json", "--payload")
    send("far", ether(udp(b"in")))
    send("near", ether(udp(b"out")))
    run.wait_for_lines(2)
    wait_until(lambda: count_in(out) == 2)
    assert run.stop().counts == (2, 1, 1, 0)
    assert run.packets == read_json(out, "--payload")


def test_a_direction_holds_for_both(veth, out):
    run = attach("near", "-w", out, "--print", "-Q", "out")
    send("far", ether(udp()))
    send("near", ether(udp()))
    assert run.stop().counts == (1, 0, 1, 0)
    assert len(run.lines) == count_in(out) == 1


def test_without_a_file_it_changes_nothing(many):
    assert ipring("read", many, "--print").stdout.count("\n") == MANY


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_both_cannot_have_standard_output(many, name):
    only_error(ipring("read", many, "-w", name, "--print"), 2, "--print", "standard output")


def test_a_full_file_ends_the_run_with_the_lines_complete(many):
    done = ipring("read", many, "-w", "/dev/full", "--print", "--format", "json")
    assert done.returncode == 1 and "cannot write to /dev/full" in done.stderr
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert len(lines) == counts(done.stderr).captured == unwritten(done.stderr, "/dev/full") > 0
    assert not unwritten(done.stderr, "standard output")


def test_failing_lines_end_the_run_with_the_file_complete(veth, out):
    with open("/dev/full", "wb") as full:
        run = attach("near", "-w", out, "--print", stdout=full)
    send("far", ether(udp()))
    assert "cannot write to standard output" in run.wait(1).stderr
    assert count_in(out) == unwritten(run.stderr, "standard output") == 1


def test_a_reader_that_leaves_ends_a_live_run(veth, out):
    run = attach("near", "-w", out, "--print", stdout=subprocess.PIPE)
    send("far", ether(udp()))
    run.process.stdout.readline()
    run.process.stdout.close()
    assert run.wait().counts.captured == count_in(out) == 1


def test_a_file_is_converted_whole_though_the_reader_of_the_lines_leaves(tmp_path, out):
    write_pcap(tmp_path / "in.pcap", [ether(udp())] * 50000)
    command = [IPRING, "read", tmp_path / "in.pcap", "-w", out, "--print"]
    process = start(command, stdout=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(60) == 0 and count_in(out) == 50000


def test_stalled_lines_are_cut_off_and_counted(veth, out):
    run = attach("near", "-w", out, "--print", stdout=subprocess.PIPE)
    flood(MANY, "far")
    wait_until(lambda: count_in(out))
    run.process.send_signal(signal.SIGINT)
    assert "stopped waiting for the reader of standard output" in run.wait(1).stderr
    printed = run.process.stdout.read().count(b"\n")
    assert printed + unwritten(run.stderr, "standard output") == MANY == count_in(out)


def test_a_stalled_file_is_cut_off_and_counted(veth, unread_fifo, out):
    fifo, reader = unread_fifo
    run = attach("near", "-w", fifo, "--print")
    flood(4 * MANY, "far")
    run.process.send_signal(signal.SIGINT)
    assert f"stopped waiting for the reader of {fifo}" in run.wait(1).stderr
    out.write_bytes(reader.read())
    assert count_in(out) + unwritten(run.stderr, fifo) == 4 * MANY == len(run.lines)


def test_one_signal_ends_a_run_whose_outputs_both_stall(veth, unread_fifo):
    fifo, _ = unread_fifo
    run = attach("near", "-w", fifo, "--print", stdout=subprocess.PIPE)
    flood(4 * MANY, "far")
    run.process.send_signal(signal.SIGINT)
    run.wait(1)
    assert unwritten(run.stderr, fifo) and unwritten(run.stderr, "standard output")
