"""The state folder: the last finished answer, and a checkpoint of the search under way.

Each file is replaced atomically and carries a checksum. All of it can be worked out again, so
whatever is damaged or out of date is ignored, and the log says why.
"""

from __future__ import annotations

import hashlib
import json
import shutil
import zipfile
from collections.abc import Callable, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import locket
import numpy as np

from mspp_dask import __version__
from mspp_dask.apps.base import Earlier
from mspp_dask.io.atomic import atomic_file
from mspp_dask.io.drafts import PRIVATE_FILE, PRIVATE_FOLDER
from mspp_dask.io.files import writing
from mspp_dask.io.fingerprints import Change, compare, with_checksums
from mspp_dask.io.writers import Batch, write_table
from mspp_dask.jobs.failures import StateInUse
from mspp_dask.jobs.job import Job
from mspp_dask.jobs.options import STATE_FILES
from mspp_dask.jobs.reports import plain, write_json
from mspp_dask.jobs.upgrades import Saved, find_doubt

if TYPE_CHECKING:
    from mspp_dask.search.code_cache import CodeCache

FORMAT = 1
BATCH_ROWS = 2**20
MOST_EARLIER_ROWS = 50_000_000  # Of an answer that is loaded to be built on.

# What an answer came from: the format, the version, the command, its settings and its inputs.
Identity = dict[str, Any]


def identify(job: Job, inputs: dict[str, Any]) -> Identity:
    """Describe all that decides the job's answer. `given` names the settings off their default."""
    about = {"format": FORMAT, "version": __version__, "command": job.command.name}
    settings, declared = plain(job.question), job.command.fields
    given = [name for name, value in settings.items() if value != plain(declared[name].default)]
    return about | {"settings": settings, "given": given, "inputs": inputs}


def difference(old: Identity, new: Identity) -> Change:
    """Say whether two jobs are the same, differ only by appended rows, or differ otherwise."""
    if old["format"] != new["format"]:
        return _changed(f"the state has format {old['format']}, and this version reads {FORMAT}")
    was, now = ({"command": each["command"]} | each["settings"] for each in (old, new))
    for name in now:
        # An option that is new in this version is no change while it has its default.
        if was.get(name) != now[name] and (name in was or name in new["given"]):
            return _changed(f"{name} was {_shown(was.get(name))} and is now {_shown(now[name])}")
    for name in old["inputs"].keys() ^ new["inputs"].keys():
        return _changed(f"{name} was {'dropped' if name in old['inputs'] else 'added'}")
    changes = {name: compare(old["inputs"][name], each) for name, each in new["inputs"].items()}
    for name, change in changes.items():
        if change.kind == "changed" or (change.kind == "appended" and name != "input"):
            return _changed(f"{name} has changed ({change.why})")
    return changes.get("input") or Change("unchanged", 0, "")


def _changed(why: str) -> Change:
    return Change("changed", 0, why)


