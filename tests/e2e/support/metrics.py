# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Parses the metrics of `ipring export`."""

import json
import re

from harness import sh


def series(text):
    found = []
    for name, labels, value in re.findall(r"^ipring_(\w+){(.*)} (\S+)$", text, re.M):
        pairs = re.findall(r'(\w+)=("(?:[^"\\]|\\.)*")', labels)
        found.append((name, {key: json.loads(quoted) for key, quoted in pairs}, float(value)))
    assert len({(name, str(labels)) for name, labels, _ in found}) == len(found)
    return found


def checked(path):
    text = path.read_text()
    sh("promtool check metrics", input=text)
    return text


def total(text, metric, **wanted):
    rows = [row for row in series(text) if row[0] == metric and wanted.items() <= row[1].items()]
    return sum(value for _, _, value in rows)
