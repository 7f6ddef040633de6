# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""-w, with tcpdump, tshark, capinfos and Scapy as the readers."""

import os
import pty
import resource
import select
import signal
import struct
import subprocess
import sys

import pytest

from harness import (
    IPRING,
    Listener,
    add_tun,
    add_veth,
    allow_big_tcp,
    attach,
    attach_json,
    each_hook,
    flood,
    ipring,
    only_error,
    read_json,
    send,
    send_offloaded,
    sh,
    start,
    status_field,
    tshark,
    wait_until,
    wait_until_it_catches,
)
from packets import DST_MAC, ether, icmp, numbered, read_pcap, tcp, udp, write_pcap
from reference import frames_of

FRAMES = [
    ether(udp(b"x")) + bytes(17),
    ether(tcp(bytes(range(256)) * 5)),
    ether(icmp(), [7 | 5 << 13]),
    ether(udp(b"yz"), [100, 200], tpids=(0x88A8, 0x8100)),
]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.pcapng"


def send_both_ways():
    send("far", *FRAMES)
    send("near", *FRAMES)


@each_hook
def test_frames_are_what_tcpdump_records(veth, out, hook):
    writer = attach("near", "--hook", hook, "-w", out)
    tcpdump = Listener(["tcpdump", "-i", "near", "-c", 8, "--immediate-mode", "-w-"])
    send_both_ways()
    (reference := out.with_name("reference.pcap")).write_bytes(tcpdump.wait().stdout)
    writer.stop()
    assert frames_of(out) == read_pcap(reference) == FRAMES * 2


def test_what_the_file_tells(veth, out):
    writer = attach("near", "-w", out, "not port 22")
    send_both_ways()
    writer.stop()
    rows = tshark(out, "frame.interface_name", "frame.packet_flags_direction")
    assert [(name, int(way, 0)) for name, way in map(dict.values, rows)] == [("near", 1)] * 4 + [
        ("near", 2)
    ] * 4
    summary = sh(["capinfos", out])
    assert "nanoseconds" in summary and "Filter string = not port 22" in summary
    assert out.stat().st_mode & 0o777 == 0o600
    script = "import sys, scapy.all as s; print(*(bytes(p).hex() for p in s.rdpcap(sys.argv[1])))"
    assert sh([sys.executable, "-c", script, out]).split() == [frame.hex() for frame in FRAMES * 2]


@pytest.mark.vm
@pytest.mark.parametrize(
    "options",
    [["near"], ["near,far"], ["any"], ["near", "-s", "headers"], ["near", "-y", "LINUX_SLL2"]],
)
def test_reads_back_as_it_was_live(veth, out, options):
    writer, live = attach(*options, "-w", out), attach_json(options[0])
    send_both_ways()
    send_offloaded("near", ether(tcp(bytes(5000))), segment_size=1000)
    writer.stop()
    packets = read_json(out)
    assert [{**p, "time": 0} for p in packets] == [{**p, "time": 0} for p in live.stop().packets]
    assert packets[-1]["segs"] == 5


def test_times_survive_to_the_nanosecond(veth, out):
    writer = attach("near", "-w", out)
    send_both_ways()
    writer.stop()
    theirs = [row["frame.time_epoch"][-9:] for row in tshark(out, "frame.time_epoch")]
    assert [packet["time"][-10:-1] for packet in read_json(out)] == theirs


@pytest.mark.parametrize("snaplen", [0, 40])
def test_tcpdump_shows_directions_with_sll2(veth, out, snaplen):
    sh(f"ip link set dev near address {DST_MAC.hex(':')}")
    with add_tun("tun0") as tun:
        writer = attach("near,tun0", "-w", out, "-s", snaplen)
        send_both_ways()
        tun.write(udp(bytes(100)))
        writer.stop()
    with open(out) as file:
        lines = sh("tcpdump -nr-", stdin=file).splitlines()
    assert [line.split()[2] for line in lines] == ["In"] * 4 + ["Out"] * 4 + ["In"]


@pytest.mark.parametrize("reader", ["tcpdump -lnr-", "tshark -lnr-", "tshark -lni-"])
def test_live_through_a_pipe(veth, reader):
    writer = attach("near", "-w-", stdout=subprocess.PIPE)
    process = start(reader.split(), stdin=writer.process.stdout, stdout=subprocess.PIPE)
    send("far", ether(udp()))
    assert b"192.0.2.7" in process.stdout.readline()
    writer.stop()
    assert process.wait(30) == 0


@pytest.mark.parametrize("link_type", ["EN10MB", "LINUX_SLL2"])
def test_the_largest_packets_come_whole(out, link_type):
    add_veth("near", "far")
    allow_big_tcp("near")
    frame = ether(tcp(length=0)) + os.urandom(262000)
    writer = attach("near", "-w", out, "-y", link_type)
    send_offloaded("near", frame, segment_size=1448)
    writer.stop()
    assert frames_of(out)[0][-262000:] == frame[-262000:]


def test_small_packets_take_little_ring_space(veth, out):
    writer = attach("near", "-w", out, "-B", "1M")
    writer.process.send_signal(signal.SIGSTOP)
    flood(10000, "far")
    writer.process.send_signal(signal.SIGCONT)
    assert writer.stop().counts == (10000, 10000, 0, 0)


