# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What a pcapng file holds besides packets: secrets, names, comments, and whose interfaces."""

import socket
import ssl
import struct
from pathlib import Path

import pytest

from harness import IPRING, ROOT, Listener, ipring, read_json, send, sh, tshark
from packets import ACK, DST, PSH, SRC, block, ether, interface, packet, section, tcp, udp

COMMENT, CUSTOM, VENDOR = 1, 2988, 32473  # the enterprise number for examples
each_order = pytest.mark.parametrize("order", "<>")
FRAME = ether(udp())


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def secrets(order, log):
    return block(order, 10, struct.pack(order + "II", 0x544C534B, len(log)) + log)


def names(order, *records):
    return block(order, 4, b"", *((1, record + b"\0") for record in records), (0, b""))


def header(order, *options):
    return block(order, 0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, 0, -1), *options)


def copy(data, *words):
    Path("in").write_bytes(data)
    done = ipring("read", "in", "-w", "out", *words)
    assert done.returncode == 0, done.stderr
    return done


def blocks_of(path, wanted):
    """The bodies of the blocks of one type, in a file of this host's byte order."""
    data, at = Path(path).read_bytes(), 0
    while at < len(data):
        kind, size = struct.unpack_from("=II", data, at)
        if kind == wanted:
            yield data[at + 8 : at + size - 4]
        at += size


def keys_of(path):
    return b"".join(b[8 : 8 + struct.unpack_from("=I", b, 4)[0]] for b in blocks_of(path, 10))


def comments(path):
    return sh(["tshark", "-r", path, "-Tfields", "-eframe.comment"]).splitlines()


def tls_connection():
    """The frames of a real handshake and a request for /hidden, and the log of its keys."""
    sh(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=x"
        " -keyout key -out cert"
    )
    client, server = (
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
    )
    client.check_hostname, client.verify_mode, client.keylog_filename = False, ssl.CERT_NONE, "log"
    server.load_cert_chain("cert", "key")
    wires, sent, frames = (ssl.MemoryBIO(), ssl.MemoryBIO()), [1, 1], []
    ends = client.wrap_bio(*wires[::-1]), server.wrap_bio(*wires, server_side=True)
    ways = {}, {"src": DST, "dst": SRC, "sport": 443, "dport": 50312}
    for side in (0, 1, 0):
        try:
            ends[side].do_handshake()
            ends[side].write(b"GET /hidden HTTP/1.1\r\nHost: x\r\n\r\n")
        except ssl.SSLWantReadError:
            pass
        data = wires[side].read()
        wires[side].write(data)
        numbers = {"seq": sent[side], "ack": sent[1 - side]}
        frames.append(ether(tcp(data, flags=ACK | PSH, **numbers, **ways[side])))
        sent[side] += len(data)
    return frames, Path("log").read_bytes()


@each_order
@pytest.mark.parametrize("words", [[], ["--before=9", "--after=9", "--trigger=tcp"]])
def test_wireshark_still_decrypts_the_copy(order, words):
    frames, log = tls_connection()
    # The secrets come after the copy has begun.
    data = section(order) + interface(order, 1) + packet(order, 0, 0, FRAME) + secrets(order, log)
    copy(data + b"".join(packet(order, 0, 1, frame) for frame in frames), *words)
    assert tshark("out", "http.request.uri")[-1] == {"http.request.uri": "/hidden"}


def test_headers_only_has_no_secrets_or_names():
    data = section("<") + secrets("<", b"KEY 1\n") + names("<", bytes(4) + b"KEY.example")
    data += interface("<", 1) + packet("<", 0, 0, FRAME, (COMMENT, b"seen"))
    copy(data + secrets("<", b"KEY 2\n"), "-s", "headers")
    assert b"KEY" not in Path("out").read_bytes() and comments("out") == ["seen"]


