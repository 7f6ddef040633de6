# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""--tcp: made-up connections with known answers, tshark's analysis, and the kernel's own counts."""

import collections
import contextlib
import itertools
import os
import re
import struct
import sys
import time
from pathlib import Path

import pytest

from harness import (
    IPRING,
    Listener,
    Namespace,
    Terminal,
    add_veth,
    attach,
    ip,
    ipring,
    json_of,
    send,
    send_offloaded,
    sender_on,
    sh,
    tshark,
    wait_until,
)
from metrics import series
from packets import ACK, DST, DST6, FIN, RST, SRC, SRC6, SYN, as_ipv6, ether, ether6, tcp, udp

COUNTS = ("in_retransmits", "out_retransmits", "resets", "zero_windows", "unanswered")
CAPTURES = Path(__file__).parents[4] / "shared/captures"


class Connection:
    """Frames with their times. Sequence numbers are given from each end's first, which is 0."""

    def __init__(self, ipv6=False, first=1000, port=50312, frames=None):
        self.ipv6, self.port, self.first = ipv6, port, {True: first, False: first // 2}
        self.frames = [] if frames is None else frames

    def frame(self, out, seq, size=0, ack=1, flags=ACK, window=8192, stamp=0, **more):
        """more may have IPv4's id, the timestamp's echo, and a SYN's mss."""
        ports = {"sport": self.port, "dport": 443} if out else {"sport": 443, "dport": self.port}
        ends = ((SRC6, DST6) if self.ipv6 else (SRC, DST))[:: 1 if out else -1]
        options = struct.pack("!4B2I", 1, 1, 8, 10, stamp, more.get("echo", 0)) if stamp else b""
        options += struct.pack("!BBH", 2, 4, more["mss"]) if "mss" in more else b""
        packet = tcp(
            bytes(size),
            flags=flags,
            seq=(self.first[out] + seq) % 2**32,
            ack=(self.first[not out] + ack) % 2**32 if flags & ACK else 0,
            tcp_options=options,
            id=more.get("id", 0),
            **ports,
            **({} if self.ipv6 else {"src": ends[0], "dst": ends[1]}),
        )
        packet = packet[:34] + struct.pack("!H", window) + packet[36:]
        return ether6(as_ipv6(packet, src=ends[0], dst=ends[1])) if self.ipv6 else ether(packet)

    def add(self, out, *fields, ms=0.1, **named):
        now = self.frames[-1][0] if self.frames else 1_700_000_000_000_000
        self.frames.append((now + round(1000 * ms), self.frame(out, *fields, **named)))
        return self

    def client(self, *fields, **named):
        return self.add(True, *fields, **named)

    def server(self, *fields, **named):
        return self.add(False, *fields, **named)

    def syn(self, **named):
        return self.client(0, flags=SYN, **named)

    def open(self, ms=0.1):
        """The handshake takes 10 ms."""
        return self.syn(ms=ms).server(0, flags=SYN | ACK, ms=9).client(1, ms=1)

    def again(self):
        """Another connection between the same ports, with lower sequence numbers."""
        return Connection(self.ipv6, self.first[True] - 600, self.port, self.frames)


def write_timed(path, frames):
    with open(path, "wb") as file:
        file.write(struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 262144, 1))
        for us, frame in frames:
            file.write(struct.pack("<4I", *divmod(us, 10**6), len(frame), len(frame)) + frame)
    return path


def records(path, *options):
    return json_of("flows", "-r", path, "--tcp", *options)


def totals(rows):
    return +collections.Counter({key: sum(row.get(key, 0) for row in rows) for key in COUNTS})


def by_sender(rows):
    """Retransmissions by their source port, and the rest by both ports."""
    found, handshakes = collections.Counter(), {}
    for row in rows:
        if row["proto"] == "tcp" and "local_port" in row:
            ports = row["local_port"], row["remote_port"]
            found[("again", *ports)] += row["out_retransmits"]
            found[("again", *ports[::-1])] += row["in_retransmits"]
            for key in "resets", "zero_windows":
                found[(key, *sorted(ports))] += row[key]
            if "handshake_us" in row:
                handshakes[tuple(sorted(ports))] = row["handshake_us"]
    return +found, handshakes


