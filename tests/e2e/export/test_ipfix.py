# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""flows --ipfix, as nfdump, goflow2 and tshark read it."""

import collections
import json
import re
import socket
import struct
import sys
import time

import pytest

from collectors import COLLECTOR, PORT, Nfcapd, Receiver, flows, many_flows
from harness import (
    BUILD,
    IPRING,
    SLOWDOWN,
    Namespace,
    add_veth,
    connect_namespace,
    ip,
    ipring,
    only_error,
    send,
    sh,
    start,
    wait_until,
    wait_until_up,
)
from metrics import checked, total
from owners import TCP, UDP, bound, connected, transfer
from packets import (
    ACK,
    DST,
    DST6,
    FIN,
    SRC,
    SRC6,
    SYN,
    arp,
    as_ipv6,
    ether,
    ether6,
    icmp,
    tcp,
    udp,
    write_pcap,
)
from tunnels import geneve, gre, vxlan


def converse():
    send("near", ether(tcp(flags=SYN)), ether(tcp(bytes(60), flags=FIN)), ether(icmp()))
    send("far", ether(tcp(bytes(960), sport=443, dport=50312, flags=ACK, src=DST, dst=SRC)))
    send("far", ether6(as_ipv6(udp(bytes(2)))), arp(), ether(bytes(46), kind=0x88CC))
    send("far", ether(b"\x41" + bytes(49)))  # IPv4 with a broken header


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]", "localhost"])
def test_nfdump_shows_every_kind_of_record(veth, tmp_path, host):
    sh("sysctl -w net.ipv6.conf.lo.disable_ipv6=0")
    nfcapd = Nfcapd(tmp_path, "-b", socket.getaddrinfo(host.strip("[]"), PORT)[0][4][0])
    run = flows("near", "--ipfix", f"{host}:{PORT}", "--interval", 600, "-Z", "nobody")
    converse()
    assert "IPFIX" not in run.stop().stderr
    near, none = str(socket.if_nametoindex("near")), "0.0.0.0"
    assert sorted(nfcapd.stop().records("%pr,%sa,%sp,%da,%pkt,%byt,%flg,%in,%out,%dir")) == [
        ("0", none, "0", none, "1", "28", "........", near, "0", "I"),
        ("0", none, "0", none, "1", "46", "........", near, "0", "I"),
        ("0", none, "0", none, "1", "50", "........", near, "0", "I"),
        ("1", SRC, "0", DST, "1", "28", "........", "0", near, "E"),
        ("17", SRC6, "1000", DST6, "1", "50", "........", near, "0", "I"),
        ("6", SRC, "50312", DST, "2", "140", "......SF", "0", near, "E"),
        ("6", DST, "443", SRC, "1", "1000", "...A....", near, "0", "I"),
    ]


def test_tshark_reads_frames_that_are_not_ip_and_the_options(veth, tmp_path):
    receiver = Receiver()
    run = flows("near", "--ipfix", COLLECTOR, "--interval", 600)
    converse()
    run.stop()
    fields = ("ethernet_type", "srcmac", "if_name", "ignore_packets", "notsent_flows")
    ethertypes, *rest = receiver.decode(tmp_path, *fields)
    assert sorted(int(value, 0) for value in ethertypes) == [0x806, 0x88CC]
    assert rest == [["02:00:00:00:00:01"], ["near"], ["0"], ["0"]]


# Rows that hold several records each.
MIXED = [
    *[ether(icmp())] * 2,
    ether(icmp(3, 1)),
    ether6(as_ipv6(icmp(1, 4))),
    *[ether(udp(tos=0xB8))] * 5,
    *[ether(udp())] * 4,
    ether(udp(), vlans=[10]),
    *[ether(udp(), vlans=[20])] * 2,
    *[ether6(as_ipv6(udp(), tos=0x2A))] * 3,
]
# The protocol, ICMP's type and code, ToS, VLAN and packets.
MIXED_RECORDS = [
    (1, 3, 1, 0, 0, 1),
    (1, 8, 0, 0, 0, 2),
    (17, 0, 0, 0, 0, 4),
    (17, 0, 0, 0, 10, 1),
    (17, 0, 0, 0, 20, 2),
    (17, 0, 0, 0x2A, 0, 3),
    (17, 0, 0, 0xB8, 0, 5),
    (58, 1, 4, 0, 0, 1),
]


