# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""How owners are shown, chosen, stored and read back. Most owners here come from files."""

import json
import os
import random
import subprocess
import threading

import pytest

from harness import (
    IPRING,
    attach,
    counts,
    ids,
    ipring,
    only_error,
    python_sniffer,
    read_json,
    sh,
    tshark,
)
from owner_comments import (
    CURL,
    HOSTILE,
    ID,
    NGINX,
    OWNERS,
    PARTIAL,
    Owner,
    owner_keys,
    write_commented,
)
from owners import OWNER_KEYS, PATIENT, UDP, connected, identity, owner_of
from packets import ether, fragments, numbered, udp, wrapped, write_pcap


@pytest.fixture
def five(tmp_path):
    """A packet of each of OWNERS, and one of nobody's."""
    comments = [owner.comments() for owner in OWNERS] + [[]]
    return write_commented(tmp_path / "five", numbered(5), comments)


def tails(path, *args):
    lines = ipring("read", path, *args).stdout.splitlines()
    return [line.partition(" 28 ")[2].partition(" ttl=")[0] for line in lines]


def test_text(five):
    assert tails(five) == [
        "pid=812 comm=curl",
        "pid=9 comm=nginx container=4f797c539e6c",
        "comm=systemd-journal",
        r"pid=7 comm=\x1b[2J\x0a\x22\x20\x5cx41\xffé",
        "",
    ]
    verbose = tails(five, "-v")
    assert verbose[0] == "pid=812 comm=curl uid=1000 cgroup=/user.slice"
    assert verbose[3].endswith(r" uid=4294967294 cgroup=/system.slice2/a\x20b\x0d\xe2\x80\xae")


def test_json(five):
    assert owner_keys(five) == [
        {"pid": 812, "comm": "curl", "uid": 1000, "cgroup": "/user.slice"},
        {"pid": 9, "comm": "nginx", "uid": 0, "cgroup": NGINX.cgroup.decode(), "container": ID},
        {"comm": "systemd-journal", "uid": 0, "cgroup": "/system.slice"},
        {
            "pid": 7,
            "comm": HOSTILE.comm.decode(errors="backslashreplace"),
            "uid": HOSTILE.uid,
            "cgroup": HOSTILE.cgroup.decode(),
        },
        {},
    ]


@pytest.mark.parametrize(
    ("choice", "chosen"),
    [
        ("--pid 812", [0]),
        ("--comm nginx", [1]),
        ("--comm ngin", []),
        ("--comm systemd-journald", [2]),
        ("--cgroup /", [0, 1, 2, 3]),
        ("--cgroup /system.slice", [1, 2]),
        ("--cgroup system.slice//", [1, 2]),
        ("--cgroup /system", []),
        ("--container 4F7", [1]),
        (f"--container containerd://{ID}", [1]),
        ("--container f7", []),
        ("--cgroup /system.slice --pid 9", [1]),
        ("--comm curl --pid 9", []),
        ("--pid 812 --pid 7", [0, 3]),
        ("--comm curl --comm nginx --uid root", [1]),
        ("--uid 0 --uid 1000", [0, 1, 2]),
        ("--cgroup /user.slice --cgroup /system.slice2", [0, 3]),
        ("--container web --container 4f", [1]),
    ],
)
def test_a_choice_counts_what_it_passes_over(five, choice, chosen):
    done = ipring("read", five, "--format", "json", *choice.split())
    assert ids(map(json.loads, done.stdout.splitlines())) == chosen
    assert counts(done.stderr) == (len(chosen), len(chosen), 0, 0)
    assert f"({4 - len(chosen)} of other owners, 1 of no known owner)" in done.stderr


def test_a_cgroup_may_be_named_by_its_directory(five):
    point = sh("findmnt -nt cgroup2 -o TARGET").splitlines()[-1]
    assert ids(read_json(five, "--cgroup", f"{point}/user.slice/")) == [0]


def test_the_count_is_of_chosen_packets(five):
    assert ids(read_json(five, "-c", 1, "--cgroup", "/system.slice")) == [1]


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        (f"--container {ID}0", "not a container's id"),
        ("--pid 0", "above 0"),
        ("--pid 1x", "above 0"),
        ("--pid 5000000", "no process has the pid"),
        ("--uid no-such-user", "knows no user"),
        ("--uid 4294967295", "no user has the uid"),
        ("--pid 1 --children", "a file does not tell"),
    ],
)
def test_a_choice_that_no_owner_can_meet_is_refused(five, choice, words):
    only_error(ipring("read", five, *choice.split()), 2, words)


@pytest.mark.parametrize("options", ["--process", "--process -c 1", "--comm curl"])
def test_a_file_without_owners_says_so(five, tmp_path, options):
    path = write_pcap(tmp_path / "plain", numbered(2))
    done = ipring("read", path, *options.split())
    assert done.returncode == 0 and done.stderr.count("has an owner") == 1
    assert "has an owner" not in ipring("read", path).stderr
    assert "has an owner" not in ipring("read", five, *options.split()).stderr


