# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""ipring read, on several files and within a window of time."""

import gzip
import json
import os
import random
import resource
import select
import struct
from datetime import date, datetime, timezone
from pathlib import Path

import pytest

from harness import counts, ids, ipring, only_error, python_sniffer, read_json, sh, tshark
from owner_comments import CURL, NGINX
from packets import block, ether, interface, packet, section, udp, write_pcap

START = 1_700_000_000  # 2023-11-14T22:13:20Z
# POSIX's form needs no time zone database.
BERLIN = {**os.environ, "TZ": "CET-1CEST,M3.5.0,M10.5.0/3"}


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, numbers, name=b"eth0", options=(), dropped=0, step_us=1_000_000):
    """A packet's IP id is its number, and its time that many steps after START."""
    data = section("<") + interface("<", 1, (2, name))
    for number in numbers:
        data += packet("<", 0, START * 10**6 + number * step_us, ether(udp(id=number)), *options)
    if dropped:
        data += block("<", 5, bytes(12), (5, struct.pack("<Q", dropped)))
    Path(path).write_bytes(data)
    return Path(path)


def read(*words, **options):
    done = ipring(*words, "--format", "json", **options)
    return done, ids(map(json.loads, done.stdout.splitlines()))


@pytest.mark.parametrize("seed", range(3))
def test_the_order_is_mergecaps(seed):
    rng, numbers = random.Random(seed), list(range(400))
    # A file need not be in order itself.
    numbers.sort(key=lambda number: number + rng.randrange(30))
    shares = [[] for _ in range(9)]
    for number in numbers:
        shares[number // 100 + rng.randrange(5)].append(number)
    rng.shuffle(shares)
    files = [write(f"f{n}", share, b"eth%d" % (n % 3)) for n, share in enumerate(shares)]
    sh(["mergecap", "-w", "merged", *files])
    files[1].write_bytes(gzip.compress(files[1].read_bytes()))
    assert len(read_json(*files)) == 400 and read_json(*files) == read_json("merged")


def test_of_equal_times_the_file_that_began_earlier_is_first():
    write("e9", [1, 2], b"old"), write("e10", [2, 3], b"new")
    assert [got["iface"] for got in read_json("e10", "e9")] == ["old", "old", "new", "new"]


def test_ways_to_name_the_files():
    write("a", [0, 3]), write("b c", [1]), write("d", [2])
    Path("list").write_bytes(b"a\r\n\nb c\nd")
    for words in (
        ["read", "a", "b c", "d", "udp"],
        ["-r", "a", "-r", "b c", "-r", "d"],
        ["-r", "a", "b c", "d", "not", "tcp"],
        ["-V", "list", "udp"],
        ["read", "-nV", "list"],
        ["read", "--file-list", "list"],
    ):
        assert read(*words)[1] == [0, 1, 2, 3]
    assert read("-V", "-", input="d\na\n")[1] == [0, 2, 3]
    with open("d") as file:
        assert read("read", "a", "-", stdin=file)[1] == [0, 2, 3]
    assert counts(ipring("flows", "-r", "a", "b c", "-r", "d", "udp").stderr).captured == 4
    assert ipring("-V").stdout == ipring("--version").stdout != ""
    only_error(ipring("read", "-", "-"), 2, "only once")
    only_error(ipring("-V", "-", input="a\rd\r"), 1, "No such file")
    only_error(ipring("-V", "absent"), 2, "absent")
    only_error(ipring("-V", "/dev/null"), 2, "names no file")


def test_a_filter_stays_one_whatever_files_there_are():
    write("a", [0]), write("b", [1])
    for name in ("udp", "port", "1"):
        write(name, [9])
    assert read("read", "a", "udp")[1] == read("read", "a", "1", "=", "1")[1] == [0]
    assert read("read", "a", "b", "udp")[1] == read("read", "a", "b", "1", "=", "1")[1] == [0, 1]
    assert read("read", "a", "./udp")[1] == read("read", "a", "port")[1] == [0, 9]
    for words in (["a", "typo.pcap"], ["a", "typo.pcap", "b", "udp"], ["a", "b", "typo.pcap"]):
        only_error(ipring("read", *words), 2, "no file 'typo.pcap'")
    only_error(ipring("read", "-r", "a", "-r", "typo.pcap"), 1, "typo.pcap", "No such file")
    assert "no file" not in ipring("read", "a", "tcp", "prot", "80").stderr


def test_each_file_keeps_its_interfaces_directions_owners_and_drops():
    incoming, outgoing = (2, b"\1\0\0\0"), (2, b"\2\0\0\0")
    files = [
        write("e0", [0, 2], b"eth0", [incoming, *CURL.comments()], dropped=3),
        write("e1", [4, 6], b"eth0", [outgoing], dropped=4),
        write("w", [1, 3, 5], b"wlan0", [outgoing, *NGINX.comments()], dropped=10),
    ]
    apart = sorted((got for file in files for got in read_json(file)), key=lambda got: got["id"])
    assert read_json(*files) == apart
    assert counts(ipring("read", *files, "-w", "out").stderr) == (7, 2, 5, 17)
    assert read_json("out") == apart
    numbers = [row["frame.interface_id"] for row in tshark("out", "frame.interface_id")]
    assert numbers == list("0101010")
    for dropped in (7, 10):
        assert struct.pack("<HQ", 8, dropped) in Path("out").read_bytes()


def test_like_interfaces_of_one_file_stay_apart():
    head = section("<") + 2 * interface("<", 1)
    for number, name in enumerate("ab"):
        frames = (packet("<", n, 2 * number + n, ether(udp())) for n in range(2))
        Path(name).write_bytes(head + b"".join(frames))
    ipring("read", "a", "b", "-w", "out")
    assert [row["frame.interface_id"] for row in tshark("out", "frame.interface_id")] == [*"0101"]


def test_no_input_is_written_over():
    write("a", [0])
    before = write("b", [1]).read_bytes()
    os.link("b", "alias")
    only_error(ipring("read", "a", "b", "-w", "alias"), 2, "being read")
    only_error(ipring("flows", "-r", "a", "b", "--prometheus", "b"), 2, "being read")
    assert Path("b").read_bytes() == before
    ipring("read", write("long", range(40)), "-w", "e", "-C", "1K")
    series = {file: file.read_bytes() for file in Path().glob("e*")}
    assert ipring("read", *series, "-w", "e", "-C", "1K", "--keep=1").returncode == 0
    assert len(series) > 2 and all(file.read_bytes() == data for file, data in series.items())


def test_a_bad_file_loses_nothing_of_the_others():
    write("good", range(0, 20, 2))
    Path("cut").write_bytes(write("cut", [1, 3, 5]).read_bytes()[:-5])
    Path("empty").touch()
    write_pcap(Path("radio"), [b"x"], link_type=147)
    done, got = read("read", "cut", "empty", "good", "radio")
    assert (done.returncode, got) == (1, [0, 1, 2, 3, *range(4, 20, 2)])
    for words in ("cut is cut off", "empty is empty", "radio has link type", "3 of the 4 files"):
        assert words in done.stderr


@pytest.mark.parametrize("overlap", [False, True])
def test_many_more_files_than_descriptors(overlap):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (40, 40))

    count = 200 if overlap else 3000
    files = [
        write(f"e{n}", [n, count + n] if overlap else [2 * n, 2 * n + 1]) for n in range(count)
    ]
    done, got = read("read", *sorted(files), preexec_fn=limit)
    assert (done.returncode, got) == (0, list(range(2 * count)))


