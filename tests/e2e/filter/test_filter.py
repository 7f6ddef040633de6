# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Filters in the real kernel, with libpcap's interpreter, through tcpdump, as the reference."""

import ipaddress
import random

import pytest

from filters import (
    HOSTS,
    PADDING,
    compare_with_tcpdump,
    filter_file,
    random_expression,
    selected_by_tcpdump,
)
from harness import (
    add_tun,
    attach_json,
    each_hook,
    ids,
    ipring,
    only_error,
    pretend,
    read_json,
    send,
    send_offloaded,
    sh,
)
from packets import ether, numbered, tcp, udp, write_pcap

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
    "host 203.0.113.1 or port 1 or ip[400] >= 1",
]


@pytest.mark.vm
@pytest.mark.parametrize("padding", ["", PADDING], ids=["short", "long"])
def test_everyday_expressions(veth, tmp_path, padding):
    compare_with_tcpdump(tmp_path, random.Random(0), [text + padding for text in BY_HAND])


@pytest.mark.parametrize("seed", range(6))
def test_random_expressions(veth, tmp_path, seed):
    rng = random.Random(seed)
    expressions = [random_expression(rng) for _ in range(25)]
    padding = PADDING * (seed % 2)
    compare_with_tcpdump(tmp_path, rng, [e + padding for e in expressions], optimize=not padding)


def random_entry(rng, kind):
    if kind == "host":
        return f"10.0.{rng.randrange(2)}.{rng.randrange(256)}"
    if kind == "net":
        address = random_entry(rng, "host"), rng.randrange(29, 33)
        net = ipaddress.ip_network(address, strict=False)
        return rng.choice([str(net), f"{net[0]} mask {net.netmask}"])
    port = rng.randrange(500)
    if kind == "portrange":
        return f"{port}-{abs(port + rng.randrange(-3, 4))}"
    return rng.choice([str(port)] * 20 + [hex(port), f"0{port:o}", "domain"])


def random_qualifiers(rng):
    kind = rng.choice(["host", "net", "port", "portrange"])
    protocol = rng.choice(["", "tcp", "udp"] if "port" in kind else ["", "ip"])
    side = rng.choice(["", "", "src", "dst", "src or dst", "dst and src"])
    return f"{protocol} {side} {kind}", kind


def random_list(rng):
    qualifiers, kind = random_qualifiers(rng)
    values = [random_entry(rng, kind) for _ in range(rng.randrange(1, 70))]
    mixed = [f"{q} {random_entry(rng, k)}" for q, k in (random_qualifiers(rng) for _ in values)]
    return rng.choice(
        [
            f"{qualifiers} " + " or ".join(values),
            f"{qualifiers} ({' || '.join(values)}) or {values[0]}",
            f"{qualifiers} not " + " and not ".join(values),
            f"not ({' or '.join(mixed)})",
            " && ".join(f"!({test})" for test in mixed),
            " or\n".join(mixed) + " or icmp",
            mixed[0] + "".join(rng.choice([" or ", " and not ", " or not "]) + t for t in mixed),
        ]
    )


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.vm), 1, 2])
def test_random_lists(veth, tmp_path, seed):
    rng = random.Random(seed)
    packets = []
    for number in range(150):
        fields = {key: random_entry(rng, "host") for key in ("src", "dst")}
        fields.update(sport=rng.randrange(500), dport=rng.randrange(500))
        fields.update(frag=rng.choice([0] * 9 + [185]), options=b"\1" * rng.choice([0, 0, 8]))
        packets.append((rng.choice([tcp, udp])(id=number, **fields), {}))
    joints = [" or ", " and ", " and not "]
    expressions = [
        f"({random_list(rng)}){rng.choice(joints)}{random_list(rng)}{PADDING}" for _ in range(12)
    ]
    compare_with_tcpdump(tmp_path, rng, expressions, optimize=False, packets=packets)


