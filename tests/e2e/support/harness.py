# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Starts ipring and its neighbours, makes interfaces, and sends frames."""

import fcntl
import json
import os
import re
import shlex
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections import deque, namedtuple
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[3]
BUILD = Path(os.environ.get("IPRING_BUILD", ROOT / "build"))
IPRING = str(BUILD / "ipring")
CAPTURES = sorted((ROOT.parent / "shared" / "captures").glob("*.pcap*"))
# Stretches every wait, for emulated CPUs.
SLOWDOWN = float(os.environ.get("IPRING_SLOWDOWN", "1"))
SUMMARY = re.compile(r"ipring: (\d+) packets captured(?: \((\d+) in, (\d+) out\))?, (\d+) dropped")

Counts = namedtuple("Counts", "captured incoming outgoing dropped")
each_capture = pytest.mark.parametrize(
    "capture",
    CAPTURES or [pytest.param(None, marks=pytest.mark.skip("../shared/captures is absent"))],
    ids=lambda path: path and path.stem,
)
KERNEL = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
HAS_TCX = KERNEL >= (6, 6)
needs_tcx = pytest.mark.skipif(not HAS_TCX, reason="TCX came with Linux 6.6")
needs_batches = pytest.mark.skipif(
    os.uname().machine == "aarch64" and KERNEL < (5, 18),
    reason="on arm64, sums and the tick's times need the atomics of Linux 5.18",
)
TC_HOOKS = [pytest.param("tcx", marks=needs_tcx), "clsact"]
each_tc_hook = pytest.mark.parametrize("hook", TC_HOOKS)
each_hook = pytest.mark.parametrize("hook", [*TC_HOOKS, "xdp-forced", "xdp-generic"])
_started = []
_latest_stderrs = deque(maxlen=8)
sys.path.insert(0, str(BUILD / "python"))


def sh(command, **options):
    """Runs a command that must succeed, and returns its output."""
    words = shlex.split(command) if isinstance(command, str) else [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


def in_shell(script):
    """Runs a script that may fail, in which "ipring" is the command under test."""
    command = ["bash", "-c", script.replace("ipring", IPRING)]
    return subprocess.run(command, capture_output=True, text=True, check=False, timeout=60)


def ip(*commands):
    return sh("ip -batch -", input="\n".join(commands) + "\n")


def wait_until_up(name):
    """The end of a veth that came up first discards what it sends until a kernel worker has run."""
    wait_until(lambda: "state UP" in ip(f"link show dev {name}"))


def add_veth(name, peer, mtu=1500):
    ip(
        f"link add name {name} mtu {mtu} type veth peer name {peer} mtu {mtu}",
        f"link set dev {name} up",
        f"link set dev {peer} up",
    )
    wait_until_up(name)


def add_device(*commands, run=ip):
    """Skips the test if this kernel lacks the kind of device. The one under qemu has them all."""
    try:
        run(*commands)
    except AssertionError as error:
        if "Unknown device type" not in str(error) or "IPRING_OWN_KERNEL" in os.environ:
            raise
        pytest.skip("this kernel lacks the device; the run under qemu covers it")


def allow_big_tcp(interface, size=300000):
    """By netlink, since Debian 12's iproute2 predates gso_ipv4_max_size."""
    body = struct.pack("=BxHiII", 0, 0, socket.if_nametoindex(interface), 0, 0)
    body += struct.pack("=HHIHHI", 8, 41, size, 8, 63, size)  # IFLA_GSO_{,IPV4_}MAX_SIZE
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as netlink:
        netlink.send(struct.pack("=IHHII", 16 + len(body), 16, 5, 1, 0) + body)  # RTM_NEWLINK
        assert struct.unpack_from("=i", netlink.recv(4096), 16) == (0,)


def ipring(*args, **options):
    """Runs ipring to its end."""
    options = {"capture_output": True, "text": True, "timeout": 60 * SLOWDOWN, **options}
    return subprocess.run([IPRING, *map(str, args)], check=False, **options)


def pretend(monkeypatch, traits):
    """If there are any, ipring(), attach() and program() then use the build with assume.c."""
    if traits:
        monkeypatch.setenv("IPRING_ASSUME", traits)
        monkeypatch.setitem(globals(), "IPRING", str(program("ipring")))


def program(name):
    return (
        BUILD / "tests/e2e" / ("assuming" if "IPRING_ASSUME" in os.environ else "programs") / name
    )


def counts(stderr):
    match = SUMMARY.fullmatch(stderr.splitlines()[-1])
    assert match, stderr
    return Counts(*map(int, match.groups("0")))


def wait_until(condition, seconds=30):
    deadline = time.monotonic() + seconds * SLOWDOWN
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005 * SLOWDOWN)
    return result


