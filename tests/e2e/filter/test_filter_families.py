# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Filters on IPv6 and other frames, in the real kernel and on files, against tcpdump."""

import ipaddress
import random
import struct
import subprocess

import pytest

from filters import (
    HOSTS,
    LARGEST,
    MACS,
    PADDING,
    PORTS,
    filter_file,
    random_expression,
    random_packets,
)
from harness import (
    IPRING,
    Listener,
    add_tun,
    attach,
    attach_json,
    each_hook,
    ipring,
    only_error,
    read_json,
    send,
    stop_together,
)
from packets import (
    DST6,
    HOP_BY_HOP,
    SRC,
    SRC6,
    arp,
    as_ipv6,
    ether,
    ether6,
    fragment_header,
    icmp,
    ipv6,
    padding,
    read_pcap,
    tcp,
    udp,
    wrapped,
    write_pcap,
)
from reference import MORE, frames_of

ALL = "--family", "all"
HOSTS6 = [SRC6, DST6, "fe80::1", "ff02::fb"]
STP = ether(b"\x42\x42\3" + bytes(35), kind=38)
LLDP = ether(bytes(40), kind=0x88CC)
TERMS = [
    *["ip", "ip6", "arp", "rarp", "stp", "llc", "icmp6", "tcp", "udp", "broadcast"],
    *(f"{side} host {host}" for side in ("", "src", "dst") for host in HOSTS6),
    "net 2001:db8::/32",
    "ip6 multicast",
    "ip6 proto 17",
    "ether proto 0x88cc",
    "ether host 02:00:00:00:00:01",
    "ether[12:2] > 0x806",
    "ether[13] = 0xdd",
    "ether[10:4] & 0xff00 = 0x8800",
    "ip6[7] > 99",
    "ip6[53:2] > 99",
    "ip6[55:2] > 99",
    "ip6[40 + (ip6[7] & 7)] > 9",
    "icmp6[icmp6type] = icmp6-echo",
    "arp[6:2] = 2",
    "portrange 50-100",
]
BY_HAND = [
    "icmp or arp",
    "tcp port 443 and not host fe80::1",
    f"host {SRC} or stp",
    "not ip and not ip6",
    "ether src 2:0:0:0:0:1 and (ip6[60] > 9 or ether[11:4] & 0xff00 = 0xcc00 or less 50)",
]


def random_frames(rng):
    """Untagged frames, each with the same packet in other link headers."""
    packets = list(random_packets(rng, 40))
    for _ in range(60):
        ports = {"sport": rng.choice(PORTS), "dport": rng.choice(PORTS)}
        payload = rng.randbytes(rng.choice([0, 1, 8, 40, 300]))
        inner = rng.choice([tcp(payload, **ports), udp(payload, **ports), icmp(128), icmp(135)])
        chain = rng.choice([[]] * 5 + [[padding(HOP_BY_HOP)], [fragment_header(0, 1)]])
        ends = {"src": rng.choice(HOSTS6), "dst": rng.choice(HOSTS6)}
        packet = as_ipv6(inner, extensions=chain, ttl=rng.randrange(256), **ends)
        cut = rng.randrange(40, 60) if rng.random() < 0.15 else None
        packets.append((packet[:cut], {"src": rng.choice(MACS), "dst": rng.choice(MACS)}))
    frames = []
    for packet, macs in packets:
        plain = (ether6 if packet[0] >> 4 == 6 else ether)(packet, **macs)
        other = wrapped(packet, rng.choice(["pppoe", "snap", 1, 3]), rng.choice([[], [5]]))
        frames.append((plain, plain[:12] + other[12:]))
    for plain in [arp(), arp(2), arp()[:35], STP, LLDP, ether(rng.randbytes(99), kind=0x8035)]:
        frames.append((plain, plain))
    return [(plain, other, plain[:12] + b"\x81\0\0\7" + plain[12:]) for plain, other in frames]