def test_a_datagram_has_its_first_fragments_owner(tmp_path):
    first, *others = map(ether, fragments(udp(bytes(100))))
    frames = [first, *others, *others[::-1], first]
    path = write_commented(
        tmp_path / "in", frames, [CURL.comments() if f is first else [] for f in frames]
    )
    assert [each["pid"] for each in read_json(path, "--reassemble", "--comm", "curl")] == [812] * 2


def test_wireshark_shows_the_owner(five, tmp_path):
    sh([IPRING, "read", five, "-w", tmp_path / "out"])
    shown = [frame["frame.comment"] for frame in tshark(tmp_path / "out", "frame.comment")]
    assert shown[0].startswith("pid=812 comm=curl uid=1000 ") and shown[4] == ""
    assert shown[1].startswith("pid=9 comm=nginx uid=0 container=4f797c539e6c ")
    sh(["tshark", "-r", tmp_path / "out", "-w", tmp_path / "saved"])
    assert owner_keys(tmp_path / "saved") == owner_keys(five)


def test_missing_keys_and_hostnames_are_stored_and_reach_python(tmp_path):
    comments = [[(1, text) for text in texts] for texts, _ in PARTIAL]
    path, copy = write_commented(tmp_path / "in", numbered(5), comments), tmp_path / "out"
    expected = [keys for _, keys in PARTIAL]
    sh([IPRING, "read", path, "-w", copy])
    assert owner_keys(path) == owner_keys(copy) == expected
    assert [[getattr(p, key) for key in OWNER_KEYS] for p in python_sniffer(file=copy)] == [
        [keys.get(key) for key in OWNER_KEYS] for keys in expected
    ]
    assert tails(copy)[:4] == [
        "",
        "comm=nginx container=4f797c539e6c",
        "hostname=pod",
        r"container=a-rather-long-name hostname=\x1b\x20\x22",
    ]
    choice = "--container pod --container a-rather-long-name --container 4f"
    assert ids(read_json(copy, *choice.split())) == [1, 2, 3]
    assert not read_json(copy, "--container", "a-rather", "--container", "po")


def test_python_chooses_any_of_several(five):
    assert [p.id for p in python_sniffer(file=five, pid=[812, 9, 7], uid=("root", 1000))] == [0, 1]
    with pytest.raises(ValueError, match="empty"):
        python_sniffer(file=five, comm=[])
    with pytest.raises(ValueError, match="a file does not tell"):
        list(python_sniffer(file=five, pid=1, children=True))


def test_a_path_is_stored_once(tmp_path):
    path = write_commented(tmp_path / "in", numbered(50), [NGINX.comments()] * 50)
    sh([IPRING, "read", path, "-w", tmp_path / "out"])
    assert (tmp_path / "out").read_bytes().count(NGINX.cgroup) == 1


def test_a_file_that_has_lost_a_path_gives_no_other(tmp_path):
    same_slot = [CURL.comments(tag=1), NGINX.comments(tag=4097, tell=False)]
    path = write_commented(tmp_path / "in", numbered(2), same_slot)
    assert owner_keys(path)[1] == {"pid": 9, "comm": "nginx", "uid": 0}
    assert "have no cgroup or container" in ipring("read", path).stderr


def test_a_tag_may_come_to_stand_for_another_path(tmp_path):
    moved = CURL._replace(cgroup=b"/other")
    comments = [CURL.comments(tag=1), moved.comments(tag=1), moved.comments(tag=1, tell=False)]
    path = write_commented(tmp_path / "in", numbered(3), comments)
    assert [each["cgroup"] for each in read_json(path)] == ["/user.slice", "/other", "/other"]


@pytest.mark.parametrize(
    "text",
    [
        b"pid=1 looks suspicious",
        b"pid=4294967296 comm=a uid=0 to=0000000000000001",
        b"pid=1 comm=a\\x00 uid=0 to=0000000000000001",
        b"pid=1 comm=0123456789abcdef uid=0 to=0000000000000001",
        b"pid=1 comm=a uid= to=0000000000000001",
        b"pid=1 comm=a uid=0 to=0000000000000000",
        b"pid=1 comm=a uid=0 to=000000000000000g",
    ],
)
def test_other_comments_make_no_owner(tmp_path, text):
    path = write_commented(tmp_path / "in", numbered(2), [CURL.comments(), [(1, text)]])
    assert owner_keys(path)[1] == {}


