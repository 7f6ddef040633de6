# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What -w does to a file that is already there, and to whom a new one belongs."""

import gzip
import lzma
import os
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from harness import (
    IPRING,
    attach,
    ids,
    in_shell,
    ipring,
    only_error,
    read_json,
    send,
    sh,
    start,
    wait_until,
    wait_until_it_catches,
)
from packets import ether, numbered, write_pcap

USER, OTHER = 65534, 1234


@pytest.fixture(autouse=True, params=["root", "sudo"])
def caller(request, not_under_sudo, tmp_path, monkeypatch):
    """Returns the id of whoever starts ipring, in a directory that only root can write."""
    tmp_path.chmod(0o755)
    monkeypatch.chdir(tmp_path)
    if request.param == "root":
        return 0
    for name in ("SUDO_UID", "SUDO_GID"):
        monkeypatch.setenv(name, str(USER))
    return USER


def precious(name, owner=0):
    (path := Path(name)).write_text("precious")
    path.chmod(0o644)
    os.chown(path, owner, owner)
    return path


def link(name, text, owner):
    os.symlink(text, name)
    os.lchown(name, owner, owner)


def is_untouched(path):
    return path.read_text() == "precious" and path.stat().st_mode & 0o777 == 0o644


def test_what_another_user_planted_is_refused(veth):
    theirs, roots = precious("file", OTHER), precious("conf")
    os.mkfifo("pipe")
    os.chown("pipe", OTHER, OTHER)
    link("link", "conf", OTHER)
    link("dangling", "new", OTHER)
    link("directory", ".", OTHER)
    link("to-file", "file", 0)
    link("to-link", "link", 0)
    for name in ("file", "pipe", "link", "dangling", "directory/conf", "to-file", "to-link"):
        only_error(ipring("attach", "near", "-c1", "-w", name), 1, name, f"user {OTHER}")
    assert is_untouched(theirs) and is_untouched(roots) and not os.path.exists("new")


def test_a_hard_link_in_a_shared_directory_is_refused(veth):
    conf = precious("conf")
    os.mkdir("shared")
    os.chmod("shared", 0o1777)
    os.link("conf", "shared/out")
    only_error(ipring("attach", "near", "-w", "shared/out"), 1, "hard link")
    assert is_untouched(conf)


def test_a_link_leads_only_where_its_owner_may_write(veth, caller):
    conf, own = precious("conf"), precious("own", caller)
    link("to-conf", "conf", USER)
    link("to-own", own.absolute(), caller)
    only_error(ipring("attach", "near", "-w", "to-conf"), 1, f"user {USER}")
    attach("near", "-w", "to-own").stop()
    assert is_untouched(conf) and read_json(own) == [] and os.path.islink("to-own")


def test_a_loop_of_links_is_an_error(veth):
    link("loop", "loop", 0)
    only_error(ipring("attach", "near", "-w", "loop"), 1, "levels of symbolic links")


def test_a_new_file_is_the_callers_only_in_the_callers_directory(veth, caller):
    os.mkdir("own")
    os.chown("own", caller, caller)
    existing = precious("existing")
    for name, owner in [("new", 0), ("own/new", caller), (existing, 0)]:
        writer = attach("near", "-w", name)
        send("far", *numbered(3))
        writer.stop()
        status = os.stat(name)
        assert (status.st_uid, status.st_mode & 0o777, len(read_json(name))) == (owner, 0o600, 3)


@pytest.mark.parametrize("group, given", [(USER, True), (0, False)])
def test_the_callers_groups_count_and_not_roots(caller, group, given):
    os.mkdir("shared")
    os.chown("shared", 0, group)
    os.chmod("shared", 0o775)
    done = ipring("read", write_pcap("in", numbered(1)), "-wshared/new", extra_groups=[0])
    assert done.returncode == 0 and os.stat("shared/new").st_uid == (caller if given else 0)


