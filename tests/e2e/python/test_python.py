# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The Python module, as built by "make python"."""

import _thread
import asyncio
import gc
import gzip
import io
import multiprocessing
import operator
import os
import signal
import socket
import sys
import threading
import time

import pytest

from dns_messages import answer, record
from harness import (
    BUILD,
    SLOWDOWN,
    Listener,
    add_veth,
    connect_namespace,
    flood,
    ip,
    read_json,
    send,
    wait_until,
)
from packets import DST, SRC, ether, fragments, icmp, numbered, tcp, udp, write_pcap

sys.path.insert(0, str(BUILD / "python"))
from ipring import DropWarning, Sniffer  # noqa: E402


def ignore(src, dst, frame):
    pass


def test_two_callbacks(veth):
    incoming, outgoing, packet = [], [], udp(b"x")
    sniffer = Sniffer(
        "near",
        on_incoming=lambda *a: incoming.append(a),
        on_outgoing=lambda *a: outgoing.append(a),
        count=3,
    )
    send("far", ether(packet) + bytes(17), ether(b"\x45"))
    send("near", ether(tcp(bytes(1400)), [5]))
    sniffer.run()
    addresses = (socket.inet_aton(SRC), socket.inet_aton(DST))
    assert incoming == [(*addresses, packet), (b"", b"", b"\x45")]
    assert outgoing == [(*addresses, tcp(bytes(1400)))]
    assert sniffer.stats()[:4] == (3, 2, 1, 0)


def test_a_missing_callback_leaves_its_direction_out(veth):
    with Sniffer("near", on_outgoing=ignore, filter="udp", snaplen="headers") as sniffer:
        send("far", ether(udp()))
        send("near", ether(udp()), ether(tcp()))
        sniffer.stop()
        sniffer.run()
    assert (sniffer.stats().incoming, sniffer.stats().outgoing) == (0, 1)


def test_packets_agree_with_the_command(tmp_path):
    path = write_pcap(tmp_path / "in", [ether(tcp(b"hi"), [1, 2]), ether(icmp()), ether(b"\x45")])
    packets = list(Sniffer(file=path))
    for packet, expected in zip(packets, read_json(path)):
        for key in (
            "src",
            "dst",
            "sport",
            "dport",
            "proto",
            "len",
            "ttl",
            "id",
            "seq",
            "window",
            "icmp_name",
            "malformed",
            "iface",
        ):
            assert getattr(packet, key) == expected.get(key)
    first = packets[0]
    assert (first.vlan, first.payload, first.tcp_flags, first.direction) == ((1, 2), b"hi", 2, None)
    assert first.link_header + first.frame == ether(tcp(b"hi"), [1, 2])
    assert (first.time_ns, first.l4_checksum, first.dns) == (1_700_000_000 * 10**9, "good", [])
    assert f"{SRC}:50312 > {DST}:443" in repr(first) and len(packets) == 3


def test_reassembled_dns(veth):
    with Sniffer("near", reassemble=True, direction="in") as sniffer:
        send("far", *map(ether, fragments(answer(record("A", bytes([1, 2, 3, 4]))))))
        packet = next(sniffer)
    assert (packet.iface, packet.direction, packet.fragments) == ("near", "in", 3)
    assert packet.dns[0]["answers"] == [
        {"name": "example.com", "type": "A", "class": 1, "ttl": 60, "data": "1.2.3.4"}
    ]


def test_an_exception_propagates_and_loses_nothing(veth):
    seen = []

    def fail_once(src, dst, frame):
        seen.append(frame[5])
        if frame[5] == 1:
            raise KeyError

    sniffer = Sniffer("near", on_incoming=fail_once, count=4)
    send("far", *numbered(4))
    with pytest.raises(KeyError):
        sniffer.run()
    assert seen == [0, 1]
    sniffer.run()
    assert seen == [0, 1, 2, 3]


@pytest.mark.parametrize("end", ["stop", "close"])
def test_other_threads_run_while_it_waits_and_can_end_it(veth, end):
    sniffer = Sniffer("near", on_incoming=ignore)
    threading.Timer(0.1, getattr(sniffer, end)).start()
    sniffer.run()
    assert sniffer.ended


def test_a_callback_may_close_but_not_run(veth):
    def meddle(*_):
        with pytest.raises(RuntimeError):
            sniffer.run()
        sniffer.close()

    sniffer = Sniffer("near", on_incoming=meddle)
    send("far", *numbered(3))
    sniffer.run()
    assert sniffer.stats().captured == 1
    with pytest.raises(ValueError, match="closed"):
        sniffer.fileno()


def test_a_signal_just_before_the_wait_is_not_slept_through(veth):
    """map() makes both calls with no chance for Python to run a handler between them."""
    with Sniffer("near", ignore, duration=60) as sniffer:
        sniffer.drain()
        with pytest.raises(KeyboardInterrupt):
            list(map(operator.call, [_thread.interrupt_main, sniffer.run]))
        assert sniffer.drain() == [] and not sniffer.ended


