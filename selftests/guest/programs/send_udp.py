# SPDX-License-Identifier: GPL-2.0
"""send_udp.py SOURCE PORT DESTINATION [NETDEV]: one datagram to the RoCE port."""

import socket
import sys

source, port, destination, *netdev = sys.argv[1:]
family = socket.AF_INET6 if ":" in source else socket.AF_INET
with socket.socket(family, socket.SOCK_DGRAM) as sender:
    for name in netdev:
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, name.encode())
    sender.bind((source, int(port)))
    sender.sendto(b"no RoCE", (destination, 4791))
