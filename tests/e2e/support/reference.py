# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What Wireshark's tools find in a capture, to compare ipring with."""

from harness import ROOT, sh, tshark
from packets import read_pcap

NUMBERS = {
    "len": "ip.len",
    "ttl": "ip.ttl",
    "id": "ip.id",
    "dscp": "ip.dsfield.dscp",
    "ecn": "ip.dsfield.ecn",
    "df": "ip.flags.df",
}
BY_PROTOCOL = {
    "tcp": {
        "sport": "tcp.srcport",
        "dport": "tcp.dstport",
        "seq": "tcp.seq_raw",
        "window": "tcp.window_size_value",
        "payload_len": "tcp.len",
    },
    "udp": {"sport": "udp.srcport", "dport": "udp.dstport"},
    "sctp": {"sport": "sctp.srcport", "dport": "sctp.dstport"},
    "icmp": {"icmp_type": "icmp.type", "icmp_code": "icmp.code"},
}
NAMES = {1: "icmp", 2: "igmp", 4: "ipip", 6: "tcp", 17: "udp", 50: "esp", 132: "sctp"}


def expected_by_tshark(capture):
    fields = {"frame.protocols", "ip.src", "ip.dst", "ip.proto", "ip.frag_offset", "tcp.flags"}
    fields.update(NUMBERS.values(), *(keys.values() for keys in BY_PROTOCOL.values()))
    for row in tshark(capture, *fields, options=["-oip.defragment:false"]):
        layers = [n for n in row["frame.protocols"].split(":") if n not in ("ethertype", "vlan")]
        if layers[1] != "ip":
            continue
        proto = NAMES[int(row["ip.proto"])]
        packet = {"src": row["ip.src"], "dst": row["ip.dst"], "proto": proto, "malformed": None}
        packet.update(sport=None, dport=None)
        later_fragment = row["ip.frag_offset"] != "0"
        for key, field in {
            **NUMBERS,
            **({} if later_fragment else BY_PROTOCOL.get(proto, {})),
        }.items():
            packet[key] = int(row[field], 0)
        if proto == "tcp":
            bits = int(row["tcp.flags"], 0)
            packet["tcp_flags"] = "".join(f for i, f in enumerate("FSRPAUEC") if bits >> i & 1)
        yield packet


def frames_of(path):
    sh(["editcap", "-Fpcap", path, path.with_name("converted.pcap")])
    return read_pcap(path.with_name("converted.pcap"))


MORE = sorted((ROOT.parent / "shared/captures/more").glob("*.pcap*"))