def analysed_frames(path):
    kinds = ("retransmission", "out_of_order", "zero_window", "initial_rtt")
    fields = ("tcp.srcport", "tcp.dstport", "tcp.flags.reset", "frame.protocols")
    return tshark(path, *fields, *(f"tcp.analysis.{kind}" for kind in kinds), options=["-Ytcp"])


def analysis(frames, again="tcp.analysis.retransmission"):
    """The same from tshark, less what it finds in tunnels and in the quotes of ICMP errors."""
    kinds = {
        "again": again,
        "resets": "tcp.flags.reset",
        "zero_windows": "tcp.analysis.zero_window",
    }
    found, handshakes = collections.Counter(), {}
    for frame in frames:
        layers = frame["frame.protocols"].partition(":tcp")[0].split(":")
        if layers.count("ip") + layers.count("ipv6") > 1 or not frame["tcp.dstport"]:
            continue
        ports = int(frame["tcp.srcport"]), int(frame["tcp.dstport"])
        for key, field in kinds.items():
            order = ports if key == "again" else sorted(ports)
            found[(key, *order)] += frame[field] not in ("", "0", "False")
        if seconds := frame["tcp.analysis.initial_rtt"]:
            handshakes[tuple(sorted(ports))] = pytest.approx(float(seconds) * 1e6, abs=0.51)
    return +found, handshakes


def assert_only_out_of_order_differs(path):
    """tshark calls many a retransmission out of order, if it comes within a round trip."""
    frames = analysed_frames(path)
    (ours, our_handshakes), (least, handshakes) = by_sender(records(path)), analysis(frames)
    out_of_order = analysis(frames, again="tcp.analysis.out_of_order")[0]
    most = least + collections.Counter({k: n for k, n in out_of_order.items() if k[0] == "again"})
    assert least <= ours <= most, path
    # tshark takes 0 for unknown.
    assert {ports: us or handshakes[ports] for ports, us in our_handshakes.items()} == handshakes
    return ours, most


def overtaken(c):
    return c.open().server(1, 100).client(1, ack=101).server(201, 100).client(1, ack=101, ms=0.01)


STORIES = {
    "clean": (lambda c: c.open().client(1, 100).server(1, 700, 101).client(101, ack=701), {}),
    "timeout": (
        lambda c: c.open().client(1, 900).client(1, 900, ms=200).client(1, 900, ms=400),
        {"out_retransmits": 2},
    ),
    "acknowledged already": (
        lambda c: c.open().server(1, 500).client(1, ack=501).server(1, 500),
        {"in_retransmits": 1},
    ),
    "overtaken": (lambda c: overtaken(c).server(101, 100), {}),
    "lost on the way": (lambda c: overtaken(c).server(101, 100, ms=11), {"in_retransmits": 1}),
    "fast": (
        lambda c: overtaken(c).server(301, 100).client(1, ack=101).server(101, 100),
        {"in_retransmits": 1},
    ),
    "keep-alives": (
        lambda c: c.open().client(1, 9).client(9, 1, ms=9000).server(1, ack=10).client(9, ms=9000),
        {},
    ),
    "window probes": (
        lambda c: (
            c.open()
            .client(1, 700)
            .server(1, ack=701, window=0)
            .client(701, 1, ms=200)
            .server(1, ack=701, window=0)
            .client(701, 1, ms=400)
            .server(1, ack=701)
            .client(701, 100)
        ),
        {"zero_windows": 2},
    ),
    "FIN twice": (
        lambda c: c.open().client(1, flags=FIN | ACK).client(1, flags=FIN | ACK, ms=200),
        {"out_retransmits": 1},
    ),
    "reset": (lambda c: c.open().server(1, flags=RST, window=0), {"resets": 1}),
    "reused ports": (
        lambda c: c.open().client(1, 900).again().open(ms=5000).client(1, 900).server(1, 9, 901),
        {},
    ),
    "no answer": (
        lambda c: c.syn().syn(ms=1000).syn(ms=2000),
        {"out_retransmits": 2, "unanswered": 3},
    ),
    "second SYN answered": (
        lambda c: c.syn().open(ms=1000),
        {"out_retransmits": 1, "unanswered": 1},
    ),
    "SYN-ACK twice": (
        lambda c: c.syn().server(0, flags=SYN | ACK).server(0, flags=SYN | ACK, ms=1000).client(1),
        {"in_retransmits": 1},
    ),
    "one way only": (lambda c: c.syn().client(1, ms=10).client(1, 100), {}),
    "from the middle": (
        lambda c: c.client(500, 100).server(1, ack=400).client(400, 100, ms=200),
        {"out_retransmits": 1},
    ),
}

