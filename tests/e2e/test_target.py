# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What -w does to a file that is already there, and to whom a new one belongs."""

import os
import signal
import subprocess
from pathlib import Path

import pytest

from harness import IPRING, attach, ids, ipring, only_error, read_json, send, sh, start, wait_until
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


@pytest.mark.parametrize("options", ["", "-c 3"])
def test_the_target_is_whole_after_it_came_through_a_pipe(options):
    frames = [*numbered(5000, bytes(500)), ether(bytes(28), kind=0x806)]
    whole = write_pcap(Path("f"), frames).read_bytes()
    script = f"cat f | {IPRING} read - {options} -w f"
    done = subprocess.run(script, shell=True, capture_output=True, text=True, check=False)
    assert done.returncode == 1 and "f is unchanged" in done.stderr
    assert Path("f").read_bytes() == whole


def test_a_count_replaces_a_target_that_is_not_the_input():
    write_pcap("in", numbered(5000, bytes(500)))
    sh("editcap -t 5 in f")
    sh(["sh", "-c", f"cat in | {IPRING} read - -c 3 -w f"])
    assert ids(read_json("f")) == [0, 1, 2]


def test_a_pipe_can_add_to_the_target(caller):
    write_pcap("in", numbered(5000, bytes(500)))
    sh("editcap in f")
    sh("editcap -r in first 1-1000")
    os.chown("f", caller, caller)
    sh(["sh", "-c", f"cat first f | {IPRING} read - -w f"])
    assert ids(read_json("f")) == [*range(1000), *range(5000)]
    assert sorted(os.listdir()) == ["f", "first", "in"]
    assert (os.stat("f").st_uid, os.stat("f").st_mode & 0o777) == (caller, 0o600)


@pytest.mark.parametrize("end", ["signal", "cut"])
def test_the_target_outlives_a_pipe_that_ends_early(end):
    whole = write_pcap(Path("f"), numbered(100)).read_bytes()
    process = start([IPRING, "read", "-", "-wf"], stdin=subprocess.PIPE, stderr=subprocess.PIPE)
    process.stdin.write(whole[:1001])
    process.stdin.flush()
    draft = wait_until(lambda: [path for path in Path().glob("ipring-*") if path.stat().st_size])[0]
    if end == "signal":
        process.send_signal(signal.SIGINT)
        process.wait(30)
    assert draft.name in process.communicate(timeout=30)[1].decode()
    assert Path("f").read_bytes() == whole and read_json(draft)


def test_a_live_stream_replaces_the_target_when_it_is_stopped():
    os.utime(precious("f"), (0, 0))
    process = start([IPRING, "read", "-", "-wf"], stdin=subprocess.PIPE)
    process.stdin.write(write_pcap(Path("in"), numbered(3)).read_bytes())
    process.stdin.flush()
    wait_until(lambda: any(path.stat().st_size for path in Path().glob("ipring-*")))
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 0 and ids(read_json("f")) == [0, 1, 2]


def test_standard_output_is_not_the_input():
    with open(write_pcap("f", numbered(3)), "ab") as out:
        done = ipring("read", "f", "-w-", stdout=out, stderr=subprocess.PIPE, capture_output=False)
    assert done.returncode == 2 and len(read_json("f")) == 3
