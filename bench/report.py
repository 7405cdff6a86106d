#!/usr/bin/env python3
# SPDX-License-Identifier: GPL-2.0
"""report.py SAMPLES JSON: prints the benchmarks' table and writes it as JSON."""

import csv
import json
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median

from output import MODES, new_figure, print_rows, save
from paths import draw_paths, print_shares

SUBJECT = "roxide"
PEERS = (SUBJECT, "rxe", "siw", "tcp", "udp")


@dataclass
class Figure:
    """One peer's result; the spread is half the samples' range over their median."""

    samples: list[float]
    median: float
    spread: float

    @classmethod
    def of(cls, samples: list[float]) -> "Figure":
        middle = median(samples)
        return cls(samples, middle, (max(samples) - min(samples)) / 2 / middle)

    def __str__(self) -> str:
        spread = f" ±{self.spread:.0%}" if len(self.samples) > 1 else ""
        return f"{self.median:.1f}{spread}"


@dataclass
class Case:
    """A row of the table. A peer of which any sample failed has no figure."""

    unit: str
    figures: dict[str, Figure] = field(default_factory=dict)
    failed: list[str] = field(default_factory=list)
    ratios: dict[str, float] = field(default_factory=dict)

    @classmethod
    def of(cls, unit: str, samples: dict[str, list[str]]) -> "Case":
        case = cls(unit)
        for peer, values in samples.items():
            if "failed" in values:
                case.failed.append(peer)
            else:
                case.figures[peer] = Figure.of([float(value) for value in values])
        if ours := case.figures.get(SUBJECT):
            for peer, theirs in case.figures.items():
                if peer != SUBJECT:
                    case.ratios[peer] = ours.median / theirs.median
        return case

    def cells(self) -> list[str]:
        figures = [
            "FAILED" if peer in self.failed else str(self.figures.get(peer, ""))
            for peer in PEERS
        ]
        ratios = ", ".join(f"{ratio:.2f} {peer}" for peer, ratio in self.ratios.items())
        return [self.unit, *figures, ratios]


def read_samples(path: Path) -> dict[str, dict[str, Case]]:
    """Returns each mode's cases, in the order they were measured."""
    samples: dict[tuple[str, str, str], dict[str, list[str]]] = {}
    with path.open() as lines:
        for mode, name, unit, peer, value in csv.reader(lines, delimiter="\t"):
            by_peer = samples.setdefault((mode, name, unit), {})
            by_peer.setdefault(peer, []).append(value)

    modes: dict[str, dict[str, Case]] = {}
    for (mode, name, unit), by_peer in samples.items():
        modes.setdefault(mode, {})[name] = Case.of(unit, by_peer)
    return modes


def print_table(cases: dict[str, Case]) -> None:
    rows = [["case", "unit", *PEERS, f"{SUBJECT} as a multiple of"]]
    print_rows(rows + [[name, *case.cells()] for name, case in cases.items()])


def draw_sizes(cases: dict[str, Case], path: Path) -> None:
    figure, panels = new_figure("SEND over veth at MTU 9000, in counted mode", 2)
    titles = {"bw": "bandwidth (MiB/s)", "lat": "median latency (µs)"}
    for panel, (kind, title) in zip(panels, titles.items()):
        for peer in (SUBJECT, "rxe"):
            points = {
                int(name.rpartition("_")[2]): case.figures[peer].median
                for name, case in cases.items()
                if name.startswith(f"size_{kind}_") and peer in case.figures
            }
            panel.loglog(list(points), list(points.values()), "o-", label=peer)
        panel.set(xlabel="message size (bytes)", ylabel=title)
        panel.legend()
    save(figure, path)


def print_scaling(cases: dict[str, Case]) -> None:
    one, many = cases.get("write_1_qp"), cases.get("write_1000_qps")
    if one and many:
        for peer in sorted(one.figures.keys() & many.figures.keys()):
            share = many.figures[peer].median / one.figures[peer].median
            print(f"{peer}: 1,000 QPs reach {share:.0%} of one QP's bandwidth")


def main() -> None:
    samples, output = map(Path, sys.argv[1:])
    modes = read_samples(samples)
    for mode, cases in modes.items():
        print(f"\n{MODES[mode]}")
        print_table(cases)
        print_scaling(cases)
        medians = {
            (name, peer): figure.median
            for name, case in cases.items()
            for peer, figure in case.figures.items()
        }
        print_shares(medians)
        draw_paths(medians, output.with_name("paths.png"))
        if any(name.startswith("size_") for name in cases):
            draw_sizes(cases, output.with_name("sizes.png"))
    output.write_text(json.dumps(modes, default=asdict, indent=1) + "\n")
    print(f"\nMedians, ± half the range. Every sample is in {output.name}.")


if __name__ == "__main__":
    main()
