# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Options, DNS, checksums and reassembly, with tshark as the reference."""

import base64
import itertools
import json
import random
import socket
import struct

import pytest

from dns_messages import TYPES, answer, message, record
from harness import (
    add_veth,
    attach,
    attach_json,
    connect_namespace,
    each_capture,
    ip,
    ipring,
    pretend,
    read_json,
    send,
    sh,
    tshark,
)
from packets import ACK, DST, SRC, UDP, checksum, ether, fragments, icmp, ipv4, tcp, udp, write_pcap


@pytest.fixture
def decode(veth, tmp_path):
    """Gives ipring's JSON for packets, having checked that a file and a live capture agree."""

    def run(packets, *options):
        frames = [packet if packet[0] >> 4 == 0 else ether(packet) for packet in packets]
        listener = attach_json("near", *options)
        send("far", *frames)
        live = listener.stop().packets
        run.stderr, run.path = listener.stderr, write_pcap(tmp_path / "in.pcap", frames)
        stored = read_json(run.path, *options)
        assert stored == [
            {**{k: v for k, v in a.items() if k not in ("iface", "dir")}, "time": b["time"]}
            for a, b in zip(live, stored)
        ]
        assert len(stored) == len(live)
        return stored

    return run


def all_of(path, *fields, options=()):
    """For each frame that begins with IPv4, every occurrence of each field."""
    options = [
        "-Eoccurrence=a",
        "-Eaggregator=|",
        "-otcp.relative_sequence_numbers:false",
        *options,
    ]
    for row in tshark(path, "frame.protocols", *fields, options=options):
        if [n for n in row["frame.protocols"].split(":") if n not in ("ethertype", "vlan")][
            1
        ] == "ip":
            yield {field: value.split("|") if value else [] for field, value in row.items()}


DATA_FIELDS = {
    "A": "dns.a",
    "AAAA": "dns.aaaa",
    "CNAME": "dns.cname",
    "NS": "dns.ns",
    "PTR": "dns.ptr.domain_name",
}


def check_dns(path, packets):
    fields = ["dns.id", "dns.flags.response", "dns.flags.rcode", "dns.qry.name", "dns.qry.type"]
    fields += ["dns.resp.type", "dns.resp.ttl", "dns.rr.udp_payload_size", *DATA_FIELDS.values()]
    rows = list(all_of(path, *fields, options=["-otcp.desegment_tcp_streams:false"]))
    assert len(rows) == len(packets)
    for packet, row in zip(packets, rows):
        if "mf" in packet:
            continue
        if not {packet.get("sport"), packet.get("dport")} & {53, 5353}:
            assert "dns" not in packet
            continue
        assert ("dns" in packet) == bool(row["dns.id"])
        if "dns" not in packet:
            continue
        dns = packet["dns"]
        records = dns["answers"] + dns["authorities"] + dns["additionals"]
        assert "malformed" not in dns
        assert (dns["id"], dns["response"]) == (
            int(row["dns.id"][0], 0),
            row["dns.flags.response"] == ["1"],
        )
        assert dns["rcode"] & 15 == int((row["dns.flags.rcode"] or [0])[0])
        assert [q["name"] for q in dns["questions"]] == [
            n.replace("<Root>", ".") for n in row["dns.qry.name"]
        ]
        assert [str(TYPES.get(q["type"], q["type"])) for q in dns["questions"]] == row[
            "dns.qry.type"
        ]
        # tshark lists the types in an NSEC record under the same field.
        remaining = iter(row["dns.resp.type"])
        assert all(str(TYPES.get(r["type"], r["type"])) in remaining for r in records)
        assert [str(r["ttl"]) for r in records if "ttl" in r] == row["dns.resp.ttl"]
        assert [str(r["udp_size"]) for r in records if "udp_size" in r] == row[
            "dns.rr.udp_payload_size"
        ]
        for kind, field in DATA_FIELDS.items():
            assert [r["data"] for r in records if r["type"] == kind] == row[field]


@each_capture
def test_dns_in_public_captures(capture):
    check_dns(capture, read_json(capture, "-4", "--dns"))


