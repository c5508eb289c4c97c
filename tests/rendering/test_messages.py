import random

import pytest
from django.utils import translation

from chat_stream.protocol import Fold
from chat_stream.rendering import LiveMessage, Viewer, draw_message
from chat_stream.rendering.markdown import tree
from tests.rendering.answers import answer
from tests.rendering.browser import apply_patches, tidy
from tests.rendering.test_markdown import elements

VISITOR = Viewer(lambda uuid: f"/files/{uuid}")
STAFF = Viewer(lambda uuid: f"/files/{uuid}", staff=True)
MARKUP = '"><img src=x hx-get=/x>'


def draw(*parts, viewer=VISITOR, role="assistant", **metadata):
    return draw_message({"id": "m", "role": role, "metadata": metadata, "parts": list(parts)}, viewer)


def call(state, name="refund", **fields):
    return {"type": f"tool-{name}", "toolCallId": "c", "state": state, "input": {"order": 1}, **fields}


def request(**private):
    return call("approval-requested", approval={"id": "a", "requestReason": "Refund 1?"}, private=private)


@pytest.mark.parametrize("viewer", [VISITOR, STAFF])
@pytest.mark.parametrize("role", ["user", "assistant"])
def test_every_field_stays_text(viewer, role):
    approval = {"id": MARKUP, "requestReason": MARKUP, "reason": MARKUP}
    html = draw(
        {"type": "text", "text": MARKUP},
        {"type": "reasoning", "text": MARKUP},
        call("output-available", MARKUP, title=MARKUP, input={MARKUP: MARKUP}, output=MARKUP),
        call("output-error", errorText=MARKUP, private={"error": MARKUP}),
        call("approval-requested", MARKUP, toolCallId=MARKUP, approval=approval),
        {"type": f"data-{MARKUP}", "data": MARKUP},
        {"type": "source-url", "sourceId": "s", "url": "javascript:alert(1)", "title": MARKUP},
        {"type": "source-url", "sourceId": "t", "url": f"https://a.example/{MARKUP}"},
        {"type": "file", "url": "javascript:alert(1)", "mediaType": MARKUP, "filename": MARKUP},
        {"type": "file", "url": "https://other.example/a.png", "mediaType": "image/png"},
        viewer=viewer,
        role=role,
        status="failed",
        error=MARKUP,
    )
    assert "&lt;img src=x" in html
    for tag, attributes in elements(html):
        assert tag != "img"
        assert "hx-get" not in attributes
        assert not attributes.get("href", "").startswith("javascript")


def test_only_staff_see_private_details_and_only_visitors_get_controls():
    failed = call("output-error", errorText="It failed.", private={"error": "secret", "durationMs": 12})
    parts = [failed, request(permission=""), {"type": "text", "text": "Hi"}]
    for_visitor, for_staff = (draw(*parts, viewer=each, status="paused") for each in (VISITOR, STAFF))
    assert "secret" not in for_visitor
    assert "Approve" in for_visitor
    assert "secret" in for_staff
    assert "12 ms" in for_staff
    assert "<button" not in for_staff


@pytest.mark.parametrize(
    ("private", "words"),
    [
        ({"permission": "shop.add_refund"}, "Waiting for a member of staff"),
        ({"expiresAt": "2020-01-01T00:00:00+00:00"}, "This request has expired"),
    ],
)
def test_an_approval_that_the_visitor_cannot_give_says_why(private, words):
    html = draw(request(**private), status="paused")
    assert words in html
    assert "Approve<" not in html


@pytest.mark.parametrize(
    ("status", "words"),
    [("stopped", "was stopped"), ("interrupted", "was interrupted"), ("failed", "No luck")],
)
def test_each_bad_ending_has_words_and_a_next_action(status, words):
    html = draw(status=status, error="No luck.")
    assert words in html
    assert "Try again" in html


