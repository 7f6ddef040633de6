# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Keeps a run's cgroup hooks away from the rest of the machine.

To find owners, ipring hooks the root of its cgroup namespace. So whatever starts it first makes a
cgroup, and a namespace with that root. As a command: cgroups.py COMMAND...
"""

import contextlib
import ctypes
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import unittest
from collections import namedtuple
from pathlib import Path

CLONE_NEWNS, CLONE_NEWCGROUP = 0x20000, 0x2000000
# root: the directory of the namespace's root, under which to make more cgroups.
# outside: an open cgroup.procs. A process that writes "0" to it is beyond ipring's hooks.
# origin: where the run was before, which is where a Controlled cgroup is made.
Confinement = namedtuple("Confinement", "root outside origin")
# Descriptors of the cgroup namespace and of the cgroup2 mount, and the text of /proc/self/cgroup.
Origin = namedtuple("Origin", "namespace mount memberships")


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
    memberships = Path("/proc/self/cgroup").read_text()
    own = memberships.rpartition("0::/")[2].rstrip("\n")
    with contextlib.ExitStack() as undo:
        # A descriptor still leads there when the mount has been replaced.
        origin = Origin(
            os.open("/proc/thread-self/ns/cgroup", os.O_RDONLY),
            os.open(points[0], os.O_RDONLY),
            memberships,
        )
        undo.callback(os.close, origin.namespace)
        undo.callback(os.close, origin.mount)
        home = Path(f"/proc/self/fd/{origin.mount}") / own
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
        yield Confinement(points[0], outside, origin)


def _parent_with(controller, origin):
    """Version 2 gives no controller to the children of a cgroup with processes, but the root's."""
    top = Path(f"/proc/self/fd/{origin.mount}")
    place = top / origin.memberships.rpartition("0::/")[2].rstrip("\n")
    while controller not in (place / "cgroup.subtree_control").read_text().split():
        if place == top:
            (top / "cgroup.subtree_control").write_text(f"+{controller}")
        else:
            place = place.parent
    return place


class Controlled:
    """A new cgroup with a controller, on whichever version has that. For a 'with' statement."""

    def __init__(self, confinement, controller):
        self.confinement, self.controller = confinement, controller
        own = re.search(rf"^\d+:{controller}:/(.*)", confinement.origin.memberships, re.MULTILINE)
        self.is_v1 = bool(own)
        if own:
            parent = Path("/sys/fs/cgroup", controller, own[1])
            if not parent.is_dir():
                raise unittest.SkipTest(f"the cgroup controller '{controller}' is not mounted")
        else:
            parent = _parent_with(controller, confinement.origin)
        self.path = Path(tempfile.mkdtemp(prefix="ipring.", dir=parent))

    def enter(self):
        """A preexec_fn. As in a container, the process sees this cgroup as the root."""
        if ctypes.CDLL(None, use_errno=True).setns(self.confinement.origin.namespace, 0):
            raise OSError(ctypes.get_errno(), "cannot return to the first cgroup namespace")
        (self.path / "cgroup.procs").write_text("0")
        _enter_namespace(_mount_points())
        if self.is_v1:
            point = f"/sys/fs/cgroup/{self.controller}"
            subprocess.run(["umount", "--lazy", point], check=True)
            subprocess.run(["mount", "-tcgroup", "-o", self.controller, "none", point], check=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        deadline = time.monotonic() + 60
        while (self.path / "cgroup.procs").read_text() and time.monotonic() < deadline:
            _kill(self.path)
            time.sleep(0.002)
        self.path.rmdir()


def memory_limited(confinement, megabytes):
    """Without swap, so that a process that takes more is killed."""
    group, limit = Controlled(confinement, "memory"), str(megabytes << 20)
    if group.is_v1:
        settings = {"limit_in_bytes": limit, "swappiness": "0"}
    else:
        settings = {"max": limit, "swap.max": "0"}
    for name, value in settings.items():
        if (group.path / f"memory.{name}").exists():
            (group.path / f"memory.{name}").write_text(value)
    return group


if __name__ == "__main__":
    with confined():
        sys.exit(subprocess.call(sys.argv[1:]))