def test_python_names_a_file_that_goes_before_its_turn():
    files = [write(f"e{number}", [number]) for number in range(300)]
    got = []
    with python_sniffer(file=files) as sniffer, pytest.warns(Warning, match="e298"):
        write("new", [7]).rename("e298")
        with pytest.raises(OSError, match="1 of the 300 files.*e298"):
            got.extend(packet.id for packet in sniffer)
    assert got == [*range(298), 299]


def test_in_python_the_merge_sleeps_on_the_pipe_that_it_needs():
    def drained():
        got = []
        while select.select([sniffer], [], [], 0)[0] and not sniffer.ended:
            got += sniffer.drain()
        return [packet.id for packet in got]

    sh("mkfifo p q")
    with python_sniffer(file=["p", "q"]) as sniffer:
        Path("q").write_bytes(write("b", [1, 3]).read_bytes())
        assert drained() == []
        Path("p").write_bytes(write("a", [0, 2]).read_bytes())
        assert drained() == [0, 1, 2, 3]


def test_the_window_is_editcaps():
    since, until = "2023-11-14T22:13:22.5Z", "2023-11-14T22:13:24Z"
    sh(["editcap", "-A", since, "-B", until, write("a", range(12), step_us=500_000), "cut"])
    done, got = read("read", "a", "--since", since, "--until", until)
    assert got == ids(read_json("cut")) == [5, 6, 7]
    assert "9 packets were passed over by the choice of time (5 earlier, 4 later)" in done.stderr