@each_order
@pytest.mark.parametrize("link_type", ["EN10MB", "LINUX_SLL2"])
def test_wireshark_finds_the_same_options_in_the_copy(order, link_type):
    def number(kind, value):
        return struct.pack(order + kind, value)

    data = header(order, (COMMENT, b"of the file"), (2, b"a board"), (3, b"a system"))
    data += interface(
        order,
        1,
        *[(2, b"eth0"), (COMMENT, b"of eth0"), (3, b"the uplink"), (8, number("Q", 10**9))],
        *[(11, b"\0udp"), (12, b"its system"), (15, b"a card")],
    )
    data += packet(
        order,
        0,
        0,
        FRAME,
        *[(COMMENT, b"one"), (COMMENT, b"segs=many"), (2, number("I", 1 << 24 | 2 << 2 | 1))],
        *[(5, number("Q", 77)), (6, number("I", 3)), (7, b"\2" + number("Q", 1))],
        *[(CUSTOM, number("I", VENDOR) + b"a vendor's"), (COMMENT, b"pid=1 of another program")],
    )
    done = copy(data + packet(order, 0, 1, FRAME, (2, number("I", 2))), "-y", link_type)
    assert "not copied" not in done.stderr
    fields = "comment packet_flags packet_id interface_queue verdict.ebpf_xdp interface_description"
    command = ["tshark", "-Tfields", *(f"-eframe.{field}" for field in fields.split()), "-r"]
    assert sh([*command, "out"]) == sh([*command, "in"])
    assert "one,segs=many,pid=1 of another program\t0x01000009\t77\t3" in sh([*command, "out"])
    told = sh("capinfos out")
    for text in ("of the file", "a board", "a system", "of eth0", "1000000000", "= udp", "a card"):
        assert text in told
    assert struct.pack("=I", VENDOR) + b"a vendor's" in Path("out").read_bytes()
    assert len(sh("tcpdump -nr out").splitlines()) == 2
    ipring("read", "out", "-w", "again", "-y", link_type)
    assert list(blocks_of("again", 6)) == list(blocks_of("out", 6))


@each_order
def test_names_still_resolve(order):
    many = [struct.pack("!I", n) + b"host%d.example" % n for n in range(20000)]
    data = section(order) + names(order, *many, socket.inet_aton(SRC) + b"source.example")
    copy(data + interface(order, 1) + packet(order, 0, 0, FRAME))
    assert sh("tshark -r out -Nn -Tfields -eip.src_host") == "source.example\n"
    assert b"".join(blocks_of("out", 4)).count(b".example") == 20001


def test_what_is_not_copied_is_counted():
    data = section("<") + interface("<", 1) + block("<", 0x77, b"unknown")
    data += secrets("<", bytes(200_000)) + block("<", 10, b"TLSK\xff\0\0\0")
    data += packet("<", 0, 0, FRAME, (19372, bytes(8)), (5, b"\1"), *[(COMMENT, b"x" * 65000)] * 3)
    done = copy(data + header("<", (COMMENT, b"too late")))
    assert "in has 7 blocks or options of pcapng that are not copied" in done.stderr
    assert comments("out") == [",".join(["x" * 65000] * 2)]
    assert "has 14 blocks" in ipring("read", "in", "in", "-w", "twice").stderr
    assert "not copied" not in ipring("read", "in").stderr


def test_a_comment_stays_with_its_packet():
    for name, numbers in (("a", range(0, 8, 2)), ("b", range(1, 8, 2))):
        data = section("<") + interface("<", 1)
        for n in numbers:
            options = [(COMMENT, b"%d" % n)] * (n % 3 != 2)
            data += packet("<", 0, n * 10**6, ether(udp(dport=n)), *options)
        Path(name).write_bytes(data)
    ipring("read", "a", "b", "-w", "out", "--since", "@1", "not port 3")
    assert comments("out") == ["1", "", "4", "", "6", "7"]
    ipring("read", "a", "-w", "out", "--since", "@1")
    assert comments("out") == ["", "4", "6"]


