# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Owners in the records of flows and on the screen of top."""

import json
import os
import re
import sys

import pytest

from harness import BUILD, IPRING, Listener, Terminal, ipring, only_error, send, sh, wait_until
from metrics import series
from owner_comments import PARTIAL, write_commented
from owners import OWNER_KEYS, TCP, UDP, bound, connected, owner_of, transfer
from packets import ether, udp, write_pcap

COUNTS = ("in_packets", "in_bytes", "out_packets", "out_bytes")
OWNER = ("pid", "comm", "uid", "cgroup", "container")
PORT = 5000
HEADERS = {4: 28, 6: 48}


def flows(*args, interval=600):
    return Listener([IPRING, "flows", "--format=json", f"--interval={interval}", *args])


def total(records, **wanted):
    rows = [row for row in records if wanted.items() <= row.items()]
    return tuple(sum(row[count] for row in rows) for count in COUNTS)


def ask(client, server, count, size=972):
    """Sends that many datagrams, and gets an empty one back."""
    for _ in range(count):
        client.send(bytes(size))
        address = server.recvfrom(size)[1]
    server.sendto(b"", address)
    client.recv(1)


def upload(world, machine, comm, count=3, family=4):
    server = bound(world.internet.puppet("server"), family, UDP)
    client = connected(machine.puppet(comm), family, UDP, world.internet, server.port)
    ask(client, server, count)
    return client, server


@pytest.mark.vm
def test_a_conversation_has_its_owner_only_if_asked(world):
    container = world.containers[0]
    owned, plain = flows("any", "--process", "udp"), flows("any", "udp")
    text = Listener([IPRING, "top", "uplink", "--process", "--interval=600", "udp"])
    pid = upload(world, container, "a b")[0].puppet.pid
    owner = dict(zip(OWNER, (pid, "a b", 0, container.cgroup, container.container)))
    records = owned.stop().packets
    assert total(records, iface="uplink", **owner) == (1, 28, 3, 3000)
    assert total(records, iface="veth0", **owner) == (3, 3000, 1, 28)
    assert total(plain.stop().packets) == total(records)
    assert not any(key in record for key in OWNER for record in plain.packets)
    (line,) = text.stop().lines
    assert line.endswith(
        f" pid={pid} comm=a\\x20b uid=0 cgroup={container.cgroup} container={container.container}"
    )


@pytest.mark.vm
def test_a_tuple_that_passes_to_another_process_is_another_row(world):
    server = bound(world.internet.puppet("server"), 4, UDP, PORT)
    feed = flows("uplink", "--process", "udp")
    for comm, count in ("first", 1), ("second", 2):
        client = connected(world.host.puppet(comm), 4, UDP, world.internet, PORT, 40000)
        ask(client, server, count)
        client.puppet.kill()
    rows = sorted((r["comm"], r["local_port"], r["out_packets"]) for r in feed.stop().packets)
    assert rows == [("first", 40000, 1), ("second", 40000, 2)]


@pytest.mark.vm
@pytest.mark.parametrize("family", [4, 6])
@pytest.mark.parametrize("interval", [0.01, 600])
def test_groups_count_each_byte_once_and_as_the_owner_sees_it(world, family, interval):
    first, second = world.containers
    processes, containers = (
        flows("any", "--group", group, "udp", interval=interval)
        for group in ("process", "container")
    )
    for machine, comm, count in (first, "a", 3), (first, "b", 4), (second, "c", 5):
        upload(world, machine, comm, count, family)
    upload(world, world.host, "d", 6, family)

    def sizes(answers, questions):
        return answers, answers * HEADERS[family], questions, questions * (972 + HEADERS[family])

    records = processes.stop().packets
    assert [total(records, comm=comm) for comm in "abcd"] == [sizes(1, n) for n in (3, 4, 5, 6)]
    assert not any("iface" in record for record in records if "pid" in record)
    records = containers.stop().packets
    assert total(records, container=first.container) == sizes(2, 7)
    assert total(records, container=second.container) == sizes(1, 5)
    assert total(records, owner="host") == sizes(1, 6)
    assert not any("pid" in record for record in records)


