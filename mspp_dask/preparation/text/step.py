"""Gives each text its set of shingles for Jaccard, or their TF-IDF weights for cosine."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from dask.delayed import Delayed
from scipy.sparse import csr_array, vstack

from mspp_dask.errors import InputError
from mspp_dask.execution.executor import Executor
from mspp_dask.execution.tasks import task
from mspp_dask.io.matrix import Matrix, RowSource, read_rows
from mspp_dask.io.sources import Sparse, SparseRows, cut
from mspp_dask.preparation.step import Prepared, with_note
from mspp_dask.preparation.text.kernels import COLUMNS
from mspp_dask.preparation.text.shingles import Shingles
from mspp_dask.registry import METRICS
from mspp_dask.settings import SearchSettings

USUAL_SHINGLES = {"overlap": "words:5", "angle": "chars:3"}  # By what the metric compares.
NOT_FOR_TEXT = ("log1p", "maf", "normalize", "min_overlap", "shared_only")
BLOCK_CHARACTERS, CHARACTER_BYTES = 2**22, 48  # The size of a block, and its peak memory for each.
SAMPLE_RUNS, SAMPLE_ROWS = 4, 256
KEPT_BYTES = 80  # Rows are kept in memory if the budget has so much for each of their shingles.

Frequencies = tuple[np.ndarray, np.ndarray]  # Ascending columns, and how many texts have each.


@dataclass(frozen=True)
class InverseFrequencies:
    """scikit-learn's default weights: ln((1 + texts) / (1 + texts with the shingle)) + 1."""

    columns: np.ndarray  # Those of the shingles that several texts have, and then one beyond all.
    weights: np.ndarray

    @classmethod
    def of(cls, frequencies: Frequencies, texts: int) -> "InverseFrequencies":
        columns, counts = (each[frequencies[1] > 1] for each in frequencies)
        return cls(np.r_[columns, COLUMNS], np.log((1 + texts) / (1 + np.r_[counts, 1])) + 1)

    def weigh(self, counts: csr_array) -> csr_array:
        wanted, inverse = np.unique(counts.indices, return_inverse=True)
        places = np.searchsorted(self.columns, wanted)
        weights = self.weights[np.where(self.columns[places] == wanted, places, -1)]
        return csr_array(
            (counts.data * weights[inverse], counts.indices, counts.indptr), counts.shape
        )


class ShingleRows(SparseRows):
    """Splits texts whenever they are read, which is on the workers."""

    def __init__(
        self,
        texts: RowSource,
        shingles: Shingles,
        per_text: float,
        weights: InverseFrequencies | None = None,
    ) -> None:
        self.texts, self.shingles, self.per_text, self.weights = texts, shingles, per_text, weights
        self.shape, self.stored = (texts.shape[0], COLUMNS), int(per_text * texts.shape[0])
        self.dtype = np.dtype(np.float64 if weights else np.float32)

    def read_sparse(self, rows: slice, columns: slice) -> csr_array:
        counts = self.shingles.count(read_rows(self.texts, rows.start, rows.stop)[:, 0].tolist())
        return counts if self.weights is None else self.weights.weigh(counts)

    def part(self, start: int, stop: int) -> "ShingleRows":
        texts = read_rows(self.texts, start, stop)
        return ShingleRows(texts, self.shingles, self.per_text, self.weights)


def split_texts(sets: list[Matrix], settings: SearchSettings, executor: Executor) -> Prepared:
    if not any(matrix.is_text for matrix in sets):
        if settings.shingles is not None:
            raise InputError("shingles applies to texts. Give text too, or drop shingles.")
        return Prepared(sets, settings)
    compares = METRICS[settings.metric].compares
    if not all(matrix.is_text for matrix in sets):
        raise InputError("One set holds texts and the other numbers. Give text for both.")
    if compares not in USUAL_SHINGLES:
        raise InputError(
            f"The points of {sets[0].source} are texts, which {settings.metric} cannot compare. "
            "Use pairs, dedup or outliers, with metric jaccard or cosine."
        )
    for name in NOT_FOR_TEXT:
        if getattr(settings, name) not in (None, 0, "none"):
            raise InputError(f"{name} applies to numbers, and not to text. Drop it.")
    unit, _, size = (settings.shingles or USUAL_SHINGLES[compares]).partition(":")
    sets = list(sets)
    shingles, weights = Shingles(unit == "words", int(size)), None
    sources, blocks = zip(*(_plan(matrix, shingles, executor) for matrix in sets), strict=True)
    # On threads the texts are split just once, if the result fits the memory.
    stored = sum(source.stored for source in sources)
    keep = executor.client is None and KEPT_BYTES * stored < executor.memory
    with executor.stage("shingles"):
        blocks = tuple(executor.persist(each) for each in blocks) if keep else blocks
        if compares == "angle" and (every := [block for each in blocks for block in each]):
            frequencies = executor.reduce([task(_frequencies, block) for block in every], _add)
            weights = InverseFrequencies.of(frequencies, sum(each.shape[0] for each in sets))
        for side, (source, own) in enumerate(zip(sources, blocks, strict=True)):
            values: Any = ShingleRows(source.texts, shingles, source.per_text, weights)
            if keep and own:
                own = [task(weights.weigh, block) for block in own] if weights else own
                values = Sparse(vstack(executor.compute(own), format="csr"))
            in_memory = keep or sets[side].in_memory
            sets[side] = sets[side].with_values(values, in_memory=in_memory, from_text=True)
    what = f"runs of {size} {'words' if unit == 'words' else 'characters'}"
    note = f"The points are texts, compared by {'the TF-IDF of ' * bool(weights)}their {what}."
    return Prepared(with_note(sets, note), settings)


def _plan(
    matrix: Matrix, shingles: Shingles, executor: Executor
) -> tuple[ShingleRows, list[Delayed]]:
    """Size the texts from a sample, and return their source with a task to split each block."""
    count = matrix.shape[0]
    starts = np.unique(np.arange(SAMPLE_RUNS) * count // SAMPLE_RUNS).tolist()
    runs = (read_rows(matrix.values, start, start + SAMPLE_ROWS)[:, 0] for start in starts)
    sample = [text for run in runs for text in run] or [""]
    source = ShingleRows(matrix.values, shingles, max(1, shingles.count(sample).nnz / len(sample)))
    characters = min(BLOCK_CHARACTERS, executor.task_memory // CHARACTER_BYTES)
    height = max(1, characters * len(sample) // sum(8 + len(text) for text in sample))
    # Part of a row group costs as much to read as all of it, so take it whole if there is room.
    group = getattr(matrix.values, "group_rows", 1)
    if height < group < height * min(8, executor.task_memory / CHARACTER_BYTES / characters):
        height = group
    blocks, everything = [], slice(0, COLUMNS)
    for rows in cut(slice(0, count), height):
        part = source
        if matrix.in_memory and executor.client is not None:
            part, rows = source.part(rows.start, rows.stop), slice(0, rows.stop - rows.start)
        blocks.append(task(part.read_sparse, rows, everything))
    return source, blocks


def _frequencies(counts: csr_array) -> Frequencies:
    return np.unique(counts.indices, return_counts=True)


def _add(parts: list[Frequencies]) -> Frequencies:
    columns, counts = map(np.concatenate, zip(*parts, strict=True))
    columns, places = np.unique(columns, return_inverse=True)
    return columns, np.bincount(places, counts, len(columns))