# Where the packets prove that tshark's guess, from their times, is wrong.
PROOFS = {
    "a stray reset": (
        lambda c: c.open().server(9000, flags=RST).server(1, 100, ms=50),
        {"resets": 1},
    ),
    "the ACKs go another way": (
        lambda c: [c.open(), *(c.client(1 + (n << 28), 100) for n in range(40))][0],
        {},
    ),
    "seen before": (
        lambda c: c.open().client(1, 500).client(501, 500).server(1).client(1, 500),
        {"out_retransmits": 1},
    ),
    "stamped later": (
        lambda c: c.open().server(101, 100, stamp=7).server(1, 100, stamp=8),
        {"in_retransmits": 1},
    ),
    "stamped alike, and echoes the report": (
        lambda c: c.server(101, 100, stamp=7).client(1, stamp=30).server(1, 100, stamp=7, echo=30),
        {"in_retransmits": 1},
    ),
    "stamped alike, and sent before the report came": (
        lambda c: c.server(101, 100, stamp=7).client(1, stamp=30).server(1, 100, stamp=7, echo=9),
        {},
    ),
    "offloaded, in Ethernet's segments": (
        lambda c: [c.open(), *(c.client(1, 2880 if c.ipv6 else 2920, ms=200) for _ in range(2))][0],
        {"out_retransmits": 2},
    ),
    "offloaded, in the segments that were announced": (
        lambda c: (
            c.syn().server(0, flags=SYN | ACK, mss=1000).client(1, 2500).client(1, 2500, ms=200)
        ),
        {"out_retransmits": 3},
    ),
    "a jumbo frame": (
        lambda c: (
            c.syn().server(0, flags=SYN | ACK, mss=8960).client(1, 2920).client(1, 2920, ms=200)
        ),
        {"out_retransmits": 1},
    ),
    "overtaken, and sent again for nothing": (
        lambda c: (
            c.server(101, 100, stamp=7)
            .client(1, stamp=30)
            .server(1, 100, stamp=7, echo=30)
            .server(1, 100, stamp=7, echo=30, id=9)
        ),
        {"in_retransmits": 1},
    ),
    "stamped earlier": (
        lambda c: c.open().server(101, 100, stamp=7).server(1, 100, stamp=6, ms=50),
        {},
    ),
}


def many_gaps(c):
    c.open()
    for seq, stamp in [(101, 7), (1, 8)]:
        for gap in range(40):
            c.server(seq + 200 * gap, 100, stamp=stamp)
    return c


PROOFS["more gaps than are kept"] = (many_gaps, {"in_retransmits": 40})


@pytest.mark.parametrize("story", STORIES | PROOFS)
@pytest.mark.parametrize(
    ("ipv6", "first"), [(False, 1000), (True, 2**32 - 150), (False, 2**31 - 9)]
)
def test_each_sign_is_counted_and_nothing_else(tmp_path, story, ipv6, first):
    tell, expected = (STORIES | PROOFS)[story]
    path = write_timed(tmp_path / "in.pcap", tell(Connection(ipv6, first)).frames)
    for interval in 0.001, 3600:
        assert totals(records(path, "--interval", interval)) == expected


def tagged(frame, vlan):
    return frame[:12] + struct.pack("!HH", 0x8100, vlan) + frame[12:]


@pytest.mark.parametrize("story", STORIES)
@pytest.mark.parametrize("ipv6", [False, True])
@pytest.mark.parametrize("trunk", [False, True])
def test_a_capture_that_has_each_packet_twice_counts_the_same(tmp_path, story, ipv6, trunk):
    tell, expected = STORIES[story]
    frames = [
        (time + later, tagged(frame, vlan) if trunk else frame)
        for time, frame in tell(Connection(ipv6)).frames
        for later, vlan in ((0, 10), (5, 20))
    ]
    assert totals(records(write_timed(tmp_path / "in.pcap", frames))) == expected


