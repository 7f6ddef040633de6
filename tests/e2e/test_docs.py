# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The manual's examples and recipes, run as written on an interface called eth0."""

import os
import re
import subprocess
import sys
import time

import pytest

from harness import BUILD, ROOT, add_veth, send, sh, start
from packets import DST, SRC, ether, udp
from test_detail import message

STAND_INS = {"sudo": 'exec "$@"', "ssh": 'shift; exec "$@"', "wireshark": "exec tshark -nr -"}


def blocks(page, language):
    text = (ROOT / "docs" / page).read_text()
    found = re.findall(rf"^```{language}\n(.*?)^```", text, re.M | re.S)
    assert found
    return [pytest.param(block, id=str(number)) for number, block in enumerate(found)]


def output_under_traffic(command, directory):
    add_veth("eth0", "far")
    for name, script in STAND_INS.items():
        (directory / name).write_text(f"#!/bin/sh\n{script}\n")
        (directory / name).chmod(0o755)
    env = {**os.environ, "PATH": f"{directory}:{BUILD}:{os.environ['PATH']}"}
    env.update(PYTHONPATH=str(BUILD / "python"), LD_LIBRARY_PATH=str(BUILD))
    process = start(command, cwd=directory, env=env, stdout=subprocess.PIPE, text=True)
    while process.poll() is None:
        for sender in ("far", "eth0"):
            send(sender, ether(udp(message(), dport=53)))
        time.sleep(0.02)
    assert process.returncode == 0
    return process.stdout.read()


@pytest.mark.parametrize("recipe", blocks("recipes.md", "sh"))
def test_recipes(recipe, tmp_path):
    output = output_under_traffic(["bash", "-eo", "pipefail", "-c", recipe], tmp_path)
    assert DST in output or "example.com" in output


@pytest.mark.parametrize("example", blocks("python.md", "python"))
def test_python_examples(example, tmp_path):
    assert SRC in output_under_traffic([sys.executable, "-c", example], tmp_path)


@pytest.mark.parametrize("example", blocks("libipring.md", "c"))
def test_c_examples(example, tmp_path):
    sh(f"cc -Wall -Werror -xc - -I{ROOT}/include -L{BUILD} -lipring -o {tmp_path}/a", input=example)
    assert output_under_traffic(["./a"], tmp_path).count("bytes for port 53") == 10


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page}: {target}"
