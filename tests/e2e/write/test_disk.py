# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""-w on real file systems: direct I/O, and disks that are slow, frozen or full."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from cgroups import Controlled, memory_limited
from harness import (
    IPRING,
    attach,
    counts,
    ipring,
    send,
    sh,
    start,
    status_field,
    unwritten,
    wait_until,
)
from packets import ether, read_pcap, udp, write_pcap

MB = 1 << 20


def frames(count):
    """Of about 1.4 KB, each unlike the others."""
    return [ether(udp(n.to_bytes(4, "big") * 340 + bytes(n % 97))) for n in range(count)]


def frames_in(tmp_path, *paths):
    """A file of pcapng may have any number of sections."""
    (tmp_path / "joined").write_bytes(b"".join(path.read_bytes() for path in paths))
    sh(["editcap", "-Fpcap", tmp_path / "joined", tmp_path / "joined.pcap"])
    return read_pcap(tmp_path / "joined.pcap")


def packets_in(path):
    """None while the file ends in the middle of one."""
    done = ipring("read", path, "--format", "none")
    return None if done.returncode else counts(done.stderr).captured


def cached_bytes(path):
    return int(sh(["fincore", "-bno", "RES", path]))


def send_in_step(writer, sent):
    """No faster than the writer reads, however loaded the machine is."""
    stat = Path(f"/proc/{writer.process.pid}/stat")
    for first in range(0, len(sent), 1000):
        send("far", *sent[first : first + 1000])
        wait_until(lambda: ") R" not in stat.read_text())


@pytest.fixture
def mount(tmp_path):
    """Mounts a new file system in a namespace of its own, and returns a path that leads there."""

    def make(kind, megabytes, image=tmp_path / "image"):
        place = tmp_path / "mounted"
        place.mkdir(exist_ok=True)
        holder = start(["unshare", "-m", "sleep", "600"])
        wait_until(lambda: Path(f"/proc/{holder.pid}/comm").read_text() == "sleep\n")
        what = ["-t", kind, "-o", f"size={megabytes}m", "none"]
        if kind == "ext4":
            if not os.path.exists("/dev/loop-control") or not shutil.which("mkfs.ext4"):
                pytest.skip("needs loop devices and mkfs.ext4")
            # On tmpfs, the image's pages would otherwise count as the memory of whoever writes.
            sh(["fallocate", "-l", f"{megabytes}M", image])
            sh(["mkfs.ext4", "-q", "-b4096", "-m0", "-Enodiscard", image])
            what = ["-o", "loop", image]
        sh(["nsenter", "-m", "-t", holder.pid, "mount", *what, place])
        image.unlink(missing_ok=True)  # its room is freed with the mount
        return Path(f"/proc/{holder.pid}/root{place}")

    return make


@contextlib.contextmanager
def frozen(directory):
    sh(["fsfreeze", "-f", directory])
    try:
        yield
    finally:
        sh(["fsfreeze", "-u", directory])


def throttled(confinement, directory, bytes_per_second):
    """A cgroup of either version, whose direct I/O to the directory's disk is held back."""
    number = directory.stat().st_dev
    device = f"{os.major(number)}:{os.minor(number)}"
    if ":blkio:" in confinement.origin.memberships:
        group = Controlled(confinement, "blkio")
        (group.path / "blkio.throttle.write_bps_device").write_text(f"{device} {bytes_per_second}")
    else:
        group = Controlled(confinement, "io")
        (group.path / "io.max").write_text(f"{device} wbps={bytes_per_second}")
    return group


@pytest.mark.parametrize("kind", ["ext4", "tmpfs", "ramfs"])
def test_a_growing_file_holds_its_packets_and_nothing_else(veth, tmp_path, mount, kind):
    out, sent = mount(kind, 64) / "out", frames(6000)
    writer = attach("near", "-w", "out", cwd=out.parent)
    for first, end in [(0, 1), (1, 300), (300, 303), (303, 6000)]:
        send("far", *sent[first:end])
        wait_until(lambda end=end: packets_in(out) == end)
    writer.process.kill()
    assert frames_in(tmp_path, out) == sent


