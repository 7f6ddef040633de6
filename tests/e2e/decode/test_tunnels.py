# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""--tunnels and -T vxlan."""

import json
import socket
import sys
from functools import partial

import pytest

from harness import (
    BUILD,
    IPRING,
    ROOT,
    Listener,
    Terminal,
    add_device,
    attach,
    attach_json,
    connect_namespace,
    each_hook,
    ip,
    ipring,
    json_of,
    only_error,
    read_json,
    send,
    sh,
    start,
    tshark,
    wait_until,
)
from packets import (
    ACK,
    DST,
    SRC,
    SYN,
    UDP,
    arp,
    as_ipv6,
    ether,
    ether6,
    icmp,
    read_pcap,
    tcp,
    udp,
    wrapped,
    write_pcap,
)
from tunnels import erspan, geneve, gre, gtp, in_udp, ipip, outer, vxlan

ALL = ("--family", "all", "--tunnels")
SECRET = b"secret" * 20
SSH = ether(tcp(SECRET, dport=22, tcp_options=b"\1" * 12))
WEB6 = ether6(as_ipv6(tcp(SECRET)))
QUERY = ether(udp(b"\0\7\1\0\0\1\0\0\0\0\0\0\7example\3com\0\0\1\0\1", dport=53))
ERROR = ether(icmp(3, 3, bytes(4), udp(SECRET)))
KINDS = [
    (vxlan, {"type": "vxlan", "id": 42}),
    (partial(vxlan, port=8472, vni=0), {"type": "vxlan", "id": 0}),
    (geneve, {"type": "geneve", "id": 0xFFFFFF}),
    (partial(geneve, vni=7, option_words=32, bridged=False), {"type": "geneve", "id": 7}),
    (gre, {"type": "gre"}),
    (partial(gre, key=2**32 - 1, checksum=True, sequence=True), {"type": "gre", "id": 2**32 - 1}),
    (partial(gre, key=5, bridged=True), {"type": "gre", "id": 5}),
    (ipip, {"type": "ipip"}),
    (partial(erspan, kind=1), {"type": "erspan"}),
    (erspan, {"type": "erspan", "id": 1023}),
    (partial(erspan, kind=3, session=0), {"type": "erspan", "id": 0}),
    (partial(erspan, kind=3, session=6, subheader=True), {"type": "erspan", "id": 6}),
    (gtp, {"type": "gtp", "id": 2**32 - 1}),
    (partial(gtp, teid=1, flags=2), {"type": "gtp", "id": 1}),
    (partial(gtp, teid=2, flags=4), {"type": "gtp", "id": 2}),
    (partial(gtp, teid=3, extensions=(1, 2, 1, 58)), {"type": "gtp", "id": 3}),
]
SIMPLE = [
    (put(f, family), tunnel) for put, tunnel in KINDS for family in (4, 6) for f in (SSH, WEB6)
]
WRAPPED = [
    vxlan(ether(tcp(SECRET), vlans=(5, 6))),
    vxlan(wrapped(tcp(SECRET), 2), 6),
    gre(wrapped(tcp(SECRET), 1)),
    gre(ether(tcp(SECRET), vlans=(9,)), bridged=True),
]
NESTED = [gre(vxlan(SSH), key=3), ipip(geneve(vxlan(WEB6, 6)), 6)]
FRAMES = [frame for frame, _ in SIMPLE] + WRAPPED + NESTED
UNOPENED = [
    gtp(SSH, message=1),
    gtp(SSH, extensions=(0,)),
    gtp(SSH, extensions=(1,) * 5),
    gtp(SSH, extensions=(63,)),
    gtp(arp()),
    erspan(SSH, kind=3, frame_type=7),
]
MORE = ROOT.parent / "shared/captures/more"


@pytest.fixture
def pcap(tmp_path):
    return partial(write_pcap, tmp_path / "in.pcap")


def layers(record):
    return [record, *layers(record["inner"])] if "inner" in record else [record]


def placeless(record):
    kept = {key: value for key, value in record.items() if key not in ("time", "iface", "dir")}
    return kept | ({"inner": placeless(record["inner"])} if "inner" in record else {})


def flows(*args):
    return json_of("flows", "--tunnels", *args)


