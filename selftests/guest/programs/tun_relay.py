# SPDX-License-Identifier: GPL-2.0
"""tun_relay.py NAME NAME: makes two TUN netdevs, and passes packets between them."""

import fcntl
import os
import select
import struct
import sys

TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x1, 0x1000


def open_tun(name: str) -> int:
    tun = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(
        tun, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TUN | IFF_NO_PI)
    )
    return tun


first, second = map(open_tun, sys.argv[1:])
while True:
    for ready in select.select([first, second], [], [])[0]:
        packet = os.read(ready, 1 << 16)
        try:
            os.write(first if ready == second else second, packet)
        except OSError:
            pass  # The other netdev is not up yet.
