"""Lending our client changes neither what the provider is sent nor what comes of its answer."""

import random

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.llm.caller import AZURE, BEDROCK, RESPONSES, TOOL, folded
from tests.support.provider import Bytes, Call, End, Say, Think
from tests.support.provider_formats import format_for

OWN_CONNECTION = {"ssl_verify": True}
"""With this option LiteLLM connects by itself, and so sees every frame as it was sent."""
WORDS = [f"w{n} " for n in range(30)]
PIECES = ["a", "é", "😀", '"', "\\", "\n\n", "data:", " ", '","p":"', '"delta":"', "}"]

SIGN_INS = {
    "a key": (AZURE, {}, {}),
    "a key in the environment": (AZURE, {"api_key": None}, {"AZURE_API_KEY": "other"}),
    "a version": (AZURE, {"api_version": "2024-10-21"}, {}),
    "a version in the environment": (AZURE, {}, {"AZURE_API_VERSION": "2024-06-01"}),
    "version 1": (AZURE, {"api_version": "v1"}, {}),
    "a token": (AZURE, {"api_key": None, "azure_ad_token": "token"}, {}),
    "a token provider": (AZURE, {"api_key": None, "azure_ad_token_provider": lambda: "fresh"}, {}),
    "an o-series deployment": ("azure/o3-mini", {}, {}),
    "azure's responses": ("azure/responses/gpt-5", {}, {}),
    "a model that tools send to responses": ("openai/gpt-5.4", {"reasoning_effort": "low"}, {}),
    "a bearer token": (BEDROCK, {}, {}),
}


@pytest.mark.parametrize(("name", "options", "environment"), SIGN_INS.values(), ids=SIGN_INS)
def test_the_request_is_the_same(caller, monkeypatch, name, options, environment):
    for variable, value in environment.items():
        monkeypatch.setenv(variable, value)
    script = caller.provider.script([Say(*WORDS)])

    def ask(**more):
        request = caller.request(name, script, options=options | more, tools=[TOOL])
        answer = caller.run(caller.collect(request))
        sent = script.requests[-1]
        headers = sent.headers
        assert answer.text == "".join(WORDS)
        return len(answer.events), (
            sent.path,
            sent.body,
            headers.get("api-key"),
            headers.get("authorization"),
        )

    (merged, ours), (unmerged, theirs) = ask(), ask(**OWN_CONNECTION)

    assert ours == theirs
    assert merged < unmerged


def test_a_request_to_bedrock_arrives_as_it_was_signed(caller, monkeypatch):
    monkeypatch.delenv("AWS_BEARER_TOKEN_BEDROCK", raising=False)
    keys = {"aws_access_key_id": "id", "aws_secret_access_key": "secret", "aws_region_name": "eu-west-1"}
    (sent,) = caller.ask(BEDROCK, Say("Hi"), options={"api_key": None, **keys}).requests

    claims = dict(each.split("=") for each in sent.headers["authorization"].split(" ", 1)[1].split(", "))
    signed = {
        key: value for key, value in sent.headers.items() if key.lower() in claims["SignedHeaders"].split(";")
    }
    request = AWSRequest("POST", caller.provider.url + sent.path, signed, sent.content)
    request.context["timestamp"] = sent.headers["x-amz-date"]
    signer = SigV4Auth(Credentials("id", "secret"), "bedrock", "eu-west-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    assert signer.signature(text, request) == claims["Signature"]


def test_the_sites_own_calls_to_the_responses_api_are_left_alone(caller, litellm):
    caller.ask(RESPONSES, Say(*WORDS))
    script = caller.provider.script([Say(*WORDS)])

    async def own_call():
        options = caller.provider.options(RESPONSES)
        events = await litellm.aresponses(script.marker, "openai/gpt-5", stream=True, **options)
        return [event.delta async for event in events if event.type == "response.output_text.delta"]

    assert caller.run(own_call()) == WORDS


@pytest.mark.parametrize("seed", range(4))
def test_merging_changes_nothing_in_a_generated_answer(caller, name, seed):
    rng = random.Random(seed)

    def pieces():
        return rng.choices(PIECES, k=rng.randint(1, 25))

    steps = [rng.choice([Say, Think])(*pieces()) for _ in range(4)]
    steps += [Call("weather", ['{"location":"', *rng.sample(WORDS, 9), '"}'], id=f"c{n}") for n in range(2)]
    wire = format_for(caller.ask(name, Say("Hi")).requests[0].path, {"model": "gpt-4o-mini"})
    events = [*wire.open(), *(event for step in steps for event in wire.events(step)), *wire.close(End())]
    data = wire.frames(events) + wire.done
    plain = caller.ask(name, Bytes(data), options=OWN_CONNECTION)
    assert len(plain.calls) == 2

    for count in (0, 5, 40):
        cuts = rng.sample(range(len(data)), count)
        assert folded(caller.ask_in_pieces(name, data, cuts, rng)) == folded(plain)
