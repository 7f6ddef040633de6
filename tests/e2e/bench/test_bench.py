# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""ipring bench works and counts right. What it measures is for "make bench" to judge."""

import json
import os
import re
import runpy
import signal
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from harness import (
    IPRING,
    ROOT,
    Listener,
    add_tun,
    flood,
    ip,
    ipring,
    json_of,
    only_error,
    send,
    send_offloaded,
    sh,
    start,
    tshark,
    wait_until,
)
from packets import (
    ACK,
    DST,
    SRC,
    arp,
    as_ipv6,
    ether,
    ether6,
    fragment_header,
    icmp,
    ipv4,
    ipv6,
    tcp,
    udp,
)

pytestmark = pytest.mark.alone


def bench(*args, **options):
    return json_of("bench", *args, **options)


def test_the_default_contenders_capture_every_packet():
    rows = bench("--duration", 0.5)
    assert [row["contender"] for row in rows] == [
        "ipring",
        "ipring-lowprec",
        "tpacket-v3",
        "raw-socket",
        "ipring-text",
        "tcpdump",
        "ipring-write",
        "tcpdump-write",
        "ipring-flows",
    ]
    assert all(row["captured"] == row["sent"] > 0 and row["process_ns"] > 0 for row in rows)
    baselines = 4 * ["ipring"] + 2 * ["ipring-text"] + 2 * ["ipring-write"] + ["ipring-flows"]
    assert [row["baseline"] for row in rows] == baselines
    by_name = {row["contender"]: row for row in rows}
    for row in rows:
        for key, base in ("ratio", rows[0]), ("baseline_ratio", by_name[row["baseline"]]):
            assert (key in row) == (not row["noisy"] and not base["noisy"])
            if key in row:
                ratio = row["ns_per_packet"] / base["ns_per_packet"]
                assert row[key] == pytest.approx(ratio, rel=0.01, abs=0.01)


def test_the_last_sentence_compares_like_with_like():
    names = "ipring,tcpdump,raw-socket,tpacket-v3,ipring-text,tcpdump-write,ipring-write"
    peer = "--peer=mine=tcpdump -n -Z root -B 16384 -s 96 -i $IFACE"
    text = ipring("bench", "--duration", 1, "--contenders", names, peer).stdout
    sentence = text.splitlines()[-1]
    assert sentence.startswith("For 64-byte frames, in and out, ") and sentence.endswith(".")
    assert "ratio is to ipring-text for tcpdump." in text
    for own, rival, words in [
        ("ipring", "tpacket-v3", "TPACKET_V3 to hand packets to a program"),
        ("ipring-text", "tcpdump", "tcpdump to print packets"),
        ("ipring-write", "tcpdump-write", "tcpdump to write packets to /dev/null"),
        ("ipring", "mine", "mine."),
    ]:
        ours, theirs = (
            re.search(rf"^{name} +(.*)", text, re.M)[1].split() for name in (own, rival)
        )
        if "noisy" in ours + theirs:
            assert f"the noise hides whether ipring takes less CPU than {words}" in sentence
        elif f"about as much CPU as {words}" in sentence:
            assert abs(int(ours[2]) - int(theirs[2])) <= int(ours[3][2:]) + int(theirs[3][2:])
        else:
            factor, way = re.search(
                rf"([\d.]+) times (less|more) CPU than {words}", sentence
            ).groups()
            ratio = int(theirs[2]) / int(ours[2])
            assert float(factor) == pytest.approx(ratio if way == "less" else 1 / ratio, rel=0.06)


@pytest.mark.parametrize(
    "args",
    ["--preset download", "--preset bulk", "--preset mix -s 0", "--size 1514 -Q out --rate 5000"],
)
def test_workloads(args):
    for row in bench("--duration", 0.3, "--contenders", "ipring,tpacket-v3", *args.split()):
        assert row["captured"] >= row["sent"] > 0 and row["dropped"] == 0
        assert ("gbit_per_s" in row) == ("bulk" in args)


