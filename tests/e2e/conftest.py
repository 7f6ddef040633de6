# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Every test runs in a network namespace of its own, which has no way out, and the whole run in
a cgroup namespace."""

import ctypes
import os
import shutil
import signal
import sys
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest

import cgroups
import harness
import owners

# So that a failed assertion in a case shows its values.
pytest.register_assert_rewrite("owner_cases")

CLONE_NEWNET = 0x40000000
libc = ctypes.CDLL(None, use_errno=True)
# /proc/PID/ns shows the main thread's namespaces, which would otherwise stay the machine's own.
if threading.current_thread() is not threading.main_thread():
    raise RuntimeError("the tests must run on the main thread")
# A shell has a background job ignore SIGINT, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The same goes for SIGHUP under nohup. They do not inherit a handler.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_xdist_newgateway(gateway):
    """Keeps a worker's main thread free. With -v, xdist first asks it for these, and execnet
    before 2.1 starts the tests on another thread if the main one has not quite finished."""
    gateway._rinfo = lambda: SimpleNamespace(
        platform=sys.platform,
        version_info=sys.version_info,
        executable=sys.executable,
        cwd=os.getcwd(),
    )


@pytest.fixture(scope="session", autouse=True)
def confinement():
    """See cgroups.py. If this fails, so does every test."""
    if os.geteuid():
        pytest.fail("the tests need root to make namespaces: run 'sudo make test'")
    with cgroups.confined() as made:
        yield made


@pytest.fixture(autouse=True)
def private_network():
    home = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
    if libc.unshare(CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    try:
        if os.path.exists("/proc/sys/net/ipv6"):
            with open("/proc/sys/net/ipv6/conf/default/disable_ipv6", "w") as setting:
                setting.write("1")
        harness.ip("link set lo up")
        yield
    finally:
        harness.end_started_processes()
        libc.setns(home, CLONE_NEWNET)
        os.close(home)
        harness.print_stderrs()


@pytest.fixture(autouse=True)
def not_under_sudo(monkeypatch):
    """ipring would otherwise become the user who ran 'sudo make test'."""
    for name in ("SUDO_UID", "SUDO_GID", "SUDO_USER"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def veth():
    """A pair, 'near' and 'far'. Watch near: what is sent on far comes in, and on near goes out."""
    harness.add_veth("near", "far")


@pytest.fixture
def world(confinement):
    """See owners.py."""
    if harness.KERNEL < (6, 1):
        pytest.skip("owners need Linux 6.1")
    made = owners.World(confinement)
    yield made
    made.end()


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def public(monkeypatch):
    """A directory that anyone can enter and only root can write, with a copy of the program."""
    with tempfile.TemporaryDirectory() as directory:
        os.chmod(directory, 0o755)
        monkeypatch.setattr(harness, "IPRING", shutil.copy(harness.IPRING, directory))
        yield Path(directory)


@pytest.fixture
def under_sudo(not_under_sudo, monkeypatch):
    for name in ("SUDO_UID", "SUDO_GID"):
        monkeypatch.setenv(name, str(owners.NOBODY))
