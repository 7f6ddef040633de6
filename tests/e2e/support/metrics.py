# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Parses the metrics of `ipring export`."""

import json
import re


def series(text):
    found = []
    for name, labels, value in re.findall(r"^ipring_(\w+){(.*)} (\S+)$", text, re.M):
        pairs = re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', labels)
        found.append((name, {key: json.loads(quoted) for key, quoted in pairs}, float(value)))
    assert len({(name, str(labels)) for name, labels, _ in found}) == len(found)
    return found
