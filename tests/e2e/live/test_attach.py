# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""How a capture starts, keeps time, counts, ends and fails."""

import json
import os
import pty
import random
import re
import select
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness import (
    BUILD,
    IPRING,
    SLOWDOWN,
    Listener,
    add_veth,
    attach,
    attach_json,
    connect_namespace,
    each_tc_hook,
    flood,
    ids,
    ipring,
    only_error,
    send,
    sender_on,
    sh,
    start_flood,
    status_field,
    unwritten,
    wait_until,
)
from packets import DST, SRC, ether, numbered, udp


@pytest.mark.vm
@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_the_last_packet_before_a_signal_is_printed(veth, how):
    listener = attach_json("near", "--latency", 60000)
    send("far", *numbered(300))
    send("near", *numbered(1))
    assert ids(listener.stop(how).packets) == [*range(300), 0]
    assert listener.counts == (301, 300, 1, 0)
    assert re.match(r"ipring: listening on near \((tcx|clsact), .*IPv4 only\n", listener.stderr)


@pytest.mark.vm
@pytest.mark.parametrize("latency", [0, 100])
def test_a_lone_packet_reaches_a_pipe_unprompted(veth, latency):
    listener = attach("near", "--latency", latency, stdout=subprocess.PIPE)
    for pause in (0, 0.05, 0.4):
        time.sleep(pause)
        send("far", ether(udp()))
        assert select.select([listener.process.stdout], [], [], 10 * SLOWDOWN)[0]
        assert b" near in udp " in listener.process.stdout.readline()


def test_an_idle_capture_never_wakes(veth):
    listener = attach("near")
    send("far", ether(udp()))
    listener.wait_for_lines(1)
    proc = Path(f"/proc/{listener.process.pid}")

    def waits_without_a_deadline():
        call = (proc / "syscall").read_text().split()  # ppoll's third argument is its timeout
        timers = "".join(path.read_text() for path in (proc / "fdinfo").iterdir())
        return call[3:4] == ["0x0"] and not re.search(r"it_value: (?!\(0, 0\))", timers)

    def wakes():
        return int(status_field(listener.process, "voluntary_ctxt_switches")[0])

    wait_until(waits_without_a_deadline)
    before = wakes()
    for _ in range(20):
        send("far", ether(b"not IP", kind=0x88B5))
        time.sleep(0.06)
    # Its last timer may have been running out just as we looked.
    assert wakes() - before <= 1 and waits_without_a_deadline()


def test_a_lone_packet_starts_no_timer(veth):
    listener = attach("near", "--latency", "1")

    def wakes():
        return int(status_field(listener.process, "voluntary_ctxt_switches")[0])

    before = wakes()
    for number, frame in enumerate(numbered(30), 1):
        time.sleep(0.01 * SLOWDOWN)
        send("far", frame)
        listener.wait_for_lines(number)
    assert wakes() - before < 45


@pytest.mark.parametrize("direction, expected", [("in", (2, 2, 0, 0)), ("out", (3, 0, 3, 0))])
def test_an_unwanted_direction_is_not_attached(veth, direction, expected):
    listener = attach("near", "-Q", direction, "--hook", "clsact")
    other = "egress" if direction == "in" else "ingress"
    assert sh(f"tc filter show dev near {other}") == ""
    send("far", *numbered(2))
    send("near", *numbered(3))
    assert listener.stop().counts == expected


def test_count_and_duration(veth):
    counted = attach_json("near", "-c", 5)
    send("far", *numbered(50))
    assert ids(counted.wait().packets) == list(range(5))
    assert attach("near", "--duration", 0.2).wait().counts == (0, 0, 0, 0)


def test_a_flood_cannot_delay_the_exit(veth):
    listener = attach("near", "--format", "none")
    sender = start_flood(200_000_000, "far")
    link = ["ip", "-json", "-stats", "link", "show", "near"]
    wait_until(lambda: json.loads(sh(link))[0]["stats64"]["rx"]["packets"] > 200_000, 60)
    assert listener.stop().counts.captured > 0
    assert sender.poll() is None


