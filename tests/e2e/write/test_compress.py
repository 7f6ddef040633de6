# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""-z: the finished files of a series are compressed, and stay in the series."""

import os
import random
import re
import signal
import subprocess
from pathlib import Path

import pytest

from file_series import capture, listing, split, total_size
from harness import IPRING, attach, ids, ipring, only_error, read_json, send, sh, start
from packets import ether, interface, numbered, packet, section, udp

pytestmark = pytest.mark.usefixtures("here")

SUFFIXES = {"gzip": ".gz", "zstd": ".zst"}
each_format = pytest.mark.parametrize("tool", SUFFIXES)


def unpacked_ids(name):
    tool = {".gz": "gzip", ".zst": "zstd"}.get(Path(name).suffix)
    if not tool:
        return ids(read_json(name))
    plain = subprocess.run([tool, "-dc", name], capture_output=True, check=True).stdout
    done = ipring("read", "-", "--format=json", input=plain, text=False)
    assert done.returncode == 0
    return [int(number) for number in re.findall(rb'"id":(\d+)', done.stdout)]


def contents():
    return sorted(number for name in listing() for number in unpacked_ids(name))


def noise(count):
    """A capture that is slow to compress."""
    rng = random.Random(1)
    frames = (ether(udp(rng.randbytes(60000), id=n)) for n in range(count))
    return section("<") + interface("<", 1) + b"".join(packet("<", 0, 0, f) for f in frames)


@each_format
def test_every_file_is_compressed(veth, tool):
    writer = attach("near", "-w", "e", "-C", "32K", "-z", tool)
    send("far", *numbered(2000))
    assert writer.stop().counts.captured == 2000 and contents() == list(range(2000))
    assert len(listing()) > 3 and all(name.endswith(SUFFIXES[tool]) for name in listing())
    assert all(os.stat(name).st_mode & 0o777 == 0o600 for name in listing())
    assert "192.0.2.7" in sh(["tshark", "-nr", "e" + SUFFIXES[tool]])


@pytest.mark.parametrize("naming", ["-w e -C 1K", "-w e%Y -G 60", "-w e -G 60"])
def test_the_bound_covers_runs_of_any_format(naming):
    for run, option in enumerate(["-zgzip", "-zzstd", "-U", "-zzstd"]):
        numbers = range(4 * run, 4 * run + 4)
        split(numbers, *naming.split(), "--keep=6", option, seconds_apart=60)
        assert contents() == list(range(max(numbers.stop - 6, 0), numbers.stop))
    assert all(name.endswith(".zst") for name in listing())


@each_format
def test_the_bound_counts_compressed_bytes(tool):
    for first in (0, 500):
        split(range(first, first + 500), "-w", "e", "-C", "8K", "--keep=20K", "-z", tool)
        numbers = contents()
        assert numbers == list(range(numbers[0], first + 500)) and total_size() <= 20 << 10
        assert len(numbers) * 500 > 5 * (20 << 10)


def test_what_a_user_has_packed_or_unpacked_is_no_member():
    split([0], "-w", "e", "-C", "1K")
    sh("gzip e")
    split([1], "-w", "e", "-C", "1K", "-z", "zstd")
    sh("zstd -dq e1.zst")
    split(range(2, 6), "-w", "e", "-C", "1K", "-z", "zstd", "--keep=1")
    assert contents() == [0, 1, 5]


def test_idle_restarts_push_nothing_out():
    for numbers in ([0, 1], [], [], []):
        split(numbers, "-w", "e", "-C", "1K", "--keep=3", "-z", "zstd")
    assert contents() == [0, 1] and len(listing()) == 3


def test_incidents_are_compressed():
    trigger = "--trigger=ip[4:2] = 3 or ip[4:2] = 9"
    split(range(12), "-w", "e", "--before=1", trigger, "-z", "gzip", seconds_apart=1)
    assert listing() == ["e.gz", "e1.gz"] and contents() == [2, 3, 8, 9]


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_an_end_in_the_middle_loses_nothing(tmp_path_factory, how):
    source = tmp_path_factory.mktemp("input") / "noise"
    source.write_bytes(noise(700))
    command = [IPRING, "read", source, "-w", "e", "-C", "1G", "-z", "gzip"]
    run = start(command, stderr=subprocess.PIPE, text=True)
    assert "waiting for 1 files to be compressed" in run.stderr.readline()
    run.send_signal(how)
    assert run.wait() == (0 if how == signal.SIGINT else -how)
    assert listing() == (["e"] if how == signal.SIGINT else ["e", "e.ipring-part"])
    split([700], "-w", "e", "-C", "1G", "-z", "zstd")
    assert listing() == ["e.zst", "e1.zst"] and contents() == list(range(701))


def test_an_original_that_outlived_its_copy_is_removed():
    split([0], "-w", "e", "-C", "1K")
    original = Path("e").read_bytes()
    split([1], "-w", "e", "-C", "1K", "-z", "gzip")
    Path("e").write_bytes(original)
    split([2], "-w", "e", "-C", "1K", "-z", "gzip")
    assert listing() == ["e.gz", "e1.gz", "e2.gz"]


def test_a_backlog_is_bounded_and_said(veth):
    split(range(10), "-w", "e", "-C", "1K")
    for name in listing():
        os.truncate(name, 100 << 20)
    writer = attach("near", "-w", "e", "-C", "1K", "-z", "zstd").stop()
    left = [name for name in listing() if not name.endswith(".zst")]
    assert "faster than they can be compressed" in writer.stderr and len(listing()) == 11
    assert left and f"{len(left)} files were not compressed" in writer.stderr


def test_a_file_that_cannot_be_compressed_stays():
    split([0], "-w", "e", "-C", "1K")
    Path("e.gz").write_text("mine")
    done = ipring("read", "-", "-w", "e", "-C", "1K", "-z", "gzip", input=capture([1]), text=False)
    assert done.returncode == 1 and b"cannot compress e, " in done.stderr
    assert listing() == ["e", "e.gz", "e1.gz"] and Path("e.gz").read_text() == "mine"


@pytest.mark.parametrize(
    "options, words", [("-w e -z gzip", "pipe -w -"), ("-w e -C 1 -z bzip2", "gzip")]
)
def test_refusals(options, words):
    only_error(ipring("read", "-", *options.split(), input=""), 2, words)
