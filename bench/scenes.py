# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What "make bench" compares. The contenders of a scene are measured side by side."""

from __future__ import annotations

from typing import NamedTuple


class Pair(NamedTuple):
    """A row of the table. The goal is the least that the peer's CPU over ours should be."""

    ours: str
    peer: str
    goal: float | None = None


class Scene(NamedTuple):
    name: str
    options: str
    pairs: list[Pair]


BUILT_IN = {"ipring": "ipring", "TPACKET_V3": "tpacket-v3", "C recvfrom": "raw-socket"}
BUILT_IN["TPACKET_V3 any"] = "tpacket-v3-any"

ATTACH = "$IPRING attach $IFACE"
COUNT = f"{ATTACH} --format none"
TCPDUMP = "tcpdump -n -p -Z root -B 16384 -i $IFACE"
PYTHON = "$PYTHON bench/peers/sniffers.py"
COLLECTED = "$PYTHON bench/peers/collected.py {out}"
NOTHING = "tcp port 7 and host 192.0.2.1"
COMMANDS = {
    "ipring text": ATTACH,
    "ipring JSON": f"{ATTACH} --format json",
    "ipring -A": f"{ATTACH} -A",
    "ipring -X": f"{ATTACH} -X",
    "ipring none": COUNT,
    "ipring any": "$IPRING attach any --format none",
    "ipring clsact": f"{COUNT} --hook clsact",
    "ipring xdp": f"{COUNT} --hook xdp-forced -Q in",
    "ipring xdp-generic": f"{COUNT} --hook xdp-generic -Q in",
    "ipring xdp -w": f"{ATTACH} --hook xdp-forced -Q in -w /dev/null",
    "ipring filter": f"{ATTACH} {NOTHING}",
    "ipring -w -s 54": f"{ATTACH} -s 54 -w {{out}}",
    "ipring -6 text": f"{ATTACH} -6",
    "ipring -6 -w -s 74": f"{ATTACH} -6 -s 74 -w {{out}}",
    "ipring -w": f"{ATTACH} -w {{out}}",
    "ipring -w /dev/null": f"{ATTACH} -w /dev/null",
    "ipring --before 5": f"{ATTACH} --before 5 -w {{out}}",
    "ipring --dns": f"{ATTACH} --dns",
    "ipring --tunnels": f"{ATTACH} --tunnels",
    "ipring --checksums": f"{ATTACH} --checksums",
    "ipring C decoder": "$IPRING_BUILD/bench/decoder $IFACE",
    "ipring top": "$IPRING top $IFACE",
    "ipring --ipfix": f"{COLLECTED} $IPRING flows $IFACE --format none --ipfix 127.0.0.1:4739",
    "ipring Python": f"{PYTHON} ipring $IFACE",
    "ipring flows": "$IPRING flows $IFACE --format json",
    "ipring.Flows": f"{PYTHON} flows $IFACE",
    "tcpdump -n": f"{TCPDUMP} -s 96 ip",
    "tcpdump -n, whole": f"{TCPDUMP} ip",
    "tcpdump -nA": f"{TCPDUMP} -A ip",
    "tcpdump -nX": f"{TCPDUMP} -X ip",
    "tcpdump -nvv": f"{TCPDUMP} -vv ip",
    "tcpdump filter": f"{TCPDUMP} {NOTHING}",
    "tcpdump -w -s 54": f"{TCPDUMP} -s 54 -w {{out}} ip",
    "tcpdump -n ip6": f"{TCPDUMP} -s 96 ip6",
    "tcpdump -w -s 74": f"{TCPDUMP} -s 74 -w {{out}} ip6",
    "tcpdump -w": f"{TCPDUMP} -w {{out}} ip",
    "dumpcap": "dumpcap -q -p -B 16 -i $IFACE -f ip -w {out}",
    "netsniff-ng": "netsniff-ng -s -M -Q -A -S 16MiB -i $IFACE -f ip -o - -T 0xa1b23c4d >{out}",
    "xdpdump": "xdpdump -i $IFACE --load-xdp-program --load-xdp-mode native -w /dev/null",
    "gopacket": "$IPRING_BUILD/bench/gopacket $IFACE 96",
    "gopacket with DNS": "$IPRING_BUILD/bench/gopacket $IFACE 65535",
    "iftop": "iftop -t -n -N -P -i $IFACE",
    # These two are told to export each second, as ipring does, and have room for every flow.
    "softflowd": f"{COLLECTED} softflowd -d -N -i $IFACE -B 16777216 -m 1048576 -v 10 "
    "-n 127.0.0.1:4739 -t maxlife=1 -t expint=1 -p {out}.pid -c none",
    "pmacctd": f"{COLLECTED} pmacctd -i $IFACE -f bench/peers/pmacctd.conf",
    "Python raw socket": f"{PYTHON} raw $IFACE",
    "Scapy": f"{PYTHON} scapy $IFACE",
}