def test_a_reader_that_leaves_ends_it_quietly_without_more_traffic(veth):
    listener = attach("near", stdout=subprocess.PIPE)
    send("far", ether(udp()))
    listener.process.stdout.readline()
    at_start = listener.stderr
    listener.process.stdout.close()
    assert listener.wait().stderr.splitlines()[:-1] == at_start.splitlines()


@each_tc_hook
def test_what_clsact_takes_from_others_is_said_at_the_start(veth, hook):
    listener = attach("near", "--hook", hook)
    add = ["tc", "qdisc", "add", "dev", "near", "ingress"]
    refused = subprocess.run(add, capture_output=True, check=False).returncode != 0
    said = ["tc qdisc add ... ingress" in line for line in listener.stop().stderr.splitlines()]
    assert refused == (hook == "clsact")
    assert said == ([False, True, False] if refused else [False, False])


@each_tc_hook
@pytest.mark.parametrize("pairs", [2, 13])
def test_an_exit_that_waits_says_for_what(hook, pairs):
    for pair in range(pairs):
        add_veth(f"near{pair}", f"far{pair}")
    listener = attach("any", "--hook", hook).stop()
    notice = "the output is complete; the exit waits for the kernel to release the hooks of 27 "
    assert (notice in listener.stderr.splitlines()[-2]) == (hook == "tcx" and pairs == 13)
    assert listener.counts == (0, 0, 0, 0)


def test_a_full_disk_is_a_failure(veth):
    with open("/dev/full", "w") as full:
        listener = attach("near", stdout=full)
    send("far", *numbered(3))
    assert "No space left" in listener.wait(1).stderr
    assert unwritten(listener.stderr) == listener.counts.captured > 0


@pytest.mark.vm
def test_a_stalled_reader_causes_counted_drops(veth):
    listener = attach("near", "-B", "64K", stdout=subprocess.PIPE)
    sent = flood(20000, "far", "near")
    wait_until(lambda: "dropped" in listener.stderr)
    listener.process.send_signal(signal.SIGINT)
    lines = listener.process.stdout.read().count(b"\n")
    captured, _, _, dropped = listener.wait().counts
    assert dropped > 0 and (lines, captured + dropped) == (captured, sent)


def test_memory_is_small_and_flat(veth):
    listener = attach("near", "-B", "256K", stdout=subprocess.DEVNULL)
    sizes = []
    for _ in range(3):
        flood(500_000, "far")
        sizes.append(int(status_field(listener.process, "VmRSS")[0]))
    assert sizes[2] - sizes[0] < 64
    assert sizes[2] - 256 <= 6144


@pytest.mark.core
def test_a_reply_never_comes_before_its_request():
    connect_namespace()
    listener, cpus = attach_json("near", "icmp"), sorted(os.sched_getaffinity(0))
    request = bytes.fromhex("0800f7ff00000000")
    # Not ping, which sends the next request when a reply is 10 ms late.
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP) as pinger:
            for cpu in cpus[:4]:
                os.sched_setaffinity(0, {cpu})
                for _ in range(200):
                    pinger.sendto(request, ("10.9.0.2", 0))
                    pinger.recv(100)
    finally:
        os.sched_setaffinity(0, cpus)
    packets = listener.stop().packets
    assert [p["dir"] for p in packets] == ["out", "in"] * 200 * len(cpus[:4])
    assert [p["time"] for p in packets] == sorted(p["time"] for p in packets)


