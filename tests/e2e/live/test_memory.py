# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""--memory, and its default under the real limit of a cgroup. test_disk.py has the disks."""

import os
import re
import socket
import struct
import sys

import pytest

from cgroups import memory_limited
from harness import (
    BUILD,
    IPRING,
    KERNEL,
    Listener,
    attach,
    attach_json,
    counts,
    flood,
    ipring,
    only_error,
    sh,
    start,
    status_field,
    wait_until,
)
from packets import UDP, ether, ipv4, tcp, write_pcap

SYNS = 400000
FULL = re.compile(r"memory holds (\d+) conversations; more are summed as other")
needs_owners = pytest.mark.skipif(KERNEL < (6, 1), reason="owners need Linux 6.1")
each_limit = pytest.mark.parametrize("megabytes", [64, 128])


@pytest.fixture(autouse=True)
def worst_case(monkeypatch):
    monkeypatch.setenv("FLOOD_SYN", "1")
    # As on a host whose transparent huge pages are on for all.
    monkeypatch.setenv("GLIBC_TUNABLES", "glibc.malloc.hugetlb=1")


def packets_of(records):
    return sum(record["in_packets"] + record["out_packets"] for record in records)


@needs_owners
@pytest.mark.vm
@each_limit
def test_a_syn_flood_is_summed_and_exported(veth, confinement, megabytes):
    with (
        socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as collector,
        memory_limited(confinement, megabytes) as group,
    ):
        collector.bind(("127.0.0.1", 4739))
        options = "--tcp --process --names --ipfix 127.0.0.1:4739 --interval 600 --format json"
        flows = Listener([IPRING, "flows", "near", *options.split()], preexec_fn=group.enter)
        flood(SYNS, "far")
        flows.stop()
    rows = int(FULL.search(flows.stderr)[1])
    records = flows.packets
    # About 5,000 in 64 MiB. A cgroup is charged ahead for each CPU, so the room varies.
    assert len(records) == rows + 1 > 3000
    assert packets_of(records) == flows.counts.captured == SYNS - flows.counts.dropped


@needs_owners
@each_limit
def test_top_outlives_a_syn_flood(veth, confinement, megabytes):
    keyboard, terminal = os.openpty()
    os.set_blocking(keyboard, False)
    screen = bytearray()

    def shows(text):
        assert top.poll() is None
        try:
            screen.extend(os.read(keyboard, 1 << 16))
        except BlockingIOError:
            return False
        return text in screen

    with memory_limited(confinement, megabytes) as group:
        top = start(
            [IPRING, "top", "near", "--tcp", "--names", "--group", "host", "--interval", "0.5"],
            stdin=terminal,
            stdout=terminal,
            stderr=terminal,
            env={**os.environ, "TERM": "vt100"},
            preexec_fn=group.enter,
        )
        wait_until(lambda: shows(b"quit"))
        flood(SYNS, "far")
        wait_until(lambda: shows(b"memory holds"))
        os.write(keyboard, b"q")
        assert top.wait(60) == 0
    os.close(keyboard)
    os.close(terminal)


def test_the_option_bounds_what_is_resident(veth):
    options = "--tcp --group host --memory 16M --interval 600 --format json"
    flows = Listener([IPRING, "flows", "near", *options.split()])
    flood(SYNS, "far")
    kilobytes = sum(int(status_field(flows.process, name)[0]) for name in ("RssAnon", "RssShmem"))
    assert 4 << 10 < kilobytes < 16 << 10
    assert "4 MiB" in flows.stderr
    assert FULL.search(flows.stop().stderr)
    assert packets_of(flows.packets) == SYNS - flows.counts.dropped


def test_fragments_and_hellos_that_never_end(confinement, tmp_path):
    hello = struct.pack("!BHHI", 22, 0x301, 16000, 1 << 24 | 15996) + b"\3\3" + bytes(32)
    hello += struct.pack("!BH", 0, 15000) + bytes(14000)
    frames = [ether(ipv4(UDP, bytes(8000), id=n, frag=0x2000)) for n in range(2500)]
    frames += [ether(tcp(hello, sport=1 + n, flags=16)) for n in range(2000)]
    source = write_pcap(tmp_path / "in", frames)
    with memory_limited(confinement, 24) as group:
        done = ipring("read", source, "--reassemble", "--names", preexec_fn=group.enter)
    assert done.returncode == 0 and "evicted" in done.stderr, done.stderr
    assert counts(done.stderr).captured == 2000


