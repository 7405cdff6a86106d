#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""Prints vectors.txt: the IP datagrams that the conversations in wire.rs must give.

scapy supplies the BTH, the AETH, the opcodes and the IPv4 ICRC. The other headers and
the IPv6 ICRC, which it lacks, are laid out here from the specification.
"""

import struct
import zlib

from scapy.contrib.roce import AETH, BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6

PSN = 0xFFFFFF
KEY = 0x1234
IMMEDIATE = b"\xde\xad\xbe\xef"
DATA = bytes(n % 251 for n in range(600))
FIRST, MIDDLE, LAST = DATA[:256], DATA[256:512], DATA[512:513]
PORTS = {"sport": 49152, "dport": 4791}


def packet(opcode, headers=b"", payload=b"", *, side=0, nth=0, **fields):
    pad = -len(payload) % 4
    ip = IP(src=f"10.0.0.{1 + side}", dst=f"10.0.0.{2 - side}", id=nth, flags="DF")
    psn = (PSN + nth) & 0xFFFFFF
    bth = BTH(opcode=opcode, padcount=pad, dqpn=0x12 - side, psn=psn, **fields)
    return bytes(ip / UDP(**PORTS) / bth / (headers + payload + bytes(pad)))


def request(*args, **fields):
    return packet(*args, ackreq=1, **fields)


def response(*args, **fields):
    return packet(*args, side=1, **fields)


def reth(length, key=KEY):
    return struct.pack("!QII", 0x108, key, length)


def aeth(syndrome=0x1F, msn=1):
    return bytes(AETH(syndrome=syndrome, msn=msn))


def ack(psn=PSN):
    ip = IP(src="10.0.0.2", dst="10.0.0.1", id=0, flags="DF")
    bth = BTH(opcode="RC_ACKNOWLEDGE", dqpn=0x11, psn=psn)
    return bytes(ip / UDP(**PORTS) / bth / aeth())


def atomic(opcode, operand, compare):
    return [
        request(opcode, struct.pack("!QIQQ", 0x108, KEY, operand, compare)),
        response(
            "RC_ATOMIC_ACKNOWLEDGE", aeth() + struct.pack("!Q", 0x0102030405060708)
        ),
    ]


def nak(syndrome):
    return response("RC_ACKNOWLEDGE", aeth(syndrome, 0))


def over_ipv6():
    def datagram(body, ip, udp):
        return bytes(
            IPv6(src="fd00::1", dst="fd00::2", **ip) / UDP(**PORTS, **udp) / body
        )

    body = request("RC_SEND_ONLY", b"", DATA[:5])[28:-4]
    ones = {"tc": 0xFF, "fl": 0xFFFFF, "hlim": 0xFF}
    masked = datagram(
        body[:4] + b"\xff" + body[5:] + bytes(4), ones, {"chksum": 0xFFFF}
    )
    icrc = struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked[:-4]))
    return datagram(body + icrc, {"tc": 0x6A, "fl": 0x12345, "hlim": 9}, {})


EMPTY_RESPONSE = response("RC_RDMA_READ_RESPONSE_ONLY", aeth())
DETH = struct.pack("!II", 0x11112222, 0x11)
CONVERSATIONS = {
    **{f"send_{n}": [request("RC_SEND_ONLY", b"", DATA[:n]), ack()] for n in range(5)},
    "send_long": [
        packet("RC_SEND_FIRST", b"", FIRST),
        packet("RC_SEND_MIDDLE", b"", MIDDLE, nth=1),
        request("RC_SEND_LAST_WITH_IMMEDIATE", IMMEDIATE, LAST, nth=2, solicited=1),
        ack(1),
    ],
    "send_invalidate": [request(0x17, struct.pack("!I", KEY), DATA[:1]), ack()],
    "write_immediate": [
        request("RC_RDMA_WRITE_ONLY_WITH_IMMEDIATE", reth(2) + IMMEDIATE, DATA[:2]),
        ack(),
    ],
    "write_long": [
        packet("RC_RDMA_WRITE_FIRST", reth(513), FIRST),
        packet("RC_RDMA_WRITE_MIDDLE", b"", MIDDLE, nth=1),
        request("RC_RDMA_WRITE_LAST", b"", LAST, nth=2),
        ack(1),
    ],
    "read_long": [
        request("RC_RDMA_READ_REQUEST", reth(513)),
        response("RC_RDMA_READ_RESPONSE_FIRST", aeth(), FIRST),
        response("RC_RDMA_READ_RESPONSE_MIDDLE", b"", MIDDLE, nth=1),
        response("RC_RDMA_READ_RESPONSE_LAST", aeth(), LAST, nth=2),
    ],
    "compare_swap": atomic("RC_COMPARE_SWAP", 0x2222, 0x1111),
    "fetch_add": atomic("RC_FETCH_ADD", 0x3333, 0),
    "atomic_write": [request(0x1D, reth(8), DATA[:8]), EMPTY_RESPONSE],
    "flush": [request(0x1C, struct.pack("!I", 1) + reth(9)), EMPTY_RESPONSE],
    "nak_access": [request("RC_RDMA_READ_REQUEST", reth(1, key=7)), nak(0x62)],
    "nak_rnr": [request("RC_SEND_ONLY"), nak(0x21)],
    "uc_write": [packet("UC_RDMA_WRITE_ONLY", reth(3), DATA[:3])],
    "ud_send": [packet("UD_SEND_ONLY_WITH_IMMEDIATE", DETH + IMMEDIATE, DATA[:3])],
    "ipv6": [over_ipv6()],
    "migrated": [request("RC_SEND_ONLY", b"", DATA[:1], migreq=1, becn=1, pkey=0x7FFF)],
}

print("# SPDX-License-Identifier: GPL-2.0")
print("# Made by vectors.py.")
for name, datagrams in CONVERSATIONS.items():
    for each in datagrams:
        print(name, each.hex())
