# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Each kind of device in Debian's kernel is decoded as tcpdump decodes it, or is refused."""

import re
import subprocess

import pytest

from harness import (
    IPRING,
    Listener,
    add_device,
    attach,
    attach_json,
    connect_namespace,
    ip,
    ipring,
    only_error,
    read_json,
    sh,
    wait_until,
)

pytestmark = pytest.mark.devices
KEY = "0102030405060708090a0b0c0d0e0f10"
ENDS = "local {self} remote {peer}"
ENDS6 = "local fd00::{n} remote fd00::{m}"


def ipsec(match, policy=""):
    """An ESP tunnel between the two namespaces."""
    state = f"proto esp spi 1 mode tunnel aead rfc4106(gcm(aes)) 0x{KEY}11121314 128"
    commands = []
    for way, ends in (("out", "src {self} dst {peer}"), ("in", "src {peer} dst {self}")):
        commands += [
            f"xfrm state add {ends} {state} {match}",
            f"xfrm policy add {policy} dir {way} {match} tmpl {ends} proto esp mode tunnel",
        ]
    return commands


def enslaved(kind):
    return [f"link add dev it type {kind}", "link set dev {own} down", "link set {own} master it"]


DEVICES = {
    "bridge": ["link add dev it type bridge", "link set dev {own} master it"],
    "macvlan": ["link add link {own} name it type macvlan"],
    "ipvlan": ["link add link {own} name it type ipvlan mode l2"],
    "ipvlan-l3": ["link add link {own} name it type ipvlan mode l3"],
    "vlan": ["link add link {own} name it type vlan id 5"],
    "bond": enslaved("bond"),
    "macsec": [
        "link add link {own} name it type macsec sci {n} encrypt on",
        f"macsec add it tx sa 0 pn 1 on key 01 {KEY}",
        "macsec add it rx sci {m}",
        f"macsec add it rx sci {{m}} sa 0 pn 1 on key 01 {KEY}",
    ],
    "vxlan": ["link add dev it type vxlan id 7 remote {peer} dstport 4789"],
    "geneve": ["link add dev it type geneve id 7 remote {peer}"],
    "ipip": [f"link add dev it type ipip {ENDS}"],
    "sit": [f"link add dev it type sit mode any {ENDS}"],
    "gre": [f"link add dev it type gre {ENDS} key 5"],
    "gre-multipoint": [
        "link add dev it type gre local {self} key 5",
        "link set dev it up",
        "neigh add 10.8.0.{m} lladdr {peer} dev it",
    ],
    "gretap": [f"link add dev it type gretap {ENDS}"],
    "erspan": [f"link add dev it type erspan {ENDS} seq key 5"],
    "ip6tnl": [f"link add dev it type ip6tnl mode any {ENDS6}"],
    "ip6gre": [f"link add dev it type ip6gre {ENDS6} key 5"],
    "ip6gretap": [f"link add dev it type ip6gretap {ENDS6}"],
    "xfrm": ["link add dev it type xfrm dev {own} if_id 7", *ipsec("if_id 7")],
    "vti": [f"link add dev it type vti {ENDS} key 7", *ipsec("mark 7")],
    "wireguard": ["link add dev it type wireguard"],
}


def pair_wireguard(there, tmp_path):
    keys = [sh("wg genkey") for _ in range(2)]
    for side, enter in enumerate([[], there.enter]):
        (key := tmp_path / f"key{side}").write_text(keys[side])
        peer = sh("wg pubkey", input=keys[1 - side]).strip()
        settings = f"listen-port 5000 private-key {key} peer {peer} endpoint 10.9.0.{2 - side}:5000"
        sh([*enter, "wg", "set", "it", *settings.split(), "allowed-ips", "10.8.0.0/24"])


def on_both_sides(there, *lines):
    for run, own, n, m in [(ip, "near", 1, 2), (there.ip, "far", 2, 1)]:
        words = {"own": own, "n": n, "m": m, "self": f"10.9.0.{n}", "peer": f"10.9.0.{m}"}
        add_device(*(line.format(**words) for line in lines), run=run)


def wait_for_answer(address):
    command = ["ping", "-qc1", "-W1", address]
    wait_until(lambda: not subprocess.run(command, capture_output=True).returncode)


@pytest.mark.parametrize("kind", DEVICES)
def test_decoded_as_by_tcpdump(kind, tmp_path):
    there = connect_namespace()
    if kind.startswith("ip6"):
        sh("sysctl -qw net.ipv6.conf.near.disable_ipv6=0")
        on_both_sides(there, "addr add fd00::{n}/64 dev {own} nodad")
    on_both_sides(there, *DEVICES[kind], "addr add 10.8.0.{n}/24 dev it", "link set dev it up")
    if kind == "wireguard":
        pair_wireguard(there, tmp_path)
    if kind == "ipvlan-l3":  # which answers no ARP
        on_both_sides(there, "link set dev {own} address 02:00:00:00:00:01 arp off")
        on_both_sides(there, "route add 10.8.0.{m} dev {own}")
        ip("route add 10.8.0.2 dev it table 7", "rule add iif lo to 10.8.0.2 oif it table 7")
    wait_for_answer("10.8.0.2")
    live = attach_json("it", "icmp and host 10.8.0.2")
    writer = attach("it", "-w", tmp_path / "out", "icmp")
    tcpdump = Listener(["tcpdump", "-Zroot", "-vni", "any", "-l", "--immediate-mode", "icmp"])
    sh("ping -qc1 -I it 10.8.0.2")
    writer.stop()

    def theirs():
        pattern = r" it +(In|Out) .* id (\d+), .* length (\d+)\)\n +(\S+) >"
        return re.findall(pattern, tcpdump.stdout.decode())

    wait_until(lambda: len(theirs()) == 2)
    for packets in (live.stop().packets, read_json(tmp_path / "out")):
        assert [
            (p["dir"].title(), str(p["id"]), str(p["len"]), p["src"]) for p in packets
        ] == theirs()


def test_a_vrf_is_refused_with_its_members(veth):
    add_device("link add dev red type vrf table 7")
    only_error(ipring("attach", "red"), 1, "VRF", "it has none")
    ip("link set dev near master red", "link set dev far master red")
    only_error(ipring("attach", "red"), 1, "VRF", "watch far,near")


def test_a_device_without_ip_is_refused(veth):
    add_device("link add dev monitor type nlmon")
    only_error(ipring("attach", "monitor"), 1, "link type 824", "no IP")
    assert "not capturing on monitor" in attach("any").stop().stderr


@pytest.mark.parametrize("expression, protocols", [("ip", ["esp"]), ("icmp", ["icmp"])])
def test_top_counts_policy_based_ipsec_once(expression, protocols):
    there = connect_namespace()
    add_device("link add dev probe type xfrm dev near if_id 9")
    on_both_sides(there, *ipsec("", "src 10.9.0.0/24 dst 10.9.0.0/24 proto icmp"))
    wait_for_answer("10.9.0.2")
    top = Listener([IPRING, "top", "near", "--format", "json", "--interval", 600, expression])
    lines = attach_json("near", "-Q", "in")
    for _ in range(3):  # one ping of three would hardly wait for the last reply
        sh("ping -qc1 10.9.0.2")
    assert [(row["proto"], row["in_packets"]) for row in top.stop().packets] == [
        (name, 3) for name in protocols
    ]
    assert [packet["proto"] for packet in lines.stop().packets] == ["esp", "icmp"] * 3
