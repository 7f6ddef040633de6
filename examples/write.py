# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""write.py IN OUT: copies the packets that have a payload to a pcapng file."""

import sys

from ipring import Sniffer, Writer

with Sniffer(file=sys.argv[1], family="all") as sniffer, Writer(sys.argv[2]) as writer:
    for packet in sniffer:
        if packet.payload:
            writer.write(packet)
