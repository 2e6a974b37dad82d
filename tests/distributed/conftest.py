import pytest

from raggedpc.distributed._cluster import connect


@pytest.fixture(scope="package")
def cluster():
    """Two worker processes, started as they are for a caller who gives no client."""
    pytest.importorskip("distributed")
    pytest.importorskip("pyarrow")
    with connect(workers=2) as client:
        yield client


@pytest.fixture
def client(cluster):
    cluster.wait_for_workers(2, timeout=120)  # An earlier test may have killed one.
    return cluster