def start(command, **options):
    """A process that is killed when the test ends."""
    _started.append(subprocess.Popen([str(word) for word in command], **options))
    return _started[-1]


def end_started_processes():
    while _started:
        with _started.pop() as process:
            process.kill()


def print_stderrs():
    """What the latest listeners said. pytest shows it only for a test that failed."""
    while _latest_stderrs:
        print(_contents(_latest_stderrs.popleft())[-2000:].decode(errors="replace"))


def _backlogs_are_empty():
    rows = Path("/proc/net/softnet_stat").read_text().splitlines()
    return not any(int(row.split()[11], 16) for row in rows)


def _contents(file):
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0)


class Listener:
    """A capturing process, from the moment it says that it is listening."""

    def __init__(self, command, stdout=None, **options):
        self._out, self._err = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self.process = start(command, stdout=stdout or self._out, stderr=self._err, **options)
        _latest_stderrs.append(self._err)
        # Verifying the largest filters is much work for an emulated CPU on a busy host.
        wait_until(lambda: "listening on" in self.stderr or self.process.poll() is not None, 60)
        assert "listening on" in self.stderr, self.stderr

    @property
    def stdout(self):
        return _contents(self._out)

    @property
    def stderr(self):
        return _contents(self._err).decode()

    @property
    def lines(self):
        return self.stdout.decode().split("\n")[:-1]

    @property
    def packets(self):
        return [json.loads(line) for line in self.lines]

    @property
    def counts(self):
        return counts(self.stderr)

    def wait_for_lines(self, count):
        wait_until(lambda: len(self.lines) >= count)
        return self

    def wait(self, status=0):
        assert self.process.wait(60 * SLOWDOWN) == status, self.stderr
        return self

    def ask_to_stop(self, how=signal.SIGINT):
        # Linux 6.1 leaves a frame to ksoftirqd if that is awake, so it may arrive after send().
        if "IPRING_OWN_KERNEL" in os.environ:
            wait_until(_backlogs_are_empty)
        self.process.send_signal(how)

    def stop(self, how=signal.SIGINT):
        self.ask_to_stop(how)
        return self.wait()


def stop_together(*listeners):
    """Each waits for the kernel to release its hooks, so they share the wait."""
    for listener in listeners:
        listener.ask_to_stop()
    for listener in listeners:
        listener.wait()


def attach(*args, **options):
    return Listener([IPRING, "attach", *args], **options)


def attach_json(*args, **options):
    return attach("--format", "json", *args, **options)


def python_sniffer(*args, **keywords):
    """Imports late, since the sanitized build has no module and leaves these tests out."""
    from ipring import Sniffer

    return Sniffer(*args, **keywords)


def sender_on(interface):
    sender = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
    sender.bind((interface, 0))
    return sender


def send(interface, *frames):
    """Hands the frames to the interface's tc egress hook, and so to its peer."""
    with sender_on(interface) as sender:
        for frame in frames:
            sender.send(frame)


def send_offloaded(interface, frame, segment_size=0, linear=0, link_len=14):
    """Sends a TCP frame as a guest would: as GSO, or with a linear area of `linear` bytes."""
    packet_vnet_hdr, needs_checksum, gso_tcpv4, gso_tcpv6 = 15, 1, 1, 4
    if segment_size:
        kind, transport = gso_tcpv4, link_len + (frame[link_len] & 15) * 4
        if frame[link_len] >> 4 == 6:
            kind, transport = gso_tcpv6, link_len + 40
        header = (needs_checksum, kind, transport + 20, segment_size, transport, 16)
    else:
        header = (0, 0, linear, 0, 0, 0)
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as sender:
        sender.setsockopt(263, packet_vnet_hdr, 1)  # SOL_PACKET
        sender.bind((interface, 0))
        sender.send(struct.pack("=BBHHHH", *header) + frame)


