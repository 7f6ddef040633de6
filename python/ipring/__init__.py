# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Every IPv4 packet that enters or leaves a Linux host, with its direction.

from ipring import Sniffer
Sniffer("eth0", on_incoming=f, on_outgoing=g).run()  # f(src, dst, frame)
"""

from ._ipring import DropWarning, FlowRecord, Flows, Packet, Sniffer, Stats, Writer, __version__

__all__ = [
    "DropWarning",
    "FlowRecord",
    "Flows",
    "Packet",
    "Sniffer",
    "Stats",
    "Writer",
    "__version__",
]
