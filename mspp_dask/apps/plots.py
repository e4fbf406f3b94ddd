"""Draws motifs: where they lie, and each pair of windows over each other."""

from math import ceil
from pathlib import Path

import numpy as np

from mspp_dask.apps.series import Series
from mspp_dask.errors import InputError
from mspp_dask.io.atomic import atomic_file
from mspp_dask.io.files import need
from mspp_dask.search.result import Pairs

MOST_MOTIFS = 9
PER_ROW = 3
MOST_STEPS = 2000


def check_plot(path: str) -> None:
    if not path.lower().endswith((".png", ".svg", ".pdf")):
        raise InputError(f"plot {path} names no format. End it in .png, .svg or .pdf.")
    need("matplotlib", "plot")


def plot_motifs(sides: list[Series], motifs: Pairs, raw: bool, path: str) -> None:
    shown = list(motifs)[:MOST_MOTIFS]
    columns = 2 if len(shown) == 4 else min(max(len(shown), 1), PER_ROW)
    rows = len(sides) + ceil(len(shown) / columns)
    figure = need("matplotlib.figure", "plot").Figure((12, 2.5 * rows), layout="constrained")
    grid, window = figure.add_gridspec(rows, columns), sides[0].window

    overviews = [figure.add_subplot(grid[row, :]) for row in range(len(sides))]
    for axes, side in zip(overviews, sides, strict=True):
        if len(side.values) <= 2 * MOST_STEPS:
            axes.plot(side.values, color="0.6", linewidth=0.6)
        else:  # The range of each stretch, since thinning would lose the peaks.
            starts = np.linspace(0, len(side.values), MOST_STEPS, endpoint=False).astype(int)
            ranges = (end.reduceat(side.values, starts) for end in (np.fmin, np.fmax))
            axes.fill_between(starts, *ranges, color="0.75", linewidth=0.6)
        axes.set(xlim=(0, len(side.values)), xlabel="offset", ylabel="value")
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set_title(Path(side.source).name, loc="left", parse_math=False)

    for k, (i, j, distance) in enumerate(shown):
        colour = f"C{k + (k >= 7)}"  # The eighth colour is the grey of the series.
        axes = figure.add_subplot(grid[len(sides) + k // columns, k % columns])
        styles = {"color": colour, "linewidth": 2.2}, {"color": "black", "linewidth": 0.7}
        for end, offset, style in zip((0, -1), (i, j), styles, strict=True):
            axes.plot(sides[end].shape_at(offset, raw), label=f"at {offset:,}", **style)
            overview, height = overviews[end], 0.93 - 0.86 * k / MOST_MOTIFS
            overview.axvspan(offset, offset + window, color=colour, alpha=0.45, linewidth=1.5)
            overview.text(
                offset + window / 2,
                height,
                k + 1,
                transform=overview.get_xaxis_transform(),
                color="white",
                ha="center",
                va="center",
                size=8,
                bbox={"boxstyle": "circle,pad=0.2", "color": colour},
            )
        axes.set_title(f"Motif {k + 1}: distance {distance:.4g}", loc="left")
        axes.set(xlabel="position in the window", ylabel="value" if raw else "z-score")
        axes.legend(fontsize=8)
    if len(motifs) > len(shown):
        overviews[0].set_title(f"The best {len(shown)} of {len(motifs):,} motifs", loc="right")
    with atomic_file(path) as file:
        figure.savefig(file, format=path.rpartition(".")[2].lower(), dpi=120)
