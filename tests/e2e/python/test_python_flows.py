# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""ipring.Flows."""

import datetime
import io
import os
import signal
import sys
import threading

import pytest

from harness import BUILD, ROOT, connect_namespace, each_capture, flood, ip, json_of, send, sh
from openings import hello
from packets import ACK, DST, SRC, SYN, arp, as_ipv6, ether, ether6, icmp, tcp, udp, write_pcap

sys.path.insert(0, str(BUILD / "python"))
from ipring import Flows  # noqa: E402

OWNERS = ROOT / "tests/e2e/stored/0.2-owners.pcapng"
GROUPS = ["conversation", "host", "port", "interface"]
GROUPS += ["process", "container", "program", "cgroup", "user"]


@pytest.fixture
def mixed(tmp_path):
    vxlan = udp(b"\x08\0\0\0\0\0\x2a\0" + ether(icmp()), dport=4789)
    answer = tcp(src=DST, dst=SRC, sport=443, dport=50312, flags=SYN | ACK, ack=2)
    packets = [tcp(), tcp(), answer, tcp(hello(b'a"\xff.example'), flags=ACK, seq=2, ack=2), vxlan]
    others = [ether6(as_ipv6(udp())), arp(), ether(bytes(46), kind=0x88CC), ether(b"\x45")]
    return write_pcap(tmp_path / "in", [*map(ether, packets), *others])


def check(path, **keywords):
    options = [f"--{k}" if v is True else f"--{k}={v}" for k, v in keywords.items()]
    records = list(Flows(file=path, **keywords))
    expected = json_of("flows", "-r", path, *options)
    assert [list(r.to_dict().items()) for r in records] == [list(e.items()) for e in expected]
    return records


@pytest.mark.filterwarnings("ignore:.*has an owner")
@pytest.mark.parametrize("group", GROUPS)
def test_to_dict_is_the_commands_json(mixed, group):
    for path in (mixed, OWNERS):
        assert check(path, group=group)
        assert check(path, group=group, tcp=True, names=True, tunnels=True, process=True)
        assert check(path, group=group, interval=0.0015, family="ipv4")
    assert check(OWNERS, group=group, direction="in")


@each_capture
def test_public_captures(capture):
    check(capture, tcp=True, names=True, tunnels=True)


def test_attributes_are_the_keys(mixed):
    records = check(mixed, tcp=True, tunnels=True) + check(OWNERS, process=True)
    for record in records:
        fields = record.to_dict()
        for name in (name for name in dir(record) if name[0] != "_" and name != "to_dict"):
            value = fields.pop(name, None)
            if value and name in ("time", "began"):
                seconds = datetime.datetime.fromisoformat(value[:26] + "+00:00").timestamp()
                value = pytest.approx(seconds, abs=1e-5, rel=0)
            elif value and name.endswith("tcp_flags"):
                value = sum(1 << "FSRPAUEC".index(letter) for letter in value)
            assert getattr(record, name) == value
        assert fields == {}
    assert DST in repr(records[0])


def test_an_interval_ends_by_the_clock_and_the_last_with_the_capture(veth):
    with Flows("near", interval=0.05) as flows:
        send("near", ether(udp()), ether(udp()))
        sent = next(flows)
        assert (sent.iface, sent.local, sent.remote, sent.in_packets) == ("near", SRC, DST, 0)
        flood(5000, "far")
        flows.stop()
        records = [sent, *flows]
        assert flows.ended
    assert sum(record.in_packets for record in records) == 5000
    assert sum(record.out_bytes for record in records) == 56
    assert flows.stats()[:4] == (5002, 5000, 2, 0)


def test_ctrl_c_loses_nothing(veth):
    with Flows("near", interval=3600) as flows:
        send("far", ether(udp()))
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT)).start()
            next(flows)
        flows.stop()
        assert [record.in_packets for record in flows] == [1]


def test_a_qdisc_in_another_namespace():
    there = connect_namespace()
    sh(f"nsenter --net={there.path} tc qdisc add dev far root pfifo limit 0")
    with Flows("far", netns=there.pid, group="interface", interval=3600) as flows:
        sh([*there.enter, "bash", "-c", "echo >/dev/udp/10.9.0.1/9"])
        flows.stop()
        assert sum(record.qdisc_dropped or 0 for record in flows) > 0


def test_records_come_before_a_failure(veth, mixed):
    cut = Flows(file=io.BytesIO(mixed.read_bytes()[:-5]), filter="tcp")
    assert next(cut).out_packets == 3
    with pytest.raises(ValueError, match="the file object"):
        next(cut)
    with Flows("near", interval=3600) as flows:
        send("far", ether(udp()))
        ip("link del near")
        assert next(flows).in_packets == 1
        with pytest.raises(OSError, match="near"):
            next(flows)


def test_a_forked_child_leaves_it_running(veth):
    with Flows("near", count=1) as flows:
        if not (child := os.fork()):
            try:
                next(flows)
            except RuntimeError:
                flows.close()
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        send("far", ether(udp()))
        assert [record.in_packets for record in flows] == [1]


@pytest.mark.parametrize(
    "keywords, error, word",
    [
        ({"interval": 0}, ValueError, "interval"),
        ({"interval": float("nan")}, ValueError, "interval"),
        ({"group": "colour"}, ValueError, "conversation"),
        ({"filter": "port port"}, ValueError, "filter"),
        ({"snaplen": 60}, TypeError, "snaplen"),
        ({"on_incoming": print}, TypeError, "on_incoming"),
    ],
)
def test_wrong_arguments(mixed, keywords, error, word):
    with pytest.raises(error, match=word):
        Flows(file=mixed, **keywords)