@pytest.mark.parametrize(
    "options",
    [pytest.param([], marks=pytest.mark.vm), ["--tcp"], ["--interval=0.01"], ["-Qout"]],
    ids=str,
)
def test_on_loopback_a_packet_counts_for_both_ends(world, options):
    feed = flows("lo", "--group=process", *options, "udp")
    chosen = flows("lo", "--group=process", "--comm=client", *options, "udp")
    server = bound(world.host.puppet("server"), 4, UDP)
    ask(connected(world.host.puppet("client"), 4, UDP, world.host, server.port), server, 3)
    records = feed.stop().packets
    assert total(records, comm="client") == (1, 28, 3, 3000)
    assert total(records, comm="server") == (3, 3000, 1, 28)
    assert total(chosen.stop().packets) == (1, 28, 3, 3000)


@pytest.mark.vm
def test_offloaded_tcp_and_its_health_count_once(world):
    container = world.containers[0]
    listener = bound(world.internet.puppet("server"), 4, TCP, PORT)
    grouped, uplink = flows("any", "--group=container", "--tcp", "tcp"), flows("uplink", "tcp")
    client = connected(container.puppet("client"), 4, TCP, world.internet, PORT)
    transfer(client, listener.accept(), 50000)
    with pytest.raises(ConnectionRefusedError):
        connected(client.puppet, 4, TCP, world.internet, PORT + 1)
    (record,) = (r for r in grouped.stop().packets if "container" in r)
    assert 50000 < record["out_bytes"] <= total(uplink.stop().packets)[3]
    assert record["resets"] == 1 and "handshake_us" in record


@pytest.mark.vm
def test_a_choice_of_owner_leaves_only_its_rows(world):
    container = world.containers[0]
    feed = flows("uplink", "--container", container.container[:12], "udp")
    upload(world, container, "chosen")
    upload(world, world.host, "another")
    assert [(r["comm"], r["out_bytes"]) for r in feed.stop().packets] == [("chosen", 3000)]


@pytest.mark.parametrize("group", ["process", "container"])
def test_traffic_without_an_owner_has_a_row(tmp_path, group):
    write_pcap(tmp_path / "in.pcap", [ether(udp())] * 2)
    done = ipring("flows", "-r", tmp_path / "in.pcap", "--group", group)
    assert re.fullmatch(r"\S+ - - - - 2 56 0 0 began=\S+ owner=unknown\n", done.stdout)


def test_a_record_has_only_the_keys_that_its_owner_has(tmp_path):
    for comments, keys in PARTIAL:
        options = [(1, comment) for comment in comments]
        path = write_commented(tmp_path / "in", [ether(udp())], [options])
        (record,) = ipring("flows", "-r", path, "--process", "--format=json").stdout.splitlines()
        assert owner_of(json.loads(record)) == keys
        text = ipring("flows", "-r", path, "--process").stdout
        assert re.findall(rf" ({'|'.join(OWNER_KEYS)})=", text) == list(keys)
        assert text[:-1].isprintable()


def test_metrics_sum_the_processes_of_one_name_and_have_no_pid(world, tmp_path):
    path, container = tmp_path / "a.prom", world.containers[0]
    feed = flows("any", "--group=process", "--prometheus", path, "udp", interval=0.2)
    pairs = [upload(world, container, 'a"b') for _ in range(2)]

    def text_with_gauges():
        for pair in pairs:
            ask(*pair, 1)
        text = path.read_text()
        return re.search('per_second.*owner="process"', text) and text

    # They are there for one interval, so nothing slow may come between traffic and reading.
    text = wait_until(text_with_gauges)
    sh("promtool check metrics", input=text)
    labels = {"file": str(path), "source": "any", "iface": "", "owner": "process", "comm": 'a"b'}
    gauges = [labels for name, labels, _ in series(text) if name == "owner_bytes_per_second"]
    assert [labels for labels in gauges if labels["owner"] == "process"] == [
        {**labels, "container": container.container, "direction": way} for way in ("in", "out")
    ]
    feed.stop()


