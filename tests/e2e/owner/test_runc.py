# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Containers that runc starts, in the test's own cgroup and network namespaces."""

import json
import os
import shutil
import socket
import subprocess

import pytest

from harness import IPRING, Terminal, attach_json, ipring, read_json
from owner_comments import ID
from owners import PATIENT, owner_of

DOCKER = f"/system.slice/docker-{ID}.scope"
HOSTILE = '\x1b[2J "\\'
# runc sees only the test's part of the hierarchy, also on a host that has cgroup v1 as well.
RUN = """
mount --bind "$1" /sys/fs/cgroup &&
exec runc --root "$2/state" run --no-new-keyring --bundle "$2" test
"""


@pytest.fixture
def runc(world, tmp_path):
    """Runs a command of bash in a container behind NAT, whose files are the host's /usr."""
    if not shutil.which("runc"):
        pytest.skip("runc is not installed")
    namespaces = [{"type": kind} for kind in ("pid", "mount", "uts", "ipc", "cgroup")]
    namespaces.append({"type": "network", "path": world.containers[0].path})
    (tmp_path / "rootfs").mkdir()
    for name in ("bin", "lib", "lib64"):
        (tmp_path / "rootfs" / name).symlink_to(f"usr/{name}")

    def run(command, cgroup=DOCKER, hostname="pod"):
        world.cgroup(cgroup)
        config = {
            "ociVersion": "1.0.2",
            "root": {"path": "rootfs"},
            "hostname": hostname,
            "process": {
                "args": ["/bin/bash", "-c", command],
                "cwd": "/",
                "user": {"uid": 33, "gid": 33},
            },
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
                {"destination": "/usr", "source": "/usr", "options": ["bind", "ro"]},
            ],
            "linux": {"cgroupsPath": cgroup, "namespaces": namespaces},
        }
        (tmp_path / "config.json").write_text(json.dumps(config))
        words = ["unshare", "-m", "sh", "-c", RUN, "sh", world.confinement.root, tmp_path]
        return subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)

    if (trial := run("true")).returncode:
        pytest.skip(f"runc cannot start a container here: {trial.stderr}")
    return run


def test_a_container_has_its_own_hostname(world, runc, tmp_path):
    cases = [
        (DOCKER, "web-7d4b9", {"container": ID, "hostname": "web-7d4b9"}),
        (DOCKER, ID[:12], {"container": ID}),
        (DOCKER, socket.gethostname(), {"container": ID}),
        (DOCKER, HOSTILE, {"container": ID, "hostname": HOSTILE}),
        ("/lxc.payload.db", "db", {"container": "db"}),
        ("/system.slice/plain.service", "private", {}),
    ]
    path = tmp_path / "stored"
    whole = attach_json("uplink", "--uid", 33, "-w", path, "--print", *PATIENT, "udp")
    chosen = attach_json("uplink", "--container", "web-7d4b9", "--container", "db", *PATIENT, "udp")
    for port, (cgroup, hostname, _) in enumerate(cases, 1000):
        done = runc(f"echo >/dev/udp/{world.internet.address[4]}/{port}", cgroup, hostname)
        assert done.returncode == 0, done.stderr
    live = [owner_of(packet) for packet in whole.stop().packets]
    assert [owner_of(packet) for packet in read_json(path)] == live
    rows = ipring("flows", "-r", path, "--process", "--format=json").stdout.splitlines()
    rows = sorted(map(json.loads, rows), key=lambda row: row["remote_port"])
    assert [owner_of(row) for row in rows] == live
    assert all(owner.pop("pid") not in (1, os.getpid()) for owner in live)
    assert live == [{"comm": "bash", "uid": 33, "cgroup": path, **keys} for path, _, keys in cases]
    assert [packet["dport"] for packet in chosen.stop().packets] == [1000, 1004]
    assert [packet["dport"] for packet in read_json(path, "--container", HOSTILE)] == [1003]


def test_the_screen_shows_and_finds_a_container_by_its_hostname(world, runc, tmp_path):
    long, other = "checkout-7d4b9c6f5-x2k8p", "/lxc.payload.db"
    with Terminal(tmp_path, f"{IPRING} top uplink --interval 0.2 udp") as terminal:
        terminal.shows("q quit")
        terminal.run("send-keys", "a")
        for port, (cgroup, hostname) in enumerate([(DOCKER, long), (other, HOSTILE)], 1000):
            done = runc(f"echo >/dev/udp/{world.internet.address[4]}/{port}", cgroup, hostname)
            assert done.returncode == 0, done.stderr
        terminal.shows("checkout-7", r"\x1b[2J", "1-2 of 2", without=ID[:12])
        terminal.run("send-keys", "O")
        terminal.shows(long, "1-2 of 2")
        for word in "x2k8p", ID[:12]:
            terminal.run("send-keys", "/", word, "Enter")
            terminal.shows(f"search: {word}", long, "1-1 of 1")
            terminal.run("send-keys", "Escape")
            terminal.shows("1-2 of 2")