@pytest.fixture
def stories(tmp_path):
    frames = []
    for number, (tell, _) in enumerate(STORIES.values()):
        tell(Connection(number % 2, port=50000 + number, frames=frames))
    return write_timed(tmp_path / "in.pcap", [*frames, (frames[-1][0], ether(udp()))])


def test_tshark_agrees_on_every_story(stories):
    assert by_sender(records(stories)) == analysis(analysed_frames(stories))


@pytest.mark.skipif(not CAPTURES.is_dir(), reason="no captures beside the project")
def test_tshark_agrees_on_real_captures():
    paths = [
        path for path in CAPTURES.rglob("*.pcap*") if ipring("read", path, "-46", "tcp").stdout
    ]
    assert paths
    for path in paths:
        # Its IP lengths take in padding, which tshark leaves out by PPPoE's length.
        if path.name != "zeek-pppoe-over-qinq.pcap":
            assert_only_out_of_order_differs(path)


def test_a_conversation_goes_on_after_its_syn_is_counted_as_unanswered(tmp_path):
    syn, other = ether(tcp(flags=SYN)), ether(tcp(sport=1))
    moments = [(0, syn), (4, other), (5, other), (7, syn)]
    write_timed(tmp_path / "in", [((1_700_000_000 + at) * 10**6, frame) for at, frame in moments])
    rows = records(tmp_path / "in", "--interval", 1)
    own = [row for row in rows if 50312 in (row["local_port"], row["remote_port"])]
    assert any(row.get("unanswered") and not row["in_packets"] + row["out_packets"] for row in own)
    assert len({row["began"] for row in own if "began" in row}) == 1


@pytest.mark.parametrize("group", ["host", "port", "interface"])
def test_groups_have_the_sums_and_the_mean_handshake(stories, group):
    rows = records(stories, "--interval", 3600)
    groups = records(stories, "--interval", 3600, "--group", group)
    assert (
        totals(groups)
        == totals(rows)
        == sum(map(collections.Counter, [s[1] for s in STORIES.values()]), collections.Counter())
    )
    assert not any("resets" in row for row in rows + groups if row.get("proto") == "udp")
    handshakes = [row["handshake_us"] for row in rows if "handshake_us" in row]
    assert all(min(handshakes) <= g.get("handshake_us", 10000) <= max(handshakes) for g in groups)


def test_text_names_the_counts_only_when_asked(tmp_path):
    path = write_timed(tmp_path / "in.pcap", Connection().syn().open(ms=900).frames)
    plain, more = (ipring("flows", "-r", path, *options).stdout for options in ([], ["--tcp"]))
    assert more == plain[:-1] + (
        " in_retransmits=0 out_retransmits=1 resets=0 zero_windows=0 handshake_us=10000"
        " unanswered=1\n"
    )


def test_a_refusal_is_an_answer_and_no_handshake(tmp_path):
    refused = Connection().syn().server(0, flags=RST | ACK, window=0)
    (row,) = records(write_timed(tmp_path / "in.pcap", refused.frames))
    assert (totals([row]), row.get("handshake_us")) == ({"resets": 1}, None)


def test_more_syns_than_are_remembered_all_count(tmp_path):
    """A connection that goes on sending through it is not forgotten."""
    talk, syn, count = Connection().open(), ether(tcp(dport=80)), 600_000
    for number in range(count):
        talk.frames.append((talk.frames[-1][0] + 1, syn[:26] + number.to_bytes(4) + syn[30:]))
        if number % 100_000 == 0:
            talk.client(1, 100)
    path = write_timed(tmp_path / "in.pcap", talk.frames)
    rows = records(path, "--group", "interface", "--interval", 0.01)
    assert totals(rows) == {"unanswered": count, "out_retransmits": 5}


def flows(*args):
    return Listener([IPRING, "flows", *args, "--tcp", "--format", "json"])


def replay(frames, interfaces_of):
    """Keeps the pauses, which tell a retransmission from a copy. The sockets stay open, since the
    time that closing one takes would part a frame from its copy."""
    with contextlib.ExitStack() as stack:
        senders = {name: stack.enter_context(sender_on(name)) for name in ("near", "far")}
        for (before_us, _), (at_us, frame) in itertools.pairwise([frames[0], *frames]):
            time.sleep((at_us - before_us) / 1e6)
            for name in interfaces_of(frame):
                senders[name].send(frame)


