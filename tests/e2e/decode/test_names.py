# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""--names: the server name of a TLS hello or an HTTP request, and nothing else of either."""

import contextlib
import json
import signal
import socket
import ssl
import struct
import subprocess

import pytest

from filters import LARGEST, filter_file
from harness import (
    IPRING,
    SLOWDOWN,
    Listener,
    Terminal,
    add_veth,
    attach,
    attach_json,
    each_capture,
    each_hook,
    ip,
    ipring,
    json_of,
    only_error,
    pretend,
    python_sniffer,
    read_json,
    send,
    send_offloaded,
    start,
    tshark,
    wait_until,
)
from openings import SECRET, application_data, hello, request, segments
from packets import ACK, DST, SRC, SYN, as_ipv6, ether, ether6, tcp, udp, write_pcap
from tunnels import erspan, gre, gtp, vxlan

SITE = b"www.example.org"
NAME = SITE.decode()
LATE = hello(SITE, before=1700)
# The last segment of each has the name, as in tshark.
PLAIN = [
    (hello(SITE), []),
    (hello(SITE, after=1700), [1400]),
    (LATE, [1400]),
    (LATE, [600, 1200]),
    (LATE, [1000, LATE.index(SITE) + 4]),
    (hello(SITE, record_len=50), []),
    (hello(SITE, before=1700, record_len=100), [1400]),
    (request(SITE), []),
    (request(SITE, b"OPTIONS"), []),
    (request(SITE, cookie=SECRET * 300), [1400]),
    (request(SITE, path=b"/" * 1700), [1400]),
]
ODD = [
    *((hello(SITE), [cut]) for cut in range(2, 12)),
    (hello(SITE, record_len=1), [100]),
    (hello(SITE, before=15000), range(1400, 15000, 1400)),
    (request(SITE).replace(b"Host: ", b"hOST:\t ").replace(b"\r", b""), [20]),
    (request(SITE, b"POST") + SECRET, [22]),
]
NAMELESS = [
    hello(b""),
    application_data(1000),
    b"GET key\r\nHost: not.http\r\n\r\n",
    b"POST / HTTP/1.0\r\nX-Host: a\r\n\r\nHost: in.the.body\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nHost: a.response\r\n\r\n",
]


def streams(cases, port=10000, **fields):
    """The packets, and the name that each should have."""
    packets, wanted = [], []
    for number, (data, cuts) in enumerate(cases):
        dport = 443 if data[0] == 0x16 else 80
        packets += segments(data, *cuts, sport=port + number, dport=dport, **fields)
        wanted += [None] * len(cuts) + [NAME]
    return packets, wanted


def everything():
    packets, wanted = streams(PLAIN + ODD, seq=2**32 - 500)
    one, two, three = segments(LATE, 600, 1200, dport=8123)
    overlapping = segments(LATE, 300, 1300, dport=8123)[1]
    packets += [one, two, one, two, overlapping, three, three]
    wanted += [None] * 5 + [NAME, None]
    fast_open = tcp(LATE[:1000], sport=7, flags=SYN, seq=999)
    packets += [fast_open, segments(LATE, 1000, sport=7)[1]]
    wanted += [None, NAME]
    packets += [segments(data, sport=100 + n)[0] for n, data in enumerate(NAMELESS)]
    wanted += [None] * len(NAMELESS)
    frames = [*map(ether, packets), *(ether6(as_ipv6(packet), [5]) for packet in packets)]
    return frames, 2 * wanted


def in_vxlan(packet):
    return udp(struct.pack("!II", 8 << 24, 42 << 8) + ether(packet), dport=4789)


def names(packets):
    return [packet.get("server_name") for packet in packets]


def names_by_tshark(path):
    rows = tshark(path, "tls.handshake.extensions_server_name", "http.host", "tcp.srcport")
    return [list(row.values()) for row in rows]


def test_in_a_file(tmp_path):
    frames, wanted = everything()
    path = write_pcap(tmp_path / "in.pcap", frames)
    assert names(read_json(path, "-46", "--names")) == wanted
    assert names(read_json(path, "-46", "--names", "-s", "headers")) == wanted
    assert not any(names(read_json(path, "-46")))
    lines = ipring("read", path, "-46", "--names").stdout.splitlines()
    assert [line.endswith(f" server_name={NAME}") for line in lines] == list(map(bool, wanted))


