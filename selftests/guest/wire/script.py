# SPDX-License-Identifier: GPL-2.0
"""One end of a connection, driven packet by packet with scapy."""

import itertools
import struct

from bed import PATIENCE, Bed, equal
from capture import ACKNOWLEDGE, check_envelope
from endpoint import PSN, QKEY, Endpoint
from pyverbs import enums
from scapy.contrib.roce import BTH
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.packet import Packet, Raw

SEND_ONLY, UD_SEND_ONLY = 0x04, 0x64

# Numbers that no QP of the near device has, so that it ignores the replies.
unused_qpns = itertools.count(0xABC000)


class Script:
    """Talks, from the near device's address, to a live QP on the far device."""

    def __init__(
        self, bed: Bed, version: int = 4, kind: int = enums.IBV_QPT_RC
    ) -> None:
        self.bed = bed
        self.qpn = next(unused_qpns)
        self.address = bed.near.address[version]
        self.live = Endpoint(bed.far, version, kind)
        self.live.connect(self.address, self.qpn)

    def frame(
        self, transport: Packet, source: str | None = None, **fields: int
    ) -> bytes:
        ends = {"src": source or self.address, "dst": self.live.address, **fields}
        ip = IP(**ends, flags="DF") if self.live.version == 4 else IPv6(**ends)
        link = Ether(src=self.bed.tap.mac, dst=self.bed.far_mac)
        return bytes(link / ip / UDP(sport=0xC001, dport=4791, chksum=0) / transport)

    def packet(self, opcode: int, body: bytes, **fields: int) -> Packet:
        pad = -len(body) % 4
        usual = {"dqpn": self.live.qp.qp_num, "psn": PSN, "ackreq": 1, "padcount": pad}
        return BTH(opcode=opcode, **usual | fields) / Raw(body + bytes(pad))

    def inject(self, frame: bytes) -> None:
        self.bed.tap.socket.send(frame)

    def send(self, opcode: int, body: bytes, **fields: int) -> None:
        self.inject(self.frame(self.packet(opcode, body, **fields)))

    def send_datagram(self, data: bytes, qkey: int = QKEY) -> None:
        self.send(UD_SEND_ONLY, struct.pack("!II", qkey, self.qpn) + data, ackreq=0)

    def reth(self, length: int, at: int = 0, rkey: int | None = None) -> bytes:
        mr = self.live.mr
        return struct.pack("!QII", mr.buf + at, rkey or mr.rkey, length)

    def next_packet(self) -> BTH:
        packets = self.bed.tap.packets(PATIENCE)
        packet = next((p for p in packets if p[BTH].dqpn == self.qpn), None)
        assert packet, "no packet came"
        check_envelope(packet)
        return packet[BTH]

    def expect(self, opcode: int, psn: int) -> bytes:
        """Checks the next packet from the live QP, and returns what follows its BTH."""
        bth = self.next_packet()
        equal((bth.opcode, bth.psn), (opcode, psn))
        return bytes(bth.payload)

    def expect_ack(self, psn: int) -> None:
        equal(self.expect(ACKNOWLEDGE, psn)[0] >> 5, 0)

    def expect_nak(self, psn: int, syndrome: int) -> None:
        equal(self.expect(ACKNOWLEDGE, psn)[0], syndrome)

    def expect_delivery(self, data: bytes, at: int = 0) -> None:
        equal(self.live.completion().byte_len, at + len(data))
        equal(self.live.read(len(data), at), data)
        equal(self.live.completions(), [])

    def converse(self, data: bytes, psn: int = PSN, **fields: int) -> None:
        """A good SEND, whose ACK must be the next thing that the live QP says."""
        self.live.post_recv()
        self.send(SEND_ONLY, data, psn=psn, **fields)
        self.expect_ack(psn)
        self.expect_delivery(data)