def test_each_file_of_a_series_has_the_secrets_and_joining_them_repeats_none():
    log = b"".join(b"CLIENT_RANDOM %064x %096x\n" % (n, n) for n in range(5000))
    data = header("<", (COMMENT, b"of the file")) + secrets("<", log) + interface("<", 1)
    copy(data + b"".join(packet("<", 0, n, FRAME) for n in range(100)), "-C", "4K")
    files = sorted(Path().glob("out*"))
    assert len(files) == 3 and all(keys_of(file) == log for file in files)
    assert all("of the file" in sh(["capinfos", "-k", file]) for file in files)
    ipring("read", *files, "-w", "joined")
    assert keys_of("joined") == log and len(read_json("joined")) == 100
    (joined,) = blocks_of("joined", 0x0A0D0D0A)
    assert joined.count(b"of the file") == 1 and b"series=" not in joined
    # They are still a series, also when compressed.
    copy(Path("in").read_bytes(), "-C", "4K", "--keep", "2", "-z", "zstd")
    assert sorted(file.name for file in Path().glob("out*")) == ["out4.zst", "out5.zst"]


def test_each_incident_has_the_secrets_and_its_comments():
    data = section("<") + secrets("<", b"KEY 1\n") + interface("<", 1, (3, b"the uplink"))
    for second in (0, 50, 100):
        data += packet("<", 0, second * 10**6, FRAME, (COMMENT, b"before %d" % second))
        data += packet("<", 0, second * 10**6 + 1, ether(tcp()))
    copy(data, "--before", "1", "--trigger", "tcp")
    for name, second in (("out", 0), ("out1", 50), ("out2", 100)):
        assert keys_of(name) == b"KEY 1\n" and comments(name) == [f"before {second}", "trigger"]
        assert b"the uplink" in Path(name).read_bytes()


def capture_on(host, path, *words):
    command = [
        "unshare",
        "--uts",
        "sh",
        "-c",
        'echo $0 >/proc/sys/kernel/hostname; exec "$@"',
        host,
    ]
    listener = Listener([*command, IPRING, "attach", "near", "-c1", "-w", path, *words])
    send("far", FRAME)
    listener.wait()


def interfaces_of(*files):
    """Numbers the interface of each packet of the merged files, in the order of time."""
    assert ipring("read", *files, "-w", "merged").returncode == 0
    return "".join(row["frame.interface_id"] for row in tshark("merged", "frame.interface_id"))


def test_two_hosts_have_two_interfaces(veth):
    for host, path in (("one", "a"), ("two", "b"), ("one", "c"), ("two", "d")):
        capture_on(host, path)
    assert b"one" not in Path("a").read_bytes()
    assert interfaces_of("a", "b", "c", "d") == interfaces_of("d", "c", "b", "a") == "0101"
    # A copy is still its host's, and not of the one that made the copy.
    ipring("read", "a", "b", "-w", "ab")
    assert interfaces_of("d", "ab", "c") == "0101"
    # So is a file of an earlier release, in a series that has gone on.
    Path("old").write_bytes(
        section("<") + interface("<", 1, (2, b"near")) + packet("<", 0, 0, FRAME)
    )
    assert interfaces_of("old", "a", "c") == interfaces_of("a", "c", "old") == "000"


def test_hosts_that_other_programs_describe():
    for time, (name, system) in enumerate(zip("abc", (b"Linux 6.1", b"Linux 6.12", b"Linux 6.1"))):
        data = header("<", (3, system)) + interface("<", 1, (2, b"eth0"))
        Path(name).write_bytes(data + packet("<", 0, time, FRAME))
    assert interfaces_of("a", "b", "c") == "010"


@pytest.mark.parametrize("name", ["0.1-ethernet", "0.2-series"])
def test_files_of_earlier_releases_share_their_interfaces(name):
    path = ROOT / f"tests/e2e/stored/{name}.pcapng"
    assert set(interfaces_of(path, path)) == set(interfaces_of(path))
