"""Reads a small table about samples whole, without judging which of its columns are values."""

from typing import Any

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import absolute, open_binary, reading, suffixes
from mspp_dask.io.formats.sheets import Sheet
from mspp_dask.io.frames import frame_column
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.tables.delimited import DelimitedFile
from mspp_dask.io.tables.header import find_header
from mspp_dask.io.tables.rows import first_rows, line_error, stripped


def read_columns(given: str) -> tuple[list[str], list[np.ndarray]]:
    """Return the headings, which are empty if there are none, and the columns."""
    with reading(path := absolute(given)):
        if (suffix := suffixes(path)[0]) in (".parquet", ".pq"):
            return _read_parquet(path)
        options, is_sheet = ReadSettings(), suffix.startswith((".xls", ".ods"))
        table: Any = Sheet(path, None, ".") if is_sheet else DelimitedFile(path, options)
        head = first_rows(stripped(table.rows(strict=False)), None)
        _, header, first_line = find_header(head, path, options, column=0)
        rows = [row for row in stripped(table.rows(first_line)) if not row.is_comment(len(header))]
    if not (rows := [row for row in rows if row.filled or len(header) == 1]):
        raise InputError(f"{given} lists no samples. Give a row for each.")
    for row in (row for row in rows if len(row.cells) != len(header)):
        fault = f" has {len(row.cells)} cells, but the table has {len(header)}. Mend that line."
        raise line_error(given, row.line, fault)
    columns = list(zip(*(row.cells for row in rows), strict=True))
    filled = [k for k, cells in enumerate(columns) if header[k] or any(cells)]
    return [header[k] for k in filled], [as_text(columns[k]) for k in filled]


def _read_parquet(path: str) -> tuple[list[str], list[np.ndarray]]:
    import pandas as pd

    with open_binary(path) as file:
        frame = pd.read_parquet(file)
    frame = frame.reset_index(drop=isinstance(frame.index, pd.RangeIndex))
    return list(map(str, frame.columns)), [frame_column(column) for _, column in frame.items()]
