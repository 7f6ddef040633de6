# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The files that released versions wrote. Beside each is the JSON that its release read from it."""

import json
import shutil
from pathlib import Path

import pytest

from harness import ipring, read_json, tshark

STORED = Path(__file__).parents[1] / "stored"


@pytest.mark.parametrize("path", sorted(STORED.glob("*.pcapng*")), ids=lambda path: path.name)
def test_files_of_released_versions_open(path):
    lines = (STORED / f"{path.name.partition('.pcapng')[0]}.jsonl").read_text().splitlines()
    expected = [json.loads(line) for line in lines]
    packets = read_json(path, "--family=all", "--payload")
    assert len(packets) == len(expected)
    assert [{key: got.get(key) for key in want} for got, want in zip(packets, expected)] == expected


def test_stored_owners_can_be_chosen():
    packets = read_json(STORED / "0.2-owners.pcapng", "--container", "4bf5122f3445")
    assert {packet["comm"] for packet in packets} == {"curl"}


@pytest.mark.parametrize(
    "name",
    [
        "0.2-series.pcapng",
        "0.2-gzip.pcapng.gz",
        "0.2-zstd.pcapng.zst",
        "0.2-trigger.pcapng",
        "0.3-series.pcapng",
    ],
)
def test_a_released_series_is_continued(name, tmp_path):
    """Only a file whose label is still understood is removed to make room."""
    shutil.copy(STORED / name, tmp_path)
    series = f"{name.partition('.pcapng')[0]}.pcapng"
    done = ipring("read", STORED / "0.1-sll2.pcapng", "-w", tmp_path / series, "-C1", "--keep=1")
    assert done.returncode == 0, done.stderr
    assert [path.name for path in tmp_path.iterdir()] == [f"{series}1"]


def test_wireshark_finds_a_stored_trigger():
    found = tshark(STORED / "0.2-trigger.pcapng", "ip.src", options=['-Yframe.comment=="trigger"'])
    assert found == [{"ip.src": "203.0.113.53"}]