@each_capture
def test_headers_and_checksums_in_public_captures(capture):
    fields = ["eth.src", "eth.dst", "tcp.options.mss_val", "tcp.options.wscale.shift"]
    fields += [
        "tcp.options.timestamp.tsval",
        "tcp.options.timestamp.tsecr",
        "ip.src",
        "udp.dstport",
    ]
    fields += [f"{proto}.checksum.status" for proto in ("ip", "tcp", "udp", "icmp")]
    options = [f"-o{proto}.check_checksum:true" for proto in ("ip", "tcp", "udp")]
    verdicts = {
        "1": {"good", "offloaded"},
        "0": {"bad", "offloaded"},
        "2": {"unchecked", "offloaded"},
        "3": {"unchecked"},
    }
    packets = read_json(capture, "-4", "-e", "-v", "--checksums")
    for packet, row in zip(packets, all_of(capture, *fields, options=options)):
        assert [packet.get(f"{end}_mac") for end in ("src", "dst")] == [
            (row[f"eth.{end}"] or [None])[0] for end in ("src", "dst")
        ]
        assert packet["checksum"]["ip"] in verdicts[row["ip.checksum.status"][0]]
        if "mf" not in packet and packet["proto"] in ("tcp", "udp", "icmp"):
            assert (
                packet["checksum"]["l4"] in verdicts[row[f"{packet['proto']}.checksum.status"][0]]
            )
        if packet["proto"] == "tcp":
            expected = [f"mss:{value}" for value in row["tcp.options.mss_val"]]
            expected += [f"wscale:{value}" for value in row["tcp.options.wscale.shift"]]
            expected += map(
                "ts:{}:{}".format,
                row["tcp.options.timestamp.tsval"],
                row["tcp.options.timestamp.tsecr"],
            )
            assert {
                o for o in packet.get("tcp_options", []) if o.startswith(("mss", "wscale", "ts"))
            } == set(expected)
        if packet["proto"] == "icmp" and len(row["ip.src"]) > 1:
            assert (packet["quoted"]["src"], str(packet["quoted"]["dport"])) == (
                row["ip.src"][1],
                row["udp.dstport"][0],
            )


def test_options_and_quotes(decode):
    hop = socket.inet_aton("10.0.0.1")
    packets = decode(
        [
            icmp(options=b"\x07\x0b\x08" + hop + bytes(5)),
            icmp(options=b"\x44\x0c\x0d\x01" + hop + struct.pack("!I", 5000)),
            icmp(options=b"\x01\x07\x09\x04"),
            tcp(
                flags=ACK,
                tcp_options=b"\1\1\5\x0a" + struct.pack("!II", 10, 2**32 - 1) + b"\x1e\4\xab\xcd",
            ),
            icmp(11, payload=tcp(options=b"\1" * 8)[:36]),
        ],
        "-v",
    )
    assert [p.get("ip_options") for p in packets[:3]] == [
        ["rr:10.0.0.1"],
        ["ts:5000@10.0.0.1"],
        ["malformed"],
    ]
    assert packets[3]["tcp_options"] == ["sack:10-4294967295", "30:abcd"]
    assert packets[4]["quoted"] == {
        "proto": "tcp",
        "src": SRC,
        "dst": DST,
        "sport": 50312,
        "dport": 443,
    }
    rows = tshark(
        decode.path,
        "ip.rec_rt",
        "ip.opt.time_stamp",
        "tcp.options.sack_le",
        options=["-otcp.relative_sequence_numbers:false"],
    )
    assert (rows[0]["ip.rec_rt"], rows[1]["ip.opt.time_stamp"], rows[3]["tcp.options.sack_le"]) == (
        "10.0.0.1",
        "5000",
        "10",
    )
    assert (
        ipring("read", decode.path, "-v", "-e")
        .stdout.splitlines()[4]
        .endswith(
            f"time-exceeded code=0 in-transit quoted=tcp,{SRC}:50312>{DST}:443 "
            "mac=02:00:00:00:00:01>02:00:00:00:00:02 ttl=64 ip_id=1"
        )
    )


