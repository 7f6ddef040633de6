# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What the kernel dropped, as flows, top and Prometheus count it."""

import socket
from collections import Counter
from pathlib import Path

import pytest

import harness
from harness import IPRING, Listener, Terminal, ipring, json_of, sh, wait_until
from metrics import series
from packets import DST, SRC, ether, fragments, interface, packet, section, tcp, udp
from tunnels import erspan, gtp, vxlan

pytestmark = pytest.mark.usefixtures("here")
needs_drops = pytest.mark.skipif(harness.KERNEL < (6, 1), reason="drops need Linux 6.1")
SCENE = [
    *[(tcp(), None), (tcp(), "NETFILTER_DROP")] * 2,
    (tcp(), "TCP_CSUM"),
    (udp(), None),
    (udp(dport=9), "NETFILTER_DROP"),
]


def store(path, scene, wrap=lambda frame: frame, incoming=True):
    blocks = [
        packet(
            "<",
            0,
            1,
            wrap(ether(ip)),
            *[(2, b"\1\0\0\0")][:incoming],
            *[(1, f"drop_reason={why}".encode())][: bool(why)],
        )
        for ip, why in scene
    ]
    Path(path).write_bytes(section("<") + interface("<", 1, (2, b"eth0")) + b"".join(blocks))


def reasons(records):
    return sum((Counter(record.get("kernel_drops", {})) for record in records), Counter())


def test_rows_groups_and_metrics_have_a_count_for_each_reason():
    store("in", SCENE)
    rows = json_of("flows", "-r", "in", "--drops", "--prometheus", "metrics")
    assert [(row["local_port"], row["in_packets"], row.get("kernel_drops")) for row in rows] == [
        (443, 2, {"NETFILTER_DROP": 2, "TCP_CSUM": 1}),
        (2000, 1, None),
        (9, 0, {"NETFILTER_DROP": 1}),
    ]
    for group in "host", "interface", "process":
        text = ipring("flows", "-r", "in", "--drops", "--group", group).stdout
        assert text.endswith(" kernel_drops=NETFILTER_DROP:3,TCP_CSUM:1\n")
    assert {
        (labels["iface"], labels["reason"]): value
        for name, labels, value in series(Path("metrics").read_text())
        if name == "kernel_dropped_packets_total"
    } == {("eth0", "NETFILTER_DROP"): 3, ("eth0", "TCP_CSUM"): 1}


@pytest.mark.parametrize("words", ["", "--tcp", "--tunnels --names", "--group process"])
def test_a_dropped_packet_is_no_traffic(words):
    store("with", SCENE)
    store("without", [each for each in SCENE if not each[1]])
    assert json_of("flows", "-r", "with", *words.split()) == json_of(
        "flows", "-r", "without", *words.split()
    )
    assert "--drops would count them" in ipring("flows", "-r", "with", *words.split()).stderr


def test_the_closing_count_is_the_traffic_and_the_drops():
    store("in", SCENE)
    rows = json_of("flows", "-r", "in", "--drops")
    assert (sum(row["in_packets"] for row in rows), sum(reasons(rows).values())) == (3, 4)
    assert "7 packets captured (7 in, 0 out)" in ipring("flows", "-r", "in", "--drops").stderr


@pytest.mark.parametrize(
    ("wrap", "incoming"), [(erspan, True), (erspan, False), (vxlan, False), (gtp, False)]
)
def test_a_drop_in_a_tunnel_is_in_the_row_of_its_traffic(wrap, incoming):
    both_ways = [tcp(), tcp(sport=443, dport=50312, src=DST, dst=SRC)]
    store("in", [(ip, why) for ip in both_ways for why in (None, "IP_NOPROTO")], wrap, incoming)
    (row,) = json_of("flows", "-r", "in", "--drops", "--tunnels")
    assert (row["remote_port"], row["in_packets"], row["out_packets"]) == (443, 1, 1)
    assert row["kernel_drops"] == {"IP_NOPROTO": 2}


@pytest.mark.parametrize("incoming", [True, False])
def test_a_mirrored_fragment_goes_the_way_of_its_first(incoming):
    store("in", [(ip, None) for ip in fragments(udp(bytes(40)))], erspan, incoming)
    rows = json_of("flows", "-r", "in", "--tunnels")
    assert [(row["local"], row["in_packets"]) for row in rows] == [(DST, 1), (DST, 1)]


