# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""ipring.Writer."""

import errno
import os
import re
import signal
import sys
import threading
import warnings
from pathlib import Path

import pytest

from harness import (
    BUILD,
    ROOT,
    Listener,
    add_tun,
    flood,
    ipring,
    read_json,
    send,
    tshark,
    wait_until,
)
from packets import arp, ether, numbered, udp, write_pcap

sys.path.insert(0, str(BUILD / "python"))
from ipring import Sniffer, Writer  # noqa: E402

STORED = sorted((ROOT / "tests/e2e/stored").glob("*.pcapng*"))
EVERYTHING = ["--verbose", "--payload"]


def write(path, packets):
    with Writer(path) as writer:
        for packet in packets:
            writer.write(packet)
    return path


def dropped_in(path):
    """The sum of isb_osdrop and isb_ifdrop over the file's statistics."""
    data, at, total = path.read_bytes(), 0, 0
    words = memoryview(data).cast("I")
    while at < len(words):
        end, option = at + words[at + 1] // 4, at + 5
        while words[at] == 5 and option < end - 1:
            code, size = words[option] & 0xFFFF, words[option] >> 16
            total += words[option + 1] if code in (5, 7) else 0
            option += 1 + (size + 3) // 4
        at = end
    return total


@pytest.fixture
def packets(tmp_path):
    return list(Sniffer(file=write_pcap(tmp_path / "in", numbered(500, bytes(1000)))))


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.name)
def test_a_file_reads_as_the_commands_copy_does(path, tmp_path):
    assert ipring("read", path, "-w", tmp_path / "theirs").returncode == 0
    ours = write(tmp_path / "ours", list(Sniffer(file=path, family="all")))
    assert read_json(ours, *EVERYTHING) == read_json(tmp_path / "theirs", *EVERYTHING) != []


@pytest.mark.parametrize("snaplen", [None, "headers"])
def test_packets_of_two_sniffers_keep_their_interfaces(veth, snaplen, tmp_path):
    with add_tun("tun") as tun:
        near = Sniffer("near", count=2, family="all", snaplen=snaplen)
        other = Sniffer("tun", count=2, snaplen=snaplen)
        send("far", ether(udp(b"x"), [7]))
        send("near", arp())
        tun.write(udp(id=8))
        tun.write(udp(id=9))
        mixed = [packet for pair in zip(near, other) for packet in pair]
    path = write(tmp_path / "out", mixed)
    assert read_json(path) == [packet.to_dict() for packet in mixed]
    rows = tshark(path, "frame.interface_name", "udp.dstport")
    assert [tuple(row.values()) for row in rows] == [
        ("near", "2000"),
        ("tun", "2000"),
        ("near", ""),
        ("tun", "2000"),
    ]


def test_drops_are_recorded_once(veth, tmp_path):
    with warnings.catch_warnings(), Sniffer("near", buffer_size=65536) as sniffer:
        warnings.simplefilter("ignore")
        flood(20000, "far")
        sniffer.stop()
        packets = list(sniffer)
    first, second = write(tmp_path / "1", packets[:9]), write(tmp_path / "2", packets[9:])
    assert (dropped_in(first), dropped_in(second)) == (sniffer.stats().dropped, 0)
    assert len(packets) + dropped_in(first) == 20000 > len(packets)


def test_flushing_closing_and_forgetting(packets, tmp_path):
    path = tmp_path / "out"
    path.write_bytes(bytes(100000))
    writer = Writer(path)
    writer.write(packets[0])
    writer.flush()
    assert len(read_json(path)) == 1 and path.stat().st_mode & 0o777 == 0o600
    writer.write(packets[1])
    del writer
    assert len(read_json(path)) == 2
    assert tshark(write(path, []), "frame.len") == read_json(path) == []


def test_failures(packets, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        Writer(tmp_path / "absent/out")
    with pytest.raises(OSError) as full:
        write("/dev/full", packets[:1])
    assert full.value.errno == errno.ENOSPC
    with Writer(tmp_path / "out") as writer:
        with pytest.raises(TypeError, match="Packet"):
            writer.write(packets[0].frame)
        with pytest.raises(OSError) as busy:
            Writer(tmp_path / "out")
    assert busy.value.errno == errno.EBUSY and writer.closed
    with pytest.raises(ValueError, match="closed"):
        writer.write(packets[0])
    writer.close()


def test_a_file_that_is_being_read_stays_whole(tmp_path):
    path, alias = write_pcap(tmp_path / "in", numbered(3)), tmp_path / "alias"
    os.link(path, alias)
    with Sniffer(file=path) as sniffer:
        for name in path, alias:
            with pytest.raises(ValueError, match="is being read"):
                Writer(name)
        packets = list(sniffer)
    with path.open("rb") as file, Sniffer(file=file), pytest.raises(ValueError, match="being read"):
        Writer(path)
    assert len(read_json(path)) == 3
    assert len(read_json(write(path, packets[:2]))) == 2


def test_a_forked_child_leaves_the_file_alone(packets, tmp_path):
    with Writer(tmp_path / "out") as writer:
        writer.write(packets[0])
        if not (child := os.fork()):
            try:
                writer.write(packets[1])
            except RuntimeError:
                writer.close()
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
    assert len(read_json(tmp_path / "out")) == 1


def test_threads_write_to_a_pipe_that_a_thread_reads(packets, tmp_path):
    pipe, out = tmp_path / "pipe", tmp_path / "out"
    os.mkfifo(pipe)
    reader = threading.Thread(target=lambda: out.write_bytes(pipe.read_bytes()))
    reader.start()
    with Writer(pipe) as writer:
        threads = [threading.Thread(target=lambda: [*map(writer.write, packets)]) for _ in range(3)]
        for step in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                step(thread)
    reader.join()
    assert sorted(p.id for p in Sniffer(file=out)) == sorted([p.id for p in packets] * 3)


def test_ctrl_c_in_a_full_pipe_tears_no_block(packets, tmp_path):
    script = """if True:
        import ipring, sys
        with ipring.Writer("/dev/stdout") as writer:
            print("listening on", file=sys.stderr)
            try:
                for count, packet in enumerate(ipring.Sniffer(file="in"), 1):
                    writer.write(packet)
            except KeyboardInterrupt:
                print("interrupted at", count, file=sys.stderr)"""
    ours, theirs = os.pipe()
    env = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    listener = Listener([sys.executable, "-c", script], stdout=theirs, cwd=tmp_path, env=env)
    os.close(theirs)
    wait_until(lambda: "pipe_write" in Path(f"/proc/{listener.process.pid}/wchan").read_text())
    listener.process.send_signal(signal.SIGINT)
    count = wait_until(lambda: re.search(r"interrupted at (\d+)\n", listener.stderr))[1]
    with open(ours, "rb") as pipe:
        assert [p.id for p in Sniffer(file=pipe)] == [p.id for p in packets[: int(count)]]
    listener.wait()
