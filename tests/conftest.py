import os

import pytest
from django.utils import translation

from chat_stream.runtime import lifecycle
from tests.site.assistants import Lab
from tests.support.provider import Provider
from tests.support.servers import Site
from tests.support.visitor import Visitor

# Without it, botocore would ask the network for credentials that a test left out.
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


@pytest.fixture(scope="session")
def provider():
    with Provider() as provider, pytest.MonkeyPatch.context() as patch:
        for name, value in provider.env.items():
            patch.setenv(name, value)
        yield provider


@pytest.fixture
def runtime(transactional_db, provider, settings, tmp_path):
    """The real runtime in this process, with the loopback provider behind LiteLLM."""
    settings.MEDIA_ROOT = tmp_path / "media"
    yield
    lifecycle.close(0)


@pytest.fixture
def visitor(runtime):
    return Visitor()


@pytest.fixture(scope="session")
def site(tmp_path_factory, provider):
    with Site(tmp_path_factory.mktemp("site"), provider) as site:
        yield site


@pytest.fixture(scope="session")
def daphne(site):
    return site.serve("daphne")


@pytest.fixture
def lab(monkeypatch):
    """Change the settings or hooks of the test assistants for one test."""

    def change(**attributes):
        for name, value in attributes.items():
            monkeypatch.setattr(Lab, name, value)

    return change


@pytest.fixture(autouse=True)
def _default_language():
    """A request through the test client leaves its language active in this thread."""
    yield
    translation.deactivate()
