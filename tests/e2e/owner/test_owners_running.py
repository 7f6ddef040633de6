# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What finding owners needs, where it can run, and what it leaves behind."""

import ctypes
import json
import os
import re
import struct
from pathlib import Path

import pytest

import harness
from harness import (
    SLOWDOWN,
    Listener,
    attach_json,
    ipring,
    only_error,
    sh,
    status_field,
    wait_until,
)
from owners import (
    NOBODY,
    UDP,
    assert_owned,
    bound,
    carrying,
    connected,
    identity,
    owner_of,
    transfer,
)
from puppets import checked, libc

CLONE_NEWPID = 0x20000000


def send_datagram(world, puppet, size=200):
    far = bound(world.internet.puppet("remote"), 4, UDP)
    transfer(connected(puppet, 4, UDP, world.internet, far.port), far, size)


def _unshare_pids():
    checked(libc.unshare(CLONE_NEWPID))


def first_of_a_pid_namespace(world):
    parent = world.host.puppet("parent")
    parent.call(_unshare_pids)
    return parent.fork("init")


def test_a_pid_is_the_one_that_ipring_sees(world):
    inner, outer = first_of_a_pid_namespace(world), world.host.puppet("outer")
    from_outside = attach_json("uplink", "--process", "udp")
    own = os.open("/proc/self/ns/pid", os.O_RDONLY)
    with open(f"/proc/{inner.pid}/ns/pid", "rb") as namespace:
        checked(libc.setns(namespace.fileno(), CLONE_NEWPID))
    try:
        command = [harness.IPRING, "attach", "uplink", "--process", "--format", "json", "udp"]
        from_inside = Listener(["unshare", "--mount-proc", *command])
    finally:
        checked(libc.setns(own, CLONE_NEWPID))
        os.close(own)
    send_datagram(world, inner, 200)
    send_datagram(world, outer, 400)
    assert list(map(owner_of, from_outside.stop().packets)) == [identity(inner), identity(outer)]
    of_inner, of_outer = from_inside.stop().packets
    assert owner_of(of_inner) == {**identity(inner), "pid": 1}
    assert "pid" not in of_outer


def test_a_process_beyond_the_cgroup_namespace_has_no_owner(world):
    stranger = world.host.puppet("stranger")
    stranger.call(os.write, stranger.give(world.confinement.outside.fileno()), b"0")
    capture = attach_json("uplink", "--process", "udp")
    send_datagram(world, stranger)
    assert_owned(capture.stop().packets, {}, ["out"])


@pytest.mark.vm
@pytest.mark.alone
def test_nothing_stays_after_kill(world):
    def loaded(kind):
        return {entry["id"] for entry in json.loads(sh(f"bpftool -j {kind} show"))}

    def hooks():
        return sh(f"bpftool cgroup tree {world.confinement.root}").count("cgroup_")

    capture = attach_json("uplink", "--process")
    client = world.host.puppet("client")
    send_datagram(world, client)
    held = "".join(
        path.read_text() for path in Path(f"/proc/{capture.process.pid}/fdinfo").iterdir()
    )
    ids = {k: set(map(int, re.findall(rf"{k}_id:\s+(\d+)", held))) for k in ("link", "prog", "map")}
    assert hooks() and ids["link"]
    capture.process.kill()
    capture.process.wait()
    wait_until(lambda: not hooks() and not ids["link"] & loaded("link"))
    send_datagram(world, client)


def test_no_hook_is_one_that_cilium_clears(world):
    """Its agent does not start beside another program's link on one of those."""
    attach_json("uplink", "--process")
    hooks = json.loads(sh(f"bpftool -j cgroup show {world.confinement.root}"))
    assert {hook["attach_type"].removeprefix("cgroup_inet_") for hook in hooks} == {
        "sock_create",
        "ingress",
        "egress",
    }


def _bpf(command, attributes):
    number = {"x86_64": 321, "aarch64": 280}[os.uname().machine]
    return checked(libc.syscall(number, command, attributes, len(attributes)))


def test_a_hook_that_another_program_has_to_itself(world):
    load, attach, detach, cgroup_skb, egress = 5, 8, 9, 8, 1
    allow = ctypes.create_string_buffer(struct.pack("BBhiBBhi", 0xB7, 0, 0, 1, 0x95, 0, 0, 0))
    licence = ctypes.create_string_buffer(b"GPL")
    addresses = map(ctypes.addressof, (allow, licence))
    program = _bpf(load, struct.pack("IIQQ", cgroup_skb, 2, *addresses))
    cgroup = os.open(world.confinement.root, os.O_RDONLY)
    hook = struct.pack("III", cgroup, program, egress)
    # An earlier test's links go a moment after its capture, and then the hook is free.
    wait_until(lambda: "egress" not in sh(f"bpftool cgroup show {world.confinement.root}"))
    _bpf(attach, hook)
    try:
        only_error(ipring("attach", "uplink", "--process"), 1, "another program has a hook")
    finally:
        _bpf(detach, hook)
        os.close(cgroup)
        os.close(program)


def test_a_lone_packet_comes_within_the_latency(world):
    """The wait for an owner takes a second of it at most, which leaves room for a busy machine."""
    seconds = min(5 * SLOWDOWN, 60)
    capture = attach_json("uplink", "--process", "--latency", int(1000 * seconds), "udp")
    client = world.host.puppet("client")
    send_datagram(world, client)
    wait_until(lambda: capture.lines, seconds / SLOWDOWN)
    assert_owned(capture.stop().packets, identity(client), ["out"])


@pytest.mark.usefixtures("public")
@pytest.mark.parametrize("option", ["--process", "--pid=1"])
def test_without_privileges(veth, option):
    only_error(ipring("attach", "near", option, user=NOBODY), 1, "sudo")


@pytest.mark.vm
@pytest.mark.usefixtures("under_sudo")
def test_after_giving_up_root(world):
    """The cgroup is new, closed to other users, and gone before its packet is printed."""
    capture = attach_json("uplink", "--process", "udp")
    assert status_field(capture.process, "Uid") == [str(NOBODY)] * 4
    directory = world.cgroup("/private.slice/job.scope")
    directory.parent.chmod(0o700)
    client = world.host.puppet("client", "/private.slice/job.scope")
    owner = identity(client)
    send_datagram(world, client)
    client.kill()
    directory.rmdir()
    assert_owned(carrying(capture.stop().packets, 200), owner, ["out"])
