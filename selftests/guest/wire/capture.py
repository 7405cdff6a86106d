# SPDX-License-Identifier: GPL-2.0
"""Traffic between two live QPs. Scapy recomputes the ICRC of every packet seen."""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bed import Bed, equal, skip_on_rxe
from endpoint import BUFFER, MTU, Endpoint
from pyverbs import enums
from scapy.contrib.roce import BTH
from scapy.layers.inet import UDP, in4_chksum
from scapy.layers.inet6 import in6_chksum
from scapy.layers.l2 import Ether

SIZES = (0, 1, 2, 3, MTU - 1, MTU, MTU + 1, 5 * MTU + 2)
ACKNOWLEDGE, READ_REQUEST = 0x11, 0x0C

# The bytes between the BTH and the payload, by opcode.
EXTENSIONS = {0x06: 16, 0x0A: 16, 0x0D: 4, 0x0F: 4, 0x10: 4, 0x64: 8}


def connected(
    bed: Bed, version: int, kind: int = enums.IBV_QPT_RC, **route: int
) -> tuple[Endpoint, Endpoint]:
    near, far = Endpoint(bed.near, version, kind), Endpoint(bed.far, version, kind)
    near.connect(far.address, far.qp.qp_num, **route)
    far.connect(near.address, near.qp.qp_num, **route)
    return near, far


def icrc_is_right(packet: Ether) -> bool:
    return bool(packet[BTH].compute_icrc(b"") == packet.original[-4:])


def check_envelope(packet: Ether) -> None:
    ip, udp = packet.payload, packet[UDP]
    assert icrc_is_right(packet), f"wrong ICRC: {packet.original.hex()}"
    equal(udp.len, len(udp.original))
    equal(udp.len % 4, 0)
    if ip.version == 4:
        equal(ip.len, len(ip.original))
        assert ip.flags.DF
    else:
        equal(ip.plen, udp.len)
    if udp.chksum:
        checksum = in4_chksum if ip.version == 4 else in6_chksum
        equal(checksum(17, ip, udp.original), 0)


def payload_of(packet: Ether) -> bytes:
    bth = packet[BTH]
    padded = bytes(bth.payload)[EXTENSIONS.get(bth.opcode, 0) :]
    length = len(padded) - bth.padcount
    equal(padded[length:], bytes(bth.padcount))
    return padded[:length]


def transfer(
    bed: Bed, near: Endpoint, far: Endpoint, opcode: int, size: int
) -> list[Ether]:
    """Moves fresh data, checks it on the wire and after, and returns all the packets."""
    source, sink = (far, near) if opcode == enums.IBV_WR_RDMA_READ else (near, far)
    source.write(random.randbytes(BUFFER))
    if opcode == enums.IBV_WR_SEND:
        far.post_recv()
    near.post(opcode, size, far.mr)
    near.completion()
    if opcode == enums.IBV_WR_SEND:
        far.completion()
    equal(sink.read(size, 40 if sink.datagram else 0), source.read(size))

    packets = list(bed.tap.packets(0))
    for packet in packets:
        check_envelope(packet)
    pieces = [
        payload_of(packet)
        for packet in packets
        if packet[BTH].opcode not in (ACKNOWLEDGE, READ_REQUEST)
    ]
    data = source.read(size)
    equal(pieces, [data[at : at + MTU] for at in range(0, size or 1, MTU)])
    return packets


def every_size(bed: Bed, version: int, opcode: int) -> None:
    near, far = connected(bed, version)
    for size in SIZES:
        transfer(bed, near, far, opcode, size)


def test_ipv4_sends_of_every_size_have_right_icrc_and_padding(bed: Bed) -> None:
    every_size(bed, 4, enums.IBV_WR_SEND)


def test_ipv4_writes_of_every_size_have_right_icrc_and_padding(bed: Bed) -> None:
    every_size(bed, 4, enums.IBV_WR_RDMA_WRITE)


def test_ipv4_reads_of_every_size_have_right_icrc_and_padding(bed: Bed) -> None:
    every_size(bed, 4, enums.IBV_WR_RDMA_READ)


def test_ipv6_sends_of_every_size_have_right_icrc_and_padding(bed: Bed) -> None:
    every_size(bed, 6, enums.IBV_WR_SEND)


def test_datagrams_have_right_icrc_and_padding(bed: Bed) -> None:
    for version in (4, 6):
        near, far = connected(bed, version, enums.IBV_QPT_UD)
        for size in (0, 1, 2, 3, MTU):
            transfer(bed, near, far, enums.IBV_WR_SEND, size)


def test_the_icrc_check_notices_a_changed_pad_byte(bed: Bed) -> None:
    request = transfer(bed, *connected(bed, 4), enums.IBV_WR_SEND, 1)[0].original
    assert not icrc_is_right(Ether(request[:-5] + b"\1" + request[-4:]))


@contextmanager
def default_hop_limit(bed: Bed, version: int, limit: int) -> Iterator[None]:
    name = (
        "ipv4/ip_default_ttl" if version == 4 else f"ipv6/conf/{bed.netdev}/hop_limit"
    )
    setting = Path("/proc/sys/net", name)
    before = setting.read_text()
    setting.write_text(str(limit))
    yield
    setting.write_text(before)


def marked_packets(bed: Bed, version: int) -> tuple[list[Ether], list[Ether]]:
    """The IP headers of a long SEND: those of the request, and all of them."""
    # ib_core gives the path the route's hop limit. The route's is back at its
    # default when the packets leave, so only the path can have supplied it.
    with default_hop_limit(bed, version, 33):
        near, far = connected(bed, version, traffic_class=0x68, flow_label=0xABCDE)
    packets = transfer(bed, near, far, enums.IBV_WR_SEND, 2 * MTU + 1)
    headers = [packet.payload for packet in packets]
    return [ip for ip in headers if ip.src == near.address], headers


def test_ipv4_carries_the_paths_traffic_class_and_hop_limit(bed: Bed) -> None:
    requests, headers = marked_packets(bed, 4)
    equal({ip.ttl for ip in requests}, {33})
    equal({ip.tos for ip in headers}, {0x68})


def test_ipv6_carries_the_paths_traffic_class_and_hop_limit(bed: Bed) -> None:
    requests, headers = marked_packets(bed, 6)
    equal({ip.hlim for ip in requests}, {33})
    equal({ip.tc for ip in headers}, {0x68})


def test_ipv6_carries_the_paths_flow_label(bed: Bed) -> None:
    skip_on_rxe("rxe always sends a flow label of zero")
    equal({ip.fl for ip in marked_packets(bed, 6)[1]}, {0xABCDE})


def test_each_qp_keeps_to_a_source_port_of_its_own(bed: Bed) -> None:
    pairs = [connected(bed, 4) for _ in range(4)]
    ports = set()
    for near, far in pairs:
        packets = transfer(bed, near, far, enums.IBV_WR_SEND, MTU + 1)
        packets += transfer(bed, near, far, enums.IBV_WR_RDMA_WRITE, 1)
        (port,) = {p[UDP].sport for p in packets if p.payload.src == near.address}
        assert port >= 0xC000
        ports.add(port)
    # Ports are a hash, so two may meet.
    assert len(ports) >= 3, ports
