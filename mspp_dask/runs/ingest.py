"""`mspp ingest`."""

from mspp_dask.data.ingest import ingest
from mspp_dask.data.options import ReadSettings
from mspp_dask.runs.context import Answer, Run


def run_ingest(run: Run) -> Answer:
    done = ingest(run.path(), str(run.output), run[ReadSettings])
    points, attributes = done.shape
    read = f"Read {points:,} points of {attributes:,} attributes from {done.source}."
    return Answer(None, "\n".join([read, *done.notes, f"Wrote them to {run.output}."]))
