# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""--names on QUIC: the server name in a client's Initial packets, and nothing else of them."""

import json
import signal
import socket
import subprocess

import pytest

from harness import (
    IPRING,
    Listener,
    Terminal,
    attach_json,
    each_hook,
    ipring,
    python_sniffer,
    read_json,
    send,
    sh,
    start,
    tshark,
    wait_until,
)
from packets import DST, SRC, as_ipv6, ether, ether6, udp, write_pcap
from quic import (
    ACK_FRAME,
    ACK_WITH_ECN,
    PING,
    SALTS,
    V2,
    crypto,
    handshake,
    initial,
    shuffled,
)
from tunnels import vxlan

NAME = "quic.example.org"
SHORT, LONG = handshake(NAME.encode()), handshake(NAME.encode(), before=1700)
WHOLE = initial(crypto(SHORT).ljust(1200, b"\0"))
FIRST, SECOND = initial(crypto(LONG, 0, 1000)), initial(crypto(LONG, 1000), 1)
MIXED = shuffled(LONG)
BULK = b"\x41" + bytes(1300)
# The datagrams of a connection. The last one gets the name.
PLAIN = [
    *([initial(crypto(SHORT), 2, b"%08x" % version, version=version)] for version in SALTS),
    [FIRST, SECOND],
    [initial(ACK_FRAME + ACK_WITH_ECN + crypto(SHORT), 3, b"with acks")],
    [initial(b"".join(shuffled(SHORT, 20)), 0, b"shuffled")],
    [initial(crypto(SHORT, 0, 50), 0, b"coalesced") + initial(crypto(SHORT, 50), 1, b"coalesced")],
]
ODD = [
    [SECOND, SECOND, FIRST],
    [initial(b"".join(MIXED[n::3]), n, version=V2) for n in range(3)],
    [FIRST, initial(crypto(LONG, 1000), 1, to=b"its own", keys=b"server-1")],
    [initial(PING), initial(crypto(SHORT), 1, to=b"after a retry", token=b"t" * 70)],
    [initial(crypto(SHORT, 0, 50)) + BULK[:99] + initial(crypto(SHORT, 50), 1) + bytes(9)],
    [WHOLE[:-1] + bytes([WHOLE[-1] ^ 1]), WHOLE[:600], BULK, b"", b"\xc0", WHOLE],
]


def connections(cases):
    packets = [udp(data, 10000 + n, 4433) for n, case in enumerate(cases) for data in case]
    return packets, [name for case in cases for name in [None] * (len(case) - 1) + [NAME]]


def everything():
    packets, wanted = connections(PLAIN + ODD)
    return [*map(ether, packets), *(ether6(as_ipv6(p), [5]) for p in packets)], 2 * wanted


def names(packets):
    return [packet.get("server_name") for packet in packets]


def test_in_a_file(tmp_path):
    frames, wanted = everything()
    path = write_pcap(tmp_path / "in.pcap", frames)
    assert names(read_json(path, "-46", "--names")) == wanted
    assert not any(names(read_json(path, "-46")))


def test_the_same_packets_as_in_tshark(tmp_path):
    packets, wanted = connections(PLAIN)
    path = write_pcap(tmp_path / "in.pcap", map(ether, packets))
    field = "tls.handshake.extensions_server_name"
    rows = tshark(path, field, options=["-dudp.port==4433,quic"])
    assert [row[field] or None for row in rows] == names(read_json(path, "--names")) == wanted


def test_connections_that_share_a_socket(tmp_path):
    packets = [
        udp(initial(crypto(handshake(who), *part), n, to=who * 8, by=who))
        for n, part in enumerate([(0, 50), (50,)])
        for who in (b"a", b"b")
    ]
    path = write_pcap(tmp_path / "in.pcap", map(ether, packets))
    assert names(read_json(path, "--names")) == [None, None, "a", "b"]


