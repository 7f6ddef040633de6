# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Finding one's way on the screen of ipring top: search, groups, idle rows and help."""

import contextlib
import re

import pytest

from harness import IPRING, Terminal, send, sh, wait_until
from packets import DST, DST6, SRC, as_ipv6, ether, ether6, tcp, udp

THIRD = "203.0.113.9"
WEB, DNS, SSH, SIX = f"{DST}:443", f"{DST}:53", f"{THIRD}:22", f"[{DST6}]:2000"


def talk():
    send(
        "near",
        ether(tcp(bytes(960))),
        ether(udp(bytes(472), dport=53)),
        ether(tcp(bytes(260), dst=THIRD, dport=22)),
        ether6(as_ipv6(udp())),
    )


@pytest.fixture
def terminal(veth, tmp_path):
    with Terminal(tmp_path, f"env LC_ALL=C.UTF-8 {IPRING} top near --interval 0.2") as terminal:
        terminal.shows("q quit")
        yield terminal


@pytest.fixture
def rows(terminal):
    """Four conversations that stay, in the order of their bytes."""
    terminal.run("send-keys", "a", "s", "s", "s")
    talk()
    terminal.shows("1-4 of 4", "sort: total")
    return terminal


def press(terminal, *keys):
    for key in keys:
        terminal.run("send-keys", key)


def test_a_search_narrows_the_rows_as_it_is_typed(rows):
    press(rows, "/", "UDP")
    rows.shows("search: UDP_", DNS, SIX, "of 2", without=WEB)
    press(rows, " :53x")
    rows.shows("0-0 of 0")
    press(rows, "BSpace", "Enter")
    rows.shows("search: UDP :53  (esc clears)", DNS, "of 1", "total in 0, out 500 bytes")
    press(rows, "h")
    rows.shows("group: host", " 500", "of 1", without="1.50k")
    press(rows, "Escape")
    rows.shows("of 3", without="search:")


def test_many_rows_are_in_order_at_both_ends(terminal):
    def in_order():
        ports = [int(port) for port in re.findall(rf"{DST}:(\d+)", terminal.shows("of 200"))]
        return len(ports) > 10 and ports == list(range(ports[0], ports[0] - len(ports), -1))

    press(terminal, "a", "s", "s", "s")
    sizes = [n * 77 % 200 for n in range(200)]
    send("near", *(ether(udp(bytes(size), dport=3000 + size)) for size in sizes))
    for key, last in ("Home", 3199), ("End", 3000):
        press(terminal, key)
        terminal.shows("of 200", f"{DST}:{last}")
        wait_until(in_order)


def test_what_is_typed_stays_text(rows):
    press(rows, "/", "q%s%n.*é", "BSpace", "\u202e\u009b")
    rows.shows(r"search: q%s%n.*\xe2\x80\xae\xc2\x9b_", "0-0 of 0")
    press(rows, "C-u", "x" * 300)
    rows.shows(f"search: {'x' * 63}_")
    press(rows, "Escape")
    rows.shows("of 4", "q quit", without="search:")


def test_enter_opens_a_group_and_escape_goes_back(rows):
    press(rows, "h")
    rows.shows(f"> {DST} ", "enter open")
    press(rows, "Enter")
    rows.shows(f"conversations of {DST} ", WEB, DNS, "of 2", without=THIRD)
    press(rows, "Escape")
    rows.shows("group: host", "of 3", without=SRC)
    press(rows, "p", "Down", "Enter")
    rows.shows("conversations of *:53 udp", DNS, "of 1")
    press(rows, "Left")
    rows.shows("group: port", "of 4")
    press(rows, "Enter")
    rows.shows("conversations of *:53 udp")
    press(rows, "c")
    rows.shows("of 4", without="conversations of")


def test_the_mark_stays_on_its_group_when_the_order_changes(rows):
    press(rows, "h", "Down")
    rows.shows(f"> {THIRD} ")
    send("near", *[ether(tcp(bytes(960), dst=THIRD, dport=22))] * 3)
    screen = rows.shows("3.30k", f"> {THIRD} ")
    assert screen.index(THIRD) < screen.index(DST)


def test_idle_rows_are_hidden_until_asked_for(terminal):
    talk()
    terminal.shows(WEB, SSH, "of 4", without="idle")
    terminal.shows("0-0 of 0, 4 idle hidden (a)", without=WEB)
    send("near", ether(udp(bytes(472), dport=53)))
    terminal.shows(DNS, "of 1, 3 idle hidden", without=WEB)
    press(terminal, "h")
    terminal.shows(DST, "2.00k", "of 1, 2 idle hidden", without=THIRD)
    press(terminal, "a", "c")
    terminal.shows(WEB, SSH, "of 4", "idle shown (a)")


def test_help_fits_and_scrolls_where_it_does_not(rows):
    press(rows, "?")
    narrow = rows.shows("Keys", "Legend", "███▒▒▒", "any key goes back", without=WEB)
    rows.run("resize-window", "-x120")
    assert rows.shows("Keys" + " " * 116).split() == narrow.split()
    rows.run("resize-window", "-y8")
    rows.shows("up/down scroll", without="Legend")
    press(rows, "End")
    rows.shows("up/down scroll", without="Keys")
    press(rows, "q")
    rows.shows("q quit")


def test_a_shaped_link_shows_what_left_beside_what_was_offered(terminal):
    terminal.shows("q quit", without="qdisc")

    def offer():
        for _ in range(100):
            with contextlib.suppress(OSError):  # the queue is full
                send("near", ether(udp(bytes(972))))
        found = re.search(
            r"qdisc: ([\d.]+)k bit/s left, of \S+ offered; it dropped [1-9]", terminal.shows()
        )
        return found and 40 < float(found[1]) < 160

    sh("tc qdisc replace dev near root tbf rate 80kbit burst 2k limit 30k")
    wait_until(offer)
