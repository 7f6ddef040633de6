# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""flows --prometheus, as promtool and node_exporter read it."""

import contextlib
import json
import os
import shutil
import signal
import struct
import subprocess
import time
import urllib.request

import pytest

from collectors import COLLECTOR, Receiver, flows, many_flows
from harness import (
    IPRING,
    Listener,
    add_veth,
    flood,
    ip,
    ipring,
    only_error,
    send,
    sh,
    start,
    status_field,
    wait_until,
)
from metrics import checked, series, total
from owners import NOBODY
from packets import (
    SRC,
    arp,
    ether,
    icmp,
    tcp,
    udp,
)


def scrape():
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with contextlib.suppress(OSError), opener.open("http://127.0.0.1:9100/metrics") as page:
        return page.read().decode()


def test_node_exporter_serves_two_runs_that_have_dropped_privileges(veth, tmp_path):
    odd = b'a"b\\\xff'
    subprocess.run([b"ip", b"link", b"set", b"far", b"down"], check=True)
    subprocess.run([b"ip", b"link", b"set", b"far", b"name", odd, b"up"], check=True)
    tmp_path.chmod(0o755)
    runs = [
        flows(name, "--prometheus", path, "--ipfix", COLLECTOR, "-Z", "nobody", umask=0o77)
        for name, path in (("near", tmp_path / "a.prom"), (os.fsdecode(odd), tmp_path / "b.prom"))
    ]
    assert status_field(runs[0].process, "Uid") == [str(NOBODY)] * 4
    exporter = ["prometheus-node-exporter", "--web.listen-address=127.0.0.1:9100"]
    exporter += ["--collector.disable-defaults", "--collector.textfile"]
    start([*exporter, "--collector.textfile.directory=."], cwd=tmp_path, user=NOBODY - 1)
    send("near", *[ether(tcp(bytes(60)))] * 2, ether(icmp()), arp())
    wait_until(lambda: total(scrape() or "", "packets_total") == 8)
    page = scrape()
    assert "node_textfile_scrape_error 0" in page
    assert total(page, "bytes_total", iface="near", direction="out", proto="tcp") == 200
    assert total(page, "packets_total", iface='a"b\\\\xff', direction="in", proto="other") == 1
    for run in runs:
        run.stop()
    assert total(checked(tmp_path / "b.prom"), "packets_total", proto="icmp") == 1
    assert sorted(os.listdir(tmp_path)) == ["a.prom", "b.prom"]


def test_two_runs_that_share_an_interface_share_no_series(veth, tmp_path):
    paths = [tmp_path / "a.prom", tmp_path / 'b".prom']
    for path in paths:
        flows("any", "--prometheus", path, "--ipfix", COLLECTOR, "--interval", 0.05)
    exporter = ["prometheus-node-exporter", "--web.listen-address=127.0.0.1:9100"]
    exporter += ["--collector.disable-defaults", "--collector.textfile"]
    start([*exporter, f"--collector.textfile.directory={tmp_path}"])
    send("far", ether(udp()))
    wait_until(lambda: total(scrape() or "", "packets_total", iface="near") == 2)
    assert [total(scrape(), "packets_total", iface="near", file=str(p)) for p in paths] == [1, 1]


@pytest.mark.parametrize("user", ["root", "nobody"])
def test_a_frozen_disk_does_not_hold_up_the_capture(veth, tmp_path, user):
    sh(["mkfs.ext4", "-q", tmp_path / "image", "8M"])
    disk = tmp_path / "disk"
    disk.mkdir()
    sh(["mount", "-o", "loop", tmp_path / "image", disk])
    try:
        options = ["--format=json", "--interval=0.02", "-Z", user]
        run = flows("near", "--prometheus", disk / "a.prom", *options)
        sh(["fsfreeze", "-f", disk])
        try:
            for count in range(1, 4):
                send("far", ether(udp()))
                run.wait_for_lines(count)
            run.ask_to_stop()
            wait_until(lambda: "waiting for the disk" in run.stderr)
        finally:
            sh(["fsfreeze", "-u", disk])
        run.wait()
        assert total(checked(disk / "a.prom"), "packets_total") == 3
    finally:
        sh(["umount", "-l", disk])


