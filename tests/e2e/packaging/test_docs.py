# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The manual's examples, run as written on an interface called eth0."""

import os
import re
import subprocess
import sys
import time

import pytest

import scene
from dns_messages import message
from harness import BUILD, ROOT, Terminal, add_veth, send, sh, start
from packets import SRC, ether, udp

STAND_INS = {"sudo": 'exec "$@"', "ssh": 'shift; exec "$@"', "wireshark": "exec tshark -nr -"}
IN_THE_SCENE = {
    **STAND_INS,
    "sudo": f'exec {sys.executable} -B {scene.__file__} "$@"',
    # A collector runs until the capture has ended, and nothing waits on its port, 0x1283.
    "timeout": """shift; "$@" &
        until [ -e "$IPRING_SCENE/ended.scene" ] && grep -q ':1283 .* 0*:00000000 ' /proc/net/udp
        do sleep 0.1; done; kill $!; wait""",
}


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
    assert found
    return [pytest.param(block, id=str(number)) for number, block in enumerate(found)]


def environment(directory, stand_ins=STAND_INS):
    for name, script in stand_ins.items():
        (directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / name).chmod(0o755)
    env = {**os.environ, "PATH": f"{directory}:{BUILD}:{os.environ['PATH']}"}
    env.update(PYTHONPATH=str(BUILD / "python"), LD_LIBRARY_PATH=str(BUILD))
    return env


def output_under_traffic(command, directory):
    add_veth("eth0", "far")
    env = environment(directory)
    process = start(command, cwd=directory, env=env, stdout=subprocess.PIPE, text=True)
    while process.poll() is None:
        for sender in ("far", "eth0"):
            send(sender, ether(udp(message(), dport=53)))
        time.sleep(0.02)
    assert process.returncode == 0
    return process.stdout.read()


def words(output):
    """Without numbers, TCP flags, and the words for stray, old or merged packets, which vary."""
    return set(re.findall(r"\b[a-z][a-z_.]{2,}\b", output)) - {"unknown", "idle", "hidden", "segs"}


def split_session(session):
    """The commands of a console block, and the output that it shows."""
    lines = session.splitlines()
    typed = [line for line in lines if line.startswith(("$ ", "> "))]
    return "\n".join(line[2:] for line in typed), "\n".join(lines[len(typed) :])


@pytest.mark.parametrize("session", blocks("guide.md", "console"))
def test_the_guide_shows_what_its_commands_print(session, world, tmp_path):
    commands, shown = split_session(session)
    scene.begin(world, tmp_path)
    if commands.startswith("sudo ipring top"):
        with Terminal(tmp_path, f"PATH='{environment(tmp_path)['PATH']}' {commands}") as terminal:
            terminal.run("resize-window", "-x100", "-y40")
            terminal.shows(*words(shown))
        return
    env = environment(tmp_path, IN_THE_SCENE)
    printed = sh(["bash", "-eo", "pipefail", "-c", commands], cwd=tmp_path, env=env)
    first_address = re.findall(r"\d+\.\d+\.\d+\.\d+", shown)[:1]
    assert printed
    assert [word for word in [*words(shown), *first_address] if word not in printed] == [], printed


@pytest.mark.parametrize("example", blocks("python.md", "python"))
def test_python_examples(example, tmp_path):
    assert SRC in output_under_traffic([sys.executable, "-c", example], tmp_path)


@pytest.mark.parametrize("example", blocks("libipring.md", "c"))
def test_c_examples(example, tmp_path):
    sh(f"cc -Wall -Werror -xc - -I{ROOT}/include -L{BUILD} -lipring -o {tmp_path}/a", input=example)
    assert output_under_traffic(["./a"], tmp_path).count("bytes for port 53") == 10


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for name, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), f"{page}: {name}"
            assert not anchor or anchor in anchors(target), f"{page}: {name}#{anchor}"


def test_links_between_man_pages_name_their_page():
    """man shows only a link's text."""
    for page in ROOT.glob("docs/*ipring*.md"):
        for text, name in re.findall(r"\[([^][]*)\]\(([\w-]+)\.md", page.read_text()):
            assert name in text, f"{page}: {text}"
