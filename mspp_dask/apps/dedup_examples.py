"""What the page of `dedup` shows: the sizes of groups, and examples at each level of score."""

import re
from difflib import SequenceMatcher
from itertools import pairwise
from typing import Any

import numpy as np

from mspp_dask.apps.points import Edges
from mspp_dask.io.arrow import TextColumn
from mspp_dask.io.matrix import Matrix, read_rows
from mspp_dask.search.points import Points
from mspp_dask.search.result import format_cell

BANDS, EXAMPLES = 8, 3
MOST_LABELS, MOST_CHARACTERS = 6, 600
SIZE_LIMITS = (2, 3, 4, 6, 11, 101, 1001, 10_001)  # The least size in each bar.

Words = list[tuple[str, bool]]  # The pieces of a text, and whether the other text lacks each.


def group_sizes(sizes: np.ndarray) -> list[dict[str, Any]]:
    """Count the groups and their dropped rows by size, given the size of each group."""
    largest, bars = int(sizes.max(initial=1)), []
    for least, beyond in pairwise([*(x for x in SIZE_LIMITS if x <= largest), largest + 1]):
        own = sizes[(least <= sizes) & (sizes < beyond)]
        title = f"{least:,}" + f" to {beyond - 1:,}" * (beyond - 1 > least)
        bars.append({"title": title, "groups": len(own), "dropped": int(own.sum()) - len(own)})
    return bars


def score_bands(dropped: Edges, sides: list[Matrix], points: Points) -> list[dict[str, Any]]:
    """Cut the scores of the dropped rows into equal bands, from the best down to the threshold.

    Each band has examples from its best pair to its worst. `i` is in the first of `sides`, and `j`
    in the last.
    """
    space, threshold = points.space, points.settings.threshold
    order = np.argsort(space.loss(dropped[2]), kind="stable")
    i, j, scores = (column[order[np.isfinite(dropped[2][order])]] for column in dropped)
    if not len(scores):
        return []
    assert threshold is not None
    strengths = np.abs(scores) if space.settings.absolute else scores
    edges = np.linspace(strengths[0], threshold, BANDS + 1)
    if np.isclose(edges[0], edges[-1], rtol=1e-9, atol=0) or space.loss(edges[0]) > space.loss(
        edges[-1]
    ):
        edges = edges[[0, -1]]
    stops = np.searchsorted(space.loss(scores), space.loss(edges[1:]), "right").tolist()
    figures = 3 + int(np.log10(max(1, np.abs(edges).max() / (np.ptp(edges) or np.inf))))
    titles = [
        " to ".join(dict.fromkeys(f"{end:.{figures + 1}g}" for end in ends))
        for ends in pairwise(edges)
    ]
    if stops[-1] < len(scores):
        stops, titles = [*stops, len(scores)], [*titles, "beyond the threshold, through a chain"]
    bands = []
    for title, (start, stop) in zip(titles, pairwise([0, *stops]), strict=True):
        places = np.linspace(stop - 1, start, min(EXAMPLES, stop - start)).astype(int)[::-1]
        examples = [_example(sides, int(i[k]), int(j[k]), float(scores[k])) for k in places]
        bands.append(
            {"title": title, "dropped": stop - start, "so_far": stop, "examples": examples}
        )
    return bands


def _example(sides: list[Matrix], i: int, j: int, score: float) -> dict[str, Any]:
    mine, theirs = _texts(sides[0], i), _texts(sides[-1], j)
    fields = {
        title: _compared(mine.get(title, ""), theirs.get(title, "")) for title in mine | theirs
    }
    places = _place(sides[0], i), _place(sides[-1], j)
    return {"score": format_cell(score), "places": places, "fields": fields}


def _place(matrix: Matrix, row: int) -> str:
    if matrix.shards is None:
        return f"row {row:,}"
    file, own = (column[np.array([row])][0] for column in matrix.origins.values())
    return f"{file}, row {own:,}"


def _texts(matrix: Matrix, row: int) -> dict[str, str]:
    """Return the text of a point, if it is one, and its name and longest labels."""
    cells: dict[str, str] = {}
    if (table := matrix.table) is None:
        cells = {title: str(matrix.labels[title][row]) for title in matrix.labels}
    else:  # A whole column of documents may not fit in memory.
        stored = [k for k in range(table.stored) if table.header[k] in matrix.labels]
        for _, left, batch in table.batches(slice(row, row + 1), stored, 1024):
            titles = (table.header[k] for k in stored[left:])
            cells |= {x: TextColumn(y)[0] for x, y in zip(titles, batch.columns, strict=False)}
    if matrix.names is not None and matrix.names[row] not in cells.values():
        cells = {"name": matrix.names[row]} | cells
    longest = sorted(cells, key=lambda title: -len(cells[title]))[:MOST_LABELS]
    cells = {title: text for title, text in cells.items() if title in longest}
    if matrix.values.dtype == object:
        text = read_rows(matrix.values, row, row + 1)[0, 0]
        cells = {"text": text} | {title: each for title, each in cells.items() if each != text}
    return cells


def _compared(one: str, other: str) -> tuple[Words, Words]:
    """Split the starts of two texts into what they share and what they do not."""
    words = [re.findall(r"\S+|\s+", text[: 2 * MOST_CHARACTERS]) for text in (one, other)]
    steps = SequenceMatcher(None, words[0], words[1], autojunk=False).get_opcodes()
    sides: tuple[Words, Words] = [], []
    for side, (text, pieces) in enumerate(zip((one, other), sides, strict=True)):
        room = MOST_CHARACTERS
        for kind, *bounds in steps:
            if piece := "".join(words[side][slice(*bounds[2 * side :][:2])])[:room]:
                pieces.append((piece, kind != "equal" and len(steps) > 1))
                room -= len(piece)
        if len(text) > MOST_CHARACTERS:
            pieces.append((f" … ({len(text):,} characters)", False))
    return sides