def test_the_same_packets_as_in_tshark(tmp_path):
    path = write_pcap(tmp_path / "in.pcap", map(ether, streams(PLAIN)[0]))
    theirs = [tls or http or None for tls, http, _ in names_by_tshark(path)]
    assert names(read_json(path, "--names")) == theirs


@each_capture
def test_public_captures(capture):
    theirs = {(int(port), a or b) for a, b, port in names_by_tshark(capture) if port and (a or b)}
    option = "--tunnels" if "gtp" in capture.name else "-46"
    named = [p for p in read_json(capture, "--names", option) if "server_name" in p]
    assert {(p.get("inner", p)["sport"], p["server_name"]) for p in named} == theirs


@pytest.mark.core
@each_hook
def test_live(veth, hook):
    frames, wanted = everything()
    listener = attach_json("near", "-46", "--names", "--hook", hook)
    send("far", *frames)
    listener.wait_for_lines(len(frames))
    send("near", *frames)
    packets = listener.stop().packets
    for direction in "in", "out":
        assert names(p for p in packets if p["dir"] == direction) == wanted


@pytest.mark.vm
@pytest.mark.parametrize("kind", ["deepest stack", "in passing"])
def test_beside_the_largest_filters_and_other_options(veth, tmp_path, kind):
    option = filter_file(tmp_path, " or ".join(["dst port 443", *LARGEST[kind]]))
    others = ["--family", "all", "-Q", "in", "--reassemble", "--dns", "-v"]
    listener = attach_json("near", "--names", *others, *option)
    send("far", *(ether6(as_ipv6(packet)) for packet in segments(LATE, 1400)))
    assert names(listener.stop().packets) == [None, NAME]


@pytest.mark.parametrize("how", [{"segment_size": 1000}, {"linear": 54}, {"linear": 58}])
def test_offloaded_and_not_linear(how):
    add_veth("near", "far", 9000)
    listener = attach_json("near", "--names")
    for data in hello(SITE, before=5000), request(SITE, path=b"/" * 5000):
        send_offloaded("near", ether(segments(data)[0]), **how)
    assert names(listener.stop().packets) == [NAME, NAME]


@pytest.mark.parametrize(
    "options", [[], ["-s", "70"], ["-s", "headers"], ["--dns"], ["--tunnels"]], ids=str
)
def test_a_file_holds_no_more_than_without(veth, tmp_path, options):
    frames, wanted = everything()
    frames += [ether(tcp(request(SITE), dport=53)), ether(tcp(request(SITE), length=30))]
    frames += [ether(in_vxlan(tcp(request(SITE))))]
    in_tunnel = NAME if "--tunnels" in options else None
    paths = tmp_path / "named", tmp_path / "plain"
    named = attach_json("near", "-46", "--print", "-w", paths[0], *options, "--names")
    plain = attach_json("near", "-46", "--print", "-w", paths[1], *options)
    send("near", *frames)
    assert names(named.stop().packets) == [*wanted, NAME, None, in_tunnel]
    plain.stop()
    ours, usual = (tshark(path, "frame.cap_len") for path in paths)
    assert ours == usual and len(ours) == len(frames)
    assert paths[0].read_bytes().count(SECRET) == paths[1].read_bytes().count(SECRET)
    assert SECRET not in named.stdout


def test_bulk_data_stays_in_the_kernel(veth):
    """The ring has room for the headers of these segments, but not for a tenth of their bytes."""
    listener = attach_json("near", "--names", "-B", "128K")
    listener.process.send_signal(signal.SIGSTOP)
    for port, opening in enumerate([LATE, request(SITE, b"PUT", b"/" * 1700)]):
        data = opening + application_data(1400) * 500
        cuts = [1400, *range(len(opening), len(data), 1400)]
        send("near", *map(ether, segments(data, *cuts, sport=port)))
    listener.process.send_signal(signal.SIGCONT)
    assert listener.stop().counts == (1004, 0, 1004, 0)
    assert names(listener.packets).count(NAME) == 2


