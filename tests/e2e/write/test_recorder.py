# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The flight recorder: -w with --before."""

import itertools
import os
import random
import re
import signal
import subprocess
from pathlib import Path

import pytest

from file_series import contents, listing, split, total_size
from harness import (
    attach,
    counts,
    flood,
    ids,
    ip,
    ipring,
    only_error,
    read_json,
    send,
    sh,
    status_field,
    tshark,
    wait_until,
)
from packets import (
    arp,
    as_ipv6,
    ether,
    ether6,
    interface,
    numbered,
    packet,
    section,
    udp,
    wrapped,
    write_pcap,
)

pytestmark = pytest.mark.usefixtures("here")


def on(*numbers):
    return "--trigger=" + " or ".join(f"ip[4:2] = {number}" for number in numbers)


def record(count, *args):
    """Packet n comes at second n."""
    return split(range(count), "-w", "e", *args, seconds_apart=1)


def incidents():
    return [contents(name) for name in listing()]


def tally(stderr):
    """The packets that were written. With the others, they must be those that were captured."""
    found = re.search(r"(\d+) packets written in \d+ incidents, (\d+) outside", stderr)
    written, outside = map(int, found.groups())
    assert written + outside == counts(stderr).captured
    return written


@pytest.mark.parametrize("seed", range(12))
def test_an_incident_is_the_time_around_its_triggers(seed):
    rng = random.Random(seed)
    before, after = rng.randint(1, 30), rng.randint(0, 30)
    triggers = sorted(rng.sample(range(400), 8))
    expected, end = [], None
    for at in triggers:
        if end is None or at - before > end:
            expected.append(set())
        end = at + after
        expected[-1] |= set(range(max(at - before, 0), min(end + 1, 400)))
    stderr = record(400, "--before", before, "--after", after, "--memory=64K", on(*triggers))
    assert incidents() == [sorted(numbers) for numbers in expected]
    assert tally(stderr) == sum(map(len, expected)) and "held only" not in stderr


def test_triggers_are_marked_and_the_frames_are_those_of_plain_writing():
    record(6, "--before=9", "--after=9", on(2, 4))
    comments = [frame["frame.comment"] for frame in tshark("e", "frame.comment")]
    assert comments == ["", "", "trigger", "", "trigger", ""]
    split(range(6), "-w", "plain", seconds_apart=1)
    assert sh("tcpdump -nxx -r e") == sh("tcpdump -nxx -r plain")


def every_kind_of_frame():
    llc = b"\x42\x42\3" + bytes(35)
    frames = [ether(udp()), ether6(as_ipv6(udp())), arp(), arp(vlans=(7,)), ether(llc, kind=38)]
    for wrapper, vlans in itertools.product(["pppoe", "snap", 1, 8], [(), (5, 6)]):
        frames += [wrapped(ip, wrapper, vlans) + bytes(4) for ip in (udp(), as_ipv6(udp()))]
    return frames


def stored_frames(path):
    return sh(f"tcpdump -tenxx -r {path}")


@pytest.mark.parametrize("snaplen", [0, 20])
@pytest.mark.parametrize("written", ["EN10MB", "LINUX_SLL2"])
@pytest.mark.parametrize("given", ["EN10MB", "LINUX_SLL2"])
def test_every_family_is_stored_as_by_plain_writing(given, written, snaplen):
    write_pcap("frames", every_kind_of_frame())
    ipring("read", "frames", "--family=all", "-w", "given", "-y", given)
    options = ["read", "given", "--family=all", "-y", written, "-s", str(snaplen)]
    ipring(*options, "-w", "plain")
    done = ipring(*options, "-w", "e", "--before=9", "--after=9", "--trigger=len > 0")
    assert tally(done.stderr) == len(every_kind_of_frame())
    assert stored_frames("e") == stored_frames("plain")


def test_every_family_is_stored_from_any_interface(veth):
    options = ["any", "-Qin", "--family=all", "-c", str(len(every_kind_of_frame()))]
    plain = attach(*options, "-w", "plain")
    recorder = attach(*options, "-w", "e", "--before=600", "--after=600", "--trigger=arp")
    send("far", *every_kind_of_frame())
    assert tally(recorder.wait().stderr) == plain.wait().counts.captured
    assert stored_frames("e") == stored_frames("plain")


