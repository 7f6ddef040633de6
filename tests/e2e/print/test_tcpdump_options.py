# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Each option of tcpdump 4.99 works, changes nothing, or is refused with what to use instead."""

import os
import re

import pytest

from harness import IPRING, ROOT, Listener, ipring, only_error, send, sh, tshark
from packets import ether, tcp, udp, write_pcap

VXLAN = bytes.fromhex("0800000000000700") + ether(udp(src="10.7.7.7"))
FRAMES = [ether(tcp(b"hello")), ether(udp(VXLAN, dport=9))]


def read(*words):
    done = ipring("-r", "in.pcap", *words, env={**os.environ, "TZ": "UTC"})
    assert done.returncode == 0, done.stderr
    return done.stdout


def same(words):
    assert read(*words) == read() != ""


def prints(pattern):
    def check(words):
        assert re.search(pattern, read(*words), re.S)
        assert not re.search(pattern, read(), re.S)

    return check


def writes(pattern):
    def check(words):
        assert read(*words) == ""
        (name,) = set(os.listdir()) - {"in.pcap", "filter", "list"}
        assert re.fullmatch(pattern, name)
        assert len(tshark(name, "frame.number")) == len(FRAMES)

    return check


def listens(pattern, lines=2):
    def check(words):
        listener = Listener([IPRING, *words])
        send("far", *FRAMES)
        assert len(listener.stop().lines) == lines
        assert re.search(pattern, listener.stderr)

    return check


def at_once(words):
    listener = Listener([IPRING, "-i", "near", "--latency", 60000, *words])
    send("far", *FRAMES)
    listener.wait_for_lines(len(FRAMES))


def tells(pattern):
    def check(words):
        assert re.search(pattern, sh([IPRING, *words]))

    return check


def refused(instead):
    def check(words):
        only_error(ipring("-r", "in.pcap", *words), 2, words[0][:2], instead)

    return check


ONE_LINE = r"\A[^\n]*\n\Z"
# The spellings of an option, what follows it, and what must happen.
OPTIONS = [
    ("-A", "", prints("hello")),
    ("-b", "", refused("tcpdump -r")),
    ("-B --buffer-size", "2048 -i near", listens("2 MiB")),
    ("-c", "1", prints(ONE_LINE)),
    ("--count", "", refused("--format none")),
    ("-C", "1 -w out", writes(r"out.*")),
    ("-d -dd -ddd", "", refused("tcpdump -d")),
    ("-D --list-interfaces", "", tells(r"near +up +ethernet +\d")),
    ("-e", "", prints("02:00:00:00:00:01")),
    ("-E", "des:secret", refused("tcpdump -r")),
    ("-f", "", same),
    ("-F", "filter", prints(ONE_LINE)),
    ("-G", "3600 -w out-%Y", writes(r"out-20\d\d")),
    ("-h --help", "", tells("Usage")),
    ("--version", "", tells(r"ipring \d")),
    ("-H", "", refused("tcpdump -H")),
    ("-i --interface", "near", listens("on near")),
    ("-I --monitor-mode", "", refused("ipring read")),
    ("--immediate-mode", "", at_once),
    ("-j --time-stamp-type", "host_lowprec -i near", listens("on near")),
    ("-J --list-time-stamp-types", "", tells(r"\Ahost .*\nhost_lowprec ")),
    ("--time-stamp-precision", "nano", prints(r"\A[\d:]+\.\d{9} ")),
    ("--micro", "", same),
    ("--nano", "", prints(r"\A[\d:]+\.\d{9} ")),
    ("-K --dont-verify-checksums", "", same),
    ("-l", "", same),
    ("-L --list-data-link-types", "", refused("-y")),
    ("-m", "module", refused("tcpdump -r")),
    ("-M", "secret", refused("tcpdump -r")),
    ("-n -nn", "", same),
    ("-N", "", same),
    ("-# --number", "", prints(r"\A *1 .*\n *2 ")),
    ("-O --no-optimize", "", same),
    ("-p --no-promiscuous-mode", "", same),
    ("--print", "-w out", same),
    ("-Q --direction", "out -i near", listens("on near", lines=0)),
    ("-q", "", prints(r"\A(?!.*seq=).")),
    ("-r", "in.pcap", tells(r"tcp .*\n.* udp ")),
    ("-S --absolute-tcp-sequence-numbers", "", same),
    ("-s --snapshot-length", "56 --payload", prints("he(?!llo)")),
    ("-T", "vxlan", prints(r"10\.7\.7\.7")),
    ("-T", "rtp", refused("tcpdump -r")),
    ("-t", "", prints(r"\A\D")),
    ("-tt", "", prints(r"\A1700000000\.")),
    ("-ttt -ttttt", "", prints(r"\n *00:00:00\.000001 ")),
    ("-tttt", "", prints(r"\A2023-11-14")),
    ("-u", "", refused("tcpdump -r")),
    ("-U --packet-buffered", "", same),
    ("-v -vv -vvv", "", prints("ttl=64")),
    ("-V", "list", tells(r"\A(.*\n){4}\Z")),
    ("-w", "out", writes("out")),
    ("-W", "2 -C 1 -w out", writes(r"out.*")),
    ("-x -X", "", prints("0x0000: +4500")),
    ("-xx -XX", "", prints("0x0000: +0200")),
    ("-y --linktype", "LINUX_SLL2 -w out", writes("out")),
    ("-z", "gzip -C 1 -w out", writes(r"out.*\.gz")),
    ("-Z --relinquish-privileges", "root", same),
]
CASES = [
    pytest.param([spelling, *rest.split()], check, id=f"{spelling} {rest}".strip())
    for spellings, rest, check in OPTIONS
    for spelling in spellings.split()
]


@pytest.mark.parametrize("words, check", CASES)
def test_option(veth, tmp_path, monkeypatch, words, check):
    monkeypatch.chdir(tmp_path)
    write_pcap(tmp_path / "in.pcap", FRAMES)
    (tmp_path / "filter").write_text("udp")
    (tmp_path / "list").write_text("in.pcap\nin.pcap\n")
    check(words)


def test_the_table_and_the_guide_have_all_of_tcpdumps_options():
    usage = sh("tcpdump --help")
    if "version 4.99.3" not in usage:
        pytest.skip("the table is of tcpdump 4.99.3")
    options = {f"-{letter}" for letter in re.search(r"\[-(\S+)\]", usage)[1]}
    options |= set(re.findall(r"\[ ?(--[a-z-]+|-\w) ?[] a-z]", usage.split("]", 1)[1]))
    assert len(options) > 40
    assert options <= {case.values[0][0] for case in CASES}
    guide = (ROOT / "docs/migrating.md").read_text()
    assert options <= set(re.findall(r"(?<=[` ])-[-\w#]+", guide))