def test_unfinished_hellos_give_way(tmp_path):
    unfinished = [segments(LATE, 1400, sport=port)[0] for port in range(5000)]
    halves = [segments(LATE, 1400, sport=port) for port in range(6000, 6300)]
    packets = [*unfinished, *(pair[0] for pair in halves), *(pair[1] for pair in halves)]
    path = write_pcap(tmp_path / "in.pcap", map(ether, packets))
    assert names(read_json(path, "--names")) == [None] * 5300 + [NAME] * 300


@pytest.mark.parametrize(
    "host, text, in_json",
    [
        (b'a\x1b[2J "\xff', r"a\x1b[2J\x20\x22\xff", 'a\x1b[2J "\\xff'),
        (b"bank\0.evil", r"bank\x5cx00.evil", r"bank\x00.evil"),
        (b"a:8080\rCookie: b", "a:8080", "a:8080"),
        (b"a" * 600, "a" * 511, "a" * 511),
    ],
    ids=["controls", "NUL", "CR", "long"],
)
def test_a_name_stays_text(tmp_path, host, text, in_json):
    path = write_pcap(tmp_path / "in.pcap", [ether(tcp(request(host)))])
    assert ipring("read", path, "--names").stdout.endswith(f" server_name={text}\n")
    assert names(read_json(path, "--names")) == [in_json]


def test_a_file_of_headers_has_no_names(veth, tmp_path):
    path = tmp_path / "headers"
    only_error(ipring("attach", "near", "--names", "-w", path), 2, "--names", "--print")
    listener = attach("near", "-w", path, "-s", "headers")
    send("near", ether(tcp(hello(SITE))))
    listener.stop()
    done = ipring("read", path, "--names")
    assert done.returncode == 0 and "server_name" not in done.stdout
    assert "no server name was found" in done.stderr


def test_python(veth):
    with python_sniffer("near", names=True, snaplen="headers", count=2) as sniffer:
        send("near", *map(ether, segments(LATE, 1400)))
        first, second = sniffer
    assert (first.server_name, second.server_name) == (None, NAME)
    assert first.payload == second.payload == b""
    assert names([first.to_dict(), second.to_dict()]) == [None, NAME]
    assert "server_name" not in second.to_dict(names=False)


def conversations():
    """Port 1 has a name, 2 has none, and a new connection takes the place of 3's."""
    packets = [tcp(sport=1), *segments(LATE, 1400, sport=1), *segments(NAMELESS[1], sport=2)]
    packets += [*segments(request(SITE), sport=3), tcp(sport=3)]
    return [*map(ether, packets), ether(tcp(src=DST, dst=SRC, sport=443, dport=1, flags=ACK))]


def sites(stdout):
    rows = map(json.loads, stdout.splitlines())
    return {(min(row["local_port"], row["remote_port"]), row.get("server_name")) for row in rows}


@pytest.mark.parametrize("options", [[], ["--tcp"]], ids=str)
def test_flows(veth, tmp_path, options):
    options = ["--names", "--format", "json", "--interval", "3600", *options]
    path = write_pcap(tmp_path / "in.pcap", conversations())
    listener = Listener([IPRING, "flows", "near", *options])
    send("near", *conversations())
    for stdout in listener.stop().stdout, ipring("flows", "-r", path, *options).stdout:
        assert sites(stdout) == {(1, NAME), (2, None), (3, None)}


def test_top(veth, tmp_path):
    long_name = b"\x1b" + b"a" * 90 + b".example.net"
    with Terminal(tmp_path, f"{IPRING} top near --names --interval 0.1") as terminal:
        terminal.shows("SERVER")
        terminal.run("send-keys", "a")
        send("near", *conversations(), ether(tcp(request(long_name))))
        terminal.shows(NAME, "..aa", "a.example.net")


def shake_hands(port):
    with (
        socket.create_connection(("127.0.0.1", port)) as plain,
        ssl.create_default_context().wrap_socket(
            plain, server_hostname="python.test", do_handshake_on_connect=False
        ) as client,
        contextlib.suppress(ssl.SSLWantReadError),
    ):
        client.setblocking(False)
        client.do_handshake()