def by_tcpdump(tmp_path, path, text, *options):
    """The frames, or None if libpcap refuses the expression."""
    command = ["tcpdump", "-r-", "-w-", *options, "--", text]
    done = subprocess.run(command, input=path.read_bytes(), capture_output=True)
    (tmp_path / "theirs").write_bytes(done.stdout)
    return None if done.returncode else read_pcap(tmp_path / "theirs")


def compare(tmp_path, frames, expressions, *options, optimize=True):
    """Each of frames is a tuple: what tcpdump judges, then the frames that mean the same."""
    reference = write_pcap(tmp_path / "plain", [same[0] for same in frames])
    sent = [frame for same in frames for frame in same]
    path, listeners = write_pcap(tmp_path / "in", sent), []
    for number, text in enumerate(expressions):
        chosen = by_tcpdump(tmp_path, reference, text, *([] if optimize else ["-O"]))
        out = tmp_path / f"out{number}"
        done = ipring("read", path, *ALL, "-w", out, "--", text)
        if not chosen and done.returncode:
            only_error(done, 2, "filter: ", "" if chosen is None else "matches no packet")
            continue
        expected = [frame for same in frames if same[0] in chosen for frame in same]
        assert frames_of(out) == expected, text
        out = tmp_path / f"live{number}"
        listener = attach("near", *ALL, "-s", "0", "-w", out, *options, "--", text)
        listeners.append((text, expected, out, listener))
    assert sum(bool(each[1]) for each in listeners) > len(expressions) // 2
    send("far", *sent)
    send("near", *sent)
    stop_together(*(each[-1] for each in listeners))
    for text, expected, out, _ in listeners:
        assert frames_of(out) == expected * 2, text


@pytest.mark.vm
@pytest.mark.parametrize(
    "pad", ["", PADDING + " or ip[99] + ip[98] = 600" * 6], ids=["short", "long"]
)
def test_everyday_expressions(veth, tmp_path, pad):
    compare(tmp_path, random_frames(random.Random(0)), [e + pad for e in BY_HAND], optimize=not pad)


@pytest.mark.vm
@each_hook
def test_on_every_hook(veth, tmp_path, hook):
    compare(tmp_path, random_frames(random.Random(1)), BY_HAND[-1:], "--hook", hook)


@pytest.mark.parametrize("seed", range(4))
def test_random_expressions(veth, tmp_path, seed):
    rng = random.Random(seed)

    def expression(depth):
        if not depth:
            term = rng.choice(TERMS) if rng.random() < 0.75 else random_expression(rng, 0)
            # In IPv6, tcpdump is no reference for these.
            return f"ip and {term}" if "tcp[" in term or "udp[" in term else term
        joint = rng.choice(["and", "or", "or", "and not", "or not"])
        return f"({expression(depth - 1)}) {joint} ({expression(rng.randrange(depth))})"

    pad = PADDING * (seed % 2)
    expressions = [expression(rng.randrange(3)) + pad for _ in range(15)]
    compare(tmp_path, random_frames(rng), expressions, optimize=not pad)


def near_an_edge(rng):
    """Words at their ends, where a comparison of 128 bits has to carry."""
    words = [rng.choice([0, 1, 0x80000000, 0xFFFFFFFF]) for _ in range(4)]
    return ipaddress.IPv6Address(struct.pack("!4I", *words))


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.vm), 1])
def test_random_lists(veth, tmp_path, seed):
    rng = random.Random(seed)

    def entry():
        side = rng.choice(["", "src", "dst"])
        net = ipaddress.ip_network((near_an_edge(rng), rng.randrange(65, 129)), strict=False)
        six = [f"{side} host {near_an_edge(rng)}", f"ip6 {side} net {net}", f"{side} net {net}"]
        return rng.choice(six * 5 + [f"{side} host {HOSTS[0]} or {near_an_edge(rng)}", "port 53"])

    frames = [(frame,) for frame in [*MIXED, ether(udp(dport=53)), ether6(as_ipv6(tcp(sport=53)))]]
    for _ in range(150):
        frames.append(
            (ether6(as_ipv6(udp(), **{k: str(near_an_edge(rng)) for k in ("src", "dst")})),)
        )
    lists = [" or ".join(entry() for _ in range(rng.randrange(1, 60))) for _ in range(6)]
    lists += [f"not ({lists[0]})", "net ::/0 or ::/1", "dst net ffff::/16 or ffff:ffff::/32"]
    compare(tmp_path, frames, [text + PADDING for text in lists], optimize=False)