def _shown(value: Any) -> str:
    return "unset" if value is None else str(value)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Lock the state folder. The operating system releases the lock however the process ends."""
    lock = locket.lock_file(str(folder / STATE_FILES["lock"]), timeout=0)
    with writing(str(folder)):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except locket.LockError:
            raise StateInUse(
                f"Another run is using the state in {folder}. "
                "Wait for it to end, or give this job a state folder of its own."
            ) from None
    try:
        for draft in folder.glob(".mspp-*.partial"):  # Left by a run that was killed.
            draft.unlink()
        for path in (folder / name for name in STATE_FILES.values() if name.startswith("mspp-")):
            with suppress(OSError):  # Earlier versions left these readable by all.
                path.chmod(PRIVATE_FOLDER if path.is_dir() else PRIVATE_FILE)
        yield
    finally:
        lock.release()


class Checkpoint:
    """The arrays that a search saves after each step. Only the job that saved them loads them."""

    def __init__(
        self, path: Path, identity: Identity, known_rows: int, say: Callable[[str], None]
    ) -> None:
        self.path, self.identity, self.say = path, identity, say
        self.known_rows = known_rows  # A search of appended rows cannot continue one of all rows.

    def save(self, arrays: dict[str, np.ndarray]) -> None:
        header = json.dumps([plain(self.identity), self.known_rows])
        with atomic_file(self.path, private=True) as file:
            np.savez(file, allow_pickle=False, _job=np.array(header), **arrays)

    def load(self) -> dict[str, np.ndarray] | None:
        if not self.path.exists():
            return None
        try:
            with self.path.open("rb") as file, np.load(file) as members:
                if members.zip.testzip() is not None:
                    raise zipfile.BadZipFile
                arrays = dict(members)
            identity, known_rows = json.loads(str(arrays.pop("_job")))
        except Exception:  # A damaged archive can raise anything.
            self.say("Not resuming the unfinished run: its checkpoint is damaged.")
            return None
        change = difference(identity, self.identity)
        if identity["version"] != __version__:  # Its steps belong to another version's plan.
            change = _changed(f"version {identity['version']} began it")
        if change.kind != "unchanged" or known_rows != self.known_rows:
            why = change.why if change.kind != "unchanged" else "it built on another answer"
            self.say(f"Not resuming the unfinished run: {why}.")
            return None
        self.say("Resuming from the checkpoint of an unfinished run.")
        return arrays


class State:
    """A state folder, as one job sees it. Write to it only while `locked(folder)`.

    `change` says how the job differs from the one whose answer is saved, and is None if there is no
    such answer. `record` describes that answer, if it can be reused or built on.
    """

    def __init__(self, folder: Path, identity: Identity, say: Callable[[str], None]) -> None:
        self.folder, self.identity, self.say = folder, identity, say
        self.known_rows = 0  # The rows of the input that the answer being built on covers.
        self.table = folder / STATE_FILES["table"]
        self.page = folder / STATE_FILES["page"]
        self._path = folder / STATE_FILES["record"]
        self.record: dict[str, Any] = {}
        self._code_cache: CodeCache | None = None
        self._fingerprints: dict[str, Any] = {}  # Those of the last run's inputs.
        self.change = self._read() if self._path.exists() else None

    def _read(self) -> Change:
        try:
            record = json.loads(self._path.read_bytes())
            if record.pop("checksum") != _checksum(record):
                raise ValueError
        except (ValueError, KeyError, TypeError, AttributeError):
            return _changed(f"{self._path} is damaged")
        change = difference(record["identity"], self.identity)
        self._fingerprints = record["identity"].get("inputs", {})
        if change.kind != "changed":
            for name, checksum in record["kept"].items():
                if _file_checksum(self.folder / name) != checksum:
                    return _changed(f"{self.folder / name} is damaged or missing")
            if why := find_doubt(Saved(record, self.identity["inputs"], self.batches)):
                version = record["identity"]["version"]
                return _changed(f"the answer of version {version} may be wrong, as {why}")
            self.record = record
        return change

    def add_checksums(self) -> None:
        """Complete the fingerprints of the inputs, before they are saved."""
        inputs = self.identity["inputs"]
        for name, each in inputs.items():
            inputs[name] = with_checksums(each, self._fingerprints.get(name))

    def confirm(self) -> None:
        """Note that this version has found the answer to stand, so that it need not look again."""
        identity, now = self.record["identity"], self.identity["inputs"]
        if identity["version"] == __version__:
            return
        self.add_checksums()
        inputs = {name: each | now[name] for name, each in identity["inputs"].items()}
        self.update(codes=self._codes, identity=self.identity | {"inputs": inputs})

    @property
    def _codes(self) -> str:
        """The name of the folder that holds the codes of the last answer."""
        return self.record.get("codes") or _checksum(self.record["identity"])[:16]

    def earlier(
        self, obstacles: Mapping[str, bool], unchanged: bool = False, text: Container[str] = ()
    ) -> Earlier | None:
        """Load the last answer if rows have been appended since, and none of `obstacles` holds."""
        import pyarrow.parquet as pq

        if self.change is None or self.change.kind not in ("appended", "unchanged" * unchanged):
            return None
        appended, report, places = (
            self.change.kind == "appended",
            self.record["report"],
            self._places,
        )
        rows = len(places)
        size = pq.read_metadata(self.table).num_rows if self.keeps(self.table) else None
        obstacles = {
            **(obstacles if appended else {}),
            "the state has no copy of the table": size is None,
            f"the answer has over {MOST_EARLIER_ROWS:,} rows": (size or 0) > MOST_EARLIER_ROWS,
            "some arrived during the last run": report.get("rows", report["points"]) != rows,
        }
        if obstacle := next(filter(obstacles.get, obstacles), None):
            self.say(f"Starting afresh: rows were appended, but {obstacle}.")
            return None
        if appended:
            were = "appended to the first" if self.change.moved is None else "added among the"
            self.say(f"Rows were {were} {rows:,}: searching the pairs with a new row.")
        self.known_rows = rows
        # Names come from the input again, and as Python strings they would take most memory.
        batches = [
            {name: own for name, own in batch.items() if own.dtype != object or name in text}
            for batch in self.batches()
        ]
        table = {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
        return Earlier(places, table, report)

    @property
    def _places(self) -> np.ndarray:
        """The position now of each row that the last answer covers."""
        if self.change is not None and self.change.kind == "appended":
            return self.change.places
        return np.arange(self.record["report"]["points"] if self.record else 0)

    def new_rows(self, count: int) -> np.ndarray:
        """Tell which rows are new, or were so for a run that failed to write its outputs."""
        new, places = np.ones(count, bool), self._places
        new[places] = False
        for start, stop in self.record.get("unwritten", ()):
            new[places[start:stop]] = True
        return new

    def checkpoint(self, name: str = "") -> Checkpoint:
        """The checkpoint of the job's search or, if it has several, of the one called `name`."""
        path = self.folder / STATE_FILES["checkpoint"]
        path = path.with_stem(f"{path.stem}-{name}") if name else path
        return Checkpoint(path, self.identity, self.known_rows, self.say)

    def _remove_checkpoints(self) -> None:
        for path in self.folder.glob(STATE_FILES["checkpoint"].replace(".", "*.")):
            path.unlink()

    def discard_unfinished(self) -> None:
        """Drop what this run has saved, since it may come from two versions of an input."""
        self._remove_checkpoints()
        shutil.rmtree(self.folder / STATE_FILES["codes"], ignore_errors=True)

    def code_cache(self) -> CodeCache:
        """The folder of codes for this input and job. It has those of an answer being built on."""
        # Imported late, so that an unchanged job loads neither Numba nor Dask.
        from mspp_dask.search.code_cache import CodeCache

        root = (self.folder / STATE_FILES["codes"]).absolute()
        folder = root / _checksum(plain(self.identity))[:16]
        self._code_cache = CodeCache(folder)
        if self.known_rows and (given := self.record["code"]):
            self._code_cache.load_code(given)
            with suppress(OSError):
                (root / self._codes).rename(folder)
        with writing(str(root)):
            root.mkdir(PRIVATE_FOLDER, exist_ok=True)
            folder.mkdir(exist_ok=True)
            for stale in set(root.iterdir()) - {folder}:
                shutil.rmtree(stale)
        return self._code_cache

    def keeps(self, path: Path) -> bool:
        return path.name in self.record["kept"]

    def keep(self, batches: Iterable[Batch]) -> None:
        write_table(batches, self.table, private=True)

    def batches(self) -> Iterator[Batch]:
        """The kept table, in at least one batch."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        with pq.ParquetFile(self.table) as file:
            if not file.metadata.num_rows:
                yield {each.name: _to_numpy(pa.nulls(0, each.type)) for each in file.schema_arrow}
            for batch in file.iter_batches(BATCH_ROWS):
                yield dict(zip(batch.schema.names, map(_to_numpy, batch.columns), strict=True))

    def commit(self, has_table: bool, page: bytes | None, **facts: Any) -> None:
        """Record the answer as finished, with the table from `keep` if it has one."""
        kept = [self.table] if has_table else []
        if page is not None:
            with atomic_file(self.page, private=True) as file:
                file.write(page)
            kept.append(self.page)
        checksums = {path.name: _file_checksum(path) for path in kept}
        self.record = {"identity": plain(self.identity), "kept": checksums}
        self.update(code=self._code_cache and self._code_cache.save_code(), **facts)
        if self._code_cache is not None:
            self._code_cache.clear(but=self._code_cache.code)
        self._remove_checkpoints()

    def update(self, **facts: Any) -> None:
        self.record |= plain(facts)
        write_json(
            self.record | {"checksum": _checksum(self.record)}, str(self._path), private=True
        )


def _to_numpy(column: Any) -> np.ndarray:
    """Avoid Arrow's `to_numpy`, which imports pandas. See `writers._to_arrow` for the cost."""
    import pyarrow as pa

    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return np.from_dlpack(column)
    if pa.types.is_temporal(column.type):
        return column.to_pandas().to_numpy()
    return np.array(column.to_pylist(), bool if pa.types.is_boolean(column.type) else object)


def _checksum(record: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(record).encode()).hexdigest()


def _file_checksum(path: Path) -> str | None:
    if not path.exists():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