@pytest.mark.parametrize(("megabytes", "ring"), [(30, "4 MiB"), (64, "16 MiB")])
def test_the_ring_shrinks_only_if_it_must(veth, confinement, megabytes, ring):
    with memory_limited(confinement, megabytes) as group:
        capture = attach("near", "--format", "none", preexec_fn=group.enter)
        flood(SYNS, "far")
        assert f" {ring}" in capture.stop().stderr
    assert capture.counts.captured + capture.counts.dropped == SYNS


def test_a_python_program_fits_beside_its_own_memory(veth, confinement):
    program = """if True:
        import ipring
        own = b"x" * (30 << 20)
        with ipring.Sniffer("near"):
            print("opened")
    """
    with memory_limited(confinement, 64) as group:
        environment = {"PYTHONPATH": str(BUILD / "python")}
        said = sh([sys.executable, "-Bc", program], env=environment, preexec_fn=group.enter)
    assert said == "opened\n"


def test_what_cannot_fit_is_refused(veth, confinement):
    with memory_limited(confinement, 64) as group:
        done = ipring("attach", "near", "-B", "64M", preexec_fn=group.enter)
    only_error(done, 1, "need at least 69 MiB", "the cgroup's limit leaves 6")
    with memory_limited(confinement, 32) as group:
        done = ipring("attach", "near", "--process", preexec_fn=group.enter)
    only_error(done, 1, "need at least", "the cgroup's limit leaves 3")
    only_error(ipring("attach", "near", "-w", "/dev/null", "--memory=2M"), 2, "need at least")


def test_drops_are_refused_where_the_kernels_types_do_not_fit(veth, confinement):
    with memory_limited(confinement, 12) as group:
        done = ipring("attach", "near", "--drops", preexec_fn=group.enter)
    only_error(done, 1, "need at least", "the cgroup's limit leaves")


def test_a_tiny_limit_gives_each_part_its_least(veth, confinement):
    """Owners count 22 MiB in place of 4 for the program itself."""
    with memory_limited(confinement, 16) as group:
        flows = Listener([IPRING, "flows", "near"], preexec_fn=group.enter)
        flood(SYNS, "far")
        assert " 1 MiB buffer" in flows.stop().stderr and FULL.search(flows.stderr)
        refused = ipring("flows", "near", "--process", preexec_fn=group.enter)
    bounded = ipring("flows", "near", "--process", "--memory=1M")
    with_program, least = (int(re.search(r"least (\d+)", d.stderr)[1]) for d in (refused, bounded))
    assert (refused.returncode, with_program - least) == (1, 22)


def test_an_option_above_the_limit_is_lowered(veth, confinement, tmp_path):
    with memory_limited(confinement, 64) as group:
        options = ["-w", tmp_path / "e", "--before=5", "--memory=1G"]
        recorder = attach("near", *options, preexec_fn=group.enter).stop()
        assert re.search(r"the recorder holds \d\d MiB, to fit the cgroup", recorder.stderr)
        flows = Listener([IPRING, "flows", "near", "--memory=1G"], preexec_fn=group.enter).stop()
        assert re.search(r"--memory is lowered to \d\d MiB", flows.stderr)


def test_a_lack_of_address_space_is_named(veth):
    command = ["prlimit", f"--as={100 << 20}", IPRING, "flows", "near"]
    with pytest.raises(AssertionError, match="'ulimit -v' allows only 100 MiB"):
        sh(command, timeout=60)


@needs_owners
def test_sockets_beyond_the_bound_have_no_owner_until_old_ones_go():
    capture = attach_json("lo", "--process", "-B1M", "--memory=24M", "udp port 9")

    def send_from_new_socket(port):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(b"x", ("127.0.0.1", port))

    def has_owner():
        count = len(capture.lines)
        send_from_new_socket(9)
        return "pid" in capture.wait_for_lines(count + 1).packets[-1]

    assert has_owner()
    for _ in range(20000):
        send_from_new_socket(10)
    wait_until(lambda: "sockets beyond the first" in capture.stderr)
    wait_until(has_owner)
    capture.stop()