def agrees_with_tshark(path):
    fields = ("ip.src", "ipv6.src", "tcp.dstport", "vxlan.vni", "geneve.vni", "gre.key")
    fields += ("erspan.spanid", "gtp.teid")
    rows = sh(
        ["tshark", "-nr", path, "-Tfields", "-dudp.port==8472,vxlan", *(f"-e{f}" for f in fields)]
    ).splitlines()
    records = read_json(path, *ALL)
    assert len(records) == len(rows) and any("inner" in record for record in records)
    for record, row in zip(records, rows):
        four, six, ports, *tunnel_ids = ([w for w in c.split(",") if w] for c in row.split("\t"))
        packets = [p for p in layers(record) if "ethertype" not in p]
        sources = [p["src"] for p in packets + [p["quoted"] for p in packets if "quoted" in p]]
        assert [s for s in sources if "." in s] == four and [s for s in sources if ":" in s] == six
        assert [str(p["dport"]) for p in packets if p["proto"] == "tcp"] == ports
        tunnels = [p["tunnel"] for p in packets if "id" in p.get("tunnel", ())]
        for kind, theirs in zip(("vxlan", "geneve", "gre", "erspan", "gtp"), tunnel_ids):
            assert [t["id"] for t in tunnels if t["type"] == kind] == [int(n, 0) for n in theirs]


def test_every_type_agrees_with_tshark(pcap):
    path = pcap(FRAMES)
    agrees_with_tshark(path)
    records = read_json(path, *ALL)
    assert [record["tunnel"] for record in records[: len(SIMPLE)]] == [t for _, t in SIMPLE]
    tags = [r["inner"].get("vlan") or r["inner"]["mpls"] for r in records[len(SIMPLE) : -2]]
    assert tags == [[5, 6], [100, 101], [100], [9]]


@pytest.mark.skipif(not MORE.exists(), reason="../shared/captures is absent")
@pytest.mark.parametrize("word", ["gso-ipv4-vxlan", "geneve", "8472", "4in6", "6in4", "gre-within"])
def test_public_captures(word):
    paths = list(MORE.glob(f"*{word}*"))
    assert paths
    for path in paths:
        agrees_with_tshark(path)


def test_inner_is_the_record_of_the_bare_packet(pcap):
    frames, options = (
        [SSH, WEB6, QUERY, ERROR, arp()],
        ["-v", "-e", "--dns", "--checksums", "--payload"],
    )
    bare = read_json(pcap(frames), "--family", "all", *options)
    records = read_json(pcap(map(vxlan, frames)), *ALL, *options)
    assert [record["inner"] for record in records] == bare
    assert not any("payload" in record for record in records)


def test_the_line_goes_on_with_the_inner_packet(pcap):
    def lines(frames, *options):
        return ipring("read", pcap(frames), "--dns", *options).stdout.splitlines()

    frames = [vxlan(QUERY), gre(SSH, key=9), ipip(ERROR), erspan(SSH), gtp(SSH, teid=8)]
    inside = [line.split(" ", 3)[3] for line in lines([QUERY, SSH, ERROR, SSH, SSH])]
    tunnels = ["vxlan vni=42", "gre key=9", "ipip", "erspan session=1023", "gtp teid=8"]
    parts = zip(lines(frames), tunnels, inside)
    assert lines(frames, "--tunnels") == [" ".join(words) for words in parts]


def test_a_tunnel_opens_if_its_packet_proves_itself(pcap):
    lldp, llc = ether(bytes(50), kind=0x88CC), ether(bytes(38), kind=38) + bytes(8)
    bad_checksum = SSH[:24] + b"\xde\xad" + SSH[26:]
    opened = [
        lldp,
        llc,
        bad_checksum,
        SSH[:-9],
        SSH + bytes(30),
        WEB6 + bytes(4),
        arp() + bytes(18),
    ]
    closed = [ether(bytes(50), kind=0x1234), llc + bytes(30), bad_checksum[:-9], WEB6 + bytes(30)]
    reserved_bit = vxlan(lldp)[:49] + b"\1" + lldp
    records = read_json(pcap([*map(vxlan, opened + closed), reserved_bit]), *ALL)
    assert ["inner" in record for record in records] == [True] * 7 + [False] * 5


def test_erspan_and_gtp_open_only_around_a_packet(pcap):
    bare_ip = erspan(WEB6, kind=3, frame_type=2)
    first, *others = read_json(pcap([bare_ip, *UNOPENED]), *ALL)
    assert first["inner"]["dport"] == 443
    assert ["inner" in record for record in others] == [False] * len(UNOPENED)


