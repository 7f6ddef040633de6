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
    worst_of: int = 0  # runs, of which the worst counts in place of the median
    stretch: int = 1  # times the duration


PRECISE, LOW_PRECISION = "ipring, precise clock", "ipring, host_lowprec"
BUILT_IN = {
    PRECISE: "ipring",
    LOW_PRECISION: "ipring-lowprec",
    "TPACKET_V3": "tpacket-v3",
    "C recvfrom": "raw-socket",
}

ATTACH = "$IPRING attach $IFACE"
COUNT = f"{ATTACH} --format none"
TCPDUMP = "tcpdump -n -p -Z root -B 16384 -i $IFACE"
PYTHON = "$PYTHON bench/peers/sniffers.py"
COLLECTED = "$PYTHON bench/peers/collected.py {out}"
NOTHING = "tcp port 7 and host 192.0.2.1"
EVERYTHING = "tcp port 443 or udp port 4000"
COMMANDS = {
    "ipring text": ATTACH,
    "ipring JSON": f"{ATTACH} --format json",
    "ipring none": COUNT,
    "ipring clsact": f"{COUNT} --hook clsact",
    "ipring xdp": f"{COUNT} --hook xdp-forced -Q in",
    "ipring xdp -w": f"{ATTACH} --hook xdp-forced -Q in -w /dev/null",
    "ipring, matching nothing": f"{ATTACH} {NOTHING}",
    "ipring none, matching all": f"{COUNT} {EVERYTHING}",
    "ipring text --latency 0": f"{ATTACH} --latency 0",
    "ipring -w": f"{ATTACH} -w {{out}}",
    "ipring -w /dev/null": f"{ATTACH} -w /dev/null",
    "ipring --dns": f"{ATTACH} --dns",
    "ipring C decoder": "$IPRING_BUILD/bench/decoder $IFACE",
    "ipring top": "$IPRING top $IFACE",
    "ipring --ipfix": f"{COLLECTED} $IPRING flows $IFACE --format none --ipfix 127.0.0.1:4739",
    "ipring Python": f"{PYTHON} ipring $IFACE",
    "ipring flows": "$IPRING flows $IFACE --format json",
    "ipring.Flows": f"{PYTHON} flows $IFACE",
    "tcpdump -n": f"{TCPDUMP} -s 96 ip",
    "tcpdump -n, whole": f"{TCPDUMP} ip",
    "tcpdump, matching nothing": f"{TCPDUMP} {NOTHING}",
    "tcpdump --immediate-mode": f"{TCPDUMP} --immediate-mode -l -s 96 ip",
    "tcpdump -w /dev/null": f"{TCPDUMP} -w /dev/null ip",
    "tcpdump -w": f"{TCPDUMP} -w {{out}} ip",
    "dumpcap": "dumpcap -q -p -B 16 -i $IFACE -f ip -w {out}",
    "netsniff-ng": "netsniff-ng -s -M -Q -A -S 16MiB -i $IFACE -f ip -o - -T 0xa1b23c4d >{out}",
    "xdpdump": "xdpdump -i $IFACE --load-xdp-program --load-xdp-mode native -w /dev/null",
    # The reader becomes ipring's child, and so its CPU is counted too.
    "ipring piped to gopacket": f"bash -c 'exec {ATTACH} -4 -s 96 -y LINUX_SLL2 -w - "
    "> >(exec $IPRING_BUILD/examples/gopacket)'",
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


def headers(precise: float | None, low_precision: float | None) -> list[Pair]:
    return [Pair(PRECISE, "TPACKET_V3", precise), Pair(LOW_PRECISION, "TPACKET_V3", low_precision)]


def filters(goal: float) -> list[Pair]:
    return [
        Pair("ipring, matching nothing", "tcpdump, matching nothing", goal),
        Pair("ipring none, matching all", "ipring none", 0.91),  # within 1.1 times
    ]


EACH_COMMAND = [
    Pair(PRECISE, "TPACKET_V3"),
    Pair("ipring text", "tcpdump -n"),
    Pair("ipring --ipfix", "softflowd"),
    Pair("ipring -w /dev/null", "tcpdump -w /dev/null"),
]
WHOLE_FRAMES = "--size 1514 --rate 40000"
HEADLINE = "64 B flood"
SCENES = [
    Scene(
        HEADLINE,
        "",
        [
            *headers(3, 4),
            Pair(PRECISE, "gopacket"),
            Pair("ipring piped to gopacket", "gopacket", 2),
            Pair(PRECISE, "C recvfrom", 12),
            Pair("ipring text", "tcpdump -n", 18),
            Pair("ipring JSON", "tcpdump -n", 8),
            Pair("ipring Python", "Python raw socket", 5),
        ],
    ),
    Scene("64 B, incoming", "-Q in", headers(3, 4)),
    Scene("64 B, outgoing", "-Q out", headers(3.8, 5)),
    Scene("64 B, two senders", "--senders 2", [Pair(PRECISE, "TPACKET_V3", 3)]),
    Scene("84 B of IPv6", "--family ipv6", [Pair(PRECISE, "TPACKET_V3", 3)]),
    Scene("a filter, incoming", "-Q in", filters(2.3)),
    Scene("a filter, outgoing", "-Q out", filters(3.8)),
    Scene(
        "4.4 MB/s download",
        "--preset download",
        [Pair(PRECISE, "TPACKET_V3", 2), Pair(PRECISE, "C recvfrom", 12)],
        stretch=3,  # or the idle wait at the end would weigh on so few packets
    ),
    Scene(
        "4.4 MB/s with --latency 1",
        "--preset download --latency 1",
        [Pair(PRECISE, "C recvfrom", 1)],
    ),
    Scene(
        "4.4 MB/s with --latency 0",
        "--preset download --latency 0",
        [
            Pair("ipring text --latency 0", "tcpdump --immediate-mode", 1),
            Pair(PRECISE, "C recvfrom"),
        ],
    ),
    Scene("4.4 MB/s in Python", "--preset download", [Pair("ipring Python", "Scapy", 100)]),
    Scene("TCP with offloads", "--preset bulk", EACH_COMMAND),
    Scene("68 B in a VLAN, incoming", "--preset vlan --flows 100", EACH_COMMAND),
    Scene(
        "1514 B to a file, worst of 5 runs",
        WHOLE_FRAMES,
        [Pair("ipring -w", "tcpdump -w", 3.5), Pair("ipring -w", "netsniff-ng", 2.5)],
        worst_of=5,
    ),
    Scene(
        "1514 B to a pipe",
        WHOLE_FRAMES,
        [Pair("ipring -w", "tcpdump -w", 2), Pair("ipring -w", "dumpcap", 2)],
    ),
    Scene(
        "64 B incoming, other hooks",
        "-Q in --rate 50000",
        [
            Pair("ipring clsact", "ipring none", 0.91),
            Pair("ipring xdp", "ipring none"),
            Pair("ipring xdp -w", "xdpdump", 2),
        ],
    ),
    Scene(
        "TCP, UDP and DNS mix",
        "--preset mix",
        [
            Pair("ipring C decoder", "gopacket with DNS", 2.5),
            Pair("ipring --dns", "tcpdump -n, whole", 5),
        ],
    ),
    Scene(
        "100 flows",
        "--flows 100",
        [
            Pair("ipring --ipfix", "softflowd", 4.5),
            Pair("ipring --ipfix", "pmacctd"),
            Pair("ipring top", "iftop", 3),
            Pair("ipring.Flows", "ipring flows", 0.83),  # within 1.2 times
        ],
    ),
    Scene(
        "100,000 flows", "--flows 100000 --rate 100000", [Pair("ipring --ipfix", "softflowd", 3)]
    ),
]
