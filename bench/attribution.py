# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Reads from each tool's output how many bytes of whole frames it gave to each pid."""

from __future__ import annotations

import json
import re
from collections import Counter

ETHERNET_HEADER = 14


def of_ipring(output: str) -> Counter[int]:
    given: Counter[int] = Counter()
    for row in map(json.loads, output.splitlines()):
        if "pid" in row:
            headers = ETHERNET_HEADER * (row["in_packets"] + row["out_packets"])
            given[row["pid"]] += row["in_bytes"] + row["out_bytes"] + headers
    return given


def of_nethogs(output: str) -> Counter[int]:
    """Each refresh has totals. The largest count, in case the last one was cut short."""
    given: Counter[int] = Counter()
    for pid, sent, received in re.findall(r"/(\d+)/\d+\t(\S+)\t(\S+)\n", output):
        given[int(pid)] = max(given[int(pid)], round(float(sent) + float(received)))
    return given


def of_rustnet(output: str) -> Counter[int]:
    given: Counter[int] = Counter()
    for connection in json.loads(output)["connections"]:
        if owner := connection["process"]:
            traffic = connection["traffic"]
            given[owner["pid"]] += traffic["bytes_sent"] + traffic["bytes_received"]
    return given


def method_of_rustnet(output: str) -> str:
    return str(json.loads(output)["runtime"]["process_detection"]["method"])


def right_share(given: Counter[int], carried: Counter[int]) -> float:
    """What a process is given beyond its own bytes does not count."""
    return sum((given & carried).values()) / sum(carried.values())