def test_no_trigger_no_file():
    assert tally(record(50, "--before=5", on(99))) == 0 and listing() == []


def test_it_says_how_much_memory_held():
    stderr = record(1000, "--before=500", "--memory=64K", on(900))
    [numbers] = incidents()
    assert numbers == list(range(numbers[0], 901)) and 40000 < total_size() < 65536
    assert f"held only {len(numbers)}.000 of the 500 seconds" in stderr


def test_incidents_do_not_join_over_what_memory_lost():
    record(1000, "--before=500", "--memory=64K", on(10, 400))
    first, second = incidents()
    assert first == list(range(11)) and second == list(range(second[0], 401))


def test_a_dump_may_be_larger_than_memory():
    record(3000, "--before=1", "--after=9999", "--memory=64K", on(1))
    assert incidents() == [list(range(3000))]


def test_packets_larger_than_a_page_or_than_memory():
    sizes = [100, 20000, 100, 65400, 9000, 100]
    frames = [ether(udp(bytes(size), id=n)) for n, size in enumerate(sizes)]
    data = section("<") + interface("<", 1) + b"".join(packet("<", 0, 1, f) for f in frames)
    done = ipring("read", "-", "-we", "--before=1", "--memory=64K", on(5), input=data, text=False)
    assert incidents() == [[0, 1, 2, 4, 5]] and b"1 packets were larger" in done.stderr


def test_keep_bounds_the_incidents_of_all_runs():
    record(50, "--before=1", "--keep=3", on(10, 20, 30, 40))
    record(50, "--before=1", "--keep=3", on(5))
    assert incidents() == [[29, 30], [39, 40], [4, 5]]


def test_keep_bounds_an_endless_incident():
    record(200, "--before=1", "--keep=16K", "--trigger=udp")
    assert total_size() <= 16384 and contents() == list(range(contents()[0], 200))


def test_a_name_with_a_pattern_has_the_time_of_the_trigger():
    split(range(20), "-w", "%F/%T", "--before=2", on(10), seconds_apart=1)
    assert contents("2023-11-14/22:13:30") == [8, 9, 10]


@pytest.mark.parametrize(
    "milliseconds, expected",
    [
        ([99000, 100000, 101000, 4000, 5000, 6000, 50000], [[0, 1, 2], [3, 4, 5]]),
        ([99000, 100000, 97500, 100500, 101000, 102000], [[0, 1, 3, 4, 5]]),
        ([99000, 100000, 100100, 100200, 97500, 98000], [[0, 1, 2, 3], [4, 5]]),
    ],
)
def test_times_that_go_back_lose_no_trigger(milliseconds, expected):
    blocks = [packet("<", 0, ms * 1000, ether(udp(id=n))) for n, ms in enumerate(milliseconds)]
    data = section("<") + interface("<", 1) + b"".join(blocks)
    ipring("read", "-", "-we", "--before=2", "--after=2", on(1, 4), input=data, text=False)
    assert incidents() == expected


def test_an_incident_without_a_file_is_not_announced(veth):
    os.mkdir("gone")
    recorder = attach("near", "-w", "gone/e", "--before=600")
    os.rmdir("gone")
    recorder.process.send_signal(signal.SIGUSR2)
    assert "No such file" in recorder.wait(1).stderr and "ends in" not in recorder.stderr


def test_two_waiting_recorders_both_write_their_incident(veth):
    first, second = (attach("near", "-w", "e", "--before=600", on(n)) for n in (1, 3))
    send("far", *numbered(2))
    wait_until(lambda: ipring("read", "e").stdout.count("\n") == 2)
    send("far", *numbered(4)[2:])
    assert tally(second.stop().stderr) == 4 and tally(first.stop().stderr) == 2
    assert incidents() == [[0, 1], [0, 1, 2, 3]]


@pytest.mark.parametrize("compression", [[], ["-z", "zstd"]])
def test_keep_bounds_the_incidents_of_two_recorders(veth, compression):
    options = ["near", "-w", "e", "--before=0.01", "--keep=3", "--latency=10", *compression]
    recorders = [attach(*options, on(1, 2, 3, 5)), attach(*options, on(4, 6, 7))]
    for number, which, incident in zip(range(1, 8), [0, 0, 0, 1, 0, 1, 1], [1, 2, 3, 1, 4, 2, 3]):
        send("far", ether(udp(id=number)))
        wait_until(lambda r=recorders[which], n=incident: f"incident {n} has" in r.stderr)
        if compression:
            wait_until(lambda: all(name.endswith(".zst") for name in listing()))
        assert incidents() == [[n] for n in range(1, number + 1)][-3:]


