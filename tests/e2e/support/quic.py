# SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only
"""Builds QUIC's Initial packets, with another crypto library than ipring's."""

import hmac
import random
import sys

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from openings import hello, vector
from packets import DST, SRC, ether, udp, write_pcap

V1, V2, DRAFT_27, DRAFT_29 = 1, 0x6B3343CF, 0xFF00001B, 0xFF00001D
SALTS = {
    V1: "38762cf7f55934b34d179ae6a4c80cadccbb7f0a",
    V2: "0dede3def700a6db819381be6e269dcbf9bd2ed9",
    DRAFT_27: "c3eef712c72ebb5a11a7d2432bb46365bef9f502",
    DRAFT_29: "afbfec289993d24c9e9786f19c6111e04390a899",
}
PING, ACK_FRAME, ACK_WITH_ECN = b"\1", bytes([2, 9, 0, 1, 0, 1, 1]), bytes([3, 0, 0, 0, 0, 1, 0, 0])


def number(value):
    return (value | 2 << 30).to_bytes(4, "big")


def handshake(name, **sizes):
    return hello(name, **sizes)[5:]


def crypto(message, start=0, end=None):
    return b"\6" + number(start) + number(len(message[start:end])) + message[start:end]


def shuffled(message, size=100):
    """The message's frames, in the disorder that Chromium sends them in."""
    frames = [crypto(message, at, at + size) + PING + b"\0" for at in range(0, len(message), size)]
    random.Random(1).shuffle(frames)
    return frames


def _expand(secret, label, size):
    return hmac.digest(secret, bytes([0, size]) + vector(1, b"tls13 " + label) + b"\0\1", "sha256")[
        :size
    ]


def initial(
    frames, count=0, to=b"server-1", by=b"", keys=None, version=V1, token=b"", side=b"client"
):
    """to and by are connection ids. keys is the id that the keys come from, if not `to`."""
    secret = hmac.digest(bytes.fromhex(SALTS[version]), keys or to, "sha256")
    secret = _expand(secret, side + b" in", 32)
    prefix = b"quicv2 " if version == V2 else b"quic "
    key, iv, header_key = (
        _expand(secret, prefix + label, size)
        for label, size in ((b"key", 16), (b"iv", 12), (b"hp", 16))
    )
    size, frames = count % 4 + 1, frames.ljust(4, b"\0")
    first = (0xD0 if version == V2 else 0xC0) | size - 1
    middle = version.to_bytes(4, "big") + vector(1, to) + vector(1, by)
    middle += number(len(token)) + token + number(size + len(frames) + 16)
    nonce = (int.from_bytes(iv, "big") ^ count).to_bytes(12, "big")
    sealed = AESGCM(key).encrypt(
        nonce, frames, bytes([first]) + middle + count.to_bytes(size, "big")
    )
    sample = sealed[4 - size : 20 - size]
    mask = Cipher(algorithms.AES(header_key), modes.ECB()).encryptor().update(sample)
    masked = (count ^ int.from_bytes(mask[1 : 1 + size], "big")).to_bytes(size, "big")
    return bytes([first ^ mask[0] & 15]) + middle + masked + sealed


def write_handshakes(path, count):
    """Each connection has a shuffled hello in two packets, and the server's acknowledgement."""
    packets = []
    for n in range(count):
        frames = shuffled(handshake(b"site%d.test" % n, before=1700))
        to, by, port = b"s%07d" % n, b"c%07d" % n, 10000 + n
        for part in range(2):
            data = initial(b"".join(frames[part::2]).ljust(1200, b"\0"), part, to, by)
            packets.append(udp(data, port, 443))
        answer = initial(ACK_FRAME, to=by, by=to, keys=to, side=b"server")
        packets.append(udp(answer, 443, port, src=DST, dst=SRC))
    write_pcap(path, map(ether, packets))


if __name__ == "__main__":
    write_handshakes(sys.argv[1], int(sys.argv[2]))
