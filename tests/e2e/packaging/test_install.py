# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Each way of installing, tried outside the checkout on real packets."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from harness import BUILD, ROOT, Listener, Terminal, send, sh
from packages import debian_packages, make
from packets import ether, numbered, udp

pytestmark = [pytest.mark.alone, pytest.mark.timeout(900)]


def check_captures(*program, **options):
    listener = Listener([*program, "attach", "near", "-c1", "udp port 2000"], cwd="/", **options)
    send("far", ether(udp()))
    assert " near in udp " in listener.wait().lines[0]


def files_under(directory):
    return [path for path in directory.rglob("*") if path.is_symlink() or not path.is_dir()]


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    stage = tmp_path_factory.mktemp("stage")
    make("install", f"DESTDIR={stage}", "PREFIX=/opt/ipring")
    return stage / "opt/ipring"


def test_uninstall_undoes_install(veth, tmp_path):
    stage = tmp_path / "with space"
    make("install", f"DESTDIR={stage}")
    check_captures(stage / "usr/local/bin/ipring")
    make("uninstall", f"DESTDIR={stage}")
    assert files_under(stage) == []


@pytest.mark.parametrize("linking", ["shared", "static"])
def test_a_program_builds_against_it(veth, prefix, tmp_path, linking):
    env = {
        **os.environ,
        "PKG_CONFIG_PATH": prefix / "lib/pkgconfig",
        "LD_LIBRARY_PATH": prefix / "lib",
    }
    flags = sh("pkg-config --define-prefix --cflags --libs --static ipring", env=env)
    flags = flags.replace("-lipring", "-l:libipring.a") if linking == "static" else flags
    sh(["cc", ROOT / "examples/sniffer.c", *flags.split(), "-o", tmp_path / "sniffer"])
    assert ("libipring.so.0" in sh(["readelf", "-d", tmp_path / "sniffer"])) == (
        linking == "shared"
    )
    listener = Listener([tmp_path / "sniffer", "near"], env=env)
    send("far", *numbered(10))
    assert len(listener.wait().lines) == 10


def test_the_header_serves_cplusplus(prefix, tmp_path):
    source = "#include <ipring.h>\nint main() { return !ipring_version(); }"
    sh(
        f"g++ -Wall -Wextra -pedantic -Werror -xc++ - -I{prefix}/include "
        f"-L{prefix}/lib -lipring -o {tmp_path}/a",
        input=source,
    )


def test_exactly_the_api_is_exported_versioned_and_documented(prefix):
    declared = set(
        re.findall(r"^IPRING_API [^(]*?(\w+)\(", (prefix / "include/ipring.h").read_text(), re.M)
    )
    exported = re.findall(
        r" [A-Z] (ipring\S+|[a-z]\S+)", sh(f"nm -D --defined-only {prefix}/lib/libipring.so")
    )
    assert {name.split("@@IPRING_")[0] for name in exported} == declared and all(
        "@@" in name for name in exported
    )
    assert (
        set(re.findall(r" [A-Z] (\S+)", sh(f"nm -g --defined-only {prefix}/lib/libipring.a")))
        == declared
    )
    assert all(name in (prefix / f"share/man/man3/{name}.3").read_text() for name in declared)


@pytest.mark.parametrize(
    "release", sorted(ROOT.glob("tests/e2e/stored/*.abi")), ids=lambda p: p.stem
)
def test_programs_built_against_a_release_keep_running(prefix, release):
    """Each line of the file is an exported symbol, or a fact that was true of the header."""
    lines = release.read_text().splitlines()
    exported = sh(f"nm -D --defined-only {prefix}/lib/libipring.so").split()
    assert {line for line in lines if "@@" in line} <= set(exported)
    facts = "".join(f'_Static_assert({line}, "{line}");\n' for line in lines if "==" in line)
    sh(f"cc -fsyntax-only -include {prefix}/include/ipring.h -xc -", input=facts)


@pytest.fixture(scope="module")
def manual(prefix):
    """The text of each installed page, by a name such as ipring-top(1)."""
    pages = {}
    for source in ROOT.glob("docs/*ipring*.md"):
        [path] = prefix.glob(f"share/man/man?/{source.stem}.?")
        done = subprocess.run(
            ["man", "--warnings", "-l", path],
            capture_output=True,
            text=True,
            env={**os.environ, "MANWIDTH": "2000"},
        )
        assert done.stderr == "", path
        pages[f"{path.stem}({path.suffix[1:]})"] = done.stdout
    return pages