def test_a_site_adds_a_template_for_a_tool_or_a_data_part(settings, tmp_path):
    (tmp_path / "chat_stream/data").mkdir(parents=True)
    (tmp_path / "chat_stream/data/weather.html").write_text("It is {{ data.sky }}{{ part.private }}.")
    [engine] = settings.TEMPLATES
    settings.TEMPLATES = [{**engine, "DIRS": [*engine["DIRS"], tmp_path]}]
    html = draw(
        {"type": "data-weather", "data": {"sky": "clear"}, "private": "secret"},
        {"type": "data-unknown", "data": "unshown"},
        call("output-available", "lookup_order", output={"order_id": 2, "item": "Teapot"}),
        call("output-available", "../refused", output=1),
    )
    assert "It is clear." in html
    assert "unshown" not in html
    assert "<b>Teapot</b>" in html
    assert "cs-refused" not in html


def text_chunks(kind, tokens, ended=True):
    yield {"type": f"{kind}-start", "id": "0"}
    yield from ({"type": f"{kind}-delta", "id": "0", "delta": token} for token in tokens)
    if ended:
        yield {"type": f"{kind}-end", "id": "0"}


def run_log(status, ending):
    naming = {"toolCallId": "c", "toolName": "track"}
    return [
        {"type": "start", "messageId": "m", "messageMetadata": {"status": "streaming"}},
        {"type": "start-step"},
        *text_chunks("reasoning", answer("paragraph", 30)),
        *text_chunks("text", ["Let me ", "**look**."]),
        {"type": "tool-input-start", **naming},
        {"type": "tool-input-delta", "toolCallId": "c", "inputTextDelta": '{"order": 1}'},
        {"type": "tool-input-available", **naming, "input": {"order": 1}},
        {"type": "tool-output-available", "toolCallId": "c", "output": "On its way", "preliminary": True},
        {"type": "source-url", "sourceId": "s", "url": "https://example.com/a"},
        {"type": "data-toast", "data": "Working", "transient": True},
        {"type": "tool-output-available", "toolCallId": "c", "output": "Here"},
        {"type": "start-step"},
        *text_chunks("text", ["Taken back"]),
        {"type": "reset-step"},
        *text_chunks("text", answer("mixed", 300), ended=status != "interrupted"),
        {"type": "tool-input-available", "toolCallId": "d", "toolName": "refund", "input": {}},
        {"type": "tool-approval-request", "toolCallId": "d", "approvalId": "a"},
        {"type": "message-metadata", "messageMetadata": {"status": status}},
        ending,
    ]


@pytest.mark.parametrize(
    ("status", "ending"),
    [
        ("paused", {"type": "finish"}),
        ("stopped", {"type": "abort"}),
        ("interrupted", {"type": "error", "errorText": "Cut."}),
    ],
)
@pytest.mark.parametrize("batches", [1, 2, 7, 40, 300])
def test_the_live_answer_ends_as_the_stored_one(status, ending, batches):
    log, fold, live, page = run_log(status, ending), Fold(), LiveMessage(VISITOR), []
    cuts = sorted(random.Random(batches).sample(range(1, len(log)), batches - 1))
    for start, end in zip([0, *cuts], [*cuts, None], strict=True):
        apply_patches(page, live.feed(log[start:end]))
    for chunk in log:
        fold.apply(chunk)
    assert page == tree.parse(tidy(draw_message(fold.message, VISITOR)))


def test_a_replay_is_one_patch_and_a_word_is_a_few_bytes():
    live = LiveMessage(VISITOR)
    start = {"type": "start", "messageId": "m"}
    [(name, _html)] = live.feed([start, *text_chunks("text", [*answer("mixed", 500), "\n\nSo"], ended=False)])
    assert name == "messages"
    word = {"type": "text-delta", "id": "0", "delta": " far"}
    assert live.frame([word]) == b'data: [["text",0,1,0," far"]]\n\n'


def test_a_live_answer_keeps_the_language_of_its_request():
    with translation.override("de"):
        live = LiveMessage(VISITOR)
    # Django's own catalogue has this word.
    [(_name, html)] = live.feed([{"type": "file", "url": "attachment:1", "mediaType": "text/csv"}])
    assert ">Datei<" in html


def test_a_file_url_that_only_looks_stored_is_not_linked():
    assert "/files/" not in draw(
        {"type": "file", "url": "attachment:report.pdf", "mediaType": "application/pdf"}
    )