@pytest.mark.vm
def test_packets_of_one_sender_stay_in_order_as_it_changes_cpu(veth):
    listener, cpus = attach_json("near"), sorted(os.sched_getaffinity(0))
    try:
        for number, frame in enumerate(numbered(300)):
            os.sched_setaffinity(0, {cpus[number // 3 % len(cpus)]})
            send("far", frame)
    finally:
        os.sched_setaffinity(0, cpus)
    assert ids(listener.stop().packets) == list(range(300))


def test_stats_on_a_timer_and_on_request(veth):
    timed, asked = attach("near", "--stats", 0.1), attach("near")
    send("far", *numbered(4))
    asked.wait_for_lines(4).process.send_signal(signal.SIGUSR1)
    wait_until(lambda: "CPU; so far 4 captured, 0 dropped" in asked.stderr)
    wait_until(lambda: timed.stderr.count("packets/s") >= 2)


@pytest.mark.parametrize("no_color, coloured", [("", True), ("1", False)])
def test_colour_on_a_terminal(veth, no_color, coloured):
    ours, theirs = pty.openpty()
    env = {**os.environ, "TERM": "xterm", "NO_COLOR": no_color}
    listener = attach("near", "-c", 1, stdout=theirs, env=env)
    send("far", ether(udp()))
    listener.wait()
    assert (b"\033[" in os.read(ours, 1000)) == coloured


@pytest.mark.parametrize(
    "args, status, words",
    [
        ("attach eht0", 1, ["eht0", "near", "far"]),
        ("detach", 2, ["interface"]),
        ("attach near -c 0", 2, ["--count", "'0'"]),
        ("attach near -c 5x", 2, ["--count", "5x"]),
        ("attach near -B 2G", 2, ["--buffer"]),
        ("attach near --duration -1", 2, ["--duration"]),
        ("attach near --format xml", 2, ["xml", "json"]),
        ("attach near --latency", 2, ["needs a value"]),
        ("attach near --frobnicate", 2, ["--frobnicate"]),
        ("attach near -C 1", 2, ["-w"]),
        ("attach near,any", 2, ["any"]),
        ("attach near --netns nowhere", 1, ["nowhere"]),
        ("attach near -Z nobody-at-all", 2, ["no such user"]),
        ("sniff", 2, ["sniff"]),
    ],
)
def test_one_clear_line_for_each_mistake(veth, args, status, words):
    only_error(ipring(*args.split()), status, *words)


def test_names_in_messages_are_escaped():
    done = ipring("attach", "\033[2J")
    only_error(done, 1, "\\x1b[2J")
    assert "\033" not in done.stderr


def test_help_version_and_list(veth):
    assert re.fullmatch(r"ipring \d+\.\d+\.\d+\n", sh([IPRING, "--version"]))
    for command in ("attach", "read", "top", "bench", "detach"):
        assert f"ipring {command} " in sh([IPRING, command, "--help"]).split("Examples:")[1]
    assert {line.split()[0] for line in sh([IPRING, "-D"]).splitlines()} >= {"near", "far", "lo"}


def test_tcpdump_habits(veth):
    listener = Listener([IPRING, "-nn", "-l", "-U", "-i", "near", "-c1", "udp"])
    send("far", ether(udp()))
    assert len(listener.wait().lines) == 1


def test_the_example(veth):
    listener = Listener([BUILD / "examples/sniffer", "near"])
    send("far", *numbered(4))
    send("near", *numbered(6))
    assert listener.wait().lines == [f"28 bytes from {SRC}"] * 4 + [f"28 bytes to {DST}"] * 6


@pytest.mark.alone
def test_no_wake_up_is_lost(veth):
    """Packets race the reader's going to sleep. A signal's last drain would hide the outcome."""
    cpus, rng, frame = sorted(os.sched_getaffinity(0)), random.Random(1), ether(udp())
    listener = attach("near", "--latency", 0)
    os.sched_setaffinity(listener.process.pid, cpus[-1:])
    os.sched_setaffinity(0, cpus[:1])
    try:
        with sender_on("far") as sender:
            for _ in range(150_000):
                sender.send(frame)
                until = time.perf_counter() + rng.uniform(0, 30e-6)
                while time.perf_counter() < until:
                    pass
    finally:
        os.sched_setaffinity(0, cpus)
    listener.wait_for_lines(150_000)
