# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Files keep why the kernel dropped a packet."""

from pathlib import Path

import pytest

from harness import ipring, read_json, sh
from packets import ether, interface, packet, section, udp

pytestmark = pytest.mark.usefixtures("here")
LONGEST = "A" * 63
COMMENTS = [
    "",
    "drop_reason=NETFILTER_DROP drop_at=nft_do_chain",
    "",
    "drop_reason=NO_SOCKET",
    f"drop_reason={LONGEST} drop_at=udp_rcv.isra.0",
]
WHY = [
    (None, None),
    ("NETFILTER_DROP", "nft_do_chain"),
    (None, None),
    ("NO_SOCKET", None),
    (LONGEST, "udp_rcv.isra.0"),
]


def store(path, comments, first_us=1):
    blocks = [
        packet("<", 0, first_us + 2 * n, ether(udp(id=n)), *[(1, text.encode())] * bool(text))
        for n, text in enumerate(comments)
    ]
    Path(path).write_bytes(section("<") + interface("<", 1) + b"".join(blocks))


def why(*words):
    return [(each.get("drop_reason"), each.get("drop_at")) for each in read_json(*words)]


def wireshark_comments(path):
    return sh(["tshark", "-r", path, "-Tfields", "-eframe.comment"]).splitlines()


@pytest.mark.parametrize(
    "words", [(), ("-C", "1M"), ("--before", "10", "--trigger", "ip[4:2] = 4")], ids=str
)
def test_a_copy_keeps_the_reasons_where_wireshark_shows_them(words):
    store("in", COMMENTS)
    done = ipring("read", "in", "-w", "out.pcapng", *words)
    assert done.returncode == 0, done.stderr
    (out,) = Path().glob("out*")
    assert why("in") == why(out) == WHY
    assert all(map(str.startswith, wireshark_comments(out), COMMENTS))
    assert "".join(wireshark_comments(out)).count("drop_reason") == 3


def test_merged_files_keep_each_reason_with_its_packet():
    store("a", COMMENTS)
    store("b", COMMENTS[::-1], first_us=2)
    assert why("a", "b") == [each for pair in zip(WHY, WHY[::-1]) for each in pair]


def test_a_packet_that_is_left_out_takes_its_reason_along():
    store("in", COMMENTS)
    assert why("in", "ip[4:2] = 2") == [(None, None)]
    assert why("in", "--since", "@0.000005") == WHY[2:]


def test_comments_that_only_look_alike_stay_comments():
    alike = [
        "drop_reason=",
        "drop_reason= drop_at=udp_rcv",
        "drop_reason=NO_SOCKET drop_at=",
        "drop_reason=probably the firewall",
        'drop_reason=A","proto":"tcp',
        f"drop_reason={LONGEST}A",
        " drop_at=udp_rcv",
        "see drop_reason=NO_SOCKET",
    ]
    store("in", alike)
    assert ipring("read", "in", "-w", "out").returncode == 0
    assert why("in") == why("out") == [(None, None)] * len(alike)
    assert wireshark_comments("out") == alike


def test_python_copies_the_reasons():
    module = pytest.importorskip("ipring", reason="the sanitized build has no module")
    store("in", COMMENTS)
    with module.Sniffer(file="in") as sniffer:
        kept = list(sniffer)
    with module.Writer("out") as writer:
        for each in kept:
            writer.write(each)
    assert [(each.drop_reason, each.drop_at) for each in kept] == why("out") == WHY
