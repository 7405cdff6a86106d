# SPDX-License-Identifier: GPL-2.0
"""The report on the routed cases: each figure as a share of its yardstick, and a plot."""

from pathlib import Path

from output import new_figure, print_rows, save

Medians = dict[tuple[str, str], float]

# The start of a case's name, and the case and peer that roxide's figure is divided by.
# A name that ends in "_" takes the same verb as the case.
YARDSTICKS = {
    "unshaped_": ("unshaped_", "rxe"),
    "bottleneck_": ("bottleneck_send", "tcp"),
    "incast_total": ("bottleneck_send", "tcp"),
    "marking_send": ("marking_send", "tcp"),
    "marking_read": ("marking_send", "tcp"),
    "delay_10_": ("unshaped_", "roxide"),
    "loss_1_": ("unshaped_", "roxide"),
    "reordering_": ("unshaped_", "roxide"),
}


def print_shares(medians: Medians) -> None:
    rows = []
    for start, (yardstick, peer) in YARDSTICKS.items():
        for (name, owner), value in medians.items():
            verb = name.rpartition("_")[2] if yardstick.endswith("_") else ""
            whole = medians.get((yardstick + verb, peer))
            if owner == "roxide" and name.startswith(start) and whole:
                rows.append(
                    [name, f"{value / whole:.0%}", f"{peer}'s {yardstick}{verb}"]
                )
    if rows:
        print()
        print_rows([["case", "share", "of"], *rows])


def curve(medians: Medians, kind: str, peer: str) -> list[tuple[float, float]]:
    """SEND's goodput at each value of `kind`, which is loss or delay."""
    return sorted(
        (float(name.split("_")[1]), value)
        for (name, owner), value in medians.items()
        if owner == peer and name.startswith(kind) and name.endswith("_send")
    )


def draw_paths(medians: Medians, path: Path) -> None:
    if len(curve(medians, "loss", "roxide")) < 2:
        return
    figure, panels = new_figure("64 KiB SENDs through a router, in counted mode", 2)
    titles = {"loss": "loss each way (%)", "delay": "delay each way (ms)"}
    for panel, (kind, title) in zip(panels, titles.items()):
        for peer in ("roxide", "rxe", "tcp"):
            if points := curve(medians, kind, peer):
                panel.loglog(*zip(*points), "o-", label=peer)
        panel.set(xlabel=title, ylabel="goodput (MiB/s)")
    panels[0].legend()
    save(figure, path)
