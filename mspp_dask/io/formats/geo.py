"""GEO's SOFT data sets and series matrices. The annotations of their samples become labels."""

from collections import defaultdict
from dataclasses import replace

from mspp_dask.errors import InputError
from mspp_dask.io.columns import as_text
from mspp_dask.io.files import first_line, open_binary
from mspp_dask.io.formats.text import read_text
from mspp_dask.io.matrix import Matrix
from mspp_dask.io.options import ReadSettings

TABLE_MARKS = ("!dataset_table_begin", "!series_matrix_table_begin")

Annotations = dict[str, dict[str, str]]  # For each label, the value of each sample.
Lines = list[str]


def is_geo(path: str) -> bool:
    return first_line(path).startswith(("!Series_", "^DATABASE", "^DATASET"))


def read_geo(path: str, options: ReadSettings) -> Matrix:
    lines, has_mark = _read_preamble(path)
    if not has_mark:  # The marks around the table were removed, or the table with them.
        return read_text(path, options)
    is_data_set = lines[-1].startswith(TABLE_MARKS[0])
    if options.header is None:
        options = options.changed(header=len(lines) + 1)
    if is_data_set and options.columns is None:  # A full data set has columns about the genes too.
        options = options.changed(columns="GSM*")
    matrix = read_text(path, options)
    if not matrix.shape[0]:
        raise InputError(
            f"{path} describes samples, but holds no values, as is usual for sequencing. "
            "Give the table of counts among the supplementary files of the series."
        )
    annotations = _subsets(lines) if is_data_set else _characteristics(lines)
    samples = [] if matrix.attribute_names is None else matrix.attribute_names.tolist()
    labels = {
        title: as_text([values.get(sample, "") for sample in samples], title == "individual")
        for title, values in annotations.items()
    }
    varying = [title for title, column in labels.items() if len(set(column)) > 1]
    note = [f"The samples have the labels {', '.join(map(repr, varying))}."] * bool(varying)
    return replace(matrix, attribute_labels=labels, notes=(*matrix.notes, *note), genes="points")


def _read_preamble(path: str) -> tuple[Lines, bool]:
    """The lines down to the mark that opens the table, and whether there is that mark."""
    lines = []
    with open_binary(path) as file:
        for line in file:
            lines.append(text := line.decode("utf-8-sig", "replace").strip())
            if text.startswith(TABLE_MARKS):
                return lines, True
            if text.startswith(("^SERIES", "^PLATFORM", "^SAMPLE", "^Annotation")):
                raise InputError(
                    f"{path} holds GEO's records of a series, platform or sample, and no single "
                    "matrix. Give the series matrix (GSE..._series_matrix.txt.gz), or a data set "
                    "(GDS....soft.gz)."
                )
            if text.lstrip('"').startswith("ID_REF"):
                break
    return lines, False


def _subsets(lines: Lines) -> Annotations:
    """A data set lists the samples that have each value of each label."""
    subsets: list[dict[str, str]] = [{}]
    for key, _, value in (line.partition(" = ") for line in lines):
        if key.startswith("^"):
            subsets.append({})
        subsets[-1][key] = value
    annotations: Annotations = defaultdict(dict)
    for subset in (each for each in subsets if "^SUBSET" in each):
        for sample in subset["!subset_sample_id"].split(","):
            annotations[subset["!subset_type"]][sample.strip()] = subset["!subset_description"]
    return annotations


def _characteristics(lines: Lines) -> Annotations:
    """A series matrix has lines with a cell for each sample.

    Characteristics are written as `tissue: iris`, and samples need not list them in one order.
    """
    rows = [[cell.strip().strip('"') for cell in line.split("\t")] for line in lines]
    samples = next((row[1:] for row in rows if row[0] == "!Sample_geo_accession"), [])
    annotations: Annotations = defaultdict(dict)
    for key, *cells in (row for row in rows if row[0].startswith("!Sample_")):
        field = key.removeprefix("!Sample_")
        for sample, cell in zip(samples, cells, strict=False):
            title, value = field, cell
            if field.startswith("characteristics") and ":" in cell:
                title, _, value = map(str.strip, cell.partition(":"))
                title += "_ch2" * field.endswith("_ch2")
            if value:
                earlier = annotations[title].get(sample)
                annotations[title][sample] = f"{earlier}; {value}" if earlier else value
    return annotations