@pytest.mark.parametrize("options", [[], ["--tcp"], ["--tunnels", "--names"]], ids=str)
def test_nfdump_tells_apart_what_shares_a_row(veth, tmp_path, options):
    nfcapd = Nfcapd(tmp_path)
    run = flows("near", "--ipfix", COLLECTOR, "--interval", 600, "--format=json", *options)
    send("far", *MIXED)
    assert [row["in_packets"] for row in run.stop().packets if row["proto"] == "udp"] == [12, 3]
    records = nfcapd.stop().records("%pr,%it,%ic,%tos,%svln,%pkt")
    # Debian 13's nfdump shows the destination port of UDP as ICMP's type and code.
    records = [("17", 0, 0, *record[3:]) if record[0] == "17" else record for record in records]
    assert sorted(tuple(map(int, record)) for record in records) == MIXED_RECORDS


def test_goflow2_reads_the_same(tmp_path):
    program = BUILD / "tools/goflow2"
    if not program.exists():
        pytest.skip("goflow2 is not built; it needs Go 1.23 or later")
    out = tmp_path / "flows.json"
    with out.open("w") as file:
        # With two workers, the flows may overtake the message that has the sampling interval.
        start([program, "-addr=", f"-listen=netflow://{COLLECTOR}?workers=1"], stdout=file)
    wait_until(lambda: sh(f"ss -Hlun sport = {PORT}"))
    sh([IPRING, "flows", "-r", write_pcap(tmp_path / "in", MIXED), "--ipfix", COLLECTOR])
    wait_until(lambda: out.read_text().count("\n") == len(MIXED_RECORDS))
    records = [json.loads(line) for line in out.read_text().splitlines()]
    protocols = {"ICMP": 1, "UDP": 17, "IPv6-ICMP": 58}
    keys = ("icmp_type", "icmp_code", "ip_tos", "vlan_id", "packets")
    found = sorted((protocols[r["proto"]], *(r[key] for key in keys)) for r in records)
    assert found == MIXED_RECORDS
    assert {record["sampling_rate"] for record in records} == {1}


def test_every_record_has_its_tags_and_the_sampling_interval(tmp_path):
    there, back = ether(tcp()), ether(tcp(sport=443, dport=50312, flags=ACK, src=DST, dst=SRC))
    frames = [vxlan(there, vni=7), vxlan(back, vni=8), geneve(there, vni=9)]
    frames += [gre(there, key=2**32 - 1), ether(udp(), vlans=[5, 6]), arp(vlans=[4])]
    receiver, pcap = Receiver(), write_pcap(tmp_path / "in", frames)
    sh([IPRING, "flows", "-r", pcap, "--tunnels", "--ipfix", COLLECTOR])
    fields = ("layer2_segment_id", "vlanid", "dot1q_customer_vlan_id", "sampling_interval")
    *tags, intervals = receiver.decode(tmp_path, *fields)
    assert [tuple(map(int, values)) for values in zip(*tags)] == [
        (1 << 56 | 7, 0, 0),
        (1 << 56 | 8, 0, 0),
        (1 << 56 | 9, 0, 0),
        (2 << 56 | 2**32 - 1, 0, 0),
        (0, 5, 6),
        (0, 4, 0),
    ]
    assert len(intervals) >= len(frames) and set(intervals) == {"1"}


def exchange(client_machine, server_machine, family, port, address_of=None, public_port=None):
    """Three datagrams of 1,000 bytes there, and one of 100 back."""
    header = {4: 28, 6: 48}[family]
    server = bound(server_machine.puppet("server"), family, UDP, port)
    to = address_of or server_machine, public_port or port
    client = connected(client_machine.puppet("client"), family, UDP, *to)
    for _ in range(3):
        client.send(bytes(1000 - header))
        address = server.recvfrom(1000)[1]
    server.sendto(bytes(100 - header), address)
    client.recv(1000)


def bytes_by_interface(nfcapd):
    """By the lower port too."""
    sums = collections.Counter()
    for *ports, came, left, count in nfcapd.stop().records("%sp,%dp,%in,%out,%byt"):
        name = socket.if_indextoname(int(came) or int(left))
        sums[min(map(int, ports)), name] += int(count)
    return sums


@pytest.mark.parametrize("family", [4, 6])
@pytest.mark.parametrize("options", [[], ["--process"]], ids=str)
def test_any_exports_each_packet_once_and_at_the_uplink(world, tmp_path, family, options):
    (first, second), routed, nfcapd = world.containers, world.routed, Nfcapd(tmp_path)
    world.forward(1002, first, 1102)
    run = flows("any", "--ipfix", COLLECTOR, "--interval=600", *options, "udp and not port 4739")
    exchange(first, world.internet, family, 1001)
    exchange(world.internet, first, family, 1102, world.host, 1002)
    exchange(routed, world.internet, family, 1003)
    exchange(world.host, world.internet, family, 1004)
    exchange(first, second, family, 1005)
    exchange(world.host, second, family, 1006)
    exchange(world.host, world.host, family, 1007)
    run.stop()
    places = ["uplink"] * 4 + ["veth0", "bridge", "lo"]
    assert bytes_by_interface(nfcapd) == dict.fromkeys(enumerate(places, 1001), 3100)