def test_a_lone_syn_is_told_while_the_capture_goes_on(veth):
    feed = flows("near", "--interval", 0.1)
    send("near", Connection().frame(True, 0, flags=SYN))
    first, second = feed.wait_for_lines(2).stop().packets
    assert (first["out_packets"], first["unanswered"]) == (1, 0)
    assert (second["out_packets"], second["unanswered"], second["remote"]) == (0, 1, DST)


@pytest.mark.parametrize("link", ["mirror", "trunk"])
def test_an_answer_is_found_where_it_comes_in_as_its_syn_did(veth, link):
    """As on loopback too. A router on a trunk also sends each packet out again."""
    feed = flows("near", "--interval", 600)
    refused = Connection(port=50001).syn().server(0, flags=RST | ACK, window=0)
    lossy = Connection(port=50002).open().server(101, 100, stamp=7).client(1, stamp=30)
    lossy.server(1, 100, stamp=7, echo=30)
    for talk in refused, lossy:
        replay(talk.frames, lambda _: ["far", "near"] if link == "trunk" else ["far"])
    rows = feed.stop().packets
    trunk = {"resets": 2, "in_retransmits": 1, "out_retransmits": 1}
    assert totals(rows) == (trunk if link == "trunk" else {"resets": 1, "in_retransmits": 1})
    assert sum("handshake_us" in row for row in rows) == (2 if link == "trunk" else 1)


def test_an_offloaded_packet_counts_as_its_segments(veth, tmp_path):
    sh("ethtool -K near tso off gso off")
    feed, writer = flows("near,far", "--interval", 600), attach("near", "-w", tmp_path / "out")
    # New; all of it again; two segments again and three new ones.
    for id, seq, size in (1, 1, 4000), (5, 1, 4000), (9, 2001, 4100):
        send_offloaded("near", Connection().frame(True, seq, size, id=id), segment_size=1000)
    before, on_the_wire = feed.stop().packets
    writer.stop()
    assert before["out_retransmits"] == on_the_wire["in_retransmits"] == 6
    assert totals(records(tmp_path / "out")) == {"out_retransmits": 6}


SERVER = """
import socket, sys, time
server = socket.create_server(("::", 7), family=socket.AF_INET6, dualstack_ipv6=True)
print("listening on", file=sys.stderr)
for _ in range(2):
    with server.accept()[0] as client:
        time.sleep(0.5)
        client.makefile("rb").read()
"""
CLIENT = """
import socket
for host in "10.9.0.2", "fd00::2":
    with socket.create_connection((host, 7)) as client:
        client.sendall(bytes(2000000))
        client.shutdown(socket.SHUT_WR)
        client.recv(1)
"""
# Many kernels lack netem. Every frame is delayed; of those from the left, some are harmed.
RELAY = """
import heapq, random, select, socket, sys, time
lost, late, delay = map(float, sys.argv[1:])
left, right = ends = [socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) for _ in range(2)]
for end, name in zip(ends, ("left", "right")):
    end.bind((name, 3))
rng, queue = random.Random(1), []
print("listening on", file=sys.stderr)
while True:
    wait = max(queue[0][0] - time.monotonic(), 0) if queue else None
    for end in select.select(ends, [], [], wait)[0]:
        frame = end.recv(2000)
        harmed = end is left and len(frame) > 200
        due = time.monotonic() + delay + 0.001 * (harmed and rng.random() < late)
        if not harmed or rng.random() >= lost:
            heapq.heappush(queue, (due, end is left, frame))
    while queue and queue[0][0] <= time.monotonic():
        _, to, frame = heapq.heappop(queue)
        ends[to].send(frame)
"""


def connect_through_a_bad_link(lost, late=0, delay=0.002):
    """'near' is here, and 'far' in the namespace that is returned. Neither is given TSO."""
    there = Namespace()
    add_veth("near", "left")
    ip(f"link add name right type veth peer name far netns {there.pid}", "link set dev right up")
    sh("sysctl -qw net.ipv6.conf.near.disable_ipv6=0 net.ipv4.conf.all.arp_ignore=1")
    for run, enter, name, host in (ip, [], "near", 1), (there.ip, there.enter, "far", 2):
        run(f"addr add 10.9.0.{host}/24 dev {name}", f"addr add fd00::{host}/64 dev {name} nodad")
        run(f"link set dev {name} up")
        sh([*enter, "ethtool", "-K", name, "tx", "off"])
    Listener([sys.executable, "-c", RELAY, lost, late, delay])
    return there