def test_record_types(decode):
    parameters = b"\0\1\0\6\2h2\2h3" + b"\0\3\0\2\1\xbb" + b"\0\4\0\4\1\2\3\4"
    expected = {
        record("A", bytes([192, 0, 2, 1])): "192.0.2.1",
        record("AAAA", bytes(15) + b"\1"): "::1",
        record("CNAME", b"\3www\xc0\x0c"): "www.example.com",
        record("MX", b"\0\x0a\xc0\x0c"): "10 example.com",
        record("TXT", b'\3a"b\2\n\xff'): r'"a\"b" "\010\255"',
        record("SOA", b"\xc0\x0c\0" + struct.pack("!5I", 1, 2, 3, 4, 5)): "example.com . 1 2 3 4 5",
        record("SRV", struct.pack("!3H", 1, 2, 443) + b"\xc0\x0c"): "1 2 443 example.com",
        record("CAA", b"\0\5issueca.example"): '0 issue "ca.example"',
        record("HTTPS", b"\0\1\0" + parameters): "1 . alpn=h2,h3 port=443 ipv4hint=1.2.3.4",
        record(65280, b"\1\2"): r"\# 2 0102",
    }
    edns = record("OPT", b"\0\x08\0\7\0\1\x18\0\xc0\0\2", b"\0", dns_class=1232, ttl=0x1008000)
    packets = decode([answer(*expected, additional=[edns])], "--dns")
    check_dns(decode.path, packets)
    dns = packets[0]["dns"]
    assert [entry["data"] for entry in dns["answers"]] == list(expected.values())
    assert (dns["rcode"], dns["rcode_name"], dns["flags"]) == (16, "BADVERS", ["rd", "ra"])
    assert dns["additionals"] == [
        {
            "name": ".",
            "type": "OPT",
            "udp_size": 1232,
            "version": 0,
            "do": True,
            "data": "subnet=192.0.2.0/24/0",
        }
    ]


def test_text_shows_any_class_but_in(tmp_path):
    update = message(*(record("A", bytes(4), dns_class=number) for number in (1, 254, 255, 9)))
    frames = [ether(udp(data, dport=53)) for data in (update, message()[:-1] + b"\3")]
    lines = ipring("read", write_pcap(tmp_path / "in", frames), "--dns").stdout.splitlines()
    assert lines[0].split("; ")[1:] == [
        f"example.com 60 {word}A 0.0.0.0" for word in ("", "NONE ", "ANY ", "CLASS9 ")
    ]
    assert lines[1].endswith(" CH A? example.com")


def test_service_parameters_as_a_zone_file_has_them(decode):
    expected = [
        (0, b"\0\1\0\4\2\x9b", "mandatory=alpn,ipv4hint,key667"),
        (1, b"\x08f\\oo,bar\2h2", r"alpn=f\\\\oo\\,bar,h2"),  # RFC 9460, D.2
        (1, b'\4("; ', r"alpn=\040\"\059\032"),
        (2, b"", "no-default-alpn"),
        (5, b"\0\3abc", "ech=AANhYmM="),
        (7, b"/q{?dns}", 'dohpath="/q{?dns}"'),
        (667, b"hello\xd2qoo", r'key667="hello\210qoo"'),
        (667, b"", "key667"),
    ]
    malformed = [(0, b"", None), (1, b"\0", None), (2, b"x", None), (3, bytes(4), None)]
    datas = [b"\0\1\0" + struct.pack("!HH", k, len(v)) + v for k, v, _ in expected + malformed]
    [packet] = decode([answer(*(record("SVCB", data) for data in datas))], "--dns")
    assert [entry["data"] for entry in packet["dns"]["answers"]] == [
        *(f"1 . {text}" for _, _, text in expected),
        *(f"\\# {len(data)} {data.hex()}" for data in datas[len(expected) :]),
    ]


def test_no_byte_from_the_wire_breaks_a_line(decode):
    nasty = [
        answer(record("TXT", bytes([1, byte])), question=bytes([97, byte, 98]))
        for byte in range(256)
        if byte != 46
    ]
    assert len(decode(nasty, "--dns")) == 255
    text = ipring("read", decode.path, "--dns", text=False).stdout
    assert text.count(b"\n") == 255 and all(32 <= byte < 127 for byte in text.replace(b"\n", b""))


def test_loops_and_truncations(decode):
    whole = answer(record("MX", b"\0\1\xc0\x0c"), record("TXT", b"\2hi"))
    looping = [
        answer(record("A", bytes(4), owner=b"\xc0\x1d")),
        answer(record("CNAME", b"\1a\xc0\x29")),
    ]
    cut = [udp(whole[28:length], sport=53) for length in range(28, len(whole))]
    packets = decode(
        looping + cut + [whole[:length] for length in range(1, len(whole))],
        "--dns",
        "-v",
        "--checksums",
    )
    assert packets[0]["dns"]["malformed"] == "bad name"
    assert packets[1]["dns"]["answers"][0]["data"].startswith("\\# 4 ")
    assert all("malformed" in p["dns"] for p in packets[2 + 12 : 2 + len(cut)])
    assert all("malformed" in p for p in packets[2 + len(cut) :])


