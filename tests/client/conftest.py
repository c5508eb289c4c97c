import pytest

from tests.support.node import running_node
from tests.support.visitor import Visitor

pytest.register_assert_rewrite("tests.client.tabs")

from .tabs import CLIENTS, Tab  # noqa: E402


@pytest.fixture(scope="package")
def node():
    with running_node() as node:
        yield node


@pytest.fixture(params=CLIENTS)
def release(request):
    return request.param


@pytest.fixture
def open_tab(node, daphne, release):
    """Opens a new guest's first chat."""

    def open_tab(api="/api/lab", version=CLIENTS[release], **options):
        return Tab(node, Visitor(daphne.url, api), release, version, **options)

    return open_tab


@pytest.fixture
def tab(open_tab):
    return open_tab()
