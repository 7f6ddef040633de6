# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Makes random and very large filters, and compares what they select with tcpdump."""

import struct
import subprocess

from harness import attach_json, ids, ipring, only_error, read_json, send, stop_together
from packets import SRC_MAC, ether, icmp, ipv4, read_pcap, tcp, udp, write_pcap

HOSTS = ["192.0.2.7", "198.51.100.1", "10.0.0.1", "224.0.0.251"]
PORTS = [53, 80, 443, 50312]
MACS = [SRC_MAC, b"\xff" * 6, bytes.fromhex("01005e0000fb"), bytes.fromhex("450000000002")]
# Makes an expression long, so that libpcap gets it in pieces. No packet has this address.
PADDING = " or src host 1.1.1.1" * 130


def random_packets(rng, count):
    for number in range(count):
        fields = {"id": number, "src": rng.choice(HOSTS), "dst": rng.choice(HOSTS)}
        fields.update(ttl=rng.randrange(256), tos=rng.randrange(256))
        fields.update(frag=rng.choice([0, 0, 0, 0x4000, 0x2000, 185]))
        fields.update(options=b"\1" * rng.choice([0, 0, 0, 4, 40]))
        ports = {"sport": rng.choice(PORTS), "dport": rng.choice(PORTS)}
        payload = rng.randbytes(rng.choice([0, 1, 7, 40, 300]))
        packet = rng.choice(
            [
                tcp(payload, flags=rng.randrange(256), **ports, **fields),
                udp(payload, **ports, **fields),
                icmp(rng.choice([0, 8]), payload=payload, **fields),
                ipv4(132, payload, **fields),
            ]
        )
        cut = rng.randrange(20, 44) if rng.random() < 0.15 else None
        yield packet[:cut], {"src": rng.choice(MACS), "dst": rng.choice(MACS)}


def random_number(rng, depth):
    if depth and rng.random() < 0.6:
        operator = rng.choice(["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"])
        return f"({random_number(rng, depth - 1)} {operator} {random_number(rng, depth - 1)})"
    if rng.random() < 0.3:
        return rng.choice(["len", "1", "3", "20", "31", "-len"])
    offset = f"{random_number(rng, 0)} & 63" if rng.random() < 0.2 else rng.randrange(44)
    return f"{rng.choice(['ether', 'ip', 'ip', 'tcp', 'udp'])}[{offset}:{rng.choice('124')}]"


def random_expression(rng, depth=2):
    if depth and rng.random() < 0.7:
        left, right = random_expression(rng, depth - 1), random_expression(rng, depth - 1)
        return f"{rng.choice(['', 'not '])}({left} {rng.choice(['and', 'or', 'or'])} {right})"
    side = rng.choice(["", "src ", "dst "])
    relation = (
        f"{random_number(rng, 2)} {rng.choice(['<', '>', '>=', '!='])} {random_number(rng, 1)}"
    )
    return rng.choice(
        [
            f"{side}host {rng.choice(HOSTS)}",
            f"{side}port {rng.choice(PORTS)}",
            f"less {rng.randrange(120)}",
            rng.choice(["tcp", "udp", "multicast"]),
            *[relation] * 4,
        ]
    )


def selected_by_tcpdump(path, expression, optimize):
    """The IP ids, or None if libpcap refuses the expression."""
    out = path.with_name("selected.pcap")
    with open(out, "wb") as file:
        command = ["tcpdump", "-r-", "-w-", *([] if optimize else ["-O"]), "--", expression]
        done = subprocess.run(command, input=path.read_bytes(), stdout=file, stderr=subprocess.PIPE)
    return None if done.returncode else [struct.unpack_from("!H", f, 18)[0] for f in read_pcap(out)]


def filter_file(tmp_path, text):
    """Options for a filter that may be too long for a command line."""
    path = tmp_path / f"filter{len(list(tmp_path.iterdir()))}"
    path.write_text(text)
    return "-F", path


def compare_with_tcpdump(tmp_path, rng, expressions, *options, optimize=True, packets=None):
    """Whatever tcpdump accepts selects the same, even nothing; whatever it refuses is refused."""
    packets = packets or list(random_packets(rng, 150))
    plain = [ether(packet, **macs) for packet, macs in packets]
    tagged = [ether(packet, [5, 6][: rng.randrange(1, 3)], **macs) for packet, macs in packets]
    reference = write_pcap(tmp_path / "plain.pcap", plain)
    both = write_pcap(tmp_path / "both.pcap", plain + tagged)
    listeners = []
    for text in expressions:
        expected = selected_by_tcpdump(reference, text, optimize)
        if not expected and (done := ipring("read", both, "--", text)).returncode:
            only_error(done, 2, "filter: ", "" if expected is None else "matches no ")
            continue
        assert expected is not None, text
        assert ids(read_json(both, "--", text)) == expected * 2, text
        listeners.append((text, expected, attach_json("near", *options, "--", text)))
    assert sum(bool(expected) for _, expected, _ in listeners) > len(expressions) // 2
    send("far", *plain, *tagged)
    send("near", *plain, *tagged)
    stop_together(*(each[-1] for each in listeners))
    for text, expected, listener in listeners:
        assert ids(listener.packets) == expected * 4, text


# With all families, each has about the most code for its place in the program.
LARGEST = {
    "ports": [f"src and dst portrange {n}-{n + 977}" for n in range(1024)],
    "pairs": [f"(host ::{n:x} and port {n + 1489})" for n in range(512)],
    "lists": [
        f"(host ({' or '.join(f'::{i:x}:{n:x}' for i in range(1100))}) and port {n + 1489})"
        for n in range(399, 512)
    ],
    "payload": [f"ip6[{1123 - n}] = 7" for n in range(1023)] + ["ip6[48] = 8"],
    "in passing": ["ether[70] = 8", "ether broadcast", "port 1", "vlan 5"],
    "deepest stack": ["host ::1fe or ::1fc", *["port 1"] * 70, "ip6[99] = 8"],
}
