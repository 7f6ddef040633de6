# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""-w on a file that may be among several inputs, by way of a pipe."""

import subprocess

import pytest

from harness import IPRING, read_json, sh
from packets import arp, numbered, write_pcap


@pytest.fixture
def target(tmp_path):
    """Beside it is g, whose packets are earlier."""
    sh(["editcap", "-t-5", write_pcap(tmp_path / "h", numbered(7)), tmp_path / "g"])
    return write_pcap(tmp_path / "f", [*numbered(50), arp()])


def merge_into(target, inputs):
    command = ["bash", "-c", f"cat f | {IPRING} read {inputs} -w f"]
    return subprocess.run(command, cwd=target.parent, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("inputs", ["- ./g", "- ./g -c 3", "- ./g port 9", "-r - -r <(cat g)"])
def test_a_target_that_is_one_of_the_inputs_stays(target, inputs):
    whole = target.read_bytes()
    done = merge_into(target, inputs)
    assert done.returncode == 1 and "f is unchanged" in done.stderr
    assert target.read_bytes() == whole


@pytest.mark.parametrize("inputs", ["<(cat h) ./g", "<(cat h) <(cat g)"])
def test_another_target_is_replaced(target, inputs):
    assert merge_into(target, inputs).returncode == 0
    assert len(read_json(target)) == 14
