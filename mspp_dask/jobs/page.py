"""One self-contained HTML page about a result. It has no script, and loads nothing."""

from base64 import b64encode
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from mspp_dask.apps.base import Call
from mspp_dask.io.matrix import Matrix, read_rows
from mspp_dask.io.sparse import canonical, sparse_rows
from mspp_dask.jobs.preview import Preview
from mspp_dask.search.result import format_cell

ROWS = 100
PLOTS = 6
BINS = 60
MOST_DOTS = 500
MOST_STEPS = 120


def render(report: dict[str, Any], preview: Preview, call: Call[Any]) -> bytes:
    import jinja2

    template = jinja2.Template(
        Path(__file__).with_name("page.html").read_text("utf-8"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    random = call.random_scores() if call.random_scores else np.empty(0)
    plots = [_plot(row, *call.sides) for row in preview.rows[:PLOTS]] if call.sides else []
    duplicates = call.duplicates and call.duplicates()
    histogram = None if duplicates else _histogram({"random": random, "found": preview.scores})
    parts = {"table": preview, "histogram": histogram, "plots": plots, "duplicates": duplicates}
    drawn = call.picture() if call.picture and find_spec("matplotlib") else b""
    return template.render(report=report, picture=b64encode(drawn).decode(), **parts).encode()


def _histogram(series: dict[str, np.ndarray]) -> dict[str, Any] | None:
    """Bars as (left, height) in percent. The two sets differ in size, so each has its own scale."""
    series = {name: scores[np.isfinite(scores)] for name, scores in series.items()}
    if not len(series["found"]):
        return None
    ends = [series["found"].min(), series["found"].max()]
    if len(series["random"]):  # A few far outliers would squeeze all else into one bar.
        ends += list(np.quantile(series["random"], [0.005, 0.995]))
    low, high = _span(np.array(ends))
    bars = {}
    for name, scores in series.items():
        counts = np.histogram(_percent(scores, low, high), BINS, (0, 100))[0]
        if counts.any():
            bars[name] = [
                (100 * k / BINS, max(1, 100 * counts[k] / counts.max()))
                for k in np.flatnonzero(counts)
            ]
    return {"bars": bars, "width": 100 / BINS, "ticks": _ticks(low, high, 5)}


def _two_rows(left: Matrix, i: int, right: Matrix, j: int) -> np.ndarray:
    """Read two points. Of sparse ones, only the attributes that either has are kept."""
    if not (left.is_sparse and right.is_sparse):
        return np.concatenate([read_rows(m.values, k, k + 1) for m, k in ((left, i), (right, j))])
    rows = [
        canonical(read_rows(sparse_rows(m).values, k, k + 1)) for m, k in ((left, i), (right, j))
    ]
    columns = np.union1d(rows[0].indices, rows[1].indices)
    values = np.zeros((2, max(len(columns), 1)))
    for line, row in zip(values, rows, strict=True):
        line[np.searchsorted(columns, row.indices)] = row.data
    return values


def _plot(row: dict[str, Any], left: Matrix, right: Matrix) -> dict[str, Any]:
    """The coordinates that draw two points, against each other and along the attributes."""
    i, j = row["i"], row["j"]
    values = _two_rows(left, i, right, j)
    values = values.astype(float)[:, np.isfinite(values).all(axis=0)]
    spans = [_span(each) for each in values]
    x, y = (_percent(each, *span) for each, span in zip(values, spans, strict=True))
    # The largest values often make a score, so sampling must not lose them.
    order = np.argsort(x + y)
    dots = order[np.unique(np.linspace(0, len(x) - 1, min(len(x), MOST_DOTS)).astype(int))]
    shown = values[:, :MOST_STEPS]
    along = np.linspace(0, 100, shown.shape[1])
    return {
        "names": [format_cell(row.get(f"name_{side}", f"point {row[side]}")) for side in "ij"],
        "score": format_cell(row["score"]),
        "dots": " ".join(f"M{x[k]:.1f} {100 - y[k]:.1f}h.01" for k in dots),
        "ticks": [_ticks(*span, 2) for span in spans],
        "lines": [
            " ".join(f"{at:.1f},{100 - height:.1f}" for at, height in zip(along, line, strict=True))
            for line in _percent(shown, *_span(shown))
        ],
        "steps": shown.shape[1],
        "attributes": len(x),
    }


def _span(values: np.ndarray) -> tuple[float, float]:
    low, high = (float(values.min()), float(values.max())) if values.size else (0.0, 0.0)
    room = 0 if high > low else max(1, abs(low)) / 2
    return low - room, high + room


def _percent(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (values - low) / (high - low) * 100


def _ticks(low: float, high: float, count: int) -> list[str]:
    """Evenly spaced labels for an axis, with enough figures to tell them apart."""
    figures = 3 + int(np.log10(max(1, max(abs(low), abs(high)) / (high - low))))
    return [f"{float(f'{each:.{figures}g}'):.12g}" for each in np.linspace(low, high, count)]
