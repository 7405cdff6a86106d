#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""panics.py MODULE: fails if the compiled data path can call a panic.

The module must have been built with overflow checks, as both test kernels do.
"""

import re
import subprocess
import sys
from bisect import bisect
from collections import defaultdict

# Where packets, doorbells, timers, workers and the verbs that cannot sleep come in.
ENTRIES = (
    r"Endpoint<.*>>::hook::<",
    r"::post_send::<",
    r"::post_recv::<",
    r"::post_srq_recv::<",
    r"::poll_cq::<",
    r"::req_notify_cq::<",
    r"::map_mr_sg::<",
    r"::create_ah::<",
    r"::destroy_ah::<",
    r"::set_page::<",
    r"Timer<.*>>::call$",
    r"Work<.*QueuePair, .*Local>>::call$",
    r"Work<.*QueuePair, .*Softirq>>::call$",
    r"Work<.*Notifier, .*>>::call$",
    r"Work<.*Scanner.*>>::call$",
    r"OnDemand>::invalidate$",
    # It is called through a pointer, which the graph does not follow.
    r"::loopback::\{closure",
)
PANIC = re.compile(r"panic|_fail$|unwrap_failed|expect_failed")
C_CHECKS = ("__stack_chk_fail", "__fortify_panic")

Graph = dict[str, set[str]]


def output_of(*command: str, text: str | None = None) -> str:
    done = subprocess.run(
        command, input=text, capture_output=True, text=True, check=True
    )
    return done.stdout


def read_graph(module: str) -> Graph:
    """Returns what each function calls or takes the address of."""
    listing = output_of("objdump", "-dr", "--no-show-raw-insn", module)
    starts: dict[str, list[tuple[int, str]]] = defaultdict(list)
    references: list[tuple[str, str, int]] = []
    section = function = ""
    pending = None
    for line in listing.splitlines():
        if found := re.search(r"R_X86_64_\w+\s+([^\s+-]+)([+-]0x\w+)?", line):
            # It replaces the target that was printed for its instruction.
            pending = None
            is_relative = re.search(r"PC32|PLT32", line) is not None
            offset = int(found[2] or "0", 16) + 4 * is_relative
            references.append((function, found[1], offset))
            continue
        if pending:
            references.append(pending)
            pending = None
        if found := re.match(r"Disassembly of section (.*):", line):
            section = found[1]
        elif found := re.match(r"(\w+) <(.*)>:", line):
            function = found[2]
            starts[section].append((int(found[1], 16), function))
        elif found := re.search(r"\t(?:call|j\w+) +(\w+) <", line):
            pending = (function, section, int(found[1], 16))

    graph: Graph = {name: set() for each in starts.values() for _, name in each}
    for function, target, offset in references:
        if target in starts:
            target = starts[target][bisect(starts[target], (offset + 1, "")) - 1][1]
        graph[function].add(target)
    return graph


def demangle(graph: Graph) -> dict[str, str]:
    names = sorted(set(graph).union(*graph.values()))
    readable = output_of("c++filt", text="\n".join(names))
    return dict(zip(names, re.sub(r"\[\w+\]", "", readable).splitlines()))


def main() -> int:
    graph = read_graph(sys.argv[1])
    names = demangle(graph)
    paths: dict[str, list[str]] = {}
    for entry in ENTRIES:
        found = [symbol for symbol in graph if re.search(entry, names[symbol])]
        if not found:
            sys.exit(f"the module has no function that matches {entry}")
        paths |= {symbol: [symbol] for symbol in found}

    faults = 0
    queue = list(paths)
    for caller in queue:
        for callee in sorted(graph.get(caller, ())):
            if PANIC.search(names[callee]) and callee not in C_CHECKS:
                faults += 1
                print("\n    ".join(names[each] for each in [*paths[caller], callee]))
            elif callee not in paths:
                paths[callee] = [*paths[caller], callee]
                queue.append(callee)
    reached = len(paths.keys() & graph.keys())
    print(f"{reached} functions on the data path, {faults} calls to a panic")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