def send_to(machine, server_machine, port, count):
    client = connected(machine.puppet("client"), 4, UDP, server_machine, port)
    for _ in range(count):
        client.send(bytes(72))


@pytest.mark.parametrize("nat", ["", "fully-random"])
def test_any_exports_what_the_firewall_drops(world, tmp_path, nat):
    """To 1001 the host talks too, to 1002 another container, and 1003 gets one packet in four."""
    (stopped, free), nfcapd = world.containers, Nfcapd(tmp_path)
    source = f"ip saddr {stopped.address[4]} udp dport"
    rules = f"""
        insert rule inet nat postrouting iifname "bridge" udp dport != 1003 masquerade {nat}
        add chain inet nat wall {{ type filter hook forward priority 0; }}
        add rule inet nat wall {source} {{ 1001, 1002 }} drop
        add rule inet nat wall {source} 1003 numgen inc mod 4 != 0 drop
    """
    sh("nft -f -", input=rules)
    silent = [bound(world.internet.puppet("server"), 4, UDP, port) for port in (1002, 1003)]
    run = flows("any", "--ipfix", COLLECTOR, "--interval=600", "udp and not port 4739")
    exchange(world.host, world.internet, 4, 1001)
    send_to(stopped, world.internet, 1001, 3)
    send_to(free, world.internet, 1002, 3)
    send_to(stopped, world.internet, 1002, 3)
    send_to(stopped, world.internet, 1003, 8)
    for server in silent:
        server.recv(100)
    run.stop()
    assert bytes_by_interface(nfcapd) == {
        (1001, "uplink"): 3100,
        (1001, "bridge"): 300,
        (1002, "uplink"): 300,
        (1002, "bridge"): 300,
        (1003, "bridge"): 800,
    }


def test_any_exports_the_other_row_once(world, tmp_path):
    """The host fills the table first, so that the container has a row on no interface."""
    container, nfcapd, count = world.containers[0], Nfcapd(tmp_path), 5000
    ip(f"route add default via {world.internet.address[4]}")
    exchange(container, world.internet, 4, 1001)  # so that no packet waits for ARP
    options = ["--interval=600", "--memory=8M", "-B4M"]
    run = flows("any", "--ipfix", COLLECTOR, *options, "udp and not port 4739")
    script = f"""if True:
        import socket
        sender = socket.socket(type=socket.SOCK_DGRAM)
        for port in range(10000, 10000 + {count}):
            sender.sendto(b"", ("{world.internet.address[4]}", port))
    """
    for machine in (world.host, container):
        assert machine.start([sys.executable, "-c", script]).wait(60 * SLOWDOWN) == 0
    assert "summed as other" in run.stop().stderr and run.counts.captured == (1 + 3) * count
    assert sum(int(packets) for (packets,) in nfcapd.stop().records("%pkt")) == 2 * count


def test_a_sum_in_nfdump_is_what_the_owners_rows_add_up_to(world, tmp_path):
    container, nfcapd = world.containers[0], Nfcapd(tmp_path)
    server = bound(world.internet.puppet("server"), 4, TCP, 1001)
    run = flows("any", "--ipfix", COLLECTOR, "--interval=600", "tcp")
    owners = flows("any", "--group=container", "--format=json", "--interval=600", "tcp")
    client = connected(container.puppet("client"), 4, TCP, world.internet, 1001)
    peer = server.accept()
    for _ in range(20):
        transfer(peer, client, 50_000)
    ip("link set dev uplink down")
    run.stop()
    shown = sum(row["in_bytes"] + row["out_bytes"] for row in owners.stop().packets)
    assert bytes_by_interface(nfcapd) == {(1001, "uplink"): pytest.approx(shown, abs=200)}
    assert shown > 1_000_000


@pytest.mark.parametrize("names, places", [("any", ["lan"]), ("uplink,la*", ["uplink", "lan"])])
def test_the_default_route_tells_the_uplink_and_names_export_all(world, tmp_path, names, places):
    routed, nfcapd = world.routed, Nfcapd(tmp_path)
    ip(f"route add default via {routed.address[4]}")
    run = flows(names, "--ipfix", COLLECTOR, "--interval=600", "udp port 1001")
    exchange(routed, world.internet, 4, 1001)
    run.stop()
    assert bytes_by_interface(nfcapd) == {(1001, place): 3100 for place in places}


