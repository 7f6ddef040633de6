# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""The Debian package's services, installed with dpkg and run by a real systemd."""

import json
import shutil
import socket

import pytest

import systemd_container
from harness import KERNEL, connect_namespace, sh, wait_until
from packages import debian_packages
from quic import crypto, handshake, initial

pytestmark = [pytest.mark.alone, pytest.mark.timeout(900)]

UNITS = FLOWS, CAPTURE, EXPORT = "ipring@near", "ipring-capture@near", "ipring-export@near"
CAPTURED = "/var/lib/ipring-capture/near"
METRICS = "/var/lib/prometheus/node-exporter/ipring-near.prom"
# Triggers would only rebuild the index of man pages.
DPKG = "dpkg", "--no-triggers", "--force-unsafe-io"
INSTALL = *DPKG, "--install", "/tmp/ipring.deb"


@pytest.fixture
def there():
    return connect_namespace()


@pytest.fixture
def host(confinement, there, tmp_path):
    [package] = debian_packages().glob("ipring_*.deb")
    with systemd_container.booted(confinement, tmp_path) as container:
        shutil.copy(package, container.root / "tmp/ipring.deb")
        container.run(*INSTALL)
        yield container


def starts(host, unit):
    journal = "\n".join(host.journal(unit))
    assert "Failed with result" not in journal, journal
    return journal.count("listening on")


def wait_for_start(host, count):
    wait_until(lambda: all(starts(host, unit) == count for unit in UNITS))


def set_options(host, unit, options):
    """Writes what 'systemctl edit' would."""
    directory = host.root / f"etc/systemd/system/{unit}.service.d"
    directory.mkdir()
    (directory / "override.conf").write_text(f'[Service]\nEnvironment="IPRING_OPTIONS={options}"\n')
    host.systemctl("daemon-reload")


def send_from_a_service(host, port, payload=b"hello"):
    (host.root / "tmp/payload").write_bytes(payload)
    script = f"cat /tmp/payload >/dev/udp/10.9.0.2/{port}"
    host.run("systemd-run", "--unit=sender", "--service-type=oneshot", "bash", "-c", script)


def records(host):
    return [json.loads(line) for line in host.journal(FLOWS) if line.startswith("{")]


def captured(host, *args):
    files = [f"{CAPTURED}/{name}" for name in host.run("ls", CAPTURED).split()]
    lines = host.run("ipring", "read", *files, "--format=json", *args).splitlines()
    return [json.loads(line) for line in lines]


def metrics(host):
    """As node_exporter reads them: through the link, and without privileges."""
    return host.run("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", "cat", METRICS)


def test_a_restart_an_upgrade_and_a_removal_keep_what_was_captured(host):
    host.systemctl("enable", "--now", *UNITS)
    wait_for_start(host, 1)
    send_from_a_service(host, 2001)
    host.systemctl("restart", *UNITS)
    wait_for_start(host, 2)
    send_from_a_service(host, 2002)
    host.run(*INSTALL)
    wait_for_start(host, 3)
    send_from_a_service(host, 2003)
    wait_until(lambda: 'direction="out",proto="udp"} 33' in metrics(host))

    host.run(*DPKG, "--remove", "ipring")
    assert host.systemctl("list-units", "--no-legend", "ipring*") == ""
    assert not (host.root / METRICS[1:]).is_symlink()
    assert [r["remote_port"] for r in records(host) if r["proto"] == "udp"] == [2001, 2002, 2003]

    host.run(*DPKG, "--purge", "ipring")
    assert host.run("find", "/etc/systemd", "-name", "ipring*") == ""
    host.run(*INSTALL)
    assert [packet["dport"] for packet in captured(host, "udp")] == [2001, 2002, 2003]


def test_an_upgrade_starts_no_stopped_service_and_obeys_the_policy(host):
    host.systemctl("enable", *UNITS)
    host.run(*INSTALL)
    assert host.systemctl("list-units", "--no-legend", "ipring*") == ""

    host.systemctl("start", *UNITS)
    wait_for_start(host, 1)
    before = host.systemctl("show", "--property=MainPID", *UNITS)
    policy = host.root / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
    host.run(*INSTALL)
    assert host.systemctl("show", "--property=MainPID", *UNITS) == before


def test_the_units_are_valid_and_confined(host):
    for unit in UNITS:
        verify = f"systemd-analyze verify --man=no {unit}.service 2>&1"
        assert "ipring" not in host.run("sh", "-c", verify)
        host.run(
            "systemd-analyze", "security", "--offline=yes", "--threshold=25", f"{unit}.service"
        )


@pytest.mark.skipif(KERNEL < (6, 1), reason="owners and drops need Linux 6.1")
def test_the_confinement_allows_owners_names_drops_and_ipfix(host, there):
    set_options(host, FLOWS, "--process --names --drops")
    set_options(host, CAPTURE, "--process --drops")
    set_options(host, EXPORT, "--group program --drops --ipfix 127.0.0.1:4739")
    with socket.socket(type=socket.SOCK_DGRAM) as collector:
        collector.bind(("127.0.0.1", 4739))
        collector.settimeout(30)
        host.systemctl("start", *UNITS)
        wait_for_start(host, 1)
        send_from_a_service(host, 443, initial(crypto(handshake(b"example.org"))))
        sh([*there.enter, "bash", "-c", "echo >/dev/udp/10.9.0.1/9"])
        wait_until(lambda: all(w in metrics(host) for w in ('comm="cat"', '"NO_SOCKET"} 1')))
        host.systemctl("stop", *UNITS)
        assert collector.recv(2) == b"\0\x0a"  # IPFIX's version

    sender = {"comm": "cat", "cgroup": "/system.slice/sender.service"}.items()
    [hello] = [record for record in records(host) if record.get("remote_port") == 443]
    assert sender <= hello.items() and hello["server_name"] == "example.org"
    assert {"NO_SOCKET": 1} in [record.get("kernel_drops") for record in records(host)]
    [hello] = captured(host, "udp port 443")
    assert sender <= hello.items()
    assert [packet.get("drop_reason") for packet in captured(host, "port 9")] == [None, "NO_SOCKET"]