def test_too_many_rows_and_reasons_are_still_counted():
    store("in", [(udp(sport=n), f"R{n % 300}") for n in range(9000)])
    counted = reasons(json_of("flows", "-r", "in", "--drops", "--memory", "1M"))
    assert (sum(counted.values()), len(counted), counted["R0"], counted["other"]) == (
        9000,
        256,
        30,
        45 * 30,
    )


def test_python_has_the_commands_records():
    from ipring import Flows

    store("in", SCENE)
    with Flows(file="in", drops=True) as flows:
        records = list(flows)
    assert [record.to_dict() for record in records] == json_of("flows", "-r", "in", "--drops")
    assert [record.kernel_drops for record in records[1:]] == [None, {"NETFILTER_DROP": 1}]


def send_to_closed_port(count):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        for _ in range(count):
            sender.sendto(b"x", ("127.0.0.1", 9))


@needs_drops
@pytest.mark.parametrize("words", ["", "--tcp", "--group process"])
def test_live_drops_are_counted_once(words):
    command = [IPRING, "flows", "lo", "--format", "json", *words.split(), "udp"]
    plain, with_drops = Listener(command), Listener([*command, "--drops"])
    send_to_closed_port(5)
    harness.stop_together(plain, with_drops)
    assert reasons(with_drops.packets) == {"NO_SOCKET": 5}
    ours, usual = (
        sum(r["in_packets"] + r["out_packets"] for r in run.packets) for run in (with_drops, plain)
    )
    assert ours == usual > 0


@needs_drops
def test_a_file_of_live_drops_gives_the_same_counts():
    capture = harness.attach("lo", "--drops", "-Q", "in", "-w", "out", "udp")
    send_to_closed_port(5)
    capture.stop()
    (row,) = json_of("flows", "-r", "out", "--drops")
    assert (row["in_packets"], row["kernel_drops"]) == (5, {"NO_SOCKET": 5})
    marked = ["-Y", 'frame.comment contains "drop_reason=NO_SOCKET"']
    assert harness.tshark("out", "udp.dstport", options=marked) == [{"udp.dstport": "9"}] * 5


@needs_drops
def test_top_shows_the_reasons(tmp_path):
    with Terminal(tmp_path, f"{IPRING} top lo --drops --interval 0.1 udp") as terminal:
        terminal.shows("kernel drops: none", "DROPS")
        send_to_closed_port(5)
        terminal.shows("kernel drops: 5 NO_SOCKET")
        send_to_closed_port(2)
        terminal.shows("kernel drops: 7 NO_SOCKET")
        terminal.run("send-keys", "o")
        terminal.shows("group: program", "kernel drops: 7 NO_SOCKET")


def kernels_overflows():
    return int(sh("nstat -asz TcpExtListenOverflows").split()[2])


def overflow_accept_queue():
    """Returns the kernel's count, once the clients have gone and send no more."""
    before = kernels_overflows()
    with socket.create_server(("127.0.0.1", 0), backlog=0) as server:
        clients = [socket.create_connection(server.getsockname())]
        for _ in range(3):
            clients.append(socket.socket())
            clients[-1].setblocking(False)
            clients[-1].connect_ex(server.getsockname())
        wait_until(lambda: kernels_overflows() >= before + 3)
        for client in clients:
            client.close()
    return kernels_overflows() - before


@needs_drops
def test_a_full_accept_queue_is_told_from_the_watched_namespaces_counter():
    overflow_accept_queue()
    there = harness.Namespace()
    there.ip("link set lo up")
    drops, elsewhere = (
        Listener([IPRING, "drops"]),
        Listener([IPRING, "drops", "--netns", there.path]),
    )
    flows = Listener([IPRING, "flows", "lo", "--drops", "--format", "json"])
    count = overflow_accept_queue()
    harness.stop_together(drops, elsewhere, flows)
    assert f"{count} TCP_LISTEN_OVERFLOW" in drops.stderr
    assert "TCP_LISTEN_OVERFLOW" not in elsewhere.stderr
    assert reasons(flows.packets)["TCP_LISTEN_OVERFLOW"] == count


@needs_drops
def test_python_counts_a_full_accept_queue():
    with harness.python_sniffer("lo", drops=True) as sniffer:
        count = overflow_accept_queue()
        assert sniffer.listen_overflows() == count
    assert sniffer.listen_overflows() == count