def test_only_a_directory_that_the_user_may_not_write_keeps_a_privileged_process(veth, tmp_path):
    os.chown(tmp_path, NOBODY, NOBODY)
    run = flows("near", "--prometheus", tmp_path / "a.prom", "-Z", "nobody")
    assert subprocess.run(["pgrep", "-P", str(run.process.pid)], check=False).returncode == 1
    send("far", ether(udp()))
    run.stop()
    assert total(checked(tmp_path / "a.prom"), "packets_total") == 1


def test_every_reading_is_whole_and_no_counter_goes_back(veth, tmp_path):
    path, latest = tmp_path / "a.prom", {}
    run = flows("any", "--prometheus", path, "--interval", 0.01)
    for turn in range(60):
        if turn % 20 == 0:
            add_veth("visitor", "peer")
        send("visitor", *(ether(udp(sport=port)) for port in range(100)))
        if turn % 20 == 19:
            ip("link del visitor")
        time.sleep(0.005)
        rows = series(path.read_text())
        counters = {(name, str(labels)): value for name, labels, value in rows if "total" in name}
        assert all(counters[key] >= value for key, value in latest.items())
        assert len(rows) - len(counters) <= 40
        latest = counters
    run.stop()
    assert total(checked(path), "packets_total") == run.counts.captured > 0


def test_the_largest_rows_are_shown_while_they_are_active(veth, tmp_path):
    path = tmp_path / "a.prom"
    run = flows("near", "--prometheus", path, "--interval", 0.1)
    frames = [ether(udp(bytes(port * 7 % 30), sport=port * 7 % 30)) for port in range(30)]
    largest = [f"{SRC}:{port}" for port in range(29, 9, -1)]

    def text_with_the_largest():
        """An interval that ends among the frames has others."""
        send("far", *frames)
        text = path.read_text()
        top = [labels for name, labels, value in series(text) if name.startswith("top") and value]
        return [labels["remote"] for labels in top] == largest and text

    sh("promtool check metrics", input=wait_until(text_with_the_largest))
    run.stop()
    assert "top_bytes" not in checked(path)


@pytest.mark.parametrize("group, remote", [("host", SRC), ("port", "*:1000"), ("interface", "-")])
def test_the_largest_rows_are_groups(veth, tmp_path, group, remote):
    path = tmp_path / "a.prom"
    flows("near", "--prometheus", path, "--group", group, "--interval", 0.1)

    def text_with_rows():
        send("far", *(ether(udp(dport=port)) for port in range(2000, 2030)))
        text = path.read_text()
        return "top_bytes_per_second{" in text and text

    text = wait_until(text_with_rows)
    sh("promtool check metrics", input=text)
    assert [row[1]["remote"] for row in series(text) if row[0].startswith("top")] == [remote] * 2


def test_both_exports_tell_of_drops(veth, tmp_path):
    sh("tc qdisc replace dev near root tbf rate 1mbit burst 2k limit 2k")
    receiver, path = Receiver(), tmp_path / "a.prom"
    run = flows("near", "-B", "64K", "--interval", 600, "--ipfix", COLLECTOR, "--prometheus", path)
    for _ in range(20):
        with contextlib.suppress(OSError):
            send("near", ether(udp(bytes(1400))), ether(udp(bytes(1400))), ether(udp(bytes(1400))))
    run.process.send_signal(signal.SIGSTOP)
    flood(100_000, "far")
    run.process.send_signal(signal.SIGCONT)
    ours = run.stop().counts.dropped
    qdiscs = json.loads(sh("tc -s -j qdisc show dev near root"))[0]["drops"]
    assert ours > 0 and qdiscs > 0
    text = checked(path)
    assert total(text, "dropped_packets_total") == ours
    assert total(text, "qdisc_dropped_packets_total") == qdiscs
    told = receiver.decode(tmp_path, "ignore_packets", "drop_packets")
    assert told == [[str(ours)], [str(qdiscs)]]