def test_the_shorthand_follows_libpcaps_grammar(veth, tmp_path):
    expressions = [
        "port 80 or domain or icmp",
        "port 80 and (host 10.0.0.1) or 443",
        "src 10.0.0.1 or (192.0.2.7 or not 198.51.100.1)",
        "ip proto \\udp or 1",
        "ether dst ff:ff:ff:ff:ff:ff or 02:00:00:00:00:01",
        "net 10 or 192.0.2 or 224.0.0.0 mask 255.0.255.0",
        "net 0.0.0.0/0 and portrange 0-65535",
        "((len + 1) * 2 > 130) and not not ((udp))",
        "udp or 1 = 0",
        "port 80 or icmp or 443",
        "net 10.0.0.1/8",
        "host 10.0.0.0/8",
        "port 65536",
        "tcp host 10.0.0.1",
        "port 80 or or port 53",
        "port 80)",
        "(port 80",
    ]
    compare_with_tcpdump(tmp_path, random.Random(2), [text + PADDING for text in expressions])


def in_geneve(number, inner):
    return ether(udp(bytes.fromhex("0000655800000700") + inner, dport=6081, id=number))


@pytest.mark.vm
@pytest.mark.parametrize("padding", ["", PADDING], ids=["short", "long"])
def test_words_after_geneve(veth, tmp_path, padding):
    inner = [ether(tcp(src=host), tags) for tags in ([], [5], [6], [5, 6]) for host in HOSTS[:2]]
    frames = [in_geneve(*each) for each in enumerate(inner)] + [ether(udp(id=8), [5])]
    path = write_pcap(tmp_path / "in.pcap", frames)
    listeners = []
    for text, expected in [
        ("geneve and vlan 5", [2, 3, 6, 7]),
        ("geneve 7 and vlan and vlan 6", [6, 7]),
        (f"geneve and vlan 6 and src host ({HOSTS[1]} or 10.9.9.9)", [5]),
    ]:
        assert selected_by_tcpdump(path, text + padding, True) == expected
        assert ids(read_json(path, text + padding)) == expected
        listeners.append((expected * 2, attach_json("near", text + padding)))
    index = sh("ip -o link show near").split(":")[0]
    for text, expected in [
        ("geneve and inbound", [*range(8)]),
        (f"geneve and vlan 6 and outbound and ifindex {index}", [4, 5]),
        ("geneve and ifindex 9999", []),
        ("not geneve and vlan 5", [8, 8]),
    ]:
        listeners.append((expected, attach_json("near", text + padding)))
    send("far", *frames)
    send("near", *frames)
    for expected, listener in listeners:
        assert ids(listener.stop().packets) == expected


@pytest.mark.vm
@pytest.mark.parametrize("assume", ["", "no-xdp-frags"])
@pytest.mark.parametrize("expression", BY_HAND[3:6])
def test_at_xdp(veth, tmp_path, monkeypatch, assume, expression):
    pretend(monkeypatch, assume)
    compare_with_tcpdump(tmp_path, random.Random(1), [expression], "--hook", "xdp-generic")


@pytest.mark.core
@each_hook
def test_every_kind_of_load_on_every_hook(veth, hook):
    expression = "ether src 2:0:0:0:0:1 and host 192.0.2.7 and port 2000 and udp[100] = 7"
    listener = attach_json("near", "--hook", hook, expression)
    for sender in ("far", "near"):
        send(sender, *[ether(udp(bytes([n]) * size, id=n)) for n in (6, 7) for size in (92, 93)])
    assert [(p["id"], p["len"]) for p in listener.stop().packets] == [(7, 121)] * 2


@pytest.mark.vm
def test_bytes_outside_the_linear_area(veth):
    listener = attach_json("near", "-s", "0", "tcp port 443 and tcp[5000:4] = 0x61616161")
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


def address(number):
    return f"10.{number >> 15}.{number >> 7 & 255}.{(number & 127) * 2}"