def test_a_name_follows_no_more_pointers_than_it_can_have_labels(decode):
    def chained(label, count):
        """The second record's owner and data lead through a chain in the first one's data."""
        chain, start, previous = b"\0", len(message(record(10, b""))), 0
        for _ in range(count):
            link = label + struct.pack("!H", 0xC000 | start + previous)
            chain, previous = chain + link, len(chain)
        head = struct.pack("!H", 0xC000 | start + previous)
        return answer(record(10, chain), record("NS", head), record("A", bytes(4), owner=head))

    longest, too_long, endless = (
        packet["dns"]
        for packet in decode(
            [chained(b"\1a", 127), chained(b"\1a", 128), chained(b"", 128)], "--dns"
        )
    )
    assert longest["answers"][1]["data"] == longest["answers"][2]["name"] == ".".join("a" * 127)
    for dns in (too_long, endless):
        assert dns["malformed"] == "bad name" and dns["answers"][1]["data"].startswith("\\# 2 ")


def test_a_message_that_expands_without_bound_stays_one_line(tmp_path):
    long_name = b".".join([b"\1" * 62] * 4)
    bomb = answer(*[record("SOA", b"\xc0\x0c" * 2 + bytes(20))] * 1800, question=long_name)
    path = write_pcap(tmp_path / "in", [ether(bomb)])
    assert read_json(path, "--dns")[0]["dns"]["malformed"] == "too long to show"
    assert ipring("read", path, "--dns").stdout.endswith("too long to show\n")


def test_dns_over_tcp(decode):
    one, two = (struct.pack("!H", len(m)) + m for m in (message(number=1), message(number=2)))
    packets = decode(
        [tcp(data, sport=53) for data in (one, one + two + one[:9], one[:-1], bytes(range(200)))],
        "--dns",
    )
    assert [packet.get("dns", {}).get("id") for packet in packets] == [1, 1, 1, None]
    assert [more["id"] for more in packets[1]["more_dns"]] == [2]
    assert packets[2]["dns"]["malformed"] == "cut short"
    assert [packet.get("dns_malformed") for packet in packets] == [None, "cut short"] * 2


def test_dns_that_spans_tcp_segments(decode):
    long = message(*[record("TXT", b"\xc8" + b"x" * 200)] * 8)
    length = struct.pack("!H", len(long))
    segments = [length + long[:1400], long[:1400], message(), length, long[1400:], b""]
    packets = decode([tcp(data, sport=53) for data in segments], "--dns")
    assert [(len(p["dns"]["answers"]), p["dns"].get("malformed")) for p in packets[:3]] == [
        (6, "cut short"),
        (6, "cut short"),
        (0, None),
    ]
    assert all(p["dns"]["questions"][0]["name"] == "example.com" for p in packets[:3])
    assert not any("dns" in packet for packet in packets[3:])
    lines = ipring("read", decode.path, "--dns").stdout.splitlines()
    marked = [line.endswith('malformed="cut short"') for line in lines]
    assert marked == [True, True, False, True, True, False]


def test_the_middle_of_a_message_is_not_taken_for_its_start(tmp_path):
    rng, kinds = random.Random(1), [("A", 4), ("AAAA", 16), (46, 90)]
    records = [
        record(kind, rng.randbytes(size), rng.choice([b"\xc0\x0c", b"\1a\xc0\x0c"]), ttl=ttl)
        for ttl in (0, 1, 60, 3600, 86400)
        for kind, size in rng.choices(kinds, k=100)
    ]
    stream = message(*records)
    frames = [ether(tcp(stream[at : at + 500], sport=53)) for at in range(1, len(stream) - 500)]
    packets = read_json(write_pcap(tmp_path / "in", frames), "--dns")
    assert len(packets) == len(frames) and not any("dns" in packet for packet in packets)


def test_checksum_verdicts(decode):
    def flip(packet, at):
        return packet[:at] + bytes([packet[at] ^ 1]) + packet[at + 1 :]

    good = [tcp(b"odd"), udp(b"even"), icmp(payload=b"x")]
    routed = ipv4(
        UDP, udp(b"x")[20:], dst="10.0.0.1", options=b"\1\x83\7\4" + socket.inet_aton(DST)
    )
    frames = [
        *good,
        routed,
        *(flip(p, len(p) - 1) for p in good),
        flip(good[0], 8),
        good[1][:26] + bytes(2) + b"even",
    ]
    packets = decode(frames, "--checksums")
    assert [packet["checksum"]["l4"] for packet in packets] == ["good"] * 4 + ["bad"] * 3 + [
        "good",
        "unchecked",
    ]
    assert [packet["checksum"]["ip"] for packet in packets] == ["good"] * 7 + ["bad", "good"]
    assert decode([tcp(bytes(100))], "--checksums", "-s", 80)[0]["checksum"]["l4"] == "unchecked"


