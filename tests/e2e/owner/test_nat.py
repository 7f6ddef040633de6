# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What the library learns from connection tracking about the connections that NAT translates."""

import socket
import struct
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ip, sh, start

RULES = """
table inet nat {
    chain output {
        type nat hook output priority -100
        th dport { 81, 83 } meta l4proto { tcp, udp } redirect to :90
    }
    chain postrouting {
        type nat hook postrouting priority 100
        meta l4proto udp ct original proto-dst 82-83 jump translate
        meta l4proto { icmp, icmpv6 } jump translate
    }
    chain translate {
        meta l4proto { tcp, udp, icmp } snat ip to 127.0.0.9:7000
        meta l4proto { tcp, udp, icmpv6 } snat ip6 to [fd00::9]:7000
    }
}
"""
EVENTS = Path("/proc/sys/net/netfilter/nf_conntrack_events")
each_family = pytest.mark.parametrize(
    ("here", "mask"), [("127.0.0.1", "127.0.0.9"), ("::1", "fd00::9")]
)


class Follower:
    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = start([BUILD / "tests/e2e/programs/translations"], text=True, **pipes)
        self.first = self._answer()

    def _answer(self):
        return list(iter(lambda: self.process.stdout.readline().strip(), ""))

    def news(self):
        print(file=self.process.stdin, flush=True)
        return self._answer()


def set_up_nat():
    Path("/proc/sys/net/ipv6/conf/lo/disable_ipv6").write_text("0")
    ip("addr add fd00::9/128 dev lo nodad")
    sh("nft -f -", input=RULES)


def open_socket(here, *kind):
    return socket.socket(socket.AF_INET6 if ":" in here else socket.AF_INET, *kind)


def send_udp(here, port):
    with open_socket(here, socket.SOCK_DGRAM) as sender:
        sender.bind((here, 5000))
        sender.sendto(b"", (here, port))


def forget_connections():
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, 12) as netlink:  # NETLINK_NETFILTER
        netlink.send(struct.pack("=IHHII4x", 20, 0x102, 5, 1, 0))  # IPCTNL_MSG_CT_DELETE
        assert struct.unpack_from("=i", netlink.recv(4096), 16) == (0,)


@each_family
def test_translations_are_followed_and_listed_and_others_are_not(here, mask):
    follower = Follower()
    set_up_nat()
    for port in (80, 81, 82, 83):
        send_udp(here, port)
    with open_socket(here) as server, open_socket(here) as client:
        server.bind((here, 90))
        server.listen()
        client.bind((here, 5000))
        client.connect((here, 81))
        icmp, request = (58, 128) if ":" in here else (1, 8)
        with open_socket(here, socket.SOCK_RAW, icmp) as ping:
            ping.sendto(struct.pack("!BBHHH", request, 0, 0xF7FF - 77, 77, 0), (here, 0))
        expected = [
            f"17 {here} 5000 {here} 81 17 {here} 90 {here} 5000",
            f"17 {here} 5000 {here} 82 17 {here} 82 {mask} 7000",
            f"17 {here} 5000 {here} 83 17 {here} 90 {mask} 7000",
            f"6 {here} 5000 {here} 81 6 {here} 90 {here} 5000",
            f"{icmp} {here} 77 {here} 77 {icmp} {here} 7000 {mask} 7000",
        ]
        assert follower.first == []
        assert follower.news() == [f"live {line}" for line in expected]
        assert sorted(Follower().first) == sorted(f"live {line}" for line in expected)
        forget_connections()
        assert sorted(follower.news()) == sorted(f"ended {line}" for line in expected)


def test_lost_news_are_noticed_and_made_up_for():
    set_up_nat()
    EVENTS.with_name("nf_conntrack_udp_timeout").write_text("600")
    follower, count = Follower(), 60000
    with open_socket("", socket.SOCK_DGRAM) as server:
        server.bind(("", 90))
        for number in range(count):
            with open_socket("", socket.SOCK_DGRAM) as sender:
                sender.bind((f"127.1.{number >> 8}.{number & 255}", 5000))
                sender.sendto(b"", ("127.0.0.1", 81))
    news = follower.news()
    assert news.index("lost") > 10000
    assert len(set(news) - {"lost"}) == count
    send_udp("127.0.0.1", 82)
    assert any(" 82 " in line for line in follower.news())


def test_events_that_are_off_are_named_and_left_off():
    set_up_nat()
    EVENTS.write_text("0")
    assert "nf_conntrack_events is 0" in Follower().first[0]
    assert EVENTS.read_text() == "0\n"
