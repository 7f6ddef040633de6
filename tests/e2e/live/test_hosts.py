# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Hosts that are set up in unusual ways."""

import os
import subprocess
import time

import pytest

from harness import (
    BUILD,
    HAS_TCX,
    IPRING,
    Listener,
    allow_big_tcp,
    attach,
    only_error,
    send,
    send_offloaded,
)
from packets import ether, numbered, tcp, udp

pytestmark = pytest.mark.vm


@pytest.mark.parametrize("size", [65400, 65496, 100_000, 200_000])
def test_xdp_takes_frames_above_64_kib(tmp_path, size):
    if size > 65536 and not HAS_TCX:
        pytest.skip("this kernel's packet sockets send no such frame")
    allow_big_tcp("lo")
    payload = os.urandom(size)
    writer = attach("lo", "--hook", "xdp-generic", "-w", tmp_path / "out", "dst port 443")
    send_offloaded("lo", ether(tcp(length=0)) + payload, segment_size=1448)
    assert writer.stop().counts == (1, 1, 0, 0)
    assert payload in (tmp_path / "out").read_bytes()


def with_mounts(script):
    return ["unshare", "-m", "sh", "-c", f'{script} && exec "$@"', "sh", IPRING]


def test_cpu_numbers_with_gaps(veth, tmp_path):
    cpus = sorted(os.sched_getaffinity(0))
    (tmp_path / "possible").write_text(f"{cpus[-1]}\n")
    bind = f"mount --bind {tmp_path}/possible /sys/devices/system/cpu/possible"
    listener = Listener([*with_mounts(bind), "attach", "near"])
    os.sched_setaffinity(0, cpus[-1:])
    try:
        send("far", *numbered(3))
    finally:
        os.sched_setaffinity(0, cpus)
    assert listener.stop().counts == (3, 3, 0, 0)


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def test_without_sys(veth):
    only_error(run(*with_mounts("mount -t tmpfs none /sys"), "attach", "near"), 1, "/sys mounted")


@pytest.mark.parametrize("options", ["--boottime 1000", "--boottime 1000 --fork --kill-child"])
def test_times_in_a_time_namespace(veth, options):
    listener = Listener(["unshare", "-T", *options.split(), IPRING, "attach", "near", "-ttc1"])
    before = time.time()
    send("far", ether(udp()))
    after = time.time()
    assert before - 0.01 < float(listener.wait().lines[0].split()[0]) < after + 0.01


def test_in_a_user_namespace():
    # By a relative path, since root there cannot pass through a private home directory.
    done = run("env", "-C", BUILD, "unshare", "-Urn", "./ipring", "attach", "lo")
    only_error(done, 1, "user namespace")


def test_after_unshare_without_a_fork(veth):
    listener = Listener(["unshare", "--pid", IPRING, "attach", "near", "-c1"])
    send("far", ether(udp()))
    assert listener.wait().counts == (1, 1, 0, 0)
