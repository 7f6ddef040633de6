# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""A choice of owner that nothing meets yet."""

from harness import ipring


def test_a_cgroup_that_does_not_exist_is_pointed_out(world):
    def is_pointed_out(path):
        done = ipring("attach", "uplink", "--cgroup", path, "--duration", 0.01)
        assert done.returncode == 0, done.stderr
        return f"ipring: there is no cgroup {path} now\n" in done.stderr

    assert is_pointed_out("/system.slice/ngnix.service")
    assert not is_pointed_out(world.containers[0].cgroup)
    assert not is_pointed_out("/")
