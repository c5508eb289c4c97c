import base64
import copy
from decimal import Decimal

import pydantic
import pytest

from chat_stream.engine.model import CallEnd, CallStart, File, ModelInfo, ModelRequest, Source, Text, Usage
from tests.llm.caller import ANTHROPIC, AZURE, GEMINI, OPENAI, TOOL, chunk
from tests.support.provider import Call, End, Raw, Say, Think

PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n pixels").decode()
PDF = base64.b64encode(b"%PDF-1.4 pages").decode()


def test_reasoning_text_and_calls_come_in_order(caller, name):
    calls = Call("weather", {"location": "Oslo"}), Call("weather", {"location": "Lima"})
    answer = caller.ask(name, Think("Two ", "cities."), Say("Let me ", "look."), *calls, tools=[TOOL])

    assert (answer.reasoning, answer.text) == ("Two cities.", "Let me look.")
    assert answer.calls == [("weather", {"location": "Oslo"}), ("weather", {"location": "Lima"})]
    assert [end.id for end in answer.of(CallEnd)] == [start.id for start in answer.of(CallStart)]
    assert answer.finish.reason == "tool-calls"


@pytest.mark.parametrize("reason", ["stop", "length", "content-filter"])
def test_finish_reasons(caller, name, reason):
    assert caller.ask(name, Say("Hi"), End(reason)).finish.reason == reason


@pytest.mark.parametrize(
    ("name", "native", "reason"),
    [(ANTHROPIC, "pause_turn", "other"), (GEMINI, "MALFORMED_FUNCTION_CALL", "error")],
)
def test_finish_reasons_that_litellm_blurs(caller, name, native, reason):
    assert caller.ask(name, Say("Hi"), End(native)).finish.reason == reason


def test_a_refusal_with_no_output_is_a_finish(caller, name):
    assert caller.ask(name, End("content-filter")).finish.reason == "content-filter"


def test_usage_is_the_providers_and_is_priced(caller, litellm, name):
    usage = caller.ask(
        name, Say("Hi"), End(input_tokens=1000, cached_tokens=400, output_tokens=50)
    ).finish.usage

    prices = litellm.get_model_info(name.replace("responses/", ""))
    cost = (
        600 * prices["input_cost_per_token"]
        + 400 * prices["cache_read_input_token_cost"]
        + 50 * prices["output_cost_per_token"]
    )
    assert usage == Usage(1000, 50, cached_tokens=400, cost=usage.cost)
    assert float(usage.cost) == pytest.approx(cost)


@pytest.mark.parametrize("name", [OPENAI, GEMINI])
def test_usage_is_estimated_when_the_provider_sends_none(caller, name):
    usage = caller.ask(name, Say("One ", "two ", "three"), End(usage=False)).finish.usage

    assert usage.estimated
    assert usage.input_tokens > 0
    assert usage.output_tokens > 0


def test_an_unknown_price_is_not_zero(caller, name):
    assert caller.ask(name.partition("/")[0] + "/house-model", Say("Hi")).finish.usage.cost is None


@pytest.mark.parametrize("gap", [0, 0.01])
def test_an_emoji_cut_in_half_is_joined(caller, name, gap):
    answer = caller.ask(name, Say("a\ud83d", "\ude00b", "\ud83d", "\ude00", "\ude00c", gap=gap))

    assert answer.text == "a😀b😀\ufffdc"
    assert answer.finish.reason == "stop"


@pytest.mark.parametrize("name", [OPENAI, ANTHROPIC])
def test_reasoning_and_arguments_cut_inside_an_emoji_can_be_sent_back(caller, name):
    call = Call("weather", ['{"location":"\ud83d', '\ude00"}'], gap=0.01)
    answer = caller.ask(name, Think("\ud83d", "\ude00", gap=0.01), call)

    assert (answer.reasoning, answer.calls) == ("😀", [("weather", {"location": "😀"})])
    assert str(caller.follow_up(name, answer)).count("😀") == 2


def test_line_separators_in_text_survive(caller, name):
    pieces = ["a\u2028b", "\n\ndata: [DONE]\n\n", '\\"', "\r\x85"]
    assert caller.ask(name, Say(*pieces)).text == "".join(pieces)


def test_a_token_may_repeat(caller):
    # The padding differs, so that no two frames are merged.
    frames = [chunk(content="| --- ") | {"padding": "x" * n} for n in range(250)]
    answer = caller.ask(OPENAI, Raw(frames), End())

    assert len(answer.of(Text)) == 250
    assert answer.finish.reason == "stop"


def test_sources_are_reported_once(caller):
    def cite(url):
        page = {"url": url, "title": "Page", "start_index": 0, "end_index": 1}
        return chunk(annotations=[{"type": "url_citation", "url_citation": page}])

    answer = caller.ask(OPENAI, Say("Hi"), Raw([cite("https://a.test"), cite("https://a.test")]), End())
    assert answer.of(Source) == [Source("https://a.test", "Page")]