def test_a_failed_start_changes_nothing():
    conf = precious("conf")
    os.mkdir("theirs", 0o700)
    os.chown("theirs", OTHER, OTHER)
    Path("damaged").write_bytes(b"\n\r\r\n" + bytes(40))
    for source in ("-", "damaged"):
        for name in ("conf", "new", "theirs/new"):
            assert ipring("read", source, "-w", name, input="junkjunk").returncode == 1
    assert is_untouched(conf) and sorted(os.listdir()) == ["conf", "damaged", "theirs"]
    assert os.listdir("theirs") == []


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"])
def test_a_descriptor_can_be_named(name):
    write_pcap("in", numbered(3))
    script = f"{IPRING} read in -w {name} | {IPRING} read -"
    assert len(sh(["sh", "-c", script]).splitlines()) == 3


@pytest.mark.parametrize(
    "script",
    [
        "cat f | ipring read - -w f",
        "cat f | ipring read - -6 -c 1 -w f",
        "cat f | ipring read - ./g port 9 -w f",
        "ipring read <(cat g) <(cat f) -c 3 -w f",
        "cat f > pipe & ipring read pipe -w f",
    ],
)
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_target_is_refused_if_it_comes_through_a_pipe(script, pack):
    frames = [*numbered(5000, bytes(500)), ether(bytes(28), kind=0x806)]
    whole = pack(write_pcap(Path("f"), frames).read_bytes())
    Path("f").write_bytes(whole)
    write_pcap("g", numbered(7))
    os.mkfifo("pipe")
    only_error(in_shell(script), 2, "f is the file that is being read")
    assert Path("f").read_bytes() == whole and sorted(os.listdir()) == ["f", "g", "pipe"]


@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress])
def test_a_pipe_does_not_replace_a_compressed_target(pack):
    """The pipe brings what zcat or xzcat would make of it."""
    whole = pack(write_pcap(Path("plain"), numbered(100)).read_bytes())
    Path("f").write_bytes(whole)
    only_error(in_shell("cat plain | ipring read - -c 5 -w f"), 2, "f is compressed")
    assert Path("f").read_bytes() == whole and sorted(os.listdir()) == ["f", "plain"]


@pytest.mark.parametrize(
    "earlier",
    [
        "ipring read big -c 200 -w sample",
        "ipring read big -c 2000 -w sample",
        "head -c 1000000 big > sample",
        "cat big big > sample",
        "editcap -t 5 big sample",
    ],
)
@pytest.mark.parametrize("source", ["cat big | ipring read -", "ipring read <(cat big)"])
def test_any_other_pipe_replaces_the_target(earlier, source):
    """However much of the two is alike."""
    write_pcap("in", numbered(3000, bytes(500)))
    assert in_shell(f"ipring read in -w - > big && {earlier}").returncode == 0
    for count in (2500, 200, 200):
        assert in_shell(f"{source} -c {count} -w sample").returncode == 0
        assert ids(read_json("sample")) == list(range(count))
    assert sorted(os.listdir()) == ["big", "in", "sample"]


