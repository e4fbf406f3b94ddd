"""The commands for sequences: `mspp seq score`, `search`, `pairs` and `index`."""

import os
import re
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, cast

import numpy as np

from mspp_dask.apps.base import Call, application
from mspp_dask.apps.result import Table
from mspp_dask.errors import InputError
from mspp_dask.io.files import suffixes
from mspp_dask.io.writers import check_output
from mspp_dask.jobs import compiling
from mspp_dask.jobs.options import FileInput
from mspp_dask.jobs.reports import Summary
from mspp_dask.search.result import Pairs
from mspp_dask.sequences.index import SequenceIndex
from mspp_dask.sequences.options import (
    INDEX_SUFFIX,
    FileSettings,
    MatchSettings,
    PairSettings,
    QuerySettings,
    ScoreSettings,
    SymbolSettings,
)
from mspp_dask.sequences.readers import Sequences, format_of, is_biological, read
from mspp_dask.sequences.scores import Span, matched_spans, similarity
from mspp_dask.settings import argument

MOST_SCORES = 1_000_000


@dataclass(frozen=True)
class ScoreCommand(ScoreSettings, SymbolSettings, FileSettings):
    query: str = field(metadata=argument(str, "A sequence, or a file of them."))
    text: str = field(metadata=argument(str, "The same for what the query is looked for in."))


@dataclass(frozen=True)
class SearchCommand(QuerySettings, MatchSettings, SymbolSettings, FileSettings, FileInput):
    pass


@dataclass(frozen=True)
class PairsCommand(PairSettings, SymbolSettings, FileSettings, FileInput):
    pass


@dataclass(frozen=True)
class IndexCommand(SymbolSettings, FileSettings, FileInput):
    output: str = field(metadata=argument(Path, "The index to write.", writes="file"))


def _plan(call: Call[Any]) -> dict[str, Any]:
    index = _open(call)
    return {"sequences": len(index), "memory_per_worker": index.nbytes}


@application(ScoreCommand)
def run_score(call: Call[ScoreCommand]) -> Table:
    asked, symbols = call.settings, asdict(call.settings.part(SymbolSettings))
    (queries, query_from), (texts, text_from) = _side(call, asked.query), _side(call, asked.text)
    files = [
        path for path, origin in [(asked.query, query_from), (asked.text, text_from)] if origin
    ]
    if any(is_biological(path, call.settings.part(FileSettings)) for path in files):
        symbols["ignore_case"] |= _has_lower_case(queries.items + texts.items)
    sides = [
        [k for k, item in enumerate(side.items) if item is not None] for side in (queries, texts)
    ]
    if (count := len(sides[0]) * len(sides[1])) > MOST_SCORES:
        raise InputError(
            f"That makes {count:,} scores, and the limit is {MOST_SCORES:,}. Use `mspp seq search`."
        )
    score: Any = partial(
        similarity, symmetric=asked.symmetric, cube_root=asked.cube_root, **symbols
    )
    rows: list[tuple[Any, ...]] = []
    with compiling.announced(None, call.say):
        for i, j in product(*sides):
            pair = queries.items[i], texts.items[j]
            if asked.spans:
                spans = matched_spans(*pair, **symbols)
                rows += [(i, j, *span._replace(match=_shown(span.match))) for span in spans]
            else:
                rows.append((i, j, score(*pair)))
    names = ("i", "j", *(Span._fields if asked.spans else ["score"]))
    kinds = {"score": float, "share": float, "match": object, "strand": object}
    table = {
        name: np.array([row[k] for row in rows], kinds.get(name, int))
        for k, name in enumerate(names)
    }
    if not symbols["both_strands"]:
        table.pop("strand", None)
    if query_from or text_from:
        table["name_i"] = np.array(queries.names, object)[table["i"]]
        table["name_j"] = np.array(texts.names, object)[table["j"]]
    else:
        del table["i"], table["j"]
    query, text = query_from or "the query as typed", text_from or "the text as typed"
    return Table(table, cast(Any, Summary(f"Scored {query} against {text}.")))


