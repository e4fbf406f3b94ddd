import tempfile

import numpy as np
import pytest

from mspp_dask.io import sources, staging


@pytest.fixture
def values():
    return np.random.default_rng(0).normal(size=(100, 12))


@pytest.fixture
def text_file(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def small_bands(monkeypatch, tmp_path):
    monkeypatch.setattr(staging, "MOST_BAND_VALUES", 100)
    monkeypatch.setattr(sources, "TILE_VALUES", 300)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
