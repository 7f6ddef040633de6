# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""tcpdump's flags that shape the output, with tcpdump as the reference."""

import random
import re
import signal
import struct
import subprocess

import pytest

from harness import attach, each_capture, flood, ipring, only_error, send, sh, unwritten
from packets import ACK, arp, as_ipv6, ether, ether6, icmp, tcp, udp, wrapped, write_pcap

STYLES = ["-A", "-AA", "-x", "-xx", "-X", "-XX"]
FRAMES = [
    ether(udp(bytes(range(256)))),
    ether(tcp(b"GET /\r\n\033[2J\x9b\a\b\tx\ry\r\n\r\n", dport=7, flags=ACK)),
    ether(udp()) + bytes(18),
    ether(udp(b"tagged"), vlans=[5, 6]),
    ether6(as_ipv6(udp(b"six"))),
    arp(),
    ether(b"\x30\x30\3llc", kind=6),
    ether(b"\x30\x30\0\0llc", kind=7),
    *(wrapped(udp(b"wrapped"), wrapper) for wrapper in ("pppoe", "snap", 2)),
]


def tcpdump(path, *options):
    return sh(["tcpdump", "-Zroot", "-nr", path, *options])


def under_the_lines(text):
    """For output with -tt. tcpdump has more lines for some protocols unless it is given -q."""
    return re.split(r"^\d+\.\d{6} .*\n", text, flags=re.M)[1:]


def check_bytes(path, *options):
    done = ipring("read", path, "--family", "all", "-tt", *options, text=False)
    expected = under_the_lines(tcpdump(path, "-qtt", *options))
    assert expected and under_the_lines(done.stdout.decode("ascii")) == expected


@pytest.mark.parametrize("options", [*STYLES, "-xxA", "-XxxA", "-xXx", "-xxx"])
def test_bytes_are_laid_out_as_by_tcpdump(tmp_path, options):
    rng = random.Random(1)
    texts = [bytes(rng.choices(b"\r\n a\0", k=size % 50)) for size in range(300)]
    frames = [*FRAMES, *(ether(udp(text)) for text in texts), ether(udp()) + rng.randbytes(70000)]
    check_bytes(write_pcap(tmp_path / "in", frames), options)


@each_capture
def test_hex_of_public_captures_is_tcpdumps(capture):
    def rows(text):
        return re.findall(r"^\t0x[0-9a-f]{4}:  .{41}[!-~]+$", text, re.M)

    expected = rows(tcpdump(capture, "-qX"))
    assert expected and rows(ipring("read", capture, "--family", "all", "-X").stdout) == expected


@pytest.mark.vm
@pytest.mark.parametrize("style", ["-A", "-x", "-XX"])
def test_live_packets_are_shown_whole(veth, tmp_path, style):
    run = attach("near", "--family", "all", "-tt", style, "ether src 02:00:00:00:00:01")
    send("far", *FRAMES)
    expected = tcpdump(write_pcap(tmp_path / "in", FRAMES), "-qtt", style)
    assert under_the_lines(run.stop().stdout.decode()) == under_the_lines(expected)


@pytest.mark.parametrize(
    "options, start, end", [("-xs40", 14, 40), ("-xs10", 0, 0), ("-xxsheaders", 0, 42)]
)
def test_a_snap_length_wins(veth, options, start, end):
    run = attach("near", options)
    send("far", FRAMES[0])
    shown = "".join(row.partition(":")[2] for row in run.stop().lines[1:])
    assert bytes.fromhex(shown) == FRAMES[0][start:end]


def test_what_was_not_written_is_counted_in_packets(veth):
    run = attach("near", "-XX", stdout=subprocess.PIPE)
    flood(5000, "far")
    run.process.send_signal(signal.SIGINT)
    lost = unwritten(run.wait(1).stderr)
    assert len(re.findall(rb"\t0x0030: .*\n", run.process.stdout.read())) + lost == 5000


def write_at(path, times_ns):
    frame = ether(udp())
    records = (struct.pack("<4I", *divmod(ns, 10**9), 42, 42) + frame for ns in times_ns)
    path.write_bytes(struct.pack("<IHHiIII", 0xA1B23C4D, 2, 4, 0, 0, 99, 1) + b"".join(records))
    return path


@pytest.mark.parametrize("precision", ["", "--nano", "--time-stamp-precision=nano --micro"])
@pytest.mark.parametrize("style", ["", "-t", "-tt", "-ttt", "-ttttt", "-#", "--number -t"])
def test_numbers_and_times_are_tcpdumps(tmp_path, style, precision):
    offsets = [999, 1001, 1001, 3723 * 10**9 + 5, 10**9, -(10**6)]
    path = write_at(tmp_path / "in", [1_700_000_000 * 10**9 + offset for offset in offsets])
    options = [*style.split(), *precision.split()]
    ours = [line.split()[:-7] for line in ipring("read", path, *options).stdout.splitlines()]
    theirs = [line.partition("IP ")[0].split() for line in tcpdump(path, *options).splitlines()]
    assert ours == theirs and len(ours) == len(offsets)


def test_elapsed_time_goes_on_past_a_day(tmp_path):
    path = write_at(tmp_path / "in", [0, 25 * 3600 * 10**9, 1000 * 3600 * 10**9])
    lines = ipring("read", path, "--time", "elapsed").stdout.splitlines()
    assert [line.split()[0] for line in lines] == [f"{h:02}:00:00.000000" for h in (0, 25, 1000)]


def test_quiet_lines(tmp_path):
    path = write_pcap(tmp_path / "in", [ether(tcp(b"abc")), ether(icmp(3, 3, payload=udp()))])
    lines = ipring("read", path, "-q").stdout.splitlines()
    assert [line.split(" ", 8)[8] for line in lines] == [
        "payload_len=3",
        "unreachable code=3 port-unreachable",
    ]


@pytest.mark.parametrize(
    "options, word",
    [("-tttttt", "five"), ("-X --format json", "--payload"), ("-# --format json", "text")],
)
def test_what_cannot_be_shown_is_refused(options, word):
    only_error(ipring("read", "-", *options.split()), 2, word)