@pytest.mark.parametrize("rotation", [[], ["-C", "3M"]])
def test_packets_that_wait_for_more_are_written_at_the_end(veth, tmp_path, rotation):
    sent = frames(5000)
    writer = attach("near", "--latency=60000", "-w", "out", *rotation, cwd=tmp_path)
    send_in_step(writer, sent)
    assert writer.stop().counts == (len(sent), len(sent), 0, 0)
    assert frames_in(tmp_path, *sorted(tmp_path.glob("out*"))) == sent


def test_rotation_under_sudo(veth, tmp_path, mount):
    directory, sent = mount("ext4", 64), frames(6000)
    os.chown(directory, 65534, 65534)
    sudo = {**os.environ, "SUDO_UID": "65534", "SUDO_GID": "65534"}
    writer = attach("near", "-w", "out", "-C", "1M", "--keep", 3, cwd=directory, env=sudo)
    send("far", *sent)
    for task in Path(f"/proc/{writer.process.pid}/task").iterdir():
        assert "Uid:\t65534\t65534" in (task / "status").read_text()
    writer.stop()
    files = sorted(directory.glob("out*"))
    assert [path.stat().st_uid for path in files] == [65534] * 3
    kept = frames_in(tmp_path, *files)
    assert len(kept) > 1000 and kept == sent[-len(kept) :]


# On a busy machine a disk can seem slow, and the cache is then right. By this clock, none does.
STILL_CLOCK = """
#include <time.h>
int clock_gettime(clockid_t id, struct timespec *now) { *now = (struct timespec){ 1 }; return 0; }
"""


def test_the_page_cache_is_passed_by(tmp_path, mount):
    directory, source = mount("ext4", 64), write_pcap(tmp_path / "in", frames(10000))
    sh(["cc", "-shared", "-fPIC", "-xc", "-", "-o", tmp_path / "clock.so"], input=STILL_CLOCK)
    env = {**os.environ, "LD_PRELOAD": str(tmp_path / "clock.so")}
    sh([IPRING, "read", source, "-w", "out"], cwd=directory, env=env)
    assert cached_bytes(directory / "out") < (directory / "out").stat().st_size / 10
    assert frames_in(tmp_path, directory / "out") == read_pcap(source)


@pytest.mark.parametrize(
    "rotation", [[], ["-C", "3M"], ["-C", "1M"], ["-C", "100K"], ["-C", "20K"]]
)
def test_a_frozen_disk_does_not_hold_up_the_reader(veth, tmp_path, mount, rotation):
    directory, sent = mount("ext4", 128), frames(30000)
    writer = attach("near", "-B", "8M", "-w", "out", *rotation, cwd=directory)
    with frozen(directory):
        send_in_step(writer, sent)
    assert writer.stop().counts == (len(sent), len(sent), 0, 0)
    files = sorted(directory.glob("out*"), key=lambda path: int(path.name[3:] or 0))
    assert frames_in(tmp_path, *files) == sent


def test_incidents_begin_and_end_while_the_disk_is_frozen(veth, tmp_path, mount):
    directory, sent = mount("ext4", 128), frames(20000)
    options = ["--before=0.001", "--after=0.001", "--memory=64M", "--trigger=udp", "-B8M"]
    recorder = attach("near", "-w", "out", *options, cwd=directory)
    with frozen(directory):
        send_in_step(recorder, sent)
    assert recorder.stop().counts == (len(sent), len(sent), 0, 0)
    files = sorted(directory.glob("out*"), key=lambda path: int(path.name[3:] or 0))
    assert len(files) > 1 and frames_in(tmp_path, *files) == sent


