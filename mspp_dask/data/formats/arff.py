"""Weka's ARFF, through liac-arff."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice

import numpy as np

from mspp_dask.data.columns import as_text, assign_roles, listed
from mspp_dask.data.files import open_text
from mspp_dask.data.matrix import Matrix
from mspp_dask.data.options import ReadSettings
from mspp_dask.data.scratch import gather
from mspp_dask.errors import InputError

PIECE_CELLS = 2**18


def read_arff(path: str, options: ReadSettings) -> Matrix:
    import arff

    with open_text(path, options.encoding) as file:
        line = 0

        def lines() -> Iterator[str]:
            nonlocal line
            for line, text in enumerate(file, 1):  # noqa: B007
                yield text

        content = arff.load(lines(), return_type=arff.DENSE_GEN)
        header = [name for name, _ in content["attributes"]]
        numeric = ("NUMERIC", "REAL", "INTEGER")
        kinds = "".join("f" if kind in numeric else "t" for _, kind in content["attributes"])
        roles = replace(assign_roles(header, kinds, options), genes="attributes")
        height = max(1, PIECE_CELLS // len(header))

        def piece(rows: list[list[object]]) -> Matrix:
            cells = np.array(rows, object).reshape(len(rows), len(header))
            try:
                values = cells[:, roles.values].astype(np.float64)
            except ValueError:
                text = listed(header, [k for k in roles.values if kinds[k] == "t"])
                raise InputError(f"In {path}, {text} holds words. Check --columns.") from None
            labels = [as_text(cells[:, k]) for k in roles.labels]
            return roles.matrix(values, labels, in_memory=True)

        batches = iter(lambda: list(islice(content["data"], height)), [])
        try:
            return gather(map(piece, chain([[]], batches)))
        except arff.ArffException as error:
            error.line = line  # The library stops counting when it yields rows one by one.
            raise