@pytest.mark.parametrize("zero", ["0", "0.0", ".0"])
def test_after_may_be_zero_and_a_trigger_may_have_comments(zero):
    record(9, "--before=1", "--after", zero, "--trigger", "# the fifth\nip[4:2] = 4")
    assert incidents() == [[3, 4]]


def test_a_restart_compresses_the_incident_of_a_killed_run(veth):
    options = ["near", "-w", "e", "--before=1", "--after=600", "--latency=10", "-z", "zstd", on(1)]
    killed = attach(*options)
    send("far", ether(udp(id=1)))
    wait_until(lambda: listing() and ipring("read", *listing()).stdout)
    killed.process.kill()
    killed.process.wait()
    (name,) = listing()
    recorder = attach(*options)
    wait_until(lambda: listing() == [f"{name}.zst"])
    assert tally(recorder.stop().stderr) == 0 and incidents() == [[1]]


def test_a_signal_dumps_on_an_idle_link(veth):
    recorder = attach("near", "-w", "e", "--before=600", "--print")
    send("far", *numbered(20))
    recorder.wait_for_lines(20)
    assert listing() == []
    recorder.process.send_signal(signal.SIGUSR2)
    wait_until(lambda: ipring("read", "e").stdout.count("\n") == 20)
    assert tally(recorder.stop().stderr) == 20 and incidents() == [list(range(20))]


def test_the_clock_ends_an_incident(veth):
    recorder = attach("near", "-w", "e", "--before=0.1", "--after=0.1", "--trigger=udp")
    for number in (1, 2):
        send("far", ether(udp(id=number)))
        wait_until(lambda n=number: f"incident {n} has 1 packets" in recorder.stderr)
    assert incidents() == [[1], [2]]


STEPPED_CLOCK = """
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>
int clock_gettime(clockid_t id, struct timespec *now)
{
    int result = syscall(SYS_clock_gettime, id, now);
    if (id == CLOCK_REALTIME && !access("../step", F_OK))
        now->tv_sec += atoi(getenv("STEP"));
    return result;
}
"""


@pytest.mark.parametrize("seconds", [3600, -3600])
@pytest.mark.parametrize("trigger", ["packet before", "packet after", "signal after"])
def test_a_step_of_the_clock_moves_no_window(veth, seconds, trigger):
    sh("cc -shared -fPIC -xc - -o clock.so", input=STEPPED_CLOCK)
    os.mkdir("out")
    env = {**os.environ, "LD_PRELOAD": "../clock.so", "ASAN_OPTIONS": "verify_asan_link_order=0"}
    number = {"packet before": 50, "packet after": 150, "signal after": 999}[trigger]
    options = ["-w", "e", "--before=600", "--after=600", "--memory=256K", "--print", on(number)]
    recorder = attach("near", *options, cwd="out", env={**env, "STEP": str(seconds)})
    sent = numbered(200, bytes(500))
    send("far", *sent[:100])
    recorder.wait_for_lines(100)
    Path("step").touch()
    send("far", *sent[100:])
    recorder.wait_for_lines(200)
    if trigger == "signal after":
        recorder.process.send_signal(signal.SIGUSR2)
    assert tally(recorder.stop().stderr) == 200 and listing("out") == ["e"]
    times = [float(frame["frame.time_epoch"]) for frame in tshark("out/e", "frame.time_epoch")]
    assert len(times) == 200 and abs(times[-1] - times[0] - seconds) < 600


def test_a_large_incident_is_split_into_files_that_stand_alone():
    record(3000, "--before=2000", "--after=9999", "-C", "10K", on(2500))
    assert len(listing()) > 10 and contents() == list(range(500, 3000))
    assert max(map(os.path.getsize, listing())) < 10240 + 100


def test_the_exit_finishes_an_incident(veth):
    recorder = attach("near", "-w", "e", "--before=600", "--after=600", on(5))
    send("far", *numbered(10))
    assert tally(recorder.stop(signal.SIGTERM).stderr) == 10 and incidents() == [list(range(10))]


