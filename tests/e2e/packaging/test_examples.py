# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The programs in examples/."""

import os
import shutil
import subprocess
import sys

import pytest

from harness import BUILD, ROOT, attach, read_json, send, sh, start, tshark
from packets import DST, DST6, arp, as_ipv6, ether, ether6, tcp, udp, write_pcap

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


@pytest.mark.skipif(
    not shutil.which("go") or not os.path.isdir("/usr/share/gocode/src/github.com/google/gopacket"),
    reason="needs Go and gopacket",
)
def test_gopacket(veth, tmp_path):
    program = tmp_path / "examples/gopacket"
    sh(["make", "-C", ROOT, f"BUILD={tmp_path}", program])
    reader = start([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    writer = attach("near", "-y", "LINUX_SLL2", "-w", "-", stdout=reader.stdin)
    send("far", ether(udp(b"one")), ether6(as_ipv6(udp(b"three"))), arp())
    send("near", ether(tcp(bytes(1000)), [7]), ether(tcp())[:40])
    writer.stop()
    assert reader.communicate()[0].decode().splitlines() == [
        "in: 3 packets, 8 bytes of payload",
        "out: 2 packets, 1000 bytes of payload",
    ]

    writer = attach("near", "-w", "-").stop()
    done = subprocess.run([program], input=writer.stdout, capture_output=True, check=False)
    assert done.returncode == 1 and b"-y LINUX_SLL2" in done.stderr