def test_real_clients():
    """The MTU cuts each hello or request into several segments."""
    ip("link set lo mtu 300 gso_max_segs 1")
    listener = attach_json("lo", "--names")
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(30 * SLOWDOWN)
        port = server.getsockname()[1]
        curl = f"curl -qs --noproxy * --connect-to ::127.0.0.1:{port}"
        for command in (
            f"{curl} https://tls.test/",
            f"{curl} -b a={'b' * 900} http://plain.test:81/",
            f"openssl s_client -connect 127.0.0.1:{port} -servername openssl.test",
        ):
            start(command.split(), stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        connections = [server.accept()[0] for _ in range(3)]
        shake_hands(port)
        wanted = {"tls.test", "plain.test:81", "openssl.test", "python.test"}
        wait_until(lambda: wanted <= set(names(listener.packets)))
        for connection in connections:
            connection.close()
    assert set(names(listener.stop().packets)) == {None, *wanted}


@pytest.mark.largest
@pytest.mark.parametrize(
    "kind", [pytest.param("deepest stack", marks=pytest.mark.core), "in passing"]
)
def test_in_a_tunnel(veth, tmp_path, kind):
    option = filter_file(tmp_path, " or ".join(["dst port 443", *LARGEST[kind]]))
    others = ["--family=all", "-Qin", "--reassemble", "--dns", "-v", "--tunnels"]
    frames = [ether(in_vxlan(packet)) for packet in segments(LATE, 1200)]
    listener = attach_json("near", "--names", *others, *option)
    send("far", *frames)
    assert names(listener.stop().packets) == [None, NAME]
    path = write_pcap(tmp_path / "in.pcap", frames)
    assert names(read_json(path, "--names", "--tunnels")) == [None, NAME]
    assert names(read_json(path, "--names")) == [None, None]
    assert f"server_name={NAME}" in ipring("flows", "-r", path, "--names", "--tunnels").stdout


TENANTS = {
    "vni": lambda packet, tenant: vxlan(ether(packet), vni=tenant),
    "key": lambda packet, tenant: gre(ether(packet), key=tenant),
    "session": lambda packet, tenant: erspan(ether(packet), session=tenant),
    "teid": lambda packet, tenant: gtp(ether(packet), teid=tenant),
    "vlan": lambda packet, tenant: ether(packet, vlans=[tenant]),
}


def hellos_in_turns(put):
    """Two tenants use the same addresses and ports at the same time."""
    one, two = (segments(hello(b"t%d" % n, before=900), 600, seq=n << 24) for n in (1, 2))
    return [put(one[0], 1), put(two[0], 2), put(one[1], 1), put(two[1], 2)]


@pytest.mark.parametrize("put", TENANTS.values(), ids=TENANTS)
def test_tenants_do_not_mix_their_hellos(tmp_path, put):
    records = read_json(write_pcap(tmp_path / "in", hellos_in_turns(put)), "--tunnels", "--names")
    assert [record.get("server_name") for record in records] == [None, None, "t1", "t2"]


@pytest.mark.core
@each_hook
@pytest.mark.parametrize("assume", ["", "no-xdp-frags"])
def test_the_kernel_keeps_the_hellos_of_tenants_apart(veth, monkeypatch, hook, assume):
    pretend(monkeypatch, assume)
    capture = attach_json("near", "--hook", hook, "--tunnels", "--names")
    send("far", *(frame for put in TENANTS.values() for frame in hellos_in_turns(put)))
    names = [record.get("server_name") for record in capture.stop().packets]
    assert names == [None, None, "t1", "t2"] * len(TENANTS)


def test_each_tenants_row_has_its_own_name(tmp_path):
    path = write_pcap(tmp_path / "in", hellos_in_turns(TENANTS["vni"]))
    rows = json_of("flows", "-r", path, "--tunnels", "--names")
    assert [(row["tunnel"]["id"], row["server_name"]) for row in rows] == [(1, "t1"), (2, "t2")]


def test_a_row_has_the_name_from_its_own_interface_if_there_is_one(veth):
    add_veth("near2", "far2")
    add_veth("near3", "far3")
    flows = Listener([IPRING, "flows", "near*", "--names", "--format=json", "--interval=600"])
    send("near", ether(*segments(hello(b"one"))))
    send("near2", ether(*segments(hello(b"two"))))
    send("near", ether(*segments(hello(b"back"), sport=7)))
    send("far3", ether(tcp(flags=ACK, src=DST, dst=SRC, sport=443, dport=7)))
    names = sorted((row["iface"], row["server_name"]) for row in flows.stop().packets)
    assert names == [("near", "back"), ("near", "one"), ("near2", "two"), ("near3", "back")]