@pytest.mark.parametrize(
    "args, sizes",
    [
        ("--flows 10", {84}),
        ("--size 74 -Q out", {74}),
        ("--preset download", {1514}),
        ("--preset mix", {80, 95, 146, 234, 603, 1262, 1514}),
    ],
)
def test_ipv6_traffic(args, sizes, tmp_path):
    copy = tmp_path / "copy.pcap"
    peer = f"--peer=file=tcpdump -Z root -i $IFACE -w {copy}"
    words = "--family ipv6 --rate 2000 --duration 0.3"
    names = "--contenders=ipring,ipring-text,tpacket-v3,raw-socket,tcpdump"
    for row in bench(*words.split(), *args.split(), names, peer):
        assert row["captured"] == row["sent"] > 0
    frames = tshark(copy, "frame.len", "ipv6.plen", "ipv6.src", "_ws.malformed")
    assert {int(frame["frame.len"]) for frame in frames} == sizes
    for frame in frames:
        assert int(frame["ipv6.plen"]) == int(frame["frame.len"]) - 54
        assert frame["ipv6.src"].startswith("2001:2:") and not frame["_ws.malformed"]


@pytest.mark.parametrize(
    "args, cause",
    [
        ("--size 73", "74 bytes"),
        ("--preset bulk", "bulk"),
    ],
)
def test_what_ipv6_refuses(args, cause):
    only_error(ipring("bench", "--family", "ipv6", *args.split()), 2, cause)


def test_vlan_traffic(tmp_path):
    copy = tmp_path / "copy.pcap"
    peer = f"--peer=file=tcpdump -Z root -i $IFACE -w {copy}"
    names = "--contenders=ipring,tpacket-v3,ipring-flows,ipring-write,tcpdump-write"
    for row in bench("--preset", "vlan", "--rate", 2000, "--duration", 0.3, names, peer):
        assert row["captured"] == row["sent"] > 0
    frames = tshark(copy, "frame.len", "vlan.id", "ip.len", "_ws.malformed")
    assert {tuple(frame.values()) for frame in frames} == {("68", "100", "50", "")}
    only_error(ipring("bench", "--preset", "vlan", "-Q", "out"), 2, "only incoming")


def test_without_tcpdump(tmp_path):
    bare = {**os.environ, "PATH": str(tmp_path)}
    done = ipring("bench", "--duration", 0.1, "--format", "json", env=bare)
    assert done.returncode == 0 and "ipring-write" in done.stdout and "tcpdump" not in done.stdout
    for name in "tcpdump", "tcpdump-write":
        assert f"skipping {name}: it is not installed" in done.stderr
    only_error(ipring("bench", "--contenders", "tcpdump-write", env=bare), 1, "not installed")


def bench_cgroups():
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
    mount = sh("findmnt -nlo TARGET -t cgroup2").split()[0]
    return list(Path(mount, own).glob("ipring-bench.*"))


def test_owners_are_a_default_with_real_sockets():
    rows = {row["contender"]: row for row in bench("--preset", "bulk", "--duration", 0.1)}
    owners = rows["ipring-process"]
    assert owners["captured"] >= owners["sent"] > 0 and owners["baseline"] == "ipring-text"
    assert bench_cgroups() == []


def test_owners_hook_only_a_cgroup_that_even_a_kill_removes():
    words = ["--preset", "bulk", "--duration", "60", "--contenders", "ipring-process"]
    process = start([IPRING, "bench", *words], stderr=subprocess.PIPE)
    assert b"ipring: measuring\n" in process.stderr
    (made,) = bench_cgroups()
    assert "cgroup_" in sh(f"bpftool cgroup show {made}")
    assert "cgroup_" not in sh(f"bpftool cgroup show {made.parent}")
    process.kill()
    process.wait(30)
    wait_until(lambda: not made.exists())


def test_on_one_core_with_bars():
    cpu = min(os.sched_getaffinity(0))
    text = sh(f"taskset -c {cpu} {IPRING} bench --duration 0.3 --contenders ipring,tpacket-v3")
    for name in ("ipring", "tpacket-v3"):
        row, bar = re.findall(rf"^{name} +(.*)", text, re.MULTILINE)
        if row == "too noisy":
            assert bar == row
        else:
            assert re.fullmatch(rf"#*=* {row.split()[2]}", bar) and re.search(r" (\d+)/\1$", row)


