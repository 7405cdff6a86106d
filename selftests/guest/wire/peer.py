# SPDX-License-Identifier: GPL-2.0
"""How a live QP answers a peer that is unusual, unlucky or wrong."""

import random
import struct
import sys
from collections.abc import Callable

from bed import Bed, equal, skip_on_rxe
from capture import ACKNOWLEDGE, READ_REQUEST
from endpoint import BUFFER, MTU, PSN, QKEY
from pyverbs import enums
from scapy.layers.inet import UDP
from scapy.layers.l2 import Ether
from scapy.packet import Raw
from script import SEND_ONLY, UD_SEND_ONLY, Script

SEND_FIRST, SEND_MIDDLE, SEND_LAST = 0x00, 0x01, 0x02
WRITE_ONLY, READ_RESPONSE_ONLY = 0x0A, 0x10
READ_RESPONSE_FIRST, READ_RESPONSE_MIDDLE, READ_RESPONSE_LAST = 0x0D, 0x0E, 0x0F
CNP = 0x81
ATOMIC_ACKNOWLEDGE, FETCH_ADD = 0x12, 0x14
ACK, NAK_SEQUENCE, NAK_INVALID_REQUEST, NAK_REMOTE_ACCESS = 0x1F, 0x60, 0x61, 0x62


def test_migreq_may_be_0_or_1(bed: Bed) -> None:
    script = Script(bed)
    script.converse(b"clear", PSN, migreq=0)
    script.converse(b"and set", PSN + 1, migreq=1)


def test_scapys_ipv6_icrc_is_accepted(bed: Bed) -> None:
    Script(bed, 6).converse(b"six")


def expect_drops(bed: Bed, counter: str, make: Callable[[Script], list[bytes]]) -> None:
    """Each frame is counted, and has no other effect: the next SEND gets its PSN."""
    script = Script(bed)
    frames = make(script)
    memory = script.live.read()
    script.live.post_recv()
    with bed.far.counting(counter, len(frames)):
        for frame in frames:
            script.inject(frame)
        script.converse(b"the good one")
        equal(script.live.read()[12:], memory[12:])


def bad_send(script: Script, opcode: int = SEND_ONLY, **fields: int) -> bytes:
    return script.frame(script.packet(opcode, b"this must not be delivered", **fields))


def test_truncated_packets_are_dropped_and_counted(bed: Bed) -> None:
    def make(s: Script) -> list[bytes]:
        whole = bad_send(s)[42:]
        return [
            *(s.frame(Raw(whole[:length])) for length in (1, 11, 12, 15)),
            s.frame(s.packet(WRITE_ONLY, s.reth(4)[:12])),
            s.frame(s.packet(SEND_ONLY, b"", padcount=3)),
        ]

    expect_drops(bed, "malformed_pkts", make)


def test_unknown_opcodes_and_versions_are_dropped_and_counted(bed: Bed) -> None:
    def make(s: Script) -> list[bytes]:
        return [*(bad_send(s, op) for op in (0x1F, 0x44, 0xFF)), bad_send(s, version=1)]

    expect_drops(bed, "malformed_pkts", make)


def test_bad_icrc_is_dropped_and_counted(bed: Bed) -> None:
    def make(s: Script) -> list[bytes]:
        good = bad_send(s)
        # In the ICRC itself, a pad byte, the payload and the UDP source port.
        return [
            good[:at] + bytes([good[at] ^ 1]) + good[at:][1:]
            for at in (-1, -5, -10, 35)
        ]

    expect_drops(bed, "icrc_errors", make)


def test_damaged_read_response_is_counted_and_replaced(bed: Bed) -> None:
    script, data = Script(bed), random.randbytes(4 * MTU)
    aeth = bytes([ACK, 0, 0, 1])

    def response(nth: int, opcode: int, header: bytes = b"") -> bytes:
        body = header + data[nth * MTU :][:MTU]
        return script.frame(script.packet(opcode, body, psn=PSN + nth, ackreq=0))

    script.live.post(enums.IBV_WR_RDMA_READ, len(data), script.live.mr)
    script.expect(READ_REQUEST, PSN)
    script.inject(response(0, READ_RESPONSE_FIRST, aeth))
    good = response(1, READ_RESPONSE_MIDDLE)
    # In the ICRC itself, each end of the payload, and the UDP source port.
    with bed.far.counting("icrc_errors", 4):
        for at in (-1, -5, -4 - MTU, 35):
            script.inject(good[:at] + bytes([good[at] ^ 1]) + good[at:][1:])
    equal(script.live.completions(), [])
    script.inject(good)
    script.inject(response(2, READ_RESPONSE_MIDDLE))
    script.inject(response(3, READ_RESPONSE_LAST, aeth))
    script.live.completion()
    equal(script.live.read(len(data)), data)


