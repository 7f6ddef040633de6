# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""ipring top: exact totals in the feed, and the screen as tmux sees it."""

import collections
import os
import signal
import time

import pytest

from harness import (
    IPRING,
    Listener,
    Terminal,
    add_veth,
    flood,
    send,
    send_offloaded,
    sh,
    status_field,
    wait_until,
)
from packets import DST, SRC, ether, icmp, tcp, udp

COUNTS = ("in_packets", "in_bytes", "out_packets", "out_bytes")


def top(*args):
    return Listener([IPRING, "top", *args])


def converse(near="near", far="far"):
    send(near, *[ether(tcp(bytes(60)))] * 2, ether(icmp()))
    send(far, *[ether(tcp(bytes(960), sport=443, dport=50312, src=DST, dst=SRC))] * 3)


@pytest.mark.vm
def test_both_directions_share_a_record_and_interfaces_do_not(veth):
    add_veth("near2", "far2")
    feed = top("near,near2", "--format", "json", "--interval", 600, "tcp")
    converse()
    converse("near2", "far2")
    assert [{**record, "time": 0, "seconds": 0} for record in feed.stop().packets] == [
        {
            "time": 0,
            "seconds": 0,
            "iface": name,
            "proto": "tcp",
            "local": SRC,
            "local_port": 50312,
            "remote": DST,
            "remote_port": 443,
            **dict(zip(COUNTS, (3, 3000, 2, 200))),
        }
        for name in ("near", "near2")
    ]


def test_plain_lines_each_interval(veth):
    feed = top("near", "--interval", 0.1, "-Q", "out")
    for count in (2, 4):
        send("near", ether(udp()), ether(b"\x45"))
        feed.wait_for_lines(count)
    assert [line.split(" ", 1)[1] for line in feed.stop().lines] == [
        f"near udp {SRC}:1000 {DST}:2000 0 0 1 28",
        "near other - - 0 0 1 1",
    ] * 2


def test_an_offloaded_packet_counts_as_its_segments(veth):
    sh("ethtool -K near tso off gso off")
    feed = top("near,far", "--format", "json", "--interval", 600)
    send_offloaded("near", ether(tcp(bytes(4500))), segment_size=1000)
    before, on_the_wire = feed.stop().packets
    assert (
        (before["out_packets"], before["out_bytes"])
        == (on_the_wire["in_packets"], on_the_wire["in_bytes"])
        == (5, 4700)
    )


def test_a_million_flows_lose_no_bytes(veth):
    feed = top("near", "--format", "json", "--interval", 600, "-B", "128M")
    flood(1_000_000, "far")
    assert int(status_field(feed.process, "RssAnon")[0]) < 40_000
    totals = collections.Counter()
    for record in feed.stop().packets:
        totals[record["proto"]] += record["in_bytes"]
    assert totals == {"udp": 50 * 2**18, "other": 50 * (1_000_000 - 2**18)}


@pytest.fixture
def terminal(veth, tmp_path, request):
    environment = getattr(request, "param", "LC_ALL=C.UTF-8")
    with Terminal(tmp_path, f"env {environment} {IPRING} top near --interval 0.2") as terminal:
        terminal.shows("q quit")
        yield terminal


@pytest.mark.parametrize("terminal", ["LC_ALL=C.UTF-8", "LC_ALL=C TERM=vt100"], indirect=True)
def test_the_screen_and_its_keys(terminal):
    converse()
    screen = terminal.shows(f"{SRC}:50312", f"{DST}:443", "3.00k", "icmp", "dropped 0", "cpu")
    assert screen.count("\n") == 24
    for key, shown, gone in [
        ("g", "group: host", SRC),
        ("g", "*:443", DST),
        ("g", "IFACE", "*:443"),
        ("c", SRC, "IFACE"),
        ("s", "sort: in", "\0"),
        ("Space", "PAUSED", "\0"),
        ("Space", "cpu", "PAUSED"),
    ]:
        terminal.run("send-keys", key)
        terminal.shows(shown, "3.00k", without=gone)
    flood(100, "far")
    terminal.shows("of 102")
    terminal.run("send-keys", "G")
    terminal.shows("-102 of 102")
    for size in ("-x20 -y5", "-x120 -y40"):
        terminal.run("resize-window", *size.split())
    wait_until(lambda: "q quit" in terminal.run("capture-pane", "-p").splitlines()[-1])


@pytest.mark.parametrize("end", ["q", signal.SIGINT, signal.SIGTERM, signal.SIGQUIT, "delete"])
def test_the_terminal_is_restored_however_it_ends(terminal, end):
    shell = terminal.run("display", "-p", "#{pane_pid}").strip()
    if end == "delete":
        sh("ip link del near")
    elif end == "q":
        terminal.run("send-keys", end)
    else:
        os.kill(int(sh(["pgrep", "-P", shell])), end)
    lines = terminal.shows("ended", without="q quit").split()
    assert lines[0] == lines[-2]


def test_the_history_goes_on_through_a_pause(terminal):
    terminal.run("send-keys", "Space")
    terminal.shows("PAUSED")
    converse()
    time.sleep(0.6)
    terminal.shows("PAUSED", without=SRC)
    terminal.run("send-keys", "Space")
    terminal.shows(SRC, without="peak 0 ")


def test_a_narrow_screen_keeps_the_numbers(terminal):
    converse()
    terminal.run("resize-window", "-x50", "-y12")
    terminal.shows(f"{DST}:443", "3.00k", " 200", without=SRC)
