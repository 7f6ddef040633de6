# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""--format pcap, with dpkt, tcpdump and tshark as the readers."""

import io
import resource
from decimal import Decimal

import pytest

from harness import (
    ROOT,
    add_tun,
    attach,
    counts,
    ipring,
    only_error,
    read_json,
    send,
    sh,
    tshark,
    unwritten,
)
from packets import (
    arp,
    as_ipv6,
    ether,
    ether6,
    interface,
    packet,
    read_pcap,
    section,
    tcp,
    udp,
    write_pcap,
)

dpkt = pytest.importorskip("dpkt")

PCAP = ("--format", "pcap")
FRAMES = [ether(udp(b"x")), ether(tcp(bytes(1001)), [7]), ether6(as_ipv6(udp(b"yz"))), arp()]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.pcap"


def dpkt_reader(data):
    return dpkt.pcap.Reader(io.BytesIO(data))


def write_pcapng(path, *blocks):
    path.write_bytes(section("<") + interface("<", 1, (9, b"\x09")) + b"".join(blocks))
    return path


def test_live_to_a_file_and_to_standard_output(veth, out):
    whole = attach("near", "-w", out, *PCAP, "--print", "--format", "json")
    cut = attach("near", "-w", "-", *PCAP, "-s", 60)
    send("far", *FRAMES)
    send("near", *FRAMES)
    whole.stop()
    assert [frame for _, frame in dpkt_reader(out.read_bytes())] == FRAMES * 2
    assert len(whole.packets) == len(sh(["tcpdump", "-nr", out]).splitlines()) == 8
    out.write_bytes(cut.stop().stdout)
    assert read_pcap(out) == [frame[:60] for frame in FRAMES * 2]
    assert [int(row["frame.len"]) for row in tshark(out, "frame.len")] == [*map(len, FRAMES)] * 2


def test_unlike_links_share_a_cooked_header(veth, out):
    with add_tun("tun0") as tun:
        writer = attach("near,tun0", "-w", out, *PCAP, "udp")
        send("near", ether(udp(b"out")))
        tun.write(udp(b"in"))
        writer.stop()
    reader = dpkt_reader(out.read_bytes())
    assert reader.datalink() == dpkt.pcap.DLT_LINUX_SLL2
    frames = [dpkt.sll2.SLL2(frame) for _, frame in reader]
    assert [(frame.type, frame.data.data.data) for frame in frames] == [(4, b"out"), (0, b"in")]


@pytest.mark.parametrize(
    ("options", "time"), [((), "1700000000.123456000"), (("--nano",), "1700000000.123456789")]
)
def test_times(tmp_path, out, options, time):
    source = write_pcapng(tmp_path / "in", packet("<", 0, 1700000000123456789, FRAMES[0]))
    assert ipring("read", source, "-w", out, *PCAP, *options).returncode == 0
    assert tshark(out, "frame.time_epoch") == [{"frame.time_epoch": time}]
    assert [Decimal(str(time)) for time, _ in dpkt_reader(out.read_bytes())] == [Decimal(time)]


def test_a_time_after_2106_ends_the_run(tmp_path, out):
    blocks = [packet("<", 0, seconds * 10**9, FRAMES[0]) for seconds in (2**32 - 1, 2**32)]
    done = ipring("read", write_pcapng(tmp_path / "in", *blocks), "-w", out, *PCAP)
    assert (done.returncode, unwritten(done.stderr), read_pcap(out)) == (1, 1, FRAMES[:1])
    assert "after 2106" in done.stderr


@pytest.mark.parametrize("count", [0, 9000])
def test_pcap_comes_through_a_pipe_unchanged(tmp_path, count):
    source = write_pcap(tmp_path / "in", (FRAMES * count)[:count])
    done = ipring("read", source, "-w", "-", *PCAP, text=False)
    assert (done.returncode, done.stdout) == (0, source.read_bytes())


def test_what_the_input_loses_is_said_once(out):
    source = ROOT / "tests/e2e/stored/0.2-owners.pcapng"
    done = ipring("read", source, "-w", out, *PCAP)
    assert (done.returncode, done.stderr.count("are left out")) == (0, 1)
    assert len(read_pcap(out)) == len(read_json(source))


@pytest.mark.parametrize("limit", [30, 100_000])
def test_a_full_file_ends_with_a_whole_packet(tmp_path, out, limit):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    source = write_pcap(tmp_path / "in", FRAMES * 500)
    done = ipring("read", source, "-w", out, *PCAP, preexec_fn=limit_files)
    written = len(tshark(out, "frame.len"))
    assert done.returncode == 1 and out.stat().st_size > limit - 1100
    assert written + unwritten(done.stderr) == counts(done.stderr).captured


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("attach near -C 1", "one file or a pipe"),
        ("attach near -G 1", "one file or a pipe"),
        ("attach near --before 1", "one file or a pipe"),
        ("attach near --process", "owners"),
        ("attach near --drops", "drop reasons"),
        ("drops near", "drop reasons"),
    ],
)
def test_refusals(veth, out, words, reason):
    only_error(ipring(*words.split(), "-w", out, *PCAP), 2, reason, "pcapng")
    assert not list(out.parent.iterdir())


def test_it_is_only_for_a_capture_file(veth):
    only_error(ipring("attach", "near", *PCAP), 2, "needs -w")
    only_error(ipring("flows", "near", *PCAP), 2, "pcap", "json")
