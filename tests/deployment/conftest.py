import pytest

from tests.deployment.cluster import Cluster
from tests.support.services import shared_postgres


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, provider):
    """A database on the shared PostgreSQL, with no Redis and no workers yet."""
    with Cluster(tmp_path_factory.mktemp("cluster"), provider, shared_postgres()) as cluster:
        yield cluster
