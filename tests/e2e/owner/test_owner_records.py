# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Owners in the records of flows. The owners here come from files."""

import pytest

from harness import ipring, json_of
from owner_comments import CURL, ID, NGINX, OWNERS, owner_keys, write_commented
from owners import OWNER_KEYS
from packets import ether, udp


def records(path, *args):
    return json_of("flows", "-r", path, *args)


@pytest.fixture
def one_tuple(tmp_path):
    """Each of OWNERS gets two packets, in two connections, and then nobody gets two."""
    comments = [[*(owner.comments(n, sent=False) for owner in OWNERS), []] for n in (1, 2)]
    return write_commented(tmp_path / "in", [ether(udp())] * 10, comments[0] + comments[1])


def test_each_owner_of_a_tuple_has_a_row_with_the_keys_of_its_packets(one_tuple):
    rows = records(one_tuple, "--process")
    shown = [{key: row[key] for key in OWNER_KEYS if key in row} for row in rows]
    assert shown == owner_keys(one_tuple)[:5]
    assert [row["in_packets"] for row in rows] == [2] * 5
    lines = ipring("flows", "-r", one_tuple, "--process").stdout.splitlines()
    assert lines[0].endswith(" pid=812 comm=curl uid=1000 cgroup=/user.slice")
    assert len(lines) == 5 and all(line.isprintable() for line in lines)


@pytest.mark.parametrize("options", [[], ["--process", "--group=host"]])
def test_other_rows_have_no_owner(one_tuple, options):
    (row,) = records(one_tuple, *options)
    assert row["in_packets"] == 10 and not row.keys() & {*OWNER_KEYS, "owner"}


def test_groups_leave_nothing_out(one_tuple):
    def groups(group, key):
        rows = records(one_tuple, "--group", group)
        return [(r.get(key) or r["owner"], r.get("iface"), r["in_packets"]) for r in rows]

    unknown = ("unknown", "eth0", 2)
    assert groups("container", "container") == [("host", None, 6), (ID, None, 2), unknown]
    processes = [(owner.cgroup.decode(), None, 2) for owner in OWNERS]
    assert groups("process", "cgroup") == [*processes, unknown]


def test_a_group_sends_what_comes_in_from_it(tmp_path):
    path = write_commented(tmp_path / "in", [ether(udp())], [NGINX.comments(sent=True)])
    assert [(r["in_bytes"], r["out_bytes"]) for r in records(path, "--process")] == [(28, 0)]
    assert [(r["in_bytes"], r["out_bytes"]) for r in records(path, "--group=process")] == [(0, 28)]


def test_a_choice_shows_its_owner(one_tuple):
    assert [(r["pid"], r["in_packets"]) for r in records(one_tuple, "--comm=curl")] == [
        (CURL.pid, 2)
    ]