def stored_drops(data):
    """Each isb_ifdrop and isb_osdrop, which other readers add up."""
    while data:
        kind, length = struct.unpack_from("=II", data)
        for offset in range(20, length - 8, 12) if kind == 5 else ():
            code, _, value = struct.unpack_from("=HHQ", data, offset)
            if code in (5, 7):
                yield value
        data = data[length:]


@pytest.mark.parametrize("interfaces", ["near", "near,far"])
def test_drops_are_stored(veth, out, interfaces):
    writer = attach(interfaces, "-w", out, "-B", "64K")
    writer.process.send_signal(signal.SIGSTOP)
    flood(5000, "far")
    writer.process.send_signal(signal.SIGCONT)
    assert writer.stop().counts.dropped > 0
    assert ipring("read", out).stderr.splitlines()[-1] == writer.stderr.splitlines()[-1]
    assert sum(stored_drops(out.read_bytes())) == writer.counts.dropped


def test_a_terminal_is_refused(veth):
    _, terminal = pty.openpty()
    done = ipring(
        "attach", "near", "-w-", stdout=terminal, stderr=subprocess.PIPE, capture_output=False
    )
    assert done.returncode == 2 and "terminal" in done.stderr
    only_error(ipring("attach", "near", "-w", os.ttyname(terminal)), 2, "terminal")


def test_a_failed_start_leaves_files_alone(veth, out):
    out.write_text("precious")
    out.chmod(0o644)
    for args in (
        ["attach", "nope"],
        ["attach", "near", "tcp or"],
        ["read", __file__],
        ["read", "-"],
    ):
        for path in (out, out.with_name("new")):
            assert ipring(*args, "-w", path, input="junk").returncode
    assert out.read_text() == "precious" and list(out.parent.iterdir()) == [out]
    assert out.stat().st_mode & 0o777 == 0o644
    write_pcap(out, FRAMES)
    only_error(ipring("read", out, "-w", out), 2, "being read")
    assert read_pcap(out) == FRAMES


def test_an_existing_file_is_replaced_and_made_private(veth, out):
    out.write_bytes(bytes(100000))
    attach("near", "-w", out).stop()
    assert read_json(out) == [] and out.stat().st_mode & 0o777 == 0o600


def test_readable_after_a_kill(veth, out):
    writer = attach("near", "-w", out)
    send("far", *numbered(100))
    wait_until(lambda: len(read_json(out)) == 100)
    writer.process.kill()
    assert len(frames_of(out)) == 100


def test_readable_after_a_full_disk(veth, out):
    writer = attach("near", "-w", out)
    resource.prlimit(writer.process.pid, resource.RLIMIT_FSIZE, (5000, 5000))
    send("far", *numbered(100))
    captured, kept = writer.wait(1).counts.captured, len(frames_of(out))
    assert (
        kept > 0 and f"{captured - kept} of the captured packets were not written" in writer.stderr
    )


def test_a_named_pipe_without_a_reader_yields_to_a_signal(veth, out):
    os.mkfifo(out)
    process = start([IPRING, "attach", "near", "-w", out])
    wait_until_it_catches(process, signal.SIGINT)
    wait_until(lambda: status_field(process, "State")[0] == "S")
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 1


@pytest.mark.parametrize("join", ["mergecap -a -w- ethernet raw", "cat ethernet raw"])
def test_mixed_link_types_become_one(tmp_path, out, join):
    for name, frames, link_type in [("ethernet", FRAMES[:2], 1), ("raw", [udp(bytes(99))], 101)]:
        sh(["editcap", write_pcap(tmp_path / "in", frames, link_type), tmp_path / name])
    joined = subprocess.check_output(join.split(), cwd=tmp_path)
    assert ipring("read", "-", "-w", out, "-s", 60, input=joined, text=False).returncode == 0
    with open(out) as file:
        assert sh("tcpdump -nr-", stdin=file).count("192.0.2.7") == 3


@pytest.mark.parametrize(("length", "stored"), [(65531, True), (65532, False)])
def test_a_filter_is_stored_whole_or_not_at_all(tmp_path, out, length, stored):
    text = "udp or".ljust(length - 3) + "tcp"
    (tmp_path / "filter").write_text(text)
    write_pcap(tmp_path / "in.pcap", FRAMES[:1])
    sh([IPRING, "read", tmp_path / "in.pcap", "-F", tmp_path / "filter", "-w", out])
    written = out.read_bytes()
    assert (b"udp or" in written, text.encode() in written) == (stored, stored)
    assert len(tshark(out, "ip.id")) == 1


def test_einval_from_the_kernel_is_no_usage_error(tmp_path):
    write_pcap(tmp_path / "in.pcap", FRAMES)
    with select.epoll() as unwritable:
        streams = {"capture_output": False, "stdout": unwritable, "stderr": subprocess.PIPE}
        done = ipring("read", tmp_path / "in.pcap", "-w", "-", **streams)
    assert done.returncode == 1 and "Invalid argument" in done.stderr
