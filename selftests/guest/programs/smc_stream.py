# SPDX-License-Identifier: GPL-2.0
"""smc_stream.py enable | serve ADDRESS | send ADDRESS: a checked stream over SMC-R version 2."""

import hashlib
import random
import socket
import struct
import sys

IPPROTO_SMC, PORT, SIZE = 256, 4711, 6 << 20
NETLINK_GENERIC, GENL_ID_CTRL, CTRL_CMD_GETFAMILY = 16, 16, 3
SMC_NETLINK_ADD_UEID = 10


def request(family: int, command: int, attribute: int, text: bytes) -> bytes:
    """Sends a generic netlink request with one string, and returns the first reply."""
    value = text + bytes(4 - len(text) % 4)
    body = struct.pack("BBxxHH", command, 1, 5 + len(text), attribute) + value
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, NETLINK_GENERIC) as link:
        link.send(struct.pack("IHHII", 16 + len(body), family, 5, 0, 0) + body)
        return link.recv(1 << 16)


def enable() -> None:
    """Only version 2 uses RoCE v2, and it needs both ends to have an enterprise id."""
    reply = request(GENL_ID_CTRL, CTRL_CMD_GETFAMILY, 2, b"SMC_GEN_NETLINK")
    (family,) = struct.unpack_from(
        "H", reply, reply.index(struct.pack("HH", 6, 1), 20) + 4
    )
    reply = request(family, SMC_NETLINK_ADD_UEID, 1, b"ROXIDE".ljust(32))
    assert struct.unpack_from("i", reply, 16) == (0,)


def serve(address: str) -> None:
    with socket.socket(proto=IPPROTO_SMC) as listener:
        listener.bind((address, PORT))
        listener.listen()
        with listener.accept()[0] as peer:
            peer.sendall(hashlib.sha1(peer.makefile("rb").read(SIZE)).digest())
            peer.recv(1)


def send(address: str) -> None:
    data = random.randbytes(SIZE)
    with socket.socket(proto=IPPROTO_SMC) as peer:
        peer.connect((address, PORT))
        peer.sendall(data)
        assert peer.makefile("rb").read(20) == hashlib.sha1(data).digest()


{"enable": enable, "serve": serve, "send": send}[sys.argv[1]](*sys.argv[2:])
