"""The reference tables say what the code does."""

import ast
import dataclasses
import inspect
import re
from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps
from django.dispatch import Signal

import chat_stream
from chat_stream import Approval, Assistant, Attachments, Context, Quota, generation, models, signals
from chat_stream.conf import Settings
from chat_stream.engine.tools import ToolOptions
from chat_stream.engine.writer import Writer
from chat_stream.mcp import MCPTools
from chat_stream.protocol import MAX_DEPTH
from chat_stream.runtime.setting import MAX_EXTRA_BYTES
from chat_stream.store.chats import PAGE_SIZE
from chat_stream.testing import ChatClient
from chat_stream.urls import ROUTES
from chat_stream.views import bodies
from tests.docs.manual import ROOT, code_in, names, rows, sections

SOURCES = [path.read_text() for path in (ROOT / "chat_stream").rglob("*.py")]


def public(cls):
    return {name: member for name, member in inspect.getmembers(cls) if not name.startswith("_")}


def fields(cls):
    return {field.name for field in dataclasses.fields(cls)}


def value_of(cell):
    return eval(code_in(cell)[0], {"Quota": Quota, "Attachments": Attachments, "timedelta": timedelta})


def test_settings_and_their_defaults():
    listed = {code_in(key)[0]: value_of(default) for key, default, _ in rows("settings.md", "Keys")}
    assert listed == dict(Settings())


def test_fixed_limits():
    listed = [
        int(re.search(r"\d[\d,]*", limit)[0].replace(",", ""))
        for _, limit in rows("settings.md", "Fixed limits")
    ]
    assert listed == [
        models.KEY_LENGTH,
        models.TITLE_LENGTH,
        models.ApprovalRequest._meta.get_field("tool_name").max_length,
        bodies.MAX_PARTS,
        bodies.MAX_METADATA_BYTES / 1024,
        MAX_EXTRA_BYTES / 1024,
        bodies.MAX_REASON_CHARS,
        bodies.MAX_CONTAINERS,
        MAX_DEPTH,
        PAGE_SIZE,
    ]


def test_an_assistants_attributes_and_their_defaults():
    table = rows("assistants.md", "Attributes")
    listed = {code_in(name)[0]: value_of(default) for name, default, _ in table if name != "`name`"}
    assert listed == {name: value for name, value in public(Assistant).items() if not callable(value)}


def test_hooks_and_their_arguments():
    listed = {code_in(row[0])[0] for table in (0, 2) for row in rows("assistants.md", "Hooks", table)}
    hooks = {name: hook for name, hook in public(Assistant()).items() if callable(hook)}
    assert listed == {
        f"{name}({', '.join(inspect.signature(hook).parameters)})" for name, hook in hooks.items()
    }


def test_what_hooks_are_given():
    for _, name, listed in rows("assistants.md", "Hooks", 1):
        cls = getattr(chat_stream, code_in(name)[0])
        assert set(code_in(listed)) == set(public(cls))


@pytest.mark.parametrize(
    ("page", "heading", "table", "actual"),
    [
        ("tools.md", "Defining a tool", 0, ToolOptions.__annotations__),
        ("tools.md", "The context", 0, fields(Context)),
        ("tools.md", "MCP servers", 0, inspect.signature(MCPTools).parameters),
        ("approvals.md", "Asking", 0, fields(Approval)),
        ("attachments.md", "Limits", 0, fields(Attachments)),
        ("parts.md", "The writer", 0, public(Writer)),
        ("python.md", "Asking", 0, inspect.signature(generation.ask).parameters),
        ("python.md", "Asking", 1, public(generation.Answer)),
        (
            "python.md",
            "Signals",
            0,
            [name for name, each in vars(signals).items() if isinstance(each, Signal)],
        ),
        ("testing.md", "The client", 0, public(ChatClient)),
        ("http.md", "Routes", 0, [name for name, _, _ in ROUTES if not name.startswith("html-")]),
    ],
)
def test_a_table_lists_every_name(page, heading, table, actual):
    assert names(page, heading, table) == set(actual)


def test_public_names():
    for module, listed in rows("python.md", "Public names"):
        module = import_module(code_in(module)[0])
        assert set(code_in(listed)) == set(getattr(module, "__all__", code_in(listed)))
        assert all(hasattr(module, name) for name in code_in(listed))


def test_error_codes_and_their_statuses():
    calls = [node for source in SOURCES for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    raised = {
        call.args[0].value: next((each.value.value for each in call.keywords if each.arg == "status"), 400)
        for call in calls
        if getattr(call.func, "id", "") == "ChatError" and isinstance(call.args[0], ast.Constant)
    }
    # These two are raised through a variable.
    raised |= {"quota_exceeded": 429, "rate_limited": 429}
    refusals = {code_in(code)[0]: int(status) for code, status, _ in rows("http.md", "Refusals")}
    assert {*refusals, *names("http.md", "Failed answers")} == set(raised)
    assert refusals.items() <= raised.items()


def test_log_events():
    pattern = r'"event": "(\w+)"|log_failure\([^\n]*error, "(\w+)"'
    logged = {"".join(found) for source in SOURCES for found in re.findall(pattern, source)}
    assert names("observability.md", "Logs") == logged


def test_models_have_the_fields_listed():
    headings = list(sections("models.md"))[1:]
    assert headings
    for name in headings:
        model = apps.get_model("chat_stream", name)
        assert [field for field in names("models.md", name) if not hasattr(model, field)] == []


def test_the_ai_sdk_tables_name_things_that_exist():
    classes = {**vars(chat_stream), "Answer": generation.Answer, "Writer": Writer}
    ours = " ".join(
        row[1] for each in sections("ai-sdk.md").values() for table in each.tables for row in table
    )
    mentioned = re.findall(r"`([A-Z]\w+)\.(\w+)`", ours)
    assert mentioned
    assert [(cls, name) for cls, name in mentioned if not hasattr(classes[cls], name)] == []
