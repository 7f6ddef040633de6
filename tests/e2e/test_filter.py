# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Filters in the real kernel, with libpcap's interpreter, through tcpdump, as the reference."""

import random
import struct
import subprocess

import pytest

from harness import (
    add_tun,
    attach_json,
    each_hook,
    ids,
    ipring,
    only_error,
    read_json,
    send,
    send_offloaded,
    sh,
)
from packets import SRC_MAC, ether, icmp, ipv4, numbered, read_pcap, tcp, udp, write_pcap

HOSTS = ["192.0.2.7", "198.51.100.1", "10.0.0.1", "224.0.0.251"]
PORTS = [53, 80, 443, 50312]
MACS = [SRC_MAC, b"\xff" * 6, bytes.fromhex("01005e0000fb"), bytes.fromhex("450000000002")]
BY_HAND = [
    "tcp port 443 and not host 10.0.0.1",
    "tcp[tcpflags] & (tcp-syn|tcp-fin) != 0",
    "(((ip[2:2] - ((ip[0]&0xf)<<2)) - ((tcp[12]&0xf0)>>2)) != 0)",
    "tcp[((tcp[12:1] & 0xf0) >> 2):2] > 0x4745",
    "icmp[icmptype] = icmp-echo or ip[6:2] & 0x1fff != 0",
    "ether[11:4] != 0x01080045 or ether[ip[8] & 15:4] > 0x1000000",
    "portrange 50-100 or greater 100",
    "ether host 02:00:00:00:00:01 and not multicast",
    "broadcast or ip multicast",
    "ip[8] / (ip[1] & 3) > 1 or ip[8] << ip[9] * 2 = 0",
    "not ip[70] = 1",
    "arp or net 192.0.2.0/24",
]


def random_packets(rng, count):
    for number in range(count):
        fields = {"id": number, "src": rng.choice(HOSTS), "dst": rng.choice(HOSTS)}
        fields.update(ttl=rng.randrange(256), tos=rng.randrange(256))
        fields.update(frag=rng.choice([0, 0, 0, 0x4000, 0x2000, 185]))
        fields.update(options=b"\1" * rng.choice([0, 0, 0, 4, 40]))
        ports = {"sport": rng.choice(PORTS), "dport": rng.choice(PORTS)}
        payload = rng.randbytes(rng.choice([0, 1, 7, 40, 300]))
        packet = rng.choice(
            [
                tcp(payload, flags=rng.randrange(256), **ports, **fields),
                udp(payload, **ports, **fields),
                icmp(rng.choice([0, 8]), payload=payload, **fields),
                ipv4(132, payload, **fields),
            ]
        )
        cut = rng.randrange(20, 44) if rng.random() < 0.15 else None
        yield packet[:cut], {"src": rng.choice(MACS), "dst": rng.choice(MACS)}


def random_number(rng, depth):
    if depth and rng.random() < 0.6:
        operator = rng.choice(["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"])
        return f"({random_number(rng, depth - 1)} {operator} {random_number(rng, depth - 1)})"
    if rng.random() < 0.3:
        return rng.choice(["len", "1", "3", "20", "31", "-len"])
    offset = f"{random_number(rng, 0)} & 63" if rng.random() < 0.2 else rng.randrange(44)
    return f"{rng.choice(['ether', 'ip', 'ip', 'tcp', 'udp'])}[{offset}:{rng.choice('124')}]"


def random_expression(rng, depth=2):
    if depth and rng.random() < 0.7:
        left, right = random_expression(rng, depth - 1), random_expression(rng, depth - 1)
        return f"{rng.choice(['', 'not '])}({left} {rng.choice(['and', 'or', 'or'])} {right})"
    side = rng.choice(["", "src ", "dst "])
    relation = (
        f"{random_number(rng, 2)} {rng.choice(['<', '>', '>=', '!='])} {random_number(rng, 1)}"
    )
    return rng.choice(
        [
            f"{side}host {rng.choice(HOSTS)}",
            f"{side}port {rng.choice(PORTS)}",
            f"less {rng.randrange(120)}",
            rng.choice(["tcp", "udp", "multicast"]),
            *[relation] * 4,
        ]
    )


