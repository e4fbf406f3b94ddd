"""`mspp ingest`: converts a matrix into a Zarr store."""

from dataclasses import dataclass, field
from pathlib import Path

from mspp_dask.apps.base import Call, application
from mspp_dask.io.options import ReadSettings
from mspp_dask.jobs.options import FileInput
from mspp_dask.settings import argument


@dataclass(frozen=True)
class IngestSettings(ReadSettings, FileInput):
    output: str = field(metadata=argument(Path, "The store to write.", writes="file"))


@application(IngestSettings)
def run_ingest(call: Call[IngestSettings]) -> str:
    from mspp_dask.io.ingest import ingest

    done = ingest(call.data, call.settings.output, call.reading)
    points, attributes = done.shape
    read = f"Read {points:,} points of {attributes:,} attributes from {done.source}."
    return "\n".join([read, *done.notes, f"Wrote them to {call.settings.output}."])
