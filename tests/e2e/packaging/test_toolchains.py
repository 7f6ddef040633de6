# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The build with other compilers, linkers and flags, and its answer to tools that are too old."""

import os
import re
import shutil
import subprocess

import pytest

from harness import BUILD, ROOT, Listener, send, sh
from packets import ether, udp

ENV = {**os.environ, "MAKEFLAGS": ""}


@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    "compiler, flags, linker",
    [
        ("gcc", "-flto=auto", "bfd"),
        ("gcc", "-flto=auto -ffat-lto-objects", "bfd"),
        ("gcc", "", "lld"),
        ("clang", "-flto", "lld"),
    ],
)
def test_it_links_and_exports_only_the_api(veth, tmp_path, compiler, flags, linker):
    """To save time, only the library is compiled anew, and without optimization."""
    shutil.copytree(BUILD / "user/cli", tmp_path / "user/cli", copy_function=shutil.copy)
    for pattern in ("*.bpf.o", "*.skel.h"):
        for path in BUILD.glob(pattern):
            shutil.copy(path, tmp_path)
    settings = [f"CC={compiler}", f"CFLAGS=-g {flags}", f"LDFLAGS=-fuse-ld={linker}"]
    sh(["make", "-j2", "-C", ROOT, f"BUILD={tmp_path}", *settings], env=ENV)

    def names(archive):
        return sh(["nm", "-g", "--defined-only", "--format=just-symbols", archive]).split()

    assert names(tmp_path / "libipring.a") == names(BUILD / "libipring.a")
    listener = Listener([tmp_path / "ipring", "attach", "near", "-c1", "udp"])
    send("far", ether(udp()))
    assert " near in udp " in listener.wait().lines[0]


def test_no_atomic_add_fetches():
    """arm64 has only the plain add before Linux 5.18."""
    code = sh(["llvm-objdump", "-d", "--mcpu=v3", BUILD / "ipring.bpf.o"])
    assert "lock *" in code and "atomic_fetch" not in code


def test_the_stack_fits_older_kernels():
    """Linux 6.1 rounds each function's stack up to 32 bytes, where newer kernels take 16."""
    code = sh(["llvm-objdump", "-d", "--mcpu=v3", BUILD / "ipring.bpf.o"])
    _, *parts = re.split(r"^\w+ <([a-z]\w+)>:$", code, flags=re.MULTILINE)
    hooks, called = [], []
    for name, body in zip(parts[::2], parts[1::2]):
        depth = max((int(at, 0) for at in re.findall(r"r10 - (\w+)", body)), default=0)
        (hooks if name.startswith("ipring_") else called).append(-(-depth // 32) * 32)
    assert min(max(hooks), max(called)) > 0 and max(hooks) + max(called) <= 512


def complaint(*settings, **variables):
    done = subprocess.run(
        ["make", "-s", "-C", ROOT, "tools", *settings],
        capture_output=True,
        text=True,
        env={**ENV, **variables},
    )
    assert done.returncode
    return done.stderr


def check_documented(message, name, found):
    [least] = re.findall(rf"needs {name} (\S+) or later, but this is {found}\.", message)
    assert f"| {name} | {least} |" in (ROOT / "docs/installing.md").read_text()


@pytest.mark.parametrize("name, found", [("libbpf", "0.5.0"), ("libzstd", "1.3.8")])
def test_an_old_library_is_named(tmp_path, name, found):
    (tmp_path / f"{name}.pc").write_text(f"Name: {name}\nDescription: old\nVersion: {found}\n")
    check_documented(complaint(PKG_CONFIG_PATH=tmp_path), name, found)


@pytest.mark.parametrize(
    "setting, name, found",
    [
        ("CLANG=clang -U__clang_major__ -D__clang_major__=9", "clang", "9"),
        ("CC=gcc -U__GNUC__ -D__GNUC__=8", "gcc", "8"),
        ("BPFTOOL=echo bpftool v5.4.0", "bpftool", "5.4.0"),
    ],
)
def test_an_old_tool_is_named(setting, name, found):
    check_documented(complaint(setting), name, found)


def test_a_missing_tool_is_named():
    assert "bpftool is missing" in complaint("BPFTOOL=/nonexistent")