def test_udps_checksum_and_length_are_heeded(bed: Bed) -> None:
    for version in (4, 6):
        script = Script(bed, version)
        frame = Ether(script.frame(script.packet(SEND_ONLY, b"intact")))
        wrong = [("chksum", 0x1234), ("len", frame[UDP].len + 4), ("len", 7)]
        script.live.post_recv()
        with bed.far.counting("rcvd_pkts", 1):
            for field, value in [*wrong, ("chksum", None)]:
                changed = frame.copy()
                setattr(changed[UDP], field, value)
                script.inject(bytes(changed))
            script.expect_ack(PSN)
            script.expect_delivery(b"intact")


def test_wrong_pkey_is_dropped_and_counted(bed: Bed) -> None:
    expect_drops(bed, "bad_pkey_pkts", lambda s: [bad_send(s, pkey=0x8001)])


def test_wrong_qp_transport_or_source_is_dropped_and_counted(bed: Bed) -> None:
    def make(s: Script) -> list[bytes]:
        return [
            bad_send(s, dqpn=s.qpn),
            bad_send(s, UD_SEND_ONLY),
            s.frame(s.packet(SEND_ONLY, b"from a stranger"), source="192.0.2.99"),
        ]

    expect_drops(bed, "misdirected_pkts", make)


def test_wrong_qkey_is_dropped_and_counted(bed: Bed) -> None:
    script = Script(bed, kind=enums.IBV_QPT_UD)
    script.live.post_recv()
    with bed.far.counting("bad_qkey_pkts"):
        script.send_datagram(b"wrong", QKEY + 1)
        script.send_datagram(b"the good one")
        script.expect_delivery(b"the good one", at=40)


def test_a_gap_draws_one_nak_and_what_came_early_is_kept(bed: Bed) -> None:
    skip_on_rxe("rxe keeps no packet")
    script = Script(bed)
    for _ in range(4):
        script.live.post_recv()
    # Scapy is slow, and the packets are kept for only two seconds.
    early, missing = (
        [
            script.frame(script.packet(SEND_ONLY, bytes(n + 1), psn=PSN + n, resv6=2))
            for n in psns
        ]
        for psns in ((2, 3), (0, 1))
    )
    for frame in early:
        script.inject(frame)
    nak = script.next_packet()
    for frame in missing:
        script.inject(frame)
    equal((nak.psn, bytes(nak.payload)[0], nak.resv6), (PSN, NAK_SEQUENCE, 2))
    script.expect_ack(PSN)
    script.expect_ack(PSN + 3)
    equal([script.live.completion().byte_len for _ in range(4)], [1, 2, 3, 4])


def test_duplicate_send_is_acknowledged_and_not_delivered(bed: Bed) -> None:
    script = Script(bed)
    script.converse(b"first")
    script.live.post_recv()
    with bed.far.counting("duplicate_request"):
        script.send(SEND_ONLY, b"again")
        script.expect_ack(PSN)
    equal(script.live.completions(), [])
    equal(script.live.read(5), b"first")


def test_duplicate_write_is_acknowledged_and_not_executed(bed: Bed) -> None:
    script = Script(bed)
    for data in (b"first", b"again"):
        script.send(WRITE_ONLY, script.reth(5) + data)
        script.expect_ack(PSN)
        equal(script.live.read(5), b"first")


def test_duplicate_read_is_answered_again(bed: Bed) -> None:
    script = Script(bed)
    for _ in range(2):
        script.send(READ_REQUEST, script.reth(8))
        equal(script.expect(READ_RESPONSE_ONLY, PSN)[4:], script.live.read(8))


def test_duplicate_read_may_reach_past_the_expected_psn(bed: Bed) -> None:
    script = Script(bed)
    script.send(READ_REQUEST, script.reth(MTU))
    script.expect(READ_RESPONSE_ONLY, PSN)
    script.send(READ_REQUEST, script.reth(MTU + 8))
    equal(script.expect(READ_RESPONSE_FIRST, PSN)[4:], script.live.read(MTU))
    equal(script.expect(READ_RESPONSE_LAST, PSN + 1)[4:], script.live.read(8, MTU))
    script.converse(b"after both", PSN + 2)


def test_cnp_is_counted_as_one(bed: Bed) -> None:
    def cnp(s: Script, source: str | None = None, **fields: int) -> bytes:
        return s.frame(
            s.packet(CNP, bytes(16), psn=0, ackreq=0, becn=1, **fields), source
        )

    with bed.far.counting("malformed_pkts", 0):
        expect_drops(bed, "rp_cnp_handled", lambda s: [cnp(s)])
        expect_drops(
            bed, "rp_cnp_ignored", lambda s: [cnp(s, "192.0.2.99"), cnp(s, pkey=1)]
        )


def test_congestion_experienced_draws_a_cnp(bed: Bed) -> None:
    skip_on_rxe("rxe ignores ECN")
    for version, field in ((4, "tos"), (6, "tc")):
        script = Script(bed, version)
        script.live.post_recv()
        script.inject(script.frame(script.packet(SEND_ONLY, b"marked"), **{field: 3}))
        cnp = script.next_packet()
        equal(
            (cnp.opcode, cnp.becn, cnp.resv6, cnp.psn, cnp.pkey), (CNP, 1, 0, 0, 0xFFFF)
        )
        equal(bytes(cnp.payload), bytes(16))
        script.expect_ack(PSN)