@pytest.mark.parametrize(
    "options", ["", "-C 1", "--before 9 --after 9 --trigger ip[4:2]=11000"], ids=str
)
def test_python_gets_back_exactly_what_was_written(tmp_path, options):
    """With more owners and cgroups than any cache holds."""
    rng = random.Random(1)
    many = [Owner(n, b"p%d" % n, n % 7, b"/g/%d" % (n % 5000)) for n in range(1, 9000)]
    few = [*OWNERS, Owner(1, b"\xff" * 15, 0, b"/" + b"\xfe" * 4095), Owner(2, b"", 0, b"/"), None]
    owners = [rng.choice(few if rng.random() < 0.02 else many) for _ in range(12000)]
    stored = [o and (*o, rng.randrange(1, 2**64), rng.random() < 0.5) for o in owners]
    frames = [wrapped(udp(id=n), "pppoe") if n % 9 else ether(udp(id=n)) for n in range(12000)]
    comments = [[(1, b"segs=3"), *Owner(*s[:4]).comments(*s[4:])] if s else [] for s in stored]
    path = write_commented(tmp_path / "in", frames, comments)
    (tmp_path / "out").mkdir()
    sh([IPRING, "read", path, "-w", tmp_path / "out/file", *options.split()])
    files = list((tmp_path / "out").iterdir())
    packets = sorted((p for file in files for p in python_sniffer(file=file)), key=lambda p: p.id)
    assert [
        p.connection
        and (p.pid or 0, os.fsencode(p.comm or ""), p.uid, os.fsencode(p.cgroup))
        + (p.connection, p.from_owner)
        for p in packets
    ] == stored
    assert [p.segments for p in packets] == [3 if s else 1 for s in stored]
    if "-C" in options:
        assert len(files) > 1 and max(file.stat().st_size for file in files) <= 1_000_000
    if "--trigger" in options:
        marked = tshark(files[0], "ip.id", options=["-Y", 'frame.comment == "trigger"'])
        assert [int(frame["ip.id"], 0) for frame in marked] == [11000]


def test_very_many_owners_take_bounded_memory(tmp_path):
    """Each owner has a copy of the long path, which would make 200 MB."""
    long = CURL._replace(cgroup=b"/" + b"x" * 4000)
    comments = (long._replace(pid=n + 1).comments(tell=not n) for n in range(50000))
    path = write_commented(tmp_path / "in", [ether(udp())] * 50000, comments)
    command = ["prlimit", f"--data={64 << 20}", IPRING, "read", path, "--format", "none"]
    done = subprocess.run([*command, "--cgroup", long.cgroup], capture_output=True, text=True)
    assert counts(done.stderr).captured == 50000


def test_python_has_the_commands_records(five):
    packets = list(python_sniffer(file=five, process=True))
    expected = [list(each.items()) for each in read_json(five, "-v")]
    assert [list(each.to_dict(verbose=True).items()) for each in packets] == expected
    assert (packets[1].container, packets[2].pid, packets[0].container) == (ID, None, None)
    assert {getattr(packets[4], name) for name in (*OWNER_KEYS, "from_owner", "connection")} == {
        None
    }


@pytest.mark.parametrize(
    "choice", [{"pid": 9}, {"comm": "nginx"}, {"cgroup": NGINX.cgroup}, {"container": "4f"}]
)
def test_python_chooses(five, choice):
    sniffer = python_sniffer(file=five, **choice)
    assert [each.comm for each in sniffer] == ["nginx"]
    stats = sniffer.stats()
    assert (stats.captured, stats.passed_over_owned, stats.passed_over_unowned) == (1, 3, 1)


@pytest.mark.parametrize(
    "choice", [{"pid": 0}, {"comm": ""}, {"cgroup": ""}, {"container": "x" * 65}]
)
def test_python_refuses_a_choice_that_no_owner_can_meet(five, choice):
    with pytest.raises(ValueError):
        python_sniffer(file=five, **choice)


def send_from(world, puppet):
    connected(puppet, 4, UDP, world.internet, 9).send(b"x")


@pytest.mark.parametrize("recorder", ["", "--before 60 --trigger udp"])
def test_a_live_file_has_the_owners_of_its_lines(world, tmp_path, recorder):
    puppets = [world.containers[0].puppet("inside"), world.host.puppet("out side")]
    options = ["-w", tmp_path / "file", "--print", "--format", "json", *recorder.split()]
    listener = attach("uplink", "--process", *PATIENT, "-Q", "out", *options, "udp")
    for puppet in puppets:
        send_from(world, puppet)
    shown = listener.stop().packets
    (path,) = tmp_path.iterdir()
    assert read_json(path) == shown
    assert {each["comm"]: owner_of(each) for each in shown} == {
        each["comm"]: each for each in map(identity, puppets)
    }


def test_a_pid_that_names_no_process_is_pointed_out(world):
    def is_pointed_out(pid):
        result = ipring("attach", "uplink", "--pid", pid, "--duration", 0.01)
        assert result.returncode == 0, result.stderr
        return f"ipring: no process has the pid {pid} now\n" in result.stderr

    assert not is_pointed_out(os.getpid())
    assert is_pointed_out(1 << 22)  # the kernel's pids stay below this
    done = threading.Event()
    thread = threading.Thread(target=done.wait)
    thread.start()
    try:
        assert is_pointed_out(thread.native_id)
    finally:
        done.set()
        thread.join()


def test_python_chooses_live(world):
    chosen, other = world.host.puppet("chosen"), world.host.puppet("other")
    with python_sniffer("uplink", filter="udp", direction="out", comm="chosen") as sniffer:
        send_from(world, other)
        send_from(world, chosen)
        sniffer.stop()
        (sent,) = sniffer
    assert (owner_of(sent.to_dict()), sent.from_owner) == (identity(chosen), True)
    assert sniffer.stats().passed_over_owned == 1
