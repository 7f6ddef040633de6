# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Rotation: one series of files, across runs."""

import os
import resource
import shutil
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest

from file_series import START, capture, contents, listing, split, total_size
from harness import (
    IPRING,
    attach,
    counts,
    flood,
    in_shell,
    ipring,
    only_error,
    read_json,
    send,
    sh,
    start,
    status_field,
    wait_until,
)
from packets import arp, block, ether, interface, numbered, packet, section, udp

pytestmark = pytest.mark.usefixtures("here")

DAY = 86400
OTHER = 1234
CAP_DAC_OVERRIDE = 1 << 1
IPV6_UDP = struct.pack("!IHBB32xHHHH", 6 << 28, 8, 17, 64, 1, 2, 8, 0)


@pytest.mark.parametrize("keep", [None, 3])
def test_rotation_by_size(veth, keep):
    writer = attach("near", "-w", "out", "-C", "16K", *(["-W", keep] if keep else []))
    send("far", *numbered(2000))
    writer.stop()
    numbers, files = contents(), [os.stat(name) for name in listing()]
    assert numbers == list(range(numbers[0] if keep else 0, 2000))
    assert len(files) == keep if keep else len(files) > 5
    assert all(file.st_size <= 16384 and file.st_mode & 0o777 == 0o600 for file in files)


@pytest.mark.parametrize("name", ["out", "%Y-out"])
def test_rotation_by_time_never_overwrites(veth, name):
    writer = attach("near", "-w", name, "-G", 1)
    for frame in numbered(24):
        send("far", frame)
        time.sleep(0.1)
    writer.stop()
    assert sorted(contents()) == list(range(24)) and len(listing()) >= 3


def test_a_file_is_split_by_its_own_clock():
    split(range(4), "-w", "out", "-G", 60, seconds_apart=30)
    assert listing() == ["out-20231114-221320", "out-20231114-221420"]
    assert contents() == [0, 1, 2, 3]


def test_a_restart_continues():
    split(range(9), "-w", "e", "-C", "1K")
    split(range(9, 12), "-w", "./e", "-C", "1K")
    assert listing() == ["e"] + [f"e{n}" for n in range(1, 12)]
    assert contents() == list(range(12))
    for reader in ("tcpdump -nr-", "tshark -nr-"):
        with open("e11") as file:
            assert sh(reader, stdin=file).count("192.0.2.7") == 1


@pytest.mark.parametrize(
    "options",
    [
        "-w e -C 1K -W 3",
        "-w e -C 1K --keep 3",
        "-w e -C 1K -W 5 --keep 3",
        "-w e -G 60 --keep 3",
        "-w e%Y -G 60 --keep 3",
        "-w e%Y -G 9999 -C 1K -W 3",
        "-w [*?\\%%%-H%M -G 60 --keep 3",
        "-w 100% -C 1K -W 3",
    ],
)
def test_the_bound_covers_all_runs(options):
    for first, end in [(0, 9), (9, 11), (11, 12), (12, 16)]:
        split(range(first, end), *options.split(), seconds_apart=60)
        assert contents() == list(range(end - 3, end))


@pytest.mark.parametrize("rotation", ["-C 2K", "-G 3", "-G 9999"])
def test_a_bound_in_bytes(rotation):
    for first in (0, 50, 100):
        split(range(first, first + 50), "-w", "e", *rotation.split(), "--keep=8K", seconds_apart=1)
        numbers = sorted(contents())
        assert numbers == list(range(numbers[0], first + 50)) and 3500 < total_size() <= 8192


def test_a_bound_in_bytes_holds_while_a_file_grows(veth):
    split(range(10), "-w", "e", "-G", 1, "--keep", "8K", seconds_apart=1)
    writer = attach("near", "-w", "e", "-G", 9999, "--keep", "8K")
    newest = listing()[-1]
    send("far", *numbered(5, bytes(500)))
    wait_until(lambda: len(read_json(newest)) == 5)
    assert total_size() <= 8192
    writer.stop()