def selected_by_tcpdump(path, expression, optimize):
    """The IP ids, or None if libpcap refuses the expression."""
    out = path.with_name("selected.pcap")
    with open(out, "wb") as file:
        command = ["tcpdump", "-r-", "-w-", *([] if optimize else ["-O"]), "--", expression]
        done = subprocess.run(command, input=path.read_bytes(), stdout=file, stderr=subprocess.PIPE)
    return None if done.returncode else [struct.unpack_from("!H", f, 18)[0] for f in read_pcap(out)]


def compare_with_tcpdump(tmp_path, rng, expressions, *options, optimize=True):
    packets = list(random_packets(rng, 150))
    plain = [ether(packet, **macs) for packet, macs in packets]
    tagged = [ether(packet, [5, 6][: rng.randrange(1, 3)], **macs) for packet, macs in packets]
    reference = write_pcap(tmp_path / "plain.pcap", plain)
    expected = {text: selected_by_tcpdump(reference, text, optimize) for text in expressions}
    listeners = {
        text: attach_json("near", *options, "--", text) for text in expected if expected[text]
    }
    assert len(listeners) > len(expressions) // 2
    send("far", *plain, *tagged)
    send("near", *plain, *tagged)
    both = write_pcap(tmp_path / "both.pcap", plain + tagged)
    for text, listener in listeners.items():
        assert ids(listener.stop().packets) == expected[text] * 4, text
        assert ids(read_json(both, "--", text)) == expected[text] * 2, text


def test_everyday_expressions(veth, tmp_path):
    compare_with_tcpdump(tmp_path, random.Random(0), BY_HAND)


@pytest.mark.parametrize("seed", range(6))
def test_random_expressions(veth, tmp_path, seed):
    rng = random.Random(seed)
    expressions = [random_expression(rng) for _ in range(25)]
    # Long expressions skip libpcap's optimizer, and so take other paths.
    padding = " or host 1.1.1.1" * 130 * (seed % 2)
    compare_with_tcpdump(tmp_path, rng, [e + padding for e in expressions], optimize=not padding)


@pytest.mark.parametrize("assume", ["", "no-xdp-frags"])
@pytest.mark.parametrize("expression", BY_HAND[3:6])
def test_at_xdp(veth, tmp_path, monkeypatch, assume, expression):
    monkeypatch.setenv("IPRING_ASSUME", assume)
    compare_with_tcpdump(tmp_path, random.Random(1), [expression], "--hook", "xdp-generic")


@pytest.mark.vm
@each_hook
def test_every_kind_of_load_on_every_hook(veth, hook):
    expression = "ether src 2:0:0:0:0:1 and host 192.0.2.7 and port 2000 and udp[100] = 7"
    listener = attach_json("near", "--hook", hook, expression)
    for sender in ("far", "near"):
        send(sender, *[ether(udp(bytes([n]) * size, id=n)) for n in (6, 7) for size in (92, 93)])
    assert [(p["id"], p["len"]) for p in listener.stop().packets] == [(7, 121)] * 2


@pytest.mark.vm
def test_bytes_outside_the_linear_area(veth):
    listener = attach_json("near", "tcp port 443 and tcp[5000:4] = 0x61616161")
    sh("ip link set dev near mtu 9000")
    sh("ip link set dev far mtu 9000")
    for number, letter in enumerate([b"b", b"a"]):
        send_offloaded("near", ether(tcp(letter * 8000, id=number)), linear=14)
    assert ids(listener.stop().packets) == [1]


TAGS = [[], [2], [3], [100], [100, 2], [2, 100], [0]]


