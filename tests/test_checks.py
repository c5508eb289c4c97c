import subprocess
import sys

import pytest
from django.core.checks import run_checks
from django.db import connections
from django.urls import include, path
from psycopg import IsolationLevel

from chat_stream import Assistant, Quota, assistants, tool
from chat_stream.urls import mount

SESSIONS = "django.contrib.sessions.middleware.SessionMiddleware"


@pytest.fixture(autouse=True)
def no_other_assistants():
    run_checks(tags=["urls"])  # This imports the site's assistants, so that they are put back afterwards.
    others = dict(assistants.registry)
    assistants.registry.clear()
    yield
    assistants.registry.clear()
    assistants.registry.update(others)


@pytest.fixture
def check(settings):
    def check(*urlpatterns, deploy=False):
        settings.ROOT_URLCONF = type("Urls", (), {"urlpatterns": list(urlpatterns)})
        found = run_checks(tags=["chat_stream"], include_deployment_checks=deploy)
        assert all(each.hint for each in found)
        return [each.id.removeprefix("chat_stream.") for each in found]

    return check


def helper(**attributes):
    return type("Helper", (Assistant,), {"model": "openai/gpt-4o-mini", **attributes})


def layer(backend):
    return {"chat_stream": {"BACKEND": backend}}


def typed(number: int): ...


def untyped(number): ...


def test_a_fresh_project_has_no_issues(tmp_path, monkeypatch):
    monkeypatch.delenv("DJANGO_SETTINGS_MODULE", raising=False)
    monkeypatch.setenv("PYTHONPATH", assistants.__file__.rsplit("chat_stream", 1)[0])
    subprocess.run([sys.executable, "-m", "django", "startproject", "fresh", tmp_path], check=True)
    with (tmp_path / "fresh" / "settings.py").open("a") as file:
        file.write("INSTALLED_APPS += ['chat_stream']\n")

    done = subprocess.run(
        [sys.executable, "manage.py", "check"], cwd=tmp_path, capture_output=True, text=True
    )

    assert "no issues" in done.stdout, done.stderr


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("CHAT_STREAM", {"LEASE_SECONDS": 5}, []),
        ("CHAT_STREAM", {"LEASE": 5}, ["E001"]),
        ("MIDDLEWARE", [SESSIONS, "no.such.Middleware"], ["E002"]),
        ("CHAT_STREAM", {"STORAGE": "private"}, ["E003"]),
        ("CHAT_STREAM", {"CHANNEL_LAYER": "missing"}, ["E005"]),
        ("CHANNEL_LAYERS", layer("no.such.Layer"), ["E005"]),
        ("CHANNEL_LAYERS", layer("channels.layers.InMemoryChannelLayer"), ["W003"]),
        ("CHANNEL_LAYERS", layer("channels_redis.core.RedisChannelLayer"), ["W003"]),
        ("CHANNEL_LAYERS", layer("channels_redis.pubsub.RedisPubSubChannelLayer"), []),
        ("CHANNEL_LAYERS", {"default": {"BACKEND": "channels.layers.InMemoryChannelLayer"}}, []),
    ],
)
def test_settings(check, settings, name, value, expected):
    setattr(settings, name, value)

    assert check(mount("api", helper())) == expected


def test_htmx_is_needed_only_once_an_assistant_is_mounted(check, settings):
    settings.INSTALLED_APPS = [app for app in settings.INSTALLED_APPS if app != "django_htmx"]

    assert (check(), check(mount("api", helper()))) == ([], ["W001"])


@pytest.mark.parametrize(
    ("vendor", "changes", "expected"),
    [
        ("sqlite", {"NAME": ":memory:"}, ["W002"]),
        ("sqlite", {"AUTOCOMMIT": False}, ["E004"]),
        ("postgresql", {"OPTIONS": {"isolation_level": IsolationLevel.SERIALIZABLE}}, ["W006"]),
        ("mysql", {"OPTIONS": {"isolation_level": "repeatable read"}}, ["W006"]),
        ("mysql", {"OPTIONS": {"isolation_level": "read committed"}}, []),
    ],
)
def test_databases(check, monkeypatch, vendor, changes, expected):
    connection = connections["default"]
    monkeypatch.setattr(connection, "vendor", vendor)
    monkeypatch.setattr(connection, "settings_dict", connection.settings_dict | changes)

    assert check() == expected


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({"tools": [typed], "quotas": [Quota(messages=1, per="day")], "unwatched_timeout": 0}, []),
        ({"model": ""}, ["E006"]),
        ({"model": "", "respond": lambda self, ctx: True}, []),
        ({"tools": [untyped]}, ["E008"]),
        ({"tools": ["typed"]}, ["E008"]),
        ({"tools": [typed], "again": tool(typed)}, ["E008"]),
        ({"instructions_template": "missing.txt"}, ["E009"]),
        ({"fallback_models": "openai/gpt-4o"}, ["E010"]),
        ({"quotas": Quota(messages=1, per="day")}, ["E010"]),
        ({"max_steps": 0}, ["E010"]),
        ({"unwatched_timeout": False}, ["E010"]),
    ],
)
def test_assistants(check, attributes, expected):
    assert check(mount("api", helper(**attributes))) == expected


def test_mounts(check):
    assistant = helper()
    api = mount("api", assistant)

    assert check(path("shop/", include([api]))) == []
    assert check(path("shop/", include(([api], "shop")))) == ["E007"]
    assert check(api, mount("again", assistant)) == ["W004"]


def test_an_unmounted_assistant_is_mentioned_only_at_deployment_and_a_base_class_never(check):
    child = type("Child", (helper(model=""),), {"model": "openai/gpt-4o-mini"})

    assert (check(), check(deploy=True)) == ([], ["W005"])
    assert check(mount("api", child), deploy=True) == []
