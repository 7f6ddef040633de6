# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""IPv6 and other frames, live and in files, with tshark and tcpdump as the reference."""

import base64
import ipaddress
import random
import struct
import sys

import pytest

from dns_messages import message
from harness import (
    CAPTURES,
    IPRING,
    Listener,
    add_tun,
    allow_big_tcp,
    attach,
    attach_json,
    connect_namespace,
    each_hook,
    ip,
    ipring,
    python_sniffer,
    read_json,
    send,
    sh,
    stop_together,
    tshark,
    wait_until,
)
from packets import (
    DESTINATION,
    DST,
    DST6,
    HOP_BY_HOP,
    ROUTING,
    SRC,
    SRC6,
    address6,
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

SECRET = b"secret" * 8
LLDP = ether(SECRET, kind=0x88CC)
MIXED = [ether(udp()), *[ether6(as_ipv6(udp()))] * 3, arp(), LLDP]
CHAINS = [
    [],
    [padding(HOP_BY_HOP)],
    [padding(HOP_BY_HOP), padding(DESTINATION, 256), fragment_header(0, 0)],
    [padding(DESTINATION)] * 8,
    [padding(DESTINATION, 1024)],
]
FRAMES = [
    *(
        ether6(as_ipv6(packet, extensions=chain, tos=0xB9, label=0xABCDE, ttl=9), vlans)
        for packet in (udp(SECRET), tcp(SECRET, tcp_options=b"\1" * 12), icmp(128, payload=SECRET))
        for chain in CHAINS
        for vlans in ([], [5, 6])
    ),
    ether6(as_ipv6(icmp(135, rest=bytes(4), payload=address6("fe80::9") + SECRET))),
    ether6(as_ipv6(icmp(2, payload=as_ipv6(udp(SECRET), extensions=CHAINS[1])))),
    ether6(ipv6(17, SECRET, extensions=[fragment_header(1448, 0)])),
    *(
        wrapped(packet, wrapper, vlans)
        for packet in (udp(SECRET), as_ipv6(tcp(SECRET)))
        for wrapper in ("pppoe", "snap", 1, 8)
        for vlans in ([], [5])
    ),
    arp(),
    arp(2, [5]),
    LLDP,
    ether(b"\x42\x42\3" + SECRET, kind=51),
    ether(b"\x11\0\0\x09\0\x32\xc0\x21" + SECRET, kind=0x8864),
    ether(SECRET, [5], kind=0x88B5),
    ether(udp(SECRET), [1, 2, 3]),
    wrapped(udp(SECRET), 9),
]


def jumbo(length):
    return HOP_BY_HOP, b"\0\xc2\4" + struct.pack("!I", length)


def timeless(packets):
    return [{**packet, "time": 0, "iface": 0, "dir": 0} for packet in packets]


def read_frames(tmp_path, frames, *options):
    return read_json(write_pcap(tmp_path / "in", frames), "--family", "all", *options)


def ipv6_by_tshark(path):
    keys = {"src": "src", "dst": "dst", "ttl": "hlim", "flow_label": "flow", "ecn": "tclass.ecn"}
    fields = [f"ipv6.{field}" for field in keys.values()]
    others = ["frame.protocols", "tcp.srcport", "udp.srcport", "icmpv6.type", "ipv6.plen"]
    for row in tshark(path, *fields, *others, options=["-oipv6.defragment:FALSE"]):
        layers = [name for name in row["frame.protocols"].split(":") if "ipv6." not in name]
        if row["ipv6.src"] and "ipv6" not in layers:  # tshark 4.4 does not list it behind MPLS
            layers.insert(layers.index("mpls") + 1, "ipv6")
        outer = next((name for name in layers if name in ("ip", "ipv6", "llc")), None)
        if outer != "ipv6" and "llc:ipv6" not in row["frame.protocols"]:
            continue
        expected = {key: row[f"ipv6.{field}"] for key, field in keys.items()}
        expected.update({key: int(expected[key], 0) for key in ("ttl", "flow_label", "ecn")})
        if int(row["ipv6.plen"]):
            expected["len"] = int(row["ipv6.plen"]) + 40
        transport = (layers + [None])[layers.index("ipv6") + 1]
        if row.get(f"{transport}.srcport"):  # tshark stops at BIG TCP without a jumbo option
            expected.update(proto=transport, sport=int(row[f"{transport}.srcport"]))
        elif transport == "icmpv6":
            expected.update(proto="icmp6", icmp_type=int(row["icmpv6.type"]))
        yield expected


def check_against_tshark(path):
    expected, packets = list(ipv6_by_tshark(path)), read_json(path, "-6")
    assert len(packets) == len(expected)
    assert [{key: got.get(key) for key in want} for got, want in zip(packets, expected)] == expected
    return packets


def test_generated_packets_agree_with_tshark(tmp_path):
    packets = check_against_tshark(write_pcap(tmp_path / "in", FRAMES))
    assert len(packets) == 41 and not any("malformed" in packet for packet in packets)


@pytest.mark.skipif(not MORE, reason="../shared/captures is absent")
def test_public_captures_agree_with_tshark_and_add_up_in_python():
    readable = [path for path in MORE + CAPTURES if not ipring("read", path).returncode]
    for path in readable:
        with python_sniffer(file=path) as sniffer:
            shown = len(list(sniffer))
        stats = sniffer.stats()
        assert shown + stats.passed_over_ipv6 + stats.passed_over_other == len(
            read_json(path, "--family", "all")
        )
        if stats.passed_over_ipv6:
            assert len(check_against_tshark(path)) == stats.passed_over_ipv6, path
    assert len(readable) > 40


@pytest.mark.vm
@each_hook
def test_live_is_as_from_a_file(veth, tmp_path, hook):
    sh("ethtool -K near rxvlan off")
    listener = attach_json("near", "--hook", hook, "--family", "all", "-v")
    send("far", *FRAMES)
    send("near", *FRAMES)
    assert timeless(listener.stop().packets) == timeless(read_frames(tmp_path, FRAMES, "-v")) * 2


@pytest.mark.vm
def test_no_payload_leaves_the_kernel(veth):
    """The ring's memory is the proof: the library may cut what it hands on."""
    listener = attach("near", "--family", "all", "-v", "-B", "64K")
    send("far", *FRAMES)
    listener.wait_for_lines(len(FRAMES))
    with open(f"/proc/{listener.process.pid}/maps") as maps:
        shared = [line.split()[0].split("-") for line in maps if "bpf-map" in line]
    memory = b""
    with open(f"/proc/{listener.process.pid}/mem", "rb", buffering=0) as file:
        for start, end in shared:
            file.seek(int(start, 16))
            memory += file.read(int(end, 16) - int(start, 16))
    assert address6(SRC6) in memory and b"sec" not in memory


@pytest.mark.parametrize("link_type", ["EN10MB", "LINUX_SLL2"])
def test_a_file_holds_what_tcpdumps_holds(veth, tmp_path, link_type):
    writer = attach("near", "--family", "all", "-y", link_type, "-w", tmp_path / "out")
    tcpdump = Listener(
        ["tcpdump", "-i", "near", "-c", len(FRAMES), "--immediate-mode", "-B65536", "-s2000", "-w-"]
    )
    send("far", *FRAMES)
    (theirs := tmp_path / "theirs").write_bytes(tcpdump.wait().stdout)
    writer.stop()
    if link_type == "EN10MB":
        assert frames_of(tmp_path / "out") == read_pcap(theirs)

    def layers(path):
        rows = tshark(path, "frame.protocols")
        return [
            [n for n in row["frame.protocols"].split(":")[1:] if n != "ethertype"] for row in rows
        ]

    assert layers(tmp_path / "out") == layers(theirs)


@pytest.mark.vm
@pytest.mark.parametrize(
    "options, shown, said",
    [
        (["-4"], 1, "5 other packets were passed over (3 IPv6, 2 other); --family all would show"),
        (["-6"], 3, "3 other packets were passed over (1 IPv4, 2 other)"),
        (["-46"], 4, "2 other packets were passed over (2 other)"),
        (["--family", "all"], 6, None),
        (["-4", "not arp"], 1, "4 other packets were passed over (3 IPv6, 1 other)"),
        (["-4", "udp"], 1, "3 other packets were passed over (3 IPv6); -46 would show them"),
        (["-4", "udp" + " or ip[99] + ip[98] = 600" * 6], 1, "(3 IPv6); -46 would show them"),
        (["-6", "udp"], 3, "1 other packet was passed over (1 IPv4); -46 would show it"),
        (["-4", "src", "host", SRC, "and", "udp"], 1, None),
        (["arp"], 1, None),
    ],
)
def test_what_is_passed_over_is_said(veth, tmp_path, options, shown, said):
    listener = attach("near", *options)
    send("far", *MIXED)
    listener.stop()
    done = ipring("read", write_pcap(tmp_path / "in", MIXED), *options)
    for lines, stderr in (listener.lines, listener.stderr), (done.stdout.splitlines(), done.stderr):
        assert len(lines) == shown
        assert said in stderr.splitlines()[-2] if said else "passed over" not in stderr


def test_the_ipv4_feed_tells_of_ipv6_when_it_first_matches(veth):
    notice = "IPv6 packets are being passed over; -46 would show them"
    feed, other_port, chosen = attach("near", "udp"), attach("near", "port 9"), attach("near", "-4")
    for _ in range(2):
        send("far", ether6(as_ipv6(udp())))
        wait_until(lambda: notice in feed.stderr)
    send("far", ether(udp()))
    feed.wait_for_lines(1)
    stop_together(feed, other_port, chosen)
    assert feed.stderr.count(notice) == 1 and "(2 IPv6)" in feed.stderr
    assert "passed over" not in other_port.stderr and notice not in chosen.stderr


@pytest.mark.parametrize(
    "line",
    [
        "attach near -w out",
        "attach near -w out --print",
        "attach near -w out -C 100",
        "attach near -w out --before 9 --after 9 --trigger udp",
        "-i near -w out",
        "read in -w out",
        "-r in -w out",
    ],
)
def test_a_file_gets_every_frame(veth, tmp_path, line):
    write_pcap(tmp_path / "in", MIXED)
    if "near" in line:
        listener = Listener([IPRING, *line.split()], cwd=tmp_path)
        send("far", *MIXED)
        listener.stop()
    else:
        assert not ipring(*line.split(), cwd=tmp_path).returncode
    assert frames_of(tmp_path / "out") == MIXED
    assert len(read_json(tmp_path / "out")) == len(MIXED)


def test_lines(tmp_path):
    frames = [
        ether6(as_ipv6(tcp())),
        FRAMES[30],
        FRAMES[31],
        wrapped(udp(), 2),
        wrapped(udp(), "pppoe"),
        arp(),
        arp(2),
        LLDP,
        FRAMES[-3],
    ]
    done = ipring("read", write_pcap(tmp_path / "in", frames), "--family", "all")
    macs = "02:00:00:00:00:01 > 02:00:00:00:00:02"
    assert [line.split(" ", 3)[3] for line in done.stdout.splitlines()] == [
        f"tcp [{SRC6}]:50312 > [{DST6}]:443 60 [S] seq=1 window=8192 payload_len=0",
        f"icmp6 {SRC6} > {DST6} 112 neighbor-solicitation code=0 target=fe80::9",
        f"icmp6 {SRC6} > {DST6} 152 packet-too-big code=0 mtu=458753 "
        f"quoted=udp,[{SRC6}]:1000>[{DST6}]:2000",
        f"udp {SRC}:1000 > {DST}:2000 28 mpls=100,101",
        f"udp {SRC}:1000 > {DST}:2000 28 pppoe=9",
        f"arp {SRC} > {DST} 28 request sender=02:00:00:00:00:01",
        f"arp {SRC} > {DST} 28 reply sender=02:00:00:00:00:01 target=02:00:00:00:00:02",
        f"lldp {macs} 48",
        f"0x88b5 {macs} 48 vlan=5",
    ]
    quoted = read_frames(tmp_path, [FRAMES[31]], "-v")[0]["quoted"]
    assert quoted == {"proto": "udp", "src": SRC6, "dst": DST6, "sport": 1000, "dport": 2000}


def test_addresses_are_in_the_form_of_rfc_5952(tmp_path):
    rng = random.Random(1)
    addresses = [
        ipaddress.IPv6Address(
            struct.pack(
                "!8H",
                *(
                    rng.randrange(1, 16 ** rng.randint(1, 4) - 1) * (zeros >> n & 1)
                    for n in range(8)
                ),
            )
        )
        for zeros in range(256)
    ]
    expected = [*map(str, addresses), "::ffff:192.0.2.7"]
    packets = read_frames(tmp_path, [ether6(ipv6(59, b"", src=text)) for text in expected])
    assert [packet["src"] for packet in packets] == expected


@pytest.mark.parametrize(
    "packet, fault",
    [
        (as_ipv6(udp(), extensions=[padding(DESTINATION)] * 9), "more than 8"),
        (as_ipv6(udp(), extensions=[padding(DESTINATION, 1032)]), "longer than 1024"),
        (ipv6(DESTINATION, b"\x11\5" + bytes(6)), "truncated extension"),
        (as_ipv6(udp(), length=100), "longer than the frame"),
        (as_ipv6(udp())[:39], "truncated IP header"),
        (udp(bytes(40)), "not 6"),
        (ipv6(17, bytes(16), extensions=[fragment_header(65528, 0)]), "past 65535"),
        (as_ipv6(udp(), extensions=[padding(DESTINATION), padding(HOP_BY_HOP)]), "not the first"),
        (as_ipv6(udp(), extensions=[jumbo(70000)]), "beside a payload length"),
        (as_ipv6(udp(), extensions=[jumbo(16)], length=0), "below 65536"),
        (ipv6(58, b"\x80\0\0\0"), "truncated ICMP"),
    ],
)
def test_faults_are_named_live_and_in_files(veth, tmp_path, packet, fault):
    listener = attach_json("near", "-6")
    send("far", ether6(packet))
    for [got] in (listener.stop().packets, read_frames(tmp_path, [ether6(packet)])):
        assert fault in got["malformed"]


def test_checksums_follow_routing_headers_and_home_addresses(tmp_path):
    far, home = "2001:db8::99", "2001:db8::44"
    routes = {
        0: address6("::5") + address6(far),
        2: address6(far),
        4: address6(far) + address6("::5"),
    }
    packets = [
        as_ipv6(
            tcp(b"x"),
            (SRC6, far),
            extensions=[(ROUTING, bytes([len(hops) // 8, kind, 1, kind == 4, 0, 0, 0]) + hops)],
        )
        for kind, hops in routes.items()
    ]
    option = b"\2\1\2\0\0\xc9\x10" + address6(home)
    packets += [as_ipv6(udp(b"x"), (home, DST6), extensions=[(DESTINATION, option)])]
    packets += [as_ipv6(icmp(128, payload=b"x"))]
    frames = [ether6(packet) for packet in packets]
    got = read_frames(tmp_path, frames + [frame[:-1] + b"y" for frame in frames], "--checksums")
    assert [packet["checksum"]["l4"] for packet in got] == ["good"] * 5 + ["bad"] * 5
    fields = [f"{name}.checksum.status" for name in ("tcp", "udp", "icmpv6")]
    rows = tshark(
        tmp_path / "in", *fields, options=["-otcp.check_checksum:TRUE", "-oudp.check_checksum:TRUE"]
    )
    assert ["".join(row.values()) for row in rows] == ["1"] * 5 + ["0"] * 5


@pytest.mark.vm
def test_fragments_become_the_datagram(veth, tmp_path):
    payload = message() + random.Random(1).randbytes(3000)
    whole = as_ipv6(udp(payload, dport=53), extensions=[padding(DESTINATION)])
    content = whole[40:]
    frames = [
        ether6(
            ipv6(
                DESTINATION,
                content[at : at + 1200],
                extensions=[padding(HOP_BY_HOP), fragment_header(at, at + 1200 < len(content))],
            )
        )
        for at in (1200, 0, 2400)
    ]
    options = ["-6", "--reassemble", "--dns", "--checksums", "--payload"]
    listener = attach_json("near", *options)
    send("far", *frames)
    for [got] in (listener.stop().packets, read_frames(tmp_path, frames, *options)):
        assert (got["fragments"], got["len"], got["checksum"]["l4"]) == (3, len(whole) + 8, "good")
        assert base64.b64decode(got["payload"]) == payload and got["dns"]["questions"]
    pieces = read_frames(tmp_path, frames)
    assert [(p["id"], p["frag_offset"], p.get("dport")) for p in pieces] == [
        (7, 1200, None),
        (7, 0, 53),
        (7, 2400, None),
    ]


def test_a_later_fragment_inside_a_first_one_has_no_ports(tmp_path):
    chain = [fragment_header(0, 1), fragment_header(800, 0, id=8)]
    [got] = read_frames(tmp_path, [ether6(ipv6(17, SECRET, extensions=chain))])
    assert (got["id"], got["proto"], got.get("sport")) == (7, "udp", None)


@pytest.mark.parametrize("wrapper, cooked", [("pppoe", False), ("pppoe", True), ("snap", False)])
def test_a_stored_datagram_is_whole_behind_its_wrapper(tmp_path, wrapper, cooked):
    content = as_ipv6(udp(bytes(792)))[40:]
    frames = [
        wrapped(ipv6(17, content[at : at + 400], extensions=[fragment_header(at, not at)]), wrapper)
        for at in (0, 400)
    ]
    if cooked:
        frames = [struct.pack("!HHH8x", 0, 1, 6) + frame[12:] for frame in frames]
    path = write_pcap(tmp_path / "in", frames, 113 if cooked else 1)
    assert not ipring("read", path, "-6", "--reassemble", "-w", tmp_path / "out").returncode
    [row] = tshark(tmp_path / "out", "data.len", "_ws.malformed")
    assert row == {"data.len": "792", "_ws.malformed": ""}


def test_icmp6_may_be_shorter_than_8_bytes(veth, tmp_path):
    """A multicast router solicitation, and RPL's."""
    frames = [ether6(as_ipv6(icmp(152, rest=b""))), ether6(as_ipv6(icmp(155, rest=bytes(2))))]
    listener = attach_json("near", "-6", "--checksums")
    send("far", *frames)
    for packets in listener.stop().packets, read_frames(tmp_path, frames, "--checksums"):
        assert [(p["icmp_type"], p.get("malformed"), p["checksum"]["l4"]) for p in packets] == [
            (152, None, "good"),
            (155, None, "good"),
        ]


def test_udp_needs_a_checksum_only_in_ipv6(tmp_path):
    frames = [frame[:-2] + bytes(2) for frame in (ether(udp()), ether6(as_ipv6(udp())))]
    packets = read_frames(tmp_path, frames, "--checksums", "--local", f"{DST},{DST6}")
    assert [packet["checksum"].get("l4") for packet in packets] == ["unchecked", "bad"]


def test_jumbograms_and_big_tcp(tmp_path):
    chains = [], [jumbo(80028)], [jumbo(80036), fragment_header(0, 0)]
    packets = [ipv6(6, tcp()[20:] + bytes(80000), extensions=chain, length=0) for chain in chains]
    got = read_frames(tmp_path, map(ether6, packets))
    assert [(p["len"], p["dport"], p.get("malformed")) for p in got] == [
        (80060, 443, None),
        (80068, 443, None),
        (80076, 443, "fragment header in a jumbogram"),
    ]


@pytest.mark.vm
def test_real_dual_stack_traffic(tmp_path):
    there = connect_namespace()
    sh("sysctl -qw net.ipv6.conf.near.disable_ipv6=0")
    allow_big_tcp("near")
    ip("addr add fd00::1/64 dev near nodad")
    there.ip("addr add fd00::2/64 dev far nodad")
    script = (
        "import socket, sys; s = socket.create_server(('fd00::2', 7), family=socket.AF_INET6); "
    )
    script += (
        "print('listening on', file=sys.stderr); print(len(s.accept()[0].makefile('rb').read()))"
    )
    server = Listener([*there.enter, sys.executable, "-c", script])
    writer = attach("near", "--family", "all", "-w", tmp_path / "out", "-s", 200)
    listener = attach_json("near", "--family", "all")
    sh("ping -qc1 -s3000 fd00::2")
    sh("ping -qc1 10.9.0.2")
    sh(
        [
            sys.executable,
            "-c",
            "import socket; socket.create_connection(('fd00::2', 7)).sendall(bytes(3000000))",
        ]
    )
    wait_until(lambda: server.lines == ["3000000"])
    writer.stop()
    packets = listener.stop().packets
    assert {"arp", "icmp", "icmp6", "tcp"} <= {packet["proto"] for packet in packets}
    assert "fd00::2" in {packet.get("icmp_target") for packet in packets}
    assert not [packet for packet in packets if "malformed" in packet]
    assert sum(p["len"] - 60 for p in packets if p.get("dport") == 7) >= 3000000
    assert check_against_tshark(tmp_path / "out")


@pytest.mark.vm
def test_a_device_without_a_link_header(tmp_path):
    with add_tun("tun0") as tun:
        listener, writer = attach_json("tun0", "-46"), attach("tun0", "-46", "-w", tmp_path / "out")
        tun.write(as_ipv6(udp(SECRET)))
        tun.write(udp(SECRET))
        writer.stop()
        for packets in (listener.stop().packets, read_json(tmp_path / "out", "-46")):
            assert [(p["src"], p["dport"]) for p in packets] == [(SRC6, 2000), (SRC, 2000)]


def test_local_networks_of_both_families(tmp_path):
    frames = [
        ether6(as_ipv6(udp())),
        ether6(as_ipv6(udp(), src=DST6, dst=SRC6)),
        arp(),
        ether(udp(src="32.1.13.184")),
    ]
    packets = read_frames(tmp_path, frames, "--local", f"2001:db8::/64,{SRC}")
    assert [packet.get("dir") for packet in packets] == ["out", "in", "out", None]


def test_python_prints_a_packets_ends_as_the_command_does(tmp_path):
    frames = [ether(udp()), ether6(as_ipv6(udp())), ether6(as_ipv6(icmp(128))), arp(), LLDP]
    packets = python_sniffer(file=write_pcap(tmp_path / "in", frames), family="all")
    assert [repr(packet).split(" ", 3)[3] for packet in packets] == [
        f"udp {SRC}:1000 > {DST}:2000 len=28>",
        f"udp [{SRC6}]:1000 > [{DST6}]:2000 len=48>",
        f"icmp6 {SRC6} > {DST6} len=48>",
        f"arp {SRC} > {DST} len=28>",
        "lldp 02:00:00:00:00:01 > 02:00:00:00:00:02 len=48>",
    ]


@pytest.mark.parametrize("direction, count", [("in", 2), ("out", 3)])
def test_local_networks_tell_which_frames_count_as_passed_over(tmp_path, direction, count):
    frames = [ether6(as_ipv6(udp()))] * 3 + [ether6(as_ipv6(udp(), src=DST6, dst=SRC6))] * 2
    path, options = write_pcap(tmp_path / "in", frames), ["--local", SRC6, "-Q", direction]
    assert len(read_json(path, "-46", *options)) == count
    assert f"passed over ({count} IPv6)" in ipring("read", path, "-4", *options).stderr


def test_neither_python_nor_the_command_asks_again_for_local_networks(tmp_path):
    sniffer = python_sniffer(file=write_pcap(tmp_path / "in", MIXED), local=SRC6, on_incoming=print)
    with (
        pytest.warns(RuntimeWarning, match="both ends or neither are in the local networks"),
        pytest.raises(ValueError, match="in the families taken, none has exactly one end"),
    ):
        sniffer.run()
    assert (
        "none has exactly one end"
        in ipring("read", tmp_path / "in", "-4", "--local", SRC6, "-Qin").stderr
    )


def test_python_gets_other_families_only_on_request(tmp_path):
    path, seen = write_pcap(tmp_path / "in", MIXED), []
    for family, lengths in [(None, [4]), ("ipv6", [16] * 3), ("all", [4, 16, 16, 16, 4, 0])]:
        seen.clear()
        sniffer = python_sniffer(
            file=path, family=family, on_undirected=lambda src, *_: seen.append(src)
        )
        sniffer.run()
        assert list(map(len, seen)) == lengths
        assert sniffer.stats().passed_over_ipv6 == (0 if family else 3)
    with pytest.raises(ValueError, match="family"):
        python_sniffer(file=path, family="ip6")
    path = write_pcap(tmp_path / "in", FRAMES)
    for snaplen in (0, 20):
        packets = list(python_sniffer(file=path, family="all", snaplen=snaplen))
        expected = read_json(path, "--family", "all", "-ve", "--checksums", "-s", snaplen)
        assert [p.to_dict(True, checksums=True, link_addresses=True) for p in packets] == expected