def test_send_with_no_credit_waits_after_its_first_packet(bed: Bed) -> None:
    script = Script(bed)
    script.live.post(enums.IBV_WR_SEND, 4)
    script.expect(SEND_ONLY, PSN)
    script.send(ACKNOWLEDGE, bytes([0, 0, 0, 1]), ackreq=0)
    script.live.completion()

    script.live.post(enums.IBV_WR_SEND, 2 * MTU)
    script.expect(SEND_FIRST, PSN + 1)
    # The answer to this would come after any more of the SEND.
    script.converse(b"nothing follows")
    script.send(ACKNOWLEDGE, bytes([0, 0, 0, 1]), psn=PSN + 1, ackreq=0)
    script.expect(SEND_LAST, PSN + 2)


def test_duplicate_atomic_replays_its_first_result(bed: Bed) -> None:
    script = Script(bed)
    mr = script.live.mr
    script.live.write((100).to_bytes(8, sys.byteorder))
    for psn, result in ((PSN, 100), (PSN + 1, 105), (PSN, 100), (PSN + 1, 105)):
        script.send(FETCH_ADD, struct.pack("!QIQQ", mr.buf, mr.rkey, 5, 0), psn=psn)
        equal(int.from_bytes(script.expect(ATOMIC_ACKNOWLEDGE, psn)[4:]), result)
    equal(int.from_bytes(script.live.read(8), sys.byteorder), 110)


def expect_refusal(script: Script, syndrome: int, opcode: int, body: bytes) -> None:
    remote_access = syndrome == NAK_REMOTE_ACCESS
    counter = "remote_access_err" if remote_access else "invalid_request_err"
    memory = script.live.read()
    with script.bed.far.counting(counter):
        script.send(opcode, body)
        script.expect_nak(PSN, syndrome)
        equal(script.live.read(), memory)


def test_wrong_rkey_is_refused_and_counted(bed: Bed) -> None:
    script = Script(bed)
    reth = script.reth(4, rkey=script.live.mr.rkey ^ 1)
    expect_refusal(script, NAK_REMOTE_ACCESS, WRITE_ONLY, reth + b"data")


def test_write_out_of_range_is_refused_and_counted(bed: Bed) -> None:
    script = Script(bed)
    reth = script.reth(4, at=BUFFER - 3)
    expect_refusal(script, NAK_REMOTE_ACCESS, WRITE_ONLY, reth + b"data")


def test_read_out_of_range_is_refused_and_counted(bed: Bed) -> None:
    script = Script(bed)
    expect_refusal(script, NAK_REMOTE_ACCESS, READ_REQUEST, script.reth(BUFFER + 1))


def test_write_longer_than_it_claims_is_refused_and_counted(bed: Bed) -> None:
    script = Script(bed)
    expect_refusal(script, NAK_INVALID_REQUEST, WRITE_ONLY, script.reth(4) + bytes(8))


def test_middle_with_no_first_is_refused_and_counted(bed: Bed) -> None:
    script = Script(bed)
    script.live.post_recv()
    expect_refusal(script, NAK_INVALID_REQUEST, SEND_MIDDLE, bytes(MTU))


def test_sequence_nak_makes_the_sender_go_back_to_that_packet(bed: Bed) -> None:
    script = Script(bed)
    script.live.post(enums.IBV_WR_SEND, 3 * MTU)
    message = list(enumerate((SEND_FIRST, SEND_MIDDLE, SEND_LAST)))

    for packets, syndrome, psn in ((message, NAK_SEQUENCE, 1), (message[1:], ACK, 2)):
        for n, opcode in packets:
            equal(script.expect(opcode, PSN + n), script.live.read(MTU, n * MTU))
        equal(script.live.completions(), [])
        script.send(ACKNOWLEDGE, bytes([syndrome, 0, 0, 0]), psn=PSN + psn, ackreq=0)
    script.live.completion()


def test_sequence_nak_with_a_count_gets_only_that_many(bed: Bed) -> None:
    skip_on_rxe("rxe always goes back")
    script = Script(bed)
    script.live.post(enums.IBV_WR_SEND, 3 * MTU)
    for n, opcode in enumerate((SEND_FIRST, SEND_MIDDLE, SEND_LAST)):
        script.expect(opcode, PSN + n)
    script.send(
        ACKNOWLEDGE, bytes([NAK_SEQUENCE, 0, 0, 0]), psn=PSN + 1, ackreq=0, resv6=1
    )
    resent = script.next_packet()
    equal((resent.opcode, resent.psn, resent.resv6), (SEND_MIDDLE, PSN + 1, 2))
    script.converse(b"nothing follows")
