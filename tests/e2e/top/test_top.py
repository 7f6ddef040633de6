# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""ipring top: exact totals in the feed, and the screen as tmux sees it."""

import json
import os
import signal
import sys
import time

import pytest

from harness import (
    IPRING,
    Listener,
    Terminal,
    add_device,
    add_veth,
    allow_big_tcp,
    attach_json,
    connect_namespace,
    flood,
    ip,
    send,
    send_offloaded,
    sh,
    wait_until,
)
from packets import DST, DST6, SRC, SRC6, arp, as_ipv6, ether, ether6, icmp, tcp, udp, wrapped

COUNTS = ("in_packets", "in_bytes", "out_packets", "out_bytes")
LONG_LOCAL = "2001:db8:85a3:18d3:1319:8a2e:1370:7348"
LONG_REMOTE = "2a02:26f0:1700:1194:aaaa:bbbb:cccc:356e"
MACS = ("02:00:00:00:00:01", "02:00:00:00:00:02")
OTHER_FRAMES = [
    arp() + bytes(18),
    ether(bytes(46), kind=0x88CC),
    *(ether(b"\x42\x42\3" + bytes(size - 3), kind=size) for size in (50, 60)),
]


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
    assert [{**record, "time": 0, "seconds": 0, "began": 0} for record in feed.stop().packets] == [
        {
            "time": 0,
            "seconds": 0,
            "began": 0,
            "in_tcp_flags": "S",
            "out_tcp_flags": "S",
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
    assert [" ".join(line.split()[1:9]) for line in feed.stop().lines] == [
        f"near udp {SRC}:1000 {DST}:2000 0 0 1 28",
        "near other - - 0 0 1 1",
    ] * 2


@pytest.mark.vm
def test_every_frame_has_a_row(veth):
    text, records, old = (
        top("near", "--interval", 600, *options) for options in ([], ["--format=json"], ["-4"])
    )
    # The same first bytes as SRC and DST.
    twin = as_ipv6(udp(), src="c000:207::", dst="c633:6401::")
    send("near", ether(udp()) + bytes(18), wrapped(udp(), "pppoe"), ether6(twin))
    send("near", ether6(as_ipv6(udp())), *OTHER_FRAMES)
    send("far", ether6(as_ipv6(udp(b"x", sport=2000, dport=1000), src=DST6, dst=SRC6)))
    rows = [" ".join(line.split()[2:9]) for line in text.stop().lines]
    assert rows == [
        f"udp {SRC}:1000 {DST}:2000 0 0 2 56",
        "udp [c000:207::]:1000 [c633:6401::]:2000 0 0 1 48",
        f"udp [{SRC6}]:1000 [{DST6}]:2000 1 49 1 48",
        f"arp {SRC} {DST} 0 0 1 28",
        f"lldp {' '.join(MACS)} 0 0 1 46",
        f"llc {' '.join(MACS)} 0 0 2 110",
    ]
    common = ("time", "seconds", "iface", "began", *COUNTS)
    macs = dict(zip(("local_mac", "remote_mac"), MACS))
    assert [
        {k: v for k, v in r.items() if k not in common} for r in records.stop().packets[2:]
    ] == [
        {"proto": "udp", "local": SRC6, "remote": DST6, "local_port": 1000, "remote_port": 2000},
        {"proto": "arp", "ethertype": 0x806, "local": SRC, "remote": DST},
        {"proto": "lldp", "ethertype": 0x88CC, **macs},
        {"proto": "llc", **macs},
    ]
    assert [" ".join(line.split()[2:9]) for line in old.stop().lines] == rows[:1]
    assert "(3 IPv6, 4 other)" in old.stderr


def link_counts():
    """Those of 'near', less Ethernet headers. With GRO, veth counts none on what it receives."""
    stats = json.loads(sh("ip -j -s link show near"))[0]["stats64"]
    rx, tx = stats["rx"], stats["tx"]
    return rx["packets"], rx["bytes"], tx["packets"], tx["bytes"] - 14 * tx["packets"]


ECHO = """
import socket, sys
server = socket.create_server(("::", 7), family=socket.AF_INET6, dualstack_ipv6=True)
print("listening on", file=sys.stderr)
for _ in range(2):
    with server.accept()[0] as client:
        client.sendall(client.makefile("rb").read())
"""
CLIENT = """
import socket
for host in "10.9.0.2", "fd00::2":
    with socket.create_connection((host, 7)) as client:
        client.sendall(bytes(3000000))
        client.shutdown(socket.SHUT_WR)
        assert len(client.makefile("rb").read()) == 3000000
"""


@pytest.mark.vm
@pytest.mark.parametrize("big_tcp", [False, True])
def test_totals_are_the_interfaces_own(big_tcp):
    """A veth without TSO counts wire packets, as a NIC does, while the hooks see GSO and GRO."""
    there = connect_namespace()
    ip("link set near down")
    sh("ethtool -K near tso off gro on")
    sh([*there.enter, "ethtool", "-K", "far", "tso", "off"])
    if big_tcp:
        allow_big_tcp("near")
    before = link_counts()
    feed = top("near", "--format", "json", "--interval", 0.1)
    sh("sysctl -qw net.ipv6.conf.near.disable_ipv6=0")
    ip("link set near up", "addr add fd00::1/64 dev near nodad")
    there.ip("addr add fd00::2/64 dev far nodad")
    server = Listener([*there.enter, sys.executable, "-c", ECHO])
    sh([sys.executable, "-c", CLIENT])
    server.wait()
    sh("ping -qc1 -s3000 fd00::2")
    send("near", *OTHER_FRAMES[1:])

    def agree():
        totals = [sum(record[key] for record in feed.packets) for key in COUNTS]
        return totals == [now - then for now, then in zip(link_counts(), before)]

    wait_until(agree)
    records = feed.stop().packets
    assert {"tcp", "icmp6", "arp", "lldp", "llc"} == {record["proto"] for record in records}
    for remote in "10.9.0.2", "fd00::2":
        for way in "in_bytes", "out_bytes":
            assert sum(r[way] for r in records if r.get("remote") == remote) > 3000000
    assert feed.counts.captured < sum(r["in_packets"] + r["out_packets"] for r in records) / 2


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


@pytest.fixture
def terminal(veth, tmp_path, request):
    environment = getattr(request, "param", "LC_ALL=C.UTF-8")
    with Terminal(tmp_path, f"env {environment} {IPRING} top near --interval 0.2") as terminal:
        terminal.shows("q quit")
        terminal.run("send-keys", "a")  # so that rows stay, however slow the test is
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


def test_long_addresses_fit_in_every_grouping(terminal):
    converse()
    send("near", ether6(as_ipv6(tcp(bytes(40)), src=LONG_LOCAL, dst=LONG_REMOTE)), *OTHER_FRAMES)
    for key, *rows in [
        (
            "c",
            "[..7348]:50312 [2a02:26f0:1700:1194..356e]:443 tcp 0 0 0 100",
            f"{SRC}:50312 {DST}:443 tcp 0 0 3.00k 200",
            f"{SRC} {DST} arp 0 0 0 28",
        ),
        ("h", f"{LONG_REMOTE} 0 0 0 100", f"{DST} 0 0 3.00k 256", f"{MACS[1]} 0 0 0 156"),
        ("p", "- *:443 tcp 0 0 3.00k 300", "- - lldp 0 0 0 46", "- - llc 0 0 0 110"),
        ("i", "near 0 0 3.00k 512", "1-1 of 1"),
    ]:
        terminal.run("send-keys", key)
        for row in rows:
            terminal.shows_row(row)
    terminal.run("send-keys", "c")
    terminal.run("resize-window", "-x132")
    terminal.shows(f"[{LONG_LOCAL}]:50312 [{LONG_REMOTE}]:443", without="passed over")


def test_the_screen_says_what_is_passed_over(veth, tmp_path):
    with Terminal(tmp_path, f"{IPRING} top near -4 --interval 0.2") as terminal:
        terminal.shows("q quit", without="passed over")
        send("far", ether6(as_ipv6(udp())), *OTHER_FRAMES)
        terminal.shows("passed over: 1 IPv6, 4 other; --family all would count them", without=SRC6)


def test_a_narrow_screen_keeps_the_numbers(terminal):
    converse()
    terminal.run("resize-window", "-x50", "-y12")
    terminal.shows(f"{DST}:443", "3.00k", " 200", without=SRC)


@pytest.mark.devices
@pytest.mark.parametrize("inner", ["fd00::", "10.9.0."])
def test_ipsec_over_ipv6_counts_once(inner):
    there = connect_namespace()
    add_device("link add dev probe type xfrm dev near if_id 9")
    sh("sysctl -qw net.ipv6.conf.near.disable_ipv6=0")
    net, proto = ("fd00::/64", "58 type {}") if ":" in inner else ("10.9.0.0/24", "1 type {}")
    echoes = (128, 129) if ":" in inner else (8, 0)
    state = f"proto esp spi 1 mode tunnel flag af-unspec aead rfc4106(gcm(aes)) 0x{'01' * 20} 128"
    for run, device, own, peer in (ip, "near", 1, 2), (there.ip, "far", 2, 1):
        run(f"addr add fd00::{own}/64 dev {device} nodad")
        for way, source, destination in ("out", own, peer), ("in", peer, own):
            ends = f"src fd00::{source} dst fd00::{destination}"
            selector = f"src {net} dst {net} proto {proto.format(echoes[source - 1])}"
            run(
                f"xfrm state add {ends} {state}",
                f"xfrm policy add {selector} dir {way} tmpl {ends} proto esp mode tunnel",
            )
    sh(f"ping -qc1 -w20 {inner}2")
    # The lines begin first and end last, so that they show all that the rows can have counted.
    lines = attach_json("near", "-46", "-Q", "in")
    feed = top("near", "--format", "json", "--interval", 600)
    for _ in range(3):  # one ping of three would hardly wait for the last reply
        sh(f"ping -qc1 {inner}2")
    rows = feed.stop().packets
    assert sum(packet.get("icmp_name") == "echo-reply" for packet in lines.stop().packets) == 3
    assert [row["in_packets"] for row in rows if row["proto"] == "esp"] == [3]
    # Neighbour discovery may come at any time, but no echo is counted beside its ESP.
    plain = [packet for packet in lines.packets if packet["proto"] != "esp"]
    discovery = sum(packet.get("icmp_name") != "echo-reply" for packet in plain)
    assert sum(row["in_packets"] for row in rows if row["proto"].startswith("icmp")) <= discovery


@pytest.mark.parametrize("flows", [1, 100_000])
def test_a_stall_is_one_long_interval_and_no_spike(veth, flows):
    feed = top("near", "--format", "json", "--interval", 0.2)
    feed.process.send_signal(signal.SIGSTOP)
    began = time.monotonic()
    if flows == 1:
        send("near", *[ether(udp(bytes(22)))] * 100_000)
    else:
        flood(flows, "near")
    time.sleep(0.5)
    stall = time.monotonic() - began
    feed.process.send_signal(signal.SIGCONT)
    feed.wait_for_lines(1)
    time.sleep(0.5)
    records = feed.stop().packets
    assert sum(record["out_packets"] for record in records) == 100_000
    assert len({record["time"] for record in records}) == 1
    assert records[0]["seconds"] >= stall - 0.01
