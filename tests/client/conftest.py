import pytest

from tests.support.node import running_node


@pytest.fixture(scope="package")
def node():
    with running_node() as node:
        yield node