def test_nothing_outside_the_series_is_touched(tmp_path):
    split([100], "-w", "eth1")
    split([101], "-w", "eth11", "-C", "1K")
    split([0], "-w", "eth1", "-C", "1K", "-W", 2)
    shutil.copy("eth12", "eth13")
    os.link("eth12", "eth14")
    os.symlink("eth12", "eth15")
    os.mkfifo("eth16")
    os.mkdir("eth17")
    (tmp_path / "eth18").touch()
    unrelated = {name: os.lstat(name).st_ino for name in listing() if name != "eth12"}
    split(range(1, 20), "-w", "eth1", "-C", "1K", "-W", 2)
    assert {name: os.lstat(name).st_ino for name in unrelated} == unrelated
    assert contents("eth1", "eth11", "eth13", "eth14") == [100, 101, 0, 0]
    assert contents(*(name for name in listing() if name not in unrelated)) == [18, 19]


def test_a_member_that_is_replaced_meanwhile_is_spared(veth, tmp_path):
    split(range(2), "-w", "e", "-C", "1K")
    writer = attach("near", "-w", "e", "-C", "1K", "-W", 3)
    (tmp_path / "e").write_text("precious")
    os.utime("e1", (0, 0))
    send("far", *numbered(4, bytes(500)))
    writer.stop()
    assert listing() == ["e", "e3", "e4", "e5"] and (tmp_path / "e").read_text() == "precious"


def test_the_input_is_spared():
    split(range(3), "-w", "e", "-C", "1K")
    assert ipring("read", "e", "-w", "e", "-C", "1K", "-W", 1).returncode == 0
    assert listing() == ["e", "e3"]


@pytest.mark.parametrize(
    "packing, script",
    [
        ("", "cat e* | ipring read - -w e -C 1K -W 3"),
        ("", "cat e* | gzip | ipring read - -w e -C 1K --keep 3K"),
        ("", "cat e* | dd bs=1 status=none | ipring read - -w e -C 1K -z gzip"),
        ("", "ipring read <(ipring read e -w - arp) <(cat e*) -w e -C 1K -W 3"),
        ("", "cat e* | ipring read - -w e --before 1 --trigger udp --keep 1"),
        ("-zgzip", "zcat e*.gz | ipring read - -w e -C 1K -W 3"),
        ("-zzstd", "cat e*.zst | ipring read - -w e -C 1K -W 3"),
    ],
)
def test_earlier_files_are_spared_if_a_pipe_brings_one(packing, script):
    split(range(3), "-w", "e", "-C", "1K", *packing.split())
    earlier = {name: Path(name).read_bytes() for name in listing()}
    done = in_shell(script)
    assert done.returncode == 0 and "no earlier file is removed" in done.stderr
    assert {name: Path(name).read_bytes() for name in earlier} == earlier
    assert contents(*(name for name in listing() if name not in earlier)) == [0, 1, 2]


def test_a_pipe_from_another_series_is_no_reason_to_spare():
    split([0, 1], "-w", "d", "-C", "1K")
    split([3, 4], "-w", "e", "-C", "1K")
    assert in_shell("cat d* | ipring read - -w e -C 1K -W 3").returncode == 0
    assert listing() == ["d", "d1", "e1", "e2", "e3"] and contents("e1", "e2", "e3") == [4, 0, 1]


def test_a_copy_through_a_pipe_has_only_its_own_label():
    split([0], "-w", "d", "-C", "1K")
    assert in_shell("cat d | ipring read - -w e -C 1K; cat d | ipring read - -w f").returncode == 0
    assert [Path(name).read_bytes().count(b"series=") for name in "def"] == [1, 1, 0]


def test_a_series_can_be_moved():
    os.mkdir("old")
    split(range(3), "-w", "old/e", "-C", "1K")
    shutil.copytree("old", "new")
    split([3], "-w", "new/e", "-C", "1K", "-W", 2)
    assert listing("new") == ["e2", "e3"]


