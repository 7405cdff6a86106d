#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""hotspots.py RESULTS CASE...: lists the kernel functions that profile.sh sampled most.

It runs on the host because `perf report` takes minutes in an emulated guest.
"""

import re
import subprocess
import sys
from bisect import bisect
from collections import Counter
from pathlib import Path

SHOWN = 50

# The programs that set a case up. Not the idle task, in which softirqs run.
BYSTANDERS = {"bash", "ip", "modprobe", "nvme", "perf", "rdma", "ss"}


def output_of(*command: str, text: str | None = None) -> str:
    done = subprocess.run(
        command, input=text, capture_output=True, text=True, check=True
    )
    return done.stdout


def main() -> None:
    results = Path(sys.argv[1])
    lines = (line.split() for line in (results / "kallsyms").read_text().splitlines())
    symbols = sorted(
        (int(at, 16), name) for at, kind, name, *_ in lines if kind in "tT"
    )
    starts = [start for start, _ in symbols]

    for case in sys.argv[2:]:
        data = str(results / f"{case}.perf")
        script = output_of("perf", "script", "--force", "-i", data, "-F", "comm,ip")
        taken = (line.split() for line in script.splitlines())
        samples = [words[-1] for words in taken if words[0] not in BYSTANDERS]
        places = (bisect(starts, int(sample, 16)) for sample in samples)
        hits = Counter(symbols[place - 1][1] if place else "(user)" for place in places)
        rows = (
            f"{n / len(samples):6.1%} {name}" for name, n in hits.most_common(SHOWN)
        )
        readable = output_of("c++filt", text="\n".join(rows))
        print(f"{case}, {len(samples)} samples\n" + re.sub(r"\[\w{16}\]", "", readable))


if __name__ == "__main__":
    main()