MODES = {
    "headers": ["near"],
    "whole": ["near", "-s", "0"],
    "any": ["any", "-s", "0", "--reassemble"],
    "xdp": ["near", "-s", "0", "--hook", "xdp-generic"],
}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("count", [pytest.param(500, marks=pytest.mark.vm), 500_000])
def test_a_block_list(veth, tmp_path, count, mode):
    option = filter_file(tmp_path, "host " + " or # a note\n".join(map(address, range(count))))
    listed = [address(number) for number in (0, 1, count // 2, count - 1)]
    others = ["0.0.0.0", "10.0.0.1", address(count), "255.255.255.255"]
    frames = [ether(udp(src=source, id=n)) for n, source in enumerate(listed + others)]
    listener = attach_json(*MODES[mode], "-Q", "in", *option)
    send("far", *frames)
    assert ids(listener.stop().packets) == [0, 1, 2, 3]
    assert ids(read_json(write_pcap(tmp_path / "in.pcap", frames), *option)) == [0, 1, 2, 3]


# Each has hundreds of tests that make no list, and selects only the packet with id 1.
LARGEST = {
    "pairs": [f"(host {address(n)} and port {n + 1489})" for n in range(512)],
    "lists": [
        f"(host ({' or '.join(address(n + 512 * i) for i in range(40))}) and port {n + 1489})"
        for n in range(512)
    ],
    "ranges": [f"src and dst portrange {n}-{n + 977}" for n in range(1024)],
    "macs": [f"ether src 4:0:0:0:{n >> 8:x}:{n & 255:x}" for n in range(1024)],
    "payload": [f"udp[{1123 - n}] = 7" for n in range(1023)] + ["udp[8] = 8"],
    "sums": [f"ip[{n + 30}]+ip[{n + 31}]+ip[{n + 32}]=24" for n in range(341)],
    "computed": [
        f"ether[ip[8] + {1023 - n}:4] = {n + 0x08080808 - 1023}" for n in range(624, 1024)
    ],
}


@pytest.mark.largest
@pytest.mark.parametrize("kind", LARGEST)
def test_the_largest_filters_start(veth, tmp_path, kind):
    option = filter_file(tmp_path, " or ".join(LARGEST[kind]))
    wanted = udp(b"\10" * 1400, src=address(511), sport=2000, dport=2000, id=1)
    frames = [ether(udp(bytes(1400), sport=9000, id=0)), ether(wanted, src=b"\4\0\0\0\3\xff")]
    listener = attach_json("near", "-Q", "in", "-s", "0", *option)
    send("far", *frames)
    assert ids(listener.stop().packets) == [1]
    assert ids(read_json(write_pcap(tmp_path / "in.pcap", frames), *option)) == [1]


@pytest.mark.largest
def test_the_largest_filter_in_a_tunnel_starts(veth):
    ports = " or ".join(f"(udp and src port {n})" for n in range(1, 34))
    listener = attach_json("near", "-Q", "in", "-s", "0", f"geneve and ({ports})")
    send("far", *[in_geneve(port, ether(udp(sport=port))) for port in (33, 34)])
    assert ids(listener.stop().packets) == [33]


@pytest.mark.parametrize(
    "test, count, words",
    [
        ("port 1", 500_001, ["500000"]),
        ("icmp", 1025, ["1024 tests"]),
        ("(port 1 or host 1.1.1.1) and udp", 400, ["1024 tests"]),
        ("((host ::1 or ::3) and udp)", 114, ["1024 tests", "IPv6 as 8"]),
        ("len" + " + 1" * 100 + " = 0", 100, ["16384 words"]),
        (" " * 1000, 17_000, ["16777216 bytes"]),
    ],
    ids=["entries", "tests", "lists", "IPv6 lists", "words", "bytes"],
)
def test_past_a_limit(tmp_path, test, count, words):
    option = filter_file(tmp_path, " or ".join([test] * count))
    only_error(ipring("read", write_pcap(tmp_path / "in.pcap", numbered(1)), *option), 2, *words)


@pytest.mark.parametrize(
    "expression, words",
    [
        ("not ip", ["no IPv4 packet", "--family all"]),
        ("tcp and udp", ["rejects all"]),
        ("tcp prot 80", ["syntax error"]),
        ("vlan 4096", ["4095"]),
        ("vlan and vlan and vlan", ["two VLAN tags"]),
        ("(vlan 1 or tcp) and vlan 2", ["either tag"]),
        ("ip protochain 6", ["protochain"]),
        ("mpls and " * 4 + "mpls", ["four MPLS labels"]),
        ("mpls 1048576", ["1048575"]),
        ("pppoes 65536", ["65535"]),
        ("port\u00a080", ["0xc2"]),
        pytest.param("(" * 5000, ["parentheses"], id="deep"),
        pytest.param("tcp or prot 80" + PADDING, ["syntax error", "'prot 80'"], id="long"),
        pytest.param("geneve" + " and port 1" * 1000, ["places", "allows 1024"], id="tunnel"),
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
