# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""A network namespace named by the id of a process in it."""

from harness import IPRING, attach_json, connect_namespace, ids, ipring, only_error, send, sh
from packets import numbered


def test_a_pid_is_watched_until_its_process_ends():
    there = connect_namespace()
    listener = attach_json("far", "--netns", there.pid)
    send("near", *numbered(2))
    listener.wait_for_lines(2)
    there.process.kill()
    assert ids(listener.wait(1).packets) == [0, 1]
    assert f"{there.path} is gone" in listener.stderr


def test_list_and_detach_take_a_pid():
    there = connect_namespace()
    assert "far" in sh([IPRING, "-D", "--netns", there.pid])
    filters = [*there.enter, "tc", "filter", "show", "dev", "far", "ingress"]
    listener = attach_json("far", "--netns", there.pid, "--hook", "clsact")
    listener.process.kill()
    listener.process.wait()
    assert sh(filters)
    sh([IPRING, "detach", "far", "--netns", there.pid])
    assert not sh(filters)


def test_a_name_of_digits_comes_before_the_pid():
    script = """
        mount -t tmpfs run /run
        ip netns add $1
        ip -n $1 link add named type veth
        "$0" -D --netns $1
    """
    listed = sh(["unshare", "-m", "sh", "-ec", script, IPRING, connect_namespace().pid])
    assert "named" in listed and "far" not in listed


def test_a_pid_that_nobody_has():
    done = ipring("attach", "lo", "--netns", 1 << 23)
    only_error(done, 1, f"no network namespace or process {1 << 23}")