@pytest.mark.vm
@pytest.mark.parametrize(
    "expression, expected",
    [
        ("vlan", [1, 2, 3, 4, 5, 6]),
        ("not vlan", [0]),
        ("vlan 0", [6]),
        ("vlan 100 and tcp port 443", [3, 4]),
        ("vlan 2 or vlan 3", [1, 2, 5]),
        ("vlan 100 && vlan 2", [4]),
        ("vlan and (vlan 2 or vlan 100)", [4, 5]),
        ("not vlan 2 and !(vlan 100) and vlan", [2, 6]),
    ],
)
def test_vlans_inline_and_in_metadata(veth, tmp_path, expression, expected):
    frames = [ether(tcp(id=number), tags) for number, tags in enumerate(TAGS)]
    listener = attach_json("near", expression)
    send("far", *frames)
    send("near", *frames)
    assert ids(listener.stop().packets) == expected * 2
    assert ids(read_json(write_pcap(tmp_path / "in.pcap", frames), expression)) == expected


def test_inbound_outbound_and_ifindex(veth):
    index = sh("ip -o link show near").split(":")[0]
    listener = attach_json(
        "any", f"ifindex {index} and ((inbound and ip[5]=0) or (outbound and ip[5]=1))"
    )
    send("far", *numbered(2))
    send("near", *numbered(2))
    assert [(p["dir"], p["id"]) for p in listener.stop().packets] == [("in", 0), ("out", 1)]


@pytest.mark.vm
def test_without_a_link_header():
    with add_tun("tun0") as tun:
        only_error(ipring("attach", "tun0", "ether host 1:2:3:4:5:6"), 2, "tun0", "Ethernet")
        listener = attach_json("tun0", "udp port 53 and len = 14 + 58 and udp[37] = 0")
        for port in (52, 53):
            tun.write(udp(bytes(30), dport=port, id=port))
        assert ids(listener.stop().packets) == [53]


@pytest.mark.vm
def test_500_hosts(veth):
    hosts = [f"10.1.{number // 250}.{number % 250}" for number in range(500)]
    listener = attach_json("near", " or ".join(f"host {host}" for host in hosts))
    sources = [hosts[0], "10.1.2.0", hosts[499], hosts[250]]
    send("far", *[ether(udp(src=source, id=n)) for n, source in enumerate(sources)])
    assert ids(listener.stop().packets) == [0, 2, 3]


@pytest.mark.parametrize(
    "expression, words",
    [
        ("arp", ["IPv4 only"]),
        ("ip6", ["IPv4 only"]),
        ("not ip", ["IPv4 only"]),
        ("host ::1", ["IPv4 only"]),
        ("tcp and udp", ["rejects all"]),
        ("tcp prot 80", ["syntax error"]),
        ("vlan 4096", ["4095"]),
        ("vlan and vlan and vlan", ["two VLAN tags"]),
        ("(vlan 1 or tcp) and vlan 2", ["either tag"]),
        ("ip protochain 6", ["protochain"]),
        ("mpls or tcp port 80", ["MPLS"]),
        ("port\u00a080", ["0xc2"]),
        pytest.param("(" * 5000, ["parentheses"], id="deep"),
        pytest.param(" or ".join(["host 1.1.1.1"] * 5000), ["1024"], id="long"),
    ],
)
def test_refused_with_the_cause(veth, expression, words):
    only_error(ipring("attach", "near", expression), 2, *words)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_filter_files_as_people_save_them(tmp_path, newline):
    text = "\ufeff# Zürich's hosts\nudp and\t# not TCP\n\n  ip[5] = 1\n".replace("\n", newline)
    capture, file = write_pcap(tmp_path / "in.pcap", numbered(3)), tmp_path / "filter"
    file.write_bytes(text.encode())
    assert ids(read_json(capture, "-F", file)) == [1]
    file.write_bytes(text.encode("utf-16"))
    only_error(ipring("read", capture, "-F", file), 2, "UTF-16")
