# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Choices of owner in a live capture."""

import os
import subprocess
import sys

import pytest

from harness import IPRING, Listener, Terminal, attach_json, ipring, only_error, python_sniffer
from owners import NOBODY, PATIENT, UDP, bound, connected, owner_of

# Each process that sends prints its port and pid. The orphans' parents never touch a socket.
FAMILY = """
import os, socket, sys

def send(port):
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"", (sys.argv[1], port))
    os.write(1, b"%d %d\\n" % (port, os.getpid()))
    os._exit(0)

def orphan(port):
    parent = os.getpid()
    if os.fork():
        os._exit(0)
    while os.getppid() == parent:
        os.sched_yield()
    send(port)

port = int(sys.argv[2])
if not os.fork():
    if os.fork():
        os.wait()
        os._exit(0)
    os.write(1, b"ready\\n")
    sys.stdin.read()
    send(port + 1)
sys.stdin.read()
if not os.fork():
    send(port + 2)
if not os.fork():
    orphan(port + 3)
os.wait(), os.wait(), os.wait()
send(port)
"""


@pytest.mark.vm
def test_children_are_older_later_brief_or_orphaned(world):
    def start(port):
        command = [sys.executable, "-c", FAMILY, world.internet.address[4], str(port)]
        family = world.host.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert family.stdout.readline().strip()
        return family

    def run(family):
        family.stdin.close()
        return {tuple(map(int, line.split())) for line in family.stdout}

    def taken(capture):
        return {(packet["dport"], packet["pid"]) for packet in capture.stop().packets}

    first, second, stranger = start(1000), start(2000), start(3000)
    pids = "--pid", first.pid, "--pid", second.pid
    alone = attach_json("uplink", *pids, *PATIENT, "udp")
    whole = attach_json("uplink", *pids, "--children", *PATIENT, "udp")
    flows = Listener([IPRING, "flows", "uplink", "--format=json", *pids, "--children", "udp"])
    sent = run(first) | run(second)
    assert len(sent) == 8 and len(run(stranger)) == 4
    assert taken(whole) == sent
    assert {(row["remote_port"], row["pid"]) for row in flows.stop().packets} == sent
    assert taken(alone) == {(1000, first.pid), (2000, second.pid)}


def test_python_chooses_the_children_of_one_user(world):
    def send(port, uid):
        script = f"echo >/dev/udp/{world.internet.address[4]}/{port}"
        assert world.host.start(["setpriv", f"--reuid={uid}", "bash", "-c", script]).wait() == 0

    choice = {"pid": os.getpid(), "children": True, "uid": ["nobody", 7]}
    with python_sniffer("uplink", filter="udp", **choice) as sniffer:
        for port, uid in enumerate((0, NOBODY, 7, 8), 1000):
            send(port, uid)
        sniffer.stop()
        assert [(packet.dport, packet.uid) for packet in sniffer] == [(1001, NOBODY), (1002, 7)]


def test_children_need_a_pid(world):
    only_error(ipring("attach", "uplink", "--children"), 2, "need the pid")


def test_a_cgroup_that_does_not_exist_is_pointed_out(world):
    def is_pointed_out(path):
        done = ipring("attach", "uplink", "--cgroup", path, "--duration", 0.01)
        assert done.returncode == 0, done.stderr
        return f"ipring: there is no cgroup {path} now\n" in done.stderr

    assert is_pointed_out("/system.slice/ngnix.service")
    assert not is_pointed_out(world.containers[0].cgroup)
    assert not is_pointed_out("/")


def test_a_shared_socket_is_chosen_by_either_user_and_shown_without_a_name(world, tmp_path):
    parent = world.host.puppet("parent")
    sock = connected(
        parent, 4, UDP, world.internet, bound(world.internet.puppet("server"), 4, UDP).port
    )
    child = parent.fork("child")
    captures = [
        attach_json("uplink", *choice, *PATIENT, "udp")
        for choice in (["--comm", "parent"], ["--pid", child.pid, "--children"])
    ]
    with Terminal(tmp_path, f"{IPRING} top uplink --group process --interval 0.2 udp") as terminal:
        terminal.shows("q quit")
        terminal.run("send-keys", "a")
        for _ in range(2):
            sock.send(b"")
            sock.held_by(child).send(b"")
        terminal.shows_row("(several) - -")
    for capture in captures:
        last = capture.stop().packets[-1]
        assert owner_of(last) == {"uid": 0, "cgroup": world.host.cgroup}
