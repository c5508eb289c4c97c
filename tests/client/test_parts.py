"""Every kind of part, and attachments."""

import json
from base64 import b64decode, b64encode

import pytest

from chat_stream.protocol import is_tool
from tests.support.provider import Call, Hold, Raw, Say, Think

from .tabs import contents, prompt

PNG = b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def data_url(content, media_type):
    return f"data:{media_type};base64,{b64encode(content).decode()}"


def attachment(content, media_type, name):
    return {"type": "file", "url": data_url(content, media_type), "mediaType": media_type, "filename": name}


def by_type(parts):
    return {part["type"]: part for part in parts}


def test_reasoning_is_shown_and_its_signature_stays_on_the_server(open_tab, provider, release):
    script = provider.script(
        [Think("Let me ", "add.", signature="c2VjcmV0"), Call("add", {"a": 1, "b": 2})], [Say("Three.")]
    )
    tab = open_tab("/api/claude").say(script.marker).say("Again")
    assert tab.messages[1]["parts"][1]["text"] == "Let me add."
    stored = tab.stored
    if release == "6.0.0":
        del stored[1]["parts"][1]["id"]  # It keeps none.
    assert tab.messages == stored
    assert "c2VjcmV0" not in json.dumps(tab.report)
    assert contents(script, "assistant")[0][0] == {
        "type": "thinking",
        "thinking": "Let me add.",
        "signature": "c2VjcmV0",
    }


def test_a_tool_writes_data_sources_a_file_and_metadata(tab, provider):
    script = provider.script([Call("decorate")], [Say("Done.")])
    parts = by_type(tab.say(script.marker).parts)
    assert [part["data"] for part in tab.report["data"]] == [{"done": 0}, "Working", {"done": 1}]
    assert parts["data-progress"] == {"type": "data-progress", "id": "p", "data": {"done": 1}}
    assert "data-toast" not in parts
    assert (parts["source-url"]["title"], parts["source-document"]["filename"]) == ("A page", "manual.pdf")
    assert tab.visitor.request("GET", parts["file"]["url"]).content == b"a,b\n"
    assert tab.messages[-1]["metadata"] == {"status": "completed", "mood": "good"}
    tab.say("Thanks").assert_matches_the_server()


def test_a_replay_has_the_written_parts(tab, provider):
    script = provider.script([Call("decorate")], [Say("Half"), hold := Hold()])
    tab = tab.ask(script.marker).wait_for("Half").reload().wait_for("Half")
    hold.release()
    tab.wait().assert_matches_the_server()
    assert {"data-progress", "source-url", "source-document", "file"} <= by_type(tab.parts).keys()


def test_preliminary_results_are_shown_and_the_model_gets_the_last(tab, provider):
    script = provider.script([Call("count", {"to": 3})], [Say("Done.")])
    [call] = tab.say(script.marker).calls
    assert tab.report["preliminary"][:2] == [{"at": 1}, {"at": 2}]
    assert (call["output"], "preliminary" in call) == ({"at": 3}, False)
    assert list(map(json.loads, contents(script, "tool"))) == [{"at": 3}]
    tab.assert_matches_the_server()


def test_a_dynamic_tool(tab, provider):
    script = provider.script([Call("mirror", {"any": ["thing"]})], [Say("Done.")])
    [call] = tab.say(script.marker).calls
    assert (call["type"], call["toolName"], call["output"]) == ("dynamic-tool", "mirror", {"any": ["thing"]})
    assert tab.messages == tab.stored


