# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Small hosts that run side by side: each has its own network, processes and cgroup."""

from __future__ import annotations

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from subprocess import PIPE
from typing import Any

IFACE, NEAR, FAR = "near", "192.0.2.1", "192.0.2.2"
CONFINED = [sys.executable, "-B", str(Path(__file__).parents[1] / "tests/e2e/support/cgroups.py")]
# With a shared table, reading /proc/net/tcp would walk the sockets of every host.
OWN_TCP_TABLE = "/proc/sys/net/ipv4/tcp_child_ehash_entries"
# As on a Docker host, every flow is tracked, and only those of containers are translated.
FIREWALL = """
table ip nat {
    chain postrouting {
        type nat hook postrouting priority 100
        ip saddr 172.17.0.0/16 masquerade
    }
}
"""
Process = subprocess.Popen[str]


def innermost(pid: int) -> int:
    """The process at the end of a chain of wrappers."""
    while children := Path(f"/proc/{pid}/task/{pid}/children").read_text().split():
        pid = int(children[0])
    return pid


def cpu_ns(process: Process) -> int:
    """Of all threads. The clock's number is what clock_getcpuclockid() makes of a pid."""
    return time.clock_gettime_ns(~innermost(process.pid) << 3 | 2)


def cgroup_of(pid: int) -> str:
    mounts = subprocess.check_output(["findmnt", "-nlo", "TARGET", "-t", "cgroup2"], text=True)
    own = Path(f"/proc/{pid}/cgroup").read_text().rpartition("0::")[2].strip()
    return mounts.splitlines()[0] + own


class Host:
    """All that runs on it ends when the stack is closed."""

    def __init__(self, stack: contextlib.ExitStack) -> None:
        namespaces = ["unshare", "--net", "--pid", "--fork", "--mount-proc"]
        script = "echo 1 >/proc/sys/net/ipv6/conf/default/disable_ipv6; echo; exec cat"
        self.keeper = stack.enter_context(
            subprocess.Popen([*CONFINED, *namespaces, "sh", "-c", script], stdin=PIPE, stdout=PIPE)
        )
        assert self.keeper.stdin and self.keeper.stdout
        if not self.keeper.stdout.readline():
            sys.exit("cannot make the namespaces of a host")
        self.pid = innermost(self.keeper.pid)
        self.cgroup = cgroup_of(self.pid)
        self.processes: list[Process] = []
        stack.callback(self.shut_down)

    def shut_down(self) -> None:
        """The kernel ends a pid namespace's processes along with its first."""
        assert self.keeper.stdin
        self.keeper.stdin.close()
        for process in self.processes:
            process.communicate()

    def start(
        self, command: list[str], cpu: int, network_of: Host | None = None, **files: Any
    ) -> Process:
        """With network_of, it is in that host's network namespace, as in a container."""
        join = ["sh", "-c", 'echo 0 >"$0/cgroup.procs" && exec "$@"', self.cgroup]
        enter = ["taskset", "-c", str(cpu), "nsenter", "--all", f"--target={self.pid}"]
        enter.append(f"--net=/proc/{(network_of or self).pid}/ns/net")
        self.processes.append(subprocess.Popen([*join, *enter, *command], text=True, **files))
        return self.processes[-1]

    def configure(self, command: str, script: str) -> None:
        enter = ["nsenter", "--net", f"--target={self.pid}"]
        subprocess.run([*enter, *command.split()], input=script, text=True, check=True)

    def ip(self, *commands: str) -> None:
        self.configure("ip -batch -", "\n".join(commands) + "\n")

    def traffic(self) -> tuple[int, int]:
        """The packets and bytes that have crossed the interface, with their Ethernet headers."""
        table = Path(f"/proc/{self.pid}/net/dev").read_text()
        counts = [int(count) for count in table.partition(f"{IFACE}:")[2].split()[:10]]
        return counts[1] + counts[9], counts[0] + counts[8]


@contextlib.contextmanager
def joined_hosts() -> Iterator[tuple[Host, Host]]:
    """The host to watch and a far one, with a veth pair between them and no other way out."""
    if os.path.exists(OWN_TCP_TABLE):
        Path(OWN_TCP_TABLE).write_text("65536")
    with contextlib.ExitStack() as stack:
        near, far = Host(stack), Host(stack)
        near.ip(f"link add name {IFACE} type veth peer name {IFACE} netns /proc/{far.pid}/ns/net")
        for host, address in (near, NEAR), (far, FAR):
            host.ip(f"addr add {address}/24 dev {IFACE}", f"link set dev {IFACE} up")
        near.ip("link set dev lo up")
        near.configure("nft -f -", FIREWALL)
        yield near, far