def transfer(there):
    server = Listener([*there.enter, sys.executable, "-c", SERVER])
    sh([sys.executable, "-c", CLIENT])
    server.wait()


def kernel_retransmits(enter=()):
    snmp = sh([*enter, "cat", "/proc/net/snmp"])
    names, values = (line.split() for line in snmp.splitlines() if line[:4] == "Tcp:")
    return int(values[names.index("RetransSegs")])


def test_a_senders_retransmissions_are_the_kernels_own_count():
    there = connect_through_a_bad_link(lost=0.02, late=0.05)
    feed, before = flows("near", "--interval", 0.1), kernel_retransmits()
    transfer(there)
    wait_until(lambda: totals(feed.packets)["out_retransmits"] == kernel_retransmits() - before > 0)
    rows = feed.stop().packets
    assert feed.counts.captured < sum(row["in_packets"] + row["out_packets"] for row in rows)


DOWNLOAD = """
import socket, sys
host, role = sys.argv[1:]
if role == "serve":
    server = socket.create_server(("::", 7), family=socket.AF_INET6, dualstack_ipv6=True)
    print("listening on", file=sys.stderr)
    with server.accept()[0] as client:
        client.sendall(bytes(40_000_000))
        client.shutdown(socket.SHUT_WR)
        client.recv(1)
else:
    socket.create_connection((host, 7)).makefile("rb").read()
"""
LOSE = """add table inet lossy
add chain inet lossy crossing { type filter hook forward priority 0; }
add rule inet lossy crossing tcp sport 7 meta length > 200 numgen random mod 50 0 drop"""


@pytest.mark.parametrize("host", ["10.9.2.2", "fd00:2::2"])
def test_a_receiver_counts_the_losses_of_a_short_path(tmp_path, host):
    """A router drops 2%. The round trip is far shorter than a tick of the timestamps."""
    router, server = Namespace(), Namespace()
    ip(f"link add name near type veth peer name left netns {router.pid}")
    router.ip(f"link add name right type veth peer name far netns {server.pid}")
    ends = [([], "near", 1, 2), (server.enter, "far", 2, 2)]
    for enter, name, net, own in [
        *ends,
        (router.enter, "left", 1, 1),
        (router.enter, "right", 2, 1),
    ]:
        script = f"""sysctl -qw net.ipv6.conf.{name}.disable_ipv6=0
            sysctl -qw net.ipv6.conf.{name}.accept_dad=0
            ip addr add 10.9.{net}.{own}/24 dev {name}
            ip addr add fd00:{net}::{own}/64 dev {name} nodad
            ip link set dev {name} gso_max_segs 1 up"""
        sh([*enter, "sh", "-ec", script])
    for enter, _, net, _ in ends:
        for gateway in f"10.9.{net}.1", f"fd00:{net}::1":
            sh([*enter, "ip", "route", "add", "default", "via", gateway])
    sh([*router.enter, "sysctl", "-qw", "net.ipv4.ip_forward=1", "net.ipv6.conf.all.forwarding=1"])
    sh([*router.enter, "nft", LOSE])
    # On two CPUs a veth reorders, and in IPv6 nothing tells that from loss.
    pin = ["taskset", "-c", min(os.sched_getaffinity(0))] if ":" in host else []
    feed = flows("near", "--interval", 600, "-B", "32M")
    serving = Listener([*server.enter, *pin, sys.executable, "-c", DOWNLOAD, host, "serve"])
    sh([*pin, sys.executable, "-c", DOWNLOAD, host, "fetch"])
    serving.wait()
    sent_again = kernel_retransmits(server.enter)
    counted = totals(feed.stop().packets)["in_retransmits"]
    assert sent_again > 300 and counted == pytest.approx(sent_again, rel=0.15)