def test_any_keeps_what_only_looks_like_a_copy(tmp_path):
    """Each way by another link, and one group on two links."""
    there, nfcapd = Namespace(), Nfcapd(tmp_path)
    for name in "ab":
        ip(f"link add name {name} up type veth peer name {name} netns {there.pid}")
        there.ip(f"link set dev {name} up")
        wait_until_up(name)
    run = flows("any", "--ipfix", COLLECTOR, "--interval=600", "udp and not port 4739")
    send("a", ether(udp()), ether(udp(sport=7, dport=5353, dst="224.0.0.251")))
    frames = ether(udp(sport=2000, dport=1000, src=DST, dst=SRC))
    frames = [frames, ether(udp(sport=7, dport=5353, src=DST, dst="224.0.0.251"))]
    script = f"import socket; s = socket.socket(17, 3); [s.sendto(f, ('b', 0)) for f in {frames}]"
    sh([*there.enter, sys.executable, "-c", script])
    run.stop()
    assert bytes_by_interface(nfcapd) == {(p, name): 28 for p in (7, 1000) for name in "ab"}


def test_summed_packets_are_exported_by_vlan(veth, tmp_path):
    receiver, counts = Receiver(), {(): 40, (5,): 50, (0xE006,): 60, (5, 6): 70}
    run = flows("near", "--ipfix", COLLECTOR, "--interval=600")
    for tags, count in counts.items():
        send("far", *[ether(udp(), tags)] * count)
    run.stop()
    packets, vlans = receiver.decode(tmp_path, "packets", "vlanid")
    assert set(zip(packets, [*vlans, ""])) == {("50", "5"), ("60", "6"), ("70", "5"), ("40", "")}


def test_a_summed_flow_ends_with_its_last_packet_whatever_the_latency(veth, tmp_path):
    nfcapd = Nfcapd(tmp_path)
    run = flows("near", "--ipfix", COLLECTOR, "--interval=600", "--latency=60000")
    send("far", *[ether(tcp(flags=ACK))] * 50)
    sent = time.time()
    time.sleep(2 * SLOWDOWN)
    run.stop()
    [(end,)] = nfcapd.stop().records("%ter")
    # A busy machine may hold up the reader, so this allows more than the manual's 100 ms.
    assert float(end) < sent + SLOWDOWN


def test_a_file_is_sent_with_the_times_of_its_packets(tmp_path):
    nfcapd = Nfcapd(tmp_path)
    pcap = write_pcap(tmp_path / "in.pcap", [ether(udp())] * 3000)
    sh([IPRING, "flows", "-r", pcap, "--ipfix", COLLECTOR, "--interval", 0.002])
    assert nfcapd.stop().records("%ts,%te,%sa,%dp,%pkt") == [
        ("2023-11-14 22:13:20.000", "2023-11-14 22:13:20.001", SRC, "2000", "2000"),
        ("2023-11-14 22:13:20.002", "2023-11-14 22:13:20.002", SRC, "2000", "1000"),
    ]


def test_a_burst_is_paced_in_sequence_and_repeats_its_templates(tmp_path):
    receiver, count = Receiver(), 100_000
    pcap = many_flows(tmp_path / "in.pcap", count)
    began = time.monotonic()
    sh([IPRING, "flows", "-r", pcap, "--ipfix", COLLECTOR, "--format", "none"])
    assert time.monotonic() - began > 1
    assert max(map(len, receiver.take())) <= 1280 - 48
    assert len(set(receiver.decode(tmp_path, "srcaddr")[0])) == count
    with_templates = [n for n, message in enumerate(receiver.messages) if message[17] == 2]
    assert with_templates == list(range(1, len(receiver.messages) - 1, 64))


def test_a_collector_that_starts_late_gets_templates_and_hears_of_the_loss(veth, tmp_path):
    run = flows("near", "--ipfix", COLLECTOR, "--interval", 0.05)
    send("far", ether(udp()))
    lost = f"did not reach {COLLECTOR}: Connection refused"
    wait_until(lambda: f"1 IPFIX record so far {lost}" in run.stderr)
    receiver = Receiver()
    send("far", ether(udp(sport=7)))
    assert f"1 IPFIX record {lost}" in run.stop().stderr
    assert receiver.decode(tmp_path, "srcport") == [["7"]]
    assert [struct.unpack_from("!I", m, 8) for m in receiver.messages if m[17] == 2] == [(2,)]


