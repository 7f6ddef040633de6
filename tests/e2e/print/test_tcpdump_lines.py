# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Command lines as tcpdump's users type them, with tcpdump as the reference."""

import random
import re
import shlex

import pytest

from filters import PADDING, compare_with_tcpdump
from harness import (
    IPRING,
    Listener,
    add_veth,
    attach_json,
    connect_namespace,
    ids,
    ip,
    ipring,
    only_error,
    read_json,
    send,
    sh,
    wait_until_up,
)
from packets import (
    SRC,
    SRC6,
    arp,
    as_ipv6,
    ether,
    ether6,
    icmp,
    read_pcap,
    tcp,
    udp,
    wrapped,
    write_pcap,
)

TRAFFIC = [ether(udp(dport=9, id=0)), ether(udp(dport=53, id=1)), ether(tcp(flags=2, id=2))]


def listen(line):
    return Listener([IPRING, *shlex.split(line), "--format", "json"])


def watched(line):
    return re.search(r"listening on (.*?) \(", listen(line).stop().stderr)[1]


@pytest.fixture
def eth0():
    """The only interface that is up, besides loopback. What is sent on it goes out."""
    there = connect_namespace()
    # Or the far end announces itself, which a capture without a filter shows.
    sh([*there.enter, "sh", "-c", "echo 1 >/proc/sys/net/ipv6/conf/far/disable_ipv6"])
    ip("link set near down", "link set near name eth0", "link set eth0 up")
    wait_until_up("eth0")
    return there


@pytest.mark.parametrize(
    "line, expected",
    [
        ("-n", [0, 1, 2]),
        ("attach", [0, 1, 2]),
        ("-nn port 53", [1]),
        ("port 53", [1]),
        ("'udp port 53' -nn", [1]),
        ("not udp", [2]),
        ("! udp", [2]),
        ("'(tcp or port 9)'", [0, 2]),
        ("'tcp[tcpflags]&tcp-syn!=0'", [2]),
        ("-n tcp[13] == 2", [2]),
        ("-n eth0 tcp", [2]),
        ("-nni1 -s0 -vvv udp -c1", [0]),
        ("-pni eth0:1 -NK --immediate-mode tcp", [2]),
        ("-lnei any -B 4096 dst port 53 or 9", [0, 1]),
        ("--interface=eth0 --snapshot-length=96 --buffer-size=2048 --direction=out tcp", [2]),
    ],
)
def test_lines_that_capture(eth0, line, expected):
    listener = listen(line)
    send("eth0", *TRAFFIC)
    listener = listener.wait() if "-c1" in line else listener.stop()
    assert ids(listener.packets) == expected


DNS_QUERY = b"\0\7\1\0\0\1" + bytes(6) + b"\7example\3org\0\0\1\0\1"


def dual_stack():
    packets = [tcp(dport=443), tcp(dport=443, flags=4), tcp(dport=22), udp(DNS_QUERY, dport=53)]
    packets += [tcp(b"GET / HTTP/1.1\r\n", dport=80, flags=24), icmp()]
    return [frame for p in packets for frame in (ether(p), ether6(as_ipv6(p)))] + [arp()]


@pytest.mark.parametrize(
    "words",
    [
        "",
        "-nn port 443",
        "-nn not port 22",
        "-n tcp",
        "-n udp port 53",
        "-n icmp or icmp6",
        "-ne arp",
        f"-n host {SRC}",
        f"-n host {SRC6}",
        "-nq portrange 1-100",
        "-n greater 70",
        "-ne ether host 02:00:00:00:00:01",
    ],
)
def test_a_line_without_a_command_takes_what_tcpdump_takes(eth0, tmp_path, words):
    path = write_pcap(tmp_path / "in", dual_stack())
    theirs = re.findall(r"^\d.*", sh(f"tcpdump -n -r {path} {words}"), re.M)
    listener = Listener([IPRING, "-i", "eth0", *words.split()])
    send("eth0", *dual_stack())
    for ours in listener.stop().lines, sh(f"{IPRING} -r {path} {words}").splitlines():
        assert len(ours) == len(theirs) > 0
        assert ["example.org" in line for line in ours] == ["example.org" in t for t in theirs]


@pytest.mark.parametrize("line", ["top", "flows", "flows udp", "top not port 22"])
def test_top_and_flows_choose_an_interface(eth0, line):
    assert watched(line) == "eth0"