def test_held_packets_outlive_their_interface(veth):
    recorder = attach("any", "-Qin", "-w", "e", "--before=600", "--print")
    send("far", *numbered(3))
    recorder.wait_for_lines(3)
    ip("link del near")
    recorder.process.send_signal(signal.SIGUSR2)
    recorder.stop()
    assert [packet["iface"] for packet in read_json("e")] == ["near"] * 3


def test_memory_is_bounded(veth):
    recorder = attach("near", "-w", "e", "--before=600", "--memory=2M", "-B1M")
    at_start = int(status_field(recorder.process, "RssAnon")[0])
    flood(200000, "far")
    assert int(status_field(recorder.process, "RssAnon")[0]) - at_start < 3000
    recorder.process.send_signal(signal.SIGUSR2)
    assert "held only" in recorder.stop().stderr


def test_an_incident_tells_its_drops(veth):
    recorder = attach("near", "-w", "e", "--before=600", "-B64K")
    recorder.process.send_signal(signal.SIGSTOP)
    flood(20000, "far")
    recorder.process.send_signal(signal.SIGUSR2)
    recorder.process.send_signal(signal.SIGCONT)
    recorder.stop()
    assert recorder.counts.dropped and counts(ipring("read", "e").stderr) == recorder.counts


def stalled_recorder(*args):
    """Its dump is stuck, as on a disk that has stopped: nobody reads the pipe."""
    os.mkfifo("pipe")
    pipe = os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)
    os.set_blocking(pipe, True)
    recorder = attach("near", "-w", "pipe", "--before=600", "--print", on(2999), *args)
    send("far", *numbered(3000, bytes(1400)))
    return recorder.wait_for_lines(3000), os.fdopen(pipe, "rb")


def test_capture_goes_on_while_the_disk_stands_still(veth):
    recorder, pipe = stalled_recorder("--memory=6M")
    for done in range(1, 9):
        send("far", *numbered(2000, bytes(1400)))
        recorder.wait_for_lines(3000 + 2000 * done)
    recorder.process.send_signal(signal.SIGINT)
    wait_until(lambda: "waiting for the incident" in recorder.stderr)
    with pipe, open("e", "wb") as file:
        subprocess.run("cat", stdin=pipe, stdout=file, check=True)
    assert recorder.wait().counts.dropped == 0 and ids(read_json("e")) == list(range(3000))


def test_another_signal_gives_up_a_stuck_dump(veth):
    recorder, pipe = stalled_recorder()
    with pipe:
        recorder.process.send_signal(signal.SIGINT)
        wait_until(lambda: "waiting for the incident" in recorder.stderr)
        recorder.process.send_signal(signal.SIGINT)
        assert "incomplete" in recorder.wait(1).stderr and recorder.counts.captured == 3000


def test_a_full_disk_ends_the_run(veth):
    recorder = attach("near", "-w", "/dev/full", "--before=600", on(4))
    send("far", *numbered(5))
    assert "No space left" in recorder.wait(1).stderr
    assert "5 of the captured packets were not written" in recorder.stderr


@pytest.mark.parametrize(
    "options, status, words",
    [
        ("--before 1", 2, "needs -w"),
        ("-w e --trigger udp", 2, "need --before"),
        ("-w e --before 1 --trigger port", 2, "--trigger: "),
        ("-w e --before 1 --trigger=", 2, "empty"),
        ("-w e --before 1 --trigger=#udp", 2, "empty"),
        ("-w e --after 0", 2, "need --before"),
        ("-w e --before 1 --after 0.0.0", 2, "not a number"),
        ("-w e --before 1 -G 5", 2, "no -G"),
        ("-w e --before 1 --memory 1K", 2, "less than 64K"),
        ("-w e --before 1 --memory 900T", 2, "more than this machine"),
        ("-w - --before 1 --keep 3", 2, "--keep needs"),
        pytest.param(f"-w {'e' * 256} --before 1", 1, "name too long", id="long name"),
        ("-w missing/e --before 1", 1, "No such file"),
    ],
)
def test_refusals(veth, options, status, words):
    only_error(ipring("attach", "near", *options.split()), status, words)
    assert listing() == []
