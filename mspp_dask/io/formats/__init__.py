"""The tables of file formats and of accepted objects. Each kind of input is one row.

Rows name their functions as "module:function" within the parent package, so that a format's
libraries are imported only when it is read. Where several rows fit an input, the first one wins.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from pkgutil import resolve_name
from typing import Any

from mspp_dask.errors import InputError
from mspp_dask.io.files import child, is_folder, is_stream, is_web, listing, locate, suffixes
from mspp_dask.io.matrix import is_a


@dataclass(frozen=True)
class Format:
    """How to recognise and read one kind of file or folder."""

    suffixes: str  # Separated by spaces.
    read: str = ""  # (path, options) -> Matrix, with the file's rows as points.
    arrow: str = ""  # In place of `read`: (path, shards, options) -> `tabular.Table`.
    folder: str = ""  # Names or patterns, any of which marks a folder as one store of this format.
    detect: str = ""  # (path) -> bool, for a format that shares its suffix with a later row.
    table: bool = False  # Whether `read` applies `columns` and `skip_columns` itself.
    cells: str = ""  # (path, column, options) -> one column as text.
    records: str = ""  # (path, options) -> Arrow tables of every column, for a table of text.
    stream: str = ""  # (path, options) -> consecutive pieces, if the file must be read in order.


@dataclass(frozen=True)
class ObjectKind:
    """How to recognise and read one kind of Python object."""

    marks: str  # Classes as "module.Class", or the special methods of a protocol.
    read: str  # (object, options) -> Matrix.
    table: bool = False  # As in `Format`.


FORMATS = (
    Format(".zarr .vcz", "formats.zarr:read_zarr", folder="zarr.json .zarray .zgroup"),
    Format(".npy", "formats.numpy:read_npy"),
    Format(".npz", "formats.numpy:read_sparse_npz", detect="formats.numpy:is_sparse_npz"),
    Format(".npz", "formats.numpy:read_npz"),
    Format(".mtx", "formats.matrix_market:read_matrix_market"),
    Format("", "formats.cell_ranger:read_folder", folder="*matrix.mtx.gz *matrix.mtx"),
    Format(".soft", "formats.geo:read_geo", table=True),
    Format(
        ".txt .tsv",
        "formats.geo:read_geo",
        detect="formats.geo:is_geo",
        table=True,
        cells="formats.text:read_text_cells",
    ),
    Format(
        ".txt .tsv .csv",
        "formats.maxquant:read_protein_groups",
        detect="formats.maxquant:is_protein_groups",
        table=True,
        cells="formats.text:read_text_cells",
    ),
    Format(
        ".txt", "formats.word_vectors:read_word_vectors", detect="formats.word_vectors:is_listing"
    ),
    Format(".vec .w2v .glove", "formats.word_vectors:read_word_vectors"),
    Format(
        ".csv .tsv .txt .tab .gct .dat .data",
        "formats.text:read_text",
        table=True,
        cells="formats.text:read_text_cells",
        records="formats.text:read_text_records",
        stream="formats.text:stream_text",
    ),
    Format(".parquet .parq .pq", arrow="formats.parquet:ParquetTable", table=True),
    Format(".arrow .arrows .feather .ipc", arrow="formats.feather:open_arrow", table=True),
    Format(".jsonl .ndjson .json", arrow="formats.json_lines:JsonLinesTable", table=True),
    Format(
        ".xlsx .xlsm .xls .ods",
        "formats.sheets:read_sheet",
        table=True,
        cells="formats.sheets:read_sheet_cells",
        records="formats.sheets:read_sheet_records",
    ),
    Format(".arff", "formats.arff:read_arff", table=True),
    Format(".safetensors", "formats.safetensors:read_safetensors"),
    Format(".fvecs .ivecs .bvecs", "formats.vecs:read_vecs"),
    Format(".h5 .hdf5", "formats.anndata:read_h5ad", detect="formats.hdf5:is_anndata"),
    Format(".h5ad", "formats.anndata:read_h5ad"),
    Format(".fps", "formats.fps:read_fps"),
    Format(".h5 .hdf5", "formats.cell_ranger:read_h5", detect="formats.cell_ranger:is_h5"),
    Format(".h5 .hdf5", "formats.hdf5:read_hdf5"),
    Format(".loom", "formats.loom:read_loom"),
    Format(".bed .bim .fam", "formats.plink:read_plink"),
    Format(".pgen .pvar .psam", "formats.pgen:read_pgen"),
    Format(".vcf .bcf .bgz", "formats.vcf:read_vcf"),
)

# Formats that are not read, each with the shortest way to one that is.
ADVICE = {
    ".rds .rda .rdata": "In R, save a table with write.csv, or single cells with "
    "DropletUtils::write10xCounts, and give that file or folder.",
    ".h5seurat": 'In R, convert it with SeuratDisk::Convert(FILE, dest = "h5ad"), and give that.',
    ".h5mu": "Save one modality as .h5ad, and give that.",
    ".cloupe": "Give the filtered_feature_bc_matrix.h5 of the same run.",
    ".bgen": "Convert it with: plink2 --bgen FILE ref-first --sample SAMPLES --make-pgen "
    "(or ref-last, if its last allele is the reference), and give the .pgen.",
    ".gen": "Convert it with: plink2 --gen FILE ref-first --sample SAMPLES --make-pgen "
    "(or ref-last, if its last allele is the reference), and give the .pgen.",
    ".ped .map": "Convert it with: plink --file PREFIX --make-bed, and give the .bed.",
    ".tped .tfam": "Convert it with: plink --tfile PREFIX --make-bed, and give the .bed.",
    ".tbi .csi": "It is an index: give the file that it belongs to.",
    ".cel": "Give the series matrix from GEO, or a table of normalised values.",
}

OBJECTS = (
    ObjectKind("zarr.Array zarr.Group", "formats.zarr:from_zarr"),
    ObjectKind("anndata.AnnData", "formats.anndata:from_anndata"),
    ObjectKind("xarray.DataArray xarray.Dataset", "formats.xarray:from_xarray"),
    ObjectKind("h5py.Dataset", "formats.xarray:from_hdf5"),
    ObjectKind("torch.Tensor", "formats.torch:from_tensor"),
    ObjectKind(
        "dask.dataframe.DataFrame dask.dataframe.Series", "lazy_frames:from_dask", table=True
    ),
    ObjectKind("polars.LazyFrame", "lazy_frames:from_polars", table=True),
    ObjectKind(
        "datasets.Dataset datasets.DatasetDict datasets.IterableDataset "
        "datasets.IterableDatasetDict",
        "lazy_frames:from_dataset",
        table=True,
    ),
    ObjectKind(
        "pandas.DataFrame pandas.Series pyarrow.Array __arrow_c_stream__",
        "frames:from_frame",
        table=True,
    ),
    ObjectKind("builtins.object", "objects:from_object"),
)

# The last row for each suffix, which is the one that needs no detection.
BY_SUFFIX = {suffix: row for row in FORMATS for suffix in row.suffixes.split()}


def load(function: str) -> Any:
    """Import a function that a row names."""
    return resolve_name(f"{__name__.rpartition('.')[0]}.{function}")


def kind_of(data: object) -> ObjectKind:
    """Find the row for an object, without importing any library."""

    def has(mark: str) -> bool:
        module, _, name = mark.rpartition(".")
        return is_a(data, module, name) if module else hasattr(type(data), name)

    return next(row for row in OBJECTS if any(map(has, row.marks.split())))


def format_of(path: str, as_table: bool = False) -> Format:
    """Find the row for one file or store, preferring a table if the user described one."""
    system, inner = locate(path)
    rows = [row for row in FORMATS if suffixes(path)[0] in row.suffixes.split()]
    # A web server need not answer for a folder whose files it serves.
    if not (is_web(path) and any(row.folder for row in rows)) and not system.exists(inner):
        raise FileNotFoundError(2, "", path)
    if is_stream(path):
        raise InputError(f"{path} is a pipe, which can be read only once. Save it to a file.")
    if not rows and is_folder(path):
        rows = list(islice(_store_rows(path), 1))
    for row in sorted(rows, key=lambda row: as_table and not row.table):
        if not row.detect or load(row.detect)(path):
            return row
    for refused, advice in ADVICE.items():
        if suffixes(path)[0] in refused.split():
            raise InputError(f"{path} is in a format that is not read. {advice}")
    raise InputError(
        f"The suffix of {path} names no known format. Convert the file, or if it is one of these, "
        f"end its name so: {', '.join(BY_SUFFIX)}."
    )


def is_store(folder: str) -> bool:
    """Whether a folder is one input of a format of its own, and not a folder of shards."""
    named = BY_SUFFIX.get(suffixes(folder)[0])
    return bool((named and named.folder) or any(_store_rows(folder)))


def _store_rows(folder: str) -> Iterator[Format]:
    return (row for row in FORMATS if any(_holds(folder, name) for name in row.folder.split()))


def _holds(folder: str, name: str) -> bool:
    if "*" in name:
        return any(fnmatchcase(each.lower(), name) for each in listing(folder))
    system, inner = locate(folder)
    return system.exists(child(inner, name))
