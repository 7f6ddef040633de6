# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""What --names adds to the packets that have no name: real sockets with the data of TLS or QUIC."""

from __future__ import annotations

from functools import partial

from lanes import Contender, Load
from owners import ATTACH, paired_rows
from page import Scenes

CAPTURES = {"ipring --names": Contender((*ATTACH, "--names")), "ipring text": Contender(ATTACH)}
LOADS = {
    "server names: bulk TLS": Load(["held 1400 20"], 20_000),
    # The first bit of each reply is 0, which is all that marks QUIC's data.
    "server names: bulk QUIC": Load(["udp 1200"], 20_000),
}
GOAL = 0.77  # within 1.3 times
SCENES: Scenes = {
    work: partial(paired_rows, work, load, CAPTURES, GOAL) for work, load in LOADS.items()
}