@pytest.mark.core
@each_hook
@pytest.mark.parametrize("tunnels", [False, True])
def test_live(veth, hook, tunnels):
    frames, wanted = everything()
    frames = [*map(vxlan, frames)] if tunnels else frames
    listener = attach_json("near", "-46", "--names", "--hook", hook, *["--tunnels"] * tunnels)
    send("far", *frames)
    listener.wait_for_lines(len(frames))
    send("near", *frames)
    packets = listener.stop().packets
    for direction in "in", "out":
        assert names(p for p in packets if p["dir"] == direction) == wanted


def test_datagrams_that_gso_has_joined():
    listener = attach_json("lo", "--names", "udp")
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.setsockopt(socket.SOL_UDP, 103, 1200)  # UDP_SEGMENT
        sender.sendto(FIRST.ljust(1200, b"\0") + SECOND, ("127.0.0.1", 4433))
    assert names(listener.stop().packets) == [NAME]


def test_nothing_but_the_name_reaches_a_file_or_python(veth, tmp_path):
    path = tmp_path / "out"
    listener = attach_json("near", "--names", "--print", "-s", "headers", "-w", path)
    with python_sniffer("near", names=True, snaplen="headers", count=1) as sniffer:
        send("near", ether(udp(WHOLE)))
        (packet,) = sniffer
    assert (packet.server_name, packet.payload) == (NAME, b"")
    assert names(listener.stop().packets) == [NAME]
    assert tshark(path, "frame.cap_len") == [{"frame.cap_len": "42"}]


def test_bulk_data_stays_in_the_kernel(veth):
    """The ring has room for the headers of these datagrams, but not for a tenth of their bytes."""
    listener = attach_json("near", "--names", "-B", "128K")
    listener.process.send_signal(signal.SIGSTOP)
    handshake_packet = b"\xe0" + WHOLE[1:]
    send("near", *(ether(udp(data)) for data in [WHOLE, *[BULK, handshake_packet] * 500]))
    listener.process.send_signal(signal.SIGCONT)
    assert listener.stop().counts == (1001, 0, 1001, 0)


def test_flows_and_top(veth, tmp_path):
    frames = [ether(udp(data)) for data in (BULK, FIRST, SECOND, BULK)]
    listener = Listener([IPRING, "flows", "near", "--names", "--format=json", "--interval=3600"])
    with Terminal(tmp_path, f"{IPRING} top near --names --interval 0.1") as terminal:
        terminal.shows("SERVER")
        terminal.run("send-keys", "a")
        send("near", *frames)
        terminal.shows(NAME)
    assert names(map(json.loads, listener.stop().stdout.splitlines())) == [NAME]


def test_false_initials_are_counted_and_answers_are_not(tmp_path):
    false = [udp(FIRST if port % 2 else WHOLE[:-4] + b"none", port) for port in range(1, 3001)]
    answer = initial(ACK_FRAME, to=b"", by=b"its own", keys=b"server-1", side=b"server")
    real = [udp(WHOLE, 5000), udp(answer, 2000, 5000, src=DST, dst=SRC)]
    path = write_pcap(tmp_path / "in.pcap", map(ether, false + real))
    result = ipring("read", path, "--names")
    assert result.stdout.count(NAME) == 1
    assert " 3000 " in result.stderr.replace(",", "")


@pytest.mark.parametrize(
    ("address", "server_options"),
    [("127.0.0.1", []), ("::1", ["--validate-addr"])],
    ids=["plain", "retry"],
)
def test_a_real_client_and_server(tmp_path, address, server_options):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    new_key = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    sh([*new_key.split(), "-keyout", key, "-out", certificate])
    (tmp_path / "page").write_bytes(bytes(100_000))
    server = ["/usr/sbin/gtlsserver", "-q", "-d", tmp_path, *server_options]
    start([*server, address, "4433", key, certificate], stdout=subprocess.DEVNULL)
    wait_until(lambda: ":4433" in sh(["ss", "-Hlun"]))
    listener = attach_json("lo", "-46", "--names")
    client = ["gtlsclient", "-q", "--exit-on-all-streams-close"]
    sh([*client, address, "4433", "https://localhost/page"])
    result = listener.stop()
    assert names(result.packets).count("localhost") >= 1 + len(server_options)
    assert "hello" not in result.stderr
