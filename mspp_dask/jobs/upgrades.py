"""Decides whether an answer that an earlier release saved in a state folder still stands.

Such an answer is reused unless one of `CORRECTIONS` applies to it. A release that corrects an
answer adds a row to that table, and a line to the changelog.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mspp_dask.errors import InputError
from mspp_dask.io.files import child, is_folder, listing, locate, suffixes
from mspp_dask.io.fingerprints import Fingerprint, reads_as_before, reopen
from mspp_dask.io.matrix import Matrix

ARRAYS = (".npy", ".npz", ".zarr")
CODED_VALUES = re.compile(rb"_FillValue|missing_value|scale_factor|add_offset|_Unsigned|anndata")


@dataclass
class Saved:
    """A saved answer, with today's fingerprints of the `inputs` that it came from."""

    record: dict[str, Any]
    inputs: dict[str, Fingerprint]
    batches: Callable[[], Iterator[Mapping[str, np.ndarray]]]

    def setting(self, name: str) -> Any:
        return self.record["identity"]["settings"].get(name)

    @property
    def report(self) -> dict[str, Any]:
        return self.record["report"]

    @property
    def suffix(self) -> str:
        return suffixes(self.inputs["input"]["path"])[0]

    @cached_property
    def matrices(self) -> list[Matrix]:
        return [reopen(self.inputs[name]) for name in ("input", "against") if name in self.inputs]

    def files(self) -> Iterator[tuple[str, list[str]]]:
        """Each input that is a folder, with the names of its files."""
        folders = filter(is_folder, (each["path"] for each in self.inputs.values()))
        return ((folder, listing(folder)) for folder in folders)


def _has_coded_values(saved: Saved) -> bool:
    """Whether a Zarr store has attributes that say how to read it."""
    for folder, names in saved.files():
        for name in (name for name in names if name.endswith(("zarr.json", ".zattrs"))):
            system, inner = locate(child(folder, name))
            if CODED_VALUES.search(system.cat_file(inner)):
                return True
    return False


def _has_uneven_parts(saved: Saved) -> bool:
    """Whether a folder has a Delta log, or Parquet parts that sort otherwise by their numbers."""

    def padded(name: str) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(40), name)

    for _, names in saved.files():
        parts = sorted(name for name in names if name.endswith((".parquet", ".parq", ".pq")))
        if parts != sorted(parts, key=padded) or any("_delta_log/" in name for name in names):
            return True
    return False


def _reads_otherwise(saved: Saved) -> bool:
    """Whether the input now gives another shape, other values or other names."""
    matrix, old = saved.matrices[0], saved.record["identity"]["inputs"]["input"]
    if "matrix" in old:
        if not reads_as_before(old, saved.inputs["input"], matrix):
            return True
    elif (
        sorted(matrix.shape) != sorted([saved.report["points"], saved.report["attributes"]])
        or saved.suffix == ".arff"  # Its integers were cut short, which no shape shows.
    ):
        return True
    for each in saved.matrices:
        if each.values.dtype in (np.int64, np.uint64, np.longdouble):
            for _ in each.parts():  # Reading refuses values that float64 would round.
                pass
    if saved.report["command"] in ("pairs", "outliers", "cluster"):
        table = next(saved.batches())
        was = table.get("name_i", table.get("name"))
        if was is None or matrix.names is None:
            return was is not matrix.names
        return was.tolist() != matrix.names[table["i"]].tolist()
    return False


def _has_maxquant_zeros(saved: Saved) -> bool:
    return any("MaxQuant" in note for each in saved.matrices for note in each.notes)


def _has_other_attributes(saved: Saved) -> bool:
    """Whether two sets name their attributes, and not alike."""
    first, last = saved.matrices[0].attribute_names, saved.matrices[-1].attribute_names
    return first is not None and last is not None and list(first) != list(last)


def _has_counts_or_rare_genes(saved: Saved) -> bool:
    if any(why.startswith("seen in fewer") for why in saved.report["left_out"]):
        return True
    blocks = (part.values[:] for part in saved.matrices[0].parts())
    return all(np.array_equal(block, np.abs(np.rint(block)), equal_nan=True) for block in blocks)


def _has_genes_at_a_floor(saved: Saved) -> bool:
    from mspp_dask.apps.genes import describe_genes

    matrix = saved.matrices[0]
    if matrix.genes == "attributes" and saved.setting("points") is None:
        matrix = matrix.transposed()
    return any(describe_genes(part.values[:])[1].any() for part in matrix.parts())


