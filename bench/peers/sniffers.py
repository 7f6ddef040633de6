# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""sniffers.py raw|scapy|ipring|flows IFACE: three sniffers with the same callbacks, and Flows."""

import contextlib
import signal
import socket
import sys

ETH_P_ALL, SO_RCVBUFFORCE, BUFFER = 3, 33, 16 << 20
incoming = outgoing = 0


def on_incoming(src: bytes, dst: bytes, frame: bytes) -> None:
    global incoming
    incoming += 1


def on_outgoing(src: bytes, dst: bytes, frame: bytes) -> None:
    global outgoing
    outgoing += 1


def announce() -> None:
    print("listening on", file=sys.stderr, flush=True)


def raw(interface: str) -> None:
    with socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0) as sniffer:
        sniffer.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, BUFFER)
        sniffer.bind((interface, ETH_P_ALL))
        announce()
        while True:
            frame, (_, protocol, kind, _, _) = sniffer.recvfrom(65550)
            if protocol == 0x0800:
                callback = on_outgoing if kind == socket.PACKET_OUTGOING else on_incoming
                callback(frame[26:30], frame[30:34], frame[14:])


def scapy(interface: str) -> None:
    from scapy.all import IP, conf, sniff

    def dispatch(packet: IP) -> None:
        if IP in packet:
            ip = packet[IP]
            on_incoming(socket.inet_aton(ip.src), socket.inet_aton(ip.dst), ip.original)

    listener = conf.L2listen(iface=interface, promisc=False)
    listener.ins.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, BUFFER)
    sniff(opened_socket=listener, prn=dispatch, store=False, started_callback=announce)


def ipring(interface: str) -> None:
    from ipring import Sniffer

    with Sniffer(interface, on_incoming=on_incoming, on_outgoing=on_outgoing) as sniffer:
        announce()
        sniffer.run()


def flows(interface: str) -> None:
    from ipring import Flows

    global incoming, outgoing
    with Flows(interface) as records:
        signal.signal(signal.SIGINT, lambda *_: records.stop())
        announce()
        for record in records:
            fields = record.to_dict()
            incoming += fields["in_packets"]
            outgoing += fields["out_packets"]


with contextlib.suppress(KeyboardInterrupt):
    {"raw": raw, "scapy": scapy, "ipring": ipring, "flows": flows}[sys.argv[1]](sys.argv[2])
print(incoming + outgoing, "packets captured", file=sys.stderr)