def test_a_mirrored_or_mobile_connection_is_one_row(veth):
    syn = ether(tcp())
    answer = ether(tcp(sport=443, dport=50312, flags=SYN | ACK, ack=2, src=DST, dst=SRC))
    meter = Listener([IPRING, "flows", "near", "--format", "json", "--tunnels", "--tcp", "tcp"])
    send("far", erspan(syn), erspan(answer), gtp(syn, teid=1))
    back = gtp(answer, teid=2)
    send("near", back[:26] + back[30:34] + back[26:30] + back[34:])
    rows = meter.stop().packets
    assert {tuple(row["tunnel"].values()) for row in rows} == {("erspan", 1023), ("gtp", 1)}
    assert {(row["remote"], row["remote_port"]) for row in rows} == {(DST, 443), (SRC, 50312)}
    assert [sum(row[key] for row in rows) for key in ("in_packets", "out_packets")] == [2, 2]


def test_ipv6_in_a_first_fragment_is_proved_by_the_udp_length(pcap):
    (first,) = read_json(pcap([outer(4, UDP, vxlan(WEB6)[34:130], frag=0x2000)]), *ALL)
    assert first["inner"]["dport"] == 443


def test_only_a_tunnel_over_ipv6_may_omit_its_udp_checksum(pcap):
    frames = [vxlan(SSH, 6), geneve(SSH, 6), vxlan(SSH, 6, port=9), in_udp(6, 9, SECRET)]
    records = read_json(pcap(frames), "-6", "--checksums", "--local", "fd08::2/128")
    assert [record["checksum"]["l4"] for record in records] == ["unchecked"] * 3 + ["bad"]


def test_depth_is_three(pcap):
    three, four = read_json(pcap([gre(gre(gre(SSH))), gre(gre(gre(gre(SSH))))]), "--tunnels")
    assert [p["proto"] for p in layers(three)] == ["gre", "gre", "gre", "tcp"]
    assert [p["proto"] for p in layers(four)] == ["gre"] * 4


def test_other_ports_need_the_type(pcap):
    path = pcap([vxlan(SSH, port=9999), QUERY])
    assert not any("inner" in record for record in read_json(path, "--tunnels"))
    assert [r["inner"]["dport"] for r in read_json(path, "-T", "vxlan", "tcp")] == [22]
    only_error(ipring("read", path, "-T", "rtp"), 2, "only vxlan", "tcpdump")


@pytest.mark.core
@each_hook
def test_the_kernel_keeps_the_inner_headers_and_no_more(veth, pcap, hook):
    frames = [*FRAMES, gre(gre(gre(gre(SSH)))), vxlan(arp()), vxlan(QUERY), geneve(ERROR, 6), SSH]
    frames += [*UNOPENED, erspan(gtp(SSH), kind=3, frame_type=2)]
    options = [*ALL, "-v", "-e", "--dns"]
    listener = attach_json("near", "--hook", hook, "-Q", "in", *options)
    send("far", *frames)
    live = listener.wait_for_lines(len(frames)).stop().packets
    assert list(map(placeless, live)) == list(map(placeless, read_json(pcap(frames), *options)))


@each_hook
def test_frames_cut_at_every_length(veth, pcap, hook):
    whole = [vxlan(ether(tcp(), vlans=(5,))), ipip(geneve(gre(ether6(as_ipv6(udp())), key=1), 6))]
    whole.append(erspan(gtp(ether(udp()), extensions=(1,)), kind=3, subheader=True))
    frames = [frame[:size] for frame in whole for size in range(34, len(frame) + 1)]
    listener = attach_json("near", "--hook", hook, "-Q", "in", *ALL)
    for count, frame in enumerate(frames, 1):
        send("far", frame)
        if count % 100 == 0:
            listener.wait_for_lines(count)
    live = listener.wait_for_lines(len(frames)).stop().packets
    assert list(map(placeless, live)) == list(map(placeless, read_json(pcap(frames), *ALL)))


def test_every_snap_length_shows_a_start_of_the_truth(pcap):
    path = pcap([vxlan(SSH)])
    for size in range(40, 120, 3):
        (record,) = read_json(path, "--tunnels", "-s", size)
        inner = record.get("inner", {})
        assert ("src" in inner, "malformed" in inner) == (size >= 84, False), size
        assert inner.get("dport", 22) == 22