def tshark(path, *fields, options=()):
    """One dict a frame, with each field's first occurrence, or an empty string."""
    command = ["tshark", "-nr", path, "-Tfields", "-Eoccurrence=f", *options]
    text = sh(command + [f"-e{field}" for field in fields])
    # Since version 4.2, it spells out the value of a flag.
    text = re.sub(r"\bTrue\b", "1", re.sub(r"\bFalse\b", "0", text))
    return [dict(zip(fields, line.split("\t"))) for line in text.splitlines()]


def flood(count, *interfaces):
    """Sends count frames on each interface, all at once; see flood.c."""
    return int(sh([BUILD / "tests/e2e/programs/flood", count, *interfaces]))


def start_flood(count, *interfaces):
    return start([BUILD / "tests/e2e/programs/flood", count, *interfaces], stdout=subprocess.PIPE)


def json_of(command, *args, **options):
    """Runs a command of ipring that must succeed, and returns its objects."""
    done = ipring(command, "--format", "json", *args, **options)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def read_json(path, *args):
    return json_of("read", path, *args)


def unwritten(stderr):
    return int(re.search(r"(\d+) of the captured packets were not written", stderr)[1])


def ids(packets):
    return [packet["id"] for packet in packets]


def status_field(process, name):
    """The words of one line of /proc/PID/status."""
    lines = Path(f"/proc/{process.pid}/status").read_text().splitlines()
    return next(line.split()[1:] for line in lines if line.startswith(f"{name}:"))


def wait_until_it_catches(process, number):
    wait_until(lambda: int(status_field(process, "SigCgt")[0], 16) >> (number - 1) & 1)


def only_error(done, status, *words):
    """The run failed with one line, which has all the words."""
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (status, "", 1), done.stderr
    assert done.stderr.startswith("ipring: ") and all(word in done.stderr for word in words)


def add_tun(name):
    """Returns a file: what is written to it comes in on the interface."""
    tun = open("/dev/net/tun", "r+b", buffering=0)  # noqa: SIM115
    fcntl.ioctl(tun, 0x400454CA, struct.pack("16sH22x", name.encode(), 0x1001))  # TUN, no header
    ip(f"link set dev {name} up")
    return tun


class Namespace:
    """Another network namespace with no way out, held by a process."""

    def __init__(self):
        self.process = start(["unshare", "-n", "sleep", "600"])
        self.pid, self.path = self.process.pid, f"/proc/{self.process.pid}/ns/net"
        wait_until(lambda: os.readlink(self.path) != os.readlink("/proc/thread-self/ns/net"))
        self.enter = ["nsenter", f"--net={self.path}"]

    def ip(self, *commands):
        return sh([*self.enter, "ip", "-batch", "-"], input="\n".join(commands) + "\n")


def connect_namespace():
    """'near' is 10.9.0.1 here, and 'far' is 10.9.0.2 in the namespace that is returned."""
    there = Namespace()
    ip(f"link add name near type veth peer name far netns {there.pid}")
    ip("addr add 10.9.0.1/24 dev near", "link set dev near up")
    there.ip("addr add 10.9.0.2/24 dev far", "link set dev far up")
    wait_until_up("near")
    return there


class Terminal:
    """An 80x24 terminal in tmux, to be used in a 'with' statement."""

    def __init__(self, directory, command):
        self.tmux = ["tmux", "-u", "-f/dev/null", "-S", directory / "tmux"]
        # Python's readline may export the two, and ncurses would then ignore the window's size.
        script = f"unset LINES COLUMNS; stty -g; {command}; stty -g; echo ended; sleep 60"
        sh([*self.tmux, "new", "-d", "-x80", "-y24", "sh", "-c", script])

    def run(self, *words):
        return sh([*self.tmux, *words])

    def shows(self, *words, without="\0"):
        def look():
            screen = self.run("capture-pane", "-pJ")
            return all(word in screen for word in words) and without not in screen and screen

        return wait_until(look)

    def shows_row(self, row):
        """Whatever the widths of its columns. The screen may be read while it is half drawn."""
        wait_until(lambda: row in " ".join(self.shows().split()))

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        if failure:
            subprocess.run([*self.tmux, "capture-pane", "-pJ"], check=False)  # for pytest's report
        self.run("kill-server")
