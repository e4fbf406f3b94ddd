import pytest

from mspp_dask.apps import graphs


@pytest.fixture(params=["listed", "crowded"])
def either_way(request, monkeypatch):
    """Also with so few pairs thought worth listing that small inputs count as crowds."""
    if request.param == "crowded":
        monkeypatch.setattr(graphs, "FEW_EDGES", 600)
        monkeypatch.setattr(graphs, "EDGES_PER_POINT", 1)
