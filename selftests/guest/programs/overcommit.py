# SPDX-License-Identifier: GPL-2.0
"""Locks nearly all the machine's memory, writes more than is left, and checks it."""

import mmap
import random
from pathlib import Path

MIB, MAP_LOCKED = 1 << 20, 0x2000
LEFT, USED = 48, 176


def available() -> int:
    lines = Path("/proc/meminfo").read_text().splitlines()
    return next(int(line.split()[1]) >> 10 for line in lines if "MemAvailable" in line)


def block(number: int) -> bytes:
    return random.Random(number).randbytes(mmap.PAGESIZE) * (MIB // mmap.PAGESIZE)


locked = []
while (spare := available() - LEFT) > 0:
    locked.append(mmap.mmap(-1, (spare // 2 + 1) * MIB, mmap.MAP_PRIVATE | MAP_LOCKED))
memory = mmap.mmap(-1, USED * MIB, mmap.MAP_PRIVATE)
for number in range(USED):
    memory.write(block(number))
# A target on this machine needs memory to serve a read.
locked.clear()
memory.seek(0)
for number in range(USED):
    assert memory.read(MIB) == block(number), f"block {number} came back wrong"
