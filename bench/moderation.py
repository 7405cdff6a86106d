#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""moderation.py LINES: reports on what moderation.sh printed, beside that file."""

import json
import sys
from pathlib import Path

from output import MODES, new_figure, print_rows, save

Record = dict[str, str]
HEADINGS = [
    *("consumer", "phase", "setting", "events/completion", "CPU us/completion"),
    *("kcompletions/s", "median us", "p99 us"),
]


def read(path: Path, kind: str) -> list[Record]:
    lines = (line.split() for line in path.read_text().splitlines())
    return [
        dict(w.split("=") for w in words) for first, *words in lines if first == kind
    ]


def cells(phase: Record) -> list[str]:
    completions = int(phase["completions"])
    return [
        *(phase["consumer"], phase["name"], phase["setting"]),
        f"{int(phase['events']) / completions:.3f}",
        f"{int(phase['cpu_ns']) / completions / 1e3:.2f}",
        f"{completions / int(phase['elapsed_ns']) * 1e6:.1f}",
        f"{int(phase['median_ns']) / 1e3:.1f}",
        f"{int(phase['p99_ns']) / 1e3:.1f}",
    ]


def draw(samples: list[Record], path: Path) -> None:
    figure, (panel,) = new_figure("DIM on a user CQ, in counted mode", 1)
    times = [int(sample["time_ns"]) / 1e6 for sample in samples]
    labels = {"depth": "load: messages in flight", "count": "profile: count"}
    for key, label in labels.items():
        values = [max(1, int(sample[key])) for sample in samples]
        panel.step(times, values, where="pre", label=label)
    panel.set_yscale("log", base=2)
    panel.set(xlabel="time (ms)")
    panel.legend()
    save(figure, path)


def main() -> None:
    path = Path(sys.argv[1])
    phases = read(path, "phase")
    for mode, title in MODES.items():
        rows = [cells(phase) for phase in phases if phase["mode"] == mode]
        if rows:
            print(f"\nModeration. {title}")
            print_rows([HEADINGS, *rows])
    path.with_suffix(".json").write_text(json.dumps(phases, indent=1) + "\n")

    wanted = {"mode": "counted", "setting": "dim"}.items()
    if samples := [s for s in read(path, "profile") if wanted <= s.items()]:
        draw(samples, path.with_name("dim.png"))


if __name__ == "__main__":
    main()
