import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def client():
    """Two worker processes. Never the default client, so other tests stay on threads."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture(scope="session")
def real_data():
    """Maps a file's name to its path in MSPP_DATA, and skips the test if it is not there."""

    def find(name):
        path = Path(os.environ.get("MSPP_DATA", "."), name)
        if not path.exists():
            pytest.skip(f"no {name} in MSPP_DATA")
        return path

    return find