@pytest.mark.parametrize("words", [[], ["tcp[100:4] != 0 or ip6"]])
def test_a_file_of_headers_has_the_inner_ones(veth, tmp_path, words):
    path = tmp_path / "headers.pcapng"
    listener = attach("near", *ALL, "-s", "headers", "-w", path, *words)
    send("far", *FRAMES)
    listener.stop()
    sh(["tshark", "-r", path, "-Fpcap", "-w", tmp_path / "headers.pcap"])
    assert read_pcap(tmp_path / "headers.pcap") == [frame[: -len(SECRET)] for frame in FRAMES]


def test_fragments(veth):
    datagram = vxlan(SSH)[34:]
    parts = [outer(4, UDP, datagram[:96], frag=0x2000), outer(4, UDP, datagram[96:], frag=12)]
    apart = attach_json("near", "--tunnels")
    joined = attach_json("near", "--tunnels", "--reassemble", "port 22")
    send("far", *parts)
    (first, second), (whole,) = apart.stop().packets, joined.stop().packets
    assert "inner" not in second and whole["fragments"] == 2
    assert placeless(first["inner"]) == placeless(whole["inner"])
    assert whole["inner"]["len"] == len(SSH) - 14


CHOICE = [
    vxlan(SSH),
    gre(WEB6),
    SSH,
    vxlan(arp()),
    geneve(QUERY, 6),
    vxlan(ether(udp(), vlans=(5,))),
]
FILTERS = {
    "port 22": [0, 2],
    "not port 22": [1, 3, 4, 5],
    "udp port 4789 and tcp port 22": [0],
    f"host 10.8.0.1 and host {SRC} and host {DST}": [0, 3, 5],
    "ip6": [1, 4],
    "ip and ip6": [1, 4],
    "arp": [3],
    "vlan 5": [5],
    "udp and tcp[32:4] = 0x73656372": [0],
    "tcp[tcpflags] & tcp-syn != 0": [0, 1, 2],
    "ip proto 47 and ether src 2:0:0:0:0:1 and tcp": [1],
}


@pytest.mark.parametrize("text", FILTERS)
def test_each_test_of_a_filter_may_hold_for_any_layer(veth, pcap, text):
    path = pcap(CHOICE)
    every = list(map(placeless, read_json(path, *ALL)))
    wanted = [every[number] for number in FILTERS[text]]
    assert list(map(placeless, read_json(path, *ALL, text))) == wanted
    listener = attach_json("near", *ALL, text)
    send("far", *CHOICE)
    assert list(map(placeless, listener.stop().packets)) == wanted
    assert listener.counts.captured == len(wanted)


def test_the_family_is_the_outer_packets(pcap):
    (record,) = read_json(pcap(CHOICE), "--tunnels", "-6", "host", SRC)
    assert record["tunnel"]["type"] == "geneve"


def test_a_trigger_looks_inside(pcap, tmp_path):
    path, out = pcap([vxlan(QUERY), vxlan(SSH)]), tmp_path / "out"
    out.mkdir()
    command = [IPRING, "read", path, "--tunnels", "-w", out / "dump", "--before", 5]
    sh([*command, "--trigger", "udp and tcp port 22"])
    (dump,) = out.iterdir()
    assert [row["frame.comment"] for row in tshark(dump, "frame.comment")] == ["", "trigger"]


def test_python_has_the_same_records(pcap):
    path = pcap([*FRAMES, vxlan(QUERY, port=9), gre(gre(vxlan(QUERY))), SSH])
    script = """if 1:
        import ipring, json, sys
        for p in list(ipring.Sniffer(file=sys.argv[1], family="all", tunnels="vxlan")):
            record = p.to_dict(tunnels=True, dns=True, payload=True)
            inner = p.inner and p.inner.to_dict(tunnels=True, dns=True, payload=True)
            assert (p.tunnel, inner) == (record.get("tunnel"), record.get("inner"))
            assert "inner" not in p.to_dict()
            print(json.dumps(record))
    """
    lines = sh([sys.executable, "-c", script, path], env={"PYTHONPATH": BUILD / "python"})
    wanted = read_json(path, *ALL, "-T", "vxlan", "--dns", "--payload")
    assert list(map(json.loads, lines.splitlines())) == wanted