def _counts_alleles_otherwise(saved: Saved) -> bool:
    """Whether there are two sets of genotypes, or males and a chromosome X."""
    first = saved.matrices[0]
    males = "male" in list(first.attribute_labels.get("sex", ()))
    on_x = males and not {"X", "chrX", "23"}.isdisjoint(first.labels.get("chromosome", ()))
    return first.genotypes and (on_x or len(saved.matrices) > 1)


def _has_variants_as_attributes(saved: Saved) -> bool:
    return bool(saved.setting("maf")) and saved.setting("points") == "columns"


def _has_priorities_or_few_rows(saved: Saved) -> bool:
    few = saved.setting("min_overlap") is None and saved.report["attributes"] < 20
    return few or "priorities" in saved.inputs


def _has_column_by_position(saved: Saved) -> bool:
    chosen = [str(saved.setting(name)) for name in ("column", "query_column")]
    return saved.setting("header") is None and any(map(str.isdecimal, chosen))


def _has_soft_masked_sequences(saved: Saved) -> bool:
    """Whether FASTA or FASTQ has lower-case letters. Reading also refuses what is now refused."""
    from mspp_dask.sequences.options import INDEX_SUFFIX, FileSettings
    from mspp_dask.sequences.readers import is_biological, read

    given = {each.name: saved.setting(each.name) for each in fields(FileSettings)}
    biological = lower_case = False
    for name, each in sorted(saved.inputs.items()):
        if name == "queries":
            given |= {key: saved.setting(f"query_{key}") for key in ("format", "column")}
        if suffixes(path := each["path"])[0] != INDEX_SUFFIX:
            items = read(path, settings := FileSettings(**given)).items
            biological |= is_biological(path, settings)
            lower_case |= any(item and item != item.upper() for item in items)
    lower_case |= any(map(str.islower, saved.setting("query") or ""))
    return biological and lower_case and not saved.setting("ignore_case")


class Correction(NamedTuple):
    release: tuple[int, int]  # The first one that gives the right answer.
    commands: tuple[str, ...]
    subject: str  # Completes "this version has corrected ...".
    applies: Callable[[Saved], bool] = lambda saved: True


ON_MATRICES = ("pairs", "network", "prune", "cluster", "outliers")
ON_FILES = (*ON_MATRICES, "motifs", "ingest")
ON_SEQUENCES = ("seq search", "seq pairs", "seq index")
CORRECTIONS = [
    Correction((0, 2), ("prune",), "maf"),
    Correction((0, 3), ("dedup", "differential"), "this command"),
    Correction(
        (0, 3), ("motifs", "ingest"), "how tables are read", lambda s: s.suffix not in ARRAYS
    ),
    Correction((0, 3), ("prune",), "priorities and short overlaps", _has_priorities_or_few_rows),
    Correction((0, 3), ON_SEQUENCES, "how headers are found", _has_column_by_position),
    Correction((0, 3), ON_SEQUENCES, "how FASTA is read", _has_soft_masked_sequences),
    Correction((0, 3), ON_FILES, "how xarray's and AnnData's stores are read", _has_coded_values),
    Correction(
        (0, 3), (*ON_FILES, *ON_SEQUENCES), "how Parquet folders are read", _has_uneven_parts
    ),
    Correction((0, 3), ON_MATRICES, "maf", _has_variants_as_attributes),
    Correction((0, 3), ON_MATRICES, "how MaxQuant's zeros are read", _has_maxquant_zeros),
    Correction((0, 3), ON_MATRICES, "how this input is read", _reads_otherwise),
    Correction((0, 3), ("pairs",), "how attributes are matched", _has_other_attributes),
    Correction((0, 3), ("network",), "the treatment of counts", _has_counts_or_rare_genes),
    Correction((0, 3), ("network",), "genes at a floor", _has_genes_at_a_floor),
    Correction((0, 3), ON_MATRICES, "how alleles are counted", _counts_alleles_otherwise),
]


def find_doubt(saved: Saved) -> str | None:
    """Say why a saved answer may be wrong, or return None if it stands."""
    identity = saved.record["identity"]
    release = tuple(map(int, identity["version"].split(".")[:2]))
    for each in CORRECTIONS:
        try:
            if (
                release < each.release
                and identity["command"] in each.commands
                and each.applies(saved)
            ):
                return f"this version has corrected {each.subject}"
        except InputError:
            return "this version refuses its input"
    return None
