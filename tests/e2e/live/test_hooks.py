# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""TCX, clsact and XDP, beside other programs."""

import os
import signal

import pytest

from harness import (
    BUILD,
    HAS_TCX,
    Listener,
    add_device,
    add_veth,
    attach,
    attach_json,
    each_hook,
    each_tc_hook,
    flood,
    ids,
    ip,
    ipring,
    needs_tcx,
    only_error,
    pretend,
    read_json,
    send,
    sh,
    wait_until,
)
from packets import ether, numbered, udp

pytestmark = pytest.mark.vm


def neighbour(hook):
    tests = BUILD / "tests/e2e/programs"
    return Listener([tests / "neighbour", tests / "neighbour.bpf.o", "near", hook])


def filters():
    return (sh("tc filter show dev near ingress") + sh("tc filter show dev near egress")).count(
        "ipring:"
    )


def has_qdisc():
    return "clsact" in sh("tc qdisc show dev near")


def kill(listener):
    listener.process.kill()
    listener.process.wait()


def test_the_automatic_choice(veth):
    assert f"({'tcx' if HAS_TCX else 'clsact'}," in attach("near").stderr
    if not HAS_TCX:
        only_error(ipring("attach", "near", "--hook", "tcx"), 1, "6.6")


@needs_tcx
@pytest.mark.alone
def test_nothing_stays_on_tcx_after_a_kill(veth):
    listener = attach("near")
    links = set()
    for fd in os.listdir(f"/proc/{listener.process.pid}/fd"):
        with open(f"/proc/{listener.process.pid}/fdinfo/{fd}") as info:
            links.update(line.split()[1] for line in info if line.startswith("link_id"))
    assert len(links) == 2
    kill(listener)
    wait_until(lambda: not links & {line.split(":")[0] for line in sh("bpftool link").splitlines()})


def test_clsact_removes_only_what_is_its_own(veth):
    attach("near", "--hook", "clsact").stop()
    assert not has_qdisc()
    listener = attach("near", "--hook", "clsact")
    other = neighbour("clsact")
    listener.stop()
    send("far", ether(udp()))
    assert filters() == 0 and other.stop().lines == ["1"]
    sh("tc filter del dev near ingress")
    attach("near", "--hook", "clsact").stop()
    assert has_qdisc()


@pytest.mark.parametrize("cleaner", [["detach", "near"], ["attach", "near", "--duration", 0.01]])
def test_leftovers_go_but_a_live_capture_stays(veth, cleaner):
    live, dead = (attach("near", "--hook", "clsact") for _ in range(2))
    kill(dead)
    assert filters() == 4
    assert ipring(*cleaner).returncode == 0 and filters() == 2
    send("far", ether(udp()))
    assert live.stop().counts.captured == 1 and not has_qdisc()


def test_a_legacy_ingress_qdisc(veth):
    sh("tc qdisc add dev near ingress")
    only_error(ipring("attach", "near", "--hook", "clsact"), 1, "legacy ingress")
    listener = attach("near", "--hook", "clsact", "-Q", "in")
    send("far", ether(udp()))
    assert listener.stop().counts == (1, 1, 0, 0) and filters() == 0


def test_a_removed_filter_is_put_back_and_reported(veth):
    listener = attach("near", "--hook", "clsact")
    sh("tc qdisc del dev near clsact")
    wait_until(lambda: "removed the tc filter" in listener.stderr and filters() == 2)


@each_hook
@pytest.mark.parametrize("theirs", [pytest.param("tcx", marks=needs_tcx), "clsact"])
def test_an_earlier_dropper_and_ipring_both_see_every_packet(veth, hook, theirs):
    if (hook, theirs) == ("clsact", "tcx"):
        pytest.skip("the kernel runs TCX before clsact")
    other = neighbour(theirs)
    listener = attach("near", "--hook", hook, "-B", "64K", "--format", "none")
    listener.process.send_signal(signal.SIGSTOP)
    sent = flood(5000, "far")
    listener.process.send_signal(signal.SIGCONT)
    captured, _, _, dropped = listener.stop().counts
    assert dropped > 0 and captured + dropped == sent == int(other.stop().stdout)


