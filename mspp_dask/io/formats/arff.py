"""Weka's ARFF. liac-arff splits the lines into cells, and the numbers are parsed here."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from mspp_dask.errors import InputError
from mspp_dask.io import arrow
from mspp_dask.io.files import open_text
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.roles import SAMPLE_ROWS, find_roles
from mspp_dask.io.scratch import gather

PIECE_CELLS = 2**18
FEWEST_ROWS = 32  # The first piece is also the sample by which the columns are judged.
_ATTRIBUTE = re.compile(
    r"""\s*@attribute\s+('.*'|".*?"|\S+)\s+(numeric|real|integer|date(?:\s.*)?)\s*(?:%.*)?""",
    re.IGNORECASE | re.DOTALL,
)
_WEIGHT = re.compile(r",\s*\{\s*([-+.\deE]+)\s*\}\s*$")


class _Lines:
    """The lines of a file, with numeric and date attributes declared as strings.

    The library would cut 2.7 down to 2 under `integer`, which Weka treats as `numeric`. It would
    also round long identifiers, and it does not read dates.
    """

    def __init__(self, file: Iterable[str], path: str) -> None:
        self.file, self.path = file, path
        self.number = 0  # Of the last line given. The library stops counting at the data.
        self.numeric: list[bool] = []  # For each attribute so far.

    def __iter__(self) -> Iterator[str]:
        for line in self.file:
            self.number += 1
            if line.lstrip()[:10].lower() == "@attribute":
                found = _ATTRIBUTE.fullmatch(line)
                self.numeric.append(found is not None and not found[2].lower().startswith("date"))
                yield (
                    f"@attribute {found[1]} string" if found else f"@attribute {line.lstrip()[10:]}"
                )
            elif "{" in line[-40:] and (weight := _WEIGHT.search(line)) and line.lstrip()[0] != "%":
                if float(weight[1]) != 1:
                    raise InputError(
                        f"In {self.path}, line {self.number} has the weight {weight[1]}, but every "
                        "row counts once here. Save the file without instance weights."
                    )
                yield line[: weight.start()]
            else:
                yield line


def read_arff(path: str, options: ReadSettings) -> Matrix:
    import arff

    with open_text(path, options.encoding) as file:
        lines = _Lines(file, path)
        content = arff.load(lines, return_type=arff.DENSE_GEN)
        header = [name for name, _ in content["attributes"]]
        rows = ([*row, lines.number] for row in content["data"])
        try:
            return gather(_pieces(rows, header, lines.numeric, path, options))
        except arff.ArffException as error:
            error.line = lines.number
            raise


def _pieces(
    rows: Iterator[list[Any]],
    header: list[str],
    numeric: list[bool],
    path: str,
    options: ReadSettings,
) -> Iterator[Matrix]:
    """Yield the matrix in pieces. Each of `rows` is its cells, followed by the line's number."""
    height = max(FEWEST_ROWS, PIECE_CELLS // len(header))

    def next_cells() -> np.ndarray:
        cells = np.array(list(islice(rows, height)), object).reshape(-1, len(header) + 1)
        cells[np.equal(cells, None)] = ""  # type: ignore[call-overload]
        return cells

    def table(cells: np.ndarray, columns: list[int]) -> Any:
        arrays = [arrow.from_text(cells[:, k].tolist()) for k in columns]
        return pa.RecordBatch.from_arrays(arrays, [header[k] for k in columns])

    def numbers(cells: np.ndarray, columns: list[int], exact: bool = True) -> np.ndarray:
        def place(cell: int) -> arrow.Place:
            row, k = divmod(cell, len(columns))
            return arrow.Place(f"At line {cells[row, -1]}", header[columns[k]], path)

        text = arrow.from_text(cells[:, columns].ravel().tolist())
        floats = arrow.parse_numbers(text, place, options.missing_words, exact)
        return arrow.side_by_side([floats]).reshape(-1, len(columns))

    def sample(columns: list[int]) -> Any:
        if not numeric[columns[0]]:
            return table(first[:SAMPLE_ROWS], columns)
        arrays = map(arrow.from_numpy, numbers(first[:SAMPLE_ROWS], columns, exact=False).T)
        return pa.RecordBatch.from_arrays(list(arrays), [header[k] for k in columns])

    first = next_cells()
    types = [pa.float64() if each else pa.string() for each in numeric]
    roles = find_roles(pa.schema(zip(header, types, strict=True)), sample, options, source=path)
    roles, cells, top = replace(roles, genes="attributes"), first, 0
    while True:
        if roles.width is None:
            values = numbers(cells, roles.values)
        else:
            values = arrow.to_values(table(cells, roles.values), roles.width, top, path)
        yield roles.matrix(values, list(cells[:, roles.labels].T), in_memory=True)
        top += len(cells)
        if not len(cells := next_cells()):
            return
