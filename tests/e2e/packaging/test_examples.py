# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The programs in examples/ that come in both C and Python."""

import os
import sys

import pytest

from harness import BUILD, ROOT, read_json, sh, tshark
from packets import DST, DST6, as_ipv6, ether, ether6, udp, write_pcap

each_language = pytest.mark.parametrize("language", ["c", "python"])


def run(name, language, *args):
    if language == "c":
        return sh([BUILD / "examples" / name, *args])
    env = {**os.environ, "PYTHONPATH": str(BUILD / "python")}
    return sh([sys.executable, "-B", ROOT / "examples" / f"{name}.py", *args], env=env)


@pytest.fixture
def capture(tmp_path):
    datagrams = [udp(payload, sport=50000, dport=443) for payload in (b"one", b"", b"three")]
    frames = [*map(ether, datagrams[:2]), ether6(as_ipv6(datagrams[2]))]
    return write_pcap(tmp_path / "in", frames)


@each_language
def test_write(capture, language, tmp_path):
    run("write", language, capture, tmp_path / "out")
    assert read_json(tmp_path / "out") == read_json(capture)[::2]
    assert [row["udp.length"] for row in tshark(tmp_path / "out", "udp.length")] == ["11", "13"]


@each_language
def test_talkers(capture, language):
    assert run("talkers", language, capture) == f"{DST}: 0 in, 59 out\n{DST6}: 0 in, 53 out\n"