def test_a_tool_that_the_provider_runs(open_tab, provider):
    page = {"type": "web_search_result", "url": "https://example.com/tea", "title": "Tea"}
    blocks = [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": [page]},
    ]
    query = {"type": "input_json_delta", "partial_json": '{"query": "tea"}'}
    events = [
        {"type": "content_block_start", "index": 1, "content_block": blocks[0]},
        {"type": "content_block_delta", "index": 1, "delta": query},
        {"type": "content_block_stop", "index": 1},
        {"type": "content_block_start", "index": 2, "content_block": blocks[1]},
        {"type": "content_block_stop", "index": 2},
    ]
    script = provider.script([Say("Searching."), Raw(events), Say("Found.")])
    tab = open_tab("/api/claude").say(script.marker)
    [call] = tab.calls
    assert (call["providerExecuted"], call["input"], call["output"]) == (True, {"query": "tea"}, [page])
    assert by_type(tab.parts)["source-url"]["url"] == page["url"]
    assert (tab.report["toolCalls"], len(tab.posts), len(script.requests)) == ([], 1, 1)
    assert tab.messages == tab.stored


def test_an_image_that_the_model_makes(open_tab, provider):
    image = {"inlineData": {"mimeType": "image/png", "data": b64encode(PNG).decode()}}
    event = {"candidates": [{"content": {"parts": [image], "role": "model"}, "index": 0}]}
    script = provider.script([Say("Look:"), Raw([event]), Say("Nice?")])
    tab = open_tab("/api/gemini").say(script.marker)
    assert tab.visitor.request("GET", by_type(tab.parts)["file"]["url"]).content == PNG
    tab.say("Thanks").assert_matches_the_server()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (Call("fail"), "The tool failed."),
        (Call("fail", {"politely": True}), "Out of stock."),
        (Call("add", {"a": "x", "b": 1}), "Invalid arguments"),
        (Call("add", '{"a": 1, "b'), "Invalid arguments"),
        (Call("mirror", "[]"), "Invalid arguments"),
        (Call("unheard_of"), "There is no tool"),
    ],
    ids=["raising", "refusing", "wrong type", "broken JSON", "dynamic", "unknown"],
)
def test_a_failed_call_is_an_error_part_and_the_answer_goes_on(tab, provider, release, call, cause):
    script = provider.script([call], [Say("Sorry.")])
    [part] = filter(is_tool, tab.say(script.marker).parts)
    assert part["errorText"].startswith(cause)
    assert tab.texts[-1] == "Sorry."
    assert tab.messages == tab.stored


def test_attachments_reach_the_model_and_are_stored_as_links(tab, provider):
    script = provider.script([Say("Seen.")])
    sheet = "name\ncafé\n".encode("utf-16")
    files = [
        attachment(PNG, "image/png", "dot.png"),
        attachment(sheet, "application/vnd.ms-excel", "menu.csv"),
    ]
    tab.say(script.marker, files=files).say("And now?")
    tab = tab.reload().wait().say("And after a reload?")
    image, table, _ = tab.messages[0]["parts"]
    assert (image["filename"], table["filename"]) == ("dot.png", "menu.csv")
    assert tab.visitor.request("GET", image["url"]).content == PNG
    tab.assert_matches_the_server()
    first = [request.body["messages"][1] for request in script.requests]
    assert first == [first[0]] * 3
    assert data_url(PNG, "image/png") in str(first[0])
    assert "café" in str(first[0])


def test_an_edit_keeps_a_stored_attachment(tab, provider):
    script = provider.script([Say("Seen.")])
    tab = tab.say("Look", files=[attachment(PNG, "image/png", "dot.png")]).reload().wait()
    question = tab.messages[0]
    tab.say(script.marker, files=question["parts"][:1], messageId=question["id"]).assert_matches_the_server()
    assert data_url(PNG, "image/png") in str(prompt(script))


def test_a_refused_file_does_not_break_the_next_turn(tab, provider):
    script = provider.script([Say("Hello.")])
    tab.say("Run this", files=[attachment(b"PK\3\4" + bytes(40), "application/zip", "tool.zip")])
    assert "tool.zip" in json.loads(tab.report["error"])["error"]["message"]
    assert tab.say(script.marker).texts[-1] == "Hello."
    assert contents(script) == [script.marker]