def test_a_files_long_interface_name_stays_text(tmp_path):
    def block(kind, body):
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    name, frame = b"\n" * 15 + "x\u00e9\u00e9\u00e9".encode() + b"\xff" * 38, ether(udp(bytes(2)))
    (tmp_path / "in").write_bytes(
        block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
        + block(1, struct.pack("<HHIHH", 1, 0, 0, 2, len(name)) + name + bytes(4))
        + block(6, struct.pack("<5I", 0, 0, 0, len(frame), len(frame)) + frame)
    )
    receiver, path = Receiver(), tmp_path / "a.prom"
    sh([IPRING, "flows", "-r", tmp_path / "in", "--ipfix", COLLECTOR, "--prometheus", path])
    start_of_name = r"\x0a" * 15 + "x\u00e9"
    assert start_of_name.encode() + b"\0" in receiver.take()[-1]
    assert series(checked(path))[0][1]["iface"] == start_of_name + "\u00e9" * 2 + r"\xff" * 38
    receiver.socket.close()


def test_interfaces_past_the_bound_share_their_series(tmp_path):
    ip(*(f"link add name a{n} type veth peer name b{n}" for n in range(150)))
    add_veth("near", "far")
    run = flows("any", "--prometheus", tmp_path / "a.prom", "--hook", "clsact")
    send("far", ether(udp()))
    run.stop()
    text = checked(tmp_path / "a.prom")
    assert len(series(text)) == 257 * 18
    assert total(text, "packets_total", iface="all others") == 2


@pytest.mark.parametrize("user", ["root", "nobody"])
@pytest.mark.parametrize("moved", [False, True], ids=["removed", "moved"])
def test_a_directory_that_is_made_anew_gets_the_file(veth, tmp_path, user, moved):
    directory = tmp_path / "metrics"
    path = directory / "a.prom"
    directory.mkdir()
    run = flows("near", "--prometheus", path, "--interval", 0.02, "-Z", user)
    send("far", ether(udp()))
    directory.rename(tmp_path / "old")
    if not moved:
        wait_until(lambda: shutil.rmtree(tmp_path / "old", True) or "No such file" in run.stderr)
    directory.mkdir()
    wait_until(path.exists)
    run.stop()
    assert total(checked(path), "packets_total") == 1


def test_a_full_disk_is_said_once_and_loses_no_count(veth, tmp_path):
    script = f"mount -t tmpfs -o size=64k none {tmp_path} && exec {IPRING} flows near "
    run = Listener(
        ["unshare", "-m", "sh", "-c", f"{script} --interval .02 --prometheus {tmp_path}/a"]
    )
    inside = f"/proc/{run.process.pid}/root{tmp_path}"
    with open(f"{inside}/filler", "wb", buffering=0) as filler:

        def fill():
            with contextlib.suppress(OSError):
                filler.write(bytes(65536))
            return "No space left" in run.stderr

        wait_until(fill)
        send("far", ether(udp()))
        run.wait_for_lines(1)
        filler.truncate(0)
    wait_until(lambda: total(sh(["cat", f"{inside}/a"]), "packets_total") == 1)
    assert run.stop().stderr.count("No space left") == 1


@pytest.mark.parametrize(
    "owner, words", [(4321, "belongs to user 4321"), (NOBODY, "may not write")]
)
def test_another_users_link_is_not_followed(tmp_path, owner, words):
    (tmp_path / "precious").write_text("kept")
    (tmp_path / "a.prom").symlink_to("precious")
    os.lchown(tmp_path / "a.prom", owner, owner)
    done = ipring("flows", "lo", "--prometheus", tmp_path / "a.prom", "-Z", "nobody")
    only_error(done, 1, words)
    assert (tmp_path / "precious").read_text() == "kept"


def test_what_must_not_be_replaced_is_refused(tmp_path):
    pcap = many_flows(tmp_path / "in.pcap", 1)
    os.mkfifo(tmp_path / "pipe")
    for name, status, words in (
        ("in.pcap", 2, "being read"),
        ("pipe", 2, "not a regular file"),
        ("none/a.prom", 1, "No such file"),
    ):
        only_error(ipring("flows", "-r", pcap, "--prometheus", tmp_path / name), status, words)
    assert pcap.stat().st_size and (tmp_path / "pipe").is_fifo()


def test_a_dash_does_not_become_a_file_of_metrics(tmp_path):
    done = ipring("flows", "lo", "--prometheus", "-", cwd=tmp_path)
    only_error(done, 2, "--prometheus", "standard output")
    assert not list(tmp_path.iterdir())
