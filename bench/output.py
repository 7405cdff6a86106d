# SPDX-License-Identifier: GPL-2.0
"""Tables and plots for the benchmarks' reports."""

from pathlib import Path
from typing import Any

MODES = {
    "counted": "Counted: one CPU, on which an instruction takes 1 ns",
    "wall": "Wall clock: two CPUs",
}


def print_rows(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def new_figure(title: str, panels: int) -> tuple[Any, Any]:
    """Returns a figure and its panels, side by side."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    figure.suptitle(title)
    return figure, figure.subplots(1, panels, squeeze=False)[0]


def save(figure: Any, path: Path) -> None:
    figure.savefig(path, dpi=90)
    print(f"Drew {path.name}.")
