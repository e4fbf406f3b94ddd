"""`mspp ingest`."""

from mspp_dask.data.ingest import ingest
from mspp_dask.data.options import ReadSettings
from mspp_dask.runs.context import Answer, Run


def run_ingest(run: Run) -> Answer:
    ingest(run.path(), run.output, run[ReadSettings])
    return Answer(None, f"Wrote {run.output}.")
