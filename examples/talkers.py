# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""talkers.py FILE: the bytes from and to each remote host, a minute at a time."""

import sys

from ipring import Flows

with Flows(file=sys.argv[1], group="host", interval=60, family="ip") as flows:
    for record in flows:
        print(f"{record.remote or 'other'}: {record.in_bytes} in, {record.out_bytes} out")
