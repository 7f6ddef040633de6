# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Owners are hooked at the root of the cgroup namespace, however cgroup2 is mounted."""

import os
import tempfile

import pytest

from harness import BUILD, sh

PROGRAM = BUILD / "tests/e2e/programs/cgroup_root"
HIDE = "mount -t tmpfs none /sys/fs/cgroup"
NO_MOUNTING = "setpriv --bounding-set -sys_admin"


@pytest.fixture
def cgroup(confinement):
    child = tempfile.mkdtemp(dir=confinement.root)
    yield child
    os.rmdir(child)


def run_in(cgroup, script):
    """With the cgroup as the root of a new namespace, and the script as process 1."""
    enter = 'echo $$ > "$0/cgroup.procs"; exec unshare -Cmpf --mount-proc sh -ec "$1"'
    return sh(["sh", "-ec", enter, cgroup, script]).strip()


@pytest.mark.parametrize(
    "script",
    [
        f"{PROGRAM}",
        f"{HIDE}; {PROGRAM}",
        f"{HIDE}; mount -t cgroup2 none /sys/fs/cgroup; {NO_MOUNTING} {PROGRAM}",
        f"{HIDE}; mount -t cgroup2 none /sys/fs/cgroup; "
        f"unshare -m sh -ec '{HIDE}; {NO_MOUNTING} {PROGRAM}'; true",
    ],
    ids=["outer mount", "no mount", "own mount", "hidden but from process 1"],
)
def test_the_root_of_the_namespace_is_found(cgroup, script):
    assert run_in(cgroup, script) == str(os.stat(cgroup).st_ino)


def test_a_cgroup_above_the_namespace_is_not_taken_instead(cgroup):
    said = run_in(cgroup, f"{NO_MOUNTING} {PROGRAM}")
    assert said.startswith("cannot tell owners: ") and "CAP_SYS_ADMIN" in said


def test_a_root_that_cannot_be_read_is_not_called_unmounted(cgroup):
    os.chmod(cgroup, 0o300)
    as_owner = "setpriv --bounding-set -sys_admin,-dac_override,-dac_read_search"
    # By a descriptor, since the build may lie in another user's directory.
    command = f"{as_owner} /proc/self/fd/3 3<{PROGRAM}"
    said = run_in(cgroup, f"{HIDE}; mount -t cgroup2 none /sys/fs/cgroup; {command}")
    assert said == "cannot tell owners: cannot open the root of cgroup2: Permission denied"