@pytest.mark.parametrize(
    "collector, cause", [(COLLECTOR, "refused"), ("192.0.2.1:4739", "unreachable")]
)
def test_a_file_that_was_not_received_is_a_failure(tmp_path, collector, cause):
    pcap, metrics = many_flows(tmp_path / "in.pcap", 1000), tmp_path / "ipring.prom"
    done = ipring("flows", "-r", pcap, "--ipfix", collector, "--prometheus", metrics)
    assert done.returncode == 1 and len(done.stdout.splitlines()) == 1000
    assert re.search(
        f"at least 1000 IPFIX records did not reach {collector}: .*{cause}", done.stderr
    )
    assert total(checked(metrics), "ipfix_lost_records_total") == 1000


def test_a_slow_path_to_the_collector_stalls_nothing():
    connect_namespace()
    add_veth("watched", "sender")
    sh("tc qdisc add dev near root tbf rate 8kbit burst 1600 limit 10M")
    ip("neigh add 10.9.0.3 lladdr 02:00:00:00:00:03 dev near")
    run = flows("watched", "--ipfix", "10.9.0.3:4739", "--interval", 0.1, "--format", "json")
    send("sender", *(ether(udp(sport=port)) for port in range(20_000)))
    wait_until(lambda: re.search("IPFIX records? so far", run.stderr))
    send("sender", ether(tcp()))
    wait_until(lambda: b'"tcp"' in run.stdout)
    lost = re.search(r"(\d+) IPFIX records did not reach", run.stop().stderr)
    assert 10_000 < int(lost[1]) <= 20_001 == run.counts.captured


def test_a_dead_collectors_losses_are_called_a_lower_bound(veth):
    add_veth("exit", "nowhere")
    ip("addr add 10.9.0.1/24 dev exit")
    sh("sysctl -w net.ipv4.neigh.exit.retrans_time_ms=20")
    run = flows("near", "--ipfix", "10.9.0.2:4739", "--interval", 0.2)
    send("far", *(ether(udp(sport=port)) for port in range(1000)))
    wait_until(lambda: "No route to host" in run.stderr)
    lost = re.search(r"at least (\d+) IPFIX records? did not reach", run.stop().stderr)
    assert 0 < int(lost[1]) <= 1000


def test_the_export_outlasts_this_hosts_address_and_keeps_its_port(veth):
    ip("addr add 10.9.0.1/32 dev far", "route add local 10.8.0.1 dev lo src 10.9.0.1")
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver:
        receiver.bind(("", PORT))
        receiver.settimeout(30)
        run = flows("near", "--ipfix", "10.8.0.1:4739", "--interval", 0.02)
        address, port = receiver.recvfrom(2000)[1]
        # A run opens with two messages. If the second met the change, no record would be lost.
        assert address == "10.9.0.1" and receiver.recvfrom(2000)[1] == (address, port)
        ip("addr add 10.9.0.7/32 dev far", "route replace local 10.8.0.1 dev lo src 10.9.0.7")
        ip("addr del 10.9.0.1/32 dev far")
        send("far", ether(udp()))
        wait_until(lambda: "at least 1 IPFIX record so far" in run.stderr)
        send("far", ether(udp()))
        wait_until(lambda: receiver.recvfrom(2000)[1] == ("10.9.0.7", port))


@pytest.mark.alone
def test_a_full_table_of_flows_reaches_a_healthy_collector(veth):
    """In IPv6, whose records are the larger."""
    count, frame = 1_000_000, ether6(as_ipv6(udp()))
    receiver = Receiver(buffer=1 << 29)
    run = flows("near", "--ipfix", COLLECTOR, "--interval", 600, "-B", "256M")
    send("far", *(frame[:34] + struct.pack("!I", n) + frame[38:] for n in range(count)))
    assert "IPFIX" not in run.stop().stderr
    assert sum(message.count(frame[38:54]) for message in receiver.take()) == count
    receiver.socket.close()


def test_the_socket_stays_in_the_namespace_of_the_start(tmp_path):
    there, receiver = connect_namespace(), Receiver()
    run = flows("far", "--netns", there.path, "--ipfix", COLLECTOR, "udp")
    send("near", ether(udp(sport=7)))
    run.stop()
    assert receiver.decode(tmp_path, "srcport", "if_name") == [["7"], ["far"]]


@pytest.mark.parametrize(
    "value", ["host", ":1", "host:", "host:0", "host:65536", "host:1x", "::1:9", "[]:9", "[:9"]
)
def test_a_malformed_collector_is_refused(value):
    only_error(ipring("flows", "lo", "--ipfix", value), 2, "HOST:PORT", f"'{value}'")


def test_an_unknown_collector_is_refused():
    only_error(ipring("flows", "lo", "--ipfix", "no.invalid:9"), 1, "cannot look up 'no.invalid'")