def test_an_ip_checksum_that_is_left_to_the_nic(tmp_path):
    def unsummed(packet):
        return ether(packet[:10] + bytes(2) + packet[12:])

    pseudo_header = socket.inet_aton(SRC) + socket.inet_aton(DST) + struct.pack("!HH", 6, 20)
    waiting = tcp()[:36] + struct.pack("!H", 0xFFFF - checksum(pseudo_header)) + bytes(2)
    path = write_pcap(tmp_path / "in", map(unsummed, [waiting, icmp(), *fragments(udp(bytes(40)))]))

    def verdicts(*args):
        return [p["checksum"]["ip"] for p in read_json(path, "--checksums", "--reassemble", *args)]

    assert verdicts() == verdicts("--local", SRC) == ["offloaded"] * 3
    assert verdicts("--local", DST) == ["offloaded", "bad", "bad"]


def test_a_tcp_checksum_that_is_left_at_zero(tmp_path):
    path = write_pcap(tmp_path / "in", [ether(tcp()[:36] + bytes(4))])
    for local, verdict in [(SRC, "offloaded"), (DST, "bad")]:
        assert read_json(path, "--checksums", "--local", local)[0]["checksum"]["l4"] == verdict


@pytest.mark.parametrize("server", ["10.9.0.1", "10.8.0.1"], ids=["plain", "vxlan"])
def test_healthy_local_traffic_has_no_bad_checksum(tmp_path, server):
    there = connect_namespace()
    for run, end in [(ip, 1), (there.ip, 2)]:
        run(
            f"link add dev it up type vxlan id 7 remote 10.9.0.{3 - end} dstport 4789 udpcsum",
            f"addr add 10.8.0.{end}/24 dev it",
        )
    live, writer = attach_json("near", "--checksums"), attach("near", "-w", tmp_path / "out")
    with socket.create_server(("", 5000)) as listening:
        script = f"head -c 50000 /dev/zero >/dev/tcp/{server}/5000; echo >/dev/udp/{server}/9"
        sh([*there.enter, "bash", "-c", script])
        listening.accept()[0].makefile("rb").read()
    writer.stop()
    for packets in (live.stop().packets, read_json(tmp_path / "out", "--checksums")):
        verdicts = {verdict for packet in packets for verdict in packet["checksum"].values()}
        assert "offloaded" in verdicts and "bad" not in verdicts


def test_a_fragmented_answer_in_any_order(decode):
    whole = answer(record("TXT", b"\x28" + b"x" * 40))
    frames = []
    for number, order in enumerate(itertools.permutations(range(4))):
        pieces = fragments(whole, id=number)
        frames += [pieces[index] for index in (order[0], *order, order[1])]
    frames += fragments(udp(bytes(60)), id=99)
    packets = decode(frames, "--reassemble", "--dns", "--checksums", "udp port 53")
    assert [(p["id"], p["len"], p["fragments"]) for p in packets] == [
        (n, len(whole), 4) for n in range(24)
    ]
    assert all(
        p["checksum"] == {"ip": "good", "l4": "good"} and p["dns"]["answers"] for p in packets
    )
    assert "not reassembled" not in decode.stderr and "48 duplicate fragments" in decode.stderr
    assert str(len(whole) - 20) in [
        row["ip.reassembled.length"] for row in tshark(decode.path, "ip.reassembled.length")
    ]


def test_random_overlaps_that_agree(decode):
    rng, frames, payloads = random.Random(1), [], []
    for number in range(20):
        payloads.append(rng.randbytes(rng.choice([100, 3000, 65507])))
        pieces = [
            piece
            for size in (8 * rng.randrange(60, 180), 1024 if number % 2 else 64)
            for piece in fragments(udp(payloads[-1]), size, id=number)
            if piece[6:8] != b"\0\0"
        ]
        frames += rng.sample(pieces, len(pieces))
    got = {
        p["id"]: base64.b64decode(p["payload"]) for p in decode(frames, "--reassemble", "--payload")
    }
    assert got and all(payloads[number] == payload for number, payload in got.items())
    assert set(got) >= {number for number, payload in enumerate(payloads) if len(payload) > 100}


