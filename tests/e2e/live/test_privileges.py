# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What ipring needs, and what it gives up."""

import os
import subprocess
from pathlib import Path

import pytest

import harness
from harness import (
    Listener,
    add_veth,
    attach,
    each_tc_hook,
    ipring,
    only_error,
    send,
    sh,
    start,
    status_field,
    wait_until,
)
from packets import ether, numbered, udp, write_pcap

NOBODY = 65534
CAP_NET_ADMIN = 1 << 12
pytestmark = pytest.mark.vm


def assert_keeps_only(process, kept, bounding=0):
    """Of every thread, since each has privileges of its own."""
    expected = {"CapPrm": kept, "CapEff": kept, "CapBnd": bounding, "CapInh": 0, "CapAmb": 0}
    expected["NoNewPrivs"] = 1
    for task in Path(f"/proc/{process.pid}/task").iterdir():
        fields = dict(line.split(":", 1) for line in (task / "status").read_text().splitlines())
        assert {name: int(fields[name], 16) for name in expected} == expected


@each_tc_hook
@pytest.mark.parametrize(
    "command", ["attach near", "attach any", "top near", "attach near -Z nobody"]
)
def test_root_keeps_only_what_it_needs(veth, hook, command):
    inherit = ["setpriv", "--inh-caps=+net_admin,+chown", "--ambient-caps=+net_admin,+chown"]
    listener = Listener([*inherit, harness.IPRING, *command.split(), "--hook", hook])
    send("far", ether(udp()))
    listener.wait_for_lines(1)
    assert_keeps_only(
        listener.process, CAP_NET_ADMIN if hook == "clsact" or "any" in command else 0
    )
    listener.stop()
    assert "clsact" not in sh("tc qdisc show dev near")


def test_root_reads_a_file_with_no_capability(tmp_path):
    reader = start([harness.IPRING, "read", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    reader.stdin.write(write_pcap(tmp_path / "in", numbered(1)).read_bytes())
    reader.stdin.flush()
    assert b" udp " in reader.stdout.readline()
    assert_keeps_only(reader, 0)


def test_without_privileges(veth, public):
    only_error(ipring("attach", "near", user=NOBODY), 1, "sudo", "CAP_BPF", "CAP_NET_ADMIN")
    only_error(ipring("bench", user=NOBODY), 1, "sudo")
    assert (
        len(ipring("read", write_pcap(public / "in", numbered(2)), user=NOBODY).stdout.splitlines())
        == 2
    )


@each_tc_hook
def test_the_documented_capabilities_are_enough(veth, public, hook):
    capabilities = "+bpf,+net_admin,+perfmon"
    become = [
        "setpriv",
        f"--reuid={NOBODY}",
        f"--inh-caps={capabilities}",
        f"--ambient-caps={capabilities}",
    ]
    listener = Listener([*become, harness.IPRING, "attach", "near", "--hook", hook, "udp[20] = 0"])
    bounding = int(status_field(start(["sleep", "60"]), "CapBnd")[0], 16)
    assert_keeps_only(listener.process, CAP_NET_ADMIN if hook == "clsact" else 0, bounding)
    send("far", ether(udp(bytes(20))))
    assert listener.stop().counts.captured == 1 and "clsact" not in sh("tc qdisc show dev near")


@each_tc_hook
def test_under_sudo_it_becomes_the_user(veth, public, under_sudo, hook):
    (existing := public / "existing").touch()
    new, old = (attach("near", "--hook", hook, "-w", path) for path in (public / "new", existing))
    assert status_field(new.process, "Uid") == status_field(new.process, "Gid") == [str(NOBODY)] * 4
    assert int(status_field(new.process, "CapPrm")[0], 16) == (
        CAP_NET_ADMIN if hook == "clsact" else 0
    )
    send("far", ether(udp()))
    assert new.stop().counts.captured == old.stop().counts.captured == 1
    assert ((public / "new").stat().st_uid, existing.stat().st_uid) == (0, 0)
    assert "clsact" not in sh("tc qdisc show dev near")


@each_tc_hook
def test_hotplug_works_as_the_user(under_sudo, hook):
    listener = attach("any", "--hook", hook)
    add_veth("near", "far")
    wait_until(lambda: send("far", ether(udp())) or listener.lines)


def test_rotation_needs_a_directory_of_the_user(veth, public, under_sudo):
    only_error(
        ipring("attach", "near", "-w", public / "out", "-C", "1K"), 1, str(public), "-Z USER"
    )
    assert not (public / "out").exists()
    attach("near", "-w", public / "root", "-C", "1K", "-Z", "root").stop()
    os.chown(public, NOBODY, NOBODY)
    writer = attach("near", "-w", public / "out", "-C", "1K")
    send("far", *numbered(30))
    writer.stop()
    assert [(public / name).stat().st_uid for name in ("root", "out", "out1")] == [
        0,
        NOBODY,
        NOBODY,
    ]
