import sys
from types import ModuleType, SimpleNamespace
from unittest.mock import patch

import pytest

from chat_stream.assistants import registry
from chat_stream.testing import ChatClient
from chat_stream.urls import mount
from project.shop import assistants, models
from tests.docs.manual import DOCS, sections


@pytest.fixture
def ann(db, django_user_model):
    user = django_user_model.objects.create_user("ann")
    models.Order.objects.of(f"user:{user.pk}")
    return user


@pytest.fixture
def run(request, db, monkeypatch, settings, tmp_path):
    """Runs the example that the test is marked with, and returns its globals. Its `shop` is the demo's."""
    page, heading = request.function.example
    settings.MEDIA_ROOT = tmp_path
    for name, module in {
        "shop": ModuleType("shop"),
        "shop.models": models,
        "shop.assistants": assistants,
    }.items():
        monkeypatch.setitem(sys.modules, name, module)

    def run():
        [source] = sections(page)[heading].examples
        if "(Assistant):" in source:
            registry.clear()
        scope = {"__name__": "example"}
        exec(compile(source, DOCS / page, "exec"), scope)
        return SimpleNamespace(**scope)

    with patch.dict(registry):
        yield run


@pytest.fixture
def chat_with(run, ann, settings):
    """Runs the example, mounts the assistant that it defines, and gives a client for it."""

    def chat_with(user=ann, **options):
        if not hasattr(settings.ROOT_URLCONF, "urlpatterns"):
            run()
            urls = ModuleType("urls")
            urls.urlpatterns = [mount("api", each) for each in registry.values()]
            settings.ROOT_URLCONF = urls
        [assistant] = registry.values()
        return ChatClient(assistant, user, **options)

    return chat_with