def waiting_for_a_pipe(first_bytes):
    process = start([IPRING, "read", "-", "-wf"], stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdin.write(first_bytes)
    process.stdin.flush()
    wait_until_it_catches(process, signal.SIGHUP)
    return process


@pytest.mark.parametrize("brought", [0, 1000])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_stop_while_the_pipe_may_be_the_target_changes_nothing(stop, brought):
    whole = write_pcap(Path("f"), numbered(100)).read_bytes()
    process = waiting_for_a_pipe(whole[:brought])
    process.send_signal(stop)
    assert process.wait(30) == 0 and b"f is unchanged" in process.stderr.read()
    assert Path("f").read_bytes() == whole and os.listdir() == ["f"]


def test_a_request_for_statistics_does_not_end_the_wait_for_a_pipe():
    precious("f")
    process = waiting_for_a_pipe(b"")
    process.send_signal(signal.SIGUSR1)
    process.communicate(write_pcap(Path("in"), numbered(3)).read_bytes(), timeout=30)
    assert process.returncode == 0 and ids(read_json("f")) == [0, 1, 2]


def test_one_writer_may_feed_two_named_pipes():
    precious("f")
    write_pcap("in", numbered(3))
    assert in_shell("mkfifo p q; tee p > q < in & timeout 20 ipring read p q -w f").returncode == 0
    assert sorted(ids(read_json("f"))) == [0, 0, 1, 1, 2, 2]


@pytest.mark.parametrize("blocking", [True, False])
@pytest.mark.parametrize("kind", ["pipe", "socket"])
def test_a_long_stream_replaces_the_target_whole(kind, blocking):
    precious("f")
    whole = write_pcap(Path("in"), numbered(10_000, bytes(500))).read_bytes()
    theirs, ours = os.pipe() if kind == "pipe" else (end.detach() for end in socket.socketpair())
    os.set_blocking(theirs, blocking)
    process = start([IPRING, "read", "-", "-wf"], stdin=theirs)
    os.close(theirs)
    with open(ours, "wb") as stream:
        stream.write(whole)
    assert process.wait(30) == 0 and ids(read_json("f")) == list(range(10_000))


@pytest.mark.parametrize("roots", [False, True])
def test_a_child_stays_root_only_where_the_caller_cannot_rename(caller, roots):
    os.mkdir("dir")
    os.chown("dir", 0 if roots else caller, 0)
    precious("dir/f", caller)
    process = start([IPRING, "read", "-", "-wdir/f"], stdin=subprocess.PIPE)
    process.stdin.write(write_pcap(Path("in"), numbered(3)).read_bytes())
    process.stdin.flush()
    wait_until(lambda: any(path.stat().st_size for path in Path("dir").glob("ipring-*")))
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()

    def privileged():
        states = [Path(f"/proc/{child}/status").read_text() for child in children]
        return sum("CapPrm:\t0000000000000000" not in state for state in states)

    wait_until(lambda: privileged() == bool(roots and caller))
    process.stdin.close()
    assert process.wait(30) == 0 and ids(read_json("dir/f")) == [0, 1, 2]


def test_a_pipe_can_add_to_the_target(caller):
    write_pcap("in", numbered(5000, bytes(500)))
    sh("editcap in f")
    sh("editcap -r in first 1-1000")
    os.chown("f", caller, caller)
    sh(["sh", "-c", f"cat first f | {IPRING} read - -w f"])
    assert ids(read_json("f")) == [*range(1000), *range(5000)]
    assert sorted(os.listdir()) == ["f", "first", "in"]
    assert (os.stat("f").st_uid, os.stat("f").st_mode & 0o777) == (caller, 0o600)


@pytest.mark.parametrize("start_of_script", ["head -c 1001 f", "ulimit -f 1; editcap f -"])
def test_a_run_that_fails_keeps_both_files(start_of_script):
    whole = write_pcap(Path("f"), numbered(100)).read_bytes()
    done = in_shell(f"{start_of_script} | ipring read - -w f")
    [written] = Path().glob("ipring-*")
    assert done.returncode == 1 and "f is unchanged" in done.stderr and written.name in done.stderr
    assert Path("f").read_bytes() == whole and read_json(written)


def test_a_live_stream_replaces_the_target_when_it_is_stopped():
    precious("f")
    process = start([IPRING, "read", "-", "-wf"], stdin=subprocess.PIPE, start_new_session=True)
    process.stdin.write(write_pcap(Path("in"), numbered(3)).read_bytes())
    process.stdin.flush()
    wait_until(lambda: any(path.stat().st_size for path in Path().glob("ipring-*")))
    os.killpg(process.pid, signal.SIGINT)
    assert process.wait(30) == 0 and ids(read_json("f")) == [0, 1, 2]


def test_standard_output_is_not_the_input():
    with open(write_pcap("f", numbered(3)), "ab") as out:
        done = ipring("read", "f", "-w-", stdout=out, stderr=subprocess.PIPE, capture_output=False)
    assert done.returncode == 2 and len(read_json("f")) == 3