@pytest.mark.parametrize("count", [pytest.param(500, marks=pytest.mark.vm), 125_000])
def test_a_block_list(veth, tmp_path, count):
    def address(number):
        return str(ipaddress.IPv6Address(SRC6) + number * 0x1_0000_0001_0000_0001_0003)

    text = "host " + " or ".join(map(address, range(count)))
    sources = [*map(address, (0, 1, count // 2, count - 1, count, -1)), "::", "ffff::"]
    frames = [ether6(as_ipv6(udp(), src=source, dst="::1")) for source in sources]
    option, path = filter_file(tmp_path, text), write_pcap(tmp_path / "in", frames)
    listener = attach_json("near", *option)
    send("far", *frames)
    for packets in listener.stop().packets, read_json(path, *option):
        assert [packet["src"] for packet in packets] == sources[:4]
    if count == 125_000:
        only_error(ipring("read", path, *filter_file(tmp_path, text + " or ::2")), 2, "500000")


@pytest.mark.vm
@pytest.mark.parametrize("more", [[], ["--tunnels"]], ids=["alone", "tunnels"])
@pytest.mark.parametrize("kind", LARGEST)
def test_the_largest_filters_start(veth, tmp_path, kind, more):
    option = [*more, *filter_file(tmp_path, " or ".join(LARGEST[kind]))]
    listener = attach_json("near", *ALL, "-Q", "in", "--reassemble", "--dns", "-v", *option)
    wanted = as_ipv6(udp(b"\10" * 1400, sport=2000, dport=2000), src="::1ff")
    send("far", ether6(as_ipv6(udp(bytes(1400), sport=9000, dport=9000))), ether6(wanted), LLDP)
    assert [packet["sport"] for packet in listener.stop().packets] == [2000]


@pytest.mark.skipif(not MORE, reason="../shared/captures is absent")
def test_public_captures(tmp_path):
    compared = 0
    for path in MORE:
        if path.read_bytes()[20:24] != b"\1\0\0\0" or any(
            w in path.name for w in ("mpls", "pppoe")
        ):
            continue
        for text in ["ip6 and (tcp or udp port 53)", "icmp6 or arp or ether proto 0x88cc"]:
            chosen = by_tcpdump(tmp_path, path, text)
            assert len(read_json(path, text)) == len(chosen), (path, text)
            compared += len(chosen)
    assert compared > 50


WRAPPED = [
    ether(udp()),
    wrapped(udp(), 1),
    wrapped(as_ipv6(udp()), 3, [5]),
    wrapped(b"\0" * 30, 2),
    wrapped(udp(), "pppoe", [5, 6]),
    wrapped(as_ipv6(tcp()), "pppoe"),
    ether(b"\x11\0\xff\xff\0\6\xc0\x21" + bytes(4), kind=0x8864),
]


@pytest.mark.parametrize(
    "text, expected",
    [
        ("mpls", [1, 2, 3]),
        ("mpls 101", []),
        ("mpls 100 and mpls 101", [2, 3]),
        ("mpls and mpls and mpls 102 and vlan 5 and udp port 2000", [2]),
        ("mpls and not mpls", [1]),
        ("pppoes", [4, 5, 6]),
        ("pppoes 65535", [6]),
        pytest.param("(pppoes 9 and tcp) or (mpls and ip)", [1, 5], marks=pytest.mark.vm),
        ("not mpls and not pppoes", [0]),
    ],
)
def test_mpls_and_pppoes(veth, tmp_path, text, expected):
    listener = attach("near", *ALL, "-w", tmp_path / "live", text)
    send("far", *WRAPPED)
    send("near", *WRAPPED)
    listener.stop()
    ipring("read", write_pcap(tmp_path / "in", WRAPPED), *ALL, "-w", tmp_path / "out", text)
    assert frames_of(tmp_path / "out") == [WRAPPED[number] for number in expected]
    assert frames_of(tmp_path / "live") == frames_of(tmp_path / "out") * 2


MIXED = [
    ether(udp()),
    ether(icmp()),
    ether6(as_ipv6(udp())),
    ether6(as_ipv6(icmp(128))),
    arp(),
    STP,
]


@pytest.mark.parametrize("pad", ["", PADDING], ids=["short", "long"])
@pytest.mark.parametrize(
    "text, expected",
    [
        ("udp", [0]),
        (f"host {SRC}", [0, 1]),
        ("not arp", [0, 1]),
        (f"not (icmp or host {SRC6})", [0]),
        ("icmp or arp", [1, 4]),
        ("icmp6 or udp", [0, 2, 3]),
        (f"host 10.9.9.9 or {SRC6}", [2, 3]),
        ("not (not stp)", [5]),
        ("arp or not udp", [1, 3, 4, 5]),
    ],
)
def test_a_term_of_another_family_widens_the_default(veth, tmp_path, text, expected, pad):
    listener = attach_json("near", text + pad)
    send("far", *MIXED)
    every = read_json(write_pcap(tmp_path / "in", MIXED))
    assert [(p["proto"], p.get("src")) for p in listener.stop().packets] == [
        (every[number]["proto"], every[number].get("src")) for number in expected
    ]


def with_hosts(tmp_path, *command):
    """Runs it where these names are known, and no others."""
    (tmp_path / "hosts").write_text(f"{SRC} both four\n{SRC6} both\n")
    script = f'mount --bind {tmp_path}/hosts /etc/hosts && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, "sh", *command]


@pytest.mark.parametrize("pad", ["", PADDING], ids=["short", "long"])
@pytest.mark.parametrize(
    "text, expected",
    [
        ("host both and udp", 2),
        ("src both and udp", 2),
        ("host 10.9.9.9 or both and udp", 2),
        ("host four and udp", 1),
        ("udp and not dst host both", 1),
    ],
)
def test_a_name_with_an_ipv6_address_widens_the_default(veth, tmp_path, text, expected, pad):
    listener = Listener(with_hosts(tmp_path, IPRING, "attach", "near", text + pad))
    send("far", *MIXED)
    assert len(listener.stop().lines) == expected


@pytest.mark.parametrize("pad", ["", PADDING], ids=["short", "long"])
@pytest.mark.parametrize(
    "text",
    [
        "tcp[tcpflags] & tcp-rst != 0",
        "not tcp[13] = 2",
        "port 443 and tcp [ 13 : 1 ] & 16 = 16",
        "tcp[((tcp[12:1] & 0xf0) >> 2):4] = 0x47455420",
        "tcp[tcp[12]>>2:2]-tcp[13] = 0x472d",
        "udp[8] & 0x80 != 0 or tcp[0:2] = 1",
        "udp[100] = 7",
    ],
)
def test_transport_loads_select_in_ipv6_what_they_do_in_ipv4(veth, tmp_path, text, pad):
    packets = [tcp(flags=flags) for flags in (2, 4, 16, 20)] + [tcp(sport=1), icmp()]
    packets += [tcp(b"GET /", flags=24, tcp_options=b"\1" * size) for size in (0, 12)]
    packets += [udp(payload) for payload in (b"", b"\1", b"\x81", b"\7" * 200)]
    frames = [(ether(packet), ether6(as_ipv6(packet))) for packet in packets]
    chosen = by_tcpdump(tmp_path, write_pcap(tmp_path / "four", [f[0] for f in frames]), text)
    expected = [frame for pair in frames if pair[0] in chosen for frame in pair]
    assert 0 < len(chosen) < len(frames)
    sent = [frame for pair in frames for frame in pair]
    listener, feed = attach("near", "-w", tmp_path / "live", text + pad), attach("near", text + pad)
    send("far", *sent)
    stop_together(listener, feed)
    ipring("read", write_pcap(tmp_path / "in", sent), "-w", tmp_path / "out", text + pad)
    assert frames_of(tmp_path / "live") == frames_of(tmp_path / "out") == expected
    assert len(feed.lines) == len(chosen) and f"({len(chosen)} IPv6)" in feed.stderr


@pytest.mark.parametrize("only", ["ip6", f"host {SRC6}", "not ip"])
def test_a_transport_load_in_a_filter_for_ipv6_alone(tmp_path, only):
    frames = [ether(tcp(flags=4)), *(ether6(as_ipv6(tcp(flags=flags))) for flags in (2, 4))]
    path = write_pcap(tmp_path / "in", frames)
    found = read_json(path, f"{only} and tcp[13] & 4 != 0")
    assert [(packet["src"], packet["tcp_flags"]) for packet in found] == [(SRC6, "R")]
    only_error(ipring("read", path, "tcp and udp[0] = 1"), 2, "rejects all packets")


def test_families_that_were_asked_for_stay(tmp_path):
    path = write_pcap(tmp_path / "in", MIXED)
    assert [p["proto"] for p in read_json(path, "-6", "icmp or icmp6 or arp")] == ["icmp6"]
    only_error(ipring("read", path, "-4", "ip6"), 2, "no IPv4 packet", "--family ipv6")
    only_error(ipring("read", path, "-6", "icmp"), 2, "no IPv6 packet", "--family ipv4")
    only_error(ipring("read", path, "-46", "arp"), 2, "no IP packet", "--family all")


@pytest.mark.parametrize("trigger", ["icmp6", "icmp", "tcp[tcpflags] & tcp-rst != 0"])
def test_a_trigger_of_either_family_records_every_frame(tmp_path, trigger):
    frames = [*MIXED, ether6(as_ipv6(tcp(flags=4)))]
    path, out = write_pcap(tmp_path / "in", frames), tmp_path / "out"
    out.mkdir()
    options = ["-w", out / "incident", "--before", "60", "--after", "60", "--trigger"]
    only_error(ipring("read", path, "-4", *options, "arp"), 2, "--trigger", "--family all")
    assert not ipring("read", path, *options, trigger).returncode
    [incident] = out.iterdir()
    assert frames_of(incident) == frames


@pytest.mark.vm
@pytest.mark.parametrize("pad", ["", " or ip[99] + ip[98] = 600" * 6], ids=["short", "long"])
def test_a_reassembled_datagram_is_judged_whole(veth, tmp_path, pad):
    frames = []
    for port in 52, 53:
        content = as_ipv6(udp(bytes(2000), dport=port))[40:]
        for at in 1200, 0:
            chain = [fragment_header(at, not at, port)]
            frames.append(ether6(ipv6(17, content[at : at + 1200], extensions=chain)))
    frames += [frames[0][:14] + b"\x50" + frames[0][15:], ether6(as_ipv6(udp()))]
    options = ["--reassemble", "ip6 and udp port 53" + pad]
    listener = attach_json("near", *options)
    send("far", *frames)
    for packets in (
        listener.stop().packets,
        read_json(write_pcap(tmp_path / "in", frames), *options),
    ):
        assert [(p.get("dport"), p.get("fragments")) for p in packets] == [(53, 2)]


@pytest.mark.vm
def test_without_a_link_header():
    with add_tun("tun0") as tun:
        listener = attach_json(
            "tun0", *ALL, f"arp or (udp port 53 and not host {SRC} and len = 62)"
        )
        for packet in udp(dport=53), as_ipv6(udp()), as_ipv6(udp(dport=53)):
            tun.write(packet)
        assert [(p["src"], p["dport"]) for p in listener.stop().packets] == [(SRC6, 53)]
