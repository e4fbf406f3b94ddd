"""Reads every column of a text table or a sheet: its values as numbers, and the rest as text."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from mspp_dask.io.arrow import from_text
from mspp_dask.io.options import ReadSettings
from mspp_dask.io.tables.layout import find_layout
from mspp_dask.io.tables.rows import Table

BATCH_CELLS, FEWEST_ROWS = 2**18, 256


def records_of(table: Table, options: ReadSettings) -> Iterator[Any]:
    """Yield the rows that are points as Arrow tables, of which there is at least one."""
    layout = find_layout(table, options)
    header, numeric = layout.roles.header, [] if layout.roles.width else layout.roles.values
    shown = [k for k in range(len(header)) if k not in layout.unused]
    padding = [""] * len(layout.unused)
    rows = (
        (row.cells + padding, layout.numbers([bare.cells[k] for k in numeric], row.line))
        for row in table.rows(layout.first_line)
        for bare in layout.records([row])
    )
    height = max(FEWEST_ROWS, BATCH_CELLS // len(header))
    while True:
        batch = list(islice(rows, height))
        values = np.array([numbers for _, numbers in batch]).reshape(len(batch), len(numeric))
        parsed = dict(zip(numeric, np.ascontiguousarray(values.T), strict=True))
        columns = [
            pa.array(parsed[k], from_pandas=True)
            if k in parsed
            else from_text([cells[k] for cells, _ in batch])
            for k in shown
        ]
        yield pa.Table.from_arrays(columns, [header[k] for k in shown])
        if len(batch) < height:
            return
