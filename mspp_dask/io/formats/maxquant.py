"""MaxQuant's proteinGroups.txt: one intensity for each protein and sample, among other columns."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from mspp_dask.io.columns import as_text, find_columns
from mspp_dask.io.files import first_line
from mspp_dask.io.formats.text import read_text
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings

# The first of these that the table has is taken. A dot is any mark, as R puts dots for spaces.
QUANTITIES = ("LFQ.intensity", "Reporter.intensity.corrected", "Intensity")
PROTEINS, GENES = "(majority.)?protein.ids", "gene.names"
# For each kind of row that is left out: the column that marks it, and how its IDs start.
UNWANTED = {
    "decoy": ("reverse|decoy", "REV__"),
    "contaminant": ("(potential.)?contaminant", "CON__"),
}
MARKS = "|".join(heading for heading, _ in UNWANTED.values())


def is_protein_groups(path: str) -> bool:
    header = _header(path)
    own = _find(header[:2], PROTEINS) and _find(header, f"majority.protein.ids|{GENES}|{MARKS}")
    return bool(own and _intensities(header))


def read_protein_groups(path: str, options: ReadSettings) -> Matrix:
    header = _header(path)
    samples = _intensities(header) if options.columns is None else {}
    # A column of marks that is empty in the first rows would be taken for one of numbers.
    skipped = _find(header, f"{PROTEINS}|{GENES}|{MARKS}")
    skipped += [k for k in find_columns(header, options.skip_columns) if k not in skipped]
    chosen = options.changed(
        columns=options.columns if options.columns is not None else tuple(samples),
        skip_columns=tuple(skipped),
        name_column=skipped[0] if options.name_column is None else options.name_column,
    )
    matrix = read_text(path, chosen)

    def label(heading: str) -> np.ndarray:
        found = [np.asarray(matrix.labels[header[k]]) for k in _find(header, heading)]
        return found[-1] if found else np.full(matrix.shape[0], "", object)

    proteins, keep, counts = label(PROTEINS), np.ones(matrix.shape[0], bool), []
    for kind, (heading, prefix) in UNWANTED.items():
        unwanted = keep & (
            (label(heading) == "+") | np.char.startswith(proteins.astype(str), prefix)
        )
        keep &= ~unwanted
        counts.append(f"{unwanted.sum():,} {kind}{'s' * int(unwanted.sum() != 1)}")
    note = f"Left out {' and '.join(counts)}."
    names: Any = matrix.names
    if options.name_column is None:
        pairs = zip(label(GENES), proteins, strict=True)
        names = as_text([(gene or protein).partition(";")[0] for gene, protein in pairs])
        note += " A protein is named by its first gene, or else by its first ID."
    if samples and matrix.attribute_names is not None:
        short = {header[k]: sample for k, sample in samples.items()}
        matrix = replace(
            matrix, attribute_names=as_text([short[x] for x in matrix.attribute_names])
        )
    notes = (re.sub(r" Names come from '[^']*'\.", "", each) for each in matrix.notes)
    return replace(
        matrix,
        values=np.asarray(matrix.values)[keep],
        names=np.asarray(names)[keep],
        labels={title: np.asarray(column)[keep] for title, column in matrix.labels.items()},
        notes=(*notes, note),
        genes="points",
    )


def _header(path: str) -> list[str]:
    line = first_line(path)
    return [cell.strip().strip('"') for cell in line.split("\t" if "\t" in line else ",")]


def _find(header: list[str], pattern: str) -> list[int]:
    return [k for k, heading in enumerate(header) if re.fullmatch(pattern, heading, re.I)]


def _intensities(header: list[str]) -> dict[int, str]:
    """The columns of the best quantity that the table has, each with the name of its sample."""
    for quantity in QUANTITIES:
        if found := _find(header, f"{quantity}..+"):
            return {k: header[k][len(quantity) + 1 :] for k in found}
    return {}
