import asyncio
import importlib

import pytest

from chat_stream import llm
from tests.llm.caller import Caller
from tests.support.provider import MODELS, Provider


@pytest.fixture(scope="package")
def caller():
    model = llm.load()
    with Provider() as provider, asyncio.Runner() as runner:
        yield Caller(model, provider, runner.run)
        runner.run(model.aclose())


@pytest.fixture(scope="package")
def litellm(caller):
    """LiteLLM, imported only after `load()` has set it up."""
    return importlib.import_module("litellm")


@pytest.fixture(params=MODELS.values(), ids=MODELS)
def name(request):
    """A model of each stream format."""
    return request.param
