# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What --names adds to the packets that have no name: real sockets that carry TLS records."""

from __future__ import annotations

from collections.abc import Iterator

from lanes import Contender, Load
from owners import ATTACH, paired_rows

CAPTURES = {"ipring --names": Contender((*ATTACH, "--names")), "ipring text": Contender(ATTACH)}
SCENES = {
    "server names: bulk TLS, 16 KiB records": Load(["held 16406 20"], 10_000),
    "server names: bulk TLS, a record a segment": Load(["held 1400 20"], 20_000),
}
GOAL = 0.77  # within 1.3 times


def rows(only: str) -> Iterator[str]:
    for work, load in SCENES.items():
        if only in work:
            yield from paired_rows(work, load, CAPTURES, GOAL)