def test_ctrl_c(veth):
    script = "import ipring, sys; s = ipring.Sniffer('near', print); "
    script += "print('listening on', file=sys.stderr); s.run()"
    listener = Listener([sys.executable, "-c", script], cwd=BUILD / "python")
    listener.process.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in listener.wait(-signal.SIGINT).stderr


def test_asyncio(veth):
    async def watch():
        queue = asyncio.Queue()
        with Sniffer("near") as sniffer:
            asyncio.get_running_loop().add_reader(
                sniffer, lambda: [*map(queue.put_nowait, sniffer.drain(7))]
            )
            send("far", *numbered(50))
            return [(await queue.get()).id for _ in range(50)]

    assert asyncio.run(watch()) == list(range(50))


@pytest.mark.parametrize("end", ["run", "close", "forget"])
def test_drops_never_go_unnoticed(veth, end):
    sniffer = Sniffer("near", on_incoming=ignore, buffer_size=65536)
    flood(5000, "far")
    sniffer.stop()
    with pytest.warns(DropWarning, match=str(sniffer.stats().dropped)):
        if end == "forget":
            del sniffer
        else:
            getattr(sniffer, end)()


def test_the_packets_before_a_failure_come_first(veth, tmp_path):
    path = write_pcap(tmp_path / "in", numbered(3))
    path.write_bytes(path.read_bytes()[:-1])
    live = Sniffer("near")
    send("far", *numbered(2))
    ip("link del near")
    for sniffer, error in [(Sniffer(file=path), ValueError), (live, OSError)]:
        assert [next(sniffer).id, next(sniffer).id] == [0, 1]
        with pytest.raises(error):
            next(sniffer)


def test_errors(veth):
    for options in (
        {"filter": "arp", "family": "ipv4"},
        {"hook": "x"},
        {"snaplen": 2**40},
        {"count": -1},
        {"direction": "up"},
        {"buffer_size": 2**31},
    ):
        with pytest.raises(ValueError):
            Sniffer("near", **options)
    with pytest.raises(TypeError):
        Sniffer("near", on_incoming=5)
    with pytest.raises(FileNotFoundError):
        Sniffer(file="absent")
    with pytest.raises(OSError, match="near"):
        Sniffer("absent")
    os.seteuid(65534)
    try:
        with pytest.raises(PermissionError):
            Sniffer("near")
    finally:
        os.seteuid(0)


def test_nothing_leaks(veth, tmp_path):
    path = write_pcap(tmp_path / "in", [ether(answer(record("A", bytes(4))))] * 100)

    def use():
        for packet in Sniffer(file=path):
            assert [getattr(packet, name) for name in dir(packet) if name[0] != "_"]
        assert len(list(Sniffer(file=io.BytesIO(path.read_bytes()), duration=60))) == 100
        cycle = []
        cycle.append(Sniffer(file=path, on_undirected=lambda *_, keep=cycle: None))
        cycle[0].run()

    def in_use():
        use()
        gc.collect()
        return sys.getallocatedblocks(), len(os.listdir("/proc/self/fd"))

    before = [in_use() for _ in range(3)][-1]
    after = [in_use() for _ in range(5)][-1]
    assert after[0] - before[0] < 200 and after[1] == before[1]


@pytest.mark.parametrize("hook", ["auto", "clsact"])
def test_a_forked_child_does_not_end_the_capture(veth, hook):
    with Sniffer("near", hook=hook) as sniffer:
        if not os.fork():
            sniffer.close()
            os._exit(0)
        os.wait()
        send("far", ether(udp()))
        sniffer.stop()
        assert len(list(sniffer)) == 1


def test_a_duration_ends_an_idle_capture(veth):
    with Sniffer("near", duration=0.2) as sniffer:
        assert list(sniffer) == [] and sniffer.ended


@pytest.mark.parametrize("form", [int, str])
def test_the_namespace_of_a_pid(form):
    with Sniffer("far", netns=form(connect_namespace().pid), count=1) as sniffer:
        send("near", ether(udp()))
        assert len(list(sniffer)) == 1


def in_a_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def read_in_an_event_loop(sniffer):
    async def read():
        readable, packets = asyncio.Event(), []
        asyncio.get_running_loop().add_reader(sniffer, readable.set)
        while not sniffer.ended:
            await asyncio.wait_for(readable.wait(), 30)
            readable.clear()
            packets += sniffer.drain()
        return packets

    return asyncio.run(read())


@pytest.mark.parametrize("end", ["stop", "close"])
def test_a_child_does_not_end_the_capture_that_a_thread_runs(veth, end):
    seen = []
    with Sniffer("near", on_incoming=lambda *a: seen.append(a), duration=60) as sniffer:
        runner = threading.Thread(target=sniffer.run)
        runner.start()
        send("far", *numbered(10))
        wait_until(lambda: len(seen) == 10)
        in_a_child(getattr(sniffer, end))
        send("far", *numbered(10))
        sniffer.stop()
        runner.join()
    assert len(seen) == 20


