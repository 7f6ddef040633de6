# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""A real systemd as pid 1 of a container, which shares only the test's network namespace.

Its files are an overlay of the machine's, in memory. Its only service is the journal, and /sys and
/proc/sys are read-only, so nothing that a boot does can reach the machine.
"""

import contextlib
import subprocess
import tempfile
from pathlib import Path

import pytest

import cgroups
from harness import sh, start, wait_until

NAMESPACES = "--mount", "--pid", "--uts", "--ipc"
# Runs in an empty directory. Files are changed only after pivot_root, and so only in the overlay.
BOOT = """
mount -t tmpfs none "$PWD"
cd "$PWD"
mkdir upper work root
mount -t overlay -o lowerdir=/,upperdir=upper,workdir=work none root
cd root
mount -t proc proc proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro sysfs sys
mount -t cgroup2 cgroup2 sys/fs/cgroup
for empty in dev run tmp var/log etc/systemd lib/systemd/system lib/systemd/system-generators; do
    mount -t tmpfs -o mode=755 none $empty
done
for device in null zero full random urandom tty; do
    touch dev/$device
    mount --bind /dev/$device dev/$device
done
mkdir dev/pts
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
cp /lib/systemd/system/systemd-journald.service /lib/systemd/system/systemd-journald.socket \
    lib/systemd/system
pivot_root . .
umount --lazy .
cd /
mount --make-rshared /
echo entered

rm -f /usr/sbin/policy-rc.d /etc/machine-id /etc/fstab
mkdir /etc/systemd/system
printf '[Journal]\\nReadKMsg=no\\nAudit=\\n' >/etc/systemd/journald.conf
cd /lib/systemd/system
printf '[Unit]\\nDefaultDependencies=no\\nRequires=systemd-journald.service\\n' >sysinit.target
printf '[Unit]\\nRequires=sysinit.target\\n' | tee basic.target >multi-user.target
exec env -i container=test setpriv \
    --bounding-set=-sys_module,-sys_time,-sys_boot,-sys_rawio,-syslog,-audit_control,-audit_read \
    /lib/systemd/systemd --unit=multi-user.target
"""


class Container:
    def __init__(self, pid):
        self.enter = ["nsenter", f"--target={pid}", *NAMESPACES]
        self.root = Path(f"/proc/{pid}/root")

    def run(self, *words):
        return sh([*self.enter, *words])

    def systemctl(self, *words):
        return self.run("systemctl", *words)

    def journal(self, unit):
        self.run("journalctl", "--sync")
        return self.run("journalctl", "--all", "--output=cat", f"--unit={unit}").splitlines()


@contextlib.contextmanager
def booted(confinement, directory):
    cgroup = Path(tempfile.mkdtemp(prefix="systemd.", dir=confinement.root))
    cgroup.chmod(0o755)
    try:
        process = start(
            ["unshare", *NAMESPACES, "--cgroup", "--kill-child", "sh", "-ec", BOOT],
            cwd=directory,
            preexec_fn=lambda: (cgroup / "cgroup.procs").write_text("0"),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        if (said := process.stdout.readline()) != "entered\n":
            pytest.skip(f"cannot make a container here: {said}")
        [pid] = sh(f"pgrep --parent {process.pid}").split()
        container = Container(pid)
        ready = container.root / "run/systemd/journal/stdout"
        wait_until(lambda: process.poll() is not None or ready.exists())
        assert process.poll() is None, process.stdout.read()
        container.systemctl("start", "multi-user.target", "systemd-journald.service")
        yield container
    finally:
        cgroups.remove(cgroup)