def _side(call: Call[Any], given: str) -> tuple[Sequences, str | None]:
    """The sequences that an argument stands for, and a description if they are from a file."""
    settings = call.settings.part(FileSettings)
    url = re.fullmatch(r"(\w+)://\S+", given)
    # Unlike pathlib, os.path takes any text: too long for a name, or starting with ~ and no user.
    path = given if url else str(call.folder / os.path.expanduser(given))  # noqa: PTH111
    is_file = os.path.exists(path) and not Path(path).is_dir()  # noqa: PTH110
    named = url or format_of(given) or suffixes(given)[0] == ".txt"
    if call.settings.literal or not (is_file or named):
        return _typed(given, settings.format == "binary"), None
    if not is_file and (not url or url[1] in ("http", "https")):  # A web address may be the text.
        raise InputError(f"There is no file {path}. Check the path, or add --literal to score it.")
    if call.has_state:
        raise InputError("seq score cannot tell when its files change. Drop state.")
    check_output(call.output, [path])
    found = read(path, settings, otherwise="text")
    return found, f"{len(found.items):,} sequence{'s' * (len(found.items) != 1)} of {path}"


def _typed(text: str, binary: bool) -> Sequences:
    """Decode an argument as UTF-8. In an ASCII locale, Python gives other bytes as surrogates."""
    raw = text.encode(errors="surrogateescape")
    name = raw.decode(errors="replace")
    if not binary and name.encode() != raw:
        raise InputError(f"{name!r} is not UTF-8 text. Put it in a file, and give its encoding.")
    return Sequences([raw if binary else name], [name])


def _has_lower_case(items: list[Any]) -> bool:
    return any(item and item != item.upper() for item in items)


def _shown(match: Any) -> str:
    if isinstance(match, tuple):
        return " ".join(map(_shown, match))
    return match.hex() if isinstance(match, bytes) else match


@application(SearchCommand, plan=_plan)
def run_search(call: Call[SearchCommand]) -> Pairs:
    given, asked, settings = (
        call.settings,
        call.settings.part(MatchSettings),
        call.settings.part(FileSettings),
    )
    if given.query is None:
        path = str(given.queries)
        form = given.query_format or format_of(path)
        if form is None and settings.format in ("binary", "fasta", "fastq", "lines", "text"):
            form = settings.format
        column = given.query_column
        if column is None and form == "table":
            column = settings.column
        settings = replace(settings, format=form, column=column, name_column=None)
        queries = read(path, settings)
    where = {"client": call.client, "progress": call.progress}
    biological = given.query is None and is_biological(path, settings)
    index = _open(call, ignore_case=biological)
    if biological and index.is_upper_case:  # A saved index may not ignore case.
        queries = queries._replace(items=[item.upper() for item in queries.items])
    if given.query is not None:
        queries = _typed(given.query, binary=index.kind == "bytes")
    else:
        _point_out_spaces(call, queries.items, path, index.settings)
    return index.search_many(queries.items, **asdict(asked), names=queries.names, **where)


@application(PairsCommand, plan=_plan)
def run_pairs(call: Call[PairsCommand]) -> Pairs:
    where = {"client": call.client, "progress": call.progress}
    return _open(call).pairs(**asdict(call.settings.part(PairSettings)), **where)


@application(IndexCommand)
def run_index(call: Call[IndexCommand]) -> str:
    output = call.settings.output
    if not output.endswith(INDEX_SUFFIX):
        raise InputError(f"An index is known by its suffix. End {output} in {INDEX_SUFFIX}.")
    index = _open(call)
    call.write(output, index.save)
    return f"Indexed {len(index):,} sequences in {output}."


def _open(call: Call[Any], ignore_case: bool = False) -> SequenceIndex:
    path, symbols = call.data, asdict(call.settings.part(SymbolSettings))
    if suffixes(path)[0] != INDEX_SUFFIX:
        items, names = read(path, call.settings.part(FileSettings))
        _point_out_spaces(call, items, path, call.settings.part(SymbolSettings))
        symbols["ignore_case"] |= ignore_case or is_biological(
            path, call.settings.part(FileSettings)
        )
        index = SequenceIndex(items, names=names, **symbols)
        index.source = path
        return index
    index = SequenceIndex.load(path)
    if lacking := [
        name for name, on in symbols.items() if on and not getattr(index.settings, name)
    ]:
        raise InputError(f"{path} was built without {lacking[0]}. Build it again with that option.")
    return index


def _point_out_spaces(
    call: Call[Any], items: list[Any], path: str, symbols: SymbolSettings
) -> None:
    """Warn of white space that a spreadsheet does not show, since it lowers scores."""
    if symbols.tidy_spaces or symbols.words:
        return
    if count := sum(
        type(item) is str and (item != item.strip() or "\xa0" in item) for item in items
    ):
        call.say(
            f"In {path}, {count:,} of the sequences start or end with white space, or hold a "
            "no-break space. That counts as a symbol, unless you give --tidy-spaces."
        )