def test_tshark_agrees_at_both_ends_of_a_lossy_link(tmp_path):
    there = connect_through_a_bad_link(lost=0.03)
    ip("link set dev near gso_max_segs 1")
    writers = [
        Listener([*enter, IPRING, "attach", name, "-46", "-s128", "-w", tmp_path / name])
        for enter, name in (([], "near"), (there.enter, "far"))
    ]
    transfer(there)
    for writer, name in zip(writers, ("near", "far")):
        writer.stop()
        ours, with_out_of_order = assert_only_out_of_order_differs(tmp_path / name)
        assert {"again", "zero_windows"} <= {key[0] for key in ours}
        # Nothing is overtaken before it has left.
        assert ours == with_out_of_order or name == "far"


def from_first_port(screen):
    return screen.partition(f"{SRC}:")[2]


def test_the_screen_sorts_by_each_count(veth, tmp_path):
    leaders = {
        "retransmits": STORIES["timeout"][0](Connection(port=50001)),
        "resets": STORIES["reset"][0](Connection(port=50002)),
        "zero windows": STORIES["window probes"][0](Connection(port=50003)),
        "unanswered": Connection(port=50004).syn().again().syn(),
    }
    command = f"{IPRING} top near --tcp --interval 0.2"
    with Terminal(tmp_path, command) as terminal:
        terminal.shows("retransmits", "SHAKE", "t columns", without="total bytes")
        terminal.run("send-keys", "a")
        for talk in leaders.values():
            replay(talk.frames, lambda f: ["near" if f[26:30] == bytes([192, 0, 2, 7]) else "far"])
        terminal.shows_row(f"50004 {DST}:443 tcp 0 0 0 0 2 -")
        for order, connection in leaders.items():
            terminal.shows(f"sort: {order}")
            port = str(connection.port)
            wait_until(lambda port=port: from_first_port(terminal.shows()).startswith(port))
            terminal.run("send-keys", "s")
        terminal.run("send-keys", "i")
        terminal.shows("sort: handshake")
        terminal.shows_row("> near 0 2 1 2 2 ")
        terminal.run("send-keys", "t")
        terminal.shows("RTT", "response", without="RESET")
        terminal.run("send-keys", "t")
        terminal.shows("total bytes", without="SHAKE")
        terminal.run("resize-window", "-x132")
        terminal.shows("total bytes", "SHAKE", "response")


def asking(port, path_ms, *answers_ms):
    """A connection without its handshake, as the client sees it."""
    talk = Connection(port=port)
    for number, ms in enumerate(answers_ms):
        at = 1 + 100 * number
        talk.client(at, 100, ack=at, ms=500).server(at, ack=at + 100, ms=path_ms)
        talk.server(at, 100, ack=at + 100, ms=ms).client(at + 100, ack=at + 100, ms=0.001)
    return talk.frames


@pytest.fixture
def slow(tmp_path):
    """The three connections lead in the round trip, the mean answer and the longest."""
    frames = asking(50001, 25, 1, 1) + asking(50002, 1, 300, 300) + asking(50003, 4, 1, 399)
    return write_timed(tmp_path / "slow.pcap", sorted(frames))


def test_a_group_has_the_mean_times_and_the_longest(slow):
    (row,) = records(slow, "--interval", 3600, "--group", "host")
    assert row["rtt_us"] == pytest.approx(10_000, abs=1)
    assert (row["response_us"], row["response_max_us"]) == (167_000, 399_000)


def test_python_has_the_times(slow):
    module = pytest.importorskip("ipring", reason="the sanitized build has no module")
    with module.Flows(file=slow, tcp=True, interval=3600, group="host") as flows:
        (row,) = flows
    assert row.rtt_us == pytest.approx(10_000, abs=1)
    assert (row.response_us, row.response_max_us) == (167_000, 399_000)


def test_prometheus_gets_the_counts_and_times(slow, stories, tmp_path):
    def exported(path, *options):
        ipring("flows", "-r", path, *options, "--interval=0.1", "--prometheus", tmp_path / "a.prom")
        text = (tmp_path / "a.prom").read_text()
        sh("promtool check metrics", input=text)
        return {
            (f"{labels['direction']}_" if "direction" in labels else "") + name[4:]: value
            for name, labels, value in series(text)
            if name.startswith("tcp_")
        }

    assert not exported(slow)
    times = exported(slow, "--tcp", "--group", "host")
    assert (times["response_seconds_sum"], times["response_seconds_count"]) == (1.002, 6)
    assert times["rtt_seconds_sum"] / times["rtt_seconds_count"] == pytest.approx(0.01, rel=0.01)
    counts = exported(stories, "--tcp")
    assert {key: counts[f"{key}_total"] for key in COUNTS} == totals(records(stories))


