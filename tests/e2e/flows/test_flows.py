# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""ipring flows: its records, live and from files."""

import collections
import contextlib
import itertools
import json
import os
import re
import signal
import struct
import sys
import time
from datetime import UTC, datetime

import pytest

from harness import (
    IPRING,
    Listener,
    Namespace,
    add_veth,
    each_capture,
    flood,
    ip,
    ipring,
    only_error,
    send,
    sender_on,
    sh,
    status_field,
    tshark,
    wait_until,
)
from packets import (
    ACK,
    DST,
    DST6,
    FIN,
    SRC,
    SYN,
    UDP,
    arp,
    as_ipv6,
    ether,
    ether6,
    icmp,
    interface,
    ipv4,
    packet,
    section,
    tcp,
    udp,
)

COUNTS = ("in_packets", "in_bytes", "out_packets", "out_bytes")
START = 1_700_000_000
REQUEST = ether(tcp(flags=SYN))
REPLY = ether(tcp(bytes(60), flags=SYN | ACK, sport=443, dport=50312, src=DST, dst=SRC))


def flows(*args):
    return Listener([IPRING, "flows", "--format", "json", *args])


def write_timed(path, packets):
    """Each packet is its seconds after START, and its frame."""
    blocks = (packet("<", 0, round((START + at) * 10**6), frame) for at, frame in packets)
    path.write_bytes(section("<") + interface("<", 1) + b"".join(blocks))
    return path


def lines_of(path, *args):
    done = ipring("flows", "-r", path, *args)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def records_of(path, *args):
    return [json.loads(line) for line in lines_of(path, "--format", "json", *args)]


def seconds(text):
    return datetime.fromisoformat(text[:26]).replace(tzinfo=UTC).timestamp()


def total(records, key):
    return sum(record.get(key, 0) for record in records)


def test_a_files_record(tmp_path):
    path = write_timed(tmp_path / "f", [(0, REQUEST), (0.5, REPLY)])
    end, began = "2023-11-14T22:13:20.500000000Z", "2023-11-14T22:13:20.000000000Z"
    assert records_of(path) == [
        {
            "time": end,
            "seconds": 0.5,
            "proto": "tcp",
            "local": SRC,
            "remote": DST,
            "local_port": 50312,
            "remote_port": 443,
            **dict(zip(COUNTS, (1, 100, 1, 40))),
            "began": began,
            "in_tcp_flags": "SA",
            "out_tcp_flags": "S",
        }
    ]
    details = f"began={began} in_tcp_flags=S. out_tcp_flags=S"
    assert lines_of(path) == [f"{end} - tcp {SRC}:50312 {DST}:443 1 100 1 40 {details}"]


def test_ends_do_not_depend_on_who_comes_first_and_local_chooses_them(tmp_path):
    frames = [REQUEST, REPLY, ether(icmp()), ether(icmp(0, src=DST, dst=SRC))]
    for order in frames, frames[::-1]:
        path = write_timed(tmp_path / "f", [(0, frame) for frame in order])
        for options, local in ([], SRC), (["--local", DST], DST):
            assert [
                (r["local"], r["in_packets"], r["out_packets"]) for r in records_of(path, *options)
            ] == [(local, 1, 1)] * 2


def in_vxlan(frame, vni, back=False, ends=("10.8.0.1", "10.8.0.2")):
    src, dst = ends[:: -1 if back else 1]
    header = struct.pack("!II", 1 << 27, vni << 8)
    return ether(udp(header + frame, sport=50000, dport=4789, src=src, dst=dst))


def answer(ack):
    return ether(tcp(flags=SYN | ACK, ack=ack, sport=443, dport=50312, src=DST, dst=SRC))


