# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""writers.py ipring|scapy IN OUT: prints the CPU ns of writing IN's first packets, and how many."""

import sys
import time

PACKETS = 30_000
module, source, target = sys.argv[1:]

if module == "ipring":
    from ipring import Sniffer, Writer

    packets = list(Sniffer(file=source, count=PACKETS))
    start = time.process_time_ns()
    with Writer(target) as writer:
        for packet in packets:
            writer.write(packet)
else:
    from scapy.all import rdpcap, wrpcap

    packets = rdpcap(source, PACKETS)
    start = time.process_time_ns()
    wrpcap(target, packets)
print(time.process_time_ns() - start, len(packets))
