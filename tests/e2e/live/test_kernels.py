# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Each option changes the program that the verifier sees, and each kernel has its own verifier."""

import subprocess

import pytest

from harness import IPRING, KERNEL, Terminal, attach_json, ids, ipring, only_error, send
from owners import UDP, assert_owned, bound, carrying, connected, identity, shared, transfer
from packets import ether, udp

pytestmark = pytest.mark.core
DETAILS = "--family all -e -v --dns --reassemble --checksums"
OPTIONS = {
    "plain": "",
    "whole": "-s 0",
    "filter": "udp",
    "details": DETAILS,
    "everything": f"{DETAILS} --names --tunnels udp",
}


@pytest.mark.parametrize("hook", ["auto", "xdp-generic"])
@pytest.mark.parametrize("name", OPTIONS)
def test_each_option_at_tc_and_xdp(veth, hook, name):
    listener = attach_json("near", "--hook", hook, *OPTIONS[name].split())
    send("far", ether(udp(id=7)))
    assert ids(listener.wait_for_lines(1).stop().packets) == [7]


def test_a_child_that_writes_to_its_parents_socket_is_one_of_its_users(world):
    """Which takes the arguments of its system call, from registers that each CPU names its way."""
    capture = attach_json("uplink", "--process", "udp")
    far, parent = bound(world.internet.puppet("remote"), 4, UDP), world.host.puppet("parent")
    near = connected(parent, 4, UDP, world.internet, far.port)
    transfer(near, far, 200)
    capture.wait_for_lines(1)
    child = parent.fork("child")
    transfer(near.held_by(child), far, 400)
    packets = capture.stop().packets
    assert_owned(carrying(packets, 200), identity(parent), ["out"])
    assert_owned(carrying(packets, 400), shared(identity(parent), identity(child)), ["out"])


@pytest.mark.skipif(KERNEL >= (5, 11), reason="only Linux 5.10 counts BPF as locked memory")
def test_the_limit_on_locked_memory_is_named(veth):
    limited = ["prlimit", "--memlock=1000000", "setpriv", "--bounding-set=-sys_resource"]
    command = [*limited, IPRING, "attach", "near", "--duration", "0.1"]
    only_error(subprocess.run(command, capture_output=True, text=True), 1, "ulimit -l")


@pytest.mark.skipif(KERNEL >= (5, 14), reason="this kernel may tell owners")
def test_without_owners_only_top_runs_on(veth, tmp_path):
    only_error(ipring("attach", "near", "--process"), 1, "Linux 6.1")
    with Terminal(tmp_path, f"{IPRING} top near") as terminal:
        terminal.shows("cannot tell owners", "Linux 6.1", "q quit")
        terminal.run("send-keys", "a")
        send("far", ether(udp()))
        terminal.shows("1-1 of 1")
