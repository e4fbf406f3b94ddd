import numpy as np
import pytest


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
