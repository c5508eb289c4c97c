import json
import random

import pytest
from pydantic import BaseModel, Field

from chat_stream import tool
from chat_stream.models import Attachment, Chat, Meter
from tests.support.prompts import prompt_of, results_in
from tests.support.provider import Call, Say
from tests.support.visitor import user_message

HI = user_message("Hi")


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


BAD = {
    "not json": (b"{oops", 400, "invalid_json"),
    "not utf-8": (b'{"id": "\xff"}', 400, "invalid_json"),
    "bottomless": (b"[" * 100_000, 400, "invalid_json"),
    "huge number": (b'{"id": ' + b"9" * 9000 + b"}", 400, "invalid_json"),
    "many lists": (b'{"a": [' + b"[]," * 1_000_001 + b"1]}", 413, "too_large"),
    "oversized": (b" " * (33 * 2**20), 413, "too_large"),
    "empty": (b"", 400, "invalid_request"),
    "a list": ([], 400, "invalid_request"),
    "no id": ({"messages": [HI]}, 400, "invalid_request"),
    "no messages": ({"id": "c", "messages": []}, 400, "invalid_request"),
    "messages is text": ({"id": "c", "messages": "Hi"}, 400, "invalid_request"),
    "trigger": ({"id": "c", "message": HI, "trigger": "other"}, 400, "invalid_request"),
    "system": ({"id": "c", "message": {**HI, "role": "system"}}, 400, "invalid_request"),
    "text is a number": ({"id": "c", "message": user_message(1)}, 400, "invalid_request"),
    "blank": ({"id": "c", "message": user_message(" \n")}, 400, "empty_message"),
    "no parts": ({"id": "c", "message": {**HI, "parts": []}}, 400, "empty_message"),
    "long": ({"id": "c", "message": user_message("x" * 100_001)}, 413, "message_too_long"),
    "deep": ({"id": "c", "message": {**HI, "metadata": nested(100)}}, 400, "invalid_json"),
    "about": ({"id": "c", "message": HI, "about": "forged"}, 400, "stale_page"),
    "nothing to regenerate": ({"id": "c", "trigger": "regenerate-message"}, 404, "not_found"),
    **{
        f"id {key!r:.12}": ({"id": key, "message": HI}, 400, "invalid_request")
        for key in ("", "a/b", "a b", "a\0", "\ud800", "-", "..", "x" * 129, "a\n", 7)
    },
}


@pytest.mark.parametrize("case", BAD)
def test_bad_input_is_refused_before_anything_is_stored_or_spent(visitor, provider, case):
    body, *expected = BAD[case]
    calls = len(provider.requests)

    assert visitor.request("POST", visitor.api, body).refusal == tuple(expected)
    assert not any(model.objects.exists() for model in (Chat, Attachment, Meter))
    assert len(provider.requests) == calls


@pytest.mark.parametrize(
    "query", ["stream?lastSeq=x", "stream?lastSeq=-1", "stream?run=" + "9" * 30, "stream?run=²"]
)
def test_a_bad_cursor_is_named(visitor, query):
    assert visitor.route("GET", query).refusal == (400, "invalid_request")


def test_mangled_bodies_never_cause_a_server_error(visitor, provider, settings):
    settings.CHAT_STREAM = {"RATE_LIMIT": None}
    script = provider.script([Call("refund", {"order_id": 1}), Call("locate")], [Say("Ok")])
    paused = visitor.send(script.marker).read().message
    paused["parts"][1].update(state="approval-responded", approval={"id": "x", "approved": True})
    file = {"type": "file", "url": "data:text/plain;base64,aGk=", "mediaType": "text/plain", "filename": "a"}
    junk = [
        None,
        True,
        -1,
        1e400,
        "",
        "\0",
        "\udc00",
        "data:",
        "x" * 300,
        [],
        {},
        [{}],
        {"type": []},
        nested(60),
    ]
    chance = random.Random(7)

    def mangle(value):
        if not (value and isinstance(value, dict | list)) or chance.random() < 0.15:
            return chance.choice(junk)
        key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
        value = value.copy()
        value[key] = mangle(value[key])
        return value

    for _ in range(300):
        message = chance.choice([paused, {**user_message("Hi", file), "metadata": {}}])
        trigger = chance.choice(["submit-message", "regenerate-message"])
        body = {"id": visitor.chat, "messages": [message], "trigger": trigger, "messageId": message["id"]}
        reply = visitor.request("POST", visitor.api, mangle(body))
        assert reply.read().done if reply.status == 200 else 400 <= reply.refusal[0] < 500


def test_unstorable_text_from_user_model_and_tool_is_mended_once(visitor, provider, lab):
    odd = "a\0b\ud800c😀"
    mended = "a\ufffdb\ufffdc😀"

    @tool
    def odd_result(text: str):
        return {odd: odd, "nan": float("nan"), "__proto__": text}

    lab(tools=[odd_result])
    script = provider.script([Call("odd_result", {"text": odd})], [Say(odd, "\ud83d", "\ude00")])

    reply = visitor.send(f"{odd} {script.marker}").read()

    assert reply.of("tool-output-available")[0]["output"] == {
        mended: mended,
        "nan": None,
        "__proto___": mended,
    }
    assert visitor.texts() == [f"{mended} {script.marker}", reply.text] and reply.text == f"{mended}😀"
    assert prompt_of(script.requests[0])[1][1].startswith(mended)
    assert visitor.request("GET", f"{visitor.api}?q=%00").status == 200
    assert visitor.request("GET", f"{visitor.api}/%00/messages").status == 404


def test_extra_fields_are_validated_and_reach_tools_even_after_a_pause(visitor, provider, lab):
    class Extra(BaseModel):
        page: int = Field(validation_alias="at")

    @tool(approval=True)
    def where(ctx):
        return ctx.extra.page

    lab(extra=Extra, tools=[where])
    script = provider.script([Call("where")], [Say("Ok")])

    assert "at:" in visitor.send("Hi", at="x").json()["error"]["message"]
    visitor.decide(visitor.send(script.marker, at=7).read().message, at=8).read()

    assert results_in(script.requests[1]) == ["7"]