def test_the_screen_sorts_by_each_time(veth, tmp_path):
    """One connection waits for its ACK, and the other for its answer."""
    with Terminal(tmp_path, f"{IPRING} top near --tcp --interval 0.2") as terminal:
        terminal.shows("sort: retransmits")
        terminal.run("send-keys", "a", *"ssss")
        far, slow = Connection(port=50001), Connection(port=50002)
        send("near", far.frame(True, 1, 100))
        send("near", slow.frame(True, 1, 100))
        send("far", slow.frame(False, 1, ack=101))
        time.sleep(0.5)
        send("far", far.frame(False, 1, 100, ack=101))
        send("far", slow.frame(False, 1, 100, ack=101))
        for order, port in ("rtt", "50001"), ("response", "50002"), ("max response", "50002"):
            terminal.run("send-keys", "s")
            terminal.shows(f"sort: {order}", "RTT", "MEAN", "MAX")
            wait_until(lambda port=port: from_first_port(terminal.shows()).startswith(port))


# After an odd number of segments, a delayed ACK would inflate the kernel's own rtt.
POOLED = """
import socket, sys, time
message = bytes(4 * 1448)
if sys.argv[1:]:
    server = socket.create_server(("", 5432))
    print("listening on", file=sys.stderr)
    end = server.accept()[0]
    while end.recv(len(message), socket.MSG_WAITALL):
        began = time.monotonic()
        time.sleep(float(sys.argv[1]))
        slept = time.monotonic() - began
        end.sendall(message)
        print(slept, flush=True)
else:
    end = socket.create_connection(("10.9.0.2", 5432))
    print("listening on", file=sys.stderr)
    while True:
        end.sendall(message)
        end.recv(len(message), socket.MSG_WAITALL)
        time.sleep(0.1)
"""


@pytest.mark.parametrize(
    ("path", "sleep"), [(0.1, 0), (0.1, 0.3), (0.25, 0)], ids=["healthy", "server", "queue"]
)
def test_both_ends_tell_the_network_from_the_server(tmp_path, path, sleep):
    """The connection is older than the captures. The path is long beside a busy host's delays."""
    there = connect_through_a_bad_link(lost=0, delay=path / 2)
    # The handshake must not wait for ARP, or the kernel's rtt would begin too high.
    sh("ping -c1 10.9.0.2")
    server = Listener([*there.enter, sys.executable, "-c", POOLED, sleep])
    Listener([sys.executable, "-c", POOLED])
    ends = {"near": [], "far": there.enter}
    live = ["--tcp", "--interval", 600, "--format", "json"]
    feeds = {name: Listener([*ends[name], IPRING, "flows", name, *live]) for name in ends}
    writers = {
        name: Listener([*ends[name], IPRING, "attach", name, "-s80", "-w", tmp_path / name])
        for name in ends
    }
    first = len(server.lines)
    slept = [float(line) for line in server.wait_for_lines(first + 6).lines[first:]]
    for name, enter in ends.items():
        kernel_us = 1000 * float(re.search(r" rtt:([\d.]+)", sh([*enter, "ss", "-ti"]))[1])
        writers[name].stop()
        # Classic pcap tells no directions.
        sh(["editcap", "-Fpcap", tmp_path / name, tmp_path / f"{name}.pcap"])
        files = [tmp_path / name, tmp_path / f"{name}.pcap"]
        for rows in feeds[name].stop().packets, *(records(f, "--interval", 10**5) for f in files):
            (row,) = (row for row in rows if row.get("proto") == "tcp")
            assert "handshake_us" not in row
            assert row["rtt_us"] == pytest.approx(kernel_us, rel=0.2)
            assert row["response_us"] == pytest.approx(1e6 * sum(slept) / len(slept), abs=30_000)
            assert row["response_max_us"] >= row["response_us"]