def test_gemini_grounding_is_a_source(caller):
    grounding = {
        "groundingChunks": [{"web": {"uri": "https://a.test", "title": "Page"}}],
        "groundingSupports": [{"segment": {"startIndex": 0, "endIndex": 2}, "groundingChunkIndices": [0]}],
    }
    candidate = {
        "content": {"parts": [{"text": "Hi"}]},
        "groundingMetadata": grounding,
        "finishReason": "STOP",
    }
    assert caller.ask(GEMINI, Raw([{"candidates": [candidate]}])).of(Source) == [
        Source("https://a.test", "Page")
    ]


def test_a_cited_document_is_a_source(caller):
    citation = {"type": "page_location", "cited_text": "Hi", "document_index": 0, "document_title": "Terms"}
    event = {
        "type": "content_block_delta",
        "index": 0,
        "delta": {"type": "citations_delta", "citation": citation},
    }
    answer = caller.ask(ANTHROPIC, Say("Hi"), Raw([event]), End())
    assert answer.of(Source) == [Source(None, "Terms", "application/pdf")]


def test_a_generated_image_is_a_file(caller):
    part = {"inlineData": {"mimeType": "image/png", "data": PNG}}
    answer = caller.ask(GEMINI, Raw([{"candidates": [{"content": {"parts": [part]}}]}]), End())
    assert answer.of(File) == [File(base64.b64decode(PNG), "image/png")]


def test_user_files_reach_the_provider(caller, name):
    content = [
        {"type": "text", "text": "See these."},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PNG}"}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": f"data:application/pdf;base64,{PDF}"}},
    ]
    body = str(caller.ask(name, Say("Hi"), history=[{"role": "user", "content": content}]).body)
    assert PNG in body
    assert PDF in body


def test_a_response_format_gives_json_text(caller, name):
    class Forecast(pydantic.BaseModel):
        degrees_celsius: int

    answer = caller.ask(name, Say('{"degrees_celsius"', ": 3}"), options={"response_format": Forecast})

    assert "degrees_celsius" in str(answer.body)
    assert Forecast.model_validate_json(answer.text).degrees_celsius == 3


def test_provider_tools_are_added_to_ours(caller):
    search = {"type": "web_search_20250305", "name": "web_search"}
    body = caller.ask(ANTHROPIC, Say("Hi"), tools=[TOOL], options={"tools": [search]}).body
    assert [tool["name"] for tool in body["tools"]] == ["weather", "web_search"]


def test_anthropic_prompts_are_cached_unless_switched_off(caller):
    assert "cache_control" in str(caller.ask(ANTHROPIC, Say("Hi")).body)
    assert "cache_control" not in str(
        caller.ask(ANTHROPIC, Say("Hi"), options={"enable_prompt_caching": False}).body
    )


def test_the_request_is_left_as_it_was(caller, name):
    history = caller.ask(name, Think("Hm."), Call("weather", signature="c2ln")).history()
    history.append({"role": "user", "content": [{"type": "text", "text": "And?"}]})
    request = caller.request(name, caller.provider.default, history=history, tools=[copy.deepcopy(TOOL)])
    before = copy.deepcopy(request)

    assert caller.run(caller.collect(request)).finish
    assert request == before


def test_a_custom_provider_works(caller, litellm, monkeypatch):
    class Scripted(litellm.CustomLLM):
        async def astreaming(self, *args, **kwargs):
            base = {"text": "", "is_finished": False, "finish_reason": "", "usage": None, "index": 0}
            for _ in range(150):
                yield base | {"text": "again "}
            function = {"name": "weather", "arguments": "{}"}
            yield base | {"tool_use": {"id": "a", "type": "function", "function": function, "index": 0}}
            yield base | {"is_finished": True, "finish_reason": "tool_calls"}

    monkeypatch.setattr(litellm, "custom_provider_map", [{"provider": "house", "custom_handler": Scripted()}])
    answer = caller.run(
        caller.collect(ModelRequest("house/one", [{"role": "user", "content": "Hi"}], [TOOL]))
    )

    assert answer.finish.reason == "tool-calls"
    assert (answer.text, answer.calls) == ("again " * 150, [("weather", {})])
    assert answer.finish.usage.cost is None


def test_a_mock_response_works(caller):
    assert caller.ask(OPENAI, options={"mock_response": "Made up."}).text == "Made up."


def test_info_of_a_known_model(caller, litellm, name):
    known = litellm.get_model_info(name.replace("responses/", ""))
    prices = (Decimal(str(known[f"{side}_cost_per_token"])) for side in ("input", "output"))
    assert caller.model.info(name) == ModelInfo(known["max_input_tokens"], *prices, takes_pdfs=name != AZURE)


@pytest.mark.parametrize("route", ["azure/responses/gpt-5", "azure/gpt5_series/gpt-5"])
def test_info_looks_past_a_route(caller, route):
    assert caller.model.info(route) == caller.model.info("azure/gpt-5") != ModelInfo()


def test_info_of_a_text_only_model(caller):
    info = caller.model.info("gpt-3.5-turbo")
    assert (info.takes_images, info.takes_pdfs) == (False, False)


@pytest.mark.parametrize("name", ["house-model", "ollama/house-model", "hosted_vllm/gpt-4o-mini", ""])
def test_info_of_an_unknown_model_is_permissive(caller, name):
    assert caller.model.info(name) == ModelInfo()