def test_a_cost_below_the_noise_is_never_negative():
    """Peers that capture nothing cost nothing, so half of their measurements fall below 0."""
    idle = [f"--peer=idle{n}=sleep 60" for n in range(5)]
    rows = bench("--preset", "bulk", "--duration", 0.3, "--contenders", "ipring", *idle)
    assert len(rows) == 6
    for row in rows:
        assert row["kernel_ns"] >= 0 and row["gbit_per_s"] <= row["bare_gbit_per_s"]
    for row in rows[1:]:
        assert row["kernel_ns"] > 0 or (row["noisy"] and "ratio" not in row)


def namespaces_held(pid):
    """The network namespaces that a process is in, or has open."""
    links = set()
    with suppress(OSError):
        for path in [Path(f"/proc/{pid}/ns/net"), *Path(f"/proc/{pid}/fd").iterdir()]:
            with suppress(OSError):
                links.add(os.readlink(path))
    return {link for link in links if link.startswith("net:")}


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interruption_leaves_nothing(how):
    """Bench works in namespaces of its own, which last as long as any process holds them."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    process = start([IPRING, "bench", "--duration", 60], **pipes)
    assert b"ipring: measuring\n" in process.stderr
    made = namespaces_held(process.pid) - namespaces_held(os.getpid())
    assert len(made) == 2 * (9 + 2)  # both ends of a pair for each contender, and of two bare ones
    holders = [pid for pid in os.listdir("/proc") if pid.isdigit() and namespaces_held(pid) & made]
    assert len(holders) >= 1 + 9
    process.send_signal(how)
    assert process.wait(30) == -how
    wait_until(lambda: not any(namespaces_held(pid) & made for pid in holders))
    assert process.stdout.read() == b""


def watch(interface, *args, names="ipring"):
    """It watches until SIGINT, and then measures for as long again."""
    return Listener([IPRING, "bench", interface, "--duration", 60, "--contenders", names, *args])


def link_packets(interface):
    counters = json.loads(sh(f"ip -j -s link show {interface}"))[0]["stats64"]
    return counters["rx"]["packets"], counters["tx"]["packets"]


def shares(packets):
    keys = ("dir", "proto", "len", "segs")
    kinds = Counter(tuple(packet.get(key) for key in keys) for packet in packets)
    return {kind: count / len(packets) for kind, count in kinds.items()}


def hosts_and_flows(packets):
    hosts, flows = set(), set()
    for packet in packets:
        ends = {(packet["src"], packet.get("sport")), (packet["dst"], packet.get("dport"))}
        hosts |= {packet["src"], packet["dst"]}
        flows.add((packet["proto"], frozenset(ends)))
    return len(hosts), len(flows)


def test_the_reproduced_traffic_matches_the_observed(veth, tmp_path):
    ip("link set near mtu 9000", "link set far mtu 9000")
    copy = tmp_path / "copy.pcapng"
    real = Listener([IPRING, "attach", "near", "--format", "json"])
    peers = [
        f"--peer=text=$IPRING attach $IFACE --format json >{tmp_path}/copy.json",
        f"--peer=file=tcpdump -Z root -i $IFACE -s 200 -w {copy}",
    ]
    watcher = watch("near", "--format", "json", *peers)
    secret, options = b"secret" * 5000, b"\1" * 12
    for port in 20 * list(range(5000, 5010)):
        download = tcp(secret, sport=port, flags=ACK, tcp_options=options)
        send_offloaded("far", ether(download), segment_size=1448)
        answer = tcp(sport=443, dport=port, src=DST, dst=SRC, flags=ACK, tcp_options=options)
        send("near", *3 * [ether(answer)], ether(udp(secret[:8000], src=DST, dst=SRC)))
        send("far", ether(icmp(payload=secret[:56])), ether(ipv4(50, secret[:100])))
        send("far", ether(ipv4(17, b"secret", frag=100)))
    row = watcher.stop().packets[0]
    seen = row["observed"]
    assert link_packets("near") == (800, 800), "bench sent something on the real interface"

    real = real.stop().packets
    expected = {"packets": 1600, "incoming": 800, "outgoing": 800, "offloaded": 200, "flows": 14}
    expected.update(tcp=800, udp=400, icmp=200, smallest=26, largest=30052, dropped=0)
    expected.update(bytes=sum(packet["len"] for packet in real))
    assert {key: seen[key] for key in expected} == expected
    assert row["core_share_at_pps"] == pytest.approx(max(1600 / seen["seconds"], 100), rel=0.05)
    assert row["sent_pps"] >= 0.9 * row["core_share_at_pps"] or "could be sent" in watcher.stderr
    assert row["captured"] == row["sent"] and "kernel_ns" in row

    made = [json.loads(line) for line in (tmp_path / "copy.json").read_text().splitlines()]
    assert len(made) == row["sent"] and not any("malformed" in packet for packet in made)
    assert shares(made) == pytest.approx(shares(real), abs=0.05)
    assert hosts_and_flows(made) == hosts_and_flows(real) == (2, 14)
    frames = tshark(copy, "frame.len", "tcp.hdr_len")
    assert {int(frame["frame.len"]) - 14 for frame in frames} == {packet["len"] for packet in real}
    assert {frame["tcp.hdr_len"] for frame in frames} == {"", "32"}
    assert b"secret" not in copy.read_bytes()
    for address in SRC, DST:
        assert address not in watcher.stdout.decode() + watcher.stderr + str(made)


@pytest.mark.parametrize(
    "family, seen", [([], (100, 400, 100)), (["--family=ipv6"], (0, 400, 200))]
)
def test_both_versions_are_reproduced_and_the_rest_is_counted(veth, tmp_path, family, seen):
    peer = f"--peer=text=$IPRING attach $IFACE -46 --format json >{tmp_path}/copy.json"
    real = Listener([IPRING, "attach", "near", "--format", "json", *(family or ["-46"])])
    names = "ipring,ipring-text,tpacket-v3,raw-socket,tcpdump"
    watcher = watch("near", "--format", "json", peer, *family, names=names)
    later_fragment = ipv6(17, bytes(64), extensions=[fragment_header(800, 0)])
    for _ in range(100):
        send_offloaded("far", ether6(as_ipv6(tcp(bytes(5000), flags=ACK))), segment_size=1000)
        send("far", ether(udp()), arp(), ether6(later_fragment))
        send("near", ether6(as_ipv6(udp(bytes(99)))), ether6(as_ipv6(icmp(129))))
    for row in watcher.stop().packets:
        assert tuple(row["observed"][key] for key in ("ipv4", "ipv6", "passed_over")) == seen
        assert row["captured"] == row["sent"] > 0
    assert f"{seen[2]} frames were not IP" in watcher.stderr
    made = [json.loads(line) for line in (tmp_path / "copy.json").read_text().splitlines()]
    assert not any("malformed" in packet for packet in made)
    assert shares(made) == pytest.approx(shares(real.stop().packets), abs=0.08)
    assert {packet.get("icmp_name") for packet in made} <= {None, "echo-request", "echo-reply"}


def test_an_idle_interface(veth):
    done = ipring("bench", "near", "--duration", 0.1)
    assert (done.returncode, done.stdout) == (1, "")
    assert "no IP packet crossed near" in done.stderr.splitlines()[-1]


def test_a_trickle_without_ethernet():
    with add_tun("tun0") as tun:
        watcher = Listener([IPRING, "bench", "tun0", "--duration", 2, "--contenders", "ipring"])
        tun.write(udp())
        lines = watcher.wait().lines
    assert re.fullmatch(r"IP seen on tun0 in [\d.]+ s:", lines[0])
    assert lines[1].split() == ["packets", "1"]
    assert lines[-1].startswith("For traffic like that on tun0, at ")
    assert "reproduced at 100" in watcher.stderr and "no Ethernet header" in watcher.stderr


def test_packets_too_long_for_the_veth_are_shortened(tmp_path):
    peer = f"--peer=text=$IPRING attach $IFACE --format json >{tmp_path}/copy.json"
    watcher = watch("lo", "--format", "json", peer)
    send("lo", *200 * [ether(udp(bytes(65507)))])
    row = watcher.stop().packets[0]
    assert row["observed"]["largest"] == 65535 and "longer than 65521 bytes" in watcher.stderr
    made = (tmp_path / "copy.json").read_text().splitlines()
    assert [json.loads(line)["len"] for line in made] == row["sent"] * [65521]


def test_a_rate_beyond_the_sender(veth):
    """One sender cannot give each of eight contenders what another gave to a single interface."""
    watcher = watch("near", "--format", "json", names=",".join(8 * ["tpacket-v3"]))
    flood(300000, "far")
    for row in watcher.stop().packets:
        assert row["observed"]["packets"] + row["observed"]["dropped"] == 300000
        assert row["captured"] == row["sent"] > 0
    behind = row["sent_pps"] < 0.9 * row["core_share_at_pps"]
    assert ("could be sent to each contender" in watcher.stderr) == behind


def test_a_second_interrupt_ends_the_measuring(veth):
    watcher = watch("near", "--format", "json", "--peer", "slow=sleep 60")
    flood(10, "far")
    watcher.process.send_signal(signal.SIGINT)
    wait_until(lambda: "starting" in watcher.stderr)
    watcher.process.send_signal(signal.SIGINT)
    assert watcher.wait(-signal.SIGINT).stdout == b""


def test_loss():
    rows = bench("--loss", "-B", "256K", "--stall", 50)
    held = {row["contender"]: row["held"] for row in rows if "held" in row}
    assert held["ipring"] >= 2 * held["tpacket-v3"] > 0
    assert any(row.get("drop_percent") for row in rows if row.get("stall_ms"))


def test_loss_ends_with_a_sentence():
    text = sh(f"{IPRING} bench --loss -B 64K --stall 1 --rate 5000")
    ours, theirs = re.findall(r"^\S+ +64K +(\d+)$", text, re.M)
    assert text.endswith(f"ipring holds {ours} packets and TPACKET_V3 {theirs}.\n")


def test_a_peers_name_cannot_steer_the_terminal():
    only_error(ipring("bench", "--peer", "a\33[2J=sleep 1"), 2, "control character")


def test_a_peers_child_counts():
    """timeout does none of the work itself."""
    peer = "--peer=wrapped=timeout 60 $IPRING attach $IFACE --format json"
    *_, row = bench("--duration", "0.3", "--rate", "5000", peer)
    assert row["captured"] == row["sent"] and row["process_ns"] > 10


def test_a_table_is_renewed_in_parts():
    page = runpy.run_path(str(ROOT / "bench/page.py"))
    table = page["Table"]("t", "| Work | Ratio | Goal |", "", dict.fromkeys("abc"))
    head = "| Work | Ratio |\n|---|--:|\n"

    def text(*blocks):
        return "before\n<!-- t -->\n" + "\n".join(blocks) + "<!-- end -->\nafter\n"

    old = text(f"Old.\n\n{head}| a | 1 |\n| b | 2 |\n| b | 3 |\n| gone | 4 |\n")
    half = page["renewed"](old, table, "b", "New.", ["| b | 5 | 9, **short** |"])
    assert half == text(f"New.\n\n{head}| b | 5 |\n", f"Old.\n\n{head}| a | 1 |\n")
    whole = page["renewed"](half, table, "a", "New.", ["| a | 6 | |"])
    assert whole == text(f"New.\n\n{head}| a | 6 |\n| b | 5 |\n")


def test_each_table_has_a_place_in_the_docs():
    sources = "".join(path.read_text() for path in ROOT.glob("bench/*.py"))
    places = set(re.findall(r"<!-- (.*) -->", (ROOT / "docs/performance.md").read_text()))
    assert {*re.findall(r'Table\(\s*"(.*?)"', sources), "end"} == places


def test_only_its_own_bytes_count_as_rightly_given_to_a_process():
    attribution = runpy.run_path(str(ROOT / "bench/attribution.py"))
    refreshes = (
        "Refreshing:\n/bin/a/2/0\t10\t20\nunknown TCP/0/0\t0\t0\n\n"
        "Refreshing:\n/bin/a/2/0\t500000\t1.5e+06\n/bin/b/3/0\t0\t1e+06\nunknown TCP/0/0\t9\t9\n"
    )
    carried = Counter({2: 1_000_000, 3: 3_000_000})
    assert attribution["right_share"](attribution["of_nethogs"](refreshes), carried) == 0.5