HEADERS = [Pair("ipring", "TPACKET_V3", 3)]
BYTES = [Pair("ipring -A", "tcpdump -nA", 10), Pair("ipring -X", "tcpdump -nX", 10)]
WHOLE_FRAMES = "--size 1514 --rate 40000"
HEADLINE = "64 B flood"
SCENES = [
    Scene(
        HEADLINE,
        "",
        [
            *HEADERS,
            Pair("ipring", "gopacket"),
            Pair("ipring", "C recvfrom", 12),
            Pair("ipring text", "tcpdump -n", 18),
            Pair("ipring JSON", "tcpdump -n", 8),
            Pair("ipring Python", "Python raw socket", 5),
        ],
    ),
    Scene("64 B, incoming", "-Q in", [Pair("ipring", "TPACKET_V3", 3.3)]),
    Scene("64 B, outgoing", "-Q out", [Pair("ipring", "TPACKET_V3", 4)]),
    Scene("64 B, two senders", "--senders 2", HEADERS),
    Scene("1514 B flood", "--size 1514", [*HEADERS, Pair("ipring Python", "Python raw socket", 3)]),
    Scene(
        "4.4 MB/s download",
        "--preset download",
        [
            Pair("ipring", "TPACKET_V3", 2.2),
            Pair("ipring", "C recvfrom", 12),
            Pair("ipring", "Python raw socket", 15),
        ],
    ),
    Scene(
        "4.4 MB/s with --latency 0",
        "--preset download --latency 0",
        [Pair("ipring", "C recvfrom", 1.1)],
    ),
    Scene(
        "4.4 MB/s beside Scapy",
        "--preset download",
        [Pair("ipring", "Scapy", 300), Pair("ipring Python", "Scapy", 100)],
    ),
    Scene("bulk TCP", "--preset bulk", [Pair("ipring", "TPACKET_V3")]),
    Scene("TCP, UDP and DNS as text", "--preset mix", [Pair("ipring text", "tcpdump -n", 18)]),
    Scene("64 B, bytes shown", "--rate 100000", BYTES),
    Scene("1514 B, bytes shown", "--size 1514 --rate 5000", BYTES),
    Scene("filter matching nothing", "", [Pair("ipring filter", "tcpdump filter", 2)]),
    Scene("64 B to a file", "", [Pair("ipring -w -s 54", "tcpdump -w -s 54", 2.5)]),
    Scene(
        "84 B of IPv6", "--family ipv6", [*HEADERS, Pair("ipring -6 text", "tcpdump -n ip6", 15)]
    ),
    Scene(
        "84 B of IPv6 to a file",
        "--family ipv6",
        [Pair("ipring -6 -w -s 74", "tcpdump -w -s 74", 2.5)],
    ),
    Scene(
        "1514 B to a file",
        WHOLE_FRAMES,
        [
            Pair("ipring -w", "tcpdump -w", 4),
            Pair("ipring -w", "dumpcap", 2),
            Pair("ipring -w", "netsniff-ng", 3),
        ],
    ),
    Scene(
        "1514 B to a pipe",
        WHOLE_FRAMES,
        [Pair("ipring -w", peer, 2) for peer in ("tcpdump -w", "dumpcap", "netsniff-ng")],
    ),
    Scene(
        "1514 B, recording", WHOLE_FRAMES, [Pair("ipring --before 5", "ipring -w /dev/null", 0.83)]
    ),
    Scene(
        "64 B, other hooks",
        "",
        [
            Pair("ipring any", "TPACKET_V3 any", 3),
            Pair("ipring any", "ipring none", 0.91),
            Pair("ipring clsact", "ipring none", 0.91),
        ],
    ),
    Scene(
        "64 B incoming, XDP",
        "-Q in --rate 50000",
        [
            Pair("ipring xdp -w", "xdpdump", 2),
            Pair("ipring xdp", "ipring none"),
            Pair("ipring xdp-generic", "ipring none"),
        ],
    ),
    Scene(
        "TCP, UDP and DNS mix",
        "--preset mix",
        [
            Pair("ipring C decoder", "gopacket with DNS", 2.5),
            Pair("ipring --dns", "tcpdump -n, whole", 5),
            Pair("ipring --checksums", "tcpdump -nvv"),
        ],
    ),
    Scene("114 B of VXLAN", "--preset vxlan", [Pair("ipring --tunnels", "tcpdump -n, whole", 10)]),
    Scene(
        "100 flows",
        "--flows 100",
        [Pair("ipring top", "iftop", 3), Pair("ipring top", "ipring none", 0.67)],
    ),
    Scene("100 flows in Python", "--flows 100", [Pair("ipring.Flows", "ipring flows", 0.83)]),
    Scene("100,000 flows", "--flows 100000 --rate 100000", [Pair("ipring top", "iftop", 3)]),
    Scene(
        "100 flows to IPFIX",
        "--flows 100",
        [Pair("ipring --ipfix", "softflowd", 5), Pair("ipring --ipfix", "pmacctd", 15)],
    ),
    Scene(
        "100,000 flows to IPFIX",
        "--flows 100000 --rate 100000",
        [Pair("ipring --ipfix", "softflowd", 3)],
    ),
]