def test_conflicts_vlans_and_reused_ids(decode):
    first, second = (fragments(udp(letter * 40)) for letter in (b"a", b"b"))
    frames = [
        ether(piece, [vlan])
        for vlan, piece in [(1, first[0]), (2, second[0]), (1, first[1]), (2, second[1])]
    ]
    frames += [
        *first,
        *second,
        *(ether(piece, [3]) for piece in (first[0], second[0], first[1])),
        ether(first[0], [4]),
    ]
    packets = decode(frames, "--reassemble", "--payload")
    assert [base64.b64decode(p["payload"]) for p in packets[:4]] == [b"a" * 40, b"b" * 40] * 2
    assert [p["malformed"] for p in packets[4:]] == ["fragment conflicts with an earlier one"]
    assert "1 incomplete, 0 evicted, 1 with conflicting" in decode.stderr


def test_equal_datagrams_are_all_delivered(decode):
    packets = decode(fragments(udp(bytes(2000)), 1480) * 10, "--reassemble")
    assert [(packet["len"], packet["fragments"]) for packet in packets] == [(2028, 2)] * 10


def test_reassembly_keeps_a_congestion_mark(decode):
    marks = [(2, 3), (3, 1), (2, 2), (0, 0), (0, 3), (3, 0)]
    frames = [
        fragments(udp(bytes(40)), id=number, tos=0xB8 | ecn)[index]
        for number, pair in enumerate(marks)
        for index, ecn in enumerate(pair)
    ]
    packets = decode(frames, "--reassemble", "--checksums")
    assert [(p["ecn"], p["dscp"], p["checksum"]["ip"]) for p in packets if "fragments" in p] == [
        (ecn, 46, "good") for ecn in (3, 3, 2, 0)
    ]
    assert "2 with conflicting" in decode.stderr


def test_a_damaged_packet_is_filtered_once_and_on_all_its_bytes(decode):
    frames = [
        ether(b"\x55" + udp(fill * length, frag=frag)[1:])
        for frag, length in [(0, 100), (0x2000, 200)]
        for fill in (b"y", b"n")
    ]
    packets = decode(frames, "--reassemble", f"ether[100] = {ord('y')}")
    assert [packet["len"] for packet in packets] == [128, 228]


def test_directions_are_kept_apart(veth):
    listener, pieces = attach("near", "--reassemble"), fragments(udp(bytes(40)))
    send("far", ether(pieces[0]))
    send("near", ether(pieces[1]))
    assert listener.stop().lines == [] and "2 incomplete" in listener.stderr


def test_a_flood_of_fragments_is_evicted_and_counted(tmp_path):
    frames = [ether(ipv4(UDP, bytes(8), id=number, frag=0x2000)) for number in range(10000)]
    done = ipring(
        "read",
        write_pcap(
            tmp_path / "in",
            frames + [ether(piece) for piece in fragments(udp(bytes(40)), id=60000)],
        ),
        "--reassemble",
        "--format",
        "json",
    )
    assert json.loads(done.stdout)["id"] == 60000
    assert "4095 incomplete, 5905 evicted" in done.stderr


@pytest.mark.parametrize("assume", ["", "weak-ordering,no-atomics"])
def test_large_messages_that_wrap_around_the_ring(monkeypatch, assume):
    pretend(monkeypatch, assume)
    add_veth("near", "far", mtu=65535)
    listener, data = (
        attach_json("near", "--dns", "-B", "256K", "--latency", 0),
        bytes(range(250)) * 200,
    )
    for count in range(1, 21):
        send("far", ether(answer(record(999, data))))
        listener.wait_for_lines(count)
    assert {p["dns"]["answers"][0]["data"] for p in listener.packets} == {f"\\# 50000 {data.hex()}"}


def test_a_tunnel_around_an_offloaded_ipv6_packet(decode):
    pseudo_sum = b"\x12\x34"
    headers = bytes(8) + ether(b"\x60" + bytes(5) + b"\x11" + bytes(33), [5], kind=0x86DD)
    outer = udp(headers + bytes(6) + b"\xed\xcb" + bytes(4))  # as the NIC will make it add up
    waiting = outer[:-6] + pseudo_sum + b"data"
    packets = decode([waiting, waiting[:30] + b"\1" + waiting[31:]], "--checksums")
    assert [packet["checksum"]["l4"] for packet in packets] == ["offloaded", "bad"]


def test_payload_as_text(tmp_path):
    path = write_pcap(tmp_path / "in", [ether(udp(b'GET "/"\r\n\xff\\'))])
    assert ipring("read", path, "--payload").stdout.endswith(
        r' payload="GET \x22/\x22\x0d\x0a\xff\x5c"' + "\n"
    )