QUERY = ether(udp(sport=50312, dport=53))
RESPONSE = ether(udp(sport=53, dport=50312, src=DST, dst=SRC))
ELSEWHERE = ("10.8.0.1", "10.8.0.3")
# Frames, and each row's id with its packets in and out.
TUNNEL_IDS = {
    "tcp": ([(REQUEST, 7), (answer(2), 8, True)], {7: (1, 1)}),
    "udp": ([(QUERY, 7), (RESPONSE, 8, True)] * 2, {7: (2, 2)}),
    "two tenants": (
        [(REQUEST, 7), (REQUEST, 8), (answer(2), 8, True), (answer(2), 7, True)],
        {7: (1, 1), 8: (1, 1)},
    ),
    "a tenant joins": (
        [(QUERY, 7), (RESPONSE, 7, True), (RESPONSE, 8, True)],
        {7: (1, 1), 8: (1, 0)},
    ),
    "another's ACK": ([(REQUEST, 7), (answer(2**30), 8, True)], {7: (0, 1), 8: (1, 0)}),
    "another tunnel's end": ([(QUERY, 7), (RESPONSE, 8, True, ELSEWHERE)], {7: (0, 1), 8: (1, 0)}),
}


@pytest.mark.parametrize("live", [False, True])
@pytest.mark.parametrize("case", TUNNEL_IDS)
def test_an_answer_under_another_id_is_the_same_conversation(veth, tmp_path, case, live):
    frames, expected = TUNNEL_IDS[case]
    if live:
        feed = flows("near", "--tunnels", "--tcp", "--interval", 600)
        for frame, vni, *back in frames:
            send("far" if back else "near", in_vxlan(frame, vni, *back))
        records = feed.stop().packets
    else:
        path = write_timed(tmp_path / "f", [(0, in_vxlan(*frame)) for frame in frames])
        records = records_of(path, "--tunnels", "--tcp")
    assert {r["tunnel"]["id"]: (r["in_packets"], r["out_packets"]) for r in records} == expected
    assert total(records, "unanswered") == (case == "another's ACK")


def fragments(id, sport, dport):
    """Three of 84 bytes each, from the lower address."""
    body = udp(bytes(184), sport=sport, dport=dport)[20:]
    return [
        ether(ipv4(UDP, body[64 * n : 64 * n + 64], id=id, frag=8 * n | (n < 2) << 13))
        for n in range(3)
    ]


@pytest.mark.parametrize("tunnel", [False, True])
@pytest.mark.parametrize(
    "frames, expected",
    [
        (fragments(1, 5060, 5061), {SRC: (3, 0)}),
        (fragments(1, 5060, 5061) + fragments(2, 5060, 5061)[::-1], {SRC: (6, 0)}),
        (
            [*itertools.chain(*zip(fragments(1, 53, 50000), fragments(2, 50000, 53)))],
            {SRC: (3, 0), DST: (0, 3)},
        ),
    ],
    ids=["in-order", "last-first", "interleaved"],
)
def test_a_datagrams_fragments_have_one_host_and_direction(tmp_path, frames, expected, tunnel):
    path = write_timed(tmp_path / "f", [(0, in_vxlan(f, 1) if tunnel else f) for f in frames])
    records = records_of(path, "--group", "host", "--tunnels")
    assert {r["remote"]: (r["in_packets"], r["out_packets"]) for r in records} == expected


@pytest.mark.parametrize(
    "times, expected",
    [
        # Each record as its end, its packets, and when the conversation began.
        ([0, 0.9, 1, 59.5], [(1, 2, 0), (2, 1, 0), (59.5, 1, 0)]),
        ([0, 61, 10**9], [(1, 1, 0), (62, 1, 61), (10**9, 1, 10**9)]),
        ([0, 1.25, 0.75, 1.5], [(1, 1, 0), (1.5, 3, 0)]),
        ([100, 7.5, 8], [(101, 1, 100), (8, 1, 7.5), (8, 1, 7.5)]),
        ([-START, 1 - START], [(1 - START, 1, -START), (1 - START, 1, -START)]),
    ],
    ids=["steady", "gaps", "late", "backwards", "from-1970"],
)
def test_intervals_follow_the_packets_times(tmp_path, times, expected):
    records = records_of(write_timed(tmp_path / "f", [(at, REQUEST) for at in times]))
    assert [
        (seconds(r["time"]) - START, r["out_packets"], seconds(r["began"]) - START) for r in records
    ] == expected