def test_a_programs_counter_starts_at_zero_and_outlives_its_processes(world, tmp_path):
    path = tmp_path / "a.prom"
    feed = flows("any", "--group=program", "--prometheus", path, "udp", interval=1)

    def counted():
        return [
            value
            for name, labels, value in series(path.read_text())
            if name == "owner_bytes_total"
            and (labels["comm"], labels["direction"]) == ("job", "out")
        ]

    upload(world, world.containers[0], "job")[0].puppet.kill()
    assert wait_until(counted) == [0]
    wait_until(lambda: counted() == [3000])
    upload(world, world.containers[0], "job")[0].puppet.kill()
    feed.stop()
    assert counted() == [6000]


def screen_of(tmp_path, words):
    return Terminal(tmp_path, f"env LC_ALL=C.UTF-8 {IPRING} top --interval 0.2 {words}")


def rows_with(screen, word):
    return [line.split() for line in screen.splitlines() if word in line]


def test_a_containers_upload_is_one_outgoing_row_on_the_screen(world, tmp_path):
    container = world.containers[0]
    with screen_of(tmp_path, "any --process udp") as terminal:
        terminal.shows("q quit")
        terminal.run("send-keys", "a")
        client, server = upload(world, container, "curl")
        local = f"{container.address[4]}:{client.port}"
        remote = f"{world.internet.address[4]}:{server.port}"
        (row,) = rows_with(terminal.shows("1-1 of 1", "graph: uplink", "curl"), "curl")
        assert row[row.index(local) + 1] == remote and str(client.puppet.pid) in row
        terminal.run("send-keys", "O")
        terminal.shows("group: container", container.container[:12], "28  3.00k", "1-1 of 1")
        terminal.run("send-keys", "o", "o")
        terminal.shows("group: process", "curl", "28  3.00k", "1-1 of 1")
        terminal.run("send-keys", "Enter")
        terminal.shows("conversations of curl", local, "1-1 of 1")
        terminal.run("send-keys", "i")
        terminal.shows("group: interface", "veth0", "bridge", "1-3 of 3")


def test_a_narrow_screen_prefers_the_container_to_protocol_and_totals(world, tmp_path):
    container = world.containers[0]
    with screen_of(tmp_path, "uplink udp") as terminal:
        terminal.shows("q quit")
        terminal.run("send-keys", "a")
        client, _ = upload(world, container, "pgbouncer")
        owner = f"pgbouncer {client.puppet.pid} {container.container[:12]}"
        terminal.shows_row(f"{owner} 0 0")
        terminal.run("send-keys", "s", "s", "s")
        terminal.shows_row(f"{owner} 28 3.00k")
        terminal.run("resize-window", "-x", "120")
        terminal.shows_row(f"udp {owner} 0 0 28 3.00k")


def test_a_bar_across_the_first_row_is_apart_from_the_heading(world, tmp_path):
    with screen_of(tmp_path, "uplink udp") as terminal:
        terminal.shows("q quit")
        terminal.run("send-keys", "a", "s", "s", "s")
        upload(world, world.host, "pgbouncer-reads")  # long, to leave the bar no room
        terminal.shows("sort: total")
        terminal.shows_row("28 3.00k")

        def first_in_reverse():
            lines = terminal.run("capture-pane", "-pe").splitlines()
            return next((line for line in lines if re.search(r"\x1b\[(\d+;)*7m", line)), None)

        assert "pgbouncer" in wait_until(first_in_reverse)


def test_many_short_processes_come_first_as_one_program(world, tmp_path):
    container = world.containers[0]
    with screen_of(tmp_path, "any udp") as terminal:
        terminal.shows("q quit")
        terminal.run("send-keys", "a", "s", "s", "s", "o")
        upload(world, world.host, "iperf3", 5)
        for _ in range(4):
            client, _ = upload(world, container, "curl", 2)
            client.puppet.kill()
        screen = terminal.shows("group: program", "8.00k", "5.00k", "1-2 of 2")
        assert screen.index("curl") < screen.index("iperf3")
        terminal.run("send-keys", "Enter")
        terminal.shows("processes of curl", str(client.puppet.pid), "1-4 of 4")
        terminal.run("send-keys", "Enter")
        terminal.shows("conversations of curl", "1-1 of 1")
        terminal.run("send-keys", "Left")
        terminal.shows("processes of curl", "1-4 of 4")
        terminal.run("send-keys", "Left")
        terminal.shows("group: program", "1-2 of 2", without="processes of")
        terminal.run("send-keys", "o", "/", "curl", "Enter")
        terminal.shows("group: process", "1-4 of 4", "total in 112, out 8.00k bytes")
        terminal.run("send-keys", "Left", "o")
        terminal.shows("group: cgroup", "CGROUP", container.cgroup[-12:], "8.00k", "1-2 of 2")
        terminal.run("send-keys", "/", container.cgroup[-12:], "Enter")
        terminal.shows("1-1 of 1", "out 8.00k bytes")
        terminal.run("send-keys", "Left", "o")
        terminal.shows("group: user", "UID", "13.0k", "1-1 of 1")


