# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""A read that ends before its files do still tells what it left out."""

import signal
import subprocess

from harness import IPRING, ipring, start
from links import V4, snap, wifi
from packets import numbered, write_pcap

WIFI, PROTECTED = 105, 0x40
FRAMES = [wifi(snap(V4), flags=PROTECTED), wifi(snap(V4)), wifi(snap(V4))]
NOTICE = "passed over 1 encrypted 802.11 frames"


def test_a_count_tells_what_each_file_passed_over(tmp_path):
    paths = [write_pcap(tmp_path / name, FRAMES, WIFI) for name in "ab"]
    done = ipring("read", *paths, "-c2")
    assert done.returncode == 0
    assert [done.stderr.count(f"{path}: {NOTICE}") for path in paths] == [1, 1]


def test_a_signal_tells_what_was_passed_over(tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    process = start([IPRING, "read", "-"], **pipes)
    process.stdin.write(write_pcap(tmp_path / "a", FRAMES, WIFI).read_bytes())
    process.stdin.flush()
    process.stdout.readline()
    process.send_signal(signal.SIGINT)
    assert process.wait() == 0
    assert NOTICE in process.stderr.read().decode()


def test_a_count_does_not_hide_a_damaged_file(tmp_path):
    cut = write_pcap(tmp_path / "cut", numbered(2))
    cut.write_bytes(cut.read_bytes()[:-1])
    done = ipring("read", cut, write_pcap(tmp_path / "whole", numbered(9)), "-c5")
    assert (done.returncode, done.stdout.count("\n")) == (1, 5)