def test_a_packet_outside_the_window_leaves_no_owner_behind():
    owned = write("a", [0], options=CURL.comments()).read_bytes()
    Path("a").write_bytes(owned + write("b", [1]).read_bytes())
    assert read_json("a", "--since", START + 1) == read_json("b")


@pytest.mark.parametrize(
    ("text", "first"),
    [
        ("2023-11-15", 2800),
        ("2023-11-14T24:00", 2800),
        ("2023-11-14 23:14", 40),
        ("2023-11-14 23:13:25", 5),
        ("2023-11-14t22:13:25z", 5),
        ("2023-11-14 22:13:25,000000001 UTC", 6),
        ("2023-11-14T17:13:25-05:00", 5),
        ("2023-11-15 03:43:25 +0530", 5),
        ("2023-11-15T00:13:25+02", 5),
        ("20231114T221325Z", 5),
        ("23:13:25.5", 6),
        ("@1700000005", 5),
        ("1969-01-01", 0),
    ],
)
def test_times_as_people_type_them(text, first):
    write("a", range(2801))
    assert read("read", "a", "-c1", "--since", text, env=BERLIN)[1] == [first]


def test_times_as_ipring_prints_them():
    write("a", range(5), step_us=123_457)
    lines = [
        ipring("read", "a", "--time", style, env=BERLIN) for style in ("clock", "epoch", "iso")
    ]
    times = [done.stdout.splitlines()[2].split()[0] for done in lines]
    for text in [*times, read_json("a")[2]["time"]]:
        assert read("read", "a", "--since", text, env=BERLIN)[1] == [2, 3, 4]
        assert read("read", "a", "--until", text, env=BERLIN)[1] == [0, 1]


def test_what_is_no_time():
    write("a", [0])
    for text, words in [
        *((text, "is not a time") for text in ("noon", "01/02/2024", "2024", "2024-01-02T")),
        ("2024-01-02 03:04 CET", "is not a time"),
        ("2024-01-02 03:04+25:00", "is not a time"),
        ("2023-02-29", "calendar"),
        ("2024-01-02 24:01", "clock"),
        ("1700000000000", "too large"),
        ("2024-03-31 02:30", "does not exist"),
        ("2024-10-27 02:30", "twice"),
    ]:
        only_error(ipring("read", "a", "--until", text, env=BERLIN), 2, "--until", text, words)
    only_error(ipring("read", "a", "--since=2024-01-02", "--until=2024-01-02"), 2, "later")
    only_error(ipring("read", "-", "--since=09:30", input=""), 2, "needs a date")
    only_error(ipring("flows", "absent0", "--since=2024-01-02"), 2, "only to a file")


def test_python_takes_files_and_times():
    write("a", [0, 2, 4]), write("b", [1, 3])
    until = datetime.fromtimestamp(START + 4, timezone.utc)
    for since in (
        START + 1,
        START + 0.5,
        "2023-11-14T22:13:21Z",
        datetime.fromtimestamp(START + 1),
    ):
        with python_sniffer(file=Path().glob("?"), since=since, until=until) as sniffer:
            assert [packet.id for packet in sniffer] == [1, 2, 3]
            stats = sniffer.stats()
            assert (stats.passed_over_earlier, stats.passed_over_later) == (1, 1)
    assert not list(python_sniffer(file=["a"], since=date(2024, 1, 1)))
    for error, keywords in [
        (ValueError, {"file": []}),
        (TypeError, {"file": ["a", 1]}),
        (FileNotFoundError, {"file": ["a", "absent"]}),
        (ValueError, {"file": "a", "since": "noon"}),
        (ValueError, {"file": "a", "until": 0}),
        (TypeError, {"file": "a", "since": []}),
    ]:
        with pytest.raises(error):
            python_sniffer(**keywords)
