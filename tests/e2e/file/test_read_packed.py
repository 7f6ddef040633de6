# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""ipring read, on gzip and zstd."""

import bz2
import gzip
import lzma
import os
import random
import select
import struct
import subprocess

import pytest

from harness import counts, ids, ipring, only_error, python_sniffer, read_json, sh, tshark
from packets import ether, udp, write_pcap

COUNT = 600
SKIPPABLE = b"\x5a\x2a\x4d\x18" + struct.pack("<I", 300_000) + b"x" * 300_000


def zstd(data, *options):
    return subprocess.check_output(["zstd", *options], input=data)


each_packer = pytest.mark.parametrize("pack", [gzip.compress, zstd], ids=["gzip", "zstd"])


@pytest.fixture
def plain(tmp_path):
    rng = random.Random(1)
    frames = [ether(udp(rng.randbytes(500) * 2, id=number)) for number in range(COUNT)]
    return write_pcap(tmp_path / "plain", frames).read_bytes()


def read_bytes(tmp_path, data):
    """Reads a file and a pipe, which must agree. Returns status, packets and messages."""
    (tmp_path / "in.pcap").write_bytes(data)
    done = ipring("read", tmp_path / "in.pcap")
    piped = ipring("read", "-", input=data, text=False)
    assert (piped.returncode, piped.stdout.decode()) == (done.returncode, done.stdout)
    return done.returncode, len(done.stdout.splitlines()), done.stderr


@each_packer
def test_content_decides_as_in_wireshark(pack, plain, tmp_path):
    path = tmp_path / "misnamed.txt"
    path.write_bytes(pack(plain))
    assert read_json(path, "--payload") == read_json(tmp_path / "plain", "--payload")
    assert ids(read_json(path)) == [int(row["ip.id"], 16) for row in tshark(path, "ip.id")]
    assert len(read_json((tmp_path / "plain").rename(tmp_path / "plain.gz"))) == COUNT


@each_packer
def test_members_may_end_anywhere(pack, plain, tmp_path):
    cuts = [0, 0, 1, 3, 30, 30 + (128 << 10), 30 + (384 << 10), len(plain)]
    data = b"".join(pack(plain[start:end]) for start, end in zip(cuts, cuts[1:]))
    assert read_bytes(tmp_path, data)[:2] == (0, COUNT)
    assert read_bytes(tmp_path, data + bytes(1000))[:2] == (0, COUNT)


def test_skippable_frames_and_both_formats_in_one_file(plain, tmp_path):
    data = SKIPPABLE + zstd(plain[:99]) + SKIPPABLE + gzip.compress(plain[99:]) + SKIPPABLE
    assert read_bytes(tmp_path, data)[:2] == (0, COUNT)


@each_packer
def test_a_fault_is_named_after_every_good_packet(pack, plain, tmp_path):
    data = pack(plain)
    for faulty, words in [
        (data[:-1], "is cut off in its compressed data"),
        (data + b"x", "other bytes after"),
        (data + b"junk and more", "other bytes after"),
        (data[:-1] + bytes([data[-1] ^ 1]), "has damaged"),
        (pack(plain + b"x"), "of the unpacked data"),
    ]:
        status, packets, said = read_bytes(tmp_path, faulty)
        assert (status, packets) == (1, COUNT) and words in said and "in.pcap" in said


@each_packer
def test_a_cut_file_gives_what_the_unpacker_gives(pack, plain, tmp_path):
    data = pack(plain)[:200_000]
    tool = "zstdcat" if pack is zstd else "zcat"
    unpacked = subprocess.run([tool], input=data, capture_output=True, check=False).stdout
    assert read_bytes(tmp_path, data)[:2] == read_bytes(tmp_path, unpacked)[:2]


def test_what_is_not_unpacked_says_what_to_do(plain, tmp_path):
    assert read_bytes(tmp_path, zstd(plain, "--long=27"))[:2] == (0, COUNT)
    for data, words in [
        (zstd(plain, "--long=31"), "zstdcat --long=31"),
        (lzma.compress(plain[:99]), "xzcat"),
        (bz2.compress(plain[:99]), "bzcat"),
        (b"\x04\x22\x4d\x18" + bytes(20), "lz4cat"),
        (zstd(gzip.compress(plain)), "twice"),
        (gzip.compress(b""), "empty"),
        (gzip.compress(b"hello"), "not a pcap"),
    ]:
        (tmp_path / "in").write_bytes(data)
        only_error(ipring("read", tmp_path / "in"), 1, words)


def test_the_windows_of_zstd_stay_within_memory(plain, tmp_path):
    path, words = tmp_path / "in", "larger zstd window than the bound on memory leaves"
    path.write_bytes(zstd(plain, "--long=24"))
    only_error(ipring("read", path, "--memory=15M"), 1, words)
    assert len(read_json(path, "--memory=20M")) == COUNT
    both = ipring("read", path, path, "--memory=20M")
    assert both.returncode == 1 and words in both.stderr
    assert len(read_json(path, path, "--memory=40M")) == 2 * COUNT
    assert len(read_json(tmp_path / "plain", "--memory=1M")) == COUNT


@pytest.mark.parametrize("method", ["gzip", "zstd"])
def test_the_series_that_z_writes(method, plain, tmp_path):
    done = ipring("read", tmp_path / "plain", "-w", tmp_path / "e", "-C", "50K", "-z", method)
    files = sorted(tmp_path.glob("e*"))
    assert counts(done.stderr).captured == COUNT and len(files) > 10
    assert ids(read_json(*files)) == list(range(COUNT))


@each_packer
def test_in_python_a_slow_pipe_neither_blocks_nor_spins(pack, plain, tmp_path):
    sh(["mkfifo", tmp_path / "pipe"])
    data, packets = pack(plain), []
    with python_sniffer(file=tmp_path / "pipe") as sniffer:
        pipe = os.open(tmp_path / "pipe", os.O_WRONLY)
        cuts = [*range(20), *range(20, len(data), 4000), len(data)]
        for start, end in zip(cuts, cuts[1:]):
            os.write(pipe, data[start:end])
            while select.select([sniffer], [], [], 0)[0]:
                packets += sniffer.drain(7)
        os.close(pipe)
    assert [packet.id for packet in packets] == list(range(COUNT))