@each_tc_hook
def test_a_redirected_packet_is_seen(veth, hook):
    add_veth("near2", "far2")
    sh("tc qdisc add dev near clsact")
    sh("tc filter add dev near ingress u32 match u32 0 0 action mirred egress redirect dev near2")
    listener = attach_json("near,far2", "--hook", hook)
    send("far", ether(udp()))
    assert [packet["iface"] for packet in listener.stop().packets] == ["near", "far2"]


@each_tc_hook
def test_two_captures_are_independent(veth, hook):
    first, second = (attach_json("near", "--hook", hook) for _ in range(2))
    send("far", *numbered(2))
    assert ids(first.stop().packets) == [0, 1]
    send("near", *numbered(1))
    assert ids(second.stop().packets) == [0, 1, 0] and not has_qdisc()


@pytest.mark.parametrize("hook", ["xdp-forced", "xdp-generic"])
def test_xdp_never_replaces_another_program(veth, hook):
    neighbour("xdp")
    before = sh("ip link show near")
    only_error(ipring("attach", "near", "--hook", hook), 1, "busy")
    assert sh("ip link show near") == before


@pytest.mark.parametrize(
    "hook, effect", [("xdp-forced", "resets the link"), ("xdp-generic", "LRO")]
)
def test_xdp_takes_frames_of_several_buffers(hook, effect, tmp_path):
    add_veth("near", "far", mtu=9000)
    writer = attach("near", "--hook", hook, "-w", tmp_path / "out", "udp[8007] = 7")
    send("far", ether(udp(bytes([6]) * 8000)), ether(udp(bytes([7]) * 8000)))
    assert effect in writer.stop().stderr
    assert [packet["payload"] for packet in read_json(tmp_path / "out", "--payload")] == [
        "BwcH" * 2666 + "Bwc="
    ]


def test_xdp_refusals_name_the_cause(veth, monkeypatch):
    only_error(ipring("attach", "near", "--hook", "xdp-forced", "vlan 5"), 2, "strips", "rxvlan")
    sh("ethtool -K near rxvlan off")
    listener = attach_json("near", "--hook", "xdp-forced", "vlan 5")
    send("far", ether(udp(id=4), [4]), ether(udp(id=5), [5]))
    assert ids(listener.stop().packets) == [5]
    ip("link add name bridge0 type bridge", "link set dev far mtu 9000")
    only_error(ipring("attach", "bridge0", "--hook", "xdp"), 1, "xdp-generic")
    pretend(monkeypatch, "no-xdp-frags")
    only_error(ipring("attach", "near", "--hook", "xdp-forced"), 1, "MTU")


def test_native_xdp_keeps_off_veth_unless_forced(veth):
    only_error(ipring("attach", "near", "--hook", "xdp"), 2, "veth", "xdp-forced")
    listener = attach_json("any", "--hook", "xdp", "-Q", "in")
    assert "xdp" not in sh("ip link show near") and "near is a veth" in listener.stderr
    send("far", ether(udp()))
    assert [packet["iface"] for packet in listener.stop().packets] == ["near"]


@pytest.mark.devices
@pytest.mark.parametrize("hook", ["xdp", "xdp-generic"])
def test_a_bond_keeps_its_name_at_xdp(veth, hook):
    add_device("link add dev bond0 type bond")
    ip("link set dev near down", "link set dev near master bond0", "link set dev bond0 up")
    listener = attach_json("bond0", "--hook", hook, "udp")
    wait_until(lambda: send("far", ether(udp())) or listener.lines)
    assert {packet["iface"] for packet in listener.stop().packets} == {"bond0"}


@pytest.mark.devices
@pytest.mark.parametrize("watched", ["lower", "upper", "any"])
def test_lro_comes_back_after_generic_xdp(watched):
    """A bond without members is the one virtual device that can have LRO on."""
    add_device("link add dev lower type bond", "link add link lower name upper type macvlan")

    def lro():
        return "large-receive-offload: on" in sh("ethtool -k lower")

    sh("ethtool -K lower lro on")
    listener = attach(watched, "--hook", "xdp-generic")
    assert not lro()
    listener.stop()
    assert lro()