@pytest.mark.parametrize(
    "line, status, words",
    [
        ("atach near", 2, ["unknown command 'atach'"]),
        ("near", 2, ["unknown command 'near'"]),
        ("-n naer port 53", 1, ["no such interface 'naer'", "near"]),
        ("attach vlan", 1, ["no such interface 'vlan'"]),
        ("-i 4", 1, ["no such interface '4'"]),
        ("-i 0", 1, ["no such interface '0'"]),
        ("-i 18446744073709551617", 1, ["no such interface"]),
        ("-i nea:1", 1, ["no such interface 'nea:1'"]),
        ("tcp prot 80", 2, ["filter: ", "syntax error"]),
        ("-i near --count port 53", 2, ["--format none"]),
    ],
)
def test_mistakes(veth, line, status, words):
    only_error(ipring(*line.split()), status, *words)


@pytest.mark.parametrize("command", ["attach", "top", "detach"])
def test_an_interface_after_the_version_is_not_a_list_of_files(command):
    assert sh([IPRING, command, "-V", "lo"]) == sh([IPRING, "--version"])


def test_the_order_and_the_default_are_tcpdumps():
    ip("link add name down0 type veth peer name unplugged", "link set unplugged up")
    assert watched("-n").startswith("any")
    add_veth("eth1", "eth0")
    wait_until_up("eth0")
    theirs = re.findall(r"^\d+\.(\S+)", sh("tcpdump -D"), re.M)
    ours = [line.split() for line in sh([IPRING, "-D"]).splitlines()]
    names = [row[0] for row in ours]
    assert len(names) == 5 and names == [name for name in theirs if name in names]
    assert watched("-n") == theirs[0]
    for name, *_, number in ours[:3]:
        listener = listen(f"-i {number} -Q out")
        send(name, TRAFFIC[0])
        assert [packet["iface"] for packet in listener.stop().packets] == [name]
        assert f"listening on {name} (" in listener.stderr


def test_the_default_is_of_the_watched_namespace(eth0):
    assert watched(f"--netns {eth0.pid} udp") == "far"


def test_real_names_and_patterns_come_first(veth):
    add_veth("1", "vlan")
    add_veth("vlan2", "other")
    listener = listen("-i 1 -Q out")
    send("1", TRAFFIC[0])
    assert [packet["iface"] for packet in listener.stop().packets] == ["1"]
    assert watched("-n vlan") == "vlan"
    assert "vlan" in watched("-n vlan[23] udp")


@pytest.mark.parametrize("padding", ["", PADDING], ids=["short", "long"])
def test_ip_broadcast(veth, tmp_path, padding):
    targets = ["255.255.255.255", "0.0.0.0", "10.9.0.255", "10.9.0.7", "224.0.0.1"]
    packets = [(udp(dst=target, id=n), {}) for n, target in enumerate(targets)]
    texts = ["ip broadcast", "not ip broadcast", "udp and not (ip broadcast or ip multicast)"]
    expressions = [text + padding for text in texts]
    compare_with_tcpdump(tmp_path, random.Random(0), expressions, packets=packets)


def test_a_live_tcpdump_takes_the_same_broadcasts(veth, tmp_path):
    ip("addr add 10.9.0.1/24 brd + dev near")
    frames = [ether(udp(dst=to, id=n)) for n, to in enumerate(["10.9.0.255", "255.255.255.255"])]
    with open(tmp_path / "theirs.pcap", "wb") as file:
        theirs = Listener(["tcpdump", "-inear", "-c1", "-w-", "ip broadcast"], stdout=file)
    ours = attach_json("near", "ip broadcast")
    send("far", *frames)
    theirs.wait()
    assert list(read_pcap(tmp_path / "theirs.pcap")) == frames[1:]
    assert ids(ours.stop().packets) == [1]


@pytest.mark.parametrize("padding", ["", PADDING], ids=["short", "long"])
@pytest.mark.parametrize(
    "text, expected",
    [
        ("not mpls", [0, 1, 2, 3]),
        ("not pppoes", [0, 1, 4, 5]),
        ("not pppoed", [0, 1, 2, 3, 4, 5]),
        ("not mpls and port 80", [0, 2]),
        ("port 80 or (pppoes and port 80)", [0, 2, 4]),
        ("(mpls and port 81) or (pppoes and port 80)", [2, 5]),
    ],
)
def test_wrappers_in_alternatives_and_under_not(veth, tmp_path, padding, text, expected):
    wrappers = [ether, lambda packet: wrapped(packet, "pppoe"), lambda packet: wrapped(packet, 1)]
    frames = [wrappers[n // 2](tcp(dport=80 + n % 2, id=n)) for n in range(6)]
    listener = attach_json("near", text + padding)
    send("far", *frames)
    send("near", *frames)
    assert ids(listener.stop().packets) == expected * 2
    assert ids(read_json(write_pcap(tmp_path / "in.pcap", frames), text + padding)) == expected
