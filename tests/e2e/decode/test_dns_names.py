# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""dns_name: the name that was asked for when DNS gave a conversation's address."""

import json
import signal
import socket
import struct
import sys

import pytest

from dns_messages import message, name, record
from filters import LARGEST, filter_file
from harness import BUILD, IPRING, Listener, ipring, send, sh, stop_together
from packets import DST, DST6, SRC, as_ipv6, ether, ether6, ipv4, ipv6, tcp, udp, write_pcap
from tunnels import vxlan

OPTIONS = ["--names", "--format", "json", "--interval", "3600"]


def query(site, kind=1):
    return struct.pack("!6H", 7, 0x100, 1, 0, 0, 0) + name(site) + struct.pack("!HH", kind, 1)


def lookup_packets(site, address=DST):
    """SRC asks, and gets the address."""
    family, kind = (socket.AF_INET6, 28) if ":" in address else (socket.AF_INET, 1)
    asked = query(site, kind)
    header = struct.pack("!6H", 7, 0x8180, 1, 1, 0, 0)
    given = header + asked[12:] + record(kind, socket.inet_pton(family, address))
    return udp(asked, dport=53), udp(given, sport=53, dport=1000, src=DST, dst=SRC)


def named_ports(run):
    rows = map(json.loads, run.stdout.splitlines())
    return {(min(row["local_port"], row["remote_port"]), row.get("dns_name")) for row in rows}


def look_up(site, address, asks=True):
    with (
        socket.socket(type=socket.SOCK_DGRAM) as server,
        socket.socket(type=socket.SOCK_DGRAM) as client,
    ):
        server.bind(("127.0.0.53", 53))
        client.connect(server.getsockname())
        if asks:
            client.send(query(site))
        alias = name(b"cdn.example")
        records = record(5, alias), record(1, socket.inet_aton(address), owner=alias)
        server.sendto(message(*records, question=site), client.getsockname())
        client.recv(512)


def talk(address, port):
    with socket.create_server((address, port)), socket.create_connection((address, port)):
        pass


def test_names_come_from_answers_that_were_asked_for(veth, tmp_path):
    path = tmp_path / "all.pcapng"
    writer = Listener([IPRING, "attach", "lo", "-s", "1500", "-w", str(path)])
    rows = Listener([IPRING, "flows", "lo", *OPTIONS])
    groups = Listener([IPRING, "flows", "lo", "--group", "name", *OPTIONS[1:]])
    look_up(b"One.example", "127.0.0.9")
    talk("127.0.0.9", 1001)
    look_up(b"two.example", "127.0.0.9")
    talk("127.0.0.9", 1002)
    look_up(b"false.example", "127.0.0.10", asks=False)
    talk("127.0.0.10", 1003)
    writer.stop()
    for run in rows.stop(), ipring("flows", "-r", path, *OPTIONS):
        found = {
            (min(row["local_port"], row["remote_port"]), row.get("dns_name"))
            for row in map(json.loads, run.stdout.splitlines())
            if row["proto"] == "tcp"
        }
        assert found == {(1001, "one.example"), (1002, "two.example"), (1003, None)}
        assert "DNS answers without a known query: 1" in run.stderr
    found = {json.loads(line).get("dns_name") for line in groups.stop().stdout.splitlines()}
    assert found == {"one.example", "two.example", None}


@pytest.mark.parametrize(
    "expression",
    [
        "tcp port 5432 # a comment",
        "not udp",
        "ether[0] != 1 and tcp",
        "tcp or udp[10] = 0x55",
        "\ufefftcp",
    ],
)
def test_a_filter_costs_no_names(veth, tmp_path, expression):
    asked, given = map(ether, lookup_packets(b"db.example"))
    frames = [asked, given, ether(tcp(dport=5432))]
    live = Listener([IPRING, "flows", "near", *OPTIONS, "--family=ipv4", "-c1", expression])
    for sender, frame in zip(["near", "far", "near"], frames):
        send(sender, frame)
    path = write_pcap(tmp_path / "in.pcap", frames)
    for run in live.wait(), ipring("flows", "-r", path, *OPTIONS, "-c1", expression):
        assert named_ports(run) == {(5432, "db.example")}


@pytest.mark.parametrize("expression", ["len < 100", "outbound", f"host {DST} or host {DST6}"])
def test_looking_for_lookups_costs_no_packet_that_ends_before_its_ports(veth, expression):
    frames = [
        frame
        for proto in (socket.IPPROTO_TCP, socket.IPPROTO_UDP)
        for frame in (
            ether(ipv4(proto, b"abc")),
            ether(ipv4(proto, b"abc", options=b"\1" * 40)),
            ether6(ipv6(proto, b"abc")),
        )
    ]
    live = Listener([IPRING, "flows", "near", *OPTIONS, expression])
    for frame in frames:
        send("near", frame)
    live.stop()
    assert live.counts.captured == len(frames)


