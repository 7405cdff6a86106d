# SPDX-License-Identifier: GPL-2.0
"""What a wire case is given: two RDMA devices, and a tap on the link between them."""

import os
import select
import socket
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from pathlib import Path

from pyverbs.device import Context
from pyverbs.pd import PD
from scapy.contrib.roce import BTH
from scapy.layers.l2 import Ether

PATIENCE = 10
ETH_P_ALL = 3


class Skip(Exception):
    pass


def skip_on_rxe(reason: str) -> None:
    if os.environ.get("DRIVER") == "rxe":
        raise Skip(reason)


def equal(actual: object, expected: object) -> None:
    assert actual == expected, f"expected {expected!r:.200}, got {actual!r:.200}"


def eventually[T](attempt: Callable[[], T]) -> T:
    deadline = time.monotonic() + PATIENCE
    while not (result := attempt()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.002)
    return result


def gid_of(address: str) -> str:
    """Spells an IP address as a GID, the way pyverbs does."""
    packed = ip_address(address if ":" in address else f"::ffff:{address}").packed
    return packed.hex(":", 2)


class Device:
    def __init__(self, description: str) -> None:
        name, ipv4, ipv6 = description.split(",")
        self.address = {4: ipv4, 6: ipv6}
        self.context = Context(name=name)
        self.pd = PD(self.context)
        self.counters = Path(f"/sys/class/infiniband/{name}/ports/1/hw_counters")
        (self.counters / "lifespan").write_text("0")

    def gid_index(self, version: int) -> int:
        wanted = gid_of(self.address[version])
        return next(i for i in range(16) if self.context.query_gid(1, i).gid == wanted)

    def counter(self, name: str) -> int:
        # ib_core keeps a value for the rest of its timer tick.
        time.sleep(0.02)
        return int((self.counters / name).read_text())

    @contextmanager
    def counting(self, name: str, rise: int = 1) -> Iterator[None]:
        """The body raises a counter by exactly this much."""
        if not (self.counters / name).exists():
            yield
            skip_on_rxe(f"behaves rightly, but rxe has no counter {name}")
            raise AssertionError(f"there is no counter {name}")
        before = self.counter(name)
        yield
        equal(self.counter(name) - before, rise)


class Tap:
    """Sends frames on a netdev, and sees those that others send in either direction."""

    def __init__(self, netdev: str) -> None:
        self.socket = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, 0)
        self.socket.bind((netdev, ETH_P_ALL))
        self.mac = self.socket.getsockname()[4].hex(":")

    def frames(self, timeout: float) -> Iterator[bytes]:
        while select.select([self.socket], [], [], timeout)[0]:
            yield self.socket.recv(65536)

    def packets(self, timeout: float) -> Iterator[Ether]:
        """The RoCE packets that pass, until none has for this many seconds."""
        return (packet for packet in map(Ether, self.frames(timeout)) if BTH in packet)

    def drain(self) -> None:
        for _ in self.frames(0):
            pass


class Bed:
    def __init__(self, netdev: str, far_mac: str, far: str, near: str) -> None:
        self.netdev = netdev
        self.tap = Tap(netdev)
        self.far_mac = far_mac
        self.far = Device(far)
        self.near = Device(near)
