"""Images and PDFs that a tool shows the model, as each provider receives them."""

import json
from base64 import b64encode

import pytest
from django.contrib.auth.models import User

from chat_stream import tool
from chat_stream.generation import ask
from chat_stream.models import Message, Run
from tests.site.assistants import Lab
from tests.support.prompts import assert_well_formed, results_in
from tests.support.provider import MODELS, Call, HttpError, Say
from tests.support.visitor import user_message

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(64))
PDF = b"%PDF-1.4 " + bytes(range(64))
ENCODED = b64encode(PNG).decode()
LOOK = Call("look", {})
NOTE = "[The attached file 'view' cannot be shown.]"


@tool
def look(ctx, media_type: str = "image/png"):
    ctx.show_model(PDF if "pdf" in media_type else PNG, media_type, "view")
    return "Here."


@pytest.fixture(autouse=True)
def _with_the_tool(runtime, lab):
    lab(tools=[look])


def copies_in(request, content=PNG):
    return json.dumps(request.body).count(b64encode(content).decode())


@pytest.mark.parametrize(("media_type", "content"), [("image/png", PNG), ("application/pdf", PDF)])
@pytest.mark.parametrize("model", ["openai", "anthropic", "gemini", "responses", "bedrock"])
def test_the_file_reaches_the_model_on_this_turn_and_the_next(
    visitor, provider, lab, model, media_type, content
):
    lab(model=MODELS[model], options=provider.options(MODELS[model]))
    script = provider.script([Call("look", {"media_type": media_type})], [Say("A cat.")])

    reply = visitor.send(script.marker).read()
    visitor.send("Sure?").read()

    assert [copies_in(request, content) for request in script.requests] == [0, 1, 1]
    assert "Here." in json.dumps(script.requests[1].body)
    assert "attachment:" not in json.dumps([reply.chunks, visitor.history()])
    assert not Message.objects.filter(content__contains=b64encode(content).decode()).exists()


def test_openai_gets_it_after_all_the_results_as_its_tool_messages_hold_only_text(visitor, provider):
    script = provider.script([LOOK, Call("add", {"a": 1, "b": 2})], [Say("A cat.")])

    visitor.send(script.marker).read()

    messages = script.requests[1].body["messages"]
    assert_well_formed(messages)
    assert [each["role"] for each in messages[-3:]] == ["tool", "tool", "user"]
    assert ENCODED in json.dumps(messages[-1])


def test_a_model_that_cannot_see_gets_a_note(visitor, provider, lab):
    lab(model="openai/gpt-3.5-turbo")
    script = provider.script([LOOK], [Say("I cannot see.")])

    visitor.send(script.marker).read()

    assert results_in(script.requests[1]) == [f"{NOTE}\nHere."]


def test_a_rejected_file_does_not_fail_the_answer(visitor, provider):
    script = provider.script([LOOK], [HttpError(400, "Bad image.")], [Say("It was unreadable.")])

    assert visitor.send(script.marker).read().text == "It was unreadable."
    assert results_in(script.requests[2]) == [f"{NOTE}\nHere."]


@pytest.mark.parametrize("scarce", ["bytes", "tokens"])
def test_earlier_files_of_a_long_answer_make_way(visitor, provider, lab, monkeypatch, scarce):
    if scarce == "bytes":
        monkeypatch.setattr("chat_stream.engine.step.MEDIA_BYTES", len(PNG) * 2)
    else:
        lab(context_window=7_500)
    script = provider.script([LOOK], [LOOK], [LOOK], [Say("Done.")])

    visitor.send(script.marker).read()

    assert [copies_in(request) for request in script.requests] == [0, 1, 2, 2]
    assert results_in(script.requests[3])[0] == f"{NOTE}\nHere."


def test_another_kind_of_file_is_the_tools_error(visitor, provider):
    script = provider.script([Call("look", {"media_type": "image/svg+xml"})], [Say("Sorry.")])

    visitor.send(script.marker).read()

    assert results_in(script.requests[1]) == ["Error: The tool failed."]
    assert "but not image/svg+xml" in Run.objects.get().trace


def test_a_history_can_carry_the_file_but_cannot_name_a_stored_one(provider):
    def first_turn(**where):
        script = provider.script([LOOK], [Say("A cat.")])
        return [user_message("Look"), ask(Lab, script.marker, **where).result().message]

    ask(Lab, "Sure?", history=first_turn()).result()

    assert copies_in(provider.requests[-1]) == 1
    with pytest.raises(ValueError, match="cannot refer to stored attachments"):
        ask(Lab, "Sure?", history=first_turn(user=User.objects.create(), chat="c"))