def test_a_mark_forged_in_a_shared_directory_counts_for_nothing():
    os.chmod(".", 0o1777)
    split(range(3), "-w", "e", "-C", "1K")
    os.chown("e2", OTHER, OTHER)
    split([3], "-w", "e", "-C", "1K", "-W", 2)
    assert listing() == ["e1", "e2", "e3"]


@pytest.mark.parametrize("rotation", ["-C 1K -W 2", "-G 1 --keep 2"])
def test_devices_and_pipes_are_not_rotated(rotation):
    os.mknod("null", 0o20600, os.makedev(1, 3))
    os.mkfifo("pipe")
    reader = start([IPRING, "read", "pipe"], stdout=subprocess.PIPE)
    for name in ("null", "pipe"):
        assert "not rotated" in split(range(9), "-w", name, *rotation.split(), seconds_apart=1)
    assert len(reader.stdout.readlines()) == 9 and listing() == ["null", "pipe"]


def test_a_symbolic_link_is_not_rotated(veth, tmp_path):
    (tmp_path / "file").write_text("precious")
    os.symlink("file", "link")
    only_error(ipring("attach", "near", "-w", "link", "-C", "1K", "-W", 2), 2, "symbolic link")
    assert listing() == ["file", "link"] and (tmp_path / "link").read_text() == "precious"


def test_a_failed_start_removes_nothing():
    split(range(3), "-w", "e", "-C", "1K")
    for source in (["attach", "nope"], ["read", "-"]):
        assert ipring(*source, "-w", "e", "-C", "1K", "-W", 1, input="junk").returncode == 1
    assert listing() == ["e", "e1", "e2"]


def test_one_run_at_a_time_even_after_a_kill(veth):
    arguments = ["near", "-w", "e", "-C", "1K", "-W", 1]
    first = attach(*arguments)
    only_error(ipring("attach", *arguments), 1, "another ipring")
    assert listing() == ["e"]
    first.process.kill()
    first.process.wait()
    os.truncate("e", os.path.getsize("e") - 5)
    attach(*arguments).stop()
    assert listing() == ["e1"]


@pytest.mark.parametrize("rotation", [[], ["-C", 1]])
def test_a_file_that_is_being_written_is_not_replaced(veth, rotation):
    writer = attach("near", "-w", "e", *rotation)
    send("far", *numbered(5))
    only_error(ipring("attach", "near", "-w", "e"), 1, "is writing e")
    writer.stop()
    assert contents() == list(range(5))


def test_idle_restarts_push_out_one_file_at_most(veth):
    split(range(3), "-w", "e", "-C", "1K", "-W", 3)
    for _ in range(4):
        attach("near", "-w", "e", "-C", "1K", "-W", 3).stop()
    assert contents() == [1, 2]


@pytest.mark.parametrize("options", ["-C 1", "-C 1 -z zstd", "--before 1 --trigger len>0"])
@pytest.mark.parametrize("frame", [ether(IPV6_UDP, kind=0x86DD), arp(), ether(b"?", kind=0x88B5)])
@pytest.mark.parametrize("link_type", ["EN10MB", "LINUX_SLL2"])
def test_a_restart_keeps_a_file_with_any_frame(options, frame, link_type):
    source = section("<") + interface("<", 1) + packet("<", 0, START, frame)
    arguments = ["-", "--family=all", "-we", "--keep=9", "-y", link_type, *options.split()]
    for _ in range(2):
        assert ipring("read", *arguments, input=source, text=False).returncode == 0
    assert [len(read_json(name, "--family=all")) for name in listing()] == [1, 1]


def test_a_restart_keeps_a_file_with_only_drops():
    drops = block("<", 5, struct.pack("<3I", 0, 0, 0), (5, struct.pack("<Q", 7)))
    ipring("read", "-", "-we", "-C1", input=capture([]) + drops, text=False)
    split([0], "-we", "-C1", "--keep=9")
    assert counts(ipring("read", "e").stderr).dropped == 7