def test_memory_is_bounded_and_given_back(veth, mount):
    directory, sent = mount("ext4", 256), frames(1000) * 130
    writer = attach("near", "-w", "out", cwd=directory)

    def megabytes():
        return int(status_field(writer.process, "RssAnon")[0]) >> 10

    with frozen(directory):
        send_in_step(writer, sent)
        assert 100 < megabytes() < 136
    wait_until(lambda: megabytes() < 16)
    captured, _, _, dropped = writer.stop().counts
    assert dropped and captured + dropped == len(sent)
    assert packets_in(directory / "out") == captured


@pytest.mark.alone
@pytest.mark.vm
def test_a_burst_above_the_disks_speed_goes_to_the_page_cache(veth, mount, confinement):
    directory, sent = mount("ext4", 256), frames(1000) * 130
    with throttled(confinement, directory, 2 * MB) as group:
        writer = attach("near", "-w", "out", cwd=directory, preexec_fn=group.enter)
        send_in_step(writer, sent)
        assert writer.stop().counts == (len(sent), len(sent), 0, 0)
    assert packets_in(directory / "out") == len(sent)


@pytest.mark.parametrize("kind", ["ext4", "tmpfs"])
@pytest.mark.parametrize("rotation", [[], ["-C", "1M"]])
def test_a_full_disk_leaves_whole_packets_and_an_exact_count(veth, tmp_path, mount, kind, rotation):
    directory, sent = mount(kind, 5), frames(6000)
    writer = attach("near", "-w", "out", *rotation, cwd=directory)
    writer.process.send_signal(signal.SIGSTOP)
    send("far", *sent)
    writer.process.send_signal(signal.SIGCONT)
    assert "No space left on device" in writer.wait(1).stderr
    kept = frames_in(tmp_path, *sorted(directory.glob("out*")))
    assert len(kept) > 1000 and kept == sent[: writer.counts.captured - unwritten(writer.stderr)]


def test_standard_output_is_appended_to_and_keeps_its_flags(tmp_path):
    source = write_pcap(tmp_path / "in", frames(3000))
    with open(tmp_path / "out", "ab") as out:
        for _ in range(2):
            subprocess.run([IPRING, "read", source, "-w-"], stdout=out, check=True)
        flags = re.search(r"flags:\s*(\d+)", Path(f"/proc/self/fdinfo/{out.fileno()}").read_text())
    assert int(flags[1], 8) & (os.O_APPEND | os.O_DIRECT) == os.O_APPEND
    assert frames_in(tmp_path, tmp_path / "out") == read_pcap(source) * 2


@pytest.mark.vm
@pytest.mark.parametrize("megabytes", [64, 128])
@pytest.mark.parametrize("options", ["", "--before=1 --after=600 --trigger=udp"])
def test_a_frozen_disk_under_a_memory_limit(veth, mount, confinement, megabytes, options):
    directory, sent = mount("ext4", 256), frames(1000) * 110
    with memory_limited(confinement, megabytes) as group:
        writer = attach("near", "-wout", *options.split(), cwd=directory, preexec_fn=group.enter)
        with frozen(directory):
            send_in_step(writer, sent)
        captured, _, _, dropped = writer.stop().counts
    assert captured > 200 * megabytes and dropped and captured + dropped == len(sent)
    assert sum(map(packets_in, directory.glob("out*"))) == captured


def test_page_cache_that_cannot_be_written_under_a_memory_limit(veth, mount, confinement):
    """A file system whose device lies on a frozen one takes writes, but never gets rid of them."""
    below, sent = mount("ext4", 256), frames(1000) * 70
    directory = mount("ext4", 192, image=below / "image")
    with memory_limited(confinement, 64) as group:
        # With no latency to spare, every write goes through the page cache.
        writer = attach("near", "-wout", "--latency=0", cwd=directory, preexec_fn=group.enter)
        with frozen(below):
            send_in_step(writer, sent)
        captured, _, _, dropped = writer.stop().counts
    assert captured > 10000 and captured + dropped == len(sent)
    assert packets_in(directory / "out") == captured