@pytest.mark.parametrize(
    "interval, lengths", [(3600, [4]), (3, [3, 1]), (2, [2, 2, 0])], ids=["one", "part", "edge"]
)
def test_the_last_interval_ends_with_the_file(tmp_path, interval, lengths):
    path = write_timed(tmp_path / "f", [(at, REQUEST) for at in (0, 2.5, 4, 3.9)])
    records = records_of(path, "--interval", interval)
    assert [r["seconds"] for r in records] == lengths
    assert seconds(records[-1]["time"]) == START + 4


def test_wild_times_lose_nothing(tmp_path):
    """Each packet ends an interval, which must not cost a look at every conversation."""
    times = [0] * 50_000 + [-START, 2**64 // 10**9 - START, 5] * 50_000
    frames = [REQUEST[:26] + struct.pack("!I", n) + REQUEST[30:] for n in range(len(times))]
    lines = lines_of(write_timed(tmp_path / "f", zip(times, frames)), "--interval", 0.001)
    assert len(lines) == len(times)


def test_a_files_sections_keep_their_interfaces_apart(tmp_path):
    names = ["\\Device\\NPF_{0123456789-A}", "\\Device\\NPF_{0123456789-B}"]
    path = tmp_path / "f"
    path.write_bytes(
        b"".join(
            section("<") + interface("<", 1, (2, name.encode())) + packet("<", 0, 1, REQUEST)
            for name in names
        )
    )
    assert [(r["iface"], r["out_packets"]) for r in records_of(path)] == [(n, 1) for n in names]


def test_a_damaged_file_shows_what_came_before(tmp_path):
    path = write_timed(tmp_path / "f", [(0, REQUEST), (0, REPLY)])
    path.write_bytes(path.read_bytes()[:-9])
    done = ipring("flows", "-r", path)
    assert done.returncode == 1 and " 0 0 1 40 " in done.stdout


def test_bad_options(tmp_path):
    only_error(ipring("flows", "lo", "--group", "colour"), 2, "--group", "host")
    only_error(ipring("flows", "-r", tmp_path / "absent"), 1, "absent")


@each_capture
def test_totals_agree_with_tsharks_conversations(capture):
    """tshark also counts what is inside tunnels and ICMP errors, and goes by the innermost."""
    fields = ("frame.protocols", "ip.len", "ip.flags.mf", "ip.frag_offset")
    frames = tshark(capture, *fields)
    records = records_of(capture)
    assert total(records, "in_packets") + total(records, "out_packets") == len(frames)
    if all(frame["ip.len"] for frame in frames):
        assert total(records, "in_bytes") + total(records, "out_bytes") == sum(
            int(frame["ip.len"]) for frame in frames
        )
    plain = "ip && count(ip) == 1 && !ipv6 && ip.flags.mf == 0 && ip.frag_offset == 0"
    if len(tshark(capture, "frame.number", options=["-Y", plain])) < len(frames):
        return
    for proto in "tcp", "udp":
        ours, theirs = collections.Counter(), collections.Counter()
        for r in (r for r in records if r["proto"] == proto):
            local, remote = f"{r['local']}:{r['local_port']}", f"{r['remote']}:{r['remote_port']}"
            ours.update({(remote, local): r["in_packets"]})
            ours.update({(local, remote): r["out_packets"]})
        table = sh(["tshark", "-nqr", capture, "-z", f"conv,{proto}"])
        for a, b, to_a, to_b in re.findall(r"(\S+) +<-> (\S+) +(\d+) \S+ \w+ +(\d+)", table):
            theirs.update({(b, a): int(to_a)})
            theirs.update({(a, b): int(to_b)})
        assert +ours == +theirs


@pytest.mark.parametrize(
    "group, rows",
    [
        ("host", [f"- - {DST} 1 100 3 108", f"- - {DST6} 0 0 1 60", "other - - 0 0 1 1"]),
        (
            "port",
            ["tcp - *:443 1 100 3 140", "arp - - 0 0 1 28", "other - - 0 0 1 1"],
        ),
        ("interface", ["- - - 1 100 5 169"]),
    ],
)
def test_groups(veth, group, rows):
    options = ["near", "--group", group, "--interval", 600]
    text, records = Listener([IPRING, "top", *options]), flows(*options)
    send("near", REQUEST, ether(tcp(sport=50313, flags=FIN)), ether6(as_ipv6(tcp())), arp())
    send("near", ether(b"\x45"))
    send("far", REPLY)
    assert [" ".join(line.split()[2:9]) for line in text.stop().lines] == rows
    first = records.stop().packets[0]
    assert first["out_tcp_flags"] == "FS"
    assert {key: first[key] for key in first if re.match("proto|local|remote", key)} == {
        "host": {"remote": DST},
        "port": {"proto": "tcp", "remote_port": 443},
        "interface": {},
    }[group]


def test_flags_are_the_intervals_and_the_beginning_is_the_conversations(veth):
    feed = flows("near", "--interval", 0.05, "--stats", 0.05)
    before = time.time()
    send("near", REQUEST)
    after = time.time()
    feed.wait_for_lines(1)
    time.sleep(0.2)
    send("near", ether(tcp(flags=FIN | ACK)))
    first, second = feed.wait_for_lines(2).stop().packets
    assert (first["out_tcp_flags"], second["out_tcp_flags"]) == ("S", "FA")
    assert first["began"] == second["began"]
    assert before - 0.01 < seconds(first["began"]) < after + 0.01
    assert "cpu" in feed.stderr.lower()


@pytest.mark.parametrize("interval", [0.05, 600])
def test_interfaces_that_reuse_an_index_each_have_their_own(tmp_path, interval):
    """Their SYNs are still waiting for an answer when they go."""
    expected = {"ca": 1, "cb": 2, "cc": 3, "cd": 4}
    metrics = tmp_path / "metrics"
    options = ["--hook", "clsact", "--tcp", "--interval", interval, "--prometheus", metrics]
    feed = flows("c*", *options, "tcp")
    for name, count in expected.items():
        ip(f"link add {name} index 500 up type veth peer name peer", "link set peer up")
        wait_until(
            lambda name=name: all(
                sh(f"tc filter show dev {name} {way}") for way in ("ingress", "egress")
            )
        )
        send("peer", *(ether(tcp(sport=1000 * count + n)) for n in range(count)))
        time.sleep(0.1)
        ip(f"link del {name}")
        time.sleep(0.1)
    records = feed.stop().packets
    for key in "in_packets", "unanswered":
        found = {n: total([r for r in records if r["iface"] == n], key) for n in expected}
        assert found == expected
    series = r'packets_total\{[^}]*iface="(\w+)",direction="in",proto="tcp"[^}]*\} (\d+)'
    assert {n: int(count) for n, count in re.findall(series, metrics.read_text())} == expected


def test_a_renamed_interface_keeps_its_conversations(veth):
    feed = flows("any", "--interval", 600, "-Q", "out", "tcp")
    send("near", REQUEST)
    ip("link set near down", "link set near name other up")
    wait_until(lambda: "LOWER_UP" in sh("ip link show other"))
    time.sleep(0.1)
    send("other", REQUEST)
    assert [(r["iface"], r["out_packets"]) for r in feed.stop().packets] == [("other", 2)]


def test_drops_are_in_the_records_of_their_interface(veth):
    add_veth("near2", "far2")
    feed = flows("near,near2", "-B", "64K", "--interval", 0.05)
    for sender, count in ("far", 200_000), ("far2", 100_000), ("far", 100_000):
        feed.process.send_signal(signal.SIGSTOP)
        flood(count, sender)
        feed.process.send_signal(signal.SIGCONT)
        time.sleep(0.1)
    records = feed.stop().packets
    assert total(records, "dropped") == feed.counts.dropped > 0
    assert {record["proto"] for record in records if "dropped" in record} == {"other"}
    for name, count in ("near", 300_000), ("near2", 100_000):
        own = [record for record in records if record["iface"] == name]
        assert total(own, "in_packets") + total(own, "dropped") == count


OFFER = """
import socket, sys, time
sender = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
sender.bind(("near", 0))
sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
for number in range(3000):
    try:
        sender.send(bytes.fromhex(sys.argv[1]))
    except OSError:
        pass
    if number % 10 == 0:
        time.sleep(0.001)
"""
SHAPER = "tc qdisc replace dev near root tbf rate 10mbit burst 10k limit 20k"


@pytest.mark.parametrize("shaped_first", [True, False])
def test_a_shaped_link_shows_what_left_beside_what_was_offered(shaped_first):
    """In another namespace and as another user, since the qdisc is asked all along."""
    there = Namespace()
    sh([*there.enter, "sysctl", "-qw", "net.ipv6.conf.default.disable_ipv6=1"])
    there.ip("link add name near type veth peer name far", "link set near up", "link set far up")

    def run(command):
        return sh([*there.enter, *command.split()])

    def offer():
        run(SHAPER)
        sh([*there.enter, sys.executable, "-c", OFFER, ether(udp(bytes(972))).hex()])
        wait_until(lambda: "backlog 0b" in run("tc -s qdisc show dev near"))

    if shaped_first:
        offer()
    options = ["--netns", there.path, "-Z", "nobody", "--interval"]
    whole, steps = flows("near,far", *options, 600), flows("near", *options, 0.1, "udp")
    offer()
    *conversations, other = whole.stop().packets
    arrived = total(conversations, "in_packets")
    assert 0 < arrived < 3000 == total(conversations, "out_packets")
    assert other == {
        **other,
        "iface": "near",
        "proto": "other",
        "qdisc_dropped": 3000 - arrived,
        "offered_packets": 3000,
        "offered_bytes": 3000 * 1000,
        "sent_packets": arrived,
        "sent_bytes": arrived * 1000,
    }
    records = steps.stop().packets
    assert total(records, "qdisc_dropped") == 3000 - arrived
    assert not total(records, "offered_packets")
    # Over the whole run, since a thread that is preempted moves time from one record to the next.
    assert 0 < total(records, "sent_bytes") <= arrived * 1000
    assert total(records, "sent_bytes") <= 2 * total(records, "sent_seconds") * 10e6 / 8


def offer_and_count_drops():
    """Returns the drops of near's root qdisc so far."""
    sh([sys.executable, "-c", OFFER, ether(udp(bytes(972))).hex()])
    wait_until(lambda: "backlog 0b" in sh("tc -s qdisc show dev near root"))
    return json.loads(sh("tc -s -j qdisc show dev near root"))[0]["drops"]


def test_a_qdisc_that_is_replaced_under_its_handle_counts_from_zero(veth):
    """The second one sends more than the first, and drops less."""
    sh("tc qdisc add dev near root handle 1: tbf rate 1mbit burst 10k limit 20k")
    earlier = offer_and_count_drops()
    feed = flows("near", "--interval", 600)
    sh("tc qdisc del dev near root")
    sh("tc qdisc add dev near root handle 1: tbf rate 1mbit burst 500k limit 20k")
    drops = offer_and_count_drops()
    assert total(feed.stop().packets, "qdisc_dropped") == drops < earlier


def test_replacing_one_queue_does_not_tell_the_others_old_drops():
    sh("ip link add near numtxqueues 2 type veth peer name far")
    ip("link set near up", "link set far up")
    sh("tc qdisc add dev near root handle 1: mq")
    for queue in 1, 2:
        sh(f"tc qdisc add dev near parent 1:{queue} tbf rate 1mbit burst 10k limit 20k")
    with sender_on("near") as sender:
        for port in range(400):
            with contextlib.suppress(OSError):
                sender.send(ether(udp(bytes(1000), sport=port)))
    feed = flows("near", "--interval", 600)
    sh("tc qdisc replace dev near parent 1:1 pfifo")
    assert json.loads(sh("tc -s -j qdisc show dev near root"))[0]["drops"] > 0
    assert total(feed.stop().packets, "qdisc_dropped") == 0


def test_a_qdisc_that_keeps_up_adds_no_row(veth):
    sh(SHAPER)
    feed = flows("near", "--interval", 600)
    send("near", REQUEST)
    assert [record["proto"] for record in feed.stop().packets] == ["tcp"]


def test_a_million_flows_have_their_rows_and_more_lose_no_bytes(veth):
    feed = Listener([IPRING, "flows", "near", "--interval", 600, "-B", "256M"])
    flood(1_200_000, "far")
    assert int(status_field(feed.process, "RssAnon")[0]) < 200_000
    *rows, other = feed.stop().lines
    assert len(rows) == 2**20 and all(" 1 50 0 0 " in row for row in rows)
    assert other.split()[2:] == f"other - - {151_424} {151_424 * 50} 0 0".split()


def test_a_scan_gives_way_and_a_long_conversation_stays(tmp_path):
    """The table fills in the middle of the third interval."""
    path = write_timed(tmp_path / "f", [(0, REQUEST), (1, REQUEST)])
    with path.open("ab") as file:
        for at in 1, 2:
            block = packet("<", 0, (START + at) * 10**6, ether(udp()))
            head, tail = block[: 28 + 26], block[28 + 30 :]
            file.writelines(head + struct.pack("!I", at << 24 | n) + tail for n in range(600_000))
        file.write(packet("<", 0, (START + 2) * 10**6, REQUEST))
    lines = lines_of(path)
    assert len(lines) == 1_200_003 and all(
        " 0 0 1 " in line or " 1 28 0 " in line for line in lines
    )
    assert " tcp " in lines[-1] and "began=2023-11-14T22:13:20" in lines[-1]


@contextlib.contextmanager
def flows_with_slow(call, delay):
    """strace holds up a call on netlink sockets, as a busy network lock does."""
    slow = f"strace -f -o /dev/null -e trace={call} -e inject={call}:{delay}"
    slow += " -E LSAN_OPTIONS=detect_leaks=0"  # the sanitized build cannot look while it is traced
    options = ["near", "--format=json", "--group=interface", "--interval=0.02"]
    feed = Listener([*slow.split(), IPRING, "flows", *options])
    try:
        yield feed
    finally:
        os.kill(int(sh(["pgrep", "-P", feed.process.pid])), signal.SIGINT)
    feed.wait()


def test_intervals_go_on_while_the_qdiscs_answer_late(veth):
    def has_several_intervals_between_two_answers():
        flood(2000, "near")
        told = [n for n, record in enumerate(feed.packets) if "sent_seconds" in record]
        return any(later - earlier > 2 for earlier, later in itertools.pairwise(told))

    sh(SHAPER)
    with flows_with_slow("sendmsg", "delay_enter=300000") as feed:
        wait_until(has_several_intervals_between_two_answers, 60)
    *records, _ = feed.packets
    assert all(record["sent_seconds"] > 0.3 for record in records if "sent_seconds" in record)


def test_a_qdiscs_counts_have_the_time_of_their_reading_and_not_of_their_arrival(veth):
    """The queue never empties, so each answer is told. Each thread's first one is 1.5 s late."""
    sh("tc qdisc add dev near root tbf rate 1kbit burst 2k limit 20k")
    send("near", *[ether(udp(bytes(972)))] * 15)
    with flows_with_slow("recvmsg", "delay_exit=1500000:when=1") as feed:
        wait_until(lambda: len(feed.packets) >= 2)
    first, second, *_ = (record["sent_seconds"] for record in feed.packets)
    assert first < 1.5 <= second