def fail_after(size, numbers, *args):
    """A run on a disk that has room for so many bytes."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    done = ipring("read", "-", *args, input=capture(numbers), text=False, preexec_fn=limit)
    assert done.returncode == 1 and b"too large" in done.stderr


@pytest.mark.parametrize("options", ["-C 64K", "-C 64K -z gzip", "-G 1"])
def test_runs_that_fail_do_not_push_history_out(options):
    arguments = ["-we", "--keep=5", *options.split()]
    for first in range(0, 500, 100):
        split(range(first, first + 100), *arguments)
    for first in range(1000, 1800, 100):
        fail_after(2000, range(first, first + 100), *arguments)
    kept = sorted(contents())
    assert kept[:400] == list(range(100, 500))
    assert {number // 100 for number in kept[400:]} == set(range(10, 18))
    for first in range(2000, 2600, 100):
        split(range(first, first + 100), *arguments)
    assert sorted(contents()) == list(range(2100, 2600)) and len(listing()) == 5


@pytest.mark.parametrize("options", ["-C 8K", "-G 1"])
def test_runs_that_always_fail_stay_within_the_bound(options):
    for _ in range(12):
        fail_after(6000, range(12), "-we", "--keep=3", *options.split())
    assert 2 * 5000 < total_size() <= 3 * 8192 + 6000


@pytest.mark.parametrize("options", ["", "--keep 9", "-z zstd"])
@pytest.mark.parametrize("torn_len", [1, 7, 12, 300])
def test_a_restart_trims_a_torn_block(options, torn_len):
    split(range(300), "-we", "-C1")
    whole = Path("e").read_bytes()
    end = len(whole)
    for _ in range(2):  # the statistics, and the last packet
        end -= int.from_bytes(whole[end - 4 : end], sys.byteorder)
    os.truncate("e", end + torn_len)
    split([300], "-we", "-C1", *options.split())
    assert contents() == [*range(299), 300]
    assert len(sh(["tshark", "-nr", listing()[0]]).splitlines()) == 299


def test_a_restart_cuts_nothing_from_a_file_with_other_damage():
    split(range(300), "-we", "-C1")
    damaged = bytearray(Path("e").read_bytes()[:-5])
    damaged[2000:4000] = b"\xff" * 2000
    Path("e").write_bytes(damaged)
    split([300], "-we", "-C1")
    assert Path("e").read_bytes() == damaged


def test_a_full_disk_leaves_no_file_without_a_mark():
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))

    done = ipring("read", "-", "-we", "-C1K", input=capture([0]), text=False, preexec_fn=no_room)
    assert done.returncode == 1 and listing() == []


@pytest.mark.parametrize("sent", [0, 5])
def test_a_timed_capture_ends_and_is_kept(veth, sent):
    writer = attach("near", "-G", 2, "-W", 1, "-w", "x.pcap")
    send("far", *numbered(sent))
    writer.wait()
    assert listing() == ["x.pcap"] and contents() == list(range(sent))


def test_a_timed_capture_under_load_keeps_every_packet(veth):
    writer = attach("near", "-G", 1, "-W", 2, "-w", "x", "-s", 60)
    while writer.process.poll() is None:
        flood(50, "far")
    assert len(listing()) == 2 and len(contents()) == writer.wait().counts.captured


def test_a_split_ends_after_its_files():
    split(range(9), "-w", "e", "-G", 60, "-W", 2, seconds_apart=30)
    assert len(listing()) == 2 and contents() == [0, 1, 2, 3]


@pytest.mark.parametrize("pattern, path", [("%m/%d/x", "11/{}/x"), ("%D", "11/{}/23")])
def test_dated_directories_are_made_and_cleared(pattern, path):
    for days in (range(3), range(3, 4)):
        split(days, "-w", f"new/{pattern}", "-G", DAY, "--keep", 2, seconds_apart=DAY)
    assert listing("new/11") == ["16", "17"]
    assert contents(*(f"new/{path.format(day)}" for day in (16, 17))) == [2, 3]


def test_age_is_not_told_by_names_or_clocks():
    for day in (5, 3, 4, 1):
        split([day], "-w", "%d", "-G", 60, "--keep", 2, seconds_apart=DAY)
    assert contents() == [1, 4]


SET_BACK = """
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t id, struct timespec *now)
{
    int result = syscall(SYS_clock_gettime, id, now);
    if (id == CLOCK_REALTIME && !access("set-back", F_OK))
        now->tv_sec -= 3600;
    return result;
}
"""


def test_rotation_goes_on_when_the_clock_is_set_back(veth, tmp_path):
    sh("cc -shared -fPIC -xc - -o clock.so", input=SET_BACK)
    os.mkdir("out")
    env = {**os.environ, "LD_PRELOAD": "./clock.so", "ASAN_OPTIONS": "verify_asan_link_order=0"}
    writer = attach("near", "-w", "out/%s", "-G", 1, env=env)
    (tmp_path / "set-back").touch()
    wait_until(lambda: send("far", ether(udp())) or int(listing("out")[0]) < time.time() - 3000)
    writer.stop()


@pytest.mark.parametrize("owner, kept", [(0, 0), (OTHER, CAP_DAC_OVERRIDE)])
@pytest.mark.parametrize("name", ["dir/e", "%%/e"])
def test_root_overrides_permissions_only_where_it_must(veth, name, owner, kept):
    directory = name.split("/")[0].replace("%%", "%")
    os.mkdir(directory, 0o700)
    os.chown(directory, owner, owner)
    writer = attach("near", "-w", name, "-C", "1K", "-G", 9999, "-W", 2)
    assert int(status_field(writer.process, "CapPrm")[0], 16) & CAP_DAC_OVERRIDE == kept
    send("far", *numbered(5, bytes(500)))
    writer.stop()
    assert contents(*(f"{directory}/{file}" for file in listing(directory))) == [3, 4]


def test_root_follows_no_link_of_another_user():
    os.mkdir("etc")
    os.symlink("etc", "14")
    split([0], "-w", "%d/x", "-G", 60)
    os.lchown("14", OTHER, OTHER)
    done = ipring("read", "-", "-w%d/x", "-G60", "--keep=1", input=capture([0]), text=False)
    assert done.returncode == 1 and b"user 1234" in done.stderr and listing("etc") == ["x"]


def test_thousands_of_files():
    split(range(3000), "-w", "%S", "-G", 1, seconds_apart=30)
    assert len(listing()) == 3000
    split([3000], "-w", "%S", "-G", 1, "--keep", 3, seconds_apart=30)
    assert sorted(contents()) == [2998, 2999, 3000]


def test_each_file_costs_only_its_own_interfaces(tmp_path):
    """Files times interfaces would be ten billion steps, which passes the limit on CPU time."""

    def limit():
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    count, files = 1_000_000, 10_000
    frame, drop = ether(udp(bytes(500))), (5, struct.pack("<Q", 1))
    (tmp_path / "in").write_bytes(
        section("<")
        + interface("<", 1) * count
        + b"".join(
            packet("<", number, 0, frame) + block("<", 5, struct.pack("<3I", number, 0, 0), drop)
            for number in range(count - files, count)
        )
    )
    done = ipring("read", "in", "-w", "e", "-C", "1K", "-W", 1, preexec_fn=limit)
    assert counts(done.stderr) == (files, 0, 0, files)


def test_drops_add_up_over_the_files(veth):
    writer = attach("near,far", "-w", "e", "-C", "16K", "-B", "64K")
    for _ in range(2):
        writer.process.send_signal(signal.SIGSTOP)
        flood(5000, "far")
        writer.process.send_signal(signal.SIGCONT)
    total = writer.stop().counts.dropped
    assert sum(counts(ipring("read", name).stderr).dropped for name in listing()) == total > 0


@pytest.mark.parametrize(
    "options, word",
    [
        ("--keep 3", "-w"),
        ("-w e --keep 3", "-C or -G"),
        ("-w e -C 1 --keep 0", "whole number"),
        ("-w e -C 1 --keep 1.5", "whole number"),
        ("-w e -C 1 --keep 3X", "size"),
        ("-w e -C 2G --keep 1G", "less than"),
    ],
)
def test_wrong_bounds_are_refused(options, word):
    only_error(ipring("read", "-", *options.split()), 2, word)