def test_a_hostile_name_stays_text_on_the_screen(world, tmp_path):
    with screen_of(tmp_path, "uplink --group process udp") as terminal:
        terminal.shows("q quit")
        terminal.run("send-keys", "a")
        upload(world, world.host, os.fsdecode(b"\x1b[2J\xff\n"))
        send("uplink", ether(udp()))
        terminal.shows(r"\x1b[2J\xff\x0a", "(unknown)", "q quit")
        terminal.run("send-keys", "/", "x1b")
        terminal.shows("1-1 of 1", without="(unknown)")


def test_the_screen_has_owners_unless_told_otherwise_and_a_pipe_has_none(world, tmp_path):
    (tmp_path / "off").mkdir()
    with (
        screen_of(tmp_path, "uplink udp") as default,
        screen_of(tmp_path / "off", "uplink --no-process udp") as without,
    ):
        pipe = Listener([IPRING, "top", "uplink", "--interval=600", "udp"])
        for terminal in default, without:
            terminal.shows("q quit")
            terminal.run("send-keys", "a")
        upload(world, world.host, "curl")
        default.shows("3.00k", "curl")
        without.run("send-keys", "o", "s")
        without.shows("3.00k", "group: conversation", "sort: in", without="curl")
    assert "3000" in pipe.stop().lines[0] and "curl" not in pipe.lines[0]
    only_error(ipring("top", "lo", "--no-process", "--group=process"), 2, "--no-process")


def test_without_the_means_the_screen_says_why_and_process_fails(veth, tmp_path):
    script = tmp_path / "without-cgroups"
    script.write_text('umount -al -t cgroup2\nexec setpriv --bounding-set=-sys_admin "$@"\n')
    top = f"unshare -m sh {script} {IPRING} top near --interval 0.2"
    with Terminal(tmp_path, f"{top}; {top} --process; echo status $?") as terminal:
        terminal.shows("cannot tell owners", "q quit")
        terminal.run("send-keys", "a")
        send("near", ether(udp()))
        terminal.shows("1-1 of 1")
        terminal.run("send-keys", "q")
        assert terminal.shows("status 1").count("ipring: cannot tell owners") == 2


def test_python_knows_a_host_that_cannot_find_owners_by_the_code(veth):
    program = """if True:
        import errno, ipring
        try:
            ipring.Sniffer("near", process=True).__enter__()
        except OSError as error:
            print(errno.errorcode[error.errno], error)
    """
    without_proc = ["unshare", "-m", "sh", "-c", 'mount -t tmpfs none /proc && exec "$@"', "sh"]
    said = sh(
        [*without_proc, sys.executable, "-Bc", program],
        env={**os.environ, "PYTHONPATH": str(BUILD / "python")},
    )
    assert re.match("E(OP)?NOTSUPP? .*/proc/thread-self/ns/cgroup: No such file", said)


def test_without_room_for_owners_the_screen_says_why_and_process_fails(veth, tmp_path):
    top = f"{IPRING} top near --interval 0.2 --memory 16M"
    with Terminal(tmp_path, f"{top}; {top} --process; echo status $?") as terminal:
        terminal.shows("no room for owners", "q quit")
        terminal.run("send-keys", "a")
        send("near", ether(udp()))
        terminal.shows("1-1 of 1")
        terminal.run("send-keys", "q")
        assert terminal.shows("status 2").count("the bound on memory is too low") == 2