def test_the_man_pages_have_every_command_and_option(prefix, manual):
    program = prefix / "bin/ipring"
    commands = re.findall(r"^  (\w+)  ", sh([program, "--help"]), re.M)
    named = set(re.findall(r"--[a-z0-9-]+", " ".join(manual.values())))
    assert "drops" in commands
    for command in commands:
        usage = sh([program, command, "--help"])
        assert f"'man ipring-{command}'" in usage and f"ipring-{command}(1)" in manual
        assert set(re.findall(r"--[a-z0-9-]+", usage)) <= named


def test_the_man_pages_lead_to_each_other(manual):
    for name, text in manual.items():
        assert name in manual["ipring(1)"]
        assert re.search(rf"^NAME\n +{name[:-3]} . \w", text, re.M), name
        assert set(re.findall(r"\b(?:lib)?ipring[a-z-]*\(\d\)", text)) <= set(manual)
        assert not re.search(r"\]\(|\.md#|\*\*", text), name


@pytest.mark.parametrize(
    "typed, offered",
    [
        ("at", "attach"),
        ("attach ne", "near"),
        ("attach near --reass", "--reassemble"),
        ("top near --hook cl", "clsact"),
        ("top near --uid 0 --ui", "--uid"),
        ("top near --uid roo", "root"),
    ],
)
@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion(veth, prefix, tmp_path, shell, typed, offered):
    setup = {
        "bash": ("bash --norc", f". {prefix}/share/bash-completion/completions/ipring"),
        "zsh": (
            "zsh -f",
            f"fpath+=({prefix}/share/zsh/site-functions); autoload compinit; compinit -uD",
        ),
    }[shell]
    with Terminal(tmp_path, f"PATH={prefix}/bin:$PATH {setup[0]}") as terminal:
        terminal.run("send-keys", f"{setup[1]}; echo rea''dy", "Enter")
        terminal.shows("ready")
        terminal.run("send-keys", f"ipring {typed}", "Tab")
        terminal.shows(" ".join(["ipring", *typed.split()[:-1], offered]))


def test_the_static_program_needs_nothing(veth, tmp_path):
    make("static")
    shutil.copy(BUILD / "static/ipring", tmp_path)
    (tmp_path / "sys").mkdir()
    script = f'mount --rbind /sys {tmp_path}/sys && exec chroot {tmp_path} /ipring "$@"'
    (tmp_path / "proc").mkdir()
    check_captures(
        "unshare", "-m", "sh", "-c", f"mount -t proc proc {tmp_path}/proc && {script}", "sh"
    )


def test_the_debian_packages(veth, tmp_path):
    [changes] = debian_packages().glob("*.changes")
    assert sh(["lintian", "--allow-root", "--fail-on", "error,warning", changes]) == ""
    for package in debian_packages().glob("*.deb"):
        sh(["dpkg-deb", "-x", package, tmp_path])
    check_captures(tmp_path / "usr/bin/ipring")


def test_a_purge_disables_the_services(tmp_path):
    wants = tmp_path / "etc/systemd/system/multi-user.target.wants"
    wants.mkdir(parents=True)
    for name in "ipring", "ipring-capture", "ipring-export", "ipring-local":
        (wants / f"{name}@eth0.service").symlink_to("gone")
    sh(
        [ROOT / "packaging/debian/ipring.postrm", "purge"],
        env={**os.environ, "DPKG_ROOT": tmp_path},
    )
    assert os.listdir(wants) == ["ipring-local@eth0.service"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_pip(veth, tmp_path, source):
    sh([sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", tmp_path])
    if source == "wheel":
        make("wheel")
        [what] = BUILD.glob("ipring-*.whl")
    elif (ROOT / ".git").exists():
        what = f"git+file://{ROOT}"
    else:
        pytest.skip("this is not a git checkout")
    python = tmp_path / "bin/python"
    sh(
        [python, "-m", "pip", "install", "--no-index", "--no-build-isolation", what],
        # As root, git reads only its own repositories and those of whoever ran sudo.
        env={**os.environ, "MAKEFLAGS": "", "SUDO_UID": str(ROOT.stat().st_uid)},
    )
    assert list(tmp_path.glob("lib/*/site-packages/ipring/_ipring.pyi"))
    script = "import ipring, sys; s = ipring.Sniffer('near'); "
    script += "print('listening on', file=sys.stderr); print(next(s).dport)"
    listener = Listener([python, "-c", script], cwd="/")
    send("far", ether(udp()))
    assert listener.wait().lines == ["2000"]
