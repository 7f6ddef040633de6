# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Records that are not plain packets."""

import pytest

from harness import attach, pretend, send, tshark
from packets import ether, udp

pytestmark = pytest.mark.vm


def test_a_packet_that_cannot_be_copied_is_not_a_drop(veth, monkeypatch, tmp_path):
    pretend(monkeypatch, "failing-copies")
    writer = attach("near", "-w", tmp_path / "out")
    send("far", *(ether(udp(bytes(size))) for size in (100, 1000, 1200, 101)))
    result = writer.stop()
    assert result.counts == (4, 4, 0, 0)
    assert result.stderr.count("could not copy a packet on near") == 1
    rows = tshark(tmp_path / "out", "frame.len", "frame.cap_len")
    lengths = [tuple(map(int, row.values())) for row in rows]
    assert lengths == [(142, 142), (1042, 14), (1242, 14), (143, 143)]
