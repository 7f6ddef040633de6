# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Keeps a run's cgroup hooks away from the rest of the machine.

To find owners, ipring hooks the root of its cgroup namespace. So whatever starts it first makes a
cgroup, and a namespace with that root. As a command: cgroups.py COMMAND...
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import namedtuple
from pathlib import Path

CLONE_NEWNS, CLONE_NEWCGROUP = 0x20000, 0x2000000
# root: the directory of the namespace's root, under which to make more cgroups.
# outside: an open cgroup.procs. A process that writes "0" to it is beyond ipring's hooks.
Confinement = namedtuple("Confinement", "root outside")


def _mount_points():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    points = [Path(mount[1]) for mount in mounts if mount[2] == "cgroup2"]
    if not points:
        raise OSError("cgroup2 is not mounted")
    return points


def _enter_namespace(points):
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWCGROUP | CLONE_NEWNS):
        raise OSError(ctypes.get_errno(), "cannot make a cgroup namespace")
    subprocess.run(["mount", "--make-rslave", "/"], check=True)
    subprocess.run(["umount", "--lazy", *reversed(points)], check=True)
    # Only now: in the first cgroup namespace, this would reset the machine's own mount options.
    subprocess.run(["mount", "-t", "cgroup2", "cgroup2", points[0]], check=True)


def _kill(cgroup):
    if (cgroup / "cgroup.kill").exists():  # from Linux 5.14
        (cgroup / "cgroup.kill").write_text("1")
        return
    for procs in cgroup.rglob("cgroup.procs"):
        for pid in filter(None, map(int, procs.read_text().split())):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)


def remove(cgroup):
    """Ends the processes in a cgroup and beneath it, and removes them all."""
    _kill(cgroup)
    deadline = time.monotonic() + 60
    while "populated 1" in (cgroup / "cgroup.events").read_text() and time.monotonic() < deadline:
        time.sleep(0.002)
    for directory, _, _ in os.walk(cgroup, topdown=False):
        os.rmdir(directory)


@contextlib.contextmanager
def confined():
    """Moves this process into a new cgroup, and this thread into a namespace with that root."""
    points = _mount_points()
    own = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].rstrip("\n")
    with contextlib.ExitStack() as undo:
        # A descriptor still leads there when the mount has been replaced.
        home_fd = os.open(points[0] / own, os.O_RDONLY)
        undo.callback(os.close, home_fd)
        home = Path(f"/proc/self/fd/{home_fd}")
        made = Path(tempfile.mkdtemp(prefix="ipring.", dir=home))
        undo.callback(remove, made)
        (made / "inside").mkdir()
        (made / "outside").mkdir()
        # The kernel judges a move by the namespace in which the file was opened.
        outside = undo.enter_context(open(made / "outside/cgroup.procs", "wb", buffering=0))
        way_back = undo.enter_context(open(home / "cgroup.procs", "wb", buffering=0))
        (made / "inside/cgroup.procs").write_text("0")
        undo.callback(way_back.write, b"0")
        _enter_namespace(points)
        yield Confinement(points[0], outside)


if __name__ == "__main__":
    with confined():
        sys.exit(subprocess.call(sys.argv[1:]))