def test_dns_that_the_filter_matches_is_counted(veth):
    live = Listener([IPRING, "flows", "near", *OPTIONS, "udp dst port 53"])
    asked, given = map(ether, lookup_packets(b"db.example"))
    send("near", asked)
    send("far", given)
    (row,) = live.stop().packets
    assert (row["out_packets"], row["in_packets"], live.counts.captured) == (1, 0, 1)


@pytest.mark.largest
@pytest.mark.core
def test_in_a_tunnel_beside_the_largest_filter(veth, tmp_path):
    option = filter_file(tmp_path, " or ".join(["dst port 443", *LARGEST["deepest stack"]]))
    live = Listener([IPRING, "flows", "near", *OPTIONS, "--tunnels", *option])
    asked, given = map(ether, lookup_packets(b"db.example"))
    send("near", vxlan(asked))
    send("far", vxlan(given))
    send("near", vxlan(ether(tcp())))
    assert (443, "db.example") in named_ports(live.stop())


def test_a_choice_of_owner_costs_no_names(veth, tmp_path):
    """Nor does a later lookup by another process take the place of a process's own."""
    path = tmp_path / "all.pcapng"
    code = (
        "from test_dns_names import look_up, talk; import sys;"
        "open('/proc/self/comm', 'w').write('chosen');"
    )
    python = [sys.executable, "-Bc"]
    search = f"import sys; sys.path[:0] = {sys.path};"
    other = [*python, search + "from test_dns_names import *; look_up(b'other', '127.0.0.9')"]
    code += "talk('127.0.0.8', 1001); look_up(b'own', '127.0.0.9');"
    code += f"import subprocess; subprocess.run({other}, check=True); talk('127.0.0.9', 1002)"
    writer = Listener([IPRING, "attach", "lo", "--process", "-s", "1500", "-w", str(path)])
    live = Listener([IPRING, "flows", "lo", *OPTIONS, "--comm=chosen"])
    look_up(b"shared", "127.0.0.8")
    sh([*python, search + code])
    stop_together(writer, live)
    for run in live, ipring("flows", "-r", path, *OPTIONS, "--comm=chosen"):
        found = named_ports(run)
        assert {row for row in found if row[0] != 53} == {(1001, "shared"), (1002, "own")}


def test_ipv6_from_python(tmp_path):
    frames = [*map(ether, lookup_packets(b"six.example", DST6)), ether6(as_ipv6(tcp()))]
    path = write_pcap(tmp_path / "in.pcap", frames)
    code = f"""import sys; sys.path.insert(0, '{BUILD}/python'); import ipring
print([row.dns_name for row in ipring.Flows(file='{path}', names=True, filter='tcp')])"""
    assert sh([sys.executable, "-Bc", code]).strip() == "['six.example']"


def test_top_groups_by_a_name_that_stays_text(veth):
    top = Listener([IPRING, "top", "near", "--group=name", "--interval=600", "tcp"])
    rows = Listener([IPRING, "flows", "near", *OPTIONS, "tcp"])
    asked, given = map(ether, lookup_packets(b'a\x1b[2j"\n\xff.example'))
    send("near", asked)
    send("far", given)
    send("near", ether(tcp(sport=50000)), ether(tcp(sport=50001)))
    stop_together(top, rows)
    ((_, shown),) = named_ports(rows)
    (line,) = top.lines
    assert shown.endswith(".example")
    assert ".example" in line
    assert (shown + line).isascii()
    assert (shown + line).isprintable()


def test_a_flood_of_answers_is_told(tmp_path):
    packets = [packet for i in range(20) for packet in lookup_packets(b"%d.example" % i)]
    path = write_pcap(tmp_path / "in.pcap", [*map(ether, packets), ether(tcp())])
    run = ipring("flows", "-r", path, *OPTIONS, "tcp")
    assert named_ports(run) == {(443, "19.example")}
    assert "forgotten for lack of room: 4" in run.stderr


def test_the_kernel_still_sums_the_rest(veth):
    """One by one, these packets would not fit in the buffer."""
    live = Listener([IPRING, "flows", "near", *OPTIONS, "-B", "64K"])
    live.process.send_signal(signal.SIGSTOP)
    send("near", *[ether(udp())] * 20000)
    live.process.send_signal(signal.SIGCONT)
    assert (live.stop().counts.captured, live.counts.dropped) == (20000, 0)