def test_flows_count_inner_conversations_with_outer_bytes(pcap):
    syn, data = ether(tcp()), ether(tcp(SECRET, flags=ACK, seq=2, id=2))
    answer = ether(tcp(sport=443, dport=50312, flags=SYN | ACK, ack=2, src=DST, dst=SRC))
    again = ether(tcp(SECRET, flags=ACK, seq=2, id=3))
    frames = [vxlan(syn), vxlan(answer), vxlan(data), vxlan(again), vxlan(ipip(data), vni=43), data]
    path = pcap([*frames, gre(arp())])
    rows = flows("-r", path, "--tcp")
    tunnels = [{"type": "vxlan", "id": 42}, {"type": "vxlan", "id": 43}, None, {"type": "gre"}]
    assert [row.get("tunnel") for row in rows] == tunnels
    assert [(r["remote"], r["remote_port"], r["out_retransmits"]) for r in rows[:3]] == [
        (DST, 443, 1),
        (DST, 443, 0),
        (DST, 443, 0),
    ]
    assert (rows[0]["in_packets"], rows[0]["out_packets"], rows[3]["proto"]) == (1, 3, "arp")
    assert sum(r["in_bytes"] + r["out_bytes"] for r in rows[:3]) == sum(len(f) - 14 for f in frames)
    assert [row.get("tunnel") for row in flows("-r", path, "--group", "host")] == tunnels
    assert len(flows("-r", path, "--group", "port", "tcp")) == 1
    assert " tunnel=vxlan:43" in ipring("flows", "-r", path, "--tunnels").stdout


def test_metrics_tell_tunnels_apart(veth, tmp_path):
    def has_both():
        send("far", vxlan(SSH), vxlan(SSH, vni=43))
        return all(f'tunnel="vxlan:{vni}"' in path.read_text() for vni in (42, 43))

    path = tmp_path / "metrics.prom"
    Listener([IPRING, "flows", "near", "--tunnels", "--interval", 0.2, "--prometheus", path])
    wait_until(lambda: path.exists() and has_both())


def test_top_names_the_tunnel(veth, tmp_path):
    with Terminal(tmp_path, f"{IPRING} top near --tunnels --interval 0.1") as terminal:
        terminal.shows("REMOTE")
        terminal.run("send-keys", "a")
        send("far", vxlan(SSH), vxlan(SSH, vni=43))
        terminal.shows("TUNNEL", "vxlan:42", "vxlan:43", f"{SRC}:50312")


DEVICES = {
    "vxlan": ("vxlan id 42 dstport 4789", {"type": "vxlan", "id": 42}),
    "geneve": ("geneve id 7", {"type": "geneve", "id": 7}),
    "gre": ("gre key 9", {"type": "gre", "id": 9}),
    "erspan": ("erspan seq key 9 erspan_ver 2", {"type": "erspan", "id": 9}),
    "ipip": ("ipip", {"type": "ipip"}),
}
SINK = """if 1:
    import socket
    server = socket.create_server(("10.7.0.2", 5001))
    print(flush=True)
    peer = server.accept()[0]
    while peer.recv(1 << 20):
        pass
"""


@pytest.mark.devices
@pytest.mark.parametrize("kind", DEVICES)
def test_real_devices_with_offloads_and_owners(kind):
    there, (device, tunnel) = connect_namespace(), DEVICES[kind]
    for run, own, other in ((ip, 1, 2), (there.ip, 2, 1)):
        add_device(f"link add name overlay type {device} remote 10.9.0.{other}", run=run)
        run(f"addr add 10.7.0.{own}/24 dev overlay", "link set dev overlay mtu 1400 up")
    start([*there.enter, sys.executable, "-c", SINK], stdout=-1).stdout.readline()
    meter = [IPRING, "flows", "near", "--format", "json", "-Q", "out", "--tunnels"]
    inside, owned = Listener([*meter, "tcp"]), Listener([*meter, "--group", "process", "tcp"])
    lines = attach_json("near", "--tunnels", "-Q", "out", "tcp")
    with socket.create_connection(("10.7.0.2", 5001)) as client:
        client.sendall(bytes(300_000))
        client.shutdown(socket.SHUT_WR)
        assert client.recv(1) == b""
    wait_until(lambda: any("F" in p["inner"]["tcp_flags"] for p in lines.packets))
    packets, rows, owners = (listener.stop().packets for listener in (lines, inside, owned))
    assert all(p["tunnel"] == tunnel and "malformed" not in p["inner"] for p in packets)
    assert all((row["tunnel"], row["remote_port"]) == (tunnel, 5001) for row in rows)
    # Each segment on the wire has all the headers again.
    overhead = packets[0]["len"] - packets[0]["inner"]["len"] + 52
    for counted in (rows, [row for row in owners if "pid" in row]):
        assert sum(row["out_bytes"] - overhead * row["out_packets"] for row in counted) >= 300_000
