# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Groups by program, cgroup and user, and their counters. The owners here come from files."""

import pytest

from harness import ipring, json_of, sh
from metrics import series
from owner_comments import CURL, ID, NGINX, OWNERS, PARTIAL, write_commented
from packets import ether, udp

KEYS = ("pid", "comm", "uid", "cgroup", "container", "hostname", "owner")
LACKING = [[(1, comment) for comment in comments] for comments, _ in PARTIAL]


def write_packets(tmp_path, comments):
    return write_commented(tmp_path / "in", [ether(udp())] * len(comments), comments)


def groups(path, group):
    rows = json_of("flows", "-r", path, "--group", group)
    return [({key: r[key] for key in KEYS if key in r}, r["in_packets"]) for r in rows]


def counters(path, group):
    metrics = path.with_suffix(".prom")
    ipring("flows", "-r", path, "--group", group, "--interval=0.001", "--prometheus", metrics)
    text = metrics.read_text()
    sh("promtool check metrics", input=text)
    return [
        (labels, value)
        for name, labels, value in series(text)
        if name == "owner_bytes_total" and labels["direction"] == "in"
    ]


def test_a_group_has_only_its_keys_whatever_the_pid(tmp_path):
    owners = [CURL, CURL._replace(pid=813, uid=0), NGINX, NGINX._replace(pid=10, comm=b"curl")]
    path = write_packets(tmp_path, [o.comments(n + 1, sent=False) for n, o in enumerate(owners)])
    assert groups(path, "program") == [
        ({"comm": "curl"}, 2),
        ({"comm": "nginx", "container": ID}, 1),
        ({"comm": "curl", "container": ID}, 1),
    ]
    assert groups(path, "cgroup") == [
        ({"cgroup": "/user.slice"}, 2),
        ({"cgroup": NGINX.cgroup.decode(), "container": ID}, 2),
    ]
    assert groups(path, "user") == [({"uid": 1000}, 1), ({"uid": 0}, 3)]


def test_owners_that_lack_a_groups_key_are_several(tmp_path):
    path = write_packets(tmp_path, LACKING[:3])
    several = {"owner": "several"}
    assert groups(path, "program") == [(several, 2), ({"comm": "nginx", "container": ID}, 1)]
    assert groups(path, "cgroup") == [(several, 2), ({**several, "container": ID}, 1)]
    assert groups(path, "user") == [(several, 2), ({"uid": 33}, 1)]


def test_an_owner_without_a_cgroup_is_not_taken_for_the_host(tmp_path):
    path = write_packets(tmp_path, [*LACKING[:3], CURL.comments(2, sent=False)])
    assert groups(path, "container") == [
        ({"owner": "several"}, 2),
        ({"container": ID}, 1),
        ({"owner": "host"}, 1),
    ]
    found = {labels["owner"]: count for labels, count in counters(path, "container")}
    assert found == {"several": 56, "container": 28, "host": 28, "other": 0}


@pytest.mark.parametrize(
    "group, label, value",
    [
        ("process", "comm", "curl"),
        ("program", "hostname", r'\x1b "'),
        ("container", "container", ID),
        ("cgroup", "cgroup", "/user.slice"),
        ("user", "uid", "1000"),
    ],
)
def test_counters_add_up_and_hostile_keys_stay_text(tmp_path, group, label, value):
    comments = [*(o.comments(sent=False) for o in OWNERS), *LACKING, []]
    found = counters(write_packets(tmp_path, comments), group)
    assert sum(count for _, count in found) == 28 * len(comments)
    assert any(labels.get(label) == value for labels, _ in found)
    assert not any("pid" in labels for labels, _ in found)


def test_groups_beyond_the_last_counter_are_other(tmp_path):
    owners = [CURL._replace(pid=n + 1, comm=b"job-%d" % n) for n in range(700)] * 3
    comments = [owner.comments(owner.pid, sent=False) for owner in owners]
    *named, (labels, rest) = counters(write_packets(tmp_path, comments), "program")
    assert [count for _, count in named] == [3 * 28] * 500
    assert (labels["owner"], rest) == ("other", 200 * 3 * 28)