def test_a_child_that_reads_takes_the_capture_over(veth):
    def read():
        sniffer.drain()
        send("far", *numbered(3))
        sniffer.stop()
        assert len(list(sniffer)) == 3

    with Sniffer("near") as sniffer:
        in_a_child(read)


def test_a_duration_ends_capture_during_a_slow_callback(veth):
    def linger(*_):
        """Outlasts the duration by as long again, for the thread that keeps the time."""
        if sniffer.stats().captured <= 1:
            time.sleep(4 * SLOWDOWN)
            send("far", *numbered(5))

    with Sniffer("near", on_incoming=linger, duration=2 * SLOWDOWN) as sniffer:
        send("far", *numbered(3))
        sniffer.run()
    assert sniffer.stats().captured == 3


def test_a_duration_wakes_an_event_loop(veth):
    assert read_in_an_event_loop(Sniffer("near", duration=0.3)) == []


def test_other_threads_run_while_it_opens_and_closes(veth):
    ticks, done, interval = [], threading.Event(), sys.getswitchinterval()

    def tick():
        while not done.wait(0.0005):
            ticks.append(None)

    # So that the ticks get the GIL only where it is given up.
    sys.setswitchinterval(100)
    threading.Thread(target=tick).start()
    try:
        before = len(ticks)
        sniffer = Sniffer("near,far", buffer_size=256 << 20)
        opened = len(ticks)
        sniffer.close()
        assert before < opened < len(ticks)
    finally:
        done.set()
        sys.setswitchinterval(interval)


def test_a_list_of_interfaces(veth):
    add_veth("other", "peer")
    with Sniffer(["near", "other"], count=2) as sniffer:
        send("far", ether(udp()))
        send("peer", ether(udp()))
        assert [packet.iface for packet in sniffer] == ["near", "other"]
    with pytest.raises(ValueError, match="empty"):
        Sniffer([])
    with pytest.raises(TypeError, match="list of names"):
        Sniffer(["near", 5])


def gunzip(data):
    return gzip.GzipFile(fileobj=io.BytesIO(data))


class Trickle(io.BufferedIOBase):
    """Has only read(), which gives a few bytes at a time."""

    def __init__(self, data):
        self.rest = io.BytesIO(data)

    def read(self, size):
        return self.rest.read(min(size, 7))


@pytest.mark.parametrize("read", [list, read_in_an_event_loop])
@pytest.mark.parametrize("wrap", [io.BytesIO, Trickle, lambda data: gunzip(gzip.compress(data))])
def test_file_objects(tmp_path, wrap, read):
    path = write_pcap(tmp_path / "in", numbered(300) * 10)
    file = wrap(path.read_bytes())
    assert [packet.id for packet in read(Sniffer(file=file))] == list(range(300)) * 10
    assert not file.closed


def test_the_errors_of_a_file_object_follow_its_packets(tmp_path):
    data = write_pcap(tmp_path / "in", numbered(3)).read_bytes()
    (tmp_path / "cut.gz").write_bytes(gzip.compress(data[:-1]))
    for file, whole, error, words in [
        (gunzip(gzip.compress(data)[:-4]), 3, EOFError, "end-of-stream"),
        (gunzip(data), 0, gzip.BadGzipFile, "Not a gzipped"),
        (gzip.GzipFile(tmp_path / "cut.gz"), 2, ValueError, "cut.gz"),
        (io.BytesIO(b"not a capture at all"), 0, ValueError, "the file object"),
    ]:
        with file, Sniffer(file=file) as sniffer:
            assert [next(sniffer).id for _ in range(whole)] == list(range(whole))
            with pytest.raises(error, match=words):
                next(sniffer)
    with pytest.raises(EOFError):
        Sniffer(file=gunzip(gzip.compress(data)[:-4]), on_undirected=ignore).run()
    with pytest.raises(TypeError, match="binary"):
        Sniffer(file=io.StringIO())


def test_a_file_object_ends_while_a_forked_pool_lives(tmp_path):
    with open(write_pcap(tmp_path / "in", numbered(3)), "rb") as file:
        sniffer = Sniffer(file=file)
        with multiprocessing.get_context("fork").Pool(1):
            assert len(read_in_an_event_loop(sniffer)) == 3


def test_a_file_without_directions_names_the_keywords_that_help(tmp_path):
    path = write_pcap(tmp_path / "in", numbered(3))
    with (
        pytest.warns(RuntimeWarning, match="without a direction") as warned,
        pytest.raises(ValueError, match=r"local=.*on_undirected="),
    ):
        Sniffer(file=path, on_incoming=ignore, on_outgoing=ignore).run()
    assert "--local" not in str(warned[0].message)
    assert len(list(Sniffer(file=path, direction="out", local=SRC))) == 3


def test_duplicate_fragments_are_counted_beside_the_tuple(tmp_path):
    first, last = map(ether, fragments(udp(bytes(40))))
    path = write_pcap(tmp_path / "in", [first, first, last])
    with Sniffer(file=path, reassemble=True) as sniffer:
        assert len(list(sniffer)) == 1
    assert (sniffer.stats().duplicates, len(sniffer.stats())) == (1, 7)
