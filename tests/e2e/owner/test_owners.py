# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Whether each packet of a live capture has the right owner, case by case."""

import pytest

from harness import attach_json
from owner_cases import (
    FIRST_PORT,
    IN_A_CONTAINER,
    ON_THE_HOST,
    Scene,
    brief_processes,
    forwarded_to_another_port,
    heir_that_reads_by_splice,
    loopback,
    older_busy_connection,
    older_idle_connection,
    passed_socket,
    ping_sockets,
    raw_pings,
    syn_cookies,
    tcp_client,
    tcp_server,
    udp_server,
    worker_that_comes_too_late,
    workers_on_one_udp_socket,
    workers_that_read_first,
    workers_that_write_first,
)
from owners import FAMILIES, PATIENT


def play(world, interfaces, parts, options=PATIENT):
    """Runs each (case, machine, family) under one capture, and reports all that fail."""
    running = {
        f"{case.__name__}, IPv{family}, port {port}": case(Scene(world, machine, family, port))
        for port, (case, machine, family) in enumerate(parts, FIRST_PORT)
    }
    for case in running.values():
        next(case)
    capture = attach_json(interfaces, "-46", "--process", *options)
    for case in running.values():
        next(case)
    packets, failures = capture.stop().packets, []
    assert capture.counts.dropped == 0
    for name, case in running.items():
        try:
            case.send(packets)
        except StopIteration:
            pass
        except AssertionError as error:
            failures.append(f"{name}: {error}")
    if failures:
        pytest.fail("\n".join(failures), pytrace=False)


@pytest.mark.parametrize("case", ON_THE_HOST)
def test_on_the_host(world, case):
    play(world, "any", [(case, world.host, family) for family in FAMILIES])


@pytest.mark.parametrize("case", IN_A_CONTAINER)
def test_in_a_container(world, case):
    play(world, "any", [(case, world.containers[0], family) for family in FAMILIES])


@pytest.mark.parametrize("interface", ["veth0", "bridge", "uplink"])
def test_a_container_seen_on_one_interface(world, interface):
    cases = [tcp_client, tcp_server, udp_server, raw_pings, older_busy_connection]
    cases.append(forwarded_to_another_port)
    play(world, interface, [(case, world.containers[0], f) for case in cases for f in FAMILIES])


@pytest.mark.parametrize("options", ["--hook clsact", "-s 0", "-Z nobody"])
def test_with_other_options(world, options):
    cases = [tcp_client, tcp_server, udp_server, brief_processes, older_idle_connection]
    parts = [(case, machine, 4) for case in cases for machine in (world.host, world.containers[0])]
    play(world, "any", parts, [*PATIENT, *options.split()])


def test_with_no_latency(world):
    cases = [tcp_client, brief_processes, older_idle_connection, worker_that_comes_too_late]
    play(world, "uplink", [(case, world.host, 4) for case in cases], ["--latency", 0])


@pytest.mark.vm
@pytest.mark.parametrize("family", FAMILIES)
def test_many_cases_in_one_capture(world, family):
    on_the_host = [udp_server, ping_sockets, brief_processes, older_idle_connection]
    on_the_host += [workers_that_write_first, workers_that_read_first, passed_socket, loopback]
    on_the_host += [heir_that_reads_by_splice, syn_cookies, workers_on_one_udp_socket]
    in_a_container = [tcp_client, raw_pings, older_busy_connection, forwarded_to_another_port]
    parts = [(case, world.host, family) for case in on_the_host]
    play(world, "any", parts + [(case, world.containers[0], family) for case in in_a_container])
