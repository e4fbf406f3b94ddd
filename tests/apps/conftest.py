import pytest

from mspp_dask.apps import pool


@pytest.fixture(params=["listed", "crowded"])
def either_way(request, monkeypatch):
    """Also with so few pairs thought worth listing that small inputs count as crowds."""
    if request.param == "crowded":
        monkeypatch.setattr(pool, "FEW_EDGES", 600)
        monkeypatch.setattr(pool, "EDGES_PER_POINT", 1)
